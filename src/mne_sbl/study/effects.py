"""Test what a group's sites do, and describe the effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from mne.utils import logger

from ..core.group.permutation import Window, effect_size, scan_windows
from ..meeg.inputs.channels import listing
from ..meeg.result.summary import Row, format_table, without_empty_columns
from .sites import Site
from .subject_files import ALL_TRIALS

EFFECT_COLUMNS = (
    *("contrast", "site", "label", "x_mm", "y_mm", "z_mm", "mni_x", "mni_y", "mni_z"),
    *("band", "start_ms", "stop_ms", "effect", "ci_low", "ci_high", "unit"),
    *("cohens_d", "n", "p_value"),
)
#: How an empty cell of a table of participants prints.
_MISSING = ("None", "nan", "<NA>", "n/a", "")
#: Fewer people leave no degree of freedom for the interval of a slope.
MIN_PEOPLE = 3
NO_SITE = (
    "There is no site to test: no focal source is shared by the subjects. This does not show that "
    "there is no effect. Weaker sources are found by fit_group, given the trials."
)


@dataclass(frozen=True, eq=False)
class Design:
    """What is tested: condition ``a``, less ``b`` if there is one.

    ``regressor`` is each subject's covariate, or 1 in the first of two ``groups`` and 0 otherwise.
    """

    a: str
    b: str | None
    subjects: list[str]
    regressor: np.ndarray | None
    groups: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        conditions: Mapping[str, Sequence[str]],
        a: str | None,
        b: str | None,
        groups: Mapping[str, str] | Sequence[str] | None,
        covariate: Mapping[str, float] | Sequence[float] | None,
    ) -> Self:
        """Check the arguments of :meth:`GroupResult.test`, given each subject's conditions."""
        known = list(dict.fromkeys(name for names in conditions.values() for name in names))
        a = known[0] if a is None and len(known) == 1 else a
        wanted = {a} if b is None else {a, b}
        if a is None or a == b or not wanted <= set(known):
            hint = " Split files of trials with conditions (--condition)." * (known == [ALL_TRIALS])
            raise ValueError(f"Name one condition, or two that differ, among {known}.{hint}")
        if groups is not None and covariate is not None:
            raise ValueError("Give groups or a covariate, not both.")
        subjects = [name for name, own in conditions.items() if wanted <= set(own)]
        if len(subjects) < MIN_PEOPLE:
            raise ValueError(f"{len(subjects)} subjects have these conditions. A test needs 3.")
        if lacking := [name for name in conditions if name not in subjects]:
            logger.warning(f"Left out of the test, for lack of a condition: {listing(lacking)}.")
        if (given := covariate if groups is None else groups) is None:
            return cls(a, b, subjects, None)
        if not hasattr(given, "items") and np.shape(given) != (len(conditions),):
            raise ValueError(f"Give one value for each of the {len(conditions)} subjects.")
        pairs = given.items() if hasattr(given, "items") else zip(conditions, given, strict=True)
        entries = {str(name): value for name, value in pairs if str(value) not in _MISSING}
        if missing := [name for name in subjects if name not in entries]:
            raise ValueError(f"Give one value for each subject. {listing(missing)} have none.")
        values = [entries[name] for name in subjects]
        if groups is None:
            if not 0 < np.ptp(regressor := np.array(values, float)) < np.inf:
                raise ValueError("The covariate must be finite, and differ among the subjects.")
            return cls(a, b, subjects, regressor)
        labels, which, sizes = np.unique(list(map(str, values)), False, True, True)
        if len(labels) != 2 or sizes.min() < 2:
            raise ValueError(f"groups must make two groups of two or more, not {sizes.tolist()}.")
        return cls(a, b, subjects, 1.0 - which, tuple(labels.tolist()))

    def __str__(self) -> str:
        contrast = self.a if self.b is None else f"{self.a} − {self.b}"
        if self.regressor is None:
            return contrast
        return f"{contrast}, {' − '.join(self.groups) or 'slope on the covariate'}"

    @property
    def along(self) -> str:
        """The time courses whose signs are blind to it: see :meth:`Site.time_courses`."""
        return "shared" if self.b is None and self.regressor is None else "own"


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """The result of :meth:`GroupResult.test`. ``print(effects)`` lists them.

    Attributes
    ----------
    design : Design
    contrasts : ndarray, shape (n_subjects, n_sites, n_times)
        What was tested, in ``unit``, for ``design.subjects``.
    times : ndarray
        In seconds.
    bands : list of str
        For fits of power, which have these in place of ``times``.
    """

    design: Design
    sites: list[Site]
    contrasts: np.ndarray
    times: np.ndarray
    windows: list[Window]
    n_permutations: int
    bands: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        design: Design,
        sites: list[Site],
        times: np.ndarray,
        samples: np.ndarray,
        n_permutations: int,
        seed: int,
    ) -> Self:
        """Test these samples of every site."""
        names = design.subjects
        contrasts, responses = np.zeros((2, len(names), len(sites), len(samples)))
        for number, site in enumerate(sites):
            a, b, pooled = (site.time_courses(c, design.along) for c in (design.a, design.b, None))
            courses = [a[name] if design.b is None else a[name] - b[name] for name in names]
            contrasts[:, number] = 1e9 * np.array(courses)[:, samples]
            responses[:, number] = [1e9 * pooled[name][samples] for name in names]
        windows = scan_windows(contrasts, responses, design.regressor, n_permutations, seed)
        return cls(design, sites, contrasts, times[samples], windows, n_permutations)

    @classmethod
    def of_power(
        cls, design: Design, sites: list[Site], bands: list[str], n_permutations: int, seed: int
    ) -> Self:
        """Test every band of every site."""
        changes = [[site.changes[name] for site in sites] for name in design.subjects]
        flat, count = np.reshape(changes, (len(changes), len(sites) * len(bands), 1)), len(bands)
        found = scan_windows(flat, flat, design.regressor, n_permutations, seed)
        places = (divmod(each.site, count) for each in found)
        windows = [
            Window(site, slice(band, band + 1), each.p_value)
            for each, (site, band) in zip(found, places, strict=True)
        ]
        contrasts = flat.reshape(len(flat), len(sites), count)
        return cls(design, sites, contrasts, np.empty(0), windows, n_permutations, bands)

    @property
    def unit(self) -> str:
        """That of the contrasts."""
        return "dB" if self.bands else "nAm"

    @property
    def methods(self) -> str:
        """A paragraph for a paper."""
        design, permuted = self.design, "the signs of the participants' contrasts"
        if design.regressor is not None:
            permuted = "the group labels" if design.groups else "the covariate"
        how = "on the log power ratio of Capon filters around each site"
        if not self.bands:
            how = (
                f"in windows of every length between {1e3 * self.times[0]:z.0f} and "
                f"{1e3 * self.times[-1]:z.0f} ms, by a noise-normalised pseudo-t. Windows in which "
                "the mean of all trials was strong were given more of the error rate"
            )
        return (
            f"The contrast {design} was tested in {len(design.subjects)} participants at "
            f"{len(self.sites)} sites, {how}. The family-wise error was controlled by the "
            f"distribution of the largest statistic under up to {self.n_permutations} permutations "
            f"of {permuted} (Nichols and Holmes, 2002). Effect sizes and their 95% intervals are "
            "unweighted, and are not corrected for selection."
        )

    def __repr__(self) -> str:
        count = sum(window.p_value <= 0.05 for window in self.windows)
        return f"<Effects | {self.design}: {count} with p ≤ 0.05, at {len(self.sites)} sites>"

    def __str__(self) -> str:
        rows = self.readable()
        return f"{self.design}\n{format_table(rows) if rows else NO_SITE}"

    @property
    def values(self) -> list[dict[str, float]]:
        """For each row of the table, each subject's mean contrast in its time span."""
        means = (self.contrasts[:, w.site, w.samples].mean(axis=1) for w in self.windows)
        return [dict(zip(self.design.subjects, each.tolist(), strict=True)) for each in means]

    def table(self) -> list[Row]:
        """Give each site's strongest effect, and any further one with p ≤ 0.05, in order of p.

        Returns
        -------
        list of dict
            - ``contrast``, ``site`` (from 1), and ``label``: the atlas's name of the place.
            - ``x_mm``, ``y_mm``, ``z_mm``: the common subject's surface RAS.
            - ``mni_x``, ``mni_y``, ``mni_z``: MNI305, if the anatomy allows.
            - ``start_ms``, ``stop_ms``: the window that shows the effect best. Fits of power have a
              row for each ``band`` instead.
            - ``effect``: the mean, the difference of groups or the slope, in ``unit``. ``ci_low``
              and ``ci_high``: its 95% interval.
            - ``cohens_d``: the effect, or that of a standard deviation of the covariate, over the
              spread between people.
            - ``n``: the subjects. ``p_value``: two-sided, corrected over sites and time.
        """
        rows, regressor = [], self.design.regressor
        for window, values in zip(self.windows, self.values, strict=True):
            site = self.sites[window.site]
            if self.bands:
                span = [self.bands[window.samples.start], None, None]
            else:
                span = [None, *(1e3 * self.times[window.samples][[0, -1]]).tolist()]
            sample = np.array(list(values.values()))
            effect, margin, spread = effect_size(sample, regressor)
            step = 1.0 if regressor is None or self.design.groups else float(regressor.std())
            cells = (
                *(str(self.design), window.site + 1, site.label, *(1e3 * site.position).tolist()),
                *([None] * 3 if site.mni is None else site.mni.tolist()),
                *(*span, effect, effect - margin, effect + margin, self.unit),
                *(effect * step / (spread or np.nan), len(values), window.p_value),
            )
            rows.append(dict(zip(EFFECT_COLUMNS, cells, strict=True)))
        return rows

    def readable(self) -> list[dict[str, str]]:
        """Round the table for reading."""
        templates = {
            "site": "{site}",
            "label": "{label}",
            "x y z (mm)": "{x_mm:z.0f} {y_mm:z.0f} {z_mm:z.0f}",
            "span": "{band}" if self.bands else "{start_ms:z.0f} to {stop_ms:z.0f} ms",
            f"effect ({self.unit})": "{effect:.3g}",
            "95% interval": "{ci_low:.3g} to {ci_high:.3g}",
            "d": "{cohens_d:.2f}",
            "p": "{p_value:.2g}",
        }
        rows = [row | {"label": row["label"] or ""} for row in self.table()]
        cells = [{name: text.format(**row) for name, text in templates.items()} for row in rows]
        return without_empty_columns(cells) if cells else []
