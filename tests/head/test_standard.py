import shutil

import matplotlib.pyplot as plt
import mne
import nibabel as nib
import numpy as np
import pytest
from mne.transforms import apply_trans, invert_transform
from numpy.testing import assert_allclose

from mne_sbl import fit_inverse, read_fit, standard_head
from mne_sbl.cli import main
from mne_sbl.head.caps import ten_five
from mne_sbl.head.conductor import Template
from mne_sbl.head.template import fiducials, head_to_mri, shipped_surface
from mne_sbl.simulation import simulate_response, template_head


@pytest.fixture(scope="module")
def case():
    """A response from another head, with its electrodes in millimetres."""
    names = mne.channels.make_standard_montage("biosemi32").ch_names
    truth = template_head(mne.create_info(names, 100.0, "eeg").set_montage(ten_five()))
    options = {"locations": [40], "amplitudes": 100e-9, "nave": 40, "sfreq": 100, "seed": 0}
    sim = simulate_response(truth.forward, truth.info, truth.noise_cov, **options)
    for channel in sim.evoked.info["chs"]:
        channel["loc"][:3] *= 1e3
    for point in sim.evoked.info["dig"]:
        point["r"] = 1e3 * point["r"]
    mni = 1e3 * apply_trans(truth.trans, sim.positions[0])
    return sim, mni, standard_head(sim.evoked.info, spacing="ico3")


def mni_of(row):
    return np.array([row[f"mni_{axis}"] for axis in "xyz"])


def test_a_saved_forward_keeps_its_recording_its_mni_and_its_error(case, tmp_path):
    sim, mni, head = case
    head.forward.save(tmp_path / "a-fwd.fif")
    forward = mne.read_forward_solution(tmp_path / "a-fwd.fif")
    fit_inverse(sim.evoked, forward, sim.noise_cov).save(tmp_path / "a-sbl.h5")
    fit = read_fit(tmp_path / "a-sbl.h5")
    assert not fit.notes
    assert np.linalg.norm(mni_of(fit.table()[0]) - mni) < 15  # a step of this grid
    for space in forward["src"]:
        space["subject_his_id"] = "someone"
    own = fit_inverse(sim.evoked, forward, sim.noise_cov)
    assert len(fit.sources[0].region()) > 3 * len(own.sources[0].region())
    other = sim.evoked.copy().set_montage("biosemi32")
    other.info["chs"][0]["loc"][:3] *= 10
    with pytest.raises(ValueError, match="another montage"):
        fit_inverse(other, forward, sim.noise_cov)


def test_the_second_call_computes_nothing_and_the_plot_has_every_electrode(case, monkeypatch):
    sim, _, head = case
    monkeypatch.setattr(mne, "make_forward_solution", None)
    again = standard_head(sim.evoked.info, spacing="ico3")
    assert_allclose(again.forward["sol"]["data"], head.forward["sol"]["data"])
    assert sim.evoked.info["chs"][0]["loc"][1] > 50
    figure = again.plot()
    assert {text.get_text() for text in figure.axes[2].texts} == set(sim.evoked.ch_names)
    plt.close(figure)


def test_a_montage_gives_positions_without_changing_the_recording(case):
    info = mne.create_info([f"EEG {name}-REF" for name in case[0].evoked.ch_names], 100.0, "eeg")
    montage = mne.channels.make_standard_montage("biosemi64")
    head = standard_head(info, montage=montage, spacing="ico2")
    assert "32 points fitted by names" in head.description
    assert (info["dig"], montage.ch_names[0]) == (None, "Fp1")


def test_a_volume_stays_in_the_brain(case):
    head = standard_head(case[0].evoked.info, kind="volume", spacing=12)
    brain = nib.load(head.subjects_dir / head.subject / "mri/brain.mgz")
    mni = 1e3 * apply_trans(head.alignment.trans, head.forward["source_rr"])
    voxels = np.rint(apply_trans(np.linalg.inv(brain.affine), mni)).astype(int)
    assert brain.get_fdata()[tuple(voxels.T)].all()
    assert 1.4e6 < 12**3 * len(mni) < 2e6  # mm³


def test_meg_gets_the_template_at_the_size_of_its_head_shape():
    info, to_head = template_head("opm", spacing="ico1").info, invert_transform(head_to_mri())
    lpa, nasion, rpa = 0.85 * apply_trans(to_head, fiducials())
    shape = 0.85 * apply_trans(to_head, shipped_surface("head")["rr"][::10])
    info.set_montage(mne.channels.make_dig_montage({}, nasion, lpa, rpa, shape, coord_frame="head"))
    head = standard_head(info, spacing="ico2")
    src = mne.setup_source_space(head.subject, "ico2", "white", head.subjects_dir, False)
    mni = np.vstack([space["rr"][space["vertno"]] for space in src])
    assert_allclose(head.forward["source_rr"], 0.85 * apply_trans(to_head, mni), atol=2e-4)
    assert_allclose(apply_trans(head.alignment.trans, head.forward["source_rr"]), mni, atol=1e-6)
    # Magnetic fields go as the inverse square of size, so enlarge the array instead.
    for channel in info["chs"]:
        channel["loc"][:3] /= 0.85
    bem = Template(head.subjects_dir / head.subject).conductor((0.3,))
    expected = mne.make_forward_solution(info, head_to_mri(), src, bem)["sol"]["data"] / 0.85**2
    assert np.linalg.norm(head.forward["sol"]["data"] - expected) < 0.02 * np.linalg.norm(expected)
    for point in info["dig"]:
        point["r"] = point["r"] * 1e3
    with pytest.raises(ValueError, match="must be in metres"):
        standard_head(info)


def test_fsaverage_is_fetched_when_asked_and_then_used(case, tmp_path, monkeypatch):
    sim, _, head = case
    ours, calls = Template(head.subjects_dir / head.subject), []

    def fetch(subjects_dir):
        calls.append(shutil.copytree(ours.folder, subjects_dir / "fsaverage"))
        bem = ours.conductor((0.3, 0.006, 0.3))
        mne.write_bem_solution(calls[0] / "bem/fsaverage-5120-5120-5120-bem-sol.fif", bem)
        return calls[0]

    monkeypatch.setattr(mne.datasets, "fetch_fsaverage", fetch)
    with pytest.raises(FileNotFoundError, match="fetch=True"):
        standard_head(sim.evoked.info, subjects_dir=tmp_path)
    standard_head(sim.evoked.info, spacing="ico3", subjects_dir=tmp_path, fetch=True)
    monkeypatch.setenv("SUBJECTS_DIR", str(tmp_path))
    found = standard_head(sim.evoked.info, spacing="ico3", fetch=True)
    assert (found.subject, found.subjects_dir, len(calls)) == ("fsaverage", tmp_path, 1)
    assert_allclose(found.forward["sol"]["data"], head.forward["sol"]["data"], atol=1e-3)


def test_a_sphere_that_was_never_aligned_earns_a_warning(case):
    evoked = case[0].evoked.copy()
    sphere = mne.channels.make_standard_montage("biosemi32").get_positions()["ch_pos"]
    evoked.set_montage(mne.channels.make_dig_montage(sphere, coord_frame="head"))
    with pytest.warns(RuntimeWarning, match=r"among its sources, up to \d+ mm"):
        fit_inverse(evoked, template_head(evoked.info).forward)


def test_the_nerve_is_found_in_the_hand_area_and_named(recordings):
    evoked = mne.read_evokeds(recordings / "averages/nerve-A0206-ave.fif.gz")[0]
    head = standard_head(evoked.info, spacing="ico4", subjects_dir=recordings)
    row = fit_inverse(evoked, head.forward, tmin=0.022, tmax=0.03).table()[0]
    assert np.linalg.norm(mni_of(row) - (-40, -24, 52)) < 15
    assert row["label"] in ("postcentral-lh", "precentral-lh")


def test_solve_goes_from_a_continuous_file_to_a_report(case, tmp_path, capsys, monkeypatch):
    sim, mni, _ = case
    monkeypatch.setitem(standard_head.__globals__["SPACINGS"], "surface", "ico3")
    trials = sim.to_epochs().get_data()
    trials[5, 0, 30:40] += 1e-3
    names = [f"{name.capitalize()}." for name in sim.evoked.ch_names]
    data = np.hstack(list(trials))
    pulses = 1e-3 * (np.arange(data.shape[1]) % 200 == 0)  # off the head, so it rejects no trial
    info = mne.create_info([*names, "Erg1"], 100.0, "eeg")
    raw = mne.io.RawArray(np.vstack([data, pulses]), info)
    onsets = (20 + trials.shape[2] * np.arange(40)) / 100
    raw.set_annotations(mne.Annotations(onsets, 0, ["T1", "T2"] * 20)).save(tmp_path / "a_raw.fif")
    words = ["solve", str(tmp_path / "a_raw.fif"), "--out", str(tmp_path / "out")]
    for more, message in [
        ([], "'T1' (20), 'T2' (20)"),
        (["--events", "T3"], "no event 'T3'"),
        (["--events", "T1", "--band", "30", "1"], "low edge"),
        (["--events", "T1", "--reject", "1"], "Raise --reject"),
        (["--events", "T1", "--epoch", "-200", "600"], "in seconds"),
        (["--events", "T1", "--bads", "X"], "--bads: X"),
        (["--events", "T1", "--montage", "mine"], "no montage"),
    ]:
        assert main(words + more) == 1
        assert message in capsys.readouterr().err
    steps = ["--events", "cue=T1,T2", "--band", "none", "30", "--epoch", "-0.2", "0.4"]
    assert main([*words, *steps, "--bads", "Oz"]) == 0
    printed = capsys.readouterr().out
    for text in (
        "Band: 0 to 30 Hz",
        "Epochs: 40 'cue'",
        "Rejection: 1 of 40",
        "Head: standard_head",
    ):
        assert text in printed
    fit = read_fit(tmp_path / "out/cue-sbl.h5")
    assert (fit.noise.description, len(fit.sensors.names)) == ("39 trials", 31)
    assert np.linalg.norm(mni_of(fit.table()[0]) - mni) < 15
    assert all((tmp_path / "out" / x).is_file() for x in ("report.html", "head-alignment.png"))
