"""Turn Evoked, Epochs and Raw into the arrays that a fit needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from .channels import Sensors, find_rows
from .moments import Moments, check_finite
from .reading import each_epoch, each_piece, good_spans

#: The noise is learned from at most this many samples, in segments spread over the data.
EXCERPT_SAMPLES = 4096
#: The length of the segments that are cut out of continuous data.
SEGMENT_SAMPLES = 1024
#: A condition is a combination of others if they leave less than this share of it: rounding error.
DEPENDENT = 1e-5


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
        The factor that gives each of ``evokeds`` the noise of an average of ``nave`` trials.
    nave : float
    window : slice
        The fitted samples of ``evokeds``.
    segments : ndarray, shape (n_channels, n_segments, n_times)
        The fitted data or, if they are long, an excerpt.
    baseline : ndarray, shape (n_channels, n_segments, n_baseline) | None
    moment : ndarray, shape (n_channels, n_channels) | None
        If ``segments`` is an excerpt, a factor of the mean second moment of all the fitted data.
    each_trial : callable | None
        For Epochs, reads them again, less their offsets and not projected.
    """

    fitted: str
    evokeds: tuple[mne.Evoked, ...]
    weights: np.ndarray
    nave: float
    window: slice
    segments: np.ndarray
    baseline: np.ndarray | None
    moment: np.ndarray | None
    each_trial: Callable[[], Iterator[np.ndarray]] | None = None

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
    naves = _naves(insts, nave)
    if fitted == "raw":
        return _read_raw(insts[0], rows[0], sensors, window, baseline, float(naves[0]))
    if fitted == "epochs":
        return _read_epochs(insts[0], rows[0], sensors, window, baseline, float(naves[0]))
    weights = np.sqrt(naves / naves.mean())
    evokeds = tuple(
        _shown(each, sensors, each.data[picks], each.times[0], each.nave)
        for each, picks in zip(insts, rows, strict=True)
    )
    trials = _Trials(len(sensors.names), window, baseline)
    for index in _independent_conditions(evokeds):
        trials.add(evokeds[index].data * weights[index])
    arrays = trials.arrays(sensors, np.zeros(len(sensors.names)))
    return Recording(fitted, evokeds, weights, float(naves.mean()), window, *arrays)


def _independent_conditions(evokeds: Sequence[mne.Evoked]) -> np.ndarray:
    """Leave out a sum or difference of earlier conditions, whose noise would count twice."""
    some = np.array([evoked.data[:, :SEGMENT_SAMPLES] for evoked in evokeds])
    scale = np.abs(some).max(axis=(0, 2), keepdims=True)
    columns = (some / np.where(scale > 0, scale, 1)).reshape(len(some), -1).T
    kept = [0]
    for index in range(1, len(some)):
        column, basis = columns[:, index], np.linalg.qr(columns[:, kept])[0]
        left = np.linalg.norm(column - basis @ (basis.T @ column))
        kept += [index] if left >= DEPENDENT * np.linalg.norm(column) else []
    return np.array(kept)


def _read_epochs(
    epochs: Any,
    rows: np.ndarray,
    sensors: Sensors,
    window: slice,
    baseline: slice | None,
    nave: float,
) -> Recording:
    trials, total = _Trials(len(rows), window, baseline), np.zeros((len(rows), len(epochs.times)))
    for trial in each_epoch(epochs, rows):
        check_finite(trial, sensors.names)
        trials.add(trial)
        total += trial
    if not trials.count:
        raise ValueError("Every epoch was dropped. See epochs.drop_log for the reasons.")
    average, offset = total / trials.count, np.zeros(len(rows))
    if epochs.baseline is None and not epochs.info["highpass"]:
        # Nothing has removed the amplifiers' offsets, which would pass for sources.
        before = epochs.times < 0
        offset = average[:, baseline or (before if before.any() else slice(None))].mean(axis=1)
    evoked = _shown(epochs, sensors, average, epochs.times[0], trials.count)
    weights = np.sqrt([trials.count])

    def each_trial() -> Iterator[np.ndarray]:
        return (trial - offset[:, None] for trial in each_epoch(epochs, rows))

    arrays = trials.arrays(sensors, offset)
    return Recording("epochs", (evoked,), weights, nave, window, *arrays, each_trial)


def _read_raw(
    raw: Any, rows: np.ndarray, sensors: Sensors, window: slice, baseline: slice | None, nave: float
) -> Recording:
    """Use every sample outside the bad annotations, less each channel's mean."""
    spans, moments = _good_spans(raw, window, "tmin and tmax"), Moments(len(rows))
    for span in spans:
        for piece in each_piece(raw, rows, span):
            check_finite(piece, sensors.names)
            moments.add(piece)

    def read(span: range) -> np.ndarray:
        data = np.hstack(list(each_piece(raw, rows, span)))
        check_finite(data, sensors.names)
        return sensors.project(data - moments.mean[:, None])

    segments, quiet = np.stack([read(span) for span in _excerpt(spans)], axis=1), None
    if baseline is not None:
        quiet_spans = _excerpt(_good_spans(raw, baseline, "baseline"))
        quiet = np.stack([read(span) for span in quiet_spans], axis=1)
    is_whole = segments[0].size == moments.count
    moment = None if is_whole else sensors.project(moments.factor(moments.mean))
    wanted = min(max(map(len, spans)), SEGMENT_SAMPLES)
    shown = next(span for span in spans if len(span) >= wanted)[:EXCERPT_SAMPLES]
    evoked = _shown(raw, sensors, read(shown), shown.start / raw.info["sfreq"], 1)
    window = slice(0, len(shown))
    return Recording("raw", (evoked,), np.ones(1), nave, window, segments, quiet, moment)


class _Trials:
    """Gathers the second moment of all trials or conditions, and keeps an evenly spread few."""

    def __init__(self, n_channels: int, window: slice, baseline: slice | None) -> None:
        self.window, self.count, self.stride = window, 0, 1
        self.moments = Moments(n_channels)
        parts = [window] if baseline is None else [window, baseline]
        self.cuts = [_excerpt([range(part.start, part.stop)]) for part in parts]
        self.most = max(EXCERPT_SAMPLES // max(sum(map(len, cuts)) for cuts in self.cuts), 1)
        self.kept: list[list[np.ndarray]] = []

    def add(self, trial: np.ndarray) -> None:
        self.moments.add(trial[:, self.window])
        if self.count % self.stride == 0:
            self.kept.append([trial[:, np.array(cuts)] for cuts in self.cuts])
        if len(self.kept) > self.most:
            self.kept, self.stride = self.kept[::2], 2 * self.stride
        self.count += 1

    def arrays(
        self, sensors: Sensors, offset: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return the segments, baseline and moment of a Recording, about each channel's offset."""
        parts = []
        for kept in zip(*self.kept, strict=True):
            part = np.concatenate(kept, axis=1) - offset[:, None, None]
            parts.append(sensors.project(part.reshape(len(part), -1)).reshape(part.shape))
        is_whole = parts[0][0].size == self.moments.count
        moment = None if is_whole else sensors.project(self.moments.factor(offset))
        return parts[0], parts[1] if len(parts) > 1 else None, moment


def _good_spans(raw: Any, samples: slice, what: str) -> list[range]:
    spans = good_spans(raw, samples)
    if not spans:
        raise ValueError(
            f"Bad annotations cover every sample of the chosen times ({what}). Choose other "
            "times, or check raw.annotations."
        )
    return spans


def _excerpt(spans: list[range]) -> list[range]:
    """Choose evenly spread segments of one length, none of which crosses a gap."""
    lengths = np.sort([len(span) for span in spans])
    if len(spans) == 1 and lengths[0] <= EXCERPT_SAMPLES:
        return spans
    # At least half of the samples lie in spans of this length or more.
    typical = lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)]
    length = min(int(typical), SEGMENT_SAMPLES)
    starts = [at for span in spans for at in range(span.start, span.stop - length + 1, length)]
    chosen = np.linspace(0, len(starts) - 1, min(EXCERPT_SAMPLES // length, len(starts)))
    return [range(starts[index], starts[index] + length) for index in chosen.astype(int)]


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
    check_finite(data, sensors.names)
    info = mne.pick_info(inst.info, find_rows(sensors.names, inst.ch_names), verbose="error")
    comment = getattr(inst, "comment", None) or ""
    evoked = make_evoked(sensors.project(data), info, tmin, comment, nave)
    evoked.baseline = getattr(inst, "baseline", None)
    return evoked
