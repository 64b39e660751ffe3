"""w-MAP through any solver for γ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..hyperpriors import Flat
from ..methods import WeightMAP
from ..objective import Problem
from .driver import Iterate, Solver
from .noise import settle
from .scan import largest_power
from .soc import ReweightedSOC

#: A start needs only its support and the rough size of its variances.
START_TOLERANCE = 1e-2
#: A penalty below this share of the one that leaves nothing active is approached in such steps.
CONTINUATION = 1e-3


class PointEstimate(Solver):
    """Run a solver on the Lasso limit's problem with the prior's own penalty in place of αγ.

    Where that penalty is infinitely steep at zero, every support has its own local minimum, and
    the search starts from the one that sparse Bayesian learning picks.
    """

    def __init__(self, solver: Solver, method: WeightMAP) -> None:
        self.solver, self.method, self.max_iter = solver, method, solver.max_iter

    def violation(self, problem: Problem, gamma: np.ndarray) -> float:
        return self.solver.violation(self._penalized(problem), gamma)

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        problem = self._penalized(problem)
        return self.solver.iterate(problem, _start(problem) if start is None else start, tol)

    def _penalized(self, problem: Problem) -> Problem:
        penalty = self.method.prepare(problem.dictionary.blocks.sizes, problem.n_times)
        return replace(problem, hyperprior=penalty)


def _start(problem: Problem) -> np.ndarray | None:
    """Return where to start, or None to leave it to the solver."""
    slope = float(problem.slope(np.zeros(len(problem.dictionary))).max())
    if slope == np.inf:
        evidence = replace(problem, hyperprior=Flat(), convex=False)
        return settle(ReweightedSOC(), evidence, None, START_TOLERANCE).gamma
    if not problem.hyperprior.concave or slope >= CONTINUATION**2 * largest_power(problem):
        return None
    noisier = replace(problem, noise_var=problem.noise_var / CONTINUATION)
    return settle(ReweightedSOC(), noisier, _start(noisier), START_TOLERANCE).gamma
