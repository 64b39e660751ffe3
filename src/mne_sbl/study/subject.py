"""One subject's work, the same in this process, on joblib and on Dask."""

from __future__ import annotations

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.utils import logger
from threadpoolctl import threadpool_limits

from .. import __version__
from ..meeg.files import choose_conditions, read_file
from ..meeg.fit import InverseFit
from ..meeg.inverse import fit_inverse
from ..meeg.storage import DamagedFitError, read_fit

#: An average is a combination of others if they leave less than this share of its norm. FIF files
#: round to about 1e-7, and independent noise leaves far more.
COMBINATION = 1e-4
#: The entry of ``fit.settings`` that identifies the inputs, the options and the package's version.
DIGEST = "study_digest"
_READERS = {
    "evoked": (mne.read_evokeds, "evoked responses (-ave.fif)"),
    "forward": (mne.read_forward_solution, "a forward model (-fwd.fif)"),
    "noise_cov": (mne.read_cov, "a noise covariance (-cov.fif)"),
}


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs: paths and options, but no data."""

    subject: str
    files: dict[str, Path]
    conditions: list[str]
    options: dict[str, Any]
    settings_digest: str
    path: Path
    overwrite: bool


@dataclass(frozen=True)
class Outcome:
    """What became of a subject: ``"fitted"``, ``"reused"``, or ``"failed"`` with the reason."""

    subject: str
    status: str
    reason: str = ""


def process(job: Job) -> Outcome:
    """Fit and save one subject, unless the saved fit is current. A failure is an outcome."""
    try:
        digest = _digest(job)
        if not job.overwrite and _is_current(job.path, digest):
            return Outcome(job.subject, "reused")
        with threadpool_limits(1), _collected_warnings() as notes:
            fit = _fit(job, notes)
            settings = fit.settings | {f"{name}_file": str(p) for name, p in job.files.items()}
            # The digest is in the fit's own file, so that no interruption can part the two.
            fit = replace(
                fit,
                notes=tuple(dict.fromkeys([*notes, *fit.notes])),
                settings=settings | {DIGEST: digest},
            )
            fit.save(job.path, overwrite=True)
    except Exception as error:
        return Outcome(job.subject, "failed", f"{type(error).__name__}: {error}")
    return Outcome(job.subject, "fitted")


def _fit(job: Job, notes: list[str]) -> InverseFit:
    read = {
        name: read_file(_READERS[name][0], path, name, _READERS[name][1])
        for name, path in job.files.items()
    }
    chosen = choose_conditions(read["evoked"], job.conditions, job.files["evoked"])
    evokeds = [read["evoked"][index] for index in chosen]
    if not job.conditions:
        evokeds = _independent(evokeds, notes)
    read["evoked"] = evokeds if len(evokeds) > 1 else evokeds[0]
    return fit_inverse(**read, **job.options, verbose="warning")


def _independent(evokeds: list[mne.Evoked], notes: list[str]) -> list[mne.Evoked]:
    """Leave out stored differences and sums, whose noise would count twice in a joint fit."""
    kept = evokeds[:1]
    for evoked in evokeds[1:]:
        target, *others = (
            np.nan_to_num(each.get_data(["meg", "eeg"]), posinf=0, neginf=0)  # the fit names them
            for each in [evoked, *kept]
            if _alike(each, evoked)
        )
        scale = np.linalg.norm(target, axis=1, keepdims=True).clip(1e-30)  # sensor types alike
        basis = np.reshape([each / scale for each in others], (len(others), target.size)).T
        target = (target / scale).ravel()
        left = target - basis @ np.linalg.lstsq(basis, target, rcond=None)[0]
        if np.linalg.norm(left) < COMBINATION * np.linalg.norm(target):
            notes.append(f"{evoked.comment!r} is left out: it combines earlier conditions.")
        else:
            kept.append(evoked)
    return kept


def _alike(first: mne.Evoked, second: mne.Evoked) -> bool:
    return first.data.shape == second.data.shape and first.info["bads"] == second.info["bads"]


def _digest(job: Job) -> str:
    """Hash the files' content, so that copying or moving a study redoes nothing."""
    digest = hashlib.sha256(f"{__version__} {job.settings_digest}".encode())
    for name, path in job.files.items():
        with path.open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _is_current(path: Path, digest: str) -> bool:
    try:
        settings = read_fit(path).settings
    except (FileNotFoundError, DamagedFitError):
        return False
    if DIGEST not in settings:
        raise FileExistsError(
            f"{path} was not written by a study. Move it, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )
    return bool(settings[DIGEST] == digest)


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """Turn this thread's logged warnings into notes: on a worker nobody would see them."""
    notes: list[str] = []
    thread = threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            notes.append(record.getMessage())
        return record.thread != thread

    logger.addFilter(divert)
    try:
        yield notes
    finally:
        logger.removeFilter(divert)
