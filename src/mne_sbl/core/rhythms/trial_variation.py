"""Weigh a change of power against how much the power varies from trial to trial."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..sources.families import Family
from .contrast import Contrast
from .spectra import filtered_powers

#: Permutations of the trials. The least p-value is 0.001.
PERMUTATIONS = 999
#: The axes of an icosahedron: no direction is more than 37 degrees from one.
_GOLDEN = (1 + 5**0.5) / 2
_AXES = np.array([np.roll([0, sign, _GOLDEN], shift) for sign in (1, -1) for shift in range(3)])
#: Probes that are permuted at a time: few enough to stay in the processor's cache.
_PROBES = 128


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
        values = self._log_powers(filters[:, :, None])
        return sign * self._t(self._ratios(values, self._labels)).reshape(filters.shape[:2])

    def log_bayes_factors(self, t: np.ndarray) -> np.ndarray:
        """Return the evidence for a change at one of the coarse places (Wagenmakers, 2007)."""
        count, dof = sum(self._sizes), sum(self._sizes) - len(self._sizes)
        cost = np.log(count) / 2 + np.log(len(self.dipoles.coarse))
        return np.asarray(count / 2 * np.log1p(t**2 / dof) - cost)

    def largest(self, sign: int) -> np.ndarray:
        """Return the largest ``sign`` × t in the search, shape (1,)."""
        return self._t(np.max(sign * self._ratios(self._probed, self._labels), keepdims=True))

    @cached_property
    def null(self) -> np.ndarray:
        """The largest size of t among the probes, for each permutation of the labels."""
        rng, shape = np.random.default_rng(0), (PERMUTATIONS, len(self._labels))
        if self.is_paired:
            labels: np.ndarray = rng.choice([-1, 1], shape)
        else:
            labels = rng.permuted(np.broadcast_to(self._labels, shape), axis=1)
        parts = np.array_split(self._probed, self._probed.shape[1] // _PROBES + 1, axis=1)
        labels = labels.astype(np.float32)
        return self._t(np.max([np.abs(self._ratios(x, labels)).max(axis=1) for x in parts], axis=0))

    @property
    def _sizes(self) -> list[int]:
        return [state.n_units for state in self.contrast.states][self.is_paired :]

    @property
    def _labels(self) -> np.ndarray:
        return np.repeat([1, 0][: len(self._sizes)], self._sizes)

    @cached_property
    def _probed(self) -> np.ndarray:
        gain, precisions = self.dipoles.gain[self.dipoles.coarse], self.contrast.precisions
        filters = (gain.reshape(-1, gain.shape[2]) @ precisions).reshape(-1, *gain.shape)
        # Strong coherent sources cancel in the filter of each, but are a principal component.
        components = np.linalg.svd(self.contrast.focus, full_matrices=False)[0].T @ precisions
        return np.hstack([self._log_powers(filters), self._log_powers(components[:, :, None])])

    def _log_powers(self, filters: np.ndarray) -> np.ndarray:
        """Return each unit's mean log power, less that of all units or of its pair's other one.

        ``filters`` is (n_bands, k, n_axes, n), and three axes give six directions. All pieces have
        one length, so the logarithm's bias is the same in both states.
        """
        directions, states = _AXES if filters.shape[2] == 3 else None, []
        for state in self.contrast.states:
            pairs = zip(state.bands, filters, strict=True)
            powers = np.hstack([filtered_powers(*pair, directions) for pair in pairs])
            states.append(state.unit_means(np.log(powers)))
        if self.is_paired:
            return states[0] - states[1]
        both = np.vstack(states)
        return both - both.mean(axis=0)

    def _ratios(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the labelled sum over its standard error about zero, for each row of labels.

        t rises with this ratio, which is quicker to compute.
        """
        labels, squares = labels.astype(values.dtype, copy=False), values**2
        weights = [1 / (size * (size - 1)) for size in self._sizes]
        variance = weights[-1] * squares.sum(axis=0) + 1e-30
        if not self.is_paired:
            variance = labels @ ((weights[0] - weights[1]) * squares + variance / self._sizes[0])
        return labels @ values / np.sqrt(variance)

    def _t(self, ratios: np.ndarray) -> np.ndarray:
        """Return t, or Welch's for two samples, whose values add up to zero."""
        sizes = np.array(self._sizes)
        left = 1 - ratios**2 * np.sum(1 / (sizes**2 * (sizes - 1)))
        return ratios * np.sum(1 / sizes) / np.sqrt(np.maximum(left, 1e-12))
