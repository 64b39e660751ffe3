"""The group's HTML report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import mne
import numpy as np
from matplotlib.figure import Figure

from ..meeg.summary import SILENCE, coordinates, number, without_empty_columns
from ..viz.planes import PLANES
from ..viz.report import _figure, _Section, _table, _text
from ..viz.scene import draw_cloud
from ..viz.style import AMPLITUDE_COLORS, COLORS, FONT, new_axes, sides, tidy, time_axis
from .morph import places_of

if TYPE_CHECKING:
    from .group import GroupResult

#: The sites that are numbered on the map and have their time courses drawn.
N_SITES = 6
#: Rows of the table of sources. ``sources.csv`` has them all.
MAX_ROWS = 1000

_MOMENT_KEY = (
    "The mean over the subjects who have a source at the site, with its standard error. Noise "
    "keeps a magnitude above zero, and more so in a condition with fewer trials. These figures "
    "describe the data; they are not a test."
)


def group_report(group: GroupResult) -> mne.Report:
    """Build the report, with no display."""
    report = mne.Report(title="Group sources", verbose=False)
    add = _Section(report, f"{len(group.subjects)} subjects")
    if group.failed:
        rows = [{"subject": name, "reason": reason} for name, reason in group.failed.items()]
        add("Failed subjects", _text("They count in no map or table."), _table(rows))
    if group.grid is not None:
        key = (
            f"Colour is the share of subjects with a source within {1e3 * group.radius:g} mm, the "
            "largest along the line of sight. Each dot is one subject's source, on "
            f"{group.grid.subject or 'the shared grid'} (surface RAS). {SILENCE}"
        )
        add("Where subjects agree", _figure(plot_prevalence(group), "Group map"), _text(key))
    if group.sites:
        figure = _figure(plot_sites(group), "Time courses at each site")
        add("Sites", _table(_site_rows(group)), figure, _text(_MOMENT_KEY))
    add("Subjects", _table(without_empty_columns([_subject_row(row) for row in group.subjects])))
    if group.table:
        rows = without_empty_columns([_source_row(row) for row in group.table[:MAX_ROWS]])
        count = f"{len(rows)} of the {len(group.table)} rows of sources.csv."
        add("Sources by subject", _table(rows), _text(count))
    return report


def plot_prevalence(group: Any) -> Figure:
    """Draw the prevalence in three projections, with every source and the first sites."""
    places, values = 1e3 * places_of(group.grid), 100 * group.prevalence.data[:, 0]
    dots = np.reshape([[row[f"common_{a}_mm"] for a in "xyz"] for row in group.table], (-1, 3))
    step, scale = max(0.8e3 * group.grid.spacing, 3.0), mpl.colors.Normalize(0, 100)
    half = np.ptp(places, axis=0).max() / 2 + step + 5
    order = np.argsort(values)[np.sum(values == 0) :]
    axes = new_axes(1, len(PLANES), 2.4)
    for ax, plane in zip(axes, PLANES, strict=True):
        points = plane.flat(places)
        draw_cloud(ax, points, step, "0.9", alpha=1)
        discs = mpl.collections.PatchCollection(
            [mpl.patches.Circle(point, 0.7 * step) for point in points[order]],
            array=values[order],
            cmap=AMPLITUDE_COLORS,
            norm=scale,
            linewidths=0,
            zorder=3,
        )
        ax.add_collection(discs)
        ax.plot(*plane.flat(dots).T, "ko", ms=2, mec="white", mew=0.2, zorder=4)
        for index, site in enumerate(group.sites[:N_SITES], 1):
            x, y = plane.flat(1e3 * site.position)
            box = {"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0.5}
            ax.text(x + 12, y + 12, str(index), size=FONT - 2, bbox=box, zorder=5)
        x, y = (points.min(axis=0) + points.max(axis=0)) / 2
        ax.set(xlim=(x - half, x + half), ylim=(y - half, y + half), aspect="equal")
        tidy(ax, f"{'xyz'[plane.across]} (mm)", f"{'xyz'[plane.up]} (mm)", plane.name)
        sides(ax, *plane.sides)
    figure: Any = axes[0].figure
    bar = figure.colorbar(discs, ax=axes, shrink=0.7, aspect=14, pad=0.015)
    bar.set_label("Subjects (%)", fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT - 1, length=2)
    return figure


def plot_sites(group: Any) -> Figure:
    """Draw each condition's mean moment at the first sites."""
    sites, times = group.sites[:N_SITES], 1e3 * group.times
    n_rows = -(-len(sites) // 3)
    axes = new_axes(n_rows, min(len(sites), 3), 1.8 * n_rows + 0.3, sharey=True)
    lines = {}
    for index, (ax, site) in enumerate(zip(axes, sites, strict=False), 1):
        for order, condition in enumerate(group.moments):
            courses = 1e9 * np.array(list(site.moments(condition).values()))
            if not len(courses):
                continue
            mean, color = courses.mean(axis=0), COLORS[order % len(COLORS)]
            error = courses.std(axis=0) / np.sqrt(max(len(courses) - 1, 1))
            ax.fill_between(times, mean - error, mean + error, color=color, alpha=0.25, lw=0)
            lines[condition] = ax.plot(times, mean, c=color, lw=1)[0]
        time_axis(ax, group.times, None)
        tidy(ax, "Time (ms)", "|Moment| (nAm)", f"Site {index}: {len(site.subjects)} subjects")
    for ax in axes[len(sites) :]:
        ax.set_axis_off()
    figure: Any = axes[0].figure
    style = {"loc": "outside lower center", "ncols": 4, "frameon": False, "fontsize": FONT}
    for text in figure.legend(lines.values(), lines.keys(), **style).get_texts():
        text.set_parse_math(False)
    return figure


def _site_rows(group: GroupResult) -> list[dict[str, str]]:
    rows = []
    for index, site in enumerate(group.sites, 1):
        labels = [row["label"] for row in group.table if row["site"] == index and row["label"]]
        distances = [np.linalg.norm(source.centre - site.position) for source in site.sources]
        rows.append(
            {
                "site": str(index),
                "x y z (mm)": coordinates(1e3 * site.position),
                "commonest label": max(labels, key=labels.count, default=""),
                "subjects": f"{len(site.subjects)} of {len(group.subjects)}",
                "mean distance": number(1e3 * float(np.mean(distances)), ".0f", " mm"),
            }
        )
    return without_empty_columns(rows)


def _subject_row(row: dict[str, Any]) -> dict[str, str]:
    trials = zip(row["conditions"], row["nave"], strict=True)
    return {
        "subject": str(row["subject"]),
        "trials": "; ".join(f"{condition}: {nave:g}" for condition, nave in trials),
        "sources": str(row["n_sources"]),
        "variance": number(row["explained_variance"], ".0%"),
        "notes": " ".join([*([] if row["converged"] else ["Did not converge."]), *row["notes"]]),
    }


def _source_row(row: dict[str, Any]) -> dict[str, str]:
    return {
        "subject": str(row["subject"]),
        "condition": row["condition"],
        "#": str(row["source"]),
        "site": number(row.get("site"), ".0f"),
        "common x y z": coordinates([row.get(f"common_{axis}_mm") for axis in "xyz"]),
        "head x y z": coordinates([row[f"{axis}_mm"] for axis in "xyz"]),
        "label": row["label"] or "",
        "peak nAm": number(row["peak_nAm"], ".1f"),
        "at ms": number(row["latency_ms"], ".0f"),
        "log BF": number(row["log_bayes_factor"], ".1f"),
    }
