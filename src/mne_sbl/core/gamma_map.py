"""γ-MAP on arrays: check the input, pose the problem, and hand it to a solver."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .components import ComponentsLike, as_components
from .dictionary import Dictionary
from .gaussian_posterior import GammaMapResult
from .hyperpriors import Exponential, Hyperprior, LassoLimit, as_hyperprior
from .objective import Problem, factor_data
from .solvers.driver import Solver, run
from .solvers.learned_noise import NoiseLearning
from .solvers.registry import as_solver
from .solvers.soc import point_estimate_start
from .solvers.violators import largest_power

#: The default bound on |qᵢ/zᵢ − 1|. The cost is then within about its square of the minimum.
TOLERANCE = 1e-4
#: The least noise variance, as a share of the data's mean square. The fit then matches the data to
#: about this share, and stationarity can still be told from rounding error in float64.
NOISE_FLOOR = 1e-10
#: A fit that leaves more than this share of the norm of the data is not exact.
INEXACT = 1e-3


def gamma_map(
    gain: ArrayLike,
    data: ArrayLike,
    noise_var: float | Literal["learn"] = 1.0,
    *,
    group_size: int = 1,
    components: ComponentsLike = None,
    hyperprior: str | Hyperprior = "sbl",
    solver: str | Solver = "auto",
    gamma_init: ArrayLike | None = None,
    tol: float = TOLERANCE,
    max_iter: int | None = None,
) -> GammaMapResult:
    """Minimise tr(SΣ⁻¹) + log|Σ| + Σ f(γᵢ) over γ ≥ 0.

    The model is T = ΦW + noise, with white noise of variance λ and each sample of the weights W
    drawn from N(0, Σ γᵢCᵢ). Then Σ = λI + Σ γᵢΦCᵢΦᵀ, and S = TTᵀ/t for t samples. Nothing is
    normalised: γ is in the squared units of W. Except in the Lasso limit the cost is not convex,
    and the answer is a local minimum.

    Parameters
    ----------
    gain : array of shape (n_rows, n_columns)
        Φ, in float32 or float64.
    data : array of shape (n_rows, n_times) or (n_rows,)
        T.
    noise_var : float or "learn"
        λ, in the squared units of the data. Zero asks for an exact fit. Anything below 1e-10 of
        the data's mean square counts as that much, which the result's ``noise_var`` then holds.
        ``"learn"`` minimises the cost over λ as well.
    group_size : int
        The number of consecutive columns that share one variance.
    components : Components or list
        The Cᵢ, in place of ``group_size``. A list holds lists of column indices, or ``Components``
        and dense or sparse matrices: a square one is Cᵢ, and any other is Aᵢ with Cᵢ = AᵢAᵢᵀ.
    hyperprior : "sbl", "lasso" or Hyperprior
        f. ``"sbl"`` is ``Flat()`` and ``"lasso"`` is ``LassoLimit(0.3)``.
    solver : str or Solver
        ``"auto"`` is reweighted second-order cone programming, ``"soc"``, for a concave f, and
        ``"em"`` otherwise.
    gamma_init : float or array of shape (n_components,)
        Where to start. By default the solver chooses.
    tol : float
        The largest relative departure from stationarity to accept, over all components.
    max_iter : int
        The most iterations to run. By default the solver chooses.

    Returns
    -------
    GammaMapResult

    Warns
    -----
    ConvergenceWarning
        If the solver stops short of ``tol``.
    RuntimeWarning
        If ``noise_var`` is zero and the fit is not exact.

    References
    ----------
    Wipf and Nagarajan (2008). A new view of automatic relevance determination. NIPS 20.

    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> gain = [[1, 4, 1, 1, 6], [-2, 1, -4, 2, -3], [3, 3, 2, -2, 1]]
    >>> mne_sbl.gamma_map(gain, [-4, -5, 3], noise_var=0).mean.round(3)
    array([ 0.,  0.,  2.,  0., -1.])
    """
    hyperprior = as_hyperprior(hyperprior)
    method = as_solver(solver, hyperprior)
    learn = isinstance(noise_var, str) and noise_var == "learn"
    least = 0.0 if learn else checks.non_negative_number("noise_var", noise_var)
    problem, data = pose(gain, data, least, group_size=group_size, components=components)
    problem = with_hyperprior(problem, hyperprior)
    if learn:
        method = NoiseLearning(method, problem)
    if gamma_init is None and problem.convex and not isinstance(hyperprior, LassoLimit):
        gamma_init = point_estimate_start(problem)
    result = solve(problem, data, method, gamma_init=gamma_init, tol=tol, max_iter=max_iter)
    if not (learn or least or problem.convex) and result.converged:
        fitted = problem.dictionary.gain[:, result.support] @ result.mean[result.support]
        left = np.linalg.norm(data - fitted) / (np.linalg.norm(data) or 1)
        if left > INEXACT:
            warnings.warn(
                f"noise_var=0 asks for an exact fit, but {100 * left:.2g}% of the data's norm is "
                'left. Give the noise variance, or noise_var="learn".',
                RuntimeWarning,
                stacklevel=2,
            )
    return result


def pose(
    gain: ArrayLike,
    data: ArrayLike,
    noise_var: float,
    *,
    group_size: int = 1,
    components: ComponentsLike = None,
) -> tuple[Problem, np.ndarray]:
    """Check the input, and return the problem with a flat hyperprior and the data in float64."""
    gain = checks.real_array("gain", gain, (2,))
    data = np.array(checks.finite_array("data", data, (1, 2)), dtype=np.float64)
    noise_var = checks.non_negative_number("noise_var", noise_var)
    if len(data) != len(gain):
        raise ValueError(
            f"gain has shape {gain.shape} and data {data.shape}, but both need one row a channel. "
            "Pass gain as (n_rows, n_columns) and data as (n_rows, n_times)."
        )
    samples = data.reshape(len(data), -1)
    mean_square = float(np.einsum("ij,ij->", samples, samples)) / samples.size
    checks.check_scale("the root of noise_var", max(np.sqrt(noise_var), 1 / checks.MAX_SCALE))
    dictionary = Dictionary(gain, as_components(components, gain.shape[1], group_size))
    noise_var = max(noise_var, NOISE_FLOOR * (mean_square or checks.MAX_SCALE**-2))
    factor = factor_data(samples, noise_var)
    return Problem(dictionary, factor, samples.shape[1], noise_var, as_hyperprior("sbl")), data


def with_hyperprior(problem: Problem, hyperprior: Hyperprior) -> Problem:
    """Return the problem under another hyperprior. The Lasso limit becomes αγ with no log|Σ|."""
    if isinstance(hyperprior, LassoLimit):
        rate = hyperprior.fraction**2 * largest_power(problem)
        return replace(problem, hyperprior=Exponential(rate), convex=True)
    prepared = hyperprior.prepare(problem.dictionary.blocks.sizes, problem.n_times)
    return replace(problem, hyperprior=prepared, convex=hyperprior.point_estimate)


def solve(
    problem: Problem,
    data: np.ndarray,
    solver: Solver,
    *,
    gamma_init: ArrayLike | None = None,
    tol: float = TOLERANCE,
    max_iter: int | None = None,
) -> GammaMapResult:
    """Run a solver on a posed problem."""
    tol = checks.positive_number("tol", tol)
    limit = solver.max_iter if max_iter is None else checks.positive_integer("max_iter", max_iter)
    start = None if gamma_init is None else _checked_start(gamma_init, len(problem.dictionary))
    last, history = run(solver, problem, start, tol, limit, depth=2)
    problem = replace(problem, noise_var=last.noise_var or problem.noise_var)
    if problem.convex:
        history *= problem.noise_var * problem.n_times
    return GammaMapResult(problem, data, last.gamma, history, last.violation, tol)


def _checked_start(gamma_init: ArrayLike, n_components: int) -> np.ndarray:
    checks.check_unmasked("gamma_init", gamma_init)
    start = np.asarray(gamma_init, dtype=np.float64)
    if start.shape not in ((), (n_components,)):
        raise ValueError(
            f"gamma_init has shape {start.shape}. Give one value, or one for each of the "
            f"{n_components} components."
        )
    if not (np.isfinite(start) & (start >= 0)).all():
        raise ValueError("gamma_init holds variances, which must be finite and zero or more.")
    return start + np.zeros(n_components)
