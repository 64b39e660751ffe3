"""How well each candidate explains a map, with any moment."""

from itertools import product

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


def refined(gain: np.ndarray, offsets: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a map's best offset and residual variance, from the gain at ``offsets``, 0 first.

    These are the whole grid's, nearest first, and ``gain`` has the first few.
    """
    hull = ConvexHull(offsets, qhull_options="QJ").equations
    roof, offsets = hull[(hull[:, 2] > 0) & (hull[:, 3] > -STEP * STEPS)], offsets[: len(gain)]
    lattice = np.array(list(product(range(-STEPS, STEPS + 1), repeat=3)))
    lattice = lattice[np.linalg.norm(lattice, axis=1) <= STEPS]
    lattice = lattice[np.all(STEP * lattice @ roof[:, :3].T + roof[:, 3] <= BEYOND, axis=1)]
    powers = [each for each in product(range(4), repeat=3) if 0 < sum(each) < 4]
    known, sought = (np.prod((x[:, None] / STEPS) ** powers, 2) for x in (offsets / STEP, lattice))
    weights = 1 / (np.sum(offsets**2, axis=1) + STEP**2)
    fitter = np.linalg.pinv(known * weights[:, None]) * weights
    between = gain[0] + np.tensordot(sought, np.tensordot(fitter, gain - gain[0], 1), 1)
    explained = explained_power(between, field[:, None])[0][:, 0]
    return STEP * lattice[explained.argmax()], max(1 - float(explained.max()), 0)
