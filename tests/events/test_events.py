import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import find_peaks

from mne_sbl.core.events.leading import against_background
from mne_sbl.core.events.linkage import aligned_average, cluster_labels
from mne_sbl.meeg.result.summary import COLUMNS
from mne_sbl.meeg.tools.events import fit_events


def epochs_of(raw, reach=0.5, **options):
    events, names = mne.events_from_annotations(raw)
    return mne.Epochs(raw, events, names, -reach, reach, **options)


@pytest.fixture(scope="module")
def result(head, planted):
    return fit_events(planted[0], head.forward)


def test_each_spike_is_placed_and_blank_marks_are_not(result, planted):
    _, foci, places = planted
    assert result.found[foci >= 0].all()
    assert result.found[foci < 0].sum() <= 1
    assert result.labels.tolist() == foci.tolist()
    found = [result.fits[number].sources[0].position for number in np.flatnonzero(foci >= 0)]
    assert np.median(np.linalg.norm(found - places[foci >= 0], axis=1)) < 0.005


def test_a_cluster_has_the_place_and_the_full_moment_of_its_jittered_spikes(result, planted):
    _, foci, places = planted
    for label, fit in enumerate(result.clusters):
        assert fit.evokeds[0].nave == np.sum(foci == label)
        np.testing.assert_allclose(fit.sources[0].position, places[foci == label][0], atol=1e-3)
        assert fit.sources[0].peak == pytest.approx(400e-9, rel=0.12)
        assert np.mean((fit.noise.whitener @ fit.residual.data) ** 2) == pytest.approx(1, abs=0.35)


def test_the_table_has_a_row_for_each_event(result, planted):
    raw, foci, _ = planted
    rows = result.table()
    assert [row["sample"] for row in rows] == mne.events_from_annotations(raw)[0][:, 0].tolist()
    assert [row["description"] for row in rows] == list(raw.annotations.description)
    assert all(list(row) == list(rows[0]) and set(COLUMNS) <= set(row) for row in rows)
    for row, fit, focus in zip(rows, result.fits, foci, strict=True):
        assert (row["x_mm"] is None) == (not fit.sources)
        if focus >= 0:
            assert row["x_mm"] == 1e3 * fit.sources[0].position[0]
            assert (row["cluster"], row["gof"] > 60, row["p_value"] < 0.02) == (focus + 1, 1, 1)
    assert "no diagnosis" in str(result)


@pytest.mark.filterwarnings("ignore:So little background")
@pytest.mark.parametrize(("reach", "baseline"), [(0.5, (None, 0)), (0.2, None)])
def test_epochs_give_the_same_clusters_and_are_not_changed(head, planted, reach, baseline):
    raw, foci, _ = planted
    raw = raw.copy().apply_function(lambda data: data + 1e-3 * (data[0] > 0))  # offsets
    raw.info["bads"] = [raw.ch_names[3]]
    epochs = epochs_of(raw, reach, baseline=baseline)
    result = fit_events(epochs, head.forward, events="spike")
    assert result.labels.tolist() == foci[foci >= 0].tolist()
    assert (epochs.preload, len(epochs.events)) == (False, 30)


def test_events_in_bad_stretches_are_reported(head, planted):
    raw = planted[0].copy().crop(0, 20)
    raw.annotations.append(raw.annotations.onset[0] - 0.1, 0.3, "BAD_move")
    with pytest.warns(RuntimeWarning, match="Left out 1 events"):
        assert len(fit_events(raw, head.forward).found) == 9


def test_triggers_and_arrays_mark_events_as_annotations_do(head, planted, result):
    raw = planted[0].copy()
    events = mne.events_from_annotations(raw)[0]
    info = mne.create_info(["STI"], raw.info["sfreq"], "stim")
    stim = mne.io.RawArray(np.zeros((1, raw.n_times)), info, raw.first_samp)
    raw.set_annotations(None).add_channels([stim], force_update_info=True).add_events(events, "STI")
    for chosen in ("all=1,2", events[::-1]):
        other = fit_events(raw, head.forward, events=chosen)
        np.testing.assert_array_equal(other.p_values, result.p_values)


def test_annotations_that_outlast_the_search_earn_a_warning(head, planted):
    raw = planted[0].copy().crop(0, 20)
    raw.annotations.duration[0] = 0.4
    with pytest.warns(RuntimeWarning, match="last up to 0.4 s"):
        fit_events(raw, head.forward)


def test_real_blinks_and_electrode_pops_get_no_source(recordings, attention_heads):
    raw = mne.io.read_raw_fif(recordings / "continuous" / "attention-raw.fif.gz", preload=True)
    forward = attention_heads[0]
    blinks = find_peaks(raw.filter(1, 40).get_data("Fpz")[0], 120e-6, distance=64)[0]
    pops = 1000 + 2900 * np.arange(10)
    for row, at in enumerate(pops):
        raw[3 * row, at : at + 20] = 150e-6 * np.exp(-np.arange(20) / 5)
    marks = ["blink"] * len(blinks) + ["pop"] * len(pops)
    raw.set_annotations(mne.Annotations(np.r_[blinks, pops] / raw.info["sfreq"], 0, marks))
    with pytest.warns(RuntimeWarning, match="get no source"):
        result = fit_events(raw, forward)
    pairs = [(row["description"], row["mark"]) for row in result.table() if row["x_mm"] is None]
    assert pairs.count(("blink", "eyes")) >= len(blinks) - 2 > 10
    assert pairs.count(("pop", "one channel")) >= 9
    assert not result.clusters


def test_bad_input_names_the_remedy(head, planted):
    raw = planted[0]
    for data, options, message in (
        (raw, {"events": "sharp"}, "no event 'sharp'.*'spike' .20"),
        (raw.copy().set_annotations(None), {}, "no annotation or trigger"),
        (raw, {"tmin": 0.1, "tmax": 0}, "Change those times"),
        (epochs_of(raw), {"tmin": -75, "tmax": 75}, "Change those times"),
        (epochs_of(raw), {"tmin": -0.2, "tmax": 0.2}, "longer epochs"),
        (epochs_of(raw).average(), {}, "Epochs or an annotated Raw"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            fit_events(data, head.forward, **options)


def test_the_background_sets_the_bar():
    null = np.linspace(-5, 5, 99)
    p_values, found = against_background(np.array([-9, 4.0, 4.9, 6]), null)
    np.testing.assert_allclose(p_values, [1, 0.11, 0.02, 0.01])
    assert found.tolist() == [False, False, True, True]
    # Unmarked events in the background hide no clear one, and a quiet one admits no weak one.
    assert against_background(np.array([50.0]), null + 100)[1].all()
    assert not against_background(np.array([-1.0]), null - 100)[1].any()


@given(st.integers(0, 1000), st.integers(1, 4))
def test_clusters_are_learned_whatever_the_order_and_the_signs(seed, count):
    rng = np.random.default_rng(seed)
    truth = rng.permutation([*np.repeat(np.arange(count), 12 - 2 * np.arange(count)), -1])
    centres = np.array([[0, 0, 0], [0, 0, 0], [0.04, 0, 0], [0, 0.04, 0], [0, 0, 0.1]])
    places = centres[truth] + rng.normal(0, 0.002, (len(truth), 3))
    fields = np.eye(8)[[0, 1, 2, 0, 3]][truth] + rng.normal(0, 0.02, (len(truth), 8))
    fields *= rng.choice([-1, 1], (len(truth), 1)) / np.linalg.norm(fields, axis=1, keepdims=True)
    assert cluster_labels(places, fields, np.full(len(truth), 2000.0)).tolist() == truth.tolist()


def test_the_aligned_average_undoes_lags_and_signs():
    lags, signs = np.array([-3, 0, 0, 2, 4]), np.array([1, 1, -1, 1, -1.5])
    courses = signs[:, None] * np.exp(-(((np.arange(41) - 20 - lags[:, None]) / 2) ** 2))
    average = aligned_average(courses[:, None], courses, 8)[0]
    np.testing.assert_allclose(average, 1.1 * courses[1], atol=1e-9)


def test_spikes_in_a_real_recording(recordings, attention_heads):
    raw = mne.io.read_raw_fif(recordings / "continuous" / "attention-raw.fif.gz", preload=True)
    forward, true = attention_heads
    true = mne.convert_forward_solution(true, force_fixed=True)
    location = np.linalg.norm(true["source_rr"] - [-0.055, 0, 0.06], axis=1).argmin()
    field = true["sol"]["data"][:, location] - true["sol"]["data"][:, location].mean()
    onsets = 5.0 + 3.7 * np.arange(60)
    course = np.exp(-(((raw.times - onsets[::2, None]) / 0.02) ** 2)).sum(axis=0)
    spikes = np.outer(field / np.abs(field).max(), 80e-6 * course)
    raw.pick(true.ch_names).apply_function(lambda data: data + spikes, channel_wise=False)
    result = fit_events(raw.filter(1, 40).set_annotations(mne.Annotations(onsets, 0, "x")), forward)
    assert result.found[::2].all()
    assert result.found[1::2].sum() <= 3
    (cluster,) = result.clusters
    assert np.linalg.norm(cluster.sources[0].position - true["source_rr"][location]) < 0.012
