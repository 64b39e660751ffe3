"""The search of all components for those that would lower the cost: qᵢ > zᵢ.

The pass over the dictionary is in float32, with an allowance for its rounding error. Components
that the allowance leaves in doubt are settled in float64.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import blas

from ..blas import column_power, matmul, solve_lower
from ..covariance import DataCovariance
from ..dictionary import CHUNK_ENTRIES, Dictionary
from ..objective import Problem, power_ratio, statistics
from .working_set import GramPoint, Point

#: The error allowed for in a float32 product, as a share of the product of the norms: about ten
#: times what is seen, since the errors of a long sum mostly cancel.
SINGLE_ERROR = 2e-6
#: Candidates ranked for each place in the working set. Most are near-copies of a better one.
CANDIDATES_PER_PLACE = 16
#: A candidate waits for a later round if its cosine with a better one is above this.
NEAR_COPY = 0.9


def projected_power(dictionary: Dictionary, probes: np.ndarray) -> np.ndarray:
    """Return ‖PᵀLᵢ‖² for every component, from float32 products."""
    matrix, scale, _ = dictionary.single
    size = column_power(probes).sum()
    if not size:
        return np.zeros(len(dictionary))
    probes = np.asfortranarray(probes / np.sqrt(size), dtype=np.float32)
    width = CHUNK_ENTRIES // probes.shape[1] + 1 if matrix.flags.f_contiguous else matrix.shape[1]
    power = np.concatenate(
        [
            column_power(matmul(probes.T, matrix[:, start : start + width]))
            for start in range(0, matrix.shape[1], width)
        ]
    )
    return dictionary.blocks.sum(power) * scale * size


def _power_bounds(dictionary: Dictionary, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return bounds from below and above on ‖PᵀLᵢ‖²."""
    norm = np.sqrt(projected_power(dictionary, probes))
    error = SINGLE_ERROR * np.sqrt(dictionary.power * column_power(probes).sum())
    return np.maximum(norm - error, 0) ** 2, (norm + error) ** 2


def largest_power(problem: Problem) -> float:
    """Return the largest qᵢ at γ = 0, in float64."""
    low, high = _power_bounds(problem.dictionary, problem.data_factor)
    contenders = np.flatnonzero(high >= low.max())
    exact = statistics(replace(problem, convex=True), np.zeros(len(low)), contenders)
    return float(exact.power.max())


def scan(point: Point, gamma: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Return qᵢ/zᵢ for the inactive components, zero for the others, and the residual Σ⁻¹Y.

    Ratios may be underestimates, but the largest is above 1 + tol if the true largest is.
    """
    members = point.members
    problem, dictionary = members.problem, members.problem.dictionary
    loadings, noise_var = point.loadings(), problem.noise_var
    if isinstance(point, GramPoint):
        residual = members.data - matmul(loadings, point.weights)
    else:
        covariance = DataCovariance(loadings, 1.0)
        residual = covariance.solve(members.data)
    power_low, power_high = _power_bounds(dictionary, residual / np.sqrt(noise_var))
    weight_low = weight_high = problem.slope(gamma)
    if not problem.convex:
        if isinstance(point, GramPoint):
            explained = projected_power(dictionary, solve_lower(point.root, loadings.T).T)
            error = (
                SINGLE_ERROR * dictionary.power * bool(loadings.size)
                + SINGLE_ERROR * dictionary.power
            )
            low, high = dictionary.power - explained - error, dictionary.power - explained + error
        else:
            low, high = _power_bounds(dictionary, covariance.whiten(np.eye(len(loadings))).T)
        weight_low = weight_low + np.maximum(low, 0) / noise_var
        weight_high = weight_high + high / noise_var
    inactive = gamma == 0
    ratio = power_ratio(power_low, weight_high) * inactive
    if ratio.max() <= 1 + tol:
        doubtful = np.flatnonzero(inactive & (power_high > weight_low))
        if len(doubtful):
            ratio[doubtful] = statistics(problem, gamma, doubtful).ratio
    return ratio, residual


def choose_entrants(
    dictionary: Dictionary, ratio: np.ndarray, residual: np.ndarray, n_places: int, tol: float
) -> np.ndarray:
    """Return up to ``n_places`` of the worst violators, leaving out near-copies of one another."""
    candidates = np.flatnonzero(ratio > 1 + tol)
    candidates = candidates[np.argsort(-ratio[candidates])[: CANDIDATES_PER_PLACE * n_places]]
    if len(candidates) < 2:
        return candidates
    blocks = dictionary.blocks.take(candidates)
    fields = np.asfortranarray(dictionary.single[0][:, dictionary.blocks.columns(candidates)])
    if blocks.width != 1:
        # A block is represented by the field that it would fit to the residual.
        probes = np.asfortranarray(residual / np.abs(residual).max(), dtype=np.float32)
        correlation = matmul(fields.T, probes)
        strongest = blocks.spread(blocks.sum(correlation**2).argmax(axis=1))
        moment = correlation[np.arange(len(strongest)), strongest]
        moment /= blocks.spread(blocks.sum(np.abs(moment))) + np.finfo(np.float32).tiny
        fields = blocks.sum((fields * moment).T).T
    fields = np.asfortranarray(fields / (np.sqrt(column_power(fields)) + np.finfo(np.float32).tiny))
    chosen: list[int] = []
    waiting = np.ones(len(candidates), bool)
    while len(chosen) < n_places and waiting[best := int(waiting.argmax())]:
        chosen.append(best)
        waiting[best:] &= (
            np.abs(blas.sgemv(1.0, fields[:, best:], fields[:, best], trans=1)) < NEAR_COPY
        )
        waiting[best] = False
    return candidates[chosen]
