"""Cut marked events, and stretches of the background between them, out of Epochs or Raw."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np

from ..inputs.marks import annotated, find_events
from ..inputs.reading import evenly
from ..notes import Notes

#: Seconds on each side of its mark within which an event peaks, unless the caller says otherwise.
REACH = 0.075
#: The most events: the work of clustering grows with their cube.
MAX_EVENTS = 3000
#: The most stretches of background that are used and the fewest, and the fewest samples in one.
MOST_STRETCHES, FEWEST_STRETCHES, FEWEST_SAMPLES = 180, 8, 8


@dataclass(frozen=True, eq=False)
class Segments:
    """Events and ``background``, each (count, n_channels, n_times), less the level at their ends.

    The middle half of ``times`` is the ``window``. ``rows`` has each event's columns of the table.
    """

    events: np.ndarray
    background: np.ndarray
    info: mne.Info
    times: np.ndarray
    window: slice
    rows: list[dict[str, int | float | str | None]]

    @property
    def taper(self) -> np.ndarray:
        """Fades a segment in and out, or the slow noise at its ends would leak into every band."""
        return np.hanning(len(self.times) + 2)[1:-1]


def cut_events(
    data: mne.BaseEpochs | mne.io.BaseRaw,
    names: str | Sequence[str] | np.ndarray | None,
    tmin: float | None,
    tmax: float | None,
    notes: Notes,
) -> Segments:
    """Cut a segment twice as long as ``tmin`` to ``tmax`` around each event, and others away."""
    if not isinstance(data, mne.BaseEpochs | mne.io.BaseRaw):
        raise TypeError(f"data must be Epochs or an annotated Raw, not {type(data).__name__}.")
    sfreq, is_raw, reach = data.info["sfreq"], isinstance(data, mne.io.BaseRaw), REACH
    if not is_raw:  # an epoch must hold the event's segment and one more
        sides = sorted([-data.times[0], data.times[-1]])
        reach = max(min(reach, sides[0] / 2, sides[1] / 6), 0)
    tmin, tmax = -reach if tmin is None else tmin, reach if tmax is None else tmax
    start, stop = np.trunc(np.array([3 * tmin - tmax, 3 * tmax - tmin]) * sfreq / 2) / sfreq
    is_inside = is_raw or data.times[0] - 1e-9 <= start < stop <= data.times[-1] + 1e-9
    if not (is_inside and FEWEST_SAMPLES <= (stop - start) * sfreq < len(data.times)):
        raise ValueError(
            f"Events that peak from tmin={tmin:.3g} to tmax={tmax:.3g} s need the data from "
            f"{start:.3g} to {stop:.3g} s, in at least {FEWEST_SAMPLES} samples. Change those "
            "times, cut the epochs from -0.5 to 0.5 s, or pass the Raw."
        )
    chosen = np.atleast_1d([] if names is None else names)
    if is_raw:
        epochs, quiet = _from_raw(data, chosen, start, stop, notes)
    else:
        epochs = data[list(map(str, chosen))] if len(chosen) else data.copy()
    if len(epochs.events) > MAX_EVENTS:
        raise ValueError(f"There are over {MAX_EVENTS:,} events. Fit them in parts.")
    if dropped := len(epochs.events) - len(epochs.drop_bad()):
        notes.warn(f"Left out {dropped} events in bad stretches or at the ends of the recording.")
    if not len(epochs):
        raise ValueError("No event is left. Check the bad annotations and the epochs' rejection.")

    trials = epochs.get_data(copy=False)
    first, last = np.abs(epochs.times[:, None] - [start, stop]).argmin(axis=0).tolist()
    length = last - first + 1
    if not is_raw:  # they overlap each other by half, and the event's faded end by a few samples
        starts = [*range(0, first - length + 4, length // 2)]
        starts += range(trials.shape[2] - length, last - 3, -(length // 2))
        pieces = [trial[:, at : at + length] for trial in trials for at in starts]
        quiet = np.array(evenly(pieces, MOST_STRETCHES))
    if len(quiet) < FEWEST_STRETCHES:
        remedy = "Check tmin and tmax, in seconds" if is_raw else "Pass longer epochs, or the Raw"
        raise ValueError(
            f"The data hold {len(quiet)} stretches of {length / sfreq:.3g} s away from the events, "
            f"and the background needs {FEWEST_STRETCHES}. {remedy}."
        )
    ends = 1 - np.hanning(length + 2)[1:-1, None]
    events, quiet = (x - x @ ends / ends.sum() for x in (trials[:, :, first : last + 1], quiet))
    codes = {code: name for name, code in epochs.event_id.items()}
    rows = [
        {"event": number, "description": str(codes[code]), "sample": sample}
        for number, (sample, _, code) in enumerate(epochs.events.tolist())
    ]
    times, window = epochs.times[first : last + 1], slice(length // 4, length - length // 4)
    return Segments(events, quiet, epochs.info, times, window, rows)


def _from_raw(
    raw: mne.io.BaseRaw, chosen: np.ndarray, start: float, stop: float, notes: Notes
) -> tuple[mne.Epochs, np.ndarray]:
    """Return the chosen events, and stretches at least one segment away from all of them."""
    if chosen.ndim == 2:
        events, codes = np.unique(chosen, axis=0), None
    else:
        events, codes = find_events(raw, list(map(str, chosen)) or annotated(raw))
    marked = np.isin(np.rint(raw.annotations.onset * raw.info["sfreq"]), events[:, 0])
    if (longest := raw.annotations.duration[marked].max(initial=0)) > stop:
        notes.warn(
            f"The annotations last up to {longest:.2g} s, but peaks are sought around their "
            "onsets. Mark the peaks, or let tmin and tmax span the annotations."
        )
    options = {"tmin": start, "tmax": stop, "baseline": None, "proj": False}
    length = int((stop - start) * raw.info["sfreq"]) + 1
    comb = np.arange(raw.first_samp, raw.last_samp, length // 2)
    before, after = np.searchsorted(events[:, 0], [comb - 1.5 * length, comb + 1.5 * length])
    samples = evenly(comb[before == after].tolist(), MOST_STRETCHES)
    quiet = mne.Epochs(raw, [[at, 0, 1] for at in samples], **options).get_data() if samples else []
    epochs = mne.Epochs(raw, events, codes, event_repeated="drop", on_missing="ignore", **options)
    return epochs, np.asarray(quiet)
