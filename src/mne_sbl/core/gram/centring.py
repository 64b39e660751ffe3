"""Take a free intercept out of a linear model."""

import numpy as np

from ..blas import column_power

#: A column whose spread is below this share of its mean is constant but for rounding error.
CONSTANT = 1e-12


def centre(matrix: np.ndarray, *, overwrite: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns less their means, in float64 and Fortran order, and the means.

    Constant columns become exactly zero: a model with no scale would fit their rounding error.
    """
    means = np.einsum("ij->j", matrix, dtype=np.float64) / len(matrix)
    in_place = overwrite and matrix.flags.f_contiguous
    centred = np.subtract(matrix, means, order="F", out=matrix if in_place else None)
    rounding = (CONSTANT * means) ** 2
    suspects = np.flatnonzero(centred[0] ** 2 <= len(matrix) * rounding)
    spread = column_power(centred[:, suspects]) / len(matrix)
    centred[:, suspects[spread <= rounding[suspects]]] = 0
    return centred, means


def contrasts(centred: np.ndarray) -> np.ndarray:
    """Return centred columns in an orthonormal basis of the vectors that sum to zero.

    One row goes, so that the evidence counts the intercept's degree of freedom. The basis is that
    of the reflection that takes the constant vector to the first axis.
    """
    return centred[1:] - centred[0] / (np.sqrt(len(centred)) + 1)
