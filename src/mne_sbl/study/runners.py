"""Run jobs on joblib or on Dask, and yield their outcomes as they come."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

import joblib
from mne.utils import logger
from threadpoolctl import threadpool_limits

from ..core.threads import one_thread
from .subject import Outcome

if TYPE_CHECKING:
    from distributed import Client, Future

#: Seconds without a result before a cluster is checked for workers, and between warnings of none.
PATIENCE, REMINDER = 10.0, 300.0
_POLL = 0.02
#: Calls may carry data, which wait in the scheduler's memory. Only this many a worker are sent.
_QUEUE = 6
_DIED = "Its worker died repeatedly, perhaps for lack of memory. Use fewer workers, or more memory."


@dataclass(frozen=True, eq=False)
class _Call:
    subject: str
    function: Callable[[], object]

    @one_thread()
    def outcome(self) -> Outcome:
        try:
            return Outcome(self.subject, "fitted", value=self.function())
        except Exception as error:
            error.add_note(f"This is about subject {self.subject}.")
            raise


class _OfSubject(Protocol):
    @property
    def subject(self) -> str: ...


T = TypeVar("T")
J = TypeVar("J", bound=_OfSubject)
Work = Callable[[J], Outcome]


def run_jobs(
    work: Work[J], jobs: list[J], n_jobs: int, scheduler: str | Client | None
) -> Generator[Outcome, None, None]:
    """Run on the scheduler's cluster if there is one, and otherwise on this machine."""
    if scheduler is not None and n_jobs != 1:
        raise ValueError("With a scheduler, its workers do the work. Leave out n_jobs.")
    return on_joblib(work, jobs, n_jobs) if scheduler is None else on_dask(work, jobs, scheduler)


def run_calls(
    calls: Mapping[str, Callable[[], T]], n_jobs: int, scheduler: str | Client | None
) -> Iterator[tuple[str, T]]:
    """Make each subject's call, and yield the results as they come. One failure ends them all."""
    jobs = [_Call(*pair) for pair in calls.items()]
    with closing(run_jobs(_Call.outcome, jobs, n_jobs, scheduler)) as outcomes:
        for outcome in outcomes:
            if outcome.status == "failed":
                raise RuntimeError(f"Subject {outcome.subject} failed. {outcome.reason}")
            yield outcome.subject, cast("T", outcome.value)


def on_joblib(work: Work[J], jobs: list[J], n_jobs: int) -> Generator[Outcome, None, None]:
    """Run on this machine. One worker means this process."""
    n_workers = joblib.effective_n_jobs(n_jobs)
    if n_workers == 1:
        yield from map(work, jobs)
        return
    waiting = {job.subject: job for job in jobs}
    while waiting:
        try:
            for outcome in _in_processes(work, list(waiting.values()), n_workers):
                del waiting[outcome.subject]
                yield outcome
        except BrokenExecutor:
            # One death ends the whole pool. Those that were running go alone, to find the cause.
            for subject in list(waiting)[:n_workers]:
                try:
                    yield from _in_processes(work, [waiting.pop(subject)], n_workers)
                except BrokenExecutor:
                    yield Outcome(subject, "failed", _DIED)


def _in_processes(work: Work[J], jobs: list[J], n_workers: int) -> Iterator[Outcome]:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(n_workers, batch_size=1, return_as="generator_unordered")
    return parallel(joblib.delayed(work)(job) for job in jobs)


def on_dask(
    work: Work[J], jobs: list[J], scheduler: str | Client
) -> Generator[Outcome, None, None]:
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
        queue = max(_QUEUE * len(client.nthreads()), _QUEUE)
        is_light = not (jobs and isinstance(jobs[0], _Call))
        accused = yield from _on_cluster(client, work, jobs, len(jobs) if is_light else queue)
        if 1 < (n_workers := len(client.nthreads())) < len(accused):
            accused = yield from _on_cluster(client, work, accused, n_workers)
        for job in (yield from _on_cluster(client, work, accused, 1)):
            yield Outcome(job.subject, "failed", _DIED)


def _on_cluster(
    client: Client, work: Work[J], jobs: list[J], at_once: int
) -> Generator[Outcome, None, list[J]]:
    """Yield the outcomes, and return the jobs that Dask gave up because their workers died."""
    from distributed import KilledWorker

    waiting = iter(jobs)
    accused: list[J] = []
    running: dict[Future, J] = {}
    try:
        while True:
            for job in islice(waiting, at_once - len(running)):
                running[client.submit(partial(_on_worker, work, job), pure=False)] = job
            if not running:
                return accused
            for future in _finished(client, list(running)):
                job = running.pop(future)
                try:
                    outcome = future.result()
                except KilledWorker:
                    accused.append(job)
                    continue
                finally:
                    future.release()  # or Dask would redo it whenever its worker is lost
                yield outcome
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


def _on_worker(work: Work[J], job: J) -> Outcome:
    # Never undone: a worker's threads share the limit, so the first to end would lift it for all.
    threadpool_limits(1)
    return work(job)
