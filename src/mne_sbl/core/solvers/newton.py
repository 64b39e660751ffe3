"""Projected Newton steps in γ on a working set.

The cone programme of one reweighting is smooth and convex in γ: min tr(YᵀΣ⁻¹Y) + zᵀγ. Its Hessian
is twice the block sums of K ∘ BBᵀ. The weights z are renewed after every step, and the curvature
that the tangent leaves out, minus the block sums of K ∘ K, is added as far as it can be.
"""

import numpy as np

from ..blas import add_to_diagonal, lower_gram
from ..blocks import Blocks
from ..objective import power_ratio, violation
from .quadratic import bounded_step
from .working_set import Point

#: Steps on one working set before all components are looked at again.
MAX_STEPS = 30
#: Added to the Hessian's unit diagonal, which duplicate columns make singular. A step that fails
#: is tried again with the next value.
RIDGES = (1e-10, 1e-6, 1e-3, 1.0, 1e3)
#: The share of the predicted decrease that a step must achieve.
SUFFICIENT_DECREASE = 1e-4
#: Each halving of a step is another factorization; after this many a larger ridge does better.
MAX_HALVINGS = 8


def minimize(point: Point, tol: float) -> tuple[Point, float]:
    """Descend until the working set is stationary. Return the point and its violation."""
    for n_steps in range(MAX_STEPS + 1):
        model = _Model(point)
        if model.violation <= tol or n_steps == MAX_STEPS or (better := model.step()) is None:
            break
        point = better
    return point, model.violation


class _Model:
    """The gradient and the curvature of the cost at one point."""

    def __init__(self, point: Point) -> None:
        members = point.members
        self.point = point
        self.convex = members.problem.convex
        self.power = members.blocks.sum(np.einsum("ij,ij->i", point.correlation, point.correlation))
        with np.errstate(divide="ignore", over="ignore"):
            self.slope = members.hyperprior.slope(point.gamma)
        self.weight = self.slope
        if not self.convex:
            self.coupling = point.coupling()
            self.weight = self.slope + members.blocks.sum(self.coupling.diagonal())
        self.ratio = power_ratio(self.power, self.weight)
        self.violation = violation(point.gamma, self.ratio)

    def step(self) -> Point | None:
        """Return a point of lower cost, or None if rounding error hides the way."""
        point, blocks = self.point, self.point.members.blocks
        coupling = point.coupling() if self.convex else self.coupling
        hessian = _block_sums(blocks, coupling * lower_gram(point.correlation.T))
        hessian *= 2
        movable = (hessian.diagonal() > 0) & (self.ratio > 1e-100)
        ratio = np.where(movable, self.ratio, 1.0)
        unit = np.zeros(len(blocks))
        unit[movable] = 1 / np.sqrt(hessian.diagonal()[movable])
        # Newton's method for 1/√q = 1/√z is exact for one component, where that for q = z gains
        # only half of γ a step. The two differ by this factor on the Hessian.
        stretch = np.sqrt(2 * ratio / (1 + np.sqrt(ratio)))
        hessian *= unit
        hessian *= unit[:, None]
        candidates = [(hessian, ridge) for ridge in RIDGES]
        if not self.convex and self.violation < 1:
            full = _block_sums(blocks, np.tril(coupling) ** 2)
            full *= unit
            full *= -unit[:, None]
            full += hessian
            candidates.insert(0, (full, RIDGES[0]))
        unit *= np.maximum(stretch, 1)
        gradient = np.where(movable, self.weight - self.power, 0.0)
        position = np.divide(point.gamma, unit, out=np.zeros_like(unit), where=movable)
        for matrix, ridge in candidates:
            matrix = add_to_diagonal(matrix.copy(order="F"), ridge + ~movable)
            try:
                step = bounded_step(matrix, gradient * unit, position)
            except np.linalg.LinAlgError:
                continue
            change = np.where(position + step > 0, step * unit, -point.gamma)
            if (better := self._search(change)) is not None:
                return better
        return None

    def _search(self, change: np.ndarray) -> Point | None:
        """Halve the step until the cost falls enough."""
        point = self.point
        moved = change != 0
        predicted = ((self.weight - self.power)[moved] * change[moved]).sum()
        if not predicted < 0:
            return None
        for halvings in range(MAX_HALVINGS):
            length = 0.5**halvings
            trial = point.members.at(np.maximum(point.gamma + length * change, 0))
            if self._cost_change(trial, moved) <= SUFFICIENT_DECREASE * length * predicted:
                return trial
        return None

    def _cost_change(self, trial: Point, moved: np.ndarray) -> float:
        """Return the change in cost, or an upper bound, without subtracting two large costs."""
        point, members = self.point, self.point.members
        change = (trial.gamma - point.gamma)[moved]
        overlap = members.blocks.sum(np.einsum("ij,ij->i", point.correlation, trial.correlation))
        fit = -(change * overlap[moved]).sum()
        tangent = (change * self.weight[moved]).sum()
        if self.convex:
            return fit + tangent
        return fit + min(
            tangent, trial.log_det - point.log_det + (change * self.slope[moved]).sum()
        )


def _block_sums(blocks: Blocks, lower: np.ndarray) -> np.ndarray:
    """Sum a symmetric matrix, given as its lower triangle and zeros, over each pair of blocks."""
    if blocks.width == 1:
        return lower
    sums = blocks.sum(blocks.sum(lower.T).T)
    return add_to_diagonal(sums, sums.diagonal() - blocks.sum(lower.diagonal()))
