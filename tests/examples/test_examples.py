import io
import runpy
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.simulation import simulate_response, template_head

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def run(number):
    (script,) = EXAMPLES.glob(f"{number:02}_*.py")
    return runpy.run_path(script)


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_raw(path, info, trials, codes, stim, extra=()):
    """Lay trials end to end, each with its trigger in the middle."""
    triggers = np.zeros((len(trials), 1 + len(extra), trials.shape[2]))
    triggers[:, 0, trials.shape[2] // 2] = codes
    raw = mne.io.RawArray(np.hstack(trials), info)
    others = mne.create_info([stim, *extra], info["sfreq"], ["stim", *["eog"] * len(extra)])
    raw.add_channels([mne.io.RawArray(np.hstack(triggers), others)], force_update_info=True)
    raw.save(place(path))


def test_the_first_solve_finds_the_truth(capsys):
    names = run(1)
    assert "SIMULATED" in capsys.readouterr().out
    distances = np.linalg.norm(names["truth"].positions - names["fit"].sources[0].position, axis=1)
    assert distances.min() < 0.015
    assert names["stc"].data.any()


def test_the_lasso_is_shown_to_shrink():
    rows = {row["method"]: row for row in run(2)["path"].comparison}
    assert rows["Lasso limit"]["amplitude_bias"] < rows["Default"]["amplitude_bias"]


def test_brain_maps_are_written():
    folder = run(3)["folder"]
    assert {path.name for path in folder.iterdir()} == {"sources.nii.gz", "report.html"}
    shutil.rmtree(folder)


def test_only_the_planted_effect_shows_in_held_out_trials():
    names = run(8)
    fit, effect = names["fit"], (names["attended"] - names["ignored"]).mean(axis=0)
    assert len(fit.sources) == 2
    for source, course in zip(fit.sources, 1e9 * effect, strict=True):
        size = abs(course[abs(fit.times - source.latency) < 0.015].mean())
        assert size == pytest.approx(28 if source.latency > 0.135 else 0, abs=12)


def test_eeg_without_an_mri():
    names = run(4)
    truth = names["example_data"].load()[-1]
    assert np.linalg.norm(truth.positions - names["fit"].sources[0].position, axis=1).min() < 0.02


def test_the_translated_call_agrees_with_mne():
    names = run(5)
    theirs, ours = (names[name].copy() for name in ("theirs", "ours"))
    everywhere = [space["vertno"] for space in names["forward"]["src"]]
    difference = theirs.expand(everywhere).data - ours.expand(everywhere).data
    assert np.linalg.norm(difference) < 0.05 * np.linalg.norm(theirs.data)


def test_the_phantom_example_says_how_to_get_its_data():
    with pytest.raises(SystemExit, match="python -m data_fetch phantom"):
        run(6)


def test_the_examples_take_the_sample_set_when_it_is_there(data_folder, capsys):
    folder = data_folder / "MNE-sample-data"
    head = template_head("eeg")
    shutil.copytree(head.subjects_dir, folder / "subjects")
    truth = simulate_response(head.forward, head.info, head.noise_cov, n_sources=1, seed=5)
    truth.evoked.comment = "Left Auditory"
    meg = folder / "MEG" / "sample"
    truth.evoked.save(place(meg / "sample_audvis-ave.fif"))
    truth.noise_cov.save(meg / "sample_audvis-cov.fif")
    mne.write_forward_solution(meg / "sample_audvis-meg-eeg-oct-6-fwd.fif", head.forward)
    assert mne.datasets.sample.data_path(download=False, update_path=False) == folder
    names = run(1)
    assert "sample recording" in capsys.readouterr().out
    np.testing.assert_allclose(names["evoked"].data, truth.evoked.data, atol=1e-12)


def test_somato_loads_from_its_layout(data_folder):
    import data_fetch

    folder, head = data_folder / "MNE-somato-data", template_head("eeg")
    info = mne.create_info(["MEG 0112", "MEG 0113", "MEG 0111"], 100, ["grad", "grad", "mag"])
    trials = 1e-13 * np.random.default_rng(0).normal(size=(20, 3, 81))
    trials[5, 0, 40] = 1e-9  # an artefact
    path = folder / "sub-01" / "meg" / "sub-01_task-somato_meg.fif"
    write_raw(path, info, trials, 1, "STI 014", ["EOG 061"])
    path = folder / "derivatives" / "sub-01" / "sub-01_task-somato-fwd.fif"
    mne.write_forward_solution(place(path), head.forward)
    assert mne.datasets.somato.data_path(download=False, update_path=False) == folder
    somato = data_fetch.load_somato()
    expected = np.delete(trials, 5, axis=0).mean(axis=0)[:, 10:-10]
    expected -= expected[:, :31].mean(axis=1, keepdims=True)
    np.testing.assert_allclose(somato.evoked.get_data("meg"), expected, atol=1e-18)


def test_the_phantom_loads_from_its_layout(data_folder):
    import data_fetch

    info = template_head("opm", spacing="ico2").info
    for channel in info["chs"]:  # around the phantom, whose centre is the origin
        channel["loc"][:3] *= 0.11 / np.linalg.norm(channel["loc"][:3])
    positions, orientations = mne.dipole.get_phantom_dipoles()
    dipoles = mne.Dipole(np.arange(32), positions, np.ones(32), orientations, np.ones(32))
    sphere = mne.make_sphere_model((0, 0, 0), None)
    fields = mne.make_forward_dipole(dipoles, sphere, info)[0]["sol"]["data"]
    times = np.arange(-30, 31) / info["sfreq"]
    burst = 100e-9 * np.sin(2 * np.pi * 20 * times) * (times > 0)
    trials = np.repeat(fields.T, 4, axis=0)[..., None] * burst
    trials += 50e-15 * np.random.default_rng(0).normal(size=trials.shape)
    folder = data_folder / "MNE-brainstorm-data" / "bst_phantom_elekta"
    path = folder / "kojak_all_200nAm_pp_no_chpi_no_ms_raw.fif"
    write_raw(path, info, trials, np.repeat(np.arange(1, 33), 4), "STI201")
    phantom = mne.datasets.brainstorm.bst_phantom_elekta
    assert phantom.data_path(download=False, update_path=False) == folder
    recordings, true = data_fetch.load_phantom(spacing=8)
    for index in (0, 20):
        each = recordings[index]
        fit = fit_inverse(each.evoked, each.forward, each.noise_cov, tmin=0)
        assert np.linalg.norm(fit.sources[0].position - true[index]) < 0.01


@pytest.mark.parametrize("name", ["sample", "somato", "phantom"])
def test_fetching_states_the_terms_first_and_fails_clearly_offline(name, monkeypatch, capsys):
    from data_fetch.__main__ import main

    def unreachable(*arguments, **options):
        printed = capsys.readouterr().out
        assert "Size:" in printed
        assert "Terms:" in printed
        raise ConnectionError("no route")

    monkeypatch.setattr("pooch.retrieve", unreachable)
    monkeypatch.setattr("pooch.Pooch.fetch", unreachable)
    monkeypatch.setattr("builtins.input", lambda prompt="": "n")
    with pytest.raises(SystemExit, match="was not downloaded"):
        main([name])
    capsys.readouterr()
    monkeypatch.setattr("builtins.input", lambda prompt="": "y")
    with pytest.raises(SystemExit, match=f"Could not download {name}. Check the network"):
        main([name])


def test_with_no_terminal_the_licence_is_not_accepted(monkeypatch):
    from data_fetch.__main__ import main

    for name in ("pooch.retrieve", "pooch.Pooch.fetch"):
        monkeypatch.setattr(name, lambda *a, **k: pytest.fail("it downloads"))
    for arguments, typed in ((["phantom", "--yes"], ""), (["phantom"], "y\n")):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with pytest.raises(SystemExit, match="licence needs your own answer"):
            main(arguments)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with pytest.raises(pytest.fail.Exception, match="it downloads"):
        main(["phantom", "--yes"])


def test_the_rhythms_fall_and_are_coupled():
    pytest.importorskip("mne_connectivity")
    names = run(16)
    assert [source.change < 0.5 for source in names["fit"].sources] == [True, True]
    assert names["coupling"][1, 0] > 0.9 > 0.5 > names["coupling"][2, :2].max()
