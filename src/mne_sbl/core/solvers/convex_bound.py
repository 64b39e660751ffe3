"""The convex-bound fixed point."""

import numpy as np

from .fixed_point import FixedPoint
from .moments import Moments
from .surrogate import minimize_surrogate


class ConvexBoundUpdate(FixedPoint):
    """Bound the fit by Σ ‖Mᵢ‖²/tγᵢ and log|Σ| by its tangent, and minimise with f as it is.

    For a concave f that is γᵢ ← γᵢ √(qᵢ/zᵢ). It takes any f, and the cost never rises.
    """

    def update(self, point: Moments) -> np.ndarray:
        return minimize_surrogate(
            point.members.hyperprior,
            point.gamma,
            inverse=point.gamma**2 * point.power,
            linear=point.sensitivity,
        )
