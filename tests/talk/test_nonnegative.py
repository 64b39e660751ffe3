"""Non-negative sparse coding."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from talk.dense import sparse_problem, terms

from mne_sbl import GammaMapResult, nonnegative_code


@given(seed=st.integers(0, 10**6), noise_var=st.sampled_from([1e-4, 0.01, 1]))
def test_answer_is_stationary_under_the_constraint(seed, noise_var):
    gain, data, _ = sparse_problem(10, 15, seed=seed)
    gain = np.hstack([gain * np.geomspace(0.01, 100, 15), np.zeros((10, 1))])
    result = nonnegative_code(gain, data[:, 0], noise_var)
    assert result.converged
    assert result.mean.min() >= 0
    fit, log_det, _, sensitivity = terms(gain.T[..., None], data, noise_var, result.gamma)
    pull, active = gain.T @ (data[:, 0] - gain @ result.mean) / noise_var, result.mean > 0
    assert_allclose(pull[active], np.sqrt(sensitivity[active]), rtol=2e-4)
    assert (pull <= 1.0002 * np.sqrt(sensitivity)).all()
    assert_allclose(result.cost, fit + log_det)
    assert_allclose(result.kernel @ data[:, 0], result.mean[active], rtol=1e-6)


def test_first_iteration_is_the_nonnegative_lasso():
    gain, data, _ = sparse_problem(10, 15)
    codes = []
    nonnegative_code(gain, data, 0.01, callback=codes.append)
    lasso = optimize.minimize(
        lambda w: np.sum((data[:, 0] - gain @ w) ** 2) + 2 * 0.1 * w.sum(),
        np.zeros(15),
        bounds=[(0, None)] * 15,
        tol=1e-14,
    )
    assert_allclose(codes[0], lasso.x, atol=1e-5)


@pytest.mark.parametrize(("gain_unit", "weight_unit"), [(1, 1), (1e-5, 1e-8), (1e9, 1e3)])
@pytest.mark.parametrize("shape", [(20, 40), (40, 20)])
def test_exact_recovery_in_any_units(shape, gain_unit, weight_unit):
    gain, _, weights = sparse_problem(*shape, n_active=8)
    gain, weights = gain * gain_unit, np.abs(weights) * weight_unit
    result = nonnegative_code(gain, gain @ weights)
    assert isinstance(result, GammaMapResult)
    assert result.converged
    assert_allclose(result.mean, weights, rtol=1e-8)


def test_signals_out_of_reach():
    gain = np.abs(sparse_problem(5, 8)[0])
    assert not nonnegative_code(gain, np.zeros(5)).mean.any()
    assert not nonnegative_code(gain, -np.ones(5), 0.1).mean.any()
    with pytest.raises(ValueError, match="Give noise_var above zero"):
        nonnegative_code(gain, -np.ones(5))
    with pytest.raises(ValueError, match="one signal is coded at a time"):
        nonnegative_code(gain, np.ones((5, 2)))


@pytest.mark.parametrize("types", ["f4 f4", "f8 f4", "f4 f8", "f2 f2"])
@pytest.mark.parametrize(
    ("shape", "sign"), [((40, 100), np.abs), ((40, 100), np.positive), ((60, 20), np.abs)]
)
def test_rounded_inputs_give_the_sparse_code(shape, sign, types):
    gain, weights = sign(np.random.default_rng(0).standard_normal(shape)), np.zeros(shape[1])
    weights[[3, 10, 19]] = 3, 2, 4
    first, second = types.split()
    result = nonnegative_code(gain.astype(first), (gain @ weights).astype(second))
    assert result.converged
    assert_allclose(result.mean, weights, rtol=1e-2 if first == "f2" else 1e-5)


def test_single_precision_excuses_no_real_residual():
    gain = np.abs(np.random.default_rng(0).standard_normal((60, 20))).astype("f4")
    with pytest.raises(ValueError, match="Give noise_var above zero"):
        nonnegative_code(gain, gain[:, 0] + np.float32(1e-3) * (np.arange(60) == 0))
