"""A user's first test: an exact sphere model, white noise, and dipoles on the grid."""

from functools import cache

import mne
import numpy as np
import pytest
from planted import near

from mne_sbl import fit_inverse
from mne_sbl.simulation import template_head

TIMES = np.arange(-50, 101) / 250
CENTRE = np.array([0, 0, 0.04])
LEFT, RIGHT = (-0.05, 0, 0.07), (0.04, -0.03, 0.08)


@cache
def sphere(sensors, points=None):
    info = template_head(sensors).info
    model = mne.make_sphere_model(CENTRE, 0.09)
    grid = 10.0 if points is None else {"rr": np.array(points), "nn": np.eye(3)[: len(points)]}
    src = mne.setup_volume_source_space(pos=grid, sphere=model, exclude=5.0)
    return info, mne.make_forward_solution(info, None, src, model)


def bump(latency, width=0.02):
    return np.exp(-0.5 * ((TIMES - latency) / width) ** 2)


def simulate(info, forward, sources, noise=0.3):
    """Return the data, their covariance, and each source's location and moments (3, n_times)."""
    cov = mne.make_ad_hoc_cov(info)
    cov["data"] = cov.data * noise**2
    data = np.sqrt(cov.data)[:, None] * np.random.default_rng(0).normal(size=(len(cov.data), 151))
    truth = {}
    for place, toward, course in sources:
        index = near(forward, place)
        tangent = np.cross(forward["source_rr"][index] - CENTRE, toward)
        moments = np.outer(tangent / np.linalg.norm(tangent), 1e-9 * course)
        data += forward["sol"]["data"][:, 3 * index : 3 * index + 3] @ moments
        truth[index] = truth.get(index, 0) + moments
    info = mne.Info({**info, "sfreq": 250.0, "lowpass": 125.0})
    return mne.EvokedArray(data, info, TIMES[0]), cov, truth


def assert_exact(fit, truth):
    assert fit.converged
    assert {int(source.vertices[0]) for source in fit.sources} == set(truth)
    moments = fit.to_stc("vector").data
    for index, true in truth.items():
        assert np.linalg.norm(moments[index] - true) < 0.15 * np.linalg.norm(true)


Y, Z = (0, 1, 0), (0, 0, 1)
CASES = {
    "strong and weak": ("eeg", [(LEFT, Y, 100 * bump(0.1)), (RIGHT, Y, 10 * bump(0.25))]),
    "few electrodes": ("10-20", [(LEFT, Y, 80 * bump(0.1)), (RIGHT, Y, 60 * bump(0.2))]),
    "close pair": ("eeg", [(LEFT, Y, 40 * bump(0.1)), ((-0.05, 0.03, 0.07), Y, 40 * bump(0.2))]),
    "deep and shallow": (
        "opm",
        [((-0.02, 0, 0.06), Y, 200 * bump(0.1)), (RIGHT, Y, 20 * bump(0.25))],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_planted_dipoles_come_back(name, request):
    if name == "close pair":
        reason = "With the forward's error allowed for, each is one step of the grid too far out"
        request.applymarker(pytest.mark.xfail(reason=reason))
    sensors, sources = CASES[name]
    info, forward = sphere(sensors)
    evoked, cov, truth = simulate(info, forward, sources, noise=0.1)
    assert_exact(fit_inverse(evoked, forward, cov), truth)


@pytest.mark.parametrize("window", [(0.096, 0.104), (0.1, 0.1)])
def test_a_window_at_the_peak(window):
    info, forward = sphere("eeg")
    sources = [(LEFT, Y, 40 * bump(0.1)), (RIGHT, Y, 30 * bump(0.11))]
    evoked, cov, truth = simulate(info, forward, sources, noise=0.1)
    assert_exact(fit_inverse(evoked, forward, cov, tmin=window[0], tmax=window[1]), truth)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_source_space_of_known_dipoles(count, hyperprior):
    info, forward = sphere("eeg", (LEFT, RIGHT)[:count])
    sources = [(LEFT, Y, 40 * bump(0.1)), (RIGHT, Y, 30 * bump(0.2))][:count]
    evoked, cov, truth = simulate(info, forward, sources)
    fit = fit_inverse(evoked, forward, cov, hyperprior=hyperprior)
    assert_exact(fit, truth)
    assert fit.noise.scale == pytest.approx(1, rel=0.4)


@pytest.mark.parametrize("components", ["dipoles", "champagne"])
def test_a_rotating_dipole_gains_no_silent_moment(components):
    info, forward = sphere("opm")
    envelope = 40 * bump(0.15, 0.05)
    sources = [(LEFT, Y, envelope * np.sin(63 * TIMES)), (LEFT, Z, envelope * np.cos(63 * TIMES))]
    evoked, cov, truth = simulate(info, forward, sources)
    assert_exact(fit_inverse(evoked, forward, cov, components=components), truth)


@pytest.mark.parametrize("name", ["auditory", "visual"])
def test_a_real_recording_fitted_in_its_window_alone(real, name):
    """The window is two or three independent samples, so this is rougher than the whole epoch."""
    case = real[name]
    fit = fit_inverse(case.evoked, case.forward, case.cov, tmin=case.window[0], tmax=case.window[1])
    places = np.array([source.position for source in fit.sources[: len(case.known)]]) * 1e3
    assert np.linalg.norm(places[:, None] - case.known, axis=2).min(axis=0).max() <= 25
