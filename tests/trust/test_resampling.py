"""p-values and stability, against what the trials are known to hold."""

import pickle
from dataclasses import replace
from itertools import islice

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from meeg.test_noise_data import trials
from planted import bumps
from scipy.stats import mannwhitneyu
from sources.test_posterior import FRAME, N_TIMES, N, make_model

from mne_sbl import fit_inverse, read_fit
from mne_sbl.core.sources.posterior import Posterior
from mne_sbl.core.sources.resampling import Resampler, Trials, p_values
from mne_sbl.core.sources.scan import Probes
from mne_sbl.core.sources.search import strongest_term
from mne_sbl.viz import make_report


def as_trials(data):
    count = len(data)
    residuals = (data - data.mean(axis=0)) * np.sqrt(count / (count - 1))
    average = data.sum(axis=0, keepdims=True) / np.sqrt(count)
    return Trials(average, np.ones(1), residuals, np.ones((1, count), bool))


@given(st.integers(0, 1000), st.integers(10, 40))
def test_the_halves_are_averages_of_half_of_the_trials(seed, half):
    data = np.random.default_rng(seed).standard_normal((2 * half, 1, 100))
    for average in as_trials(data).halves(np.random.default_rng(seed)):
        shares = np.linalg.lstsq(data[:, 0].T, average[0, 0], rcond=None)[0] * np.sqrt(half)
        np.testing.assert_allclose(np.sort(shares), np.repeat([0, 1], half), atol=0.02)


def test_the_data_count_among_the_resamples():
    np.testing.assert_allclose(p_values(np.array([0, 2, 9]), np.arange(4)), [1, 3 / 5, 1 / 5])


def test_in_noise_the_best_source_is_like_those_of_the_flips():
    """With few trials, a whitener that had not seen the average would make it stand out."""
    model, observed, null = replace(make_model(0, known=2.0), allowed=(1,)), [], []
    for seed in range(40):
        data = as_trials(np.random.default_rng(seed).standard_normal((8, N, N_TIMES)))
        resampler = Resampler(Posterior(model, model.empty()), FRAME, 0.0, data)
        blind = resampler._blind
        observed.append(strongest_term(Posterior(blind, blind.empty()), Probes(blind))[1])
        null += islice(resampler.null_gains(), 4)
    assert mannwhitneyu(observed, null, alternative="greater").pvalue > 0.05


def test_planted_sources_are_significant_and_stable_everywhere(eeg, epochs, tmp_path):
    fit = fit_inverse(epochs.average(), eeg.forward, epochs)
    assert len(fit.sources) == 2 and not fit.warnings
    fit.save(tmp_path / "fit-sbl.h5")
    for each in (fit, read_fit(tmp_path / "fit-sbl.h5"), pickle.loads(pickle.dumps(fit))):
        for source, row in zip(each.sources, each.table(), strict=True):
            assert source.p_value == row["p_value"] == 1 / 201
            assert source.stability == row["stability"] > 0.9
            assert row["p_difference"] is None
            shares = source.stability_map().data[:, 0]
            near = np.linalg.norm(fit.grid.positions - source.position, axis=1) <= 0.02
            assert shares[near].sum() == pytest.approx(source.stability)
    assert "stability" in str(fit)
    assert "random halves" in "".join(make_report(fit).html)


def test_a_source_that_is_barely_found_is_not_stable(eeg):
    for size in (0.12, 0.16, 0.2, 0.25, 0.3, 0.4):
        epochs = trials(eeg, 60, size=size)
        if sources := fit_inverse(epochs.average(), eeg.forward, epochs).sources:
            break
    assert min(source.stability for source in sources) < 0.7


@pytest.mark.parametrize("together", [False, True])
def test_only_the_source_that_differs_does(eeg, together):
    left, right = trials(eeg, 90, 1), trials(eeg, 60, 2)
    course = bumps(right.times)[1]
    field = np.linalg.lstsq(bumps(right.times).T, eeg.truth.signal.T, rcond=None)[0][1]
    right.apply_function(lambda data: data + np.outer(field, course), channel_wise=False)
    left.event_id, right.event_id, right.events[:, 2] = {"a/left": 1}, {"a/right": 2}, 2
    noise = mne.concatenate_epochs([left, right], verbose="error") if together else [left, right]
    fit = fit_inverse([left.average(), right.average()], eeg.forward, noise)
    same, changed = (
        min(fit.sources, key=lambda source: np.linalg.norm(source.position - place))
        for place in eeg.truth.positions
    )
    assert changed.p_difference < 0.01 and same.p_difference > 0.05


def test_asking_without_the_trials_says_what_to_pass(eeg, epochs):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    for name in ("p_value", "stability", "p_difference"):
        with pytest.raises(ValueError, match=r"epochs.average\(\), forward, epochs"):
            getattr(fit.sources[0], name)
        assert fit.table()[0][name] is None
    with pytest.raises(ValueError, match="two or more conditions"):
        _ = fit_inverse(epochs.average(), eeg.forward, epochs).sources[0].p_difference


def test_progress_follows_the_logging_level(eeg, epochs, capsys):
    source = fit_inverse(epochs.average(), eeg.forward, epochs).sources[0]
    assert source.p_value and not capsys.readouterr().err
    with mne.use_log_level("info"):
        assert source.stability and "Halves of the trials" in capsys.readouterr().err
