"""Small steps of dense linear algebra, without the checks that would cost more than they do."""

import numpy as np
from scipy.linalg import blas, lapack

#: A column whose spread is below this share of its mean is constant but for rounding error.
CONSTANT = 1e-12
#: Reflections applied at a time: LAPACK's usual block.
QR_BLOCK = 32


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of a symmetric matrix, which may be overwritten."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1) if matrix.size else (matrix, 0)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


def pivoted_root(matrix: np.ndarray) -> np.ndarray:
    """Return R with RRᵀ a semidefinite matrix, in as few columns as its rank, the strong first."""
    triangle, pivots, rank, _ = lapack.get_lapack_funcs("pstrf", [matrix])(matrix, lower=1)
    return np.tril(triangle[:, :rank])[np.argsort(pivots)]


def solve_lower(factor: np.ndarray, right: np.ndarray, *, transpose: bool = False) -> np.ndarray:
    """Return ``inv(factor) @ right``, or ``inv(factor).T @ right``, for a lower triangle."""
    if not right.size:
        return np.zeros(right.shape)
    return blas.dtrsm(1.0, factor, right.T, side=1, lower=1, trans_a=not transpose).T


def times_lower(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``factor @ right`` for a lower triangle, at half the cost of a full product."""
    return blas.dtrmm(1.0, factor, right.T, side=1, lower=1, trans_a=1).T


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangle W with WᵀW the inverse of a matrix, which may be overwritten."""
    return lapack.dtrtri(cholesky(matrix), lower=1, overwrite_c=1)[0]


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix."""
    root = inverse_root(matrix.copy())
    return root.T @ root


def median(values: np.ndarray) -> np.ndarray:
    """Return the median along the first axis. Sorting is several times faster than NumPy's way."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def add_to_diagonal(matrix: np.ndarray, values: float | np.ndarray) -> np.ndarray:
    """Add ``values`` to the diagonal in place, and return the matrix."""
    matrix.flat[:: len(matrix) + 1] += values
    return matrix


def column_power(matrix: np.ndarray) -> np.ndarray:
    """Return the squared norm of each column."""
    return np.einsum("ij,ij->j", matrix, matrix)


def submatrix(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a copy of the chosen rows and columns of a square matrix, in Fortran order."""
    return matrix.T.take(indices, axis=0).take(indices, axis=1).T


def centre(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns less their means, in float64 and Fortran order, and the means.

    Constant columns become exactly zero: a model with no scale would fit their rounding error.
    """
    means = matrix.mean(axis=0, dtype=np.float64)
    centred = np.subtract(matrix, means, order="F")
    centred[:, column_power(centred) <= len(matrix) * (CONSTANT * means) ** 2] = 0
    return centred, means
