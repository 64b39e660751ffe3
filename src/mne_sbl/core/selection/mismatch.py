"""Allow for the error of the forward model.

A source's field is wrong by a few percent, and that error follows the source's own time course.
So it adds noise to each temporal component in proportion to that component's energy, and to no
other. This caps the signal-to-noise ratio of strong components and leaves weak ones as they are.
"""

import numpy as np

#: The relative error of a lead field that comes from the head model and the coregistration.
HEAD_MODEL_ERROR = 0.1


def with_mismatch(signal: np.ndarray, n_effective: float, error: float) -> np.ndarray:
    """Rescale (n, r) components so that their noise, the forward's error included, has variance 1.

    The error, a share ``error`` of each field, spreads over ``n_effective`` directions.
    """
    return signal / np.sqrt(1 + error**2 * np.sum(signal**2, axis=0) / n_effective)
