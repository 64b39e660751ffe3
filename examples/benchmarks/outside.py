"""Run invertmeeg's four simulated sets on our template head, beside three of its solvers.

The simulator, the solvers with their recommended settings, and the score are invertmeeg's. As in
its own benchmark, every method gets the true forward model, 50 samples with no baseline, and a
covariance estimated from 200 other samples of the noise. The peers' answers are kept on disk.
"""

# ruff: noqa: E402
import argparse
import hashlib
import sys
import time
from functools import cache, partial
from importlib.metadata import version
from typing import NamedTuple
from unittest.mock import MagicMock

import mne
import numpy as np
import setups
from scipy.spatial.distance import cdist
from timing import print_table

from mne_sbl import solve_inverse
from mne_sbl.simulation import template_head

# The wheel of invertmeeg 1.1.0 lacks this module. Its scores import it, and never use it.
sys.modules.setdefault("invert.models.priors", MagicMock())

from invert.benchmark import BENCHMARK_DATASETS, BenchmarkRunner
from invert.evaluate import eval_emd, eval_mean_localization_error
from invert.simulate import SimulationConfig, SimulationGenerator
from invert.solver_registry import get_solver_class, get_solver_spec

SETS = {
    "focal": "focal_source",
    "multiple": "multi_source",
    "extended": "extended_source",
    "noisy": "noisy",
}
PEERS = ("FlexChampagne", "OmniChampagne", "AltProj")
#: The first set's seed. Each further set takes the next.
SEEDS = {"develop": 0, "report": 1000}
#: The cases of a set. They are always drawn together, so that fewer are the first of these.
CASES = 50
#: The samples behind the simulator's covariance.
NOISE_SAMPLES = SimulationConfig().noise_cov_n_baseline
#: Volts: the noise of a usual average. The simulator's units are arbitrary, and mne-sbl's are not.
NOISE = 1e-6
#: Millimetres. invertmeeg gives an empty estimate no score, which would reward giving up.
EMPTY = 80.0


class Case(NamedTuple):
    evoked: mne.Evoked
    noise_cov: mne.Covariance
    truth: np.ndarray


@cache
def head():
    """Return 32 BioSemi electrodes, and their forward model on ico3 with fixed orientations."""
    built = cache(partial(template_head, "biosemi32"))
    info = mne.io.read_info(setups.cached("biosemi32-info.fif", lambda to: built().info.save(to)))
    info = mne.Info({**info, "projs": []})  # the simulated data have no reference
    path = setups.cached("biosemi32-fwd.fif", lambda to: built().forward.save(to))
    return info, mne.convert_forward_solution(mne.read_forward_solution(path), force_fixed=True)


@cache
def cases(name, purpose):
    """Return the cases of one set, in the simulator's own units."""
    info, forward = head()
    recipe = BENCHMARK_DATASETS[SETS[name]].model_dump(exclude={"name", "description", "n_samples"})
    seed = SEEDS[purpose] + list(SETS).index(name)
    config = SimulationConfig(**recipe, batch_size=CASES, random_seed=seed, return_noise_cov=True)
    data, truths, details = next(SimulationGenerator(forward, config=config).generate())
    return [
        Case(
            mne.EvokedArray(values, info),
            mne.Covariance(noise, info.ch_names, [], [], NOISE_SAMPLES),
            truth,
        )
        for values, noise, truth in zip(data, details["noise_cov_est_scaled"], truths, strict=True)
    ]


def in_volts(case):
    """Return the data and the covariance with noise of ``NOISE``. As simulated, it is far more."""
    scale = NOISE / np.sqrt(case.noise_cov.data.diagonal().mean())
    evoked, noise_cov = case.evoked.copy(), case.noise_cov.copy()
    evoked.data *= scale
    noise_cov["data"] *= scale**2
    return evoked, noise_cov


def ours(case, **options):
    """Return each location's mean absolute amplitude, which is what is scored, and CPU seconds."""
    evoked, noise_cov = in_volts(case)
    start = time.process_time()
    stc = solve_inverse(evoked, head()[1], noise_cov, **options)
    return np.abs(stc.data).mean(axis=1), time.process_time() - start


def peer(name, case):
    """Return the same for one of invertmeeg's solvers, from the cache if it is there."""
    fingerprint = f"{version('invertmeeg')} {np.linalg.norm(case.evoked.data):.8e}"
    path = setups.cached(
        f"{name}-{hashlib.sha256(fingerprint.encode()).hexdigest()[:12]}.npz",
        lambda path: np.savez(path, *_solve(name, case)),
    )
    with np.load(path) as stored:
        return tuple(stored.values())


def _solve(name, case):
    (info, forward), spec = head(), get_solver_spec(name)
    settings = BenchmarkRunner(forward, info, [name]).solver_params[spec.solver_id]
    options = {key.removeprefix("init__"): value for key, value in settings.items()}
    solver = get_solver_class(name)(**spec.default_kwargs, **options)
    forward, evoked, noise_cov = forward.copy(), case.evoked.copy(), case.noise_cov.copy()
    start = time.process_time()
    solver.make_inverse_operator(forward, evoked, alpha="auto", noise_cov=noise_cov)
    stc = solver.apply_inverse_operator(evoked)
    return np.abs(stc.data).mean(axis=1), time.process_time() - start


@cache
def _geometry():
    forward = head()[1]
    places = 1e3 * forward["source_rr"]
    return mne.spatial_src_adjacency(forward["src"]), places, cdist(places, places)


def errors(case, estimate):
    """Return invertmeeg's localization error and earth mover's distance, in millimetres."""
    if not estimate.any():
        return EMPTY, EMPTY
    (adjacency, places, distances), truth = _geometry(), np.abs(case.truth).mean(axis=1)
    peaks = eval_mean_localization_error(
        truth, estimate, adjacency, adjacency, places, places, distances
    )
    return peaks, eval_emd(distances, truth, estimate)


METHODS = {
    "mne-sbl": ours,
    "mne-sbl with patches": partial(ours, components="patches"),
    **{name: partial(peer, name) for name in PEERS},
}


def measured(method, sets):
    """Return both errors and the seconds, each of shape (n_sets, n_cases)."""

    def one(case):
        estimate, seconds = method(case)
        return *errors(case, estimate), seconds

    return np.array([[one(case) for case in each] for each in sets]).transpose(2, 0, 1)


def cells(values):
    """Return each set's mean with its standard error, and the sum of the means."""
    means, spreads = values.mean(axis=1), values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
    each = (f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(means, spreads, strict=True))
    return *each, f"{means.sum():.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases", type=int, choices=range(2, CASES + 1), default=CASES, metavar="N"
    )
    parser.add_argument("--seeds", choices=SEEDS, default="report")
    args = parser.parse_args()
    mne.set_log_level("error")
    sets = [cases(name, args.seeds)[: args.cases] for name in SETS]
    results = {name: measured(method, sets) for name, method in METHODS.items()}
    print_table(
        ("Localization error, mm", *SETS, "sum", "empty", "CPU seconds a case"),
        (
            (name, *cells(peaks), np.sum(peaks == EMPTY), f"{seconds.mean():.2g}")
            for name, (peaks, _, seconds) in results.items()
        ),
    )
    print()
    rows = ((name, *cells(moved)) for name, (_, moved, _) in results.items())
    print_table(("Earth mover's distance, mm", *SETS, "sum"), rows)


if __name__ == "__main__":
    main()
