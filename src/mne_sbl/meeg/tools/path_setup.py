"""Follow a path on a recording or on arrays, and keep what a comparison of its ends needs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import mne
import numpy as np
from numpy.typing import ArrayLike

from ...core.checks import check_unmasked
from ...core.cross_validation import N_FOLDS, Fold, Masks, Tunable, sensor_folds
from ...core.gamma_map import pose
from ...core.gaussian_posterior import GammaMapResult
from ...core.homotopy import ArrayPath
from ...core.hyperpriors import Flat, Hyperprior, LassoLimit
from ..engines.assemble import assemble
from ..engines.explicit import SPARSE_DEPTH, Whitened
from ..engines.problem import InverseProblem
from ..inputs.channels import find_rows
from ..inputs.fitted import Data, Fitted
from ..inverse import describe, fit_inverse, read_depth
from ..noise.recorded import NoiseInput
from ..prepare import prepare
from ..result.fit import InverseFit
from ..verbosity import log_level
from .path_scores import Truth, describe_fit, describe_result

#: An average is that of its Epochs if the two differ by less than this share: rounding on disk.
SAME_AVERAGE = 1e-3


@dataclass(frozen=True, eq=False)
class PathSetup:
    """All the data as arrays, and how to split them, and to present and measure their fits."""

    whole: Tunable
    split: Callable[[Masks], Iterator[Fold]]
    wrap: Callable[[GammaMapResult, float, bool], Any]
    measure: Callable[[Any], dict[str, float]]
    default: Callable[[], InverseFit] | None


def on_recording(
    evoked: Data | Sequence[mne.Evoked],
    forward: mne.Forward,
    noise_cov: NoiseInput,
    truth: Truth | None,
    steps: tuple[int, float],
    options: dict[str, Any],
    verbose: bool | str | int | None,
) -> tuple[list[InverseFit], ArrayPath, PathSetup]:
    """Follow the path on MEG/EEG data. ``steps`` is the number of points and the last fraction."""
    for name in ("hyperprior", "solver"):
        if name in options:
            raise TypeError(f"The path sets {name} itself. Choose its last point with fraction.")
    depth = options.pop("depth", "auto")
    exponent, limit = read_depth(depth), LassoLimit(steps[1])

    def whiten(data: Data | Sequence[mne.Evoked], noise: NoiseInput) -> Whitened:
        problem = prepare(data, forward, noise, trust_covariance=True, **options)
        return Whitened.of(problem, SPARSE_DEPTH if exponent is None else exponent)

    with log_level(verbose):
        whitened = whiten(evoked, noise_cov)
    problem, whole = whitened.problem, Tunable(whitened.gain, whitened.data, 1, whitened.components)
    count, n_times = len(getattr(truth, "positions", ())), len(problem.recording.evokeds[0].times)
    is_whole = count and np.shape(getattr(truth, "time_courses", ())) == (count, n_times)
    if truth is not None and not (is_whole and problem.recording.fitted is Fitted.EVOKED):
        raise ValueError(
            "truth needs one Evoked, and one or more sources with positions (n_sources, 3) and "
            f"time_courses (n_sources, {n_times}), as simulate_response gives."
        )
    path = whole.path(*steps)

    def wrap(result: GammaMapResult, name: str, prior: Hyperprior = limit) -> InverseFit:
        settings = describe(hyperprior=name, depth=depth, **options)
        # Away from the true noise level error bars would mislead. The Lasso's solution has none.
        with log_level("warning"):
            return assemble(problem, whitened.solution(result, prior), settings)

    def tuned(result: GammaMapResult, value: float, lasso: bool) -> InverseFit:
        name = repr(LassoLimit(value)) if lasso else f"sbl, with {value:.3g} times the noise"
        fit = wrap(result, name)
        return replace(fit, notes=(*fit.notes, f"Tuned to {name}."))

    def split(masks: Masks) -> Iterator[Fold]:
        trials = _trials_behind(problem, evoked, noise_cov) if options.get("nave") is None else []
        if not trials:
            yield from sensor_folds(whole, problem.noise.model.whitener, masks)
        for held in zip(*(masks(len(epochs)) for epochs in trials), strict=True):
            with log_level("error"):  # the fit of all the data has said what there is to say
                fold = _trial_fold(problem, trials, whiten, held)
            yield fold

    fits = [wrap(path.results[0], "sbl", Flat())]
    fits += [
        wrap(result, f"{position:.3g} of the way from sbl to {limit!r}")
        for result, position in zip(path.results[1:-1], path.table["position"][1:-1], strict=True)
    ]
    fits.append(wrap(path.results[-1], repr(limit)))
    if problem.recording.fitted.is_average:
        evoked = deepcopy(evoked)  # the default is fitted later, and must see these same data
    noise_cov = noise_cov if isinstance(noise_cov, mne.io.BaseRaw) else deepcopy(noise_cov)
    default = partial(fit_inverse, evoked, forward, noise_cov, verbose=verbose, **options)
    measure = partial(describe_fit, whitened=whitened, truth=truth)
    return fits, path, PathSetup(whole, split, tuned, measure, default)


def on_arrays(
    gain: np.ndarray,
    data: ArrayLike,
    noise_var: float | None,
    truth: ArrayLike | None,
    steps: tuple[int, float],
    options: dict[str, Any],
) -> tuple[list[GammaMapResult], ArrayPath, PathSetup]:
    """Follow the path on a gain and data. The fits are the results of ``gamma_map``."""
    problem, data = pose(gain, data, 1.0 if noise_var is None else noise_var, **options)
    if gain.shape[1] < len(gain) < data.size // len(data):
        warnings.warn(
            f"gain has {gain.shape[1]} columns and data {data.shape[1]} samples. If that is the "
            "wrong way round, the order on arrays is (gain, data).",
            stacklevel=3,
        )
    if truth is not None:
        check_unmasked("truth", truth)
        truth, shape = np.asarray(truth, dtype=float), (gain.shape[1], *data.shape[1:])
        if truth.shape != shape or not truth.any():
            raise ValueError(f"truth must be the true weights, of shape {shape} and not all zero.")
        truth = truth.reshape(len(truth), -1)
    gain = gain.astype(np.result_type(gain, np.float32))  # a copy, since it is used again later
    whole = Tunable(gain, data, problem.noise_var, problem.dictionary.components)
    path, measure = whole.path(*steps), partial(describe_result, gain=gain, data=data, truth=truth)
    split = partial(sensor_folds, whole, None)
    return path.results, path, PathSetup(whole, split, lambda result, *_: result, measure, None)


def _trials_behind(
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


def _trial_fold(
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
