"""The user's own covariances and factors."""

import mne
import numpy as np
import pytest
from planted import assert_same
from scipy import sparse

from mne_sbl import Components, fit_inverse, gamma_map

hyperpriors = pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])


@pytest.fixture(scope="module")
def own(cortex):
    """A response from the last two of three factors, which have a row for each location."""
    balls = [cortex.ball(centre, 0.012) for centre in (100, cortex.left, cortex.right)]
    factors = [np.isin(np.arange(len(cortex.places)), ball)[:, None] / len(ball) for ball in balls]
    return cortex.problem((balls[1], 200e-9, 0.1), (balls[2], 150e-9, 0.2)), factors


def by_columns(cortex, factor):
    return (cortex.normals[:, :, None] * factor[:, None]).reshape(-1, factor.shape[1])


@hyperpriors
def test_every_form_gives_the_same_fit(cortex, own, hyperprior):
    data, factors = own
    columns = [sparse.csr_array(by_columns(cortex, factor)) for factor in factors]
    first, *others = (
        fit_inverse(*data, components=components, hyperprior=hyperprior)
        for components in (
            factors,
            [factor @ factor.T for factor in factors],
            [sparse.coo_matrix(factor @ factor.T) for factor in factors],
            Components.from_factors([factor[:, 0] for factor in factors]),
            columns,
            [factors[0], columns[1] @ columns[1].T, Components.from_factors([factors[2]])],
        )
    )
    for fit in (first, *others):
        assert {(s.kind, s.name) for s in fit.sources[:2]} == {
            ("custom", f"component {i}") for i in (1, 2)
        }
        assert_same(fit, first)
    if hyperprior != "lasso":
        np.testing.assert_allclose([s.peak for s in first.sources[:2]], [200e-9, 150e-9], rtol=0.1)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("units", [(1e-9, 1e-9, 1e-9), (1, 1e-9, 1), (1e6, 1, 1e-3)])
def test_the_size_of_a_component_does_not_matter(own, hyperprior, units):
    data, factors = own
    scaled = [unit * factor for unit, factor in zip(units, factors, strict=True)]
    fits = [fit_inverse(*data, components=c, hyperprior=hyperprior) for c in (scaled, factors)]
    assert_same(*fits, rtol=1e-2)


def test_rows_follow_a_forward_in_surface_orientation(cortex, own):
    (evoked, forward, cov), factors = own
    turned = mne.convert_forward_solution(forward, surf_ori=True)
    normal_rows = [np.kron(factor, [[0], [0], [1]]) for factor in factors]
    assert_same(
        fit_inverse(evoked, turned, cov, components=normal_rows),
        fit_inverse(evoked, forward, cov, components=factors),
    )


def test_factors_of_any_rank_solve_the_stated_problem(cortex, own):
    data, rng = own[0], np.random.default_rng(0)
    factors = []
    for centre, rank in (cortex.left, 12), (cortex.right, 2), (cortex.right, 3), (100, 9), (9, 1):
        inside = np.isin(np.arange(len(cortex.places)), cortex.ball(centre, 0.02)).repeat(3)
        factors.append(inside[:, None] * rng.standard_normal((len(inside), rank)))
    fit = fit_inverse(*data, components=factors, hyperprior="sbl")
    gain, samples = (fit.noise.whitener @ x for x in (cortex.forward["sol"]["data"], data[0].data))
    expected = gamma_map(gain, samples, components=Components.from_factors(factors)).mean
    found = fit.to_stc("vector").data.reshape(expected.shape)
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_own_components_compete_with_dipoles(cortex, own):
    ball = cortex.ball(cortex.left, 0.03)
    factor = 1.0 * np.isin(np.arange(len(cortex.places)), ball)[:, None]
    data = cortex.problem((ball, 600e-9, 0.1), (cortex.right, 50e-9, 0.2))
    fit = fit_inverse(*data, components=[factor, "dipoles"])
    assert [source.kind for source in fit.sources] == ["custom", "dipole"]


@pytest.mark.parametrize(
    ("component", "options", "error", "message"),
    [
        (np.ones((50, 2)), {}, ValueError, "have 50 rows"),
        (-sparse.identity(1284), {}, ValueError, "not positive semi-definite"),
        ([np.ones((1284, 1)), sparse.eye(1284, k=1)], {}, ValueError, "1 is not symmetric"),
        (np.full((1284, 1), np.nan), {}, ValueError, "NaN"),
        (np.ones((1284, 1), complex), {}, ValueError, "real matrix"),
        ([np.ones((1284, 1)), np.zeros((1284, 1))], {}, ValueError, "Component 1 is zero"),
        (np.ones((3852, 1)), {"loose": 0}, ValueError, "loose=0 fixes"),
        (np.ones(1284), {}, TypeError, "LocationPrior or Components"),
        (None, {}, TypeError, "cannot hold"),
    ],
)
def test_bad_components_are_refused(own, component, options, error, message):
    with pytest.raises(error, match=message):
        fit_inverse(*own[0], components=component, **options)


def test_a_volume_has_no_normals_for_rows_of_locations(benches):
    bench = benches("volume")
    with pytest.raises(ValueError, match="on a surface"):
        fit_inverse(*bench.problem(), components=np.ones((len(bench.places), 1)))
