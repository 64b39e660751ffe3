"""Projected Newton steps in γ on a working set.

The cone programme of one reweighting is smooth and convex in γ: min tr(YᵀΣ⁻¹Y) + zᵀγ. Its Hessian
is twice the block sums of K ∘ BBᵀ. The weights z are renewed after every step. Each step first
tries the curvature that the tangent leaves out too, f″ minus the block sums of K ∘ K, without which
near-identical neighbours trade their variance very slowly.
"""

from collections.abc import Iterator
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from ..blas import add_to_diagonal, submatrix
from ..objective import power_ratio, violation
from .quadratic import bounded_step, make_convex

#: Steps on one working set before other components are looked at again.
MAX_STEPS = 15
#: Added to the Hessian's unit diagonal, which duplicate columns make singular. A step that fails
#: is tried again with the next value.
RIDGES = (1e-10, 1e-6, 1e-3, 3e-2, 1.0, 1e3)
#: Also added, in proportion to the violation: with more components than the data can determine,
#: an undamped step runs far along the Hessian's null space.
DAMPING = 3e-3
#: The share of the predicted decrease that a step must achieve.
SUFFICIENT_DECREASE = 1e-4
#: Each halving of a step is another factorization; after this many another Hessian does better.
MAX_HALVINGS = 8
#: A component with qᵢ/zᵢ below this explains nothing, and goes straight to zero.
USELESS = 1e-12
#: A falling component's step is shortened to no less than this share of Newton's.
MIN_STRETCH = 0.5


class Point(Protocol):
    """A γ-MAP cost at one γ. Matrices are lower triangles in Fortran order."""

    gamma: np.ndarray
    log_det: float

    @property
    def convex(self) -> bool:
        """Whether the cost leaves out log|Σ|, as in the Lasso limit."""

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


def minimize(point: P, tol: float) -> tuple[P, float]:
    """Descend until the working set is stationary. Return the point and its violation."""
    for n_steps in range(MAX_STEPS + 1):
        model = _Model(point)
        if model.violation <= max(tol, model.rounding) or n_steps == MAX_STEPS:
            break
        if (better := model.step()) is None:
            break
        point = better
    return point, model.violation


def stationarity(point: Point) -> float:
    """Return the violation on the working set: never less than the rounding error in it."""
    return _Model(point).violation


class _Model(Generic[P]):
    """The gradient and the curvature of the cost at one point."""

    def __init__(self, point: P) -> None:
        self.point = point
        self.convex = point.convex
        self.power = point.overlap(point)
        with np.errstate(divide="ignore", over="ignore"):
            self.slope = point.slope()
        self.sensitivity = np.zeros_like(self.power) if self.convex else point.sensitivity()
        self.weight = self.sensitivity + self.slope
        self.ratio = power_ratio(self.power, self.weight)
        self.rounding = point.rounding(self.weight)
        self.violation = max(violation(point.gamma, self.ratio), self.rounding)

    def step(self) -> P | None:
        """Return a point of lower cost, or None if rounding error hides the way."""
        gamma = self.point.gamma
        free = np.flatnonzero(self.ratio > np.where(gamma > 0, USELESS, 1.0))
        change = -gamma
        if not len(free):
            return self._search(change)
        gradient = self.weight[free] - self.power[free]
        for hessian, unit in self._hessians(free):
            position = gamma[free] / unit
            try:
                step = bounded_step(hessian, gradient * unit, position)
            except np.linalg.LinAlgError:
                continue
            change[free] = np.where(position + step > 0, step * unit, -gamma[free])
            if (better := self._search(change)) is not None:
                return better
        return None

    def _hessians(self, free: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield ever more cautious Hessians on the free components, each with its unit of γ."""
        point = self.point
        hessian = point.fit_curvature()
        if not (hessian.diagonal()[free] > 0).all():
            return
        unit = 1 / np.sqrt(2 * hessian.diagonal()[free])
        damping = DAMPING * min(self.violation, 1)
        scaling = np.multiply.outer(unit, unit).T
        if not self.convex:
            full = point.log_det_curvature()
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                curvature = point.curvature()
            add_to_diagonal(full, -np.where(np.isfinite(curvature), curvature, 0.0))
            full -= hessian
            full -= hessian
            full = submatrix(full, free)
            full *= -scaling
            yield (
                make_convex(add_to_diagonal(full, RIDGES[0] + damping)),
                unit * self._stretch(free),
            )
        hessian = submatrix(hessian, free)
        hessian *= 2 * scaling
        for ridge in RIDGES:
            stretch = self._stretch(free) if self.convex else 1.0
            yield add_to_diagonal(hessian.copy(order="F"), ridge + damping), unit * stretch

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
        moved = np.flatnonzero(change)
        predicted = ((self.weight[moved] - self.power[moved]) * change[moved]).sum()
        if not predicted < 0:
            return None
        for halvings in range(MAX_HALVINGS):
            length = 0.5**halvings
            trial = point.at(np.maximum(point.gamma + length * change, 0))
            if self._cost_change(trial, moved) <= SUFFICIENT_DECREASE * length * predicted:
                return trial
        return None

    def _cost_change(self, trial: P, moved: np.ndarray) -> float:
        """Return an upper bound on the change in cost, without subtracting two large costs."""
        point = self.point
        change = (trial.gamma - point.gamma)[moved]
        overlap = point.overlap(trial)
        log_det = min((change * self.sensitivity[moved]).sum(), trial.log_det - point.log_det)
        rest = (change * (self.slope[moved] - overlap[moved])).sum()
        return rest if self.convex else rest + log_det
