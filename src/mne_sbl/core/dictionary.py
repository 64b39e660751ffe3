"""The gain as the components see it: Lᵢ = ΦAᵢ."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .blas import column_power
from .checks import check_scale
from .components import Components
from .single import CHUNK_ENTRIES, SingleColumns

#: Squared column norms between this and its inverse can be scanned in float32 as they are.
SINGLE_RANGE = 1e20


class Dictionary:
    """The blocks Lᵢ = ΦAᵢ, formed on demand. The gain is held, never copied or changed.

    Parameters
    ----------
    gain : array of shape (n_rows, n_columns), float32 or float64
    components : Components
    """

    def __init__(self, gain: np.ndarray, components: Components) -> None:
        self.gain = gain
        self.components = components
        self.blocks = components.blocks
        self.n_rows = len(gain)
        with np.errstate(over="ignore", invalid="ignore"):
            self._gain_power = column_power(gain)
        if not 1 / SINGLE_RANGE < self._gain_power.max() < SINGLE_RANGE:
            check_scale("gain", float(np.maximum(gain.max(), -gain.min())))

    def __len__(self) -> int:
        return len(self.blocks)

    def columns(self, indices: np.ndarray) -> np.ndarray:
        """Return the chosen components' Lᵢ side by side, in float64 and Fortran order."""
        if self.components.is_identity:
            return np.asfortranarray(self.gain[:, self.blocks.columns(indices)], dtype=np.float64)
        rows, factor = self.components.restricted_factor(indices)
        return (factor.T @ np.ascontiguousarray(self.gain[:, rows].T, dtype=np.float64)).T

    def chunks(self, indices: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Split the chosen components, or all, into runs whose columns fit in the cache."""
        if indices is None:
            indices = np.arange(len(self))
        n_entries = int(self.blocks.sizes[indices].sum()) * self.n_rows
        if n_entries:
            yield from np.array_split(indices, min(len(indices), -(-n_entries // CHUNK_ENTRIES)))

    @cached_property
    def matrix(self) -> np.ndarray:
        """All the Lᵢ side by side in float64, for solvers that keep every component active."""
        if self.components.is_identity:
            return np.asarray(self.gain, dtype=np.float64)
        return self.columns(np.arange(len(self)))

    @cached_property
    def single(self) -> SingleColumns:
        """All the Lᵢ in float32: the gain itself where its type and scale allow."""
        indices = np.arange(len(self))
        if self.components.is_identity:
            power = self.blocks.sum(self._gain_power.astype(np.float64))
            faint = np.flatnonzero(power < 1 / SINGLE_RANGE)
            if power.max() < SINGLE_RANGE and not self.gain[:, self.blocks.columns(faint)].any():
                matrix = self.gain.astype(np.float32, copy=False)
                return SingleColumns(indices, self.blocks, matrix, np.ones(len(self)), power)
        matrix = np.empty((self.n_rows, self.blocks.offsets[-1]), np.float32, order="F")
        power, scale = np.empty((2, len(self)))
        for chunk in self.chunks():
            columns, blocks = self.columns(chunk), self.blocks.take(chunk)
            power[chunk] = blocks.sum(column_power(columns))
            scale[chunk] = np.where(power[chunk] > 0, power[chunk], 1.0)
            columns /= blocks.spread(np.sqrt(scale[chunk]))
            matrix[:, self.blocks.offsets[chunk[0]] : self.blocks.offsets[chunk[-1] + 1]] = columns
        return SingleColumns(indices, self.blocks, matrix, scale, power)
