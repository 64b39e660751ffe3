"""The spectra and time-frequency maps of the sources of a fit of power."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import NullLocator

from ...meeg.result.summary import band_name
from ...meeg.space.anatomy import Anatomy
from ..style import FONT, GREY, heading, legend, tidy
from .scene import Mark

#: As many sources as fit side by side.
N_COLUMNS = 4


def draw_rhythms(figure: Figure | SubFigure, marks: list[Mark], anatomy: Anatomy) -> None:
    """Give each of the first marks a column: its spectra, above its change over time."""
    rhythms = [m.source.rhythm for m in marks[:N_COLUMNS] if m.source and m.source.rhythm]
    columns = figure.subplots(2, len(rhythms), squeeze=False).T
    limit = np.exp(max(np.quantile(np.abs(np.log(each.map)), 0.99) for each in rhythms))
    for (upper, lower), mark, rhythm in zip(columns, marks, rhythms, strict=False):
        densities = 1e18 * rhythm.spectra
        lines = [
            upper.semilogy(rhythm.frequencies, density, c=color, lw=1.1)[0]
            for density, color in zip(densities, (mark.color, GREY), strict=True)
        ]
        upper.yaxis.set_minor_locator(NullLocator())
        for low, high in rhythm.bands:
            upper.axvspan(low, high, color="0.92", zorder=0)
        is_first = mark is marks[0]
        tidy(upper, "Hz", "nAm²/Hz" * is_first)
        change = f"× {rhythm.changes[rhythm.band]:.2f} at {band_name(*rhythm.bands[rhythm.band])}"
        heading(upper, f"{mark.number}: {change}\n{anatomy.label(mark.location) or ''}".strip())
        if is_first:
            legend(upper, lines, ["data", "reference"], fontsize=FONT - 2, handlelength=1)
        mesh = lower.pcolormesh(
            rhythm.map_times,
            rhythm.map_frequencies,
            rhythm.map,
            cmap="RdBu_r",
            norm=LogNorm(1 / limit, limit),
            rasterized=True,
        )
        tidy(lower, "s", "Hz" * is_first)
    bar = figure.colorbar(mesh, ax=list(columns[:, 1]), aspect=10, pad=0.015)
    bar.set_ticks([1 / limit, 1, limit], labels=[f"{1 / limit:.2g}", "1", f"{limit:.2g}"])
    bar.set_label("Power over the reference's", fontsize=FONT - 1)
    bar.ax.tick_params(labelsize=FONT - 1, length=2)
    bar.minorticks_off()
