"""What a fit reads of Epochs and Raw, against plain NumPy and MNE on the loaded data."""

import tracemalloc

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_sbl import fit_inverse
from mne_sbl.meeg.inputs.channels import Sensors
from mne_sbl.meeg.inputs.fitted import Fitted
from mne_sbl.meeg.inputs.reading import good_spans
from mne_sbl.meeg.inputs.recording import EXCERPT_SAMPLES, read_recording

INFO = mne.create_info(8, 100.0, "mag")
SENSORS = Sensors(tuple(INFO.ch_names), np.array(["mag"] * 8), np.empty((8, 0)))


def noise(*shape):
    return 1e-13 * np.random.default_rng(0).standard_normal(shape)


def read(inst, window=None, baseline=None):
    fitted = Fitted.RAW if isinstance(inst, mne.io.BaseRaw) else Fitted.EPOCHS
    window = window or slice(0, len(inst.times))
    return read_recording([inst], fitted, SENSORS, window, baseline, None)


def second_moment(samples):
    return samples @ samples.T / samples.shape[1]


@pytest.mark.parametrize("n_times", [2, 1500, 4097, 20011])
def test_raw_uses_every_sample_and_ignores_offsets(n_times, assert_same):
    data = noise(8, n_times)
    recording = read(mne.io.RawArray(data + 1e-9 * np.arange(8)[:, None], INFO))
    assert_same(second_moment(recording.samples), np.cov(data, bias=True))
    assert recording.excerpt[:, 0].size <= EXCERPT_SAMPLES


@given(
    bad=st.lists(st.tuples(st.integers(0, 5900), st.integers(0, 99)), max_size=40),
    start=st.integers(0, 1000),
    is_dated=st.booleans(),
)
def test_bad_annotations_are_left_out_as_mne_does(bad, start, is_dated, assert_same):
    raw = mne.io.RawArray(noise(8, 6000), INFO, first_samp=123).set_meas_date(is_dated * 9 or None)
    onsets, durations = np.reshape(bad, (-1, 2)).T / 100
    raw.set_annotations(mne.Annotations([*onsets, 1], [*durations, 9], ["bad"] * len(bad) + ["go"]))
    expected = raw.get_data(start=start, stop=5500, reject_by_annotation="omit")
    marked = raw.get_data(reject_by_annotation="NaN")
    raw.apply_function(lambda _: marked, channel_wise=False)
    recording = read(raw, slice(start, 5500))
    assert_same(second_moment(recording.samples), np.cov(expected, bias=True))
    assert np.isfinite(recording.excerpt).all()


def test_segments_never_cross_a_gap_or_a_join():
    ramp = np.tile(np.arange(9000.0), (8, 1))
    raw = mne.io.RawArray(ramp, INFO)
    raw.set_annotations(mne.Annotations(np.arange(1, 90, 3), 0.5, "BAD_blink"))
    np.testing.assert_allclose(np.diff(read(raw).excerpt), 1)
    runs = mne.concatenate_raws([mne.io.RawArray(ramp[:, :700], INFO) for _ in range(2)])
    assert good_spans(runs, slice(0, 1400)) == [range(700), range(700, 1400)]


def test_raw_shows_good_data_at_their_times(assert_same):
    data = noise(8, 9000)
    raw = mne.io.RawArray(data, INFO).set_annotations(mne.Annotations([10], [5], ["BAD"]))
    recording = read(raw, slice(1200, 9000))
    mean = data[:, 1500:].mean(axis=1, keepdims=True)
    assert recording.evokeds[0].tmin == 15
    assert_same(recording.evokeds[0].data, data[:, 1500 : 1500 + EXCERPT_SAMPLES] - mean)
    with pytest.raises(ValueError, match="Bad annotations cover"):
        read(raw, slice(1100, 1400))


@pytest.mark.parametrize(("n_epochs", "n_times"), [(1, 50), (30, 50), (700, 50), (3, 6000)])
def test_epochs_use_every_trial(n_epochs, n_times, assert_same):
    epochs = mne.EpochsArray(noise(n_epochs, 8, n_times), INFO, tmin=-0.1, baseline=(None, 0))
    data = epochs.get_data()
    recording = read(epochs, slice(11, n_times), slice(0, 11))
    assert_same(second_moment(recording.samples), second_moment(np.hstack(list(data[:, :, 11:]))))
    assert_same(recording.evokeds[0].data, epochs.average().data)
    assert_same(recording.baseline[0], data[0, :, :10])
    assert recording.weights == pytest.approx([np.sqrt(n_epochs)])
    np.testing.assert_array_equal(epochs.get_data(), data)


def test_offsets_of_uncorrected_epochs_are_not_activity(assert_same):
    data = noise(200, 8, 50)
    plain, shifted = (read(mne.EpochsArray(each, INFO)) for each in (data, data + 1e-9))
    assert_same(second_moment(shifted.samples), second_moment(plain.samples))
    assert_same(shifted.excerpt, plain.excerpt)


def test_rejected_epochs_are_left_out_and_the_caller_is_not_changed(assert_same):
    data = noise(8, 3000)
    data[0, 1020] = 1e-9
    raw = mne.io.RawArray(data, INFO).set_annotations(mne.Annotations([5.1], [0.1], ["BAD"]))
    events = mne.make_fixed_length_events(raw)[1:]
    epochs = mne.Epochs(raw, events, reject={"mag": 1e-11})
    next(iter(epochs))
    recording = read(epochs)
    assert not any(epochs.drop_log)
    loaded = epochs.copy().load_data()
    assert_same(next(epochs), loaded.get_data()[1])
    assert recording.evokeds[0].nave == len(loaded) == len(events) - 2
    assert_same(second_moment(recording.samples), second_moment(np.hstack(list(loaded))))
    with pytest.raises(ValueError, match="Every epoch was dropped"):
        read(mne.Epochs(raw, events, reject={"mag": 1e-20}))


def test_memory_does_not_grow_with_the_data(tmp_path):
    def peak(n_times, as_epochs):
        path = tmp_path / f"{n_times}_{as_epochs}_raw.fif"
        mne.io.RawArray(noise(8, n_times), INFO).save(path)
        inst = mne.io.read_raw_fif(path)
        window = slice(0, n_times)
        if as_epochs:
            inst, window = mne.make_fixed_length_epochs(inst, 10.0), slice(5, 6)
        tracemalloc.start()
        read(inst, window)
        with_peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return with_peak

    for as_epochs in (False, True):
        growth = peak(200_000, as_epochs) - peak(20_000, as_epochs)
        assert growth < 0.05 * 180_000 * 8 * 8


def test_times_between_samples_are_kept(head, simulation, assert_same):
    evoked = simulation.evoked.copy().shift_time(0.0013)
    fit = fit_inverse(evoked, head.forward, simulation.noise_cov)
    assert_same(fit.to_stc().times, evoked.times)
