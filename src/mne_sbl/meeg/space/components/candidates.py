"""A set of components of one kind, in terms of the lead field's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..leadfield import LeadField

#: Components summed at a time: few enough to stay in the processor's cache.
_CHUNK = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """Components Cᵢ = AᵢAᵢᵀ whose factors all have ``size`` columns.

    This class is the single dipoles, whose factors are the lead field's own columns.

    Attributes
    ----------
    kind : str
        What a source of this set is called.
    count, size : int
        The number of components, and of columns in each factor.
    shape : str
        What the default model learns within a component: ``"oriented"``, one direction among its
        columns; ``"cortical"``, the same, perhaps close to the last column; ``"rotating"``, a full
        covariance; or ``"scaled"``, only its variance.
    centres : ndarray of int, shape (count,) | None
        The location at the centre of each, if they tile the brain like a grid.
    areas : ndarray, shape (count,) | None
        In cm². NaN in a volume.
    spans : ndarray, shape (count, 2) | None
        For discs, the least and the greatest area that each stands for, over its own.
    names : sequence of str | None
    weights : ndarray, shape (count,) | None
        The relative prior probability of each, with mean 1. By default they are equal.
    """

    kind: str
    count: int
    size: int
    shape: str
    centres: np.ndarray | None = None
    areas: np.ndarray | None = None
    spans: np.ndarray | None = None
    names: Sequence[str] | None = None
    weights: np.ndarray | None = None

    @property
    def is_single(self) -> bool:
        """Whether these are single dipoles, whose gain is the locations' own array."""
        return type(self) is Candidates

    def read_map(self, values: np.ndarray) -> np.ndarray:
        """Return each component's value in a map of the locations. It needs ``centres``."""
        return values[self.centres]

    def gain(self, whitened: np.ndarray) -> np.ndarray:
        """Turn the locations' gain into the components', shape (count, size, rank)."""
        return whitened

    def pattern(self, index: int, lead: LeadField) -> tuple[np.ndarray, np.ndarray]:
        """Return a component's locations, and their moments, shape (n_active, 3, size)."""
        return np.array([index]), lead.axes[index].T[None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Factored(Candidates):
    """Components with any factors.

    Attributes
    ----------
    factor : sparse array | ndarray, shape (n_locations * n_axes, count * size)
        The Aᵢ side by side.
    """

    factor: sparse.csc_array | np.ndarray

    def gain(self, whitened: np.ndarray) -> np.ndarray:
        columns = whitened.reshape(-1, whitened.shape[2])
        return (self.factor.T.astype(np.float32) @ columns).reshape(self.count, self.size, -1)

    def pattern(self, index: int, lead: LeadField) -> tuple[np.ndarray, np.ndarray]:
        block = self.factor[:, index * self.size : (index + 1) * self.size]
        columns = (block if isinstance(block, np.ndarray) else block.toarray()).reshape(
            -1, lead.n_axes, self.size
        )
        locations = np.flatnonzero(columns.any(axis=(1, 2)))
        return locations, lead.axes[locations].transpose(0, 2, 1) @ columns[locations]


@dataclass(frozen=True, eq=False, kw_only=True)
class Coherent(Candidates):
    """Sets of locations that are active together, each in proportion to its share.

    On the cortex the last column follows the normals. The others, and all of them in a volume,
    point one way throughout the set's core, so they make up for normals that are only a guide.

    Attributes
    ----------
    members, core : sparse array, shape (count, n_locations)
        Each row holds shares that sum to 1. The core is part of the members.
    normals : ndarray, shape (n_locations, 3)
        The mean normal of the cortex that each location stands for.
    uniform : ndarray, shape (count, n_uniform, 3)
        The moments, in head coordinates, of the columns that point one way.
    to_head : ndarray, shape (n_locations, 3, n_axes)
        The lead field's coefficients of unit moments along the head's axes.
    """

    members: sparse.csr_array
    core: sparse.csr_array
    normals: np.ndarray
    uniform: np.ndarray
    to_head: np.ndarray

    def gain(self, whitened: np.ndarray) -> np.ndarray:
        n_uniform = self.uniform.shape[1]
        gain = np.empty((self.count, self.size, whitened.shape[2]), dtype=np.float32)
        if n_uniform:
            along_axes = (self.to_head @ whitened).reshape(len(whitened), -1)
            for start in range(0, self.count, _CHUNK):
                chunk = slice(start, start + _CHUNK)
                summed = self.core[chunk].astype(np.float32) @ along_axes
                summed = summed.reshape(len(summed), 3, -1)
                gain[chunk, :n_uniform] = self.uniform[chunk].astype(np.float32) @ summed
        if n_uniform < self.size:
            along_normals = self.normals[:, None].astype(np.float32) @ self.to_head @ whitened
            gain[:, -1] = self.members.astype(np.float32) @ along_normals[:, 0]
        return gain

    def pattern(self, index: int, lead: LeadField) -> tuple[np.ndarray, np.ndarray]:
        locations, shares = _row(self.members, index)
        moments = np.zeros((len(locations), 3, self.size))
        if self.uniform.shape[1] < self.size:
            moments[:, :, -1] = self.normals[locations] * shares[:, None]
        inner, shares = _row(self.core, index)
        rows = np.searchsorted(locations, inner)
        moments[rows, :, : self.uniform.shape[1]] = self.uniform[index].T * shares[:, None, None]
        return locations, moments


def _row(matrix: sparse.csr_array, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a row's columns, in order, and its values."""
    row = slice(*matrix.indptr[index : index + 2])
    order = np.argsort(matrix.indices[row])
    return matrix.indices[row][order].astype(int), matrix.data[row][order]
