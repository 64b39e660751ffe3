"""The group's HTML report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import mne
import numpy as np

from ..meeg.result.summary import DIFFUSE, SILENCE, coordinates, number, without_empty_columns
from ..viz.markup import Section, image, paragraph, table
from .figures import plot_diffuse, plot_prevalence, plot_sites

if TYPE_CHECKING:
    from .group import GroupResult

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
    add = Section(report, f"{len(group.subjects)} subjects")
    if group.failed:
        rows = [{"subject": name, "reason": reason} for name, reason in group.failed.items()]
        add("Failed subjects", paragraph("They count in no map or table."), table(rows))
    if group.grid is not None:
        key = (
            f"Colour is the share of subjects with a focal source within {1e3 * group.radius:g} mm "
            "(in a projection, the largest along the line of sight). Each dot is one subject's "
            f"source, on {group.grid.subject or 'the shared grid'} (surface RAS). {SILENCE}"
        )
        add("Where subjects agree", image(plot_prevalence(group), "Group map"), paragraph(key))
    if group.diffuse is not None:
        count = sum(row["has_diffuse"] for row in group.subjects)
        key = (
            f"{count} of {len(group.subjects)} subjects have diffuse activity, which makes no "
            f"site. Colour is its moment within {1e3 * group.radius:g} mm, averaged over the "
            "subjects, at the time and in the condition where that is largest."
        )
        add("Diffuse activity", image(plot_diffuse(group), "Diffuse activity"), paragraph(key))
    if group.sites:
        figure = image(plot_sites(group), "Time courses at each site")
        add("Sites", table(_site_rows(group)), figure, paragraph(_MOMENT_KEY))
    add("Subjects", table(without_empty_columns([_subject_row(row) for row in group.subjects])))
    if group.table:
        rows = without_empty_columns([_source_row(row) for row in group.table[:MAX_ROWS]])
        notes = [f"{len(rows)} of the {len(group.table)} rows of sources.csv."]
        notes += [DIFFUSE] if any(row["has_diffuse"] for row in group.subjects) else []
        add("Sources by subject", table(rows), *map(paragraph, notes))
    return report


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
        "sources": str(row["n_sources"]) + (" and diffuse" if row["has_diffuse"] else ""),
        "variance": number(row["explained_variance"], ".0%"),
        "notes": " ".join([*([] if row["converged"] else ["Did not converge."]), *row["notes"]]),
    }


def _source_row(row: dict[str, Any]) -> dict[str, str]:
    return {
        "subject": str(row["subject"]),
        "condition": row["condition"],
        "#": "diffuse" if row["kind"] == "diffuse" else str(row["source"]),
        "site": number(row.get("site"), ".0f"),
        "common x y z": coordinates([row.get(f"common_{axis}_mm") for axis in "xyz"]),
        "head x y z": coordinates([row[f"{axis}_mm"] for axis in "xyz"]),
        "label": row["label"] or "",
        "peak nAm": number(row["peak_nAm"], ".1f"),
        "at ms": number(row["latency_ms"], ".0f"),
        "log BF": number(row["log_bayes_factor"], ".1f"),
    }
