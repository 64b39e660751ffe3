"""Studies of the ten "motor" people: their own responses, and sources planted in their noise."""

from functools import cache

import mne
import numpy as np
from mne.transforms import apply_trans, invert_transform
from real_cases import CUED, continuous_names, gain_of
from real_heads import inverted_head, true_head
from setups import VISIBLE_FRACTION, data_folder

#: Trials in each condition of a planted study.
N_TRIALS = 30
#: Metres: the standard deviation, along each axis, of a person's place around the site.
SCATTER = 0.008
#: The standard deviations of the log of a person's moment, and of their latency in seconds.
MOMENT_SPREAD, JITTER = 0.2, 0.01


def recording_file(name):
    return data_folder() / "continuous" / f"{name}-raw.fif.gz"


@cache
def recordings():
    """Return each person's recording, from 0.5 to 30 Hz."""
    paths = {name: recording_file(name) for name in continuous_names(["motor"])}
    raws = {name: mne.io.read_raw_fif(path, preload=True) for name, path in paths.items()}
    return {n: raw.filter(*CUED[:2]).set_eeg_reference(projection=True) for n, raw in raws.items()}


def heads():
    """Return the forward to fit with, and the other one that sources are planted through."""
    name, raw = next(iter(recordings().items()))
    return inverted_head(name, raw.info), true_head(name, raw.info)


def clean(epochs, share):
    """Drop this share of the trials: those in which a channel most exceeds its usual range."""
    ranges = np.ptp(epochs.get_data(), axis=-1)
    excess = np.max(ranges / np.median(ranges, axis=0), axis=1)
    return epochs[excess <= np.quantile(excess, 1 - share)]


def trials(name, kinds, tmin=CUED.tmin, tmax=CUED.tmax, baseline=(None, 0)):
    """Return a person's trials after these cues."""
    raw = recordings()[name]
    events, _ = mne.events_from_annotations(raw, dict.fromkeys(kinds, 1))
    return clean(mne.Epochs(raw, events, None, tmin, tmax, baseline, preload=True), 0.05)


@cache
def stretches(name):
    raw = recordings()[name]
    events = mne.make_fixed_length_events(raw, start=1, duration=0.83)
    return clean(mne.Epochs(raw, events, None, CUED.tmin, CUED.tmax, preload=True), 0.15)


def planted(seed, moments, share=1.0, counts=(N_TRIALS, N_TRIALS), n_people=10):
    """Return people's conditions "a" and "b", the site in the MRI's frame, and who has a source.

    The noise is stretches of their recordings, with random signs. Each person's dipole lies along
    their own place's normal, and peaks at these ``moments``, in A·m, in the two conditions.
    """
    rng, names, head = np.random.default_rng(seed), list(recordings()), heads()[1]
    strength = np.linalg.norm(head["sol"]["data"] - head["sol"]["data"].mean(axis=0), axis=0)
    visible = np.flatnonzero(strength > np.quantile(strength, 1 - VISIBLE_FRACTION))
    site, latency = head["source_rr"][rng.choice(visible)], rng.uniform(0.1, 0.35)
    width = rng.uniform(0.02, 0.05)
    prior = np.exp(-0.5 * np.sum((head["source_rr"] - site) ** 2, axis=1) / SCATTER**2)
    has_source = rng.permutation(n_people) < round(share * n_people)
    people = []
    for number in range(n_people):
        noise = stretches(names[number % len(names)])
        data = noise.get_data(item=rng.permutation(len(noise))[: sum(counts)])
        data *= rng.choice([-1, 1], (len(data), 1, 1))
        place = rng.choice(len(prior), p=prior / prior.sum())
        field = gain_of(head, noise.ch_names)[:, place] * rng.lognormal(0, MOMENT_SPREAD)
        course = np.exp(-0.5 * ((noise.times - rng.normal(latency, JITTER)) / width) ** 2)
        response = has_source[number] * np.outer(field - field.mean(), course)
        parts = zip("ab", np.split(data, [counts[0]]), moments, strict=True)
        people.append(
            {
                name: mne.EpochsArray(
                    x + m * response, noise.info, tmin=noise.tmin, baseline=(None, 0)
                )
                for name, x, m in parts
            }
        )
    to_mri = invert_transform(head["mri_head_t"])
    return people, apply_trans(to_mri, site), has_source
