import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.simulation import simulate_response, template_head


@pytest.fixture(scope="session")
def head():
    return template_head("eeg", spacing="ico3")


@pytest.fixture(scope="session")
def simulation(head):
    return simulate_response(head.forward, head.info, head.noise_cov, nave=40, sfreq=200, seed=3)


@pytest.fixture(scope="session")
def fit(head, simulation):
    fit = fit_inverse(simulation.evoked, head.forward, simulation.noise_cov)
    assert fit.sources
    return fit


@pytest.fixture(scope="session")
def assert_same():
    """Compare to rounding error, at any physical scale."""

    def compare(actual, desired, tolerance=1e-9):
        assert np.abs(desired).max() > 0
        np.testing.assert_allclose(actual, desired, rtol=0, atol=tolerance * np.abs(desired).max())

    return compare
