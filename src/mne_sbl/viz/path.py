"""SBL against the Lasso limit: the methods on the brain, their time courses, and the path."""

import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from ..meeg.result.fit import InverseFit
from ..meeg.result.source import Source
from ..meeg.result.summary import count_sources
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.lasso_path import LassoPath
from ..meeg.tools.path_scores import sources_near
from .brain import View, choose_view
from .drawing.cortex import CortexView
from .drawing.scene import Scene
from .style import COLORS, FONT, GREY, Panels, finish, heading, new_axes, new_stack, tidy

#: Each curve's key in the table, its label, and the factor to its unit.
_CURVES = (
    ("n_sources", "Sources", 1),
    ("explained_variance", "Variance explained (%)", 100),
    ("peak_nAm", "Strongest source (nAm)", 1),
    ("peak_amplitude", "Largest weight", 1),
    ("error_mm", "Localization error (mm)", 1),
    ("relative_error", "Relative error", 1),
    ("amplitude_bias", "Amplitude bias (%)", 100),
)
#: The tuned methods, each with its colour and line.
TUNED = {
    "SBL, matched": (COLORS[1], "-"),
    "Lasso, matched": (COLORS[0], "-"),
    "SBL, best": (COLORS[1], ":"),
    "Lasso, best": (COLORS[0], ":"),
}
#: How many sources' time courses are drawn, and within how many metres another method's count as
#: theirs. That is wide, so that a displaced source is not mistaken for a shrunk one.
_N_COURSES, _REACH = 3, 0.03


def plot_path(
    path: LassoPath,
    *,
    view: str = "auto",
    subjects_dir: str | Path | None = None,
    title: str | None = None,
    axes: Panels | None = None,
    show: bool = True,
) -> Figure:
    """Draw the methods on the brain, their held-out scores and time courses, and the path.

    The brains share one scale of amplitude. Each time course is the sum of a method's sources
    within 30 mm of one of SBL's strongest, in the first condition. A path on arrays has no brain,
    and gets the path's curves alone.

    Parameters
    ----------
    path : LassoPath
    view : "auto" | "cortex" | "glass" | "head"
        As for :func:`plot_brain`.
    subjects_dir : path | None
    title : str | None
    axes : array of Axes | None
        Draw only the curves, in these: three, or five if the path knows the truth.
    show : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> gain = rng.normal(size=(30, 60))
    >>> data = gain[:, :2] @ rng.normal(size=(2, 5)) + rng.normal(size=(30, 5))
    >>> figure = mne_sbl.viz.plot_path(mne_sbl.sbl_lasso_path(gain, data, n_points=3))
    """
    if view == "slices":
        raise ValueError("Slices cannot show every source. Use view='glass' or view='head'.")
    curves = [curve for curve in _CURVES if curve[0] in path.table]
    if axes is not None or path.default is None:
        panels = new_axes(1, len(curves), 2.1, axes, ", ".join(label for _, label, _ in curves))
    else:
        painter = choose_view(view, Anatomy.find(path.default.grid, subjects_dir), slices=False)
        height = 4.3 if isinstance(painter, CortexView) else 4.5
        top, middle, bottom = new_stack([height, 2.0, 1.7], 0.5)
        _draw_methods(top, path, painter)
        _draw_contest(middle, path)
        panels = list(bottom.subplots(1, len(curves)))
        top.figure.supxlabel(textwrap.fill(path.conclusion, 125), fontsize=FONT)
    for ax, curve in zip(panels, curves, strict=True):
        _draw_curve(ax, path, *curve)
    return finish(panels[0], show and axes is None, title)


def _draw_methods(figure: SubFigure, path: LassoPath, painter: View) -> None:
    scenes = {
        name: Scene.of(fit, n_sources=0, color="amplitude", truth=path.truth)
        for name, fit in path.methods.items()
        if name in TUNED or name == "Default"
    }
    vmax = max((mark.amplitude for s in scenes.values() for mark in s.marks), default=1.0)
    first = next(iter(scenes.values())).rescaled(vmax)
    grid = figure.subplots(painter.layout(first)[1], len(scenes), squeeze=False)
    for column, (name, scene) in zip(grid.T, scenes.items(), strict=True):
        painter.draw(list(column), replace(scene.rescaled(vmax), marker_scale=0.6))
        for ax in column:
            ax.set_axis_off()
            if ax in grid[:, 0]:
                place: dict[str, Any] = {"ha": "right", "va": "center", "transform": ax.transAxes}
                ax.text(-0.03, 0.5, ax.get_title(), rotation=90, fontsize=FONT, **place)
            ax.set_title("")
        found = count_sources(path.methods[name]).replace(" and ", " and\n")
        heading(column[0], f"{name}\n{found}")
    diffuse = next((scene.diffuse for scene in scenes.values() if scene.diffuse), None)
    replace(first, diffuse=diffuse).add_colorbar(list(grid.flat), shrink=0.4)


def _draw_contest(figure: SubFigure, path: LassoPath) -> None:
    scores, *panels = figure.subplots(1, 1 + _N_COURSES)
    for name, rows in path.tuning.items():
        points = np.array([(row["n_sources"], 100 * row["held_out"]) for row in rows])
        scores.plot(*points.T, ".:", c=TUNED[f"{name}, best"][0], lw=1, ms=3)
    scores.set_xscale("symlog", linthresh=1, linscale=0.3)
    scores.xaxis.set_major_formatter("{x:g}")
    low, high = scores.get_ylim()  # the densest fits can score so badly as to flatten the rest
    scores.set(xlim=(0, None), ylim=(max(low, -abs(high)), high))
    tidy(scores, "Sources", "Held-out variance (%)", "Prediction")
    fits = {name: path.methods[name] for name in TUNED if name in path.methods}
    strongest = next((fit for fit in fits.values() if fit.sources), fits["SBL, best"]).sources
    for ax, source in zip(panels, strongest, strict=False):
        for name, fit in fits.items():
            color, line = TUNED[name]
            ax.plot(1e3 * fit.times, _course(fit, source), line, c=color, lw=1, label=name)
        place = ", ".join(f"{value:z.0f}" for value in 1e3 * source.position)
        tidy(ax, "Time (ms)", "Moment (nAm)", f"Near ({place}) mm")
    for spare in panels[len(strongest) :]:
        spare.remove()
    if strongest:
        key: dict[str, Any] = {"fontsize": FONT - 1, "frameon": False, "ncols": len(fits)}
        figure.legend(handles=list(panels[0].lines), loc="outside upper center", **key)


def _course(fit: InverseFit, source: Source) -> np.ndarray:
    """Add up a fit's moments near a source, in nAm, along its orientation unless they are rms."""
    total = np.zeros(len(fit.times))
    for each in sources_near(fit, source, _REACH):
        share = each.orientation @ source.orientation if each.rms_course is None else 1
        total += 1e9 * share * np.atleast_2d(each.shown_course)[0]
    return total


def _draw_curve(ax: Axes, path: LassoPath, key: str, label: str, scale: float) -> None:
    table = path.table
    ax.plot(table["position"], scale * table[key], ".-", c="0.15", lw=1, ms=3, label="Fitted")
    if key == "explained_variance":
        ax.plot(table["position"], scale * path.held_out, "--", c=GREY, lw=1, label="Held out")
        ax.legend(fontsize=FONT - 1, frameon=False)
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    ax.set_xticks([0, 0.5, 1], ["SBL", "", "Lasso"])
    tidy(ax, "", label)
