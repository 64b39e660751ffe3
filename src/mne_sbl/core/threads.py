"""One BLAS thread for loops of small products.

More threads gain little there, and on a busy machine each product waits for a thread that is not
running, which makes a solve tens of times slower.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads both BLAS libraries before they are looked for)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, in a ``with`` block or as a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
