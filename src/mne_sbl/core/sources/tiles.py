"""When, and at which frequencies, a source can be active.

A tile is an envelope in time times a bump over the octaves. It gives each column a variance, in
units of the noise, so tiles follow the data's own bandwidth and filters.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from ..noise.frame import Frame
from .data import Columns

#: The standard deviations of the bumps, in octaves.
BANDWIDTHS = (0.5, 1.2, 3.0)
#: The prior probability of a response within the baseline, relative to one after it.
IN_BASELINE = 0.02
SLOW = 7.0
FAST = 0.1
FALL = 1.0
#: A tile's variance is rounded to a power of two, down to this many below its peak.
DEPTH = 6
#: The peak variances that a scan tries.
PEAKS = 2.0 ** np.arange(-4, 13)
#: Every variance that these give.
VARIANCES = 2.0 ** np.arange(-4 - DEPTH + 1, 13)
_MOST_ENVELOPES = 256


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
        Normalised within the ongoing tiles, and within the rest.
    is_ongoing : ndarray of bool, shape (n_tiles,)
        The stationary tiles that belong to the noise.
    time : ndarray, shape (n_tiles,)
        The middle of each, as a share of the segment.
    """

    profiles: sparse.csr_array
    size: np.ndarray
    power: np.ndarray
    log_prior: np.ndarray
    is_ongoing: np.ndarray
    time: np.ndarray

    @classmethod
    def of(cls, columns: Columns, frame: Frame, active: tuple[float, float]) -> "Tiles":
        """Tile the columns. ``active`` is the part of the segment outside the baseline."""
        frequencies = np.array([frame.frequencies[band].mean() for band in frame.bands])
        octaves = np.arange(len(columns.bands))
        offsets = (octaves[:, None] - octaves)[None] / np.array(BANDWIDTHS)[:, None, None]
        bumps, peaks = np.exp(-0.5 * offsets**2).reshape(-1, len(octaves)), np.tile(octaves, len(BANDWIDTHS))
        finest = np.array([columns.width[band].min() for band in columns.bands])
        spread = columns.width / 2
        inside = np.minimum(columns.time + spread, active[1]) - np.maximum(columns.time - spread, active[0])

        everywhere, middle = np.ones((1, len(spread))), np.full(1, np.mean(active))
        in_active = np.clip(inside / columns.width, 0, 1)[None]
        every = np.ones(len(bumps), bool)
        groups = [(everywhere, middle, every), (in_active, middle, every)]
        width = (active[1] - active[0]) / 4
        while width >= max(finest.min() / 2, 1 / _MOST_ENVELOPES):
            centres = (np.arange(count := round(1 / (1.5 * width))) + 0.5) / count
            variance = width**2 + spread**2
            envelopes = np.exp(-0.5 * (columns.time - centres[:, None]) ** 2 / variance)
            groups.append((envelopes * width / np.sqrt(variance), centres, finest[peaks] <= 4 * width))
            width /= 2

        profiles, priors, times, lasts = [], [], [], []
        for number, (envelopes, centres, shapes) in enumerate(groups):
            envelope = sparse.csr_array(envelopes * (envelopes > 2.0**-DEPTH))
            odds = np.where((centres > active[0]) & (centres < active[1]), 1.0, IN_BASELINE)
            can_lock = number and 0 < columns.is_mean.mean() < 1
            modes = [1.0, columns.is_mean] if can_lock else [1.0]
            shares = np.maximum(frequencies[peaks], SLOW) ** -FALL
            if not number:
                shares = np.where(frequencies[peaks] > 14, FAST, np.where(frequencies[peaks] > 7, 1, 1e-30))
                if active == (0, 1):
                    shares = shares * np.where((shares == 1) & (np.arange(len(peaks)) < len(octaves)), 1, 1e-30)
            shares = shares / (shares[shapes].sum() if number else len(BANDWIDTHS)) / len(modes) / (len(groups) - 1 if number else 1)
            for shape, mode in product(np.flatnonzero(shapes), modes):
                data = envelope.data * (bumps[shape, columns.band] * mode)[envelope.indices]
                profiles.append((data, envelope.indices, np.diff(envelope.indptr)))
                priors.append(odds / odds.sum() * shares[shape])
                times.append(centres)
                lasts.append(np.full(len(centres), 2.0 ** (1 - number)))
        data, indices, lengths = map(np.concatenate, zip(*profiles, strict=True))
        peak = np.maximum.reduceat(data, np.cumsum(lengths) - lengths)
        data /= np.repeat(np.maximum(peak, 1e-300), lengths)
        data = 2.0 ** np.round(np.log2(np.maximum(data, 1e-300))) * (data > 2.0 ** (0.5 - DEPTH))
        matrix = sparse.csr_array((data, indices, np.r_[0, np.cumsum(lengths)]), (len(peak), len(spread)))
        matrix.eliminate_zeros()
        is_ongoing = np.arange(len(peak)) < len(bumps)
        log_prior = np.log(np.concatenate(priors))
        size = matrix @ columns.count
        # A coefficient's energy is spread over its own duration or the tile's, whichever is longer.
        energy = matrix @ (columns.count * frame.power[columns.coefficient]) / size
        replicates = np.where(matrix @ ~columns.is_mean > 0, columns.count.sum() / len(frame.kept), 1)
        duration = np.maximum(np.concatenate(lasts), matrix @ (columns.width * columns.count) / size)
        power = energy / (duration.clip(max=1) * frame.n_times * np.maximum(replicates, 1))
        return cls(matrix, size, power, log_prior, is_ongoing, np.concatenate(times))

    @cached_property
    def octave_size(self) -> np.ndarray:
        """The size of the narrowest ongoing tile that peaks in each ongoing tile's band."""
        return np.resize(self.size[: self.is_ongoing.sum() // len(BANDWIDTHS)], len(self.size))

    def profile(self, tile: int) -> np.ndarray:
        """Return each column's variance, for a total of 1."""
        profile = np.zeros(self.profiles.shape[1])
        entries = slice(*self.profiles.indptr[tile : tile + 2])
        profile[self.profiles.indices[entries]] = self.profiles.data[entries] / self.size[tile]
        return profile

    def sums(self, table: np.ndarray) -> np.ndarray:
        """Sum a function of each column's variance over every tile, at each of ``PEAKS``.

        ``table``, shape (n_columns, len(VARIANCES)), holds its values.
        """
        shifted = np.lib.stride_tricks.sliding_window_view(table, len(PEAKS), axis=1)
        return self._by_level @ shifted.reshape(-1, len(PEAKS))

    @cached_property
    def _by_level(self) -> sparse.csr_array:
        profiles = self.profiles
        indices = profiles.indices * DEPTH + np.log2(profiles.data).round().astype(int) + DEPTH - 1
        layout = (np.ones(profiles.nnz), indices, profiles.indptr)
        return sparse.csr_array(layout, (profiles.shape[0], profiles.shape[1] * DEPTH))
