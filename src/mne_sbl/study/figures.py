"""The group's figures: where subjects agree, and what their sources do there."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from ..viz.drawing.cortex import PANELS, CortexView
from ..viz.drawing.diffuse import DIFFUSE_COLORS, draw_projection
from ..viz.drawing.planes import PLANES
from ..viz.drawing.scene import draw_cloud
from ..viz.style import (
    AMPLITUDE_COLORS,
    COLORS,
    FONT,
    colorbar,
    heading,
    legend,
    new_axes,
    sides,
    tidy,
    time_axis,
)
from .morph import places_of

#: The sites that are numbered on the map and have their time courses drawn.
N_SITES = 6


def plot_prevalence(group: Any) -> Figure:
    """Draw the prevalence with every source and the first sites, on the cortex if there is one."""
    focal = [row for row in group.table if row["kind"] != "diffuse"]
    dots = np.reshape([[row[f"common_{a}_mm"] for a in "xyz"] for row in focal], (-1, 3))
    sites = np.reshape([1e3 * site.position for site in group.sites[:N_SITES]], (-1, 3))
    axes = _draw_map(group.grid, group.prevalence.data[:, 0], AMPLITUDE_COLORS, dots, sites)
    colorbar(axes, AMPLITUDE_COLORS, 100, "Subjects (%)", 0.7)
    return axes[0].figure


def plot_diffuse(group: Any) -> Figure:
    """Draw the peak of the subjects' mean diffuse moment."""
    values, nothing = 1e9 * group.diffuse.data[:, 0], np.empty((0, 3))
    top = values.max() or 1.0
    axes = _draw_map(group.grid, values / top, DIFFUSE_COLORS, nothing, nothing)
    colorbar(axes, DIFFUSE_COLORS, top, f"Within {1e3 * group.radius:g} mm (nAm)", 0.7)
    return axes[0].figure


def _draw_map(
    grid: Grid, values: np.ndarray, colors: Any, dots: np.ndarray, sites: np.ndarray
) -> Any:
    """Draw values from 0 to 1 under dots and numbered sites, in mm, and return the axes."""
    places = 1e3 * places_of(grid)
    cortex = CortexView(Anatomy(grid, None)) if grid.kind == "surface" else None
    if cortex is not None and cortex.is_possible:
        nearest = KDTree(places).query
        return _on_cortex(cortex, values, colors, nearest(dots)[1], nearest(sites)[1])
    return _in_projection(places, max(0.8e3 * grid.spacing, 3.0), values, colors, dots, sites)


def _on_cortex(
    cortex: CortexView, values: np.ndarray, colors: Any, dots: np.ndarray, sites: np.ndarray
) -> Any:
    """Draw the inflated hemispheres. ``dots`` and ``sites`` are indices into the grid."""
    axes = new_axes(1, len(PANELS), 1.6)
    for ax, (hemi, title, eye) in zip(axes, PANELS, strict=True):
        ax.set_axis_off()
        if (side := cortex.sides.get((hemi, eye))) is None:
            continue
        side.draw_map(ax, values, colors)
        _draw_dots(ax, [side.place(dot)[:2] for dot in dots if cortex.shows(hemi, eye, dot)])
        for number, site in enumerate(sites, 1):
            if cortex.shows(hemi, eye, site):
                _draw_number(ax, side.place(site)[:2], number)
        heading(ax, title)
        sides(ax, *("PA" if eye > 0 else "AP"))
    return axes


def _in_projection(
    places: np.ndarray,
    step: float,
    values: np.ndarray,
    colors: Any,
    dots: np.ndarray,
    sites: np.ndarray,
) -> Any:
    """Draw the largest value along each line of sight. Positions and the step are in mm."""
    half = np.ptp(places, axis=0).max() / 2 + step + 5
    order = np.argsort(values)[np.sum(values == 0) :]
    axes = new_axes(1, len(PLANES), 2.4)
    for ax, plane in zip(axes, PLANES, strict=True):
        points = plane.flat(places)
        draw_cloud(ax, points, step, "0.9", alpha=1)
        if colors is DIFFUSE_COLORS:
            draw_projection(ax, points, values, step / 0.8)
        else:
            circles = [mpl.patches.Circle(point, 0.7 * step) for point in points[order]]
            style = {"cmap": colors, "norm": mpl.colors.Normalize(0, 1), "lw": 0, "zorder": 3}
            ax.add_collection(
                mpl.collections.PatchCollection(circles, array=values[order], **style)
            )
        _draw_dots(ax, plane.flat(dots))
        for number, site in enumerate(sites, 1):
            _draw_number(ax, plane.flat(site), number)
        x, y = (points.min(axis=0) + points.max(axis=0)) / 2
        ax.set(xlim=(x - half, x + half), ylim=(y - half, y + half), aspect="equal")
        tidy(ax, f"MRI {'xyz'[plane.across]} (mm)", f"MRI {'xyz'[plane.up]} (mm)", plane.name)
        sides(ax, *plane.sides)
    return axes


def _draw_dots(ax: Any, points: Any) -> None:
    ax.plot(*np.reshape(points, (-1, 2)).T, "ko", ms=2, mec="white", mew=0.2, zorder=4)


def _draw_number(ax: Any, point: np.ndarray, number: int) -> None:
    box = {"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0.5}
    ax.text(*(point + 12), str(number), size=FONT - 2, bbox=box, zorder=5)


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
    place = {"loc": "outside lower center", "ncols": 4}
    legend(figure, list(lines.values()), list(lines), fontsize=FONT, **place)
    return figure
