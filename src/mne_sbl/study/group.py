"""Combine the fits of many subjects: maps, sites and a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._output import output_folder, safe_names, write_table
from ..meeg.inputs.conditions import common_names
from ..meeg.result.dipoles import diffuse_source, is_focal
from ..meeg.result.fit import InverseFit
from ..meeg.result.storage import read_fit
from ..meeg.result.summary import COLUMNS
from ..meeg.space.grid import Grid
from .diffuse import DiffuseSum
from .morph import CommonSubject, places_of
from .run import StudyRun
from .sites import MorphedSource, Site, find_sites, group_maps
from .subject import DIGEST

#: Metres: about the error of a location plus the variation of a functional area between people.
RADIUS = 0.015
#: Metres. A larger radius spans a hemisphere, and was probably meant in millimetres.
MAX_RADIUS = 0.1
#: Positions, in metres, and times, in seconds, that differ by less are the same.
ROUNDING = 1e-6
#: Lists the files of a saved group, so that the next save can tell them from the user's.
_WRITTEN = ".mne-sbl-files"
_COMMON = ("common_x_mm", "common_y_mm", "common_z_mm")
_COLUMNS = ("subject", "condition", *COLUMNS, *_COMMON, "site")


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult:
    """The result of :func:`group_result`. Without morphing it has no maps and no sites.

    Attributes
    ----------
    table : list of dict
        A row for each subject, condition and source: the columns of :meth:`InverseFit.table`, the
        position on the common subject, and the site, from 1.
    subjects : list of dict
        A row for each subject's fit, with its notes.
    failed : dict of str to str
        The subjects of a run that have no fit, with the reasons. They count nowhere.
    prevalence : source estimate | None
        At each location, the share of subjects with a focal source within ``radius``. One sample.
    moments : dict of str to source estimate
        For each condition, at each location and time, the magnitude of the moment within
        ``radius``, in A·m, averaged over the subjects that have the condition. It includes
        diffuse activity.
    diffuse : source estimate | None
        The peak, over times and conditions, of the diffuse part of ``moments``. One sample. None
        if no subject has diffuse activity.
    sites : list of Site
        Places where subjects' focal sources agree, those with the most subjects first.
    grid : Grid | None
        The locations of the maps. ``grid.src`` is their source space.
    times : ndarray | None
        The times that all subjects share, in seconds.
    radius : float
        In metres.
    """

    table: list[dict[str, Any]]
    subjects: list[dict[str, Any]]
    failed: dict[str, str]
    radius: float
    prevalence: Any = None
    moments: dict[str, Any] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    grid: Grid | None = None
    times: np.ndarray | None = None
    diffuse: Any = None

    def __repr__(self) -> str:
        return f"<GroupResult | {len(self.subjects)} subjects, {len(self.sites)} sites>"

    def report(self) -> Any:
        """Give an :class:`mne.Report` of the map, the sites, the subjects and their sources."""
        from .report import group_report

        return group_report(self)

    def save(self, folder: str | Path, *, overwrite: bool = False, update: bool = False) -> None:
        """Write ``report.html``, ``sources.csv`` and the maps, all of them or none.

        ``update`` replaces the files of an earlier save. ``overwrite`` also replaces any other
        file that has the name of a new one. Nothing else in the folder is touched.
        """
        earlier = _saved_in(Path(folder).expanduser()) if overwrite or update else []
        names = ["report.html", "sources.csv"]
        with output_folder(folder, names, overwrite=overwrite, earlier=earlier) as draft:
            write_table(draft / "sources.csv", self.table, _COLUMNS)
            self.report().save(draft / "report.html", open_browser=False, verbose="error")
            if self.grid is not None:
                stems = ["prevalence", *(f"moment-{name}" for name in safe_names(self.moments))]
                for stem, stc in zip(stems, [self.prevalence, *self.moments.values()], strict=True):
                    stc.save(draft / f"group-{stem}", ftype="h5", verbose="error")
                if self.diffuse is not None:
                    self.diffuse.save(draft / "group-diffuse", ftype="h5", verbose="error")
                if self.grid.src.kind == "volume":
                    image = self.prevalence.as_volume(self.grid.src, dest="mri")
                    image.to_filename(draft / "group-prevalence.nii.gz")
            written = sorted(path.name for path in draft.iterdir())
            (draft / _WRITTEN).write_text("\n".join(written) + "\n", encoding="utf-8")


def remove_saved(folder: Path) -> bool:
    """Remove the files that an earlier save left in a folder, and tell whether there were any."""
    names = sorted(_saved_in(folder), key=_WRITTEN.__eq__)  # the list of them goes last
    for name in names:
        (folder / name).unlink()
    return bool(names)


def _saved_in(folder: Path) -> list[str]:
    """List the files that an earlier save left in a folder."""
    if not (folder / _WRITTEN).is_file():
        return []
    listed = {_WRITTEN, *(folder / _WRITTEN).read_text(encoding="utf-8").splitlines()}
    return [path.name for path in folder.iterdir() if path.name in listed]


def group_result(
    fits: StudyRun | Mapping[str, InverseFit | str | Path],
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
        A run, or each subject's fit or its file. Conditions are matched by name, and pooled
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
    """
    failed = fits.failed if isinstance(fits, StudyRun) else {}
    given = fits.fits if isinstance(fits, StudyRun) else fits
    if not given:
        raise ValueError("There is no fit to combine. print(run) says why subjects failed.")
    check_radius(radius)
    group = GroupResult([], [], failed, radius)
    if morph:
        common, grid, times = _plan(given, subjects_dir, subject_to)
        spread = DiffuseSum(grid, times)
    matched = common_names(
        {name: [e.comment or "" for e in _loaded(item).evokeds] for name, item in given.items()}
    )
    sources, owners = [], []
    for subject, item in given.items():
        fit = _loaded(item)  # each holds a whole cortex, so only one is in memory at a time
        if isinstance(fits, StudyRun) and fit.settings.get(DIGEST) != fits.digests[subject]:
            raise ValueError(
                f"The fit of {subject} was replaced after this run, with other options or inputs. "
                "Use the later run, or run again with a folder for each analysis."
            )
        names = matched[subject]
        group.subjects.append(_subject_row(subject, fit, names))
        for index, condition in enumerate(names):
            rows = fit.condition(index).table(subjects_dir, n_regions=len(fit.sources))
            group.table.extend({"subject": subject, "condition": condition} | row for row in rows)
        if morph:
            morphed = _morphed(subject, fit, names, common, times, spread)
            sources += morphed[: sum(map(is_focal, fit.sources))]
            owners += morphed * len(names)
    if not morph:
        return group

    sites = find_sites(sources, places_of(grid), radius)
    numbers = {source: number for number, site in enumerate(sites, 1) for source in site.sources}
    for row, source in zip(group.table, owners, strict=True):
        row |= dict(zip(_COMMON, (1e3 * source.centre).tolist(), strict=True))
        row["site"] = numbers.get(source)
    conditions = {row["subject"]: row["conditions"] for row in group.subjects}
    totals = spread.within(radius)
    prevalence, moments, diffuse = group_maps(sources, conditions, grid, times, radius, totals)
    group = replace(group, prevalence=prevalence, moments=moments, diffuse=diffuse)
    return replace(group, sites=sites, grid=grid, times=times)


def check_radius(radius: float) -> None:
    """Refuse a radius that is not a plausible number of metres."""
    if not 0 < radius <= MAX_RADIUS:
        raise ValueError(f"radius must be above 0 and at most {MAX_RADIUS} metres, not {radius!r}.")


def _loaded(fit: InverseFit | str | Path) -> InverseFit:
    return fit if isinstance(fit, InverseFit) else read_fit(fit)


def _plan(
    fits: Mapping[str, Any], subjects_dir: str | Path | None, subject_to: str | None
) -> tuple[CommonSubject, Grid, np.ndarray]:
    """Choose the common subject, the grid of the maps, and the times that all subjects have."""
    first = _loaded(next(iter(fits.values())))
    times, places = first.times, places_of(first.grid)
    anatomies, kinds, is_one_grid = set(), set(), True
    for subject, item in fits.items():
        fit = _loaded(item)
        anatomies.add(fit.grid.subject)
        kinds.add(fit.grid.kind)
        own = places_of(fit.grid)
        is_one_grid &= own.shape == places.shape and np.allclose(own, places, 0, ROUNDING)
        times = times[(times > fit.times[0] - ROUNDING) & (times < fit.times[-1] + ROUNDING)]
        if not len(times):
            raise ValueError(f"Subject {subject} shares no time with the others. Epoch all alike.")
    is_shared = len(anatomies) == 1 and (is_one_grid or first.grid.subject is not None)
    name = subject_to or (first.grid.subject if is_shared else "fsaverage")
    if None in anatomies and name is not None:
        raise ValueError(
            "A source space that names no FreeSurfer subject cannot be morphed. Build it with "
            "a subject, or pass morph=False (--no-morph) for the tables alone."
        )
    common = CommonSubject(name, subjects_dir)
    return common, first.grid if anatomies == {name} and is_one_grid else common.grid(kinds), times


def _subject_row(subject: str, fit: InverseFit, conditions: list[str]) -> dict[str, Any]:
    return {
        "subject": subject,
        "conditions": conditions,
        "nave": [evoked.nave for evoked in fit.evokeds],
        "n_sources": sum(map(is_focal, fit.sources)),
        "has_diffuse": diffuse_source(fit) is not None,
        "explained_variance": fit.explained_variance,
        "converged": fit.converged,
        "notes": fit.notes,
    }


def _morphed(
    subject: str,
    fit: InverseFit,
    names: list[str],
    common: CommonSubject,
    times: np.ndarray,
    spread: DiffuseSum,
) -> list[MorphedSource]:
    """Move each source. Diffuse activity goes into ``spread``, and only its peak is returned."""
    if not fit.sources:
        return []
    vertices = [source.vertices for source in fit.sources]
    places = common.places(fit.grid, np.concatenate(vertices))
    parts = np.split(places, np.cumsum([len(each) for each in vertices])[:-1])
    morphed = []
    for source, part in zip(fit.sources, parts, strict=True):
        if not is_focal(source):
            spread.add(fit, source, part, names)
            morphed.append(MorphedSource(subject, part[[source.weights.argmax()]], np.ones(1), {}))
            continue
        courses = zip(names, np.atleast_2d(source.time_course), strict=True)
        moments = {name: np.abs(np.interp(times, fit.times, each)) for name, each in courses}
        morphed.append(MorphedSource(subject, part, source.weights, moments))
    return morphed
