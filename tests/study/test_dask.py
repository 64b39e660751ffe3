"""A cluster whose workers die or are absent."""

import os
import time
from types import SimpleNamespace

import pytest

from mne_sbl.study import runners
from mne_sbl.study.subject import Outcome

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOCAL = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "threads_per_worker": 1,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


def test_a_subject_that_kills_its_worker_fails_alone(monkeypatch):
    def work(job):
        if job.subject == "a":
            time.sleep(0.3)  # while others join the worker's queue
            os._exit(1)
        return SimpleNamespace(subject=job.subject, status="fitted")

    monkeypatch.setattr(runners, "_on_worker", work)
    jobs = [SimpleNamespace(subject=name) for name in "abcd"]
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, **LOCAL) as cluster,
    ):
        outcomes = list(runners.on_dask(jobs, cluster.scheduler_address))
    assert "".join(sorted(o.subject + "!" * (o.status == "failed") for o in outcomes)) == "a!bcd"


def test_a_run_says_that_it_waits_for_workers(monkeypatch):
    warned = []
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOCAL) as cluster:

        def start_one(text):
            warned.append(text)
            cluster.scale(1)

        monkeypatch.setattr(runners, "PATIENCE", 0.1)
        monkeypatch.setattr(runners, "logger", SimpleNamespace(warning=start_one))
        monkeypatch.setattr(runners, "process", lambda job: Outcome(job.subject, "fitted"))
        outcomes = list(runners.on_dask([SimpleNamespace(subject="a")], cluster.scheduler_address))
    assert outcomes == [Outcome("a", "fitted")]
    assert len(warned) == 1 and "no workers" in warned[0]
