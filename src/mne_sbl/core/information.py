"""Choose the channels that say most about a Gaussian signal in correlated noise."""

from collections.abc import Sequence

import numpy as np


def choose_channels(
    signal: np.ndarray,
    noise: np.ndarray,
    count: int,
    *,
    floating: np.ndarray,
    first: Sequence[int] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily maximise ½ log|S + N| − ½ log|N| over sets of ``count`` channels.

    That is the entropy that the channels take from the posterior of the sources.

    Parameters
    ----------
    signal, noise : array of shape (n_channels, n_channels)
        The covariances S and N.
    count : int
    floating : array of bool, shape (n_channels,)
        The channels that share an unknown offset, so that only their differences count. The first
        of them brings nothing, so they enter as the best pair, valued at half its gain.
    first : sequence of int
        Channels to take before any other.

    Returns
    -------
    order : array of int, shape (count,)
    information : array of shape (count,)
        The total after each channel, in nats.
    """
    # The covariances of the data and of the noise, given the channels chosen so far.
    both = np.array([signal + noise, noise])
    free, floating = np.ones(len(noise), bool), floating.copy()
    order: list[int] = []
    gains, queue = [], list(first)
    while len(order) < count:
        if not queue:
            queue = _best_next(both, free, floating, count - len(order))
        best = queue.pop(0)
        free[best] = False
        order.append(best)
        if floating[best]:
            both[:, floating] -= both[:, [best]]
            both[:, :, floating] -= both[:, :, [best]]
            floating[:] = False
            gains.append(0.0)
            continue
        variances, columns = both[:, best, best], both[:, best]
        gains.append(np.log(variances[0] / variances[1]) / 2)
        both = both - columns[:, :, None] * (columns / variances[:, None])[:, None, :]
    return np.array(order), np.cumsum(gains)


def _best_next(both: np.ndarray, free: np.ndarray, floating: np.ndarray, room: int) -> list[int]:
    """Return the best channel, or the best pair of floating ones."""
    variances = np.einsum("kii->ki", both)
    single, paired = np.flatnonzero(free & ~floating), np.flatnonzero(floating)
    ratios = variances[0, single] / variances[1, single]
    best = [int(single[ratios.argmax()] if len(single) else paired[0])]
    if room > 1 and len(paired) > 1:
        left, right = (paired[side] for side in np.triu_indices(len(paired), 1))
        differences = variances[:, left] + variances[:, right] - 2 * both[:, left, right]
        pair_ratios = differences[0] / differences[1]
        pair = pair_ratios.argmax()
        if np.sqrt(pair_ratios[pair]) > ratios.max(initial=0):
            return [int(left[pair]), int(right[pair])]
    return best
