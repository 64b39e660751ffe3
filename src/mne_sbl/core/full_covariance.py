"""γ-MAP with a full covariance among each group's columns, as in Champagne.

A covariance Γ is a sum of terms γuuᵀ, and each is an ordinary component once its direction u is
known. So the ordinary solver sets the variances on a list of directions, and between its runs the
list gains each group's best new direction: the top generalised eigenvector of (Q, K + α), with
K = LᵀΣ⁻¹L and Q = LᵀΣ⁻¹SΣ⁻¹L. The fit is stationary when no eigenvalue is above 1.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .components import Components
from .gamma_map import gamma_map
from .gaussian_posterior import GammaMapResult
from .hyperpriors import Exponential, Flat, Hyperprior
from .likelihood import DataCovariance
from .objective import factor_data
from .solvers.driver import ConvergenceWarning

#: The largest eigenvalue may exceed 1 by this much.
TOLERANCE = 0.01
MAX_ROUNDS = 200
#: The groups nearest to entering are watched between scans of all of them.
WATCHED = 600


@dataclass(frozen=True)
class FullCovarianceFit:
    """The learned covariances.

    Attributes
    ----------
    factors : dict
        For each active group, V of shape (size, rank) with Γ = VVᵀ.
    result : GammaMapResult
        The last run. Its first components are the ``others``.
    """

    factors: dict[int, np.ndarray]
    result: GammaMapResult
    converged: bool


def fit_full_covariance(
    groups: np.ndarray,
    others: np.ndarray,
    other_sizes: np.ndarray,
    data: np.ndarray,
    hyperprior: Hyperprior,
    solver: Any = "auto",
) -> FullCovarianceFit:
    """Fit data with unit noise by ``groups``, shape (m, size, n), and ordinary components.

    ``others``, shape (n_columns, n), holds the columns of those, ``other_sizes`` at a time.
    """
    alpha = getattr(hyperprior, "alpha", 0.0)
    if not isinstance(hyperprior, Flat | Exponential) or np.ndim(alpha):
        raise ValueError(
            f"{hyperprior!r} is a penalty on one variance, and has no meaning for a full "
            "covariance. Use 'auto', 'sbl' or Exponential with one alpha."
        )
    root = factor_data(data, 1.0)
    owners, directions = np.empty(0, dtype=int), np.empty((0, groups.shape[1]))
    gamma, loadings = np.zeros(len(other_sizes)), np.empty((len(data), 0))
    everyone = watched = np.arange(len(groups))
    for round_number in range(MAX_ROUNDS):
        excess, best = _best_directions(groups[watched], loadings, root, alpha)
        if excess.max() <= TOLERANCE and round_number:
            if watched is everyone:
                break
            watched = everyone
            continue
        order = np.argsort(-excess)[:WATCHED]
        entering = order[: max(np.sum(excess > TOLERANCE / 10), 1)]
        owners = np.concatenate([owners, watched[entering]])
        directions = np.vstack([directions, best[entering]])
        columns = np.vstack([others, np.einsum("ka,kan->kn", directions, groups[owners])])
        sizes = np.concatenate([other_sizes, np.ones(len(owners), dtype=int)])
        result = gamma_map(
            columns.T,
            data,
            components=Components.from_stacked(sparse.identity(len(columns)), sizes),
            hyperprior=hyperprior,
            solver=solver,
            gamma_init=np.concatenate([gamma, np.zeros(len(entering))]) if round_number else None,
            tol=max(TOLERANCE, min(excess.max(), 1)) / 10,
        )
        scales = np.repeat(np.sqrt(result.gamma), sizes)
        loadings = columns[scales > 0].T * scales[scales > 0]
        factors = _merged(owners, directions, result.gamma[len(other_sizes) :])
        owners = np.repeat(list(factors), [v.shape[1] for v in factors.values()]).astype(int)
        vectors = np.vstack([directions[:0], *(v.T for v in factors.values())])
        gamma = np.concatenate([result.gamma[: len(other_sizes)], np.sum(vectors**2, axis=1)])
        directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        watched = everyone if excess.max() > 1 else np.union1d(watched[order], owners)
    else:
        warnings.warn(
            f"The full covariances are {excess.max():.2g} from stationary after {MAX_ROUNDS} "
            f"rounds, against a tolerance of {TOLERANCE}.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return FullCovarianceFit(factors, result, False)
    return FullCovarianceFit(factors, result, result.converged)


def _best_directions(
    groups: np.ndarray, loadings: np.ndarray, root: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each group's top eigenvalue is above 1, and its unit eigenvector."""
    m, size, n = groups.shape
    covariance = DataCovariance(loadings, 1.0)
    whitened = (groups.reshape(-1, n) @ covariance.whiten(np.eye(n)).T).reshape(groups.shape)
    seen = (whitened.reshape(-1, n) @ covariance.whiten(root)).reshape(m, size, -1)
    sensitivity = whitened @ whitened.transpose(0, 2, 1)
    ridge = alpha + 1e-9 * np.einsum("maa->m", sensitivity)[:, None, None] + 1e-300
    inverse = np.linalg.inv(np.linalg.cholesky(sensitivity + ridge * np.eye(size)))
    seen = inverse @ seen
    values, vectors = np.linalg.eigh(seen @ seen.transpose(0, 2, 1))
    best = np.einsum("mab,ma->mb", inverse, vectors[:, :, -1])
    best /= np.abs(best).max(axis=1, keepdims=True)
    return values[:, -1] - 1, best / np.linalg.norm(best, axis=1, keepdims=True)


def _merged(owners: np.ndarray, directions: np.ndarray, gamma: np.ndarray) -> dict[int, np.ndarray]:
    """Return each active group's covariance as a factor with orthogonal columns."""
    factors = {}
    for owner in np.unique(owners[gamma > 0]):
        terms = directions[owners == owner].T * np.sqrt(gamma[owners == owner])
        axes, sizes, _ = np.linalg.svd(terms, full_matrices=False)
        factors[int(owner)] = (axes * sizes)[:, sizes > 1e-6 * sizes[0]]
    return factors
