"""A first whitening of one kind of sensor, in the directions that preprocessing has left."""

import numpy as np

from ..blas import median
from .rank import descending_eigh, numerical_rank, outside, span

#: Directions with less than this share of the data's mean variance are empty in the data too.
EMPTY = 1e-6
#: The weight of the lead fields against the data when both choose the directions to keep: far
#: below any noise, and above the rounding error of single precision.
COMPLETION = 1e-9
#: The ratio of neighbouring eigenvalues of the data that only an emptied direction shows.
ABRUPT = 1e4
#: The ranks that Maxwell filtering leaves, and the samples that are enough to show one.
MAXWELL_RANKS = range(40, 96)
MAXWELL_SAMPLES = 100
#: The directions after an abrupt end that must all be empty.
MAXWELL_MARGIN = 24


def from_covariance(
    covariance: np.ndarray,
    data: np.ndarray,
    removed: np.ndarray,
    types: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, int, bool]:
    """Whiten by a full covariance, in the directions that are not empty.

    Also return how many of the rows are the covariance's own, and whether the data cut them short.
    """
    scale = type_scale(np.diag(covariance), types)

    def through(rows: np.ndarray) -> np.ndarray:
        """Make rows on the scaled and projected channels act on the channels themselves."""
        return rows / scale - (rows / scale) @ removed @ removed.T

    projected = covariance - covariance @ removed @ removed.T
    projected -= removed @ (removed.T @ projected)
    values, vectors = descending_eigh(projected / np.outer(scale, scale))
    n_full = len(data) - removed.shape[1]
    count = min(numerical_rank(values), limit)
    matrix = through(vectors[:, :count].T) / np.sqrt(values[:count, None])
    if count == n_full > MAXWELL_SAMPLES and (filled := filled_rank(matrix, data)):
        return matrix[:filled], filled, True
    if count < limit == n_full:
        # A covariance from too few samples is empty where the data are not: keep those directions.
        basis = span(through(vectors[:, count:].T) * scale).T @ vectors[:, count:].T
        shown = np.mean((through(basis) @ data) ** 2)
        if shown > 100 * EMPTY * np.mean((data / scale[:, None]) ** 2):
            level = np.median(values[:count])
            matrix = np.vstack([matrix, through(basis) / np.sqrt(level)])
    return matrix, count, False


def from_channels(
    variances: np.ndarray | None,
    data: np.ndarray,
    removed: np.ndarray,
    types: np.ndarray,
    limit: int,
    gain: np.ndarray,
) -> np.ndarray:
    """Scale each channel by a diagonal covariance, or each type by the data."""
    scale = type_scale(np.mean(data**2, axis=1), types) if variances is None else variances**0.5
    projector = (np.eye(len(data)) - removed @ removed.T) / scale[:, None]
    empty = np.linalg.qr(removed * scale[:, None])[0]
    n_full = len(data) - removed.shape[1]
    if limit < n_full or data.shape[1] > len(data):
        scaled = projector @ data
        scatter = scaled @ scaled.T
        values, vectors = descending_eigh(scatter)
        count = numerical_rank(values)
        # Preprocessing of the channels ends the spectrum abruptly. A low-pass filter ends it
        # gradually and noise-free data end it early, and neither says where the sensors are blind.
        most = min(n_full, data.shape[1] - 1)
        if limit // 2 < count < most and values[count - 1] > ABRUPT * values[count]:
            empty = vectors[:, min(count, limit) :]
        elif limit < n_full:
            # The data do not fill a known rank. The directions that sources reach best complete it.
            fields = projector @ gain
            fields *= np.sqrt(COMPLETION * values[0] or 1.0) / np.linalg.norm(fields)
            empty = descending_eigh(scatter + fields @ fields.T)[1][:, limit:]
    return outside(empty, projector)


def unrecorded_rank(data: np.ndarray, types: np.ndarray) -> int | None:
    """Find the rank of MEG data that have lost the record of their Maxwell filtering."""
    if min(data.shape) < MAXWELL_SAMPLES:
        return None
    scaled = data / type_scale(np.mean(data**2, axis=1), types)[:, None]
    some = scaled[:, np.linspace(0, data.shape[1] - 1, MAXWELL_SAMPLES).astype(int)]
    values = np.linalg.eigvalsh(some.T @ some)[::-1]
    count = numerical_rank(values)
    if count not in MAXWELL_RANKS or values[count - 1] <= ABRUPT * abs(values[count]):
        return None
    # An interpolated stretch of time lowers the rank of a few samples too, but not that of all.
    values = np.linalg.eigvalsh(scaled @ scaled.T)[::-1]
    return count if values[count - 1] > ABRUPT * abs(values[count]) else None


def filled_rank(whitener: np.ndarray, data: np.ndarray) -> int | None:
    """Find where Maxwell-filtered data end in a covariance that regularizing made full again."""
    power = np.mean((whitener @ data[:, :: max(data.shape[1] // 16, 1)]) ** 2, axis=1)
    ends = (n for n in MAXWELL_RANKS if power[n - 1] > ABRUPT * power[n : n + MAXWELL_MARGIN].max())
    return next(ends, None)


def type_scale(variances: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Give each channel the median standard deviation of its type."""
    medians = np.array([median(variances[types == kind]) for kind in range(types.max() + 1)])
    return np.sqrt(np.where(medians > 0, medians, 1.0))[types]
