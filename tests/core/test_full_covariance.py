"""Full covariances against their stationarity condition and a naive Champagne."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh

from mne_sbl import ConvergenceWarning, Exponential, Flat, InverseGamma
from mne_sbl.core import full_covariance
from mne_sbl.core.full_covariance import TOLERANCE, fit_full_covariance

N_ROWS = 14


def problem(seed, count=12, n_times=40):
    """One source that turns in a plane and one that does not."""
    rng = np.random.default_rng(seed)
    groups = rng.standard_normal((count, 3, N_ROWS))
    fields = np.vstack(
        [rng.standard_normal((2, 3)) @ groups[0], rng.standard_normal(3) @ groups[1]]
    )
    data = fields.T @ rng.standard_normal((3, n_times))
    return groups, data + rng.standard_normal(data.shape)


def fitted(groups, data, hyperprior, others=None):
    others = np.empty((0, N_ROWS)) if others is None else others
    sizes = np.repeat([3, 1], [len(groups), len(others)])
    gain = np.vstack([*groups, others]).T
    factors, result = fit_full_covariance(gain, data, sizes, sizes == 3, hyperprior)
    scalars = [factors.pop(len(groups) + i, np.zeros(1)).item() for i in range(len(others))]
    return SimpleNamespace(factors=factors, gamma=np.square(scalars), converged=result.converged)


def model_of(groups, covariances):
    return np.eye(N_ROWS) + sum(groups[i].T @ c @ groups[i] for i, c in covariances.items())


def cost_of(model, data):
    return np.vdot(data, np.linalg.solve(model, data)) / data.shape[1] + np.linalg.slogdet(model)[1]


def assert_stationary(groups, data, fit, alpha=0.0, extra=0.0):
    """No direction can gain, and each active one is balanced."""
    model = model_of(groups, {i: v @ v.T for i, v in fit.factors.items()}) + extra
    for index, group in enumerate(groups):
        weighted = np.linalg.solve(model, group.T).T
        k = weighted @ group.T + alpha * np.eye(3)
        q = weighted @ data @ data.T @ weighted.T / data.shape[1]
        assert eigh(q, k, eigvals_only=True)[-1] <= 1 + 1.01 * TOLERANCE
        if (v := fit.factors.get(index)) is not None:
            assert np.trace(v.T @ q @ v) == pytest.approx(np.trace(v.T @ k @ v), rel=5 * TOLERANCE)


@settings(max_examples=10)
@given(seed=st.integers(0, 10_000), alpha=st.sampled_from([0.0, 2.0]))
def test_the_fit_is_stationary(seed, alpha):
    groups, data = problem(seed)
    fit = fitted(groups, data, Exponential(alpha) if alpha else Flat())
    assert fit.converged
    assert_stationary(groups, data, fit, alpha)


def test_with_ordinary_components_and_more_groups_than_are_watched(monkeypatch):
    monkeypatch.setattr(full_covariance, "WATCHED", 8)
    groups, data = problem(0, count=40)
    rng = np.random.default_rng(1)
    others = rng.standard_normal((3, N_ROWS))
    data += 2 * np.outer(others[1], rng.standard_normal(data.shape[1]))
    fit = fitted(groups, data, Flat(), others)
    gamma = fit.gamma
    assert gamma.argmax() == 1 and gamma[1] > 1
    assert_stationary(groups, data, fit, extra=others.T * gamma @ others)


@pytest.mark.parametrize("seed", range(2))
def test_it_matches_a_naive_champagne(seed):
    groups, data = problem(seed, count=6)

    def power(matrix, exponent):
        values, vectors = np.linalg.eigh(matrix)
        return vectors * values.clip(1e-30) ** exponent @ vectors.T

    naive = dict.fromkeys(range(len(groups)), np.eye(3))
    for _ in range(400):
        precision = np.linalg.inv(model_of(groups, naive))
        for index, group in enumerate(groups):
            mean, k = naive[index] @ group @ precision @ data, group @ precision @ group.T
            inner = power(k, 0.5) @ mean @ mean.T @ power(k, 0.5) / data.shape[1]
            naive[index] = power(k, -0.5) @ power(inner, 0.5) @ power(k, -0.5)
    ours = {i: v @ v.T for i, v in fitted(groups, data, Flat()).factors.items()}
    costs = [cost_of(model_of(groups, each), data) for each in (ours, naive)]
    # The naive rule cannot turn a covariance once its rank has collapsed, so it may stop short.
    assert costs[1] - 0.05 < costs[0] < costs[1] + 0.005
    for index in (0, 1):
        assert np.linalg.norm(ours[index] - naive[index]) < 0.05 * np.linalg.norm(naive[index])


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_data_below_the_noise_give_nothing(level):
    groups, _ = problem(0)
    fit = fitted(groups, level * np.random.default_rng(0).standard_normal((N_ROWS, 20)), Flat())
    assert fit.converged and not fit.factors


def test_running_out_of_rounds_is_reported(monkeypatch):
    monkeypatch.setattr(full_covariance, "MAX_ROUNDS", 2)
    with pytest.warns(ConvergenceWarning, match="from stationary"):
        assert not fitted(*problem(0), Flat()).converged


def test_a_penalty_on_one_variance_is_refused():
    with pytest.raises(ValueError, match="no meaning for a full covariance"):
        fitted(*problem(0), InverseGamma(1.0, 1.0))
