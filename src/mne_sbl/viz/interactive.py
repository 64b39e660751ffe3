"""MNE's interactive 3D brain, with limits that suit a sparse estimate."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import shown_estimate
from ..meeg.space.anatomy import Anatomy, hemisphere
from .drawing.scene import Scene

#: Sources below this share of the strongest do not pull the colour limits down.
FAINTEST = 0.1


def plot_interactive(
    fit: InverseFit, *, subjects_dir: str | Path | None = None, **options: Any
) -> mne.viz.Brain:
    """Open and return a :class:`mne.viz.Brain`, in nAm. It needs ``mne-sbl[3d]`` and a display.

    MNE takes its limits from percentiles of all locations, which are zero for a sparse estimate.
    Here they come from the active ones. A translucent sphere marks each of the strongest cortical
    sources, in its colour in :func:`plot_fit`, and the time is that of the strongest peak. With
    diffuse activity the limits are those of its map.

    Parameters
    ----------
    fit : InverseFit
        Of one condition, on the cortex or in a volume that was built on an MRI.
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.
    **options
        For :func:`mne.viz.plot_source_estimates`. They replace the choices made here.

    Examples
    --------
    >>> brain = mne_sbl.viz.plot_interactive(fit, subjects_dir=subjects_dir)  # doctest: +SKIP
    """
    if find_spec("pyvistaqt") is None:
        raise ImportError("The 3D brain needs PyVista and Qt: pip install 'mne-sbl[3d]'.")
    stc, anatomy = shown_estimate(fit) * 1e9, Anatomy.find(fit.grid, subjects_dir)
    grid, folder = fit.grid, anatomy.folder
    if folder is None or any(space["type"] == "discrete" for space in grid.src):
        raise ValueError(
            "The 3D brain needs a source space built on a FreeSurfer subject, and its "
            "subjects_dir. fit.plot() needs neither."
        )
    peaks = np.abs(stc.data).max(axis=1)
    strongest = peaks.max() or 1.0
    weakest = max(peaks[peaks > 0].min(initial=strongest), FAINTEST * strongest)
    limits = [weakest / 10, weakest / 2, strongest]
    scene = Scene.of(fit, level=None)
    if scene.diffuse:  # a focal source is far stronger than any of its locations, and saturates
        limits = [share * scene.diffuse.top for share in (0.2, 0.5, 1.0)]
    defaults = {
        "clim": {"kind": "value", "pos_lims" if fit.is_fixed else "lims": limits},
        "show_traces": False,  # it marks a "peak" in each hemisphere, even in one that is all zero
        "smoothing_steps": "nearest",
        "initial_time": fit.sources[0].latency if fit.sources else None,
        "time_label": lambda time: f"{1e3 * time:.0f} ms, in nAm",
    }
    if grid.kind == "surface":
        defaults |= {"hemi": "split", "views": ["lateral", "medial"]}
    else:
        defaults |= {"hemi": "both", "src": grid.src, "surface": "white", "alpha": 0.25}
    plot = stc.plot_3d if grid.kind == "volume" else stc.plot
    settings = defaults | options
    brain = plot(subject=folder.name, subjects_dir=folder.parent, **settings)
    for mark in scene.numbered:
        space, vertex = anatomy.vertex(mark.location)
        if space["type"] == "surf" and settings["hemi"] in ("both", "split", hemisphere(space)):
            sphere = {"color": mark.color, "scale_factor": 1.2, "alpha": 0.35}
            brain.add_foci(vertex, coords_as_verts=True, hemi=hemisphere(space), **sphere)
    return brain
