"""Reweighted second-order cone programming, with working sets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ..hyperpriors import Exponential, Flat, Hyperprior
from ..objective import Problem
from .driver import Iterate, Solver
from .newton import minimize
from .scan import choose_entrants, largest_power, scan
from .working_set import Point, WorkingSet

MIN_ENTRANTS = 10
GROWTH = 0.5
INNER = 0.1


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
        if start is None:
            start = np.zeros(len(problem.dictionary))
            if np.isinf(problem.slope(start)).any():
                start = self._settle(replace(problem, hyperprior=Flat()), None, tol)
        gamma = start
        active = np.flatnonzero(gamma)
        point, inside = minimize(WorkingSet(problem, active).at(gamma[active]), np.inf)
        while True:
            ratio, residual = scan(point, gamma, tol)
            worst = max(inside, float(ratio.max()) - 1)
            yield Iterate(gamma, _cost(point, gamma), worst)
            active = np.flatnonzero(gamma)
            n_places = max(MIN_ENTRANTS, int(GROWTH * len(active)))
            entrants = choose_entrants(problem.dictionary, ratio, residual, n_places, tol)
            indices = np.concatenate([active, entrants])
            first = WorkingSet(problem, indices).at(gamma[indices])
            point, inside = minimize(first, max(tol / 2, INNER * min(float(ratio.max()) - 1, 1)))
            if point is first:
                return
            gamma = np.zeros_like(gamma)
            gamma[indices] = point.gamma

    def _settle(self, problem: Problem, start: np.ndarray | None, tol: float) -> np.ndarray:
        """Return the solution of a problem that only serves as the start of another."""
        for point in islice(self.iterate(problem, start, tol), self.max_iter):
            if point.violation <= tol:
                break
        return point.gamma


def _cost(point: Point, gamma: np.ndarray) -> float:
    problem = point.members.problem
    cost = point.fit + problem.penalty(gamma)
    if not problem.convex:
        cost += point.log_det + problem.dictionary.n_rows * np.log(problem.noise_var)
    return float(cost)
