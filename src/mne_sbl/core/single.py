"""Components in single precision, for passes over many of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from .blas import column_power, matmul
from .blocks import Blocks

#: Entries handled at a time in a pass over the dictionary: 4 MB in float64, which stays in cache.
CHUNK_ENTRIES = 2**19


@dataclass(frozen=True)
class SingleColumns:
    """Some components in float32.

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
        blocks = self.blocks.take(chosen)
        return SingleColumns(
            self.indices[chosen], blocks, matrix, self.scale[chosen], self.power[chosen]
        )

    def projected_power(self, *probes: np.ndarray) -> list[np.ndarray]:
        """Return ‖PLᵢ‖² for each component and each P, in one pass over the matrix."""
        units, sizes = zip(*map(_normalized, probes), strict=True)
        stacked = np.asfortranarray(np.vstack(units))
        ends = np.cumsum([0, *map(len, units)])
        power = np.empty((len(units), self.matrix.shape[1]), np.float32)
        # A slice of a C-ordered matrix is copied, which a product with few probes need not pay for.
        whole = not self.matrix.flags.f_contiguous and 2 * len(stacked) < len(self.matrix)
        for part in [slice(None)] if whole else self._slices():
            product = matmul(stacked, self.matrix[:, part])
            for i in range(len(units)):
                power[i, part] = column_power(product[ends[i] : ends[i + 1]])
        return [self._rescaled(row, size) for row, size in zip(power, sizes, strict=True)]

    def whitened_power(self, triangle: np.ndarray) -> np.ndarray:
        """Return ‖WLᵢ‖² for a lower triangle W, at half the cost of a full product."""
        unit, size = _normalized(triangle)
        parts = (blas.strmm(1.0, unit, self.matrix[:, part], lower=1) for part in self._slices())
        return self._rescaled(np.concatenate([column_power(part) for part in parts]), size)

    def _slices(self) -> Iterator[slice]:
        n_rows, n_columns = self.matrix.shape
        width = max(CHUNK_ENTRIES // n_rows, 256)
        return (slice(start, start + width) for start in range(0, n_columns, width))

    def _rescaled(self, power: np.ndarray, size: float) -> np.ndarray:
        return self.blocks.sum(power) * self.scale * size


def _normalized(probes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the probes with unit norm in float32, and their squared norm."""
    size = np.einsum("ij,ij->", probes, probes)
    return np.asfortranarray(probes / (np.sqrt(size) or 1.0), dtype=np.float32), size
