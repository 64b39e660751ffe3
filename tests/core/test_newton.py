"""The parts of a Newton step, against finite differences and SciPy."""

import numpy as np
import pytest
from dense_reference import Dense, group_covariances, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from mne_sbl.core.gamma_map import pose
from mne_sbl.core.solvers.quadratic import bounded_step, make_convex
from mne_sbl.core.solvers.working_set import GramPoint, RootPoint, WidePoint, WorkingSet


@pytest.mark.parametrize("form", [GramPoint, RootPoint, WidePoint])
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

        return np.tril([(at(-step) - at(step)) / 2e-6 for step in 1e-6 * np.eye(len(gamma))])

    assert_allclose(2 * point.fit_curvature(), derivative("power"), rtol=1e-5, atol=1e-7)
    assert_allclose(point.log_det_curvature(), derivative("sensitivity"), rtol=1e-5, atol=1e-7)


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
