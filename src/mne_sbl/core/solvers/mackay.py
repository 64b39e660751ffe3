"""MacKay's fixed point."""

import numpy as np

from ..hyperpriors import Hyperprior
from .fixed_point import FixedPoint, Gradient


class MacKay(FixedPoint):
    """γᵢ ← γᵢ qᵢ/zᵢ.

    The update alone may raise the cost. With ``accelerate`` it is then halved in log γ, which is
    the convex-bound update and cannot.

    References
    ----------
    MacKay (1992). Bayesian interpolation. Neural Computation 4(3).
    """

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if hyperprior.point_estimate:
            return 'without log|Σ| in the cost its update oscillates. Use solver="auto".'
        if not hyperprior.concave:
            return (
                "it divides by tr(LᵀΣ⁻¹L) + f′(γ), which is surely positive only for a concave, "
                'rising f. Use solver="em" or "convex_bound".'
            )
        return None

    def update(self, terms: Gradient) -> np.ndarray:
        return terms.gamma * terms.ratio
