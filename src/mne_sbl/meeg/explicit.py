"""Exactly the γ-MAP problem that a hyperprior states, on the whitened data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..core.components import Components
from ..core.covariance import DataCovariance
from ..core.gamma_map import gamma_map
from ..core.hyperpriors import Flat, Hyperprior, LassoLimit
from ..core.posterior import GammaMapResult
from ..core.selection.model import Pick
from ..core.selection.search import Search
from ..core.selection.uncertainty import alternatives
from .evidence import LogEvidence
from .families import Families, depth_weights
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices
from .regions import place_probability
from .source import ErrorBars, Source

#: The exponent of MNE's depth weighting for its sparse solvers.
SPARSE_DEPTH = 0.8


@dataclass(frozen=True, eq=False)
class Whitened:
    """A problem as arrays with unit noise, ready for :func:`~mne_sbl.gamma_map`.

    Attributes
    ----------
    gain : ndarray, shape (rank, n_columns)
        The columns of every component, side by side, for moments in A·m times ``weights``.
    data : ndarray, shape (rank, n_samples)
    components : Components
    weights : ndarray, shape (n_components,)
        The depth weight of each.
    """

    problem: InverseProblem
    gain: np.ndarray
    data: np.ndarray
    components: Components
    weights: np.ndarray

    @classmethod
    def of(cls, problem: InverseProblem, depth: float) -> Whitened:
        """Whiten the gain and the data, and weight the components for depth."""
        whitener, lead = problem.noise.model.whitener, problem.lead
        whitened = lead.whiten(whitener)
        gains, weights = [], []
        for each in problem.candidates:
            gain = each.gain(whitened)
            loose = np.linalg.norm(lead.axes, axis=2) if each.factor is None else None
            weight = depth_weights(gain, depth, loose) if depth else np.ones(each.count)
            if each.weights is not None:
                weight = weight * np.sqrt(each.weights)
            gains.append(gain.reshape(-1, len(whitener)))
            weights.append(weight)
        sizes = np.concatenate([np.full(each.count, each.size) for each in problem.candidates])
        gain, weight = gains[0] if len(gains) == 1 else np.vstack(gains), np.concatenate(weights)
        if np.any(weight != 1):
            gain *= np.repeat(weight, sizes).astype(np.float32)[:, None]
        if sizes.min() == sizes.max():
            components = Components.groups(len(gain), int(sizes[0]))
        else:
            components = Components.from_stacked(sparse.identity(len(gain)), sizes)
        return cls(problem, gain.T, whitener @ problem.recording.samples, components, weight)

    def solution(self, result: GammaMapResult, hyperprior: Hyperprior) -> Solution:
        """Put a result back in the brain. Its filter is recomputed in double precision."""
        problem, whitener = self.problem, self.problem.noise.model.whitener
        starts = np.cumsum([0, *(each.count for each in problem.candidates)])
        chosen = np.flatnonzero(result.gamma)
        sets = np.searchsorted(starts, chosen, "right") - 1
        active = []
        for index, number in zip(chosen, sets, strict=True):
            each, size = (
                problem.candidates[number],
                np.sqrt(result.gamma[index]) * self.weights[index],
            )
            active.append(
                Active.of(each, index - starts[number], size * np.eye(each.size), problem.lead)
            )
        fields = whitener @ stacked_topographies(active, whitener.shape[1])
        covariance = DataCovariance(fields, result.noise_var)
        kernel = covariance.filter()
        if isinstance(hyperprior, LassoLimit):
            unknown = np.full(len(active), np.nan)
            return Solution(
                active, kernel @ whitener, unknown, result.converged, None, result.cost, None
            )

        half_count, t = problem.noise.model.n_independent / 2, self.data.shape[1]
        waveforms = kernel @ self.data
        posteriors, factors = [], []
        for part in waveform_slices(active):
            posterior = np.eye(part.stop - part.start) - kernel[part] @ fields[:, part]
            pull = np.vdot(waveforms[part], np.linalg.solve(posterior, waveforms[part])) / t
            posteriors.append(posterior)
            factors.append(half_count * (pull + np.linalg.slogdet(posterior)[1]))
        power = np.vdot(self.data, self.data) / t
        cost = np.sum(covariance.whiten(self.data) ** 2) / t + covariance.log_det
        fingerprint = [len(whitener), half_count, power]
        fields = [fields[:, part] for part in waveform_slices(active)]
        return Solution(
            active=active,
            kernel=kernel @ whitener,
            log_bayes_factors=np.array(factors),
            converged=result.converged,
            evidence=LogEvidence(half_count * (power - cost), "gamma-map", fingerprint),
            cost=result.cost,
            uncertainty=_Uncertainty(problem, self.data, fields, posteriors),
        )


def solve_explicit(
    problem: InverseProblem, hyperprior: Hyperprior, *, depth: float | None, solver: Any
) -> Solution:
    """Solve with the given noise: no selection, and no allowance for the forward's error."""
    if depth is None or isinstance(hyperprior, Flat):
        depth = 0.0 if isinstance(hyperprior, Flat) else SPARSE_DEPTH
    whitened = Whitened.of(problem, depth)
    result = gamma_map(
        whitened.gain,
        whitened.data,
        components=whitened.components,
        hyperprior=hyperprior,
        solver=solver,
    )
    return whitened.solution(result, hyperprior)


@dataclass(frozen=True, eq=False)
class _Uncertainty:
    problem: InverseProblem
    data: np.ndarray
    fields: list[np.ndarray]
    posteriors: list[np.ndarray]

    @cached_property
    def search(self) -> Search:
        """The data as that many samples as are independent, and the candidates to stand in."""
        problem = self.problem
        count = max(round(problem.noise.model.n_independent), 1)
        directions, sizes, _ = np.linalg.svd(self.data, full_matrices=False)
        data = np.zeros((len(self.data), count))
        data[:, : len(sizes)] = (directions * sizes)[:, :count] * np.sqrt(
            count / self.data.shape[1]
        )
        whitener = problem.noise.model.whitener
        unit = 1 / np.linalg.norm(whitener @ problem.lead.sample(20))
        built = Families.build(
            problem.candidates, problem.lead.whiten(whitener * unit), problem.grid, 0
        )
        return Search(data, built.families)

    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        problem, source = self.problem, sources[index]
        picks = [Pick(0, 0, np.empty(0), fields, 0.0) for fields in self.fields]
        options = alternatives(self.search, picks, index, [])
        std = np.sqrt(max(source.readout @ self.posteriors[index] @ source.readout, 0))
        std = std / problem.recording.weights[:, None] + np.zeros(source.time_course.shape[-1])
        places = place_probability(options, problem.candidates, problem.grid, problem.lead)
        return ErrorBars(std.reshape(source.time_course.shape), *places)
