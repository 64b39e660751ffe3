"""From the components that a source could be to the places where it could be."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from .components.candidates import Candidates
from .grid import Grid
from .leadfield import LeadField

#: The standard deviation, along each axis and in metres, of the displacement that errors of the
#: coregistration and the head model cause. The data cannot reveal it: it looks like a real shift.
DISPLACEMENT = 0.003
#: The same on a template, whose shape, skull and electrode places are not the person's.
#: Set on MNE's sample subject, where sources come out 8 to 21 mm away, by how the cap is placed.
TEMPLATE_DISPLACEMENT = 0.012
#: The least probable places are dropped, up to this much probability in all.
TAIL = 1e-4
#: Probability this thin is too widely spread for the displacement to change it.
DIFFUSE = 5e-4


def place_probability(
    options: list[tuple[Candidates, np.ndarray, np.ndarray]], grid: Grid, lead: LeadField
) -> tuple[np.ndarray, np.ndarray]:
    """Return locations, most probable first, and their probabilities.

    ``options`` hold sets of candidates, indices into them, and those candidates' probabilities.
    """
    at_centres, spread = np.zeros(len(grid)), np.zeros(len(grid))
    for each, indices, probability in options:
        if each.centres is not None and each.kind != "bilateral":
            np.add.at(at_centres, each.centres[indices], probability)
            continue
        for index, mass in zip(indices, probability, strict=True):
            locations, pattern = each.pattern(index, lead)
            shares = np.linalg.norm(pattern, axis=(1, 2))
            (spread if each.centres is None else at_centres)[locations] += (
                mass * shares / shares.sum()
            )
    return ranked(spread + _displaced(at_centres, grid))


def ranked(total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the locations that hold nearly all of a map, largest first, and their shares."""
    order = np.argsort(-total, kind="stable")
    order = order[: np.searchsorted(np.cumsum(total[order]), (1 - TAIL) * total.sum()) + 1]
    return order, total[order] / total[order].sum()


def _displaced(probability: np.ndarray, grid: Grid) -> np.ndarray:
    """Blur by the displacement, and by the grid's own step: a true source lies between points."""
    held = np.flatnonzero(probability > DIFFUSE)
    if not held.size or len(grid) == 1:
        return probability
    displacement = TEMPLATE_DISPLACEMENT if grid.is_template else DISPLACEMENT
    width = np.hypot(displacement, grid.spacing / np.sqrt(12))
    pairs = KDTree(grid.positions[held]).sparse_distance_matrix(
        grid.tree, 4 * width, output_type="ndarray"
    )
    kernel = np.exp(-0.5 * (pairs["v"] / width) ** 2)
    kernel *= (probability[held] / np.bincount(pairs["i"], kernel))[pairs["i"]]
    return np.bincount(pairs["j"], kernel, len(grid)) + probability * (probability <= DIFFUSE)
