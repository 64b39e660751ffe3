"""Make each subject's call on joblib or on Dask, and yield the results as they come."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import joblib
from mne.utils import logger
from threadpoolctl import threadpool_limits

from ..core.threads import one_thread

if TYPE_CHECKING:
    from distributed import Client, Future

#: Seconds without a result before a cluster is checked for workers, and between warnings of none.
PATIENCE, REMINDER = 10.0, 300.0
_POLL = 0.02
#: Calls may carry data, which wait in the scheduler's memory. Only this many a worker are sent.
_QUEUE = 6
DIED = "Its worker died repeatedly, perhaps for lack of memory. Use fewer workers, or more memory."

T = TypeVar("T")
Calls = Mapping[str, Callable[[], T]]


class Died:
    """The result of a call that keeps killing its worker."""


Results = Generator[tuple[str, T | Died], None, None]


def run_jobs(
    calls: Calls[T], n_jobs: int, scheduler: str | Client | None, *, has_data: bool = False
) -> Results[T]:
    """Run on the scheduler's cluster if there is one, and otherwise on this machine."""
    if scheduler is not None and n_jobs != 1:
        raise ValueError("With a scheduler, its workers do the work. Leave out n_jobs.")
    return on_joblib(calls, n_jobs) if scheduler is None else on_dask(calls, scheduler, has_data)


def run_calls(
    calls: Calls[T], n_jobs: int, scheduler: str | Client | None
) -> Iterator[tuple[str, T]]:
    """Make calls that carry their data. One failure ends them all."""
    calls = {name: partial(_about, name, call) for name, call in calls.items()}
    with closing(run_jobs(calls, n_jobs, scheduler, has_data=True)) as results:
        for name, result in results:
            if isinstance(result, Died):
                raise RuntimeError(f"Subject {name} failed. {DIED}")
            yield name, result


@one_thread()
def _about(subject: str, call: Callable[[], T]) -> T:
    try:
        return call()
    except Exception as error:
        error.add_note(f"This is about subject {subject}.")
        raise


def on_joblib(calls: Calls[T], n_jobs: int) -> Results[T]:
    """Run on this machine. One worker means this process."""
    if (n_workers := joblib.effective_n_jobs(n_jobs)) == 1:
        yield from ((name, call()) for name, call in calls.items())
        return
    waiting = dict(calls)
    while waiting:
        try:
            for name, result in _in_processes(dict(waiting), n_workers):
                del waiting[name]
                yield name, result
        except BrokenExecutor:
            # One death ends the whole pool. Those that were running go alone, to find the cause.
            for name in list(waiting)[:n_workers]:
                try:
                    yield from _in_processes({name: waiting.pop(name)}, n_workers)
                except BrokenExecutor:
                    yield name, Died()


def _in_processes(calls: Calls[T], n_workers: int) -> Iterator[tuple[str, T]]:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(n_workers, batch_size=1, return_as="generator_unordered")
    return parallel(joblib.delayed(_on_worker)(*pair) for pair in calls.items())


def on_dask(calls: Calls[T], scheduler: str | Client, has_data: bool = False) -> Results[T]:
    """Run on a cluster, given a client or its scheduler's address. Dask redoes lost jobs."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'mne-sbl[dask]'.") from error

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, Client):
            client = stack.enter_context(Client(scheduler, set_as_default=False))
        # Dask blames a death on every job that the worker held, those in its queue too. The
        # accused go again with no queue, and then alone, to find the cause.
        queue = _QUEUE * max(len(client.nthreads()), 1) if has_data else len(calls)
        accused = yield from _on_cluster(client, calls, queue)
        if 1 < (n_workers := len(client.nthreads())) < len(accused):
            accused = yield from _on_cluster(client, accused, n_workers)
        for name in (yield from _on_cluster(client, accused, 1)):
            yield name, Died()


def _on_cluster(
    client: Client, calls: Calls[T], at_once: int
) -> Generator[tuple[str, T], None, Calls[T]]:
    """Yield the results, and return the calls that Dask gave up because their workers died."""
    from distributed import KilledWorker

    waiting, accused = iter(calls), dict[str, Callable[[], T]]()
    running: dict[Future, str] = {}
    try:
        while True:
            for name in islice(waiting, at_once - len(running)):
                running[client.submit(partial(_on_worker, name, calls[name]), pure=False)] = name
            if not running:
                return accused
            for future in _finished(client, list(running)):
                name = running.pop(future)
                try:
                    yield future.result()
                except KilledWorker:
                    accused[name] = calls[name]
                finally:
                    future.release()  # or Dask would redo it whenever its worker is lost
    finally:
        if running:
            client.cancel(list(running))


def _finished(client: Client, futures: list[Future]) -> list[Future]:
    """Wait until some of the futures are done, and say so while no worker is there to do them."""
    look_at = time.monotonic() + PATIENCE
    while not (done := [future for future in futures if future.done()]):
        if time.monotonic() > look_at:
            is_deserted = not client.nthreads()
            look_at = time.monotonic() + (REMINDER if is_deserted else PATIENCE)
            if is_deserted:
                logger.warning(
                    f"The Dask scheduler at {client.scheduler.address} has no workers, so the run "
                    "is waiting. Start some, or check the cluster's queue. If you interrupt the "
                    "run, the next one resumes it."
                )
        time.sleep(_POLL)
    return done


def _on_worker(name: str, call: Callable[[], T]) -> tuple[str, T]:
    # Never undone: a worker's threads share the limit, so the first to end would lift it for all.
    threadpool_limits(1)
    return name, call()
