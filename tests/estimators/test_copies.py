"""Samples that repeat others."""

import numpy as np
import pytest

from mne_sbl.estimators import MultiTaskSBLRegressor, RVMRegressor, SBLRegressor


@pytest.fixture
def problem():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((600, 300))
    return x, x[:, :3] @ [3, -2, 4] + rng.standard_normal(600), rng.integers(0, 100, 100)


@pytest.mark.parametrize("is_rounded", [False, True])
def test_a_bootstrap_sample_is_not_interpolated(problem, is_rounded):
    x, y, rows = problem
    y = y.round() if is_rounded else y
    model = SBLRegressor().fit(x[rows], y[rows])
    assert model.score(x[100:], y[100:]) > 0.9
    assert 0.5 < model.noise_var_ < 2
    assert model.n_copies_ == len(rows) - len(set(rows))


def test_copies_change_nothing_for_tasks_and_kernels(problem):
    x, y, _ = problem
    once, twice = np.arange(60), np.tile(np.arange(60), 2)
    ours, theirs = (
        MultiTaskSBLRegressor().fit([x[rows], x[60:99]], [y[rows], y[60:99]])
        for rows in (twice, once)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    ours, theirs = (RVMRegressor().fit(x[rows, :3], y[rows]) for rows in (twice, once))
    assert ours.noise_var_ == pytest.approx(theirs.noise_var_, rel=0.2)
    np.testing.assert_allclose(ours.predict(x[:60, :3]), theirs.predict(x[:60, :3]), atol=1)


def test_chance_repeats_and_stated_noise_count_every_sample(problem):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (2000, 5))
    model = SBLRegressor().fit(x, rng.random(2000) < 0.2 + 0.6 * x[:, 0])
    assert model.n_copies_ == 0
    assert model.coef_[0] == pytest.approx(0.6, abs=0.05)
    x, y, rows = problem
    assert SBLRegressor(noise_var=1.0).fit(x[rows, :9], y[rows]).n_copies_ == 0
