"""Test, map and save a group."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import mne
import numpy as np
from scipy.spatial.distance import cdist

from .._output import output_folder, safe_names, write_table
from ..meeg.result.summary import COLUMNS
from ..meeg.space.grid import Estimate, Grid
from .effects import EFFECT_COLUMNS, Design, Effects
from .group_record import GroupRecord
from .morph import places_of
from .sites import time_step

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


class GroupResult(GroupRecord):
    """The result of :func:`fit_group` or :func:`group_result`.

    :class:`GroupRecord` lists its attributes.
    """

    def __repr__(self) -> str:
        return f"<GroupResult | {len(self.subjects)} subjects, {len(self.sites)} sites>"

    def test(
        self,
        a: str | None = None,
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
            against zero. If there is only one condition, as in fits of power, name none.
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
        >>> effects = mne_sbl.study.group_result(dict.fromkeys("abcdef", fit)).test()
        >>> effects.table()[0]["p_value"]
        0.03125
        """
        if not 0 < n_permutations <= MAX_PERMUTATIONS:
            raise ValueError(f"n_permutations must be from 1 to {MAX_PERMUTATIONS:,}.")
        times = self._mapped()[1]
        conditions = {row["subject"]: row["conditions"] for row in self.subjects}
        design = Design.of(conditions, a, b, groups, covariate)
        if bands := self.subjects[0].get("bands"):
            if tmin is not None or tmax is not None:
                raise ValueError("Fits of power have no times. Crop the data of fit_power instead.")
            return Effects.of_power(design, self.sites, bands, n_permutations, seed)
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

    def report(self, effects: Effects | Sequence[Effects] = ()) -> mne.Report:
        """Give an :class:`mne.Report` of the map, the sites, these tests and the subjects."""
        from .page.group_report import group_report

        return group_report(self, [effects] if isinstance(effects, Effects) else effects)

    def save(
        self,
        folder: str | Path,
        effects: Effects | Sequence[Effects] = (),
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
        effects = [effects] if isinstance(effects, Effects) else effects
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


def within(times: np.ndarray, start: float, stop: float) -> np.ndarray:
    """Return the indices of the times from ``start`` to ``stop``."""
    return np.flatnonzero((times > start - ROUNDING) & (times < stop + ROUNDING))


def check_radius(radius: float, name: str = "radius") -> None:
    """Refuse a radius that is not a plausible number of metres."""
    if not 0 < radius <= MAX_RADIUS:
        raise ValueError(f"{name} must be above 0 and at most {MAX_RADIUS} metres, not {radius!r}.")
