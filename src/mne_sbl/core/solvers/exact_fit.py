"""The search for a sparser exact fit, around any solver for γ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from ..objective import Problem
from .driver import Iterate, Solver
from .learned_noise import is_saturated

#: Noise below this share of the data's mean square asks for an exact fit.
EXACT = 1e-8
#: The noise variances, as shares of the data's mean square, through which a second search comes
#: down. Noise smooths away the shallow minima, and the strongest weights are placed first.
ANNEALING = 0.1 * 0.25 ** np.arange(7)
#: Each of those problems is only the start of the next.
ANNEALING_TOLERANCE = 1e-2
#: Two weights that reach zero within this relative distance of each other do so together.
TIE = 1e-9


class ExactFit(Solver):
    """Run a solver, and look further if it ends on an exact fit that is not sparse.

    Without noise, every basis among the columns is a local minimum. Two more starts are then
    tried, and kept if they end lower: one down through falling noise, and one by exchanging a
    column. With noise, or from a given start, this is the solver itself.
    """

    def __init__(self, solver: Solver) -> None:
        self.solver, self.max_iter = solver, solver.max_iter

    def violation(self, problem: Problem, last: Iterate) -> float:
        return self.solver.violation(problem, last)

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        dictionary = problem.dictionary
        searches = (
            start is None
            and problem.hyperprior.concave
            and not problem.convex
            and dictionary.blocks.offsets[-1] > dictionary.n_rows
            and problem.noise_var <= EXACT * problem.mean_square
        )
        for point in self.solver.iterate(problem, start, tol):
            is_last = point.violation <= tol
            yield self._lowest(problem, point, tol) if searches and is_last else point

    def _lowest(self, problem: Problem, best: Iterate, tol: float) -> Iterate:
        for propose in (self._annealed, _exchanged):
            start = propose(problem, best.gamma) if is_saturated(problem, best.gamma) else None
            trial = best if start is None else self.solver.settle(problem, start, tol)
            if trial.violation <= tol and trial.cost < best.cost:
                best = trial
        return best

    def _annealed(self, problem: Problem, gamma: np.ndarray) -> np.ndarray | None:
        for noise_var in ANNEALING * problem.mean_square:
            noisier = replace(problem, noise_var=noise_var)
            gamma = self.solver.settle(noisier, gamma, ANNEALING_TOLERANCE).gamma
        return gamma


def _exchanged(problem: Problem, gamma: np.ndarray) -> np.ndarray | None:
    """Return a start in which one new column replaces two or more of a basis, if there is one.

    With a basis B and t = Bw, a weight θ on column φ leaves w − θB⁻¹φ to the basis. Several
    entries of that vanish at once where B⁻¹φ/w has equal entries.
    """
    dictionary, active = problem.dictionary, np.flatnonzero(gamma)
    is_basis = dictionary.blocks.width == 1 and 1 < len(active) == dictionary.n_rows
    if not is_basis or problem.data_factor.shape[1] > 1:
        return None
    inverse = linalg.pinv(dictionary.columns(active))
    weights = inverse @ problem.data_factor
    most, start = 0, None
    for chunk in dictionary.chunks(np.flatnonzero(gamma == 0)):
        rates = inverse @ dictionary.columns(chunk) / weights
        ordered = np.sort(rates, axis=0)
        visible = np.abs(ordered[1:]) > TIE * np.abs(ordered).max(axis=0)
        ties = visible & (np.diff(ordered, axis=0) < TIE * np.abs(ordered[1:]))
        if (count := ties.sum(axis=0)).max() > most:
            most, column = count.max(), count.argmax()
            rate = ordered[ties[:, column].argmax(), column]
            left = 1 - rates[:, column] / rate
            start = np.zeros_like(gamma)
            start[active] = np.where(np.abs(left) > 2 * TIE, (weights[:, 0] * left) ** 2, 0.0)
            start[chunk[column]] = rate**-2
    return start
