"""Read the files named on the command line, or say what is wrong with them."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne

from ..meeg.anatomy import Anatomy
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
    everything = _read(mne.read_evokeds, arguments.evoked, "EVOKED", "evoked responses (-ave.fif)")
    chosen = _choose(everything, arguments.condition, arguments.evoked)
    forward = _read(
        mne.read_forward_solution, arguments.forward, "FORWARD", "a forward model (-fwd.fif)"
    )
    noise_cov = arguments.cov and _read(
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


def _read(reader: Callable[[Path], Any], path: Path, role: str, kind: str) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f"{role}: there is no file {path}. It should hold {kind}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This filename .* naming conventions")
        # MNE only warns of a file that ends too soon, and returns the part before the cut.
        warnings.filterwarnings("error", "Invalid tag|.*FIF tag directory missing")
        try:
            return reader(path)
        except (PermissionError, MemoryError):
            raise
        except Exception as error:  # a damaged file fails in many ways, deep inside the reader
            raise ValueError(
                f"{role}: cannot read {kind} from {path}. The file is of another kind, truncated "
                f"or damaged: check the order of the arguments, or copy it again. ({error})"
            ) from error


def _choose(evokeds: list[mne.Evoked], wanted: list[str] | None, path: Path) -> list[int]:
    """Return the indices of the wanted averages. A name takes precedence over a number."""
    names = {index: e.comment for index, e in enumerate(evokeds) if e.kind != "standard_error"}
    if not names:
        raise ValueError(f"{path} holds no average. Pass the file that has the evoked responses.")
    chosen = []
    for text in wanted or []:
        found = [index for index, name in names.items() if name == text]
        found = found or [index for index in names if str(index) == text]
        if not found:
            known = ", ".join(f"{index}: {name!r}" for index, name in names.items())
            raise ValueError(f"{path} has no condition {text!r}. Choose among {known}.")
        chosen += found
    return list(dict.fromkeys(chosen or names))
