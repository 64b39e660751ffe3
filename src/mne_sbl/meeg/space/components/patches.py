"""Discs along the cortex and balls in a volume, at several radii."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..grid import Grid
from .candidates import Candidates
from .context import Context
from .kinds import Kind

#: The radii of patches, in metres. They cover about 3.5, 7 and 15 cm² of cortex. A smaller patch
#: cannot be told from a dipole that lies between the points of the grid.
RADII = (0.011, 0.016, 0.023)
#: A larger radius covers a lobe, and was probably meant in millimetres.
MAX_RADIUS = 0.05
#: Patches are centred about this share of their radius apart, or on every location.
CENTRE_SPACING = 0.2
#: Balls need fewer centres than discs, since their fields do not turn with the folds.
BALL_SPACING = 0.7


@dataclass(frozen=True)
class Patches(Kind):
    """Coherent discs along the cortex, or balls in a volume. ``"patches"`` is dipoles and these.

    Parameters
    ----------
    radii : sequence of float
        In metres.

    Examples
    --------
    >>> patches = mne_sbl.Patches(radii=[0.015, 0.025])
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=patches)
    >>> fit.sources[0].area > 1  # cm²
    True
    """

    radii: Sequence[float] = RADII

    def __post_init__(self) -> None:
        radii = np.asarray(self.radii, dtype=float)
        if radii.ndim != 1 or not radii.size or not np.all((radii > 0) & (radii <= MAX_RADIUS)):
            raise ValueError(
                f"radii must be lengths in metres, up to {MAX_RADIUS}, not {self.radii!r}."
            )

    def build(self, context: Context) -> list[Candidates]:
        radii = sorted(self.radii)
        return [*_discs(context, radii), *_balls(context, radii)]


def _discs(context: Context, radii: Sequence[float]) -> list[Candidates]:
    """A location at a disc's rim counts by the share of its cortex that is inside."""
    grid = context.grid
    if not context.sheets or not grid.spacing:
        return []
    cortex, limits, chosen = np.flatnonzero(grid.on_surface), np.full(len(grid), radii[0]), []
    for radius in radii:  # the centres of each radius are among those of the one before
        cortex = _thinned(grid, cortex, CENTRE_SPACING * radius)
        limits[cortex] = radius
        chosen.append(cortex)
    limits += grid.spacing / 2
    found = []
    for start, sheet in context.sheets.items():
        centre, member, distance = sheet.distances(limits[start : start + len(sheet.areas)])
        found.append((centre + start, member + start, (distance + 1e-9).astype(np.float32)))
    centre, member, distance = map(np.concatenate, zip(*found, strict=True))
    distances = sparse.csr_array(
        (distance, (centre.astype(np.int32), member.astype(np.int32))), (len(grid),) * 2
    )

    def within(rows: sparse.csr_array, radius: float) -> sparse.csr_array:
        share = np.clip((radius - rows.data) / grid.spacing + 0.5, 0, 1)
        inside = sparse.csr_array((share, rows.indices, rows.indptr), rows.shape, copy=True)
        inside.eliminate_zeros()
        return inside

    sets = [
        _extended(centres, within(distances[centres], radius))
        for centres, radius in zip(chosen, radii, strict=True)
    ]
    return _joined(context, sets, within(distances, min(radii[0], 1.5 * grid.spacing)))


def _balls(context: Context, radii: Sequence[float]) -> list[Candidates]:
    """A ball stays within one source space."""
    grid, sets = context.grid, []
    for space, start, stop in zip(grid.src, grid.offsets, grid.offsets[1:], strict=False):
        if space["type"] == "surf" or start == stop:
            continue
        tree = KDTree(grid.positions[start:stop])
        for radius in radii:
            centres = _thinned(grid, np.arange(start, stop), BALL_SPACING * radius)
            pairs = KDTree(grid.positions[centres]).sparse_distance_matrix(
                tree, radius, output_type="ndarray"
            )
            layout = (np.ones(len(pairs)), (pairs["i"], pairs["j"] + start))
            sets.append(_extended(centres, sparse.csr_array(layout, (len(centres), len(grid)))))
    return _joined(context, sets, None)


def _extended(centres: np.ndarray, inside: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """Leave out the patches that are little more than their centre: those are dipoles."""
    kept = np.flatnonzero(inside.sum(axis=1) > 1.5)
    return centres[kept], inside[kept]


def _joined(
    context: Context,
    sets: list[tuple[np.ndarray, sparse.csr_array]],
    cores: sparse.csr_array | None,
) -> list[Candidates]:
    if not sum(len(centres) for centres, _ in sets):
        return []
    centres = np.concatenate([centres for centres, _ in sets])
    inside = sparse.csr_array(sparse.vstack([inside for _, inside in sets], "csr"))
    core = None if cores is None else cores[centres]
    return [context.coherent("patch", inside, core, centres=centres)]


def _thinned(grid: Grid, locations: np.ndarray, spacing: float) -> np.ndarray:
    """Return one of the locations from each cube of side ``spacing``."""
    cubes = np.floor(grid.positions[locations] / spacing) @ [1, 1e4, 1e8]
    return locations[np.sort(np.unique(cubes, return_index=True)[1])]
