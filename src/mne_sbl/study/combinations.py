"""Tell the conditions in a file from the sums and differences that are stored beside them."""

import re

import mne
import numpy as np

#: An average is a combination of others if they leave less than this share of its norm. FIF files
#: round to about 1e-7, and independent noise leaves far more.
COMBINATION = 1e-4
#: How far the noise variance that a combination implies may be from its ``nave``, which is rounded.
NAVE_TOLERANCE = 0.1
#: How MNE names a combination: "0.5 × a + 0.5 × b", or "a - b".
_COMBINED_NAME = re.compile(r" [×*+-] ")


def independent(evokeds: list[mne.Evoked]) -> list[int]:
    """Return the indices of the averages that share no trials, whose noise counts only once.

    Any one of A, B and their mean is a combination of the other two. But only for the mean do the
    noise variances of the others, known from ``nave``, add up to its own.
    """
    names = [evoked.comment or "" for evoked in evokeds]
    layouts = [(evoked.data.shape, evoked.info["bads"]) for evoked in evokeds]
    kept: list[int] = []
    for index in sorted(range(len(names)), key=lambda i: bool(_COMBINED_NAME.search(names[i]))):
        others = [other for other in kept if layouts[other] == layouts[index]]
        shares = _noise_shares(evokeds[index], [evokeds[other] for other in others])
        if shares is None:
            kept.append(index)
        elif shares.max() > 1 + COMBINATION:  # perhaps it is that one which combines the rest
            implied = (1 + shares.sum() - shares.max()) / shares.max()
            if abs(implied - 1) < NAVE_TOLERANCE:
                kept[kept.index(others[shares.argmax()])] = index
    return sorted(kept)


def disjoint(evokeds: list[mne.Evoked], epochs: list[mne.BaseEpochs]) -> list[int]:
    """Return the indices of conditions that hold every trial once, as one factor's levels do."""
    trials = [{hash(trial.tobytes()) for trial in each.copy().get_data()} for each in epochs]
    if list(map(len, trials)) != [evoked.nave for evoked in evokeds]:  # they are other trials
        return independent(evokeds)
    for first in range(len(trials)):
        kept, left = list[int](), set[int]().union(*trials)
        for index in [first, *range(len(trials))]:
            if trials[index] and trials[index] <= left:
                kept, left = [*kept, index], left - trials[index]
        if not left:
            return sorted(kept)
    raise ValueError("The conditions share some of their trials. Add one that holds them all.")


def _noise_shares(evoked: mne.Evoked, others: list[mne.Evoked]) -> np.ndarray | None:
    """If ``evoked`` combines the others, give the noise variance that each brings, over its own."""
    target, *rest = (
        np.sqrt(each.nave) * np.nan_to_num(each.get_data(["meg", "eeg"]), posinf=0, neginf=0)
        for each in [evoked, *others]  # the fit names the channels that are not finite
    )
    scale = np.linalg.norm(target, axis=1, keepdims=True).clip(1e-30)  # sensor types alike
    basis = np.reshape([each / scale for each in rest], (len(rest), target.size)).T
    target = (target / scale).ravel()
    weights = np.linalg.lstsq(basis, target, rcond=None)[0]
    is_combination = np.linalg.norm(target - basis @ weights) < COMBINATION * np.linalg.norm(target)
    return weights**2 if is_combination else None
