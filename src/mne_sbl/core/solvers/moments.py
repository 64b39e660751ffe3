"""The cost and its gradient on the active components, however many there are."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import linalg

from ..blas import column_power, matmul, solve_lower
from ..covariance import regularized_root
from ..objective import Problem, power_ratio

#: Rotating onto the span of the columns pays once it drops this share of the rows.
WORTH_ROTATING = 0.25


class ActiveSet:
    """The chosen components' columns and the data, with unit noise and no more rows than needed."""

    def __init__(self, problem: Problem, indices: np.ndarray) -> None:
        self.problem = problem
        self.columns = problem.dictionary.columns(indices)
        self.columns /= np.sqrt(problem.noise_var)
        self.data = problem.data_factor / np.sqrt(problem.noise_var)
        self.outside = 0.0
        self._adopt(indices)

    def subset(self, kept: np.ndarray) -> "ActiveSet":
        """Return the set of the members where ``kept`` is true."""
        smaller = copy(self)
        smaller.columns = np.asfortranarray(self.columns[:, self.blocks.spread(kept)])
        smaller._adopt(self.indices[kept])
        return smaller

    def _adopt(self, indices: np.ndarray) -> None:
        self.indices = indices
        self.blocks = self.problem.dictionary.blocks.take(indices)
        self.hyperprior = self.problem.hyperprior.restrict(indices)
        n_rows, n_columns = self.columns.shape
        if 0 < n_columns <= (1 - WORTH_ROTATING) * n_rows or not n_columns:
            basis, self.columns = (
                linalg.qr(self.columns, mode="economic", check_finite=False)
                if n_columns
                else (self.columns, np.zeros((0, 0)))
            )
            inside = matmul(basis.T, self.data)
            self.outside += column_power(self.data - matmul(basis, inside)).sum()
            self.data = inside


class Moments:
    """An active set at one positive γ.

    Attributes
    ----------
    cost : float
        The cost, less the penalty on the components outside the set.
    rounding : float
        The size of the rounding error in ``cost``.
    """

    def __init__(self, members: ActiveSet, gamma: np.ndarray) -> None:
        problem = members.problem
        self.members, self.gamma = members, gamma
        loadings = members.columns * members.blocks.spread(np.sqrt(gamma))
        self._root = regularized_root(loadings, 1.0)
        self._data = solve_lower(self._root, members.data)
        diagonal = np.abs(self._root.diagonal())
        penalty = members.hyperprior.value(gamma)
        fit = members.outside + column_power(self._data).sum()
        log_det = 2 * np.log(diagonal).sum() + problem.dictionary.n_rows * np.log(problem.noise_var)
        self.cost = float(fit + penalty.sum() + (0 if problem.convex else log_det))
        self.rounding = 1e-14 * (fit + np.abs(penalty).sum() + abs(log_det))

    @cached_property
    def _whitened_sums(self) -> tuple[np.ndarray, np.ndarray]:
        blocks, whitened = self.members.blocks, solve_lower(self._root, self.members.columns)
        power = column_power(matmul(self._data.T, whitened))
        return blocks.sum(power), blocks.sum(column_power(whitened))

    @property
    def power(self) -> np.ndarray:
        """qᵢ."""
        return self._whitened_sums[0]

    @property
    def determined(self) -> np.ndarray:
        """γᵢ tr(LᵢᵀΣ⁻¹Lᵢ): how many of a component's weights the data determine."""
        return self.gamma * self._whitened_sums[1]

    @property
    def sensitivity(self) -> np.ndarray:
        """The derivative of log|Σ|, or zero where the cost leaves that term out."""
        return self._whitened_sums[1] * (not self.members.problem.convex)

    @cached_property
    def slope(self) -> np.ndarray:
        """f′(γᵢ)."""
        slope = self.members.hyperprior.slope(self.gamma)
        if np.isnan(slope).any() or np.isnan(self.cost):
            raise ValueError(
                "The hyperprior's value or slope is NaN at a variance between "
                f"{self.gamma.min():.3g} and {self.gamma.max():.3g}. Define it for every γ > 0."
            )
        return slope

    @cached_property
    def gradient(self) -> np.ndarray:
        """The derivative of the cost in log γᵢ."""
        return self.gamma * (self.sensitivity + self.slope - self.power)

    @cached_property
    def ratio(self) -> np.ndarray:
        """qᵢ/zᵢ."""
        return balance(self.power, self.sensitivity, self.slope)


def balance(power: np.ndarray, sensitivity: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Return qᵢ/zᵢ, with a negative slope moved to the numerator so that nothing cancels."""
    return power_ratio(power + np.maximum(-slope, 0), sensitivity + np.maximum(slope, 0))
