"""Render a triangle mesh with a depth buffer, in NumPy.

Matplotlib draws a subject's 300,000 triangles one by one, in several seconds a view.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

#: Pixels across a view: 300 dots an inch at a quarter of the page's width.
PIXELS = 540


@dataclass(frozen=True, eq=False)
class Raster:
    """A mesh seen along its third coordinate, from the positive side."""

    mix: sparse.csr_array  # (n_pixels, n_vertices): interpolates values on the vertices
    x: np.ndarray  # the pixels' coordinates, in the mesh's units
    y: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, triangles: np.ndarray) -> Raster:
        """Find which triangle each pixel shows. Triangles are anticlockwise seen from outside."""
        step = np.ptp(points[:, 0]) / PIXELS
        origin = points[:, :2].min(axis=0) - 3 * step
        flat = (points[:, :2] - origin) / step
        width, height = np.ceil(flat.max(axis=0)).astype(int) + 3
        a, b, c = flat[triangles.T]
        area = _cross(b - a, c - a)
        low = np.ceil(np.minimum(np.minimum(a, b), c)).astype(int)
        size = np.floor(np.maximum(np.maximum(a, b), c)).astype(int) - low + 1
        counts = np.where(area > 0, size.prod(axis=1), 0)

        # One candidate for each pixel in the bounding box of each triangle that faces the eye.
        face = np.repeat(np.arange(len(triangles)), counts)
        serial = np.arange(len(face)) - (np.cumsum(counts) - counts)[face]
        pixel = low[face] + np.column_stack(np.divmod(serial, size[face, 1]))
        offset = pixel - a[face]
        second = _cross(offset, (c - a)[face]) / area[face]
        third = _cross((b - a)[face], offset) / area[face]
        weights = np.column_stack([1 - second - third, second, third])
        inside = np.flatnonzero((second >= -1e-9) & (third >= -1e-9) & (weights[:, 0] >= -1e-9))
        weights, corners = weights[inside], triangles[face[inside]]
        index = pixel[inside, 1] * width + pixel[inside, 0]

        depth = np.einsum("pk,pk->p", weights, points[corners, 2])
        nearest = np.full(height * width, -np.inf)
        np.maximum.at(nearest, index, depth)
        owner = np.full(height * width, -1)
        in_front = np.flatnonzero(depth == nearest[index])
        owner[index[in_front]] = in_front
        shown, starts = owner[owner >= 0], 3 * np.concatenate([[0], np.cumsum(owner >= 0)])
        mix = sparse.csr_array(
            (weights[shown].ravel(), corners[shown].ravel(), starts), (len(owner), len(points))
        )
        return cls(mix, origin[0] + step * np.arange(width), origin[1] + step * np.arange(height))

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Turn values on the vertices into an image whose first row is the lowest."""
        return (self.mix @ values).reshape(len(self.y), len(self.x), *values.shape[1:])

    def pixel(self, point: np.ndarray) -> tuple[int, int]:
        """Return the row and column nearest a point."""
        return int(np.abs(self.y - point[1]).argmin()), int(np.abs(self.x - point[0]).argmin())


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]
