"""The places a source can be, and MNE's estimates on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.spatial import KDTree

from ..limits import check_estimate_size

#: One of MNE's source spaces, which holds arrays, numbers and text.
Space: TypeAlias = dict[str, Any]
Estimate: TypeAlias = (
    mne.SourceEstimate
    | mne.VectorSourceEstimate
    | mne.VolSourceEstimate
    | mne.VolVectorSourceEstimate
    | mne.MixedSourceEstimate
    | mne.MixedVectorSourceEstimate
)

#: The subject of ``standard_head`` where MNE's fsaverage is not installed.
STANDARD_SUBJECT = "standard_head"
#: Subjects that are nobody's own head, and whose MRI coordinates are MNI305. The name is saved with
#: a forward and with a fit, so it marks a template for good.
TEMPLATES = ("fsaverage", STANDARD_SUBJECT)

_CLASSES = {
    "surface": (mne.SourceEstimate, mne.VectorSourceEstimate),
    "volume": (mne.VolSourceEstimate, mne.VolVectorSourceEstimate),
    "mixed": (mne.MixedSourceEstimate, mne.MixedVectorSourceEstimate),
}


@dataclass(frozen=True, eq=False)
class Grid:
    """The locations of a forward model, in the order of ``forward["source_rr"]``."""

    #: The forward's source spaces, in head coordinates. Shared with the forward, never changed.
    src: mne.SourceSpaces
    #: Shape (n_locations, 3): head coordinates, in metres.
    positions: np.ndarray
    #: Unit normals as MNE's solvers take them, one a location. They mean nothing in a volume.
    normals: np.ndarray
    #: From MRI (surface RAS) to head coordinates.
    mri_head_t: mne.transforms.Transform

    @classmethod
    def from_forward(cls, forward: mne.Forward) -> Grid:
        """Read the locations of a forward model."""
        if forward["coord_frame"] != FIFF.FIFFV_COORD_HEAD:
            raise ValueError(
                "forward is not in head coordinates. Recompute it with mne.make_forward_solution."
            )
        if forward["source_ori"] == FIFF.FIFFV_MNE_FIXED_ORI:
            normals = forward["source_nn"]
        elif forward["surf_ori"]:
            normals = forward["source_nn"][2::3]
        else:
            normals = np.concatenate([_normals(space) for space in forward["src"]])
        return cls(
            forward["src"],
            np.array(forward["source_rr"], dtype=float),
            np.array(normals, dtype=float),
            forward["mri_head_t"],
        )

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def subject(self) -> str | None:
        """The FreeSurfer subject, if the source space names one."""
        return self.src[0].get("subject_his_id")

    @property
    def is_template(self) -> bool:
        """Whether the head is a template, and not the person's own."""
        return self.subject in TEMPLATES

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each source space starts among the locations, then their number."""
        return np.cumsum([0, *(len(space["vertno"]) for space in self.src)])

    @cached_property
    def on_surface(self) -> np.ndarray:
        """Whether each location lies on a cortical surface."""
        return np.repeat([space["type"] == "surf" for space in self.src], np.diff(self.offsets))

    @property
    def kind(self) -> str:
        """``"surface"``, ``"volume"`` (discrete spaces too) or ``"mixed"``."""
        surfaces = [space["type"] == "surf" for space in self.src]
        return "surface" if all(surfaces) else "mixed" if any(surfaces) else "volume"

    @cached_property
    def tree(self) -> KDTree:
        """The positions, for finding neighbours."""
        return KDTree(self.positions)

    @cached_property
    def spacing(self) -> float:
        """The typical distance between neighbouring locations, in metres."""
        if len(self) == 1:
            return 0.0
        some = self.positions[:: max(len(self) // 200, 1)]
        return float(np.median(self.tree.query(some, k=[min(4, len(self))])[0]))

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean position."""
        return self.positions.mean(axis=0)

    def outward(self, locations: np.ndarray) -> np.ndarray:
        """Give the outward direction: the normal on the cortex, elsewhere away from the centre."""
        radial = self.positions[locations] - self.centre
        return np.where(self.on_surface[locations, None], self.normals[locations], radial)

    def check_pick_ori(self, pick_ori: str | None) -> None:
        """Refuse a ``pick_ori`` that is unknown or that has no meaning on this source space."""
        check_pick_ori(self.src, pick_ori)

    def estimate(
        self,
        locations: np.ndarray,
        values: np.ndarray,
        tmin: float,
        tstep: float,
        *,
        active_only: bool = False,
    ) -> Estimate:
        """Build the MNE estimate that fits this source space.

        Parameters
        ----------
        locations : ndarray of int, shape (n_active,)
            Increasing indices of the locations that have values.
        values : ndarray, shape (n_active, n_times) or (n_active, 3, n_times)
            Scalars, or vectors in head coordinates.
        tmin, tstep : float
            The first sample's time and the sampling interval, in seconds.
        active_only : bool
            Keep only ``locations``. Otherwise all the others are there too, and zero.
        """
        vertices = [np.array(space["vertno"], dtype=int) for space in self.src]
        if active_only:
            parts = np.split(locations, np.searchsorted(locations, self.offsets[1:-1]))
            vertices = [
                numbers[part - start]
                for numbers, part, start in zip(vertices, parts, self.offsets, strict=False)
            ]
            data = values
        else:
            check_estimate_size(len(self) * int(np.prod(values.shape[1:])))
            data = np.zeros((len(self), *values.shape[1:]))
            data[locations] = values
        if self.kind != "volume" and sum(space["type"] == "surf" for space in self.src) == 1:
            is_left = self.src[0]["id"] != FIFF.FIFFV_MNE_SURF_RIGHT_HEMI
            vertices.insert(int(is_left), np.empty(0, dtype=int))  # MNE wants both hemispheres
        return _CLASSES[self.kind][values.ndim - 2](data, vertices, tmin, tstep, self.subject)


def check_pick_ori(src: mne.SourceSpaces, pick_ori: str | None) -> None:
    """Refuse a ``pick_ori`` that is unknown or that has no meaning on these source spaces."""
    if pick_ori not in (None, "normal", "vector"):
        raise ValueError(f"pick_ori must be None, 'normal' or 'vector', not {pick_ori!r}.")
    if pick_ori == "normal" and not all(has_normals(space) for space in src):
        raise ValueError(
            "pick_ori='normal' needs normals, and a volume has none. Use pick_ori='vector'."
        )


def has_normals(space: Space) -> bool:
    """Tell whether a source space has real normals, not the one placeholder that MNE repeats."""
    if space["type"] != "discrete":
        return bool(space["type"] == "surf")
    normals = space["nn"][space["vertno"]]
    return len(normals) == 1 or not np.allclose(normals, normals[:1])


def _normals(space: Space) -> np.ndarray:
    """Average the normals over each location's patch of cortex, where patches are known."""
    normals = space["nn"]
    if space["type"] == "surf" and space.get("nearest") is not None:
        normals = np.column_stack(
            [np.bincount(space["nearest"], axis, len(normals)) for axis in normals.T]
        )
    normals = normals[space["vertno"]]
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
