"""Carry each subject's sources to one common subject, point by point.

MNE's morphs smooth an estimate, which changes a sparse one's total moment and extent. Here each
active location moves to one place, and keeps its moment.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from mne.transforms import apply_trans
from scipy.spatial import KDTree

from ..meeg.space.anatomy import Anatomy, hemisphere
from ..meeg.space.grid import Grid
from ..meeg.verbosity import log_level

#: The cortical grid of a group map: 20,484 locations, as in MNE's morphs.
CORTICAL_SPACING = "ico5"
#: Millimetres between the points of a group map in a volume.
VOLUME_SPACING = 5.0
#: Centre and radius, in metres, of a ball that holds a whole brain in MNI coordinates.
MNI_BRAIN = (0.0, -0.018, 0.005), 0.1
#: Metres beyond the white matter that hold the grey matter, and that hold the cerebellum too.
CORTEX_MARGIN, BRAIN_MARGIN = 0.01, 0.025
#: Metres: half the width of FreeSurfer's images.
FIELD_OF_VIEW = 0.128


class CommonSubject:
    """The FreeSurfer subject on which others are compared. Places are in its surface RAS, in m.

    A ``name`` of None stands for source spaces that name none.
    """

    def __init__(self, name: str | None, subjects_dir: str | Path | None) -> None:
        root = subjects_dir or mne.get_config("SUBJECTS_DIR")
        self.name, self.root = name, root and Path(root).expanduser()

    def places(self, grid: Grid, locations: np.ndarray) -> np.ndarray:
        """Map locations by the spherical registration on the cortex, and through MNI elsewhere."""
        places = places_of(grid)[locations]
        if grid.subject == self.name:
            return places
        spaces = np.searchsorted(grid.offsets, locations, "right") - 1
        for number in np.unique(spaces):
            space, here = grid.src[number], spaces == number
            if space["type"] == "surf":
                sphere = self._surface(grid.subject, hemisphere(space), "sphere.reg")
                vertices = space["vertno"][locations[here] - grid.offsets[number]]
                tree, white = self._cortex[hemisphere(space)]
                places[here] = white[tree.query(_unit(sphere[vertices]))[1]] / 1e3
            else:
                to_common = np.linalg.solve(self._to_mni(self.name), self._to_mni(grid.subject))
                places[here] = apply_trans(to_common, places[here])
        return places

    def grid(self, kinds: set[str]) -> Grid:
        """Build a cortical grid for source spaces that all are, and otherwise a volume."""
        with log_level("error"):
            if kinds == {"surface"}:
                self._file(self.name, "surf/lh.white")
                src = mne.setup_source_space(
                    self.name, CORTICAL_SPACING, subjects_dir=self.root, add_dist=False
                )
            else:
                mri = self._file(self.name, "mri/T1.mgz")
                options = {"subjects_dir": self.root, "add_interpolator": False}
                src = mne.setup_volume_source_space(
                    self.name, VOLUME_SPACING, mri, self.ball(), **options
                )
        return grid_of(src)

    def ball(self) -> tuple[float, ...]:
        """Give the centre and radius of a ball that holds this brain, wherever the MRI has it."""
        cortex = None
        with suppress(FileNotFoundError):
            cortex = np.vstack([self._surface(self.name, h, "white") for h in ("lh", "rh")]) / 1e3
        try:
            from_mni = np.linalg.inv(self._to_mni(self.name))
        except FileNotFoundError:
            if cortex is None:
                return 0.0, 0.0, 0.0, FIELD_OF_VIEW
            centre = (cortex.min(axis=0) + cortex.max(axis=0)) / 2
            radius, margin = 0.0, BRAIN_MARGIN
        else:
            centre, margin = apply_trans(from_mni, MNI_BRAIN[0]), CORTEX_MARGIN
            radius = MNI_BRAIN[1] * float(np.linalg.norm(from_mni[:3, :3], 2))
        if cortex is not None:
            radius = max(radius, np.linalg.norm(cortex - centre, axis=1).max() + margin)
        return *centre.tolist(), float(radius)

    def nearest_vertices(
        self, subject: str | None, hemi: str, vertices: np.ndarray, among: np.ndarray
    ) -> np.ndarray:
        """Find a subject's vertices ``among`` the common one's, by the spherical registration."""
        theirs, ours = (self._surface(name, hemi, "sphere.reg") for name in (subject, self.name))
        return KDTree(_unit(ours[among])).query(_unit(theirs[vertices]))[1]

    @cached_property
    def _cortex(self) -> dict[str, tuple[KDTree, np.ndarray]]:
        return {
            hemi: (
                KDTree(_unit(self._surface(self.name, hemi, "sphere.reg"))),
                self._surface(self.name, hemi, "white"),
            )
            for hemi in ("lh", "rh")
        }

    def _surface(self, subject: str | None, hemi: str, name: str) -> np.ndarray:
        return nib.freesurfer.read_geometry(self._file(subject, f"surf/{hemi}.{name}"))[0]

    def _to_mni(self, subject: str | None) -> np.ndarray:
        self._file(subject, "mri/transforms/talairach.xfm")
        return mne.read_talxfm(subject, self.root, verbose="error")["trans"]

    def _file(self, subject: str | None, name: str) -> Path:
        path = Path(self.root or "SUBJECTS_DIR", subject or "", name)
        if not (self.root and path.is_file()):
            raise FileNotFoundError(
                f"Morphing to {self.name} needs {path}. Pass a subjects_dir (--subjects-dir) that "
                "holds every subject and the common one or, for a group, morph=False (--no-morph)."
            )
        return path


def grid_of(src: mne.SourceSpaces) -> Grid:
    """Make a grid of source spaces that belong to no forward model."""
    positions, normals = (
        np.concatenate([space[key][space["vertno"]] for space in src]) for key in ("rr", "nn")
    )
    return Grid(src, positions, normals, mne.transforms.Transform("mri", "head"))


def places_of(grid: Grid) -> np.ndarray:
    """Return a grid's positions in its own subject's surface RAS, in metres."""
    return Anatomy(grid, None).to_mri(grid.positions) / 1e3


def _unit(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True)
