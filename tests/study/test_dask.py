"""A cluster whose workers die or are absent."""

import os
import time
from types import SimpleNamespace

import pytest

from mne_sbl.study import runners

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOCAL = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "threads_per_worker": 1,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


def test_a_subject_that_kills_its_worker_fails_alone():
    def die():
        time.sleep(0.3)  # while others join the worker's queue
        os._exit(1)

    calls = {"a": die, **dict.fromkeys("bcd", int)}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, **LOCAL) as cluster,
    ):
        results = list(runners.on_dask(calls, cluster.scheduler_address))
    assert "".join(sorted(n + "!" * isinstance(r, runners.Died) for n, r in results)) == "a!bcd"


def test_a_run_says_that_it_waits_for_workers(monkeypatch):
    warned = []
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOCAL) as cluster:

        def start_one(text):
            warned.append(text)
            cluster.scale(1)

        monkeypatch.setattr(runners, "PATIENCE", 0.1)
        monkeypatch.setattr(runners, "logger", SimpleNamespace(warning=start_one))
        results = list(runners.run_calls({"a": lambda: 7}, 1, cluster.scheduler_address))
    assert results == [("a", 7)]
    assert len(warned) == 1 and "no workers" in warned[0]
