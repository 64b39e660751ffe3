"""The evidence, the search and the alternatives against refits and enumeration."""

from itertools import combinations

import numpy as np
import pytest
from dense_selection import log_likelihood
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from mne_sbl.core.selection.families import Oriented
from mne_sbl.core.selection.model import Pick, log_bayes_factors, log_evidence, without
from mne_sbl.core.selection.search import LOG_ODDS, Search
from mne_sbl.core.selection.uncertainty import alternatives
from mne_sbl.core.selection.waveforms import Waveforms

seeds = st.integers(0, 10_000)


def tiny(seed, n_sources, count=9, strength=12.0, likeness=0.8):
    """Fixed sources whose neighbours are alike, with the prior's scale known."""
    rng = np.random.default_rng(seed)
    gain = rng.standard_normal((count, 14))
    for index in range(1, count):
        gain[index] = likeness * gain[index - 1] + np.sqrt(1 - likeness**2) * gain[index]
    gain /= np.linalg.norm(gain, axis=1, keepdims=True)
    true = rng.choice(count, n_sources, replace=False)
    data = strength * gain[true].T @ rng.standard_normal((n_sources, 4))
    family = Oriented(gain[:, None].astype(np.float32), np.full(count, -np.log(count)), None)
    search = Search(data + rng.standard_normal(data.shape), [family], learned_scale=strength**2)
    return search, gain, true


def searched(search):
    picks, converged = search.improve(search.settle(search.start("auto")))
    assert converged
    return picks


def enumerated(search, gain, support):
    """The log evidence of a support: sizes by an optimiser, and integrated out by Laplace."""
    if not support:
        return 0.0
    fields, (_, r), scale = gain[list(support)].T, search.data.shape, search.scale

    def cost(logs):
        sizes = np.exp(logs)
        return sizes @ sizes / (2 * scale) - log_likelihood(search.data, [fields * sizes])

    found = minimize(cost, np.full(len(support), 2.0), bounds=[(-3, 6)] * len(support), tol=1e-6)
    scaled = fields * np.exp(found.x)
    determined = 1 - np.diag(np.linalg.inv(np.eye(len(support)) + scaled.T @ scaled))
    occam = np.log1p(2 * r * determined**2 * scale / np.exp(2 * found.x)).sum() / 2
    return -found.fun - occam + len(support) * (LOG_ODDS - np.log(len(gain)))


@given(seed=seeds, widths=st.lists(st.integers(1, 3), min_size=1, max_size=4), r=st.integers(1, 5))
def test_bayes_factors_are_the_loss_without_each_source(seed, widths, r):
    rng = np.random.default_rng(seed)
    data = 3 * rng.standard_normal((8, r))
    picks = [Pick(0, 0, np.eye(w), rng.standard_normal((8, w)), -rng.uniform(0, 9)) for w in widths]

    def dense(some):
        return log_likelihood(data, [p.fields for p in some]) + sum(p.log_prior for p in some)

    assert log_evidence(data, picks) == pytest.approx(dense(picks))
    losses = [dense(picks) - dense(without(picks, index)) for index in range(len(picks))]
    np.testing.assert_allclose(log_bayes_factors(data, picks), losses, atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_best_of_all_supports(seed):
    search, gain, _ = tiny(seed, n_sources=seed % 4, count=7)
    supports = [s for size in range(5) for s in combinations(range(len(gain)), size)]
    evidence = {support: enumerated(search, gain, support) for support in supports}
    picks = searched(search)
    found = tuple(sorted(pick.index for pick in picks))
    assert found == max(evidence, key=evidence.get)
    assert log_evidence(search.data, picks) == pytest.approx(evidence[found], abs=0.5)


@given(seed=seeds, n_sources=st.integers(0, 4))
def test_every_selected_source_pays_for_itself(seed, n_sources):
    search, *_ = tiny(seed, n_sources, count=30, strength=6.0)
    picks = searched(search)
    assert np.all(log_bayes_factors(search.data, picks) > 0)
    assert log_evidence(search.data, picks) >= 0


def test_alternatives_are_the_posterior_over_places():
    search, gain, _ = tiny(2, 1, count=12, strength=10.0, likeness=0.99)
    (pick,) = searched(search)
    (options,) = alternatives(search, [pick])
    sizes = np.linspace(0, 30, 150)
    prior = np.exp(-(sizes**2) / (2 * search.scale))
    exact = [
        prior @ np.exp([log_likelihood(search.data, [s * g[:, None]]) for s in sizes]) for g in gain
    ]
    assert options.probability[0] < 0.95
    assert np.all(np.diff(options.probability) <= 0)
    np.testing.assert_allclose(
        np.bincount(options.indices, options.probability, 12), exact / np.sum(exact), atol=0.02
    )


@given(seed=seeds)
def test_waveforms_are_least_squares(seed):
    rng = np.random.default_rng(seed)
    fields, data = rng.standard_normal((10, 3)), rng.standard_normal((10, 6))
    waveforms = Waveforms.of(fields, [slice(0, 1), slice(1, 3)], [False, False], data)
    np.testing.assert_allclose(waveforms.filter @ data, np.linalg.pinv(fields) @ data, atol=1e-6)
    np.testing.assert_allclose(
        waveforms.covariance, waveforms.filter @ waveforms.filter.T, atol=1e-6
    )
