"""Two states that differ by planted rhythms."""

from types import SimpleNamespace

import mne
import numpy as np
import pytest
from meeg.conftest import heads as heads
from planted import near

PLACES = (-0.05, 0.01, 0.08), (0.045, -0.02, 0.09)
SFREQ, TIMES = 100.0, np.arange(200) / 100 - 1


@pytest.fixture(scope="session")
def stage(heads):
    """``trials(sizes)`` gives background noise, plus a sinusoid of each size at each place."""
    head = heads("eeg")
    gain = mne.convert_forward_solution(head.forward, force_fixed=True)["sol"]["data"]
    locations = [near(head.forward, place) for place in PLACES]
    info = mne.create_info(head.forward.ch_names, SFREQ, "eeg")

    def trials(sizes=(0, 0), *, seed, frequencies=(10, 10), coherent=False, envelope=1.0):
        rng = np.random.default_rng(seed)
        background = gain[:, ::9] @ rng.standard_normal((30, len(gain.T[::9]), len(TIMES))) * 8e-9
        noise = background + 0.1 * background.std() * rng.standard_normal(background.shape)
        phases = rng.random((30, 1 if coherent else 2, 1)) + np.outer(frequencies, TIMES)
        courses = np.sin(2 * np.pi * phases) * np.array(sizes)[:, None] * 1e-9 * envelope
        data = noise * rng.lognormal(0, 0.2, (30, 1, 1)) + gain[:, locations] @ courses
        events = np.column_stack([np.arange(30) * 300 + seed, np.zeros(30), np.ones(30)])
        epochs = mne.EpochsArray(data, info, events.astype(int), tmin=-1)
        epochs.courses = courses
        return epochs

    positions = head.forward["source_rr"][locations]
    return SimpleNamespace(
        forward=head.forward, trials=trials, positions=positions, locations=locations
    )
