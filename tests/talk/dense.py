"""Naive dense formulas, which share no code with the package."""

import numpy as np


def sparse_problem(n_rows, n_columns, n_times=1, *, n_active=3, noise=0.1, seed=0):
    """Return a gain with unit columns, the data and the weights, whose first rows are active."""
    rng = np.random.default_rng(seed)
    gain = rng.normal(size=(n_rows, n_columns))
    gain /= np.linalg.norm(gain, axis=0)
    weights = np.zeros((n_columns, n_times))
    weights[:n_active] = rng.choice([-1, 1], (n_active, n_times)) * rng.uniform(
        1, 2, (n_active, n_times)
    )
    return gain, gain @ weights + noise * rng.normal(size=(n_rows, n_times)), weights


def posterior(gain, data, noise_var, gamma):
    """Return the mean and covariance of the weights, for positive variances."""
    covariance = np.linalg.inv(gain.T @ gain / noise_var + np.diag(1 / gamma))
    return covariance @ gain.T @ data / noise_var, covariance


def terms(blocks, data, noise_var, gamma):
    """Return tr(SΣ⁻¹), log|Σ|, and qᵢ and tr(LᵢᵀΣ⁻¹Lᵢ) for each block Lᵢ."""
    sigma = noise_var * np.eye(len(data))
    sigma += sum(value * block @ block.T for value, block in zip(gamma, blocks, strict=True))
    inverse, n_times = np.linalg.inv(sigma), data.shape[1]
    power = [np.sum((block.T @ inverse @ data) ** 2) / n_times for block in blocks]
    sensitivity = [np.trace(block.T @ inverse @ block) for block in blocks]
    fit = np.trace(data.T @ inverse @ data) / n_times
    return fit, np.linalg.slogdet(sigma)[1], np.array(power), np.array(sensitivity)
