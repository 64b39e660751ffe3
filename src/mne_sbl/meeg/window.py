"""Choose which samples are fitted and which are the baseline."""

from __future__ import annotations

from typing import Any

import numpy as np

Baseline = str | tuple[float | None, float | None] | None

#: A baseline with fewer samples than this says nothing about the noise's pattern.
MIN_BASELINE_SAMPLES = 5


def choose_samples(
    inst: Any, tmin: float | None, tmax: float | None, baseline: Baseline, notes: list[str]
) -> tuple[slice, slice | None]:
    """Return the fitted samples and the baseline's. They never overlap."""
    times = inst.times
    window = _span(times, tmin, tmax, "tmin and tmax")
    if baseline is None:
        return window, None
    is_auto = isinstance(baseline, str)
    quiet = _automatic(inst) if is_auto else _span(times, *baseline, "baseline")
    before = slice(window.start, min(window.stop, quiet.start))
    after = slice(max(window.start, quiet.stop), window.stop)
    rest = max(after, before, key=_length)
    if _length(quiet) < MIN_BASELINE_SAMPLES:
        notes.append(
            "There is no baseline of usable length, so the noise is learned from the data."
        )
        return window, None
    if _length(rest) and (tmin is None or tmax is None or rest == window):
        if not (_length(before) and _length(after)):
            return rest, quiet
        # A baseline inside the window: all of the window is fitted, and its noise learned there.
    elif not is_auto and not _length(rest) and tmin is None and tmax is None:
        raise ValueError(
            f"baseline={baseline!r} covers every sample and leaves none to fit. Shorten it, or "
            "pass baseline=None to learn the noise with the sources."
        )
    notes.append("The fitted window overlaps the baseline, so the noise is learned from the data.")
    return window, None


def check_baseline(baseline: Baseline) -> None:
    """Refuse a ``baseline`` of the wrong form."""
    is_pair = isinstance(baseline, tuple | list) and len(baseline) == 2
    if not (baseline is None or is_pair or (isinstance(baseline, str) and baseline == "auto")):
        raise ValueError(f"baseline must be 'auto', None or (start, stop), not {baseline!r}.")


def _automatic(inst: Any) -> slice:
    """Take the recorded baseline or, if there is none or it is all the epoch, the time before 0."""
    times, half_step = inst.times, 0.5 / inst.info["sfreq"]
    start, stop = getattr(inst, "baseline", None) or (np.inf, np.inf)
    start, stop = -np.inf if start is None else start, np.inf if stop is None else stop
    first, last = np.searchsorted(times, [start - half_step, stop + half_step])
    if 0 < last - first < len(times):
        return slice(int(first), int(last))
    return slice(0, int(np.searchsorted(times, -half_step)))


def _span(times: np.ndarray, start: float | None, stop: float | None, what: str) -> slice:
    half_step = (times[1] - times[0]) / 2 if len(times) > 1 else 1e-9
    low, high = -np.inf if start is None else start, np.inf if stop is None else stop
    first, last = np.searchsorted(times, [low - half_step, high + half_step])
    if not (low <= high and first < last):
        raise ValueError(
            f"No sample lies between {start} and {stop} ({what}). The data run from "
            f"{times[0]:.4g} to {times[-1]:.4g}; times are in seconds."
        )
    return slice(int(first), int(last))


def _length(samples: slice) -> int:
    return max(samples.stop - samples.start, 0)
