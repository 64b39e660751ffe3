"""What a brain map shows, whichever way the brain is drawn."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet
from matplotlib.patheffects import withStroke
from matplotlib.typing import ColorType
from mne.io.constants import FIFF
from scipy.ndimage import distance_transform_edt, gaussian_filter

from ...meeg.result.dipoles import diffuse_source, is_focal
from ...meeg.result.fit import InverseFit
from ...meeg.result.maps import ActiveMap, sample_at
from ...meeg.result.source import Source
from ...meeg.result.summary import LEVEL, centre
from ...meeg.space.grid import Estimate, Grid
from ...meeg.tools.path_scores import Truth
from ..style import AMPLITUDE_COLORS, COLORS, GREY, colorbar
from .diffuse_layer import DIFFUSE_COLORS, DiffuseMap

#: Points²: the strongest source's marker, the least that holds a number, and the least of all.
LARGEST, NUMBERED, SMALLEST = 105.0, 52.0, 7.0
#: The discs shrink when together they would cover more than this many of the largest.
MAX_INK = 10
#: Metres. An extended source with a wider gap in it is drawn as two places.
MAX_GAP = 0.02
#: An estimate with more active locations than this is not sparse; its strongest are drawn.
MAX_MARKS = 2000
#: What the amplitudes of a fit of Epochs or Raw are.
RMS = "RMS amplitude"
#: The colours of a source whose power rises, and of one whose power falls.
RISE, FALL = "#B2182B", "#2166AC"
_LANDMARKS = {
    FIFF.FIFFV_POINT_LPA: "LPA",
    FIFF.FIFFV_POINT_NASION: "nasion",
    FIFF.FIFFV_POINT_RPA: "RPA",
}


@dataclass(frozen=True, eq=False)
class Mark:
    """One source as it is drawn. Amplitudes are in nAm, and locations are indices into the grid."""

    position: np.ndarray
    location: int
    amplitude: float
    time_course: np.ndarray
    source: Source | None = None
    color: ColorType = GREY
    number: int | None = None
    region: np.ndarray | None = None

    @property
    def extent(self) -> Source | None:
        """The source, if it covers several locations."""
        return self.source if self.source and len(self.source.vertices) > 1 else None

    @property
    def is_everywhere(self) -> bool:
        """Whether it covers most of the brain, and so has no place to mark."""
        return self.extent is not None and 2 * len(self.extent.vertices) > len(self.extent.grid)

    def discs(self) -> list[Mark]:
        """Return the mark once for each place. A bilateral source has two, far from its centre."""
        source = self.extent
        if source is None:
            return [self]
        if self.is_everywhere:
            return []
        offsets = source.grid.positions[source.vertices] - self.position
        along = offsets @ np.linalg.svd(offsets - offsets.mean(axis=0), False)[2][0]
        ordered = np.sort(along)
        gaps = np.diff(ordered)
        if gaps.max() < max(MAX_GAP, 2 * source.grid.spacing):
            return [self]
        side = along > ordered[gaps.argmax()]
        places = []
        for half in (side, ~side):
            middle = np.average(offsets[half], axis=0, weights=source.weights[half])
            places.append(source.vertices[np.linalg.norm(offsets - middle, axis=1).argmin()])
        return [replace(self, position=source.grid.positions[i], location=i) for i in places]


@dataclass(frozen=True, eq=False)
class Scene:
    """The marks, strongest first, and how to read them. Positions are in head coordinates."""

    grid: Grid
    marks: list[Mark]
    times: np.ndarray
    n_sources: int  # the focal ones, also those that are too many to mark
    window: tuple[float, float] | None = None
    quantity: str = "Peak amplitude"
    landmarks: dict[str, np.ndarray] = field(default_factory=dict)  # the nasion and the ears
    diffuse: DiffuseMap | None = None  # drawn under the marks
    truth: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    by_amplitude: bool = False
    strongest: float = 1.0  # the amplitude that gets the largest marker and the top colour
    marker_scale: float = 1.0

    @classmethod
    def of(
        cls,
        result: InverseFit | Estimate,
        forward: mne.Forward | None = None,
        n_sources: int = len(COLORS),
        color: str = "source",
        time: float | None = None,
        level: float | None = LEVEL,
        truth: Truth | np.ndarray | None = None,
        vmax: float | None = None,
    ) -> Scene:
        """Read a fit, or an estimate and its forward. ``plot_brain`` describes the options."""
        if color not in ("source", "amplitude"):
            raise ValueError(f"color must be 'source' or 'amplitude', not {color!r}.")
        if not isinstance(n_sources, int | np.integer) or n_sources < 0:
            raise ValueError(f"n_sources must be a whole number, 0 or more, not {n_sources!r}.")
        read = result if isinstance(result, InverseFit) else ActiveMap.of(result, forward)
        sample = None if time is None else sample_at(read.times, time)
        scene = _of_fit(read, sample) if isinstance(read, InverseFit) else _of_map(read, sample)
        marks = scene.marks
        if sample is not None:
            scene = replace(scene, quantity=f"Amplitude at {1e3 * read.times[sample]:.0f} ms")
            marks = [replace(m, amplitude=np.abs(m.time_course[..., sample]).max()) for m in marks]
        for index, mark in enumerate(marks[:n_sources]):
            source, tint = mark.source, COLORS[index % len(COLORS)]
            if source and source.rhythm:
                tint = RISE if source.change > 1 else FALL
            has_region = source and source.uncertainty and not mark.is_everywhere
            region = source.region(level) if level and source and has_region else None
            marks[index] = replace(mark, color=tint, number=index + 1, region=region)
        places = np.array(() if truth is None else getattr(truth, "positions", truth))
        by_amplitude = color == "amplitude"
        scene = replace(scene, marks=marks, truth=places.reshape(-1, 3), by_amplitude=by_amplitude)
        return scene.rescaled(vmax or max((mark.amplitude for mark in marks), default=0.0) or 1.0)

    def rescaled(self, strongest: float) -> Scene:
        """Return the scene with this amplitude at the top of its scale."""
        marks = self.marks
        if self.by_amplitude:
            marks = [replace(m, color=AMPLITUDE_COLORS(m.amplitude / strongest)) for m in marks]
        return replace(self, marks=marks, strongest=strongest)

    @property
    def is_over_trials(self) -> bool:
        """Whether the time courses are the rms over trials, which has no band."""
        return any(each.source and each.source.rms_course is not None for each in self.contents)

    @property
    def contents(self) -> list[Mark | DiffuseMap]:
        """All that has a time course: the marks, then any diffuse activity."""
        return [*self.marks, *([self.diffuse] if self.diffuse else [])]

    @property
    def numbered(self) -> list[Mark]:
        """The marks that have a number and a colour of their own."""
        return [mark for mark in self.marks if mark.number]

    @cached_property
    def discs(self) -> list[Mark]:
        """The marks, once for each place that gets a disc."""
        return [disc for mark in self.marks for disc in mark.discs()]

    def draw_marks(self, ax: Axes, marks: list[Mark], points: np.ndarray) -> None:
        """Draw a disc for each mark at ``points``, (n, 2). Its area follows its amplitude."""
        if not marks:
            return
        shares = np.array([min(mark.amplitude / self.strongest, 1) for mark in marks])
        plain = [index for index, mark in enumerate(marks) if not mark.number][::-1]
        disc: dict[str, Any] = {"clip_on": False, "linewidths": 0.5}
        disc["edgecolors"] = "0.15" if self.by_amplitude else "white"
        sizes = SMALLEST + (LARGEST - SMALLEST) * shares
        if plain:
            colors = [marks[index].color for index in plain]
            total = sum(mark.amplitude for mark in self.marks) / self.strongest
            crowding = np.clip(MAX_INK / max(total, 1), 0.15, 1)
            scale = self.marker_scale * min(crowding, 0.6 if self.numbered else 1.0)
            x, y = points[plain].T
            ax.scatter(x, y, s=scale * sizes[plain], c=colors, zorder=4, **disc)
        for mark, point, share in zip(marks, points, shares, strict=True):
            if mark.number:
                top = 5 + 1 / mark.number
                size = NUMBERED if mark.extent else NUMBERED + (LARGEST - NUMBERED) * share
                ax.scatter(point[0], point[1], s=size, c=[mark.color], zorder=top, **disc)
                ink = "black" if self.by_amplitude and share < 0.5 else "white"
                text: dict[str, Any] = {"ha": "center", "va": "center_baseline", "weight": "bold"}
                ax.text(point[0], point[1], str(mark.number), c=ink, size=6, zorder=top, **text)

    def raise_outlines(self, ax: Axes) -> None:
        """Edge the regions' outlines in white, if a diffuse map would drown them."""
        for each in ax.collections if self.diffuse else ():
            if isinstance(each, ContourSet) and not each.filled:
                each.set_path_effects([withStroke(linewidth=1.9, foreground="white")])

    def draw_truth(self, ax: Axes, points: np.ndarray) -> None:
        """Cross the true positions, with arms that reach past a disc on the same place."""
        if len(points):
            halo = [withStroke(linewidth=1.6, foreground="white")]
            size = 1.5 * np.sqrt(LARGEST * self.marker_scale)
            ax.plot(*points.T, "+", c="black", ms=size, mew=0.8, zorder=3.5, path_effects=halo)

    def add_colorbar(self, axes: list[Axes], shrink: float = 0.75) -> None:
        """Add the scales of the diffuse map and, if their colour shows amplitude, of the marks."""
        if self.diffuse:
            colorbar(axes, DIFFUSE_COLORS, self.diffuse.top, "Diffuse (nAm)", shrink, extend="max")
        if self.by_amplitude and self.marks:
            colorbar(axes, AMPLITUDE_COLORS, self.strongest, f"{self.quantity} (nAm)", shrink)


def draw_cloud(
    ax: Axes, points: np.ndarray, radius: float, color: ColorType, alpha: float = 0
) -> None:
    """Outline the discs of this radius around points (n, 2), in mm, or fill them with ``alpha``."""
    if not len(points):
        return
    radius = max(radius, 2.0)
    corner = points.min(axis=0) - 3 * radius
    pixels = np.rint(points - corner).astype(int)
    outside = np.ones(pixels.max(axis=0) + int(3 * radius) + 1, dtype=bool)
    outside[tuple(pixels.T)] = False
    depth = gaussian_filter(1.0 * (distance_transform_edt(outside) <= radius), radius / 2).T
    x, y = (start + np.arange(size) for start, size in zip(corner, outside.shape, strict=True))
    if alpha:
        ax.contourf(x, y, depth, [0.5, 2], colors=[color], alpha=alpha, zorder=1)
    else:
        ax.contour(x, y, depth, [0.5], colors=[color], linewidths=0.9, zorder=3)


def _of_fit(fit: InverseFit, sample: int | None) -> Scene:
    is_average, marks = fit.fitted.is_average, []
    for source in filter(is_focal, fit.sources):
        size, course = 1e9 * (source.peak if is_average else source.rms), 1e9 * source.shown_course
        marks.append(Mark(source.position, centre(source), size, course, source))
    landmarks = {
        _LANDMARKS[point["ident"]]: point["r"]
        for point in fit.evokeds[0].info["dig"] or ()
        if point["kind"] == FIFF.FIFFV_POINT_CARDINAL
        and point["coord_frame"] == FIFF.FIFFV_COORD_HEAD
        and point["ident"] in _LANDMARKS
    }
    spread, quantity = diffuse_source(fit), Scene.quantity if is_average else RMS
    diffuse = DiffuseMap.of_source(fit, spread, sample) if spread else None
    return Scene(fit.grid, marks, fit.times, len(marks), fit.window, quantity, landmarks, diffuse)


def _of_map(active: ActiveMap, sample: int | None) -> Scene:
    peaks, places, focal = np.abs(active.values).max(axis=1), active.locations, active.is_focal
    marks = [
        Mark(active.grid.positions[places[row]], places[row], peaks[row], active.values[row])
        for row in np.flatnonzero(focal)[np.argsort(-peaks[focal])[:MAX_MARKS]]
    ]
    diffuse = None if focal.all() else DiffuseMap.of_estimate(active, ~focal, sample)
    return Scene(active.grid, marks, active.times, int(focal.sum()), diffuse=diffuse)
