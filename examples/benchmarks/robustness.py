"""Print how the default model does on hard inputs, beside the same data made easy.

    python examples/benchmarks/robustness.py [KIND ...]

A cell is "hard / clean twin", each a mean over the cases. Of the five true sources, one is found
within 20 mm. A fitted source is false beyond 30 mm or if it is diffuse. The error is the earth
mover's distance. ``robustness_cases.py`` describes the inputs, which need no recordings.
"""

import argparse
import time
from typing import NamedTuple

import mne
import numpy as np
import scores
from levels import LEVELS, average_and_noise
from robustness_cases import KINDS
from timing import print_table

from mne_sbl import fit_inverse

#: Each column of figures, in the order of ``Outcome``, and how to print it.
COLUMNS = {"found": ".1f", "false": ".1f", "error, mm": ".1f", "seconds": ".2f"}


class Outcome(NamedTuple):
    found: float
    false: float
    error: float
    seconds: float


def score(pair, trials, level):
    """Fit one of a pair's two inputs."""
    evoked, noise = average_and_noise(trials, level)
    start = time.perf_counter()
    fit = fit_inverse(evoked, pair.forward, noise)
    seconds = time.perf_counter() - start
    estimates = _as_list(fit.to_stc(active_only=True))
    sizes = np.column_stack([np.linalg.norm(stc.data, axis=1) for stc in estimates])
    error = scores.emd(pair, mne.SourceEstimate(sizes, estimates[0].vertices, 0, 1))
    return Outcome(*scores.found_and_false(pair, fit.sources), error, seconds)


def compare(make_pair, seeds, levels):
    """Return the hard input's samples, and {level: mean outcomes of the hard and the clean}."""
    outcomes = {level: [] for level in levels}
    for seed in seeds:
        pair = make_pair(seed)
        for level in levels:
            outcomes[level].append([score(pair, each, level) for each in (pair.hard, pair.clean)])
    n_samples = sum(len(epochs.times) for epochs in _as_list(pair.hard))
    means = {level: np.mean(values, axis=0) for level, values in outcomes.items()}
    return n_samples, {level: [Outcome(*each) for each in both] for level, both in means.items()}


def rows(kinds, seeds, levels):
    for kind in kinds:
        for title, make_pair in KINDS[kind].items():
            n_samples, outcomes = compare(make_pair, seeds, levels)
            for level, both in outcomes.items():
                columns = zip(*both, COLUMNS.values(), strict=True)
                cells = [f"{hard:{style}} / {clean:{style}}" for hard, clean, style in columns]
                yield title, f"{n_samples:,}", LEVELS[level], *cells


def _as_list(value):
    return value if isinstance(value, list) else [value]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)} (default: all)")
    parser.add_argument("--cases", type=int, default=3, help="for each row")
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=list(LEVELS))
    args = parser.parse_args()
    if unknown := set(args.kinds) - set(KINDS):
        parser.error(f"unknown kind {unknown.pop()}: choose from {', '.join(KINDS)}")
    if args.cases < 1 or args.seed < 0:
        parser.error("--cases must be 1 or more, and --seed 0 or more")
    mne.set_log_level("error")
    seeds = range(args.seed, args.seed + args.cases)
    levels = [level for level in LEVELS if level in args.levels]
    print_table(("input", "samples", "noise", *COLUMNS), rows(args.kinds or KINDS, seeds, levels))


if __name__ == "__main__":
    main()
