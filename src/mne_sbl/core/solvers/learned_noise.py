"""The noise variance as one more unknown of the cost, around any solver for γ."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..blas import column_power
from ..objective import Problem, violation
from .driver import Iterate, Solver

#: The first noise variance, as a share of the data's mean square. Coming from above, the search
#: meets the sparser minima first.
FIRST_SHARE = 0.5
#: γ is refined until its violation is this share of the noise variance's.
INNER_SHARE = 0.3
#: A step in log λ is at most this many times MacKay's.
MAX_STRETCH = 30.0
#: No step changes log λ by more than this, so that γ can follow.
MAX_LOG_STEP = 2.5
#: An exact fit by this many weights a row is no sign of exact data: so many fit any noise too.
SATURATED = 0.75


class NoiseLearning(Solver):
    """Minimise the cost over λ as well: tr Σ⁻¹ = ‖Σ⁻¹Y‖² at the answer, unless λ is at its floor.

    Each iteration multiplies λ by a power of ‖Σ⁻¹Y‖²/tr Σ⁻¹, and lets the solver for γ follow. The
    power 1 is MacKay's update, and ½ is the convex bound's, which cannot raise the cost.

    Parameters
    ----------
    solver : Solver
        The solver for γ.
    problem : Problem
        The problem, posed with the least noise variance to allow.

    References
    ----------
    MacKay (1992). Bayesian interpolation. Neural Computation 4(3).
    """

    max_iter = 200

    def __init__(self, solver: Solver, problem: Problem) -> None:
        if problem.convex:
            raise ValueError(
                'noise_var="learn" needs the evidence, and a point estimate such as the Lasso has '
                'none: its cost only falls as the noise grows. Give noise_var, or use "sbl".'
            )
        self.solver, self.floor = solver, problem.noise_var

    def violation(self, problem: Problem, last: Iterate) -> float:
        return max(self.solver.violation(problem, last), self._gradient(problem, last.gamma)[1])

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        problem = replace(problem, noise_var=max(FIRST_SHARE * problem.mean_square, self.floor))
        point = self.solver.settle(problem, start, max(tol, INNER_SHARE))
        last_step = last_pull = 0.0
        while True:
            pull, gap = self._gradient(problem, point.gamma)
            worst, noise_var = max(point.violation, gap), problem.noise_var
            if worst <= tol and noise_var <= self.floor and is_saturated(problem, point.gamma):
                warnings.warn(
                    "The learned noise variance fell to zero because enough columns are active to "
                    "fit every row exactly, noise included. Give noise_var, add rows or samples, "
                    "or use mne_sbl.estimators.SBLRegressor, which selects the columns first.",
                    stacklevel=5,
                )
            yield Iterate(point.gamma, point.cost, worst, noise_var)
            # The secant through the last two pulls allows for how γ gives way to λ.
            closing = (last_pull - pull) / last_step if pull * last_pull > 0 else 1.0
            stretch = 1 / np.clip(closing, 1 / MAX_STRETCH, 1)
            inner_tol = max(tol, INNER_SHARE * min(gap, 1) / stretch)
            for step in (np.clip(pull * stretch, -MAX_LOG_STEP, MAX_LOG_STEP), pull / 2):
                moved = max(noise_var * float(np.exp(step)), self.floor)
                problem = replace(problem, noise_var=moved)
                trial = self.solver.settle(problem, point.gamma, inner_tol)
                if trial.cost <= point.cost:
                    break
            if gap <= tol and trial.violation > inner_tol:
                return
            point, last_step, last_pull = trial, step, pull

    def _gradient(self, problem: Problem, gamma: np.ndarray) -> tuple[float, float]:
        """Return MacKay's step in log λ, and the departure of λ from stationarity."""
        covariance = problem.covariance(gamma)
        ratio = column_power(covariance.solve(problem.data_factor)).sum()
        ratio /= covariance.inverse_trace()
        pull = np.log(np.clip(ratio, np.exp(-MAX_LOG_STEP), np.exp(MAX_LOG_STEP)))
        return pull, violation(np.array(problem.noise_var - self.floor), ratio)


def is_saturated(problem: Problem, gamma: np.ndarray) -> bool:
    """Return whether about as many columns are active as there are rows, or more."""
    dictionary = problem.dictionary
    return bool(dictionary.blocks.sizes[gamma > 0].sum() >= SATURATED * dictionary.n_rows)
