"""The Fourier coefficients of one state of the brain, in pieces as in Welch's method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.fft import rfft

#: A Hann window spreads a sinusoid over this many bins on each side.
GUARD_BINS = 2
#: Pieces that are filtered at a time: few enough to stay in the processor's cache.
_CHUNK = 8


@dataclass(frozen=True, eq=False)
class Spectra:
    """Real and imaginary parts, (n_pieces, k, n), whose outer products sum to each covariance.

    ``unit`` is the trial or the stretch that each piece is from, in order from 0. ``dof`` is the
    number of independent samples that stationary Gaussian data would have in each band.
    """

    bands: list[np.ndarray]
    unit: np.ndarray
    dof: np.ndarray

    @classmethod
    def of(cls, units: Iterable[np.ndarray], length: int, bins: Sequence[np.ndarray]) -> "Spectra":
        """Transform each of ``units``, shape (n, n_times), and keep each band's ``bins``."""
        bands: list[list[np.ndarray]] = [[] for _ in bins]
        counts, duration = [], 0.0
        for data in units:
            coefficients = piece_coefficients(data, length)
            counts.append(len(coefficients))
            duration += data.shape[1] / length
            for band, kept in zip(bands, bins, strict=True):
                values = coefficients[:, :, kept].transpose(0, 2, 1)
                band.append(np.concatenate([values.real, values.imag], axis=1, dtype=np.float32))
        dof = 2 * duration * np.array([len(kept) for kept in bins])
        unit = np.repeat(np.arange(len(counts)), counts)
        return cls([np.concatenate(band) for band in bands], unit, dof)

    @classmethod
    def from_covariances(cls, covariances: Sequence[np.ndarray], dof: np.ndarray) -> "Spectra":
        """Make one piece that has these covariances."""
        parts = map(np.linalg.eigh, covariances)
        bands = [(axes * np.sqrt(powers.clip(0))).T[None] for powers, axes in parts]
        return cls(bands, np.zeros(1, int), dof)

    @property
    def n_units(self) -> int:
        """The number of trials or stretches."""
        return int(self.unit[-1]) + 1

    @property
    def sizes(self) -> np.ndarray:
        """The total power of each piece, (n_bands, n_pieces)."""
        return np.array([np.einsum("pkn,pkn->p", band, band) for band in self.bands])

    def mixed(self, matrix: np.ndarray) -> "Spectra":
        """Return the spectra of ``matrix @ data``."""
        matrix = matrix.T.astype(self.bands[0].dtype)
        return replace(self, bands=[np.tensordot(band, matrix, 1) for band in self.bands])

    def covariances(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each band's covariance, with these weights, (n_bands, n_pieces), on the pieces."""
        weights = np.ones((len(self.bands), len(self.unit))) if weights is None else weights
        covariances = []
        for band, own in zip(self.bands, weights, strict=True):
            scaled = band * np.sqrt(own / own.sum()).astype(band.dtype)[:, None, None]
            covariances.append(np.tensordot(scaled, scaled, ((0, 1), (0, 1))))
        return np.array(covariances, dtype=float)

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """Average (n_pieces, k) over the pieces of each unit."""
        starts = np.searchsorted(self.unit, np.arange(self.n_units))
        counts = np.bincount(self.unit).astype(values.dtype)
        return np.add.reduceat(values, starts) / counts[:, None]


def filtered_powers(
    pieces: np.ndarray, filters: np.ndarray, directions: np.ndarray | None = None
) -> np.ndarray:
    """Return each piece's power through filters, (k, n_axes, n), as (n_pieces, n_directions × k).

    ``directions`` combine the axes. By default they are the axes themselves.
    """
    count, n_axes, n = filters.shape
    rows, moments = filters.transpose(2, 1, 0).reshape(n, -1).astype(pieces.dtype), []
    first, second = np.diag_indices(n_axes) if directions is None else np.triu_indices(n_axes)
    for chunk in np.split(pieces, range(_CHUNK, len(pieces), _CHUNK)):
        seen = (chunk.reshape(-1, n) @ rows).reshape(len(chunk), -1, n_axes, count)
        pairs = zip(first, second, strict=True)
        moments.append([np.einsum("pkf,pkf->pf", seen[:, :, a], seen[:, :, b]) for a, b in pairs])
    powers = np.hstack(moments).transpose(1, 0, 2)
    if directions is not None:
        weights = directions[:, first] * directions[:, second] * (1 + (first != second))
        powers = weights.astype(pieces.dtype) @ powers
    return np.abs(powers.reshape(len(pieces), -1)) + 1e-30


def piece_coefficients(data: np.ndarray, length: int, count: int | None = None) -> np.ndarray:
    """Return the spectra of ``count`` tapered pieces, shape (count, ..., n_bins).

    By default they overlap by about half. The squares of a piece's coefficients add up to its
    variance, less its linear trend.
    """
    count = count or max(round(2 * data.shape[-1] / length) - 1, 1)
    starts = np.linspace(0, data.shape[-1] - length, count).astype(int)
    pieces = np.stack([data[..., start : start + length] for start in starts])
    trend, taper = _trend_and_taper(length)
    rows = pieces.reshape(-1, length)
    rows -= rows @ trend @ trend.T
    return np.asarray(rfft(pieces * taper))


@cache
def _trend_and_taper(length: int) -> tuple[np.ndarray, np.ndarray]:
    taper = np.hanning(length + 1)[:-1]
    trend = np.linalg.qr(np.vander(np.arange(length), 2))[0]
    return trend, taper * np.sqrt(2 / length) / np.linalg.norm(taper)


def flank_bins(bins: np.ndarray) -> np.ndarray:
    """Return as many bins as a band has, or one more, half from below it and half from above."""
    steps = GUARD_BINS + np.arange((len(bins) + 1) // 2)
    return np.concatenate([bins[0] - steps[::-1], bins[-1] + steps])


def as_background(flanks: Spectra, bins: Sequence[np.ndarray]) -> Spectra:
    """Scale the flanks of each band to what a power law through them predicts within it."""
    bands = []
    for values, own in zip(flanks.bands, bins, strict=True):
        beside = np.tile(flank_bins(own), 2)
        power, is_below = np.mean(values**2, axis=0), beside < own[0]
        logs = [np.log(power[side].mean(axis=0) + 1e-30) for side in (is_below, ~is_below)]
        span = np.log(beside[~is_below]).mean() - np.log(beside[is_below]).mean()
        slope = np.median(logs[1] - logs[0]) / span
        factors = np.sum(own**slope) / (len(beside) / 2 * beside**slope)
        bands.append(values * np.sqrt(factors).astype(np.float32)[:, None])
    return replace(flanks, bands=bands)
