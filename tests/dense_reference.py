"""Naive dense formulas for the γ-MAP problem, which share no code with the package."""

import numpy as np


def problem(seed=0, n_rows=12, n_columns=36, n_times=7, n_sources=3, noise=0.3):
    """Return a gain with correlated neighbours, and data from a few of its columns."""
    rng = np.random.default_rng(seed)
    gain = rng.standard_normal((n_rows, n_columns))
    gain += 0.8 * np.roll(gain, 1, axis=1)
    sources = rng.choice(n_columns, n_sources, replace=False)
    data = gain[:, sources] @ rng.standard_normal((n_sources, n_times))
    return gain, data + noise * rng.standard_normal(data.shape)


def group_covariances(n_columns, size=1):
    return [np.diag(1.0 * (np.arange(n_columns) // size == i)) for i in range(n_columns // size)]


class Dense:
    """Everything at one γ, by explicit inverses."""

    def __init__(self, gain, data, noise_var, covariances, gamma):
        data = data.reshape(len(data), -1)
        prior = sum(value * matrix for value, matrix in zip(gamma, covariances, strict=True))
        model = noise_var * np.eye(len(gain)) + gain @ prior @ gain.T
        precision = np.linalg.inv(model)
        sample = data @ data.T / data.shape[1]
        fields = [gain @ matrix @ gain.T for matrix in covariances]
        self.gamma = gamma
        self.cost = np.trace(sample @ precision) + np.linalg.slogdet(model)[1]
        self.power = np.array([np.trace(precision @ sample @ precision @ f) for f in fields])
        self.sensitivity = np.array([np.trace(precision @ field) for field in fields])
        self.mean = prior @ gain.T @ precision @ data
        self.covariance = prior - prior @ gain.T @ precision @ gain @ prior

    def violation(self, slope=0.0):
        excess = self.power / (self.sensitivity + slope) - 1
        return np.where(self.gamma > 0, np.abs(excess), excess).max()
