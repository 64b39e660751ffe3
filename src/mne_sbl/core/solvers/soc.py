"""Reweighted second-order cone programming, with working sets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..blas import column_power
from ..hyperpriors import Exponential, Flat, Hyperprior
from ..objective import Problem, power_ratio, statistics
from ..threads import one_thread
from .driver import Iterate, Solver, settle
from .entrants import choose_entrants
from .newton import minimize, stationarity
from .pool import Pool
from .violators import Scan
from .working_set import Point, WorkingSet

#: A working set is solved to this share of the violation outside it, which will change it again.
INNER_SHARE = 0.3
#: A start with more active columns than this is too large for a working set.
MAX_START_COLUMNS = 2000
#: Above this ratio of data to noise power, a greedy start locks in its first mistakes. The search
#: then starts from the convex problem, which tends to basis pursuit.
EXACT_FIT = 1e3
#: A finite weight that keeps a component out as surely as an infinite slope does.
BARRED = 1e200
#: The weights of a cone step fall by this factor a stage, which raises γ by its square root.
STAGE = 100.0
#: A stage only has to find the right support for the next, and the last for the reweighting.
STAGE_TOLERANCE = 0.1
CONE_TOLERANCE = 0.01


class ReweightedSOC(Solver):
    """Replace the concave part of the cost by its tangent, descend on the cone programme, repeat.

    An iteration admits the components that most violate stationarity to a working set, and solves
    that set by Newton steps. The cost never rises.
    """

    max_iter = 500

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if hyperprior.concave:
            return None
        return 'its tangent bounds f only if f is concave. Use solver="em".'

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        search = self._search(problem, start, tol)
        while True:
            with one_thread():
                point = next(search, None)
            if point is None:
                return
            yield point

    def _search(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        gamma = np.zeros(len(problem.dictionary)) if start is None else start
        slope = problem.slope(gamma)
        if not (slope >= 0).all():
            raise ValueError(
                f"{problem.hyperprior!r} says it is concave, but its slope is negative or NaN, so "
                "the cost has no minimum. Correct its slope, or set concave = False."
            )
        if start is None and np.isinf(slope).any():  # nothing could ever enter from zero
            gamma = settle(self, replace(problem, hyperprior=Flat()), None, tol).gamma
        elif _needs_cone_step(problem, gamma):
            cost = _exact_cost(problem, gamma)
            yield Iterate(gamma, cost, np.inf)
            sparse = cone_step(problem, gamma, max(tol, CONE_TOLERANCE))
            if _exact_cost(problem, sparse) <= cost:
                gamma = sparse
        yield from _descend(problem, gamma, tol)

    def violation(self, problem: Problem, gamma: np.ndarray) -> float:
        inside = stationarity(_at(problem, np.flatnonzero(gamma), gamma))
        return max(inside, super().violation(problem, gamma))


def cone_step(problem: Problem, gamma: np.ndarray, tol: float) -> np.ndarray:
    """Solve one reweighting in full: min tr(SΣ⁻¹) + zᵀγ, with z taken at ``gamma``.

    Small weights make it nearly a linear programme, so they are reached in stages.
    """
    exact = statistics(problem, gamma)
    weights = np.minimum(exact.sensitivity + exact.slope, BARRED)
    (power,) = problem.dictionary.single.projected_power(problem.data_factor.T / problem.noise_var)
    n_stages = int(np.log(max(power_ratio(power, weights).max(), STAGE)) / np.log(STAGE))
    gamma = np.zeros_like(gamma)
    for stage in reversed(range(n_stages)):
        penalty = Exponential(weights * STAGE**stage)
        cone = replace(problem, hyperprior=penalty, convex=True)
        stage_tol = max(tol, STAGE_TOLERANCE) if stage else tol
        gamma = settle(_Descent(), cone, gamma * np.sqrt(STAGE), stage_tol).gamma
    return gamma


class _Descent(ReweightedSOC):
    """The descent alone, from the start as it is."""

    def _search(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        assert start is not None
        return _descend(problem, start, tol)


def _descend(problem: Problem, gamma: np.ndarray, tol: float) -> Iterator[Iterate]:
    pool = Pool(problem.dictionary.single, tol)
    point = _at(problem, np.flatnonzero(gamma), gamma)
    inside, stalled = stationarity(point), False
    if inside > tol and gamma.any():  # a warm start is mended before a scan is spent on it
        yield Iterate(gamma, _cost(point, gamma), inside)
        point, inside = minimize(point, max(tol / 2, INNER_SHARE**2 * min(inside, 1)))
        gamma = _everywhere(point)
    while True:
        scan = Scan(point, gamma)
        columns, ratio = pool.search(scan, 0.0 if stalled else inside)
        outside = float(ratio.max()) - 1
        yield Iterate(gamma, _cost(point, gamma), max(inside, outside))

        active = np.flatnonzero(gamma)
        entrants = choose_entrants(columns, ratio, scan.residual, len(active), tol)
        first = _at(problem, np.concatenate([active, entrants]), gamma)
        point, inside = minimize(first, max(tol / 2, INNER_SHARE * min(outside, 1)))
        if point is first and stalled:
            return
        stalled = point is first
        gamma = _everywhere(point)


def _everywhere(point: Point) -> np.ndarray:
    """Return the point's γ over all components."""
    gamma = np.zeros(len(point.members.problem.dictionary))
    gamma[point.members.indices] = point.gamma
    return gamma


def _at(problem: Problem, indices: np.ndarray, gamma: np.ndarray) -> Point:
    return WorkingSet(problem, indices).at(gamma[indices])


def _needs_cone_step(problem: Problem, gamma: np.ndarray) -> bool:
    """Whether the start is dense, or is zero with next to no noise."""
    if gamma.any():
        n_columns = problem.dictionary.blocks.sizes[gamma > 0].sum()
        return bool(gamma.all() or n_columns > MAX_START_COLUMNS)
    power = column_power(problem.data_factor).sum() / problem.dictionary.n_rows
    return not problem.convex and power > EXACT_FIT * problem.noise_var


def _exact_cost(problem: Problem, gamma: np.ndarray) -> float:
    return statistics(problem, gamma, np.arange(0)).cost


def _cost(point: Point, gamma: np.ndarray) -> float:
    problem = point.members.problem
    cost = point.fit + problem.penalty(gamma)
    if not problem.convex:
        cost += point.log_det + problem.dictionary.n_rows * np.log(problem.noise_var)
    return float(cost)
