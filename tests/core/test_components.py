"""Components hold the covariances that they were given, or refuse them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mne_sbl import Components
from mne_sbl.core.components import as_components


def covariances(components):
    blocks = np.split(components.factor.toarray(), components.offsets[1:-1], axis=1)
    return np.array([block @ block.T for block in blocks])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_covariances_are_factored_at_their_rank_and_support(convert):
    factor = np.zeros((7, 2))
    factor[[1, 3, 4]] = 1e-9 * np.random.default_rng(0).standard_normal((3, 2))
    given = [factor @ factor.T, np.diag([0, 2, 0, 0, 0, 3, 4.0]), np.zeros((7, 7))]
    components = Components.from_covariances([convert(matrix) for matrix in given])
    assert_array_equal(components.sizes, [2, 3, 1])
    assert_allclose(covariances(components), given, rtol=1e-10, atol=0)


def test_joined_components_keep_their_order():
    joined = Components.groups(4, 2) + Components.from_factors([[1.0, 0, 2, 0], np.eye(4)[:, 1:]])
    pattern = np.outer([1, 0, 2, 0], [1, 0, 2, 0])
    expected = [np.diag([1, 1, 0, 0]), np.diag([0, 0, 1, 1]), pattern, np.diag([0, 1, 1, 1])]
    assert len(joined) == 4
    assert_array_equal(covariances(joined), expected)


def test_a_square_matrix_is_a_covariance_and_any_other_a_factor():
    factor = np.random.default_rng(0).standard_normal((4, 2))
    square = factor @ factor.T
    items = [square, sparse.csr_array(factor), sparse.identity(4), Components.groups(4, 4), factor]
    expected = [square, square, np.eye(4), np.eye(4), square]
    np.testing.assert_allclose(covariances(as_components(items, 4)), expected, atol=1e-12)
    with pytest.raises(ValueError, match="Component 1 is not symmetric"):
        as_components([square, np.tri(4)], 4)
    with pytest.raises(ValueError, match="for 2 columns, but the gain has 4"):
        as_components([factor.T], 4)


def test_a_list_is_read_only_where_it_has_one_meaning():
    assert_array_equal(as_components([[0, 2], range(4)], 4).sizes, [2, 4])
    assert len(as_components([Components.groups(4), Components.groups(4, 2)], 4)) == 6
    for unclear in (
        np.eye(4),
        [np.eye(4), [0, 1]],
        [[0, 1, 1, 0]],
        [np.ones(4)],
        [0, 1],
        [],
        "dipoles",
    ):
        with pytest.raises(TypeError, match="from_indices"):
            as_components(unclear, 4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Components.from_covariances([np.ones((3, 2))]), "not square"),
        (lambda: Components.from_covariances([[[1, 1], [0, 1]]]), "not symmetric"),
        (lambda: Components.from_covariances([[[1, 2], [2, 1]]]), "semi-definite"),
        (lambda: Components.from_covariances([-np.eye(2)]), "semi-definite"),
        (lambda: Components.from_covariances([[[0, 1], [1, 0]]]), "semi-definite"),
        (
            lambda: Components.from_covariances(
                [sparse.diags([1.0] * 3, [-1, 0, 1], (10**5,) * 2)]
            ),
            "above the limit",
        ),
        (
            lambda: Components.from_factors([np.ones(3), np.ones(4)]),
            "one row for each of its columns",
        ),
        (lambda: Components.from_factors([[np.nan]]), "NaN"),
        (lambda: Components.from_factors([]), "non-empty"),
        (lambda: Components.from_indices(3, [[3]]), "outside"),
        (lambda: Components.from_indices(3, [[1, 1]]), "twice"),
        (lambda: Components.from_indices(3, [[True, False, True]]), "flatnonzero"),
        (lambda: Components.from_stacked(np.eye(3), [1, 1]), "add up to 2"),
        (lambda: Components.groups(3) + Components.groups(4), "same gain"),
    ],
)
def test_bad_components_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
