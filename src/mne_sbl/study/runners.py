"""Run jobs on joblib or on Dask, and yield their outcomes as they come."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from .subject import Job, Outcome, process

_DIED = "Its worker died repeatedly, perhaps for lack of memory. Use fewer workers, or more memory."


def on_joblib(jobs: list[Job], n_jobs: int) -> Generator[Outcome, None, None]:
    """Run on this machine. One worker means this process."""
    n_workers = joblib.effective_n_jobs(n_jobs)
    if n_workers == 1:
        yield from map(process, jobs)
        return
    waiting = {job.subject: job for job in jobs}
    while waiting:
        try:
            for outcome in _in_processes(list(waiting.values()), n_workers):
                del waiting[outcome.subject]
                yield outcome
        except BrokenExecutor:
            # One death ends the whole pool. Those that were running go alone, to find the cause.
            for subject in list(waiting)[:n_workers]:
                try:
                    yield from _in_processes([waiting.pop(subject)], n_workers)
                except BrokenExecutor:
                    yield Outcome(subject, "failed", _DIED)


def _in_processes(jobs: list[Job], n_workers: int) -> Iterator[Outcome]:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(n_workers, batch_size=1, return_as="generator_unordered")
    return parallel(joblib.delayed(process)(job) for job in jobs)


def on_dask(jobs: list[Job], scheduler: Any) -> Generator[Outcome, None, None]:
    """Run on a cluster, given a client or its scheduler's address. Dask redoes lost jobs."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'mne-sbl[dask]'.") from error

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, Client):
            client = stack.enter_context(Client(scheduler, set_as_default=False))
        subjects = {
            client.submit(partial(_on_worker, job), pure=False): job.subject for job in jobs
        }
        stack.callback(lambda: client.cancel(list(subjects)))
        for future in as_completed(subjects, loop=client.loop):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Outcome(subjects[future], "failed", _DIED)
            del subjects[future]
            future.release()  # or Dask would redo it whenever its worker is lost
            yield outcome


def _on_worker(job: Job) -> Outcome:
    # Never undone: a worker's threads share the limit, so the first to end would lift it for all.
    threadpool_limits(1)
    return process(job)
