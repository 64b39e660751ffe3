"""The noise's pattern across sensors, against naive loops and dense likelihoods."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from mne_sbl.core.noise.rank import complement, descending_eigh, numerical_rank
from mne_sbl.core.noise.spatial import (
    Layout,
    Variances,
    fit_variances,
    principal_fields,
    shrink,
    whitener_of,
)

seeds = st.integers(0, 10_000)


@given(seed=seeds, n=st.integers(3, 10), n_samples=st.integers(3, 14))
def test_shrinkage_is_the_best_by_a_naive_leave_one_out(seed, n, n_samples):
    rng = np.random.default_rng(seed)
    samples = rng.standard_normal((n, n_samples))
    samples += 2 * np.outer(rng.standard_normal(n), rng.standard_normal(n_samples))

    def held_out(beta):
        """Twice the negative log likelihood of the left-out samples, at the best overall scale."""
        squares, log_dets = [], []
        for index, sample in enumerate(samples.T):
            others = np.delete(samples, index, axis=1)
            model = np.eye(n) + beta * others @ others.T
            squares.append(sample @ np.linalg.solve(model, sample))
            log_dets.append(np.linalg.slogdet(model)[1])
        return n * np.log(np.mean(squares)) + np.mean(log_dets)

    whitener, moment = shrink(samples), samples @ samples.T
    added = np.linalg.inv(whitener.T @ whitener) - np.eye(n)
    beta = np.trace(added) / np.trace(moment)
    np.testing.assert_allclose(added, beta * moment, atol=1e-8 * np.trace(added))
    tried = np.geomspace(1e-3, 1e2, 41) * n / np.trace(moment)
    assert held_out(beta) <= min(map(held_out, tried)) + 0.05


@pytest.mark.parametrize("n_removed", [0, 2])
def test_the_variances_reach_the_greatest_likelihood(n_removed):
    rng, n = np.random.default_rng(0), 24
    background = np.linalg.qr(rng.standard_normal((n, 12)))[0] * np.linspace(3, 1, 12)
    groups, octaves = np.arange(n) // 6, np.repeat([0, 1], [4, 8])
    layout = Layout(groups, 0 * groups, rng.standard_normal((n, n_removed)), is_known=False)
    basis = complement(layout.removed)

    def variances(values):
        return Variances(values[:4][groups], values[4:][octaves])

    true = np.array([0.5, 1.0, 2.0, 4.0, 6.0, 1.5])
    root = np.linalg.cholesky(variances(true).covariance(background))
    samples = basis @ basis.T @ root @ rng.standard_normal((n, 3000))
    moment = basis.T @ samples @ samples.T @ basis / samples.shape[1]

    def cost(each):
        model = np.diag(each.sensor) + background * each.brain @ background.T
        model = basis.T @ model @ basis
        return np.trace(np.linalg.solve(model, moment)) + np.linalg.slogdet(model)[1]

    steps = [variances(np.ones(6))]
    for _ in range(5):
        steps.append(fit_variances(samples, background, layout, steps[-1]))
    best = variances(np.exp(minimize(lambda x: cost(variances(np.exp(x))), np.log(true)).x))
    np.testing.assert_allclose(steps[-1].sensor, best.sensor, rtol=0.01)
    np.testing.assert_allclose(steps[-1].brain, best.brain, rtol=0.01)
    assert cost(steps[1]) - cost(best) < 0.01 * (cost(steps[0]) - cost(best))


@given(seed=seeds, n_removed=st.integers(0, 3))
def test_the_whitener_whitens_and_ignores_what_was_removed(seed, n_removed):
    rng = np.random.default_rng(seed)
    root, removed = rng.standard_normal((7, 20)), rng.standard_normal((7, n_removed))
    whitener = whitener_of(root @ root.T, complement(removed).T)
    np.testing.assert_allclose(
        whitener @ root @ root.T @ whitener.T, np.eye(7 - n_removed), atol=1e-9
    )
    np.testing.assert_allclose(whitener @ removed, 0, atol=1e-9)


@given(seed=seeds, n_columns=st.integers(1, 20), share=st.floats(0.3, 0.999))
def test_principal_fields_are_the_fewest_singular_vectors(seed, n_columns, share):
    gain = np.random.default_rng(seed).standard_normal((9, n_columns))
    fields, powers = principal_fields(gain, share)
    vectors, values, _ = np.linalg.svd(gain, full_matrices=False)
    count = len(powers)
    np.testing.assert_allclose(powers, values[:count] ** 2)
    np.testing.assert_allclose(np.abs(fields.T @ vectors[:, :count]), np.eye(count), atol=1e-6)
    assert powers[:-1].sum() < share * np.sum(gain**2) <= powers.sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(seed=seeds, rank=st.integers(2, 40), decades=st.floats(0, 4), unit=st.integers(-26, 6))
def test_numerical_rank(dtype, seed, rank, decades, unit):
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((40, rank)))[0]
    matrix = (basis * np.logspace(unit, unit - decades, rank) @ basis.T).astype(dtype)
    assert numerical_rank(descending_eigh(matrix.astype(float))[0]) == rank


@pytest.mark.parametrize(
    ("values", "rank"), [([], 0), ([0, 0], 0), ([1], 1), ([1, 0], 1), ([1e4, 1, 0.5], 3)]
)
def test_numerical_rank_at_the_edges(values, rank):
    assert numerical_rank(np.array(values, dtype=float)) == rank
