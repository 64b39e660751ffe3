"""Where the sources of different subjects lie close together: maps and sites."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..meeg.space.grid import Grid
from .morph import places_of


@dataclass(frozen=True, eq=False)
class MorphedSource:
    """One subject's source on the common subject.

    Attributes
    ----------
    subject : str
    places : ndarray, shape (n_vertices, 3)
        In the common subject's surface RAS, in metres.
    weights : ndarray, shape (n_vertices,)
        The share of the moment at each.
    moments : dict of str to ndarray, shape (n_times,)
        For each of the subject's conditions, the magnitude of the moment in A·m.
    """

    subject: str
    places: np.ndarray
    weights: np.ndarray
    moments: dict[str, np.ndarray]

    @property
    def centre(self) -> np.ndarray:
        """The weighted centre of the places."""
        return self.weights @ self.places


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """A place near which two or more subjects have a source.

    Attributes
    ----------
    position : ndarray, shape (3,)
        The mean of their centres, in the common subject's surface RAS, in metres.
    sources : tuple of MorphedSource
    """

    position: np.ndarray
    sources: tuple[MorphedSource, ...]

    def __repr__(self) -> str:
        x, y, z = 1e3 * self.position
        return f"<Site | ({x:.0f}, {y:.0f}, {z:.0f}) mm, {len(self.subjects)} subjects>"

    @property
    def subjects(self) -> list[str]:
        """Those with a source here."""
        return list(dict.fromkeys(source.subject for source in self.sources))

    def moments(self, condition: str) -> dict[str, np.ndarray]:
        """Give each subject's magnitude of the moment here, shape (n_times,), in A·m."""
        moments: dict[str, np.ndarray] = {}
        for source in self.sources:
            if condition in source.moments:
                moments[source.subject] = moments.get(source.subject, 0) + source.moments[condition]
        return moments


def find_sites(sources: Sequence[MorphedSource], places: np.ndarray, radius: float) -> list[Site]:
    """Take in turn the place with the most subjects within ``radius``. A source joins one site.

    Of places with as many subjects, that nearest to their sources wins. The sources of other
    subjects within twice the radius are the site's fringe: they start no site of their own.
    """
    if not sources:
        return []
    centres = np.array([source.centre for source in sources])
    owners = np.unique([source.subject for source in sources], return_inverse=True)[1]
    places = np.vstack([places, centres])
    pairs = KDTree(places).sparse_distance_matrix(KDTree(centres), radius, output_type="ndarray")
    sites = []
    while len(pairs):
        nearest = np.full((len(places), owners.max() + 1), np.inf)
        np.minimum.at(nearest, (pairs["i"], owners[pairs["j"]]), pairs["v"])
        near = np.isfinite(nearest)
        best = np.lexsort([np.sum(nearest**2, axis=1, where=near), -near.sum(axis=1)])[0]
        if near[best].sum() < 2:
            break
        members = np.sort(pairs["j"][pairs["i"] == best])
        sites.append(Site(centres[members].mean(axis=0), tuple(sources[i] for i in members)))
        spent = np.linalg.norm(centres - sites[-1].position, axis=1) < 2 * radius
        spent &= ~near[best, owners]
        spent[members] = True
        pairs = pairs[~spent[pairs["j"]]]
    return sites


def group_maps(
    sources: Sequence[MorphedSource],
    conditions: Mapping[str, Sequence[str]],
    grid: Grid,
    times: np.ndarray,
    radius: float,
    diffuse: Mapping[str, np.ndarray],
) -> tuple[Any, dict[str, Any], Any]:
    """Return the prevalence, each condition's mean moment, and the peak of its diffuse part.

    ``conditions`` lists those of every subject, also of one with no source. ``diffuse`` has the
    subjects' total diffuse moment near each location, for the conditions that have any.
    """
    tree, everywhere = KDTree(places_of(grid)), np.arange(len(grid))
    rows = [sparse.csr_array((0, len(grid)))]
    for source in sources:
        pairs = KDTree(source.places).sparse_distance_matrix(tree, radius, output_type="ndarray")
        near = np.bincount(pairs["j"], source.weights[pairs["i"]], len(grid))
        rows.append(sparse.csr_array(near[None]))
    shares = sparse.vstack(rows).T.tocsr()  # of each source's moment, near each location
    owners = np.array([source.subject for source in sources], dtype=object)
    prevalence = np.mean([shares @ (owners == name).astype(float) > 0 for name in conditions], 0)
    step = times[1] - times[0] if len(times) > 1 else 1.0
    moments, peaks = {}, []
    for name in dict.fromkeys(name for names in conditions.values() for name in names):
        courses = [source.moments.get(name, np.zeros(len(times))) for source in sources]
        total = shares @ np.reshape(courses, (len(sources), len(times)))
        count = sum(name in names for names in conditions.values())
        if name in diffuse:
            total += diffuse[name]
            peaks.append(diffuse[name].max(axis=1, keepdims=True) / count)
        moments[name] = grid.estimate(everywhere, total / count, times[0], step)
    peak = grid.estimate(everywhere, np.max(peaks, axis=0), 0.0, 1.0) if peaks else None
    return grid.estimate(everywhere, prevalence[:, None], 0.0, 1.0), moments, peak
