"""What a solver is, and the one loop that runs it: stopping, history and the warning."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..hyperpriors import Hyperprior
from ..objective import Problem
from ..threads import one_thread

#: The variances to start from, or None to leave the choice to the solver.
Start = np.ndarray | None


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached a stationary point."""


class Iterate(NamedTuple):
    """One point of a search.

    ``violation`` is the departure from stationarity over all components. While it is above the
    tolerance, an estimate will do. ``noise_var`` is set by a solver that learns it.
    """

    gamma: np.ndarray
    cost: float
    violation: float
    noise_var: float | None = None


class Solver(ABC):
    """A way to search for γ.

    Attributes
    ----------
    max_iter : int
        The default limit on iterations.
    """

    max_iter: int = 1000

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        """Return why this solver cannot take the hyperprior, and what can, or None if it can."""
        return None

    @abstractmethod
    def iterate(self, problem: Problem, start: Start, tol: float) -> Iterator[Iterate]:
        """Yield the starting point, then each new one. End when no more progress can be made."""

    def violation(self, problem: Problem, last: Iterate) -> float:
        """Return the exact departure from stationarity, where ``last`` may hold an estimate."""
        return last.violation

    @one_thread()
    def settle(self, problem: Problem, start: Start, tol: float) -> Iterate:
        """Solve a problem that is a step toward another, and so needs no history and no warning."""
        for point in islice(self.iterate(problem, start, tol), self.max_iter):
            if point.violation <= tol:
                break
        return point


def run(
    solver: Solver, problem: Problem, start: Start, tol: float, max_iter: int, depth: int
) -> tuple[Iterate, np.ndarray]:
    """Iterate until stationary, or warn. Return the last point and the cost at every point.

    ``depth`` calls lie between the user's line, which the warning names, and this one.
    """
    costs = []
    with one_thread():
        for last in islice(solver.iterate(problem, start, tol), max_iter + 1):
            costs.append(last.cost)
            if last.violation <= tol:
                return last, np.array(costs)
    problem = replace(problem, noise_var=last.noise_var or problem.noise_var)
    last = last._replace(violation=solver.violation(problem, last))
    if not last.violation <= tol:
        remedy = "Raise max_iter or tol."
        if len(costs) <= max_iter:
            remedy = "Rounding error allows no more progress: raise tol or noise_var."
        warnings.warn(
            f"The solver stopped after {len(costs) - 1} iterations, {last.violation:.3g} away from "
            f"stationarity, above tol={tol:g}. {remedy}",
            ConvergenceWarning,
            stacklevel=depth + 2,
        )
    return last, np.array(costs)
