"""The data as the default model sees them: independent columns, each with a band and a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..noise.frame import Frame
from ..noise.rank import descending_eigh

#: The relative error of a lead field, from the head model and the coregistration. A source lies
#: between points, so on a grid coarser than the second length, in metres, it grows with the step.
FORWARD_ERROR, FINE_GRID = 0.1, 0.004
#: The directions over which that error is spread.
ERROR_DIRECTIONS = 20
#: The most independent samples that trials or a long recording count for. Real noise drifts, so
#: beyond this many its differences from any covariance would pass for sources.
MOST_REPLICATES = 4000
#: The power of recorded trials varies this many times as much as Gaussian noise's would.
POWER_VARIATION = 4.0
#: Many replicates are pooled within each band in this many stretches of time.
_STRETCHES = 4


@dataclass(frozen=True, eq=False)
class Columns:
    """Coefficients in order of their band.

    Attributes
    ----------
    values : ndarray, shape (n_columns, n)
    count : ndarray, shape (n_columns,)
        The samples that each stands for. Their summed outer product is that of its values.
    band : ndarray of int
    time, width : ndarray
        As shares of the segment.
    is_mean : ndarray of bool
        Whether it is of the segments' mean, or of their differences from it.
    coefficient : ndarray of int
        The frame's coefficient that it holds, or the first of those that it pools.
    restoring : ndarray, shape (n, k) | None
        After :meth:`limited`, a unit field f had 1 + |fᵀ restoring|² times the energy that it has.
    """

    values: np.ndarray
    count: np.ndarray
    band: np.ndarray
    time: np.ndarray
    width: np.ndarray
    is_mean: np.ndarray
    coefficient: np.ndarray
    restoring: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        frame: Frame,
        segments: Iterable[np.ndarray],
        *,
        locked: bool,
        noise_samples: float | None = None,
    ) -> "Columns":
        """Gather segments with unit noise, each (n, n_times).

        If they are ``locked`` to one event, their mean has columns of its own. The rest are
        Helmert's contrasts, which are pooled in memory that does not grow with their number.

        Single trials come with ``noise_samples``, the samples in time that the noise was measured
        on. They count for less, by the error of that measurement and by how real power varies.
        """
        stretch = np.minimum(frame.time * _STRETCHES, _STRETCHES - 1).astype(int) * locked
        key = frame.band * _STRETCHES + stretch
        cells = [np.flatnonzero(key == each) for each in np.unique(key)]
        pools: list[list[np.ndarray]] = [[] for _ in cells]
        mean, n_contrasts = np.empty(0), 0
        for number, segment in enumerate(segments):
            values = frame.analyse(segment).T
            if locked and not number:
                mean = values
                continue
            if locked:
                old, new = np.sqrt(np.array([number, 1]) / (number + 1))
                mean, values = old * mean + new * values, old * values - new * mean
            n_contrasts += 1
            for pool, cell in zip(pools, cells, strict=True):
                pool.append(values[cell])
                if len(pool) * len(cell) > 8 * values.shape[1]:
                    pool[:] = [_compressed(np.vstack(pool))]

        ones = np.ones(len(frame.band))
        parts = (
            [(mean, ones, frame.band, frame.time, frame.width, ones > 0, np.arange(len(ones)))]
            if locked
            else []
        )
        variance = 1.0
        if noise_samples is not None:
            variance = POWER_VARIATION * (1 + n_contrasts * frame.n_times / noise_samples)
        share = 1 / (variance + n_contrasts * len(ones) / MOST_REPLICATES)
        for pool, cell in zip(pools, cells, strict=True) if n_contrasts else ():
            values = _compressed(np.vstack(pool)) * np.sqrt(share)
            each, count = np.ones(len(values)), share * n_contrasts * len(cell) / len(values)
            time, width = each * frame.time[cell].mean(), each * frame.width[cell].sum()
            held = np.full(len(values), cell[0])
            if len(values) == n_contrasts * len(cell):
                held = np.tile(cell, n_contrasts)
                time, width = frame.time[held], frame.width[held]
            parts.append((values, each * count, frame.band[held], time, width, each < 0, held))
        fields = [np.concatenate(each) for each in zip(*parts, strict=True)]
        order = np.argsort(fields[2], kind="stable")
        return cls(*(each[order] for each in fields))

    @cached_property
    def bands(self) -> list[slice]:
        """The columns of each band."""
        edges = np.searchsorted(self.band, np.arange(self.band[-1] + 2))
        return [slice(*ends) for ends in pairwise(edges.tolist())]

    def band_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (n_columns, ...) within each band."""
        return np.add.reduceat(values, [band.start for band in self.bands])

    def limited(self, error: float) -> "Columns":
        """Scale down each principal component that is strong enough to show the forward's error.

        A lead field's error follows its source's time course, so it is noise in that one temporal
        component, however many samples there are. Dividing by the total of the two noises limits
        the signal-to-noise ratio. ``error`` comes from :func:`error_variance`.
        """
        n, total = self.values.shape[1], self.count.sum()
        powers, fields = descending_eigh(self.values.T @ self.values)
        strong = powers > (np.sqrt(n) + np.sqrt(total)) ** 2
        fields, excess = fields[:, strong], powers[strong] - total
        # A component that fills many samples is harder to tell from noise, and so is its error.
        cell = np.unique(2 * self.coefficient + self.is_mean, return_inverse=True)[1]
        shown = np.zeros((cell.max() + 1, strong.sum()))
        np.add.at(shown, cell, (self.values @ fields) ** 2 - self.count[:, None])
        counts = np.bincount(cell, self.count)[:, None]
        filled = excess**2 / np.sum(shown**2 / counts, axis=0)
        kept = excess / (1 + excess * error / np.sqrt(1 + filled / n))
        factors = np.sqrt((filled + kept) / (filled + excess))
        values = self.values + (self.values @ fields * (factors - 1)) @ fields.T
        return replace(self, values=values, restoring=fields * np.sqrt(1 / factors**2 - 1))


def error_variance(spacing: float) -> float:
    """Return the variance of a unit field's error in one direction, on a grid with this step."""
    return FORWARD_ERROR**2 * float(np.clip(spacing / FINE_GRID, 1, 2.5)) / ERROR_DIRECTIONS


def _compressed(rows: np.ndarray) -> np.ndarray:
    """Return no more rows than columns, with the same summed outer product."""
    return rows if len(rows) <= rows.shape[1] else np.asarray(np.linalg.qr(rows, mode="r"))
