"""Run seeded random problems through gamma_map, and check every answer with separate dense code.

    python examples/benchmarks/random_problems.py [--count 10000] [--first 0]

The problems span scales from 1e-20 to 1e20, with duplicate, zero and nearly parallel columns, more
rows than columns, no noise, and every kind of component.
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np

from mne_sbl import Components, ConvergenceWarning, Exponential, LassoLimit, gamma_map

#: A claim of convergence is false if the dense code finds stationarity missed by more than this.
STATIONARITY = 1e-3
#: These problems take milliseconds, so one that takes this many seconds has hung.
HANG = 10.0


def draw_gain(rng):
    n_rows, n_columns = int(2 ** rng.uniform(0, 6)), 3 * int(2 ** rng.uniform(0, 6))
    gain = rng.standard_normal((n_rows, n_columns))
    kind = rng.choice(["plain", "smooth", "low rank", "uneven"])
    if kind == "smooth":
        distance = rng.random((n_rows, 1)) - np.linspace(0, 1, n_columns)
        gain = np.exp(-((distance / rng.uniform(0.05, 0.3)) ** 2))
    elif kind == "low rank":
        rank = rng.integers(1, n_rows + 1)
        gain = rng.standard_normal((n_rows, rank)) @ gain[:rank]
    elif kind == "uneven":
        gain *= 10 ** rng.uniform(-4, 4, n_columns)
    if rng.random() < 0.3:
        copies, originals = rng.integers(n_columns, size=(2, n_columns // 3))
        gain[:, copies] = gain[:, originals]
    if rng.random() < 0.3:
        gain[:, rng.integers(n_columns, size=n_columns // 3)] = 0
    return gain


def draw_components(rng, n_columns):
    kind = rng.choice(["columns", "groups", "overlapping", "factors"])
    count = rng.integers(1, n_columns + 1)
    if kind == "overlapping":
        sets = [np.unique(rng.integers(n_columns, size=rng.integers(1, 6))) for _ in range(count)]
        return Components.from_indices(n_columns, sets)
    if kind == "factors":
        sizes = rng.integers(1, 4, size=count)
        shape = (n_columns, sizes.sum())
        factor = rng.standard_normal(shape) * (rng.random(shape) < 3 / n_columns)
        return Components.from_stacked(factor, sizes)
    return Components.groups(n_columns, 3 if kind == "groups" else 1)


def draw(seed):
    """Return the arguments of gamma_map for one problem."""
    rng = np.random.default_rng(seed)
    gain = draw_gain(rng)
    n_columns = gain.shape[1]
    n_times = rng.choice([1, 2, 5, 40])
    sources = rng.integers(n_columns, size=rng.integers(0, 8))
    data = gain[:, sources] @ rng.standard_normal((len(sources), n_times))
    data /= np.abs(data).max() or 1.0
    noise = 0.0 if rng.random() < 0.15 else 10 ** rng.uniform(-6, 1)
    data += noise * rng.standard_normal(data.shape)
    assumed = noise * rng.choice([0.0, 0.1, 1.0, 1.0, 1.0, 3.0])
    gain_scale, data_scale = 10 ** rng.uniform(-20, 20, 2)
    components = draw_components(rng, n_columns)
    rate = (gain_scale / data_scale) ** 2 * 10 ** rng.uniform(-3, 3)
    hyperpriors = [
        "sbl",
        "sbl",
        Exponential(rate),
        Exponential(rate * rng.random(len(components))),
        LassoLimit(10 ** rng.uniform(-3, 0)),
    ]
    dtype, order = rng.choice(["float32", "float64"]), rng.choice(["C", "F"])
    return {
        "gain": np.asarray(gain * gain_scale, dtype, order=order),
        "data": data * data_scale,
        "noise_var": (assumed * data_scale) ** 2,
        "components": components,
        "hyperprior": hyperpriors[rng.integers(len(hyperpriors))],
    }


def dense_violation(result, gain, data, components, hyperprior, **_):
    """Return the departure from stationarity, from the eigenvectors of the data's covariance."""
    columns = gain.astype(float) @ components.factor.toarray()
    vectors, values, _ = np.linalg.svd(columns * np.repeat(np.sqrt(result.gamma), components.sizes))
    spectrum = np.full(len(gain), result.noise_var)
    spectrum[: len(values)] += values**2
    whitener = vectors.T / np.sqrt(spectrum)[:, None]

    def block_power(matrix):
        return np.add.reduceat((matrix**2).sum(axis=1), components.offsets[:-1])

    power = block_power((whitener @ columns).T @ (whitener @ data))
    if isinstance(hyperprior, LassoLimit):
        critical = block_power(columns.T @ data).max() / result.noise_var**2
        weight = np.full(len(power), hyperprior.fraction**2 * critical)
    else:
        power /= data.shape[1]
        weight = block_power((whitener @ columns).T) + getattr(hyperprior, "alpha", 0.0)
    excess = np.divide(power, weight, out=np.zeros_like(power), where=weight > 0) - 1
    return np.where(result.gamma > 0, np.abs(excess), excess).max()


def outcome(seed):
    """Solve one problem and say how it went."""
    problem = draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings(
            "ignore", "noise_var=0 asks for an exact fit"
        )  # often there is none
        start = time.process_time()
        result = gamma_map(**problem)
        elapsed = time.process_time() - start
        outputs = [result.gamma, result.mean, result.history]
        if not isinstance(problem["hyperprior"], LassoLimit):
            outputs.append(result.variance)
    if not all(np.isfinite(output).all() for output in outputs):
        return "NaN"
    if elapsed > HANG:
        return "hang"
    if not result.converged:
        return "stopped short, with a warning" if caught else "stopped short silently"
    if dense_violation(result, **problem) > STATIONARITY:
        return "false claim of convergence"
    return "converged"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    outcomes = {seed: outcome(seed) for seed in range(options.first, options.first + options.count)}
    counts = Counter(outcomes.values())
    faults = ["NaN", "hang", "false claim of convergence", "stopped short silently"]
    print("| outcome | problems | target | first seeds |\n|---|---|---|---|")
    for name in ["converged", "stopped short, with a warning", *faults]:
        seeds = [seed for seed, found in outcomes.items() if found == name != "converged"]
        target = 0 if name in faults else ""
        print(f"| {name} | {counts[name]} | {target} | {' '.join(map(str, seeds[:10]))} |")
    return int(any(counts[name] for name in faults))


if __name__ == "__main__":
    raise SystemExit(main())
