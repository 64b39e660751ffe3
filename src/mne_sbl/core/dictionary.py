"""The gain as the components see it: Lᵢ = ΦAᵢ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from .blas import column_power
from .blocks import Blocks
from .checks import check_scale
from .components import Components

#: Squared column norms between this and its inverse can be scanned in float32 as they are.
SINGLE_RANGE = 1e20
#: Entries handled at a time in a pass over the dictionary: 4 MB in float64, which stays in cache.
CHUNK_ENTRIES = 2**19
#: And at least this many columns, below which a matrix product is slow.
MIN_CHUNK_COLUMNS = 256
#: This many columns show which rows hold the power of all.
SAMPLED = 300


@dataclass(frozen=True)
class SingleColumns:
    """Some components in single precision, for passes over many of them.

    ``matrix`` holds the Lᵢ/√sᵢ side by side, where the ``scale`` sᵢ keeps their squares in range.
    ``power`` is ‖Lᵢ‖², and ``indices`` are the components' places in the dictionary.
    """

    indices: np.ndarray
    blocks: Blocks
    matrix: np.ndarray
    scale: np.ndarray
    power: np.ndarray

    def take(self, chosen: np.ndarray) -> "SingleColumns":
        """Return a compact copy of the chosen ones among these components."""
        matrix = np.asfortranarray(self.matrix[:, self.blocks.columns(chosen)])
        indices, blocks = self.indices[chosen], self.blocks.take(chosen)
        return SingleColumns(indices, blocks, matrix, self.scale[chosen], self.power[chosen])

    def projected_power(self, probes: np.ndarray, *, lower: bool = False) -> np.ndarray:
        """Return ‖PLᵢ‖² for each component. A ``lower`` triangle P costs half as much."""
        size = column_power(probes).sum()
        unit = np.asfortranarray(probes / (np.sqrt(size) or 1.0), dtype=np.float32)
        width = max(CHUNK_ENTRIES // len(self.matrix), MIN_CHUNK_COLUMNS)
        parts = (self.matrix[:, at : at + width] for at in range(0, self.matrix.shape[1], width))
        products = (blas.strmm(1, unit, part, lower=1) if lower else unit @ part for part in parts)
        power = np.concatenate([column_power(product) for product in products])
        return self.blocks.sum(power) * self.scale * size


class Dictionary:
    """The blocks Lᵢ = ΦAᵢ, formed on demand. The gain is held, never copied or changed.

    Parameters
    ----------
    gain : array of shape (n_rows, n_columns), float32 or float64
    components : Components
    """

    def __init__(self, gain: np.ndarray, components: Components) -> None:
        self.gain, self.components = gain, components
        self.blocks, self.n_rows = components.blocks, len(gain)
        with np.errstate(over="ignore", invalid="ignore"):
            self._gain_power = column_power(gain)
        if not 1 / SINGLE_RANGE < self._gain_power.max() < SINGLE_RANGE:
            check_scale("gain", gain)

    def __len__(self) -> int:
        return len(self.blocks)

    def columns(self, indices: np.ndarray) -> np.ndarray:
        """Return the chosen components' Lᵢ side by side, in float64 and Fortran order."""
        if self.components.is_identity:
            return np.asfortranarray(self.gain[:, self.blocks.columns(indices)], dtype=np.float64)
        rows, factor = self.components.restricted_factor(indices)
        return (factor.T @ np.ascontiguousarray(self.gain[:, rows].T, dtype=np.float64)).T

    def chunks(self, indices: np.ndarray) -> list[np.ndarray]:
        """Split the chosen components into runs whose columns fit in the cache."""
        count = -(-self.blocks.sizes[indices].sum() * self.n_rows // CHUNK_ENTRIES)
        return np.array_split(indices, min(len(indices), count)) if count else []

    @cached_property
    def row_power(self) -> np.ndarray:
        """Each row's share in the power of a column, summed over a sample of the columns."""
        matrix = self.single.matrix
        squares = matrix[:, :: matrix.shape[1] // SAMPLED + 1] ** 2
        return squares @ (1 / squares.sum(axis=0).clip(1 / SINGLE_RANGE))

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
        for chunk in self.chunks(indices):
            columns, blocks = self.columns(chunk), self.blocks.take(chunk)
            power[chunk] = blocks.sum(column_power(columns))
            scale[chunk] = np.where(power[chunk] > 0, power[chunk], 1.0)
            matrix[:, self.blocks.columns(chunk)] = columns / blocks.spread(np.sqrt(scale[chunk]))
        return SingleColumns(indices, self.blocks, matrix, scale, power)
