"""Find the sites that a group shares, one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import mne
import numpy as np

from ...core.group.member import Member, Progress
from ...core.group.shared_prior import SEPARATION, SitePosterior, best_proposal, thinned
from ...meeg.inverse import NoiseInput
from ...meeg.notes import Notes
from ...meeg.prepare import check_types
from ...meeg.result.storage import read_fit
from ...meeg.result.summary import Row
from ...meeg.space.anatomy import Anatomy
from ...meeg.space.grid import Grid
from ..group import COMMON_COLUMNS, RADIUS, GroupResult, within
from ..maps import GroupMaps
from ..morph import places_of
from ..run import StudyRun
from ..runners import run_calls
from ..separate import condition_names, plan_anatomy
from ..sites import PRESENT, MorphedSource, Site
from ..subject import read_inputs
from .passes import MemberData, Person, pose, visit

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Named = Mapping[str, mne.Evoked | mne.BaseEpochs]
Conditions: TypeAlias = Named | mne.BaseEpochs | Sequence[mne.Evoked]

#: Nats: the evidence that a site needs. A factor of 3 is positive (Kass and Raftery, 1995).
LEAST_EVIDENCE = np.log(3)
#: More sites than this cannot be told apart in one person's data.
MAX_SITES = 12
#: Metres between the centres that are surveyed, and between those of a site's posterior.
_COARSE, _FINE = 0.012, 0.004
_OPTIONS = ("loose", "tmin", "tmax", "baseline", "rank")


def fit_group(
    subjects: Sequence[Conditions] | Mapping[str, Conditions] | StudyRun,
    forwards: mne.Forward | Sequence[mne.Forward] | Mapping[str, mne.Forward] | None = None,
    noise: mne.Covariance | Sequence[NoiseInput] | Mapping[str, NoiseInput] | None = None,
    *,
    subjects_dir: str | Path | None = None,
    subject_to: str | None = None,
    n_jobs: int = 1,
    scheduler: str | Client | None = None,
    scratch: str | Path | None = None,
    **options: object,
) -> GroupResult:
    """Fit many people as one model, with a prior on places that is learned across them.

    A site is common to the group. Each person may have a source near it, with their own place,
    orientation and time course. The sites come from the mean of each person's trials, so they do
    not bias a :meth:`~GroupResult.test` of the conditions.

    Parameters
    ----------
    subjects : list or dict of dict | StudyRun
        For each person, ``{condition: Evoked}``, or ``{condition: Epochs}``, which also gives the
        noise. Epochs alone are split by event, and a list of Evokeds is named by its comments. The
        people of a list are named "0", "1" and so on. A run gives the files and the options of its
        subjects, and needs no ``forwards``.
    forwards : mne.Forward | list or dict of mne.Forward
        One that all share, or one for each person.
    noise : list or dict | mne.Covariance | None
        For each person, what :func:`~mne_sbl.fit_inverse` takes as ``noise_cov``.
    subjects_dir, subject_to : path, str | None
        As in :func:`group_result`.
    n_jobs, scheduler
        As in :func:`run_study`.
    scratch : path | None
        Where each person's model waits between passes, in a folder that is then removed. All
        workers must see it. The default is a run's own folder, or else the temporary one.
    **options
        ``loose``, ``tmin``, ``tmax``, ``baseline`` and ``rank`` of :func:`~mne_sbl.fit_inverse`.

    Returns
    -------
    GroupResult
        With a time course for every person at every site.

    References
    ----------
    Litvak and Friston (2008). Electromagnetic source reconstruction for group studies.
    NeuroImage 42, 1490-1498.

    Examples
    --------
    >>> people = [{"task": epochs[start::3]} for start in range(3)]
    >>> group = mne_sbl.study.fit_group(people, forward)
    >>> list(group.sites[0].time_courses("task"))
    ['0', '1', '2']
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise TypeError(f"{unknown[0]} is not an option. A group fit has {', '.join(_OPTIONS)}.")
    inputs: Mapping[str, MemberData | partial]
    if isinstance(subjects, StudyRun):
        if forwards is not None or noise is not None:
            raise ValueError("A run has its own forwards and noise. Leave them out.")
        jobs, failed = {name: subjects.jobs[name] for name in subjects.fits}, subjects.failed
        inputs = {name: partial(read_inputs, job) for name, job in jobs.items()}
        for job in list(jobs.values())[:1]:
            if job.options["nave"] is not None:
                raise ValueError("A group fit reads nave from the files. Correct it there.")
            options = {name: job.options[name] for name in _OPTIONS} | options
            scratch = scratch or job.path.parent.parent
        conditions = condition_names(subjects.fits)
        layouts = ((name, (f := read_fit(p)).grid, f.times) for name, p in subjects.fits.items())
    else:
        named = {name: _conditions(name, each) for name, each in _named(subjects).items()}
        rest = zip(_each(forwards, named, "forwards"), _each(noise, named, "noise"), strict=True)
        inputs = given = {n: _inputs(named[n], *x) for n, x in zip(named, rest, strict=True)}
        conditions, failed = {name: list(each) for name, each in named.items()}, {}
        layouts = ((name, Grid.from_forward(f), e[0].times) for name, (e, f, _) in given.items())
    if len(inputs) < 2:
        raise ValueError(f"A group needs two people or more, not {len(inputs)}. Use fit_inverse.")
    common, grid, times = plan_anatomy(layouts, subjects_dir, subject_to)
    anatomy = Anatomy.find(grid, subjects_dir)

    with TemporaryDirectory(prefix=".group-", dir=scratch) as folder:
        paths = {name: Path(folder).absolute() / f"{n}.pickle" for n, name in enumerate(inputs)}
        start = partial(pose, options=options, common=common, times=times)
        calls = {n: partial(start, n, inputs[n], conditions[n], paths[n]) for n in paths}
        posed = dict(run_calls(calls, n_jobs, scheduler))
        progress = {name: posed[name].progress for name in paths}
        first = posed[next(iter(paths))]
        for text in (f"Subject {name}: {text}" for name in paths for text in posed[name].warnings):
            Notes().warn(text)
        trials = {n: dict(zip(conditions[n], posed[n].nave, strict=True)) for n in paths}

        def each(method: Callable[..., T], *arguments: object) -> Iterator[tuple[str, T]]:
            calls = {
                name: partial(visit, path, first.shapes, method, progress[name], *arguments)
                for name, path in paths.items()
            }
            return run_calls(calls, n_jobs, scheduler)

        def sources(axes: list[np.ndarray]) -> Iterator[tuple[MorphedSource, ...]]:
            given = dict(each(Person.sources, axes))
            return zip(*(given[name] for name in paths), strict=True)

        found = _find_sites(each, progress, places_of(grid), first.log_prior)
        sites = [site.described(anatomy, trials) for site in map(_site, found, sources([]))]
        aligned = zip(sites, sources([site.axis for site in sites]), strict=True)

    sites = [replace(site, aligned=again) for site, again in aligned]
    rows = [
        {"subject": name, "conditions": conditions[name], "nave": posed[name].nave}
        | {"n_sources": sum(name in site.subjects for site in sites), "notes": posed[name].notes}
        for name in paths
    ]
    present = [each for site in sites for each in site.sources if each.probability > PRESENT]
    maps = GroupMaps(grid, times, RADIUS).attributes(present, conditions)
    group = GroupResult(_table(sites, times, first.window), rows, failed, RADIUS, **maps)
    return replace(group, sites=sites, window=first.window, is_joint=True)


def _find_sites(
    each: Callable[..., Iterator],
    progress: dict[str, Progress],
    places: np.ndarray,
    log_prior: np.ndarray,
) -> list[SitePosterior]:
    """Survey the brain, weigh the best proposal, and give everyone a source there if it holds.

    ``each`` calls a method of every person's model, with their entry of ``progress``.
    """
    coarse, fine = thinned(places, _COARSE), thinned(places, _FINE)
    is_open, sites = np.ones(len(coarse), bool), list[SitePosterior]()
    while len(sites) < MAX_SITES and is_open.any():
        surveys = (survey for _, survey in each(Member.survey, coarse))
        centre, tile, tile_prior = best_proposal(surveys, log_prior, is_open)
        near = fine[np.linalg.norm(fine - coarse[centre], axis=1) <= 1.5 * _COARSE]
        weighed = dict(each(Member.weigh, near, tile))
        evidence = np.array([weighed[name] for name in progress])
        site = SitePosterior.of(evidence, near, tile_prior + np.log(len(near) / len(fine)))
        if site.log_bayes_factor < LEAST_EVIDENCE:
            break
        progress.update(dict(each(Member.joined, site, tile)))
        is_open &= np.linalg.norm(coarse - site.centre, axis=1) > SEPARATION
        is_open[centre] = False
        sites.append(site)
    return sites


def _site(posterior: SitePosterior, sources: tuple[MorphedSource, ...]) -> Site:
    pairs = zip(sources, posterior.presence.tolist(), strict=True)
    members = tuple(replace(source, probability=probability) for source, probability in pairs)
    return Site(posterior.centre, members, posterior.log_bayes_factor)


def _table(sites: list[Site], times: np.ndarray, window: tuple[float, float]) -> list[Row]:
    """Give a row to each site, subject and condition."""
    fitted = within(times, *window)
    return [
        {"subject": source.subject, "condition": condition, "kind": "dipole", "site": number}
        | dict(zip(COMMON_COLUMNS, (1e3 * source.centre).tolist(), strict=True))
        | {"peak_nAm": 1e9 * sizes[fitted].max(), "probability": source.probability}
        | {"latency_ms": 1e3 * times[fitted[sizes[fitted].argmax()]]}
        for number, site in enumerate(sites, 1)
        for source in site.sources
        for condition, sizes in source.moments.items()
    ]


def _named(subjects: Sequence[T] | Mapping[str, T]) -> dict[str, T]:
    pairs = subjects.items() if isinstance(subjects, Mapping) else enumerate(subjects)
    return {str(name): each for name, each in pairs}


def _each(given: object, names: Mapping[str, object], role: str) -> list:
    """Give every person their own entry of a list or a dict, or the one that all share."""
    if isinstance(given, list | tuple):
        if len(given) != len(names):
            raise ValueError(f"{role} has {len(given)} entries for {len(names)} subjects.")
        return list(given)
    if not isinstance(given, Mapping) or isinstance(given, mne.Forward | mne.Covariance):
        return [given] * len(names)
    entries = _named(given)
    if missing := [name for name in names if name not in entries]:
        raise ValueError(f"{role} has nothing for subject {missing[0]}. Give one for each.")
    return [entries[name] for name in names]


def _conditions(subject: str, given: Conditions) -> Named:
    """Name a person's conditions. One whose trials were all dropped is missing."""
    if isinstance(given, mne.BaseEpochs):
        given = {name: given[given.events[:, 2] == code] for name, code in given.event_id.items()}
    elif isinstance(given, list | tuple) and all(isinstance(each, mne.Evoked) for each in given):
        given = named if len(named := {x.comment: x for x in given}) == len(given) else {}
    named = _named(given) if isinstance(given, Mapping) else {}
    named = {c: x for c, x in named.items() if not isinstance(x, mne.BaseEpochs) or len(x.events)}
    if not named or not all(isinstance(x, mne.Evoked | mne.BaseEpochs) for x in named.values()):
        raise TypeError(
            f"Subject {subject} must be a dict of Evokeds or Epochs, a list of Evokeds whose "
            "comments differ, or Epochs, and must have some trials. Fits go to group_result."
        )
    return named


def _inputs(conditions: Named, forward: mne.Forward, noise: NoiseInput) -> MemberData:
    """Average any trials, which are then the noise unless that is given."""
    items = list(conditions.values())
    if type(noise) is dict:
        noise = list(noise.values())
    if noise is None:
        noise = [each for each in items if isinstance(each, mne.BaseEpochs)] or None
    evokeds = [each if isinstance(each, mne.Evoked) else each.copy().average() for each in items]
    check_types(evokeds, forward, noise)
    return evokeds, forward, noise
