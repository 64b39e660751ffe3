"""gamma_map against naive dense code, closed forms and other solvers."""

import numpy as np
import pytest
from dense_reference import Dense, group_covariances, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import MultiTaskLasso

from mne_sbl import Components, ConvergenceWarning, Exponential, Hyperprior, LassoLimit, gamma_map
from mne_sbl.core.gamma_map import pose
from mne_sbl.core.solvers.soc import cone_step


class Root(Hyperprior):
    """f = √γ, whose slope at zero is infinite."""

    concave = True

    def value(self, gamma):
        return np.sqrt(gamma)

    def slope(self, gamma):
        return 0.5 / np.sqrt(gamma)


class Log(Hyperprior):
    concave = True

    def value(self, gamma):
        return np.log(gamma)

    def slope(self, gamma):
        return 1 / gamma

    def curvature(self, gamma):
        return -1 / gamma**2


def components_of(kind, n_columns=36):
    """Return the option for gamma_map, and the same components as dense covariances."""
    rng = np.random.default_rng(1)
    if kind in ("columns", "groups", "wide"):
        size = {"columns": 1, "groups": 3, "wide": 18}[kind]
        return Components.groups(n_columns, size), group_covariances(n_columns, size)
    if kind == "overlapping":
        sets = [np.arange(start, start + 2 + start % 5) for start in range(n_columns - 6)]
        masks = [np.diag(1.0 * np.isin(np.arange(n_columns), members)) for members in sets]
        return Components.from_indices(n_columns, sets), masks
    factors = [
        rng.standard_normal((n_columns, rank)) * (rng.random((n_columns, 1)) < 0.2)
        for rank in [*rng.integers(1, 4, 20), 60]
    ]
    covariances = [factor @ factor.T for factor in factors]
    if kind == "factors":
        return Components.from_factors(factors), covariances
    mixed = Components.from_covariances(covariances) + Components.groups(n_columns)
    return mixed, covariances + group_covariances(n_columns)


@pytest.mark.parametrize("kind", ["columns", "groups", "wide", "overlapping", "factors", "mixed"])
@pytest.mark.parametrize("prior", ["flat", "exponential", "one rate each", "root"])
@pytest.mark.parametrize(("n_rows", "n_times"), [(5, 30), (12, 1), (60, 12)])
def test_stationary_with_the_dense_posterior(kind, prior, n_rows, n_times):
    gain, data = problem(n_rows=n_rows, n_times=n_times)
    components, covariances = components_of(kind)
    hyperprior = {
        "flat": Exponential(0.0),
        "exponential": Exponential(2.0),
        "one rate each": Exponential(np.linspace(0, 5, len(components))),
        "root": Root(),
    }[prior]
    result = gamma_map(gain, data, 0.09, components=components, hyperprior=hyperprior)
    dense = Dense(gain, data, 0.09, covariances, result.gamma)
    with np.errstate(divide="ignore"):
        assert dense.violation(hyperprior.slope(result.gamma)) <= 1e-4
    assert result.converged
    assert result.gamma.any()
    assert_allclose(result.cost, dense.cost + hyperprior.value(result.gamma).sum(), rtol=1e-9)
    assert (np.diff(result.history) <= 1e-9).all()
    assert_allclose(result.mean, dense.mean, atol=1e-9)
    assert_allclose(result.variance, dense.covariance.diagonal(), atol=1e-9)
    chosen = [30, *result.support[:4], 2]
    assert_allclose(result.covariance(chosen), dense.covariance[np.ix_(chosen, chosen)], atol=1e-9)
    assert_array_equal(result.support, np.flatnonzero(dense.mean.any(axis=1)))
    assert_allclose(result.kernel @ data, result.mean[result.support], atol=1e-12)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-4])
@pytest.mark.parametrize(("dtype", "order"), [("float32", "F"), ("float64", "C")])
def test_large_coherent_dictionary_is_stationary_everywhere(size, noise, dtype, order):
    rng = np.random.default_rng(0)
    distance = np.linalg.norm(rng.random((40, 1, 2)) - rng.random((4500, 2)), axis=2)
    gain = np.asarray(1 / (distance**2 + 0.02), dtype, order=order)
    data = gain[:, :4] @ rng.standard_normal((4, 50)) / 10 + noise * rng.standard_normal((40, 50))
    result = gamma_map(gain, data, noise**2, group_size=size)
    loadings = gain * np.sqrt(np.repeat(result.gamma, size))
    vectors, values, _ = np.linalg.svd(loadings, full_matrices=False)
    whitener = vectors.T / np.sqrt(values**2 + noise**2)[:, None]
    power = (((whitener @ gain).T @ (whitener @ data)) ** 2).mean(axis=1).reshape(-1, size).sum(1)
    ratio = power / ((whitener @ gain) ** 2).sum(axis=0).reshape(-1, size).sum(axis=1)
    assert ratio.max() <= 1 + 1.1e-4
    assert_allclose(ratio[result.gamma > 0], 1, rtol=1.1e-4)


def test_orthonormal_gain_has_a_closed_form():
    rng = np.random.default_rng(0)
    gain = np.linalg.qr(rng.standard_normal((20, 15)))[0]
    data = rng.standard_normal((20, 4))
    expected = np.maximum(((gain.T @ data) ** 2).mean(axis=1) - 0.7, 0)
    assert_allclose(gamma_map(gain, data, 0.7, tol=1e-10).gamma, expected, rtol=1e-7)


def test_one_cone_step_agrees_with_a_cone_solver():
    cvxpy = pytest.importorskip("cvxpy")
    gain, data = problem()
    start = np.random.default_rng(0).random(12)
    roots = np.sqrt(Dense(gain, data, 0.09, group_covariances(36, 3), start).sensitivity)
    weights = cvxpy.Variable((36, 7))
    norms = cvxpy.hstack([cvxpy.norm(weights[i : i + 3], "fro") for i in range(0, 36, 3)])
    misfit = cvxpy.sum_squares(data / np.sqrt(7) - gain @ weights) / 0.09
    cvxpy.Problem(cvxpy.Minimize(misfit + 2 * roots @ norms)).solve()
    step = cone_step(pose(gain, data, 0.09, group_size=3)[0], start, 1e-8)
    assert_allclose(step, norms.value / roots, atol=1e-4 * step.max())


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("noise_var", [0.0, 1.0, 1e6])
def test_lasso_limit_agrees_with_scikit_learn(fraction, noise_var):
    gain, data = problem(n_times=20)
    penalty = fraction * np.linalg.norm(gain.T @ data, axis=1).max()
    lasso = MultiTaskLasso(penalty / len(gain), fit_intercept=False, tol=1e-12, max_iter=10**5)
    expected = lasso.fit(gain, data).coef_.T
    norms = np.linalg.norm(expected, axis=1)
    result = gamma_map(gain, data, noise_var, hyperprior=LassoLimit(fraction), tol=1e-8)
    assert_allclose(result.mean, expected, atol=1e-6)
    assert_allclose(result.cost, np.sum((data - gain @ expected) ** 2) + 2 * penalty * norms.sum())
    assert_allclose(result.gamma * penalty / result.noise_var, norms, atol=1e-6)
    with pytest.raises(ValueError, match="no posterior variance"):
        _ = result.variance


@given(
    st.integers(0, 1000),
    st.integers(-20, 20),
    st.integers(-20, 20),
    st.sampled_from(["sbl", "lasso"]),
)
def test_units_do_not_matter(seed, gain_exponent, data_exponent, hyperprior):
    gain, data = problem(seed)
    a, b = 10.0**gain_exponent, 10.0**data_exponent
    plain = gamma_map(gain, data, 0.09, hyperprior=hyperprior, tol=1e-8)
    scaled = gamma_map(a * gain, b * data, 0.09 * b**2, hyperprior=hyperprior, tol=1e-8)
    assert_allclose(scaled.gamma, plain.gamma * (b / a) ** 2, rtol=1e-4, atol=0)


def test_only_the_sample_covariance_matters():
    gain, data = problem()
    once, repeated = (gamma_map(gain, np.tile(data, n), 0.09, tol=1e-8) for n in (1, 40))
    assert_allclose(repeated.gamma, once.gamma, rtol=1e-5)


@pytest.mark.parametrize("hyperprior", ["sbl", Exponential(1.0)])
def test_no_noise_recovers_a_sparse_vector_exactly(hyperprior):
    rng = np.random.default_rng(0)
    gain, weights = rng.standard_normal((50, 100)), np.zeros(100)
    weights[:15] = rng.standard_normal(15)
    result = gamma_map(gain, gain @ weights, 0.0, hyperprior=hyperprior)
    assert_array_equal(result.support, np.arange(15))
    assert_allclose(result.mean, weights, atol=1e-7)


def test_logarithm_collapses_to_zero_unless_a_local_minimum_holds_it():
    power = np.array([2.0, 5.0, 7.0, 100.0])
    # Stationarity reads 2γ² + (3 − power)γ + 1 = 0, with positive roots above 3 + 2√2.
    held = [np.roots([2, 3 - value, 1]).max() for value in power[2:]]
    result = gamma_map(np.eye(4), np.sqrt(power), hyperprior=Log(), tol=1e-8)
    assert_allclose(result.gamma, [0, 0, *held], rtol=1e-6)


@pytest.mark.parametrize("start", [1e-6, 1.0, 1e6, np.arange(36) % 2])
def test_any_start_descends_to_a_stationary_point(start):
    gain, data = problem()
    covariances = group_covariances(36)
    result = gamma_map(gain, data, 0.09, gamma_init=start)
    first = Dense(gain, data, 0.09, covariances, start * np.ones(36))
    assert_allclose(result.history[0], first.cost)
    assert (np.diff(result.history) <= 1e-9).all()
    assert Dense(gain, data, 0.09, covariances, result.gamma).violation() <= 1e-4


def test_a_solution_given_as_the_start_is_kept():
    gain, data = problem()
    first = gamma_map(gain, data, 0.09)
    assert_array_equal(gamma_map(gain, data, 0.09, gamma_init=first.gamma).gamma, first.gamma)


@pytest.mark.parametrize("hyperprior", ["sbl", "lasso"])
@pytest.mark.parametrize(
    ("gain_scale", "data_scale", "noise_var"), [(0, 1, 1), (1, 0, 1), (1, 0, 0)]
)
def test_an_empty_fit_is_a_result(hyperprior, gain_scale, data_scale, noise_var):
    gain, data = problem(n_times=20)
    result = gamma_map(gain_scale * gain, data_scale * data, noise_var, hyperprior=hyperprior)
    assert result.converged
    assert result.kernel.shape == (0, 12)
    assert_array_equal(result.mean, np.zeros((36, 20)))


def test_stopping_early_reports_the_true_violation():
    gain, data = problem(n_rows=30, n_columns=90, n_sources=25)
    with pytest.warns(ConvergenceWarning, match=r"after 1 iterations.*tol=0.0001.*max_iter"):
        result = gamma_map(gain, data, 0.09, max_iter=1)
    assert not result.converged
    dense = Dense(gain, data, 0.09, group_covariances(90), result.gamma)
    assert_allclose(result.violation, dense.violation())


def test_a_tolerance_below_rounding_error_is_never_claimed():
    with pytest.warns(ConvergenceWarning, match="Rounding error"):
        assert not gamma_map(*problem(), 0.09, tol=1e-17).converged


def test_inputs_are_neither_changed_nor_needed_afterwards():
    gain, data = problem()
    expected = gamma_map(gain, data, 0.09).mean
    for array, original in zip((gain, data), problem(), strict=True):
        assert_array_equal(array, original)
    result = gamma_map(gain, data, 0.09)
    gain[:], data[:] = 0, 0
    assert_array_equal(result.mean, expected)


def test_a_single_precision_gain_is_scanned_in_place():
    gain, data = problem()
    gain = np.asfortranarray(1e9 * gain / 100, dtype=np.float32)
    assert pose(gain, data, 1.0)[0].dictionary.single.matrix is gain


GAIN, DATA = problem()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gain": GAIN.T}, "one row a channel"),
        ({"gain": GAIN * np.nan}, "gain holds NaN"),
        ({"gain": GAIN * 1j}, "real numbers"),
        ({"gain": GAIN * 1e40}, "Change its units"),
        ({"gain": np.broadcast_to(1.0, (12, 10**9))}, "above the limit"),
        ({"data": DATA * np.inf}, "data holds NaN or infinity"),
        ({"data": DATA[:, :0]}, "non-empty"),
        ({"noise_var": -1.0}, "zero or more"),
        ({"noise_var": np.eye(12)}, "one finite number"),
        ({"group_size": 5}, "do not divide"),
        ({"group_size": 3, "components": [[0]]}, "not both"),
        ({"components": Components.groups(35)}, "35 columns"),
        ({"hyperprior": "ard"}, "must be one of"),
        ({"hyperprior": Exponential([1, 2])}, "2 values for 36"),
        ({"hyperprior": type("Bowl", (Root,), {"concave": False})(), "solver": "soc"}, "concave"),
        ({"solver": "newton"}, "must be one of"),
        ({"gamma_init": np.ones(3)}, "36 components"),
        ({"gamma_init": -1}, "zero or more"),
        ({"tol": 0}, "above zero"),
        ({"max_iter": 0}, "positive integer"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gamma_map(**{"gain": GAIN, "data": DATA} | change)


def test_a_working_set_far_from_sparse_is_refused(monkeypatch):
    monkeypatch.setattr("mne_sbl.core.solvers.descent.MAX_COMPONENTS", 50)
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="far from sparse"):
        gamma_map(rng.standard_normal((20, 2000)), 10 * rng.standard_normal((20, 100)))


def test_an_exact_fit_that_does_not_exist_is_not_silent():
    rng = np.random.default_rng(0)
    with pytest.warns(RuntimeWarning, match="asks for an exact fit"):
        gamma_map(rng.normal(size=(20, 5)), rng.normal(size=20), 0)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_no_violator_hides_in_the_weak_last_rows(size, seed):
    rng = np.random.default_rng(seed)
    gain = rng.standard_normal((60, 1500)) * 0.85 ** np.arange(60)[:, None]
    gain[40:, ::50] += 0.3 * rng.standard_normal((20, 30))
    data = gain[:, rng.choice(1500, 25)] @ rng.standard_normal((25, 12)) * 3
    data += rng.standard_normal(data.shape)
    result = gamma_map(gain, data, group_size=size)
    precision = np.linalg.inv(np.eye(60) + gain * result.gamma.repeat(size) @ gain.T)
    power = np.mean((data.T @ precision @ gain) ** 2, axis=0).reshape(-1, size).sum(axis=1)
    ratio = power / np.sum(gain * (precision @ gain), axis=0).reshape(-1, size).sum(axis=1)
    assert result.converged
    assert ratio.max() < 1 + 1.1e-4
    assert ratio[result.gamma > 0].min() > 1 - 1.1e-4
