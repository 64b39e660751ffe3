"""Figures and report sections of events, paths and maps."""

from pathlib import Path

import mne
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from ..meeg.result.summary import without_empty_columns
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.events import EventFits
from ..meeg.tools.movement import Movement
from ..meeg.tools.topographies import Topographies
from .drawing.planes import PLANES, HeadView
from .drawing.scene import Mark, Scene
from .markup import Section, image, paragraph, table
from .sensors import draw_topography
from .style import COLORS, FONT, GREY, finish, heading, new_axes

Located = EventFits | Movement | Topographies


def plot_places(result: Located, *, show: bool = True) -> Figure:
    """Draw events by cluster, a path, or the sources of maps, in three projections of the brain.

    Parameters
    ----------
    result : EventFits | Movement | Topographies
    show : bool

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_places(mne_sbl.fit_movement(fit, forward), show=False)
    """
    axes, none, marks = new_axes(1, len(PLANES), 2.9), np.empty((0, 3)), []

    def mark(position: np.ndarray, color: ColorType, region: np.ndarray | None = None) -> None:
        marks.append(Mark(position, 0, 0.15, none, color=color, region=region))

    if isinstance(result, EventFits):
        grid, key = result.fits[0].grid, "Dots: events, grey if in no cluster. Clusters:"
        for fit, label in zip(result.fits, result.labels, strict=True):
            for source in fit.sources:
                mark(source.position, GREY if label < 0 else COLORS[label % len(COLORS)])
        names = {f"{n + 1}": COLORS[n % len(COLORS)] for n in range(result.labels.max() + 1)}
    elif isinstance(result, Movement):
        grid, key = result.fit.grid, "Outlines: 95% regions of the onset and the peak. Time (ms):"
        colors = colormaps["plasma"](np.linspace(0, 0.85, len(result.times)))
        for step, position in enumerate(result.positions):
            mark(position, colors[step], result.regions[step] if step in (0, result.peak) else None)
        for ax, plane in zip(axes, PLANES, strict=True):
            ax.plot(*plane.flat(1e3 * result.positions).T, c="black", lw=0.6, zorder=4.5)
        names = {f"{1e3 * time:z.1f}": c for time, c in zip(result.times, colors, strict=True)}
    else:
        grid, key, names = result.grid, "Maps that a brain source explains, by their number.", {}
        for number in [n for n, row in enumerate(result.rows) if not row["mark"]]:
            for position in result.places[number]:
                mark(position, color := COLORS[number % len(COLORS)])
                for ax, plane in zip(axes, PLANES, strict=True):
                    x, y = plane.flat(1e3 * position) + 3
                    ax.text(x, y, str(number), c=color, size=FONT - 2)
    HeadView(Anatomy(grid, None)).draw(axes, Scene(grid, marks, none, len(marks)))
    dots = [axes[0].plot([], [], "o", c=color, ms=4)[0] for color in names.values()]
    style = {"ncols": 8, "frameon": False, "fontsize": FONT - 1, "title_fontsize": FONT - 1}
    finish(axes[0], False).legend(dots, names, title=key, loc="outside lower center", **style)
    return finish(axes[0], show)


def add_places(report: mne.Report, result: Located, subjects_dir: str | Path | None) -> None:
    """Add a result's summary, figure and table to a report."""
    name = "Events" if isinstance(result, EventFits) else "Maps"
    if isinstance(result, Movement):
        name = f"Movement {result.fit.evokeds[0].comment}"
    parts = [*map(paragraph, repr(result).splitlines())]
    parts.append(image(plot_places(result, show=False), "The places on the brain"))
    if isinstance(result, Topographies):
        parts.append(image(_plot_maps(result), "The maps"))
    cells = [{key: _cell(key, x) for key, x in row.items()} for row in result.table(subjects_dir)]
    Section(report, name)("Summary", *parts, table(without_empty_columns(cells)))


def _cell(key: str, value: object) -> str:
    digits = 3 if key.endswith(("variance", "value")) else 0 if "mm" in key or "mni" in key else 1
    if isinstance(value, float):
        return f"{value:z.{digits}f}"
    return "" if value is None else str(value)


def _plot_maps(result: Topographies) -> Figure:
    """Draw each map in the first type of channel, under what explains it."""
    maps = result.maps.copy().pick(result.maps.get_channel_types()[0])
    rows = -(-len(result.rows) // 8)
    axes = new_axes(rows, 8, 1.2 * rows)
    for ax in axes:
        ax.set_axis_off()
    for ax, row, values in zip(axes, result.rows, maps.data.T, strict=False):
        draw_topography(ax, values, maps.info, np.abs(values).max(), "")
        ax.texts[-1].set_text(f"{row['mark'] or row['kind']}\nRV {row['residual_variance']:.1%}")
        heading(ax, str(row["map"]))
    return finish(axes[0], False)
