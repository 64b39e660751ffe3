"""A fit as a table and as a few lines of text."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..space.anatomy import Anatomy
from .dipoles import diffuse_source, is_focal
from .record import FitRecord
from .source import Source

#: As many sources as a reader takes in. Each region costs a scan of the source space.
N_LISTED = 10
#: The probability that the regions in tables and figures hold.
LEVEL = 0.95
_WIDTH = 100

#: A row of a table: numbers, text and None, by the column's name.
Row: TypeAlias = dict[str, Any]

#: The keys of each row of :func:`source_table`.
COLUMNS = (
    *("source", "kind", "name", "x_mm", "y_mm", "z_mm", "mni_x", "mni_y", "mni_z", "label"),
    *("region_mm", "area_cm2", "peak_nAm", "latency_ms", "rms_nAm"),
    *("log_bayes_factor", "explained_variance", "p_value", "p_difference", "stability"),
    *("change", "band", "area_low_cm2", "area_high_cm2"),
)

SILENCE = (
    "Zero elsewhere is not evidence of silence: weak, deep or cancelling sources can go unseen."
)
DIFFUSE = (
    "Diffuse activity has no one place: its position is the peak of its map. Its nAm are summed "
    "over the whole brain, and do not compare with a dipole's."
)


def source_table(
    fit: FitRecord, subjects_dir: str | Path | None = None, *, n_regions: int = N_LISTED
) -> list[Row]:
    """Do the work of :meth:`InverseFit.table`."""
    anatomy = Anatomy.find(fit.grid, subjects_dir)
    rows = []
    for number, source in enumerate(fit.sources, 1):
        mni = anatomy.to_mni(source.position)
        has_region = number <= n_regions and source.uncertainty is not None and is_focal(source)
        has_area = has_region and len(source.error_bars.areas) > 0
        values = (
            *(number, source.kind, source.name),
            *(1e3 * source.position).tolist(),
            *([None] * 3 if mni is None else mni.tolist()),
            anatomy.label(centre(source)),
            _reach(source) if has_region else None,
            source.area,
            *([1e9 * source.peak, 1e3 * source.latency] if fit.fitted.has_times else [None] * 2),
            1e9 * source.rms,
            None if np.isnan(source.log_bayes_factor) else source.log_bayes_factor,
            source.explained_variance,
            *_answers(source),
            *_change(source),
            *(source.area_interval(LEVEL) if has_area else [None] * 2),
        )
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def summarize(
    fit: FitRecord, subjects_dir: str | Path | None = None, *, max_sources: int = N_LISTED
) -> str:
    """Do the work of :meth:`InverseFit.summary`."""
    rows = source_table(fit, subjects_dir, n_regions=max_sources)
    lines = [*(textwrap.fill(f"Warning: {text}", _WIDTH) for text in fit.warnings), headline(fit)]
    listed, rest = split_rows(rows, max_sources)
    if listed:
        lines += ["", format_table(readable(listed, fit))]
    if rest:
        share = sum(row["explained_variance"] for row in rest)
        lines.append(f"... and {len(rest)} weaker, which explain {share:.0%}. See fit.table().")
    return "\n".join([*lines, "", *(textwrap.fill(line, _WIDTH) for line in remarks(fit))])


def split_rows(rows: Sequence[Row], count: int) -> tuple[list[Row], list[Row]]:
    """Return the rows of the strongest ``count`` sources and of diffuse activity, and the rest."""
    rest = [row for row in rows[count:] if row["kind"] != "diffuse"]
    return [*rows[:count], *rows[count + len(rest) :]], rest


def count_sources(fit: FitRecord) -> str:
    """Say what a fit holds, such as ``"2 sources and diffuse activity"``."""
    count = sum(map(is_focal, fit.sources))
    focal = f"{count} source{'' if count == 1 else 's'}"
    if diffuse_source(fit) is None:
        return focal
    return f"{focal} and diffuse activity" if count else "diffuse activity"


def headline(fit: FitRecord) -> str:
    """Say in one sentence what was found."""
    count, (start, stop) = len(fit.sources), fit.window
    if fit.fitted.is_contrast:
        rises = sum(source.change > 1 for source in fit.sources)
        places = f"rises in {rises} and falls in {count - rises}" if count else "changes in no"
        plural = "s" if count and count - rises != 1 else ""
        return f"The power at {fit.evokeds[0].comment} {places} source{plural}."
    span = f"from {1e3 * start:z.0f} to {1e3 * stop:z.0f} ms"
    if not fit.fitted.has_times:
        span = "of the raw recording"
    elif fit.fitted.is_joint:
        span += f" in {len(fit.evokeds)} conditions"
    if not count:
        return f"No source found in the samples {span}."
    subject = f"{count_sources(fit).capitalize()} explain{'s' if count == 1 else ''}"
    return f"{subject} {fit.explained_variance:.0%} of the whitened variance {span}."


def remarks(fit: FitRecord) -> list[str]:
    """List what a reader of the sources should know: the noise, the notes and the limits."""
    noise = fit.noise
    lines = [
        f"Noise: {noise.description}.",
        f"Rank {noise.rank} from {len(fit.sensors.names)} channels; "
        f"independent samples: about {noise.n_independent:.0f}.",
        *(note for note in fit.notes if note not in fit.warnings),
    ]
    if diffuse_source(fit):
        lines.insert(0, DIFFUSE)
    if not fit.converged:
        lines.append("The solver did not converge: the sources may not be the best ones.")
    if fit.evidence is None and not fit.fitted.is_contrast:
        lines.append("This is a point estimate: amplitudes are shrunk, and it has no error bars.")
    return [*lines, SILENCE]


def readable(rows: Sequence[Row], fit: FitRecord) -> list[dict[str, str]]:
    """Round the rows of :func:`source_table` for reading, and drop the columns that are empty."""
    is_average = fit.fitted.is_average
    cells = [
        {
            "#": str(row["source"]),
            "kind": " ".join(filter(None, [row["kind"], row["name"]])),
            "cm²": number(row["area_cm2"] or None, ".1f"),
            f"{LEVEL:.0%} cm²": _area_range(row),
            "head x y z (mm)": coordinates([row[f"{axis}_mm"] for axis in "xyz"]),
            f"{LEVEL:.0%} within": number(row["region_mm"], ".0f", " mm"),
            "MNI x y z": coordinates([row[f"mni_{axis}"] for axis in "xyz"]),
            "label": row["label"] or "",
            "peak nAm": number(row["peak_nAm"] if is_average else None, ".1f"),
            "at ms": number(row["latency_ms"] if is_average else None, ".0f"),
            "rms nAm": number(None if is_average else row["rms_nAm"], ".1f"),
            "band": row["band"] or "",
            "change": number(row["change"], ".2f"),
            "log BF": number(row["log_bayes_factor"], ".1f"),
            "variance": number(row["explained_variance"], ".0%"),
            "p": number(row["p_value"], ".3f"),
            "p differs": number(row["p_difference"], ".3f"),
            "stability": number(row["stability"], ".2f"),
        }
        for row in rows
    ]
    return without_empty_columns(cells)


def _area_range(row: Row) -> str:
    low, high = row["area_low_cm2"], row["area_high_cm2"]
    return "" if low is None else "-".join(f"{float(f'{area:.2g}'):g}" for area in (low, high))


def without_empty_columns(rows: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """Drop the keys that are empty in every row."""
    used = {name for row in rows for name, text in row.items() if text}
    return [{name: text for name, text in row.items() if name in used} for row in rows]


def format_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Align rows of text under their keys."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def number(value: float | None, form: str, unit: str = "") -> str:
    """Format a number. What is not known is empty."""
    return "" if value is None or np.isnan(value) else f"{float(value):z{form}}{unit}"


def coordinates(values: Sequence[float | None]) -> str:
    """Format a position in whole millimetres. What is not known is empty."""
    return "" if values[0] is None else " ".join(f"{value:z4.0f}" for value in values)


def centre(source: Source) -> int:
    """Return the source's location that is nearest its centre."""
    distances = np.linalg.norm(source.grid.positions[source.vertices] - source.position, axis=1)
    return int(source.vertices[distances.argmin()])


def _answers(source: Source) -> list[float | None]:
    if (answers := source.answers) is None:
        return [None] * 3
    stability = answers.stability
    return [answers.p_value, answers.p_difference, None if stability is None else stability.share]


def _change(source: Source) -> list[float | str | None]:
    if (rhythm := source.rhythm) is None:
        return [None] * 2
    return [source.change, band_name(*rhythm.bands[rhythm.band])]


def band_name(low: float, high: float) -> str:
    """Name a band, such as ``"8-13 Hz"``."""
    return f"{low:g} Hz" if low == high else f"{low:g}-{high:g} Hz"


def _reach(source: Source) -> float:
    """Return the region's radius in mm. A grid cannot place a source within half of its step."""
    positions = source.grid.positions
    centres = positions[source.vertices] if source.kind == "bilateral" else source.position[None]
    gaps = np.linalg.norm(positions[source.region(LEVEL), None] - centres, axis=2)
    farthest = gaps.min(axis=1).max()
    return 1e3 * float(max(farthest, source.grid.spacing / 2))
