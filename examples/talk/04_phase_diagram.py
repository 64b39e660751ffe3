"""Sparse Bayesian learning recovers more than the Lasso, from one measurement vector or several.

    python examples/talk/04_phase_diagram.py [--quick]

There is no noise, so the Lasso is taken with a vanishing penalty: it is basis pursuit.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import LassoLimit, gamma_map

N_COLUMNS = 100
N_VECTORS = (1, 4)
METHODS = {"Lasso": LassoLimit(1e-6), "SBL": "sbl"}
#: A fit within this share of the truth's norm counts as recovered.
RECOVERED = 1e-3


def trial(rng, n_rows, n_active, n_vectors):
    """Return whether each method recovers one random problem."""
    gain = rng.normal(size=(n_rows, N_COLUMNS))
    gain /= np.linalg.norm(gain, axis=0)
    truth = np.zeros((N_COLUMNS, n_vectors))
    truth[:n_active] = rng.normal(size=(n_active, n_vectors))
    fits = [gamma_map(gain, gain @ truth, 0, hyperprior=each) for each in METHODS.values()]
    return [np.linalg.norm(fit.mean - truth) < RECOVERED * np.linalg.norm(truth) for fit in fits]


def main(quick=False):
    """Draw the diagrams. Return the shares recovered: vectors × method × sparsity × rows."""
    rng = np.random.default_rng(0)
    rows = np.array([20, 40]) if quick else np.arange(10, 90, 10)
    loads = np.array([0.2, 0.5, 0.7]) if quick else np.arange(1, 10) / 10
    n_trials = 4 if quick else 20
    shares = np.zeros((len(N_VECTORS), len(METHODS), len(loads), len(rows)))
    for v, k, n in np.ndindex(len(N_VECTORS), len(loads), len(rows)):
        size = (rows[n], round(loads[k] * rows[n]), N_VECTORS[v])
        shares[v, :, k, n] = np.mean([trial(rng, *size) for _ in range(n_trials)], axis=0)

    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    for v, n_vectors in enumerate(N_VECTORS):
        for m, name in enumerate(METHODS):
            mesh = axes[v, m].pcolormesh(rows / N_COLUMNS, loads, shares[v, m], vmin=0, vmax=1)
            title = f"{name}, t = {n_vectors}: {shares[v, m].mean():.0%} recovered"
            axes[v, m].set(title=title, xlabel="rows / columns", ylabel="non-zeros / rows")
            print(title)
        print(f"The Lasso is ahead in {(shares[v, 0] > shares[v, 1]).sum()} of the cells")
    figure.colorbar(mesh, ax=axes, label="share recovered")
    return shares


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
