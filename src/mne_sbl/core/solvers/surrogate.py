"""The scalar problem that EM and the convex bound solve for each component."""

from collections.abc import Callable

import numpy as np

from ..hyperpriors import Hyperprior
from ..hyperpriors.penalties import PowerPenalty

#: The search for a minimum looks this far, in log γ. A further one is reached over several steps.
REACH = 2.0 ** np.arange(-6, 4, 3)
#: False position gains digits faster than linearly, so this many steps leave only rounding error.
ROOT_STEPS = 12


def minimize_surrogate(
    hyperprior: Hyperprior,
    gamma: np.ndarray,
    *,
    inverse: np.ndarray,
    linear: np.ndarray | float = 0.0,
    log: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Descend from ``gamma`` on inverse/γ + linear × γ + log × log γ + f(γ).

    A concave f that has no closed form here is replaced by its tangent, which bounds it.
    """
    if isinstance(hyperprior, PowerPenalty) and hyperprior.r == 1:
        inverse, log = inverse + hyperprior.b, log + hyperprior.a
        linear = linear + hyperprior.c / hyperprior.unit
    elif hyperprior.concave:
        linear = linear + hyperprior.slope(gamma)
    else:
        return _downhill_root(
            lambda point: log + point * (linear + hyperprior.slope(point)) - inverse / point, gamma
        )
    root = np.sqrt(log**2 + 4 * linear * inverse)
    with np.errstate(divide="ignore", invalid="ignore"):
        best = np.where(log >= 0, 2 * inverse / (log + root), (root - log) / (2 * linear))
    return np.where(np.isnan(best), 0.0, best)


def _downhill_root(gradient: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """Return the first zero of a gradient in log γ that lies downhill, by the Illinois method."""
    near, near_value = np.zeros_like(start), gradient(start)
    direction = -np.sign(near_value)
    far, far_value = near, near_value
    for reach in REACH:
        if not (open_ended := far_value * direction < 0).any():
            break
        near, near_value = np.where(open_ended, (far, far_value), (near, near_value))
        far = np.where(open_ended, direction * reach, far)
        far_value = gradient(start * np.exp(far))
    for _ in range(ROOT_STEPS):
        bracketed = near_value * far_value < 0
        step = (near - far) * far_value / np.where(bracketed, far_value - near_value, np.inf)
        far, previous, previous_value = far + step, far, far_value
        if np.abs(step).max(initial=0) < 1e-14:
            break
        far_value = gradient(start * np.exp(far))
        crossed = far_value * previous_value < 0
        near, near_value = np.where(crossed, (previous, previous_value), (near, near_value / 2))
    return start * np.exp(far)
