"""A first whitening of the channels, from the caller's covariance or from the sensor types."""

from dataclasses import dataclass

import mne
import numpy as np

from ...core.noise.rank import span
from ...core.noise.whitening import from_channels, from_covariance
from ..inputs.channels import Sensors, find_rows, listing
from ..inputs.recording import Recording
from ..notes import Notes
from ..space.leadfield import LeadField
from .ranks import Rank, find_limit


@dataclass(frozen=True, eq=False)
class Prewhitener:
    """Coordinates in which the noise is roughly white."""

    #: Shape (rank, n_channels): it includes the projectors, and leaves out the directions that are
    #: empty.
    matrix: np.ndarray
    #: Whether a covariance gave all of it, so that it is a whitener as it stands.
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
        removed = span(sensors.removed[inside])
        n_full = inside.sum() - removed.shape[1]
        types = np.unique(sensors.types[inside], return_inverse=True)[1]
        limit = find_limit(rank, kind, info, data[inside], types, n_full, notes)
        covariance = None
        if noise_cov is not None and is_given[inside].all():
            covariance = restricted(noise_cov, inside)
        if covariance is not None and covariance.ndim == 2:
            block, count, is_cut = from_covariance(covariance, data[inside], removed, types, limit)
            _report(count, len(block), is_cut, notes)
        else:
            gain = lead.background[inside]
            block = from_channels(covariance, data[inside], removed, types, limit, gain)
        blocks.append(np.zeros((len(block), len(inside))))
        blocks[-1][:, inside] = block
    if not sum(map(len, blocks)):
        raise ValueError(
            f"Nothing is left of {listing(sensors.names)} after the projectors and the EEG "
            "reference. Use more channels or fewer projectors."
        )
    return Prewhitener(np.vstack(blocks), bool(is_given.all()))


def _report(count: int, n_rows: int, is_cut: bool, notes: Notes) -> None:
    """Say where the data and their covariance differ in rank."""
    if is_cut:
        notes.tell(f"The data fill only {count} of the dimensions of noise_cov. Those are fitted.")
    if count < n_rows:
        notes.warn(
            f"noise_cov has rank {count} where the data fill {n_rows} dimensions, so the rest "
            "were given its median noise. It comes from too few samples or from data that "
            "were cleaned differently: recompute it, with method='shrunk'."
        )


def read_covariance(noise_cov: mne.Covariance, sensors: Sensors) -> np.ndarray:
    """Return these channels' covariance, or its diagonal if that is all there is.

    Channels that it lacks have NaN.
    """
    rows = find_rows(sensors.names, noise_cov.ch_names)
    is_given = rows >= 0
    matrix = restricted(np.asarray(noise_cov.data, dtype=float), rows[is_given])
    variances = diagonal(matrix)
    broken = ~np.isfinite(variances) | (variances < 0)
    if broken.any() or not np.isfinite(matrix).all():
        names = listing(np.array(sensors.names)[is_given][broken]) or "a pair"
        raise ValueError(
            f"noise_cov has a zero, negative or NaN entry for {names}. Add such channels to "
            "info['bads'], or recompute the covariance."
        )
    if np.count_nonzero(matrix) == np.count_nonzero(variances):
        matrix = variances
    if is_given.all():
        return matrix
    padded = np.full((len(rows),) * matrix.ndim, np.nan)
    padded[np.ix_(*[is_given] * matrix.ndim)] = matrix
    return padded


def diagonal(covariance: np.ndarray) -> np.ndarray:
    """Return the variances of a covariance that is a matrix or only a diagonal."""
    return covariance if covariance.ndim == 1 else np.diag(covariance)


def restricted(covariance: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a copy of some channels of a covariance that is a matrix or only a diagonal."""
    return covariance[rows] if covariance.ndim == 1 else covariance[rows][:, rows]
