"""The log posterior, its γ and its scans, against naive dense code."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from mne_sbl.core.noise.frame import Frame
from mne_sbl.core.sources.data import Columns
from mne_sbl.core.sources.families import Family
from mne_sbl.core.sources.model import DIFFUSE, Model, Term, diagonalised
from mne_sbl.core.sources.places import stand_ins
from mne_sbl.core.sources.posterior import Posterior
from mne_sbl.core.sources.scan import PlaceScan
from mne_sbl.core.sources.search import search
from mne_sbl.core.sources.tiles import Tiles
from mne_sbl.core.sources.variances import solve_gammas, update_noise

N, N_TIMES = 12, 32
FRAME = Frame(N_TIMES, 64.0, np.arange(N_TIMES), np.ones(N_TIMES))


def make_model(seed, n_segments=1, known=1.0, size=8.0):
    """Two dipoles, at candidates 3 and 7, and some diffuse activity, in coloured noise."""
    rng = np.random.default_rng(seed)
    gain = (rng.standard_normal((40, 3, N)) / 6).astype(np.float32)
    bumps = np.exp(-0.5 * ((np.arange(N_TIMES) - np.array([[12], [22]])) / 2) ** 2)
    signal = size * 1.7 * gain[[3, 7], 2].T @ bumps
    segments = signal + rng.standard_normal((n_segments, N, N_TIMES))
    columns = Columns.of(FRAME, segments, locked=True)
    roots = np.eye(N) + 0.05 * rng.standard_normal((len(FRAME.bands), N, N))
    spread = gain.reshape(-1, N).T.astype(float) @ gain.reshape(-1, N)
    family = Family(gain, "cortical", np.zeros(40), rng.random((40, 3)) / 10)
    spread /= np.trace(spread)
    bases, spreads = diagonalised(roots @ roots.transpose(0, 2, 1), spread)
    return Model(
        columns=columns,
        tiles=Tiles.of(columns, FRAME, (0.2, 1.0)),
        bases=bases,
        spreads=spreads,
        known=known,
        spread=spread,
        white=0.5,
        families=[family, family],
        allowed=(1, DIFFUSE),
        unit=2e-9,
        is_fast=columns.band == columns.band.max(),
        eeg=np.diag(np.arange(N) < 5).astype(float),
    )


def random_state(model, seed):
    rng = np.random.default_rng(seed)
    responses, terms = np.flatnonzero(~model.tiles.is_ongoing), []
    for family, index in ((1, 3), (1, 7), (DIFFUSE, 0)):
        factor = rng.standard_normal((1, 3)) * 0.2 + [0, 0, 1.7]
        tiles = tuple(rng.choice(responses, 2, replace=False).tolist())
        terms.append(Term(family, index, factor, tiles, rng.uniform(5, 200, 2)))
    empty = model.empty()
    levels = tuple(each * rng.uniform(0.7, 1.4, each.shape) for each in empty.levels)
    bursts = np.where(model.is_fast, rng.uniform(1, 2, len(empty.bursts)), 1)
    return replace(empty, terms=tuple(terms), levels=levels, bursts=bursts, eeg_gain=1.1)


def dense_covariances(model, state):
    """Return each column's Σ = noise + Σ γᵢCᵢ, in the data's own coordinates."""
    levels = np.prod([x[:, g] for x, g in zip(state.levels, model.groups, strict=True)], axis=0)
    mixing, gains = np.linalg.inv(model.bases), np.eye(N) + (state.eeg_gain - 1) * model.eeg
    bands = mixing * levels[:, None] @ mixing.transpose(0, 2, 1)
    total = bands[model.columns.band] * state.bursts[:, None, None]
    profiles = model.tiles.profiles.toarray() / model.tiles.size[:, None]
    for term in state.terms:
        component = model.spread
        if term.family != DIFFUSE:
            fields = gains @ (term.factor @ model.families[term.family].gain[term.index]).T
            component = fields @ fields.T
        total = total + (term.gamma @ profiles[list(term.tiles)])[:, None, None] * component
    return total


def dense_value(model, state):
    covariances, values = dense_covariances(model, state), model.columns.values
    fit = np.vdot(values, np.linalg.solve(covariances, values[:, :, None]))
    log_det = model.columns.count @ np.linalg.slogdet(covariances)[1]
    return log_prior(model, state) - (fit + log_det) / 2


def log_prior(model, state):
    terms = state.terms
    return model.level_prior(state) + model.count_prior(terms) + sum(map(model.term_prior, terms))


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1, 2, 9]))
def test_the_log_posterior_is_the_dense_one(seed, n_segments):
    model = make_model(seed, n_segments)
    state, empty = random_state(model, seed), model.empty()
    ours = Posterior(model, state).value - Posterior(model, empty).value
    assert ours == pytest.approx(dense_value(model, state) - dense_value(model, empty), abs=1e-6)


def test_the_likelihood_is_one_gaussian_over_space_and_time():
    model = make_model(0)
    states = random_state(model, 0), model.empty()
    ours = [Posterior(model, state).value - log_prior(model, state) for state in states]
    theirs = [
        multivariate_normal(cov=block_diag(*dense_covariances(model, state))).logpdf(
            model.columns.values.ravel()
        )
        for state in states
    ]
    assert ours[0] - ours[1] == pytest.approx(theirs[0] - theirs[1])


@pytest.mark.parametrize("known", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_sources_with_stationary_gammas(seed, known):
    model = make_model(seed, known=known, size=16.0)
    best, empty, converged = search(model)
    assert converged and best.value > empty.value
    assert {term.index for term in best.terms if not model.is_ongoing(term)} == {3, 7}
    assert best.value == Posterior(model, best.state).value  # it depends on nothing else
    assert_stationary(model, best.state)


@pytest.mark.parametrize("seed", range(5))
def test_the_cone_solver_descends_to_a_stationary_point(seed):
    model = make_model(seed, n_segments=3)
    posterior = Posterior(model, random_state(model, seed))
    for _ in range(3):
        before, posterior = posterior.value, solve_gammas(posterior, 1e-6)
        assert posterior.value >= before - 1e-9
    assert_stationary(model, posterior.state)


def assert_stationary(model, state):
    assert state.terms
    for number, term in enumerate(state.terms):
        for step in 1e-4 * np.eye(len(term.tiles)):
            up, down = (
                dense_value(
                    model,
                    replace(
                        state, terms=(*state.terms[:number], moved, *state.terms[number + 1 :])
                    ),
                )
                for moved in (replace(term, gamma=term.gamma * (1 + s * step)) for s in (1, -1))
            )
            assert abs(up - down) / 2e-4 < 5e-3  # nats for each unit of log γ


def test_the_noise_steps_raise_the_posterior():
    model = make_model(0)
    posterior = Posterior(model, random_state(model, 0))
    assert update_noise(posterior).value > posterior.value


def test_regions_weigh_places_by_the_same_posterior():
    model = make_model(1, size=8.0, known=2.0)
    best = search(model)[0]
    rest, term = best.without(0), best.terms[0]
    places = PlaceScan(rest, term).places(1, 10, "all")
    moved = [replace(rest.state, terms=(*rest.terms, places.term(term, k))) for k in range(10)]
    values = np.array([dense_value(model, state) for state in moved])
    np.testing.assert_allclose(places.gains - places.gains[0], values - values[0], atol=1e-3)
    ((options, probability),) = stand_ins(best, 0)
    assert probability.sum() == pytest.approx(1)
    assert options.indices[probability.argmax()] == term.index


@pytest.mark.parametrize("n_segments", [2, 5, 60])
def test_pooling_keeps_each_bands_second_moment(n_segments, monkeypatch):
    monkeypatch.setattr("mne_sbl.core.sources.data.MOST_REPLICATES", np.inf)
    segments = np.random.default_rng(0).standard_normal((n_segments, N, N_TIMES))
    columns, coefficients = Columns.of(FRAME, segments, locked=True), FRAME.analyse(segments)
    assert columns.count.sum() == pytest.approx(n_segments * N_TIMES)
    for own, band in zip(columns.bands, FRAME.bands, strict=True):
        samples = np.hstack(list(coefficients[..., band]))
        pooled = columns.values[own].T @ columns.values[own]
        np.testing.assert_allclose(pooled, samples @ samples.T, atol=1e-9)


def test_the_bases_whiten_each_band_and_diagonalise_the_spread():
    roots = np.random.default_rng(0).standard_normal((4, N, 2 * N))
    *noise, spread = roots @ roots.transpose(0, 2, 1)
    for matrix, basis, powers in zip(noise, *diagonalised(np.array(noise), spread), strict=True):
        np.testing.assert_allclose(basis @ matrix @ basis.T, np.eye(N), atol=1e-9)
        np.testing.assert_allclose(basis @ spread @ basis.T, np.diag(powers), atol=1e-9)


def test_with_fixed_orientations_every_location_is_tried():
    """Neighbours' fields are then unlike, so a coarse sample says nothing of the rest."""
    model, rng = make_model(0), np.random.default_rng(1)
    gain = (rng.standard_normal((3000, 1, N)) / 3).astype(np.float32)
    family = Family(gain, "oriented", np.zeros(3000), rng.random((3000, 3)))
    planted = np.setdiff1d(np.arange(3000), family.coarse)[0]
    segment = 30 * np.outer(gain[planted, 0], np.hanning(N_TIMES)) + rng.standard_normal(
        (N, N_TIMES)
    )
    columns = Columns.of(FRAME, [segment], locked=True)
    model = replace(model, columns=columns, families=[family, family], allowed=(1,), eeg=None)
    assert [term.index for term in search(model)[0].terms] == [planted]
