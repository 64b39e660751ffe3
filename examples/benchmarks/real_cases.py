"""The real benchmark's cases: recorded noise, sources planted in it, and recorded responses.

A seed fixes a case. It takes the data sets in turn, so that each supplies as many cases as any
other however many people it has, and draws the person, the band, the window and the trials.
``people`` holds beginnings of recordings' names, such as ``("motor-02", "rest")``.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import mne
import numpy as np
from real_heads import inverted_head, kind_of, true_head
from setups import VISIBLE_FRACTION, data_folder


class Analysis(NamedTuple):
    """A pass band in Hz and an epoch in seconds."""

    highpass: float
    lowpass: float | None
    tmin: float
    tmax: float


BANDS = {
    "broad": [
        Analysis(0.1, 40, -0.2, 0.6),
        Analysis(1, 30, -0.1, 0.4),
        Analysis(0.5, None, -0.2, 0.5),
        Analysis(0.5, 30, -0.5, 1.0),
    ],
    "narrow": [Analysis(*band, -0.2, 0.5) for band in ((8, 12), (4, 8), (13, 30))],
}
CUED = Analysis(0.5, 30, -0.2, 0.6)
EVERYONE = ("",)
#: Trials cut for a case, if the recording is long enough, before the worst are rejected.
TRIAL_COUNTS = (40, 70, 120)
#: A·m. A planted dipole's moment is log-uniform between these,
AMPLITUDE = (20e-9, 80e-9)
#: and varies from trial to trial by this share.
TRIAL_VARIATION = 0.3
#: Metres between planted dipoles, at least.
SEPARATION = 0.03
#: Metres: the standard deviation of a broad source, which ends at 5% of its peak.
BROAD_WIDTH = 0.015
#: Hz: how the "rest" recordings were filtered by their authors, who also cleaned them with ICA.
REST_BAND = (0.5, 45)


@dataclass(frozen=True)
class Trials:
    """Trials from the named recording, and the forward to fit them with."""

    name: str
    epochs: mne.BaseEpochs
    forward: mne.Forward


@dataclass(frozen=True)
class Planted(Trials):
    """Trials with known sources. Places are in metres, in the misplaced head."""

    positions: np.ndarray  # (n_sources, 3) centres
    points: np.ndarray  # (n_points, 3) every active vertex
    masses: np.ndarray  # (n_points,) their relative sizes


def continuous_names(people=EVERYONE):
    return [name for name in _names("continuous", "-raw.fif.gz") if name.startswith(tuple(people))]


def averages(kind):
    """Yield (name, evoked, forward) for each average of a data set, "nerve" or "seizure"."""
    for name in _names("averages", "-ave.fif.gz"):
        if kind_of(name) == kind:
            for evoked in mne.read_evokeds(data_folder() / "averages" / f"{name}-ave.fif.gz"):
                yield name, evoked, inverted_head(name, evoked.info)


def cued_trials(name):
    """Return the responses to the visual cues of "attention" or of a "motor" recording."""
    raw = filtered(name, CUED.highpass, CUED.lowpass)
    events, _ = mne.events_from_annotations(raw, dict.fromkeys(("square", "left", "right"), 1))
    epochs = mne.Epochs(raw, events, tmin=CUED.tmin, tmax=CUED.tmax, preload=True)
    return Trials(name, _reject(epochs, 0.05), inverted_head(name, raw.info))


def null_trials(seed, bands="broad", people=EVERYONE):
    """Return trials whose average is noise alone: their onsets and their signs are random."""
    rng = np.random.default_rng(seed)
    names = continuous_names(people)
    kinds = sorted(set(map(kind_of, names)))
    name = str(rng.choice([name for name in names if kind_of(name) == kinds[seed % len(kinds)]]))
    analysis = BANDS[bands][rng.integers(len(BANDS[bands]))]
    raw = filtered(name, analysis.highpass, analysis.lowpass)
    events = random_events(raw, analysis.tmax - analysis.tmin, rng)
    epochs = mne.Epochs(raw, events, tmin=analysis.tmin, tmax=analysis.tmax, preload=True)
    epochs.pick(rng.choice(["meg", "data"]) if name == "meg" else "eeg", exclude="bads")
    epochs = _reject(epochs, 0.15)
    signs = rng.choice([-1, 1], len(epochs))
    epochs.apply_function(lambda data: signs[:, None, None] * data, channel_wise=False)
    return Trials(name, epochs, inverted_head(name, raw.info))


def planted_dipoles(seed, people=EVERYONE):
    """Return null trials plus one to three dipoles."""
    stage = _Stage(seed + 1_000_000, people)
    centres = stage.draw_centres(stage.rng.integers(1, 4))
    moments, positions = stage.draw_moments(len(centres)), stage.grid[centres]
    epochs = stage.record(stage.gain[:, centres], moments)
    masses = np.linalg.norm(moments, axis=1)
    return Planted(stage.null.name, epochs, stage.null.forward, positions, positions, masses)


def planted_broad(seed, people=EVERYONE):
    """Return null trials plus a Gaussian stretch of cortex, as visible as two median dipoles."""
    stage = _Stage(seed + 2_000_000, people)
    centre = stage.grid[stage.draw_centres(1)]
    profile = _bump(np.linalg.norm(stage.grid - centre, axis=1), 0, BROAD_WIDTH)
    inside = profile > 0.05
    field = stage.gain[:, inside] @ profile[inside, None]
    field *= 2 * np.median(stage.visibility(stage.gain)) / stage.visibility(field)
    epochs = stage.record(field, stage.draw_moments(1))
    truth = centre, stage.grid[inside], profile[inside]
    return Planted(stage.null.name, epochs, stage.null.forward, *truth)


class _Stage:
    """A seed's null trials and the true head, ready for sources to be planted."""

    def __init__(self, seed, people):
        self.null = null_trials(seed, people=people)
        self.rng = np.random.default_rng([seed, 1])
        name, epochs = self.null.name, self.null.epochs
        self.noise, self.is_rest = epochs.get_data(), kind_of(name) == "rest"
        head = true_head(name, mne.io.read_info(_raw_file(name)))
        self.grid = head["source_rr"]
        self.gain = gain_of(head, epochs.ch_names)
        if self.is_rest:  # What ICA took out of the noise, it would have taken out of a response.
            variances, axes = np.linalg.eigh(np.cov(np.hstack(self.noise)))
            kept = axes[:, variances >= 1e-3 * np.median(variances)]
            self.gain = kept @ (kept.T @ self.gain)

    def visibility(self, fields):
        """Return each field's norm, in units of each channel's noise."""
        return np.linalg.norm(fields / self.noise.std(axis=(0, 2))[:, None], axis=0)

    def draw_centres(self, count):
        visibility = self.visibility(self.gain)
        candidates = np.flatnonzero(visibility > np.quantile(visibility, 1 - VISIBLE_FRACTION))
        centres = []
        while len(centres) < count:
            drawn = self.rng.choice(candidates)
            if (np.linalg.norm(self.grid[centres] - self.grid[drawn], axis=1) > SEPARATION).all():
                centres.append(drawn)
        return centres

    def draw_moments(self, count):
        """Return time courses in A·m, filtered like the noise: no band holds signal alone."""
        times, info = self.null.epochs.times, self.null.epochs.info
        least, most = AMPLITUDE
        moments = []
        for _ in range(count):
            shape = WAVEFORMS[self.rng.integers(len(WAVEFORMS))]
            course = shape(times, min(times[-1], 0.6), self.rng) * (times >= 0)
            moments.append(course * least * (most / least) ** self.rng.random())
        sfreq = info["sfreq"]
        margin = round(40 * sfreq)  # longer than the filter of a 0.1 Hz high-pass
        moments = np.pad(moments, [(0, 0), (margin, margin)])
        lowpass = info["lowpass"] if info["lowpass"] < 0.49 * sfreq else None
        moments = mne.filter.filter_data(moments, sfreq, info["highpass"], lowpass)
        if self.is_rest:
            moments = mne.filter.filter_data(moments, sfreq, *REST_BAND)
        return moments[:, margin:-margin]

    def record(self, fields, moments):
        """Return the trials with these sources added, projected and baseline-corrected anew."""
        sizes = self.rng.normal(1, TRIAL_VARIATION, (len(self.noise), len(moments), 1))
        info = self.null.epochs.info.copy()
        for projector in info["projs"]:
            projector["active"] = False
        data = self.noise + fields @ (sizes * moments)
        return mne.EpochsArray(data, info, tmin=self.null.epochs.tmin, baseline=(None, 0))


def gain_of(forward, names):
    return forward["sol"]["data"][mne.pick_channels(forward.ch_names, names, ordered=True)]


def _peaks(times, end, rng):
    """Four alternating deflections, as in a sensory response, up to 20% early or late."""
    latencies, widths = np.array([[0.055, 0.1, 0.18, 0.3], [0.01, 0.018, 0.03, 0.05]])
    return _bump(times[:, None] / rng.uniform(0.8, 1.2), latencies, widths) @ [0.4, -1, 0.7, -0.3]


def _plateau(times, end, rng):
    """A sustained response that rises quickly and falls slowly."""
    start = end * rng.uniform(0.15, 0.35)
    stop = start + end * rng.uniform(0.25, 0.55)
    return 1 / ((1 + np.exp((start - times) / 0.015)) * (1 + np.exp((times - stop) / 0.04)))


def _spike(times, end, rng):
    """A sharp wave, and a slow wave of the other sign after it."""
    elapsed = np.maximum(times - end * rng.uniform(0.1, 0.45), 0) / rng.uniform(0.01, 0.03)
    sharp, slow = (lag**2 * np.exp(-lag) for lag in (elapsed, elapsed / 3))
    return (sharp - slow / 4) / 0.49


def _oscillation(times, end, rng):
    """A steady-state response that builds up."""
    envelope = -np.expm1(-np.maximum(times, 0) / 0.08) * (times < end)
    return envelope * np.sin(2 * np.pi * rng.uniform(6, 20) * times) / 2


#: Each takes the times, the time by which to end and a generator, and peaks at about 1 or less.
WAVEFORMS = (_peaks, _plateau, _spike, _oscillation)


def _bump(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def _names(folder, ending):
    paths = (data_folder() / folder).glob(f"*{ending}")
    return sorted(path.name.removesuffix(ending) for path in paths)


def _raw_file(name):
    return data_folder() / "continuous" / f"{name}-raw.fif.gz"


@lru_cache(maxsize=8)
def filtered(name, highpass, lowpass):
    raw = mne.io.read_raw_fif(_raw_file(name), preload=True).filter(highpass, lowpass)
    return raw.set_eeg_reference(projection=True)


def random_events(raw, duration, rng):
    """Draw onsets from a randomly placed comb, so that no two trials overlap."""
    gap = int(duration * raw.info["sfreq"]) + 2
    comb = np.arange(gap + rng.integers(gap), raw.n_times - 2 * gap, gap)
    shuffled = rng.permutation(raw.first_samp + comb)
    return np.array([[onset, 0, 1] for onset in sorted(shuffled[: rng.choice(TRIAL_COUNTS)])])


def _reject(epochs, share):
    """Drop this share of the trials: those in which a channel most exceeds its usual range."""
    ranges = np.ptp(epochs.get_data(), axis=-1)
    excess = np.max(ranges / np.median(ranges, axis=0), axis=1)
    return epochs[excess <= np.quantile(excess, 1 - share)]
