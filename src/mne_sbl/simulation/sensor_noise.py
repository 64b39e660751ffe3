"""Gaussian sensor noise with a given covariance and band."""

from copy import deepcopy
from dataclasses import dataclass

import mne
import numpy as np
from scipy.signal import fftconvolve

#: Seconds of other noise behind an estimated covariance: the baselines of 150 trials.
COVARIANCE_DURATION = 30.0
#: Eigenvalues of a correlation matrix below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Noise:
    """Low-passed noise whose covariance is ``colorer @ colorer.T``."""

    colorer: np.ndarray
    sfreq: float
    lowpass: float | None

    def draw(self, n_trials: int, n_times: int, rng: np.random.Generator) -> np.ndarray:
        """Return single trials, (n_trials, n_channels, n_times)."""
        taps = np.ones(1)
        if self.lowpass is not None:
            taps = mne.filter.create_filter(None, self.sfreq, None, self.lowpass, verbose="error")
        white = rng.standard_normal((n_trials, self.colorer.shape[1], n_times + len(taps) - 1))
        kernel = (taps / np.linalg.norm(taps))[None, None]
        return self.colorer @ fftconvolve(white, kernel, mode="valid", axes=-1)

    def estimate_covariance(self, info: mne.Info, rng: np.random.Generator) -> mne.Covariance:
        """Return the sample covariance of other noise, with the error that its band implies."""
        rate = self.sfreq if self.lowpass is None else 2 * self.lowpass
        rank = self.colorer.shape[1]
        n_independent = max(round(COVARIANCE_DURATION * rate), 2 * rank)
        # Bartlett's decomposition: a Wishart draw without the samples.
        root = np.tril(rng.standard_normal((rank, rank)), -1)
        np.fill_diagonal(root, np.sqrt(rng.chisquare(n_independent - np.arange(rank))))
        root = self.colorer @ root
        n_samples = round(n_independent * self.sfreq / rate)
        return mne.Covariance(
            root @ root.T / n_independent, info.ch_names, [], deepcopy(info["projs"]), n_samples
        )


def covariance_root(noise_cov: mne.Covariance, names: list[str]) -> np.ndarray:
    """Return R, (n_channels, rank), such that R Rᵀ is the covariance of the named channels."""
    picks = mne.pick_channels(noise_cov.ch_names, names, ordered=True)
    data = np.asarray(noise_cov.data, dtype=float)
    matrix = np.diag(data[picks]) if noise_cov["diag"] else data[np.ix_(picks, picks)]
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        raise ValueError(
            "noise_cov must be finite, with a positive variance on every channel. "
            "Mark the flat channels bad, or recompute it."
        )
    std = np.sqrt(np.diag(matrix))
    values, vectors = np.linalg.eigh(matrix / np.outer(std, std))
    keep = values > _RANK_TOLERANCE * values[-1]
    return std[:, None] * vectors[:, keep] * np.sqrt(values[keep])
