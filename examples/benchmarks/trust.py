"""Score p-values, stability and the warnings on the real benchmark's cases.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/trust.py [--cases 200]

A source is true if it is within 20 mm of a planted one, and false beyond 30 mm or if diffuse.
"""

import argparse
import time

import mne
import numpy as np
import real_cases
import scores
from levels import LEVELS, average_and_noise
from threadpoolctl import threadpool_limits
from timing import print_table

from mne_sbl import fit_inverse

STABLE = 0.8


def measure(seeds):
    alarms, gaps, warned, seconds = [], [], [], []
    for seed in seeds:
        null = real_cases.null_trials(seed)
        sources = fit_inverse(null.epochs.average(), null.forward, null.epochs).sources
        alarms.append(any(source.p_value <= 0.05 for source in sources))
    for seed in seeds[: len(seeds) // 2]:
        case = real_cases.planted_dipoles(seed)
        fits = {}
        for level in LEVELS:
            evoked, noise = average_and_noise(case.epochs, level)
            fits[level] = fit_inverse(evoked, case.forward, noise)
            warned.append(any(not text.startswith("No source") for text in fits[level].warnings))
        start = time.process_time()
        rows = fits["trials"].table(n_regions=0)
        if rows and len(case.epochs.ch_names) <= 64 and len(case.epochs) >= 100:
            seconds.append(time.process_time() - start)
        gaps += [
            1e3 * scores.gaps(case.positions, [s]).min() if s.kind != "diffuse" else np.inf
            for s in fits["trials"].sources
            if s.stability >= STABLE
        ]
    return [
        ["Null averages with some p ≤ 0.05", f"{sum(alarms)} of {len(alarms)}"],
        ["Stable sources that are true", f"{np.sum(np.less(gaps, 20))} of {len(gaps)}"],
        ["Stable sources that are false", f"{np.sum(np.greater(gaps, 30))} of {len(gaps)}"],
        ["Fits with a warning, empty ones aside", f"{sum(warned)} of {len(warned)}"],
        ["Longest time for both, 100 trials of EEG", f"{max(seconds, default=np.nan):.1f} s"],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    first = 10_000 * arguments.seed
    with mne.use_log_level("error"), threadpool_limits(1):
        print_table(["check", "result"], measure(range(first, first + arguments.cases)))
