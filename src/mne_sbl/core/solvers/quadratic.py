"""The small quadratic programme inside a projected Newton step."""

import numpy as np
from scipy.linalg import blas, lapack

#: Block pivoting ends within a few exchanges or cycles. After this many, a slower method that
#: cannot cycle takes over.
MAX_EXCHANGES = 12
#: A multiplier above minus this share of the largest gradient counts as zero.
SLACK = 1e-9


def bounded_step(hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Minimise ½dᵀHd + gᵀd subject to point + d ≥ 0.

    Only the lower triangle of H is read. Raises ``LinAlgError`` if it is not positive
    definite on a face that the search visits.
    """
    slack = SLACK * np.abs(gradient).max()
    free = (point > 0) | (gradient < 0)
    for _ in range(MAX_EXCHANGES):
        step, multiplier = _on_face(hessian, gradient, point, free)
        wrong = np.where(free, point + step < 0, multiplier < -slack)
        if not wrong.any():
            return step
        free ^= wrong
    return _descend(hessian, gradient, point, slack)


def _on_face(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best step that takes all but the free variables to zero, and the gradient there."""
    step = np.where(free, 0.0, -point)
    index = np.flatnonzero(free)
    if len(index):
        pull = blas.dsymv(-1.0, hessian, step, -1.0, gradient, lower=1)[index]
        face = hessian.T.take(index, axis=0).take(index, axis=1).T
        _, step[index], failed = lapack.dposv(face, pull, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    return step, blas.dsymv(1.0, hessian, step, 1.0, gradient, lower=1)


def _descend(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, slack: float
) -> np.ndarray:
    """Go from face to face, always feasible and always downhill."""
    free = point > 0
    step = np.zeros_like(point)
    for _ in range(3 * len(point)):
        target, multiplier = _on_face(hessian, gradient, point, free)
        blocked = np.flatnonzero(point + target < 0)
        if len(blocked):
            room = (point + step)[blocked] / (step - target)[blocked]
            step = np.maximum(step + room.min() * (target - step), -point)
            first = blocked[room.argmin()]
            step[first], free[first] = -point[first], False
            continue
        step = target
        multiplier[free] = 0
        if multiplier.min() >= -slack:
            break
        free[multiplier.argmin()] = True
    return step
