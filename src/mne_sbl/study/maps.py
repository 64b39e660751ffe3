"""Count and sum, at each location of the common subject, what lies within a radius of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import magnitudes
from ..meeg.result.source import Source
from ..meeg.space.grid import Grid
from .morph import places_of
from .sites import MorphedSource, resampled, time_step

#: Neighbourhoods are summed for this many locations at a time, to bound the memory.
_BLOCK = 2048


class GroupMaps:
    """Diffuse activity is added up as it comes, since each subject's is as large as a whole map."""

    def __init__(self, grid: Grid, times: np.ndarray, radius: float) -> None:
        self.grid, self.times, self.radius = grid, times, radius
        self._tree, self._diffuse = KDTree(places_of(grid)), dict[str, np.ndarray]()

    def add(self, fit: InverseFit, source: Source, places: np.ndarray, names: list[str]) -> None:
        """Move each location of a diffuse source, which lie at ``places``, to the nearest here."""
        ends, count = self._tree.query(places)[1], len(places)
        move = sparse.csr_array((np.ones(count), (ends, np.arange(count))), (self._tree.n, count))
        for index, name in enumerate(names):
            sizes = move @ magnitudes(fit, source, index, np.arange(len(fit.times)))
            sizes = resampled(sizes, fit.times, self.times)
            self._diffuse[name] = self._diffuse.get(name, 0.0) + sizes

    def attributes(
        self, sources: Sequence[MorphedSource], conditions: Mapping[str, Sequence[str]]
    ) -> dict[str, Any]:
        """Give a group's maps, from its focal sources and the conditions of all its subjects."""
        grid, times, everywhere = self.grid, self.times, np.arange(len(self.grid))
        rows = [sparse.csr_array(s.weights[None]) @ self._near(s.places) for s in sources]
        shares = sparse.vstack([sparse.csr_array((0, len(grid))), *rows]).T.tocsr()
        owners = np.array([source.subject for source in sources], dtype=object)
        is_near = [shares @ (owners == name).astype(float) > 0 for name in conditions]
        moments, peaks = {}, []
        for name, count in Counter(chain(*conditions.values())).items():
            courses = [source.moments.get(name, np.zeros(len(times))) for source in sources]
            total = shares @ np.reshape(courses, (len(sources), len(times)))
            if name in self._diffuse:
                blocks = np.split(self._tree.data, range(_BLOCK, len(grid), _BLOCK))
                diffuse = np.vstack([self._near(each) @ self._diffuse[name] for each in blocks])
                total += diffuse
                peaks.append(diffuse.max(axis=1, keepdims=True) / count)
            moments[name] = grid.estimate(everywhere, total / count, times[0], time_step(times))
        prevalence = grid.estimate(everywhere, np.mean(is_near, axis=0)[:, None], 0.0, 1.0)
        peak = grid.estimate(everywhere, np.max(peaks, axis=0), 0.0, 1.0) if peaks else None
        maps = {"prevalence": prevalence, "moments": moments, "diffuse": peak}
        return maps | {"grid": grid, "times": times}

    def _near(self, places: np.ndarray) -> sparse.csr_array:
        """Return ones where a location (column) is within the radius of a place (row)."""
        tree = KDTree(places)
        pairs = tree.sparse_distance_matrix(self._tree, self.radius, output_type="ndarray")
        entries = np.ones(len(pairs)), (pairs["i"], pairs["j"])
        return sparse.csr_array(entries, (tree.n, self._tree.n))
