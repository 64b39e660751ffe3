"""The noise's covariance in each band: a mixture of covariances, weighted on held-out samples."""

import numpy as np
from scipy.optimize import nnls

from ..blas import inverse, median
from .frame import side_by_side

_STEPS = 2
#: What is left of the old weights after a step. It keeps the mixture's full rank.
_DAMPING = 0.2
_TIE = 0.01
_FOLDS = 4


def mixture_weights(components: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Weight the components to maximise the likelihood of samples, by Fisher scoring.

    The shapes are (n_folds, n_components, n, n) and, for the samples' covariance, (n_folds, n, n).
    """
    count = components.shape[1]
    sizes = np.einsum("fcii->c", components)
    weights = start = np.einsum("fii->", held_out) / np.where(sizes > 0, sizes, np.inf) / count
    every = np.concatenate(
        [components * start[:, None, None], held_out[:, None]], axis=1, dtype=np.float32
    )
    ridge = 1e-9 * held_out.diagonal(0, 1, 2).mean() * np.eye(held_out.shape[1])
    for _ in range(_STEPS):
        mixtures = np.einsum("c,fcij->fij", weights, components) + ridge
        products = np.array([inverse(each) for each in mixtures], np.float32)[:, None] @ every
        left, right = (
            x.swapaxes(0, 1).reshape(count + 1, -1) for x in (products, products.swapaxes(2, 3))
        )
        fisher = (left @ right.T).astype(float)
        # Components may be nearly alike, so each is also drawn a little toward its old weight.
        ties = _TIE * fisher.diagonal()[:-1] + 1e-30
        root = np.linalg.cholesky(fisher[:-1, :-1] + np.diag(ties))
        target = fisher[:-1, -1] + ties * weights / np.where(start > 0, start, 1)
        best = nnls(root.T, np.linalg.solve(root, target))[0] * start
        weights = best + _DAMPING * (weights - best)
    return weights


def weights_for(components: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Weight components, (k, n, n), for (n, n_samples), each scaled to the median one's size."""
    sizes = np.sum(samples**2, axis=0)
    if not median(sizes):
        return np.eye(len(components))[0]
    samples = samples * np.sqrt(median(sizes) / np.maximum(sizes, 1e-300) / len(sizes))
    return mixture_weights(components[None], (samples @ samples.T)[None])


def from_segments(bands: list[np.ndarray], fixed: list[np.ndarray]) -> list[np.ndarray]:
    """Estimate each band's covariance from its coefficients, shape (n_segments, n, k).

    It mixes the band's own sample covariance, its neighbours', that of all bands and the ``fixed``
    ones. The weights are cross-validated, so that weak directions are not too small.
    """
    n = len(fixed[0])
    scatters = np.array(
        [[_scatter(band[fold::_FOLDS]) for fold in range(_FOLDS)] for band in bands]
    )
    whole = scatters.mean(axis=1)
    training = (_FOLDS * whole[:, None] - scatters) / (_FOLDS - 1)
    sizes = np.einsum("bii->b", whole)
    counts = np.sqrt([band.shape[2] for band in bands]) / np.where(sizes > 0, sizes, np.inf)
    covariances = np.tile(np.eye(n), (len(bands), 1, 1))
    for number in np.flatnonzero(sizes):
        gaps = np.abs(np.arange(len(bands)) - number)
        shares = np.array([gaps == 0, (gaps == 1) * counts, (gaps > 0) * counts])
        folds = [[*np.tensordot(shares, training[:, fold], 1), *fixed] for fold in range(_FOLDS)]
        weights = mixture_weights(np.array(folds), scatters[number])
        covariances[number] = np.tensordot(weights, [*np.tensordot(shares, whole, 1), *fixed], 1)
    return list(covariances)


def _scatter(coefficients: np.ndarray) -> np.ndarray:
    """Return the mean outer product of (n_segments, n, k)."""
    samples = side_by_side(coefficients)
    return samples @ samples.T / max(samples.shape[1], 1)
