"""An animation of a fit, written with no display."""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import PillowWriter

from .._output import output_file
from ..meeg.inputs.reading import evenly
from ..meeg.result.fit import InverseFit
from ..meeg.space.anatomy import Anatomy
from ..meeg.tools.located import samples_of
from .brain import choose_view
from .drawing.scene import Scene
from .style import GREY, finish, new_stack
from .traces import add_diffuse_courses, draw_time_courses

#: The most frames of an animation, how many are shown in a second, and their dots an inch.
MOST_FRAMES, FRAME_RATE, FRAME_DPI = 40, 6, 110


def animate_fit(
    fit: InverseFit,
    path: str | Path,
    *,
    tmin: float | None = None,
    tmax: float | None = None,
    subjects_dir: str | Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write a GIF of the sources on the brain over time, in at most 40 frames.

    Parameters
    ----------
    fit : InverseFit
        Of several conditions, the first is shown. Choose another with ``fit.condition``.
    path : path
    tmin, tmax : float | None
        In seconds. The default is the fitted window.
    subjects_dir : path | None
    overwrite : bool

    Examples
    --------
    >>> mne_sbl.viz.animate_fit(fit, "sources.gif", tmin=0.09, tmax=0.1)
    """
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"An animation is a GIF, so path must end in .gif, not {str(path)!r}.")
    fit = fit.condition(0)
    times = evenly(fit.times[samples_of(fit, tmin, tmax)].tolist(), MOST_FRAMES)
    painter = choose_view("auto", Anatomy.find(fit.grid, subjects_dir), slices=False)
    scenes = [Scene.of(fit, n_sources=0, color="amplitude", time=time) for time in times]
    largest = max((mark.amplitude for scene in scenes for mark in scene.marks), default=0) or 1.0
    top = max(scene.diffuse.top if scene.diffuse else 0 for scene in scenes)
    with output_file(path, overwrite=overwrite) as draft:
        rows, columns, height = painter.layout(scenes[0])
        upper, lower = new_stack([height, 1.3], 0.25)
        panels, trace = list(np.ravel(upper.subplots(rows, columns))), lower.subplots()
        draw_time_courses(trace, whole := Scene.of(fit, level=None), 0, None)
        add_diffuse_courses([trace], whole, None)
        figure, cursor = finish(trace, False), trace.axvline(1e3 * times[0], c=GREY, lw=1)
        with (writer := PillowWriter(FRAME_RATE)).saving(figure, draft, FRAME_DPI):
            for time, scene in zip(times, scenes, strict=True):
                diffuse = scene.diffuse and replace(scene.diffuse, shared_top=top)
                scene = replace(scene.rescaled(largest), diffuse=diffuse, quantity="Amplitude")
                for ax in panels:
                    ax.clear()
                painter.draw(panels, scene)
                if time == times[0]:
                    scene.add_colorbar(panels)
                cursor.set_xdata([1e3 * time] * 2)
                writer.grab_frame()
                figure.set_layout_engine("none")
        plt.close(figure)
