from functools import cache
from types import SimpleNamespace

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.simulation import simulate_response, template_head


@cache
def _planted(kind="surface", place=(-48.0, -36.0, 36.0)):
    head = template_head("eeg", kind=kind)
    to_mni = mne.transforms.invert_transform(head.forward["mri_head_t"])
    mni = 1e3 * mne.transforms.apply_trans(to_mni, head.forward["source_rr"])
    location = np.linalg.norm(mni - place, axis=1).argmin()
    truth = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=[location],
        amplitudes=60e-9,
        nave=300,
        seed=0,
    )
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    assert fit.sources[0].vertices.tolist() == [location]
    return SimpleNamespace(head=head, truth=truth, fit=fit, mni=mni[location], location=location)


@pytest.fixture(scope="session")
def planted():
    """Plant one source near an MNI place (by default left parietal), and fit it."""
    return _planted


@pytest.fixture(scope="session")
def empty():
    head = _planted().head
    noise = simulate_response(head.forward, head.info, head.noise_cov, n_sources=0, seed=0)
    noise.evoked.data[:] = 0
    return fit_inverse(noise.evoked, head.forward, noise.noise_cov)


@pytest.fixture(autouse=True)
def _close_figures(monkeypatch):
    monkeypatch.delenv("SUBJECTS_DIR", raising=False)
    yield
    plt.close("all")
