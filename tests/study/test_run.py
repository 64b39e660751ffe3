import csv
import dataclasses
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import mne
import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor

from mne_sbl import fit_inverse, read_fit
from mne_sbl.cli import main
from mne_sbl.study import Study, group_result, run_study, runners
from mne_sbl.study.combinations import independent


def run(study, out, **options):
    return run_study(study, out, progress=False, **options)


def assert_same_fits(actual, desired):
    assert not actual.failed
    assert list(actual.fits) == list(desired.fits)
    for subject, path in actual.fits.items():
        ours, theirs = read_fit(path), read_fit(desired.fits[subject])
        assert ours.sources
        np.testing.assert_allclose(ours.kernel, theirs.kernel, rtol=1e-9)
        np.testing.assert_array_equal(ours.sources[0].region(), theirs.sources[0].region())


def test_a_subject_is_the_joint_fit_of_its_files(serial, originals):
    expected = fit_inverse(
        mne.read_evokeds(originals / "s2-ave.fif"),
        mne.read_forward_solution(originals / "shared-fwd.fif"),
        mne.read_cov(originals / "s2-cov.fif"),
    )
    fit = read_fit(serial.fits["s2"])
    np.testing.assert_allclose(fit.kernel, expected.kernel, rtol=1e-9)
    assert [evoked.comment for evoked in fit.evokeds] == ["loud", "softer"]
    assert fit.settings["evoked_file"] == str(originals / "s2-ave.fif")


def test_only_what_changed_is_redone(data, patterns, tmp_path):
    def reused(**options):
        conditions = options.pop("conditions", None)
        study = Study(*patterns(data), subjects=["s1", "s2"], conditions=conditions)
        result = run(study, tmp_path / "out", **options)
        assert not result.failed
        return result.reused

    assert reused() == ()
    (data / "s1-ave.fif").touch()
    assert reused(hyperprior="auto") == ("s1", "s2")
    (data / "s1-cov.fif").write_bytes((data / "s3-cov.fif").read_bytes())
    assert reused() == ("s2",)
    path = tmp_path / "out/subjects/s2/fit-sbl.h5"
    path.write_bytes(path.read_bytes()[:5000])
    (path.parent / ".writing-abc").mkdir()
    assert reused() == ("s1",)
    assert list(path.parent.iterdir()) == [path]
    assert reused(tmax=0.3) == ()
    assert reused(tmax=0.3, conditions=["softer"]) == ()
    assert read_fit(path).evokeds[0].comment == "softer"
    assert reused(tmax=0.3, conditions=["softer"], overwrite=True) == ()


def test_failures_are_listed_and_the_rest_go_on(data, patterns, serial, tmp_path):
    out = tmp_path / "out"
    (data / "s1-cov.fif").unlink()
    whole = (data / "s2-ave.fif").read_bytes()
    (data / "s2-ave.fif").write_bytes(
        whole[: int(0.8 * len(whole))]
    )  # the first condition is whole
    (data / "s3-ave.fif").write_bytes((data / "s3-cov.fif").read_bytes())
    own = dataclasses.replace(read_fit(serial.fits["s4"]), settings={})
    own.save(out / "subjects/s4/fit-sbl.h5")
    result = run(Study(*patterns(data)), out)
    assert list(result.fits) == ["s5", "s6"]
    for subject, reason in zip(
        result.failed, ["s1-cov", "s2-ave", "s3-ave", "not written by"], strict=True
    ):
        assert reason in result.failed[subject]
        assert f"{subject}: " in str(result)
    assert read_fit(out / "subjects/s4/fit-sbl.h5").settings == {}
    with (out / "subjects.csv").open(encoding="utf-8") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["failed"] * 4 + ["fitted"] * 2


def test_stored_contrasts_are_not_fitted_twice_and_warnings_are_kept(data, patterns, tmp_path):
    evokeds = mne.read_evokeds(data / "s1-ave.fif")
    contrast = mne.combine_evoked(evokeds, [1, -1])
    mne.write_evokeds(data / "s1-ave.fif", [*evokeds, contrast], overwrite=True)
    covariance = mne.read_cov(data / "s1-cov.fif")
    mne.pick_channels_cov(covariance, exclude=["Cz"]).save(data / "s1-cov.fif", overwrite=True)
    fit = read_fit(run(Study(*patterns(data), subjects=["s1"]), tmp_path / "out").fits["s1"])
    assert [evoked.comment for evoked in fit.evokeds] == ["loud", "softer"]
    assert "'loud - softer' is left out" in fit.notes[0]
    assert sum("Cz" in note for note in fit.notes) == 1


def test_wrong_options_stop_before_any_work(originals, patterns, tmp_path):
    study = Study(*patterns(originals))
    with pytest.raises(TypeError, match="t_max is not an option"):
        run(study, tmp_path, t_max=0.2)
    with pytest.raises(ValueError, match="Leave out n_jobs"):
        run(study, tmp_path, n_jobs=2, scheduler="tcp://127.0.0.1:1")
    assert not list(tmp_path.iterdir())


def wait_for_a_fit(out):
    deadline = time.monotonic() + 120
    while not list(out.glob("subjects/*/fit-sbl.h5")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill_after_first_fit(out, find_pid):
    def kill():
        wait_for_a_fit(out)
        os.kill(find_pid(), signal.SIGKILL)

    return ThreadPoolExecutor(1).submit(kill)


def test_joblib_gives_the_same_though_a_worker_is_killed(originals, patterns, serial, tmp_path):
    others = set(multiprocessing.active_children())
    killed = kill_after_first_fit(
        tmp_path, lambda: (set(multiprocessing.active_children()) - others).pop().pid
    )
    try:
        assert_same_fits(run(Study(*patterns(originals)), tmp_path, n_jobs=2), serial)
        killed.result()
    finally:
        get_reusable_executor().shutdown()


def test_a_subject_that_always_kills_its_worker_fails_alone(monkeypatch):
    def pool(calls, n_workers):
        for name, call in calls.items():
            if name == "c":
                raise BrokenExecutor
            yield name, call()

    monkeypatch.setattr(runners, "_in_processes", pool)
    results = runners.on_joblib(dict.fromkeys("abcdef", int), 2)
    assert "".join(sorted(n + "!" * isinstance(r, runners.Died) for n, r in results)) == "abc!def"


def test_dask_gives_the_same_though_a_worker_is_killed(originals, patterns, serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        killed = kill_after_first_fit(tmp_path, lambda: cluster.workers[0].pid)
        study = Study(*patterns(originals))
        assert_same_fits(run(study, tmp_path, scheduler=cluster.scheduler_address), serial)
        killed.result()
        with distributed.Client(cluster) as client:
            assert run(study, tmp_path, scheduler=client).reused == study.subjects
            assert client.status == "running"


def test_a_killed_command_resumes(originals, patterns, serial, tmp_path):
    evoked, forward, covariance = patterns(originals)
    program = [sys.executable, "-c", "from mne_sbl.cli import main; main()"]
    arguments = ["batch", evoked, forward, "--cov", covariance, "--out", str(tmp_path)]
    with subprocess.Popen([*program, *arguments], stderr=subprocess.DEVNULL) as command:
        try:
            wait_for_a_fit(tmp_path)
        finally:
            command.kill()
    done = {path.parent.name for path in tmp_path.glob("subjects/*/fit-sbl.h5")}
    result = run(Study(evoked, forward, covariance), tmp_path)
    assert set(result.reused) == done
    assert_same_fits(result, serial)
    assert not list(tmp_path.rglob(".*"))


def test_the_command_lists_a_failure_and_reports_the_rest(data, patterns, tmp_path, capsys):
    evoked, forward, covariance = patterns(data)
    out = tmp_path / "out"
    arguments = ["batch", evoked, forward, "--cov", covariance, "--out", str(out), "--subjects"]
    assert main([*arguments, "s1", "s2", "<b>absent"]) == 1
    printed = capsys.readouterr()
    assert "2 fitted, 0 reused, 1 failed" in printed.out
    assert "3/3" in printed.err
    page = (out / "group/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;absent" in page
    assert "<b>absent" not in page
    assert main([*arguments, "s1", "s2", "--no-morph"]) == 0
    assert "2 reused" in capsys.readouterr().out
    assert {path.name for path in (out / "group").glob("[!.]*")} == {"report.html", "sources.csv"}


def test_no_old_group_result_stays_when_every_subject_fails(data, patterns, tmp_path, capsys):
    out = tmp_path / "out"
    arguments = ["batch", *patterns(data)[:2], "--out", str(out), "--subjects", "s1", "--no-morph"]
    assert main(arguments) == 0
    (out / "group/mine.txt").touch()
    (data / "shared-fwd.fif").unlink()
    assert main(arguments) == 1
    assert "Removed the group result" in capsys.readouterr().out
    assert [path.name for path in (out / "group").iterdir()] == ["mine.txt"]


def test_the_command_reads_mne_bids_pipeline(originals, tmp_path, capsys):
    folder = tmp_path / "sub-01/eeg"
    folder.mkdir(parents=True)
    for name, suffix in (("s1-ave", "ave"), ("shared-fwd", "fwd"), ("s1-cov", "proc-clean_cov")):
        shutil.copy(originals / f"{name}.fif", folder / f"sub-01_task-tones_{suffix}.fif")
    arguments = ["batch", "--bids-pipeline", str(tmp_path), "--out", str(tmp_path / "out")]
    assert main(arguments) == 1
    assert "--task" in capsys.readouterr().err
    assert main([*arguments, "--task", "tones", "--datatype", "eeg", "--condition", "1"]) == 0
    fit = read_fit(tmp_path / "out/subjects/01/fit-sbl.h5")
    assert (fit.evokeds[0].comment, fit.noise.origin) == ("softer", "covariance")


@pytest.mark.parametrize("name", ["subjects.csv", "group/report.html", "group/sources.csv"])
def test_the_command_keeps_the_users_files(originals, patterns, tmp_path, capsys, name):
    own = [tmp_path / name, tmp_path / "group/group-contrast-stc.h5"]
    (tmp_path / "group").mkdir()
    for path in own:
        path.write_text("subject,age")
    arguments = ["batch", *patterns(originals)[:2], "--out", str(tmp_path), "--subjects", "s1"]
    assert main([*arguments, "--no-morph"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in own] == ["subject,age"] * 2
    assert main([*arguments, "--no-morph", "--overwrite"]) == 0
    assert [path.read_text(encoding="utf-8") == "subject,age" for path in own] == [False, True]


@pytest.mark.parametrize("nave", [200, 37])
def test_combinations_are_left_out_in_any_order(originals, nave):
    pair = mne.read_evokeds(originals / "s1-ave.fif")
    pair[1].nave = nave
    pooled, contrast = (mne.combine_evoked(pair, weights) for weights in ("nave", [1, -1]))
    pooled.comment = "all"
    for evokeds in itertools.permutations([*pair, pooled, contrast]):
        assert {evokeds[index].comment for index in independent(evokeds)} == {"loud", "softer"}


def test_a_run_names_what_it_left_out_and_notices_a_later_run(data, patterns, tmp_path):
    pair = mne.read_evokeds(data / "s1-ave.fif")
    pooled = mne.combine_evoked(pair, "nave")
    pooled.comment, pair[0].comment = "all", "日本語"
    mne.write_evokeds(data / "s1-ave.fif", [pooled, *pair], overwrite=True)
    study, out = Study(*patterns(data), subjects=["s1"]), tmp_path / "out"
    for result in (run(study, out), run(study, out)):
        assert "conditions: 'all'" in str(result)
    assert (out / "subjects.csv").read_text().splitlines()[1] == "s1,reused,,all"
    fit = read_fit(result.fits["s1"])
    assert fit.condition("日本語").evokeds[0] is fit.evokeds[0]
    with pytest.raises(ValueError, match="Choose among 0: '日本語', 1: 'softer'"):
        fit.condition("all")
    run(study, out, tmax=0.3)
    with pytest.raises(ValueError, match="s1 was replaced after this run"):
        group_result(result, morph=False)
