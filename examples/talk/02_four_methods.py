"""All four methods are γ-MAP under some hyperprior, w-MAP as a limit.

    python examples/talk/02_four_methods.py [--quick]

Under the Laplace prior, w-MAP is the limit of γ-MAP with noise λ/κ and f(γ) = κ²γ/s² as κ grows.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import (
    ConvexBound,
    Exponential,
    GammaMAP,
    Laplace,
    VariationalBayes,
    WeightMAP,
    gamma_map,
)

NOISE_VAR, SCALE = 0.01, 0.1


def main(quick=False):
    """Draw the four posteriors. Return the distance from γ-MAP to w-MAP at each κ."""
    rng = np.random.default_rng(0)
    gain = rng.normal(size=(15, 30)) / np.sqrt(15)
    truth = np.zeros(30)
    truth[[4, 13, 22]] = 2, -1.5, 1
    data = gain @ truth + np.sqrt(NOISE_VAR) * rng.normal(size=15)

    layout = [["WeightMAP", "GammaMAP", "limit"], ["ConvexBound", "VariationalBayes", "limit"]]
    _, axes = plt.subplot_mosaic(layout, figsize=(13, 5.5), layout="constrained")
    fits = {}
    for method in (WeightMAP, GammaMAP, ConvexBound, VariationalBayes):
        solver = "vb" if method is VariationalBayes else "auto"
        fit = gamma_map(
            gain, data, NOISE_VAR, hyperprior=method(Laplace(SCALE)), solver=solver, tol=1e-7
        )
        fits[method], ax = fit, axes[method.__name__]
        spread = None if method is WeightMAP else 2 * np.sqrt(fit.variance)
        ax.plot(truth, "k_", ms=10, label="truth")
        ax.errorbar(range(30), fit.mean, spread, fmt="o", ms=3, label="mean ± 2 sd")
        ax.set(title=method.__name__, xlabel="column", ylabel="weight", ylim=(-2, 2.5))
    axes["GammaMAP"].legend()

    kappas = np.geomspace(1, 1e6, 3 if quick else 13)
    distances = []
    for kappa in kappas:
        hyperprior = Exponential((kappa / SCALE) ** 2)
        fit = gamma_map(gain, data, NOISE_VAR / kappa, hyperprior=hyperprior, tol=1e-7)
        distances.append(np.linalg.norm(fit.mean - fits[WeightMAP].mean))
        print(
            f"κ = {kappa:9.3g}: {distances[-1]:.1e} from w-MAP, variance {fit.variance.sum():.1e}"
        )
    axes["limit"].loglog(kappas, distances, "o-")
    axes["limit"].set(title="γ-MAP tends to w-MAP", xlabel="κ", ylabel="distance between means")
    return distances


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
