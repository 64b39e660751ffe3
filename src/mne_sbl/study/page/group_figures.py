"""The group's figures: where subjects agree, and what their sources do there."""

from dataclasses import replace
from itertools import product

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from ...meeg.space.anatomy import Anatomy
from ...meeg.space.grid import Grid
from ...viz.drawing.cortex import CortexView, Side
from ...viz.drawing.diffuse_layer import DIFFUSE_COLORS, draw_projection
from ...viz.drawing.planes import PLANES
from ...viz.drawing.scene import draw_cloud
from ...viz.style import (
    AMPLITUDE_COLORS,
    COLORS,
    FONT,
    colorbar,
    finish,
    heading,
    legend,
    new_axes,
    sides,
    tidy,
    time_axis,
)
from ..effects import Effects
from ..morph import places_of
from ..sites import Site

#: The sites that are numbered on the map and have their time courses drawn.
N_SITES = 6
#: Millimetres of cortex that hide a place from below.
_HIDDEN = 5.0
_VIEWS = ("lateral", "medial", "ventral")


def plot_prevalence(
    grid: Grid, prevalence: np.ndarray, dots: np.ndarray, sites: list[Site]
) -> Figure:
    """Draw the prevalence with the sources, in mm, and the first sites, on the cortex if any."""
    centres = np.reshape([1e3 * site.position for site in sites[:N_SITES]], (-1, 3))
    axes = _draw_map(grid, prevalence, AMPLITUDE_COLORS, dots, centres)
    colorbar(axes, AMPLITUDE_COLORS, 100, "Subjects (%)", 0.7)
    return finish(axes[0], False)


def plot_diffuse(grid: Grid, moments: np.ndarray, radius: float) -> Figure:
    """Draw the peak of the subjects' mean diffuse moment."""
    values, nothing = 1e9 * moments, np.empty((0, 3))
    top = values.max() or 1.0
    axes = _draw_map(grid, values / top, DIFFUSE_COLORS, nothing, nothing)
    colorbar(axes, DIFFUSE_COLORS, top, f"Within {1e3 * radius:g} mm (nAm)", 0.7)
    return finish(axes[0], False)


def _draw_map(
    grid: Grid, values: np.ndarray, colors: Colormap, dots: np.ndarray, sites: np.ndarray
) -> list[Axes]:
    """Draw values from 0 to 1 under dots and numbered sites, in mm, and return the axes."""
    places = 1e3 * places_of(grid)
    cortex = CortexView(Anatomy(grid, None)) if grid.kind == "surface" else None
    if cortex is not None and cortex.is_possible:
        nearest = KDTree(places).query
        return _on_cortex(cortex, values, colors, nearest(dots)[1], nearest(sites)[1])
    return _in_projection(places, max(0.8e3 * grid.spacing, 3.0), values, colors, dots, sites)


def _on_cortex(
    cortex: CortexView, values: np.ndarray, colors: Colormap, dots: np.ndarray, sites: np.ndarray
) -> list[Axes]:
    """Draw each inflated hemisphere in a row. ``dots`` and ``sites`` are indices into the grid."""
    axes = new_axes(2, 3, 3.4)
    for ax, (hemi, view) in zip(axes, product(("lh", "rh"), _VIEWS), strict=True):
        ax.set_axis_off()
        if (mesh := cortex.meshes.get(hemi)) is None:
            continue
        eye = 1 if view == "ventral" or (view == "medial") == (hemi == "lh") else -1
        if view == "ventral":  # turned so that its underside faces the right
            side = Side(replace(mesh, points=mesh.points[:, ::-1] * [-1, 1, 1]), eye)
            shown = [i for i in {*dots, *sites} if mesh.holds(i) and side.hidden_by(i) < _HIDDEN]
        else:
            side = cortex.sides[hemi, eye]
            shown = [i for i in {*dots, *sites} if cortex.shows(hemi, eye, i)]
        side.draw_map(ax, values, colors)
        _draw_dots(ax, np.array([side.place(dot)[:2] for dot in dots if dot in shown]))
        for number, site in enumerate(sites, 1):
            if site in shown:
                _draw_number(ax, side.place(site)[:2], number)
        heading(ax, f"{'Left' if hemi == 'lh' else 'Right'} {view}")
        sides(ax, *("PA" if eye > 0 else "AP"))
    return axes


def _in_projection(
    places: np.ndarray,
    step: float,
    values: np.ndarray,
    colors: Colormap,
    dots: np.ndarray,
    sites: np.ndarray,
) -> list[Axes]:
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
            filled = colors(values[order])
            ax.add_collection(mpl.collections.PatchCollection(circles, fc=filled, lw=0, zorder=3))
        _draw_dots(ax, plane.flat(dots))
        for number, site in enumerate(sites, 1):
            _draw_number(ax, plane.flat(site), number)
        x, y = (points.min(axis=0) + points.max(axis=0)) / 2
        ax.set(xlim=(x - half, x + half), ylim=(y - half, y + half), aspect="equal")
        tidy(ax, f"MRI {'xyz'[plane.across]} (mm)", f"MRI {'xyz'[plane.up]} (mm)", plane.name)
        sides(ax, *plane.sides)
    return axes


def _draw_dots(ax: Axes, points: np.ndarray) -> None:
    ax.plot(*np.reshape(points, (-1, 2)).T, "ko", ms=2, mec="white", mew=0.2, zorder=4)


def _draw_number(ax: Axes, point: np.ndarray, number: int) -> None:
    box = {"boxstyle": "circle,pad=0.15", "fc": "white", "lw": 0.5}
    ax.text(point[0] + 12, point[1], str(number), size=FONT - 2, bbox=box, zorder=5)


def plot_sites(sites: list[Site], conditions: list[str], times: np.ndarray) -> Figure:
    """Draw each condition's mean moment at the first sites."""
    sites = sites[:N_SITES]
    n_rows = -(-len(sites) // 3)
    axes = new_axes(n_rows, min(len(sites), 3), 1.8 * n_rows + 0.3, sharey=True)
    lines = {}
    for index, (ax, site) in enumerate(zip(axes, sites, strict=False), 1):
        for order, condition in enumerate(conditions):
            courses = 1e9 * np.array(list(site.time_courses(condition).values()))
            mean, color = courses.mean(axis=0), COLORS[order % len(COLORS)]
            error = courses.std(axis=0) / np.sqrt(max(len(courses) - 1, 1))
            ax.fill_between(1e3 * times, mean - error, mean + error, color=color, alpha=0.25, lw=0)
            lines[condition] = ax.plot(1e3 * times, mean, c=color, lw=1)[0]
        time_axis(ax, times, None)
        tidy(ax, "Time (ms)", "Moment (nAm)", f"Site {index}: found in {len(site.subjects)}")
    for ax in axes[len(sites) :]:
        ax.set_axis_off()
    figure = finish(axes[0], False)
    place = {"loc": "outside lower center", "ncols": 4}
    legend(figure, list(lines.values()), list(lines), fontsize=FONT, **place)
    return figure


def plot_effects(effects: Effects) -> Figure:
    """Draw the strongest effects in rows: everyone's contrast, and its mean in the time span."""
    windows, design, label = effects.windows[:N_SITES], effects.design, f"Contrast ({effects.unit})"
    axes = new_axes(len(windows), 2, 1.7 * len(windows), width_ratios=[3, 1])
    x = np.zeros(len(design.subjects)) if design.regressor is None else design.regressor
    colors = [COLORS[int(each) if design.groups else 1] for each in x]
    for window, left, right in zip(windows, axes[::2], axes[1::2], strict=True):
        courses = effects.contrasts[:, window.site]
        times = np.arange(len(effects.bands)) if effects.bands else 1e3 * effects.times
        marker = "_" if len(times) == 1 else ""
        left.axvspan(*times[window.samples][[0, -1]], color="0.9", lw=4)
        for course, color in zip(courses, colors, strict=True):
            left.plot(times, course, c=color, lw=0.4, alpha=0.5, marker=marker)
        means = {COLORS[k]: courses[x == k] for k in (0, 1)} if design.groups else {"k": courses}
        for color, members in means.items():
            left.plot(times, members.mean(axis=0), c=color, lw=1.4, marker=marker)
        tidy(left, "Time (ms)", label, f"Site {window.site + 1}: p = {window.p_value:.2g}")
        if effects.bands:
            left.set(xlabel="", xticks=times, xticklabels=effects.bands)
        values = courses[:, window.samples].mean(axis=1)
        right.axhline(0, c="0.6", lw=0.5)
        right.scatter(x, values, 12, colors, alpha=0.7, lw=0)
        tidy(right, "Covariate", label)
        if design.regressor is None or design.groups:
            right.set(xlabel="", xlim=(-0.5, x.max() + 0.5))
            right.set_xticks(range(len(design.groups)), design.groups[::-1], parse_math=False)
    return finish(axes[0], False)
