"""Time every public call on small and large simulated inputs, each beside its peer or its floor.

    python examples/benchmarks/scaling.py [GROUP ...] [--match TEXT] [--profile]

Times are CPU seconds on one thread. A size is channels × locations × samples. The floor of a fit is
one whitening of its gain and one scan of it with the data. A ratio above 10 needs a reason.
`analyses` stands for all the groups from `rhythms` to `analysis_commands`.
"""

import argparse
import cProfile
import pstats
import resource
import time
import warnings
from functools import cache, partial

import matplotlib
import mne
from scaling_analyses import ANALYSES
from scaling_inputs import on_sphere
from scaling_rows import GROUPS as FITS
from threadpoolctl import threadpool_limits
from timing import peak_memory, print_table

from mne_sbl import fit_inverse, gamma_map
from mne_sbl.core.gamma_map import pose, solve
from mne_sbl.core.solvers.soc import ReweightedSOC

GROUPS = FITS | ANALYSES
LIMIT = 10
#: Seconds. Below this a ratio shows the cost of calling NumPy, not that of the arithmetic.
INSTANT = 0.06
FIXED_COST = "fixed costs of some milliseconds, beside an even smaller floor"
#: A call is repeated until it has had this many seconds or this many runs. The best run counts.
BUDGET = 0.3
MAX_RUNS = 5
LOCATIONS = (5000, 20_000, 80_000)
SAMPLES = (1000, 10_000, 100_000)


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(call):
    runs = []
    while len(runs) < MAX_RUNS and sum(runs) < BUDGET:
        start = cpu_seconds()
        call()
        runs.append(cpu_seconds() - start)
    return min(runs)


seconds_once = cache(seconds)  # one row's call may be another's peer


def measure(row):
    ours, theirs = seconds_once(row.call), seconds_once(row.peer)
    ratio = ours / theirs
    reason = (row.reason or (FIXED_COST if ours < INSTANT else "**none**")) if ratio > LIMIT else ""
    return row.name, row.size, f"{ours:.3g}", row.peer_name, f"{theirs:.3g}", f"{ratio:.2g}", reason


def growth():
    """Yield time and memory as the locations, and then the samples, grow."""
    for hyperprior in ("auto", "sbl", "lasso"):
        cases = [on_sphere(366, count) for count in LOCATIONS]
        calls = [partial(fit_inverse, *case.inputs, hyperprior=hyperprior) for case in cases]
        name, sizes = f"`fit_inverse`, {hyperprior}", "5,000, 20,000, 80,000 locations"
        yield grown(f"{name}: s", sizes, map(seconds, calls), "at most 16")
        yield grown(f"{name}: MB", sizes, (peak_memory(call) / 1e6 for call in calls), "at most 16")
    gain, data = on_sphere(366, 5000).arrays
    sizes = "1,000, 10,000, 100,000 samples"
    repeated = [data[:, [i % data.shape[1] for i in range(count)]] for count in SAMPLES]
    whole = (seconds(partial(gamma_map, gain, each, group_size=3)) for each in repeated)
    yield grown("`gamma_map`, which copies and compresses the data: s", sizes, whole, "at most 100")
    posed = (pose(gain, each, 1.0, group_size=3) for each in repeated)
    solves = (seconds(partial(solve, *problem, ReweightedSOC())) for problem in posed)
    yield grown("its solve: s", sizes, solves, "about 1")


def grown(name, sizes, values, target):
    values = list(values)
    shown = ", ".join(f"{value:.3g}" for value in values)
    return name, sizes, shown, f"{values[-1] / values[0]:.3g}", target


def profile(row):
    print(f"\n{row.name}, {row.size}")
    with cProfile.Profile() as profiler:
        row.call()
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("mne_sbl", 20)
    pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(10)


def main():
    groups = [*GROUPS, "growth"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"default: {' '.join(groups)}")
    parser.add_argument("--match", default="", metavar="TEXT", help="in a row's name or size")
    parser.add_argument("--profile", action="store_true", help="show where each row's time goes")
    options = parser.parse_args()
    asked = options.groups or groups
    names = [each for name in asked for each in (ANALYSES if name == "analyses" else [name])]
    if unknown := [name for name in names if name not in groups]:
        parser.error(f"no group is named {unknown[0]!r}. Choose from: {' '.join(groups)}")
    mne.set_log_level("error")
    matplotlib.use("agg")
    warnings.filterwarnings("ignore", "The learned noise variance fell")
    threadpool_limits(1)
    rows = (
        row
        for name in names
        if name in GROUPS
        for row in GROUPS[name]()
        if options.match in f"{row.name}, {row.size}"
    )
    if options.profile:
        for row in rows:
            profile(row)
        return
    if names != ["growth"]:
        header = ("call", "size", "s", "beside", "s", "ratio", f"reason, if above {LIMIT}")
        print_table(header, map(measure, rows))
    if "growth" in names and not options.match:
        print()
        print_table(("call", "sizes", "at each", "last over first", "target"), growth())


if __name__ == "__main__":
    main()
