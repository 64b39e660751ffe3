"""The problem restricted to a few components, evaluated in float64.

At each γ it gives B = LᵀΣ⁻¹Y and K = LᵀΣ⁻¹L, from which the gradient and Hessian follow.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..blas import add_to_diagonal, cholesky, column_power, lower_gram, matmul, solve_lower
from ..covariance import MAX_GRAM_CONDITION, regularized_root
from ..objective import Problem


class WorkingSet:
    """The chosen components' columns and the data, both divided by √λ so that the noise is 1."""

    def __init__(self, problem: Problem, indices: np.ndarray) -> None:
        self.problem = problem
        self.indices = indices
        self.blocks = problem.dictionary.blocks.take(indices)
        self.hyperprior = problem.hyperprior.restrict(indices)
        self.columns = problem.dictionary.columns(indices)
        self.columns /= np.sqrt(problem.noise_var)
        self.data = problem.data_factor / np.sqrt(problem.noise_var)
        self.power = self.blocks.sum(column_power(self.columns))
        self.data_power = column_power(self.data).sum()

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """LᵀL and LᵀY."""
        gram = lower_gram(self.columns)
        gram += np.tril(gram, -1).T
        return gram, matmul(self.columns.T, self.data)

    @cached_property
    def reduced(self) -> tuple[np.ndarray, np.ndarray, float]:
        """L and Y in a basis of the columns' span, and the power of Y outside that span."""
        n_rows, n_columns = self.columns.shape
        if n_columns >= n_rows:
            return self.columns, self.data, 0.0
        basis, columns = linalg.qr(self.columns, mode="economic", check_finite=False)
        data = matmul(basis.T, self.data)
        return columns, data, column_power(self.data - matmul(basis, data)).sum()

    def at(self, gamma: np.ndarray) -> "Point":
        """Evaluate at ``gamma`` in the cheaper form that is accurate there."""
        strength = (gamma * self.power).sum()
        few = self.blocks.sizes[gamma > 0].sum() <= len(self.columns)
        if few and strength <= MAX_GRAM_CONDITION:
            return GramPoint(self, gamma)
        return RootPoint(self, gamma)


class Point(ABC):
    """The working set at one γ.

    Attributes
    ----------
    fit, log_det : float
        tr(SΣ⁻¹) and log|Σ/λ|.
    correlation : array of shape (n_columns, rank)
        B.
    """

    fit: float
    log_det: float
    correlation: np.ndarray

    def __init__(self, members: WorkingSet, gamma: np.ndarray) -> None:
        self.members = members
        self.gamma = gamma
        self.active = members.blocks.columns(np.flatnonzero(gamma))
        self.scale = np.sqrt(members.blocks.spread(gamma)[self.active])

    @abstractmethod
    def coupling(self) -> np.ndarray:
        """Return the lower triangle of K, in Fortran order. The rest is undefined."""

    def loadings(self) -> np.ndarray:
        """Return F, with Σ/λ = I + FFᵀ."""
        return self.members.columns[:, self.active] * self.scale


class GramPoint(Point):
    """By Woodbury's identity, from LᵀL: fast with fewer active columns than rows."""

    def __init__(self, members: WorkingSet, gamma: np.ndarray) -> None:
        super().__init__(members, gamma)
        gram, projection = members.products
        self._cross = gram[:, self.active]
        self._cross *= self.scale
        inner = self._cross.T.take(self.active, axis=1)
        inner *= self.scale
        self.root = cholesky(add_to_diagonal(inner.T, 1.0))
        half = solve_lower(self.root, projection[self.active] * self.scale[:, None])
        self.weights = solve_lower(self.root, half, transpose=True)
        self.correlation = projection - matmul(self._cross, self.weights)
        self.fit = members.data_power - np.einsum("ij,ij->", half, half)
        self.log_det = 2 * np.log(self.root.diagonal()).sum()

    def coupling(self) -> np.ndarray:
        gram = self.members.products[0]
        if not len(self.active):
            return gram.copy(order="F")
        half = blas.dtrsm(1.0, self.root, self._cross, side=1, lower=1, trans_a=1)
        return blas.dsyrk(-1.0, half, 1.0, gram, lower=1)


class RootPoint(Point):
    """From a triangular root of Σ: for many active columns, or very little noise."""

    def __init__(self, members: WorkingSet, gamma: np.ndarray) -> None:
        super().__init__(members, gamma)
        columns, data, outside = members.reduced
        root = regularized_root(columns[:, self.active] * self.scale, 1.0)
        self._whitened = solve_lower(root, columns)
        data = solve_lower(root, data)
        self.correlation = matmul(self._whitened.T, data)
        self.fit = outside + np.einsum("ij,ij->", data, data)
        self.log_det = 2 * np.log(np.abs(root.diagonal())).sum()

    def coupling(self) -> np.ndarray:
        return lower_gram(self._whitened)
