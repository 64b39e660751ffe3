"""What a FreeSurfer subject adds to a source space: MNI coordinates, atlas labels and an MRI."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans, invert_transform
from platformdirs import user_cache_path

from .grid import STANDARD_SUBJECT, Grid, Space

#: Millimetres: more than the cortex is thick, so a source space on any of its layers passes.
SURFACE_TOLERANCE = 5.0
#: Millimetres. A point of a volume takes the name of the nearest grey matter this close to it.
LABEL_REACH = 5.0
_NOT_GREY = ("Unknown", "unknown", "White-Matter", "WM-", "Vent", "CSF", "CC_", "vessel", "plexus")


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A source space and, if there is one, its subject's FreeSurfer folder."""

    grid: Grid
    folder: Path | None

    @classmethod
    def find(cls, grid: Grid, subjects_dir: str | Path | None = None) -> Anatomy:
        """Look for the source space's subject in ``subjects_dir``, or else in MNE's SUBJECTS_DIR.

        A ``subjects_dir`` that is given must hold the subject. The standard head's is in the cache.
        """
        root = subjects_dir or mne.get_config("SUBJECTS_DIR")
        if grid.subject == STANDARD_SUBJECT and not (root and Path(root, grid.subject).is_dir()):
            root, subjects_dir = standard_subjects_dir(), None
        if root is None or grid.subject is None:
            if subjects_dir is not None:
                warnings.warn(
                    "subjects_dir is not used: the forward's source space names no subject.",
                    stacklevel=2,
                )
            return cls(grid, None)
        anatomy = cls(grid, Path(root).expanduser() / grid.subject)
        fault = anatomy._fault()
        if fault and subjects_dir is not None:
            raise ValueError(
                f"{anatomy.folder} {fault}. Pass the subjects_dir that the forward was built "
                "with, or none to use the forward alone."
            )
        return cls(grid, None) if fault else anatomy

    def file(self, *names: str) -> Path | None:
        """Return the first of these files, such as ``"mri/T1.mgz"``, that the subject has."""
        paths = [self.folder / name for name in names] if self.folder else []
        return next((path for path in paths if path.is_file()), None)

    @property
    def mri(self) -> Path | None:
        """The subject's T1 image."""
        return self.file("mri/T1.mgz", "mri/orig.mgz")

    def to_mri(self, positions: np.ndarray) -> np.ndarray:
        """Take head coordinates in metres, (n, 3), to FreeSurfer's surface RAS in mm."""
        return 1e3 * apply_trans(invert_transform(self.grid.mri_head_t), positions)

    @cached_property
    def mri_to_mni(self) -> np.ndarray | None:
        """The affine from surface RAS to MNI305, both in mm, or None if it is not known."""
        if self.folder and self.mri and self.file("mri/transforms/talairach.xfm"):
            affine = mne.read_talxfm(self.folder.name, self.folder.parent, verbose=False)["trans"]
            affine[:3, 3] *= 1e3
            return affine
        return np.eye(4) if self.grid.is_template else None

    def require_mni(self) -> np.ndarray:
        """Return :attr:`mri_to_mni`, or say what it needs."""
        if self.mri_to_mni is None:
            raise ValueError(
                "MNI coordinates need the subject's mri/T1.mgz and mri/transforms/talairach.xfm. "
                "Pass a subjects_dir that has them."
            )
        return self.mri_to_mni

    def to_mni(self, positions: np.ndarray) -> np.ndarray | None:
        """Take head coordinates in metres, (n, 3), to MNI305 in mm, if the anatomy allows."""
        if self.mri_to_mni is None:
            return None
        return apply_trans(self.mri_to_mni, self.to_mri(positions))

    def vertex(self, location: int) -> tuple[Space, int]:
        """Return the source space that holds a location, and its vertex number there."""
        number = int(np.searchsorted(self.grid.offsets, location, "right")) - 1
        space = self.grid.src[number]
        return space, int(space["vertno"][location - self.grid.offsets[number]])

    def label(self, location: int) -> str | None:
        """Name a location in the Desikan-Killiany atlas or the subcortical segmentation."""
        space, vertex = self.vertex(location)
        if space["type"] != "surf":
            name = space.get("seg_name")
            # With single_volume=True, MNE joins the names of all the segments with "+".
            if name and ("+" not in name or name in _segment_numbers()):
                return name
            return self._volume_label(self.grid.positions[location], (name or "").split("+"))
        hemi = hemisphere(space)
        if hemi not in self._parcellations:
            return None
        indices, _, names = self._parcellations[hemi]
        index = indices[vertex]
        return f"{names[index].decode()}-{hemi}" if index >= 0 else None

    @cached_property
    def _parcellations(self) -> dict[str, tuple[np.ndarray, np.ndarray, list[bytes]]]:
        paths = {hemi: self.file(f"label/{hemi}.aparc.annot") for hemi in ("lh", "rh")}
        return {hemi: nib.freesurfer.read_annot(path) for hemi, path in paths.items() if path}

    @cached_property
    def _segmentation(self) -> tuple[np.ndarray, np.ndarray, dict[int, str]] | None:
        path = self.file("mri/aparc+aseg.mgz", "mri/aseg.mgz")
        if path is None:
            return None
        image = nib.load(path)
        names = {
            value: name
            for name, value in _segment_numbers().items()
            if "VentralDC" in name or not any(part in name for part in _NOT_GREY)
        }
        return np.asarray(image.dataobj), np.linalg.inv(image.header.get_vox2ras_tkr()), names

    def _volume_label(self, position: np.ndarray, segments: list[str]) -> str | None:
        """Name the nearest of these segments or, if they are not FreeSurfer's, of the grey ones."""
        if self._segmentation is None:
            return None
        voxels, to_voxels, names = self._segmentation
        if set(segments) <= _segment_numbers().keys():
            names = {_segment_numbers()[name]: name for name in segments}
        steps = np.arange(-LABEL_REACH, LABEL_REACH + 1)
        offsets = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
        distances = np.linalg.norm(offsets, axis=1)
        offsets = offsets[np.argsort(distances, kind="stable")[: np.sum(distances <= LABEL_REACH)]]
        indices = np.rint(apply_trans(to_voxels, self.to_mri(position) + offsets)).astype(int)
        indices = indices[((indices >= 0) & (indices < voxels.shape)).all(axis=1)]
        return next((names[value] for value in voxels[tuple(indices.T)] if value in names), None)

    def _fault(self) -> str | None:
        """Say why this folder is not the source space's subject."""
        if not (self.folder and self.folder.is_dir()):
            return "does not exist"
        for space in self.grid.src:
            if space["type"] == "surf" and (path := self.file(f"surf/{hemisphere(space)}.white")):
                white = nib.freesurfer.read_geometry(path)[0]
                if len(white) != len(space["rr"]):
                    return f"has {len(white)} vertices in {path.name}, not {len(space['rr'])}"
                gap = np.median(np.linalg.norm(white - self.to_mri(space["rr"]), axis=1))
                if gap > SURFACE_TOLERANCE:
                    return f"has its cortex {gap:.0f} mm from the forward's"
        return None


def standard_subjects_dir() -> Path:
    """Return the folder in the cache that holds the subject of ``standard_head``."""
    root = os.environ.get("MNE_SBL_CACHE") or user_cache_path("mne-sbl")
    # Renumber the folder if the head changes.
    return Path(root).expanduser().resolve() / "heads-1" / "subjects"


@cache
def _segment_numbers() -> dict[str, int]:
    return mne.read_freesurfer_lut()[0]


def hemisphere(space: Space) -> str:
    """Return ``"lh"`` or ``"rh"`` for a cortical source space."""
    return "rh" if space["id"] == FIFF.FIFFV_MNE_SURF_RIGHT_HEMI else "lh"
