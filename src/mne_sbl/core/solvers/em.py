"""Expectation maximisation."""

import numpy as np

from ..hyperpriors.tabulated import Conjugate
from .fixed_point import FixedPoint
from .moments import PROBE, Moments
from .surrogate import minimize_surrogate


class EM(FixedPoint):
    """Alternate the posterior of the weights with the γ that best explains its second moments.

    With mᵢ = ‖Mᵢ‖²/t + tr Σᵢᵢ for a component of dᵢ columns, the M-step minimises
    mᵢ/γ + dᵢ log γ + f(γ). For a prior's convex bound that is 1/γ = 2g′(t mᵢ). It takes any f,
    and the cost never rises.
    """

    def update(self, point: Moments) -> np.ndarray:
        return self.maximize(point, second_moment(point))

    def maximize(self, point: Moments, moment: np.ndarray) -> np.ndarray:
        """Return the M-step for these second moments."""
        members = point.members
        if isinstance(members.hyperprior, Conjugate):
            return members.hyperprior.best_variance(moment)
        log = 0.0 if members.problem.convex else members.blocks.sizes
        return minimize_surrogate(members.hyperprior, point.gamma, inverse=moment, log=log)

    def stretch(self, point: Moments, updated: np.ndarray) -> np.ndarray:
        # EM is slow where the data say little, since the second moment then repeats the last γ.
        probed = self.maximize(point, second_moment(point) * (1 + PROBE))
        response = np.divide(probed, updated, out=np.ones_like(probed), where=updated > 0) - 1
        echo = np.clip(response / PROBE, 0, 1) * (1 - point.determined / point.members.blocks.sizes)
        return 1 / np.maximum(1 - echo, 1e-12)


def second_moment(point: Moments) -> np.ndarray:
    """Return the E-step's ‖Mᵢ‖²/t + tr Σᵢᵢ. A point estimate has no Σᵢᵢ."""
    moment = point.gamma**2 * point.power
    if point.members.problem.convex:
        return moment
    return moment + point.gamma * np.maximum(point.members.blocks.sizes - point.determined, 0)
