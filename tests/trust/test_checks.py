"""Faults that are put into clean data are taken out again, or named."""

from types import SimpleNamespace

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from meeg.test_noise_data import trials
from planted import assert_found, noted

from mne_sbl import fit_inverse, read_fit
from mne_sbl.core.noise.diagnostics import Smoothness, strongest_instant, strongest_line
from mne_sbl.viz import make_report

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def field(case, kind):
    """A field as large as the response: random, or a gradient, which a deep dipole would fit."""
    values = np.random.default_rng(0).standard_normal(len(case.evoked.data))
    if kind == "smooth":
        values = np.array([channel["loc"][1] for channel in case.evoked.info["chs"]])
    return (values - values.mean()) / values.std() * np.abs(case.evoked.data).max()


@pytest.mark.parametrize(("kind", "frequency"), [("smooth", 50), ("smooth", 60), ("rough", 33)])
def test_line_noise_is_no_source(eeg, kind, frequency):
    eeg.evoked.data += np.outer(field(eeg, kind), np.sin(2 * np.pi * frequency * eeg.evoked.times))
    assert_found(fit_inverse(eeg.evoked, eeg.forward, eeg.cov), eeg.truth, mm=15, rtol=0.35)


@pytest.mark.parametrize(("kind", "width"), [("smooth", 0.002), ("rough", 0.01)])
def test_a_stimulus_artefact_is_no_source(eeg, kind, width):
    pulse = np.exp(-(((eeg.evoked.times - 0.003) / width) ** 2))
    eeg.evoked.data += 10 * np.outer(field(eeg, kind), pulse)
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert noted(fit, "stimulus artefact") and not fit.warnings
    assert_found(fit, eeg.truth, mm=15, rtol=0.35)


def test_the_harmonics_of_the_mains_count_together(eeg):
    waves = np.sin(2 * np.pi * np.outer([50, 60, 100], eeg.evoked.times))
    eeg.evoked.data += np.outer(field(eeg, "smooth"), waves.sum(axis=0))
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert noted(fit, "line noise")
    assert_found(fit, eeg.truth, mm=15, rtol=0.35)


def test_a_second_stimulus_leaves_no_source(eeg):
    eeg.evoked.data[:, eeg.evoked.time_as_index(0.25)[0]] += 10 * field(eeg, "rough")
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert noted(fit, "stimulus artefact") and not fit.warnings
    assert_found(fit, eeg.truth, mm=15, rtol=0.35)


def test_a_filtered_stimulus_artefact_that_a_dipole_fits_is_named(eeg):
    eeg.evoked.data[:, eeg.evoked.time_as_index(0)[0]] += 50 * field(eeg, "smooth")
    with pytest.warns(RuntimeWarning, match="Source 1 is a pulse at time zero"):
        fit_inverse(eeg.evoked.filter(None, 40, verbose="error"), eeg.forward, eeg.cov)


def test_a_spike_at_time_zero_and_a_rhythm_stay(eeg):
    times, own = eeg.evoked.times, eeg.truth.signal[:, np.abs(eeg.evoked.times - 0.1).argmin()]
    for course in (5 * np.exp(-0.5 * (times / 0.005) ** 2), np.sin(2 * np.pi * 40 * times)):
        evoked = eeg.evoked.copy()
        evoked.data += np.outer(own, course) - eeg.truth.signal
        fit = fit_inverse(evoked, eeg.forward, eeg.cov)
        assert np.linalg.norm(fit.sources[0].position - eeg.truth.positions[0]) < 0.015
        assert not noted(fit, "Projected")


def test_a_filtered_spike_is_not_taken_for_a_stimulus(eeg):
    times, own = eeg.evoked.times, eeg.truth.signal[:, np.abs(eeg.evoked.times - 0.1).argmin()]
    eeg.evoked.data += np.outer(own, 5 * np.exp(-0.5 * (times / 0.01) ** 2)) - eeg.truth.signal
    fit = fit_inverse(eeg.evoked.filter(None, 40, verbose="error"), eeg.forward, eeg.cov)
    assert fit.sources and not fit.warnings


def test_a_channel_that_fails_midway_is_left_out(eeg):
    epochs, row = trials(eeg, 60), 20
    data = epochs.get_data()
    data[40:, row] *= 30
    failing = mne.EpochsArray(data, epochs.info, tmin=epochs.tmin, baseline=(None, 0))
    fit = fit_inverse(failing, eeg.forward, eeg.cov)
    assert noted(fit, f"Left out {epochs.ch_names[row]}")
    assert epochs.ch_names[row] not in fit.sensors.names and not failing.info["bads"]
    assert np.linalg.norm(fit.sources[0].position - eeg.truth.positions, axis=1).min() < 0.015


def test_a_recorded_blink_is_no_source(real, recordings):
    raw = mne.io.read_raw_fif(recordings / "continuous/meg-raw.fif.gz", preload=True)
    case = real["visual"]
    evoked, forward, cov = case.evoked.copy(), case.forward, case.cov
    data = raw.filter(1, 10).get_data(evoked.ch_names)
    data -= data.mean(axis=0)
    blink = data[:, np.abs(data[0]).argmax()]
    evoked.data += 0.3 * np.outer(blink, np.exp(-0.5 * ((evoked.times - 0.32) / 0.04) ** 2))
    fit = fit_inverse(evoked, forward, cov)
    assert noted(fit, "blinks") and fit.sources[0].position[1] < 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [("shifted", "shifted by one"), ("shuffled", "inside this head"), ("swapped", "swapped")],
)
def test_rows_out_of_order_are_named_first(eeg, fault, words, tmp_path):
    data = eeg.evoked.data
    order = {
        "shifted": np.roll(np.arange(len(data)), 1),
        "shuffled": np.random.default_rng(0).permutation(len(data)),
        "swapped": np.arange(len(data)),
    }[fault]
    if fault == "swapped":
        peak = data[:, np.abs(data).max(axis=0).argmax()]
        order[[peak.argmin(), peak.argmax()]] = peak.argmax(), peak.argmin()
    eeg.evoked.data = data[order]
    with pytest.warns(RuntimeWarning, match=words):
        fit = fit_inverse(eeg.evoked, eeg.forward)
    fit.save(tmp_path / "fit-sbl.h5")
    assert read_fit(tmp_path / "fit-sbl.h5").warnings == fit.warnings
    assert str(fit).startswith("Warning:")
    if fault == "shifted":
        page = "".join(make_report(fit).html)
        assert page.index(words) < page.index("<img")


def test_real_gradiometers_that_are_off_by_one(real):
    case = real["auditory-meg"]
    evoked, rows = case.evoked.copy(), mne.pick_types(case.evoked.info, meg="grad")
    evoked.data[rows] = np.roll(evoked.data[rows], 1, axis=0)
    with pytest.warns(RuntimeWarning, match="The grad data .* shifted by one"):
        fit_inverse(evoked, case.forward, case.cov)


def test_an_empty_fit_warns_and_says_what_would_help(eeg):
    evoked = trials(eeg, 40, size=0).average()
    with pytest.warns(RuntimeWarning, match="No source.*own Epochs"):
        fit = fit_inverse(evoked, eeg.forward, eeg.cov)
    assert str(fit).startswith("Warning: No source")


def test_an_empty_fit_of_a_loud_window_says_so():
    from mne_sbl.meeg.fit_checks import _why_empty
    from mne_sbl.meeg.inputs.fitted import Fitted

    recording = SimpleNamespace(
        fitted=Fitted.EVOKED, baseline=np.ones((1, 5, 9)), samples=np.full((5, 20), 4.0)
    )
    problem = SimpleNamespace(recording=recording, noise=SimpleNamespace(trials=None))
    assert "16 times the baseline's power" in _why_empty(problem)


@given(st.integers(0, 1000))
def test_reorderings_are_those_of_trying_each(seed):
    rng = np.random.default_rng(seed)
    smoothness, samples = Smoothness(rng.standard_normal((7, 9))), rng.standard_normal((7, 30))
    samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    prior = smoothness.axes * (smoothness.powers / smoothness.powers.mean() + 0.02)
    prior = prior @ smoothness.axes.T

    def misfit(rows):
        return np.vdot(rows, np.linalg.solve(prior, rows))

    def swap(i, j):
        rows = samples.copy()
        rows[[i, j]] = rows[[j, i]]
        return misfit(rows)

    shifted, gain, pair = smoothness.reorderings(samples)
    least = min(swap(i, j) for i in range(7) for j in range(7))
    assert swap(*pair) == pytest.approx(least)
    assert gain == pytest.approx(7 * (misfit(samples) / least - 1), abs=1e-9)
    rolled = min(misfit(np.roll(samples, k, 0)) for k in (-1, 1))
    assert shifted == pytest.approx(rolled / misfit(samples))


@given(st.floats(20, 200), st.floats(0, 6))
def test_lines_and_pulses_have_their_closed_forms(frequency, phase):
    times = np.arange(500) / 1000
    found, share, _ = strongest_line(np.sin(2 * np.pi * frequency * times + phase)[None], 1000)
    assert found == pytest.approx(frequency, abs=0.2) and share > 0.97
    peak, duration, _ = strongest_instant(np.exp(-0.5 * ((times - 0.2) / 0.01) ** 2), 1000)
    assert peak == 200 and duration == pytest.approx(0.01 * np.sqrt(np.pi))
