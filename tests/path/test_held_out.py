"""The comparison on data that the fits have not seen."""

from types import SimpleNamespace

import mne
import numpy as np
import pytest

from mne_sbl import Components, LassoLimit, fit_inverse, gamma_map, sbl_lasso_path, viz
from mne_sbl.core.cross_validation import Tunable, fifths, sensor_folds
from mne_sbl.simulation import simulate_response, template_head
from mne_sbl.viz.report import add_path

WINDOW = {"tmin": 0.05, "tmax": 0.2}


@pytest.fixture(scope="module")
def case():
    head = template_head("eeg")
    truth = simulate_response(
        head.forward, head.info, head.noise_cov, amplitudes=90e-9, nave=42, sfreq=125, seed=1
    )
    epochs = truth.to_epochs()
    path = sbl_lasso_path(truth.evoked, head.forward, epochs, n_points=3, **WINDOW)
    return SimpleNamespace(forward=head.forward, truth=truth, epochs=epochs, path=path)


def regression(seed, n_true, noise):
    rng = np.random.default_rng(seed)
    gain = rng.normal(size=(60, 120))
    return gain, gain[:, :n_true] @ rng.normal(size=(n_true, 1)) + rng.normal(0, noise, (60, 1))


def test_trial_scores_are_those_of_separate_fits(case):
    scores = []
    for first in range(5):
        kept = case.epochs[np.arange(42) % 5 != first]
        fit = fit_inverse(kept.average(), case.forward, kept, hyperprior=LassoLimit(0.3), **WINDOW)
        window = (fit.times >= fit.window[0]) & (fit.times <= fit.window[1])
        field = fit.evokeds[0].data - fit.residual.data
        test, whole, field = (
            fit.noise.whitener @ data[:, window]
            for data in (case.epochs[first::5].average().data, case.truth.evoked.data, field)
        )
        scores.append((np.sum(test**2) - np.sum((test - field) ** 2)) / np.sum(whole**2))
    assert case.path.held_out[-1] == pytest.approx(np.mean(scores), rel=1e-3)
    assert case.path.comparison[-1]["held_out"] == pytest.approx(np.mean(scores), rel=1e-3)
    assert "held-out trials" in case.path.conclusion


def test_row_scores_are_those_of_separate_fits():
    gain, data = regression(0, 3, 0.3)
    scores = []
    for held in fifths(60):
        error = data[held] - gain[held] @ gamma_map(gain[~held], data[~held], 0.09).mean
        scores.append(1 - np.sum(error**2) / np.sum(data[held] ** 2))
    path = sbl_lasso_path(gain, data, 0.09, n_points=2)
    assert path.held_out[0] == pytest.approx(np.mean(scores), abs=1e-3)


def test_held_out_sensors_are_those_of_the_symmetric_whitening():
    rng = np.random.default_rng(0)
    distances = np.arange(10)[:, None] - np.arange(10)
    values, vectors = np.linalg.eigh(0.7 ** np.minimum(distances % 10, -distances % 10))  # a ring
    symmetric = vectors / np.sqrt(values) @ vectors.T
    whitener = np.linalg.qr(rng.normal(size=(10, 10)))[0] @ symmetric
    arrays = Tunable(whitener, whitener, 1.0, Components.groups(10, 1))  # a column a sensor
    for fold, held in zip(sensor_folds(arrays, whitener, fifths), fifths(10), strict=True):
        for part, rows in ((fold.test_data, symmetric[held]), (fold.train.data, symmetric[~held])):
            np.testing.assert_allclose(part.T @ part, rows.T @ rows, atol=1e-10)


def test_each_best_setting_is_inside_those_tried(case):
    rows = {row["method"]: row for row in case.path.comparison}
    for name, steps in case.path.tuning.items():
        scores = [step["held_out"] for step in steps]
        assert 0 < np.argmax(scores) < len(scores) - 1
        assert rows[f"{name}, best"]["held_out"] == pytest.approx(max(scores), rel=0.01)


def test_the_conclusion_names_whichever_wins():
    sparse = sbl_lasso_path(*regression(0, 6, 0.1), 0.01, n_points=2)
    assert "SBL is ahead (in 5 of 5 folds); the Lasso's amplitudes add up to" in sparse.conclusion
    best = sparse.comparison[0]
    assert f"SBL predicts {best['held_out']:.1%} with {best['n_sources']} s" in sparse.conclusion

    rng = np.random.default_rng(0)  # many weak weights suit the Lasso
    gain = rng.normal(size=(120, 90))
    data = gain @ rng.normal(0, 0.2, 90) + rng.normal(size=120)
    assert (
        "so the Lasso is ahead" in sbl_lasso_path(gain, data, n_points=2).conclusion.split(". ")[0]
    )


def test_noise_is_not_predicted(case):
    data = case.epochs.get_data() - case.truth.signal
    noise = mne.EpochsArray(data, case.epochs.info, tmin=case.epochs.tmin)
    for given in (noise, case.truth.noise_cov):
        path = sbl_lasso_path(noise.average(), case.forward, given, n_points=2, **WINDOW)
        assert path.table["explained_variance"][0] > 0.1 > 0 > path.held_out[0]
        assert "neither is clearly better than no source" in path.conclusion


def test_true_sources_are_stable_and_the_report_opens_with_the_answer(case):
    rows = [row for row in case.path.sources() if row["method"] == "SBL"]
    places = 1e-3 * np.array([[row[f"{axis}_mm"] for axis in "xyz"] for row in rows])
    gaps = np.linalg.norm(places[:, None] - case.truth.positions, axis=2).min(axis=1)
    shares = np.array([row["stability"] for row in rows])
    assert shares[gaps < 0.001].tolist() == [1, 1]
    assert shares[gaps > 0.03].mean() < 0.6

    report = viz.make_report([])
    add_path(report, case.path)
    page = "".join(report.html)
    assert page.index("each at its best") < page.index("<img") < page.index("stability")
    assert "<th>alpha" not in page


def test_trials_are_held_out_only_if_they_are_those_behind_the_average(case):
    def unit(evoked, noise):
        path = sbl_lasso_path(evoked, case.forward, noise, n_points=2, **WINDOW)
        assert 0.2 < path.held_out[-1] < 1
        return path._folds[0].unit

    halves = [case.epochs[:20], case.epochs[20:]]
    assert unit([half.average() for half in halves], halves) == "trials"
    assert unit(case.epochs.average().crop(0, 0.3), case.epochs) == "trials"
    assert unit(halves[0].average(), halves[1]) == "sensors"
    assert len(case.epochs.times) == len(case.truth.evoked.times)


def test_the_default_may_have_left_out_a_channel(case):
    fewer = case.truth.evoked.copy().drop_channels(case.truth.evoked.ch_names[0])
    fit = fit_inverse(fewer, case.forward, case.truth.noise_cov, **WINDOW)
    assert case.path._setup.measure(fit)["explained_variance"] == fit.explained_variance
