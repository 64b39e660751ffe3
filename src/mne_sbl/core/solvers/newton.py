"""Projected Newton steps in γ on a working set.

The cone programme of one reweighting is smooth and convex in γ: min tr(YᵀΣ⁻¹Y) + zᵀγ. Its Hessian
is twice the block sums of K ∘ BBᵀ. The weights z are renewed after every step. Each step first
tries the curvature that the tangent leaves out too, f″ minus the block sums of K ∘ K, without which
near-identical neighbours trade their variance very slowly.
"""

from collections.abc import Callable, Iterator
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from ..blas import add_to_diagonal, submatrix
from ..objective import power_ratio, violation

#: Steps on one working set before other components are looked at again.
MAX_STEPS = 15
#: Added to the Hessian's unit diagonal, which duplicate columns make singular. A step that fails
#: is tried again with the next value.
RIDGES = (1e-10, 1e-6, 1e-3, 3e-2, 1.0, 1e3)
#: Also added, in proportion to the violation: with more components than the data can determine,
#: an undamped step runs far along the Hessian's null space.
DAMPING = 0.02
#: The share of the predicted decrease that a step must achieve.
SUFFICIENT_DECREASE = 1e-4
#: Each halving of a step is another factorization; after this many another Hessian does better.
MAX_HALVINGS = 8
#: A component with qᵢ/zᵢ below this explains nothing, and goes straight to zero.
USELESS = 1e-12
#: A falling component's step is shortened to no less than this share of Newton's.
MIN_STRETCH = 0.5
#: Block pivoting ends within a few exchanges or cycles. A larger diagonal cures cycling.
MAX_EXCHANGES = 12
#: A multiplier above minus this share of the largest gradient counts as zero.
SLACK = 1e-9
#: Pivoted Cholesky stops at this pivot, and leaves the rest to an eigendecomposition.
SMALL_PIVOT = 0.1
#: Negative curvature is replaced by this share of its size, so that the step along it is long.
FLIP = 0.3


class Point(Protocol):
    """A γ-MAP cost at one γ. Of its matrices, only the lower triangles are read."""

    gamma: np.ndarray
    log_det: float
    #: Whether the cost leaves out log|Σ|, as in the Lasso limit.
    convex: bool

    def at(self, gamma: np.ndarray) -> Self:
        """Evaluate the same cost at another γ."""

    def overlap(self, other: Self) -> np.ndarray:
        """Return tr(YᵀΣ⁻¹CᵢΣ'⁻¹Y) for each component, with Σ' the other point's."""

    def sensitivity(self) -> np.ndarray:
        """Return tr(Σ⁻¹Cᵢ)."""

    def slope(self) -> np.ndarray:
        """Return the hyperprior's f′."""

    def curvature(self) -> np.ndarray:
        """Return its f″."""

    def fit_curvature(self) -> np.ndarray:
        """Return half the Hessian of tr(SΣ⁻¹)."""

    def log_det_curvature(self) -> np.ndarray:
        """Return minus the Hessian of log|Σ|."""

    def rounding(self, weight: np.ndarray) -> float:
        """Return the rounding error in qᵢ/zᵢ, given each zᵢ."""


P = TypeVar("P", bound=Point)


def gaussian_fit_change(point: P, trial: P) -> float:
    """Return the change in tr(SΣ⁻¹), without subtracting two large numbers."""
    return (point.gamma - trial.gamma) @ point.overlap(trial)


def minimize(
    point: P, tol: float, fit_change: Callable[[P, P], float] = gaussian_fit_change
) -> tuple[P, float]:
    """Descend until the working set is stationary. Return the point and its violation.

    For a likelihood that is not Gaussian, ``fit_change`` gives the change in its convex term.
    """
    for n_steps in range(MAX_STEPS + 1):
        model = _Model(point, fit_change)
        if model.violation <= max(tol, model.rounding) or n_steps == MAX_STEPS:
            break
        if (better := model.step()) is None:
            break
        point = better
    return point, model.violation


def stationarity(point: Point) -> float:
    """Return the violation on the working set: never less than the rounding error in it."""
    return _Model(point, gaussian_fit_change).violation


class _Model(Generic[P]):
    """The gradient and the curvature of the cost at one point."""

    def __init__(self, point: P, fit_change: Callable[[P, P], float]) -> None:
        self.point, self.fit_change = point, fit_change
        self.power = point.overlap(point)
        with np.errstate(divide="ignore", over="ignore"):
            self.slope = point.slope()
        self.sensitivity = np.zeros_like(self.power) if point.convex else point.sensitivity()
        self.weight = self.sensitivity + self.slope
        self.ratio = power_ratio(self.power, self.weight)
        self.rounding = point.rounding(self.weight)
        self.violation = max(violation(point.gamma, self.ratio), self.rounding)

    def step(self) -> P | None:
        """Return a point of lower cost, or None if rounding error hides the way."""
        gamma = self.point.gamma
        free = (self.ratio > np.where(gamma > 0, USELESS, 1.0)).nonzero()[0]
        change = -gamma
        if not len(free):
            return self._search(change)
        gradient = self.weight[free] - self.power[free]
        for hessian, unit in self._hessians(free):
            position = gamma[free] / unit
            if (step := bounded_step(hessian, gradient * unit, position)) is None:
                continue
            change[free] = np.where(position + step > 0, step * unit, -gamma[free])
            if (better := self._search(change)) is not None:
                return better
        return None

    def _hessians(self, free: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield ever more cautious Hessians on the free components, each with its unit of γ."""
        point = self.point
        hessian = submatrix(point.fit_curvature(), free)
        hessian *= 2
        if not hessian.diagonal().min() > 0:
            return
        unit = 1 / np.sqrt(hessian.diagonal())
        damping, scaling = DAMPING * min(self.violation, 1), (unit[:, None] * unit).T
        stretched = unit * self._stretch(free)
        if not point.convex:
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                curvature = point.curvature()[free]
            full = (hessian - submatrix(point.log_det_curvature(), free)) * scaling
            curvature = np.where(np.isfinite(curvature), curvature, 0) * unit**2
            yield make_convex(add_to_diagonal(full, curvature + (RIDGES[0] + damping))), stretched
        for ridge in RIDGES:
            cautious = add_to_diagonal(hessian * scaling, ridge + damping)
            yield cautious, stretched if point.convex else unit

    def _stretch(self, free: np.ndarray) -> np.ndarray:
        """Return the factor on each unit that makes the step exact for a lone column.

        q falls as 1/γ², so a plain Newton step from far below gains only half of γ at a time.
        """
        power, sensitivity, slope = self.power[free], self.sensitivity[free], self.slope[free]
        growth = 2 * power / (sensitivity + np.sqrt(sensitivity**2 + 4 * slope * power))
        squared = (2 * power - sensitivity) / (sensitivity + slope * (growth + 1))
        return np.sqrt(np.maximum(squared, MIN_STRETCH))

    def _search(self, change: np.ndarray) -> P | None:
        """Halve the step until the cost falls enough."""
        point = self.point
        moved = change.nonzero()[0]
        predicted = (self.weight[moved] - self.power[moved]) @ change[moved]
        if not predicted < 0:
            return None
        for length in (0.5**halvings for halvings in range(MAX_HALVINGS)):
            trial = point.at(np.maximum(point.gamma + length * change, 0))
            # The tangents bound f and log|Σ| from above, and have no rounding error to speak of.
            step = (trial.gamma - point.gamma)[moved]
            rise = self.fit_change(point, trial) + step @ self.slope[moved]
            if not point.convex:
                rise += min(step @ self.sensitivity[moved], trial.log_det - point.log_det)
            if rise <= SUFFICIENT_DECREASE * length * predicted:
                return trial
        return None


def make_convex(hessian: np.ndarray) -> np.ndarray:
    """Turn the negative curvature of a symmetric matrix positive, changing few rows, in place.

    Only the lower triangle is used, and the diagonal should be of order one.
    """
    if not lapack.dpotrf(hessian, lower=1, clean=0)[1]:
        return hessian
    factor, pivots, rank, _ = lapack.dpstrf(hessian, tol=SMALL_PIVOT, lower=1)
    order = np.argsort(pivots[rank:])
    rest = pivots[rank:][order] - 1
    below = factor[rank:, :rank][order]
    values, vectors, _ = lapack.dsyevd(submatrix(hessian, rest) - below @ below.T, lower=1)
    lift = vectors * np.sqrt((1 + FLIP) * np.maximum(-values, 0))
    hessian[np.ix_(rest, rest)] += lift @ lift.T
    return hessian


def bounded_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """Minimise ½dᵀHd + gᵀd subject to point + d ≥ 0, or return None if H is too near singular.

    The method is block principal pivoting (Júdice and Pires, 1994). Only the lower triangle of H
    is read.
    """
    slack = SLACK * np.abs(gradient).max()
    free = (point > 0) | (gradient < 0)
    for _ in range(MAX_EXCHANGES):
        step, index = np.where(free, 0.0, -point), free.nonzero()[0]
        if len(index):
            pull = blas.dsymv(-1.0, hessian, step, -1.0, gradient, lower=1)[index]
            face = submatrix(hessian, index)
            _, step[index], failed = lapack.dposv(face, pull, lower=1, overwrite_a=1)
            if failed:
                break
        multiplier = blas.dsymv(1.0, hessian, step, 1.0, gradient, lower=1)
        wrong = np.where(free, point + step < 0, multiplier < -slack)
        if not np.count_nonzero(wrong):
            return step
        free ^= wrong
    return None
