"""How well each candidate explains a map, with any moment."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial import ConvexHull

from ..sources.data import ERROR_DIRECTIONS, FORWARD_ERROR
from ..sources.families import SILENT

#: Between and beside the grid's points, the lead field is a cubic fitted to this many of them. It
#: is searched in steps of 1.5 mm, within 15 mm of the best point.
NEIGHBOURS, STEP, STEPS = 300, 0.0015, 10
#: Metres. The skull is this far above the grid's hull. Below it there is room, for the cerebellum.
BEYOND = 0.005


def explained_power(gain: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit maps, (n, k), by least squares with each candidate of ``gain``, (m, n_axes, n).

    Return the power that each explains, (m, k), and the number of its axes that are not silent.
    """
    powers, axes = np.linalg.eigh((gain @ gain.transpose(0, 2, 1)).astype(float))
    is_seen = powers > SILENT * powers.mean(axis=1, keepdims=True)
    matches = (gain.reshape(-1, len(maps)) @ maps.astype(gain.dtype)).reshape(*gain.shape[:2], -1)
    squares = (axes.transpose(0, 2, 1) @ matches) ** 2
    return np.sum(squares / np.where(is_seen, powers, np.inf)[:, :, None], axis=1), is_seen.sum(1)


def map_evidence(gain: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's residual variance and log evidence, (m, k), for maps of unit norm.

    The moment has Zellner's g-prior, with g set by the forward's error. The misfit has an unknown
    size, and as many independent directions as that error.
    """
    explained, n_axes = explained_power(gain, maps)
    left, count = np.maximum(1 - explained, 0), min(len(maps) - 1, ERROR_DIRECTIONS)
    occam = n_axes[:, None] * np.log(FORWARD_ERROR)
    return left, occam - count / 2 * np.log(left + FORWARD_ERROR**2)


class OffGrid:
    """Moves dipoles between and beside a grid's ``places``, whose gain is (m, 3, n)."""

    def __init__(self, places: np.ndarray, gain: np.ndarray) -> None:
        hull = ConvexHull(places, qhull_options="QJ").equations
        lattice = np.indices([2 * STEPS + 1] * 3).reshape(3, -1).T - STEPS
        self.lattice = STEP * lattice[np.linalg.norm(lattice, axis=1) <= STEPS]
        self.places, self.gain, self.roof = places, gain, hull[hull[:, 2] > 0]
        self.terms = _cubic_terms(self.lattice)

    def refined(self, place: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a map's best place near one of the grid's, and its residual variance."""
        near = np.linalg.norm(self.places - place, axis=1).argsort()[:NEIGHBOURS]
        gain, offsets = self.gain[near], self.places[near] - place
        heights = self.roof[:, :3] @ place + self.roof[:, 3]
        close = heights > -STEP * STEPS
        is_inside = np.all(self.lattice @ self.roof[close, :3].T + heights[close] <= BEYOND, axis=1)
        weights = 1 / (np.sum(offsets**2, axis=1) + STEP**2)
        fitter = np.linalg.pinv(_cubic_terms(offsets)[:, 1:] * weights[:, None]) * weights
        cubic = np.concatenate([gain[:1], np.tensordot(fitter, gain - gain[0], 1)])
        span = np.linalg.qr(cubic.reshape(-1, len(field)).T)[0]  # at most 60 dimensions
        between = np.tensordot(self.terms[is_inside], cubic @ span, 1)
        explained = explained_power(between, span.T @ field[:, None])[0][:, 0]
        best = explained.argmax()
        return place + self.lattice[is_inside][best], max(1 - float(explained[best]), 0)


def _cubic_terms(offsets: np.ndarray) -> np.ndarray:
    """Return the 20 products of up to three coordinates, the constant first."""
    factors = np.column_stack([np.ones(len(offsets)), offsets / (STEP * STEPS)])
    return factors[:, list(combinations_with_replacement(range(4), 3))].prod(axis=2)
