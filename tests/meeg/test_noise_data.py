"""The trials, or a recording, as the noise."""

import pickle

import mne
import numpy as np
import pytest
from planted import assert_found, assert_same, noted

from mne_sbl import fit_inverse, solve_inverse
from mne_sbl.simulation.sensor_noise import Noise, covariance_root


def trials(case, count=200, seed=0, size=1.0):
    root = covariance_root(case.cov, case.evoked.ch_names)
    noise = Noise(root, 300.0, 40.0).draw(
        count, len(case.evoked.times), np.random.default_rng(seed)
    )
    data = noise + size * case.truth.signal
    return mne.EpochsArray(data, case.evoked.info, tmin=case.evoked.tmin, baseline=(None, 0))


def test_the_trials_are_the_noise_and_stay_as_they_were(eeg):
    epochs = trials(eeg)
    before = epochs.get_data()
    fit = fit_inverse(epochs.average(), eeg.forward, epochs)
    assert fit.noise.origin == "trials" and fit.noise.scale == pytest.approx(1, rel=0.4)
    assert_found(fit, eeg.truth)
    np.testing.assert_array_equal(epochs.get_data(), before)
    assert_same(pickle.loads(pickle.dumps(fit)), fit)


def test_noise_alone_is_empty(eeg):
    nulls = [trials(eeg, 40, seed, size=0) for seed in range(5)]
    assert not any(fit_inverse(each.average(), eeg.forward, each).sources for each in nulls)


def test_a_list_of_conditions_takes_a_list_of_epochs(eeg):
    both = [trials(eeg, 120, 1), trials(eeg, 60, 2, size=-1)]
    first, second = solve_inverse(
        [each.average() for each in both], eeg.forward, both, pick_ori="vector"
    )
    assert np.corrcoef(first.data.ravel(), second.data.ravel())[0, 1] < -0.8


@pytest.mark.parametrize("change", ["crop", "decimate", "nave"])
def test_the_average_may_have_been_changed(eeg, change):
    epochs = trials(eeg)
    evoked = epochs.average()
    if change == "nave":
        evoked.nave = 2
    else:
        evoked = evoked.crop(-0.1, 0.3) if change == "crop" else evoked.decimate(2)
    fit = fit_inverse(evoked, eeg.forward, epochs)
    assert fit.noise.origin == "trials"
    assert_found(fit, eeg.truth)


def test_a_recording_and_epochs_of_other_times(eeg):
    root = covariance_root(eeg.cov, eeg.evoked.ch_names)
    raw = mne.io.RawArray(
        Noise(root, 300.0, 40.0).draw(1, 9000, np.random.default_rng(0))[0], eeg.evoked.info
    )
    for noise in (raw, mne.make_fixed_length_epochs(raw, 0.5)):
        fit = fit_inverse(eeg.evoked, eeg.forward, noise)
        assert fit.noise.origin == "recording"
        assert_found(fit, eeg.truth)
    assert noted(fit, "do not have the fitted times")


def test_an_explicit_hyperprior_takes_the_trials_covariance(eeg):
    epochs = trials(eeg)
    fit = fit_inverse(epochs.average(), eeg.forward, epochs, hyperprior="sbl", loose=0)
    assert_found(fit, eeg.truth)


def test_too_few_or_broken_trials_are_refused(eeg):
    epochs = trials(eeg, 10)
    with pytest.raises(ValueError, match="2 usable trials"):
        fit_inverse(eeg.evoked, eeg.forward, epochs[:2])
    epochs.apply_function(lambda x: x * np.nan, picks=[3])
    with pytest.raises(ValueError, match="given as noise_cov have NaN"):
        fit_inverse(eeg.evoked, eeg.forward, epochs)
