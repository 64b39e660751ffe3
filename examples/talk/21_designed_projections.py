"""Designed projections reach a given error with fewer rows than random ones.

Designed rows find the spikes no sooner than random ones, and can take a few rows more. They then
put their energy on those spikes, so the saving is for errors near the noise level.

python examples/talk/21_designed_projections.py [--quick]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import gamma_map
from mne_sbl.design import adaptive_sensing

NOISE_STD, TARGETS = 0.03, (0.2, 0.1)


def errors(n_columns, n_active, counts, seed):
    """Return the relative error at each number of rows, for each way to choose them."""
    rng = np.random.default_rng(seed)
    weights = np.zeros(n_columns)
    weights[rng.choice(n_columns, n_active, replace=False)] = rng.choice([-1, 1], n_active)
    pool = rng.standard_normal((10 * n_columns, n_columns))
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)

    def measure(row):
        return row @ weights + NOISE_STD * rng.standard_normal()

    curves = []
    for options in ({"n_initial": counts[-1]}, {"candidates": pool}, {}):
        taken = adaptive_sensing(measure, n_columns, counts[-1], NOISE_STD**2, seed=rng, **options)
        fits = [
            gamma_map(taken.rows[:n], taken.data[:n], NOISE_STD**2, gamma_init=1, tol=0.01)
            for n in counts
        ]
        curves.append([np.linalg.norm(fit.mean - weights) / np.sqrt(n_active) for fit in fits])
    return curves


def main(quick=False):
    """Return the mean number of rows from which the error stays below the last target."""
    n_columns, n_active, n_trials = (64, 6, 6) if quick else (128, 10, 30)
    counts = np.arange(2 * n_active, 7 * n_active, 2).tolist()
    curves = np.array([errors(n_columns, n_active, counts, seed) for seed in range(n_trials)])
    names = ["random", "best of a pool of random rows", "designed"]
    _, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for name, runs in zip(names, curves.swapaxes(0, 1), strict=True):
        ax.semilogy(counts, np.median(runs, axis=0), label=name)
        ax.fill_between(counts, *np.percentile(runs, [25, 75], axis=0), alpha=0.2)
    for target in TARGETS:
        ax.axhline(target, color="k", lw=0.5)
        needed = np.where(curves > target, counts, counts[0] - 2).max(axis=2).mean(axis=0) + 2
        for name, count in zip(names, needed, strict=True):
            print(f"{name:30} {count:.1f} rows for an error below {target}")
    ax.set(
        xlabel="rows",
        ylabel="relative error: median and quartiles",
        title=f"{n_active} spikes in {n_columns}",
    )
    ax.legend()
    return needed


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
