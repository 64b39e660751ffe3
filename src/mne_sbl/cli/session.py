"""The steps from a file to trials and a head. Each is printed, and each has an option."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.transforms import apply_trans, invert_transform

from .._output import output_folder
from ..head.caps import set_positions
from ..head.standard import StandardHead, standard_head
from ..meeg.inputs.channels import find_rows, fitted_channels, listing
from ..meeg.inputs.files import choose_conditions, read_file
from ..meeg.inputs.marks import choose_events, find_events
from ..meeg.inputs.states import STRETCH
from ..meeg.noise.recorded import MIN_SEGMENTS
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from ..study.subject_files import Inputs, average_trials, read_any, read_forward, read_noise
from .results import REPORT
from .trials import counts, in_blocks, reject

Loaded: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs | list[mne.Evoked]

HEAD_FILES = ("head-alignment.png", "head-fwd.fif")


class Session:
    """One command on one recording. ``steps`` holds its files and what was done, for the report."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.subjects_dir = arguments, arguments.subjects_dir
        files = {"evoked": "evoked", "forward": "forward", "noise": "cov"}
        paths = {what: getattr(arguments, key) for what, key in files.items() if key in arguments}
        self.steps = {f"{what} file": path.name if path else "none" for what, path in paths.items()}
        self._standard: StandardHead | None = None
        cap = arguments.montage
        is_file = cap not in (None, *mne.channels.get_builtin_montages()) and Path(cap).suffix
        self._cap, self._positions = None if is_file else cap, Path(cap) if is_file else None

    def read(self) -> Loaded:
        """Read whatever the file holds, and apply ``--bads`` and a ``--montage`` that is a file."""
        data, bads = read_any(self.arguments.evoked, "RECORDING"), self.arguments.bads
        for each in _listed(data):
            rows = find_rows(bads, each.ch_names)
            if unknown := [name for name, row in zip(bads, rows, strict=True) if row < 0]:
                raise ValueError(
                    f"--bads: {listing(unknown)} is not among {listing(each.ch_names)}."
                )
            each.info["bads"] = sorted({*each.info["bads"], *(each.ch_names[row] for row in rows)})
            if path := self._positions:
                is_fif = path.suffix.lower() == ".fif"
                read = mne.channels.read_dig_fif if is_fif else mne.channels.read_custom_montage
                set_positions(each.info, read_file(read, path, "--montage", "electrode positions"))
        if isinstance(data, mne.io.BaseRaw):
            info = data.info
            size = f"{info['nchan']} channels, {data.duration:.0f} s at {info['sfreq']:g} Hz"
            self._tell("recording", f"{size}; bad: {listing(info['bads']) or 'none'} (--bads)")
        return data

    def filter(self, data: Loaded) -> None:
        """Filter in place: continuous data always, and trials or averages only if asked."""
        asked, flag = self.arguments.pass_band, self.arguments.band_flag
        if asked is None and not isinstance(data, mne.io.BaseRaw):
            return
        (low, high), info = asked or self.arguments.default_band, _listed(data)[0].info
        if asked is None and high and high >= info["lowpass"]:
            high = None
        if low and high and low >= high:  # MNE would take it for a band to remove
            raise ValueError(f"The band's low edge comes first, and {low:g} is not below {high:g}.")
        for each in _listed(data):
            each.filter(low or None, high, picks=fitted_channels(each.info) or None)
        self._tell("band", f"{info['highpass']:g} to {info['lowpass']:g} Hz ({flag})")

    def find_head(self, data: Loaded) -> mne.Forward:
        """Read FORWARD, or fit the standard head and give the data its electrodes' positions."""
        arguments, insts = self.arguments, _listed(data)
        if arguments.forward:
            if arguments.head or arguments.fetch or self._cap:
                raise ValueError("--head, --fetch and a named --montage are not used with FORWARD.")
            forward = read_forward(arguments.forward, "FORWARD")
            Anatomy.find(Grid.from_forward(forward), self.subjects_dir)
            return forward
        options = {"subjects_dir": self.subjects_dir, "fetch": arguments.fetch}
        options |= {"montage": self._cap, "kind": arguments.head or "surface"}
        self._standard = head = standard_head(insts[0].info, **options)
        self.subjects_dir = head.subjects_dir
        self._tell("head", f"{head.description} (FORWARD, --montage, --head)")
        to_head = invert_transform(head.alignment.trans)
        for channel in (channel for each in insts for channel in each.info["chs"]):
            if (place := head.alignment.electrodes.get(channel["ch_name"])) is not None:
                channel["loc"][:3] = apply_trans(to_head, place)  # for the maps of the scalp
        return head.forward

    def trials(self, data: Loaded, forward: mne.Forward, *, blocks: bool = False) -> mne.BaseEpochs:
        """Cut continuous data at ``--events``, or choose among trials, and drop the unusual ones.

        With ``blocks``, annotations that last long are states, and are cut up from end to end.
        """
        arguments, rule = self.arguments, self.arguments.reject
        if isinstance(data, list):
            raise ValueError(
                "--events, --epoch and --reject need trials, and this file has averages."
            )
        if isinstance(data, mne.io.BaseRaw):
            data, rule = self._cut(data, blocks), "auto" if rule is None else rule
        else:
            if arguments.events:
                events, names = choose_events(data.events, data.event_id, arguments.events)
                data = data[np.isin(data.events[:, 0], events[:, 0])]
                data.events, data.event_id = events, names
            if arguments.epoch:
                data.crop(*arguments.epoch)
        if arguments.events or arguments.epoch:
            span = f"{data.tmin:.3g} to {data.tmax:.3g} s (--epoch)"
            self._tell("epochs", f"{counts(data)} (--events), from {span}")
        if rule is not None:
            self._tell("rejection", reject(data, rule, forward.ch_names))
        return data

    def _cut(self, raw: mne.io.BaseRaw, blocks: bool) -> mne.BaseEpochs:
        events, names = find_events(raw, self.arguments.events)
        start, stop = self.arguments.epoch or self.arguments.default_epoch
        if blocks and (stretches := in_blocks(raw, events)):
            start, (events, stop) = 0, stretches
            self._tell("blocks", f"the events last long, and each {STRETCH:g} s of them is a trial")
        baseline, picks = (None, 0) if start < 0 < stop else None, fitted_channels(raw.info) or None
        options = {"preload": True, "proj": False, "event_repeated": "drop", "verbose": "error"}
        trials = mne.Epochs(raw, events, names, start, stop, baseline, picks, **options)
        if lost := len(events) - len(trials):
            text = f"{lost} of {len(events)} trials are repeats, bad or outside the recording"
            if not len(trials):
                raise ValueError(f"{text}. Check --epoch, which is in seconds.")
            self._tell("left out", text)
        return trials

    def conditions(self) -> dict[str, Inputs]:
        """Take all the steps to the chosen averages, and give each with the head and its noise."""
        arguments, path = self.arguments, self.arguments.evoked
        if isinstance(data := self.read(), mne.io.BaseRaw):
            find_events(data, arguments.events)  # a mistake in them shows before the head is built
        self.filter(data)
        forward = self.find_head(data)
        is_cut = arguments.events or arguments.epoch or arguments.reject is not None
        if is_cut or not isinstance(data, list):
            data = self.trials(data, forward)
            wanted = arguments.condition or (list(data.event_id) if arguments.events else None)
            evokeds, noises = average_trials(data, wanted, path)
            chosen = list(range(len(evokeds)))
        else:
            evokeds, noises = data, [None] * len(data)
            chosen = choose_conditions(data, arguments.condition, path)
        if arguments.cov:
            noise, info = read_noise(arguments.cov, "--cov"), evokeds[0].info
            if "band" in self.steps and not isinstance(noise, mne.Covariance):
                high = info["lowpass"] if info["lowpass"] < noise.info["lowpass"] else None
                noise.load_data().filter(info["highpass"] or None, high)
            noises = [noise] * len(evokeds)
        elif few := [n for n, each in enumerate(noises) if each and len(each) < MIN_SEGMENTS]:
            noises = [None if n in few else each for n, each in enumerate(noises)]
            which = listing([repr(evokeds[n].comment) for n in few])
            self._tell("noise", f"from the baseline for {which}, with too few trials (--cov)")
        names = [evokeds[n].comment or f"condition {n}" for n in chosen]
        return {
            f"{name} ({n})" if names.count(name) > 1 else name: (evokeds[n], forward, noises[n])
            for name, n in zip(names, chosen, strict=True)
        }

    @contextmanager
    def output(self, names: list[str]) -> Iterator[Path]:
        """Check that these files are free, and yield their draft folder. Add any standard head."""
        out, head = self.arguments.out, self._standard
        names = [*names, *(HEAD_FILES if head else ())]
        with output_folder(out, names, overwrite=self.arguments.overwrite) as draft:
            yield draft
            if head:
                figure = head.plot(show=False)
                figure.savefig(draft / HEAD_FILES[0])
                plt.close(figure)
                head.forward.save(draft / HEAD_FILES[1])
        print(f"Wrote {out / REPORT} and the files beside it.")

    def _tell(self, step: str, text: str) -> None:
        self.steps[step] = text
        print(f"{step.capitalize()}: {text}", flush=True)


def _listed(data: Loaded) -> list:
    return data if isinstance(data, list) else [data]
