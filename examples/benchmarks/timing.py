"""Fair wall-clock timing for the benchmarks, and their Markdown tables."""

import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

#: BLAS thread counts to try. Two can be slower than one when NumPy's and SciPy's pools compete.
THREADS = (1, 2)
#: A call is repeated until it has had this many seconds or this many runs. The best run counts.
BUDGET = 2.0
MAX_RUNS = 5


class Timing(NamedTuple):
    """The best time of a call, the BLAS threads that gave it, and what the call returned."""

    seconds: float
    threads: int
    value: Any

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s ({self.threads} thread{'s' * (self.threads > 1)})"


def time_call(call: Callable[[], Any], threads: int) -> Timing:
    """Time a call with this many BLAS threads. A slow one runs once."""
    runs: list[float] = []
    with threadpool_limits(threads):
        while len(runs) < MAX_RUNS and sum(runs) < BUDGET:
            start = time.perf_counter()
            value = call()
            runs.append(time.perf_counter() - start)
    return Timing(min(runs), threads, value)


def best_time(call: Callable[[], Any], *, probe: Callable[[], Any] | None = None) -> Timing:
    """Time a call at the better of one and two BLAS threads.

    For a slow call, give as ``probe`` a short version of it, such as a few iterations. The probe
    chooses the threads, and the call then runs with those alone.
    """
    if probe is not None:
        return time_call(call, best_time(probe).threads)
    return min((time_call(call, threads) for threads in THREADS), key=lambda run: run.seconds)


def peak_memory(call: Callable[[], Any]) -> int:
    """Return the most bytes that a call holds at once, beyond what existed before it."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
