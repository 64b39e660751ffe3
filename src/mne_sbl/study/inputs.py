"""Read a subject's files, with errors that name the file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mne


def read_conditions(path: Path, wanted: Sequence[str | int]) -> list[mne.Evoked]:
    """Read the averages with these names or numbers, or all of them."""
    evokeds = _read(mne.read_evokeds, path, "evoked")
    evokeds = [evoked for evoked in evokeds if evoked.kind == "average"]
    names = [evoked.comment for evoked in evokeds]
    chosen = []
    for name in wanted or range(len(names) or 1):
        if names.count(name) == 1:
            chosen.append(names.index(name))
        elif str(name).isdecimal() and int(name) < len(names):
            chosen.append(int(name))
        else:
            raise ValueError(f"{path} has no single condition {name!r}. It has {names}.")
    return [evokeds[index] for index in dict.fromkeys(chosen)]


def read_forward(path: Path) -> mne.Forward:
    """Read a forward model."""
    return _read(mne.read_forward_solution, path, "forward")


def read_covariance(path: Path) -> mne.Covariance:
    """Read a covariance."""
    return _read(mne.read_cov, path, "covariance")


def _read(reader: Callable[..., Any], path: Path, kind: str) -> Any:
    try:
        return reader(path, verbose="error")
    except Exception as error:
        raise ValueError(f"{path} is truncated, or is no {kind} file ({error}).") from error
