"""Turn Evoked, Epochs and Raw into the arrays that a fit needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import mne
import numpy as np

from .channels import Sensors, find_rows
from .fitted import Data, Fitted
from .moments import Moments, check_finite
from .reading import each_epoch, each_piece, equal_pieces, evenly, usable_spans

#: An excerpt holds about this many samples, in whole segments spread over the data.
EXCERPT_SAMPLES = 4096
#: The length of the segments that are cut out of continuous data.
SEGMENT_SAMPLES = 1024
#: A condition is a combination of others if they leave less than this share of it: rounding error.
DEPENDENT = 1e-5


@dataclass(frozen=True, eq=False)
class Recording:
    """The data of a fit, in its channels. All segments have the same noise level."""

    fitted: Fitted
    #: Projected copies on which the time courses are shown.
    evokeds: tuple[mne.Evoked, ...]
    #: Shape (n_conditions,): the factor that gives each of ``evokeds`` the noise of an average of
    #: ``nave`` trials.
    weights: np.ndarray
    nave: float
    #: The fitted samples of ``evokeds``.
    window: slice
    #: Shape (n_channels, k): columns whose mean second moment is that of the fitted data.
    samples: np.ndarray
    #: How many samples that is.
    n_samples: int
    #: The samples of a segment: the window and, if it adjoins that, the baseline.
    span: slice
    #: The baseline within a segment.
    quiet: slice | None
    #: Shape (n_segments, n_channels, n_times): the segments or, if they are many, an even sample of
    #: them.
    excerpt: np.ndarray
    #: Shape (n_segments, n_channels, n_baseline): their baselines, within the segments or not.
    baseline: np.ndarray | None
    #: Yields every segment: conditions times their weights, Epochs and Raw less their offsets.
    each_segment: Callable[[], Iterable[np.ndarray]]
    #: For Epochs, reads them again whole, less their offsets and not projected.
    each_trial: Callable[[], Iterator[np.ndarray]] | None = None
    #: The ``evokeds`` that are fitted: those that are no sum or difference of earlier ones.
    independent: tuple[int, ...] = (0,)
    #: For Epochs, the second moment of all their baselines, and the number of samples in it.
    baseline_moment: tuple[np.ndarray, int] | None = None

    @property
    def active(self) -> tuple[float, float]:
        """The longer side of the baseline, as shares of a segment."""
        length = self.excerpt.shape[2]
        start, stop = (0, 0) if self.quiet is None else (self.quiet.start, self.quiet.stop)
        return (stop / length, 1.0) if length - stop >= start else (0.0, start / length)


def read_recording(
    insts: Sequence[Data],
    fitted: Fitted,
    sensors: Sensors,
    window: slice,
    baseline: slice | None,
    nave: float | Sequence[float] | None,
) -> Recording:
    """Read the ``window`` and ``baseline`` samples, in memory that does not grow with the data."""
    rows = [find_rows(sensors.names, inst.ch_names) for inst in insts]
    naves = _naves(insts, nave)
    if not fitted.has_times:
        return _read_raw(insts[0], rows[0], sensors, window, float(naves[0]))
    span, quiet = window, None
    if baseline is not None and baseline.start <= window.stop and window.start <= baseline.stop:
        span = slice(min(window.start, baseline.start), max(window.stop, baseline.stop))
        if insts[0].baseline is not None:  # MNE's baseline holds time zero, ours does not
            baseline = slice(baseline.start, baseline.stop - 1)
        quiet = slice(baseline.start - span.start, baseline.stop - span.start)
    gathered, each_trial = _Gathered(len(sensors.names), window, len(insts[0].times)), None
    offset, mean_nave, moment = np.zeros(len(sensors.names)), float(naves[0]), None
    if fitted.has_trials:
        epochs, total, quiets = insts[0], 0.0, Moments(len(offset))
        for trial in each_epoch(epochs, rows[0]):
            check_finite(trial, sensors.names)
            gathered.add(trial)
            total += trial
            if baseline is not None:
                quiets.add(trial[:, baseline])
        if not gathered.count:
            raise ValueError("Every epoch was dropped. See epochs.drop_log for the reasons.")
        average = np.asarray(total / gathered.count)
        if epochs.baseline is None and not epochs.info["highpass"]:
            # Nothing has removed the amplifiers' offsets, which would pass for sources.
            before = epochs.times < 0
            offset = average[:, baseline or (before if before.any() else slice(None))].mean(axis=1)
        if quiets.count > len(offset):
            factor = sensors.project(quiets.factor(offset))
            moment = factor @ factor.T, quiets.count
        evokeds = [_shown(epochs, sensors, average, epochs.times[0], gathered.count)]
        weights, used = np.sqrt([gathered.count]), [0]

        def each_trial() -> Iterator[np.ndarray]:
            return (trial - offset[:, None] for trial in each_epoch(epochs, rows[0]))

        def each_segment() -> Iterator[np.ndarray]:
            return (trial[:, span] - offset[:, None] for trial in each_epoch(epochs, rows[0]))

    else:
        evokeds = [
            _shown(each, sensors, each.data[picks], each.times[0], each.nave)
            for each, picks in zip(insts, rows, strict=True)
        ]
        used = _independent_conditions(evokeds)
        mean_nave = float(naves[used].mean())
        weights = np.sqrt(naves / mean_nave)
        for index in used:
            gathered.add(evokeds[index].data * weights[index])

        def each_segment() -> Iterator[np.ndarray]:
            return (evokeds[i].data[:, span] * weights[i] for i in used)

    kept = sensors.project(np.array(gathered.kept) - offset[:, None])
    excerpt = kept[:, :, span]
    if gathered.moments.count <= EXCERPT_SAMPLES and gathered.stride == 1:
        samples = np.hstack(list(kept[:, :, window]))
    else:
        samples = sensors.project(gathered.moments.factor(offset)) * np.sqrt(len(offset))
    return Recording(
        fitted,
        tuple(evokeds),
        weights,
        mean_nave,
        window,
        samples,
        gathered.moments.count,
        span,
        quiet,
        excerpt,
        None if baseline is None else kept[:, :, baseline],
        each_segment,
        each_trial,
        tuple(used),
        moment,
    )


def _independent_conditions(evokeds: Sequence[mne.Evoked]) -> list[int]:
    """Leave out a sum or difference of earlier conditions, whose noise would count twice."""
    if len(evokeds) == 1:
        return [0]
    step = max(evokeds[0].data.shape[1] // 32, 1)
    some = np.array([evoked.data[:, ::step] for evoked in evokeds])
    scale = np.abs(some).max(axis=(0, 2), keepdims=True)
    columns = (some / np.where(scale > 0, scale, 1)).reshape(len(some), -1).T
    # The diagonal of R is what the earlier columns leave of each.
    left = np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))
    is_new = np.ones(len(some), bool)
    is_new[1 : len(left)] = (left >= DEPENDENT * np.linalg.norm(columns, axis=0)[: len(left)])[1:]
    return np.flatnonzero(is_new).tolist()


def _read_raw(
    raw: mne.io.BaseRaw, rows: np.ndarray, sensors: Sensors, window: slice, nave: float
) -> Recording:
    """Use every sample outside the bad annotations, less each channel's mean."""
    spans, moments = usable_spans(raw, window, "tmin and tmax"), Moments(len(rows))
    for span in spans:
        for piece in each_piece(raw, rows, span):
            check_finite(piece, sensors.names)
            moments.add(piece)

    def read(span: range) -> np.ndarray:
        return np.hstack(list(each_piece(raw, rows, span))) - moments.mean[:, None]

    pieces = equal_pieces(spans, SEGMENT_SAMPLES)
    excerpt = sensors.project(
        np.array([read(span) for span in evenly(pieces, EXCERPT_SAMPLES // len(pieces[0]))])
    )
    shown = next(span for span in spans if len(span) >= len(pieces[0]))[:EXCERPT_SAMPLES]
    evoked = _shown(raw, sensors, read(shown), shown.start / raw.info["sfreq"], 1)
    return Recording(
        Fitted.RAW,
        (evoked,),
        np.ones(1),
        nave,
        slice(0, len(shown)),
        sensors.project(moments.factor(moments.mean)) * np.sqrt(len(rows)),
        moments.count,
        slice(0, len(pieces[0])),
        None,
        excerpt,
        None,
        lambda: (read(span) for span in pieces),
    )


class _Gathered:
    """The second moment of all trials or conditions in the window, and an evenly spread few."""

    def __init__(self, n_channels: int, window: slice, n_times: int) -> None:
        self.window, self.count, self.stride = window, 0, 1
        self.moments = Moments(n_channels)
        self.most = max(2 * EXCERPT_SAMPLES // n_times, 1)
        self.kept: list[np.ndarray] = []

    def add(self, trial: np.ndarray) -> None:
        self.moments.add(trial[:, self.window])
        if self.count % self.stride == 0:
            self.kept.append(trial)
        if len(self.kept) > self.most:
            self.kept, self.stride = self.kept[::2], 2 * self.stride
        self.count += 1


def make_evoked(
    data: np.ndarray, info: mne.Info, tmin: float, comment: str, nave: float
) -> mne.Evoked:
    """Build an Evoked that starts at ``tmin`` exactly: MNE alone rounds it to a whole sample."""
    evoked = mne.EvokedArray(data, info, tmin, comment, nave, verbose="error")
    if evoked.times[0] != tmin:
        evoked.shift_time(tmin, relative=False)
    return evoked


def _naves(insts: Sequence[Data], nave: float | Sequence[float] | None) -> np.ndarray:
    given = [getattr(inst, "nave", 1) for inst in insts] if nave is None else nave
    naves = np.asarray(given, dtype=float)
    if naves.shape not in ((), (len(insts),)) or not np.all((naves > 0) & np.isfinite(naves)):
        raise ValueError(
            f"nave is {given!r}. Pass nave=, a positive number of trials, or one a condition."
        )
    return naves + np.zeros(len(insts))


def _shown(inst: Data, sensors: Sensors, data: np.ndarray, tmin: float, nave: float) -> mne.Evoked:
    """Build the Evoked that a fit keeps: its channels, projected, and nothing of the caller's."""
    check_finite(data, sensors.names)
    info = inst.info  # the Evoked copies it
    if list(sensors.names) != inst.ch_names:
        info = mne.pick_info(info, find_rows(sensors.names, inst.ch_names), verbose="error")
    comment = getattr(inst, "comment", None) or ""
    evoked = make_evoked(sensors.project(data), info, tmin, comment, nave)
    evoked.baseline = getattr(inst, "baseline", None)
    return evoked
