"""Expectation maximisation."""

import numpy as np

from ..hyperpriors.tabulated import Conjugate
from .fixed_point import PROBE, FixedPoint, Gradient


class EM(FixedPoint):
    """Alternate the posterior of the weights with the γ that best explains its second moments.

    With mᵢ = ‖Mᵢ‖²/t + tr Σᵢᵢ for a component of dᵢ columns, the M-step minimises
    mᵢ/γ + dᵢ log γ + f(γ). For a prior's convex bound that is 1/γ = 2g′(t mᵢ). It takes any f,
    and the cost never rises.

    Parameters
    ----------
    accelerate : bool
        Whether to lengthen the steps and add momentum, whenever that lowers the cost. Without it
        each iteration is the textbook update.

    References
    ----------
    Palmer, Wipf, Kreutz-Delgado and Rao (2006). Variational EM algorithms for non-Gaussian latent
    variable models. NIPS 18.

    Examples
    --------
    >>> from mne_sbl.core.solvers.em import EM
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 2.0], solver=EM(accelerate=False)).gamma.round(1)
    array([8., 3.])
    """

    def update(self, terms: Gradient, inflation: float = 1.0) -> np.ndarray:
        """Return the M-step, for second moments that are ``inflation`` times the E-step's."""
        sizes = terms.point.members.blocks.sizes * (not terms.point.convex)  # w-MAP has no Σᵢᵢ
        spread = terms.gamma * np.maximum(sizes - terms.determined, 0)
        moment = (terms.gamma**2 * terms.power + spread) * inflation
        if isinstance(terms.hyperprior, Conjugate):
            return terms.hyperprior.best_variance(moment)
        return terms.minimize_surrogate(moment, log=sizes)

    def stretch(self, terms: Gradient, updated: np.ndarray) -> np.ndarray:
        # EM is slow where the data say little, since the second moment then repeats the last γ.
        # The share that it repeats is EM's rate of convergence, the missing information.
        probed = self.update(terms, 1 + PROBE)
        response = np.divide(probed, updated, out=np.ones_like(probed), where=updated > 0) - 1
        missing = 1 - terms.determined / terms.point.members.blocks.sizes
        return 1 / np.maximum(1 - np.clip(response / PROBE, 0, 1) * missing, 1e-12)
