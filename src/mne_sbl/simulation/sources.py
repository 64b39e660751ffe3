"""Where simulated sources lie, which way they point, how far they spread and when they fire."""

from dataclasses import dataclass

import mne
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from ..meeg.space.grid import Estimate, Grid

#: Random sources avoid the locations that the sensors barely see.
VISIBLE_FRACTION = 0.7
#: Metres between random sources: closer ones are one source to most sensor arrays.
SEPARATION = 0.03
#: Seconds: the peak and the Gaussian width of a late sensory response. The draws overlap.
LATENCY = (0.09, 0.17)
WIDTH = (0.015, 0.03)
#: Hz. A slow carrier makes a waveform one- or two-phased.
CARRIER = (0.0, 8.0)
#: Seconds by which those waveforms have died away. Shorter epochs get them compressed.
DURATION = 0.25


@dataclass(frozen=True)
class Footprint:
    """One source's locations (k,), their shares of its moment (k,), directions (k, 3) and m²."""

    members: np.ndarray
    weights: np.ndarray
    directions: np.ndarray
    area: float


class SourceGrid:
    """A forward model seen as locations with directions, in head coordinates.

    ``rows`` picks the channels, and ``noise_std`` puts them on one scale.
    """

    def __init__(self, forward: mne.Forward, rows: np.ndarray, noise_std: np.ndarray) -> None:
        self.grid = grid = Grid.from_forward(forward)
        self.positions, self._normals = grid.positions, grid.normals
        self._rows, self._noise_std = rows, noise_std
        self._gain = forward["sol"]["data"].reshape(forward["nchan"], len(grid), -1)
        self._axes = forward["source_nn"].reshape(len(grid), -1, 3)
        self.fixed = self._axes.shape[1] == 1
        self.has_cortex = grid.on_surface.any()
        self._oriented = grid.on_surface | self.fixed

    def field(self, source: Footprint) -> np.ndarray:
        """Return what the channels measure from 1 A·m spread over the footprint."""
        moments = source.weights[:, None] * source.directions
        local = np.einsum("lak,lk->la", self._axes[source.members], moments)
        return np.einsum("cla,la->c", self._gain[:, source.members][self._rows], local)

    def estimate(
        self, sources: list[Footprint], time_courses: np.ndarray, tmin: float, sfreq: float
    ) -> Estimate:
        """Return the sources' moments on the whole source space, signed along their directions."""
        data = np.zeros((len(self.grid), time_courses.shape[1]))
        for source, time_course in zip(sources, time_courses, strict=True):
            data[source.members] += np.outer(source.weights, time_course)
        active = np.flatnonzero(data.any(axis=1))
        return self.grid.estimate(active, data[active], tmin, 1 / sfreq)

    def visible(self) -> np.ndarray:
        """Return the locations whose fields are largest against each channel's noise."""
        gain = self._gain[self._rows] / self._noise_std[:, None, None]
        local = np.einsum("lak,lk->la", self._axes, self._normals)
        along_normal = np.square(np.einsum("cla,la->cl", gain, local)).sum(axis=0)
        power = np.where(self._oriented, along_normal, np.einsum("cla,cla->l", gain, gain) / 3)
        return np.flatnonzero(power >= np.quantile(power, 1 - VISIBLE_FRACTION))

    def draw(self, count: int, candidates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw well separated locations among the candidates."""
        chosen: list[int] = []
        for _ in range(count):
            if not len(candidates):
                raise ValueError(
                    f"Only {len(chosen)} of {count} sources fit {1e3 * SEPARATION:.0f} mm apart. "
                    "Ask for fewer, or give their locations."
                )
            chosen.append(rng.choice(candidates))
            gaps = np.linalg.norm(self.positions[candidates] - self.positions[chosen[-1]], axis=1)
            candidates = candidates[gaps >= SEPARATION]
        return np.array(chosen, dtype=int)

    def direction(self, location: int, rng: np.random.Generator) -> np.ndarray:
        """Return the normal or, in a volume, a random direction that the sensors can see."""
        if self._oriented[location]:
            return self._normals[location]
        block = self._gain[self._rows, location] / self._noise_std[:, None]
        strongest = np.linalg.eigh(block.T @ block)[1][:, 1:]  # the third is silent in MEG
        direction = strongest @ rng.standard_normal(2) @ self._axes[location]
        return direction / np.linalg.norm(direction)

    def footprint(self, centre: int, direction: np.ndarray, radius: float) -> Footprint:
        """Return a dipole, a geodesic patch along the normals, or a ball in a volume."""
        if radius == 0:
            return Footprint(np.array([centre]), np.ones(1), direction[None], 0.0)
        index = np.searchsorted(self.grid.offsets, centre, side="right") - 1
        space, start = self.grid.src[index], self.grid.offsets[index]
        if space["type"] != "surf":
            gaps = np.linalg.norm(space["rr"][space["vertno"]] - self.positions[centre], axis=1)
            members = start + np.flatnonzero(gaps <= radius)
            weights = np.full(len(members), 1 / len(members))
            along = self._normals[members] if self.fixed else np.tile(direction, (len(members), 1))
            return Footprint(members, weights, along, np.nan)
        inside, areas = _cortical_patch(space, space["vertno"][centre - start], radius)
        return Footprint(
            start + inside, areas / areas.sum(), self._normals[start + inside], float(areas.sum())
        )


def _cortical_patch(space: dict, vertex: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a hemisphere's sources within ``radius`` along the mesh, and the m² each covers.

    This walks the full mesh, and the solver a graph of the locations. They share no code, so that
    a fault in the solver's extents cannot hide in the truth.
    """
    points, triangles = space["rr"], space["tris"]
    if triangles is None or not len(triangles):
        raise ValueError("Patches need the cortex's triangles. Use an unrestricted forward.")
    near = np.linalg.norm(points - points[vertex], axis=1) <= radius
    triangles = triangles[near[triangles].any(axis=1)]
    tails, heads = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    edges = points[heads] - points[tails]
    graph = coo_array(
        (np.linalg.norm(edges, axis=1), (tails.astype(np.int32), heads.astype(np.int32))),
        shape=(len(points),) * 2,
    )
    covered = np.isfinite(dijkstra(graph.tocsr(), directed=False, indices=vertex, limit=radius))
    triangle_areas = np.linalg.norm(np.cross(edges[0::3], edges[1::3]), axis=1) / 2
    vertex_areas = np.bincount(tails, np.repeat(triangle_areas / 3, 3), len(points))
    inside = np.flatnonzero(covered[space["vertno"]])
    _, owner = KDTree(points[space["vertno"][inside]]).query(points[covered])
    return inside, np.bincount(owner, vertex_areas[covered], len(inside))


def random_waveforms(count: int, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw overlapping deflections, (count, n_times), that are zero until time zero."""
    onset = max(times[0], 0.0)
    if not count:
        return np.zeros((0, len(times)))
    if times[-1] <= onset:
        raise ValueError("The response follows time zero. Raise tmax, or give the waveforms.")
    elapsed = (times - onset) * max(1.0, DURATION / (times[-1] - onset))
    latency, width, carrier, phase = (
        rng.uniform(low, high, (count, 1))
        for low, high in (LATENCY, WIDTH, CARRIER, (0.0, 2 * np.pi))
    )
    lag = elapsed - latency
    envelope = np.exp(-0.5 * (lag / width) ** 2) * (elapsed > 0)
    return envelope * np.cos(2 * np.pi * carrier * lag + phase)
