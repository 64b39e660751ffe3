"""The subjects' diffuse activity on the common subject."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import magnitudes
from ..meeg.result.source import Source
from ..meeg.space.grid import Grid
from .morph import places_of

#: Neighbourhoods are summed for this many locations at a time, to bound the memory.
_BLOCK = 2048


class DiffuseSum:
    """Adds up the subjects' diffuse moments as they come: each is as large as a whole map."""

    def __init__(self, grid: Grid, times: np.ndarray) -> None:
        self._tree, self._times = KDTree(places_of(grid)), times
        self._totals: dict[str, np.ndarray] = {}

    def add(self, fit: InverseFit, source: Source, places: np.ndarray, names: list[str]) -> None:
        """Move each of the source's locations, which lie at ``places``, to the nearest one here."""
        ends, count = self._tree.query(places)[1], len(places)
        move = sparse.csr_array((np.ones(count), (ends, np.arange(count))), (self._tree.n, count))
        at = np.interp(self._times, fit.times, np.arange(len(fit.times)))
        before, after = np.floor(at).astype(int), np.ceil(at).astype(int)
        for index, name in enumerate(names):
            sizes = move @ magnitudes(fit, source, index, np.arange(len(fit.times)))
            sizes = sizes[:, before] + (at - before) * (sizes[:, after] - sizes[:, before])
            self._totals[name] = self._totals.get(name, 0.0) + sizes

    def within(self, radius: float) -> dict[str, np.ndarray]:
        """Give each condition's total within ``radius`` of each location, at each time."""
        sums = {name: np.empty_like(total) for name, total in self._totals.items()}
        for start in range(0, self._tree.n if sums else 0, _BLOCK):
            block = KDTree(self._tree.data[start : start + _BLOCK])
            pairs = block.sparse_distance_matrix(self._tree, radius, output_type="ndarray")
            entries = np.ones(len(pairs)), (pairs["i"], pairs["j"])
            near = sparse.csr_array(entries, (block.n, self._tree.n))
            for name, total in self._totals.items():
                sums[name][start : start + _BLOCK] = near @ total
        return sums
