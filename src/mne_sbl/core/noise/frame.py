"""Time-frequency coefficients, in which stationary noise is nearly independent.

A segment is cosine-transformed and divided by the noise's amplitude spectrum. Each octave of the
result is then transformed back on its own, as in a Shannon wavelet basis, so that a coefficient has
a band and a time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import grey_closing, uniform_filter1d

from ..blas import median

#: Hz. Bands are octaves, of which this one holds the alpha rhythm. Slower noise is drift and eye
#: movement, and faster noise is in large part muscle.
ALPHA = (7.0, 14.0)
#: Hz. No MEG or EEG response is faster.
FASTEST = 1000.0
#: A filter's transition band, as a share of its cutoff. It is MNE's default.
_TRANSITION = 0.25
#: Cosines are kept up to the last in which leakage is under this share of the power.
_LEAKAGE = 0.05
#: Hz. Dips in the spectrum that are narrower than this are notch filters, and are bridged.
_NOTCH = 5.0
#: Squares behind each value of a spectrum, which is then good to about 20%.
_SPECTRUM_SAMPLES = 48
#: Up to this many cosines, a product with them is quicker than a fast transform of all.
_FEW_COSINES = 100


@dataclass(frozen=True)
class Sampling:
    """The sampling rate and the pass band of a recording, in Hz."""

    sfreq: float
    highpass: float = 0.0
    lowpass: float = np.inf


@dataclass(frozen=True, eq=False)
class Frame:
    """The transform of segments of one length."""

    n_times: int
    sfreq: float
    #: The cosines that are used, in order.
    kept: np.ndarray
    #: The noise's standard deviation in each of them.
    scale: np.ndarray
    #: A further factor on it for each coefficient, which is even within a band.
    gain: np.ndarray | float = 1.0

    @classmethod
    def of(cls, segments: np.ndarray, sampling: Sampling, *, constant: bool) -> "Frame":
        """Keep the pass band of segments, shape (..., n_times), scaled by their median spectrum."""
        return cls.with_cosines(segments, sampling, constant=constant)[0]

    @classmethod
    def with_cosines(
        cls, segments: np.ndarray, sampling: Sampling, *, constant: bool
    ) -> tuple["Frame", np.ndarray]:
        """Return that frame, and the segments' :meth:`cosines` in it.

        Above a low-pass filter, a cosine holds only what leaks from the slopes at the segment's two
        ends. That is computed, so a filter that ``sampling`` does not state is found too.
        """
        n_times = segments.shape[-1]
        rows = segments.reshape(-1, n_times)
        cosines = dct(rows, norm="ortho")
        power = median(cosines**2)
        index, step = np.arange(n_times), sampling.sfreq / (2 * n_times)
        last = min(int(min((1 + _TRANSITION) * sampling.lowpass, FASTEST) / step), n_times - 1)
        if n_times > 2:
            slopes = median(np.sum((rows[:, [1, -1]] - rows[:, [0, -2]]) ** 2, axis=1))
            leakage = slopes / (8 * n_times * np.sin(np.pi * index[1:] / (2 * n_times)) ** 4)
            is_own = power[1:] > leakage / _LEAKAGE
            last = max(min(last, index[1:][is_own].max(initial=1)), 1)
        first = max(int((1 - _TRANSITION) * sampling.highpass / step), 0 if constant else 1)
        frame = cls(n_times, sampling.sfreq, index[min(first, last) : last + 1], np.empty(0))
        kept = cosines[:, frame.kept].reshape(*segments.shape[:-1], -1)
        return frame.with_spectrum(power[frame.kept], len(rows)), kept

    def like(self, segments: np.ndarray, sfreq: float) -> "Frame":
        """Return the frame of other segments, (n_segments, n, n_times), for these frequencies."""
        n_times = segments.shape[2]
        low, high = np.round(self.frequencies[[0, -1]] * 2 * n_times / sfreq).astype(int)
        first = max(low, int(n_times != self.n_times))  # constants of two lengths are not alike
        last = min(max(high, first), n_times - 1)
        other = Frame(n_times, sfreq, np.arange(min(first, last), last + 1), np.empty(0))
        power = np.mean(other.cosines(segments[:64]) ** 2, axis=0)
        return other.with_spectrum(median(power), segments[:64, :, 0].size)

    def cosines_on(self, frame: "Frame", segments: np.ndarray) -> np.ndarray:
        """Return the segments' cosines side by side, divided by the spectrum of ``frame``."""
        return side_by_side(
            self.cosines(segments) / np.interp(self.frequencies, frame.frequencies, frame.scale)
        )

    def with_spectrum(self, power: np.ndarray, n_samples: float) -> "Frame":
        """Scale by ``power``, a mean of ``n_samples`` squares in each kept cosine, smoothed."""
        logs = np.log(np.maximum(power, 1e-12 * power.max() or 1.0))
        waves = self.kept > 0  # the constant holds offsets, which no spectrum predicts
        if waves.any():
            width = 2 * int(_SPECTRUM_SAMPLES / n_samples / 2) + 1
            smooth = uniform_filter1d(logs[waves], width, mode="nearest")
            # Dividing by a notch would make every brief event ring.
            bridged = grey_closing(
                smooth, int(2 * _NOTCH * self.n_times / self.sfreq) + 3, mode="nearest"
            )
            logs[waves] = np.where(bridged - smooth > np.log(4), bridged, smooth)
            # One cosine can hide in a strong pattern, and nothing bridges a dip at the end.
            logs[~waves] = np.maximum(logs[~waves], logs[waves][0])
        return replace(self, scale=np.exp(logs / 2))

    @property
    def frequencies(self) -> np.ndarray:
        """Of the kept cosines, in Hz."""
        return self.kept * self.sfreq / (2 * self.n_times)

    @property
    def power(self) -> np.ndarray:
        """The noise's variance in each cosine, and about that in each coefficient."""
        return (self.scale * self.gain) ** 2

    @property
    def independent_share(self) -> float:
        """How much of an independent sample each sample in time is worth."""
        power = self.power / self.power.max()
        return float(power.sum() ** 2 / (power @ power) / self.n_times)

    @cached_property
    def bands(self) -> list[slice]:
        """The coefficients of each octave. An octave with under three joins its neighbour."""
        octave = np.floor(np.log2(np.maximum(self.frequencies, 1e-9) / ALPHA[0]))
        edges = [0]
        for edge in np.flatnonzero(np.diff(octave)) + 1:
            if min(edge - edges[-1], len(octave) - edge) >= 3:
                edges.append(int(edge))
        return [slice(*ends) for ends in pairwise([*edges, len(octave)])]

    @cached_property
    def band(self) -> np.ndarray:
        """The band of each coefficient."""
        return np.repeat(np.arange(len(self.bands)), [b.stop - b.start for b in self.bands])

    @property
    def width(self) -> np.ndarray:
        """The duration that each coefficient stands for, as a share of the segment."""
        return 1 / np.bincount(self.band)[self.band]

    @property
    def time(self) -> np.ndarray:
        """The middle of that duration."""
        starts = np.array([band.start for band in self.bands])
        return (np.arange(len(self.kept)) - starts[self.band] + 0.5) * self.width

    def cosines(self, segments: np.ndarray) -> np.ndarray:
        """Return the kept cosine coefficients, unscaled."""
        if len(self.kept) > _FEW_COSINES:
            return dct(segments, norm="ortho")[..., self.kept[0] : self.kept[-1] + 1]
        return np.tensordot(segments, self._waves, 1)

    @cached_property
    def _waves(self) -> np.ndarray:
        """The kept cosines themselves, shape (n_times, n_kept)."""
        waves = np.cos(np.outer(np.arange(self.n_times) + 0.5, np.pi / self.n_times * self.kept))
        return waves * np.sqrt(np.where(self.kept, 2, 1) / self.n_times)

    def analyse(self, segments: np.ndarray) -> np.ndarray:
        """Turn (..., n_times) into (..., n_coefficients)."""
        return self.coefficients(self.cosines(segments))

    def coefficients(self, cosines: np.ndarray) -> np.ndarray:
        """Do the rest of :meth:`analyse` on the result of :meth:`cosines`."""
        return self._localised(self.folded(cosines / self.scale)) / self.gain

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        """Undo :meth:`analyse`, with zeros in the cosines that are not kept."""
        cosines = np.zeros((*coefficients.shape[:-1], self.n_times))
        cosines[..., self.kept] = (
            self.folded(self._localised(coefficients * self.gain), -1) * self.scale
        )
        return idct(cosines, norm="ortho")

    def folded(self, cosines: np.ndarray, sign: int = 1) -> np.ndarray:
        """Rotate the cosines on the two sides of each band's edge into each other, or back.

        The bands then overlap smoothly, as Meyer's do, which makes the coefficients briefer.
        """
        above, below, angles = self._overlaps
        folded, upper, lower = cosines.copy(), cosines[..., above], cosines[..., below]
        folded[..., above] = np.cos(angles) * upper + sign * np.sin(angles) * lower
        folded[..., below] = np.cos(angles) * lower - sign * np.sin(angles) * upper
        return folded

    @cached_property
    def _overlaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs of cosines, above and below an edge, and the angle of each."""
        pairs = []
        for low, high in pairwise(self.bands):
            reach = min(low.stop - low.start, high.stop - high.start) // 2
            pairs += [(high.start, step, reach) for step in range(reach)]
        edges, steps, reaches = np.array(pairs, int).reshape(-1, 3).T
        return edges + steps, edges - 1 - steps, np.pi / 4 * (1 - (steps + 0.5) / reaches)

    def _localised(self, values: np.ndarray) -> np.ndarray:
        """The DCT-IV of each band, which is its own inverse."""
        return np.concatenate([dct(values[..., b], 4, norm="ortho") for b in self.bands], axis=-1)


def side_by_side(coefficients: np.ndarray) -> np.ndarray:
    """Turn (n_segments, n, k) into (n, n_segments × k)."""
    return np.concatenate(list(coefficients), axis=1)
