"""Flat views: the head and the glass brain in projection, and slices of the MRI."""

from collections.abc import Callable
from dataclasses import dataclass

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from mne.transforms import apply_trans
from scipy.ndimage import map_coordinates

from ...meeg.space.anatomy import Anatomy
from ..style import FONT, GREY, heading, sides, tidy
from .diffuse_layer import draw_projection
from .scene import Mark, Scene, draw_cloud

#: Millimetres. A slice also shows the other sources that lie this near it.
SLICE_REACH = 6.0
#: The sources that get slices of their own: more would be too small to read.
MAX_SLICED = 5
#: Millimetres: the length of the line that shows a source's orientation.
ARROW = 16.0
_ToMillimetres = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Plane:
    """The axes of a right-anterior-superior frame that run across and up a panel."""

    name: str
    across: int
    up: int
    sides: str

    @property
    def normal(self) -> int:
        """The axis that the panel looks along."""
        return 3 - self.across - self.up

    def flat(self, points: np.ndarray) -> np.ndarray:
        """Project points, shape (..., 3), on the panel."""
        return points[..., [self.across, self.up]]


SAGITTAL, CORONAL, AXIAL = PLANES = (
    Plane("Sagittal", 1, 2, "PA"),
    Plane("Coronal", 0, 2, "LR"),
    Plane("Axial", 0, 1, "LR"),
)


def draw_sources(
    ax: Axes, scene: Scene, plane: Plane, to_mm: _ToMillimetres, cut: float | None = None
) -> list[Mark]:
    """Draw the sources in projection or, with ``cut``, those near that slice. Return them."""
    grid, step = scene.grid, 1e3 * scene.grid.spacing

    def is_near(points: np.ndarray, reach: float) -> slice | np.ndarray:
        return slice(None) if cut is None else np.abs(points[:, plane.normal] - cut) <= reach

    def near(positions: np.ndarray, reach: float) -> np.ndarray:
        points = to_mm(np.reshape(positions, (-1, 3)))
        return plane.flat(points[is_near(points, reach)])

    if scene.diffuse:
        places = to_mm(grid.positions)
        shown = is_near(places, 0.6 * step)
        draw_projection(ax, plane.flat(places[shown]), scene.diffuse.shares[shown], step)
    for mark in scene.marks:
        if mark.extent:
            covered = near(grid.positions[mark.extent.vertices], 0.6 * step)
            draw_cloud(ax, covered, 0.7 * step, mark.color, 0.15 if mark.is_everywhere else 0.45)
        if mark.region is not None:
            draw_cloud(ax, near(grid.positions[mark.region], 0.6 * step), 0.7 * step, mark.color)
    scene.raise_outlines(ax)
    marks = [mark for mark in scene.discs if len(near(mark.position, SLICE_REACH))]
    points = near(np.array([mark.position for mark in marks]), np.inf)
    for mark, start in zip(marks, points, strict=True):
        if mark.number and mark.source and not mark.extent:
            tip = near(mark.position + 1e-3 * ARROW * mark.source.orientation, np.inf)[0]
            ax.plot(*np.transpose([start, tip]), c=mark.color, lw=1.6, zorder=4.5)
    scene.draw_marks(ax, marks, points)
    scene.draw_truth(ax, near(scene.truth, SLICE_REACH))
    return marks


class HeadView:
    """Three projections in head coordinates, which need nothing but the forward model."""

    panels, frame = "sagittal, coronal, axial", "Head"

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy

    def layout(self, scene: Scene) -> tuple[int, int, float]:
        """Return the rows and columns of panels, and their height in inches."""
        return 1, len(PLANES), 2.35

    def draw(self, axes: list[Axes], scene: Scene) -> list[Mark]:
        """Draw every source, and return them."""
        for ax, plane in zip(axes, PLANES, strict=True):
            limits = self._draw_brain(ax, plane, scene)
            draw_sources(ax, scene, plane, self._to_mm)
            ax.set(xlim=limits[plane.across], ylim=limits[plane.up], aspect="equal")
            across, up = (f"{self.frame} {'xyz'[axis]} (mm)" for axis in (plane.across, plane.up))
            tidy(ax, across, up, plane.name)
            sides(ax, *plane.sides)
        return scene.marks

    def _to_mm(self, positions: np.ndarray) -> np.ndarray:
        return 1e3 * positions

    def _draw_brain(self, ax: Axes, plane: Plane, scene: Scene) -> np.ndarray:
        """Draw the shadow of the source space and the fiducials. Return the limits, (3, 2)."""
        parts = [s["rr"] if s["type"] == "surf" else s["rr"][s["vertno"]] for s in scene.grid.src]
        brain = 1e3 * np.vstack(parts)
        radius = 3.0 if scene.grid.kind == "surface" else 0.8e3 * scene.grid.spacing
        draw_cloud(ax, plane.flat(brain), radius, "0.9", alpha=1)
        for name, point in scene.landmarks.items():
            if np.abs(point).argmax() != plane.normal:  # or it would seem to lie in the brain
                x, y = plane.flat(1e3 * point)
                ax.plot(x, y, "^", c=GREY, ms=3)
                ax.text(x, y - 5, name, c=GREY, size=FONT - 2.5, ha="center", va="top")
        shown = np.vstack([brain, *(1e3 * point for point in scene.landmarks.values())])
        half = max(np.ptp(shown, axis=0).max() / 2 + radius + 10, 50)
        return np.add.outer((shown.min(axis=0) + shown.max(axis=0)) / 2, [-half, half])


class GlassView(HeadView):
    """The same on nilearn's outline of the MNI brain."""

    frame = "MNI"

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy, self.affine = anatomy, anatomy.require_mni()

    def _to_mm(self, positions: np.ndarray) -> np.ndarray:
        return apply_trans(self.affine, self.anatomy.to_mri(positions))

    def _draw_brain(self, ax: Axes, plane: Plane, scene: Scene) -> np.ndarray:
        from nilearn.plotting.glass_brain import plot_brain_schematics

        plot_brain_schematics(ax, "xyz"[plane.normal], alpha=0.35)
        for line in ax.patches:
            line.set_linewidth(0.6 * line.get_linewidth())
        return np.array([[-95, 95], [-112, 78], [-85, 105]])


class SliceView:
    """Slices of the subject's T1 through the strongest sources, with the left on the left."""

    panels = "three for one source, and otherwise two for each of the strongest, up to five"

    def __init__(self, anatomy: Anatomy) -> None:
        if anatomy.mri is None:
            raise ValueError(
                "Slices need the subject's mri/T1.mgz. Pass subjects_dir, or use view='head'."
            )
        image = nib.load(anatomy.mri)
        self.anatomy, self.voxels = anatomy, np.asarray(image.dataobj)
        self.to_voxels = np.linalg.inv(image.header.get_vox2ras_tkr())
        some = self.voxels[::4, ::4, ::4]
        self.white = np.percentile(some[some > 0], 99.5)
        places = anatomy.to_mri(anatomy.grid.positions)
        self.middle = (places.min(axis=0) + places.max(axis=0)) / 2

    def layout(self, scene: Scene) -> tuple[int, int, float]:
        """Return the rows and columns of panels, and their height in inches."""
        count = len(self._cuts(scene))
        return (1, count, 7.2 / count + 0.1) if count <= 4 else (2, count // 2, 29 / count)

    def draw(self, axes: list[Axes], scene: Scene) -> list[Mark]:
        """Draw the slices, and return the sources that they show."""
        steps, drawn = np.arange(-100.0, 101.0), []
        for ax, (plane, through, title) in zip(axes, self._cuts(scene), strict=True):
            x, y = plane.flat(self.middle)[:, None] + steps
            points = np.tile(through, (len(y), len(x), 1))
            points[..., plane.across], points[..., plane.up] = np.meshgrid(x, y)
            voxels = apply_trans(self.to_voxels, points.reshape(-1, 3)).T
            image = map_coordinates(self.voxels, voxels, float, order=1).reshape(len(y), len(x))
            extent = (x[0] - 0.5, x[-1] + 0.5, y[0] - 0.5, y[-1] + 0.5)
            drawn += draw_sources(ax, scene, plane, self.anatomy.to_mri, through[plane.normal])
            ax.imshow(image, "gray", vmin=0, vmax=self.white, origin="lower", extent=extent)
            ax.set(xlim=extent[:2], ylim=extent[2:])
            ax.set_axis_off()
            heading(ax, f"{title}MRI {'xyz'[plane.normal]} = {through[plane.normal]:z.0f} mm")
            sides(ax, plane.sides[0], plane.sides[1], "white")
        return drawn

    def _cuts(self, scene: Scene) -> list[tuple[Plane, np.ndarray, str]]:
        marks = ([mark for mark in scene.discs if mark.number] or scene.discs)[:MAX_SLICED]
        to_mri = self.anatomy.to_mri
        places = [(to_mri(m.position), f"{m.number}: " if m.number else "") for m in marks]
        if not places and scene.diffuse:
            places = [(to_mri(scene.grid.positions[scene.diffuse.values.argmax()]), "")]
        places = places or [(self.middle, "")]
        planes = PLANES if len(places) == 1 else (CORONAL, AXIAL)
        if len(places) == 2:  # one row, with each source's slices together
            return [(plane, *place) for place in places for plane in planes]
        return [(plane, *place) for plane in planes for place in places]
