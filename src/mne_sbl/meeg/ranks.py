"""How many dimensions MEG or EEG data have left after preprocessing."""

from __future__ import annotations

from collections.abc import Mapping

import mne
import numpy as np

from ..core.noise.rank import numerical_rank

Rank = str | Mapping[str, int] | None

#: The ratio of neighbouring eigenvalues of the data that only an emptied direction shows.
ABRUPT = 1e4
#: The ranks that Maxwell filtering leaves, and the samples that are enough to show one.
MAXWELL_RANKS = range(40, 96)
MAXWELL_SAMPLES = 100
#: The directions after an abrupt end that must all be empty.
MAXWELL_MARGIN = 24


def rank_limit(rank: Rank, kind: str, info: mne.Info, n_full: int) -> int:
    """Return the most dimensions that MEG or EEG can have."""
    if isinstance(rank, Mapping):
        if not set(rank) <= {"meg", "mag", "grad", "eeg"} or min(rank.values(), default=1) < 1:
            raise ValueError(f"rank must map 'meg' and 'eeg' to positive numbers, not {rank!r}.")
        keys = ["eeg"] if kind == "eeg" else ["meg"] if "meg" in rank else ["mag", "grad"]
        if any(key in rank for key in keys):
            return min(sum(int(rank.get(key, 0)) for key in keys), n_full)
    elif rank == "full":
        return n_full
    elif rank not in (None, "info"):
        raise ValueError(f"rank must be None, 'info', 'full' or a dict, not {rank!r}.")
    for step in info["proc_history"] if kind == "meg" else []:
        if n_free := step.get("max_info", {}).get("sss_info", {}).get("nfree"):
            return min(int(n_free), n_full)
    return n_full


def unrecorded_rank(data: np.ndarray, types: np.ndarray) -> int | None:
    """Find the rank of MEG data that have lost the record of their Maxwell filtering."""
    if min(data.shape) < MAXWELL_SAMPLES:
        return None
    scaled = data / type_scale(np.mean(data**2, axis=1), types)[:, None]
    some = scaled[:, np.linspace(0, data.shape[1] - 1, MAXWELL_SAMPLES).astype(int)]
    values = np.linalg.eigvalsh(some.T @ some)[::-1]
    count = numerical_rank(values)
    if count not in MAXWELL_RANKS or values[count - 1] <= ABRUPT * abs(values[count]):
        return None
    # An interpolated stretch of time lowers the rank of a few samples too, but not that of all.
    values = np.linalg.eigvalsh(scaled @ scaled.T)[::-1]
    return count if values[count - 1] > ABRUPT * abs(values[count]) else None


def filled_rank(whitener: np.ndarray, data: np.ndarray) -> int | None:
    """Find where Maxwell-filtered data end in a covariance that regularizing made full again."""
    power = np.mean((whitener @ data[:, :: max(data.shape[1] // 16, 1)]) ** 2, axis=1)
    ends = (n for n in MAXWELL_RANKS if power[n - 1] > ABRUPT * power[n : n + MAXWELL_MARGIN].max())
    return next(ends, None)


def type_scale(variances: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Give each channel the median standard deviation of its type."""
    medians = np.array([np.median(variances[types == kind]) for kind in range(types.max() + 1)])
    return np.sqrt(np.where(medians > 0, medians, 1.0))[types]
