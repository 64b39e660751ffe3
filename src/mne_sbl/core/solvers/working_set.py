"""The problem restricted to a few components, evaluated in float64.

At each γ it gives B = LᵀΣ⁻¹Y and K = LᵀΣ⁻¹L, from which the gradient and Hessian follow.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from ..blas import add_to_diagonal, cholesky, column_power, lower_gram, matmul, solve_lower
from ..blocks import Blocks
from ..likelihood import MAX_GRAM_CONDITION, regularized_root
from ..objective import Problem, ratio_rounding

#: A Newton step holds about six square matrices of the working set's size: 5 GB at this one.
MAX_SIDE = 10_000
#: A step's time is cubic in the components. A set grows to this many within seconds, and to
#: ``MAX_SIDE`` in minutes. Twice the rows are allowed in any case: such a fit can still be sparse.
MAX_COMPONENTS = 4000


class WorkingSet:
    """The chosen components' columns and the data, both divided by √λ so that the noise is 1."""

    def __init__(self, problem: Problem, indices: np.ndarray) -> None:
        self.problem = problem
        self.indices = indices
        self.blocks = problem.dictionary.blocks.take(indices)
        n_columns, n_rows = int(self.blocks.offsets[-1]), problem.dictionary.n_rows
        n_squares = len(indices) * max(n_rows**2, len(indices))
        self._wide = n_columns**2 > n_squares
        most = min(max(MAX_COMPONENTS, 2 * n_rows), MAX_SIDE)
        if len(indices) > most or min(n_columns**2, n_squares) > MAX_SIDE**2:
            raise ValueError(
                f"The fit needs {len(indices)} components with {n_columns} columns at once, above "
                f"the limit of {most} components and {MAX_SIDE} columns: it is far from sparse. "
                'Check the noise level, use fewer components, or use solver="convex_bound".'
            )
        self.hyperprior = problem.hyperprior.restrict(indices)
        self.columns = problem.dictionary.columns(indices)
        self.columns /= np.sqrt(problem.noise_var)
        self.data = problem.data_factor / np.sqrt(problem.noise_var)
        self.power = self.blocks.sum(column_power(self.columns))
        self.data_power = column_power(self.data).sum()

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lower triangle of LᵀL, the whole of it, and LᵀY."""
        lower = lower_gram(self.columns)
        gram = lower + lower.T
        add_to_diagonal(gram, -lower.diagonal())
        return lower, gram.T if gram.flags.c_contiguous else gram, matmul(self.columns.T, self.data)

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
        if self._wide:
            return WidePoint(self, gamma)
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

    @property
    def convex(self) -> bool:
        """Whether the cost leaves out log|Σ|."""
        return self.members.problem.convex

    def at(self, gamma: np.ndarray) -> "Point":
        """Evaluate the same working set at another γ."""
        return self.members.at(gamma)

    def overlap(self, other: "Point") -> np.ndarray:
        """Return the block sums of B ∘ B', with B' the other point's."""
        return self.members.blocks.sum(np.einsum("ij,ij->i", self.correlation, other.correlation))

    def slope(self) -> np.ndarray:
        """Return the hyperprior's f′."""
        return self.members.hyperprior.slope(self.gamma)

    def curvature(self) -> np.ndarray:
        """Return its f″."""
        return self.members.hyperprior.curvature(self.gamma)

    def rounding(self, weight: np.ndarray) -> float:
        """Return the rounding error in qᵢ/zᵢ, given each zᵢ."""
        return ratio_rounding(self.members.power, weight, self.fit)

    @cached_property
    @abstractmethod
    def coupling(self) -> np.ndarray:
        """The lower triangle of K, with zeros above it, in Fortran order."""

    def sensitivity(self) -> np.ndarray:
        """Return tr(LᵢᵀΣ⁻¹Lᵢ) for each component."""
        return self.members.blocks.sum(self.coupling.diagonal())

    def fit_curvature(self) -> np.ndarray:
        """Return half the Hessian of tr(SΣ⁻¹): the block sums of K ∘ BBᵀ, as a lower triangle."""
        return block_sums(self.members.blocks, self.coupling * lower_gram(self.correlation.T))

    def log_det_curvature(self) -> np.ndarray:
        """Return minus the Hessian of log|Σ|: the block sums of K ∘ K, as a lower triangle."""
        return block_sums(self.members.blocks, self.coupling * self.coupling)

    def loadings(self) -> np.ndarray:
        """Return F, with Σ/λ = I + FFᵀ."""
        return self.members.columns[:, self.active] * self.scale


class GramPoint(Point):
    """By Woodbury's identity, from LᵀL: fast with fewer active columns than rows."""

    def __init__(self, members: WorkingSet, gamma: np.ndarray) -> None:
        super().__init__(members, gamma)
        _, gram, projection = members.products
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

    @cached_property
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

    @cached_property
    def coupling(self) -> np.ndarray:
        return lower_gram(self._whitened)


class WidePoint(RootPoint):
    """For blocks so wide that one rows × rows matrix Mᵢ = Σ^-½ LᵢLᵢᵀ Σ^-½ each is less than K."""

    def sensitivity(self) -> np.ndarray:
        return self.members.blocks.sum(column_power(self._whitened))

    def fit_curvature(self) -> np.ndarray:
        fitted = [matmul(self._whitened[:, part], self.correlation[part]) for part in self._parts()]
        return lower_gram(np.array([matrix.ravel("F") for matrix in fitted]).T)

    def log_det_curvature(self) -> np.ndarray:
        rows, columns = np.tril_indices(len(self._whitened))
        weights = np.where(rows == columns, 1.0, np.sqrt(2))
        packed = [lower_gram(self._whitened[:, part].T)[rows, columns] for part in self._parts()]
        return lower_gram((np.array(packed) * weights).T)

    def _parts(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.members.blocks.offsets)]


def block_sums(blocks: Blocks, lower: np.ndarray) -> np.ndarray:
    """Sum a symmetric matrix, given as its lower triangle and zeros, over each pair of blocks."""
    if blocks.width == 1:
        return lower
    sums = blocks.sum(blocks.sum(lower.T).T)
    return add_to_diagonal(sums, sums.diagonal() - blocks.sum(lower.diagonal()))
