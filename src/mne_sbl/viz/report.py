"""A self-contained HTML report of fits and paths."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import mne
import numpy as np

from .. import __version__
from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import LEVEL, N_LISTED, headline, readable, remarks, split_rows
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.lasso_path import LassoPath
from ..meeg.tools.path_scores import Truth
from .brain import plot_brain, plot_fit
from .located_sources import EventFits, Located, add_places
from .markup import Section, image, paragraph, png, table
from .path import TUNED, plot_path
from .sensors import plot_noise, plot_residual, whitened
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
_METHODS_KEY = (
    "“held out” is the share of the variance that a method predicts in data that it was not fitted "
    "to, over five folds. “fitted” always rises with more sources. “best” rows have the setting "
    "with the highest held-out score, and “matched” rows have equal numbers of sources. “SBL” and "
    "“Lasso limit” are not tuned: they are the ends of the path. With held-out sensors, noise "
    "that the covariance misses counts as signal: a diagonal one gives scores that are too high."
)
_SOURCES_KEY = (
    "“stability” is the share of ten refits, to random halves of the data, that find the source "
    "again within 20 mm. It favours a fit with many sources."
)


def make_report(
    result: InverseFit | LassoPath | Located | Sequence[InverseFit | LassoPath | Located],
    *,
    title: str = "Source localization",
    subjects_dir: str | Path | None = None,
) -> mne.Report:
    """Build an :class:`mne.Report` of one or several fits or paths, with no display.

    Write it with ``report.save("report.html", open_browser=False)``. The page needs no other file
    and no network.

    Parameters
    ----------
    result : InverseFit | LassoPath | EventFits | Movement | Topographies | list of them
    title : str
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.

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
    rows = fit.table(subjects_dir)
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
    anatomy = Anatomy.find(fit.grid, subjects_dir)
    if rows and (fit.grid.kind == "surface" or (fit.grid.kind == "volume" and anatomy.mri)):
        view = "head" if anatomy.mri_to_mni is None else "glass"
        brain = plot_brain(fit, view=view, subjects_dir=subjects_dir, truth=truth, show=False)
        add("Projections", image(brain, "The sources in three projections"))
    for index, name in enumerate([] if fit.fitted.is_contrast else names):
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
    inputs: Mapping[str, object] | None = None,
) -> bytes:
    """Add the comparison of SBL with the Lasso limit: its conclusion, figure and tables.

    Parameters
    ----------
    report : mne.Report
    path : LassoPath
    section, subjects_dir, inputs
        As for :func:`add_fit`.

    Returns
    -------
    bytes
        The figure, as a PNG file.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> gain = rng.normal(size=(30, 60))
    >>> data = gain[:, :2] @ rng.normal(size=(2, 5)) + rng.normal(size=(30, 5))
    >>> path = mne_sbl.sbl_lasso_path(gain, data, n_points=3)
    >>> png = mne_sbl.viz.add_path(mne.Report(), path)
    """
    first = path.fits[0]
    is_meeg = isinstance(first, InverseFit)
    add = Section(report, section or (", ".join(condition_names(first)) if is_meeg else "Path"))
    picture = png(plot_path(path, subjects_dir=subjects_dir, show=False))
    warnings = path.default.warnings if path.default else ()
    parts = [paragraph(f"Warning: {text}", "alert alert-warning") for text in warnings]
    parts += [paragraph(path.conclusion, "lead"), image(picture, "SBL against the Lasso limit")]
    add("SBL against the Lasso limit", *parts, table(path.readable()), paragraph(_METHODS_KEY))
    sources, parts = path.sources(subjects_dir) if is_meeg else [], []
    for name in TUNED:
        if rows := [row for row in sources if row["method"] == name]:
            cells = readable(rows[:N_LISTED], path.methods[name])
            parts += [paragraph(f"{name}: the strongest {len(cells)} of {len(rows)}"), table(cells)]
    if parts:
        add("Sources", *parts, paragraph(_SOURCES_KEY))
    add("The path", table(path.readable(path.rows())))
    if is_meeg:
        checks = [] if first.fitted.has_trials else _noise_checks(first, 0)
        add("Noise checks, for SBL", *checks, *map(paragraph, remarks(first)))
        add("Settings at the path's Lasso end", _settings(path.fits[-1], inputs))
    return picture


def _noise_checks(fit: InverseFit, condition: int) -> list[str]:
    """Return the figure of the whitened residual, and how to read it."""
    power = np.mean(whitened(fit, condition)[1][:, fit.in_window] ** 2)
    text = (
        f"In the fitted window the whitened residual has a power of {power:.2f}. Near 1, what is "
        "left looks like the assumed noise. Well above 1, the sources miss some activity or the "
        "noise is understated. Well below 1, the noise is overstated or the sources have fitted "
        "some of it."
    )
    figure = plot_noise(fit, condition=condition, show=False)
    return [image(figure, "Noise checks"), paragraph(text)]


def _settings(fit: InverseFit, inputs: Mapping[str, object] | None) -> str:
    """Return the table of what was fitted, and with which options."""
    types = fit.sensors.types.tolist()
    facts = {
        **(inputs or {}),
        **fit.settings,
        "channels": ", ".join(f"{types.count(kind)} {kind}" for kind in dict.fromkeys(types)),
        "trials": ", ".join(f"{evoked.nave:g}" for evoked in fit.evokeds),
        "source space": f"{fit.grid.kind}, {len(fit.grid)} locations",
        "versions": f"mne-sbl {__version__}, MNE-Python {mne.__version__}",
    }
    if fit.fitted.is_contrast:
        del facts["trials"]  # the remarks give those of both states
    return table([{"setting": name, "value": str(value)} for name, value in facts.items()])
