"""The working-set method: solve for a few components, look for others that should join, repeat.

Between the working set and the whole dictionary lies a pool: the components that were nearest to
entering at the last full scan. Most rounds scan only the pool.
"""

from collections.abc import Iterator

import numpy as np

from ..objective import Problem, statistics, violation
from .driver import Iterate, Solver
from .newton import minimize, stationarity
from .violators import Scan, largest
from .working_set import WorkingPoint, WorkingSet

#: A working set is solved to this share of the violation outside it, which will change it again.
INNER_SHARE = 0.5
#: The pool is this share of the dictionary, so that several rounds on it cost less than one scan.
POOL_SHARE = 0.1
#: Scanning fewer components than this costs less than the Newton steps between two scans.
MIN_POOL = 500
#: The pool is renewed once its violation has fallen to this share of what it began with.
RENEWAL = 0.1
#: Below this violation the next full scan is likely the last, so the pool is solved to the end.
NEARLY_DONE = 0.3
#: Above this violation the worst violators all lie near a few sources, so this share of the pool is
#: spread evenly over the dictionary instead.
FAR = 3.0
SPREAD = 0.7
#: A Newton step holds about six square matrices of the working set's size: 5 GB at this one.
MAX_SIDE = 10_000
#: A step's time is cubic in the components. A set grows to this many within seconds, and to
#: ``MAX_SIDE`` in minutes. Twice the rows are allowed in any case: such a fit can still be sparse.
MAX_COMPONENTS = 4000


class Descent(Solver):
    """From the start as it is, admit the worst violators and solve the working set, in turn."""

    max_iter = 500

    def improve(self, point: WorkingPoint, tol: float) -> tuple[WorkingPoint, float]:
        """Descend within the working set. Return the new point and its violation there."""
        return minimize(point, tol)

    def violation(self, problem: Problem, last: Iterate) -> float:
        inside = stationarity(_at(problem, np.flatnonzero(last.gamma), last.gamma))
        return max(inside, violation(last.gamma, statistics(problem, last.gamma).ratio))

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        gamma = np.zeros(len(problem.dictionary)) if start is None else start
        point = _at(problem, np.flatnonzero(gamma), gamma)
        inside, stalled = stationarity(point), False
        if inside > tol and gamma.any():  # a warm start is mended before a scan is spent on it
            yield Iterate(gamma, point.cost(), inside)
            point, inside = self.improve(point, max(tol / 2, INNER_SHARE**2 * min(inside, 1)))
        everything, pool, target = problem.dictionary.single, None, tol
        pool_size = max(MIN_POOL, int(POOL_SHARE * len(gamma)))
        while True:
            gamma = point.everywhere()
            scan = None if pool is None or stalled else Scan(point, pool, tol)
            if scan is None or max(inside, scan.violation) <= target:
                scan = Scan(point, everything, tol)
                target = max(tol, RENEWAL * scan.violation if scan.violation > NEARLY_DONE else 0)
                if len(gamma) > 2 * pool_size and max(inside, scan.violation) > tol:
                    promise = np.where(gamma > 0, np.inf, scan.ratio)
                    if scan.violation > FAR:
                        promise[:: int(len(gamma) / (SPREAD * pool_size))] = np.inf
                    pool = everything.take(np.sort(largest(promise, pool_size)))
            yield Iterate(gamma, point.cost(), max(inside, scan.violation))

            first = _at(problem, scan.next_members(), gamma)
            point, inside = self.improve(first, max(tol / 2, INNER_SHARE * min(scan.violation, 1)))
            if point is first and stalled:
                return
            stalled = point is first


def _at(problem: Problem, indices: np.ndarray, gamma: np.ndarray) -> WorkingPoint:
    """Evaluate the chosen components as a working set, unless they are too many."""
    n_rows, n_columns = problem.dictionary.n_rows, problem.dictionary.blocks.sizes[indices].sum()
    most = min(max(MAX_COMPONENTS, 2 * n_rows), MAX_SIDE)
    if len(indices) > most or min(n_columns**2, len(indices) * n_rows**2) > MAX_SIDE**2:
        raise ValueError(
            f"The fit needs {len(indices)} components with {n_columns} columns at once, above "
            f"the limit of {most} components and {MAX_SIDE} columns: it is far from sparse. "
            'Check the noise level, use fewer components, or use solver="convex_bound".'
        )
    return WorkingSet(problem, indices).at(gamma[indices])
