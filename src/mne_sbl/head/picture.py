"""Draw the sensors on the template head."""

import matplotlib.pyplot as plt
import mne
import numpy as np
from matplotlib.figure import Figure
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from .alignment import Alignment
from .template import fiducials, shipped_surface

#: Each view's MNI axes: across, up and towards the viewer, and the side that the viewer is on.
_VIEWS = {"From the right": (1, 2, 0, 1), "From behind": (0, 2, 1, -1), "From above": (0, 1, 2, 1)}
#: Millimetres beyond the middle of the head up to which sensors are drawn, and that middle.
_DEPTH, _MIDDLE = 15.0, (0.0, -18.0, -30.0)
#: More electrodes than this would hide each other's names.
_MOST_NAMES = 80


def plot_alignment(alignment: Alignment, forward: mne.Forward, show: bool) -> Figure:
    """Draw the scalp, the candidates, the sensors and the recorded points, in MNI millimetres."""
    scalp, info = shipped_surface("head"), forward["info"]
    coils = [each["loc"][:3] for each in info["chs"] if each["kind"] == FIFF.FIFFV_MEG_CH]
    helmet = apply_trans(alignment.trans, apply_trans(info["dev_head_t"], coils)) if coils else []
    layers = {
        "Candidates": (apply_trans(alignment.trans, forward["source_rr"]), ".", 1, "0.6"),
        "MEG sensors": (helmet, "s", 14, "tab:green"),
        "Recorded points, as fitted": (alignment.points, "+", 22, "tab:orange"),
        "Electrodes": (list(alignment.electrodes.values()), "o", 14, "tab:blue"),
        "Template's ears and nasion": (fiducials(), "^", 30, "tab:red"),
    }
    figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), layout="constrained")
    for ax, (title, (across, up, towards, side)) in zip(axes, _VIEWS.items(), strict=True):
        outline = 1e3 * scalp["rr"]
        ax.triplot(outline[:, across], outline[:, up], scalp["tris"], c="0.9", lw=0.3, zorder=0)
        for label, (points, marker, size, color) in layers.items():
            if len(points):
                places = 1e3 * np.array(points)
                near = places[side * (places - _MIDDLE)[:, towards] > -_DEPTH]
                ax.scatter(near[:, across], near[:, up], size, color, marker=marker, label=label)
        ax.set(title=title, aspect="equal", xlabel=f"MNI {'xyz'[across]} (mm)")
        ax.set_ylabel(f"MNI {'xyz'[up]} (mm)")
    for name, place in alignment.electrodes.items():
        if len(alignment.electrodes) <= _MOST_NAMES:
            axes[2].text(*(1e3 * place[:2] + 2), name, fontsize=6, parse_math=False)
    figure.legend(*axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle(alignment.description, fontsize=10)
    if show and plt.get_backend().lower() != "agg":
        plt.show()
    return figure
