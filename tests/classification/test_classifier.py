import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from mne_sbl import ConvergenceWarning, Exponential, InverseGamma, fit_classifier


def draw(seed, n_samples=120, n_features=25, n_classes=2):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((n_samples, n_features))
    truth = softmax(2 * features[:, :n_classes] + np.arange(n_classes) / 2, axis=1)
    labels = (truth.cumsum(axis=1) < rng.random((n_samples, 1))).sum(axis=1)
    return features + 3, labels, truth


def dense_terms(features, gamma, noise_var):
    centred = features - features.mean(axis=0)
    covariance = noise_var * np.eye(len(features)) + (centred * gamma) @ centred.T
    sensitivity = np.diag(centred.T @ np.linalg.solve(covariance, centred))
    return sensitivity, np.linalg.slogdet(covariance / noise_var)[1]


@given(
    st.integers(0, 999),
    st.integers(2, 4),
    st.sampled_from([6, 150]),
    st.sampled_from([0.0, 2.0]),
    st.sampled_from([4.0, "auto"]),
)
def test_the_answer_is_stationary_and_the_cost_falls(seed, n_classes, n_features, alpha, noise_var):
    features, labels, _ = draw(seed, 80, n_features, n_classes)
    fit = fit_classifier(
        features, labels, hyperprior=Exponential(alpha), noise_var=noise_var, tol=1e-5
    )
    fitted = fit.predict_proba(features)
    residuals = (np.eye(n_classes)[labels] - fitted).T[-len(fit.weights) :]
    cost = -2 * np.log(fitted[np.arange(80), labels]).sum()
    assert_allclose(residuals.sum(axis=1), 0, atol=2e-5)
    for weights, gamma, residual in zip(fit.weights, fit.gamma, residuals, strict=True):
        sensitivity, log_det = dense_terms(features, gamma, fit.noise_var)
        penalty, pull, on = np.sqrt(sensitivity + alpha), (features - 3).T @ residual, gamma > 0
        assert_allclose(pull[on], (np.sign(weights) * penalty)[on], rtol=1e-4)
        assert_allclose(gamma, np.abs(weights) / penalty, rtol=1e-4)
        assert (np.abs(pull) <= penalty * (1 + 1e-4)).all()
        cost += (weights[on] ** 2 / gamma[on]).sum() + log_det + alpha * gamma.sum()
    assert_allclose(fit.history[-1], cost, rtol=1e-9)
    assert (np.diff(fit.history) <= 1e-9).all()


def test_the_weights_solve_their_weighted_l1_problem():
    features, labels, _ = draw(0)
    fit = fit_classifier(features, labels, tol=1e-6)
    penalty = np.sqrt(dense_terms(features, fit.gamma[0], 4.0)[0])
    weights, intercept = cp.Variable(25), cp.Variable()
    margins = cp.multiply(1 - 2 * labels, features @ weights + intercept)
    cp.Problem(cp.Minimize(cp.sum(cp.logistic(margins)) + penalty @ cp.abs(weights))).solve()
    assert_allclose(fit.weights[0], weights.value, atol=1e-3)
    assert_allclose(fit.intercept, intercept.value, atol=1e-2)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_near_the_true_ones(n_classes):
    features, labels, truth = draw(1, 3000, 20, n_classes)
    fit = fit_classifier(features[:2000], labels[:2000])
    assert np.abs(fit.predict_proba(features[2000:]) - truth[2000:]).mean() < 0.025


def test_units_constants_and_copies_of_features_change_nothing():
    features, labels, _ = draw(2, n_classes=3)
    expected = fit_classifier(features, labels, tol=1e-6).predict_proba(features)
    other = np.column_stack([features * np.geomspace(1e-15, 1, 25), np.full(120, 0.1), features])
    kept = other.copy()
    fit = fit_classifier(other, np.array(list("abc"))[labels], tol=1e-6)
    assert_allclose(fit.predict_proba(other), expected, atol=1e-3)
    assert not fit.weights[:, 25].any()
    assert_array_equal(fit.predict(other), np.array(list("abc"))[expected.argmax(axis=1)])
    assert_array_equal(other, kept)


@pytest.mark.parametrize("noise_var", [4.0, "auto"])
def test_separable_classes_give_finite_weights(noise_var):
    features = np.r_[-3:-1:20j, 1:3:20j][:, None]
    fit = fit_classifier(features, features[:, 0] > 0, noise_var=noise_var)
    assert fit.converged
    assert 1 < fit.weights[0, 0] < 10


def test_no_useful_feature_gives_the_class_shares():
    fit = fit_classifier(np.ones((10, 2)), [0] * 5 + [1] * 3 + [2] * 2)
    assert_allclose(fit.predict_proba(np.zeros((1, 2))), [[0.5, 0.3, 0.2]])


def test_an_early_stop_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not fit_classifier(*draw(0, n_features=300)[:2], max_iter=1).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.zeros(120)}, "one class"),
        ({"labels": np.linspace(0, 1, 120)}, "continuous"),
        ({"labels": [0, 1]}, "one label for each"),
        ({"features": np.full((120, 2), np.nan)}, "NaN"),
        ({"hyperprior": InverseGamma(1, 1)}, "concave"),
        ({"hyperprior": InverseGamma(1, 0)}, "finite slope"),
        ({"hyperprior": "lasso"}, "LogisticRegression"),
        ({"noise_var": 0}, "above zero"),
    ],
)
def test_refusals(change, message):
    features, labels, _ = draw(0)
    with pytest.raises(ValueError, match=message):
        fit_classifier(**{"features": features, "labels": labels, **change})
