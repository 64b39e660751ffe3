"""Weigh a change of power against how much the power varies from trial to trial."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..sources.families import Family
from .contrast import Contrast

#: Permutations of the trials. The least p-value is 0.001.
PERMUTATIONS = 999
#: The axes of an icosahedron: no direction is more than 37 degrees from one.
_GOLDEN = (1 + 5**0.5) / 2
_AXES = np.array([np.roll([0, sign, _GOLDEN], shift) for sign in (1, -1) for shift in range(3)])
#: Pieces that are filtered at a time.
_CHUNK = 8
#: Probes that are permuted at a time: few enough to stay in the processor's cache.
_PROBES = 64


@dataclass(frozen=True, eq=False)
class PowerTests:
    """Student's t for the log power of the two states, along any field.

    With ``is_paired``, each trial gives one unit of each state. ``dipoles`` are tried on a coarse
    grid in six directions, and the largest statistic among them corrects for the search.
    """

    contrast: Contrast
    dipoles: Family
    is_paired: bool

    def statistics(self, filters: np.ndarray, sign: int) -> np.ndarray:
        """Return ``sign`` × t for the output of filters, (n_bands, k, n). A rise has t > 0."""
        values = self._log_powers(filters.astype(np.float32))
        return sign * self._t(values, self._labels[None]).reshape(filters.shape[:2])

    def log_bayes_factors(self, t: np.ndarray) -> np.ndarray:
        """Return the evidence for a change at one of the coarse places, by the BIC."""
        count, dof = len(self._labels), len(self._labels) - (1 if self.is_paired else 2)
        cost = np.log(count) / 2 + np.log(len(self.dipoles.coarse))
        return np.asarray(count / 2 * np.log1p(t**2 / dof) - cost)

    def largest(self, sign: int) -> np.ndarray:
        """Return the largest ``sign`` × t in the search, shape (1,)."""
        return np.max(sign * self._t(self._probed, self._labels[None]), axis=1)

    @cached_property
    def null(self) -> np.ndarray:
        """The largest size of t among the probes, for each permutation of the labels."""
        rng, shape = np.random.default_rng(0), (PERMUTATIONS, len(self._labels))
        if self.is_paired:
            labels = rng.choice([-1, 1], shape)
        else:
            labels = rng.permuted(np.broadcast_to(self._labels, shape), axis=1)
        parts = np.array_split(self._probed, self._probed.shape[1] // _PROBES + 1, axis=1)
        return np.max([np.abs(self._t(part, labels)).max(axis=1) for part in parts], axis=0)

    @cached_property
    def _labels(self) -> np.ndarray:
        sizes = [state.n_units for state in self.contrast.states]
        return np.ones(sizes[0]) if self.is_paired else np.repeat([1, -1], sizes)

    @cached_property
    def _probed(self) -> np.ndarray:
        gain, focus = self.dipoles.gain[self.dipoles.coarse], self.contrast.focus
        gain = gain if gain.shape[1] == 1 else _AXES.astype(np.float32) @ gain
        # Strong coherent sources cancel in the filter of each, but are a principal component.
        components = np.linalg.svd(focus, full_matrices=False)[0].T.astype(np.float32)
        fields = np.vstack([gain.reshape(-1, len(focus)), components])
        return self._log_powers(self.contrast.filters(fields))

    def _log_powers(self, filters: np.ndarray) -> np.ndarray:
        """Return each unit's mean log power, (n_units, n_bands × k), or each pair's difference.

        All pieces have one length, so the logarithm's bias is the same in both states.
        """
        states = []
        for state in self.contrast.states:
            powers = [
                np.vstack(
                    [_powers(band[at : at + _CHUNK], rows) for at in range(0, len(band), _CHUNK)]
                )
                for band, rows in zip(state.bands, filters, strict=True)
            ]
            states.append(state.unit_means(np.log(np.hstack(powers) + 1e-30)))
        if self.is_paired:
            return states[0] - states[1]
        both = np.vstack(states)
        return both - both.mean(axis=0)

    def _t(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return t, or Welch's for two samples, for each row of ``labels``."""
        labels, count = labels.astype(values.dtype), len(values)
        if self.is_paired:
            mean = labels @ values / count
            variance = (np.mean(values**2, axis=0) - mean**2) / (count - 1)
            return mean / np.sqrt(np.maximum(variance, 1e-12))
        first = (labels + 1) / 2
        size = float(first[0].sum())
        sums, squares = first @ values, first @ values**2  # all the values add up to zero
        variance = (squares - sums**2 / size) / (size * (size - 1))
        rest = count - size
        variance += (np.sum(values**2, axis=0) - squares - sums**2 / rest) / (rest * (rest - 1))
        return sums * (1 / size + 1 / rest) / np.sqrt(np.maximum(variance, 1e-12))


def _powers(pieces: np.ndarray, rows: np.ndarray) -> np.ndarray:
    seen = (pieces.reshape(-1, pieces.shape[2]) @ rows.T).reshape(*pieces.shape[:2], -1)
    return np.einsum("pkf,pkf->pf", seen, seen)
