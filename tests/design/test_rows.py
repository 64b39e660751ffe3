import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from mne_sbl import Flat, InverseGamma, design, gamma_map


def fitted(seed, n_rows=8, hyperprior=None):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, 12))
    data = rows[:, :2].sum(axis=1) + 0.1 * rng.standard_normal(n_rows)
    return rows, gamma_map(rows, data, 0.01, hyperprior=hyperprior or InverseGamma(0.5, 0.01))


def dense_entropy(rows, gamma):
    covariance = np.linalg.inv(rows.T @ rows / 0.01 + np.diag(1 / gamma))
    return multivariate_normal(cov=covariance).entropy()


@given(st.integers(0, 999), st.sampled_from([5, 20]))
def test_the_next_row_lowers_the_dense_entropy_most(seed, n_rows):
    rows, result = fitted(seed, n_rows)
    before = dense_entropy(rows, result.gamma)
    assert_allclose(design.entropy(result), before)
    candidates = np.random.default_rng(seed + 1).standard_normal((15, 12))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    drops = [before - dense_entropy(np.vstack([rows, row]), result.gamma) for row in candidates]
    assert_allclose(design.entropy_drop(result, candidates), drops, rtol=1e-6)
    assert design.next_row(result, candidates).candidate == np.argmax(drops)
    free = design.next_row(result)
    after = dense_entropy(np.vstack([rows, free.row]), result.gamma)
    assert_allclose([np.linalg.norm(free.row), free.entropy_drop], [1, before - after])
    assert free.entropy_drop > max(drops)


def test_a_sparse_fit_has_no_entropy_left_to_lower():
    _, result = fitted(0, hyperprior=Flat())
    assert design.entropy(result) == -np.inf
    with pytest.raises(ValueError, match="InverseGamma"):
        design.next_row(result)


@pytest.mark.parametrize(("scale", "noise_var"), [(1.0, 1e-6), (1e-12, 1e-30), (1.0, 0.0)])
def test_sensing_from_candidates_recovers_the_weights(scale, noise_var):
    weights = scale * np.eye(30)[[3, 17]].sum(axis=0)
    candidates = np.random.default_rng(0).standard_normal((100, 30))
    result = design.adaptive_sensing(weights.dot, 30, 16, noise_var, candidates=candidates, seed=0)
    assert_array_equal(result.rows, candidates[result.indices])
    assert_allclose(result.fit.mean / scale, weights / scale, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hyperprior": "sbl"}, "InverseGamma"),
        ({"n_initial": 20}, "n_initial"),
        ({"candidates": np.ones((4, 3))}, "shape"),
        ({"n_columns": 10_001}, "limit"),
        ({"measure": lambda row: np.nan}, "measure"),
    ],
)
def test_refusals(options, message):
    arguments = {"measure": np.sum, "n_columns": 5, "n_rows": 12, "noise_var": 1.0}
    with pytest.raises(ValueError, match=message):
        design.adaptive_sensing(**{**arguments, **options})
