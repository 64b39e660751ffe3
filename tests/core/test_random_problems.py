"""A slice of the benchmark's random problems: no NaN, hang or false claim of convergence."""

import runpy
from collections import Counter
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "examples" / "benchmarks" / "random_problems.py"


def test_random_problems_converge_or_say_that_they_did_not():
    outcome = runpy.run_path(str(SCRIPT))["outcome"]
    counts = Counter(outcome(seed) for seed in range(500))
    assert set(counts) <= {"converged", "stopped short, with a warning"}
    assert counts["converged"] >= 485
