"""The steps from a file to trials and a head. Each is printed, and each has an option."""

from __future__ import annotations

import argparse
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import mne
import numpy as np
from mne.transforms import apply_trans, invert_transform

from ..head.caps import set_positions
from ..head.standard import StandardHead, standard_head
from ..meeg.inputs.channels import find_rows, fitted_channels, listing
from ..meeg.inputs.files import read_evokeds, read_file
from ..meeg.inputs.marks import choose_events, find_events
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid

Loaded: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs | list[mne.Evoked]

#: ``--reject auto`` drops a trial in which a channel swings this many times as far as it does in
#: its median trial. Blinks and movements do, and the waxing of a rhythm seldom does.
UNUSUAL_SWING = 4.0
#: MNE's readers of trials, by the file's ending. ``mne.io.read_raw`` opens continuous data.
_EPOCH_READERS = {
    ".set": mne.read_epochs_eeglab,
    ".mat": lambda path: mne.read_epochs_fieldtrip(path, None),
}


class Steps(dict[str, str]):
    """What was done to the data, for the report."""

    def tell(self, step: str, text: str) -> None:
        """Record a step, and print it."""
        self[step] = text
        print(f"{step.capitalize()}: {text}", flush=True)


class ChosenHead(NamedTuple):
    """A forward, the folder of its anatomy, and the standard head if it is from that."""

    forward: mne.Forward
    subjects_dir: Path | None
    standard: StandardHead | None


def open_recording(arguments: argparse.Namespace, steps: Steps) -> Loaded:
    """Read whatever the file holds, and apply ``--bads`` and a ``--montage`` that is a file."""
    kind = "evoked responses (-ave.fif) or trials (-epo.fif), or a continuous recording"
    data = read_file(_read_any, arguments.evoked, "RECORDING", kind)
    for each in data if isinstance(data, list) else [data]:
        rows = find_rows(arguments.bads, each.ch_names)
        if unknown := [name for name, row in zip(arguments.bads, rows, strict=True) if row < 0]:
            raise ValueError(f"--bads: {listing(unknown)} is not among {listing(each.ch_names)}.")
        each.info["bads"] = sorted({*each.info["bads"], *(each.ch_names[row] for row in rows)})
        if path := _montage_file(arguments):
            is_fif = path.suffix.lower() == ".fif"
            reader = mne.channels.read_dig_fif if is_fif else mne.channels.read_custom_montage
            set_positions(each.info, read_file(reader, path, "--montage", "electrode positions"))
    if isinstance(data, mne.io.BaseRaw):
        size = f"{len(data.ch_names)} channels, {data.duration:.0f} s at {data.info['sfreq']:g} Hz"
        steps.tell("recording", f"{size}; bad: {listing(data.info['bads']) or 'none'} (--bads)")
    return data


def filter_data(data: Loaded, arguments: argparse.Namespace, steps: Steps) -> Loaded:
    """Filter in place: continuous data always, and trials or averages only if asked."""
    if arguments.pass_band is None and not isinstance(data, mne.io.BaseRaw):
        return data
    insts = data if isinstance(data, list) else [data.load_data()]
    low, high = arguments.pass_band or arguments.default_band
    if arguments.pass_band is None and high and high >= insts[0].info["lowpass"]:
        high = None
    if low and high and low >= high:  # MNE would take it for a band to remove
        raise ValueError(f"The band's low edge comes first, and {low:g} is not below {high:g}.")
    for each in insts:
        each.filter(low or None, high, picks=fitted_channels(each.info) or None)
    info = insts[0].info
    steps.tell("band", f"{info['highpass']:g} to {info['lowpass']:g} Hz ({arguments.band_flag})")
    return data


def make_trials(
    data: Loaded, arguments: argparse.Namespace, steps: Steps, forward: mne.Forward | None = None
) -> mne.BaseEpochs:
    """Cut continuous data at ``--events``, or choose among trials, and drop the unusual ones."""
    if isinstance(data, list):
        raise ValueError("--events, --epoch and --reject need trials, and this file has averages.")
    if isinstance(data, mne.io.BaseRaw):
        events, names = find_events(data, arguments.events)
        start, stop = arguments.epoch or arguments.default_epoch
        baseline = (None, 0) if start < 0 < stop else None
        picks = fitted_channels(data.info) or None
        options = {"preload": True, "proj": False, "event_repeated": "drop", "verbose": "error"}
        trials = mne.Epochs(data, events, names, start, stop, baseline, picks, **options)
        if lost := len(events) - len(trials):
            text = f"{lost} of {len(events)} trials are repeats, bad or outside the recording"
            if not len(trials):
                raise ValueError(f"{text}. Check --epoch, which is in seconds.")
            steps.tell("left out", text)
    else:
        trials = data.load_data()
        if arguments.events:
            events, names = choose_events(trials.events, trials.event_id, arguments.events)
            trials = trials[np.isin(trials.events[:, 0], events[:, 0])]
            trials.events, trials.event_id = events, names
        if arguments.epoch:
            trials.crop(*arguments.epoch)
    if arguments.events or arguments.epoch:
        span = f"{trials.tmin:.3g} to {trials.tmax:.3g} s (--epoch)"
        steps.tell("epochs", f"{_counts(trials)} (--events), from {span}")
    default = "auto" if isinstance(data, mne.io.BaseRaw) else None
    if (rule := default if arguments.reject is None else arguments.reject) is not None:
        reject_trials(trials, rule, steps, forward.ch_names if forward else trials.ch_names)
    return trials


def reject_trials(trials: mne.BaseEpochs, rule: str | float, steps: Steps, used: list[str]) -> None:
    """Drop trials in place, by the ``used`` channels. ``rule`` is "auto", "none" or µV of EEG."""
    good = [name for name in fitted_channels(trials.info) if name not in trials.info["bads"]]
    good = [name for name, row in zip(good, find_rows(good, used), strict=True) if row >= 0]
    if rule == "none" or not (len(trials) and good):
        return steps.tell("rejection", "none (--reject)")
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
    return steps.tell("rejection", f"{text} (--reject); left: {_counts(trials)}")


def read_head(data: Loaded, arguments: argparse.Namespace, steps: Steps) -> ChosenHead:
    """Read FORWARD, or else fit the standard head and give the data its electrodes' positions."""
    cap = None if _montage_file(arguments) else arguments.montage
    if arguments.forward:
        if arguments.head or arguments.fetch or cap:
            raise ValueError("--head, --fetch and a named --montage are not used with FORWARD.")
        kind = "a forward model (-fwd.fif)"
        forward = read_file(mne.read_forward_solution, arguments.forward, "FORWARD", kind)
        Anatomy.find(Grid.from_forward(forward), arguments.subjects_dir)
        return ChosenHead(forward, arguments.subjects_dir, None)
    insts = data if isinstance(data, list) else [data]
    where = {"subjects_dir": arguments.subjects_dir, "fetch": arguments.fetch}
    head = standard_head(insts[0].info, montage=cap, kind=arguments.head or "surface", **where)
    steps.tell("head", f"{head.description} (FORWARD, --montage, --head)")
    to_head = invert_transform(head.alignment.trans)
    for channel in (channel for each in insts for channel in each.info["chs"]):
        if (place := head.alignment.electrodes.get(channel["ch_name"])) is not None:
            channel["loc"][:3] = apply_trans(to_head, place)  # for the maps of the scalp
    return ChosenHead(head.forward, head.subjects_dir, head)


def _read_any(path: Path) -> Loaded:
    """Go by the content, since neither MNE nor EEGLAB tells the kinds apart by their endings."""
    if path.name.lower().endswith((".fif", ".fif.gz")):
        with suppress(ValueError):
            if evokeds := read_evokeds(path):
                return evokeds
        with suppress(ValueError):
            return mne.read_epochs(path)
    elif reader := _EPOCH_READERS.get(path.suffix.lower()):
        with suppress(ValueError, RuntimeError):
            return reader(path)
    needs = {"info": None} if path.suffix.lower() == ".mat" else {}
    return mne.io.read_raw(path, preload=True, **needs)


def _montage_file(arguments: argparse.Namespace) -> Path | None:
    is_name = arguments.montage in (None, *mne.channels.get_builtin_montages())
    return None if is_name or not Path(arguments.montage).suffix else Path(arguments.montage)


def _counts(trials: mne.BaseEpochs) -> str:
    counts = Counter(trials.events[:, 2].tolist())
    return ", ".join(f"{counts[code]} {name!r}" for name, code in trials.event_id.items())
