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

from .blas import column_power, pivoted_root
from .dictionary import Dictionary
from .hyperpriors import Hyperprior
from .likelihood import DataCovariance, is_mild
from .threads import one_thread

#: With no more samples than this, compressing the data costs more than it saves.
FEW_SAMPLES = 8
#: Directions that together hold this share of the noise variance, and of the data's mean square,
#: change the cost and each qᵢ/zᵢ by no more. Filtered data have many.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Problem:
    """One γ-MAP problem, in the caller's units."""

    dictionary: Dictionary
    #: Shape (n_rows, rank): Y, with YYᵀ = TTᵀ/t.
    data_factor: np.ndarray
    #: The number of samples, t.
    n_times: int
    #: λ, always positive.
    noise_var: float
    #: f, prepared for these components.
    hyperprior: Hyperprior
    #: Whether log|Σ| is left out of the cost, as in the Lasso limit.
    convex: bool = False

    @property
    def mean_square(self) -> float:
        """The mean square of the data."""
        return float(column_power(self.data_factor).sum()) / self.dictionary.n_rows

    def loadings(self, gamma: np.ndarray) -> np.ndarray:
        """Return the active √γᵢ Lᵢ side by side."""
        active = np.flatnonzero(gamma)
        scale = self.dictionary.blocks.take(active).spread(np.sqrt(gamma[active]))
        return self.dictionary.columns(active) * scale

    def covariance(self, gamma: np.ndarray) -> DataCovariance:
        """Return Σ at ``gamma``."""
        return DataCovariance(self.loadings(gamma), self.noise_var)

    def cost(self, gamma: np.ndarray, fit: float, log_det: float) -> float:
        """Return the cost, which may be infinite, from tr(SΣ⁻¹) and log|Σ| at ``gamma``."""
        with np.errstate(divide="ignore"):
            return float(fit + np.sum(self.hyperprior.value(gamma)) + log_det * (not self.convex))

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        """Return f′(γᵢ), which may be infinite."""
        with np.errstate(all="ignore"):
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
    problem: Problem, gamma: np.ndarray, chosen: np.ndarray | slice = slice(None)
) -> Statistics:
    """Evaluate the cost, and its gradient on the chosen components or all, in float64."""
    dictionary, covariance = problem.dictionary, problem.covariance(gamma)
    data = covariance.whiten(problem.data_factor)
    cost = problem.cost(gamma, column_power(data).sum(), covariance.log_det)
    if problem.convex:
        data = covariance.whiten(data, transpose=True)
    power, sensitivity = np.zeros((2, len(dictionary)))
    for chunk in dictionary.chunks(np.arange(len(dictionary))[chosen]):
        columns, blocks = dictionary.columns(chunk), dictionary.blocks.take(chunk)
        if not problem.convex:
            columns = covariance.whiten(columns)
            sensitivity[chunk] = blocks.sum(column_power(columns))
        power[chunk] = blocks.sum(column_power(data.T @ columns))
    return Statistics(cost, power[chosen], sensitivity[chosen], problem.slope(gamma)[chosen])


def power_ratio(power: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return qᵢ/zᵢ: zero for a silent component, infinite where zᵢ is otherwise not positive."""
    if weight.min(initial=1) > 0:
        return power / weight
    ratio = np.where((power > 0) | (weight < 0), np.inf, 0.0)
    return np.divide(power, weight, out=ratio, where=weight > 0)


def violation(gamma: np.ndarray, ratio: np.ndarray) -> float:
    """Return the largest |qᵢ/zᵢ − 1| where γᵢ > 0, or excess of qᵢ/zᵢ over 1 elsewhere."""
    excess = ratio - 1
    return float(np.where(gamma > 0, np.abs(excess), excess).max(initial=0.0))


@one_thread()
def factor_data(data: np.ndarray, noise_var: float) -> np.ndarray:
    """Return Y with YYᵀ = TTᵀ/t to rounding error, in few columns, the strong ones first."""
    n_rows, n_times = data.shape
    if n_times <= FEW_SAMPLES or not data.any():
        return data[:, :FEW_SAMPLES] / np.sqrt(n_times)
    if not is_mild(data, noise_var * n_times):
        vectors, values, _ = linalg.svd(data, full_matrices=False, lapack_driver="gesvd")
        rank = np.count_nonzero(values > np.finfo(float).eps * n_rows * values[0])
        return vectors[:, :rank] * (values[:rank] / np.sqrt(n_times))
    wide = n_times >= n_rows
    root = pivoted_root(data @ data.T if wide else data.T @ data)
    if not wide:
        root = data @ linalg.qr(root, mode="economic", check_finite=False)[0]
    power = column_power(root)
    least = NEGLIGIBLE * min(noise_var * n_times, power.sum() / n_rows)
    return root[:, np.cumsum(power[::-1])[::-1] > least] / np.sqrt(n_times)
