"""A self-contained HTML report of fits and paths."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mne

from .. import __version__
from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import LEVEL, headline, readable, remarks, source_table, split_rows
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.lasso_path import LassoPath
from .brain import plot_brain, plot_fit
from .markup import Section, image, paragraph, png, table
from .path import plot_path
from .sensors import plot_noise, plot_residual, residual_power
from .traces import condition_names, plot_time_courses

#: Rows of the table of sources. ``fit.table()`` has them all.
MAX_ROWS = 30

_TABLE_KEY = (
    f"“{LEVEL:.0%} within” is how far the source's credible region reaches. “log BF” is the "
    "natural log of the Bayes factor for the source. “variance” is its share of the whitened data."
)
_TRIALS_KEY = (
    "“p” is how often resampled noise gives as much evidence anywhere in the brain. “p differs” "
    "tests the difference between the conditions. “stability” is the share of random halves of "
    "the trials that find the source again within 20 mm."
)
_PATH_KEY = (
    "“Matched” rows tune SBL by its noise variance, and the Lasso by its penalty, to the default's "
    "number of sources. Every row's variance is measured with the same whitener."
)


def make_report(
    result: InverseFit | LassoPath | Sequence[InverseFit | LassoPath],
    *,
    title: str = "Source localization",
    subjects_dir: str | Path | None = None,
) -> mne.Report:
    """Build a report of one or several fits or paths, with no display.

    Write it with ``report.save("report.html", open_browser=False)``. The page needs no other file
    and no network.

    Parameters
    ----------
    result : InverseFit | LassoPath | list of them
    title : str
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.

    Returns
    -------
    mne.Report
    """
    report = mne.Report(title=title, verbose=False)
    for each in result if isinstance(result, Sequence) else [result]:
        if isinstance(each, LassoPath):
            add_path(report, each, subjects_dir=subjects_dir)
        else:
            add_fit(report, each, subjects_dir=subjects_dir)
    return report


def add_fit(
    report: mne.Report,
    fit: InverseFit,
    *,
    section: str | None = None,
    subjects_dir: str | Path | None = None,
    truth: Any = None,
    inputs: Mapping[str, Any] | None = None,
) -> bytes:
    """Add a fit's sources, brain maps, time courses, residual, noise checks and settings.

    Parameters
    ----------
    report : mne.Report
    fit : InverseFit
    section : str | None
        The heading. The default is the name of the condition.
    subjects_dir, truth
        As for :func:`plot_brain`.
    inputs : dict | None
        More rows for the settings, such as the names of the files.

    Returns
    -------
    bytes
        The brain map, as a PNG file.
    """
    names = condition_names(fit)
    add = Section(report, section or ", ".join(names))
    drawing = {"subjects_dir": subjects_dir, "truth": truth, "show": False}
    picture = png(plot_fit(fit, **drawing))
    rows = source_table(fit, subjects_dir)
    parts = [paragraph(f"Warning: {text}", "alert alert-warning") for text in fit.warnings]
    parts += [paragraph(headline(fit)), image(picture, "Brain map and time courses")]
    listed, rest = split_rows(rows, MAX_ROWS)
    if rows:
        parts += [table(readable(listed, fit)), paragraph(_TABLE_KEY, "small text-muted")]
    if any(row["p_value"] is not None for row in rows):
        parts.append(paragraph(_TRIALS_KEY, "small text-muted"))
    if rest:
        count = MAX_ROWS + len(rest)
        parts.append(paragraph(f"These are the strongest {MAX_ROWS} of {count} sources."))
    add("Sources", *parts, *map(paragraph, remarks(fit)))
    if rows:
        add("Time courses", image(plot_time_courses(fit, show=False), "Time courses"))
        anatomy = Anatomy.find(fit.grid, subjects_dir)
        has_mni = anatomy.mri_to_mni is not None
        if fit.grid.kind == "surface" or (fit.grid.kind == "volume" and anatomy.mri):
            brain = plot_brain(fit, view="glass" if has_mni else "head", **drawing)
            add("Projections", image(brain, "The sources in three projections"))
    for index, name in enumerate(names):
        suffix = f": {name}" if len(names) > 1 else ""
        residual = plot_residual(fit, condition=index, show=False)
        add(f"Data and fit{suffix}", image(residual, "Data, fit and residual"))
        if not fit.fitted.has_trials:
            add(f"Noise checks{suffix}", *_noise_checks(fit, index))
    add("Settings", _settings(fit, inputs))
    return picture


def add_path(
    report: mne.Report,
    path: LassoPath,
    *,
    section: str | None = None,
    subjects_dir: str | Path | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> bytes:
    """Add the comparison of SBL with the Lasso limit. Arguments and result are as in `add_fit`."""
    first, last = path.fits[0], path.fits[-1]
    is_meeg = isinstance(first, InverseFit)
    add = Section(report, section or (", ".join(condition_names(first)) if is_meeg else "Path"))
    picture = png(plot_path(path, subjects_dir=subjects_dir, show=False))
    parts = [image(picture, "SBL against the Lasso limit"), table(path.readable())]
    add("SBL against the Lasso limit", *parts, *([paragraph(_PATH_KEY)] if is_meeg else []))
    rows = [{name: f"{value:.4g}" for name, value in row.items()} for row in path.rows()]
    add("The path", table(rows))
    if is_meeg:
        checks = [] if first.fitted.has_trials else _noise_checks(first, 0)
        add("Noise checks, for SBL", *checks, *map(paragraph, remarks(first)))
        add("Settings", _settings(last, inputs))
    return picture


def _noise_checks(fit: InverseFit, condition: int) -> list[str]:
    text = (
        f"In the fitted window the whitened residual has a power of "
        f"{residual_power(fit, condition):.2f}. Near 1, what is left looks like the assumed noise. "
        "Well above 1, the sources miss some activity or the noise is understated. Well below 1, "
        "the noise is overstated or the sources have fitted some of it."
    )
    return [
        image(plot_noise(fit, condition=condition, show=False), "Noise checks"),
        paragraph(text),
    ]


def _settings(fit: InverseFit, inputs: Mapping[str, Any] | None) -> str:
    types = fit.sensors.types.tolist()
    facts = {
        **(inputs or {}),
        **fit.settings,
        "channels": ", ".join(f"{types.count(kind)} {kind}" for kind in dict.fromkeys(types)),
        "trials": ", ".join(f"{evoked.nave:g}" for evoked in fit.evokeds),
        "source space": f"{fit.grid.kind}, {len(fit.grid)} locations",
        "versions": f"mne-sbl {__version__}, MNE-Python {mne.__version__}",
    }
    return table([{"setting": name, "value": str(value)} for name, value in facts.items()])
