"""Maximally sparse representations, with no noise or with the noise learned."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from talk.dense import sparse_problem, terms

import mne_sbl as sbl
from mne_sbl import gamma_map
from mne_sbl.core.solvers.registry import SOLVERS

any_solver = pytest.mark.parametrize("solver", SOLVERS)
seeds, rates = st.integers(0, 10**6), st.sampled_from([0, 0.1, 1, 100])


@any_solver
def test_three_by_five_example(solver):
    gain = [[1, 4, 1, 1, 6], [-2, 1, -4, 2, -3], [3, 3, 2, -2, 1]]
    result = gamma_map(gain, [-4, -5, 3], 0, solver=solver)
    assert_allclose(result.mean, [0, 0, 2, 0, -1], rtol=1e-7)


@any_solver
def test_exact_fit_goes_beyond_the_nearest_minimum(solver):
    recovered = np.zeros(2)
    for seed in range(12):
        gain, _, _ = sparse_problem(20, 50, seed=seed)
        weights = np.append(np.random.default_rng(seed + 100).normal(size=10), np.zeros(40))
        fits = [
            gamma_map(gain, gain @ weights, 0, solver=each) for each in (solver, SOLVERS[solver]())
        ]
        assert fits[0].cost <= fits[1].cost
        recovered += [np.allclose(fit.mean, weights, atol=1e-5) for fit in fits]
    assert recovered[0] > recovered[1]


@any_solver
@given(seed=seeds, alpha=rates)
def test_single_nonzero_is_found_from_any_start(solver, seed, alpha):
    gain, data, weights = sparse_problem(5, 12, n_active=1, noise=0, seed=seed)
    rng = np.random.default_rng(seed + 1)
    start = np.exp(3 * rng.normal(size=12)) * (rng.random(12) < 0.7)
    options = {"hyperprior": sbl.Exponential(alpha), "solver": solver, "gamma_init": start}
    assert_allclose(gamma_map(gain, data, 0, **options).mean, weights, atol=1e-6)


@any_solver
@given(seed=seeds, alpha=rates, noise_var=st.sampled_from([0, 0.01]))
def test_no_solution_has_more_nonzeros_than_rows(solver, seed, alpha, noise_var):
    gain, data, _ = sparse_problem(4, 12, n_active=12, seed=seed)
    options = {"hyperprior": sbl.Exponential(alpha), "solver": solver, "tol": 1e-6}
    result = gamma_map(gain, data, noise_var, **options)
    assert result.converged
    assert np.count_nonzero(result.mean) <= 4


@pytest.mark.parametrize("solver", ["soc", "em", "mackay", "convex_bound"])
def test_log_hyperprior_collapses_to_zero(solver):
    gain, data, _ = sparse_problem(8, 16)
    options = {"hyperprior": sbl.InverseGamma(1, 0), "solver": solver}
    result = gamma_map(gain, data, 0.01, gamma_init=1e-6, **options)
    assert result.cost == -np.inf
    assert not (result.gamma.any() or result.mean.any() or result.variance.any())

    # Capped as log(γ + ε) the cost is finite, and zero beats the local minimum that fits the data.
    capped = sbl.CustomHyperprior(
        lambda g: np.log(g + 1e-100), lambda g: 1 / (g + 1e-100), concave=True
    )
    fitted, empty = (
        gamma_map(gain, data, 0.05, hyperprior=capped, solver=solver, gamma_init=start)
        for start in (1, 0)
    )
    assert fitted.gamma.any()
    assert empty.cost < fitted.cost


@any_solver
@pytest.mark.parametrize(("shape", "size"), [((200, 30, 1), 1), ((30, 60, 40), 3)])
def test_learned_noise_is_stationary_and_near_the_truth(solver, shape, size):
    gain, data, _ = sparse_problem(*shape)
    data *= 1e-13
    result = gamma_map(gain, data, "learn", group_size=size, solver=solver)
    assert result.converged
    assert_allclose(result.noise_var, 1e-28, rtol=0.25)
    blocks = [*np.split(gain, shape[1] // size, axis=1), np.eye(len(gain))]
    gamma = np.append(result.gamma, result.noise_var)
    fit, log_det, power, sensitivity = terms(blocks, data, 0, gamma)
    assert_allclose(power[gamma > 0], sensitivity[gamma > 0], rtol=2e-4)
    assert (power <= 1.0002 * sensitivity).all()
    assert_allclose(result.cost, fit + log_det)
    assert np.diff(result.history).max() < 1e-8


@any_solver
@pytest.mark.filterwarnings("error")
def test_learned_noise_vanishes_for_exact_data(solver):
    gain, data, weights = sparse_problem(20, 40, noise=0)
    assert_allclose(gamma_map(gain, data, "learn", solver=solver).mean, weights, atol=1e-7)


def test_learned_noise_says_when_it_cannot_be_learned():
    gain, data, _ = sparse_problem(20, 200)
    with pytest.warns(UserWarning, match="fell to zero") as caught:
        gamma_map(gain, data, "learn")
    assert caught[0].filename == __file__
    for hyperprior in ("lasso", sbl.WeightMAP(sbl.Laplace())):
        with pytest.raises(ValueError, match="needs the evidence"):
            gamma_map(gain, data, "learn", hyperprior=hyperprior)
