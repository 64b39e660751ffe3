"""Fits of several conditions, of Epochs and of Raw, against the simulated truth."""

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse, solve_inverse
from mne_sbl.simulation import simulate_response


@pytest.fixture(scope="module")
def locations(head):
    places = [(-0.055, 0.005, 0.06), (0.02, -0.065, 0.08)]
    return [np.linalg.norm(head.forward["source_rr"] - at, axis=1).argmin() for at in places]


def simulate(head, **options):
    return simulate_response(head.forward, head.info, head.noise_cov, sfreq=200, **options)


def nearest(fit, position):
    distances = [np.linalg.norm(source.position - position) for source in fit.sources]
    assert min(distances) < 0.015
    return int(np.argmin(distances))


def test_a_source_of_one_condition_is_kept_and_is_the_contrast(head, locations):
    def bumps(times):
        return np.exp(-(((times - [[0.1], [0.17]]) / 0.03) ** 2))

    both, one = (
        simulate(head, locations=locations, waveforms=bumps, amplitudes=size, nave=nave, seed=nave)
        for size, nave in (([50e-9, 50e-9], 60), ([50e-9, 0], 200))
    )
    fit = fit_inverse([both.evoked, one.evoked], head.forward, both.noise_cov)
    shared, own = (fit.sources[nearest(fit, at)].time_course for at in both.positions)
    peak = np.abs(fit.times - 0.17).argmin()
    assert abs(own[0, peak]) == pytest.approx(50e-9, rel=0.3)
    assert np.abs(own[1]).max() < 10e-9
    assert np.abs(shared[0] - shared[1]).max() < 15e-9
    stcs = solve_inverse([both.evoked, one.evoked], head.forward, both.noise_cov)
    np.testing.assert_array_equal(stcs[1].data, fit.condition(1).to_stc().data)


def test_each_condition_is_weighted_by_its_nave(head, simulation, assert_same):
    """Twice the field from a quarter of the trials is the same evidence, but for its moment."""
    other = simulate(head, nave=40, seed=4).evoked
    noisy = other.copy()
    noisy.data, noisy.nave = 2 * other.data, 10
    equal, unequal = (
        fit_inverse([simulation.evoked, each], head.forward, simulation.noise_cov)
        for each in (other, noisy)
    )
    assert float(unequal.log_evidence) == pytest.approx(float(equal.log_evidence), abs=1)
    assert len(unequal.sources) == len(equal.sources)
    ours, theirs = (max(f.sources, key=lambda s: s.log_bayes_factor) for f in (unequal, equal))
    assert_same(ours.time_course[0], theirs.time_course[0], 0.03)
    quiet = unequal.sources[0].std[:, unequal.times < 0].mean(axis=1)
    assert quiet[1] / quiet[0] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("as_epochs", [False, True])
def test_rhythms_that_no_average_shows_are_found(head, locations, as_epochs):
    def rhythms(times):
        return np.sin(2 * np.pi * np.array([[9.5], [12.5]]) * times)

    options = {"nave": 1, "tmin": 0, "tmax": 40, "amplitudes": 80e-9, "seed": 0}
    truth = simulate(head, locations=locations, waveforms=rhythms, **options)
    offsets = 1e-3 * np.random.default_rng(0).standard_normal((len(truth.evoked.data), 1))
    raw = mne.io.RawArray(truth.evoked.data + offsets, truth.evoked.info)
    data = mne.make_fixed_length_epochs(raw) if as_epochs else raw
    fit = fit_inverse(data, head.forward, truth.noise_cov)
    assert len(fit.sources) == 2
    courses = fit.apply(raw, compact=True)
    for position, course in zip(truth.positions, truth.time_courses, strict=True):
        index = nearest(fit, position)
        assert abs(np.corrcoef(courses[index], course)[0, 1]) > 0.9
        assert fit.sources[index].rms == pytest.approx(80e-9 / np.sqrt(2), rel=0.3)


def test_a_contrast_among_the_conditions_does_not_count_its_noise_twice(head, locations):
    first, second = (simulate(head, locations=locations, seed=seed) for seed in (1, 2))
    conditions = [first.evoked, second.evoked]
    contrast = mne.combine_evoked(conditions, [1, -1])
    two = solve_inverse(conditions, head.forward, first.noise_cov, pick_ori="vector")
    three = solve_inverse([*conditions, contrast], head.forward, first.noise_cov, pick_ori="vector")
    np.testing.assert_allclose(three[2].data, two[0].data - two[1].data, rtol=0, atol=1e-11)
