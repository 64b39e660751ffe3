"""One BLAS thread for loops of small products.

More threads gain little there, and on a busy machine each product waits for a thread that is not
running, which makes a solve tens of times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401  (loads both BLAS libraries before they are looked for)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = Lock()
_limit = ExitStack()
_n_inside = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so the last to leave lifts it."""
    global _n_inside
    with _lock:
        if not _n_inside:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_inside += 1
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            if not _n_inside:
                _limit.close()
