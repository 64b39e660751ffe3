"""Independent samples and the split into signal and noise, on noise of known spectrum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.fft import dct

from mne_sbl.core.noise.learn import learn_noise
from mne_sbl.core.noise.loudness import holds_response, quiet_stretches
from mne_sbl.core.noise.spatial import Layout
from mne_sbl.core.noise.temporal import Spectrum, noise_samples, plain_spectrum, split_signal

N = 40
GAIN = np.random.default_rng(0).standard_normal((N, 200))


def band_limited(seed, n_times, share):
    """Unit noise, flat up to ``share`` of the Nyquist frequency, cut from a longer stretch."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal((N, 1, 8 * n_times)))
    spectrum[..., round(share * spectrum.shape[2]) :] = 0
    return np.fft.irfft(spectrum)[..., :n_times] / np.sqrt(share)


def bump(n_times, centre=0.5):
    return np.exp(-0.5 * ((np.linspace(0, 1, n_times) - centre) / 0.05) ** 2)


def learned(window, baseline=None, is_known=True):
    groups = np.zeros(N, int) if is_known else np.arange(N)
    return learn_noise(
        window, baseline, GAIN, Layout(groups, 0 * groups, np.empty((N, 0)), is_known)
    )


@given(seed=st.integers(0, 10_000), share=st.floats(0.1, 1), n_times=st.integers(300, 600))
def test_band_limited_noise_is_worth_twice_its_bandwidth_times_its_duration(seed, share, n_times):
    spectrum = plain_spectrum(dct(band_limited(seed, n_times, share), norm="ortho"), 1e-12)
    assert spectrum.n_independent == pytest.approx(share * n_times, rel=0.05, abs=8)
    assert spectrum.level == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("order", [2, 4, 8])
def test_a_butterworth_filter_passes_what_its_response_says(order):
    sections = signal.butter(order, 0.2, output="sos")
    white = np.random.default_rng(0).standard_normal((N, 1, 1500))
    noise = signal.sosfilt(sections, white)[..., -500:]
    response = 1 / (1 + (np.tan(np.linspace(0, 1.57, 500)) / np.tan(0.1 * np.pi)) ** (2 * order))
    # Frequencies count in full down to a tenth of the pass band's power.
    expected = np.minimum(response / 0.1, 1).sum()
    assert learned(noise).n_independent == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("is_known", [True, False])
def test_resampling_changes_neither_the_count_nor_the_signal(is_known):
    data = band_limited(0, 1200, 0.05) + GAIN[:, :1, None] * 2 * bump(1200)
    fine, *coarse = (learned(data[..., ::step], is_known=is_known) for step in (1, 3, 8))
    assert fine.n_independent == pytest.approx(60, rel=0.15)
    for other in coarse:  # a learned pattern also depends on which samples count as quiet
        assert other.n_independent == pytest.approx(fine.n_independent, rel=0.07)
        assert np.linalg.norm(other.signal[:, 0]) == pytest.approx(
            np.linalg.norm(fine.signal[:, 0]), rel=0.02 if is_known else 0.15
        )


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e6])
def test_the_learned_whitener_gives_unit_noise_and_the_planted_field(is_known, unit):
    deviations = np.ones(N) if is_known else np.geomspace(0.7, 1.5, N)
    data = deviations[:, None, None] * band_limited(1, 800, 0.25) + GAIN[:, :1, None] * 3 * bump(
        800
    )
    noise = learned(data * unit, is_known=is_known)
    variances = np.sum((noise.whitener * deviations * unit) ** 2, axis=1)
    assert variances.mean() == pytest.approx(1, rel=0.15)
    field, found = noise.focus @ noise.whitener @ GAIN[:, 0], noise.signal[:, 0]
    assert abs(field @ found) > 0.98 * np.linalg.norm(field) * np.linalg.norm(found)


def test_noise_seldom_stands_above_the_edge_and_strengths_are_unbiased():
    rng, n_times, strength = np.random.default_rng(0), 90, 2.5
    noises = rng.standard_normal((100, N, n_times))
    assert np.mean([split_signal(noise, n_times).energies.size for noise in noises]) < 0.25
    spike = np.sqrt(strength / N) * np.ones((N, n_times))
    found = [split_signal(noise + spike, n_times).strengths[0] for noise in noises]
    assert np.mean(found) == pytest.approx(strength, rel=0.08)


@given(seed=st.integers(0, 10_000), n_courses=st.integers(0, 5))
def test_noise_samples_span_what_the_courses_leave(seed, n_courses):
    rng = np.random.default_rng(seed)
    coefficients = rng.standard_normal((6, 2, 10))
    courses = np.linalg.qr(rng.standard_normal((20, n_courses)))[0]
    samples = noise_samples(coefficients, Spectrum(np.ones(10), 1.0), courses)
    left = coefficients.reshape(6, 20) @ (np.eye(20) - courses @ courses.T)
    assert samples.shape == (6, 20 - n_courses)
    np.testing.assert_allclose(samples @ samples.T, left @ left.T, atol=1e-9)


def test_quiet_stretches_avoid_the_response_and_steady_noise_has_none():
    noise = band_limited(0, 200, 0.5)
    assert quiet_stretches(noise, np.eye(N)) is None
    assert bump(200)[quiet_stretches(noise + 6 * bump(200), np.eye(N))].max() < 0.05


@pytest.mark.parametrize("size", [0, 6])
def test_a_response_in_the_baseline_is_noticed(size):
    baseline, window = band_limited(0, 100, 0.5) + size * bump(100), band_limited(1, 200, 0.5)
    assert holds_response(baseline, window + 6 * bump(200), np.eye(N)) == bool(size)
