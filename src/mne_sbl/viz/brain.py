"""Brain maps of a fit or an estimate."""

import textwrap
from pathlib import Path
from typing import Any

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import LEVEL, headline
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Estimate
from ..meeg.tools.path_scores import Truth
from .drawing.cortex import CortexView
from .drawing.planes import GlassView, HeadView, SliceView
from .drawing.rhythms import draw_rhythms
from .drawing.scene import RMS, Mark, Scene
from .style import COLORS, FONT, GREY, Panels, finish, given_axes, heading, new_axes, new_stack
from .traces import add_diffuse_courses, add_source_legend, condition_names, draw_time_courses

View = CortexView | HeadView | SliceView
_FLAT_VIEWS: dict[str, type[View]] = {"glass": GlassView, "head": HeadView, "slices": SliceView}


def plot_brain(
    fit: InverseFit | Estimate,
    forward: mne.Forward | None = None,
    *,
    view: str = "auto",
    subjects_dir: str | Path | None = None,
    n_sources: int = len(COLORS),
    color: str = "source",
    time: float | None = None,
    level: float | None = LEVEL,
    truth: Truth | np.ndarray | None = None,
    vmax: float | None = None,
    axes: Panels | None = None,
    show: bool = True,
) -> Figure:
    """Draw the sources on the brain, with no display and no OpenGL.

    Each source is a disc that grows with its amplitude. An outline is its credible region, a tint
    is its extent and, in the flat views, a line is its orientation. Left is always on the left.
    Diffuse activity is a purple map under the discs, with a colour bar of its own.

    Parameters
    ----------
    fit : InverseFit | source estimate
    forward : mne.Forward | None
        Needed with a source estimate, which is drawn as in :func:`plot_estimate`.
    view : "auto" | "cortex" | "slices" | "glass" | "head"
        The inflated cortex, slices of the T1, the glass brain in MNI coordinates, or projections
        in head coordinates. ``"auto"`` takes the first of these that the source space and the
        anatomy allow. ``"cortex"`` and ``"head"`` need only the forward model.
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.
    n_sources : int
        How many of the strongest get a number, a colour and a region. The rest are grey dots.
    color : "source" | "amplitude"
        One colour a source, as in the time courses, or a scale of amplitude with a colour bar.
    time : float | None
        Show the amplitudes at this time, in seconds, in place of each source's peak.
    level : float | None
        The probability of the regions. None leaves them out.
    truth : Simulation | array, shape (n, 3) | None
        Known positions to cross, in metres and head coordinates.
    vmax : float | None
        The amplitude, in nAm, of the largest disc and the top colour, to match several figures.
        The default is the strongest source's.
    axes : array of Axes | None
        Four for ``"cortex"`` and three for ``"glass"`` and ``"head"``. ``"slices"`` takes three
        for one source, and otherwise two for each of the strongest, up to five sources.
    show : bool

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_brain(fit, view="head", time=0.1)
    """
    scene = Scene.of(fit, forward, n_sources, color, time, level, truth, vmax)
    painter = choose_view(view, Anatomy.find(scene.grid, subjects_dir))
    rows, columns, height = painter.layout(scene)
    panels = new_axes(rows, columns, height + 0.2, axes, painter.panels)
    drawn = painter.draw(panels, scene)
    scene.add_colorbar(panels)
    if axes is None:
        _add_key(panels[0], scene, drawn, level, bands=False)
    return finish(panels[0], show and axes is None)


def plot_fit(
    fit: InverseFit | Estimate,
    forward: mne.Forward | None = None,
    *,
    view: str = "auto",
    subjects_dir: str | Path | None = None,
    level: float | None = LEVEL,
    title: str | None = None,
    axes: Panels | None = None,
    show: bool = True,
    **options: Any,
) -> Figure:
    """Draw the sources on the brain, above their time courses in the same colours.

    This is ``fit.plot()``. Samples that were not fitted have a grey background. For
    ``fit_power``, spectra and time-frequency maps take the place of the time courses.

    Parameters
    ----------
    fit, forward, view, subjects_dir, show
        As for :func:`plot_brain`.
    level : float | None
        The probability of the regions and the bands. None leaves them out.
    title : str | None
    axes : array of Axes | None
        Those of :func:`plot_brain`, then one for the time courses of each condition.
    **options
        ``n_sources``, ``color``, ``time``, ``truth`` and ``vmax``, as for :func:`plot_brain`.

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_fit(fit, subjects_dir=subjects_dir, title="Two sources")
    """
    scene = Scene.of(fit, forward, level=level, **options)
    anatomy = Anatomy.find(scene.grid, subjects_dir)
    painter = choose_view(view, anatomy)
    rows, columns, height = painter.layout(scene)
    if isinstance(fit, InverseFit) and fit.fitted.is_contrast:
        if axes is not None:
            raise ValueError("To draw a fit of power in your own axes, use plot_brain.")
        marks = scene.numbered if all(s.rhythm and s.rhythm.map.size for s in fit.sources) else []
        top, bottom = new_stack([height, 3.0 if marks else 0.01], 0.45)
        panels = list(top.subplots(rows, columns, squeeze=False).flat)
        _add_key(panels[0], scene, painter.draw(panels, scene), level, bands=False)
        if marks:
            draw_rhythms(bottom, marks, anatomy)
        return finish(panels[0], show, title or headline(fit), FONT)
    is_joint = isinstance(fit, InverseFit) and fit.fitted.is_joint
    names = condition_names(fit) if is_joint else [""]
    if axes is None:
        lower = 1.9 if len(names) == 1 else 1.5 * len(names)
        top, bottom = new_stack([height, lower], 0.45 if title else 0.25)
        panels = list(top.subplots(rows, columns, squeeze=False).flat)
        traces = list(bottom.subplots(len(names), sharey=True, squeeze=False).flat)
    else:
        what = f"{painter.panels}; then the time courses"
        flat = given_axes(axes, rows * columns + len(names), what)
        panels, traces = flat[: rows * columns], flat[rows * columns :]
    drawn = painter.draw(panels, scene)
    scene.add_colorbar(panels)
    for condition, (ax, name) in enumerate(zip(traces, names, strict=True)):
        draw_time_courses(ax, scene, condition, level)
        heading(ax, name)
        if options.get("time") is not None:
            ax.axvline(1e3 * options["time"], c=GREY, lw=0.6, ls="--")
    add_diffuse_courses(traces, scene, level)
    add_source_legend(traces[0], scene, anatomy)
    if axes is None:
        _add_key(panels[0], scene, drawn, level, bands=True)
    return finish(panels[0], show and axes is None, title)


def plot_estimate(stc: Estimate, forward: mne.Forward, **options: Any) -> Figure:
    """Draw what :func:`~mne_sbl.solve_inverse` returns, or any sparse estimate in A·m.

    Each active location is drawn as a source. If nearly all are active, those that stand far above
    the rest are, and the rest are a diffuse map.

    Parameters
    ----------
    stc : source estimate
    forward : mne.Forward
        The one that it was estimated with.
    **options
        As for :func:`plot_fit`.

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_estimate(fit.to_stc(), forward, view="head")
    """
    return plot_fit(stc, forward, **options)


def choose_view(view: str, anatomy: Anatomy, *, slices: bool = True) -> View:
    """Return the view of this name, or for ``"auto"`` the richest that the anatomy allows."""
    kind = anatomy.grid.kind
    if view == "cortex" or (view == "auto" and kind == "surface"):
        cortex = CortexView(anatomy)
        if cortex.is_possible:
            return cortex
        if view == "cortex":
            raise ValueError(
                "view='cortex' needs a cortical source space with its mesh, or with the subject's "
                "surf/?h.inflated in subjects_dir. Use view='auto'."
            )
    if view == "auto":
        has_slices = slices and kind == "volume" and anatomy.mri
        view = "slices" if has_slices else "head" if anatomy.mri_to_mni is None else "glass"
    if view not in _FLAT_VIEWS:
        raise ValueError(
            f"view must be 'auto', 'cortex', 'slices', 'glass' or 'head', not {view!r}."
        )
    return _FLAT_VIEWS[view](anatomy)


def _add_key(ax: Axes, scene: Scene, drawn: list[Mark], level: float | None, bands: bool) -> None:
    """Say under the figure what its marks mean, and what it leaves out."""
    parts = []
    if any(mark.region is not None for mark in scene.marks):
        parts.append(f"Outlines: {level:.0%} regions.")
        parts += [f"Bands: {level:.0%}."] if bands and not scene.is_over_trials else []
    if any(mark.source and mark.source.rhythm for mark in scene.marks):
        parts.append("Red: power rises. Blue: it falls.")
    parts += ["Tints: extents."] if any(mark.extent for mark in scene.marks) else []
    if scene.diffuse:
        quantity = scene.quantity if scene.quantity == RMS else scene.quantity.lower()
        parts.append(f"Purple: diffuse activity, as each location's {quantity}.")
    parts += ["Crosses: true sources."] if len(scene.truth) else []
    seen = {id(mark.time_course) for mark in [*drawn, *(m for m in scene.marks if m.is_everywhere)]}
    if missing := scene.n_sources - len(seen):
        parts.append(f"Not in this view: {missing} of {scene.n_sources} sources.")
    parts += [] if scene.contents or bands else ["No source was found."]
    parts += ["Unmarked places need not be silent."] if scene.contents or not bands else []
    text = textwrap.fill(" ".join(parts), 150)
    finish(ax, False).supxlabel(text, fontsize=FONT - 1.5, color=GREY)
