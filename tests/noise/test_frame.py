"""The time-frequency frame."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfiltfilt

from mne_sbl.core.noise.frame import Frame, Sampling


def plain(n_times, sfreq=200.0):
    return Frame(n_times, sfreq, np.arange(n_times), np.ones(n_times))


@given(st.integers(1, 300), st.sampled_from([100.0, 256.0, 1000.0]))
def test_the_transform_is_orthonormal_and_undone(n_times, sfreq):
    frame = plain(n_times, sfreq)
    atoms = frame.analyse(np.eye(n_times))
    np.testing.assert_allclose(atoms @ atoms.T, np.eye(n_times), atol=1e-12)
    np.testing.assert_allclose(frame.synthesise(atoms), np.eye(n_times), atol=1e-12)


def test_a_coefficient_lies_at_its_stated_time():
    frame = plain(200)
    power = frame.synthesise(np.eye(200)) ** 2
    near = np.abs((np.arange(200) + 0.5) / 200 - frame.time[:, None]) <= 1.5 * frame.width[:, None]
    assert np.sum(power * near, axis=1).min() > 0.8


def test_an_unstated_low_pass_is_found_and_the_noise_made_white():
    noise = np.random.default_rng(0).standard_normal((200, 3000))
    segments = sosfiltfilt(butter(8, 40, fs=1000, output="sos"), noise)[:, 1000:1600]
    frame = Frame.of(segments, Sampling(1000.0), constant=False)
    assert 40 < frame.frequencies[-1] < 60
    variances = np.mean(frame.analyse(segments) ** 2, axis=0)
    assert variances.max() < 2 * variances.min()


def test_a_notch_is_bridged():
    frame = plain(400)
    power = np.where(np.abs(frame.frequencies - 50) < 1, 1e-6, 1.0)
    assert frame.with_spectrum(power, 1000).scale == pytest.approx(1)
