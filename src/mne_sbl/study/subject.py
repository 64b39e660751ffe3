"""One subject's work, the same in this process, on joblib and on Dask."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import mne
from mne.utils import logger
from threadpoolctl import threadpool_limits

from .. import __version__
from ..meeg.inputs.files import choose_conditions
from ..meeg.inverse import NoiseInput, fit_inverse
from ..meeg.result.storage import DamagedFitError, read_fit
from .combinations import independent
from .subject_files import average_trials, read_data, read_forward, read_noise

#: The entry of ``fit.settings`` that identifies the inputs, the options and the package's version.
DIGEST = "study_digest"


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs: paths and options, but no data."""

    files: dict[str, Path]
    conditions: list[str]
    options: dict[str, Any]
    settings_digest: str
    path: Path
    overwrite: bool


@dataclass(frozen=True)
class Outcome:
    """What became of a subject: ``"fitted"``, ``"reused"``, or ``"failed"`` with the reason."""

    status: str
    reason: str = ""
    left_out: tuple[str, ...] = ()
    digest: str = ""


def process(job: Job) -> Outcome:
    """Fit and save one subject, unless the saved fit is current. A failure is an outcome."""
    try:
        digest = _digest(job)
        saved = {} if job.overwrite else _saved_settings(job.path)
        if saved.get(DIGEST) == digest:
            return Outcome("reused", "", tuple(saved.get("left_out", ())), digest)
        with threadpool_limits(1), _collected_warnings() as notes:
            evokeds, forward, noise, left_out = read_inputs(job)
            evoked = evokeds if len(evokeds) > 1 else evokeds[0]
            fit = fit_inverse(evoked, forward, noise, **job.options, verbose="warning")
            omitted = [f"{name!r} is left out: it combines other conditions." for name in left_out]
            settings = fit.settings | {f"{name}_file": str(p) for name, p in job.files.items()}
            # The digest is in the fit's own file, so that no interruption can part the two.
            fit = replace(
                fit,
                notes=tuple(dict.fromkeys([*omitted, *notes, *fit.notes])),
                settings=settings | {DIGEST: digest, "left_out": list(left_out)},
            )
            fit.save(job.path, overwrite=True)
    except Exception as error:
        return Outcome("failed", f"{type(error).__name__}: {error}")
    return Outcome("fitted", "", left_out, digest)


def read_inputs(job: Job) -> tuple[list[mne.Evoked], mne.Forward, NoiseInput, tuple[str, ...]]:
    """Read a subject's conditions, forward model and noise, and name the averages left out."""
    data = read_data(job.files["evoked"], "evoked")
    forward = read_forward(job.files["forward"], "forward")
    noise: NoiseInput = None
    left_out: tuple[str, ...] = ()
    if isinstance(data, mne.BaseEpochs):
        evokeds, noise = average_trials(data, job.conditions, job.files["evoked"])
    elif job.conditions:
        evokeds = _as_asked(data, job.conditions, job.files["evoked"])
    else:
        evokeds = [data[index] for index in choose_conditions(data, None, job.files["evoked"])]
        kept = independent(evokeds)
        left_out = tuple(each.comment or "" for n, each in enumerate(evokeds) if n not in kept)
        evokeds = [evokeds[index] for index in kept]
    if "noise_cov" in job.files:
        noise = read_noise(job.files["noise_cov"], "noise_cov")
    return evokeds, forward, noise, left_out


def _as_asked(stored: list[mne.Evoked], wanted: list[str], path: Path) -> list[mne.Evoked]:
    """Choose averages. One that its tags chose is called by those, as it is for every subject."""
    found = {text: choose_conditions(stored, [text], path) for text in wanted}
    for text, (first, *others) in found.items():
        if not others and text != str(first):
            stored[first].comment = text
    return [stored[index] for index in dict.fromkeys(chain(*found.values()))]


def _digest(job: Job) -> str:
    """Hash the files' content, so that copying or moving a study redoes nothing."""
    digest = hashlib.sha256(f"{__version__} {job.settings_digest}".encode())
    for name, path in job.files.items():
        with path.open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _saved_settings(path: Path) -> dict[str, Any]:
    try:
        settings = read_fit(path).settings
    except (FileNotFoundError, DamagedFitError):
        return {}
    if DIGEST not in settings:
        raise FileExistsError(
            f"{path} was not written by a study. Move it, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )
    return settings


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
