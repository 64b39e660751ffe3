"""The search of many components for those that would lower the cost: qᵢ > zᵢ.

The pass is in float32, with an allowance for its rounding error. Components that the allowance
leaves in doubt are settled in float64.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ..blas import column_power, matmul, solve_lower
from ..likelihood import DataCovariance, regularized_root
from ..objective import Problem, power_ratio, statistics
from ..single import SingleColumns
from ..threads import one_thread
from .working_set import GramPoint, Point

#: The error allowed for in a float32 product, as a share of the product of the norms: about ten
#: times what is seen, since the errors of a long sum mostly cancel.
SINGLE_ERROR = 2e-6
#: The weakest directions of the residual, up to this share of its power, are bounded instead of
#: scanned. Filtered data have many.
TAIL = 1e-6

Bounds = tuple[np.ndarray, np.ndarray]


class Scan:
    """qᵢ/zᵢ at one point, for any components. ``gamma`` is that point over all components.

    Attributes
    ----------
    residual : array of shape (n_rows, rank)
        Σ⁻¹Y.
    """

    def __init__(self, point: Point, gamma: np.ndarray) -> None:
        members = point.members
        self.gamma = gamma
        self._point, self._problem = point, members.problem
        self._loadings = point.loadings()
        if isinstance(point, GramPoint):
            residual = members.data - matmul(self._loadings, point.weights)
        else:
            residual = DataCovariance(self._loadings, 1.0).solve(members.data)
        self.residual = residual / np.sqrt(self._problem.noise_var)
        self._probes = _Probes(self.residual)
        self._slope = self._problem.slope(gamma)

    def ratios(self, columns: SingleColumns, tol: float) -> np.ndarray:
        """Return qᵢ/zᵢ from below for the inactive components, and zero for the active ones.

        The largest is above 1 + tol if the true largest is, and otherwise exact if above 1.
        """
        power, (low, high) = self._measure(columns)
        power_low, power_high = self._probes.bounds(columns, power)
        slope, noise_var = self._slope[columns.indices], self._problem.noise_var
        inactive = self.gamma[columns.indices] == 0
        ratio = np.where(inactive, power_ratio(power_low, slope + high / noise_var), 0.0)
        if ratio.max() <= 1 + tol:
            doubtful = np.flatnonzero(inactive & (power_high > slope + low / noise_var))
            if len(doubtful):
                ratio[doubtful] = self._exact_ratios(columns.indices[doubtful])
        return ratio

    def _measure(self, columns: SingleColumns) -> tuple[np.ndarray, Bounds]:
        """Return qᵢ, and bounds on λ tr(LᵢᵀΣ⁻¹Lᵢ) by the cheapest route."""
        n_rows, n_active = self._loadings.shape
        if not self._problem.convex and self._explained is not None and 2 * n_active < n_rows:
            power, explained = columns.projected_power(self._probes.strong, self._explained)
            rest, error = columns.power - explained, 2 * SINGLE_ERROR * columns.power
            return power, (np.maximum(rest - error, 0), rest + error)
        (power,) = columns.projected_power(self._probes.strong)
        if self._problem.convex:
            return power, (np.zeros_like(power),) * 2
        if n_rows > 2 * max(n_active, columns.matrix.shape[1]):  # a tall gain with little noise
            exact = statistics(self._problem, self.gamma, columns.indices).sensitivity
            return power, (exact * self._problem.noise_var,) * 2
        size = column_power(self._whitener).sum()
        return power, _rounded(columns, columns.whitened_power(self._whitener), size)

    @cached_property
    def _explained(self) -> np.ndarray | None:
        """E with λΣ⁻¹ = I − EᵀE, where that form is accurate."""
        if not isinstance(self._point, GramPoint):
            return None
        return solve_lower(self._point.root, self._loadings.T)

    @cached_property
    def _whitener(self) -> np.ndarray:
        """A lower triangle W with λΣ⁻¹ = WᵀW."""
        return lapack.dtrtri(regularized_root(self._loadings, 1.0), lower=1)[0]

    def _exact_ratios(self, indices: np.ndarray) -> np.ndarray:
        problem, dictionary = self._problem, self._problem.dictionary
        if not isinstance(self._point, GramPoint):
            return statistics(problem, self.gamma, indices).ratio
        ratios = []
        for chunk in dictionary.chunks(indices):
            columns, blocks = dictionary.columns(chunk), dictionary.blocks.take(chunk)
            weight = self._slope[chunk]
            if not problem.convex and self._explained is not None:
                rest = column_power(columns) - column_power(matmul(self._explained, columns))
                weight += blocks.sum(rest) / problem.noise_var
            power = blocks.sum(column_power(matmul(self.residual.T, columns)))
            ratios.append(power_ratio(power, weight))
        return np.concatenate(ratios)


class _Probes:
    """The columns of a matrix R, split into strong ones to scan with and a tail to bound."""

    def __init__(self, matrix: np.ndarray) -> None:
        power = column_power(matrix)
        order = np.argsort(power)
        self._size = power.sum()
        n_weak = np.searchsorted(np.cumsum(power[order]), TAIL * self._size)
        self._tail = power[order[:n_weak]].sum()
        self.strong = matrix[:, order[n_weak:]].T

    def bounds(self, columns: SingleColumns, power: np.ndarray) -> Bounds:
        """Bound ‖RᵀLᵢ‖², given the float32 power along the strong columns."""
        low, high = _rounded(columns, power, self._size)
        return low, high + self._tail * columns.power


@one_thread()
def largest_power(problem: Problem) -> float:
    """Return the largest qᵢ at γ = 0, in float64."""
    columns, probes = problem.dictionary.single, _Probes(problem.data_factor)
    low, high = probes.bounds(columns, *columns.projected_power(probes.strong))
    contenders = np.flatnonzero(high >= low.max())
    exact = statistics(replace(problem, convex=True), np.zeros(len(low)), contenders)
    return float(exact.power.max())


def _rounded(columns: SingleColumns, power: np.ndarray, size: float) -> Bounds:
    """Bound ‖PLᵢ‖² from its value in float32, where ‖P‖² is ``size``."""
    norm, error = np.sqrt(power), SINGLE_ERROR * np.sqrt(columns.power * size)
    return np.maximum(norm - error, 0) ** 2, (norm + error) ** 2
