"""The sources' time courses, with their credible bands."""

from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import LEVEL
from ..meeg.space.anatomy import Anatomy
from .drawing.diffuse_layer import DIFFUSE_COLOR, DiffuseMap
from .drawing.scene import RMS, Mark, Scene
from .style import COLORS, FONT, GREY, Panels, finish, given_axes, legend, new_axes, tidy, time_axis

_MAX_COLUMNS = 4
_SUMMED = "Summed (nAm)"


def plot_time_courses(
    fit: InverseFit,
    *,
    n_sources: int = len(COLORS),
    level: float | None = LEVEL,
    axes: Panels | None = None,
    show: bool = True,
) -> Figure:
    """Draw each of the strongest sources in a panel of its own, in the brain map's colours.

    The conditions of a joint fit share a panel, and colour then tells them apart. Samples that
    were not fitted have a grey background. Diffuse activity comes last, on a scale of its own.

    Parameters
    ----------
    fit : InverseFit
    n_sources : int
        How many to draw, at most, apart from diffuse activity.
    level : float | None
        The probability of the bands. None leaves them out.
    axes : array of Axes | None
        One for each source that is drawn, diffuse activity included.
    show : bool

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_time_courses(fit, level=0.9)
    """
    if fit.fitted.is_contrast:
        raise ValueError("A fit of power has no time courses. fit.plot() shows its spectra.")
    scene = Scene.of(fit, n_sources=n_sources, level=None)
    shown = [each for each in scene.contents if isinstance(each, DiffuseMap) or each.number]
    count = max(len(shown), 1)
    columns = min(count, _MAX_COLUMNS)
    if axes is None:
        rows = -(-count // columns)
        panels = new_axes(rows, columns, 0.4 + 1.3 * rows)
        for index, ax in enumerate(panels[1 : len(scene.numbered)], 1):
            ax.sharey(panels[0])
            ax.tick_params(labelleft=index % columns == 0)
        for spare in panels[count:]:
            spare.remove()
    else:
        panels = given_axes(axes, count, "one a source")
    for index, (ax, mark) in enumerate(zip(panels, shown, strict=False)):
        own: Any = DIFFUSE_COLOR
        title, ylabel = "Diffuse", _SUMMED
        if isinstance(mark, Mark):
            own, title = mark.color, f"Source {mark.number}"
            ylabel = "" if index % columns else _ylabel(scene)
        colors = islice(cycle(COLORS), len(fit.evokeds)) if fit.fitted.is_joint else [own]
        lines = [_draw_mark(ax, scene, mark, i, level, color) for i, color in enumerate(colors)]
        for line, name in zip(lines, condition_names(fit), strict=True):
            line.set_gid(name)
        _frame(ax, scene, ylabel, title)
        if fit.fitted.is_joint and not index:
            legend(ax, lines, condition_names(fit), loc="best")
    if not shown:
        draw_time_courses(panels[0], scene, 0, level)
    return finish(panels[0], show and axes is None)


def condition_names(fit: InverseFit) -> list[str]:
    """Name each condition."""
    return [e.comment or f"Condition {number}" for number, e in enumerate(fit.evokeds, 1)]


def draw_time_courses(ax: Axes, scene: Scene, condition: int, level: float | None) -> None:
    """Overlay the numbered sources in their colours, and the others in grey."""
    if others := [mark for mark in scene.marks if not mark.number]:
        lines = [np.c_[1e3 * scene.times, np.atleast_2d(m.time_course)[condition]] for m in others]
        colors = [mark.color for mark in others]
        ax.add_collection(LineCollection(lines, colors=colors, linewidths=0.4, alpha=0.4))
        ax.autoscale_view()
    for mark in reversed(scene.numbered):
        _draw_mark(ax, scene, mark, condition, level, mark.color).set_gid(f"source {mark.number}")
    _frame(ax, scene, _ylabel(scene))
    if not scene.contents:
        ax.set(ylim=(-1, 1), yticks=[0])
        text = "No source was found. This does not show that the brain was silent."
        ax.text(0.5, 0.7, text, transform=ax.transAxes, ha="center", fontsize=FONT)


def add_diffuse_courses(axes: list[Axes], scene: Scene, level: float | None) -> None:
    """Draw any diffuse activity in each condition's axes: beside sources, on a right-hand scale."""
    if scene.diffuse is None:
        return
    twins = [ax.twinx() for ax in axes] if scene.marks else axes
    for condition, twin in enumerate(twins):
        _draw_mark(twin, scene, scene.diffuse, condition, level, DIFFUSE_COLOR).set_gid("diffuse")
        twin.set_ylabel(_SUMMED, fontsize=FONT, labelpad=2)
    if not scene.marks:
        return
    # Both scales span the same shares of their own reach, so that their zeros are level.
    limits = np.array([[ax.get_ylim() for ax in each] for each in (axes, twins)])
    reaches = np.abs(limits).max(axis=(1, 2))
    shares = limits / reaches[:, None, None]
    low, high = shares.min(), shares.max()
    for ax, twin in zip(axes, twins, strict=True):
        ax.set_ylim(low * reaches[0], high * reaches[0])
        twin.set_ylim(low * reaches[1], high * reaches[1])
        twin.spines[["top", "left", "bottom"]].set_visible(False)
        twin.spines["right"].set(color=DIFFUSE_COLOR, linewidth=0.6)
        twin.tick_params(colors=DIFFUSE_COLOR, labelsize=FONT - 1, length=2.5, width=0.6, pad=2)
        twin.yaxis.label.set(color=DIFFUSE_COLOR, text="Diffuse, summed (nAm)", size=FONT - 1)
        twin.lines[-1].set(linewidth=0.8, linestyle="--")
        time_axis(twin, scene.times, scene.window)
        ax.set_zorder(twin.get_zorder() + 1)  # the sources are in front, on a clear background
        for background in (ax.patch, *ax.patches):
            background.set_visible(False)


def add_source_legend(ax: Axes, scene: Scene, anatomy: Anatomy) -> None:
    """List the numbered sources to the right of the axes."""
    lines = [Line2D([], [], c=mark.color, lw=2) for mark in scene.numbered]
    unit = "nAm rms" if scene.quantity == RMS else "nAm"
    texts = [_describe(mark, anatomy, unit) for mark in scene.numbered]
    if rest := scene.n_sources - len(lines):
        lines.append(Line2D([], [], c=GREY, lw=0.6))
        texts.append(f"{rest} {'weaker' if texts else 'in all'}")
    has_twin = bool(scene.diffuse and scene.marks)
    if scene.diffuse:
        lines.append(Line2D([], [], c=DIFFUSE_COLOR, lw=1.1, ls="--" if has_twin else "-"))
        texts.append("diffuse, right axis" if has_twin else "diffuse")
    if lines:
        corner = (1.13 if has_twin else 1.01, 1)
        legend(ax, lines, texts, loc="upper left", bbox_to_anchor=corner, borderaxespad=0)


def _describe(mark: Mark, anatomy: Anatomy, unit: str) -> str:
    parts = [f"{mark.amplitude:{'.2g' if mark.amplitude < 10 else '.0f'}} {unit}"]
    if mark.source and mark.source.area:
        parts.append(f"{mark.source.area:.1f} cm²")
    if mark.source and mark.is_everywhere:
        parts.append(mark.source.kind)
    elif name := (mark.source and mark.source.name) or anatomy.label(mark.location):
        parts.append(name[:32])
    return f"{mark.number}: {', '.join(parts)}"


def _draw_mark(
    ax: Axes, scene: Scene, mark: Mark | DiffuseMap, condition: int, level: float | None, color: Any
) -> Line2D:
    times, course = 1e3 * scene.times, np.atleast_2d(mark.time_course)[condition]
    if level and mark.source and mark.source.uncertainty and not scene.is_over_trials:
        low, high = (1e9 * np.atleast_2d(edge)[condition] for edge in mark.source.band(level))
        ax.fill_between(times, low, high, color=color, alpha=0.2, lw=0, zorder=2)
    return ax.plot(times, course, c=color, lw=1.1, marker="o" if len(times) == 1 else "")[0]


def _ylabel(scene: Scene) -> str:
    return "RMS of trials (nAm)" if scene.is_over_trials else "Moment (nAm)"


def _frame(ax: Axes, scene: Scene, ylabel: str, title: str = "") -> None:
    ax.axhline(0, c="0.75", lw=0.5, zorder=1)
    time_axis(ax, scene.times, scene.window)
    tidy(ax, "Time (ms)", ylabel, title)
