"""Measure the fits of a path, and say what the measures show."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from ...core.gaussian_posterior import GammaMapResult
from ..engines.explicit import Whitened
from ..result.dipoles import is_focal
from ..result.fit import InverseFit
from ..result.source import Source
from ..result.summary import Row

#: Metres. Fitted sources this near a true one, or one of another fit, count as that source.
FOUND_WITHIN = 0.02


class Truth(Protocol):
    """Known sources, such as a :class:`mne_sbl.simulation.Simulation`."""

    @property
    def positions(self) -> np.ndarray:
        """In metres and head coordinates, shape (n_sources, 3)."""

    @property
    def time_courses(self) -> np.ndarray:
        """In A·m, shape (n_sources, n_times)."""


def describe_fit(fit: InverseFit, whitened: Whitened, truth: Truth | None) -> dict[str, float]:
    """Measure a fit. The variance is that of the path's data, whatever noise the fit assumed."""
    problem, explained = whitened.problem, fit.explained_variance
    if fit.sensors.names == problem.sensors.names:  # the default may have left out a faulty one
        fields = problem.noise.model.whitener @ fit.topographies
        explained = _explained(whitened.data, fields @ (fit.kernel @ problem.recording.samples))
    peaks = [1e9 * source.peak for source in fit.sources if is_focal(source)]
    row = {
        "n_sources": len(peaks),
        "explained_variance": explained,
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
    result: GammaMapResult, gain: np.ndarray, data: np.ndarray, truth: np.ndarray | None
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


def sources_near(fit: InverseFit, source: Source, reach: float = FOUND_WITHIN) -> list[Source]:
    """Return what a fit has in place of another fit's source."""
    return [s for s in fit.sources if np.linalg.norm(s.position - source.position) <= reach]


def stability(source: Source, fit: InverseFit, refits: Sequence[InverseFit]) -> float:
    """Return the share of the refits that have, near a source, half of what its fit has there."""
    own, *others = (sum(s.rms for s in sources_near(each, source)) for each in [fit, *refits])
    return float(np.mean(np.array(others) >= own / 2))


def conclude(rows: Mapping[str, Row], unit: str) -> str:
    """Say in two sentences who wins, from each method's row and its ``scores`` on ``unit``."""

    def contest(kind: str) -> str:
        pair = rows[f"SBL, {kind}"], rows[f"Lasso, {kind}"]
        sbl, lasso = (
            f"{row['held_out']:z.1%} with {row['n_sources']} source{'s' * (row['n_sources'] != 1)}"
            for row in pair
        )
        lead = pair[0]["scores"] - pair[1]["scores"]
        winner, wins = ("SBL", lead > 0) if lead.mean() > 0 else ("the Lasso", lead < 0)
        verdict = f"{winner} is ahead{'' if wins.all() else ' on average'}"
        verdict += f" (in {wins.sum()} of {len(wins)} folds)"
        errors = [row["scores"].std(ddof=1) / np.sqrt(len(lead)) for row in pair]
        if all(row["held_out"] <= 2 * error for row, error in zip(pair, errors, strict=True)):
            verdict = "neither is clearly better than no source"
        return f"SBL predicts {sbl} and the Lasso {lasso}, so {verdict}"

    first = f"Of the variance in held-out {unit}, each at its best, {contest('best')}."
    if "SBL, matched" not in rows:
        return f"{first} SBL keeps no source, so there are no amplitudes to compare."
    key = "total_nAm" if "total_nAm" in rows["SBL"] else "total_amplitude"
    sbl, lasso = (rows[f"{name}, matched"][key] for name in ("SBL", "Lasso"))
    shrinkage = f"; the Lasso's amplitudes add up to {lasso / sbl:.0%} of SBL's" if sbl else ""
    return f"{first} Tuned to equal numbers, {contest('matched')}{shrinkage}."
