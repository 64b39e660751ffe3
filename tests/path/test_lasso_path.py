from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from mne_sbl import Exponential, LassoLimit, fit_inverse, gamma_map, sbl_lasso_path
from mne_sbl.meeg.tools.path_scores import amplitude_bias, localization_error
from mne_sbl.simulation import simulate_response, template_head


@pytest.fixture(scope="module")
def case():
    head = template_head("eeg")
    truth = simulate_response(head.forward, head.info, head.noise_cov, nave=300, seed=0)
    inputs = truth.evoked, head.forward, truth.noise_cov
    path = sbl_lasso_path(*inputs, truth=truth, n_points=6)
    return SimpleNamespace(inputs=inputs, path=path, head=head)


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    gain, weights = rng.normal(size=(30, 120)), np.zeros((120, 8))
    weights[[3, 40, 77]] = rng.normal(size=(3, 8))
    return gain, gain @ weights + 0.1 * rng.normal(size=(30, 8)), weights


def distance(a, b):
    a, b = a.to_stc("vector").data, b.to_stc("vector").data
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def test_the_ends_are_sbl_and_the_lasso_limit(case):
    for end, hyperprior in ((case.path.fits[0], "sbl"), (case.path.fits[-1], LassoLimit(0.3))):
        alone = fit_inverse(*case.inputs, hyperprior=hyperprior)
        assert distance(end, alone) < 2e-3
        assert end.cost == pytest.approx(alone.cost, rel=1e-6)


def test_the_interior_approaches_each_end(case):
    coarse, fine = (sbl_lasso_path(*case.inputs, n_points=n).fits for n in (5, 60))
    for inner, end in ((1, 0), (-2, -1)):
        assert distance(fine[inner], fine[end]) < 0.3 * distance(coarse[inner], coarse[end])
        assert distance(fine[inner], fine[end]) < 0.1


def test_the_table_describes_the_fits(case):
    table, fits = case.path.table, case.path.fits
    assert {len(column) for column in table.values()} == {6}
    assert table["n_sources"].tolist() == [len(fit.sources) for fit in fits]
    np.testing.assert_allclose(table["explained_variance"], [f.explained_variance for f in fits])
    assert table["amplitude_bias"][-1] < min(table["amplitude_bias"][0], -0.2)


def test_the_comparison_is_also_at_an_equal_number_of_sources(case):
    rows = {row["method"]: row for row in case.path.comparison}
    assert distance(case.path.default, fit_inverse(*case.inputs)) == 0
    for name in ("SBL, matched", "Lasso, matched"):
        assert rows[name]["n_sources"] == rows["Default"]["n_sources"]
        assert name in str(case.path)
    assert [len(fit.sources) for fit in case.path.with_n_sources(6)] == [6, 6]


def test_the_scores_against_known_answers():
    rng = np.random.default_rng(0)
    x, true_x, sizes, true_sizes = rng.uniform(size=(4, 5))
    on_line = np.array([1e-3, 0, 0])
    sources = [SimpleNamespace(position=a * on_line, rms=b) for a, b in zip(x, sizes, strict=True)]
    truth = SimpleNamespace(positions=np.outer(true_x, on_line), time_courses=true_sizes[:, None])
    error = localization_error(SimpleNamespace(sources=sources), truth)
    assert error == pytest.approx(wasserstein_distance(x, true_x, sizes, true_sizes))

    up = np.array([0, 0, 1.0])
    halves = [
        SimpleNamespace(position=0.005 * up, orientation=up, time_course=[0, 3]),
        SimpleNamespace(position=-0.01 * up, orientation=-up, time_course=[0, -5]),
        SimpleNamespace(position=0.05 * up, orientation=up, time_course=[0, 100]),
    ]
    truth = SimpleNamespace(positions=np.zeros((1, 3)), time_courses=np.array([[1, 10.0]]))
    assert amplitude_bias(SimpleNamespace(sources=halves), truth) == pytest.approx(-0.2)


def test_arrays(arrays):
    gain, data, weights = arrays
    path = sbl_lasso_path(gain, data, 0.01, truth=weights)
    for end, hyperprior in ((path.fits[0], "sbl"), (path.fits[-1], "lasso")):
        alone = gamma_map(gain, data, 0.01, hyperprior=hyperprior)
        np.testing.assert_allclose(end.mean, alone.mean, atol=1e-3)
    noise_var, alpha = path.table["noise_var"][10], path.table["alpha"][10]
    middle = gamma_map(gain, data, noise_var, hyperprior=Exponential(alpha))
    np.testing.assert_allclose(path.fits[10].mean, middle.mean, atol=1e-2)
    error = np.linalg.norm(path.fits[-1].mean - weights) / np.linalg.norm(weights)
    assert path.table["relative_error"][-1] == pytest.approx(error)
    for fit in path.with_n_sources(3):
        assert np.flatnonzero(fit.gamma).tolist() == [3, 40, 77]
    assert path.default is None
    assert len(path.plot().axes) == 5
    plt.close("all")


def test_the_figure_has_every_method_on_one_scale(case):
    figure = case.path.plot(subjects_dir=case.head.subjects_dir)
    titles = [ax.get_title().split("\n")[0] for ax in figure.axes if ax.get_title()]
    assert titles[:5] == ["SBL, best", "Lasso, best", "Default", "SBL, matched", "Lasso, matched"]
    bar = next(ax for ax in figure.axes if "Peak amplitude" in ax.get_ylabel())
    peaks = [row["peak_nAm"] for row in case.path.comparison[:5]]
    assert bar.get_ylim()[1] == pytest.approx(max(peaks))
    first = next(ax for ax in figure.axes if ax.get_title().startswith("Near"))
    drawn = {line.get_label(): np.abs(line.get_ydata()).max() for line in first.lines}
    assert drawn["SBL, matched"] == pytest.approx(peaks[3])
    assert 0 < drawn["Lasso, matched"] < drawn["SBL, matched"]
    plt.close("all")


def test_silent_data_give_an_empty_path(case):
    evoked = case.inputs[0].copy()
    evoked.data[:] = 0
    path = sbl_lasso_path(evoked, *case.inputs[1:], n_points=3)
    assert [row["n_sources"] for row in path.comparison] == [0] * 5
    assert "neither is clearly better than no source" in path.conclusion
    path.plot().canvas.draw()
    plt.close("all")


def test_refusals(case, arrays):
    with pytest.raises(TypeError, match="sets hyperprior itself"):
        sbl_lasso_path(*case.inputs, hyperprior="sbl")
    with pytest.raises(ValueError, match="truth needs"):
        sbl_lasso_path(*case.inputs, truth=np.zeros((2, 3)))
    with pytest.warns(UserWarning, match=r"\(gain, data\)"):
        sbl_lasso_path(arrays[1], arrays[0], n_points=2)
