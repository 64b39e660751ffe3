"""What is known of the noise: from trials, a covariance, a baseline or the data's own bulk."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import dct

from ..threads import one_thread
from .bands import from_segments, weights_for
from .frame import OCTAVE_EDGE, Frame, Sampling
from .pattern import KEPT_POWER, Layout, Pattern, capped
from .rank import complement, descending_eigh, principal_fields

#: A direction with less than this share of the median variance was emptied by ICA, interpolation or
#: bridged electrodes. The forward model does not know, so it is left out.
EMPTIED = 0.003
SLOW = 1.2
EYES = 0.5
TILT = 2
STEADY = 0.5
ROUNDS = 2
RH = 1
FEWEST = 8
#: The most coefficients from which a covariance's weights are fitted.
_MOST_SAMPLES = 600


@dataclass(frozen=True, eq=False)
class Stretches:
    """Recorded noise with no response in it, such as the trials less their mean.

    Attributes
    ----------
    segments : ndarray, shape (n_segments, n, n_times)
    is_behind_data : bool
        Whether these are the very trials that the data average, so that they miss nothing.
    """

    segments: np.ndarray
    sampling: Sampling
    is_behind_data: bool


@dataclass(frozen=True, eq=False)
class MeasuredNoise:
    """The noise of the coefficients ``frame.analyse(focus @ segment)``.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n)
        Gives the coefficients unit variance, over all bands together.
    n_focus : int
        Its first rows, ``focus``, are the directions that lead fields reach, most reached first.
    bands : ndarray, shape (n_bands, n_focus, n_focus)
        The covariance within each band.
    strength : ndarray, shape (n_focus, n_focus)
        The inner product of whitened fields as the sensors see them.
    known : float
        0 if the noise is only a model, 1 if a covariance gave its pattern, 2 if trials gave it for
        each band.
    """

    frame: Frame
    whitener: np.ndarray
    n_focus: int
    bands: np.ndarray
    strength: np.ndarray
    known: float

    @property
    def focus(self) -> np.ndarray:
        """The rows of the whitener that the model uses."""
        return self.whitener[: self.n_focus]

    @property
    def variance(self) -> float:
        """That of one whitened sample in time."""
        return float(self.frame.power.sum() / self.frame.n_times)


@one_thread()
def measure_noise(
    segments: np.ndarray,
    sampling: Sampling,
    layout: Layout,
    *,
    constant: bool,
    baseline: np.ndarray | None = None,
    covariance: np.ndarray | None = None,
    stretches: Stretches | None = None,
) -> MeasuredNoise:
    """Measure the noise's spectrum, its pattern, and how that changes from band to band.

    Parameters
    ----------
    segments : ndarray, shape (n_segments, n, n_times)
        The data to fit, or an excerpt.
    constant : bool
        Whether their mean over time says anything. If they hold their own baseline, it does not.
    baseline : ndarray, shape (n_segments, n, n_baseline) | None
    covariance : ndarray, shape (n, n) | None
        At any scale.
    stretches : Stretches | None
        In place of ``covariance``.
    """
    frame = Frame.of(segments, sampling, constant=constant)
    samples = _side_by_side(frame.analyse(segments))
    is_exact = stretches is not None and stretches.is_behind_data
    if stretches is not None:
        its_frame = _same_band(frame, stretches, constant)
        recorded = _side_by_side(its_frame.cosines(stretches.segments) / its_frame.scale)
        recorded = _some(recorded, 8 * _MOST_SAMPLES)
        layout = _without_emptied(layout, recorded)
        samples, covariance = (recorded, None) if is_exact else (samples, recorded @ recorded.T)
    elif covariance is None or np.count_nonzero(covariance) > len(covariance):
        layout = _without_emptied(layout, samples, covariance)

    if baseline is not None and constant and not is_exact:  # the segments do not hold it
        before = Frame.of(baseline, sampling, constant=False)
        samples = np.hstack([samples, _side_by_side(before.analyse(baseline))])
    samples = layout.project(_some(samples, _MOST_SAMPLES))
    is_full = covariance is not None and np.count_nonzero(covariance) > len(covariance)
    pattern = Pattern.start(layout, covariance, is_full)
    strong = pattern.strong
    is_enough = samples.any() and samples.shape[1] >= FEWEST
    if is_enough:
        pattern = pattern if is_full else pattern.fitted(samples)
        for _ in range(ROUNDS):
            pattern = pattern.with_strong(samples).fitted(samples)
        strong = pattern.strong
    known = 2.0 if is_exact else pattern.measured_share() if is_full else 0.0
    if is_exact:
        strong = strong[:, :0]
    elif baseline is not None and known < STEADY:
        pattern = pattern.as_far_as(_quiet_samples(baseline, frame, sampling), samples)
    else:
        pattern = replace(pattern, strong=strong[:, :0])
    whitener, powers = _focused(pattern)
    focus, rough = whitener[: len(powers)], whitener[min(len(whitener) // 2, len(powers)) :]
    sensor, brain = (focus * pattern.sensor) @ focus.T, focus @ pattern.fields * np.sqrt(pattern.brain)

    # Away from the strong patterns, the window itself shows the noise's spectrum and its changes.
    rough = complement((rough @ strong)[:, : len(rough) // 2]).T @ rough
    shown = np.mean(frame.cosines(rough @ segments) ** 2, axis=(0, 1))
    frame = frame.with_spectrum(shown, len(segments) * len(rough))
    components = [np.eye(len(focus))]
    if stretches is not None:
        cosines = its_frame.cosines(focus @ stretches.segments)
        its_frame = its_frame.with_spectrum(np.mean(cosines**2, axis=(0, 1)), cosines[..., 0].size)
        edges = [frame.frequencies[band.start] - 1e-9 for band in frame.bands[1:]]
        band_of = np.searchsorted(edges, its_frame.frequencies)
        folded = its_frame.folded(cosines / its_frame.scale)
        parts = [folded[..., band_of == b] for b in range(len(frame.bands))]
        bands = from_segments(parts, [sensor, brain @ brain.T, np.diag(powers)])
    if stretches is not None and is_exact:
        # The trials give the spectrum, and the data only its overall level, in case nave is wrong.
        theirs = np.mean(its_frame.cosines(rough @ stretches.segments) ** 2, axis=(0, 1))
        frame = replace(frame, scale=its_frame.scale * np.sqrt(np.median(shown / (theirs + 1e-300)) or 1))
    else:
        measured = focus @ pattern.measured @ focus.T
        components += [measured] if measured.any() and known > 0.5 else [sensor, brain @ brain.T][:TILT]
        own, eyes = frame.analyse(focus @ segments), focus @ layout.eyes
        weak, matrices = complement((focus @ strong)[:, : len(focus) // 2]).T, []
        for number, band in enumerate(frame.bands):
            parts = np.array(components + ([] if stretches is None else [bands[number]]))
            columns = _side_by_side(own[..., band])
            matrix = np.tensordot(weights_for(weak @ parts @ weak.T, weak @ columns), parts, 1)
            if columns.shape[1] < 3 or not is_enough:
                matrix = parts[0]
            elif known < EYES:
                blinks = eyes @ eyes.transpose(0, 2, 1)
                if RH and frame.frequencies[band].mean() > OCTAVE_EDGE:
                    steady = focus @ pattern.strong
                    blinks = np.array([*blinks, steady @ steady.T])
                matrix += np.tensordot(weights_for(np.array([matrix, *blinks]), columns)[1:], blinks, 1)
            matrices.append(matrix)
        bands = np.array(matrices)
    # The whitener is finally made to suit all the bands alike.
    levels = np.einsum("bii->b", bands)[:, None, None] / len(focus)
    root = np.linalg.inv(np.linalg.cholesky(np.mean(bands / levels, axis=0)))
    whitener = np.vstack([root @ focus, whitener[len(focus) :]])
    bands = root @ bands @ root.T
    reached = (root * powers) @ root.T
    levels = np.trace(reached) / np.einsum("bij,ij->b", np.linalg.inv(bands), reached)
    frame = replace(frame, gain=np.sqrt(levels)[frame.band])
    bands /= levels[:, None, None]
    if baseline is not None and not is_exact:
        slowest = np.linalg.solve(np.linalg.cholesky(bands[0]), whitener[: len(focus)])
        frame = _bounded(frame, slowest @ baseline)
    strength = np.linalg.inv(whitener[: len(focus)] @ whitener[: len(focus)].T)
    return MeasuredNoise(frame, whitener, len(focus), bands, strength, float(known))


def _bounded(frame: Frame, baseline: np.ndarray) -> Frame:
    """Keep the slow noise under the 1/f line through the baseline's slowest cosines.

    The window's own slow power cannot stand for the noise: most of a response is there.
    """
    n_times, step = baseline.shape[2], frame.sfreq / (2 * frame.n_times)
    frequencies = np.arange(n_times) * frame.sfreq / (2 * n_times)
    usable = np.flatnonzero(frequencies >= max(frame.frequencies[0], 1e-9))
    if not usable.size:
        return frame
    used = usable[frequencies[usable] <= max(OCTAVE_EDGE, frequencies[usable[0]])]
    line = np.mean(dct(baseline, norm="ortho")[..., used] ** 2 * frequencies[used])
    # The constant of a corrected window also holds the baseline's mean, and the drift since.
    bound = np.sqrt(SLOW * line / np.maximum(frame.frequencies, step / 4))
    is_slow = (frame.frequencies < OCTAVE_EDGE) & (line > 0)
    if frame.n_times < n_times and line > 0:  # a brief window is all response
        near = np.abs(frequencies - frame.frequencies[:, None]) <= step
        power = np.mean(dct(baseline, norm="ortho") ** 2, axis=(0, 1))
        bound = np.where(is_slow & (frame.sfreq / frame.n_times < 2 * OCTAVE_EDGE), bound, np.sqrt(2 * near @ power / near.sum(1)))
        is_slow = bound > 0
    return replace(frame, scale=np.where(is_slow, np.minimum(frame.scale, bound / frame.gain), frame.scale))


def _same_band(frame: Frame, stretches: Stretches, constant: bool) -> Frame:
    """Return the frame of the stretches that covers the frequencies of the data's."""
    segments = stretches.segments
    low, high = frame.frequencies[[0, -1]] * 2 * segments.shape[2] / stretches.sampling.sfreq
    last = int(min(round(high), segments.shape[2] - 1))
    kept = np.arange(min(max(round(low), 0 if constant else 1), last), last + 1)
    its_frame = Frame(segments.shape[2], stretches.sampling.sfreq, kept, np.empty(0))
    power = np.mean(its_frame.cosines(segments) ** 2, axis=0)
    return its_frame.with_spectrum(np.median(power, axis=0), segments[..., 0].size)


def _quiet_samples(baseline: np.ndarray, frame: Frame, sampling: Sampling) -> np.ndarray:
    """Return the baseline's coefficients, on the scale of the data's."""
    its_frame = _same_band(frame, Stretches(baseline, sampling, False), constant=False)
    scale = np.interp(its_frame.frequencies, frame.frequencies, frame.scale)
    return _side_by_side(its_frame.cosines(baseline) / scale)


def _without_emptied(
    layout: Layout, samples: np.ndarray, covariance: np.ndarray | None = None
) -> Layout:
    """Add the directions in which the samples, and the covariance if there is one, are silent."""
    basis = complement(layout.empty)
    n, count = basis.shape[1], samples.shape[1]
    if covariance is None and count <= n:
        return layout
    inside = basis.T @ samples
    powers, directions = descending_eigh(
        inside @ inside.T if covariance is None else basis.T @ covariance @ basis
    )
    if covariance is None:  # chance makes the least eigenvalues smaller, by Marchenko and Pastur
        silent = powers < EMPTIED * np.median(powers) * (1 - np.sqrt(n / count)) ** 2
    else:
        shown = np.sum((directions.T @ inside) ** 2, axis=1)
        silent = (powers < EMPTIED * np.median(powers)) & (shown < EMPTIED * np.median(shown))
    if not silent.any():
        return layout
    return replace(layout, empty=np.hstack([layout.empty, basis @ directions[:, silent]]))


def _focused(pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
    """Return a whitener whose first rows are those that sources reach, and their power in those."""
    layout, root = pattern.layout, pattern.whitener()
    fields, powers = principal_fields(capped(root @ layout.project(layout.background)), KEPT_POWER)
    turned = root.T @ np.linalg.qr(np.hstack([fields, root @ layout.empty]), mode="complete")[0]
    empty = np.s_[len(powers) : len(powers) + layout.empty.shape[1]]
    return layout.project(np.delete(turned, empty, axis=1)).T, powers


def _some(samples: np.ndarray, most: int) -> np.ndarray:
    """Return at most this many columns. The golden ratio keeps clear of any period among them."""
    if samples.shape[1] <= most:
        return samples
    return samples[:, (np.arange(most) * (5**0.5 - 1) / 2 % 1 * samples.shape[1]).astype(int)]


def _side_by_side(coefficients: np.ndarray) -> np.ndarray:
    return np.concatenate(list(coefficients), axis=1)
