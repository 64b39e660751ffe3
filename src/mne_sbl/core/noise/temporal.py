"""Count the independent samples, and split them into signal and noise.

The cosine transform makes stationary noise nearly independent from one coefficient to the next.
Dividing each by the noise's spectrum leaves a matrix of unit noise, whose singular values end at a
known edge. What stands above that edge is signal. Resampling or padding the data changes neither.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import idct
from scipy.ndimage import gaussian_filter1d

from .rank import descending_eigh

#: Frequencies whose noise is below this share of the pass band's are a filter's stop band. They
#: are not amplified, since they hold only leakage from the ends of the window.
STOP_BAND = 0.1
#: The width, in coefficients, and the weight, in samples, of the neighbouring frequencies in the
#: estimate at one frequency. A spectrum that followed the data closely would absorb weak signals.
NEIGHBOURHOOD = 2.0
NEIGHBOUR_SAMPLES = 200.0
#: Noise is estimated from at least half of the samples, unless there are so few that this many
#: signal components could fill them all.
FEW_COMPONENTS = 5
#: The least noise in a window's mean, relative to the slowest fluctuation. Baseline correction adds
#: the baseline's own noise to it: this much for a window three times as long as the baseline.
OFFSET_VARIANCE = 4.0
#: The number of blocks of time or frequency among which a component's variance is compared.
BLOCKS = 6
#: This much of the sum over time and frequency is as rare, for noise, as either alone.
BOTH_DOMAINS = 0.7


@dataclass(frozen=True)
class Spectrum:
    """The variance of the noise at each cosine coefficient, per spatial dimension.

    Attributes
    ----------
    power : ndarray, shape (n_times,)
        With the allowance for an offset.
    level : float
        The variance of one sample, as measured.
    """

    power: np.ndarray
    level: float

    @property
    def weights(self) -> np.ndarray:
        """The factors that give the noise unit variance in the pass band."""
        ordered = np.sort(self.power[1:] if len(self.power) > 1 else self.power)
        mass = np.cumsum(np.sqrt(ordered))
        pass_band = ordered[np.searchsorted(mass, mass[-1] / 2)]
        return 1 / np.sqrt(np.maximum(self.power, STOP_BAND * pass_band))

    @property
    def passed(self) -> np.ndarray:
        """The variance left at each coefficient after weighting: 1 in the pass band."""
        return self.power * self.weights**2

    @property
    def in_band(self) -> np.ndarray:
        """Whether each coefficient is in the pass band."""
        return self.passed > 0.99

    @property
    def n_independent(self) -> float:
        """The number of independent samples in one segment."""
        return float(self.passed.sum())


@dataclass(frozen=True)
class Split:
    """The temporal components of weighted data that stand above the noise.

    Attributes
    ----------
    courses : ndarray, shape (n_samples, n_components)
        Orthonormal, strongest first.
    energies : ndarray, shape (n_components,)
        Their squared singular values.
    n_dimensions, n_independent : float
        The size of the noise matrix that they were tested against.
    """

    courses: np.ndarray
    energies: np.ndarray
    n_dimensions: int
    n_independent: float

    @property
    def strengths(self) -> np.ndarray:
        """The mean power of each component's signal, in units of the noise along its field."""
        return strength(self.energies, self.n_dimensions, self.n_independent)

    @property
    def most_removable(self) -> int:
        """How many components can be taken out and still leave a sample of the noise."""
        return int(min(max(self.n_independent / 2, FEW_COMPONENTS), self.n_dimensions / 2))


def strength(energies: np.ndarray, n: float, t: float) -> np.ndarray:
    """Return θ/t, where a signal of energy θ in (n, t) unit noise shows (θ + n)(θ + t)/θ."""
    half = (energies - n - t) / 2
    return (half + np.sqrt(np.maximum(half**2 - n * t, 0))) / t


def split_signal(weighted: np.ndarray, n_independent: float) -> Split:
    """Keep the singular vectors of (n, samples) data that unit noise could not produce."""
    energies, fields = descending_eigh(weighted @ weighted.T)
    above = energies > (np.sqrt(len(weighted)) + np.sqrt(n_independent)) ** 2
    courses = weighted.T @ fields[:, above] / np.sqrt(energies[above])
    return Split(courses, energies[above], len(weighted), n_independent)


def unevenness(split: Split, spectrum: Spectrum) -> np.ndarray:
    """Measure how far each component is from being as even, in time and frequency, as noise.

    It is the log of the arithmetic over the geometric mean of its variance in a few blocks, in
    one domain or both, whichever gives more. Times half the independent samples, that is the log
    likelihood ratio of Bartlett's test. With too few samples to tell, it is infinite.
    """
    in_band = spectrum.in_band
    if in_band.sum() < 2 * BLOCKS or not split.energies.size:
        return np.full(len(split.energies), np.inf)
    courses = split.courses.T.reshape(len(split.energies), -1, len(in_band))
    spreads = []
    for values in (idct(courses, norm="ortho"), courses[:, :, in_band]):
        power = np.array([np.mean(b**2, axis=(1, 2)) for b in np.array_split(values, BLOCKS, 2)])
        spreads.append(np.log(power.mean(axis=0)) - np.log(power + 1e-300).mean(axis=0))
    return np.maximum(np.maximum(*spreads), BOTH_DOMAINS * sum(spreads))


def plain_spectrum(coefficients: np.ndarray, floor: float) -> Spectrum:
    """Estimate the spectrum of (n, segments, frequencies) coefficients that hold only noise."""
    count = np.full(coefficients.shape[2], float(coefficients[..., 0].size))
    return _smoothed(np.sum(coefficients**2, axis=(0, 1)), count, floor)


def residual_spectrum(
    coefficients: np.ndarray, current: Spectrum, courses: np.ndarray, floor: float
) -> Spectrum:
    """Estimate the spectrum of the noise once the signal's ``courses`` are taken out.

    At frequencies where they take nearly everything, the ``current`` spectrum stays.
    """
    n_dimensions, n_segments, n_frequencies = coefficients.shape
    weighted = (coefficients * current.weights).reshape(n_dimensions, -1)
    residual = (weighted - weighted @ courses @ courses.T).reshape(coefficients.shape)
    left = np.maximum(1 - np.sum(courses**2, axis=1), 0).reshape(n_segments, n_frequencies)
    count = left.sum(axis=0) * (n_dimensions - courses.shape[1])
    total = np.sum(residual**2, axis=(0, 1)) / current.weights**2
    return _smoothed(total + current.power, count + 1, floor)


def noise_samples(
    coefficients: np.ndarray, spectrum: Spectrum, courses: np.ndarray | None
) -> np.ndarray:
    """Return independent samples of the noise, shape (n, n_samples), free of the ``courses``."""
    weighted = (coefficients * spectrum.weights).reshape(len(coefficients), -1)
    in_band = np.tile(spectrum.in_band, coefficients.shape[1])
    samples, n_courses = weighted[:, in_band], 0 if courses is None else courses.shape[1]
    if courses is None or not 0 < n_courses < in_band.sum():
        return samples[:, n_courses:]
    courses = courses[in_band]
    # Reflect the courses onto the samples that they fill most, and drop those samples.
    order = np.argsort(-np.sum(courses**2, axis=1))
    samples = samples[:, order]
    reflectors, scales = np.linalg.qr(courses[order], mode="raw")
    for index, (reflector, scale) in enumerate(zip(reflectors, scales, strict=True)):
        vector = np.concatenate([np.zeros(index), [1.0], reflector[index + 1 :]])
        samples -= np.outer(samples @ vector, scale * vector)
    return samples[:, n_courses:]


def _smoothed(total: np.ndarray, count: np.ndarray, floor: float) -> Spectrum:
    nearby = gaussian_filter1d(total, NEIGHBOURHOOD) / gaussian_filter1d(count, NEIGHBOURHOOD)
    power = np.maximum((total + NEIGHBOUR_SAMPLES * nearby) / (count + NEIGHBOUR_SAMPLES), floor)
    level = float(power.mean())
    if len(power) > 1:
        power[0] = max(power[0], OFFSET_VARIANCE * power[1])
    return Spectrum(power, level)
