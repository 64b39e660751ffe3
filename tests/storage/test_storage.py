import dataclasses
import json
import pickle
from pathlib import Path

import h5io
import mne
import numpy as np
import pytest
from widespread import widespread

from mne_sbl import fit_inverse, read_fit
from mne_sbl.meeg.result import saving, storage
from mne_sbl.simulation import simulate_response, template_head


def simulate(head, seed=1, **options):
    return simulate_response(head.forward, head.info, head.noise_cov, seed=seed, **options)


@pytest.fixture(scope="module")
def head():
    return template_head("eeg", spacing="ico2")


@pytest.fixture(scope="module")
def fit(head):
    simulation = simulate(head, sfreq=1000 / 3, nave=200)
    simulation.evoked.shift_time(0.0004).comment = "Auditif/Gauche é"
    return fit_inverse(simulation.evoked, head.forward)


@pytest.fixture
def path(fit, tmp_path):
    path = tmp_path / "sujet é 1" / "a-sbl.h5"
    fit.save(path)
    return path


def assert_fields_equal(actual, desired, skip=()):
    """Go through the class's own fields, so that a new one cannot go unsaved."""
    for field in dataclasses.fields(desired):
        if field.name not in skip:
            values = getattr(actual, field.name), getattr(desired, field.name)
            np.testing.assert_equal(*values, err_msg=field.name)


def round_trip(fit, path):
    fit.save(path)
    loaded = read_fit(path)
    assert_fields_equal(loaded, fit, ("sources", "noise", "evokeds", "sensors", "grid", "lead"))
    assert_fields_equal(loaded.noise, fit.noise)
    assert_fields_equal(loaded.sensors, fit.sensors, ("as_recorded",))
    assert_fields_equal(loaded.grid, fit.grid, ("src",))
    for actual, desired in zip(loaded.sources, fit.sources, strict=True):
        assert_fields_equal(actual, desired, ("grid", "uncertainty", "pattern"))
        precision = np.float32 if desired.kind == "diffuse" else float
        np.testing.assert_array_equal(actual.pattern, desired.pattern.astype(precision))
        if desired.uncertainty is not None:
            assert_fields_equal(actual.error_bars, desired.error_bars)
    for actual, desired in zip(loaded.evokeds, fit.evokeds, strict=True):
        for name in ("data", "times", "nave", "comment", "baseline", "ch_names"):
            np.testing.assert_equal(getattr(actual, name), getattr(desired, name), err_msg=name)
    assert str(loaded) == str(fit)
    return loaded


def test_a_reloaded_fit_is_whole(fit, head, tmp_path):
    assert fit.sources
    loaded = round_trip(fit, tmp_path / "a-sbl.h5")
    expected = fit.to_stc()
    applied = loaded.apply(fit.evokeds[0])
    rounding = 1e-12 * np.abs(expected.data).max()
    np.testing.assert_allclose(applied.data, expected.data, rtol=0, atol=rounding)
    np.testing.assert_array_equal(applied.times, expected.times)
    assert applied.subject == head.subject
    assert loaded.log_evidence - fit.log_evidence == 0
    assert loaded.table(head.subjects_dir) == fit.table(head.subjects_dir)
    round_trip(pickle.loads(pickle.dumps(loaded)), tmp_path / "again-sbl.h5")


@pytest.mark.parametrize("case", ["conditions", "epochs", "raw", "lasso", "sbl", "fixed", "empty"])
def test_every_kind_of_fit(head, case, tmp_path):
    simulation = simulate(head, nave=20, sfreq=100, amplitudes=200e-9)
    evoked, epochs = simulation.evoked, simulation.to_epochs()
    data = {
        "conditions": [evoked, mne.combine_evoked([evoked, evoked], [0.3, 0.4])],
        "epochs": epochs,
        "raw": mne.io.RawArray(np.hstack(list(epochs)), epochs.info),
        "empty": mne.combine_evoked([evoked, evoked], [1, -1]),
    }.get(case, evoked)
    options = {"lasso": {"hyperprior": case}, "sbl": {"hyperprior": case}, "fixed": {"loose": 0}}
    fit = fit_inverse(data, head.forward, simulation.noise_cov, **options.get(case, {}))
    assert bool(fit.sources) == (case != "empty")
    loaded = round_trip(fit, tmp_path / "a-sbl.h5")
    np.testing.assert_allclose(loaded.apply(evoked).data, fit.apply(evoked).data, rtol=1e-10)
    if case == "lasso":
        with pytest.raises(ValueError, match="no std"):
            loaded.sources[0].band()
    if case == "conditions":
        assert_fields_equal(*(each.condition(1).sources[0].error_bars for each in (loaded, fit)))


def test_diffuse_activity_comes_back_smoothed(head, tmp_path):
    simulations = [widespread(head, dipole=60e-9, seed=seed) for seed in (0, 1)]
    fit = fit_inverse([s.evoked for s in simulations], head.forward, simulations[0].noise_cov)
    assert fit.sources[-1].smoothed is not None
    loaded = round_trip(fit, tmp_path / "a-sbl.h5")
    for index in range(2):
        actual, desired = loaded.condition(index), fit.condition(index)
        np.testing.assert_allclose(actual.to_stc().data, desired.to_stc().data, rtol=1e-5)
        np.testing.assert_allclose(actual.residual.data, desired.residual.data, atol=1e-18)
        assert str(actual) == str(desired)


@pytest.mark.parametrize("kind", ["surface", "volume", "discrete", "mixed"])
def test_mne_can_use_the_saved_source_space(kind, tmp_path):
    head = template_head("10-20", kind=kind, spacing="ico2" if kind in "surface mixed" else 20)
    fit = fit_inverse(simulate(head, nave=500).evoked, head.forward)
    loaded = round_trip(fit, tmp_path / "a-sbl.h5")
    stc, spaces = loaded.to_stc(), (loaded.grid.src, head.forward["src"])
    assert type(stc) is type(fit.to_stc())
    assert spaces[0].kind == kind
    assert repr(spaces[0])
    if kind == "volume":
        images = [stc.copy().crop(0.1, 0.11).as_volume(src) for src in spaces]
        np.testing.assert_array_equal(*(image.get_fdata() for image in images))
        np.testing.assert_allclose(*(image.affine for image in images))
    if kind == "surface":
        options = {"subject_to": head.subject, "spacing": 3, "subjects_dir": head.subjects_dir}
        morphs = [mne.compute_source_morph(src, **options) for src in spaces]
        np.testing.assert_array_equal(*(morph.apply(stc).data for morph in morphs))
        assert (
            mne.spatial_src_adjacency(spaces[0]) != mne.spatial_src_adjacency(spaces[1])
        ).nnz == 0


def test_a_real_recording_with_projectors_and_patches(recordings, tmp_path):
    evoked = mne.read_evokeds(recordings / "sample/left-auditory-ave.fif.gz")[0]
    forward = mne.read_forward_solution(recordings / "sample/oct6-fwd.fif")
    fit = fit_inverse(evoked, forward, mne.read_cov(recordings / "sample/noise-cov.fif"))
    loaded = round_trip(fit, tmp_path / "a-sbl.h5")
    stc = loaded.apply(evoked, pick_ori="vector")
    for actual, desired in [
        (stc, fit.apply(evoked, pick_ori="vector")),
        (loaded.to_stc("vector"), fit.to_stc("vector")),
    ]:
        np.testing.assert_allclose(actual.data, desired.data, rtol=0, atol=1e-16)
    normals = [stc.project("normal", src)[1] for src in (loaded.grid.src, forward["src"])]
    np.testing.assert_allclose(*normals, atol=1e-5)


def test_nothing_is_overwritten_unasked_or_by_a_failed_write(fit, path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        fit.save(path)

    def full_disk(grid):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(saving, "pack_grid", full_disk)
        fit.save(path, overwrite=True)
    assert path.read_bytes() == before
    dataclasses.replace(fit, notes=("new",)).save(path, overwrite=True)
    assert read_fit(path).notes == ("new",)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.999])
def test_a_truncated_file(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated or damaged"):
        read_fit(path)


def test_foreign_missing_and_newer_files(fit, path, tmp_path):
    fit.evokeds[0].save(tmp_path / "a-ave.fif")
    with pytest.raises(ValueError, match="not an HDF5 file"):
        read_fit(tmp_path / "a-ave.fif")
    fit.to_stc().save(tmp_path / "b", ftype="h5")
    with pytest.raises(ValueError, match="holds no mne-sbl fit"):
        read_fit(tmp_path / "b-stc.h5")
    with pytest.raises(FileNotFoundError, match="absent"):
        read_fit(tmp_path / "absent.h5")
    header = {"format_version": storage.FORMAT_VERSION + 1, "package_version": "9.1"}
    h5io.write_hdf5(str(path), header, overwrite="update", title="mne_sbl_header")
    with pytest.raises(ValueError, match=r"Upgrade mne-sbl to 9\.1"):
        read_fit(path)


def test_a_file_cannot_name_a_class_to_import(path):
    h5io.write_hdf5(str(path), {"description": Path}, overwrite="update", title="mne_sbl_fit")
    with pytest.raises(ValueError, match="damaged") as caught:
        read_fit(path)
    assert "allow_pickle" in str(caught.value.__cause__)


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_a_file_of_each_version_still_opens(version):
    """``make_sample.py`` wrote the file, and what the fit gave before it was saved."""
    path = Path(__file__).with_name(f"version-{version}-sbl.h5")
    expected = json.loads(path.with_suffix(".json").read_text())
    fit = read_fit(path)
    assert fit.to_stc().data.max() / expected["largest"] == pytest.approx(1)
    if version == 1:
        assert fit.apply(fit.evokeds[0]).data.max() / expected["largest"] == pytest.approx(1)
    else:
        assert fit.sources[-1].kind == "diffuse"
        assert fit.to_stc().data.sum() / expected["total"] == pytest.approx(1)
        assert np.abs(fit.residual.data).sum() / expected["residual"] == pytest.approx(1)
    assert float(fit.log_evidence) == expected["log_evidence"]
    assert [source.position.tolist() for source in fit.sources] == expected["positions"]
    assert [source.std.max() for source in fit.sources] == expected["std"]
    assert [source.region().tolist() for source in fit.sources] == expected["regions"]
    for column, key in (("p_value", "p_values"), ("stability", "stabilities")):
        assert [row[column] for row in fit.table()] == expected.get(key, [None] * len(fit.sources))


def test_a_file_that_another_program_has_locked_is_read(fit, path):
    fcntl = pytest.importorskip("fcntl")
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        np.testing.assert_array_equal(read_fit(path).kernel, fit.kernel)


def test_a_fault_of_the_system_is_not_called_damage(path, monkeypatch):
    def full(packed):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage, "unpack_evoked", full)
    with pytest.raises(OSError, match="No space left"):
        read_fit(path)


def test_channel_names_in_any_script(fit, tmp_path):
    evoked = pickle.loads(pickle.dumps(fit.evokeds[0]))
    names = ["Fpé", "前頭部の電極一", "前頭部の電極二", "a&#233;"]
    evoked.rename_channels(dict(zip(evoked.ch_names, names, strict=False)))
    sensors = dataclasses.replace(fit.sensors, names=tuple(evoked.ch_names))
    fit = dataclasses.replace(fit, evokeds=(evoked,), sensors=sensors)
    fit.save(tmp_path / "a-sbl.h5")
    loaded = read_fit(tmp_path / "a-sbl.h5")
    for each in (fit, loaded):
        assert each.evokeds[0].ch_names[:4] == names
        assert each.evokeds[0].info["projs"][0]["data"]["col_names"][:4] == names
    np.testing.assert_array_equal(loaded.apply(evoked).data, fit.apply(evoked).data)
