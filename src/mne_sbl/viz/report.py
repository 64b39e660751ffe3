"""A self-contained HTML report of fits and paths."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import mne
import numpy as np

from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import LEVEL, headline, readable, remarks, source_table, split_rows
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.lasso_path import LassoPath
from ..meeg.tools.path_scores import Truth
from .brain import plot_brain, plot_fit
from .located_sources import EventFits, Located, add_places
from .markup import Section, image, paragraph, png, table
from .path_report import add_path
from .report_parts import noise_checks, settings_table
from .sensors import plot_residual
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
    "the trials that find the source again within 20 mm. “change” is the power over that of "
    "the reference."
)


def make_report(
    result: InverseFit | LassoPath | Located | Sequence[InverseFit | LassoPath | Located],
    *,
    title: str = "Source localization",
    subjects_dir: str | Path | None = None,
) -> mne.Report:
    """Build a report of one or several fits or paths, with no display.

    Write it with ``report.save("report.html", open_browser=False)``. The page needs no other file
    and no network.

    Parameters
    ----------
    result : InverseFit | LassoPath | EventFits | Movement | Topographies | list of them
    title : str
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.

    Returns
    -------
    mne.Report

    Examples
    --------
    >>> report = mne_sbl.viz.make_report(fit, title="Auditory")
    """
    report = mne.Report(title=title, verbose=False)
    for each in result if isinstance(result, Sequence) else [result]:
        if isinstance(each, LassoPath):
            add_path(report, each, subjects_dir=subjects_dir)
        elif isinstance(each, Located):
            add_places(report, each, subjects_dir)
            for fit in each.clusters if isinstance(each, EventFits) else ():
                add_fit(report, fit, subjects_dir=subjects_dir)
        else:
            add_fit(report, each, subjects_dir=subjects_dir)
    return report


def add_fit(
    report: mne.Report,
    fit: InverseFit,
    *,
    section: str | None = None,
    subjects_dir: str | Path | None = None,
    truth: Truth | np.ndarray | None = None,
    inputs: Mapping[str, object] | None = None,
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

    Examples
    --------
    >>> png = mne_sbl.viz.add_fit(mne.Report(), fit, section="Auditory")
    """
    names = condition_names(fit)
    add = Section(report, section or ", ".join(names))
    picture = png(plot_fit(fit, subjects_dir=subjects_dir, truth=truth, show=False))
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
    if rows and not fit.fitted.is_contrast:
        add("Time courses", image(plot_time_courses(fit, show=False), "Time courses"))
    if rows:
        anatomy = Anatomy.find(fit.grid, subjects_dir)
        has_mni = anatomy.mri_to_mni is not None
        if fit.grid.kind == "surface" or (fit.grid.kind == "volume" and anatomy.mri):
            view = "glass" if has_mni else "head"
            brain = plot_brain(fit, view=view, subjects_dir=subjects_dir, truth=truth, show=False)
            add("Projections", image(brain, "The sources in three projections"))
    for index, name in enumerate([] if fit.fitted.is_contrast else names):
        suffix = f": {name}" if len(names) > 1 else ""
        residual = plot_residual(fit, condition=index, show=False)
        add(f"Data and fit{suffix}", image(residual, "Data, fit and residual"))
        if not fit.fitted.has_trials:
            add(f"Noise checks{suffix}", *noise_checks(fit, index))
    add("Settings", settings_table(fit, inputs))
    return picture
