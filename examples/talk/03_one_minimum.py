"""With f(γ) = αγ and no noise, a single non-zero is found from any start. With log γ it is not.

python examples/talk/03_one_minimum.py [--quick]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import Exponential, InverseGamma, gamma_map

HYPERPRIORS = {
    "f = 0": Exponential(0),
    "f = γ": Exponential(1),
    "f = 100 γ": Exponential(100),
    "f = log γ": InverseGamma(1, 0),
}
N_ROWS, N_COLUMNS = 5, 20


def main(quick=False):
    """Draw the error from random starts. Return the share recovered under each hyperprior."""
    rng = np.random.default_rng(0)
    n_starts = 10 if quick else 300
    errors = {name: [] for name in HYPERPRIORS}
    for _ in range(n_starts):
        gain = rng.normal(size=(N_ROWS, N_COLUMNS))
        gain /= np.linalg.norm(gain, axis=0)
        truth = np.eye(N_COLUMNS)[rng.integers(N_COLUMNS)]
        start = np.exp(3 * rng.normal(size=N_COLUMNS))
        for name, hyperprior in HYPERPRIORS.items():
            fit = gamma_map(gain, gain @ truth, 0, hyperprior=hyperprior, gamma_init=start)
            errors[name].append(np.linalg.norm(fit.mean - truth))

    _, ax = plt.subplots(layout="constrained")
    shares = {name: np.mean(np.less(values, 1e-6)) for name, values in errors.items()}
    for place, (name, values) in enumerate(errors.items()):
        ax.semilogy(place + rng.uniform(-0.3, 0.3, n_starts), values, ".", ms=4)
        print(f"{name:10} {shares[name]:.0%} of {n_starts} starts")
    ax.set_xticks(range(len(shares)), [f"{name}\n{share:.0%}" for name, share in shares.items()])
    ax.set(title="One non-zero, from random starts", ylabel="distance from the truth")
    return shares


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
