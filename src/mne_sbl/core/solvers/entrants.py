"""Which of the components that violate stationarity join the working set."""

import numpy as np
from scipy.linalg import blas

from ..blas import column_power, matmul
from ..single import SingleColumns

#: A round admits this share of the number active, so that rounds grow as its logarithm.
GROWTH = 0.5
#: And at least this many: smaller Newton steps cost no less.
MIN_PLACES = 12
#: The share of the number active that may join without being violators yet.
RESERVE = 0.3
#: Candidates ranked for each place in the working set. Most are near-copies of a better one.
CANDIDATES_PER_PLACE = 16
#: A candidate waits for a later round if its cosine with a better one is above this.
NEAR_COPY = 0.8

TINY = np.finfo(np.float32).tiny


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the ``count`` largest values, or of all, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]


def choose_entrants(
    columns: SingleColumns, ratio: np.ndarray, residual: np.ndarray, n_active: int, tol: float
) -> np.ndarray:
    """Return the dictionary's indices of the components to add to ``n_active`` active ones.

    Near the end there are few violators. Those about to become one then come too, which saves a
    round for each.
    """
    n_places = max(MIN_PLACES, int(GROWTH * n_active))
    entrants = _distinct_violators(columns, ratio, residual, n_places, tol)
    if len(entrants) == n_places:
        return entrants
    near = largest(ratio, int(RESERVE * n_active))
    return np.union1d(entrants, columns.indices[near[ratio[near] > max(2 - ratio.max(), 0)]])


def _distinct_violators(
    columns: SingleColumns, ratio: np.ndarray, residual: np.ndarray, n_places: int, tol: float
) -> np.ndarray:
    """Return up to ``n_places`` of the worst violators, leaving out near-copies of one another."""
    ranked = np.flatnonzero(ratio > 1 + tol)
    ranked = ranked[largest(ratio[ranked], CANDIDATES_PER_PLACE * n_places)]
    if len(ranked) < 2:
        return columns.indices[ranked]
    candidates = columns.take(ranked[np.argsort(-ratio[ranked])])
    fields = _fields(candidates, residual)
    limit = NEAR_COPY * np.sqrt(column_power(fields))
    chosen: list[int] = []
    waiting = np.ones(len(ranked), bool)
    while len(chosen) < n_places and waiting[best := int(waiting.argmax())]:
        chosen.append(best)
        overlap = blas.sgemv(NEAR_COPY, fields[:, best:], fields[:, best], trans=1)
        waiting[best:] &= np.abs(overlap) < limit[best:] * limit[best]
        waiting[best] = False
    return candidates.indices[chosen]


def _fields(candidates: SingleColumns, residual: np.ndarray) -> np.ndarray:
    """Return one column a component: for a block, the field that it would fit to the residual."""
    blocks, matrix = candidates.blocks, candidates.matrix
    if blocks.width == 1:
        return matrix
    probes = np.asfortranarray(residual / np.abs(residual).max(), dtype=np.float32)
    correlation = matmul(probes.T, matrix).T
    strongest = blocks.spread(blocks.sum(correlation**2).argmax(axis=1))
    moment = correlation[np.arange(len(strongest)), strongest]
    moment /= blocks.spread(blocks.sum(np.abs(moment))) + TINY
    return np.asfortranarray(blocks.sum((matrix * moment).T).T)
