"""The convex-bound fixed point."""

import numpy as np

from .fixed_point import FixedPoint, Gradient


class ConvexBoundUpdate(FixedPoint):
    """Bound the fit by Σ ‖Mᵢ‖²/tγᵢ and log|Σ| by its tangent, and minimise with f as it is.

    For a concave f that is γᵢ ← γᵢ √(qᵢ/zᵢ). It takes any f, and the cost never rises.

    References
    ----------
    Wipf and Nagarajan (2009). A unified Bayesian framework for MEG/EEG source imaging.
    NeuroImage 44(3).
    """

    def update(self, terms: Gradient) -> np.ndarray:
        return terms.minimize_surrogate(terms.gamma**2 * terms.power, linear=terms.sensitivity)
