"""The path from sparse Bayesian learning to the Lasso limit, on arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .checks import positive_integer
from .components import ComponentsLike
from .gamma_map import pose, solve, with_hyperprior
from .gaussian_posterior import GammaMapResult
from .hyperpriors import Exponential, LassoLimit
from .solvers.registry import as_solver

#: No figure shows more points than this, and each one keeps a result in memory.
MAX_POINTS = 1000
#: Points between the ends are stationary to this, which is finer than a plot or a table shows.
INTERIOR_TOLERANCE = 1e-2


@dataclass(frozen=True)
class ArrayPath:
    """The fits along the path, from SBL to the Lasso limit.

    Attributes
    ----------
    results : list of GammaMapResult
    table : dict of arrays of shape (n_points,)
        Ready for ``pandas.DataFrame``:

        - ``position``: s, from 0 to 1.
        - ``alpha``, ``noise_var``: the ``Exponential`` problem at s. They end at ∞ and 0.
        - ``cost``: the objective of ``array_path``, which is continuous from end to end.
    """

    results: list[GammaMapResult]
    table: dict[str, np.ndarray]


def array_path(
    gain: ArrayLike,
    data: ArrayLike,
    noise_var: float = 1.0,
    *,
    group_size: int = 1,
    components: ComponentsLike = None,
    n_points: int = 20,
    fraction: float = 0.3,
) -> ArrayPath:
    """Minimise tr(SΣ⁻¹) + (1 − s) log|Σ| + s²a Σ γᵢ for s from 0 to 1, with warm starts.

    s = 0 is ``hyperprior="sbl"``, and a makes s = 1 ``LassoLimit(fraction)``. Each point between
    is the γ-MAP problem with ``Exponential(s²a/(1 − s)²)`` and noise variance (1 − s)λ: as α grows
    the noise falls, so that the Lasso penalty μ = λ√(αt) rises in proportion to s. The ends are
    solved to ``gamma_map``'s default tolerance, and the points between to 1e-2.

    Parameters
    ----------
    gain, data, noise_var, group_size, components
        As for ``gamma_map``.
    n_points : int
        The number of evenly spaced values of s, both ends included: from 2 to 1000.
    fraction : float
        The penalty at the Lasso end, as a share of the smallest that leaves nothing active.

    Returns
    -------
    ArrayPath

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> from mne_sbl.core.homotopy import array_path
    >>> path = array_path(np.eye(3), [5.0, 1.2, 0.5], n_points=2)
    >>> [len(result.support) for result in path.results]
    [2, 1]
    """
    if not 2 <= positive_integer("n_points", n_points) <= MAX_POINTS:
        raise ValueError(f"n_points must be from 2 to {MAX_POINTS}, not {n_points}.")
    limit = LassoLimit(fraction)
    sbl, data = pose(gain, data, noise_var, group_size=group_size, components=components)
    lasso = with_hyperprior(sbl, limit)
    rate = lasso.slope(np.zeros(len(sbl.dictionary)))[0]
    position = np.linspace(0, 1, n_points)
    share = 1 - position
    alpha = np.append(rate * (position[:-1] / share[:-1]) ** 2, np.inf)

    solver = as_solver("auto", limit)
    results = [solve(sbl, data, solver)]
    for i in range(1, n_points - 1):
        problem = replace(sbl, noise_var=share[i] * sbl.noise_var, hyperprior=Exponential(alpha[i]))
        start = results[-1].gamma * share[i] / share[i - 1]
        results.append(solve(problem, data, solver, gamma_init=start, tol=INTERIOR_TOLERANCE))
    results.append(solve(lasso, data, solver, gamma_init=results[-1].gamma / share[-2]))

    cost = np.array([result.cost for result in results])
    cost[:-1] = share[:-1] * (cost[:-1] - len(data) * np.log(share[:-1]))
    cost[-1] /= sbl.noise_var * sbl.n_times
    table = {"position": position, "alpha": alpha, "noise_var": share * sbl.noise_var}
    return ArrayPath(results, table | {"cost": cost})
