"""Read the files named on the command line, or say what is wrong with them."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import Any

import mne

from ..meeg.inputs.files import choose_conditions, read_file
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from ..study.inputs import average_trials, read_data, read_noise


@dataclass(frozen=True)
class Inputs:
    """The chosen conditions, the noise of each, the forward, and the files' names."""

    evokeds: list[mne.Evoked]
    names: list[str]
    forward: mne.Forward
    noises: list[Any]
    files: dict[str, str]


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    """Read what ``add_inputs`` asked for."""
    everything = read_data(arguments.evoked, "EVOKED")
    noises: list[Any]
    if isinstance(everything, mne.BaseEpochs):
        everything, noises = average_trials(everything, arguments.condition, arguments.evoked)
        chosen = list(range(len(everything)))
    else:
        chosen = choose_conditions(everything, arguments.condition, arguments.evoked)
        noises = [None] * len(chosen)
    forward = read_file(
        mne.read_forward_solution, arguments.forward, "FORWARD", "a forward model (-fwd.fif)"
    )
    if arguments.cov:
        noises = [read_noise(arguments.cov, "--cov")] * len(chosen)
    Anatomy.find(Grid.from_forward(forward), arguments.subjects_dir)
    names = [everything[index].comment or f"condition {index}" for index in chosen]
    names = [
        f"{name} ({index})" if names.count(name) > 1 else name
        for name, index in zip(names, chosen, strict=True)
    ]
    paths = {"evoked": arguments.evoked, "forward": arguments.forward, "noise": arguments.cov}
    files = {f"{what} file": path.name if path else "none" for what, path in paths.items()}
    return Inputs([everything[index] for index in chosen], names, forward, noises, files)
