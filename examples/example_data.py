"""The data of the numbered examples: MNE's sample recording if it is here, or else a simulation."""

import sys
from pathlib import Path

import mne

from mne_sbl.simulation import simulate_response, template_head

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # data_fetch is not installed

import data_fetch

mne.set_log_level("warning")


def load():
    """Return the evoked response, forward model, noise covariance, subjects_dir and the truth.

    The truth is None for the real recording.
    """
    if data_fetch.find("sample"):
        print("Data: the left auditory response of MNE's sample recording.\n")
        sample = data_fetch.load_sample()
        return sample.evoked, sample.forward, sample.noise_cov, sample.subjects_dir, None
    print("Data: SIMULATED. For a real recording, run `python -m data_fetch sample` first.\n")
    head = template_head("eeg")
    truth = simulate_response(head.forward, head.info, head.noise_cov, nave=100, seed=0)
    return truth.evoked, head.forward, truth.noise_cov, head.subjects_dir, truth
