"""The path from SBL to the Lasso limit."""

import numpy as np
import pytest
from dense_reference import Dense, group_covariances, problem
from numpy.testing import assert_allclose, assert_array_equal

from mne_sbl import LassoLimit, gamma_map
from mne_sbl.core.homotopy import array_path


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("noise_var", [0.0, 0.09])
def test_the_ends_are_sbl_and_the_lasso(size, noise_var):
    gain, data = problem(noise=np.sqrt(noise_var))
    path = array_path(gain, data, noise_var, group_size=size, fraction=0.2)
    lasso = gamma_map(gain, data, noise_var, group_size=size, hyperprior=LassoLimit(0.2))
    assert_array_equal(path.results[0].mean, gamma_map(gain, data, noise_var, group_size=size).mean)
    assert_allclose(path.results[-1].mean, lasso.mean, atol=1e-3)
    assert_allclose(path.results[-1].cost, lasso.cost)
    assert all(result.converged for result in path.results)


def test_the_interior_approaches_each_end():
    gain, data = problem()
    path = array_path(gain, data, 0.09, n_points=1000)
    means, cost = [result.mean for result in path.results], path.table["cost"]
    apart = np.linalg.norm(means[0] - means[-1])
    for end, neighbour in [(0, 1), (-1, -2)]:
        assert np.linalg.norm(means[end] - means[neighbour]) < 0.03 * apart
        assert abs(cost[end] - cost[neighbour]) < 0.01 * np.ptp(cost)


def test_the_table_describes_each_stationary_point():
    gain, data = problem()
    path = array_path(gain, data, 0.09, n_points=6)
    for i, result in enumerate(path.results[:-1]):
        row = {name: column[i] for name, column in path.table.items()}
        dense = Dense(gain, data, row["noise_var"], group_covariances(36), result.gamma)
        assert dense.violation(row["alpha"]) <= 1e-2
        assert_allclose(result.mean, dense.mean, atol=1e-9)


@pytest.mark.parametrize("n_points", [1, 10**9, 2.5])
def test_a_bad_number_of_points_is_refused(n_points):
    with pytest.raises(ValueError, match="n_points"):
        array_path(*problem(), n_points=n_points)
