"""The greedy method of Tipping and Faul."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from ..blas import matmul
from ..blocks import Blocks
from ..hyperpriors import Hyperprior
from ..methods import is_linear
from ..objective import Problem, power_ratio, statistics, violation
from .driver import Iterate, Solver
from .entrants import choose_entrants
from .pool import Pool
from .violators import Scan
from .working_set import WorkingSet

#: The candidates are worked on until their violation is this share of that outside.
INNER_SHARE = 0.1
#: Steps for each candidate between looks at all components.
STEPS_EACH = 20
#: An update that scales Σ by a factor loses as many digits. Past this factor K is computed afresh.
MAX_DISTORTION = 1e4
#: The least factor by which one step may shrink Σ along a direction: rounding hides a smaller one.
LEAST_FACTOR = 1e-12


class Greedy(Solver):
    """From the empty model, add, re-estimate or delete the component that lowers the cost most.

    Each step is an exact minimisation over one γᵢ and a low-rank update, so the cost never rises.
    An iteration is a run of such steps among the active components and the best candidates.
    """

    max_iter = 2000

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if is_linear(hyperprior):
            return None
        return (
            "it needs the best value of one variance in the evidence, which it has only for "
            'f(γ) = αγ. Pass "sbl" or Exponential(alpha), or use solver="auto".'
        )

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        gamma = np.zeros(len(problem.dictionary)) if start is None else start
        rate = problem.slope(gamma)
        pool = Pool(problem.dictionary.single, tol)
        while True:
            active = np.flatnonzero(gamma)
            terms = statistics(problem, gamma, active)
            inside = violation(gamma[active], terms.ratio)
            scan = Scan(WorkingSet(problem, active).at(gamma[active]), gamma)
            columns, ratio = pool.search(scan, 0.0)
            outside = float(ratio.max()) - 1
            yield Iterate(gamma, terms.cost, max(inside, outside))
            entrants = choose_entrants(columns, ratio, scan.residual, len(active), tol)
            indices = np.concatenate([active, entrants])
            point = WorkingSet(problem, indices).at(gamma[indices])
            lower = point.coupling
            found = _descend(
                point.members.blocks,
                gamma[indices],
                rate[indices],
                np.asfortranarray(lower + np.tril(lower, -1).T),
                np.array(point.correlation, order="F"),
                max(tol / 2, INNER_SHARE * min(outside, 1)),
            )
            if np.array_equal(found, gamma[indices]):
                return
            gamma = np.zeros_like(gamma)
            gamma[indices] = found


def _descend(
    blocks: Blocks,
    gamma: np.ndarray,
    rate: np.ndarray,
    coupling: np.ndarray,
    correlation: np.ndarray,
    tol: float,
) -> np.ndarray:
    """Take greedy steps, updating ``gamma``, K = LᵀΣ⁻¹L and B = LᵀΣ⁻¹Y in place."""
    for _ in range(STEPS_EACH * len(blocks)):
        power = blocks.sum(np.einsum("ij,ij->i", correlation, correlation))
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
        change, cross, projected = (
            changes[best],
            coupling[:, own].copy("F"),
            correlation[own].copy(),
        )
        spectrum = mean[best : best + 1]
        if blocks.sizes[best] > 1:
            spectrum, axes = np.linalg.eigh(cross[own])
            spectrum, cross, projected = (
                np.maximum(spectrum, 0),
                matmul(cross, axes),
                axes.T @ projected,
            )
            along = np.einsum("ij,ij->i", projected, projected)
            change = _best_change(spectrum, along, rate[best], gamma[best], change)
        if not change:
            break
        gamma[best] += change
        factors = 1 + change * spectrum
        if not 1 / MAX_DISTORTION < factors[-1] < MAX_DISTORTION:
            break
        scaled = cross * (change / factors)
        blas.dgemm(-1.0, scaled, projected, 1.0, correlation, overwrite_c=1)
        blas.dgemm(-1.0, scaled, cross, 1.0, coupling, trans_b=1, overwrite_c=1)
    return gamma


def _best_change(
    spectrum: np.ndarray, power: np.ndarray, rate: float, gamma: float, guess: float
) -> float:
    """Return the δ ≥ −γ that minimises Σⱼ [log(1 + δκⱼ) − δbⱼ/(1 + δκⱼ)] + αδ, going downhill."""

    def slope(change: float) -> float:
        inverse = 1 / (1 + change * spectrum)
        return float(inverse @ (spectrum - power * inverse)) + rate

    def cost(change: float) -> float:
        shift = change * spectrum
        return float((np.log1p(shift) - change * power / (1 + shift)).sum()) + rate * change

    least = max(-gamma, (LEAST_FACTOR - 1) / spectrum[-1])
    if not guess * slope(0.0) < 0:
        return 0.0
    near, far = 0.0, max(guess, least)
    while guess * slope(far) < 0 and far > least:
        near, far = far, max(4 * far, least)
    if guess * slope(far) > 0:
        far = optimize.brentq(slope, near, far, xtol=1e-9 * abs(far))
    while cost(far) > 0:
        far /= 2
    return far
