"""γ-MAP with a full covariance among each group's columns, as in Champagne.

A covariance Γ is a sum of terms γuuᵀ, and each is an ordinary component once its direction u is
known. So the ordinary solver sets the variances on a list of directions, and between its runs the
list gains each group's best new direction: the top generalised eigenvector of (Q, K + α), with
K = LᵀΣ⁻¹L and Q = LᵀΣ⁻¹SΣ⁻¹L. The fit is stationary when no eigenvalue is above 1.

The model is that of Wipf, Owen, Attias, Sekihara and Nagarajan (2010), NeuroImage 49(1).
"""

import warnings

import numpy as np

from .components import Components
from .gamma_map import gamma_map
from .gaussian_posterior import GammaMapResult
from .hyperpriors import Exponential, Flat, Hyperprior
from .likelihood import DataCovariance
from .objective import factor_data
from .solvers.driver import ConvergenceWarning, Solver

#: The largest eigenvalue may exceed 1 by this much.
TOLERANCE = 0.01
MAX_ROUNDS = 200
#: The groups nearest to entering are watched between scans of all of them.
WATCHED = 600


def fit_full_covariance(
    gain: np.ndarray,
    data: np.ndarray,
    sizes: np.ndarray,
    is_full: np.ndarray,
    hyperprior: Hyperprior,
    solver: str | Solver = "auto",
) -> tuple[dict[int, np.ndarray], GammaMapResult]:
    """Fit data with unit noise by components of ``sizes`` consecutive columns of the gain.

    Those where ``is_full`` is true have a full covariance, and must be of one size.

    Returns
    -------
    factors : dict
        For each active component, V of shape (size, rank) with Γ = VVᵀ.
    result : GammaMapResult
        The last run on directions, which has converged only if the whole fit has.
    """
    alpha = getattr(hyperprior, "alpha", 0.0)
    if not isinstance(hyperprior, Flat | Exponential) or np.ndim(alpha):
        raise ValueError(
            f"{hyperprior!r} is a penalty on one variance, and has no meaning for a full "
            "covariance. Use 'auto', 'sbl' or Exponential with one alpha."
        )
    in_full, root = np.repeat(is_full, sizes), factor_data(data, 1.0)
    groups, others = gain.T[in_full].reshape(is_full.sum(), -1, len(gain)), gain.T[~in_full]
    owners, vectors = np.empty(0, dtype=int), np.empty((0, groups.shape[1]))
    gamma, loadings = np.zeros(np.sum(~is_full)), np.empty((len(data), 0))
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
        lengths = np.linalg.norm(vectors, axis=1)
        start = np.concatenate([gamma, lengths**2, np.zeros(len(entering))])
        owners = np.append(owners, watched[entering])
        vectors = np.vstack([vectors / lengths[:, None], best[entering]])
        columns = np.vstack([others, np.einsum("ka,kan->kn", vectors, groups[owners])])
        widths = np.append(sizes[~is_full], np.ones(len(owners), dtype=int))
        result = gamma_map(
            columns.T,
            data,
            components=Components(len(columns), widths),
            hyperprior=hyperprior,
            solver=solver,
            gamma_init=start if round_number else None,
            tol=max(TOLERANCE, min(excess.max(), 1)) / 10,
        )
        loadings = columns[result.support].T * np.repeat(result.gamma**0.5, widths)[result.support]
        gamma, variances = np.split(result.gamma, [len(gamma)])
        owners, vectors = _merged(owners, vectors * np.sqrt(variances)[:, None])
        watched = everyone if excess.max() > 1 else np.union1d(watched[order], owners)
    else:
        result.converged = False
        warnings.warn(
            f"The full covariances are {excess.max():.2g} from stationary after {MAX_ROUNDS} "
            f"rounds, against a tolerance of {TOLERANCE}.",
            ConvergenceWarning,
            stacklevel=2,
        )
    factors, numbers = {}, np.flatnonzero(is_full)[owners]
    for number, variance in zip(np.flatnonzero(~is_full)[gamma > 0], gamma[gamma > 0], strict=True):
        factors[int(number)] = np.sqrt(variance) * np.eye(sizes[number])
    return factors | {int(i): vectors[numbers == i].T for i in np.unique(numbers)}, result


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


def _merged(owners: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each group's vectors v by the fewest orthogonal ones with the same Σ vvᵀ."""
    groups, position = np.unique(owners, return_inverse=True)
    covariances = np.zeros((len(groups), vectors.shape[1], vectors.shape[1]))
    np.add.at(covariances, position, vectors[:, :, None] * vectors[:, None])
    values, axes = np.linalg.eigh(covariances)
    group, axis = np.nonzero(values[:, ::-1] > 1e-12 * values[:, -1:])
    return groups[group], axes[group, :, -1 - axis] * np.sqrt(values[group, -1 - axis, None])
