import inspect

import mne
import numpy as np
import pytest
from widespread import widespread

from mne_sbl import fit_inverse
from mne_sbl.meeg.result import apply


@pytest.fixture
def evoked(simulation):
    return simulation.evoked.copy()


@pytest.fixture(scope="module")
def raw(simulation, tmp_path_factory):
    """The trials end to end, on disk and not preloaded."""
    trials = simulation.to_epochs().get_data()
    path = tmp_path_factory.mktemp("raw") / "trials_raw.fif"
    mne.io.RawArray(np.hstack(list(trials)), simulation.evoked.info, 77).save(path, fmt="double")
    return mne.io.read_raw_fif(path)


def projector(names, vector, desc="blink"):
    data = {"col_names": list(names), "row_names": None, "nrow": 1, "ncol": len(names)}
    return mne.Projection(data=data | {"data": vector[None] / np.linalg.norm(vector)}, desc=desc)


@pytest.mark.parametrize("pick_ori", [None, "normal", "vector"])
@pytest.mark.parametrize("active_only", [False, True])
def test_own_evoked_gives_the_estimate(fit, evoked, pick_ori, active_only, assert_same):
    applied = fit.apply(evoked, pick_ori=pick_ori, active_only=active_only)
    expected = fit.to_stc(pick_ori, active_only)
    assert type(applied) is type(expected)
    assert_same(applied.data, expected.data)
    assert_same(applied.times, evoked.times)


def test_mean_of_trials_is_the_estimate_of_the_mean(fit, simulation, assert_same):
    epochs = simulation.to_epochs()
    trials = fit.apply(epochs, pick_ori="vector")
    assert len(trials) == len(epochs)
    assert_same(np.mean([stc.data for stc in trials], axis=0), fit.to_stc("vector").data)
    assert_same(trials[0].times, epochs.times)
    courses = fit.apply(epochs, compact=True)
    assert courses.shape == (len(epochs), len(fit.sources), len(epochs.times))
    assert_same(courses.mean(axis=0), [source.time_course for source in fit.sources])


def test_the_field_of_a_source_gives_its_moment_back(head, fit, evoked, assert_same):
    """MNE's forward operator is the independent judge of units, signs and channel order."""
    stc = fit.to_stc("vector")
    field = mne.apply_forward(head.forward, stc, evoked.info, verbose="error")
    assert_same(fit.apply(field, pick_ori="vector").data, stc.data, 1e-5)


def test_lists_and_generators(fit, evoked, simulation, assert_same):
    doubled = mne.combine_evoked([evoked], [2])
    first, second = fit.apply([evoked, doubled], compact=True)
    assert_same(second, 2 * first)
    epochs = simulation.to_epochs()
    lazy = fit.apply(epochs, compact=True, return_generator=True)
    assert inspect.isgenerator(lazy)
    assert_same(list(lazy), fit.apply(epochs, compact=True))


@pytest.mark.parametrize("pick_ori", [None, "vector"])
def test_raw_equals_an_evoked_of_the_same_samples(fit, raw, pick_ori, assert_same):
    whole = mne.EvokedArray(raw.get_data(start=30, stop=700), raw.info, tmin=raw.times[30])
    expected = fit.apply(whole, pick_ori=pick_ori)
    options = {"pick_ori": pick_ori, "start": 30, "stop": 700, "buffer_size": 256}
    stc = fit.apply(raw, **options)
    assert_same(stc.data, expected.data)
    assert_same(stc.times, expected.times)
    pieces = list(fit.apply(raw, return_generator=True, **options))
    assert_same(np.concatenate([piece.data for piece in pieces], axis=-1), expected.data)
    assert_same(np.concatenate([piece.times for piece in pieces]), expected.times)
    assert not raw.preload


def test_epochs_on_disk_keep_their_rejection_and_their_state(fit, raw, assert_same):
    raw = raw.copy().set_annotations(mne.Annotations([2.2], [0.1], ["BAD_blink"]))
    events = mne.make_fixed_length_events(raw, duration=1.0)
    epochs = mne.Epochs(raw, events, tmin=0, tmax=0.5, baseline=None)
    loaded = epochs.copy().load_data()
    assert len(loaded) == len(events) - 1
    seen = 0
    for _ in epochs:
        if not seen:
            trials = fit.apply(epochs, compact=True)
            assert_same(trials[loaded.selection], fit.apply(loaded, compact=True))
        seen += 1
    assert seen == len(loaded)
    assert not epochs.preload
    assert len(epochs.events) == len(events)


@pytest.mark.parametrize("cause", ["annotation", "amplitude", "end"])
def test_results_stay_matched_with_the_events(fit, raw, assert_same, cause, caplog, monkeypatch):
    raw, events = raw.copy().load_data(), mne.make_fixed_length_events(raw, duration=1.0)
    bad = len(events) - 1 if cause == "end" else 1
    if cause == "annotation":
        raw.set_annotations(mne.Annotations([1.2], [0.1], ["BAD_blink"]))
    elif cause == "amplitude":
        raw[0, events[bad, 0] - raw.first_samp + 5] = 10.0
    else:
        events[bad, 0] = raw.last_samp - 3
    options = {"tmin": 0, "tmax": 0.5, "baseline": None}
    epochs = mne.Epochs(raw, events, reject={"eeg": 1.0}, **options)
    monkeypatch.setattr(mne.utils.logger, "propagate", True)
    trials = fit.apply(epochs, compact=True)
    assert "drop_bad" in caplog.text
    assert len(trials) == len(epochs.events) == len(events)
    assert np.flatnonzero(np.isnan(trials).all(axis=(1, 2))).tolist() == [bad]
    alone = mne.Epochs(raw, events[2:3], preload=True, **options)
    assert_same(trials[2], fit.apply(alone, compact=True)[0])
    estimates = fit.apply(epochs, active_only=True, return_generator=True)
    assert [np.isnan(each.data).all() for each in estimates] == np.isnan(trials[:, 0, 0]).tolist()
    assert_same(fit.apply(epochs.drop_bad(), compact=True), np.delete(trials, bad, axis=0))


def test_order_spelling_extra_channels_and_reference_do_not_matter(fit, evoked, assert_same):
    expected = fit.apply(evoked, compact=True)
    evoked.reorder_channels(evoked.ch_names[::-1]).set_eeg_reference(["Cz"], verbose="error")
    extra = mne.create_info(["EOG"], evoked.info["sfreq"], "eog")
    extra = mne.EvokedArray(np.full((1, len(evoked.times)), np.nan), extra, evoked.tmin)
    evoked.add_channels([extra], force_update_info=True).rename_channels(str.upper)
    before = evoked.data.copy()
    assert_same(fit.apply(evoked, compact=True), expected)
    np.testing.assert_array_equal(evoked.data, before)


def test_the_fits_projector_is_applied_to_data_that_lack_it(head, simulation, evoked, assert_same):
    blink = np.random.default_rng(0).standard_normal(len(evoked.ch_names))
    cleaned = evoked.copy().add_proj(projector(evoked.ch_names, blink)).apply_proj()
    fit = fit_inverse(cleaned, head.forward, simulation.noise_cov)
    evoked.data += 1e-4 * blink[:, None]
    assert_same(fit.apply(evoked).data, fit.to_stc().data, 1e-6)
    assert_same(fit.apply(cleaned).data, fit.to_stc().data)


def test_unsuitable_data_are_refused_by_name(fit, evoked):
    with pytest.raises(ValueError, match=r"lack Cz, which the fit uses"):
        fit.apply(evoked.copy().drop_channels("Cz"), return_generator=True)
    types = ["eog" if name == "Cz" else "eeg" for name in evoked.ch_names]
    with pytest.raises(ValueError, match="type of Cz"):
        fit.apply(mne.EvokedArray(evoked.data, mne.create_info(evoked.ch_names, 200, types)))
    blink = projector(evoked.ch_names[:5], np.arange(5.0))
    with pytest.raises(ValueError, match="fit lacks: blink"):
        fit.apply(evoked.copy().add_proj(blink).apply_proj())
    with pytest.raises(ValueError, match="CSD"):
        fit.apply(mne.preprocessing.compute_current_source_density(evoked, (0, 0, 0.04, 0.09)))
    evoked.info["bads"] = ["Pz"]
    with pytest.raises(ValueError, match="mark Pz bad"):
        fit.apply(evoked)


def test_wrong_options(fit, evoked, raw, monkeypatch):
    with pytest.raises(TypeError, match="not ndarray"):
        fit.apply(evoked.data)
    with pytest.raises(TypeError, match="must hold Evokeds"):
        fit.apply([raw])
    with pytest.raises(ValueError, match="leave out pick_ori"):
        fit.apply(evoked, compact=True, pick_ori="vector")
    with pytest.raises(ValueError, match="samples of one Raw"):
        fit.apply(evoked, start=3)
    with pytest.raises(TypeError, match="time_as_index"):
        fit.apply(raw, stop=2.5)
    with pytest.raises(ValueError, match="start < stop"):
        fit.apply(raw, stop=raw.n_times + 1)
    monkeypatch.setattr(apply, "MAX_RESULT", 10**7)
    with pytest.raises(ValueError, match="compact=True"):
        fit.apply(raw)
    assert fit.apply(raw, compact=True).shape == (len(fit.sources), raw.n_times)


def test_analytic_signals_stay_complex(fit, raw, assert_same):
    analytic = raw.copy().load_data().apply_hilbert()
    assert_same(fit.apply(analytic, compact=True).real, fit.apply(raw, compact=True))
    with pytest.raises(ValueError, match="complex"):
        fit.apply(analytic)


def test_diffuse_activity_is_filtered_in_pieces_or_left_out(head, raw, assert_same, monkeypatch):
    truth = widespread(head, dipole=60e-9)
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    *focal, diffuse = fit.sources
    assert (focal[0].kind, diffuse.kind) == ("dipole", "diffuse")
    monkeypatch.setattr(apply, "_VALUES_A_PIECE", 1)
    sparse = fit.apply(raw, stop=600, pick_ori="vector", diffuse=False)
    spread = fit.apply(raw, stop=600, pick_ori="vector").data - sparse.data
    assert_same(spread, diffuse.pattern @ (diffuse.kernel @ raw.get_data(stop=600)))
    small = fit.apply(raw, active_only=True, diffuse=False)
    assert len(small.data) == len({source.vertices[0] for source in focal})
    assert_same(fit.apply(raw, compact=True, diffuse=False), fit.apply(raw, compact=True)[:-1])
    monkeypatch.setattr(apply, "MAX_RESULT", 10**7)
    with pytest.raises(ValueError, match="diffuse=False"):
        fit.apply(raw, active_only=True)


def test_a_fit_with_no_source(head, simulation, evoked, raw):
    evoked.data[:] = 0
    fit = fit_inverse(evoked, head.forward, simulation.noise_cov)
    assert fit.apply(raw, compact=True).shape == (0, raw.n_times)
    assert fit.apply(simulation.to_epochs(), compact=True).shape == (40, 0, len(evoked.times))
    assert fit.apply(raw, active_only=True).data.shape == (0, raw.n_times)
    assert not fit.apply(raw, stop=100).data.any()


def test_ctf_compensation_and_head_position(recordings, assert_same):
    evoked = mne.read_evokeds(recordings / "ctf/finger-ave.fif", "average")
    forward = mne.read_forward_solution(recordings / "ctf/volume-fwd.fif")
    fit = fit_inverse(evoked, forward, tmin=0.03, tmax=0.06)
    assert_same(fit.apply(evoked).data, fit.to_stc().data)
    with pytest.raises(ValueError, match=r"grade 1 but the fit has grade 3"):
        fit.apply(mne.io.RawArray(evoked.data.copy(), evoked.info).apply_gradient_compensation(1))
    evoked.info["dev_head_t"]["trans"][2, 3] += 0.012
    with mne.utils.catch_logging() as log:
        fit.apply(evoked)
    assert "12 mm from" in log.getvalue()
