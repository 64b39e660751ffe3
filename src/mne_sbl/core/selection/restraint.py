"""The prior on amplitude, once the sources are known: relaxed for all, and strict for outliers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..threads import one_thread
from .adapt import moved_together
from .mismatch import Selection
from .model import Pick, log_bayes_factors, without

#: Moments up to this many times the reference are ordinary.
ORDINARY = 1.1
#: The log Bayes factor asked for each further multiple of the reference.
PRICE = 50.0
#: No more than this is asked in all, and nothing of a source with this share of the fitted field.
MOST_PRICE = 60.0
MAJOR_SHARE = 0.25
#: The relaxed prior variance, as a share of the sources' mean. At a third, the empirical Bayes
#: value, the forward's error would leak into the axis that MEG barely sees.
RELAXED_SHARE = 0.1


@one_thread()
def relaxed(selection: Selection) -> Selection:
    """Move the sources again, under a prior whose scale is learned from them.

    The search's tight prior keeps deep sources from cancelling one another, but it also pulls a
    real deep source toward the sensors. Cancelling sources feed on the forward's error, so the
    further that is above the usual, the less the prior is relaxed.
    """
    search, picks = selection.search, selection.picks
    if not picks:
        return selection
    fields = np.hstack([pick.fields for pick in picks])
    means = np.linalg.solve(fields.T @ fields + np.eye(fields.shape[1]), fields.T @ search.data)
    sizes = np.concatenate([np.sum(pick.factor**2, axis=0) for pick in picks])
    scale = RELAXED_SHARE * np.sum(sizes * np.mean(means**2 * search.weights, axis=1)) / len(picks)
    scale *= min(selection.usual_error / selection.error, 1) ** 2
    search = replace(search, learned_scale=max(float(scale), search.scale))
    return replace(selection, search=search, picks=moved_together(search, picks))


@one_thread()
def restrained(
    selection: Selection, data: np.ndarray, pattern_of: Callable[[Pick], np.ndarray]
) -> Selection:
    """Drop the sources whose evidence falls short of their size, the worst first.

    The search weighs each temporal component by its noise, so its prior hardly sees a large slow
    drift. A deep source can mop one up with little evidence and yet dominate the estimate. This
    check is made on the moments as they will be reported.

    ``data``, shape (n, n_samples), are whitened in space only. ``pattern_of`` gives a source's
    dipole moments, shape (n_locations, 3, n_waveforms). The reference is the geometric mean of the
    sources' root mean square moments, weighted by their log Bayes factors.
    """
    search, picks = selection.search, selection.picks
    while len(picks) > 1 and all(pick.fields.shape[1] <= 3 for pick in picks):
        waveforms = np.linalg.pinv(np.hstack([pick.fields for pick in picks])) @ data
        parts = np.split(waveforms, np.cumsum([pick.fields.shape[1] for pick in picks])[:-1])
        sizes = np.array([_moment(pattern_of(p), x) for p, x in zip(picks, parts, strict=True)])
        factors = log_bayes_factors(search.data, picks)
        reference = np.exp(np.average(np.log(sizes), weights=factors))
        prices = np.minimum(PRICE * (sizes / reference - ORDINARY), MOST_PRICE)
        energies = np.array(
            [np.sum((p.fields @ x) ** 2) for p, x in zip(picks, parts, strict=True)]
        )
        margins = factors - prices * (energies < MAJOR_SHARE * energies.sum())
        if margins.min() > 0:
            break
        picks = search.settle(without(picks, int(margins.argmin())))
    return replace(selection, picks=picks)


def _moment(pattern: np.ndarray, waveforms: np.ndarray) -> float:
    """Return the sum over locations of the moment's norm over time."""
    return float(np.sqrt(np.sum(pattern @ (waveforms @ waveforms.T) * pattern, axis=(1, 2))).sum())
