"""The inflated cortex, in lateral and medial views."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_rgb
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from ...meeg.space.anatomy import Anatomy, hemisphere
from ..style import heading, sides
from .diffuse_layer import DIFFUSE_COLORS
from .raster import Raster
from .scene import Mark, Scene

#: Each panel's hemisphere, its title, and whether the eye is on the right (1) or the left (−1).
PANELS = (
    ("lh", "Left lateral", -1),
    ("lh", "Left medial", 1),
    ("rh", "Right medial", -1),
    ("rh", "Right lateral", 1),
)
#: Smoothing steps for each vertex of a mesh: enough to open the sulci and keep the lobes.
SMOOTHING = 1 / 140
#: A mesh with more vertices than this takes too long to inflate here.
MAX_INFLATED = 25_000
#: Pixels over which the edges of a map are softened.
BLUR = 3.0


@dataclass(frozen=True, eq=False)
class Hemisphere:
    """An inflated mesh in mm, and the grid's locations on it."""

    points: np.ndarray
    triangles: np.ndarray
    sulci: np.ndarray  # (n_vertices,), positive in the folds
    locations: np.ndarray  # indices into the grid
    vertices: np.ndarray  # the same locations, as indices into the points

    @classmethod
    def of(cls, anatomy: Anatomy, number: int) -> Hemisphere | None:
        """Read the subject's inflated surface, or else inflate the source space's own mesh."""
        space, offsets = anatomy.grid.src[number], anatomy.grid.offsets
        hemi, locations = hemisphere(space), np.arange(offsets[number], offsets[number + 1])
        inflated = anatomy.file(f"surf/{hemi}.inflated")
        folds = anatomy.file(f"surf/{hemi}.sulc", f"surf/{hemi}.curv")
        if inflated and folds:
            points, triangles = nib.freesurfer.read_geometry(inflated)
            sulci = nib.freesurfer.read_morph_data(folds).astype(float)
            return cls(points, triangles.astype(int), sulci, locations, space["vertno"])
        for mesh in (space["tris"], space["use_tris"]):
            used = np.unique(() if mesh is None else mesh).astype(int)
            if 0 < len(used) <= MAX_INFLATED and np.isin(space["vertno"], used).all():
                triangles, folded = np.searchsorted(used, mesh), anatomy.to_mri(space["rr"][used])
                points, sulci = _inflate(folded, triangles)
                return cls(points, triangles, sulci, locations, used.searchsorted(space["vertno"]))
        return None

    @cached_property
    def owners(self) -> np.ndarray:
        """The location that each vertex belongs to, or −1 for cortex outside the source space."""
        places = self.points[self.vertices]
        if not len(places):
            return np.full(len(self.points), -1)
        tree = KDTree(places)
        step = np.median(tree.query(places, k=[min(6, len(places))])[0])
        nearest = tree.query(self.points, distance_upper_bound=max(1.5 * step, 3.0))[1]
        return np.append(self.locations, -1)[nearest]

    @cached_property
    def normals(self) -> np.ndarray:
        """Outward unit normals, shape (n_vertices, 3)."""
        return _normals(self.points, self.triangles)

    def holds(self, locations: int | np.ndarray) -> bool:
        """Tell whether any of these locations of the grid lies on this hemisphere."""
        first, last = self.locations[[0, -1]] if len(self.locations) else (0, -1)
        return bool(np.any((first <= locations) & (locations <= last)))


class Side:
    """One hemisphere seen from the left or the right, rendered once for any number of scenes."""

    def __init__(self, mesh: Hemisphere, eye: int) -> None:
        self.mesh, turn = mesh, np.array([[0, eye, 0], [0, 0, 1], [eye, 0, 0]])
        self.points = mesh.points @ turn.T
        self.raster = Raster.of(self.points, mesh.triangles)
        facing = np.clip(mesh.normals @ turn.T @ [-0.2, 0.3, 0.93], 0, 1)
        columns = [np.ones(len(facing)), 0.62 + 0.38 * facing, mesh.sulci, self.points[:, 2]]
        layers = self.raster.paint(np.column_stack(columns)).transpose(2, 0, 1)
        self.covered, self.light, sulci, self.depth = layers
        self.grey = 0.86 - 0.085 * np.tanh(3 * sulci / max(mesh.sulci.std(), 1e-9))

    def place(self, location: int) -> np.ndarray:
        """Return a location's coordinates across, up and towards the eye."""
        return self.points[self.mesh.vertices[location - self.mesh.locations[0]]]

    def hidden_by(self, location: int) -> float:
        """Return how many mm of cortex lie between a location and the eye."""
        point = self.place(location)
        pixel = self.raster.pixel(point)
        return float(self.depth[pixel] - point[2]) if self.covered[pixel] else 0.0

    def draw(self, ax: Axes, scene: Scene) -> None:
        """Draw the cortex, with any diffuse map, then extents filled and regions outlined."""
        raster, colors = self.raster, np.repeat(self.grey[..., None], 3, axis=2)
        if scene.diffuse:
            shares = self._blur(scene, np.arange(len(scene.grid)), scene.diffuse.shares)
            layer = DIFFUSE_COLORS(shares / gaussian_filter(self.covered, BLUR).clip(1e-9))
            colors += layer[..., 3:] * (layer[..., :3] - colors)
        for mark in reversed(scene.marks):
            if mark.extent and self.mesh.holds(mark.extent.vertices):
                weights = np.sqrt(mark.extent.weights / mark.extent.weights.max())
                opacity = self._blur(scene, mark.extent.vertices, weights)[..., None]
                opacity *= 0.3 if mark.is_everywhere else 0.8
                colors += opacity * (to_rgb(mark.color) - colors)
            if mark.region is not None and self.mesh.holds(mark.region):
                image = self._blur(scene, mark.region, 1.0)
                if image.max() > 0.5:
                    line: dict[str, Any] = {"colors": [mark.color], "linewidths": 0.9, "zorder": 3}
                    ax.contour(raster.x, raster.y, image, [0.5], **line)
        scene.raise_outlines(ax)
        self._show(ax, colors)

    def draw_map(self, ax: Axes, values: np.ndarray, colormap: Colormap) -> None:
        """Draw the cortex, coloured where a value of the grid, from 0 to 1, is not zero."""
        on_mesh = np.append(values, 0.0)[self.mesh.owners]
        layers = self.raster.paint(np.column_stack([on_mesh, on_mesh > 0]))
        inside, grey = layers[..., 1:], self.grey[..., None]
        colors = colormap(layers[..., 0] / layers[..., 1].clip(1e-9))
        self._show(ax, grey + inside * colors[..., 3:] * (colors[..., :3] - grey))

    def _show(self, ax: Axes, colors: np.ndarray) -> None:
        raster = self.raster
        picture = np.dstack([colors * self.light[..., None], self.covered]).clip(0, 1)
        extent = (raster.x[0], raster.x[-1], raster.y[0], raster.y[-1])
        ax.imshow((255 * picture).astype(np.uint8), origin="lower", extent=extent)
        ax.set(xlim=extent[:2], ylim=(extent[2] - 0.2 * np.ptp(raster.y), extent[3]))

    def _blur(self, scene: Scene, locations: np.ndarray, values: np.ndarray | float) -> np.ndarray:
        """Paint values on these locations, with the edges between them softened."""
        on_grid = np.zeros(len(scene.grid) + 1)  # the last is for vertices with no owner
        on_grid[locations] = values
        image = self.raster.paint(on_grid[self.mesh.owners])
        return gaussian_filter(image, BLUR) if image.any() else image


class CortexView:
    """Four panels: each hemisphere from outside and from the midline."""

    panels = "left lateral, left medial, right medial, right lateral"

    def __init__(self, anatomy: Anatomy) -> None:
        self.meshes = {
            hemisphere(space): Hemisphere.of(anatomy, number)
            for number, space in enumerate(anatomy.grid.src)
            if space["type"] == "surf"
        }
        self.is_possible = bool(self.meshes) and all(self.meshes.values())

    def layout(self, scene: Scene) -> tuple[int, int, float]:
        """Return the rows and columns of panels, and their height in inches."""
        return 1, len(PANELS), 1.5

    @cached_property
    def sides(self) -> dict[tuple[str, int], Side]:
        return {
            (hemi, eye): Side(mesh, eye)
            for hemi, _, eye in PANELS
            if (mesh := self.meshes.get(hemi))
        }

    def draw(self, axes: list[Axes], scene: Scene) -> list[Mark]:
        """Draw each source once, on the side that shows it best. Return those that were drawn."""
        truth, drawn = scene.grid.tree.query(scene.truth)[1], []
        for ax, (hemi, title, eye) in zip(axes, PANELS, strict=True):
            ax.set_axis_off()
            if (side := self.sides.get((hemi, eye))) is None:
                continue
            side.draw(ax, scene)
            marks = [mark for mark in scene.discs if self.shows(hemi, eye, mark.location)]
            points = np.reshape([side.place(mark.location)[:2] for mark in marks], (-1, 2))
            scene.draw_marks(ax, marks, points)
            crosses = [side.place(place)[:2] for place in truth if self.shows(hemi, eye, place)]
            scene.draw_truth(ax, np.array(crosses))
            heading(ax, title)
            sides(ax, *("PA" if eye > 0 else "AP"))
            drawn += marks
        return drawn

    def shows(self, hemi: str, eye: int, location: int) -> bool:
        """Tell whether this is the side from which a location is best seen."""
        side, other = self.sides[hemi, eye], self.sides[hemi, -eye]
        if not side.mesh.holds(location):
            return False
        return (side.hidden_by(location), eye) < (other.hidden_by(location), -eye)


def _inflate(folded: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a mesh, and measure how far each vertex rose, which is its depth in a sulcus."""
    ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    links = sparse.csr_array((np.ones(triangles.size), ends), shape=(len(folded),) * 2)
    average = sparse.diags(1 / links.sum(axis=1)) @ links
    points = folded
    for _ in range(int(SMOOTHING * len(folded)) + 1):
        points = (points + average @ points) / 2
    rise = np.einsum("va,va->v", points - folded, _normals(points, triangles))
    return points, rise - np.median(rise)


def _normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = points[triangles.T]
    faces = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    sums = np.column_stack([np.bincount(triangles.ravel(), axis, len(points)) for axis in faces.T])
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
