from types import SimpleNamespace

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse, read_fit
from mne_sbl.cli import main
from mne_sbl.simulation import simulate_response, template_head

EVENTS = {"tone/left": 1, "tone/right": 2, "flash": 3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, head = tmp_path_factory.mktemp("trials"), template_head("10-20", spacing="ico2")
    options = {"n_sources": 1, "amplitudes": 200e-9, "nave": 60, "sfreq": 100, "seed": 0}
    truth = simulate_response(head.forward, head.info, head.noise_cov, **options)
    epochs = truth.to_epochs()
    epochs.events[:, 2], epochs.event_id = 1 + np.arange(60) % 3, EVENTS
    names = {"epo": "s1-epo.fif", "ave": "s1-ave.fif", "cov": "s1-cov.fif", "raw": "s1_raw.fif"}
    paths = SimpleNamespace(**{key: folder / name for key, name in names.items()})
    paths.forward = folder / "shared-fwd.fif"
    epochs.save(paths.epo)
    truth.evoked.save(paths.ave)
    truth.noise_cov.save(paths.cov)
    noise = np.hstack(list(epochs.get_data() - truth.evoked.data))
    mne.io.RawArray(noise, epochs.info).save(paths.raw)
    mne.write_forward_solution(paths.forward, head.forward)
    return paths


def run(*words):
    return main([str(word) for word in words])


def assert_is_fit_of(fit, trials, files):
    evokeds = [each.average() for each in trials]
    forward = mne.read_forward_solution(files.forward)
    expected = fit_inverse(evokeds if len(trials) > 1 else evokeds[0], forward, trials)
    assert fit.noise.origin == "trials"
    assert fit.sources
    np.testing.assert_allclose(fit.kernel, expected.kernel, rtol=1e-6)


def test_solve_averages_each_condition_and_measures_its_noise(files, tmp_path):
    words = ["--condition", "tone", "--condition", "2", "--out", tmp_path]
    assert run("solve", files.epo, files.forward, *words) == 0
    for name in ("tone", "flash"):
        trials = mne.read_epochs(files.epo)[name]
        assert_is_fit_of(read_fit(tmp_path / f"{name}-sbl.h5"), [trials], files)


@pytest.mark.parametrize(
    ("data", "noise", "origin"),
    [("ave", "epo", "trials"), ("ave", "raw", "recording"), ("epo", "cov", "covariance")],
)
def test_the_noise_may_be_any_kind_of_file(files, tmp_path, data, noise, origin):
    words = [getattr(files, data), files.forward, "--cov", getattr(files, noise)]
    assert run("solve", *words, "--out", tmp_path) == 0
    (path,) = tmp_path.glob("*-sbl.h5")
    fit = read_fit(path)
    assert (fit.noise.origin, fit.evokeds[0].nave) == (origin, 60)
    assert fit.sources


@pytest.mark.parametrize("conditions", [[], ["left", "flash"]])
def test_batch_fits_the_conditions_together(files, tmp_path, conditions):
    words = [word for name in conditions for word in ("--condition", name)]
    pattern = files.epo.with_name("{subject}-epo.fif")
    assert run("batch", pattern, files.forward, *words, "--no-morph", "--out", tmp_path) == 0
    fit, epochs = read_fit(tmp_path / "subjects/s1/fit-sbl.h5"), mne.read_epochs(files.epo)
    assert [evoked.comment for evoked in fit.evokeds] == (conditions or ["all"])
    assert_is_fit_of(fit, [epochs[name] for name in conditions] or [epochs], files)


def test_repeated_marks_count_once_and_too_few_trials_use_the_baseline(files, tmp_path, capsys):
    epochs = mne.read_epochs(files.epo)
    raw = mne.io.RawArray(np.hstack(list(epochs.get_data())), epochs.info)
    raw.set_annotations(mne.Annotations(0.2 + 0.61 * np.array([3, 3, 4]), 0, "tone"))
    raw.save(path := tmp_path / "a_raw.fif")
    assert run("solve", path, files.forward, "--events", "tone", "--out", tmp_path) == 0
    printed = capsys.readouterr().out
    assert "Left out: 1 of 3" in printed
    assert "from the baseline for 'tone'" in printed


def test_compare_takes_trials(files, tmp_path):
    assert run("compare", files.epo, files.forward, "--n-points", "3", "--out", tmp_path) == 0
    assert mne.read_source_estimate(tmp_path / "all.default").data.any()


def test_mistakes_get_one_clear_message(files, tmp_path, capsys):
    for whole in (files.epo, files.raw):
        (tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    for words, message in [
        ([files.epo, files.forward, "--condition", "smell"], "2: 'flash'"),
        ([files.raw, files.forward], "with --events"),
        ([files.epo, files.forward, "--cov", files.ave], "cannot read a noise covariance"),
        ([tmp_path / files.epo.name, files.forward], "truncated"),
        ([files.ave, files.forward, "--cov", tmp_path / files.raw.name], "truncated"),
    ]:
        assert run("solve", *words, "--out", tmp_path / "out") == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
