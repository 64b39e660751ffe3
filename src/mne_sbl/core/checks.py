"""Checks of the caller's numbers, with the limits on size."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

#: Rows of the gain. Kernel regression, the largest use, needs 20 GB for its gain at this size.
MAX_ROWS = 1_000_000
#: Entries of the gain or of the data: 16 GB in float64, 20 times a whole-brain gain at 80,000
#: locations and 400 channels.
MAX_ENTRIES = 2_000_000_000
#: The largest magnitude in the gain and in the data lies between this and its inverse, so that
#: the curvature of the cost, an eighth power of such scales at worst, stays finite.
MAX_SCALE = 1e30


def positive_integer(name: str, value: object) -> int:
    """Return ``value`` as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def non_negative_number(name: str, value: object) -> float:
    """Return ``value`` as a float, or refuse it."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be one finite number, zero or more, not {value!r}.")
    return float(value)


def positive_number(name: str, value: object) -> float:
    """Return ``value`` as a float, or refuse it."""
    if not (number := non_negative_number(name, value)):
        raise ValueError(f"{name} must be above zero.")
    return number


def check_unmasked(name: str, array: object) -> None:
    """Refuse masked entries, whose hidden values a conversion to a plain array would use."""
    parts = array if isinstance(array, list | tuple) else [array]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise ValueError(
            f"{name} has masked entries, and missing values are not supported. Leave out their "
            "rows or columns, or choose their values with .filled(value)."
        )


def real_array(name: str, array: object, dimensions: tuple[int, ...]) -> np.ndarray:
    """Return a float32 or float64 array of allowed size, with no copy if it already is one."""
    if sparse.issparse(array):
        raise TypeError(f"{name} must be a dense array. Convert it with .toarray().")
    check_unmasked(name, array)
    array = np.asarray(array)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, not of {array.dtype}.")
    if array.ndim not in dimensions or not array.size:
        wanted = " or ".join(map(str, dimensions))
        raise ValueError(f"{name} must be non-empty with {wanted} axes, not shaped {array.shape}.")
    if len(array) > MAX_ROWS or array.size > MAX_ENTRIES:
        raise ValueError(
            f"{name} has shape {array.shape}, above the limit of {MAX_ROWS:,} rows and "
            f"{MAX_ENTRIES:,} entries. Use a coarser grid, or fewer rows or samples."
        )
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def finite_array(name: str, array: object, dimensions: tuple[int, ...]) -> np.ndarray:
    """Return a :func:`real_array` whose values pass :func:`check_scale`."""
    check_scale(name, array := real_array(name, array, dimensions))
    return array


def check_scale(name: str, array: ArrayLike) -> None:
    """Refuse an array whose largest magnitude is not finite, or too extreme to compute with."""
    largest = float(np.maximum(np.max(array), -np.min(array)))
    if not np.isfinite(largest):
        raise ValueError(f"{name} holds NaN or infinity. Remove or replace those values.")
    if largest and not 1 / MAX_SCALE <= largest <= MAX_SCALE:
        raise ValueError(
            f"The scale of {name} is {largest:.3g}, outside the limits of {1 / MAX_SCALE:g} to "
            f"{MAX_SCALE:g}. Change its units."
        )
