"""The small quadratic programme inside a projected Newton step."""

import numpy as np
from scipy.linalg import blas, lapack

from ..blas import lower_gram, submatrix

#: Block pivoting ends within a few exchanges or cycles. A larger diagonal cures cycling.
MAX_EXCHANGES = 12
#: A multiplier above minus this share of the largest gradient counts as zero.
SLACK = 1e-9
#: Pivoted Cholesky stops at this pivot, and leaves the rest to an eigendecomposition.
SMALL_PIVOT = 0.1
#: Negative curvature is replaced by this share of its size, so that the step along it is long.
FLIP = 0.3


def make_convex(hessian: np.ndarray) -> np.ndarray:
    """Turn the negative curvature of a symmetric matrix positive, changing few rows, in place.

    Only the lower triangle is used, and the diagonal should be of order one.
    """
    if not lapack.dpotrf(hessian, lower=1, clean=0)[1]:
        return hessian
    factor, pivots, rank, _ = lapack.dpstrf(hessian, tol=SMALL_PIVOT, lower=1)
    order = np.argsort(pivots[rank:])
    rest = pivots[rank:][order] - 1
    schur = submatrix(hessian, rest) - lower_gram(factor[rank:, :rank][order].T)
    values, vectors, _ = lapack.dsyevd(schur, lower=1)
    lift = vectors * np.sqrt((1 + FLIP) * np.maximum(-values, 0))
    hessian[np.ix_(rest, rest)] += lower_gram(lift.T)
    return hessian


def bounded_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Minimise ½dᵀHd + gᵀd subject to point + d ≥ 0.

    Only the lower triangle of H is read. Raises ``LinAlgError`` if it is too near
    singular.
    """
    slack = SLACK * np.abs(gradient).max()
    free = (point > 0) | (gradient < 0)
    for _ in range(MAX_EXCHANGES):
        step, multiplier = _on_face(hessian, gradient, point, free)
        wrong = np.where(free, point + step < 0, multiplier < -slack)
        if not wrong.any():
            return step
        free ^= wrong
    raise np.linalg.LinAlgError("Block pivoting cycles.")


def _on_face(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best step that zeroes all but the free variables, and the gradient there."""
    step = np.where(free, 0.0, -point)
    index = np.flatnonzero(free)
    if len(index):
        pull = blas.dsymv(-1.0, hessian, step, -1.0, gradient, lower=1)[index]
        face = submatrix(hessian, index)
        _, step[index], failed = lapack.dposv(face, pull, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    return step, blas.dsymv(1.0, hessian, step, 1.0, gradient, lower=1)
