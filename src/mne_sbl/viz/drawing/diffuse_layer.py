"""Diffuse activity as it is drawn: a map on a scale of its own, and one time course."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from scipy.ndimage import gaussian_filter, grey_dilation

from ...meeg.result.fit import InverseFit
from ...meeg.result.maps import ActiveMap, magnitudes
from ...meeg.result.source import Source

#: The colour of its time course.
DIFFUSE_COLOR = "#7A3FA8"
#: No location is zero, so the weak ones are clear. The rest stay light enough to show a disc.
DIFFUSE_COLORS = LinearSegmentedColormap.from_list(
    "diffuse",
    [
        (0.0, to_rgba("#C9B8F0", 0.0)),
        (0.15, to_rgba("#C9B8F0", 0.0)),
        (0.4, to_rgba("#B08CE0", 0.6)),
        (0.7, to_rgba("#8A4FC4", 0.8)),
        (1.0, to_rgba("#54138A", 0.9)),
    ],
)
#: The share of the locations, in percent, that lie under the top of the scale. The few nearest the
#: sensors are several times stronger, and would leave all the others pale.
TOP_PERCENTILE = 99


@dataclass(frozen=True, eq=False)
class DiffuseMap:
    """The diffuse part of a fit or an estimate, in nAm.

    Its time course is a sum over the locations, on neither the map's scale nor a dipole's.
    """

    values: np.ndarray  # (n_locations,)
    time_course: np.ndarray  # (n_times,) or (n_conditions, n_times)
    source: Source | None = None  # an estimate has none
    shared_top: float | None = None  # of one scale for several maps

    @classmethod
    def of_source(cls, fit: InverseFit, source: Source, sample: int | None) -> DiffuseMap:
        """Map the amplitude at a sample, or else the peak; for Epochs and Raw, the rms."""
        values = np.zeros(len(fit.grid))
        if sample is None and not fit.fitted.is_average:
            values[source.vertices] = source.rms * source.weights
        else:
            samples = np.flatnonzero(fit.in_window) if sample is None else np.array([sample])
            for index in range(len(fit.evokeds)):
                peaks = magnitudes(fit, source, index, samples).max(axis=1)
                values[source.vertices] = np.maximum(values[source.vertices], peaks)
        return cls(1e9 * values, 1e9 * source.shown_course, source)

    @classmethod
    def of_estimate(cls, active: ActiveMap, rows: np.ndarray, sample: int | None) -> DiffuseMap:
        """Map these rows of an estimate at a sample, or else their peaks."""
        sizes, values = np.abs(active.values[rows]), np.zeros(len(active.grid))
        values[active.locations[rows]] = sizes.max(axis=1) if sample is None else sizes[:, sample]
        return cls(values, sizes.sum(axis=0))

    @property
    def top(self) -> float:
        """The amplitude that gets the darkest colour."""
        top = self.shared_top or np.percentile(self.values, TOP_PERCENTILE)
        return float(top or self.values.max() or 1.0)

    @property
    def shares(self) -> np.ndarray:
        """The map, from 0 to 1."""
        return np.minimum(self.values / self.top, 1.0)


def draw_projection(ax: Axes, points: np.ndarray, shares: np.ndarray, step: float) -> None:
    """Draw the largest share along each line of sight. Points (n, 2) and their step are in mm."""
    if not len(points):
        return
    radius = max(0.75 * step, 2.5)
    reach = int(np.ceil(radius))
    corner = points.min(axis=0) - 2 * reach
    pixels = np.rint(points - corner).astype(int)
    image = np.zeros(pixels.max(axis=0) + 2 * reach + 1)
    np.maximum.at(image, tuple(pixels.T), shares)
    disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= radius
    image = gaussian_filter(grey_dilation(image, footprint=disc), radius / 3)
    (left, bottom), (right, top) = corner - 0.5, corner + image.shape - 0.5
    extent = (left, right, bottom, top)
    ax.imshow(image.T, DIFFUSE_COLORS, vmin=0, vmax=1, origin="lower", extent=extent, zorder=1.2)
