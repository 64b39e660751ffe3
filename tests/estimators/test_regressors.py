import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from sklearn.linear_model import ARDRegression, Lasso
from sklearn.metrics.pairwise import pairwise_kernels

from mne_sbl import LassoLimit
from mne_sbl.estimators import MultiTaskSBLRegressor, RVMClassifier, RVMRegressor, SBLRegressor


def draw(seed, n_samples=100, n_features=30, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features)) + 1
    weights = rng.choice([-1, 1], 4) * rng.uniform(1, 2, 4)
    return X, X[:, :4] @ weights + 5 + noise * rng.standard_normal(n_samples)


@given(st.integers(0, 999), st.booleans(), st.sampled_from(["auto", "soc"]))
def test_plain_sbl_is_stationary_with_the_dense_posterior(seed, fit_intercept, solver):
    X, y = draw(seed, 60, 20)
    model = SBLRegressor(hyperprior="sbl", fit_intercept=fit_intercept, solver=solver, tol=1e-4)
    model.fit(X, y)
    basis = null_space(np.ones((1, 60))).T if fit_intercept else np.eye(60)
    gain, data, on = basis @ X, basis @ y, model.support_
    inverse = np.linalg.inv(model.noise_var_ * np.eye(len(gain)) + (gain * model.gamma_) @ gain.T)
    ratio = (gain.T @ inverse @ data) ** 2 / np.diag(gain.T @ inverse @ gain)
    assert ratio.max() < 1.001
    assert_allclose(ratio[on], 1, atol=1e-3)
    assert_allclose(np.sum((inverse @ data) ** 2), np.trace(inverse), rtol=1e-3)

    design = np.column_stack([X[:, on], np.ones((60, int(fit_intercept)))])
    prior = np.append(1 / model.gamma_[on], np.zeros(int(fit_intercept)))
    covariance = np.linalg.inv(design.T @ design / model.noise_var_ + np.diag(prior))
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, design @ covariance @ design.T @ y / model.noise_var_, atol=1e-8)
    assert_allclose(std**2, np.diag(design @ covariance @ design.T) + model.noise_var_)


def test_plain_sbl_agrees_with_ard():
    X, y = draw(0, 400)
    peer = ARDRegression(lambda_1=0, lambda_2=1e-14, threshold_lambda=1e9, tol=1e-9, max_iter=2000)
    model = SBLRegressor(hyperprior="sbl", tol=1e-4)
    assert_allclose(model.fit(X, y).coef_, peer.fit(X, y).coef_, atol=1e-3)


def test_the_lasso_agrees_with_scikit_learn_and_has_no_error_bars():
    X, y = draw(0)
    model = SBLRegressor(hyperprior=LassoLimit(0.1), noise_var=1.0, tol=1e-8).fit(X, y)
    alpha = 0.1 * np.abs(X.T @ (y - y.mean())).max() / len(y)
    assert_allclose(model.predict(X), Lasso(alpha, tol=1e-12).fit(X, y).predict(X), atol=1e-5)
    with pytest.raises(ValueError, match="no error bars"):
        model.predict(X, return_std=True)


def test_error_bars_cover_with_more_features_than_samples():
    covered, extras = [], []
    for seed in range(10):
        X, y = draw(seed, 380, 500)
        model = SBLRegressor().fit(X[:80], y[:80])
        mean, std = model.predict(X[80:], return_std=True)
        covered.append(np.abs(y[80:] - mean) < 1.96 * std)
        assert_array_equal(model.support_[:4], range(4))
        extras.append(len(model.support_) - 4)
    assert 0.92 < np.mean(covered) < 0.97
    assert np.mean(extras) < 1


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("n_features", [10, 200])
def test_noiseless_data_are_recovered(hyperprior, n_features):
    X, y = draw(1, 100, n_features, noise=0)
    model = SBLRegressor(hyperprior=hyperprior).fit(X[:60], y[:60])
    assert_allclose(model.predict(X[60:]), y[60:], atol=1e-4)


def test_units_do_not_matter_and_inputs_are_kept():
    X, y = draw(2)
    expected = SBLRegressor().fit(X, y).predict(X, return_std=True)
    other = np.asfortranarray(
        np.column_stack([X * np.geomspace(1e-15, 1e3, 30), np.full(100, 0.1)])
    )
    kept = other.copy()
    actual = SBLRegressor().fit(other, y * 1e-13).predict(other, return_std=True)
    assert_allclose(actual, np.array(expected) * 1e-13, rtol=1e-3, atol=0)
    assert_array_equal(other, kept)


@pytest.mark.parametrize("model", [SBLRegressor(), RVMRegressor()], ids=repr)
def test_constant_targets_and_constant_features(model):
    X, y = draw(0)
    assert_allclose(model.fit(X, np.full(100, 0.3)).predict(X), 0.3)
    mean, std = model.fit(np.ones((100, 2)), y).predict(np.ones((1, 2)), return_std=True)
    assert_allclose([mean[0], std[0]], [y.mean(), y.std(ddof=1) * np.sqrt(1.01)], rtol=0.05)


def test_tasks_with_one_design_have_their_own_units_and_noise():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((200, 300)), rng.uniform(1, 2, (5, 3))
    noise, units = np.array([0.3, 1, 2]), np.array([1e-12, 1, 1e4])
    y = (X[:, :5] @ weights + noise * rng.standard_normal((200, 3)) + 7) * units
    model = MultiTaskSBLRegressor().fit(X, y)
    assert_array_equal(model.support_, range(5))
    assert_allclose(model.coef_[:, :5] / units[:, None], weights.T, atol=0.4)
    assert_allclose(model.intercept_ / units, 7, atol=0.4)
    assert_allclose(model.predict(X, return_std=True)[1].mean(axis=0) / units, noise, rtol=0.15)


def test_tasks_with_their_own_designs_find_what_none_can_alone():
    rng = np.random.default_rng(0)
    weights = np.zeros((8, 100))
    weights[:, :8] = rng.standard_normal((8, 8))
    designs = [rng.standard_normal((20 + task, 100)) for task in range(8)]
    tasks = list(zip(designs, weights, strict=True))
    targets = [X @ w + 2 + 0.05 * rng.standard_normal(len(X)) for X, w in tasks]
    model = MultiTaskSBLRegressor().fit(designs, targets)
    assert_array_equal(model.support_, range(8))
    assert_allclose(model.coef_, weights, atol=0.1)
    assert model.score(designs, targets) > 0.99
    means, stds = model.predict(designs, return_std=True)
    assert [len(mean) for mean in means] == list(range(20, 28))
    assert_allclose(np.concatenate(stds).mean(), 0.06, rtol=0.3)
    alone = [SBLRegressor().fit(X, y).coef_ for X, y in zip(designs, targets, strict=True)]
    assert np.abs(alone - weights).max() > 0.5
    with pytest.raises(ValueError, match="one a task"):
        model.predict(designs[:2])
    with pytest.raises(ValueError, match="8 design matrices"):
        model.fit(designs, targets[:3])


@pytest.mark.parametrize("noise", [0.1, 0.0])
def test_the_rvm_fits_a_sinc_with_few_vectors(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, (300, 1))
    truth = np.sinc(x[:, 0] / np.pi)
    model = RVMRegressor(gamma=0.1).fit(x, truth + noise * rng.standard_normal(300))
    assert len(model.relevance_) < (10 if noise else 40)
    assert np.std(model.predict(x) - truth) < 0.3 * noise + 1e-4
    assert_allclose(np.sqrt(model.noise_var_), noise, atol=0.01)


@pytest.mark.parametrize("kind", [RVMRegressor, RVMClassifier])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_named_callable_and_precomputed_kernels_agree(kind, kernel):
    X, y = draw(3, 90, 4)
    y = y > np.median(y) if kind is RVMClassifier else y

    def function(left, right):
        return pairwise_kernels(left, right, kernel, filter_params=True, gamma=0.1, coef0=1)

    method = "predict_proba" if kind is RVMClassifier else "predict"
    expected = getattr(kind(kernel=kernel, gamma=0.1, coef0=1).fit(X[:70], y[:70]), method)(X)
    assert_allclose(getattr(kind(kernel=function).fit(X[:70], y[:70]), method)(X), expected, 1e-4)
    matrix = function(X, X[:70])
    model = kind(kernel="precomputed").fit(matrix[:70], y[:70])
    assert_allclose(getattr(model, method)(matrix), expected, 1e-4)


@pytest.mark.parametrize(
    ("model", "n_samples", "message"),
    [
        (RVMRegressor(), 20_001, "Nystroem"),
        (RVMRegressor(kernel="gauss"), 10, "kernel must be"),
        (RVMRegressor(gamma=-1), 10, "gamma"),
        (RVMRegressor(kernel=lambda a, b: np.full((len(a), len(b)), np.nan)), 10, "NaN"),
        (SBLRegressor(tol=0), 10, "tol"),
        (SBLRegressor(hyperprior="ridge"), 10, "hyperprior"),
        (SBLRegressor(noise_var=-1), 10, "noise_var"),
        (MultiTaskSBLRegressor(), 10, "SBLRegressor"),
    ],
)
def test_refusals(model, n_samples, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*draw(0, n_samples, 4))


@pytest.mark.parametrize("n_features", [70, 300])
def test_many_weak_features_get_the_ridge(n_features):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, n_features))
    X = X + np.cumsum(X, axis=1) / 5
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X @ rng.standard_normal(n_features)
    y += y.std() / 20 * rng.standard_normal(100)
    units = 10 ** rng.uniform(-3, 3, n_features)
    model = SBLRegressor().fit(X * units, y)
    assert len(model.support_) == n_features
    gamma = model.gamma_ * units**2
    np.testing.assert_allclose(gamma, gamma[0])
    assert 0.5 < gamma[0] < 2
    covariance = np.linalg.inv(X.T @ X / model.noise_var_ + np.diag(1 / gamma))
    mean = covariance @ X.T @ y / model.noise_var_
    np.testing.assert_allclose(model.coef_ * units, mean, atol=1e-6)
    np.testing.assert_allclose(model.sigma_ * np.outer(units, units), covariance, atol=1e-6)
