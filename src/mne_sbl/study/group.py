"""Combine the fits of many subjects: maps, sites and a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import mne
import numpy as np
from scipy.spatial.distance import cdist

from .._output import output_folder, safe_names, write_table
from ..meeg.inputs.conditions import common_names
from ..meeg.result.dipoles import diffuse_source, is_focal
from ..meeg.result.estimate import Estimate
from ..meeg.result.fit import InverseFit
from ..meeg.result.storage import read_fit
from ..meeg.result.summary import COLUMNS, Row
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from .diffuse import DiffuseSum
from .effects import EFFECT_COLUMNS, Design, Effects
from .morph import CommonSubject, places_of
from .run import StudyRun
from .sites import MorphedSource, Site, find_sites, group_maps, in_mri, time_step
from .subject import DIGEST

#: Metres: about the error of a location plus the variation of a functional area between people.
RADIUS = 0.015
#: Metres. A larger radius spans a hemisphere, and was probably meant in millimetres.
MAX_RADIUS = 0.1
#: More permutations than this refine no p-value that matters.
MAX_PERMUTATIONS = 1_000_000
#: Positions, in metres, and times, in seconds, that differ by less are the same.
ROUNDING = 1e-6
#: Lists the files of a saved group, so that the next save can tell them from the user's.
_WRITTEN = ".mne-sbl-files"
COMMON_COLUMNS = ("common_x_mm", "common_y_mm", "common_z_mm")
_COLUMNS = ("subject", "condition", *COLUMNS, *COMMON_COLUMNS, "site", "probability")


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult:
    """The result of :func:`fit_group` or :func:`group_result`.

    Attributes
    ----------
    table : list of dict
        A row for each subject, condition and source: the columns of :meth:`InverseFit.table`, the
        position on the common subject, and the site, from 1. A group fit has a row for every site,
        with the ``probability`` of the subject's source.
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
        Places where subjects' focal sources agree, those with the most subjects first. In a group
        fit they are in the order in which they were found.
    grid : Grid | None
        The locations of the maps. ``grid.src`` is their source space.
    times : ndarray | None
        The times that all subjects share, in seconds.
    radius : float
        In metres.
    window : tuple of float
        The first subject's first and last fitted time.
    is_joint : bool
        Whether the group was fitted as one model.
    """

    table: list[Row]
    subjects: list[Row]
    failed: dict[str, str]
    radius: float
    prevalence: Estimate | None = None
    moments: dict[str, Estimate] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    grid: Grid | None = None
    times: np.ndarray | None = None
    diffuse: Estimate | None = None
    window: tuple[float, float] = (-np.inf, np.inf)
    is_joint: bool = False

    def __repr__(self) -> str:
        return f"<GroupResult | {len(self.subjects)} subjects, {len(self.sites)} sites>"

    def test(
        self,
        a: str,
        b: str | None = None,
        *,
        groups: Mapping[str, str] | Sequence[str] | None = None,
        covariate: Mapping[str, float] | Sequence[float] | None = None,
        tmin: float | None = None,
        tmax: float | None = None,
        n_permutations: int = 9999,
        seed: int = 0,
    ) -> Effects:
        """Test a condition, or the difference of two, at every site and time.

        Parameters
        ----------
        a, b : str
            The contrast is ``a − b`` in each subject, or ``a`` alone. By default it is tested
            against zero.
        groups : dict | list | None
            Each subject's group, by name or in order. The two groups' contrasts are compared.
        covariate : dict | list | None
            A number for each subject, on which the contrast is regressed.
        tmin, tmax : float | None
            The times to test, in seconds. The default is the fitted window.
        n_permutations, seed : int
            If there are no more permutations than this, all are used.

        Returns
        -------
        Effects

        References
        ----------
        Nichols and Holmes (2002). Nonparametric permutation tests for functional neuroimaging: a
        primer with examples. Human Brain Mapping 15, 1-25.

        Examples
        --------
        >>> effects = mne_sbl.study.group_result(dict.fromkeys("abcdef", fit)).test(evoked.comment)
        >>> effects.table()[0]["p_value"]
        0.03125
        """
        if not 0 < n_permutations <= MAX_PERMUTATIONS:
            raise ValueError(f"n_permutations must be from 1 to {MAX_PERMUTATIONS:,}.")
        times = self._mapped()[1]
        conditions = {row["subject"]: row["conditions"] for row in self.subjects}
        design = Design.of(conditions, a, b, groups, covariate)
        start, stop = (self.window[i] if t is None else t for i, t in enumerate((tmin, tmax)))
        if not len(samples := within(times, start, stop)):
            raise ValueError(f"No sample lies from {start:g} to {stop:g} s. Check tmin and tmax.")
        return Effects.of(design, self.sites, times, samples, n_permutations, seed)

    def smooth_maps(
        self, condition: str, *, along: str = "own", width: float = RADIUS
    ) -> Iterator[tuple[str, Estimate]]:
        """Spread each subject's time courses around the sites, for MNE's own statistics.

        Parameters
        ----------
        condition, along : str
            As in :meth:`Site.time_courses`.
        width : float
            The standard deviation of the Gaussian, in metres. It is cut at twice that.

        Yields
        ------
        subject : str
        stc : source estimate
            On ``grid.src``, signed, in A·m at a site's centre.
        """
        check_radius(width, "width")
        grid, times = self._mapped()
        centres = np.reshape([site.position for site in self.sites], (-1, 3))
        distances = cdist(places_of(grid), centres) / width
        spread, step = np.exp(-(distances**2) / 2) * (distances <= 2), time_step(times)
        courses = [site.time_courses(condition, along) for site in self.sites]
        for name in (row["subject"] for row in self.subjects if condition in row["conditions"]):
            values = spread @ np.reshape([each[name] for each in courses], (-1, len(times)))
            yield name, grid.estimate(np.arange(len(grid)), values, times[0], step)

    def _mapped(self) -> tuple[Grid, np.ndarray]:
        if self.grid is None or self.times is None:
            raise ValueError("Without morphing there are no sites. Leave out morph=False.")
        return self.grid, self.times

    def report(self, effects: Sequence[Effects] = ()) -> mne.Report:
        """Give an :class:`mne.Report` of the map, the sites, these tests and the subjects."""
        from .report import group_report

        return group_report(self, effects)

    def save(
        self,
        folder: str | Path,
        effects: Sequence[Effects] = (),
        *,
        overwrite: bool = False,
        update: bool = False,
    ) -> None:
        """Write ``report.html``, ``sources.csv``, the maps and any ``effects.csv``, all or none.

        ``update`` replaces the files of an earlier save. ``overwrite`` also replaces any other
        file that has the name of a new one. Nothing else in the folder is touched.
        """
        earlier = _saved_in(Path(folder).expanduser()) if overwrite or update else []
        names = ["report.html", "sources.csv"]
        with output_folder(folder, names, overwrite=overwrite, earlier=earlier) as draft:
            write_table(draft / "sources.csv", self.table, _COLUMNS)
            if effects:
                rows = [row for each in effects for row in each.table()]
                write_table(draft / "effects.csv", rows, EFFECT_COLUMNS)
            self.report(effects).save(draft / "report.html", open_browser=False, verbose="error")
            if self.grid is not None and self.prevalence is not None:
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
        spread = DiffuseSum(grid, times)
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
            morphed = _morphed(subject, fit, names, common, times, spread)
            sources += morphed[: sum(map(is_focal, fit.sources))]
            owners += morphed * len(names)
    if not morph:
        return group

    anatomy = Anatomy.find(grid, subjects_dir)
    trials = {
        r["subject"]: dict(zip(r["conditions"], r["nave"], strict=True)) for r in group.subjects
    }
    sites = [s.described(anatomy, trials) for s in find_sites(sources, places_of(grid), radius)]
    numbers = {source: number for number, site in enumerate(sites, 1) for source in site.sources}
    for row, source in zip(group.table, owners, strict=True):
        row |= dict(zip(COMMON_COLUMNS, (1e3 * source.centre).tolist(), strict=True))
        row["site"] = numbers.get(source)
    totals = spread.within(radius)
    prevalence, moments, diffuse = group_maps(sources, matched, grid, times, radius, totals)
    group = replace(group, prevalence=prevalence, moments=moments, diffuse=diffuse)
    return replace(group, sites=sites, grid=grid, times=times)


def within(times: np.ndarray, start: float, stop: float) -> np.ndarray:
    """Return the indices of the times from ``start`` to ``stop``."""
    return np.flatnonzero((times > start - ROUNDING) & (times < stop + ROUNDING))


def check_radius(radius: float, name: str = "radius") -> None:
    """Refuse a radius that is not a plausible number of metres."""
    if not 0 < radius <= MAX_RADIUS:
        raise ValueError(f"{name} must be above 0 and at most {MAX_RADIUS} metres, not {radius!r}.")


def _loaded(fit: InverseFit | str | Path) -> InverseFit:
    return fit if isinstance(fit, InverseFit) else read_fit(fit)


def condition_names(fits: Mapping[str, InverseFit | str | Path]) -> dict[str, list[str]]:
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


def _subject_row(subject: str, fit: InverseFit, conditions: list[str]) -> Row:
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
        facing = in_mri(fit.grid, source.orientation)
        if not is_focal(source):
            spread.add(fit, source, part, names)
            peak = part[[source.weights.argmax()]]
            morphed.append(MorphedSource(subject, peak, np.ones(1), {}, facing))
            continue
        courses = zip(names, np.atleast_2d(source.time_course), strict=True)
        moments = {name: np.interp(times, fit.times, each) for name, each in courses}
        morphed.append(MorphedSource(subject, part, source.weights, moments, facing))
    return morphed
