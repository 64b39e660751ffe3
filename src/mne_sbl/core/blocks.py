"""Index arithmetic for columns that lie side by side in blocks."""

import numpy as np


class Blocks:
    """A partition of consecutive columns into blocks of the given positive sizes."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)
        #: The size that all blocks share, or 0 when they differ.
        self.width = int(sizes[0]) if len(sizes) and sizes.min() == sizes.max() else 0

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, blocks: np.ndarray) -> "Blocks":
        """Return the partition that the chosen blocks form among themselves."""
        return Blocks(self.sizes[blocks])

    def columns(self, blocks: np.ndarray) -> np.ndarray:
        """Return the column indices of the chosen blocks, in their order."""
        if self.width == 1:
            return blocks
        sizes = self.sizes[blocks]
        shifts = self.offsets[blocks] - (np.cumsum(sizes) - sizes)
        return np.repeat(shifts, sizes) + np.arange(sizes.sum())

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat one value a block into one value a column."""
        return values if self.width == 1 else np.repeat(values, self.sizes)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum the first axis within each block."""
        if self.width == 1 or not len(self):
            return values
        if 1 < self.width <= 4:  # strided additions beat reduceat on narrow blocks
            total = values[:: self.width] + values[1 :: self.width]
            for start in range(2, self.width):
                total += values[start :: self.width]
            return total
        return np.add.reduceat(values, self.offsets[:-1], axis=0)
