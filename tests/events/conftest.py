from importlib import import_module

import mne
import numpy as np
import pytest
from benchmarks.conftest import FOLDER

from mne_sbl.simulation import simulate_response, template_head

FOCI = [(-0.055, 0.02, 0.04), (0.05, -0.03, 0.07)]
SFREQ = 160


@pytest.fixture(scope="session")
def head():
    return template_head("eeg")


@pytest.fixture(scope="session")
def nearest(head):
    return lambda place: np.linalg.norm(head.forward["source_rr"] - place, axis=1).argmin()


@pytest.fixture(scope="session")
def planted(head, nearest):
    """A minute with 12 and 8 spikes of 400 nAm from two foci, and 10 marks with no spike.

    The spikes are up to two samples off their marks. Also give each mark's place, or NaN.
    """
    noise = simulate_response(
        head.forward, head.info, head.noise_cov, n_sources=0, nave=1, sfreq=SFREQ, tmax=60, seed=0
    ).evoked
    gain = mne.convert_forward_solution(head.forward, force_fixed=True)["sol"]["data"]
    rng, data, places = np.random.default_rng(0), noise.data.copy(), np.full((30, 3), np.nan)
    foci, samples = rng.permutation([0] * 12 + [1] * 8 + [-1] * 10), 300 * np.arange(1, 31)
    for number in np.flatnonzero(foci >= 0):
        lags = (np.arange(data.shape[1]) - samples[number] - rng.integers(-2, 3)) / SFREQ
        location = nearest(FOCI[foci[number]])
        data += 400e-9 * np.outer(gain[:, location], np.exp(-((lags / 0.02) ** 2)))
        places[number] = head.forward["source_rr"][location]
    raw = mne.io.RawArray(data, noise.info, first_samp=1000)
    raw.set_annotations(mne.Annotations(samples / SFREQ, 0, np.where(foci < 0, "blank", "spike")))
    return raw, foci, places


@pytest.fixture(scope="session")
def attention_heads(recordings):
    """The forward to fit the ``attention`` recording with, and another to plant sources with."""
    info = mne.io.read_info(recordings / "continuous/attention-raw.fif.gz")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        heads = import_module("real_heads")
    return heads.inverted_head("attention", info), heads.true_head("attention", info)
