import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import welch
from scipy.spatial.distance import pdist

from mne_sbl.simulation import simulate_response, template_head


def simulate(head, forward=None, **options):
    return simulate_response(forward or head.forward, head.info, head.noise_cov, **options)


def assert_same_field(signal, expected):
    """Compare with potentials that have no reference yet."""
    assert_allclose(signal, expected - expected.mean(axis=0), atol=1e-5 * np.abs(signal).max())


@pytest.mark.parametrize("radius", [0, 0.02])
@pytest.mark.parametrize("state", [{}, {"surf_ori": True}, {"force_fixed": True}])
def test_signal_is_mnes_field_of_the_true_estimate(head, state, radius):
    forward = mne.convert_forward_solution(head.forward, **state)
    sim = simulate(head, forward, n_sources=3, radius=radius, seed=1)
    fixed = mne.convert_forward_solution(head.forward, force_fixed=True)
    assert_same_field(sim.signal, mne.apply_forward(fixed, sim.stc, head.info).data)
    assert_allclose(sim.orientations, fixed["source_nn"][sim.locations], atol=1e-6)
    assert_allclose(sim.stc.data.sum(axis=0), sim.time_courses.sum(axis=0), atol=1e-20)


@pytest.mark.parametrize("kind", ["volume", "discrete", "mixed"])
def test_other_source_spaces(kind):
    head = template_head("10-20", kind=kind)
    assert head.forward["src"].kind == kind
    locations = [40, head.forward["nsource"] - 5]
    sim = simulate(head, locations=locations, seed=0)
    gain = head.forward["sol"]["data"].reshape(19, -1, 3)[:, locations]
    expected = np.einsum("csk,sk,st->ct", gain, sim.orientations, sim.time_courses)
    assert_same_field(sim.signal, expected)
    assert isinstance(
        sim.stc, mne.MixedSourceEstimate if kind == "mixed" else mne.VolSourceEstimate
    )
    ball = simulate(head, locations=locations[1:], radius=0.013, seed=0)
    gaps = np.linalg.norm(head.forward["source_rr"][ball.vertices[0]] - ball.positions, axis=1)
    assert len(gaps) > 1
    assert gaps.max() <= 0.013


def test_a_dipole_fit_finds_what_was_planted(head):
    sim = simulate(
        head, locations=[300], orientations=[0, 3, 4], amplitudes=40e-9, nave=10**6, seed=0
    )
    peak = sim.stc.get_peak()[1]
    evoked = sim.evoked.copy().crop(peak, peak)
    dipole, _ = mne.fit_dipole(evoked, sim.noise_cov, head.bem, head.trans, min_dist=0)
    assert np.linalg.norm(dipole.pos - sim.positions) < 1e-3
    assert_allclose(dipole.amplitude, 40e-9, rtol=0.03)
    assert abs(dipole.ori[0] @ [0, 0.6, 0.8]) > 0.999


@given(n_sources=st.integers(2, 6), seed=st.integers(0, 2**32))
def test_random_sources_are_apart_of_usual_size_and_repeatable(head, n_sources, seed):
    sim, again = (simulate(head, n_sources=n_sources, seed=seed) for _ in range(2))
    assert pdist(sim.positions).min() >= 0.03
    peaks = np.abs(sim.time_courses).max(axis=1)
    assert ((peaks >= 20e-9) & (peaks <= 50e-9)).all()
    assert not sim.time_courses[:, sim.evoked.times <= 0].any()
    assert_array_equal(sim.evoked.data, again.evoked.data)


def test_noise_has_the_covariance_the_band_and_the_level(head):
    sim = simulate(head, n_sources=0, nave=20, sfreq=200, tmin=0, tmax=60, lowpass=30, seed=0)
    assert not sim.stc.data.any()
    assert (sim.evoked.info["sfreq"], sim.evoked.info["lowpass"]) == (200, 30)
    whitener, _ = mne.cov.compute_whitener(head.noise_cov, head.info, pca=True)
    white = whitener @ sim.evoked.data * np.sqrt(20)
    assert_allclose(np.cov(white), np.eye(63), atol=0.1)
    assert_allclose(white.var(), 1, rtol=0.02)
    frequencies, power = welch(white, 200)
    assert power[:, frequencies > 40].mean() < 1e-3 * power[:, frequencies < 30].mean()
    # A sample covariance of N draws errs by 1/√N off its diagonal.
    estimate = whitener @ sim.noise_cov.data @ whitener.T
    assert_allclose(np.diag(estimate).mean(), 1, rtol=0.02)
    assert_allclose(estimate[np.triu_indices(63, 1)].std(), (30 * 60) ** -0.5, rtol=0.1)


def test_trials_average_to_the_evoked_and_carry_single_trial_noise(head):
    sim = simulate(head, nave=40, seed=0)
    epochs = sim.to_epochs()
    assert epochs.average().nave == 40
    assert_allclose(epochs.average().data, sim.evoked.data, atol=1e-18)
    scatter = (epochs.get_data() - sim.signal).var(axis=(0, 2))
    assert_allclose(scatter, np.diag(sim.noise_cov.data), rtol=0.25)


def test_patches_stay_within_mnes_geodesic_label_and_cover_a_disc(head):
    sim = simulate(head, locations=[200], radius=0.025, seed=0)
    vertno = head.forward["src"][0]["vertno"]
    label = mne.grow_labels(head.subject, vertno[200], 25, 0, head.subjects_dir)[0]
    assert_array_equal(vertno[sim.vertices[0]], np.intersect1d(label.vertices, vertno))
    area = label.compute_area(head.subject, head.subjects_dir)  # whole triangles only
    assert area < sim.areas[0] < 1.3 * area


def test_given_waveforms_bad_channels_and_untouched_inputs(head):
    info = head.info.copy()
    info["bads"] = ["Cz"]
    sim = simulate_response(
        head.forward,
        info,
        head.noise_cov.copy().as_diag(),
        candidates=[10, 900],
        amplitudes=[10e-9, -20e-9],
        waveforms=lambda times: 5 * np.cos(20 * np.pi * times),
        correct_baseline=False,
        sfreq=500,
    )
    assert sorted(sim.locations) == [10, 900]
    assert_allclose(
        sim.time_courses,
        np.outer([10e-9, -20e-9], np.cos(20 * np.pi * sim.evoked.times)),
        atol=1e-20,
    )
    assert "Cz" not in sim.evoked.ch_names
    assert_allclose(sim.evoked.data.mean(axis=0), 0, atol=1e-18)
    assert sim.evoked.baseline is None
    assert info["sfreq"] == 250
    assert not info["projs"][0]["active"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_sources": -1}, "whole number"),
        ({"n_sources": 500}, "Ask for fewer"),
        ({"nave": 0}, "whole number"),
        ({"locations": [5000]}, "indices"),
        ({"locations": [[0.01, 0.02, 0.05]]}, "indices"),
        ({"radius": 12}, "metres"),
        ({"amplitudes": 30}, "A·m"),
        ({"amplitudes": [1e-9] * 3}, "shape"),
        ({"waveforms": np.zeros(151)}, "zero throughout"),
        ({"orientations": [0, 0, 1], "radius": 0.01}, "own orientations"),
        ({"lowpass": 200}, "lowpass"),
        ({"tmax": 0}, "Raise tmax"),
    ],
)
def test_refusals(head, options, message):
    with pytest.raises(ValueError, match=message):
        simulate(head, **options)


@pytest.mark.parametrize("side", [0, 1])
def test_a_lone_hemisphere_gives_a_surface_estimate(head, side):
    src = mne.SourceSpaces([head.src[side]])
    forward = mne.make_forward_solution(head.info, head.trans, src, head.bem)
    sim = simulate(head, forward, locations=[10], radius=0.02, seed=0)
    assert isinstance(sim.stc, mne.SourceEstimate)
    assert_array_equal(sim.stc.vertices[side], forward["src"][0]["vertno"])
    assert not len(sim.stc.vertices[1 - side])
    assert_allclose(sim.stc.data.sum(axis=0), sim.time_courses[0], atol=1e-20)


def test_mismatched_objects_are_refused(head):
    with pytest.raises(TypeError, match="The order is"):
        simulate_response(head.info, head.forward, head.noise_cov)
    fewer = mne.pick_channels_cov(head.noise_cov, exclude=["Cz"])
    with pytest.raises(ValueError, match=r"noise_cov lacks 1 .* Cz"):
        simulate_response(head.forward, head.info, fewer)
