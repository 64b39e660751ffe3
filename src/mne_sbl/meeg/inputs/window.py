"""Choose which samples are fitted and which are the baseline."""

from numbers import Real

import mne
import numpy as np

from ..notes import Notes
from .fitted import Data

Baseline = str | tuple[float | None, float | None] | None

#: A baseline with fewer samples than this says nothing about the noise's pattern.
MIN_BASELINE_SAMPLES = 5
#: A stretch with this many times the power of the quiet ones holds a response. Noise seldom does.
LOUD = 10.0
_BLOCKS = 8


def choose_samples(
    inst: Data, tmin: float | None, tmax: float | None, baseline: Baseline, notes: Notes
) -> tuple[slice, slice | None]:
    """Return the fitted samples and the baseline's. They never overlap."""
    times = inst.times
    window = samples_between(times, tmin, tmax, "tmin and tmax")
    if baseline is None:
        return window, None
    quiet = (
        _automatic(inst)
        if isinstance(baseline, str)
        else samples_between(times, *baseline, "baseline")
    )
    if baseline != "auto" and _length(quiet) == len(times) and tmin is None and tmax is None:
        raise ValueError(
            f"baseline={baseline!r} covers every sample and leaves none to fit. Shorten it, or "
            "pass baseline=None to learn the noise with the sources."
        )
    if _length(quiet) < MIN_BASELINE_SAMPLES:
        notes.tell("There is no baseline of usable length, so the noise is learned from the data.")
        return window, None

    # An end of the window that the caller left open gives way to the baseline. Then the baseline
    # gives way to the window.
    before, after = _outside(window, quiet)
    fitted = window
    is_lead_in = _length(before) <= _length(after) and times[quiet.start] < 0
    if tmin is None and _length(after) and (is_lead_in or not _length(before)):
        fitted = after
    elif tmax is None and _length(before) and not _length(after):
        fitted = before
    quiet = max(_outside(quiet, fitted), key=_length)
    if _length(quiet) < MIN_BASELINE_SAMPLES:
        notes.tell("The fitted window holds the baseline, so the noise is learned from the data.")
        return window, None
    if fitted == after and _length(before):
        notes.tell("The samples before the baseline are not fitted. Set tmin to include them.")
    return fitted, quiet


def lead_in(inst: Data, window: slice) -> slice | None:
    """Return the samples that are likely to be quiet, if they leave some of the window.

    An average shows where it was baseline corrected, even after its times were shifted.
    """
    quiet = _automatic(inst)
    if isinstance(inst, mne.Evoked) and inst.baseline is not None and inst.data.any():
        sums = np.cumsum(inst.data, axis=1) / inst.data.std(axis=1, keepdims=True).clip(1e-300)
        ends = np.flatnonzero(np.median(np.abs(sums), axis=0) < 1e-4) + 1
        quiet = slice(0, int(ends[-1])) if len(ends) and ends[-1] < len(inst.times) else quiet
    if getattr(inst, "baseline", None) is None and 2 * _length(quiet) > len(inst.times):
        return None  # locked to a response, or to nothing
    is_covered = quiet.start <= window.start and window.stop <= quiet.stop
    return None if is_covered or _length(quiet) < MIN_BASELINE_SAMPLES else quiet


def holds_response(data: np.ndarray, quiet: slice) -> bool:
    """Tell whether the baseline has about the loudest part of the data, (n_channels, n_times)."""
    length = data.shape[1] // _BLOCKS
    if length < MIN_BASELINE_SAMPLES:
        return False
    scaled = data[:, : length * _BLOCKS] / np.median(data.std(axis=1) + 1e-300)
    power = scaled.reshape(len(data), _BLOCKS, length).var(axis=2).mean(axis=0)
    starts = np.arange(_BLOCKS) * length
    loudest = power[(starts >= quiet.start) & (starts + length <= quiet.stop)].max(initial=0)
    return bool(loudest > max(LOUD * np.quantile(power, 0.25), power.max() / 3))


def check_baseline(baseline: Baseline) -> None:
    """Refuse a ``baseline`` of the wrong form."""
    is_pair = isinstance(baseline, tuple | list) and len(baseline) == 2
    is_pair = is_pair and all(end is None or isinstance(end, Real) for end in baseline or ())
    if not (baseline is None or is_pair or (isinstance(baseline, str) and baseline == "auto")):
        raise ValueError(f"baseline must be 'auto', None or (start, stop), not {baseline!r}.")


def _automatic(inst: Data) -> slice:
    """Take the recorded baseline or, if there is none or it is all the epoch, the time before 0."""
    times, recorded = inst.times, _recorded(inst)
    if 0 < _length(recorded) < len(times):
        return recorded
    return slice(0, int(np.searchsorted(times, -0.5 / inst.info["sfreq"])))


def _recorded(inst: Data) -> slice:
    half_step = 0.5 / inst.info["sfreq"]
    start, stop = getattr(inst, "baseline", None) or (np.inf, np.inf)
    start, stop = -np.inf if start is None else start, np.inf if stop is None else stop
    return slice(*np.searchsorted(inst.times, [start - half_step, stop + half_step]).tolist())


def samples_between(times: np.ndarray, start: float | None, stop: float | None, what: str) -> slice:
    """Return the samples from ``start`` to ``stop``, or refuse ``what`` if there are none."""
    half_step = (times[1] - times[0]) / 2 if len(times) > 1 else 1e-9
    low, high = -np.inf if start is None else start, np.inf if stop is None else stop
    first, last = np.searchsorted(times, [low - half_step, high + half_step])
    if not (low <= high and first < last):
        raise ValueError(
            f"No sample lies between {start} and {stop} ({what}). The data run from "
            f"{times[0]:.4g} to {times[-1]:.4g}; times are in seconds."
        )
    return slice(int(first), int(last))


def _outside(samples: slice, other: slice) -> tuple[slice, slice]:
    """Return the samples that come before the others, and those that come after."""
    return (
        slice(samples.start, min(samples.stop, other.start)),
        slice(max(samples.start, other.stop), samples.stop),
    )


def _length(samples: slice) -> int:
    return max(samples.stop - samples.start, 0)
