"""A mask is never dropped in silence."""

import numpy as np
import pytest

from mne_sbl import fit_classifier, gamma_map, nonnegative_code
from mne_sbl.design import adaptive_sensing
from mne_sbl.estimators import MultiTaskSBLRegressor, RVMRegressor, SBLClassifier, SBLRegressor

X = np.random.default_rng(0).standard_normal((30, 5))
Y = X[:, 0] + 0.1 * np.random.default_rng(1).standard_normal(30)
LABELS = (Y > 0).astype(int)


def masked(array):
    array = np.ma.array(array, copy=True)
    array[2] = np.ma.masked
    return array


@pytest.mark.parametrize(
    "call",
    [
        lambda: gamma_map(masked(X), Y, 1.0),
        lambda: gamma_map(X, masked(Y), 1.0),
        lambda: gamma_map(list(masked(X)), Y, 1.0),
        lambda: gamma_map(X, Y, 1.0, gamma_init=masked(np.ones(5))),
        lambda: nonnegative_code(X, masked(Y), 1.0),
        lambda: fit_classifier(X, masked(LABELS)),
        lambda: adaptive_sensing(lambda row: np.ma.masked, 5, 8, noise_var=1.0),
        lambda: SBLRegressor().fit(X, masked(Y)),
        lambda: SBLRegressor().fit(X, Y).predict(masked(X)),
        lambda: RVMRegressor().fit(masked(X), Y),
        lambda: MultiTaskSBLRegressor().fit([X, X], [Y, masked(Y)]),
        lambda: SBLClassifier().fit(masked(X), LABELS),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match=r"has masked entries.*filled"):
        call()


def test_an_empty_mask_is_no_obstacle():
    result = gamma_map(np.ma.array(X), np.ma.masked_invalid(Y), 1.0)
    np.testing.assert_array_equal(result.mean, gamma_map(X, Y, 1.0).mean)
