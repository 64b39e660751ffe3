"""The noise variance as one more unknown of the cost, around any solver for γ."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, optimize

from ..blas import column_power, matmul
from ..objective import Problem
from .driver import Iterate, Solver, settle

#: The first noise variance, as a share of the data's mean square. Coming from above, the search
#: meets the sparser minima first.
FIRST_SHARE = 0.5
#: γ is refined until its violation is this share of the noise variance's.
INNER_SHARE = 0.3
#: A step in log λ is at most this many times the one that is best with γ held.
MAX_STRETCH = 30.0
#: No step changes log λ by more than this, so that γ can follow.
MAX_LOG_STEP = 2.5
#: An exact fit by this many weights a row is no sign of exact data: so many fit any noise too.
SATURATED = 0.75


class NoiseLearning(Solver):
    """Minimise the cost over λ as well: tr Σ⁻¹ = ‖Σ⁻¹Y‖² at the answer, unless λ is at its floor.

    Each iteration moves λ and lets the solver for γ follow. The cost rises only if that solver's
    does.

    Parameters
    ----------
    solver : Solver
        The solver for γ.
    problem : Problem
        The problem, posed with the least noise variance to allow.
    """

    max_iter = 200

    def __init__(self, solver: Solver, problem: Problem) -> None:
        if problem.convex:
            raise ValueError(
                'noise_var="learn" needs the evidence, and a point estimate such as the Lasso has '
                'none: its cost only falls as the noise grows. Give noise_var, or use "sbl".'
            )
        self.solver, self.floor = solver, problem.noise_var

    def violation(self, problem: Problem, gamma: np.ndarray) -> float:
        noise = _Profile(problem, gamma, self.floor).violation(problem.noise_var)
        return max(self.solver.violation(problem, gamma), noise)

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        noise_var = max(FIRST_SHARE * mean_square(problem), self.floor)
        point = self._follow(problem, noise_var, start, max(tol, INNER_SHARE))
        last_step = last_pull = 0.0
        while True:
            profile = _Profile(problem, point.gamma, self.floor)
            gap = profile.violation(noise_var)
            if max(point.violation, gap) <= tol and noise_var <= self.floor:
                _warn_if_saturated(problem, point.gamma)
            yield point._replace(violation=max(point.violation, gap), noise_var=noise_var)
            pull = profile.best_step(noise_var)
            # The secant through the last two pulls allows for how γ gives way to λ.
            stretch = 1.0
            if pull * last_pull > 0:
                closing = (last_pull - pull) / last_step
                stretch = 1 / np.clip(closing, 1 / MAX_STRETCH, 1)
            inner_tol = max(tol, INNER_SHARE * min(gap, 1) / stretch)
            for step in (np.clip(pull * stretch, -MAX_LOG_STEP, MAX_LOG_STEP), pull):
                moved = max(noise_var * float(np.exp(step)), self.floor)
                trial = self._follow(problem, moved, point.gamma, inner_tol)
                if stretch == 1 or trial.cost <= point.cost:
                    break
            if gap <= tol and trial.violation > inner_tol:
                return
            point, noise_var, last_step, last_pull = trial, moved, step, pull

    def _follow(
        self, problem: Problem, noise_var: float, start: np.ndarray | None, tol: float
    ) -> Iterate:
        """Return the solution for γ at one noise variance."""
        return settle(self.solver, replace(problem, noise_var=noise_var), start, tol)


def mean_square(problem: Problem) -> float:
    """Return the mean square of the data."""
    return float(column_power(problem.data_factor).sum()) / problem.dictionary.n_rows


def is_saturated(problem: Problem, gamma: np.ndarray) -> bool:
    """Return whether about as many columns are active as there are rows, or more."""
    dictionary = problem.dictionary
    return bool(dictionary.blocks.sizes[gamma > 0].sum() >= SATURATED * dictionary.n_rows)


def _warn_if_saturated(problem: Problem, gamma: np.ndarray) -> None:
    if is_saturated(problem, gamma):
        warnings.warn(
            "The learned noise variance fell to zero because enough columns are active to fit "
            "every row exactly, noise included. Give noise_var, add rows or samples, or use "
            "mne_sbl.estimators.SBLRegressor, which selects the columns first.",
            stacklevel=6,
        )


class _Profile:
    """The cost as a function of λ with γ held, from the spectrum of Σ − λI."""

    def __init__(self, problem: Problem, gamma: np.ndarray, floor: float) -> None:
        loadings, data = problem.loadings(gamma), problem.data_factor
        n_rows, n_active = loadings.shape
        if n_active > n_rows:
            loadings = linalg.qr(loadings.T, mode="r", check_finite=False)[0][:n_rows].T
        basis, values = loadings, np.zeros(0)
        if n_active:
            basis, values, _ = linalg.svd(loadings, full_matrices=False, check_finite=False)
        inside = matmul(basis.T, data)
        outside = column_power(data - matmul(basis, inside)).sum()
        self.floor = floor
        self.spectrum = np.append(values**2, 0.0)
        self.counts = np.append(np.ones(len(values)), n_rows - len(values))
        self.power = np.append(column_power(inside.T), outside * (len(values) < n_rows))

    def ratio(self, noise_var: float) -> float:
        """Return ‖Σ⁻¹Y‖²/tr Σ⁻¹, which is above 1 where more noise lowers the cost."""
        inverse = 1 / (self.spectrum + noise_var)
        return float((self.power * inverse**2).sum() / (self.counts * inverse).sum())

    def violation(self, noise_var: float) -> float:
        excess = self.ratio(noise_var) - 1
        return max(excess, 0.0) if noise_var <= self.floor else abs(excess)

    def best_step(self, noise_var: float) -> float:
        """Return the change in log λ to the minimum downhill, or as far toward it as is allowed."""

        def excess(step: float) -> float:
            return self.ratio(noise_var * np.exp(step)) - 1

        limit = MAX_LOG_STEP if excess(0) > 0 else -MAX_LOG_STEP
        if excess(0) * excess(limit) > 0:
            return limit
        return float(optimize.brentq(excess, 0, limit))
