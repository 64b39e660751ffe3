"""Every solver descends the same cost, and the reweighted cone programme in the fewest steps.

python examples/talk/06_solvers.py [--quick]
"""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import gamma_map

SOLVERS = ["soc", "greedy", "mackay", "convex_bound", "em"]
#: Rows, columns, samples and group size.
SMALL, LARGE = (30, 60, 1, 1), (300, 15_000, 20, 3)


def main(quick=False):
    """Draw the cost by iteration. Return each solver's last cost, one row a problem."""
    rng = np.random.default_rng(0)
    sizes = [SMALL] if quick else [SMALL, LARGE]
    _, axes = plt.subplots(1, len(sizes), figsize=(11, 4), squeeze=False, layout="constrained")
    costs = []
    print("| problem | solver | iterations | CPU seconds | cost |\n|---|---|---|---|---|")
    for (n_rows, n_columns, n_times, group_size), ax in zip(sizes, axes[0], strict=True):
        gain = rng.normal(size=(n_rows, n_columns))
        data = gain[:, :6] @ rng.normal(size=(6, n_times)) + rng.normal(size=(n_rows, n_times))
        name, histories = f"{n_rows} × {n_columns}", {}
        for solver in SOLVERS:
            start = time.process_time()
            fit = gamma_map(gain, data, group_size=group_size, solver=solver)
            seconds, histories[solver] = time.process_time() - start, fit.history
            print(
                f"| {name} | {solver} | {len(fit.history) - 1} | {seconds:.3f} | {fit.cost:.3f} |"
            )
        costs.append([history[-1] for history in histories.values()])
        for solver, history in histories.items():
            ax.semilogy(np.maximum(history - min(costs[-1]), 1e-8), label=solver)
        ax.set(title=name, xlabel="iteration", ylabel="cost above the lowest found")
        ax.legend()
    return np.array(costs)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
