"""Read the data, as averages or trials, and the noise, as a covariance, trials or a recording."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import mne

from ..meeg.inputs.files import read_evokeds, read_file
from ..meeg.noise.recorded import NoiseInput

#: What a fit takes: an average or several, the forward and the noise.
Inputs: TypeAlias = tuple[mne.Evoked | list[mne.Evoked], mne.Forward, NoiseInput]
#: The name of the average of trials of several kinds.
ALL_TRIALS = "all"
_DATA = "evoked responses (-ave.fif) or trials (-epo.fif)"


def read_data(path: Path, role: str) -> list[mne.Evoked] | mne.BaseEpochs:
    """Read averages or trials, whichever the file holds. ``role`` names the argument."""
    return _read([_read_averages, mne.read_epochs], path, role, _DATA)


def read_any(path: Path, role: str) -> list[mne.Evoked] | mne.BaseEpochs | mne.io.BaseRaw:
    """Read averages, trials or a recording, in any format that MNE knows."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    needs = {"info": None} if ending == ".mat" else {}
    others: dict[str, list[Callable]] = {
        ".fif": [_read_averages, mne.read_epochs],
        ".set": [mne.read_epochs_eeglab],
        ".mat": [partial(mne.read_epochs_fieldtrip, **needs)],
    }
    kind = f"{_DATA}, or a continuous recording"
    continuous = partial(mne.io.read_raw, preload=True, **needs)
    return _read([*others.get(ending, []), continuous], path, role, kind)


def read_noise(path: Path, role: str) -> mne.Covariance | mne.BaseEpochs | mne.io.BaseRaw:
    """Read a covariance, trials or a recording, whichever the file holds."""
    kind = "a noise covariance (-cov.fif), trials (-epo.fif) or a recording (raw.fif)"
    return _read([mne.read_cov, mne.read_epochs, mne.io.read_raw_fif], path, role, kind)


def read_forward(path: Path, role: str) -> mne.Forward:
    """Read a forward model."""
    return read_file(mne.read_forward_solution, path, role, "a forward model (-fwd.fif)")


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


def _read(readers: list[Callable], path: Path, role: str, kind: str) -> Any:
    """Try each reader, since neither MNE nor EEGLAB tells the kinds apart by their endings."""

    def first_that_reads(path: Path) -> Any:
        reasons = []
        for reader in readers:
            try:
                return reader(path)
            except (ValueError, RuntimeError) as error:
                reasons.append(str(error))
        raise ValueError("; ".join(dict.fromkeys(reasons)))

    return read_file(first_that_reads, path, role, kind)
