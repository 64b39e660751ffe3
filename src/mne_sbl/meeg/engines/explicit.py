"""Exactly the γ-MAP problem that a hyperprior states, on the whitened data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...core.components import Components
from ...core.full_covariance import fit_full_covariance
from ...core.gamma_map import gamma_map
from ...core.gaussian_posterior import GammaMapResult
from ...core.hyperpriors import Flat, Hyperprior
from ...core.likelihood import DataCovariance
from ..result.evidence import LogEvidence
from .error_bars import PosteriorErrorBars
from .families import depth_weights, typical_power
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices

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
                weight = depth_weights(power, depth) * (typical / typical_power(power)) ** (
                    depth / 2
                )
            gains.append(gain.reshape(-1, len(whitener)))
            weights.append(weight if each.weights is None else weight * np.sqrt(each.weights))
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
        """Put the result of :func:`~mne_sbl.gamma_map` back in the brain."""
        if any(each.shape == "rotating" for each in self.problem.candidates):
            raise ValueError("A full covariance has no Lasso limit here. Use components='dipoles'.")
        return self._solution(self._factors(result.gamma), result, hyperprior, result.converged)

    def full_covariance(self, hyperprior: Hyperprior, solver: Any) -> Solution:
        """Solve a problem in which some of the components have a full covariance."""
        candidates, sizes = self.problem.candidates, self.components.sizes
        is_full = np.concatenate([np.full(c.count, c.shape == "rotating") for c in candidates])
        columns, in_full = self.gain.T, np.repeat(is_full, sizes)
        groups = columns[in_full].reshape(is_full.sum(), 3, -1)
        fit = fit_full_covariance(
            groups, columns[~in_full], sizes[~is_full], self.data, hyperprior, solver
        )
        gamma = np.zeros(len(sizes))
        gamma[~is_full] = fit.result.gamma[: np.sum(~is_full)]
        numbers = np.flatnonzero(is_full)
        factors = self._factors(gamma) | {numbers[i]: v for i, v in fit.factors.items()}
        return self._solution(factors, fit.result, hyperprior, fit.converged)

    def _factors(self, gamma: np.ndarray) -> dict[int, np.ndarray]:
        sizes = self.components.sizes
        return {int(i): np.sqrt(gamma[i]) * np.eye(sizes[i]) for i in np.flatnonzero(gamma)}

    def _solution(
        self,
        factors: dict[int, np.ndarray],
        result: GammaMapResult,
        hyperprior: Hyperprior,
        converged: bool,
    ) -> Solution:
        """Recompute the filter of the active components in double precision."""
        problem, whitener = self.problem, self.problem.noise.model.whitener
        starts = np.cumsum([0, *(each.count for each in problem.candidates)])
        sets = np.searchsorted(starts, list(factors), "right") - 1
        places = [(int(s), int(i - starts[s])) for s, i in zip(sets, factors, strict=True)]
        active = [
            Active.of(problem.candidates[number], index, factor * self.weights[i], problem.lead)
            for (number, index), (i, factor) in zip(places, factors.items(), strict=True)
        ]
        fields = whitener @ stacked_topographies(active, whitener.shape[1])
        covariance = DataCovariance(fields, result.noise_var)
        kernel = covariance.filter()
        if hyperprior.point_estimate:
            unknown = np.full(len(active), np.nan)
            return Solution(active, kernel @ whitener, unknown, converged, None, result.cost, None)

        half_count, t = problem.noise.model.n_independent / 2, self.data.shape[1]
        waveforms = kernel @ self.data
        posteriors, losses = [], []
        for part in waveform_slices(active):
            posterior = np.eye(part.stop - part.start) - kernel[part] @ fields[:, part]
            means = waveforms[part] * np.sqrt(2 * half_count / t)
            posteriors.append(posterior)
            losses.append(_removal_loss(posterior, means, 2 * half_count))
        power = np.vdot(self.data, self.data) / t
        cost = np.sum(covariance.whiten(self.data) ** 2) / t + covariance.log_det
        fingerprint = [len(whitener), half_count, power]
        return Solution(
            active=active,
            kernel=kernel @ whitener,
            log_bayes_factors=np.array(losses),
            converged=converged,
            evidence=LogEvidence(half_count * (power - cost), "gamma-map", fingerprint),
            cost=result.cost,
            uncertainty=PosteriorErrorBars(
                problem.at_rest(), self.data, covariance, active, posteriors
            ),
        )


def solve_explicit(
    problem: InverseProblem, hyperprior: Hyperprior, *, depth: float | None, solver: Any
) -> Solution:
    """Solve with the given noise: no selection, and no allowance for the forward's error."""
    if depth is None or isinstance(hyperprior, Flat):
        depth = 0.0 if isinstance(hyperprior, Flat) else SPARSE_DEPTH
    if isinstance(hyperprior, Flat) and any(c.weights is not None for c in problem.candidates):
        raise ValueError(
            "A weight map would have no effect: hyperprior='sbl' gives every location a free "
            "variance. Use hyperprior='auto', or add MinimumNorm(weights) as a component."
        )
    whitened = Whitened.of(problem, depth)
    if any(each.shape == "rotating" for each in problem.candidates):
        return whitened.full_covariance(hyperprior, solver)
    result = gamma_map(
        whitened.gain,
        whitened.data,
        components=whitened.components,
        hyperprior=hyperprior,
        solver=solver,
    )
    return whitened.solution(result, hyperprior)


def _removal_loss(covariance: np.ndarray, means: np.ndarray, n_samples: float) -> float:
    """Return the log likelihood that is lost with a source, by the Savage-Dickey ratio.

    It needs only the posterior of the source's waveforms, whose prior is N(0, I).
    """
    pull = np.vdot(means, np.linalg.solve(covariance, means))
    return float(pull + n_samples * np.linalg.slogdet(covariance)[1]) / 2
