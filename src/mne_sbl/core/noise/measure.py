"""What is known of the noise: from trials, a covariance, a baseline or the data's own bulk.

Whatever is taken from the fitted samples is taken away from their strong patterns, so that a
response is not mistaken for noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blas import inverse, inverse_root
from ..threads import one_thread
from .bands import from_segments, weights_for
from .frame import ALPHA, Frame, Sampling, side_by_side
from .pattern import Layout, Pattern
from .rank import complement
from .spectrum import bounded_by_baseline

#: The most power, over the other noise's, that the window alone can ascribe to an artefact. Beyond
#: it, the artefact would be fitted to what a very strong response shares with it.
MOST_ARTEFACT = 1000.0
#: The most coefficients from which the pattern's weights are fitted, and the fewest.
_MOST_SAMPLES, _FEWEST_SAMPLES = 600, 8


@dataclass(frozen=True, eq=False)
class Stretches:
    """Recorded noise with no response in it, such as the trials less their mean."""

    #: Shape (n_segments, n, n_times).
    segments: np.ndarray
    sampling: Sampling
    #: Whether these are the very trials that the data average, so that they miss nothing.
    is_behind_data: bool


@dataclass(frozen=True, eq=False)
class MeasuredNoise:
    """The noise of the coefficients ``frame.analyse(focus @ segment)``."""

    frame: Frame
    #: Shape (rank, n): gives the coefficients unit variance, over all bands together. Its first
    #: rows, ``focus``, are the directions that lead fields reach.
    whitener: np.ndarray
    #: Shape (n_bands, n_focus, n_focus): the covariance within each band.
    bands: np.ndarray
    #: Shape (n_focus, n_focus): the inner product of whitened fields as the sensors see them.
    strength: np.ndarray
    #: 0 if the noise is only a model, up to 1 as far as a covariance gave its pattern, and 2 if the
    #: trials gave it in each band. It is −1 for a model that no baseline checks.
    known: float
    #: If the trials gave the noise, its variance in the data over that in one trial.
    trial_share: float = 0.0

    @property
    def focus(self) -> np.ndarray:
        """The rows of the whitener that the model uses."""
        return self.whitener[: len(self.strength)]

    @cached_property
    def unfocus(self) -> np.ndarray:
        """The pseudo-inverse of :attr:`focus`."""
        unit = np.linalg.norm(self.focus, axis=0) + 1e-300  # tesla and volts differ by 1e8
        return np.linalg.pinv(self.focus / unit) / unit[:, None]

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
    frame, cosines = Frame.with_cosines(segments, sampling, constant=constant)
    if stretches is not None and stretches.is_behind_data:
        return _from_trials(segments, frame, layout, stretches)
    samples = side_by_side(frame.coefficients(cosines))
    quiet = None
    if baseline is not None:
        quiet = frame.like(baseline, sampling.sfreq).cosines_on(frame, baseline)
    if baseline is not None and constant:  # a window apart from its baseline may be very brief
        before = Frame.of(baseline, sampling, constant=False).analyse(baseline)
        samples = np.hstack([samples, side_by_side(before)])
    if stretches is not None:
        its_frame = frame.like(stretches.segments, stretches.sampling.sfreq)
        quiet = _some(its_frame.cosines_on(its_frame, stretches.segments), 8 * _MOST_SAMPLES)
    is_long = quiet is not None and quiet.shape[1] > 4 * len(quiet)
    if quiet is not None and (stretches is not None or (covariance is None and is_long)):
        covariance = quiet @ quiet.T

    layout = layout.without_emptied(samples, covariance)
    pattern, is_fitted = _pattern(layout, covariance, samples)
    known, strong = pattern.measured_share(), pattern.strong
    # Unless a covariance shows them, strong patterns are noise as far as the baseline has them.
    pattern = pattern.as_far_as(quiet if known < 0.5 else None, layout.project(samples))
    whitener, powers = pattern.focused()
    focus, strong = whitener[: len(powers)], whitener @ strong
    cosines = whitener @ cosines
    for _ in range(3):
        # The better the spectrum, the better a very strong response is kept out of it.
        rough = _rough(cosines, len(focus), strong)
        frame = frame.with_spectrum(np.mean(rough**2, axis=(0, 1)), rough[..., 0].size)
        scaled = side_by_side(cosines / frame.scale)
        if scaled.shape[1] >= max(_FEWEST_SAMPLES, 3 * strong.shape[1]):
            strong = np.linalg.qr(scaled @ (scaled.T @ strong))[0]

    parts = pattern.parts(focus)
    shared = [np.eye(len(focus)), *([parts.measured] if known >= 0.5 else parts.modelled)]
    recorded = [] if stretches is None else _recorded(stretches, frame, focus, parts.modelled)[1]
    weak = complement(strong[: len(focus), : len(focus) // 2]).T
    components = np.array([*shared, *recorded])
    faint = weak @ components @ weak.T
    own, bands = frame.coefficients(cosines[:, : len(focus)]), []
    for number, band in enumerate(frame.bands):
        used = [*range(len(shared)), *[len(shared) + number] * bool(recorded)]
        columns, matrix = side_by_side(own[..., band]), shared[0]
        if is_fitted and columns.shape[1] > 2:
            weights = weights_for(faint[used], weak @ columns)
            matrix = np.tensordot(weights, components[used], 1)
            # Artefacts, and the baseline's rhythms, are strong patterns that are not a response.
            is_rhythmic = frame.frequencies[band].mean() > ALPHA[0]
            if known < 0.5 and (more := parts.artefacts + [parts.strong] * int(is_rhythmic)):
                weights = weights_for(np.array([matrix, *more]), columns)[1:]
                sizes = np.einsum("ij,kij->k", inverse(matrix), more)
                matrix += np.tensordot(
                    np.minimum(weights, MOST_ARTEFACT / (sizes + 1e-300)), more, 1
                )
        bands.append(matrix)

    noise = _normalised(frame, whitener, np.array(bands), powers, known)
    if baseline is None:
        return replace(noise, known=known if known >= 0.5 or stretches else -1.0)
    slowest = inverse_root(noise.bands[0].copy())
    return replace(
        noise, frame=bounded_by_baseline(noise.frame, slowest @ (noise.focus @ baseline))
    )


def _from_trials(
    segments: np.ndarray, frame: Frame, layout: Layout, trials: Stretches
) -> MeasuredNoise:
    """Take everything from the trials but the overall level, in case ``nave`` is wrong."""
    its_frame = frame.like(trials.segments, frame.sfreq)
    samples = _some(its_frame.cosines_on(its_frame, trials.segments), 8 * _MOST_SAMPLES)
    pattern, _ = _pattern(layout.without_emptied(samples, None), None, samples)
    whitener, powers = pattern.focused()
    focus, rough = whitener[: len(powers)], whitener[min(len(whitener) // 2, len(powers)) :]
    its_frame, bands = _recorded(
        trials, frame, focus, [*pattern.parts(focus).modelled, np.diag(powers)]
    )
    # A response is in few coefficients and few directions, so the median ratio does not see it.
    shown, expected = (
        np.mean(its_frame.analyse(rough @ each) ** 2, axis=(0, 1))
        for each in (segments, trials.segments[:64])
    )
    level = np.median(shown / (expected + 1e-300)) or 1.0
    frame = replace(its_frame, scale=its_frame.scale * np.sqrt(level))
    return replace(_normalised(frame, whitener, np.array(bands), powers, 2.0), trial_share=level)


def _pattern(
    layout: Layout, covariance: np.ndarray | None, samples: np.ndarray
) -> tuple[Pattern, bool]:
    """Fit the pattern beside the samples' strong ones. Also tell whether they were enough."""
    pattern = Pattern.start(layout, covariance)
    samples = layout.project(_some(samples, _MOST_SAMPLES))
    if samples.shape[1] < _FEWEST_SAMPLES or not samples.any():
        return pattern, False
    pattern = pattern if pattern.is_full else pattern.fitted(samples)
    for _ in range(2):
        pattern = pattern.with_strong(samples).fitted(samples)
    return pattern, True


def _rough(cosines: np.ndarray, n_focus: int, strong: np.ndarray) -> np.ndarray:
    """Keep the whitened directions that sources barely reach and strong patterns not at all."""
    start = min(len(strong) // 2, n_focus)
    return complement(strong[start:, : (len(strong) - start) // 2]).T @ cosines[:, start:]


def _recorded(
    stretches: Stretches, frame: Frame, focus: np.ndarray, fixed: list[np.ndarray]
) -> tuple[Frame, list[np.ndarray]]:
    """Return the stretches' own frame, and their covariance in each band of the data's."""
    seen = focus @ stretches.segments
    its_frame = frame.like(seen, stretches.sampling.sfreq)
    cosines = its_frame.cosines(seen)
    its_frame = its_frame.with_spectrum(np.mean(cosines**2, axis=(0, 1)), cosines[..., 0].size)
    edges = [frame.frequencies[band.start] - 1e-9 for band in frame.bands[1:]]
    band_of = np.searchsorted(edges, its_frame.frequencies)
    folded = its_frame.folded(cosines / its_frame.scale)
    parts = [folded[..., band_of == number] for number in range(len(frame.bands))]
    return its_frame, from_segments(parts, fixed)


def _normalised(
    frame: Frame, whitener: np.ndarray, bands: np.ndarray, powers: np.ndarray, known: float
) -> MeasuredNoise:
    """Make the whitener suit all bands alike, and give lead fields one sensitivity in each."""
    n = len(powers)
    root = inverse_root(np.tensordot(n / np.einsum("bii->b", bands) / len(bands), bands, 1))
    focus, bands = root @ whitener[:n], root @ bands @ root.T
    reached = (root * powers) @ root.T
    levels = np.trace(reached) / np.array([np.vdot(inverse(each), reached) for each in bands])
    return MeasuredNoise(
        replace(frame, gain=np.sqrt(levels)[frame.band]),
        np.vstack([focus, whitener[n:]]),
        bands / levels[:, None, None],
        inverse(focus @ focus.T),
        known,
    )


def _some(samples: np.ndarray, most: int) -> np.ndarray:
    """Return at most this many columns. The golden ratio keeps clear of any period among them."""
    if samples.shape[1] <= most:
        return samples
    return samples[:, (np.arange(most) * (5**0.5 - 1) / 2 % 1 * samples.shape[1]).astype(int)]
