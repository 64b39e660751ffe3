"""The group's HTML report."""

from collections.abc import Sequence

import mne
import numpy as np

from ... import __version__
from ...meeg.result.summary import DIFFUSE, SILENCE, Row, coordinates, number, without_empty_columns
from ...viz.markup import Section, image, paragraph, table
from ..effects import NO_SITE, Effects
from ..group_record import GroupRecord
from ..sites import PRESENT
from .group_figures import plot_diffuse, plot_effects, plot_prevalence, plot_sites

#: Rows of the table of sources. ``sources.csv`` has them all.
MAX_ROWS = 1000

_MOMENT_KEY = (
    "The mean over all subjects, with its standard error. Each one's sign is chosen to make their "
    "mean of all trials like the others', so these figures are not a test against zero."
)
_EFFECT_KEY = (
    "Each thin line and each dot is a subject, a thick line is a mean, and the span is shaded. p "
    "is corrected over all sites and spans. The interval is not, and can exclude zero by chance."
)
_JOINT_METHODS = (
    "Sources were estimated with mne-sbl {version}, by sparse Bayesian learning with a prior on "
    "locations that was learned across participants. Each site had a common centre, around which "
    "each participant could have a dipole with their own location, orientation and time course. "
    "Sites were added while their Bayes factor exceeded 3, using only each participant's mean of "
    "all trials. Time courses were estimated by generalised least squares."
)
_SEPARATE_METHODS = (
    "Each participant's sources were estimated with mne-sbl {version}, by sparse Bayesian learning "
    "of {what}. Sites were places with a source within {radius:g} mm in two or more participants."
)


def group_report(group: GroupRecord, effects: Sequence[Effects]) -> mne.Report:
    """Build the report, with no display."""
    report = mne.Report(title="Group sources", verbose=False)
    add = Section(report, f"{len(group.subjects)} subjects")
    is_power = bool(group.subjects[0].get("bands"))
    if group.failed:
        rows = [{"subject": name, "reason": reason} for name, reason in group.failed.items()]
        add("Failed subjects", paragraph("They count in no map or table."), table(rows))
    for each in effects:
        add(f"Effects: {each.design}", *_effect_parts(each))
    if group.grid is not None and group.prevalence is not None:
        key = (
            f"Colour is the share of subjects with a focal source within {1e3 * group.radius:g} mm "
            "(in a projection, the largest along the line of sight). Each dot is one subject's "
            f"source, on {group.grid.subject or 'the shared grid'} (surface RAS). {SILENCE}"
        )
        present = [row for row in group.table if row.get("probability", 1) > PRESENT]
        focal = [row for row in present if row["kind"] != "diffuse"]
        dots = np.reshape([[row[f"common_{a}_mm"] for a in "xyz"] for row in focal], (-1, 3))
        figure = plot_prevalence(group.grid, group.prevalence.data[:, 0], dots, group.sites)
        add("Where subjects agree", image(figure, "Group map"), paragraph(key))
    if group.grid is not None and group.diffuse is not None:
        count = sum(row["has_diffuse"] for row in group.subjects)
        key = (
            f"{count} of {len(group.subjects)} subjects have diffuse activity, which makes no "
            f"site. Colour is its moment within {1e3 * group.radius:g} mm, averaged over the "
            "subjects, at the time and in the condition where that is largest."
        )
        figure = plot_diffuse(group.grid, group.diffuse.data[:, 0], group.radius)
        add("Diffuse activity", image(figure, "Diffuse activity"), paragraph(key))
    if group.sites and group.times is not None:
        parts = [table(_site_rows(group))]
        if not is_power:
            figure = plot_sites(group.sites, list(group.moments), group.times)
            parts += [image(figure, "Time courses"), paragraph(_MOMENT_KEY)]
        add("Sites", *parts)
    if group.grid is not None:
        text = _JOINT_METHODS if group.is_joint else _SEPARATE_METHODS
        what = "the changes of band power" if is_power else "all conditions together"
        text = text.format(version=__version__, radius=1e3 * group.radius, what=what)
        text += "" if is_power or group.is_joint else " The others' moment there was taken as zero."
        add("For a methods section", *map(paragraph, [text, *(each.methods for each in effects)]))
    add("Subjects", table(without_empty_columns([_subject_row(row) for row in group.subjects])))
    if group.table:
        rows = without_empty_columns([_source_row(row) for row in group.table[:MAX_ROWS]])
        notes = [f"{len(rows)} of the {len(group.table)} rows of sources.csv."]
        notes += [DIFFUSE] if any(row.get("has_diffuse") for row in group.subjects) else []
        add("Sources by subject", table(rows), *map(paragraph, notes))
    return report


def _effect_parts(effects: Effects) -> list[str]:
    """Give a test's table, its figure, and each subject's value in each effect."""
    if not (rows := effects.readable()):
        return [paragraph(NO_SITE)]
    columns = {
        f"site {r['site']}, {r['span']}": v for r, v in zip(rows, effects.values, strict=True)
    }
    people = [
        {"subject": name} | {title: f"{each[name]:.3g}" for title, each in columns.items()}
        for name in effects.design.subjects
    ]
    picture = image(plot_effects(effects), "Each subject's contrast")
    return [table(rows), picture, paragraph(_EFFECT_KEY), table(people)]


def _site_rows(group: GroupRecord) -> list[dict[str, str]]:
    rows = []
    for index, site in enumerate(group.sites, 1):
        labels = [row["label"] for row in group.table if row["site"] == index and row.get("label")]
        distances = [np.linalg.norm(source.centre - site.position) for source in site.sources]
        rows.append(
            {
                "site": str(index),
                "x y z (mm)": coordinates(1e3 * site.position),
                "label": site.label or max(labels, key=labels.count, default=""),
                "log BF": number(site.log_bayes_factor, ".1f"),
                "prevalence": number(site.prevalence, ".2f"),
                "subjects": f"{len(site.subjects)} of {len(group.subjects)}",
                "mean distance": number(1e3 * float(np.mean(distances)), ".0f", " mm"),
            }
        )
    return without_empty_columns(rows)


def _subject_row(row: Row) -> dict[str, str]:
    trials = [] if row.get("bands") else zip(row["conditions"], row["nave"], strict=True)
    return {
        "subject": str(row["subject"]),
        "trials": "; ".join(f"{name}: {nave or 'repeats others'}" for name, nave in trials),
        "sources": str(row["n_sources"]) + (" and diffuse" if row.get("has_diffuse") else ""),
        "variance": number(row.get("explained_variance"), ".0%"),
        "notes": " ".join(
            [*([] if row.get("converged", True) else ["Did not converge."]), *row["notes"]]
        ),
    }


def _source_row(row: Row) -> dict[str, str]:
    return {
        "subject": str(row["subject"]),
        "condition": row["condition"],
        "#": "diffuse" if row["kind"] == "diffuse" else str(row.get("source", "")),
        "site": number(row.get("site"), ".0f"),
        "common x y z": coordinates([row.get(f"common_{axis}_mm") for axis in "xyz"]),
        "head x y z": coordinates([row.get(f"{axis}_mm") for axis in "xyz"]),
        "label": row.get("label") or "",
        "peak nAm": number(row["peak_nAm"], ".1f"),
        "at ms": number(row["latency_ms"], ".0f"),
        "log BF": number(row.get("log_bayes_factor"), ".1f"),
        "probability": number(row.get("probability"), ".2f"),
    }
