"""Choose events by name among a recording's annotations and triggers."""

import mne
import numpy as np

from .channels import listing


def annotated(raw: mne.io.BaseRaw) -> list[str]:
    """Name the kinds of annotation, except those of bad stretches and of edges."""
    names = dict.fromkeys(map(str, raw.annotations.description))
    return [name for name in names if not name.lower().startswith(("bad", "edge"))]


def find_events(raw: mne.io.BaseRaw, wanted: list[str] | None) -> tuple[np.ndarray, dict[str, int]]:
    """Return the wanted annotations and triggers as events, and the code of each condition."""
    known = {name: code for code, name in enumerate(annotated(raw), 1)}
    events = mne.events_from_annotations(raw, known)[0] if known else np.empty((0, 3), int)
    if "stim" in raw.get_channel_types():
        mask = 0xFFFF if str(raw.filenames[0]).lower().endswith(".bdf") else None  # status bits
        triggers = mne.find_events(raw, shortest_event=1, mask=mask, verbose="error")
        events = np.vstack([events, triggers + np.array([0, 0, len(known)])])
        known = {str(code): int(code) + len(known) for code in np.unique(triggers[:, 2])} | known
    return choose_events(events[np.argsort(events[:, 0], kind="stable")], known, wanted)


def choose_events(
    events: np.ndarray, known: dict[str, int], wanted: list[str] | None
) -> tuple[np.ndarray, dict[str, int]]:
    """Keep the events of each condition, such as ``"T1"`` or ``"cue=T1,T2"``, with a new code."""
    counts = [f"{name!r} ({np.sum(events[:, 2] == code)})" for name, code in known.items()]
    offer = f"The recording has: {listing(counts, 30) or 'no annotation or trigger'}."
    if not wanted:
        raise ValueError(f"Say where to cut trials with --events (events= in Python). {offer}")
    codes = np.zeros(len(events), int)
    names: dict[str, int] = {}
    for text in wanted:
        name, _, listed = (text, "", "") if text in known else text.partition("=")
        for part in listed.split(",") if listed else [name]:
            tagged = mne.event.match_event_names(known, [part], on_missing="ignore")
            found = [part] if part in known else tagged
            if not (is_one := np.isin(events[:, 2], [known[each] for each in found])).any():
                hint = f"To call one of them {name!r}, write {name}=ITS_NAME."
                raise ValueError(f"There is no event {part!r}. {offer} {hint}")
            if codes[is_one].any():
                raise ValueError(f"The event {part!r} is in two conditions. Run them one by one.")
            codes[is_one] = names.setdefault(name, len(names) + 1)
    return np.column_stack([events[:, :2], codes])[codes > 0], names
