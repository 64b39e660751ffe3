"""Read the data, as averages or trials, and the noise, as a covariance, trials or a recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import mne

from ..meeg.inputs.files import read_evokeds, read_file

T = TypeVar("T")
#: The name of the average of trials of several kinds.
ALL_TRIALS = "all"


def read_data(path: Path, role: str) -> list[mne.Evoked] | mne.BaseEpochs:
    """Read averages or trials, whichever the file holds. ``role`` names the argument."""
    reader = partial(_first_that_reads, [_read_averages, mne.read_epochs])
    return read_file(reader, path, role, "evoked responses (-ave.fif) or trials (-epo.fif)")


def read_noise(path: Path, role: str) -> mne.Covariance | mne.BaseEpochs | mne.io.BaseRaw:
    """Read a covariance, trials or a recording, whichever the file holds."""
    reader = partial(_first_that_reads, [mne.read_cov, mne.read_epochs, mne.io.read_raw_fif])
    kind = "a noise covariance (-cov.fif), trials (-epo.fif) or a recording (raw.fif)"
    return read_file(reader, path, role, kind)


def average_trials(
    epochs: mne.BaseEpochs, wanted: Sequence[str] | None, path: Path
) -> tuple[list[mne.Evoked], list[mne.BaseEpochs]]:
    """Return the average and the trials of each wanted condition, or else of all the trials."""
    if not len(epochs):
        raise ValueError(f"{path} holds no trial: all were dropped. Check its drop_log.")
    names = list(epochs.event_id)
    conditions = dict(_select(epochs, text, path) for text in wanted or ())
    conditions = conditions or {names[0] if len(names) == 1 else ALL_TRIALS: epochs}
    evokeds = [trials.average() for trials in conditions.values()]
    for evoked, name in zip(evokeds, conditions, strict=True):
        evoked.comment = name
    return evokeds, list(conditions.values())


def _select(epochs: mne.BaseEpochs, text: str, path: Path) -> tuple[str, mne.BaseEpochs]:
    """Name and choose a condition's trials. A name comes first, then a number, then tags."""
    names = list(epochs.event_id)
    name = text if text in names else {str(i): n for i, n in enumerate(names)}.get(text, text)
    events = mne.event.match_event_names(names, [name], on_missing="ignore")
    codes = [epochs.event_id[event] for event in events]
    rows = [row for row, code in enumerate(epochs.events[:, 2]) if code in codes]
    if not rows:
        known = ", ".join(f"{index}: {each!r}" for index, each in enumerate(names))
        raise ValueError(f"{path} has no trial of condition {text!r}. Choose among {known}.")
    return name, epochs[rows]


def _read_averages(path: Path) -> list[mne.Evoked]:
    if not (evokeds := read_evokeds(path)):  # MNE finds none in a file of trials, with no error
        raise ValueError("It holds no average")
    return evokeds


def _first_that_reads(readers: Sequence[Callable[[Path], T]], path: Path) -> T:
    """Go by the content, since MNE does not enforce its endings. Fail as the first reader does."""
    try:
        return readers[0](path)
    except ValueError:
        for reader in readers[1:]:
            with suppress(ValueError):
                return reader(path)
        raise
