"""What every kind of component is built from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ....core.noise.rank import principal_fields
from ..grid import Grid
from ..leadfield import LeadField, frames
from .candidates import Candidates, Coherent, Factored
from .geodesic import Sheet

#: A factor with more columns than this is reduced to those that the sensors can tell apart.
MOST_PLAIN_COLUMNS = 6


@dataclass(frozen=True, eq=False)
class Context:
    """The source space and the lead field of a fit.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n_channels)
    kept_power : float
        The share of a large component's whitened power that its reduced factor keeps.
    """

    grid: Grid
    lead: LeadField
    whitener: np.ndarray
    kept_power: float

    @cached_property
    def sheets(self) -> dict[int, Sheet]:
        """The cortical surfaces, by the index of their first location."""
        return {
            int(start): Sheet.of(space, self.grid.spacing or np.inf)
            for space, start in zip(self.grid.src, self.grid.offsets, strict=False)
            if space["type"] == "surf" and len(space["vertno"])
        }

    @cached_property
    def areas(self) -> np.ndarray:
        """The cortex that each location stands for, in cm². NaN in a volume."""
        areas = np.full(len(self.grid), np.nan)
        for start, sheet in self.sheets.items():
            areas[start : start + len(sheet.areas)] = sheet.areas * 1e4
        return areas

    @cached_property
    def normals(self) -> np.ndarray:
        """The mean normal of that cortex or, where the orientation is fixed, that orientation."""
        normals = self.grid.normals.copy()
        for start, sheet in self.sheets.items():
            if self.loose[start]:
                normals[start : start + len(sheet.areas)] = sheet.normals
        return normals

    @cached_property
    def loose(self) -> np.ndarray:
        """The size of each location's tangential columns: 0 if fixed, 1 if free."""
        return np.linalg.norm(self.lead.axes[:, 0], axis=1) * (self.lead.n_axes == 3)

    @cached_property
    def to_head(self) -> np.ndarray:
        """The coefficients of unit moments along the head's axes, (n_locations, 3, n_axes)."""
        power = np.sum(self.lead.axes**2, axis=2, keepdims=True)
        return (
            (self.lead.axes / np.where(power > 0, power, 1)).transpose(0, 2, 1).astype(np.float32)
        )

    def dipoles(self, kind: str = "dipole", shape: str | None = None) -> Candidates:
        """Return one component for each location."""
        return Candidates(
            kind=kind,
            count=len(self.grid),
            size=self.lead.n_axes,
            shape=shape or self.shape_at(slice(None)),
            centres=np.arange(len(self.grid)),
            areas=np.where(self.grid.on_surface, 0.0, np.nan),
        )

    def shape_at(self, locations: np.ndarray | slice) -> str:
        """Say whether one direction is learned freely at these locations or around the normal."""
        loose = self.loose[locations]
        return "cortical" if np.all(loose < 0.999) and np.any(loose > 0) else "oriented"

    def coherent(
        self,
        kind: str,
        inside: sparse.csr_array,
        core: sparse.csr_array | None = None,
        **fields: Any,
    ) -> Coherent:
        """Return the sets in the rows of ``inside``: all on the cortex, or all off it.

        Its entries say how much of each location is in the set. ``core`` marks the part of a
        cortical set that may also point one way throughout; by default that is all of it.
        """
        used = inside.indices[:: max(inside.nnz // 1000, 1)]
        is_cortex = bool(self.grid.on_surface[used].all())
        amounts = self.areas if is_cortex else np.ones(len(self.grid))
        members, totals = _shares(inside, amounts)
        loose = float(self.loose[used].max())
        if not loose:
            uniform = np.empty((len(totals), 0, 3))
        elif is_cortex or loose < 0.999:
            net = members @ self.normals
            size = np.linalg.norm(net, axis=1, keepdims=True)
            uniform = frames(net / np.maximum(size, 1e-12))[:, :2] * (loose * size[:, :, None])
        else:
            uniform = np.tile(np.eye(3), (len(totals), 1, 1))
        return Coherent(
            kind=kind,
            count=len(totals),
            size=3 if loose else 1,
            shape=self.shape_at(used),
            areas=totals if is_cortex else None,
            members=members,
            core=members if core is None else _shares(core, amounts)[0],
            normals=self.normals,
            uniform=uniform,
            to_head=self.to_head,
            **fields,
        )

    def independent(
        self, locations: np.ndarray, scales: np.ndarray | float = 1.0
    ) -> sparse.csc_array:
        """Return the factor that gives each column of these locations its own waveform."""
        n_axes = self.lead.n_axes
        rows = (locations[:, None] * n_axes + np.arange(n_axes)).ravel()
        values = np.repeat(scales + np.zeros(len(locations)), n_axes)
        shape = (len(self.grid) * n_axes, len(rows))
        return sparse.csc_array((values, rows, np.arange(len(rows) + 1)), shape)

    def factored(self, kind: str, factors: Sequence[sparse.csc_array], **fields: Any) -> Factored:
        """Return components with these factors, reduced if large and padded to one size."""
        blocks = [f if f.shape[1] <= MOST_PLAIN_COLUMNS else self._reduced(f) for f in factors]
        size = max(block.shape[1] for block in blocks)
        if len(blocks) == 1:
            factor = blocks[0]
        else:
            stacked = sparse.hstack([sparse.csc_array(block) for block in blocks], "csc")
            counts = np.zeros((len(blocks), size), dtype=int)
            counts[np.arange(size) < np.array([[b.shape[1]] for b in blocks])] = np.diff(
                stacked.indptr
            )
            starts = np.concatenate([[0], np.cumsum(counts)])
            factor = sparse.csc_array(
                (stacked.data, stacked.indices, starts), (stacked.shape[0], counts.size)
            )
        shape = "oriented" if size == 1 else "scaled"
        return Factored(
            kind=kind, count=len(blocks), size=size, shape=shape, factor=factor, **fields
        )

    @cached_property
    def _whitened(self) -> np.ndarray:
        return self.lead.whiten(self.whitener).reshape(-1, len(self.whitener))

    def _reduced(self, factor: sparse.csc_array) -> sparse.csc_array | np.ndarray:
        """Keep the mixtures of columns that have a field. The rest never reach the estimate."""
        rows = np.unique(factor.indices)
        local = factor.tocsr()[rows]
        gain = local.T @ self._whitened[rows].astype(float)
        if not gain.any():
            return factor[:, :1]
        mixed = local @ principal_fields(gain, self.kept_power)[0]
        if len(rows) == factor.shape[0]:
            return mixed
        layout = (
            mixed.T.ravel(),
            np.tile(rows, mixed.shape[1]),
            np.arange(0, mixed.size + 1, len(rows)),
        )
        return sparse.csc_array(layout, (factor.shape[0], mixed.shape[1]))


def _shares(inside: sparse.csr_array, amounts: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Weight each row by ``amounts`` and scale it to a sum of 1. Also return their extents.

    An extent is the amount that an even row would cover, with the same sum of squares.
    """
    values = inside.data * amounts.take(inside.indices)
    totals = np.add.reduceat(values, inside.indptr[:-1])
    values /= np.repeat(totals, np.diff(inside.indptr))
    extents = totals / np.add.reduceat(values * inside.data, inside.indptr[:-1])
    return sparse.csr_array((values, inside.indices, inside.indptr), inside.shape), extents
