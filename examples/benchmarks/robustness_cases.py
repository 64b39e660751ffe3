"""Hard inputs, each with a clean twin made from the same trials.

Five dipoles of 20-50 nAm lie on the template head's own grid, so what separates an input from its
twin is the hardship alone. Unless a row says otherwise there are 64 electrodes and 50 trials at
250 Hz, from -200 to 400 ms and low-passed at 40 Hz.
"""

from dataclasses import dataclass
from functools import cache, partial

import mne
import numpy as np

from mne_sbl.simulation import simulate_response, template_head
from mne_sbl.simulation.arrays import SFREQ, retimed
from mne_sbl.simulation.sensor_noise import Noise

N_SOURCES = 5
#: Seconds, and Hz.
TMIN, TMAX, LOWPASS = -0.2, 0.4, 40.0
#: Samples in the long epochs. All are cut from the same trials.
LENGTHS = (1000, 4096, 4097)
#: Trials that are dealt out to the conditions: two each when there are 200.
DEALT_TRIALS = 400
#: V/√Hz of an amplifier's white noise, and V of 50 Hz mains in a typical electrode.
AMPLIFIER_NOISE, MAINS = 0.15e-6, 10e-6
#: Tesla in a typical OPM, from each of the room's three uniform fields and five gradients.
ROOM_FIELD = 3e-12
#: How many huge components there are, and their amplitude over the rest of the noise.
N_HUGE, HUGE = 3, 100


@dataclass(frozen=True)
class Pair:
    """Two versions of a case, each Epochs or a list of them, and the truth."""

    hard: mne.BaseEpochs | list[mne.BaseEpochs]
    clean: mne.BaseEpochs
    forward: mne.Forward
    positions: np.ndarray  # (n_sources, 3), m
    masses: np.ndarray  # (n_sources,) the norm over time of each one's moment

    @property
    def points(self):
        return self.positions


def unfiltered(seed, sfreq):
    """Add white noise up to the Nyquist frequency, and mains. The twin is filtered at 40 Hz."""
    rng, truth, pair = _start(seed, sfreq=sfreq)
    epochs = truth.to_epochs()
    n_trials, n_channels, _ = shape = epochs.get_data(copy=False).shape
    noise = rng.normal(0, AMPLIFIER_NOISE * np.sqrt(sfreq / 2), shape)
    phases = 2 * np.pi * (50 * epochs.times + rng.random((n_trials, 1, 1)))
    noise += rng.normal(0, MAINS, (n_channels, 1)) * np.sin(phases)
    hard = _with_added(epochs, noise, retimed(epochs.info, sfreq))
    return pair(hard, hard.copy().filter(None, LOWPASS).apply_baseline((None, 0)))


def long_epochs(seed, n_times):
    """Follow the response with seconds of noise. The twin is cropped to the usual epoch."""
    _, truth, pair = _start(seed, tmax=TMIN + (max(LENGTHS) - 1) / SFREQ)
    hard = truth.to_epochs().crop(tmax=truth.evoked.times[n_times - 1])
    return pair(hard, hard.copy().crop(tmax=TMAX))


def conditions(seed, count, own_sources=False):
    """Deal the trials out to conditions. The twin pools them in one average.

    With ``own_sources`` each condition holds just one of the five sources, taken in turn.
    """
    _, truth, pair = _start(seed, nave=DEALT_TRIALS)
    pooled = truth.to_epochs()
    dealt = np.arange(DEALT_TRIALS) % count
    if own_sources:
        fields = truth.signal @ np.linalg.pinv(truth.time_courses)
        own = fields.T[:, :, None] * truth.time_courses[:, None]
        pooled = _with_added(pooled, (own - truth.signal)[dealt % N_SOURCES])
    data = pooled.get_data(copy=False)
    hard = [_epochs(data[dealt == index], pooled.info) for index in range(count)]
    return pair(hard, pooled)


def room_interference(seed):
    """Add the drifting fields of distant sources to 128 OPMs. The twin has none."""
    rng, truth, pair = _start(seed, sensors="opm")
    clean = truth.to_epochs()
    # These projectors hold the patterns of the uniform fields and of the gradients.
    projectors = mne.preprocessing.compute_proj_hfc(clean.info, order=2)
    fields = np.array([projector["data"]["data"][0] for projector in projectors]).T
    fields *= ROOM_FIELD / np.sqrt(np.mean(fields**2, axis=0))
    steps = Noise(np.eye(len(projectors)), SFREQ, LOWPASS).draw(len(clean), len(clean.times), rng)
    drifts = steps.cumsum(axis=-1)
    return pair(_with_added(clean, fields @ drifts / drifts.std()), clean)


def huge_components(seed):
    """Add a few random patterns that dwarf the rest of the noise. The twin has none."""
    rng, truth, pair = _start(seed)
    clean = truth.to_epochs()
    usual = np.sqrt(np.diag(truth.noise_cov.data).mean())
    patterns = rng.normal(0, HUGE * usual, (len(clean.ch_names), N_HUGE))
    noise = Noise(patterns, SFREQ, LOWPASS).draw(len(clean), len(clean.times), rng)
    return pair(_with_added(clean, noise), clean)


#: Each kind's rows, as {title: function of the seed}. The sizes of the first four kinds lie on both
#: sides of 4,096 samples, summed over conditions, so that a cliff in size would show.
KINDS = {
    "unfiltered": {
        f"Unfiltered, {rate} kHz": partial(unfiltered, sfreq=1e3 * rate) for rate in (1, 8)
    },
    "long": {f"Epochs of {n / SFREQ:.5g} s": partial(long_epochs, n_times=n) for n in LENGTHS},
    "conditions": {f"{n} conditions": partial(conditions, count=n) for n in (5, 27, 28, 200)},
    "own-sources": {
        f"{n} conditions, one source in each": partial(conditions, count=n, own_sources=True)
        for n in (5, 25, 30, 200)
    },
    "room": {"Room interference in OPMs": room_interference},
    "huge": {"Three huge components": huge_components},
}


@cache
def _head(sensors):
    return template_head(sensors)


def _start(seed, sensors="eeg", tmax=TMAX, **options):
    """Return a generator, a simulation, and a function that makes its Pair from two inputs."""
    rng, head = np.random.default_rng(seed), _head(sensors)
    options |= {"n_sources": N_SOURCES, "tmin": TMIN, "tmax": tmax, "lowpass": LOWPASS}
    truth = simulate_response(head.forward, head.info, head.noise_cov, seed=rng, **options)
    masses = np.linalg.norm(truth.time_courses, axis=1)
    return rng, truth, partial(Pair, forward=head.forward, positions=truth.positions, masses=masses)


def _with_added(epochs, values, info=None):
    if "eeg" in epochs:  # The average reference is marked as applied, so MNE would not apply it.
        values = values - values.mean(axis=1, keepdims=True)
    return _epochs(epochs.get_data(copy=False) + values, info or epochs.info)


def _epochs(data, info):
    return mne.EpochsArray(data, info, tmin=TMIN, baseline=(None, 0))
