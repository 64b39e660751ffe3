"""Count the independent samples, and split them into signal and noise.

The cosine transform makes stationary noise nearly independent from one coefficient to the next.
Dividing each by the noise's spectrum leaves a matrix of unit noise, whose singular values end at a
known edge. What stands above that edge is signal. Resampling or padding the data changes neither.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .rank import descending_eigh

#: Frequencies whose noise is below this share of the pass band's are a filter's stop band. They
#: are not amplified, since they hold only leakage from the ends of the window.
STOP_BAND = 0.1
#: The noise is taken as at least this share of the data's power, so that rounding error in
#: noise-free data is not signal.
NOISE_FLOOR = 1e-6
#: The weight, in samples, of the neighbouring frequencies in the estimate at one frequency.
NEIGHBOUR_SAMPLES = 20.0
#: Noise is estimated from at least half of the samples, unless there are so few that this many
#: signal components could fill them all.
FEW_COMPONENTS = 5


@dataclass(frozen=True)
class Spectrum:
    """The variance of the noise at each cosine coefficient, per spatial dimension."""

    power: np.ndarray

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
    def noise_variance(self) -> np.ndarray:
        """The noise in each component, per dimension.

        It is above 1 because a component near the edge was chosen partly for its noise. In the
        spiked covariance model a signal of energy θ shows (θ + n)(θ + t)/θ, and the part of that
        outside the signal's own field is n(1 + t/θ)².
        """
        n, t = self.n_dimensions, self.n_independent
        half = (self.energies - n - t) / 2
        return (1 + t / (half + np.sqrt(np.maximum(half**2 - n * t, 0)))) ** 2

    @property
    def removable(self) -> np.ndarray:
        """The leading courses that can be taken out and still leave a sample of the noise."""
        most = min(max(self.n_independent / 2, FEW_COMPONENTS), self.n_dimensions / 2)
        return self.courses[:, : int(most)]


def split_signal(weighted: np.ndarray, n_independent: float) -> Split:
    """Keep the singular vectors of (n, samples) data that unit noise could not produce."""
    energies, fields = descending_eigh(weighted @ weighted.T)
    above = energies > (np.sqrt(len(weighted)) + np.sqrt(n_independent)) ** 2
    courses = weighted.T @ fields[:, above] / np.sqrt(energies[above])
    return Split(courses, energies[above], len(weighted), n_independent)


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


def noise_samples(coefficients: np.ndarray, spectrum: Spectrum, courses: np.ndarray) -> np.ndarray:
    """Return independent samples of the noise, shape (n, n_samples), free of the ``courses``."""
    weighted = (coefficients * spectrum.weights).reshape(len(coefficients), -1)
    in_band = np.tile(spectrum.passed > 0.99, coefficients.shape[1])
    samples, courses = weighted[:, in_band], courses[in_band]
    n_courses = courses.shape[1]
    if not n_courses or n_courses >= len(courses):
        return samples[:, n_courses:]
    # Reflect the courses onto the samples that they fill most, and drop those samples.
    order = np.argsort(-np.sum(courses**2, axis=1))
    samples = samples[:, order]
    reflectors, scales = np.linalg.qr(courses[order], mode="raw")
    for index, (reflector, scale) in enumerate(zip(reflectors, scales, strict=True)):
        vector = np.concatenate([np.zeros(index), [1.0], reflector[index + 1 :]])
        samples -= np.outer(samples @ vector, scale * vector)
    return samples[:, n_courses:]


def _smoothed(total: np.ndarray, count: np.ndarray, floor: float) -> Spectrum:
    nearby = gaussian_filter1d(total, 1.0) / gaussian_filter1d(count, 1.0)
    power = (total + NEIGHBOUR_SAMPLES * nearby) / (count + NEIGHBOUR_SAMPLES)
    return Spectrum(np.maximum(power, floor))
