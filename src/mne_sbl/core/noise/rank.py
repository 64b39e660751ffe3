"""Find the directions that preprocessing has emptied."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ..blas import QR_BLOCK

#: Rounding to single precision leaves null eigenvalues near 1e-8 of the largest. Real noise spans
#: less than 1e6, so a gap that ends below this share marks the null space.
NULL_CEILING = 1e-6
#: The least ratio of neighbouring eigenvalues that counts as a gap. Noise never shows one as wide.
GAP = 100.0
#: Below this share of the largest, an eigenvalue is rounding error in double precision.
ROUNDING = 1e-13


def numerical_rank(eigenvalues: np.ndarray) -> int:
    """Count the eigenvalues of a covariance, largest first, that are above its null space."""
    if not eigenvalues.size or eigenvalues[0] <= 0:
        return 0
    rounding = max(ROUNDING * eigenvalues[0], -4 * eigenvalues[-1])
    values = np.maximum(eigenvalues, rounding)
    is_gap = (values[:-1] > GAP * values[1:]) & (values[1:] < NULL_CEILING * values[0])
    return int(is_gap.argmax()) + 1 if is_gap.any() else int(np.sum(eigenvalues > rounding))


def descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of a symmetric matrix, largest first."""
    is_single = matrix.dtype == np.float32  # which NumPy would solve in double precision
    values, vectors = linalg.eigh(matrix, driver="evd") if is_single else np.linalg.eigh(matrix)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def reflected(directions: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return QᵀM for an orthogonal Q whose first columns span the independent ``directions``."""
    if not directions.size:
        return matrix
    reflectors, blocks, _ = lapack.dgeqrt(min(QR_BLOCK, *directions.shape), directions)
    return lapack.dgemqrt(reflectors, blocks, matrix.T, side="R")[0].T


def outside(directions: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return a matrix's columns in an orthonormal basis of what the ``directions`` do not span."""
    return reflected(directions, matrix)[directions.shape[1] :]


def complement(directions: np.ndarray) -> np.ndarray:
    """Return that basis, in columns."""
    n, count = directions.shape
    if not count:
        return np.eye(n)
    reflectors, blocks, _ = lapack.dgeqrt(min(QR_BLOCK, count), directions)
    return lapack.dgemqrt(reflectors, blocks, np.eye(n, n - count, -count))[0]


def span(columns: np.ndarray, cut: float = 1e-3) -> np.ndarray:
    """Return an orthonormal basis of what columns of about unit norm span, above this strength."""
    basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, strengths > cut * strengths.max(initial=1)]


def column_space(matrix: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of a matrix's columns, less what is rounding error."""
    triangle, order = linalg.qr(matrix.T, mode="r", pivoting=True, check_finite=False)
    sizes = np.abs(triangle.diagonal())
    return np.linalg.qr(triangle[: np.sum(sizes > ROUNDING * sizes[0]), order.argsort()].T)[0]


def principal_fields(gain: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the orthonormal fields that hold ``share`` of a gain's power, and their powers."""
    is_tall = gain.shape[1] < len(gain)
    powers, mixtures = descending_eigh(gain.T @ gain if is_tall else gain @ gain.T)
    count = int(np.searchsorted(np.cumsum(powers), share * powers.sum())) + 1
    powers, mixtures = powers[:count], mixtures[:, :count]
    return (gain @ mixtures / np.sqrt(powers) if is_tall else mixtures), powers
