"""Split an average's trials, so that a fit of some can be scored on the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mne
import numpy as np

from ...core.cross_validation import N_FOLDS, Fold, Tunable
from ..engines.explicit import Whitened
from ..engines.problem import InverseProblem
from ..inputs.channels import find_rows
from ..inputs.fitted import Data
from ..noise.recorded import NoiseInput

#: An average is that of its Epochs if the two differ by less than this share: rounding on disk.
SAME_AVERAGE = 1e-3


def trials_behind(
    problem: InverseProblem, data: Data | Sequence[mne.Evoked], noise: NoiseInput
) -> list[mne.BaseEpochs]:
    """Return copies of the Epochs that each condition is the average of, or [] if not given."""
    evokeds: Sequence[mne.Evoked] = data if isinstance(data, list | tuple) else [data]
    items = noise if isinstance(noise, list | tuple) else [noise]
    if not problem.recording.fitted.is_average or len(items) != len(evokeds):
        return []
    names, whitener, trials = problem.sensors.names, problem.noise.model.whitener, []
    for evoked, epochs in zip(evokeds, items, strict=True):
        if not isinstance(epochs, mne.BaseEpochs) or find_rows(names, epochs.ch_names).min() < 0:
            return []
        trials.append(epochs := epochs.copy().load_data())
        if epochs.tmin <= evoked.tmin and evoked.tmax <= epochs.tmax:
            epochs.crop(evoked.tmin, evoked.tmax, verbose="error")
        if len(epochs) < 2 * N_FOLDS or len(epochs.times) != len(evoked.times):
            return []
        given, mean = (whitener @ _data(each, names) for each in (evoked, epochs.average()))
        if np.linalg.norm(given - mean) > SAME_AVERAGE * np.linalg.norm(mean):
            return []
    return trials


def trial_fold(
    problem: InverseProblem,
    trials: list[mne.BaseEpochs],
    whiten: Callable[[list[mne.Evoked], list[mne.BaseEpochs]], Whitened],
    held: Sequence[np.ndarray],
) -> Fold:
    """Hold out the marked trials of each condition. The noise, too, is measured without them."""
    kept = [epochs[~mask] for epochs, mask in zip(trials, held, strict=True)]
    evokeds = [evoked.copy() for evoked in problem.recording.evokeds]
    for evoked, epochs in zip(evokeds, kept, strict=True):
        evoked.data, evoked.nave = _data(epochs.average(), evoked.ch_names), len(epochs)
    whitened = whiten(evokeds, kept)
    own, recording = whitened.problem, whitened.problem.recording
    whitener, names = own.noise.model.whitener, own.sensors.names
    whole, seen = (
        np.array([whitener @ _data(evoked, names)[:, recording.window] for evoked in each.evokeds])
        * recording.weights[:, None, None]
        for each in (problem.recording, recording)
    )
    shares = np.divide([*map(len, kept)], [*map(len, trials)])[:, None, None]
    unseen = (whole - shares * seen) / (1 - shares)  # and so with the same offsets removed
    train = Tunable(whitened.gain, np.hstack(seen), 1.0, whitened.components)
    return Fold(train, whitened.gain, np.hstack(unseen), np.sum(whole**2), "trials")


def _data(evoked: mne.Evoked, names: Sequence[str]) -> np.ndarray:
    return evoked.data[find_rows(names, evoked.ch_names)]
