"""Pairs of locations that mirror each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..grid import Grid
from .candidates import Candidates, Factored
from .context import Context
from .kinds import Kind


@dataclass(frozen=True)
class Bilateral(Kind):
    """Each location on the left with its mirror image. ``"bilateral"`` is dipoles and these.

    Such a source has two ``vertices``, and its ``position`` is that of the stronger.

    Parameters
    ----------
    coherent : bool
        Whether the two have one time course and mirrored directions, or share only their variance.

    Examples
    --------
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=mne_sbl.Bilateral())
    >>> len(fit.sources[0].vertices)
    2
    """

    coherent: bool = True

    def build(self, context: Context) -> list[Candidates]:
        n_axes, sideways = context.lead.n_axes, context.grid.mri_head_t["trans"][:3, 0]
        left, right = _mirror_pairs(context.grid, sideways)
        if self.coherent:
            other = _mirrored_moments(context, left, right, sideways)
            same = np.broadcast_to(np.eye(n_axes), other.shape)
            blocks = np.concatenate([same, other], axis=1) / 2
        else:
            blocks = np.broadcast_to(np.eye(2 * n_axes), (len(left), 2 * n_axes, 2 * n_axes))
        count, _, size = blocks.shape
        rows = np.column_stack([left, right])[:, :, None] * n_axes + np.arange(n_axes)
        columns = np.arange(count * size).reshape(count, 1, size)
        rows, columns = np.broadcast_arrays(rows.reshape(count, -1, 1), columns)
        layout = (blocks.ravel(), (rows.ravel(), columns.ravel()))
        return [
            Pairs(
                kind="bilateral",
                count=count,
                size=size,
                shape=context.shape_at(left) if self.coherent else "scaled",
                factor=sparse.csc_array(layout, (len(context.grid) * n_axes, count * size)),
                centres=left,
                partners=right,
            )
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(Factored):
    """Components on two locations: ``centres`` on the left and ``partners`` on the right."""

    partners: np.ndarray

    def read_map(self, values: np.ndarray) -> np.ndarray:
        return (values[self.centres] + values[self.partners]) / 2


def _mirror_pairs(grid: Grid, sideways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the locations left of the midline, and the one nearest to each mirror image."""
    side = grid.positions @ sideways
    side -= (side.min() + side.max()) / 2
    left, right = np.flatnonzero(side < -grid.spacing), np.flatnonzero(side > grid.spacing)
    is_one_hemisphere = grid.kind == "surface" and np.count_nonzero(np.diff(grid.offsets)) < 2
    if is_one_hemisphere or not (left.size and right.size):
        raise ValueError("Bilateral pairs need a forward with both hemispheres.")
    mirrored = grid.positions[left] - 2 * np.outer(side[left], sideways)
    return left, right[KDTree(grid.positions[right]).query(mirrored)[1]]


def _mirrored_moments(
    context: Context, left: np.ndarray, right: np.ndarray, sideways: np.ndarray
) -> np.ndarray:
    """Return the right's coefficients for each of the left's columns, (count, n_axes, n_axes)."""
    axes = context.lead.axes
    moments = axes[left] @ (np.eye(3) - 2 * np.outer(sideways, sideways))
    follows = context.loose[right] < 0.999  # there each side keeps its own normal
    moments[follows, -1] = axes[right[follows], -1]
    return (moments @ context.to_head[right]).transpose(0, 2, 1)
