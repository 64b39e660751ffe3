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

#: The radii of patches, in metres. Each doubles the area, from about 2 to 30 cm². A smaller patch
#: cannot be told from a dipole that lies between the points of the grid.
RADII = (0.008, 0.0113, 0.016, 0.0226, 0.032)
#: A larger radius covers a lobe, and was probably meant in millimetres.
MAX_RADIUS = 0.05
#: Patches are centred about this share of their radius apart, or on every location.
CENTRE_SPACING = 0.2
#: A disc may also carry a current along the cortex, within this many steps of the grid.
CORE = 1.5
#: Balls need fewer centres than discs, since their fields do not turn with the folds.
BALL_SPACING = 0.7


@dataclass(frozen=True)
class Patches(Kind):
    """Coherent discs along the cortex, or balls in a volume. ``"patches"`` is dipoles and these.

    A disc's current is greatest at its centre. Its radius is that of the even disc that is as
    spread out, and it reaches about 1.4 times as far.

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
    """The current density falls as (1 − d²/rim²)², which is as spread out as an even disc."""
    grid = context.grid
    radii = [radius for radius in radii if radius > grid.spacing / 2]  # the others are dipoles
    if not context.sheets or not grid.spacing or not radii:
        return []
    # Each location stands for a cell of cortex, whose own spread adds to the patch's.
    rims = [np.sqrt(2 * radius**2 + 2 / 3 * grid.spacing**2) for radius in radii]
    cortex, limits, chosen = np.flatnonzero(grid.on_surface), np.full(len(grid), rims[0]), []
    for radius, rim in zip(radii, rims, strict=True):  # centres are among those of the size before
        cortex = _thinned(grid, cortex, CENTRE_SPACING * radius)
        limits[cortex] = rim
        chosen.append(cortex)
    found = []
    for start, sheet in context.sheets.items():
        centre, member, distance = sheet.distances(limits[start : start + len(sheet.areas)])
        found.append((centre + start, member + start, (distance + 1e-9).astype(np.float32)))
    centre, member, distance = map(np.concatenate, zip(*found, strict=True))
    distances = sparse.csr_array(
        (distance, (centre.astype(np.int32), member.astype(np.int32))), (len(grid),) * 2
    )

    def within(rows: sparse.csr_array, rim: float) -> sparse.csr_array:
        share = np.maximum(1 - (rows.data / np.float32(rim)) ** 2, 0) ** 2
        inside = sparse.csr_array((share, rows.indices, rows.indptr), rows.shape, copy=True)
        inside.eliminate_zeros()
        return inside

    sets = [
        _extended(centres, within(distances[centres], rim))
        for centres, rim in zip(chosen, rims, strict=True)
    ]
    spans = np.repeat(_spans(np.array(radii)), [len(centres) for centres, _ in sets], axis=0)
    return _joined(context, sets, within(distances, min(rims[0], CORE * grid.spacing)), spans)


def _spans(radii: np.ndarray) -> np.ndarray:
    """Let each size stand for the areas halfway to its neighbours, relative to its own.

    The first and the last reach as far as the default sizes do: leaving out a size does not show
    that the source lacks it.
    """
    half = np.sqrt(RADII[1] / RADII[0])
    ends = min(radii[0], RADII[0]) / half, max(radii[-1], RADII[-1]) * half
    edges = np.array([ends[0], *np.sqrt(radii[1:] * radii[:-1]), ends[1]])
    return np.asarray((np.column_stack([edges[:-1], edges[1:]]) / radii[:, None]) ** 2)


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
    return _joined(context, sets)


def _extended(centres: np.ndarray, inside: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """Leave out the patches that are little more than their centre: those are dipoles."""
    kept = np.flatnonzero(inside.sum(axis=1) > 1.5)
    return centres[kept], inside[kept]


def _joined(
    context: Context,
    sets: list[tuple[np.ndarray, sparse.csr_array]],
    cores: sparse.csr_array | None = None,
    spans: np.ndarray | None = None,
) -> list[Candidates]:
    if not sum(len(centres) for centres, _ in sets):
        return []
    centres = np.concatenate([centres for centres, _ in sets])
    inside = sparse.csr_array(sparse.vstack([inside for _, inside in sets], "csr"))
    core = None if cores is None else cores[centres]
    return [context.coherent("patch", inside, core, centres=centres, spans=spans)]


def _thinned(grid: Grid, locations: np.ndarray, spacing: float) -> np.ndarray:
    """Return one of the locations from each cube of side ``spacing``."""
    cubes = np.floor(grid.positions[locations] / spacing) @ [1, 1e4, 1e8]
    return locations[np.sort(np.unique(cubes, return_index=True)[1])]
