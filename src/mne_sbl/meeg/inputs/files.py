"""Read MNE's files, or say what is wrong with them."""

import html
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import mne

from ..verbosity import log_level
from .conditions import find_conditions

Content = TypeVar("Content")


def read_file(reader: Callable[[Path], Content], path: Path, role: str, kind: str) -> Content:
    """Call one of MNE's readers. ``role`` names the argument, and ``kind`` what it should hold."""
    if not (path.is_file() or (path.is_dir() and path.suffix)):  # CTF and EGI save folders
        raise FileNotFoundError(f"{role}: there is no file {path}. It should hold {kind}.")
    with warnings.catch_warnings(), log_level("warning"):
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


def read_evokeds(path: Path) -> list[mne.Evoked]:
    """Read averages, and restore the letters beyond Latin-1 that MNE stores as ``&#26085;``."""
    evokeds = mne.read_evokeds(path)
    for evoked in evokeds:
        evoked.comment = re.sub(r"&#\d{3,7};", lambda code: html.unescape(code[0]), evoked.comment)
    return evokeds


def choose_conditions(evokeds: list[mne.Evoked], wanted: list[str] | None, path: Path) -> list[int]:
    """Return the indices of the wanted averages. A name comes first, then a number, then tags."""
    names = {index: e.comment for index, e in enumerate(evokeds) if e.kind != "standard_error"}
    if not names:
        raise ValueError(f"{path} holds no average. Pass the file that has the evoked responses.")
    chosen = []
    for text in wanted or []:
        found = [index for index, name in names.items() if name == text]
        found = found or [index for index in names if str(index) == text]
        found = found or find_conditions({i: name or "" for i, name in names.items()}, text)
        if not found:
            known = ", ".join(f"{index}: {name!r}" for index, name in names.items())
            raise ValueError(f"{path} has no condition {text!r}. Choose among {known}.")
        chosen += found
    return list(dict.fromkeys(chosen or names))
