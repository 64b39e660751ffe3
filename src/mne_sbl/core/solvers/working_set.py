"""The problem restricted to a few components, evaluated in float64.

At each γ it gives B = LᵀΣ⁻¹Y and K = LᵀΣ⁻¹L, from which the gradient and Hessian follow.
"""

from functools import cached_property

import numpy as np

from ..blas import add_to_diagonal, cholesky, column_power, solve_lower
from ..likelihood import MAX_GRAM_CONDITION, DataCovariance
from ..objective import Problem, power_ratio

#: LᵀL is formed for at most this many columns a row. Beyond that, Σ is the smaller matrix by far.
MAX_GRAM = 3


class WorkingSet:
    """The chosen components' columns and the data, both divided by √λ so that the noise is 1.

    Attributes
    ----------
    power : array of shape (n_members,)
        ‖Lᵢ‖²/λ.
    """

    def __init__(self, problem: Problem, indices: np.ndarray) -> None:
        self.problem, self.indices = problem, indices
        self.blocks = problem.dictionary.blocks.take(indices)
        self.hyperprior = problem.hyperprior.restrict(indices)
        self.columns = problem.dictionary.columns(indices) / np.sqrt(problem.noise_var)
        self.data = problem.data_factor / np.sqrt(problem.noise_var)
        self.power = self.blocks.sum(column_power(self.columns))

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray, float]:
        """LᵀL, LᵀY and ‖Y‖²."""
        columns, data = self.columns, self.data
        return columns.T @ columns, columns.T @ data, column_power(data).sum()

    def at(self, gamma: np.ndarray) -> "WorkingPoint":
        """Evaluate at ``gamma`` in the cheapest form that is accurate there."""
        n_rows, n_columns = self.columns.shape
        if n_columns**2 > len(gamma) * max(n_rows**2, len(gamma)):
            return WidePoint(self, gamma)
        is_few = self.blocks.sizes[gamma > 0].sum() <= n_rows and n_columns <= MAX_GRAM * n_rows
        is_mild = gamma @ self.power <= MAX_GRAM_CONDITION
        return (GramPoint if is_few and is_mild else WorkingPoint)(self, gamma)


def on_support(problem: Problem, gamma: np.ndarray) -> "WorkingPoint":
    """Evaluate the components that are active in ``gamma``."""
    return WorkingSet(problem, np.flatnonzero(gamma)).at(gamma[gamma > 0])


class WorkingPoint:
    """A working set at one γ, as :class:`~mne_sbl.core.solvers.newton.Point` describes it.

    Attributes
    ----------
    fit, log_det : float
        tr(SΣ⁻¹) and log|Σ/λ|.
    """

    def __init__(self, members: WorkingSet, gamma: np.ndarray) -> None:
        self.members, self.gamma, self.convex = members, gamma, members.problem.convex
        self._active = members.blocks.columns(np.flatnonzero(gamma))
        self._scale = np.sqrt(members.blocks.spread(gamma)[self._active])
        self.fit, self.log_det = self._factorize()

    def _factorize(self) -> tuple[float, float]:
        self._covariance = DataCovariance(self.loadings, 1.0)
        self._data = self._covariance.whiten(self.members.data)
        return column_power(self._data).sum(), self._covariance.log_det

    @cached_property
    def _whitened(self) -> np.ndarray:
        return self._covariance.whiten(self.members.columns)

    @cached_property
    def correlation(self) -> np.ndarray:
        """B, of shape (n_columns, rank)."""
        return self._whitened.T @ self._data

    @cached_property
    def coupling(self) -> np.ndarray:
        """K, of shape (n_columns, n_columns)."""
        return self._whitened.T @ self._whitened

    @cached_property
    def loadings(self) -> np.ndarray:
        """F, with Σ/λ = I + FFᵀ."""
        return self.members.columns[:, self._active] * self._scale

    def residual(self) -> np.ndarray:
        """Return √λ Σ⁻¹Y, which is the whitened data less their fit."""
        return self._covariance.whiten(self._data, transpose=True)

    def sensitivities(self, columns: np.ndarray) -> np.ndarray:
        """Return λ lᵀΣ⁻¹l for any columns l."""
        return column_power(self._covariance.whiten(columns))

    def everywhere(self) -> np.ndarray:
        """Return γ over all the problem's components."""
        gamma = np.zeros(len(self.members.problem.dictionary))
        gamma[self.members.indices] = self.gamma
        return gamma

    def cost(self) -> float:
        """Return the whole problem's cost."""
        problem = self.members.problem
        log_det = self.log_det + problem.dictionary.n_rows * np.log(problem.noise_var)
        return problem.cost(self.everywhere(), self.fit, log_det)

    def at(self, gamma: np.ndarray) -> "WorkingPoint":
        return self.members.at(gamma)

    def overlap(self, other: "WorkingPoint") -> np.ndarray:
        return self.members.blocks.sum(np.einsum("ij,ij->i", self.correlation, other.correlation))

    def sensitivity(self) -> np.ndarray:
        return self.members.blocks.sum(column_power(self._whitened))

    def slope(self) -> np.ndarray:
        return self.members.hyperprior.slope(self.gamma)

    def curvature(self) -> np.ndarray:
        return self.members.hyperprior.curvature(self.gamma)

    def fit_curvature(self) -> np.ndarray:
        return self._block_sums(self.correlation @ self.correlation.T * self.coupling)

    def log_det_curvature(self) -> np.ndarray:
        return self._block_sums(self.coupling**2)

    def rounding(self, weight: np.ndarray) -> float:
        exposure = power_ratio(self.members.power * (weight != 0), weight).max(initial=0.0)
        return float(2 * np.finfo(float).eps * np.sqrt(exposure * (1 + abs(self.fit))))

    def _block_sums(self, symmetric: np.ndarray) -> np.ndarray:
        return self.members.blocks.sum(self.members.blocks.sum(symmetric).T)


class GramPoint(WorkingPoint):
    """The same by Woodbury's identity, from LᵀL: fast with fewer active columns than rows.

    With CCᵀ = I + FᵀF and E = C⁻¹Fᵀ, the identity is λΣ⁻¹ = I − EᵀE.
    """

    def _factorize(self) -> tuple[float, float]:
        gram, projection, data_power = self.members.products
        self._cross = gram[self._active] * self._scale[:, None]
        inner = self._cross.take(self._active, axis=1) * self._scale
        self._root = cholesky(add_to_diagonal(inner, 1.0))
        half = solve_lower(self._root, projection[self._active] * self._scale[:, None])
        self._weights = solve_lower(self._root, half, transpose=True)
        self.correlation = projection - self._cross.T @ self._weights
        return data_power - np.vdot(half, half), 2 * np.log(self._root.diagonal()).sum()

    @cached_property
    def _explained(self) -> np.ndarray:
        """EL."""
        return solve_lower(self._root, self._cross)

    @cached_property
    def coupling(self) -> np.ndarray:
        return self.members.products[0] - self._explained.T @ self._explained

    def sensitivities(self, columns: np.ndarray) -> np.ndarray:
        explained = solve_lower(self._root, self.loadings.T @ columns)
        return np.maximum(column_power(columns) - column_power(explained), 0)

    def explained(self) -> np.ndarray:
        """Return E."""
        return solve_lower(self._root, self.loadings.T)

    def residual(self) -> np.ndarray:
        return self.members.data - self.loadings @ self._weights

    def sensitivity(self) -> np.ndarray:
        return self.members.power - self.members.blocks.sum(column_power(self._explained))


class WidePoint(WorkingPoint):
    """For blocks so wide that one rows × rows matrix Σ^-½ LᵢLᵢᵀ Σ^-½ each is less than K."""

    def fit_curvature(self) -> np.ndarray:
        fitted = np.array([(part @ (part.T @ self._data)).ravel() for part in self._parts()])
        return (fitted @ fitted.T).T

    def log_det_curvature(self) -> np.ndarray:
        squares = np.array([(part @ part.T).ravel() for part in self._parts()])
        return (squares @ squares.T).T

    def _parts(self) -> list[np.ndarray]:
        return np.hsplit(self._whitened, self.members.blocks.offsets[1:-1])
