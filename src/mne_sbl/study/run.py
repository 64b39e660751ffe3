"""Fit every subject of a study, resuming where an earlier run stopped."""

from __future__ import annotations

import inspect
import shutil
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
from mne.utils import logger
from tqdm.auto import tqdm

from .._output import output_file, safe_name, write_table
from ..meeg.inverse import fit_inverse
from .patterns import Study
from .runners import DIED, Died, run_jobs
from .subject import Job, Outcome, process

if TYPE_CHECKING:
    from distributed import Client

_COLUMNS = ("subject", "status", "reason", "left_out")


@dataclass(frozen=True, repr=False)
class StudyRun:
    """What :func:`run_study` did. ``print(run)`` lists the failures.

    Attributes
    ----------
    fits : dict of str to Path
        For each subject that succeeded, the file for :func:`~mne_sbl.read_fit`.
    reused : tuple of str
        Those of them whose saved fit was already current.
    failed : dict of str to str
        The other subjects, with the reasons.
    left_out : dict of str to tuple of str
        For each subject that has any, the stored averages that combine others and were not fitted.
    digests : dict of str to str
        Identifies the inputs and options of each fit, to notice if a later run replaces it.
    jobs : dict
        Each subject's files and options, for :func:`fit_group`.
    """

    fits: dict[str, Path]
    reused: tuple[str, ...]
    failed: dict[str, str]
    left_out: dict[str, tuple[str, ...]]
    digests: dict[str, str]
    jobs: dict[str, Job]

    def __repr__(self) -> str:
        return f"<StudyRun | {self._counts}>"

    def __str__(self) -> str:
        failures = (f"  {subject}: {reason}" for subject, reason in self.failed.items())
        omissions = (
            f"Left out, as combinations of other conditions: {', '.join(map(repr, names))} "
            f"({count} of {len(self.fits)} subjects)."
            for names, count in Counter(self.left_out.values()).items()
        )
        return "\n".join([f"Subjects: {self._counts}.", *failures, *omissions])

    @property
    def _counts(self) -> str:
        n_fitted = len(self.fits) - len(self.reused)
        return f"{n_fitted} fitted, {len(self.reused)} reused, {len(self.failed)} failed"


def run_study(
    study: Study,
    out: str | Path,
    *,
    n_jobs: int = 1,
    scheduler: str | Client | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: object,
) -> StudyRun:
    """Fit each subject's conditions together, and save the fit in ``out/subjects``.

    A subject is skipped if its saved fit came from the same file contents, options and version of
    mne-sbl, and redone otherwise. A subject that fails does not stop the others: see ``failed``.

    Parameters
    ----------
    study : Study
    out : path
        Created if need be. Workers must see it, and the inputs, under the same paths.
    n_jobs : int
        Processes on this machine, each with one thread. -1 is one for each core.
    scheduler : str | distributed.Client | None
        A Dask scheduler's address, or a client, to use instead.
    overwrite : bool
        Redo every subject, and replace files of the same names that no study wrote.
    progress : bool
        Show a progress bar.
    **options
        Those of :func:`~mne_sbl.fit_inverse`.

    Returns
    -------
    StudyRun

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     evoked.save(f"{folder}/01-ave.fif")
    ...     forward.save(f"{folder}/cap-fwd.fif")
    ...     study = mne_sbl.study.Study(folder + "/{subject}-ave.fif", f"{folder}/cap-fwd.fif")
    ...     run = mne_sbl.study.run_study(study, f"{folder}/results", progress=False)
    >>> print(run)
    Subjects: 1 fitted, 0 reused, 0 failed.
    """
    out = Path(out).expanduser().absolute()
    options = _with_defaults(options)
    digest = joblib.hash([study.conditions, options])
    jobs = {
        name: Job(study.files(name), study.conditions, options, digest, _path(out, name), overwrite)
        for name in study.subjects
    }
    calls = {name: partial(process, job) for name, job in jobs.items()}
    running = run_jobs(calls, n_jobs, scheduler)
    # An interrupted run then leaves no stale list, and an unwritable folder fails before any fit.
    outcomes = dict.fromkeys(jobs, Outcome("unfinished"))
    _write_outcomes(out, outcomes, overwrite)
    with closing(running):
        for name, result in tqdm(running, total=len(jobs), unit="subject", disable=not progress):
            outcomes[name] = Outcome("failed", DIED) if isinstance(result, Died) else result
            if outcomes[name].status == "failed":
                logger.warning(f"Subject {name} failed. {outcomes[name].reason}")
    _write_outcomes(out, outcomes, overwrite)
    for job in jobs.values():
        for draft in job.path.parent.glob(".writing-*"):  # left by a process that was killed
            shutil.rmtree(draft, ignore_errors=True)
    return StudyRun(
        fits={name: jobs[name].path for name, o in outcomes.items() if o.status != "failed"},
        reused=tuple(name for name, o in outcomes.items() if o.status == "reused"),
        failed={name: o.reason for name, o in outcomes.items() if o.status == "failed"},
        left_out={name: o.left_out for name, o in outcomes.items() if o.left_out},
        digests={name: o.digest for name, o in outcomes.items() if o.digest},
        jobs=jobs,
    )


def _write_outcomes(out: Path, outcomes: dict[str, Outcome], overwrite: bool) -> None:
    """Write the list of subjects, over an earlier run's but not over a table of the user's."""
    path = out / "subjects.csv"
    is_ours = path.is_file() and path.read_bytes().splitlines()[:1] == [",".join(_COLUMNS).encode()]
    with output_file(path, overwrite=overwrite or is_ours) as draft:
        rows = ((name, o.status, o.reason, "; ".join(o.left_out)) for name, o in outcomes.items())
        write_table(draft, (dict(zip(_COLUMNS, row, strict=True)) for row in rows))


def _path(out: Path, subject: str) -> Path:
    return out / "subjects" / safe_name(subject) / "fit-sbl.h5"


def _with_defaults(options: dict[str, object]) -> dict[str, object]:
    """Fill in the defaults, so that stating one is not a change of settings."""
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(fit_inverse).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name != "verbose"
    }
    if unknown := sorted(options.keys() - defaults):
        raise TypeError(f"{unknown[0]} is not an option. Those of a fit are {', '.join(defaults)}.")
    return defaults | options
