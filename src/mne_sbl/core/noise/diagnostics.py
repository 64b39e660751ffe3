"""Measures of whether fields and time courses are like those of a brain."""

import numpy as np
from scipy.fft import rfft, rfftfreq

from ..blas import median
from .pattern import above_edge, capped
from .rank import descending_eigh

#: The share of sensor noise in the prior on the data's covariance.
_SENSOR_NOISE = 0.02
#: A channel counts for at most this many times the median one, so that no noisy one decides.
_LOUDEST = 1.5
#: A principal component shows its true field once it has this many times the power of chance.
_CLEAR = 3.0


class Smoothness:
    """What the lead fields, ``gain`` of shape (n, k), say about the data of one sensor type."""

    def __init__(self, gain: np.ndarray) -> None:
        gain = capped(gain)
        self.powers, self.axes = descending_eigh(gain @ gain.T)

    def roughness(self, fields: np.ndarray) -> np.ndarray:
        """Return each column's share in the half of the directions that sources reach least.

        It is under 0.1 for a brain's field, and about 0.5 for a random one.
        """
        squares = (self.axes.T @ fields) ** 2
        return squares[(len(squares) + 1) // 2 :].sum(axis=0) / (squares.sum(axis=0) + 1e-300)

    def reorderings(self, samples: np.ndarray) -> tuple[float, float, tuple[int, int]]:
        """Try other orders of the channels, by the misfit yᵀC⁻¹y under the lead fields' prior C.

        Return the misfit with the rows shifted by one over the present misfit; then what the best
        swap of two channels gains, in units of one channel's misfit, and those two.
        """
        precision = self.axes / (self.powers / self.powers.mean() + _SENSOR_NOISE) @ self.axes.T
        sizes = np.linalg.norm(samples, axis=1, keepdims=True)
        samples = samples * np.minimum(1, _LOUDEST * median(sizes) / (sizes + 1e-300))
        moment = samples @ samples.T
        misfit, product = np.vdot(precision, moment) + 1e-300, precision @ moment
        shifted = min(np.vdot(precision, np.roll(moment, (k, k), (0, 1))) for k in (-1, 1))

        def apart(matrix: np.ndarray) -> np.ndarray:
            return np.add.outer(matrix.diagonal(), matrix.diagonal()) - matrix - matrix.T

        gains = 2 * apart(product) - apart(precision) * apart(moment)
        first, second = divmod(int(gains.argmax()), len(gains))
        return shifted / misfit, len(gains) * gains.max() / (misfit - gains.max()), (first, second)


def clear_fields(samples: np.ndarray) -> np.ndarray:
    """Return the principal components of independent samples that are far above chance."""
    fields = above_edge(samples, len(samples))
    edge = (1 + np.sqrt(len(samples) / samples.shape[1])) ** 2
    return fields[:, np.sum(fields**2, axis=0) > _CLEAR * edge]


def dipole_misfit(field: np.ndarray, gain: np.ndarray, count: int = 1) -> float:
    """Return the share of a field that the best ``count`` of these dipoles, (m, n_axes, n), leave.

    They are chosen one at a time, by orthogonal matching pursuit.
    """
    grams = gain @ gain.transpose(0, 2, 1)
    sizes = np.einsum("laa->l", grams)[:, None, None]
    inverses = np.linalg.inv(grams + np.where(sizes > 0, 1e-8 * sizes, 1) * np.eye(gain.shape[1]))
    chosen, left = [], field
    for _ in range(count):
        matches = np.tensordot(gain, left, 1)
        chosen.append(np.einsum("la,lab,lb->l", matches, inverses, matches).argmax())
        columns = gain[chosen].reshape(-1, len(field)).T
        left = field - columns @ np.linalg.lstsq(columns, field, rcond=1e-4)[0]
    return float(left @ left / (field @ field))


def strongest_line(courses: np.ndarray, sfreq: float) -> tuple[float, float, np.ndarray]:
    """Find the sinusoid that explains most of time courses, each with a phase of its own.

    ``courses`` has the shape (n_segments, n_times). Return the frequency, the share that it
    explains, and its part of the courses.
    """
    courses = courses - courses.mean(axis=1, keepdims=True)
    n_times = courses.shape[1]
    power = np.sum(np.abs(rfft(courses, 8 * n_times)) ** 2, axis=0)
    frequency = float(rfftfreq(8 * n_times, 1 / sfreq)[power.argmax()])
    phases = 2 * np.pi * frequency * np.arange(n_times) / sfreq
    waves = np.array([np.cos(phases), np.sin(phases)])
    line = courses @ np.linalg.pinv(waves) @ waves
    return frequency, float(np.sum(line**2) / (np.sum(courses**2) + 1e-300)), line


def strongest_instant(course: np.ndarray, sfreq: float) -> tuple[int, float, np.ndarray]:
    """Return the sample of a time course's peak, its duration in seconds, and that part of it.

    The duration is that of a rectangle with the same height and the whole course's energy.
    """
    peak = int(np.abs(course).argmax())
    width = np.sum(course**2) / (course[peak] ** 2 + 1e-300)
    return peak, float(width / sfreq), course * (np.abs(np.arange(len(course)) - peak) <= width)
