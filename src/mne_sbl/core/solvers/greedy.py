"""The greedy method of Tipping and Faul."""

import numpy as np
from scipy.linalg import blas

from ..blas import column_power
from ..hyperpriors import Hyperprior
from ..objective import power_ratio, violation
from .descent import Descent
from .newton import stationarity
from .working_set import WorkingPoint

#: Steps for each member of the working set between looks at the other components.
STEPS_EACH = 20
#: An update that scales Σ by a factor loses as many digits. Past this factor K is computed afresh.
MAX_DISTORTION = 1e4
#: The least factor by which one step may shrink Σ along a direction: rounding hides a smaller one.
LEAST_FACTOR = 1e-12


class Greedy(Descent):
    """From the empty model, add, re-estimate or delete the component that lowers the cost most.

    Each step changes one γᵢ by a low-rank update, and the cost never rises. For a single column
    the step is the exact minimum. An iteration is a run of such steps on a working set.

    References
    ----------
    Tipping and Faul (2003). Fast marginal likelihood maximisation for sparse Bayesian models.
    AISTATS.
    """

    max_iter = 2000

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if hyperprior.linear:
            return None
        return (
            "it needs the best value of one variance in the evidence, which it has only for "
            'f(γ) = αγ. Pass "sbl" or Exponential(alpha), or use solver="auto".'
        )

    def improve(self, point: WorkingPoint, tol: float) -> tuple[WorkingPoint, float]:
        blocks, gamma, rate = point.members.blocks, point.gamma.copy(), point.slope()
        coupling, correlation = point.coupling.copy("F"), point.correlation.copy("F")
        for _ in range(STEPS_EACH * len(blocks)):
            power = blocks.sum(column_power(correlation.T))
            sensitivity = np.maximum(blocks.sum(coupling.diagonal()), np.finfo(float).tiny)
            if violation(gamma, power_ratio(power, sensitivity + rate)) <= tol:
                break
            # Exact for one column, and for several if they are equally strong and orthogonal.
            mean = sensitivity / blocks.sizes
            factor = 2 * power / (sensitivity + np.hypot(sensitivity, 2 * np.sqrt(rate * power)))
            changes = np.maximum((np.maximum(factor, LEAST_FACTOR) - 1) / mean, -gamma)
            gains = changes * (power / (1 + changes * mean) - rate)
            best = int(np.argmax(gains - blocks.sizes * np.log1p(changes * mean)))
            own = slice(blocks.offsets[best], blocks.offsets[best + 1])
            spectrum, axes = np.linalg.eigh(coupling[own, own])
            cross, projected = coupling[:, own] @ axes, axes.T @ correlation[own]
            change = _downhill(changes[best], spectrum, column_power(projected.T), rate[best])
            gamma[best] += change
            factors = 1 + change * spectrum
            if not change or not 1 / MAX_DISTORTION < factors[-1] < MAX_DISTORTION:
                break
            scaled = cross * (change / factors)
            blas.dgemm(-1.0, scaled, projected, 1.0, correlation, overwrite_c=1)
            blas.dgemm(-1.0, scaled, cross, 1.0, coupling, trans_b=1, overwrite_c=1)
        point = point if np.array_equal(gamma, point.gamma) else point.at(gamma)
        return point, stationarity(point)


def _downhill(change: float, spectrum: np.ndarray, power: np.ndarray, rate: float) -> float:
    """Halve δ for as long as that lowers Σⱼ [log(1 + δκⱼ) − δbⱼ/(1 + δκⱼ)] + αδ."""

    def cost(change: float) -> float:
        shift = np.maximum(change * spectrum, LEAST_FACTOR - 1)
        return float((np.log1p(shift) - change * power / (1 + shift)).sum()) + rate * change

    while len(spectrum) > 1 and cost(change) > min(cost(change / 2), 0):
        change /= 2
    return change
