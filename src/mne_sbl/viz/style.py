"""The look that all figures share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure, SubFigure

#: The Axes that a caller gives to draw in, such as those of ``plt.subplots``.
Panels: TypeAlias = Axes | Sequence[Axes] | np.ndarray

#: Inches: a journal's full text width.
WIDTH = 7.2
#: Points: legible in print at that width.
FONT = 8
#: Dots an inch in saved images.
DPI = 200
#: Okabe and Ito's colours, which the colour-blind can tell apart, with two more in place of yellow
#: and black.
COLORS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6A3D9A", "#8C510A")
GREY = "#6B6B6B"
#: Weak is yellow and strong is dark red. Neither end is lost on grey or white.
AMPLITUDE_COLORS = mpl.colors.ListedColormap(mpl.colormaps["YlOrRd"](np.linspace(0.2, 1, 256)))


def new_stack(heights: list[float], margin: float) -> list[SubFigure]:
    """Open a figure and return its parts from the top down, which have these heights in inches."""
    figure = _new_figure(sum(heights) + margin)
    return list(figure.subfigures(len(heights), 1, False, height_ratios=heights).flat)


def new_axes(
    rows: int, columns: int, height: float, given: Panels | None = None, what: str = "", **grid: Any
) -> list[Axes]:
    """Open a figure and return its axes row by row, unless the caller has ``given`` ``what``."""
    if given is None:
        return list(_new_figure(height).subplots(rows, columns, squeeze=False, **grid).flat)
    return given_axes(given, rows * columns, what)


def given_axes(axes: Panels, count: int, what: str) -> list[Axes]:
    """Return the caller's axes as a flat list, if there are as many as the figure needs."""
    flat = list(np.array(axes, dtype=object).flat)
    if len(flat) != count or not all(isinstance(ax, Axes) for ax in flat):
        raise ValueError(f"axes must be {count} matplotlib Axes ({what}), not {len(flat)}.")
    return flat


def finish(ax: Axes, show: bool, title: str | None = None, size: float = FONT + 2) -> Figure:
    """Return the figure that holds ``ax``, after showing it if there is a window to show it in."""
    figure: Any = ax.figure.figure
    if title:
        figure.suptitle(title, fontsize=size, parse_math=False)
    if show and mpl.get_backend().lower() != "agg":
        plt.show()
    return figure


def tidy(ax: Axes, xlabel: str = "", ylabel: str = "", title: str = "") -> None:
    """Label a plot and drop its box."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_linewidth(0.6)
    ax.tick_params(labelsize=FONT - 1, length=2.5, width=0.6, pad=2)
    ax.set_xlabel(xlabel, fontsize=FONT, labelpad=2)
    ax.set_ylabel(ylabel, fontsize=FONT, labelpad=2)
    if title:
        heading(ax, title)


def heading(ax: Axes, text: str) -> None:
    """Title a panel. The text may be the user's, so it is never read as mathematics."""
    ax.set_title(text, fontsize=FONT, pad=3, y=1, parse_math=False)


def sides(ax: Axes, left: str, right: str, color: str = GREY) -> None:
    """Write in the lower corners which way a picture of the brain faces."""
    for x, text, align in ((0.02, left, "left"), (0.98, right, "right")):
        ax.text(x, 0.02, text, transform=ax.transAxes, ha=align, va="bottom", size=FONT, c=color)


def colorbar(
    axes: list[Axes], colors: Colormap, top: float, label: str, shrink: float, **style: Any
) -> None:
    """Add a scale from zero to ``top`` beside the axes."""
    scale = mpl.cm.ScalarMappable(mpl.colors.Normalize(0, top), colors)
    bar = axes[0].figure.colorbar(scale, ax=axes, shrink=shrink, aspect=14, pad=0.015, **style)
    bar.set_label(label, fontsize=FONT - 1)
    bar.ax.tick_params(labelsize=FONT - 1, length=2)


def time_axis(ax: Axes, times: np.ndarray, window: tuple[float, float] | None) -> None:
    """Span the epoch in ms, and shade the samples that were not fitted."""
    if len(times) > 1:
        ax.set_xlim(1e3 * times[0], 1e3 * times[-1])
    for start, stop in ((times[0], window[0]), (window[1], times[-1])) if window else ():
        if stop > start:
            ax.axvspan(1e3 * start, 1e3 * stop, color="0.95", lw=0, zorder=0)


def legend(owner: Axes | Figure, lines: Sequence[Artist], texts: list[str], **style: Any) -> None:
    """Add a legend whose texts stay text.

    They are set afterwards, since matplotlib before 3.10 drops a label that starts with ``_``.
    """
    style = {"frameon": False, "fontsize": FONT - 1, "handlelength": 1.2} | style
    box = owner.legend(lines, [" "] * len(lines), **style)
    for entry, text in zip(box.get_texts(), texts, strict=True):
        entry.set(text=text, parse_math=False)


def _new_figure(height: float) -> Figure:
    return plt.figure(figsize=(WIDTH, height), layout="constrained", facecolor="white")
