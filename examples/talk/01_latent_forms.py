"""A sparse prior is both a mixture of Gaussians and the upper envelope of scaled Gaussians.

python examples/talk/01_latent_forms.py [--quick]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import integrate, stats

from mne_sbl import GeneralizedGaussian, Jeffreys, Laplace, StudentT

PRIORS = [Laplace(), StudentT(2), GeneralizedGaussian(0.5), Jeffreys()]


def main(quick=False):
    """Draw each prior with both forms. Return the largest relative gap of either."""
    weights = np.linspace(-4, 4, 20 if quick else 200)
    gamma = np.geomspace(1e-6, 1e12, 4000)[:, None]
    gaussians = stats.norm.pdf(weights, scale=np.sqrt(gamma))
    _, axes = plt.subplots(1, len(PRIORS), figsize=(13, 3.4), layout="constrained")
    gaps = []
    for prior, ax in zip(PRIORS, axes, strict=True):
        density = prior.density(weights)
        bounds = gaussians * prior.bound_factor(gamma)
        mixed = gaussians * prior.mixing_density(gamma) * gamma
        mixture = integrate.trapezoid(mixed, np.log(gamma), axis=0)
        gaps.append(np.abs([mixture / density - 1, bounds.max(axis=0) / density - 1]).max())
        print(f"{prior!r:32} largest relative gap {gaps[-1]:.1e}")
        lines = ax.plot(weights, bounds[1100:1750:60].T, color="C0", lw=0.7)
        lines[0].set_label("N(w; 0, γ) φ(γ)")
        ax.plot(weights, density, "k", lw=2, label="p(w)")
        ax.plot(weights[::6], mixture[::6], "C1o", ms=4, label="∫ N(w; 0, γ) p(γ) dγ")
        ax.set(title=repr(prior), xlabel="w", ylim=(0, 1.05 * min(density.max(), 3)))
    axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return max(gaps)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
