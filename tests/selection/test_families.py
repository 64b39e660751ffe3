"""Each family's scan against dense Gaussian likelihoods and a numerical optimiser."""

import numpy as np
import pytest
from dense_selection import log_likelihood
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar

from mne_sbl.core.selection.families import CLOSE_TO_NORMAL, Cortical, Oriented, Rotating, Scaled
from mne_sbl.core.selection.model import Rest

N_ROWS, COUNT, SCALE = 16, 5, 60.0
SHAPES = [(Oriented, 1), (Oriented, 3), (Cortical, 3), (Rotating, 3), (Scaled, 2), (Scaled, 7)]
seeds = st.integers(0, 10_000)


def scanned(shape, n_axes, seed, rank=1, r=4, n_others=2, factor=None):
    """Scan a family whose first component is active, beside other sources that resemble it."""
    rng = np.random.default_rng(seed)
    gain = rng.standard_normal((COUNT, n_axes, N_ROWS)) / np.sqrt(n_axes * N_ROWS)
    gain = (gain * rng.uniform(0.5, 1.5, (COUNT, n_axes, 1))).astype(np.float32)
    others = [rng.standard_normal((N_ROWS, 1)) + 3 * gain[0, :1].T for _ in range(n_others)]
    if factor is None:
        factor = 25 * np.linalg.qr(rng.standard_normal((n_axes, rank)))[0]
    fields = np.hstack([gain[0].T @ factor, *others])
    courses = np.sqrt(r) * np.linalg.qr(rng.standard_normal((max(r, fields.shape[1]),) * 2))[0]
    data = fields @ courses[: fields.shape[1], :r] + rng.standard_normal((N_ROWS, r))
    family = shape(gain, np.zeros(COUNT, np.float32), None)
    scores = family.scan(Rest(data, others), np.arange(COUNT), SCALE)

    def added(factor, index=0):
        new = gain[index].T.astype(float) @ np.reshape(factor, (n_axes, -1))
        return log_likelihood(data, [*others, new]) - log_likelihood(data, others)

    return scores, added


def penalised(added, factor):
    return added(factor) - np.sum(np.square(factor)) / (2 * SCALE)


def best(added, start):
    return -minimize(lambda factor: -penalised(added, factor), np.ravel(start)).fun


@pytest.mark.parametrize(("shape", "n_axes"), SHAPES)
@given(seed=seeds, r=st.integers(1, 6), n_others=st.integers(0, 3))
def test_the_likelihood_is_that_of_the_returned_factor(shape, n_axes, seed, r, n_others):
    scores, added = scanned(shape, n_axes, seed, r=r, n_others=n_others)
    dense = [added(scores.factors[index], index) for index in range(COUNT)]
    # A rotating source's directions are conjugate in K plus a ridge, so its shares add only nearly.
    tolerance = 0.3 if shape is Rotating else 0.01
    np.testing.assert_allclose(scores.log_likelihood, dense, rtol=1e-3, atol=tolerance)
    assert np.all(scores.log_prior <= 0)


@given(seed=seeds)
def test_taking_a_source_out_of_a_whitened_fit_scores_as_the_fit_without_it(seed):
    rng = np.random.default_rng(seed)
    gain, data = rng.standard_normal((COUNT, 3, N_ROWS)), 4 * rng.standard_normal((N_ROWS, 4))
    own, others = rng.standard_normal((2, N_ROWS, 2))
    whitener = np.linalg.inv(np.linalg.cholesky(np.eye(N_ROWS) + own @ own.T + others @ others.T))
    family = Oriented((gain @ whitener.T).astype(np.float32), np.zeros(COUNT), None)
    scores = family.scan(Rest(whitener @ data, [whitener @ own], sign=-1), np.arange(COUNT), SCALE)
    dense = [
        log_likelihood(data, [others, g.T @ v]) for g, v in zip(gain, scores.factors, strict=True)
    ]
    np.testing.assert_allclose(
        scores.log_likelihood, np.array(dense) - log_likelihood(data, [others]), atol=0.01
    )


@pytest.mark.parametrize("n_axes", [1, 3])
@given(seed=seeds)
def test_an_oriented_factor_is_the_optimum(n_axes, seed):
    scores, added = scanned(Oriented, n_axes, seed)
    optimum = max(best(added, 10 * start) for start in np.eye(n_axes))
    assert penalised(added, scores.factors[0]) == pytest.approx(optimum, abs=0.05)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_rotating_source_has_the_planted_rank_and_is_near_the_optimum(rank, seed):
    scores, added = scanned(Rotating, 3, seed, rank=rank, r=8)
    factor = scores.factors[0][:, scores.factors[0].any(axis=0)]
    assert factor.shape[1] == rank
    assert penalised(added, factor) == pytest.approx(best(added, factor), abs=1.0)


@given(seed=seeds, n_axes=st.integers(2, 8))
def test_a_scaled_variance_is_the_optimum(seed, n_axes):
    scores, added = scanned(Scaled, n_axes, seed, rank=n_axes)

    def cost(size):
        return size**2 / (2 * SCALE) - added(size * np.eye(n_axes))

    optimum = minimize_scalar(cost, bounds=(0, 200), method="bounded").x
    np.testing.assert_allclose(scores.factors[0], optimum * np.eye(n_axes), rtol=1e-2)


@pytest.mark.parametrize(("shape", "n_axes"), [(Oriented, 1), (Oriented, 3), (Cortical, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_the_bayes_factor_is_near_the_integral_over_the_prior(shape, n_axes, seed):
    direction = np.array([[0.2], [0.1], [1.0]])[-n_axes:]
    scores, added = scanned(shape, n_axes, seed, factor=14 * direction)
    # Importance sampling around the mode, whose mirror image doubles the mass.
    rng, mode, width = np.random.default_rng(0), scores.factors[0, :, 0], 4.0
    draws = mode + width * rng.standard_normal((1500, n_axes))

    def density(centre, deviations):
        deviations = deviations + np.zeros(n_axes)
        return np.exp(-np.sum(((draws - centre) / deviations) ** 2, axis=1) / 2) / deviations.prod()

    prior = density(0, np.sqrt(SCALE))
    if shape is Cortical:
        prior = (prior + density(0, np.sqrt(SCALE) * np.array([*[CLOSE_TO_NORMAL] * 2, 1]))) / 2
    proposal = (density(mode, width) + density(-mode, width)) / 2
    ratios = np.exp([added(draw) - scores.total[0] for draw in draws]) * prior / proposal
    assert abs(np.log(ratios.mean())) < 1.5


def test_the_cortex_rewards_its_normal_and_costs_other_directions_at_most_log_2():
    gains = []
    for direction in np.eye(3)[[2, 0], :, None]:
        cortical, free = (scanned(s, 3, 0, factor=25 * direction)[0] for s in (Cortical, Oriented))
        assert np.all(cortical.total >= free.total - np.log(2) - 1e-3)
        gains.append(cortical.total[0] - free.total[0])
    assert gains[0] > 0
    assert gains[1] == pytest.approx(-np.log(2), abs=0.01)


@pytest.mark.parametrize(("shape", "n_axes"), SHAPES)
def test_a_subset_scores_as_in_the_whole_and_a_silent_component_never_pays(shape, n_axes):
    rng = np.random.default_rng(0)
    gain = rng.standard_normal((6, n_axes, N_ROWS)).astype(np.float32)
    gain[2] = 0
    family = shape(gain, -np.arange(6, dtype=np.float32), None)
    rest = Rest(5 * rng.standard_normal((N_ROWS, 3)), [rng.standard_normal((N_ROWS, 2))])
    whole, subset = family.scan(rest, np.arange(6), 1.0).total, np.array([1, 4])
    np.testing.assert_allclose(family.scan(rest, subset, 1.0).total, whole[subset], rtol=1e-3)
    assert whole[2] <= -2


@given(seed=seeds, radius=st.floats(0.01, 0.2))
def test_near_is_a_ball(seed, radius):
    centres = np.random.default_rng(seed).uniform(-0.1, 0.1, (50, 3))
    family = Oriented(np.ones((50, 1, 2), np.float32), np.zeros(50), centres)
    inside = np.linalg.norm(centres - centres[7], axis=1) <= radius
    np.testing.assert_array_equal(family.near(centres[7], radius), np.flatnonzero(inside))
