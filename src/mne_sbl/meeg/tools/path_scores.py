"""What a fair comparison along the path needs: equal numbers of sources, and errors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from ...core.gamma_map import solve, with_hyperprior
from ...core.gaussian_posterior import GammaMapResult
from ...core.hyperpriors import LassoLimit
from ...core.objective import Problem
from ...core.solvers.soc import ReweightedSOC
from ..engines.explicit import Whitened
from ..result.fit import InverseFit

#: The search stops after this many solves: the number of sources can jump past the one wanted.
MAX_TRIALS = 14
#: Metres. Fitted sources this near a true one count towards its amplitude.
FOUND_WITHIN = 0.02


class Truth(Protocol):
    """Known sources, such as a :class:`mne_sbl.simulation.Simulation`."""

    @property
    def positions(self) -> np.ndarray:
        """In metres and head coordinates, shape (n_sources, 3)."""

    @property
    def time_courses(self) -> np.ndarray:
        """In A·m, shape (n_sources, n_times)."""


def with_count(
    problem: Problem, data: np.ndarray, count: int, *, lasso: bool
) -> tuple[GammaMapResult, float]:
    """Find the least regularised fit with ``count`` components, or the nearest number met.

    The Lasso is tuned by its fraction and SBL by its noise variance. Return that value too.
    """
    # Nothing is active under a noise variance above the data's total power.
    empty = 1.0 if lasso else max(np.sum(problem.data_factor**2), problem.noise_var)
    trials: list[tuple[int, float, GammaMapResult]] = []
    too_many, few, value, start = None, empty, empty / 2, None
    for _ in range(MAX_TRIALS):
        if lasso:
            posed = with_hyperprior(problem, LassoLimit(value))
        else:
            posed = replace(problem, noise_var=value)
        result = solve(posed, data, ReweightedSOC(), gamma_init=start)
        excess = int(np.count_nonzero(result.gamma)) - count
        trials.append((abs(excess), value, result))
        if excess > 0:
            too_many = value
        else:
            few, start = value, result.gamma
        if too_many is not None and min(trial[0] for trial in trials) == 0 and few < 1.1 * too_many:
            break
        value = few / (2 if lasso else 4) if too_many is None else np.sqrt(few * too_many)
    _, value, result = min(trials, key=lambda trial: trial[:2])
    return result, float(value)


def describe_fit(fit: InverseFit, whitened: Whitened, truth: Truth | None) -> dict[str, float]:
    """Measure a fit. The variance is that of the path's data, whatever noise the fit assumed."""
    problem, data = whitened.problem, whitened.data
    fields = problem.noise.model.whitener @ fit.topographies
    peaks = [1e9 * source.peak for source in fit.sources]
    row = {
        "n_sources": len(peaks),
        "explained_variance": _explained(data, fields @ (fit.kernel @ problem.recording.samples)),
        "peak_nAm": max(peaks, default=0.0),
        "total_nAm": float(sum(peaks)),
    }
    if truth is None:
        return row
    return row | {
        "error_mm": localization_error(fit, truth),
        "amplitude_bias": amplitude_bias(fit, truth),
    }


def describe_result(
    result: GammaMapResult, gain: np.ndarray, data: np.ndarray, truth: Any
) -> dict[str, float]:
    """Measure a fit of arrays. ``truth`` holds the true weights."""
    data = data.reshape(len(data), -1)
    weights = result.kernel @ data
    peaks = np.abs(weights).max(axis=1)
    row = {
        "n_sources": int(np.count_nonzero(result.gamma)),
        "explained_variance": _explained(data, gain[:, result.support] @ weights),
        "peak_amplitude": float(peaks.max(initial=0.0)),
        "total_amplitude": float(peaks.sum()),
    }
    if truth is None:
        return row
    size, overlap = np.sum(truth**2), np.vdot(truth[result.support], weights)
    error = np.sqrt(max(size - 2 * overlap + np.sum(weights**2), 0) / size)
    return row | {"relative_error": float(error), "amplitude_bias": float(overlap / size - 1)}


def _explained(data: np.ndarray, fitted: np.ndarray) -> float:
    power = np.vdot(data, data)
    return float(1 - np.sum((data - fitted) ** 2) / power) if power else 0.0


def localization_error(fit: InverseFit, truth: Truth) -> float:
    """Return the earth mover's distance, in mm, from the fitted to the true sources' centres.

    Each source weighs as much as its root mean square moment, so that both spurious and missed
    sources count. An empty fit gives NaN.
    """
    if not fit.sources:
        return np.nan
    distances = 1e3 * cdist([source.position for source in fit.sources], truth.positions)
    found = np.array([source.rms for source in fit.sources])
    true = np.linalg.norm(truth.time_courses, axis=1)
    sent = sparse.kron(sparse.identity(len(found)), np.ones((1, len(true))))
    received = sparse.kron(np.ones((1, len(found))), sparse.identity(len(true)))
    masses = np.concatenate([found / found.sum(), true / true.sum()])
    flows = sparse.vstack([sent, received], format="csr")
    return float(linprog(distances.ravel(), A_eq=flows[:-1], b_eq=masses[:-1]).fun)


def amplitude_bias(fit: InverseFit, truth: Truth) -> float:
    """Return the mean relative error of the found sources' amplitudes, at their true peaks.

    The moments of the fitted sources within 20 mm of a true one are added, so that a method is not
    blamed for splitting a source between neighbours. NaN if none is that near.
    """
    moments: dict[int, np.ndarray] = {}
    peaks = np.abs(truth.time_courses).argmax(axis=1)
    for source in fit.sources:
        distances = np.linalg.norm(truth.positions - source.position, axis=1)
        if distances.min() <= FOUND_WITHIN:
            index = int(distances.argmin())
            moment = source.orientation * source.time_course[peaks[index]]
            moments[index] = moments.get(index, 0) + moment
    ratios = [
        np.linalg.norm(moment) / abs(truth.time_courses[index, peaks[index]])
        for index, moment in moments.items()
    ]
    return float(np.mean(ratios) - 1) if ratios else np.nan
