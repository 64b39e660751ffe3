"""The γ-MAP cost and its conditions of stationarity.

With data T of t samples, S = TTᵀ/t = YYᵀ and Σ = λI + Σ γᵢLᵢLᵢᵀ,

    cost(γ) = tr(SΣ⁻¹) + log|Σ| + Σ f(γᵢ).

Its gradient is zᵢ − qᵢ, with the power qᵢ = ‖LᵢᵀΣ⁻¹Y‖² and zᵢ = tr(LᵢᵀΣ⁻¹Lᵢ) + f′(γᵢ), the
sensitivity plus the slope. A point is stationary when qᵢ = zᵢ where γᵢ > 0, and qᵢ ≤ zᵢ elsewhere.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .blas import column_power, lower_gram, matmul
from .dictionary import Dictionary
from .hyperpriors import Hyperprior
from .likelihood import MAX_GRAM_CONDITION, DataCovariance
from .threads import one_thread

#: With no more samples than this, compressing the data costs more than it saves.
FEW_SAMPLES = 8


@dataclass(frozen=True)
class Problem:
    """One γ-MAP problem, in the caller's units.

    Attributes
    ----------
    dictionary : Dictionary
    data_factor : array of shape (n_rows, rank)
        Y, with YYᵀ = TTᵀ/t.
    n_times : int
        t.
    noise_var : float
        λ, always positive.
    hyperprior : Hyperprior
        f, prepared for these components.
    convex : bool
        Whether log|Σ| is left out of the cost, as in the Lasso limit.
    """

    dictionary: Dictionary
    data_factor: np.ndarray
    n_times: int
    noise_var: float
    hyperprior: Hyperprior
    convex: bool = False

    def loadings(self, gamma: np.ndarray) -> np.ndarray:
        """Return the active √γᵢ Lᵢ side by side."""
        active = np.flatnonzero(gamma)
        loadings = self.dictionary.columns(active)
        loadings *= self.dictionary.blocks.take(active).spread(np.sqrt(gamma[active]))
        return loadings

    def covariance(self, gamma: np.ndarray) -> DataCovariance:
        """Return Σ at ``gamma``."""
        return DataCovariance(self.loadings(gamma), self.noise_var)

    def penalty(self, gamma: np.ndarray) -> float:
        """Return Σ f(γᵢ), which may be infinite."""
        with np.errstate(divide="ignore"):
            return float(np.sum(self.hyperprior.value(gamma)))

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        """Return f′(γᵢ), which may be infinite."""
        with np.errstate(divide="ignore", over="ignore"):
            return self.hyperprior.slope(gamma)


class Statistics(NamedTuple):
    """The cost at one γ, and the terms of its gradient with one value a component."""

    cost: float
    power: np.ndarray
    sensitivity: np.ndarray
    slope: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """qᵢ/zᵢ."""
        return power_ratio(self.power, self.sensitivity + self.slope)


def statistics(
    problem: Problem, gamma: np.ndarray, indices: np.ndarray | None = None
) -> Statistics:
    """Evaluate the cost, and its gradient on the chosen components or all, in float64."""
    dictionary, covariance = problem.dictionary, problem.covariance(gamma)
    data = covariance.whiten(problem.data_factor)
    cost = column_power(data).sum() + problem.penalty(gamma)
    if problem.convex:
        data = covariance.whiten(data, transpose=True)
    else:
        cost += covariance.log_det
    power, sensitivity = np.zeros((2, len(dictionary)))
    for chunk in dictionary.chunks(indices):
        columns, blocks = dictionary.columns(chunk), dictionary.blocks.take(chunk)
        if not problem.convex:
            columns = covariance.whiten(columns)
            sensitivity[chunk] = blocks.sum(column_power(columns))
        power[chunk] = blocks.sum(column_power(matmul(data.T, columns)))
    chosen = slice(None) if indices is None else indices
    return Statistics(float(cost), power[chosen], sensitivity[chosen], problem.slope(gamma)[chosen])


def power_ratio(power: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return qᵢ/zᵢ: zero for a silent component, infinite where zᵢ is otherwise not positive."""
    ratio = np.where((power > 0) | (weight < 0), np.inf, 0.0)
    return np.divide(power, weight, out=ratio, where=weight > 0)


def violation(gamma: np.ndarray, ratio: np.ndarray) -> float:
    """Return the largest |qᵢ/zᵢ − 1| where γᵢ > 0, or excess of qᵢ/zᵢ over 1 elsewhere."""
    excess = ratio - 1
    return float(np.max(np.where(gamma > 0, np.abs(excess), excess), initial=0.0))


@one_thread()
def factor_data(data: np.ndarray, noise_var: float) -> np.ndarray:
    """Return Y with YYᵀ = TTᵀ/t to rounding error, in few columns, the strong ones first."""
    n_rows, n_times = data.shape
    if n_times <= FEW_SAMPLES:
        return np.asfortranarray(data / np.sqrt(n_times))
    if np.einsum("ij,ij->", data, data) > MAX_GRAM_CONDITION * noise_var * n_times:
        vectors, values, _ = linalg.svd(data, full_matrices=False, lapack_driver="gesvd")
        rank = np.count_nonzero(values > np.finfo(float).eps * n_rows * values[0])
        return np.asfortranarray(vectors[:, :rank] * (values[:rank] / np.sqrt(n_times)))
    wide = n_times >= n_rows
    triangle, pivots, rank, _ = lapack.dpstrf(lower_gram(data.T if wide else data), lower=1)
    if not rank:
        return np.zeros((n_rows, 1))
    root = np.tril(triangle[:, :rank])[np.argsort(pivots)]
    if not wide:
        root = matmul(data, linalg.qr(root, mode="economic", check_finite=False)[0])
    return np.asfortranarray(root / np.sqrt(n_times))


def ratio_rounding(power: np.ndarray, weight: np.ndarray, fit: float) -> float:
    """Return the rounding error in qᵢ/zᵢ, from each ‖Lᵢ‖²/λ, each zᵢ and tr(SΣ⁻¹)."""
    exposure = power_ratio(power, weight).max(initial=0.0)
    return float(2 * np.finfo(float).eps * np.sqrt(exposure * (1 + abs(fit))))
