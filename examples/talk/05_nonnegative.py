"""Reweighting recovers many non-negative codes that the non-negative Lasso misses.

    python examples/talk/05_nonnegative.py [--quick]

The dictionary is 50 × 100 and Gaussian, with unit columns. The code has 30 half-normal weights.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import nonnegative_code

N_ROWS, N_COLUMNS, N_ACTIVE = 50, 100, 30
N_SHOWN = 15


def trial(rng):
    """Return whether one random code is recovered after each iteration."""
    dictionary = rng.normal(size=(N_ROWS, N_COLUMNS))
    dictionary /= np.linalg.norm(dictionary, axis=0)
    truth = np.zeros(N_COLUMNS)
    truth[:N_ACTIVE] = np.abs(rng.normal(size=N_ACTIVE))
    codes = []
    nonnegative_code(dictionary, dictionary @ truth, callback=codes.append)
    recovered = np.abs(np.array(codes) - truth).max(axis=1) < 1e-6
    return recovered[np.minimum(np.arange(N_SHOWN), len(codes) - 1)]


def main(quick=False):
    """Draw and return the share recovered after each iteration."""
    rng = np.random.default_rng(0)
    n_trials = 40 if quick else 1000
    shares = np.mean([trial(rng) for _ in range(n_trials)], axis=0)
    for iteration, share in enumerate(shares, 1):
        print(f"Iteration {iteration:2}: {share:.1%}")
    _, ax = plt.subplots(layout="constrained")
    ax.plot(range(1, N_SHOWN + 1), shares, "o-", label="reweighted")
    ax.axhline(shares[0], color="k", ls="--", label="non-negative Lasso")
    ax.set(title=f"{n_trials} trials", xlabel="iteration", ylabel="share recovered", ylim=(0, 1))
    ax.legend(loc="lower right")
    return shares


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
