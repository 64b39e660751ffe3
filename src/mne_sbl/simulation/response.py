"""Evoked responses with known sources."""

from collections.abc import Callable
from dataclasses import dataclass, field

import mne
import numpy as np
from numpy.typing import ArrayLike

from .arrays import retimed
from .sensor_noise import Noise, covariance_root
from .sources import SourceGrid, random_waveforms

#: A·m: the usual range of an evoked dipole.
AMPLITUDE = (20e-9, 50e-9)
#: Metres. A larger radius would cover a hemisphere, and was probably meant in millimetres.
MAX_RADIUS = 0.1
#: A·m. A larger amplitude is beyond any brain, and was probably meant in nAm.
MAX_AMPLITUDE = 1e-3


@dataclass(frozen=True)
class Simulation:
    """A simulated average and the truth behind it.

    Attributes
    ----------
    evoked : mne.Evoked
        The response plus the noise left after ``nave`` trials.
    noise_cov : mne.Covariance
        Single-trial covariance, estimated from 30 s of other noise.
    stc : source estimate
        The truth on the whole source space, in A·m, signed along each location's direction.
    locations : ndarray, (n_sources,)
        Each source's centre, as an index into ``forward["source_rr"]``.
    positions, orientations : ndarray, (n_sources, 3)
        The centre in metres and the unit direction there, in head coordinates.
    time_courses : ndarray, (n_sources, n_times)
        Each source's moment in A·m, summed over its locations.
    vertices, weights : list of ndarray
        Each source's indices into ``forward["source_rr"]``, and their shares of its moment.
    areas : ndarray, (n_sources,)
        Cortex covered, in m²: zero for a dipole and NaN for a ball in a volume.
    signal : ndarray, (n_channels, n_times)
        ``evoked.data`` without the noise.
    """

    evoked: mne.Evoked
    noise_cov: mne.Covariance
    stc: mne.SourceEstimate | mne.VolSourceEstimate | mne.MixedSourceEstimate
    locations: np.ndarray
    positions: np.ndarray
    orientations: np.ndarray
    time_courses: np.ndarray
    vertices: list[np.ndarray]
    weights: list[np.ndarray]
    areas: np.ndarray
    signal: np.ndarray
    _noise: Noise = field(repr=False)
    _trial_seed: int = field(repr=False)

    def to_epochs(self) -> mne.EpochsArray:
        """Return the ``nave`` single trials, whose average is ``evoked``."""
        evoked = self.evoked
        rng = np.random.default_rng(self._trial_seed)
        trials = self._noise.draw(evoked.nave, len(evoked.times), rng)
        # Gaussian trials' departures from their mean are independent of that mean.
        trials += evoked.data - trials.mean(axis=0)
        return mne.EpochsArray(
            trials, evoked.info, tmin=evoked.tmin, baseline=evoked.baseline, verbose="warning"
        )


def simulate_response(
    forward: mne.Forward,
    info: mne.Info,
    noise_cov: mne.Covariance,
    *,
    n_sources: int = 2,
    locations: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    orientations: ArrayLike | None = None,
    amplitudes: ArrayLike | None = None,
    waveforms: ArrayLike | Callable[[np.ndarray], ArrayLike] | None = None,
    radius: ArrayLike = 0.0,
    nave: int = 50,
    sfreq: float | None = None,
    tmin: float = -0.2,
    tmax: float = 0.4,
    lowpass: float | None = 40.0,
    correct_baseline: bool = True,
    seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Give a :class:`Simulation` of ``nave`` trials: a few sources plus low-passed Gaussian noise.

    Parameters
    ----------
    forward : mne.Forward
        Any source space and orientation.
    info : mne.Info
        Its good MEG and EEG channels are simulated, and its projectors applied.
    noise_cov : mne.Covariance
        The covariance of a single trial's noise, after the low-pass.
    n_sources : int
        How many sources to draw, at least 30 mm apart. Zero gives pure noise.
    locations : array of int, optional
        Indices into ``forward["source_rr"]``. They replace ``n_sources``.
    candidates : array of int, optional
        The indices to draw among. The default is the 70% that the sensors see best.
    orientations : array, (n_sources, 3), optional
        Directions in head coordinates. The default is the cortical normal or, in a volume, a
        random visible direction. Cortical patches always follow the normals.
    amplitudes : float or array, optional
        Peak moments in A·m. The default draws them from 20 to 50 nAm.
    waveforms : array or callable, optional
        Shapes, (n_sources, n_times) or one for all, or a function of the times that returns them.
        Each is scaled to its amplitude and is not filtered. The default draws overlapping
        deflections that peak about 90 to 170 ms after time zero.
    radius : float or array
        Metres. Above zero, a source is a uniform patch of cortex, or a ball in a volume.
    nave : int
        Trials in the average.
    sfreq, lowpass : float or None
        Sampling rate (default: that of ``info``) and the noise's band (``None``: white), in Hz.
    tmin, tmax : float
        The epoch, in seconds.
    correct_baseline : bool
        Subtract the mean up to time zero, if the epoch starts before it.
    seed : int or numpy.random.Generator, optional
        Makes the result repeatable.

    Examples
    --------
    >>> head = mne_sbl.simulation.template_head("10-20", spacing="ico2")
    >>> sim = mne_sbl.simulation.simulate_response(head.forward, head.info, head.noise_cov, seed=0)
    >>> sim.positions.shape
    (2, 3)
    """
    given = {mne.Forward: forward, mne.Info: info, mne.Covariance: noise_cov}
    for kind, value in given.items():
        if not isinstance(value, kind):
            raise TypeError(
                f"An mne.{kind.__name__} is needed where you gave {type(value).__name__}. "
                "The order is simulate_response(forward, info, noise_cov)."
            )
    rng = np.random.default_rng(seed)
    sfreq = info["sfreq"] if sfreq is None else sfreq
    times = _times(sfreq, tmin, tmax, lowpass)
    _check_count("nave", nave, 1)
    info = retimed(_good_channels(info, forward, noise_cov), sfreq, lowpass)
    root = covariance_root(noise_cov, info.ch_names)
    rows = mne.pick_channels(forward["sol"]["row_names"], info.ch_names, ordered=True)
    grid = SourceGrid(forward, rows, np.linalg.norm(root, axis=1))

    if locations is None:
        _check_count("n_sources", n_sources, 0)
        if candidates is None:
            candidates = grid.visible() if n_sources else []
        locations = grid.draw(n_sources, _indices("candidates", candidates, grid), rng)
    centres = _indices("locations", locations, grid)
    radii = _per_source("radius", radius, (len(centres),))
    if not ((radii >= 0) & (radii <= MAX_RADIUS)).all():
        raise ValueError(f"radius is in metres, from 0 to {MAX_RADIUS}, not {radius!r}.")
    if orientations is None:
        directions = np.reshape([grid.direction(centre, rng) for centre in centres], (-1, 3))
    else:
        directions = _directions(orientations, grid, radii)
    sources = [grid.footprint(*source) for source in zip(centres, directions, radii, strict=True)]
    time_courses = _time_courses(len(centres), times, amplitudes, waveforms, rng)

    evoked = _projector(info)
    noise = Noise(evoked.data @ root, sfreq, lowpass)
    fields = np.reshape([grid.field(source) for source in sources], (len(sources), len(rows)))
    signal = evoked.data @ fields.T @ time_courses
    data = signal + noise.draw(1, len(times), rng)[0] / np.sqrt(nave)
    evoked = mne.EvokedArray(data, evoked.info, times[0], "simulated", nave, verbose="warning")
    if correct_baseline and times[0] < 0:
        evoked.apply_baseline((None, min(0.0, times[-1])), verbose="warning")
        signal -= signal[:, times <= 0].mean(axis=1, keepdims=True)
    return Simulation(
        evoked=evoked,
        noise_cov=noise.estimate_covariance(evoked.info, rng),
        stc=grid.estimate(sources, time_courses, times[0], sfreq),
        locations=centres,
        positions=grid.positions[centres],
        orientations=directions,
        time_courses=time_courses,
        vertices=[source.members for source in sources],
        weights=[source.weights for source in sources],
        areas=np.array([source.area for source in sources]),
        signal=signal,
        _noise=noise,
        _trial_seed=int(rng.integers(2**63)),
    )


def _check_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _times(sfreq: float, tmin: float, tmax: float, lowpass: float | None) -> np.ndarray:
    if not (sfreq > 0 and tmin <= tmax):
        raise ValueError(f"Need sfreq > 0 and tmin ≤ tmax, not {sfreq}, {tmin} and {tmax}.")
    if lowpass is not None and not 0 < lowpass < sfreq / 2:
        raise ValueError(f"lowpass must be None or between 0 and {sfreq / 2} Hz, not {lowpass}.")
    return np.arange(round(tmin * sfreq), round(tmax * sfreq) + 1) / sfreq


def _good_channels(info: mne.Info, forward: mne.Forward, noise_cov: mne.Covariance) -> mne.Info:
    bads = info["bads"] + noise_cov["bads"]
    picks = mne.pick_types(info, meg=True, eeg=True, ref_meg=False, exclude=bads)
    if not len(picks):
        raise ValueError("info has no good MEG or EEG channel to simulate.")
    for name, known in {"forward": forward.ch_names, "noise_cov": noise_cov.ch_names}.items():
        if missing := sorted({info.ch_names[pick] for pick in picks} - set(known)):
            raise ValueError(
                f"{name} lacks {len(missing)} of the channels in info, such as {missing[0]}. "
                "Mark them bad, or recompute it with them."
            )
    return info if len(picks) == info["nchan"] else mne.pick_info(info, picks)


def _projector(info: mne.Info) -> mne.EvokedArray:
    """Return an Evoked whose data are the matrix of the projectors, all of them now active."""
    identity = mne.EvokedArray(np.eye(info["nchan"]), info, verbose="warning")
    for projector in identity.info["projs"]:
        projector["active"] = False
    return identity.apply_proj(verbose="error")


def _per_source(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} must have shape {shape}, or {shape[1:]} for all sources, not {array.shape}."
        ) from None


def _indices(name: str, value: ArrayLike, grid: SourceGrid) -> np.ndarray:
    array, n_locations = np.atleast_1d(value), len(grid.positions)
    valid = array.dtype.kind in "iu" and ((array >= 0) & (array < n_locations)).all()
    if array.ndim != 1 or (array.size and not valid):
        raise ValueError(
            f"{name} must be indices into forward['source_rr'], from 0 to {n_locations - 1}."
        )
    return array.astype(int)


def _directions(orientations: ArrayLike, grid: SourceGrid, radii: np.ndarray) -> np.ndarray:
    if grid.fixed or (radii.any() and grid.has_cortex):
        raise ValueError("Fixed forwards and cortical patches set their own orientations.")
    vectors = _per_source("orientations", orientations, (len(radii), 3))
    if not vectors.any(axis=1).all():
        raise ValueError("orientations must not be zero.")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _time_courses(
    count: int,
    times: np.ndarray,
    amplitudes: ArrayLike | None,
    waveforms: ArrayLike | Callable[[np.ndarray], ArrayLike] | None,
    rng: np.random.Generator,
) -> np.ndarray:
    if amplitudes is None:
        amplitudes = rng.uniform(*AMPLITUDE, count)
    peaks = _per_source("amplitudes", amplitudes, (count,))
    if (np.abs(peaks) > MAX_AMPLITUDE).any():
        raise ValueError(f"amplitudes are in A·m (30 nAm is 30e-9), not {amplitudes!r}.")
    if waveforms is None:
        waveforms = random_waveforms(count, times, rng)
    elif callable(waveforms):
        waveforms = waveforms(times)
    shapes = _per_source("waveforms", waveforms, (count, len(times)))
    if not shapes.any(axis=1).all():
        raise ValueError("A waveform is zero throughout the epoch. Check tmin and tmax.")
    return peaks[:, None] * shapes / np.abs(shapes).max(axis=1, keepdims=True)
