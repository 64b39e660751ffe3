"""Read noise that is given as data: the trials behind an average, or a recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias

import mne
import numpy as np

from ...core.noise.frame import Sampling
from ...core.noise.measure import Stretches
from ..inputs.channels import (
    Sensors,
    check_compensation,
    check_potentials,
    find_rows,
    fitted_channels,
)
from ..inputs.conditions import find_conditions, pooled_name
from ..inputs.fitted import Data
from ..inputs.moments import check_finite
from ..inputs.reading import each_piece, equal_pieces, evenly, usable_spans
from ..inputs.recording import SEGMENT_SAMPLES, Recording
from ..notes import Notes

#: The noise is measured on at most about this many values (160 MB), spread over the data,
MOST_VALUES = 20_000_000
#: and its plain covariance on this many samples.
COVARIANCE_SAMPLES = 8192
#: Fewer trials or stretches than this cannot be split to check what they show.
MIN_SEGMENTS = 4

RecordedNoise: TypeAlias = mne.BaseEpochs | Sequence[mne.BaseEpochs] | mne.io.BaseRaw
NoiseInput: TypeAlias = mne.Covariance | RecordedNoise | None


@dataclass(frozen=True, eq=False)
class KeptTrials:
    """What a fit keeps of the trials behind its averages, to resample them."""

    #: Shape (n_trials, n_channels, n_times): in single precision.
    residuals: np.ndarray
    #: Shape (n_conditions, n_trials).
    members: np.ndarray


def is_recorded(noise: object) -> bool:
    """Tell whether the noise is given as Epochs, a list of them, or Raw."""
    items = noise if isinstance(noise, list | tuple) and noise else [noise]
    return isinstance(noise, mne.io.BaseRaw) or all(isinstance(x, mne.BaseEpochs) for x in items)


def sampling_of(info: mne.Info) -> Sampling:
    """Return the sampling rate and the pass band that ``info`` states."""
    return Sampling(info["sfreq"], info["highpass"] or 0.0, info["lowpass"] or np.inf)


@dataclass(frozen=True, eq=False)
class NoiseData:
    """Segments with no response in them, in the good MEG and EEG channels that all of them have."""

    #: Shape (n_segments, n_channels, n_times).
    segments: np.ndarray
    names: list[str]
    infos: list[mne.Info]
    #: Their times, if they are trials.
    times: np.ndarray | None
    #: Shape (n_conditions, n_segments): the trials that are known to be behind each condition.
    members: np.ndarray

    @classmethod
    def of(
        cls, noise: RecordedNoise, insts: Sequence[Data], samples: slice | None = None
    ) -> NoiseData:
        """Read Epochs less each condition's mean, or these ``samples`` of Raw in pieces."""
        items = list(noise) if isinstance(noise, Sequence) else [noise]
        infos = [item.info for item in items]
        names = fitted_channels(infos[0])
        for info in infos:
            check_potentials(info)
            if set(info.get_channel_types()) & set(insts[0].get_channel_types()) & {"mag", "grad"}:
                check_compensation(insts[0].info, info.compensation_grade, "the noise")
            good = [name for name in info["ch_names"] if name not in info["bads"]]
            names = list(compress(names, find_rows(names, good) >= 0))
        if not names:
            raise ValueError("The data given as noise_cov have no good MEG or EEG channel.")
        if isinstance(noise, mne.io.BaseRaw):
            times, segments = None, _pieces(noise, names, insts[0], samples)
            members = np.zeros((len(insts), len(segments)), bool)
        else:
            times, (segments, origins) = items[0].times, _residuals(items, names, insts)
            members = _members(items, origins, insts)
        if len(segments) < MIN_SEGMENTS:
            raise ValueError(
                f"noise_cov holds {len(segments)} usable trials or stretches, and the noise needs "
                f"{MIN_SEGMENTS}. Pass more data, a Covariance, or None."
            )
        check_finite(segments.sum(axis=0), names, "The data given as noise_cov")
        times = times if isinstance(insts[0], mne.Evoked) else None
        return cls(segments, names, infos, times, members)

    def covariance(self) -> mne.Covariance:
        """Return the covariance of one sample, with the channels' projectors."""
        step = max(self.segments[:, 0].size // COVARIANCE_SAMPLES, 1)
        some = (
            self.segments
            if self.times is not None
            else self.segments - self.segments.mean(axis=2, keepdims=True)
        )
        samples = np.hstack(
            [segment[:, number % step :: step] for number, segment in enumerate(some)]
        )
        projs = [proj for info in self.infos for proj in info["projs"]]
        bads = sorted({name for info in self.infos for name in info["bads"]})
        matrix = samples @ samples.T / samples.shape[1]
        return mne.Covariance(matrix, self.names, bads, projs, samples.shape[1], verbose="error")

    def stretches(self, sensors: Sensors, recording: Recording, notes: Notes) -> Stretches | None:
        """Return the segments in the fit's channels, or None if they lack a whole sensor type."""
        rows, evoked = find_rows(sensors.names, self.names), recording.evokeds[0]
        if rows.min() < 0:
            return None
        segments, sampling, span = self.segments[:, rows], sampling_of(self.infos[0]), None
        if self.times is not None:
            span = _same_samples(self.times, evoked.times[recording.span])
            if span is None:
                notes.tell("The Epochs do not have the fitted times, so they count as other noise.")
        if span is None or self.times is None:
            return Stretches(segments - segments.mean(axis=2, keepdims=True), sampling, False)
        start, stop = evoked.baseline or (np.inf, np.inf)
        corrected = (self.times >= (-np.inf if start is None else start)) & (
            self.times <= (np.inf if stop is None else stop)
        )
        if corrected.any():
            segments -= segments[:, :, corrected].mean(axis=2, keepdims=True)
        return Stretches(segments[:, :, span], sampling_of(evoked.info), True)


def _residuals(
    items: list[mne.BaseEpochs], names: list[str], insts: Sequence[Data]
) -> tuple[np.ndarray, np.ndarray]:
    """Return an even sample of the trials, less the mean of those with the same event code.

    Also return each one's item and event code, shape (n_trials, 2).
    """
    times, parts, origins = items[0].times, [], []
    most = max(MOST_VALUES // (len(names) * len(times) * len(items)), MIN_SEGMENTS)
    for number, epochs in enumerate(items):
        if _same_samples(epochs.times, times) != slice(0, len(epochs.times), 1):
            raise ValueError("The Epochs given as noise_cov have different times. Crop them alike.")
        if len(epochs.events) > most or not epochs.preload:
            # Indexing copies, so rejection does not change the caller's Epochs.
            epochs = epochs[evenly(range(len(epochs.events)), most)].load_data()
        data = epochs.get_data(find_rows(names, epochs.ch_names), verbose="error")
        _, groups, sizes = np.unique(epochs.events[:, 2], return_inverse=True, return_counts=True)
        groups[sizes[groups] < MIN_SEGMENTS] = -1
        for group in np.unique(groups):
            trials = data[groups == group]
            if any(_is_median(inst, x, names, times) for inst in insts for x in (trials, data)):
                raise ValueError(
                    "evoked is the median of these trials. A median is taken channel by channel, "
                    "so it distorts the fields and has other noise than the trials show, which "
                    "hides sources and makes false ones. Reject the bad trials, and pass their "
                    "mean: epochs.average()."
                )
            if len(trials) > 1:
                parts.append(
                    (trials - trials.mean(axis=0)) * np.sqrt(len(trials) / (len(trials) - 1))
                )
                origins += [(number, code) for code in epochs.events[groups == group, 2]]
    residuals = np.concatenate([np.empty((0, len(names), len(times))), *parts])
    return residuals, np.reshape(origins, (-1, 2))


def _is_median(inst: Data, trials: np.ndarray, names: list[str], times: np.ndarray) -> bool:
    """Tell whether an average is the median of these trials, as its first channel shows."""
    if not isinstance(inst, mne.Evoked) or (span := _same_samples(times, inst.times)) is None:
        return False
    rows = find_rows(names, inst.ch_names)
    first = int(np.argmax((rows >= 0) & trials[0].any(axis=1)))
    course, own = inst.data[rows[first]], trials[:, first, span]
    # Baseline correction shifts a course, and leaves its steps as they were.
    is_mean, is_median = (
        np.allclose(np.diff(course), np.diff(average(own, axis=0)), 0, 1e-5 * np.abs(course).max())
        for average in (np.mean, np.median)
    )
    return is_median and not is_mean


def _members(items: list[mne.BaseEpochs], origins: np.ndarray, insts: Sequence[Data]) -> np.ndarray:
    """Pair trials with conditions: by their order in two lists, or else by the events' names."""
    if len(items) == len(insts):
        return origins[:, 0] == np.arange(len(insts))[:, None]
    members = np.zeros((len(insts), len(origins)), bool)
    for number, epochs in enumerate(items):
        names = {code: name for name, code in epochs.event_id.items()}
        for row, inst in zip(members, insts, strict=True):
            codes = find_conditions(names, pooled_name(inst.comment or ""))
            row |= (origins[:, 0] == number) & np.isin(origins[:, 1], codes)
    return members


def _pieces(raw: mne.io.BaseRaw, names: list[str], data: Data, samples: slice | None) -> np.ndarray:
    """Return pieces as long as the data's epoch, or shorter ones from a short recording."""
    spans = usable_spans(raw, samples or slice(0, raw.n_times), "the noise")
    length = len(data.times) * raw.info["sfreq"] / data.info["sfreq"]
    length = min(max(length, 64), SEGMENT_SAMPLES, sum(map(len, spans)) / (2 * MIN_SEGMENTS))
    pieces, rows = equal_pieces(spans, max(int(length), 2)), find_rows(names, raw.ch_names)
    pieces = evenly(pieces, MOST_VALUES // (len(names) * len(pieces[0])))
    return np.array([next(each_piece(raw, rows, piece)) for piece in pieces])


def _same_samples(times: np.ndarray, wanted: np.ndarray) -> slice | None:
    """Find the wanted times among others, if they are all there. They may be decimated."""
    start, last = np.abs(times[:, None] - wanted[[0, -1]]).argmin(axis=0).tolist()
    samples = slice(start, last + 1, max((last - start) // max(len(wanted) - 1, 1), 1))
    found = times[samples]
    return samples if len(found) == len(wanted) and np.allclose(found, wanted, 0, 1e-6) else None
