"""The model in which every feature matters a little: one variance for all, by the evidence."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from ..core.blas import add_to_diagonal, cholesky, column_power, lower_gram, matmul, solve_lower
from .system import System

#: The range searched for the ratio of signal to noise power, and the precision in its logarithm.
SIGNAL_TO_NOISE = (1e-2, 1e5)
PRECISION = 0.3


class Ridge(NamedTuple):
    """The γ of each feature, λ, and −2 log evidence less that of noise alone."""

    gamma: np.ndarray
    noise_var: float
    score: float


def fit_ridge(system: System) -> Ridge:
    """Maximise the evidence over λ and one γ, which each feature divides by its own power."""
    power = column_power(system.gain).reshape(-1, system.width).sum(axis=1)
    shares = np.divide(1, power, out=np.zeros_like(power), where=power > 0)
    shares *= system.n_rows / max(int(np.count_nonzero(power)), 1)
    gain = system.gain * np.repeat(np.sqrt(shares), system.width)
    is_wide = gain.shape[1] >= len(gain)
    gram = lower_gram(gain.T if is_wide else gain)
    right = system.data if is_wide else matmul(gain.T, system.data)
    total, n_targets = column_power(system.data).sum(), system.data.shape[1]
    fits = []

    def score(log_ratio: float) -> float:
        ratio = np.exp(log_ratio)
        root = cholesky(add_to_diagonal(gram * ratio, 1.0))
        part = column_power(solve_lower(root, right)).sum()
        misfit = part if is_wide else total - ratio * part
        value = system.n_rows * np.log(misfit / total) + 2 * np.log(root.diagonal()).sum()
        noise_var = misfit / (system.n_rows * n_targets)
        fits.append(Ridge(ratio * noise_var * shares, noise_var, n_targets * value))
        return value

    bounds = np.log(SIGNAL_TO_NOISE)
    optimize.minimize_scalar(score, bounds=bounds, method="bounded", options={"xatol": PRECISION})
    return min(fits, key=lambda fit: fit.score)
