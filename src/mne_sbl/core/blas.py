"""Dense linear algebra through SciPy's BLAS alone.

NumPy and SciPy each ship a BLAS with its own threads, and a loop that alternates between them makes
the two pools fight for the cores. Only SciPy has triangular solves, so products go there too.
"""

import numpy as np
from scipy.linalg import blas, lapack


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``left @ right`` in Fortran order, for matrices of one dtype in either order."""
    if not (left.size and right.size):
        return np.zeros((left.shape[0], right.shape[1]), left.dtype, order="F")
    gemm = blas.sgemm if left.dtype == np.float32 else blas.dgemm
    flip_left, flip_right = not left.flags.f_contiguous, not right.flags.f_contiguous
    return gemm(
        1.0,
        left.T if flip_left else left,
        right.T if flip_right else right,
        trans_a=flip_left,
        trans_b=flip_right,
    )


def lower_gram(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangle of ``matrix.T @ matrix``, with zeros above it."""
    if not matrix.size:
        return np.zeros((matrix.shape[1],) * 2, order="F")
    if matrix.flags.f_contiguous:
        return blas.dsyrk(1.0, matrix, trans=1, lower=1)
    return blas.dsyrk(1.0, matrix.T, lower=1)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor, from and over the lower triangle of ``matrix``."""
    if not matrix.size:
        return matrix
    factor, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


def solve_lower(factor: np.ndarray, right: np.ndarray, *, transpose: bool = False) -> np.ndarray:
    """Return ``inv(factor) @ right``, or ``inv(factor).T @ right``, for a lower triangle."""
    if not right.size:
        return np.zeros(right.shape)
    return blas.dtrsm(1.0, factor, right, lower=1, trans_a=transpose)


def add_to_diagonal(matrix: np.ndarray, values: float | np.ndarray) -> np.ndarray:
    """Add ``values`` to the diagonal in place, and return the matrix."""
    np.einsum("ii->i", matrix)[:] += values
    return matrix


def column_power(matrix: np.ndarray) -> np.ndarray:
    """Return the squared norm of each column."""
    return np.einsum("ij,ij->j", matrix, matrix)


def submatrix(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a copy of the chosen rows and columns of a square matrix, in Fortran order."""
    return matrix.T.take(indices, axis=0).take(indices, axis=1).T
