"""Simulate a response that no few dipoles explain."""

import numpy as np

from mne_sbl.simulation import simulate_response

#: In head coordinates: where the dipole is, in the right hemisphere.
DIPOLE = (0.05, 0.02, 0.08)


def widespread(head, *, dipole=0.0, seed=0, **options):
    """Activate most of the left half after time zero, and earlier a dipole of this moment."""
    places, rng = head.forward["source_rr"], np.random.default_rng(seed)
    left = np.flatnonzero(places[:, 0] < -0.01)
    many = rng.choice(left, min(len(left), 80), replace=False)
    latencies = np.append(rng.uniform(0.15, 0.3, len(many)), 0.07)[:, None]
    frequencies = np.append(rng.uniform(5, 25, len(many)), 0)[:, None]
    widths = np.append(np.full(len(many), 0.05), 0.015)[:, None]
    count = len(many) + bool(dipole)

    def waveforms(times):
        lag = times - latencies
        return (np.cos(2 * np.pi * frequencies * lag) * np.exp(-0.5 * (lag / widths) ** 2))[:count]

    return simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=np.append(many, np.linalg.norm(places - DIPOLE, axis=1).argmin())[:count],
        amplitudes=np.append(np.full(len(many), 8e-9), dipole)[:count],
        waveforms=waveforms,
        **{"nave": 100, "sfreq": 100, "seed": seed} | options,
    )
