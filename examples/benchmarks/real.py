"""Print how the default model does on real recordings, told nothing, a covariance or the trials.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/real.py [PART ...]

noise    Averages of real noise, in broad and in narrow bands. Any source is a false alarm.
planted  One to three dipoles in that noise. One is found within 20 mm, and a fitted source is false
         beyond 30 mm or if it is diffuse. The error is the earth mover's distance, 80 mm if empty.
broad    One wide stretch of cortex in that noise.
halves   Responses to visual cues: what the fit of half of the trials predicts in the other half.
known    A P300, the median nerve's N20 and a seizure, whoever --people names.

The narrow bands and the broad source get half of --cases. ``real_cases.py`` makes the cases.
"""

import argparse
from functools import partial

import mne
import real_cases
import real_scores
from joblib import Parallel, delayed
from levels import LEVELS
from real_heads import kind_of
from threadpoolctl import threadpool_limits
from timing import print_table

PARTS = ("noise", "planted", "broad", "halves", "known")
#: Cases that each --seed has to itself.
CASES_PER_SEED = 10_000
#: The figures that are not shares, and how to print them.
FORMATS = {
    "false sources a fit": ".2f",
    "error, mm": ".1f",
    "their median reach, mm": ".1f",
    "focal sources": "d",
}


class Benchmark:
    """The table's parts. Each yields (title, {level: {name: figure}})."""

    def __init__(self, seeds, levels, people, jobs=1):
        self.seeds, self.levels, self.people, self.jobs = seeds, levels, people, jobs
        self.half_of_seeds = seeds[: max(len(seeds) // 2, 1)]

    def noise(self):
        for bands, seeds in (("broad", self.seeds), ("narrow", self.half_of_seeds)):
            case = partial(real_scores.noise_case, people=self.people, bands=bands)
            yield self._run(f"Noise, {bands} bands", case, seeds, real_scores.noise_summary)

    def planted(self):
        case = partial(real_scores.planted_case, people=self.people)
        yield self._run("Planted dipoles", case, self.seeds, real_scores.planted_summary)

    def broad(self):
        case = partial(real_scores.broad_case, people=self.people)
        yield self._run("Broad source", case, self.half_of_seeds, real_scores.broad_summary)

    def halves(self):
        names = real_cases.continuous_names(self.people)
        if cued := [name for name in names if kind_of(name) in ("attention", "motor")]:
            yield self._run("Halves", real_scores.halves_case, cued, real_scores.halves_summary)

    def known(self):
        yield "P300 explained", {level: real_scores.p300_explained(level) for level in self.levels}

    def rows(self, parts):
        for part in parts:
            for title, figures in getattr(self, part)():
                for name in figures[self.levels[0]]:
                    style = FORMATS.get(name, ".1%")
                    yield title, name, *(format(each[name], style) for each in figures.values())

    def _run(self, title, case, keys, summary):
        outcomes = Parallel(self.jobs)(delayed(_quietly)(case, key, self.levels) for key in keys)
        figures = {level: summary([each[level] for each in outcomes]) for level in self.levels}
        return f"{title} ({len(keys)} cases)", figures


def _quietly(case, key, levels):
    """Run a case on one thread and with no log, which a new process does not inherit."""
    with mne.use_log_level("error"), threadpool_limits(1):
        return case(key, levels)


def known_place_rows():
    for fits in (real_scores.nerve_fits, real_scores.seizure_fits):
        for name, fitted, miss, n_sources in fits():
            yield name, fitted, f"{miss:.0f} mm" if n_sources else "empty", n_sources


def read_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0, help="no two seeds share a case")
    parser.add_argument(
        "--people",
        nargs="+",
        default=real_cases.EVERYONE,
        help="beginnings of recordings' names, such as motor-02 rest (default: all)",
    )
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=list(LEVELS))
    parser.add_argument("--jobs", type=int, default=1, help="processes, each with one thread")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}: choose from {', '.join(PARTS)}")
    if not 1 <= args.cases <= CASES_PER_SEED:
        parser.error(f"--cases must be from 1 to {CASES_PER_SEED}")
    if args.seed < 0 or args.jobs < 1:
        parser.error("--seed must be 0 or more, and --jobs 1 or more")
    for start in args.people:
        if not real_cases.continuous_names([start]):
            parser.error(f"no continuous recording in MNE_SBL_DATA begins with {start!r}")
    return args


def main():
    args = read_arguments()
    mne.set_log_level("error")
    parts, levels = args.parts or PARTS, [level for level in LEVELS if level in args.levels]
    first = CASES_PER_SEED * args.seed
    benchmark = Benchmark(range(first, first + args.cases), levels, args.people, args.jobs)
    print_table(("part", "score", *map(LEVELS.get, levels)), benchmark.rows(parts))
    if "known" in parts:
        print()
        print_table(("recording", "fitted", "from the known place", "sources"), known_place_rows())


if __name__ == "__main__":
    main()
