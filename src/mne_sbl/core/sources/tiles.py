"""When, and at which frequencies, a source can be active.

A tile is an envelope in time times a bump over the octaves. It gives each column a variance, in
units of the noise, so tiles follow the data's own bandwidth and filters.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from ..noise.frame import ALPHA, Frame
from .data import Columns

#: The standard deviations of the bumps, in octaves.
BANDWIDTHS = (0.5, 1.2, 3.0)
#: The prior probability of a response within the baseline, relative to one after it.
IN_BASELINE = 0.02
#: The prior odds on ongoing activity rather than a response: in the alpha band, and in the theta
#: and faster bands.
ONGOING_ODDS = (15.0, 1.5)
#: A tile's variance is rounded to a power of two, down to this many below its peak.
_DEPTH = 6
#: The peak variances that a scan tries.
PEAKS = 2.0 ** np.arange(-4, 13)
#: Every variance that these give.
VARIANCES = 2.0 ** np.arange(-4 - _DEPTH + 1, 13)
_MOST_ENVELOPES = 256
#: Prior odds that rule a tile out, and still have a logarithm.
_NEVER = 1e-100


@dataclass(frozen=True, eq=False)
class Tiles:
    """All the tiles of a fit.

    Attributes
    ----------
    profiles : sparse array, shape (n_tiles, n_columns)
        Each with a peak of 1.
    size : ndarray, shape (n_tiles,)
        The sum of each profile over the samples. A tile with a total variance γ has γ / size at
        its peak.
    power : ndarray, shape (n_tiles,)
        The mean square in time, while the tile lasts, of a waveform with γ = 1.
    log_prior : ndarray, shape (n_tiles,)
    is_ongoing : ndarray of bool, shape (n_tiles,)
        The stationary tiles that belong to the noise.
    octave_size : ndarray, shape (n_tiles,)
        The samples in the band where each peaks.
    """

    profiles: sparse.csr_array
    size: np.ndarray
    power: np.ndarray
    log_prior: np.ndarray
    is_ongoing: np.ndarray
    octave_size: np.ndarray

    @classmethod
    def of(cls, columns: Columns, frame: Frame, active: tuple[float, float]) -> "Tiles":
        """Tile the columns. ``active`` is the part of the segment outside the baseline."""
        frequencies = np.array([frame.frequencies[band].mean() for band in frame.bands])
        octaves = np.arange(len(frequencies))
        offsets = (octaves[:, None] - octaves) / np.array(BANDWIDTHS)[:, None, None]
        bumps = np.exp(-0.5 * offsets**2).reshape(-1, len(octaves))[:, columns.band]
        peaks = np.tile(octaves, len(BANDWIDTHS))
        finest = np.array([columns.width[band].min() for band in columns.bands])[peaks]

        # Above alpha, a response is less probable the faster it is.
        groups = list(_envelopes(columns, active))
        modes = [1.0, columns.is_mean] if 0 < columns.is_mean.mean() < 1 else [1.0]
        odds = _rhythm_odds(frequencies[peaks], has_baseline=active != (0, 1))
        odds[frequencies[peaks] * frame.n_times < frame.sfreq] = _NEVER  # under one cycle
        parts = [(sparse.csr_array(bumps), odds, peaks, np.ones(len(peaks)))]
        for envelopes, priors, duration in groups:
            shapes = np.flatnonzero((finest <= 2 * duration) | (duration == 1))
            shares = 1 / np.maximum(frequencies[peaks[shapes]], ALPHA[0])
            shares /= shares.sum() * len(modes) * len(groups)
            for (shape, share), mode in product(zip(shapes, shares, strict=True), modes):
                profiles, each = envelopes.copy(), np.ones(len(priors), int)
                profiles.data *= (bumps[shape] * mode)[profiles.indices]
                parts.append((profiles, priors * share, each * peaks[shape], each * duration))
        matrix = _rounded(sparse.csr_array(sparse.vstack([part[0] for part in parts], "csr")))
        prior, peak, lasts = (np.concatenate([part[k] for part in parts]) for k in (1, 2, 3))

        size = matrix @ columns.count
        # A coefficient's energy is spread over its own duration or the tile's, whichever is longer.
        energy = matrix @ (columns.count * frame.power[columns.coefficient]) / size
        lasts = np.maximum(lasts, matrix @ (columns.width * columns.count) / size).clip(max=1)
        replicates = max(columns.count.sum() / len(frame.kept), 1)
        samples = lasts * frame.n_times * replicates
        is_ongoing = np.arange(len(size)) < len(bumps)
        octave_size = columns.band_sums(columns.count)[peak.astype(int)]
        return cls(matrix, size, energy / samples, np.log(prior), is_ongoing, octave_size)

    def profile(self, tile: int) -> np.ndarray:
        """Return each column's variance, for a total of 1."""
        profile = np.zeros(self.profiles.shape[1])
        entries = slice(self.profiles.indptr[tile], self.profiles.indptr[tile + 1])
        profile[self.profiles.indices[entries]] = self.profiles.data[entries] / self.size[tile]
        return profile

    def sums(self, table: np.ndarray) -> np.ndarray:
        """Sum a function of each column's variance over every tile, at each of ``PEAKS``.

        ``table``, shape (n_columns, len(VARIANCES)), holds its values.
        """
        shifted = table[:, np.arange(_DEPTH)[:, None] + np.arange(len(PEAKS))]
        return self._by_level @ shifted.reshape(-1, len(PEAKS))

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        profiles = self.profiles
        indices = (
            profiles.indices * _DEPTH + np.log2(profiles.data).round().astype(int) + _DEPTH - 1
        )
        layout = (np.ones(profiles.nnz), indices, profiles.indptr)
        return sparse.csr_array(layout, (profiles.shape[0], profiles.shape[1] * _DEPTH))


def _envelopes(
    columns: Columns, active: tuple[float, float]
) -> Iterator[tuple[sparse.csr_array, np.ndarray, float]]:
    """Yield each time scale's envelopes, their prior probabilities, and their duration.

    The first is all that is not baseline. The others are Gaussians, halving in width.
    """
    spread = columns.width / 2
    inside = np.minimum(columns.time + spread, active[1]) - np.maximum(
        columns.time - spread, active[0]
    )
    yield sparse.csr_array(np.clip(inside / columns.width, 0, 1)[None]), np.ones(1), 1.0
    width = (active[1] - active[0]) / 4
    while width >= max(spread.min(), 1 / _MOST_ENVELOPES):
        count = round(1 / (1.5 * width))
        centres, variance = (np.arange(count) + 0.5) / count, width**2 + spread**2
        envelopes = np.exp(-0.5 * (columns.time - centres[:, None]) ** 2 / variance)
        envelopes *= width / np.sqrt(variance)
        odds = np.where((centres > active[0]) & (centres < active[1]), 1.0, IN_BASELINE)
        envelopes[envelopes < 2.0**-_DEPTH * envelopes.max(axis=1, keepdims=True)] = 0
        yield sparse.csr_array(envelopes), odds / odds.sum(), 2 * width
        width /= 2


def _rhythm_odds(frequencies: np.ndarray, *, has_baseline: bool) -> np.ndarray:
    """Return the prior odds of ongoing activity with each bump, given the frequency of its peak.

    Below theta nothing is taken as ongoing, since a response is as steady there. With no baseline
    nothing shows what was going on before, so only narrow alpha is: the rest may be a seizure.
    """
    alpha, other = ONGOING_ODDS
    odds = np.array([0, other, alpha, other])[np.searchsorted((ALPHA[0] / 2, *ALPHA), frequencies)]
    if not has_baseline:
        odds *= (odds == alpha) & (np.arange(len(odds)) < len(odds) // len(BANDWIDTHS))
    return odds / len(BANDWIDTHS) + _NEVER


def _rounded(profiles: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to a peak of 1, and round it to powers of two."""
    data = np.maximum(profiles.data, 1e-300)
    data /= np.repeat(np.maximum.reduceat(data, profiles.indptr[:-1]), np.diff(profiles.indptr))
    profiles.data = 2.0 ** np.round(np.log2(data)) * (data > 2.0 ** (0.5 - _DEPTH))
    profiles.eliminate_zeros()
    return profiles
