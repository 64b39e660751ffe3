"""The section of a report that compares SBL with the Lasso limit."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import mne

from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import N_LISTED, readable, remarks
from ..meeg.tools.lasso_path import LassoPath
from .markup import Section, image, paragraph, png, table
from .path import TUNED, plot_path
from .report_parts import noise_checks, settings_table
from .traces import condition_names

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
        checks = [] if first.fitted.has_trials else noise_checks(first, 0)
        add("Noise checks, for SBL", *checks, *map(paragraph, remarks(first)))
        add("Settings", settings_table(path.fits[-1], inputs))
    return picture
