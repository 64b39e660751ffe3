"""Read the files named on the command line, or say what is wrong with them."""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import mne

from ..meeg.anatomy import Anatomy
from ..meeg.files import choose_conditions, read_evokeds, read_file
from ..meeg.grid import Grid


@dataclass(frozen=True)
class Inputs:
    """The chosen conditions, the models, and the files' names for the report."""

    evokeds: list[mne.Evoked]
    names: list[str]
    forward: mne.Forward
    noise_cov: mne.Covariance | None
    files: dict[str, str]


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    """Read what ``add_inputs`` asked for."""
    everything = read_file(read_evokeds, arguments.evoked, "EVOKED", "evoked responses (-ave.fif)")
    chosen = choose_conditions(everything, arguments.condition, arguments.evoked)
    forward = read_file(
        mne.read_forward_solution, arguments.forward, "FORWARD", "a forward model (-fwd.fif)"
    )
    noise_cov = arguments.cov and read_file(
        mne.read_cov, arguments.cov, "--cov", "a noise covariance (-cov.fif)"
    )
    Anatomy.find(Grid.from_forward(forward), arguments.subjects_dir)
    names = [everything[index].comment or f"condition {index}" for index in chosen]
    names = [
        f"{name} ({index})" if names.count(name) > 1 else name
        for name, index in zip(names, chosen, strict=True)
    ]
    paths = {"evoked": arguments.evoked, "forward": arguments.forward, "covariance": arguments.cov}
    files = {f"{what} file": path.name if path else "none" for what, path in paths.items()}
    return Inputs([everything[index] for index in chosen], names, forward, noise_cov, files)
