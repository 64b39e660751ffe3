"""The change of a rhythm's power at every place, whether or not a source was found there."""

import numpy as np
from scipy.spatial import KDTree

from ..rhythms.contrast import Contrast
from ..sources.families import Family


def change_map(contrast: Contrast, dipoles: Family) -> np.ndarray:
    """Return the mean log power in the data less that in the reference, in dB, (m, n_bands).

    The Capon filters weigh every piece alike, whichever state it is from. Filters that weighed the
    two states alike would fit the noise of the shorter one better, and show a change of its own.
    """
    assert dipoles.centres is not None
    gain = dipoles.gain[dipoles.coarse]
    whites, changes = contrast.covariances[0] - contrast.recorded[0], []
    for white, *states in zip(whites, *(state.bands for state in contrast.states), strict=True):
        pieces = [piece for state in states for piece in state]
        sizes = np.array([np.sum(piece**2) for piece in pieces])
        shares = 1 / np.maximum(sizes / np.median(sizes), 1) / len(pieces)  # loud ones count less
        pooled = white + sum(s * piece.T @ piece for s, piece in zip(shares, pieces, strict=True))
        rows = gain @ np.linalg.inv(pooled).astype(np.float32)
        # Each place's principal axes, since a filter that is askew cancels a strong source.
        axes = np.linalg.eigh(rows @ gain.transpose(0, 2, 1))[1]
        filters = (axes.transpose(0, 2, 1) @ rows).reshape(-1, len(pooled))
        first, second = (
            sum(np.log10(np.sum((x @ filters.T) ** 2, axis=0) + 1e-30) for x in state) / len(state)
            for state in states
        )
        changes.append(10 * np.reshape(first - second, gain.shape[:2]).mean(axis=1))
    nearest = KDTree(dipoles.centres[dipoles.coarse]).query(dipoles.centres)[1]
    return np.transpose(changes)[nearest]
