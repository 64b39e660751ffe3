"""The forward model's gain for the chosen channels and orientations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import mne
import numpy as np
from mne.io.constants import FIFF

from ...core.blas import pivoted_root
from ...core.noise.rank import reflected
from ..inputs.channels import Sensors, find_rows, listing
from ..notes import Notes
from .grid import Grid, Space, has_normals

Loose = float | str | Mapping[str, float]

#: MNE's default prior variance of the two tangential directions, relative to the normal one.
SURFACE_LOOSE = 0.2
#: The brain's background noise is modelled on about this many locations.
BACKGROUND_LOCATIONS = 400
#: Up to this share of the locations, or one, may have a gain that is not finite, as the centre of a
#: sphere can. More than that is a fault of the sensors or of the head model.
MAX_UNDEFINED = 0.01
#: Locations whitened at a time: few enough to stay in the processor's cache.
_CHUNK = 512


@dataclass(frozen=True, eq=False)
class LeadField:
    """A view of a forward model's gain, with no copy of it.

    A location whose gain is NaN or infinite in a channel in use is silent.
    """

    #: Shape (n_locations, n_stored, n_forward_channels), as the forward holds it. ``n_stored`` is 1
    #: if it is fixed, else 3.
    gain: np.ndarray
    #: Shape (n_channels,): the forward's row for each channel in use.
    rows: np.ndarray
    #: Shape (n_locations, n_stored, 3): the direction, in head coordinates, that each stored column
    #: stands for.
    stored_axes: np.ndarray
    #: Shape (n_locations, n_axes, 3): the dipole moment that each column of the model stands for:
    #: two tangents scaled by √loose, unless the orientation is fixed, and then the normal.
    axes: np.ndarray

    @classmethod
    def from_forward(
        cls, forward: mne.Forward, sensors: Sensors, grid: Grid, loose: Loose
    ) -> LeadField:
        """Take the rows of ``sensors`` and the orientations that ``loose`` allows."""
        is_fixed = forward["source_ori"] == FIFF.FIFFV_MNE_FIXED_ORI
        gain = forward["sol"]["data"].T.reshape(len(grid), 1 if is_fixed else 3, -1)
        stored_axes = np.asarray(forward["source_nn"], dtype=float).reshape(len(grid), -1, 3)
        rows = find_rows(sensors.names, forward["sol"]["row_names"])
        return cls(gain, rows, stored_axes, _axes(grid, loose, is_fixed))

    @property
    def n_axes(self) -> int:
        """The model's columns for each location: 1 if the orientation is fixed, else 3."""
        return self.axes.shape[1]

    @cached_property
    def undefined(self) -> np.ndarray:
        """The locations whose gain is not finite. If they are many, the forward is refused."""
        found: list[int] = []
        for start in range(0, len(self.gain), _CHUNK):
            is_finite = np.isfinite(self.gain[start : start + _CHUNK])
            if not is_finite.all():
                found.extend(start + np.flatnonzero(~is_finite[:, :, self.rows].all(axis=(1, 2))))
        if len(found) > min(max(MAX_UNDEFINED * len(self.gain), 1), len(self.gain) - 1):
            raise ValueError(
                f"forward has NaN or infinite values at {len(found)} of its {len(self.gain)} "
                "locations. Check the sensor positions and the head model, and recompute it."
            )
        return np.array(found, dtype=int)

    def note_undefined(self, notes: Notes) -> None:
        """Say which locations are silent because their gain is not finite."""
        if len(self.undefined):
            notes.tell(
                "These locations stay zero, since forward has NaN or infinite values there: "
                f"{listing(map(str, self.undefined))} (indices into forward['source_rr'])."
            )

    def graded(self, whitener: np.ndarray) -> np.ndarray:
        """Rotate a whitener so that the rows which sources reach best come first."""
        gain = whitener.astype(np.float32) @ self.background[:, ::2].astype(np.float32)
        gain /= np.linalg.norm(gain, axis=0) + np.finfo(np.float32).tiny
        return reflected(pivoted_root(gain @ gain.T)[:, : len(gain) // 2], whitener)

    def whiten(self, whitener: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Give the whitened gain, shape (n_locations, n_axes, rank), in float32.

        ``weights`` scale the locations.
        """
        axes = self.axes if weights is None else self.axes * weights[:, None, None]
        mixing = (axes @ self.stored_axes.transpose(0, 2, 1)).astype(np.float32)
        span = self._span
        padded = np.zeros((span.stop - span.start, len(whitener)), dtype=np.float32)
        padded[self.rows - span.start] = whitener.T
        whitened = np.empty((*axes.shape[:2], len(whitener)), dtype=np.float32)
        for start in range(0, len(axes), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            out = whitened[chunk].reshape(-1, len(whitener))
            with np.errstate(invalid="ignore"):
                turned = mixing[chunk] @ np.asarray(self.gain[chunk, :, span], dtype=np.float32)
                np.matmul(turned.reshape(len(out), -1), padded, out=out)
            if not np.isfinite(out[:, 0]).all():
                gain = self.in_use(np.arange(len(axes))[chunk])
                whitened[chunk] = mixing[chunk] @ gain @ whitener.T
        return whitened

    def sample(self, most: int) -> np.ndarray:
        """Give the gain of at most ``most`` evenly spread locations, shape (n_channels, n).

        It has every stored orientation, so that it does not depend on ``loose``.
        """
        chosen = np.unique(np.linspace(0, len(self.gain) - 1, most).astype(int))
        return self.in_use(chosen).reshape(-1, len(self.rows)).T

    def norm(self, whitener: np.ndarray) -> float:
        """Give the whitened gain's rough size, by which it is divided to fit single precision."""
        return float(np.linalg.norm(whitener @ self.sample(20))) or 1.0

    @cached_property
    def background(self) -> np.ndarray:
        """A :meth:`sample` that stands for the whole brain."""
        return self.sample(BACKGROUND_LOCATIONS)

    def topographies(self, locations: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        """Give the field, shape (n_channels, p), of dipole moments, shape (n_active, 3, p).

        It is computed in the precision of the moments.
        """
        fields = np.zeros((self._span.stop - self._span.start, pattern.shape[2]))
        dtype = np.result_type(pattern, np.float32)
        for start in range(0, len(locations), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            stored = self.stored_axes[locations[chunk]].astype(dtype) @ pattern[chunk]
            gain = self._spanned(locations[chunk]).astype(dtype, copy=False)
            with np.errstate(invalid="ignore"):
                fields += gain.reshape(-1, len(fields)).T @ stored.reshape(-1, fields.shape[1])
        return fields[self.rows - self._span.start]

    def in_use(self, locations: np.ndarray) -> np.ndarray:
        """Copy the gain of these locations in the channels in use, with zeros where undefined."""
        gain = self._spanned(locations).take(self.rows - self._span.start, axis=2)
        return gain.astype(float, copy=False)

    @cached_property
    def _span(self) -> slice:
        """The rows in use and those between them, which cost less than gathering the former."""
        return slice(self.rows.min(), self.rows.max() + 1)

    def _spanned(self, locations: np.ndarray) -> np.ndarray:
        gain = self.gain[locations, :, self._span]
        if len(self.undefined):
            gain[np.isin(locations, self.undefined)] = 0
        return gain


def _axes(grid: Grid, loose: Loose, is_fixed: bool) -> np.ndarray:
    """Turn ``loose`` into the moment that each column of the model stands for."""
    values = [_loose_of(space, grid, loose, is_fixed) for space in grid.src]
    if not any(values):
        return grid.normals[:, None, :]
    if is_fixed:
        raise ValueError(
            f"loose={loose!r} needs a forward with free orientations, and this one is fixed. Use "
            "loose=0, or mne.convert_forward_solution(forward, force_fixed=False)."
        )
    axes = frames(grid.normals)
    axes[:, :2] *= np.sqrt(np.repeat(values, np.diff(grid.offsets)))[:, None, None]
    return axes


def frames(normals: np.ndarray) -> np.ndarray:
    """Complete unit vectors, shape (n, 3), to orthonormal rows (n, 3, 3) with them last."""
    normals = np.where(normals.any(axis=1, keepdims=True), normals, [0.0, 0.0, 1.0])
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([first, np.cross(normals, first), normals], axis=1)


def _loose_of(space: Space, grid: Grid, loose: Loose, is_fixed: bool) -> float:
    kind = {"surf": "surface", "vol": "volume"}.get(space["type"], str(space["type"]))
    if isinstance(loose, Mapping):
        if kind not in loose:
            raise ValueError(f"loose has no value for the {kind} source space: add {kind!r}.")
        loose = loose[kind]
    if isinstance(loose, str) and loose == "auto":
        has_folds = grid.kind == "surface" and not grid.is_template  # the person's own
        return 0.0 if is_fixed else SURFACE_LOOSE if has_folds else 1.0
    if not isinstance(loose, int | float | np.number) or not 0 <= loose <= 1:
        raise ValueError(f"loose must be 'auto', a number from 0 to 1 or a dict, not {loose!r}.")
    if loose < 1 and not is_fixed and not has_normals(space):
        raise ValueError(
            f"loose={loose} asks for a fixed or loose orientation, but a {kind} source space has "
            "no normals. Use loose=1 or, for a mixed one, loose=dict(surface=0.2, volume=1)."
        )
    return float(loose)
