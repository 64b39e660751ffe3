"""A set of components of one kind, in terms of the lead field's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..leadfield import LeadField


@dataclass(frozen=True, eq=False)
class Candidates:
    """Components Cᵢ = AᵢAᵢᵀ whose factors all have ``size`` columns.

    Attributes
    ----------
    kind : str
        What a source of this set is called.
    count, size : int
        The number of components, and of columns in each factor.
    factor : sparse array, shape (n_locations * n_axes, count * size) | None
        The Aᵢ side by side. None for single dipoles, where it is the identity.
    shape : str
        What the default model learns within a component: ``"oriented"``, one direction among its
        columns; ``"rotating"``, a full covariance; or ``"scaled"``, only its variance.
    centres : ndarray of int, shape (count,) | None
        The location at the centre of each, if they tile the brain like a grid.
    areas : ndarray, shape (count,) | None
        In cm². NaN in a volume.
    names : sequence of str | None
    weights : ndarray, shape (count,) | None
        The relative prior probability of each, with mean 1. By default they are equal.
    """

    kind: str
    count: int
    size: int
    factor: sparse.csc_array | None = None
    shape: str = "oriented"
    centres: np.ndarray | None = None
    areas: np.ndarray | None = None
    names: Sequence[str] | None = None
    weights: np.ndarray | None = None

    def gain(self, whitened: np.ndarray) -> np.ndarray:
        """Turn the locations' gain into the components', shape (count, size, rank)."""
        if self.factor is None:
            return whitened
        columns = whitened.reshape(-1, whitened.shape[2])
        return (self.factor.T.astype(np.float32) @ columns).reshape(self.count, self.size, -1)

    def pattern(self, index: int, lead: LeadField) -> tuple[np.ndarray, np.ndarray]:
        """Return a component's locations, and their moments, shape (n_active, 3, size)."""
        if self.factor is None:
            return np.array([index]), lead.axes[index].T[None]
        block = self.factor[:, index * self.size : (index + 1) * self.size].tocoo()
        locations, rows = np.unique(block.row // lead.n_axes, return_inverse=True)
        columns = np.zeros((len(locations), lead.n_axes, self.size))
        columns[rows, block.row % lead.n_axes, block.col] = block.data
        return locations, lead.axes[locations].transpose(0, 2, 1) @ columns
