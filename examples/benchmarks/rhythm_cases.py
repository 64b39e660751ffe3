"""Cases for the rhythms' benchmark: recorded contrasts, null ones, and rhythms planted in noise."""

from types import SimpleNamespace

import mne
import numpy as np
from real_cases import SEPARATION, continuous_names, filtered, gain_of, random_events
from real_heads import inverted_head, kind_of, true_head
from setups import VISIBLE_FRACTION

BANDS = {"theta": (4, 8), "alpha": (8, 13), "beta": (13, 30)}
#: A·m. A planted rhythm's rms is log-uniform between these, and log-normal from trial to trial.
AMPLITUDE, TRIAL_VARIATION = (10e-9, 40e-9), 0.3


def recording(name):
    """Return a recording as it was saved, and its forward."""
    raw = filtered(name, None, None)
    return raw, inverted_head(name, raw.info)


def cued(name, tmin=0.5, tmax=3.5):
    raw, forward = recording(name)
    events, codes = mne.events_from_annotations(raw)
    return mne.Epochs(raw, events, codes, tmin, tmax, None, "eeg", preload=True), forward


def sham(seed, tmin, tmax, kinds=("attention", "eyes", "motor", "rest")):
    """Return a recording's name, trials at random times in it, its forward, and a generator."""
    rng = np.random.default_rng(seed)
    name = rng.choice(continuous_names((kinds[seed % len(kinds)],)))
    raw, forward = recording(name)
    events = random_events(raw, tmax - tmin, rng)
    epochs = mne.Epochs(raw, events, None, tmin, tmax, None, "eeg", preload=True)
    return name, epochs, forward, rng


def halves(epochs, rng):
    order = rng.permutation(len(epochs))
    return epochs[np.sort(order[::2])], epochs[np.sort(order[1::2])]


def planted(seed, coherent):
    """Add one to three rhythms to half of some sham trials, through another head.

    With ``coherent`` there are two or three, and the first two share one time course.
    """
    name, epochs, forward, rng = sham(seed + 3_000_000, 0, 1.5, ("attention", "motor", "motor"))
    data, reference = halves(epochs, rng)
    band = list(BANDS.values())[rng.integers(len(BANDS))]
    head = true_head(name, recording(name)[0].info)
    gain, grid = gain_of(head, epochs.ch_names), head["source_rr"]
    gain = gain - gain.mean(axis=0)
    seen = np.linalg.norm(gain, axis=0)
    visible, centres = np.flatnonzero(seen > np.quantile(seen, 1 - VISIBLE_FRACTION)), []
    count = rng.integers(1 + coherent, 4)
    while len(centres) < count:
        drawn = rng.choice(visible)
        if (np.linalg.norm(grid[centres] - grid[drawn], axis=1) > SEPARATION).all():
            centres.append(drawn)
    shape = count, len(data), len(data.times)
    courses = mne.filter.filter_data(
        rng.standard_normal((count, shape[1] * shape[2])), data.info["sfreq"], *band
    ).reshape(shape)
    courses[1:2] = courses[0] if coherent else courses[1:2]
    sizes = AMPLITUDE[0] * (AMPLITUDE[1] / AMPLITUDE[0]) ** rng.random((count, 1, 1))
    courses *= sizes / courses.std() * rng.lognormal(0, TRIAL_VARIATION, (1, shape[1], 1))
    field = np.einsum("cs,set->ect", gain[:, centres], courses)
    data.apply_function(lambda values: values + field, channel_wise=False)
    return SimpleNamespace(
        kind=kind_of(name),
        data=data,
        reference=reference,
        forward=forward,
        band=band,
        positions=grid[centres],
        courses=courses,
    )
