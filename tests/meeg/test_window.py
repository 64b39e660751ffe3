"""Which samples are fitted, and where the noise comes from."""

import numpy as np
import pytest
from planted import assert_found, assert_same, bumps, noted, remarks, respond

from mne_sbl import fit_inverse

STEP = 1 / 300


@pytest.mark.parametrize(
    ("recorded", "options", "window", "baseline"),
    [
        ((-0.2, 0), {}, (STEP, 0.4), (-0.2, 0)),
        (None, {}, (0, 0.4), (-0.2, -STEP)),
        ((-0.2, 0.4), {}, (0, 0.4), (-0.2, -STEP)),
        ((-0.2, -0.1), {}, (STEP - 0.1, 0.4), (-0.2, -0.1)),
        ((-0.1, 0), {}, (STEP, 0.4), (-0.1, 0)),
        ((-0.2, 0), {"baseline": None}, (-0.2, 0.4), None),
        ((-0.2, 0), {"baseline": (0.3, None)}, (-0.2, 0.3 - STEP), (0.3, 0.4)),
        ((-0.2, 0), {"baseline": (0.28, 0.33)}, (-0.2, 0.4), None),
        ((-0.2, 0), {"tmin": 0, "tmax": 0.25}, (0, 0.25), (-0.2, -STEP)),
        ((-0.2, 0), {"tmin": -0.05}, (-0.05, 0.4), (-0.2, -0.05 - STEP)),
        ((-0.2, 0), {"tmax": 0.25}, (STEP, 0.25), (-0.2, 0)),
        ((-0.2, 0), {"tmin": -0.2, "tmax": 0.4}, (-0.2, 0.4), None),
    ],
    ids=str,
)
@pytest.mark.parametrize("hyperprior", ["auto", "lasso"])
def test_baseline_conventions(eeg, recorded, options, window, baseline, hyperprior):
    eeg.evoked.baseline = recorded
    fit = fit_inverse(eeg.evoked, eeg.forward, hyperprior=hyperprior, **options)
    assert fit.window == pytest.approx(window, abs=1e-6)
    assert fit.noise.origin == ("baseline" if baseline else "learned")
    assert fit.noise.baseline == (baseline and pytest.approx(baseline, abs=1e-6))
    assert len(fit.to_stc().times) == len(eeg.evoked.times)
    if hyperprior == "auto":
        assert_found(fit, eeg.truth)


@pytest.mark.parametrize("start", [-3 * STEP, 0, 0.02])
def test_short_or_missing_baseline(eeg, start):
    fit = fit_inverse(eeg.evoked.crop(start), eeg.forward)
    assert fit.noise.origin == "learned" and noted(fit, "no baseline")
    assert_found(fit, eeg.truth)


def test_a_covariance_fits_every_sample_wherever_zero_is(eeg):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert fit.window == pytest.approx((-0.2, 0.4)) and not remarks(fit)
    shifted = fit_inverse(eeg.evoked.copy().shift_time(-0.3001), eeg.forward, eeg.cov)
    assert_same(shifted, fit)
    assert shifted.to_stc().tmin == pytest.approx(-0.5001)
    assert noted(fit_inverse(eeg.evoked, eeg.forward, eeg.cov, baseline=(None, 0)), "not used")


def test_window_chooses_the_sources_and_the_estimate_covers_all(eeg):
    waveforms = bumps(eeg.evoked.times, (0.05, 0.2))
    waveforms[0] += bumps(eeg.evoked.times, (0.35,))[0]
    truth = respond(eeg.head, eeg.forward, eeg.truth.locations, waveforms=waveforms)
    fit = fit_inverse(truth.evoked, eeg.forward, eeg.cov, tmin=0, tmax=0.12)
    (source,) = fit.sources
    assert np.linalg.norm(source.position - truth.positions[0]) < 0.012
    assert source.time_course[fit.times > 0.3].max() == pytest.approx(50e-9, rel=0.25)


@pytest.mark.parametrize("has_cov", [True, False])
@pytest.mark.parametrize("latencies", [(-0.12, -0.06), (-0.1, 0.1)])
def test_response_locked(eeg, latencies, has_cov):
    truth = respond(
        eeg.head,
        eeg.forward,
        eeg.truth.locations,
        waveforms=lambda times: bumps(times, latencies),
        tmin=-0.4,
        tmax=0.2,
        correct_baseline=False,
    )
    fit = fit_inverse(truth.evoked, eeg.forward, eeg.cov if has_cov else None)
    assert has_cov or noted(fit, "baseline plainly holds a response")
    assert_found(fit, truth)


def test_nave_divides_only_a_covariance(eeg):
    def fit(cov, nave):
        return fit_inverse(eeg.evoked, eeg.forward, cov, hyperprior="sbl", loose=0, nave=nave)

    assert_same(fit(None, 3), fit(None, None))
    averaged = eeg.cov.copy()
    averaged["data"] /= eeg.evoked.nave
    assert_same(fit(averaged, 1), fit(eeg.cov, None), rtol=0.02)
    assert 0.6 < fit(eeg.cov, None).noise.scale < 1.6


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
def test_one_sample(eeg, hyperprior):
    fit = fit_inverse(eeg.evoked.crop(0.1, 0.1), eeg.forward, eeg.cov, hyperprior=hyperprior)
    assert np.linalg.norm(fit.sources[0].position - eeg.truth.positions[0]) < 0.015
    assert fit.to_stc().data.shape == (1284, 1)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])
@pytest.mark.parametrize("has_cov", [True, False])
def test_all_zeros(eeg, hyperprior, has_cov):
    eeg.evoked.data[:] = 0
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov if has_cov else None, hyperprior=hyperprior)
    assert not fit.sources and not fit.to_stc().data.any() and noted(fit, "all zero")
