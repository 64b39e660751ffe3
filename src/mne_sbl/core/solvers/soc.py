"""Reweighted second-order cone programming, and where its search starts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..hyperpriors import Exponential, Flat, Hyperprior
from ..objective import Problem, power_ratio, statistics
from .descent import Descent
from .driver import Iterate
from .violators import largest_power

#: A start with more active columns than this is too large for a working set.
MAX_START_COLUMNS = 2000
#: Above this ratio of data to noise power, a greedy start locks in its first mistakes. The search
#: then starts from the convex problem, which tends to basis pursuit.
EXACT_FIT = 1e3
#: A finite weight that keeps a component out as surely as an infinite slope does.
BARRED = 1e200
#: The weights of a cone step fall by this factor a stage, which raises γ by its square root.
STAGE = 100.0
#: A stage only has to find the right support for the next.
STAGE_TOLERANCE = 0.1
#: A start needs only its support and the rough size of its variances.
START_TOLERANCE = 0.01
#: A penalty below this share of the one that leaves nothing active is approached in such steps.
CONTINUATION = 1e-3


class ReweightedSOC(Descent):
    """Replace the concave part of the cost by its tangent, descend on the cone programme, repeat.

    An iteration admits the components that most violate stationarity to a working set, and solves
    that set by Newton steps. The cost never rises.

    References
    ----------
    Wipf and Nagarajan (2008). A new view of automatic relevance determination. NIPS 20.
    """

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if hyperprior.concave:
            return None
        return 'its tangent bounds f only if f is concave. Use solver="em".'

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        gamma = np.zeros(len(problem.dictionary)) if start is None else start
        slope = problem.slope(gamma)
        if not (slope >= 0).all():
            raise ValueError(
                f"{problem.hyperprior!r} says it is concave, but its slope is negative or NaN, so "
                "the cost has no minimum. Correct its slope, or set concave = False."
            )
        if start is None and np.isinf(slope).any():  # nothing could ever enter from zero
            gamma = self.settle(replace(problem, hyperprior=Flat()), None, tol).gamma
        elif _needs_cone_step(problem, gamma):
            cost = statistics(problem, gamma, slice(0)).cost
            yield Iterate(gamma, cost, np.inf)
            sparse = cone_step(problem, gamma, max(tol, START_TOLERANCE))
            if statistics(problem, sparse, slice(0)).cost <= cost:
                gamma = sparse
        yield from super().iterate(problem, gamma, tol)


def cone_step(problem: Problem, gamma: np.ndarray, tol: float) -> np.ndarray:
    """Solve one reweighting in full: min tr(SΣ⁻¹) + zᵀγ, with z taken at ``gamma``.

    Small weights make it nearly a linear programme, so they are reached in stages.
    """
    exact = statistics(problem, gamma)
    weights = np.minimum(exact.sensitivity + exact.slope, BARRED)
    power = problem.dictionary.single.projected_power(problem.data_factor.T / problem.noise_var)
    n_stages = int(np.log(max(power_ratio(power, weights).max(), STAGE)) / np.log(STAGE))
    gamma = np.zeros_like(gamma)
    for stage in reversed(range(n_stages)):
        cone = replace(problem, hyperprior=Exponential(weights * STAGE**stage), convex=True)
        stage_tol = max(tol, STAGE_TOLERANCE) if stage else tol
        gamma = Descent().settle(cone, gamma * np.sqrt(STAGE), stage_tol).gamma
    return gamma


def point_estimate_start(problem: Problem) -> np.ndarray | None:
    """Return where any solver should start on w-MAP, or None to leave it to the solver.

    Where the penalty is infinitely steep at zero, every support has its own local minimum, and the
    search starts from the one that sparse Bayesian learning picks.
    """
    slope = float(problem.slope(np.zeros(len(problem.dictionary))).max())
    if slope == np.inf:
        evidence = replace(problem, hyperprior=Flat(), convex=False)
        return ReweightedSOC().settle(evidence, None, START_TOLERANCE).gamma
    if not problem.hyperprior.concave or slope >= CONTINUATION**2 * largest_power(problem):
        return None
    noisier = replace(problem, noise_var=problem.noise_var / CONTINUATION)
    return ReweightedSOC().settle(noisier, point_estimate_start(noisier), START_TOLERANCE).gamma


def _needs_cone_step(problem: Problem, gamma: np.ndarray) -> bool:
    """Whether the start is dense, or is zero with next to no noise, in an underdetermined gain."""
    sizes = problem.dictionary.blocks.sizes
    if problem.dictionary.n_rows >= sizes.sum():
        return False
    if gamma.any():
        return bool(gamma.all() or sizes[gamma > 0].sum() > MAX_START_COLUMNS)
    return not problem.convex and problem.mean_square > EXACT_FIT * problem.noise_var
