"""A first whitening of the channels, from the caller's covariance or from the sensor types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import mne
import numpy as np

from ..core.noise.rank import complement, descending_eigh, numerical_rank
from ..core.noise.spatial import Layout
from .channels import Sensors, find_rows, listing
from .recording import Recording

Rank = str | Mapping[str, int] | None

#: A covariance's eigenvectors are checked against the data in bands of about this many.
BAND = 24
#: Directions with less than this share of the data's mean variance are empty in the data too.
EMPTY = 1e-6
#: The ratio of neighbouring eigenvalues of the data that only an emptied direction shows.
ABRUPT = 1e4


@dataclass(frozen=True, eq=False)
class Prewhitener:
    """Coordinates in which the noise is roughly white.

    Attributes
    ----------
    matrix : ndarray, shape (n, n_channels)
        It includes the projectors.
    layout : Layout
        Which coordinates share a variance, and which directions are empty.
    is_complete : bool
        Whether a covariance gave all of it, so that it is a whitener as it stands.
    """

    matrix: np.ndarray
    layout: Layout
    is_complete: bool


def prewhiten(
    recording: Recording,
    sensors: Sensors,
    noise_cov: np.ndarray | None,
    rank: Rank,
    info: mne.Info,
) -> Prewhitener:
    """Treat MEG and EEG separately, as MNE does, each by its covariance if there is one.

    ``noise_cov`` comes from :func:`read_covariance`.
    """
    data = recording.samples
    if recording.baseline is not None:
        data = np.hstack([data, recording.baseline.reshape(len(data), -1)])
    is_given = np.zeros(len(data), bool) if noise_cov is None else ~np.isnan(diagonal(noise_cov))
    blocks, is_asked = [], isinstance(rank, Mapping)
    for kind, inside in (("meg", sensors.types != "eeg"), ("eeg", sensors.types == "eeg")):
        if not inside.any():
            continue
        removed = _span(sensors.removed[inside])
        limit = _rank_limit(rank, kind, info, inside.sum() - removed.shape[1])
        types = np.unique(sensors.types[inside], return_inverse=True)[1]
        covariance = None
        if noise_cov is not None and is_given[inside].all():
            covariance = restricted(noise_cov, inside)
        if covariance is not None and covariance.ndim == 2:
            block = _from_covariance(covariance, data[inside], removed, types, limit)
        else:
            block = _from_channels(covariance, data[inside], removed, types, limit, is_asked)
        blocks.append((inside, *block))
    return _joined(blocks, sensors, is_complete=bool(is_given.all()))


def _from_covariance(
    covariance: np.ndarray, data: np.ndarray, removed: np.ndarray, types: np.ndarray, limit: int
) -> tuple[np.ndarray, Layout]:
    """Whiten by a full covariance, in the directions that are not empty."""
    scale = _type_scale(np.diag(covariance), types)

    def through(rows: np.ndarray) -> np.ndarray:
        """Make rows on the scaled and projected channels act on the channels themselves."""
        return rows / scale - (rows / scale) @ removed @ removed.T

    projected = covariance - covariance @ removed @ removed.T
    projected -= removed @ (removed.T @ projected)
    values, vectors = descending_eigh(projected / np.outer(scale, scale))
    n_full = len(data) - removed.shape[1]
    count = min(numerical_rank(values), limit)
    matrix = through(vectors[:, :count].T) / np.sqrt(values[:count, None])
    groups = np.arange(count) * max(count // BAND, 1) // max(count, 1)
    if count < limit == n_full:
        # A covariance from too few samples is empty where the data are not: keep those directions.
        basis = _span(through(vectors[:, count:].T) * scale).T @ vectors[:, count:].T
        outside = np.mean((through(basis) @ data) ** 2)
        if outside > 100 * EMPTY * np.mean((data / scale[:, None]) ** 2):
            level = np.median(values[:count])
            matrix = np.vstack([matrix, through(basis) / np.sqrt(level)])
            groups = np.concatenate([groups, np.full(len(basis), groups.max() + 1)])
    return matrix, Layout(groups, groups, np.empty((len(matrix), 0)), is_known=True)


def _from_channels(
    variances: np.ndarray | None,
    data: np.ndarray,
    removed: np.ndarray,
    types: np.ndarray,
    limit: int,
    is_asked: bool,
) -> tuple[np.ndarray, Layout]:
    """Scale each channel by a diagonal covariance, or each type by the data."""
    scale = _type_scale(np.mean(data**2, axis=1), types) if variances is None else variances**0.5
    projector = (np.eye(len(data)) - removed @ removed.T) / scale[:, None]
    empty = np.linalg.qr(removed * scale[:, None])[0]
    n_full = len(data) - removed.shape[1]
    if data.shape[1] > (limit if limit < n_full else len(data)):
        scaled = projector @ data
        values, vectors = descending_eigh(scaled @ scaled.T)
        count = numerical_rank(values)
        # Preprocessing of the channels ends the spectrum abruptly. A low-pass filter ends it
        # gradually and noise-free data end it early, and neither says where the sensors are blind.
        if limit // 2 < count < n_full and values[count - 1] > ABRUPT * values[count]:
            empty = vectors[:, min(count, limit) :]
        elif is_asked and limit < n_full:
            empty = vectors[:, limit:]
    return projector, Layout(np.arange(len(data)), types, empty, is_known=False)


def _joined(
    blocks: list[tuple[np.ndarray, np.ndarray, Layout]], sensors: Sensors, *, is_complete: bool
) -> Prewhitener:
    from scipy.linalg import block_diag

    matrices, groups, families = [], [], []
    for inside, matrix, layout in blocks:
        embedded = np.zeros((len(matrix), len(inside)))
        embedded[:, inside] = matrix
        start = sum(map(len, matrices))
        matrices.append(embedded)
        groups.append(layout.groups + start)
        families.append(layout.families + start)
    removed = block_diag(*(layout.removed for _, _, layout in blocks))
    joined = np.vstack(matrices)
    if len(joined) <= removed.shape[1]:
        raise ValueError(
            f"Nothing is left of {listing(sensors.names)} after the projectors and the EEG "
            "reference. Use more channels or fewer projectors."
        )
    return Prewhitener(
        joined,
        Layout(
            np.concatenate(groups),
            np.concatenate(families),
            removed,
            all(layout.is_known for _, _, layout in blocks),
        ),
        is_complete,
    )


def exact_whitener(prewhitener: Prewhitener) -> np.ndarray:
    """Return the whitener, shape (rank, n_channels), that takes a covariance at its word."""
    removed = prewhitener.layout.removed
    return complement(removed).T @ prewhitener.matrix if removed.size else prewhitener.matrix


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


def _rank_limit(rank: Rank, kind: str, info: mne.Info, n_full: int) -> int:
    """Return the most dimensions that MEG or EEG can have."""
    if isinstance(rank, Mapping):
        if not set(rank) <= {"meg", "mag", "grad", "eeg"} or min(rank.values(), default=1) < 1:
            raise ValueError(f"rank must map 'meg' and 'eeg' to positive numbers, not {rank!r}.")
        keys = ["eeg"] if kind == "eeg" else ["meg"] if "meg" in rank else ["mag", "grad"]
        if any(key in rank for key in keys):
            return min(sum(int(rank.get(key, 0)) for key in keys), n_full)
    elif rank == "full":
        return n_full
    elif rank not in (None, "info"):
        raise ValueError(f"rank must be None, 'info', 'full' or a dict, not {rank!r}.")
    for step in info["proc_history"] if kind == "meg" else []:
        if n_free := step.get("max_info", {}).get("sss_info", {}).get("nfree"):
            return min(int(n_free), n_full)
    return n_full


def _type_scale(variances: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Give each channel the median standard deviation of its type."""
    medians = np.array([np.median(variances[types == kind]) for kind in range(types.max() + 1)])
    return np.sqrt(np.where(medians > 0, medians, 1.0))[types]


def _span(columns: np.ndarray) -> np.ndarray:
    basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, strengths > 1e-3]
