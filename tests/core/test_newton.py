"""The parts of a Newton step, against finite differences and SciPy."""

import numpy as np
import pytest
from dense_reference import Dense, group_covariances, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from mne_sbl.classification.reweighting import LogisticPoint
from mne_sbl.core.gamma_map import pose
from mne_sbl.core.solvers.newton import bounded_step, make_convex
from mne_sbl.core.solvers.working_set import GramPoint, WidePoint, WorkingPoint, WorkingSet


@pytest.mark.parametrize("form", [GramPoint, WorkingPoint, WidePoint])
@pytest.mark.parametrize("size", [1, 3, 6])
@pytest.mark.parametrize("n_rows", [8, 20])
def test_curvatures_are_the_derivatives_of_the_dense_gradient(form, size, n_rows):
    gain, data = problem(n_rows=n_rows, n_columns=12)
    covariances = group_covariances(12, size)
    gamma = np.linspace(0, 1, len(covariances))
    posed = pose(gain, data, 2.0, group_size=size)[0]
    point = form(WorkingSet(posed, np.arange(len(gamma))), gamma)

    def derivative(name):
        def at(change):
            return getattr(Dense(gain, data, 2.0, covariances, gamma + change), name)

        return np.array([(at(-step) - at(step)) / 2e-6 for step in 1e-6 * np.eye(len(gamma))])

    assert_allclose(2 * point.fit_curvature(), derivative("power"), rtol=1e-5, atol=1e-7)
    assert_allclose(point.log_det_curvature(), derivative("sensitivity"), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_classifier_gives_the_derivatives_of_its_cost(n_classes):
    features = np.random.default_rng(0).standard_normal((40, 3))
    targets = np.eye(n_classes)[:, features[:, :n_classes].argmax(axis=1)]
    logits = np.arange(1 if n_classes == 2 else n_classes)
    sets = [WorkingSet(pose(features, targets[0], 4.0)[0], np.arange(3)) for _ in logits]
    rows = np.vstack([*(features.T for _ in logits), np.ones((len(logits), 40))])
    owners, gamma = np.append(logits.repeat(3), logits), np.linspace(0.2, 2, 3 * len(logits))
    point = LogisticPoint(sets, rows, owners, targets, gamma, np.zeros(len(rows)), tol=1e-10)
    pairs = [(point.at(gamma - h), point.at(gamma + h)) for h in 1e-5 * np.eye(len(gamma))]

    def fall(value):
        return [(value(low) - value(high)) / 2e-5 for low, high in pairs]

    assert_allclose(point.overlap(point), fall(lambda p: p.fit), rtol=1e-5, atol=1e-7)
    assert_allclose(2 * point.fit_curvature(), fall(lambda p: p.overlap(p)), rtol=1e-4, atol=1e-6)
    assert_allclose(point.log_det_curvature(), fall(lambda p: p.sensitivity()), atol=1e-6)


@given(st.integers(0, 10_000))
def test_bounded_step_agrees_with_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.standard_normal((30, 10)), 5 * rng.standard_normal(30)
    point = np.maximum(rng.standard_normal(10), 0)
    step = bounded_step(np.tril(matrix.T @ matrix), -matrix.T @ target, point)
    assert_allclose(step, lsq_linear(matrix, target, (-point, np.inf), "bvls").x, atol=1e-8)


@given(st.integers(0, 10_000))
def test_make_convex_only_adds_curvature(seed):
    noise = 0.15 * np.random.default_rng(seed).standard_normal((20, 20))
    lower = np.tril(np.eye(20) + noise + noise.T)
    convex = make_convex(lower.copy(order="F"))
    assert np.linalg.eigvalsh(convex).min() > 0
    assert np.linalg.eigvalsh(convex - lower).min() > -1e-12
