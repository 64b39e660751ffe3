"""The middle level between the working set and the whole dictionary."""

import numpy as np

from ..single import SingleColumns
from .entrants import largest
from .violators import Scan

#: The pool is this share of the dictionary, so that several rounds on it cost less than one scan.
POOL_SHARE = 0.1
#: Scanning fewer components than this costs less than the Newton steps between two scans.
MIN_POOL = 500
#: The pool is renewed once its violation has fallen to this share of what it began with.
RENEWAL = 0.1
#: Below this violation the next full scan is likely the last, so the pool is solved to the end.
NEARLY_DONE = 0.3


class Pool:
    """The components that were nearest to entering at the last scan of the whole dictionary."""

    def __init__(self, everything: SingleColumns, tol: float) -> None:
        self._everything = everything
        self._tol = tol
        self._size = max(MIN_POOL, int(POOL_SHARE * len(everything.indices)))
        self._members: SingleColumns | None = None
        self._target = tol

    def search(self, scan: Scan, inside: float) -> tuple[SingleColumns, np.ndarray]:
        """Return the components scanned and their qᵢ/zᵢ, given the working set's own violation.

        Whenever neither shows a violation above the tolerance, all components have been scanned.
        """
        if self._members is not None:
            ratio = scan.ratios(self._members, self._tol)
            if max(inside, ratio.max() - 1) > self._target:
                return self._members, ratio
        ratio = scan.ratios(self._everything, self._tol)
        worst = ratio.max() - 1
        self._target = max(self._tol, RENEWAL * worst if worst > NEARLY_DONE else 0.0)
        if len(ratio) > 2 * self._size and max(inside, worst) > self._tol:
            promise = np.where(scan.gamma > 0, np.inf, ratio)
            self._members = self._everything.take(np.sort(largest(promise, self._size)))
        return self._everything, ratio
