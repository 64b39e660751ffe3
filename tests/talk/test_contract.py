"""Every solver with every hyperprior: stationary, descending and true to scale, or refused."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from talk.dense import sparse_problem, terms

import mne_sbl as sbl
from mne_sbl import gamma_map
from mne_sbl.core.solvers.convex_bound import ConvexBoundUpdate
from mne_sbl.core.solvers.em import EM
from mne_sbl.core.solvers.mackay import MacKay
from mne_sbl.core.solvers.registry import SOLVERS

#: Weights of some nA·m seen in teslas.
WEIGHT, FIELD = 1e-8, 1e-13
NOISE_VAR = (0.1 * FIELD) ** 2
UNIT, SCALE = WEIGHT**2, 0.1 * WEIGHT

ANY = {"auto", "em", "convex_bound"}
CONCAVE = ANY | {"soc", "mackay"}
LINEAR = CONCAVE | {"greedy", "vb"}
LAPLACE, STUDENT, JEFFREYS = sbl.Laplace(SCALE), sbl.StudentT(1, SCALE), sbl.Jeffreys()
PEAKED, ROUND = sbl.GeneralizedGaussian(0.5, SCALE / 10), sbl.GeneralizedGaussian(1.5, SCALE)
SLOPE_ONLY = sbl.CustomPrior(lambda x: 0.5 / (SCALE * np.sqrt(x)))
HYPERPRIORS = [
    (sbl.Flat(), LINEAR),
    (sbl.Exponential(3 / UNIT), LINEAR),
    (sbl.LassoLimit(0.2), ANY | {"soc"}),
    (sbl.InverseGamma(0.1, 1e-3 * UNIT), ANY | {"vb"}),
    (sbl.InverseGamma(0.5, 0), CONCAVE | {"vb"}),
    (sbl.CustomHyperprior(lambda g: (g / UNIT) ** 2), ANY),
    (
        sbl.CustomHyperprior(
            lambda g: np.log(1 + g / UNIT), lambda g: 1 / (UNIT + g), concave=True
        ),
        CONCAVE,
    ),
    *((sbl.WeightMAP(prior), ANY | {"soc"}) for prior in (LAPLACE, PEAKED, JEFFREYS)),
    *((sbl.WeightMAP(prior), ANY) for prior in (STUDENT, ROUND, SLOPE_ONLY)),
    (sbl.GammaMAP(LAPLACE), LINEAR),
    (sbl.GammaMAP(JEFFREYS), CONCAVE),
    *((sbl.GammaMAP(prior), ANY) for prior in (STUDENT, PEAKED, ROUND)),
    (sbl.ConvexBound(JEFFREYS), LINEAR),
    *((sbl.ConvexBound(prior), ANY | {"vb"}) for prior in (LAPLACE, PEAKED, SLOPE_ONLY)),
    *((sbl.VariationalBayes(prior), ANY | {"vb"}) for prior in (STUDENT, ROUND)),
]


@cache
def layout(name):
    """Return a gain, data, the options that give the components, and the blocks Lᵢ."""
    gain, data, _ = sparse_problem(12, 24, {"single": 1, "groups": 12, "general": 3}[name])
    gain, data = gain * FIELD / WEIGHT, data * FIELD
    if name == "general":
        rng = np.random.default_rng(1)
        factors = [np.eye(24)[:, i : i + 1 + i % 3] for i in range(0, 20, 2)]
        factors += [rng.normal(size=(24, rank)) / 5 for rank in (1, 2, 15)]
        options = {"components": sbl.Components.from_factors(factors)}
        return gain, data, options, [gain @ factor for factor in factors]
    size = 3 if name == "groups" else 1
    gain = gain.astype(np.float32) if name == "groups" else gain
    return gain, data, {"group_size": size}, np.split(gain.astype(float), 24 // size, axis=1)


@pytest.mark.parametrize("name", ["single", "groups", "general"])
@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
@pytest.mark.parametrize(
    ("hyperprior", "accepted"), HYPERPRIORS, ids=[repr(h) for h, _ in HYPERPRIORS]
)
def test_pair(hyperprior, accepted, solver, name):
    gain, data, options, blocks = layout(name)
    if solver not in accepted:
        with pytest.raises(ValueError, match=r"cannot take .*: .{20,}solver="):
            gamma_map(gain, data, NOISE_VAR, hyperprior=hyperprior, solver=solver, **options)
        return
    result = gamma_map(gain, data, NOISE_VAR, hyperprior=hyperprior, solver=solver, **options)
    gamma, n_times = result.gamma, data.shape[1]
    assert result.converged
    assert gamma.any()

    fit, log_det, power, sensitivity = terms(blocks, data, NOISE_VAR, gamma)
    if type(hyperprior) is sbl.LassoLimit:
        critical = terms(blocks, data, NOISE_VAR, 0 * gamma)[2].max()
        penalty = sbl.Exponential(hyperprior.fraction**2 * critical)
    else:
        penalty = hyperprior.prepare(np.array([block.shape[1] for block in blocks]), n_times)
    cost, slope = fit + penalty.value(gamma).sum(), penalty.slope(gamma)
    if isinstance(hyperprior, sbl.LassoLimit | sbl.WeightMAP):
        cost, sensitivity = cost * NOISE_VAR * n_times, 0 * sensitivity
    else:
        cost += log_det
    assert_allclose(result.cost, cost, rtol=1e-8)
    excess = (power - slope - sensitivity)[gamma > 0]
    assert (np.abs(excess) <= 3e-4 * (power + np.abs(slope) + sensitivity)[gamma > 0]).all()
    assert (power <= (1 + 2e-4) * (sensitivity + slope))[gamma == 0].all()
    history = result.history
    assert (history[1:] <= history[:-1] + 1e-10 * np.abs(np.nan_to_num(history[:-1]))).all()


@pytest.mark.filterwarnings("ignore::mne_sbl.ConvergenceWarning")
@pytest.mark.parametrize("solver", [EM, MacKay, ConvexBoundUpdate])
def test_unaccelerated_step_is_the_textbook_update(solver):
    gain, data, _ = sparse_problem(12, 12, 4, noise=1.0)
    start, alpha = np.linspace(1, 2, 4), 0.7
    _, _, power, sensitivity = terms(np.split(gain, 4, axis=1), data, 0.5, start)
    moment = start**2 * (power - sensitivity) + 3 * start
    expected = {
        EM: (np.sqrt(9 + 4 * alpha * moment) - 3) / (2 * alpha),
        MacKay: start * power / (sensitivity + alpha),
        ConvexBoundUpdate: start * np.sqrt(power / (sensitivity + alpha)),
    }
    options = {"group_size": 3, "hyperprior": sbl.Exponential(alpha), "gamma_init": start}
    result = gamma_map(gain, data, 0.5, solver=solver(accelerate=False), max_iter=1, **options)
    assert_allclose(result.gamma, expected[solver])


@pytest.mark.parametrize("solver", SOLVERS)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 8),
    n_groups=st.integers(1, 8),
    size=st.integers(1, 3),
)
def test_odd_shapes_with_silent_and_repeated_columns(solver, seed, n_rows, n_groups, size):
    gain, data, _ = sparse_problem(n_rows, n_groups * size, 2, n_active=1, seed=seed)
    gain = np.hstack([gain, gain[:, :size], np.zeros((n_rows, size))])
    result = gamma_map(gain, data, 0.01, group_size=size, solver=solver)
    _, _, power, sensitivity = terms(np.split(gain, n_groups + 2, axis=1), data, 0.01, result.gamma)
    assert result.gamma[-1] == 0
    assert (power <= 1.0002 * sensitivity).all()
    assert_allclose(power[result.gamma > 0], sensitivity[result.gamma > 0], rtol=2e-4)


@pytest.mark.parametrize("noise_var", [0, 1, "learn"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_silent_data_give_an_empty_fit(solver, noise_var):
    result = gamma_map(sparse_problem(6, 9)[0], np.zeros(6), noise_var, solver=solver)
    assert result.converged
    assert not result.gamma.any()


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_zero_in_the_start_can_become_active(solver):
    gain, data, _ = sparse_problem(30, 10)
    for start in (0, np.eye(10)[7]):
        assert gamma_map(gain, data, 0.01, solver=solver, gamma_init=start).gamma[:3].all()


def test_bad_hyperpriors_are_refused_with_the_cause():
    gain, data, _ = sparse_problem(6, 9)
    with pytest.raises(ValueError, match="gamma_init holds zeros"):
        gamma_map(gain, data, hyperprior=sbl.InverseGamma(1, 1), gamma_init=0)
    with pytest.raises(ValueError, match="grows without end"):
        gamma_map(gain, data, hyperprior=sbl.CustomHyperprior(lambda g: -5 * np.log(g)))
    with pytest.raises(ValueError, match="NaN"):
        gamma_map(gain, data, hyperprior=sbl.CustomHyperprior(lambda g: np.log(g - 100)))
    with pytest.raises(ValueError, match="never rises"):
        sbl.CustomHyperprior(np.square, lambda g: 2 * g, concave=True)
    with pytest.raises(ValueError, match="needs slope"):
        sbl.CustomHyperprior(np.sqrt, concave=True)
    with pytest.raises(ValueError, match="each entry"):
        sbl.CustomHyperprior(lambda g: g[:1])


@pytest.mark.parametrize("solver", ["em", "convex_bound"])
@pytest.mark.parametrize("a, b", [(0.0, 0.0), (0.05, 1e-4)])
def test_many_more_columns_than_rows(solver, a, b):
    rng = np.random.default_rng(0)
    gain = rng.standard_normal((15, 600))
    data = gain[:, :6] @ rng.standard_normal((6, 4)) + 0.1 * rng.standard_normal((15, 4))
    options = {"group_size": 2, "hyperprior": sbl.InverseGamma(a, b), "solver": solver}
    result = sbl.gamma_map(gain, data, 0.01, **options)
    assert result.converged
    assert np.diff(result.history).max() < 1e-9
    gamma = result.gamma
    covariance = 0.01 * np.eye(15) + (gain * np.repeat(gamma, 2)) @ gain.T
    solved = np.linalg.solve(covariance, gain)
    power = np.square(solved.T @ data).reshape(300, -1).sum(axis=1) / 4
    weight = (solved * gain).sum(axis=0).reshape(300, 2).sum(axis=1)
    if b:
        power, weight = power + b / gamma**2, weight + a / gamma
    np.testing.assert_allclose((power / weight)[gamma > 0], 1, atol=1e-3)
    assert (power / weight).max() < 1.001
