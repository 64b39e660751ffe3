"""The mean and second moment of data that arrive in pieces."""

from collections.abc import Sequence

import numpy as np

from .channels import listing

#: Pieces wait until they hold this many samples: one large product is quicker than many small
#: ones, and a short average never needs any.
_BATCH = 2048


class Moments:
    """Running sums over the samples of all pieces, each of shape (n_channels, n_samples)."""

    def __init__(self, n_channels: int) -> None:
        self.count, self._n_summed = 0, 0
        self._waiting: list[np.ndarray] = []
        self._mean = np.zeros(n_channels)
        self._scatter = np.zeros((n_channels, n_channels))

    def add(self, piece: np.ndarray) -> None:
        """Count the samples of one more piece."""
        self._waiting.append(np.array(piece, dtype=float))
        self.count += piece.shape[1]
        if self.count - self._n_summed >= _BATCH:
            self._sum()

    @property
    def mean(self) -> np.ndarray:
        """Each channel's mean."""
        self._sum()
        return self._mean

    def factor(self, centre: np.ndarray) -> np.ndarray:
        """Return a square F such that FFᵀ is the mean of (x − centre)(x − centre)ᵀ."""
        shift = self.mean - centre
        moment = self._scatter / self.count + np.outer(shift, shift)
        scale = np.sqrt(np.maximum(np.diag(moment), 1e-150))  # tesla and volts differ by 1e8
        values, vectors = np.linalg.eigh(moment / np.outer(scale, scale))
        return scale[:, None] * vectors * np.sqrt(values.clip(0))

    def _sum(self) -> None:
        """Merge scatters about their own means, so that a large offset costs no precision."""
        if not self._waiting:
            return
        batch = np.hstack(self._waiting)
        mean, share = batch.mean(axis=1), batch.shape[1] / self.count
        batch -= mean[:, None]
        step = mean - self._mean
        self._scatter += batch @ batch.T + np.outer(step, step * (self._n_summed * share))
        self._mean = self._mean + share * step
        self._waiting, self._n_summed = [], self.count


def check_finite(data: np.ndarray, names: Sequence[str], what: str = "The data") -> None:
    """Refuse data, shape (n_channels, n_samples), that are complex, NaN or infinite."""
    if np.iscomplexobj(data):
        raise ValueError("The data are complex. Use the real data from before apply_hilbert.")
    broken = ~np.isfinite(data).all(axis=1)
    if broken.any():
        raise ValueError(
            f"{what} have NaN or infinite values in {listing(np.array(names)[broken])}. "
            "Add these channels to info['bads'], or crop the affected samples."
        )
