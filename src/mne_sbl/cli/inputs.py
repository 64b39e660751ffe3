"""Read the files named on the command line, or say what is wrong with them."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path

import mne

from ..head.standard import StandardHead
from ..meeg.inputs.channels import listing
from ..meeg.inputs.files import choose_conditions
from ..meeg.inputs.marks import find_events
from ..meeg.noise.recorded import MIN_SEGMENTS
from ..study.subject_files import average_trials, read_noise
from .steps import Steps, filter_data, make_trials, open_recording, read_head


@dataclass(frozen=True)
class Inputs:
    """The chosen conditions, the noise of each, the head, and the files' names and the steps."""

    evokeds: list[mne.Evoked]
    names: list[str]
    forward: mne.Forward
    noises: list[mne.Covariance | mne.BaseEpochs | mne.io.BaseRaw | None]
    files: dict[str, str]
    subjects_dir: Path | None
    head: StandardHead | None


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    """Read what ``add_inputs`` asked for."""
    steps, path = Steps(), arguments.evoked
    if isinstance(data := open_recording(arguments, steps), mne.io.BaseRaw):
        find_events(data, arguments.events)  # a mistake in them shows before the head is built
    data = filter_data(data, arguments, steps)
    forward, subjects_dir, head = read_head(data, arguments, steps)
    is_cut = arguments.events or arguments.epoch or arguments.reject is not None
    if is_cut or not isinstance(data, list):
        data = make_trials(data, arguments, steps, forward)
    noise = read_noise(arguments.cov, "--cov") if arguments.cov else None
    if "band" in steps and isinstance(noise, mne.io.BaseRaw | mne.BaseEpochs):
        info = (data[0] if isinstance(data, list) else data).info
        high = info["lowpass"] if info["lowpass"] < noise.info["lowpass"] else None
        noise.load_data().filter(info["highpass"] or None, high)
    if isinstance(data, list):
        chosen = choose_conditions(data, arguments.condition, path)
        evokeds, noises = data, [None] * len(chosen)
    else:
        wanted = arguments.condition or (list(data.event_id) if arguments.events else None)
        evokeds, noises = average_trials(data, wanted, path)
        chosen = list(range(len(evokeds)))
    if noise is not None:
        noises = [noise] * len(chosen)
    elif few := [n for n, each in enumerate(noises) if each and len(each) < MIN_SEGMENTS]:
        noises = [None if n in few else each for n, each in enumerate(noises)]
        which = listing([repr(evokeds[n].comment) for n in few])
        steps.tell("noise", f"from the baseline for {which}, with too few trials (--cov)")
    names = [evokeds[index].comment or f"condition {index}" for index in chosen]
    names = [
        f"{name} ({index})" if names.count(name) > 1 else name
        for name, index in zip(names, chosen, strict=True)
    ]
    paths = {"evoked": path, "forward": arguments.forward, "noise": arguments.cov}
    files = {f"{what} file": path.name if path else "none" for what, path in paths.items()}
    evokeds = [evokeds[index] for index in chosen]
    return Inputs(evokeds, names, forward, noises, files | steps, subjects_dir, head)
