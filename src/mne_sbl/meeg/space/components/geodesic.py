"""Distances along the cortex between the locations of a source space, and their areas."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ..grid import Space

#: Distances are found for the centres in one cube of this side, in metres, at a time, so that time
#: and memory grow only with the number of locations.
_CUBE = 0.04


@dataclass(frozen=True, eq=False)
class Sheet:
    """The locations of one hemisphere as a graph, each joined to those whose cortex it borders.

    Attributes
    ----------
    positions : ndarray, shape (n, 3)
    areas : ndarray, shape (n,)
        The cortex nearest to each location, in m².
    normals : ndarray, shape (n, 3)
        The mean normal of that cortex. It is shorter than 1 where the cortex bends.
    edges : sparse array, shape (n, n)
        Straight-line lengths. They cut the folds short by about as much as paths through the
        graph zigzag.
    """

    positions: np.ndarray
    areas: np.ndarray
    normals: np.ndarray
    edges: sparse.csr_array

    @classmethod
    def of(cls, space: Space, spacing: float) -> Sheet:
        """Read a surface source space whose locations are about ``spacing`` apart."""
        points, triangles, used = space["rr"], space["tris"], space["vertno"]
        if triangles is None or not len(triangles):
            raise ValueError(
                "Patches and labels need the cortex's triangles, and this forward has none. "
                "Compute it from mne.setup_source_space."
            )
        tails, heads = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
        sides = points[heads] - points[tails]
        mesh = _graph(np.linalg.norm(sides, axis=1), tails, heads, len(points))
        # The limit keeps cortex whose locations the forward dropped from going to their neighbours.
        nearest = dijkstra(
            mesh, False, used, return_predecessors=True, limit=2 * spacing, min_only=True
        )[2]
        owner = np.where(nearest < 0, -1, np.searchsorted(used, nearest))
        thirds = np.repeat(np.linalg.norm(np.cross(sides[0::3], sides[1::3]), axis=1) / 6, 3)
        owned = np.flatnonzero(owner >= 0)
        amounts = np.bincount(tails, thirds, len(points))[owned] + 1e-15
        cells = sparse.csr_array((amounts, (owner[owned], owned)), (len(used), len(points)))
        areas = cells.sum(axis=1)
        normals = cells @ space["nn"] / areas[:, None]
        tails, heads = owner[tails], owner[heads]
        borders = (tails >= 0) & (heads >= 0) & (tails != heads)
        tails, heads = np.divmod(np.unique(tails[borders] * len(used) + heads[borders]), len(used))
        lengths = np.linalg.norm(points[used[tails]] - points[used[heads]], axis=1)
        return cls(points[used], areas, normals, _graph(lengths, tails, heads, len(used)))

    def distances(self, limits: float | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (centre, member, distance) for all members within each centre's limit.

        The limits should take only a few values.
        """
        limits = np.broadcast_to(limits, len(self.positions))
        cubes = np.floor(self.positions / _CUBE) @ [1, 1e3, 1e6]
        found = []
        for cube in np.unique(cubes):
            inside = np.flatnonzero(cubes == cube)
            low, high = self.positions[inside].min(axis=0), self.positions[inside].max(axis=0)
            gaps = self.positions - self.positions.clip(low, high)
            near = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) <= limits[inside].max() ** 2)
            edges = self.edges[near][:, near]
            for limit in np.unique(limits[inside]):
                centres = inside[limits[inside] == limit]
                local = dijkstra(edges, indices=np.searchsorted(near, centres), limit=limit).ravel()
                reached = np.flatnonzero(local <= limit)
                rows, columns = np.divmod(reached.astype(np.int32), len(near))
                found.append((centres[rows], near[columns], local[reached]))
        centre, member, distance = map(np.concatenate, zip(*found, strict=True))
        return centre, member, distance


def _graph(lengths: np.ndarray, tails: np.ndarray, heads: np.ndarray, n: int) -> sparse.csr_array:
    return sparse.csr_array((lengths, (tails.astype(np.int32), heads.astype(np.int32))), (n, n))
