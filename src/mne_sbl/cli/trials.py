"""Make trials of long blocks, and drop the trials that swing too far."""

from collections import Counter

import mne
import numpy as np

from ..meeg.inputs.channels import find_rows, fitted_channels
from ..meeg.inputs.marks import annotated
from ..meeg.inputs.states import STRETCH

#: ``--reject auto`` drops a trial in which a channel swings this many times as far as it does in
#: its median trial. Blinks and movements do, and the waxing of a rhythm seldom does.
UNUSUAL_SWING = 4.0


def in_blocks(raw: mne.io.BaseRaw, events: np.ndarray) -> tuple[np.ndarray, float] | None:
    """If the events typically last two stretches or more, give an event for each, and its end."""
    sfreq, notes = raw.info["sfreq"], raw.annotations
    step, is_mark = int(STRETCH * sfreq), np.isin(notes.description, annotated(raw))
    marks = np.rint(np.column_stack([notes.onset, notes.duration])[is_mark] * sfreq).astype(int)
    lasting = [marks[marks[:, 0] == at, 1].max(initial=0) // step for at in events[:, 0]]
    if np.median(lasting) < 2:
        return None
    offsets = step * np.concatenate([np.arange(count) for count in lasting])
    events = np.repeat(events, lasting, axis=0) + np.outer(offsets, [1, 0, 0])
    return events[np.argsort(events[:, 0], kind="stable")], (step - 1) / sfreq


def reject(trials: mne.BaseEpochs, rule: str | float, used: list[str]) -> str:
    """Drop trials by the ``used`` channels, and say so. ``rule`` is "auto", "none" or µV of EEG."""
    good = [name for name in fitted_channels(trials.info) if name not in trials.info["bads"]]
    good = [name for name, row in zip(good, find_rows(good, used), strict=True) if row >= 0]
    if rule == "none" or not (len(trials) and good):
        return "none (--reject)"
    swings = np.ptp(trials.get_data(good), axis=2)
    if isinstance(rule, str):
        limits = UNUSUAL_SWING * np.median(swings, axis=0)
        what = f"{UNUSUAL_SWING:g} times a channel's usual one"
    else:
        is_eeg = np.array(trials.get_channel_types(good)) == "eeg"
        if not is_eeg.any():
            raise ValueError("--reject in microvolts needs EEG. Use --reject auto.")
        limits, what = np.where(is_eeg, 1e-6 * rule, np.inf), f"{rule:g} µV"
    is_over = (swings > limits).any(axis=1)
    text = f"{is_over.sum()} of {len(trials)} trials have a swing over {what}"
    if is_over.any():
        text += f", most often in {good[np.sum(swings > limits, axis=0).argmax()]}"
    if is_over.all():
        raise ValueError(f"{text}. Raise --reject, or leave out noisy channels with --bads.")
    trials.drop(is_over, "swing")
    return f"{text} (--reject); left: {counts(trials)}"


def counts(trials: mne.BaseEpochs) -> str:
    """Say how many trials each condition has."""
    found = Counter(trials.events[:, 2].tolist())
    return ", ".join(f"{found[code]} {name!r}" for name, code in trials.event_id.items())
