"""SBL against the Lasso limit: the methods on the brain, and the path between them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..meeg.result.summary import count_sources
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.lasso_path import LassoPath
from .brain import choose_view
from .drawing.cortex import CortexView
from .drawing.scene import Scene
from .style import COLORS, FONT, finish, given_axes, heading, new_axes, new_stack, tidy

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
#: Where each method stands along the path's axis, and its symbol.
_POINTS = {"SBL, matched": (0, "s", COLORS[1]), "Lasso, matched": (1, "D", COLORS[2])}


def plot_path(
    path: LassoPath,
    *,
    view: str = "auto",
    subjects_dir: str | Path | None = None,
    title: str | None = None,
    axes: Any = None,
    show: bool = True,
) -> Figure:
    """Draw the methods side by side on one scale of amplitude, above the path between the ends.

    The columns are SBL, the Lasso limit, the default, and the first two tuned to the default's
    number of sources. A path on arrays has no brain, and gets the curves alone.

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
        Show the figure, unless ``axes`` is given.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if view == "slices":
        raise ValueError("Slices cannot show every source. Use view='glass' or view='head'.")
    curves = [curve for curve in _CURVES if curve[0] in path.table]
    if axes is not None:
        panels = given_axes(axes, len(curves), ", ".join(label for _, label, _ in curves))
    elif path.default is None:
        panels = new_axes(1, len(curves), 2.1)
    else:
        painter = choose_view(view, Anatomy.find(path.default.grid, subjects_dir), slices=False)
        height = 4.3 if isinstance(painter, CortexView) else 4.5
        top, bottom = new_stack(height, 1.9, 0.1)
        _draw_methods(top, path, painter)
        panels = list(bottom.subplots(1, len(curves)))
    for ax, curve in zip(panels, curves, strict=True):
        _draw_curve(ax, path, *curve)
    handles, labels = panels[0].get_legend_handles_labels()
    key: dict[str, Any] = {"fontsize": FONT - 1, "frameon": False}
    if axes is None:
        finish(panels[0], False).legend(handles, labels, loc="outside lower center", ncols=4, **key)
    else:
        panels[0].legend(**key)
    if title:
        finish(panels[0], False).suptitle(title, fontsize=FONT + 2, parse_math=False)
    return finish(panels[0], show and axes is None)


def _draw_methods(figure: Any, path: LassoPath, painter: Any) -> None:
    scenes = {
        name: Scene.of(fit, n_sources=0, color="amplitude", truth=path.truth)
        for name, fit in path.methods.items()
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


def _draw_curve(ax: Axes, path: LassoPath, key: str, label: str, scale: float) -> None:
    table, rows = path.table, {row["method"]: row for row in path.comparison}
    ax.plot(table["position"], scale * table[key], ".-", c="0.15", lw=1, ms=3, label="Path")
    if "Default" in rows:
        ax.axhline(scale * rows["Default"][key], c=COLORS[0], lw=1, ls="--", label="Default")
    for name, (position, marker, color) in _POINTS.items():
        if name in rows:
            ax.plot(position, scale * rows[name][key], marker, c=color, ms=4, label=name)
    ax.update_datalim([(0, 0)] if key != "explained_variance" else [(0, scale * table[key][0])])
    ax.autoscale_view()
    ax.set_xticks([0, 0.5, 1], ["SBL", "", "Lasso"])
    tidy(ax, "", label)
