"""What holds for every kind of component, on every source space and with every hyperprior."""

import mne
import numpy as np
import pytest
from scipy import sparse

from mne_sbl import Bilateral, Labels, LocationPrior, MinimumNorm, Patches, fit_inverse
from mne_sbl.meeg.prepare import prepare

SPACES = {
    "fixed": ("surface", 0),
    "fixed forward": ("surface", "auto"),
    "loose": ("surface", "auto"),
    "free": ("surface", 1),
    "volume": ("volume", "auto"),
    "mixed": ("mixed", "auto"),
    "mixed loose": ("mixed", {"surface": 0.2, "volume": 1, "discrete": 1}),
    "mixed fixed": ("mixed", {"surface": 0, "volume": 1, "discrete": 1}),
}
KINDS = ["patches", "labels", "independent labels", "bilateral", "independent pairs"]
KINDS += ["champagne", "minimum norm", "map", "own", "all"]


def is_possible(space, kind):
    if "labels" in kind:
        return space != "volume"
    if kind == "champagne":
        return not space.startswith("fixed")
    return kind != "own" or space != "mixed fixed"


def components_of(bench, space, kind):
    if kind == "all":
        return [components_of(bench, space, k) for k in KINDS[:-1] if is_possible(space, k)]
    count = len(bench.places)
    balls = [bench.ball(centre, 0.016) for centre in (bench.left, bench.right)]
    if "labels" in kind:
        labels = [bench.label(ball[ball < 1284], f"ball {i}") for i, ball in enumerate(balls)]
        return Labels(labels, coherent=kind == "labels")
    if kind == "own":
        n_rows = 1 if space.startswith("fixed") else 3
        columns = sparse.csc_array(sparse.identity(n_rows * count))
        return [columns[:, n_rows * b[0] : n_rows * (b[0] + 1 + i)] for i, b in enumerate(balls)]
    return {
        "patches": ["dipoles", Patches([0.02])],
        "independent pairs": Bilateral(coherent=False),
        "minimum norm": ["dipoles", MinimumNorm()],
        "map": LocationPrior(1.0 * np.isin(np.arange(count), balls[0])),
    }.get(kind, kind)


def setting(benches, space, kind):
    bench = benches(SPACES[space][0])
    evoked, forward, cov = bench.problem((bench.left, 60e-9, 0.1), (bench.right, 50e-9, 0.17))
    if space == "fixed forward":
        forward = mne.convert_forward_solution(forward, surf_ori=True, force_fixed=True)
    options = {"components": components_of(bench, space, kind), "loose": SPACES[space][1]}
    return bench, (evoked, forward, cov), options


@pytest.mark.parametrize("space", SPACES)
def test_each_gain_is_the_forward_applied_to_its_pattern(benches, space):
    bench, data, options = setting(benches, space, "all")
    problem = prepare(*data, trust_covariance=True, **options)
    whitener = problem.noise.model.whitener
    assert len(problem.candidates) >= 7
    for each in problem.candidates:
        gain = each.gain(problem.lead.whiten(whitener))
        assert gain.shape == (each.count, each.size, len(whitener))
        for index in np.linspace(0, each.count - 1, 5).astype(int):
            locations, pattern = each.pattern(index, problem.lead)
            assert np.all(np.diff(locations) > 0)
            expected = whitener @ np.tensordot(bench.gain[:, locations], pattern, 2)
            tolerance = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(gain[index].T, expected, atol=tolerance, err_msg=each.kind)


def combinations():
    """Every kind on every space by default. The explicit hyperpriors take the spaces in turn."""
    for row, kind in enumerate(KINDS):
        spaces = [space for space in SPACES if is_possible(space, kind)]
        yield from ((space, kind, "auto") for space in spaces)
        for column, hyperprior in enumerate(["sbl", "lasso"]):
            is_refused = (kind, hyperprior) in {("map", "sbl"), ("champagne", "lasso")}
            if kind != "all" and not is_refused:
                yield from ((space, kind, hyperprior) for space in spaces[(row + column) % 3 :: 3])


@pytest.mark.parametrize(("space", "kind", "hyperprior"), list(combinations()))
def test_the_estimate_and_the_residual_add_up_to_the_data(benches, space, kind, hyperprior):
    bench, data, options = setting(benches, space, kind)
    fit = fit_inverse(*data, hyperprior=hyperprior, **options)
    assert fit.converged and fit.sources
    moments = fit.to_stc("vector").data
    field = np.tensordot(bench.gain, moments, 2)
    np.testing.assert_allclose(
        field - field.mean(axis=0) + fit.residual.data,
        data[0].data,
        atol=1e-4 * np.abs(data[0].data).max(),
    )
    if kind != "own":
        strongest = bench.places[np.linalg.norm(moments, axis=(1, 2)).argmax()]
        gaps = np.linalg.norm(bench.places[[bench.left, bench.right]] - strongest, axis=1)
        assert gaps.min() < 0.025
    if space.startswith("fixed"):
        across = np.cross(moments.transpose(2, 0, 1), bench.normals)
        assert np.abs(across).max() < 1e-4 * np.abs(moments).max()
    for source in fit.sources:
        assert source.weights.sum() == pytest.approx(1)
    if hyperprior != "lasso":
        source = fit.sources[0]
        assert np.all(source.std > 0) and np.isfinite(source.log_bayes_factor)
        assert source.probability_map().data.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", ["patches", "independent labels", "champagne", "minimum norm"])
def test_a_forward_restricted_to_one_region(cortex, kind):
    region = cortex.label(cortex.ball(cortex.left, 0.04), "region")
    forward = mne.forward.restrict_forward_to_label(cortex.forward, region)
    evoked, components = (
        cortex.evoked((cortex.left, 60e-9, 0.1)),
        components_of(cortex, "loose", kind),
    )
    source = fit_inverse(evoked, forward, cortex.cov, components=components).sources[0]
    assert np.linalg.norm(source.position - cortex.places[cortex.left]) < 0.01


@pytest.mark.parametrize("has_cov", [True, False])
@pytest.mark.parametrize("kind", ["patches", "labels", "champagne", "all"])
def test_pure_noise_gives_an_explained_empty_fit(cortex, kind, has_cov):
    evoked, forward, cov = cortex.problem()
    components = components_of(cortex, "loose", kind)
    fit = fit_inverse(evoked, forward, cov if has_cov else None, components=components)
    assert not fit.sources and fit.log_evidence == 0 and not fit.to_stc().data.any()
    assert "does not show that the brain was silent" in fit.notes[-1]
    np.testing.assert_allclose(fit.residual.data, evoked.data, atol=1e-15)
