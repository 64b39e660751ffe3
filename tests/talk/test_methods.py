"""The priors' two forms, and each method against its own equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from talk.dense import posterior, sparse_problem

import mne_sbl as sbl
from mne_sbl import gamma_map

NOISE_VAR = 0.05
#: Each prior with SciPy's distribution of one weight.
KNOWN = [
    (sbl.Laplace(0.7), stats.laplace(scale=0.7)),
    (sbl.StudentT(3, 0.4), stats.t(3, scale=0.4)),
    (sbl.GeneralizedGaussian(0.6, 0.3), stats.gennorm(0.6, scale=0.3)),
    (sbl.GeneralizedGaussian(1.5, 2.0), stats.gennorm(1.5, scale=2.0)),
]
known = pytest.mark.parametrize(("prior", "law"), KNOWN, ids=[repr(prior) for prior, _ in KNOWN])
GRID = np.geomspace(1e-9, 1e7, 6000)[:, None]


def over_gamma(values):
    return integrate.trapezoid(values * GRID, np.log(GRID), axis=0)


def assert_same_posterior(result, gain, data, gamma):
    mean, covariance = posterior(gain, data, NOISE_VAR, gamma)
    assert_allclose(result.mean, mean, atol=1e-4)
    assert_allclose(result.covariance(np.arange(len(gamma))), covariance, atol=1e-4)


@known
def test_both_latent_forms_give_the_density(prior, law):
    weights = np.array([0.05, 0.5, 1.0, 3.0])
    gaussians = stats.norm.pdf(weights, scale=np.sqrt(GRID))
    assert_allclose(prior.density(weights), law.pdf(weights))
    assert_allclose(over_gamma(gaussians * prior.mixing_density(GRID)), law.pdf(weights), rtol=1e-5)
    assert_allclose((gaussians * prior.bound_factor(GRID)).max(axis=0), law.pdf(weights), rtol=1e-4)


@pytest.mark.parametrize("exponent", [0.05, 0.3, 0.999, 1.9])
def test_mixing_density_holds_over_the_range_of_exponents(exponent):
    prior, grid = sbl.GeneralizedGaussian(exponent, 1e-9), np.geomspace(1e-24, 1e60, 60_000)
    with np.errstate(over="ignore"):
        mixed = stats.norm.pdf(1e-9, scale=np.sqrt(grid)) * prior.mixing_density(grid) * grid
    assert_allclose(integrate.trapezoid(mixed, np.log(grid)), prior.density(1e-9), rtol=1e-4)


@pytest.mark.parametrize("method", [sbl.WeightMAP, sbl.GammaMAP, sbl.ConvexBound])
@pytest.mark.parametrize("prior", [*dict(KNOWN), sbl.Jeffreys()], ids=repr)
def test_slope_is_the_derivative_of_the_value(prior, method):
    penalty, gamma = method(prior).prepare(np.array([1, 2, 3]), 4), np.array([0.02, 0.7, 9.0])
    difference = (penalty.value(gamma * 1.00001) - penalty.value(gamma * 0.99999)) / (2e-5 * gamma)
    assert_allclose(penalty.slope(gamma), difference, rtol=1e-5, atol=1e-7)


@known
def test_variational_bayes_from_its_own_equations(prior, law):
    gain, data, _ = sparse_problem(5, 8)
    gamma, mixing = np.ones(8), prior.mixing_density(GRID)
    for _ in range(150):
        mean, covariance = posterior(gain, data, NOISE_VAR, gamma)
        moment = mean[:, 0] ** 2 + covariance.diagonal()
        factor = np.exp(-moment / (2 * GRID)) / np.sqrt(2 * np.pi * GRID) * mixing
        gamma = over_gamma(factor) / over_gamma(factor / GRID)
    misfit = np.sum((data - gain @ mean) ** 2) + np.trace(gain @ covariance @ gain.T)
    free_energy = (
        -(misfit / NOISE_VAR + 5 * np.log(2 * np.pi * NOISE_VAR)) / 2
        + np.log(over_gamma(factor)).sum()
        + stats.multivariate_normal(cov=covariance).entropy()
    )
    method = sbl.VariationalBayes(prior)
    for solver in ("vb", "convex_bound"):
        result = gamma_map(gain, data, NOISE_VAR, hyperprior=method, solver=solver, tol=1e-7)
        assert_same_posterior(result, gain, data, gamma)
    bound = method.log_evidence_bound(gain, data, result.gamma, NOISE_VAR)
    assert_allclose(bound, free_energy, rtol=1e-5)


@known
def test_convex_bounding_from_its_own_equations(prior, law):
    gain, data, _ = sparse_problem(5, 8)

    def tangents(log_contact):
        """The variances of the Gaussians that touch the prior there, and their log φ."""
        contact = np.exp(log_contact)
        fall = law.logpdf(contact * (1 - 1e-4)) - law.logpdf(contact * (1 + 1e-4))
        gamma = 2e-4 * contact**2 / fall
        return gamma, law.logpdf(contact) - stats.norm.logpdf(contact, scale=np.sqrt(gamma))

    def negative_bound(log_contact):
        gamma, log_factor = tangents(log_contact)
        sigma = NOISE_VAR * np.eye(5) + gain * gamma @ gain.T
        return -stats.multivariate_normal.logpdf(data[:, 0], cov=sigma) - log_factor.sum()

    best = optimize.minimize(negative_bound, np.zeros(8), jac="3-point", options={"gtol": 1e-6})
    method = sbl.ConvexBound(prior)
    result = gamma_map(gain, data, NOISE_VAR, hyperprior=method, tol=1e-7)
    assert_same_posterior(result, gain, data, tangents(best.x)[0])
    assert_allclose(method.log_evidence_bound(gain, data, result.gamma, NOISE_VAR), -best.fun)


@pytest.mark.parametrize("prior", dict(KNOWN), ids=repr)
@pytest.mark.parametrize(("n_columns", "n_times"), [(2, 1), (1, 2)])
def test_bound_lies_just_below_the_evidence_of_a_group(prior, n_columns, n_times):
    gain, data, _ = sparse_problem(6, n_columns, n_times, n_active=n_columns, noise=0.2)
    axis = np.linspace(-40, 40, 1200)
    weights = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    mass = np.exp(-prior.g((weights**2).sum(axis=1), 2))
    near = np.abs(weights).max(axis=1) < 5
    residual = data - gain @ weights[near].reshape(-1, n_columns, n_times)
    likelihood = stats.norm.pdf(residual, scale=np.sqrt(NOISE_VAR)).prod(axis=(1, 2))
    evidence = np.log(likelihood @ mass[near] / mass.sum())
    method = sbl.ConvexBound(prior)
    gamma = gamma_map(gain, data, NOISE_VAR, group_size=n_columns, hyperprior=method).gamma
    bound = method.log_evidence_bound(gain, data, gamma, NOISE_VAR, group_size=n_columns)
    assert evidence - 0.3 < bound < evidence


@pytest.mark.parametrize("prior", dict(KNOWN), ids=repr)
def test_weight_map_is_a_mode_and_a_limit_of_gamma_map(prior):
    gain, data, _ = sparse_problem(10, 12, 2)
    options = {"group_size": 2, "tol": 1e-7}
    mode = gamma_map(gain, data, NOISE_VAR, hyperprior=sbl.WeightMAP(prior), **options)

    def objective(weights):
        squares = (weights.reshape(6, 4) ** 2).sum(axis=1)
        return np.sum((data - gain @ weights) ** 2) + 2 * NOISE_VAR * prior.g(squares, 4).sum()

    assert_allclose(mode.cost, objective(mode.mean))
    nudges = 1e-4 * np.random.default_rng(0).normal(size=(50, 12, 2)) * (mode.mean != 0)
    assert min(objective(mode.mean + nudge) for nudge in nudges) > mode.cost
    with pytest.raises(ValueError, match="point estimate"):
        _ = mode.variance

    h, kappa = prior.conjugate(np.array(2), 2), 1e6
    limit = sbl.CustomHyperprior(
        lambda g: kappa * h.value(kappa * g), lambda g: kappa**2 * h.slope(kappa * g)
    )
    start = mode.gamma * 1.5 / kappa
    result = gamma_map(gain, data, NOISE_VAR / kappa, hyperprior=limit, gamma_init=start, **options)
    assert_allclose(result.mean, mode.mean, atol=1e-4)
    assert result.variance.max() < 1e-6


def test_laplace_weight_map_without_noise_is_basis_pursuit():
    gain, data, _ = sparse_problem(8, 20, n_active=6, noise=0)
    plan = optimize.linprog(np.ones(40), A_eq=np.hstack([gain, -gain]), b_eq=data[:, 0])
    result = gamma_map(gain, data[:, 0], 0, hyperprior=sbl.WeightMAP(sbl.Laplace()))
    assert_allclose(result.mean, plan.x[:20] - plan.x[20:], atol=1e-6)


@pytest.mark.parametrize("method", [sbl.WeightMAP, sbl.VariationalBayes])
@pytest.mark.parametrize(
    "prior", [sbl.Laplace(0.2), sbl.StudentT(2, 0.2), sbl.Jeffreys()], ids=repr
)
def test_slope_alone_gives_the_same_fit(prior, method):
    gain, data, _ = sparse_problem(10, 12, 2)
    options = {"group_size": 2, "solver": "em", "gamma_init": 1.0}
    custom = method(sbl.CustomPrior(lambda x: prior.g_slope(x, 4)))
    expected = gamma_map(gain, data, NOISE_VAR, hyperprior=method(prior), **options)
    result = gamma_map(gain, data, NOISE_VAR, hyperprior=custom, **options)
    assert result.converged
    assert_allclose(result.gamma, expected.gamma, rtol=1e-3)


def test_implied_hyperpriors_are_the_familiar_ones():
    gain, data, _ = sparse_problem(10, 12, 5)
    for implied, familiar in [
        (sbl.VariationalBayes(sbl.Jeffreys()), sbl.Flat()),
        (sbl.GammaMAP(sbl.Jeffreys()), sbl.InverseGamma(2 / 5, 0)),
        (sbl.GammaMAP(sbl.Laplace(0.5)), sbl.Exponential(1 / (5 * 0.5**2))),
        (sbl.GammaMAP(sbl.StudentT(3, 0.5)), sbl.InverseGamma(5 / 5, 3 * 0.5**2 / 5)),
        (sbl.ConvexBound(sbl.StudentT(3, 0.5)), sbl.InverseGamma(3 / 5, 3 * 0.5**2 / 5)),
    ]:
        fits = [
            gamma_map(gain, data, NOISE_VAR, group_size=3, hyperprior=each)
            for each in (implied, familiar)
        ]
        assert_allclose(fits[0].gamma, fits[1].gamma, rtol=1e-3)


def test_refusals():
    gain, data, _ = sparse_problem(6, 9, 4)
    cauchy = sbl.CustomPrior(lambda x: 1 / (1 + x))
    with pytest.raises(ValueError, match="mixing density"):
        sbl.GammaMAP(cauchy)
    with pytest.raises(ValueError, match="too slowly for a component of 4 weights"):
        gamma_map(gain, data, hyperprior=sbl.ConvexBound(cauchy))
    with pytest.raises(ValueError, match="no known normaliser"):
        sbl.ConvexBound(sbl.Jeffreys()).log_evidence_bound(gain, data, np.ones(9))
    with pytest.raises(ValueError, match="9 positive variances"):
        sbl.ConvexBound(sbl.Laplace()).log_evidence_bound(gain, data, np.zeros(9))
    with pytest.raises(ValueError, match="falling"):
        sbl.CustomPrior(np.sqrt)
    with pytest.raises(TypeError, match="takes a prior"):
        sbl.WeightMAP(sbl.Flat())
    with pytest.raises(ValueError, match="exponent must be from"):
        sbl.GeneralizedGaussian(2)
    with pytest.raises(ValueError, match="scale must be above zero"):
        sbl.Laplace(0)
