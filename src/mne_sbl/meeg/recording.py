"""Turn Evoked, Epochs and Raw into the arrays that a fit needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from .channels import Sensors, find_rows, listing

#: The noise is learned from at most this many samples, in segments spread over the data.
EXCERPT_SAMPLES = 4096
#: Long data are read in segments of this many samples.
SEGMENT_SAMPLES = 1024
#: Raw data are read from disk this many segments at a time.
SEGMENTS_A_READ = 16


@dataclass(frozen=True, eq=False)
class Recording:
    """The data of a fit, in its channels. All segments have the same noise level.

    Attributes
    ----------
    fitted : str
        ``"evoked"``, ``"conditions"``, ``"epochs"`` or ``"raw"``.
    evokeds : tuple of mne.Evoked
        Projected copies on which the time courses are shown.
    weights : ndarray, shape (n_conditions,)
        The factor that gave each condition the noise of an average of ``nave`` trials.
    nave : float
    window : slice
        The fitted samples of ``evokeds``.
    segments : ndarray, shape (n_channels, n_segments, n_times)
        The fitted data or, if they are long, an excerpt.
    baseline : ndarray, shape (n_channels, n_segments, n_baseline) | None
    moment : ndarray, shape (n_channels, n_channels) | None
        If ``segments`` is an excerpt, a factor of the mean second moment of all the fitted data.
    """

    fitted: str
    evokeds: tuple[mne.Evoked, ...]
    weights: np.ndarray
    nave: float
    window: slice
    segments: np.ndarray
    baseline: np.ndarray | None
    moment: np.ndarray | None

    @property
    def samples(self) -> np.ndarray:
        """Columns whose mean second moment is that of the fitted data."""
        if self.moment is None:
            return self.segments.reshape(len(self.segments), -1)
        return self.moment * np.sqrt(self.moment.shape[1])


def read_recording(
    insts: Sequence[Any],
    fitted: str,
    sensors: Sensors,
    window: slice,
    baseline: slice | None,
    nave: float | Sequence[float] | None,
) -> Recording:
    """Read the ``window`` and ``baseline`` samples, in memory that does not grow with the data."""
    rows = [find_rows(sensors.names, inst.ch_names) for inst in insts]
    inst, weights = insts[0], np.ones(len(insts))
    naves = _naves(insts, nave)
    if fitted == "raw":
        stop = min(window.stop, window.start + EXCERPT_SAMPLES)
        shown = inst.get_data(rows[0], window.start, stop)
        segments, moment = _condense(_raw_segments(inst, rows[0], window), sensors)
        evokeds = [_shown(inst, sensors, shown, inst.times[window.start], 1)]
        return Recording(
            fitted,
            tuple(evokeds),
            weights,
            naves[0],
            slice(0, shown.shape[1]),
            segments,
            None,
            moment,
        )
    if fitted == "epochs":
        total, count = np.zeros((len(sensors.names), len(inst.times))), 0

        def trials() -> Iterator[np.ndarray]:
            nonlocal total, count
            for trial in inst:
                total, count = total + trial[rows[0]], count + 1
                yield trial[rows[0]]

        segments, moment = _condense(trials(), sensors, window)
        evokeds = [_shown(inst, sensors, total / count, inst.times[0], count)]
    else:
        weights = np.sqrt(naves / naves.mean())
        evokeds = [
            _shown(each, sensors, each.data[picks], each.times[0], each.nave)
            for each, picks in zip(insts, rows, strict=True)
        ]
        weighted = (each.data * weight for each, weight in zip(evokeds, weights, strict=True))
        segments, moment = _condense(weighted, sensors, window)
    quiet = None if baseline is None else segments[:, :, baseline]
    segments = segments[:, :, window]
    if segments.shape[2] > EXCERPT_SAMPLES:
        segments = _excerpt(segments)
    if quiet is not None and quiet.shape[2] > EXCERPT_SAMPLES:
        quiet = _excerpt(quiet)
    return Recording(
        fitted, tuple(evokeds), weights, float(naves.mean()), window, segments, quiet, moment
    )


def make_evoked(
    data: np.ndarray, info: mne.Info, tmin: float, comment: str, nave: float
) -> mne.Evoked:
    """Build an Evoked that starts at ``tmin`` exactly: MNE alone rounds it to a whole sample."""
    evoked = mne.EvokedArray(data, info, tmin, comment, nave, verbose="error")
    if evoked.times[0] != tmin:
        evoked.shift_time(tmin, relative=False)
    return evoked


def _naves(insts: Sequence[Any], nave: float | Sequence[float] | None) -> np.ndarray:
    given = [getattr(inst, "nave", 1) for inst in insts] if nave is None else nave
    naves = np.asarray(given, dtype=float)
    if naves.shape not in ((), (len(insts),)) or not np.all((naves > 0) & np.isfinite(naves)):
        raise ValueError(
            f"nave is {given!r}. Pass nave=, a positive number of trials, or one a condition."
        )
    return naves + np.zeros(len(insts))


def _shown(inst: Any, sensors: Sensors, data: np.ndarray, tmin: float, nave: float) -> mne.Evoked:
    """Build the Evoked that a fit keeps: its channels, projected, and nothing of the caller's."""
    _check_finite(data, sensors)
    info = mne.pick_info(inst.info, find_rows(sensors.names, inst.ch_names), verbose="error")
    comment = getattr(inst, "comment", None) or ""
    evoked = make_evoked(sensors.project(data), info, tmin, comment, nave)
    evoked.baseline = getattr(inst, "baseline", None)
    return evoked


def _raw_segments(raw: Any, rows: np.ndarray, window: slice) -> Iterator[np.ndarray]:
    """Yield segments of equal length that touch no annotation marked bad."""
    length = min(SEGMENT_SAMPLES, window.stop - window.start)
    for start in range(window.start, window.stop - length + 1, length * SEGMENTS_A_READ):
        stop = min(start + length * SEGMENTS_A_READ, window.stop)
        data = raw.get_data(rows, start, stop, reject_by_annotation="omit", verbose="error")
        for first in range(0, data.shape[1] - length + 1, length):
            yield data[:, first : first + length]


def _condense(
    segments: Iterator[np.ndarray], sensors: Sensors, window: slice = slice(None)
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return whole segments, thinned evenly if need be, and if so a factor of the second moment."""
    kept: list[np.ndarray] = []
    moment, n_samples, stride = np.zeros((len(sensors.names),) * 2), 0, 1
    for number, segment in enumerate(segments):
        _check_finite(segment, sensors)
        fitted = segment[:, window]
        moment += fitted @ fitted.T
        n_samples += fitted.shape[1]
        if number % stride == 0:
            kept.append(np.array(segment, dtype=float))
        if len(kept) > 1 and len(kept) * fitted.shape[1] > EXCERPT_SAMPLES:
            kept, stride = kept[::2], 2 * stride
    if not kept:
        raise ValueError("No data are left to fit. Check the bad annotations and dropped epochs.")
    stacked = sensors.project(np.array(kept)).transpose(1, 0, 2)
    if n_samples <= EXCERPT_SAMPLES:
        return stacked, None
    scale = np.sqrt(np.maximum(np.diag(moment), 1e-300))
    values, vectors = np.linalg.eigh(moment / np.outer(scale, scale))
    return stacked, sensors.project(scale[:, None] * vectors * np.sqrt(values.clip(0) / n_samples))


def _excerpt(segments: np.ndarray) -> np.ndarray:
    """Cut evenly spread short segments out of one long one."""
    count = EXCERPT_SAMPLES // SEGMENT_SAMPLES
    starts = np.linspace(0, segments.shape[2] - SEGMENT_SAMPLES, count).astype(int)
    return np.concatenate([segments[:, :, s : s + SEGMENT_SAMPLES] for s in starts], axis=1)


def _check_finite(data: np.ndarray, sensors: Sensors) -> None:
    if np.iscomplexobj(data):
        raise ValueError("The data are complex. Use the real data from before apply_hilbert.")
    broken = ~np.isfinite(data).all(axis=1)
    if broken.any():
        raise ValueError(
            f"The data have NaN or infinite values in {listing(np.array(sensors.names)[broken])}. "
            "Add these channels to info['bads'], or crop the affected samples."
        )
