"""A first whitening of the channels, from the caller's covariance or from the sensor types."""

from __future__ import annotations

from dataclasses import dataclass

import mne
import numpy as np

from ...core.noise.rank import complement, descending_eigh, numerical_rank
from ..inputs.channels import Sensors, find_rows, listing
from ..inputs.recording import Recording
from ..notes import Notes
from ..space.leadfield import LeadField
from .ranks import ABRUPT, MAXWELL_SAMPLES, Rank, filled_rank, find_limit, type_scale

#: Directions with less than this share of the data's mean variance are empty in the data too.
EMPTY = 1e-6
#: The weight of the lead fields against the data when both choose the directions to keep: far
#: below any noise, and above the rounding error of single precision.
COMPLETION = 1e-9


@dataclass(frozen=True, eq=False)
class Prewhitener:
    """Coordinates in which the noise is roughly white.

    Attributes
    ----------
    matrix : ndarray, shape (rank, n_channels)
        It includes the projectors, and leaves out the directions that are empty.
    is_complete : bool
        Whether a covariance gave all of it, so that it is a whitener as it stands.
    """

    matrix: np.ndarray
    is_complete: bool


def prewhiten(
    recording: Recording,
    sensors: Sensors,
    lead: LeadField,
    noise_cov: np.ndarray | None,
    rank: Rank,
    info: mne.Info,
    notes: Notes,
) -> Prewhitener:
    """Treat MEG and EEG separately, as MNE does, each by its covariance if there is one.

    ``noise_cov`` comes from :func:`read_covariance`.
    """
    data = recording.samples
    if recording.excerpt[:, 0].size > data.shape[1]:  # it has the baseline too
        data = np.hstack(list(recording.excerpt))
    is_given = np.zeros(len(data), bool) if noise_cov is None else ~np.isnan(diagonal(noise_cov))
    blocks = []
    for kind, inside in sensors.groups().items():
        removed = _span(sensors.removed[inside])
        n_full = inside.sum() - removed.shape[1]
        types = np.unique(sensors.types[inside], return_inverse=True)[1]
        limit = find_limit(rank, kind, info, data[inside], types, n_full, notes)
        covariance = None
        if noise_cov is not None and is_given[inside].all():
            covariance = restricted(noise_cov, inside)
        if covariance is not None and covariance.ndim == 2:
            block = _from_covariance(covariance, data[inside], removed, types, limit, notes)
        else:
            gain = lead.background[inside]
            block = _from_channels(covariance, data[inside], removed, types, limit, gain)
        blocks.append(np.zeros((len(block), len(inside))))
        blocks[-1][:, inside] = block
    if not sum(map(len, blocks)):
        raise ValueError(
            f"Nothing is left of {listing(sensors.names)} after the projectors and the EEG "
            "reference. Use more channels or fewer projectors."
        )
    return Prewhitener(np.vstack(blocks), bool(is_given.all()))


def _from_covariance(
    covariance: np.ndarray,
    data: np.ndarray,
    removed: np.ndarray,
    types: np.ndarray,
    limit: int,
    notes: Notes,
) -> np.ndarray:
    """Whiten by a full covariance, in the directions that are not empty."""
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
        count, limit, matrix = filled, filled, matrix[:filled]
        notes.tell(f"The data fill only {filled} of the dimensions of noise_cov. Those are fitted.")
    if count < limit == n_full:
        # A covariance from too few samples is empty where the data are not: keep those directions.
        basis = _span(through(vectors[:, count:].T) * scale).T @ vectors[:, count:].T
        outside = np.mean((through(basis) @ data) ** 2)
        if outside > 100 * EMPTY * np.mean((data / scale[:, None]) ** 2):
            notes.warn(
                f"noise_cov has rank {count} where the data fill {n_full} dimensions, so the rest "
                "were given its median noise. It comes from too few samples or from data that "
                "were cleaned differently: recompute it, with method='shrunk'."
            )
            level = np.median(values[:count])
            matrix = np.vstack([matrix, through(basis) / np.sqrt(level)])
    return matrix


def _from_channels(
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
    return complement(empty).T @ projector if empty.size else projector


def read_covariance(noise_cov: mne.Covariance, sensors: Sensors) -> np.ndarray:
    """Return these channels' covariance, or its diagonal if that is all there is.

    Channels that it lacks have NaN.
    """
    rows = find_rows(sensors.names, noise_cov.ch_names)
    is_given = rows >= 0
    matrix = _read(noise_cov, rows[is_given], np.array(sensors.names)[is_given], allow_flat=True)
    if is_given.all():
        return matrix
    padded = np.full((len(rows),) * matrix.ndim, np.nan)
    padded[np.ix_(*[is_given] * matrix.ndim)] = matrix
    return padded


def _read(
    noise_cov: mne.Covariance, rows: np.ndarray, names: np.ndarray, *, allow_flat: bool = False
) -> np.ndarray:
    """Return the covariance of these rows, or its diagonal if that is all there is."""
    matrix = restricted(np.asarray(noise_cov.data, dtype=float), rows)
    variances = diagonal(matrix)
    broken = ~np.isfinite(variances) | (variances < 0 if allow_flat else variances <= 0)
    if broken.any() or not np.isfinite(matrix).all():
        raise ValueError(
            f"noise_cov has a zero, negative or NaN entry for {listing(names[broken]) or 'a pair'}"
            ". Add such channels to info['bads'], or recompute the covariance."
        )
    return variances if np.count_nonzero(matrix) == np.count_nonzero(variances) else matrix


def diagonal(covariance: np.ndarray) -> np.ndarray:
    """Return the variances of a covariance that is a matrix or only a diagonal."""
    return covariance if covariance.ndim == 1 else np.diag(covariance)


def restricted(covariance: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a copy of some channels of a covariance that is a matrix or only a diagonal."""
    return covariance[rows] if covariance.ndim == 1 else covariance[rows][:, rows]


def _span(columns: np.ndarray) -> np.ndarray:
    basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, strengths > 1e-3]
