"""Spikes and maps planted in the real recordings, through another head. A seed fixes a case."""

from dataclasses import dataclass

import mne
import numpy as np
from real_cases import EVERYONE, REST_BAND, continuous_names, filtered, gain_of
from real_heads import inverted_head, kind_of, true_head
from scipy.spatial.distance import pdist
from setups import VISIBLE_FRACTION

#: Volts: a spike's peak at its largest electrode, against the average of all.
PEAKS = (60e-6, 150e-6)
#: Hz: the usual band for reading spikes.
BAND = (1, 40)
#: Seconds between events, and on each side of one in its epoch.
GAP, REACH = 1.2, 0.4
#: Metres: the least distance between foci, and the radius within which a focus's spikes lie.
SEPARATION, FOCUS_RADIUS = 0.03, 0.005
#: A moving source goes this many metres in this many seconds, centred on time zero.
TRAVEL, TRAVEL_TIME = 0.04, 0.04
#: Metres from the midline: the least for each side of a pair, and the most for a midline dipole.
PAIR_OFFSET, MIDLINE = 0.02, 0.008
#: Volts: the root mean square of a planted component at its largest electrode.
COMPONENT_SIZE = 5e-6


@dataclass(frozen=True)
class Spikes:
    """A recording with spikes at its annotations. Places are in metres, in the misplaced head."""

    name: str
    raw: mne.io.BaseRaw
    forward: mne.Forward
    onsets: np.ndarray  # (n_events, 3) where each starts
    foci: np.ndarray  # (n_events,) the focus of each

    @property
    def epochs(self):
        events, _ = mne.events_from_annotations(self.raw)
        return mne.Epochs(self.raw, events, tmin=-REACH, tmax=REACH, preload=True)


class Stage:
    """One of the EEG recordings and its true head. The data sets take turns."""

    def __init__(self, seed, people=EVERYONE):
        self.rng = np.random.default_rng(seed)
        names = [name for name in continuous_names(people) if name != "meg"]
        kinds = sorted(set(map(kind_of, names)))
        kind = kinds[seed % len(kinds)]
        self.name = str(self.rng.choice([name for name in names if kind_of(name) == kind]))
        self.raw = filtered(self.name, *BAND).copy().pick("eeg").del_proj()
        self.forward = inverted_head(self.name, self.raw.info)
        head = true_head(self.name, self.raw.info)
        self.grid, self.normals = head["source_rr"], head["source_nn"]
        self.sideways = head["mri_head_t"]["trans"][:3, 0]
        self.gain = gain_of(head, self.raw.ch_names).astype(float)
        self.gain -= self.gain.mean(axis=0)
        if kind == "rest":  # What ICA took out of the noise, it would have taken out of a spike.
            variances, axes = np.linalg.eigh(np.cov(self.raw.get_data()))
            kept = axes[:, variances >= 1e-3 * np.median(variances)]
            self.gain = kept @ (kept.T @ self.gain)
        sizes = np.linalg.norm(self.gain, axis=0)
        self.visible = np.flatnonzero(sizes > np.quantile(sizes, 1 - VISIBLE_FRACTION))

    def distances(self, point):
        return np.linalg.norm(self.grid - point, axis=1)

    def draw_foci(self, count):
        """In half of the cases, the nearest two are at most a third more than the least apart."""
        most = SEPARATION * 4 / 3 if count > 1 and self.rng.random() < 0.5 else np.inf
        while True:
            foci = self.rng.choice(self.visible, count)
            if SEPARATION < pdist(self.grid[foci]).min(initial=1) < most:
                return foci

    def near(self, point, direction):
        """Return the vertices near a point whose normals are within 30° of a direction."""
        is_alike = self.normals @ direction > np.cos(np.radians(30))
        return np.flatnonzero((self.distances(point) < FOCUS_RADIUS) & is_alike)

    def field(self, point, direction):
        """Return the field of any dipole. The head is fixed, so it is mixed from those nearby."""
        near = np.argsort(self.distances(point))[:16]
        return self.gain[:, near] @ np.linalg.pinv(self.normals[near].T, 0.05) @ direction

    def record(self, spikes, onsets, foci):
        """Add spikes, each (n_channels, len(self.times)), at random times. Filter them first."""
        raw, times = self.raw, self.times
        sfreq, half = raw.info["sfreq"], len(times) // 2
        gap = int(GAP * sfreq)
        comb = np.arange(gap + self.rng.integers(gap), raw.n_times - gap, gap)
        samples, added = np.sort(self.rng.permutation(comb)[: len(spikes)]), 0 * raw.get_data()
        for sample, spike in zip(samples, spikes, strict=False):
            added[:, sample - half : sample + half + 1] += spike
        added = mne.filter.filter_data(added, sfreq, *BAND)
        if kind_of(self.name) == "rest":
            added = mne.filter.filter_data(added, sfreq, *REST_BAND)
        raw.apply_function(lambda data: data + added, channel_wise=False)
        raw.set_annotations(mne.Annotations(samples / sfreq, 0, "spike"))
        count = len(samples)
        return Spikes(self.name, raw, self.forward, np.array(onsets[:count]), foci[:count])

    @property
    def times(self):
        half = int(0.5 * self.raw.info["sfreq"])
        return np.arange(-half, half + 1) / self.raw.info["sfreq"]

    def sized(self, spike):
        return spike * self.rng.uniform(*PEAKS) / np.abs(spike).max()


def spikes(seed, count, n_foci=None, people=EVERYONE, size=1.0):
    """Plant spikes with a slow wave, each at its own place or in a few foci of unequal rates."""
    stage = Stage(seed, people)
    rng, times = stage.rng, stage.times
    centres = stage.draw_foci(n_foci) if n_foci else rng.choice(stage.visible, count)
    foci = np.arange(count)
    if n_foci:
        rates = rng.uniform(1, 3, n_foci)
        foci = rng.permutation(np.searchsorted(rates.cumsum() / rates.sum(), foci / count))
    fields, places = [], []
    for centre in centres[foci]:
        vertex = rng.choice(stage.near(stage.grid[centre], stage.normals[centre]))
        width = rng.uniform(0.008, 0.02)
        course = _bump(times, 0, width * np.where(times < 0, 1, 1.3)) - _bump(times, 0.15, 0.06) / 3
        fields.append(size * stage.sized(np.outer(stage.gain[:, vertex], course)))
        places.append(stage.grid[vertex])
    return stage.record(fields, places, foci)


def travelling(seed, count, travel=TRAVEL, people=EVERYONE):
    """Plant spikes that go along one straight path at an even speed, with one orientation.

    They have 46% of their peak moment at the two ends of the path, and rest there before and after.
    """
    stage = Stage(seed, people)
    rng, times = stage.rng, stage.times
    shares = np.clip(times / TRAVEL_TIME + 0.5, 0, 1)
    while True:
        start = rng.choice(stage.visible)
        gaps = np.abs(stage.distances(stage.grid[start])[stage.visible] - travel)
        step = stage.grid[rng.choice(stage.visible[gaps <= gaps.min() + 1e-3])] - stage.grid[start]
        path = stage.grid[start] + np.unique(shares)[:, None] * step * (travel > 0)
        if all(np.sum(stage.distances(point) < 1.5 * FOCUS_RADIUS) > 9 for point in path):
            break
    fields = [stage.field(point, stage.normals[start]) for point in path]
    spike = np.transpose(fields)[:, np.unique(shares, return_inverse=True)[1]]
    spike = spike * _bump(times, 0, 0.4 * TRAVEL_TIME)
    sized = [stage.sized(spike) for _ in range(count)]
    return stage.record(sized, [path[0]] * count, np.zeros(count, int))


def _bump(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def unmixed(seed, people=("attention",)):
    """Plant two mirrored pairs and two midline dipoles with bursts of their own, and run ICA.

    Return the ICA, the forward, the component that follows each source best, and which are pairs.
    One pair has mirrored moments. In the other, each side follows its own cortex.
    """
    stage = Stage(seed, people)
    rng, raw, side = stage.rng, stage.raw, stage.grid @ stage.sideways
    side -= (side.min() + side.max()) / 2
    fields = []
    for is_mirrored in (True, False):
        left = rng.choice(stage.visible[side[stage.visible] < -PAIR_OFFSET])
        point = stage.grid[left] - 2 * side[left] * stage.sideways
        normal = stage.normals[left]
        mirrored = normal - 2 * (normal @ stage.sideways) * stage.sideways
        right = (
            stage.field(point, mirrored)
            if is_mirrored
            else stage.gain[:, stage.distances(point).argmin()]
        )
        fields.append(stage.gain[:, left] + right)
    fields += list(
        stage.gain[:, rng.choice(stage.visible[np.abs(side[stage.visible]) < MIDLINE], 2)].T
    )
    courses = mne.filter.filter_data(
        rng.laplace(size=(4, raw.n_times)) ** 3, raw.info["sfreq"], *BAND
    )
    courses /= courses.std(axis=1, keepdims=True)
    added = (
        np.transpose(fields / np.abs(fields).max(axis=1, keepdims=True)) @ courses * COMPONENT_SIZE
    )
    raw.apply_function(lambda data: data + added, channel_wise=False)
    ica = decomposed(raw, seed)
    matches = np.abs(courses @ ica.get_sources(raw).get_data().T)
    return ica, stage.forward, matches.argmax(axis=1), np.array([True, True, False, False])


def decomposed(raw, seed, method="fastica"):
    raw = raw.copy().set_eeg_reference()
    return mne.preprocessing.ICA(
        len(raw.ch_names) - 1, method=method, random_state=seed, max_iter=200
    ).fit(raw, decim=2)
