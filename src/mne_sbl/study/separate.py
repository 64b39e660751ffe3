"""Combine the separate fits of many subjects: maps, sites and a table."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..meeg.inputs.conditions import common_names
from ..meeg.result.dipoles import diffuse_source, is_focal
from ..meeg.result.fit import InverseFit
from ..meeg.result.storage import read_fit
from ..meeg.result.summary import Row
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from .group import COMMON_COLUMNS, RADIUS, ROUNDING, GroupResult, check_radius, within
from .maps import GroupMaps
from .morph import CommonSubject, places_of
from .run import StudyRun
from .sites import MorphedSource, Site, find_sites, in_mri, resampled
from .subject import DIGEST

Fits = Mapping[str, InverseFit | str | Path]


def group_result(
    fits: StudyRun | Fits,
    subjects_dir: str | Path | None = None,
    *,
    subject_to: str | None = None,
    radius: float = RADIUS,
    morph: bool = True,
) -> GroupResult:
    """Put every subject's sources on one anatomy, and map where they agree.

    Sparse estimates of different people seldom share a vertex, so their plain mean is a scatter of
    weak points. These maps count what lies within ``radius`` of each location instead.

    Parameters
    ----------
    fits : StudyRun | dict
        A run, or each subject's fit or its file, from :func:`~mne_sbl.fit_inverse` or
        :func:`~mne_sbl.fit_power`. Conditions are matched by name, and pooled
        ones by their tags.
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.
    subject_to : str | None
        The common subject. The default is the anatomy that all fits share, or else fsaverage.
    radius : float
        In metres.
    morph : bool
        Without it only the tables are made, and no anatomy is needed.

    Returns
    -------
    GroupResult

    Examples
    --------
    >>> group = mne_sbl.study.group_result({"a": fit, "b": fit})
    >>> group.sites[0].subjects
    ['a', 'b']
    """
    failed = fits.failed if isinstance(fits, StudyRun) else {}
    given = fits.fits if isinstance(fits, StudyRun) else fits
    if not given:
        raise ValueError("There is no fit to combine. print(run) says why subjects failed.")
    check_radius(radius)
    group = GroupResult([], [], failed, radius)
    if morph:
        layouts = ((name, (f := _loaded(item)).grid, f.times) for name, item in given.items())
        common, grid, times = plan_anatomy(layouts, subjects_dir, subject_to)
        maps = GroupMaps(grid, times, radius)
    matched = condition_names(given)
    sources, owners = [], []
    for subject, item in given.items():
        fit = _loaded(item)  # each holds a whole cortex, so only one is in memory at a time
        if isinstance(fits, StudyRun) and fit.settings.get(DIGEST) != fits.digests[subject]:
            raise ValueError(
                f"The fit of {subject} was replaced after this run, with other options or inputs. "
                "Use the later run, or run again with a folder for each analysis."
            )
        names = matched[subject]
        group = group if group.subjects else replace(group, window=fit.window)
        group.subjects.append(_subject_row(subject, fit, names))
        for index, condition in enumerate(names):
            rows = fit.condition(index).table(subjects_dir, n_regions=len(fit.sources))
            group.table.extend({"subject": subject, "condition": condition} | row for row in rows)
        if morph:
            morphed = _morphed(subject, fit, names, common, maps)
            sources += morphed[: sum(map(is_focal, fit.sources))]
            owners += morphed * len(names)
    if not morph:
        return group

    anatomy = Anatomy.find(grid, subjects_dir)
    trials = {
        r["subject"]: dict(zip(r["conditions"], r["nave"], strict=True)) for r in group.subjects
    }
    sites = [s.described(anatomy, trials) for s in find_sites(sources, places_of(grid), radius)]
    if any(row["bands"] for row in group.subjects):
        _add_changes(sites, given, common, radius)
    numbers = {source: number for number, site in enumerate(sites, 1) for source in site.sources}
    for row, source in zip(group.table, owners, strict=True):
        row |= dict(zip(COMMON_COLUMNS, (1e3 * source.centre).tolist(), strict=True))
        row["site"] = numbers.get(source)
    return replace(group, sites=sites, **maps.attributes(sources, matched))


def _loaded(fit: InverseFit | str | Path) -> InverseFit:
    return fit if isinstance(fit, InverseFit) else read_fit(fit)


def condition_names(fits: Fits) -> dict[str, list[str]]:
    """Name each subject's conditions so that they match across subjects."""
    return common_names(
        {name: [e.comment or "" for e in _loaded(item).evokeds] for name, item in fits.items()}
    )


def plan_anatomy(
    layouts: Iterator[tuple[str, Grid, np.ndarray]],
    subjects_dir: str | Path | None,
    subject_to: str | None,
) -> tuple[CommonSubject, Grid, np.ndarray]:
    """From each subject's grid and times, choose the common subject and those of the maps."""
    _, first, times = next(layouts)
    anatomies, kinds, places, is_one_grid = {first.subject}, {first.kind}, places_of(first), True
    for subject, grid, own_times in layouts:
        anatomies.add(grid.subject)
        kinds.add(grid.kind)
        own = places_of(grid)
        is_one_grid &= own.shape == places.shape and np.allclose(own, places, 0, ROUNDING)
        times = times[within(times, own_times[0], own_times[-1])]
        if not len(times):
            raise ValueError(f"Subject {subject} shares no time with the others. Epoch all alike.")
    is_shared = len(anatomies) == 1 and (is_one_grid or first.subject is not None)
    name = subject_to or (first.subject if is_shared else "fsaverage")
    if None in anatomies and name is not None:
        raise ValueError(
            "A source space that names no FreeSurfer subject cannot be morphed. Build it with "
            "a subject, or pass morph=False (--no-morph) for the tables alone."
        )
    common = CommonSubject(name, subjects_dir)
    return common, first if anatomies == {name} and is_one_grid else common.grid(kinds), times


def _add_changes(sites: list[Site], fits: Fits, common: CommonSubject, radius: float) -> None:
    """Give every subject a change of power at every site: the mean of their map around it."""
    centres, bands = np.reshape([site.position for site in sites], (-1, 3)), set()
    for subject, item in fits.items():
        fit = _loaded(item)
        bands.add(fit.evokeds[0].comment)
        if fit.change_map is None or len(bands) > 1:
            raise ValueError(f"Fit everyone by fit_power, with the same bands. {subject} differs.")
        distances = cdist(centres, common.places(fit.grid, np.arange(len(fit.grid))))
        weights = softmax(-2 * (distances / radius) ** 2, axis=1)
        for site, change in zip(sites, weights @ fit.change_map, strict=True):
            site.changes[subject] = change


def _subject_row(subject: str, fit: InverseFit, conditions: list[str]) -> Row:
    return {
        "subject": subject,
        "conditions": conditions,
        "nave": [evoked.nave for evoked in fit.evokeds],
        "bands": fit.evokeds[0].comment.split(", ") if fit.fitted.is_contrast else [],
        "n_sources": sum(map(is_focal, fit.sources)),
        "has_diffuse": diffuse_source(fit) is not None,
        "explained_variance": fit.explained_variance,
        "converged": fit.converged,
        "notes": fit.notes,
    }


def _morphed(
    subject: str, fit: InverseFit, names: list[str], common: CommonSubject, maps: GroupMaps
) -> list[MorphedSource]:
    """Move each source. Diffuse activity goes into the maps, and only its peak is returned."""
    if not fit.sources:
        return []
    vertices = [source.vertices for source in fit.sources]
    places = common.places(fit.grid, np.concatenate(vertices))
    parts = np.split(places, np.cumsum([len(each) for each in vertices])[:-1])
    morphed = []
    for source, part in zip(fit.sources, parts, strict=True):
        facing = in_mri(fit.grid, source.orientation)
        if not is_focal(source):
            maps.add(fit, source, part, names)
            peak = part[[source.weights.argmax()]]
            morphed.append(MorphedSource(subject, peak, np.ones(1), {}, facing))
            continue
        courses = resampled(np.atleast_2d(source.time_course), fit.times, maps.times)
        moments = dict(zip(names, courses, strict=True))
        morphed.append(MorphedSource(subject, part, source.weights, moments, facing))
    return morphed
