"""Exactly the γ-MAP problem that a hyperprior states, on the whitened data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.components import Components
from ...core.full_covariance import fit_full_covariance
from ...core.gamma_map import gamma_map
from ...core.gaussian_posterior import GammaMapResult
from ...core.hyperpriors import Flat, Hyperprior
from ...core.solvers.driver import Solver
from ...core.sources.waveforms import WaveformPosterior
from ...core.threads import one_thread
from ..result.evidence import LogEvidence
from .error_bars import PosteriorErrorBars
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices
from .scaled_gains import depth_weights, typical_power

#: The exponent of MNE's depth weighting for its sparse solvers.
SPARSE_DEPTH = 0.8


@dataclass(frozen=True, eq=False)
class Whitened:
    """A problem as arrays with unit noise, ready for :func:`~mne_sbl.gamma_map`."""

    problem: InverseProblem
    #: Shape (rank, n_columns): the columns of every component, side by side, for moments in A·m
    #: times ``weights``.
    gain: np.ndarray
    #: Shape (rank, n_samples).
    data: np.ndarray
    components: Components
    #: Shape (n_components,): the depth weight of each.
    weights: np.ndarray

    @classmethod
    def of(cls, problem: InverseProblem, depth: float, *, graded: bool = False) -> Whitened:
        """Whiten the gain and the data, and weight the components for depth.

        With ``graded`` the rows are rotated so that the strongest lead, which speeds up a search.
        """
        whitener, lead = problem.noise.model.whitener, problem.lead
        whitener = lead.graded(whitener) if graded else whitener
        whitened = lead.whiten(whitener)
        gains, weights, typical = [], [], 0.0
        for each in problem.candidates:
            gain, weight = each.gain(whitened), np.ones(each.count)
            if depth:
                power = np.einsum("man,man->ma", gain, gain).astype(float)
                if each.is_single:  # MNE takes the power before it scales the columns by loose
                    loose = np.sum(lead.axes**2, axis=2)
                    power /= np.where(loose > 0, loose, 1)
                power = power.sum(axis=1)
                typical = typical or typical_power(power)  # one reference, so that kinds compete
                weight = depth_weights(power, depth)
                weight = weight * (typical / typical_power(power)) ** (depth / 2)
            gains.append(gain.reshape(-1, len(whitener)))
            weights.append(weight if each.weights is None else weight * np.sqrt(each.weights))
        sizes = np.concatenate([np.full(each.count, each.size) for each in problem.candidates])
        gain, weight = gains[0] if len(gains) == 1 else np.vstack(gains), np.concatenate(weights)
        if np.any(weight != 1):
            gain *= np.repeat(weight, sizes).astype(np.float32)[:, None]
        components = Components(len(gain), sizes)
        return cls(problem, gain.T, whitener @ problem.recording.samples, components, weight)

    def solution(self, result: GammaMapResult, hyperprior: Hyperprior) -> Solution:
        """Put the result of :func:`~mne_sbl.gamma_map` back in the brain."""
        if any(each.shape == "rotating" for each in self.problem.candidates):
            raise ValueError("A full covariance has no Lasso limit here. Use components='dipoles'.")
        sizes, active = self.components.sizes, np.flatnonzero(result.gamma)
        factors = {int(i): np.sqrt(result.gamma[i]) * np.eye(sizes[i]) for i in active}
        return self.from_factors(factors, result, hyperprior.point_estimate)

    def from_factors(
        self, factors: dict[int, np.ndarray], result: GammaMapResult, point_estimate: bool = False
    ) -> Solution:
        """Recompute the filter in double precision, from a root of each active covariance."""
        problem, model = self.problem, self.problem.noise.model
        starts, active = np.cumsum([0, *(each.count for each in problem.candidates)]), []
        for index, factor in factors.items():
            number = np.searchsorted(starts, index, "right") - 1
            each, place = problem.candidates[number], int(index - starts[number])
            active.append(Active.of(each, place, factor * self.weights[index], problem.lead))
        fields = model.whitener @ stacked_topographies(active, model.whitener.shape[1])
        parts, count = waveform_slices(active), model.n_independent
        data = model.whitener @ problem.recording.samples
        posterior = WaveformPosterior(fields, parts, data, result.noise_var, count)
        kernel = posterior.kernel @ model.whitener
        if point_estimate:
            unknown = np.full(len(active), np.nan)
            return Solution(active, kernel, unknown, result.converged, None, result.cost, None)
        fingerprint = [len(fields), count / 2, posterior.power]
        evidence = LogEvidence(posterior.log_evidence(), "gamma-map", fingerprint)
        losses = posterior.log_bayes_factors()
        bars = PosteriorErrorBars(problem.without_readers(), posterior)
        return Solution(active, kernel, losses, result.converged, evidence, result.cost, bars)


@one_thread()
def solve_explicit(
    problem: InverseProblem, hyperprior: Hyperprior, *, depth: float | None, solver: str | Solver
) -> Solution:
    """Solve with the given noise: no selection, and no allowance for the forward's error."""
    if depth is None or isinstance(hyperprior, Flat):
        depth = 0.0 if isinstance(hyperprior, Flat) else SPARSE_DEPTH
    if isinstance(hyperprior, Flat) and any(c.weights is not None for c in problem.candidates):
        raise ValueError(
            "A weight map would have no effect: hyperprior='sbl' gives every location a free "
            "variance. Use hyperprior='auto', or add MinimumNorm(weights) as a component."
        )
    whitened = Whitened.of(problem, depth, graded=not hyperprior.point_estimate)
    gain, data, components = whitened.gain, whitened.data, whitened.components
    is_full = np.concatenate([np.full(c.count, c.shape == "rotating") for c in problem.candidates])
    if is_full.any():
        fit = fit_full_covariance(gain, data, components.sizes, is_full, hyperprior, solver)
        return whitened.from_factors(*fit)
    result = gamma_map(gain, data, components=components, hyperprior=hyperprior, solver=solver)
    return whitened.solution(result, hyperprior)
