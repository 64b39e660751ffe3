"""What the estimators ask of their data, beyond scikit-learn's checks."""

from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ..core.checks import check_unmasked

#: With fewer distinct samples than this, repeats are the levels of a design and not copies.
MIN_DISTINCT = 20
#: Targets are continuous if this share of the distinct samples have a value of their own.
CONTINUOUS = 0.9


def validated(estimator: BaseEstimator, *arrays: ArrayLike, **checks: int) -> np.ndarray:
    """Check X, or X and y, as scikit-learn does, which would drop a mask. X becomes float64.

    For X and y, the answer unpacks into the two.
    """
    for name, array in zip("Xy", arrays, strict=False):
        check_unmasked(name, array)
    return validate_data(estimator, *arrays, dtype=np.float64, **checks)


def original_rows(X: np.ndarray, y: np.ndarray) -> np.ndarray | slice:
    """Index the samples that are not copies of earlier ones, as a bootstrap makes them.

    A copy repeats its noise too. Counted as a new sample, it suggests that there is no noise, and
    the fit then interpolates. Discrete data repeat by chance, and are all kept: they show it by
    having tied targets, and equal features with different targets.
    """
    _, targets, counts = np.unique(y, axis=0, return_inverse=True, return_counts=True)
    targets = targets.ravel()
    if counts.max() == 1:
        return slice(None)
    seen: dict[bytes, int] = {}
    features = np.array([seen.setdefault(sha256(row.tobytes()).digest(), len(seen)) for row in X])
    firsts = np.unique(features * len(counts) + targets, return_index=True)[1]
    is_chance = len(seen) < len(firsts) and len(counts) < CONTINUOUS * len(firsts)
    if is_chance or not MIN_DISTINCT <= len(firsts) < len(X):
        return slice(None)
    return np.sort(firsts)
