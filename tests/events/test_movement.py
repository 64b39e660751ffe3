from dataclasses import replace
from itertools import product

import mne
import numpy as np
import pytest
from scipy.special import softmax

from mne_sbl import fit_inverse
from mne_sbl.core.events.tracking import _walk
from mne_sbl.meeg.tools.movement import fit_movement
from mne_sbl.simulation import simulate_response

PATH = np.linspace((-0.055, 0.025, 0.035), (-0.06, -0.015, 0.045), 5)


def fitted(head, locations, orientations, peaks, width):
    truth = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=locations,
        orientations=orientations,
        amplitudes=80e-9,
        waveforms=lambda times: np.exp(-(((times - np.array(peaks)[:, None]) / width) ** 2)),
        sfreq=250,
        tmin=-0.1,
        tmax=0.25,
        seed=0,
    )
    return fit_inverse(truth.evoked, head.forward, truth.noise_cov), truth


@pytest.fixture(scope="module")
def moving(head, nearest):
    locations = [nearest(place) for place in PATH]
    return fitted(head, locations, [(-0.8, 0, 0.6)] * 5, np.linspace(0.08, 0.12, 5), 0.01)


def test_a_moving_source_is_followed_from_its_onset(head, moving):
    fit, truth = moving
    path = fit_movement(fit, head.forward)
    assert path.is_moving
    assert np.linalg.norm(path.positions[[0, -1]] - truth.positions[[0, -1]], axis=1).max() < 0.012
    assert truth.locations[0] in path.regions[0]
    assert path.times[0] < 0.08 < path.times[path.peak] < 0.12
    assert [row["y_mm"] for row in path.table()] == pytest.approx(1e3 * path.positions[:, 1])


def test_a_turning_source_beside_a_distant_one_is_still(head, nearest):
    here, there = nearest(PATH[0]), nearest((0.055, -0.03, 0.07))
    orientations = [(-1, 0, 0), (0, 0.6, 0.8), (1, 0, 0)]
    fit, truth = fitted(head, [here, here, there], orientations, [0.09, 0.11, 0.12], 0.02)
    for number, source in enumerate(fit.sources):
        path = fit_movement(fit, head.forward, source=number)
        true = truth.positions[2 * (source.position[0] > 0)]
        assert not path.is_moving
        assert np.linalg.norm(path.positions - true, axis=1).max() < 0.008


def test_the_walk_is_the_sum_over_every_path():
    rng = np.random.default_rng(0)
    likelihoods, places = rng.random((4, 3)), rng.random(3)
    squares = (places[:, None] - places) ** 2
    moves, joint = softmax(-squares / (2 * 0.3**2), axis=1), np.zeros((4, 3))
    for path in map(np.array, product(range(3), repeat=4)):
        steps = np.arange(4), path
        joint[steps] += likelihoods[steps].prod() * moves[path[:-1], path[1:]].prod() / 3
    posterior, evidence = _walk(likelihoods, squares, 0.3)
    np.testing.assert_allclose(posterior * np.exp(evidence), joint)


def test_diffuse_activity_is_not_passed_off_as_a_dipole(head, moving):
    fit = moving[0]
    diffuse = replace(fit, sources=[replace(fit.sources[0], kind="diffuse")])
    assert "diffuse" in str(fit_movement(diffuse, head.forward))
    assert "diffuse" not in str(fit_movement(fit, head.forward))


def test_bad_input_names_the_remedy(head, moving):
    fit, truth = moving
    with pytest.raises(ValueError, match="no source 9"):
        fit_movement(fit, head.forward, source=9)
    with pytest.raises(ValueError, match="the fit's own"):
        fit_movement(fit, mne.pick_channels_forward(head.forward, head.info.ch_names[:30]))
    with pytest.raises(TypeError, match="one Evoked"):
        fit_movement(truth.evoked, head.forward)
