"""The cost and its gradient on the active components, however many there are."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import linalg

from ..blas import add_to_diagonal, column_power, lower_gram, matmul, solve_lower
from ..likelihood import regularized_root
from ..objective import Problem, power_ratio, ratio_rounding, violation
from ..single import CHUNK_ENTRIES
from .working_set import block_sums

#: Rotating onto the span of the columns pays once it drops this share of the rows.
WORTH_ROTATING = 0.25
#: With this many columns a row, or the number below, a Hessian costs about two plain updates.
NEWTON_SHARE = 2
MIN_NEWTON_COLUMNS = 100
#: The relative change in a variance from which a response to it is measured.
PROBE = 1e-4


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

    @property
    def budget(self) -> int:
        """The number of columns on which Newton steps are cheap."""
        return max(NEWTON_SHARE * len(self.columns), MIN_NEWTON_COLUMNS)

    @property
    def is_narrow(self) -> bool:
        """Whether the set is small enough for Newton steps on all of it."""
        return self.columns.shape[1] <= 2 * self.budget

    def loadings(self, gamma: np.ndarray) -> np.ndarray:
        """Return F, with Σ/λ = I + FFᵀ."""
        return self.columns * self.blocks.spread(np.sqrt(gamma))

    def beside(self, kept: np.ndarray, root: np.ndarray) -> "ActiveSet":
        """Return a subset whose noise has this root. It needs as many columns as rows, or more."""
        smaller = self.subset(kept)
        smaller.columns = solve_lower(root, smaller.columns)
        smaller.data = solve_lower(root, smaller.data)
        return smaller

    def _adopt(self, indices: np.ndarray) -> None:
        self.indices = indices
        self.blocks = self.problem.dictionary.blocks.take(indices)
        self.hyperprior = self.problem.hyperprior.restrict(indices)
        self.power = self.blocks.sum(column_power(self.columns))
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
    """An active set at one positive γ. ``root`` is a lower triangular root of Σ/λ, if known.

    Attributes
    ----------
    cost : float
        The cost, less the penalty on the components outside the set.
    rounding : float
        The size of the rounding error in ``cost``.
    """

    def __init__(
        self, members: ActiveSet, gamma: np.ndarray, root: np.ndarray | None = None
    ) -> None:
        problem = members.problem
        self.members, self.gamma = members, gamma
        self.root = regularized_root(members.loadings(gamma), 1.0) if root is None else root
        self._data = solve_lower(self.root, members.data)
        diagonal = np.abs(self.root.diagonal())
        penalty = members.hyperprior.value(gamma)
        self._fit = fit = members.outside + column_power(self._data).sum()
        log_det = 2 * np.log(diagonal).sum() + problem.dictionary.n_rows * np.log(problem.noise_var)
        self.cost = float(fit + penalty.sum() + (0 if problem.convex else log_det))
        self.rounding = 1e-14 * (fit + np.abs(penalty).sum() + abs(log_det))

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        return self._whiten(self.members.columns)

    def _whiten(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ^-½ L and YᵀΣ⁻¹L."""
        whitened = solve_lower(self.root, columns)
        return whitened, matmul(self._data.T, whitened)

    @cached_property
    def _whitened_sums(self) -> tuple[np.ndarray, np.ndarray]:
        members = self.members
        runs = np.array_split(members.columns, members.columns.size // CHUNK_ENTRIES + 1, axis=1)
        parts = [self._whitened] if members.is_narrow else map(self._whiten, runs)
        sums = np.hstack([[column_power(pull), column_power(columns)] for columns, pull in parts])
        return members.blocks.sum(sums[0]), members.blocks.sum(sums[1])

    def curvature(self) -> np.ndarray:
        """Return the lower triangle of γᵢγⱼ ∂²cost/∂γᵢ∂γⱼ."""
        members, gamma = self.members, self.gamma
        scale = members.blocks.spread(np.sqrt(gamma))
        coupling, products = (lower_gram(matrix * scale) for matrix in self._whitened)
        products *= 2
        if not members.problem.convex:
            products -= coupling
        products *= coupling
        return add_to_diagonal(block_sums(members.blocks, products), self._bend * gamma / PROBE)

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
    def _bend(self) -> np.ndarray:
        """The change in f′ over a relative change of ``PROBE`` in γ."""
        return self.members.hyperprior.slope(self.gamma * (1 + PROBE)) - self.slope

    @cached_property
    def ratio(self) -> np.ndarray:
        """qᵢ/zᵢ, with a negative slope moved to the numerator so that nothing cancels.

        A silent component rests where f′ is zero. The bend on both sides makes its ratio 1 there.
        """
        bend = 0.0 if self.members.hyperprior.concave else np.maximum(self._bend, 0)
        return power_ratio(
            self.power + np.maximum(-self.slope, 0) + bend,
            self.sensitivity + np.maximum(self.slope, 0) + bend,
        )

    @cached_property
    def resolution(self) -> float:
        """The rounding error in ``ratio``."""
        weight = self.sensitivity + np.abs(self.slope) + np.abs(self._bend)
        return ratio_rounding(self.members.power * (weight > 0), weight, self._fit)

    @property
    def violation(self) -> float:
        """The departure from stationarity: never less than the rounding error in it."""
        return max(violation(self.gamma, self.ratio), self.resolution)
