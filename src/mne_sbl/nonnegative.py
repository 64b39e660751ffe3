"""Non-negative sparse coding by the reweighted non-negative Lasso."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from .core.blas import column_power
from .core.gamma_map import NOISE_FLOOR, TOLERANCE, pose, solve
from .core.gaussian_posterior import GammaMapResult
from .core.objective import Problem, Statistics, power_ratio, statistics, violation
from .core.solvers.driver import Iterate, Solver

#: A weight whose column explains less than this share of the signal's norm is rounding error.
NEGLIGIBLE = 1e-10
#: Up to this share of the signal's mean square, noise is too small for least squares to resolve
#: the penalty, and a signal that can be matched exactly is.
EXACT_NOISE = 10 * NOISE_FLOOR
#: An exact fit of rounded numbers may miss by this many of their rounding errors,
ROUNDINGS = 2.0
#: and a weight under this many times that miss may have no other cause.
SPURIOUS = 100.0
#: Updates of γ with the weights held, between one Lasso and the next. Each halves the error in
#: log γ, at far less cost than a Lasso.
REFINEMENTS = 8
#: Noise added to Σ for the first reweightings, as shares of the signal's mean square. It lets a
#: column back in that an early Lasso dropped, which escapes most local minima.
SMOOTHING = 0.1 * 0.5 ** np.arange(12)
#: A dense programme gains nothing from presolving, and an exact fit needs the tightest tolerance.
SIMPLEX = {"presolve": False, "primal_feasibility_tolerance": 1e-10}


def nonnegative_code(
    dictionary: ArrayLike,
    signal: ArrayLike,
    noise_var: float = 0.0,
    *,
    tol: float = TOLERANCE,
    max_iter: int | None = None,
    callback: Callable[[np.ndarray], object] | None = None,
) -> GammaMapResult:
    """Minimise ‖t − Φw‖²/λ + g(w) over w ≥ 0, with g the penalty of sparse Bayesian learning.

    g(w) is the minimum over γ of Σ wᵢ²/γᵢ + log|λI + ΦΓΦᵀ|. Each iteration replaces it by its
    tangent 2 Σ √zᵢ wᵢ, with zᵢ = φᵢᵀΣ⁻¹φᵢ. The first is the non-negative Lasso on unit columns.
    Up to twelve more take z at a larger, falling λ, and no later one raises the cost.

    Parameters
    ----------
    dictionary : array of shape (n_rows, n_columns)
        Φ.
    signal : array of shape (n_rows,) or (n_rows, 1)
        t.
    noise_var : float
        λ, in the squared units of the signal. Zero asks for a fit that is exact to the precision
        of the inputs.
    tol : float
        The largest relative departure from stationarity to accept.
    max_iter : int
        The most Lasso problems to solve.
    callback : callable
        Called with the weights after each iteration.

    Returns
    -------
    GammaMapResult
        ``mean`` holds w. ``variance`` is that of the Gaussian posterior on the support, which
        ignores the constraint.

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> dictionary = [[1, 0, 1], [0, 1, 1]]
    >>> mne_sbl.nonnegative_code(dictionary, [2, 2]).mean.round(3)
    array([0., 0., 2.])
    """
    problem, data = pose(dictionary, signal, noise_var)
    if problem.n_times > 1:
        raise ValueError(
            f"signal has shape {data.shape}, but one signal is coded at a time. "
            "Call nonnegative_code on each column."
        )
    precision = max(_precision(dictionary), _precision(signal))
    solver = _ReweightedLasso(problem, not noise_var, precision, callback)
    result = solve(problem, data, solver, tol=tol, max_iter=max_iter)
    result.mean = solver.weights if data.ndim == 1 else solver.weights[:, None]
    return result


def _precision(array: ArrayLike) -> float:
    """Return the rounding error of numbers that were in half or single precision, or else 0."""
    array = np.asarray(array)
    if array.dtype == np.float16:
        return float(np.finfo(np.float16).eps)
    return float(np.finfo(np.float32).eps) * np.array_equal(array, array.astype(np.float32))


@dataclass
class _ReweightedLasso(Solver):
    """The search, whose Lasso problems are posed on unit columns and a unit signal."""

    problem: Problem
    must_fit: bool
    precision: float
    callback: Callable[[np.ndarray], object] | None
    max_iter = 200

    def __post_init__(self) -> None:
        matrix, signal = self.problem.dictionary.gain.astype(float), self.problem.data_factor[:, 0]
        norms = np.sqrt(column_power(matrix))
        self.norms = np.where(norms > 0, norms, 1.0)
        self.length = float(np.linalg.norm(signal)) or 1.0
        self.columns, self.signal = matrix / self.norms, signal / self.length
        self.noise_var = self.problem.noise_var / self.length**2
        self.exact = self.noise_var * len(signal) <= EXACT_NOISE
        self.weights, self.rounded = np.zeros(len(norms)), self.signal

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        gamma = np.zeros(len(self.weights))
        terms = statistics(problem, gamma)
        yield Iterate(gamma, terms.cost, np.inf)
        smoothings = iter(SMOOTHING * self.length**2 / len(self.signal))
        while True:
            slopes = np.where(terms.sensitivity > 0, np.sqrt(terms.sensitivity), 1 / self.length)
            unit_weights, pull = self._lasso(slopes * self.length / self.norms)
            self.weights = unit_weights * (unit_weights > NEGLIGIBLE) * self.length / self.norms
            gamma = self.weights / slopes
            if self.callback is not None:
                self.callback(self.weights.copy())
            active = np.flatnonzero(gamma)
            power = np.maximum(pull * self.norms / self.length, 0) ** 2
            power[active] = slopes[active] ** 2
            terms = statistics(problem, gamma)
            gap = violation(gamma, power_ratio(power, terms.sensitivity))
            yield Iterate(gamma, terms.cost, gap)
            smoothing = next(smoothings, 0.0)
            # An exact fit by fewer columns than rows is almost surely the sparsest one.
            if smoothing <= problem.noise_var or (self.exact and len(active) < len(self.signal)):
                terms = self._tangent(problem, gamma, REFINEMENTS)
            else:
                terms = self._tangent(replace(problem, noise_var=smoothing), gamma, 1)

    def _tangent(self, problem: Problem, gamma: np.ndarray, n_updates: int) -> Statistics:
        """Move γ toward its best value for the current weights, and evaluate there."""
        gamma, active = gamma.copy(), np.flatnonzero(gamma)
        for _ in range(n_updates):
            sensitivity = statistics(problem, gamma, active).sensitivity
            gamma[active] = self.weights[active] / np.sqrt(sensitivity)
        return statistics(problem, gamma)

    def _programme(self, costs: np.ndarray) -> optimize.OptimizeResult:
        return optimize.linprog(costs, A_eq=self.columns, b_eq=self.signal, options=SIMPLEX)

    def _undo_rounding(self, exact: np.ndarray | None) -> bool:
        """Move the signal, within its rounding error, to one that fewer columns fit exactly.

        Rounding puts a sparse signal just outside the cone of the columns, where there are no
        ``exact`` weights, or just inside, where many are tiny. Return whether it was moved.
        """
        weights = _nnls(self.columns, self.rounded)[0] if exact is None else exact
        tolerance = ROUNDINGS * self.precision * (1 + weights.sum())
        n_used = np.inf if exact is None else np.sum(weights > NEGLIGIBLE)
        for least in (SPURIOUS * tolerance, tolerance, 0.0):
            kept = weights > max(least, NEGLIGIBLE)
            if 0 < kept.sum() < n_used:
                refitted, miss = _nnls(self.columns[:, kept], self.rounded)
                if miss <= tolerance:
                    self.signal = self.columns[:, kept] @ refitted
                    return True
        return False

    def _lasso(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minimise ‖t − Φw‖²/λ + 2 slopesᵀw over w ≥ 0. Return w and Φᵀ(t − Φw)/λ."""
        if self.exact:
            unit = slopes.min()
            plan = self._programme(slopes / unit)
            if self.precision and self._undo_rounding(plan.x if plan.success else None):
                plan = self._programme(slopes / unit)
            if plan.success:
                return plan.x, unit * plan.eqlin.marginals @ self.columns
            if self.must_fit:
                raise ValueError(
                    "No non-negative combination of the columns was found to equal the signal. "
                    "Give noise_var above zero to allow for a residual."
                )
            self.exact = False
        # The dual is a least-distance problem, which is one non-negative least-squares fit
        # (Lawson and Hanson, Solving Least Squares Problems, 1974).
        margins = self.signal @ self.columns - self.noise_var * slopes
        target = np.append(np.zeros(len(self.signal)), 1.0)
        shares, _ = _nnls(np.vstack([self.columns, margins]), target)
        weights = shares / (1 - margins @ shares)
        return weights, (self.signal - self.columns @ weights) @ self.columns / self.noise_var


def _nnls(matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    return optimize.nnls(matrix, target, maxiter=30 * sum(matrix.shape))
