"""Limit the noise's spectrum by the baseline's, where the window cannot show it."""

from dataclasses import replace

import numpy as np
from scipy.fft import dct

from .frame import ALPHA, Frame


def bounded_by_baseline(frame: Frame, baseline: np.ndarray) -> Frame:
    """Keep the slow noise under the 1/f line through the slowest cosines of a whitened baseline.

    The window's own slow power cannot stand for the noise, since most of a response is there. A
    window briefer than the baseline may be response throughout, so all of it is bounded.
    """
    n_times, step = baseline.shape[2], frame.sfreq / (2 * frame.n_times)
    frequencies = np.arange(n_times) * frame.sfreq / (2 * n_times)
    power = np.mean(dct(baseline, norm="ortho") ** 2, axis=(0, 1))
    usable = np.flatnonzero(frequencies >= max(frame.frequencies[0], 1e-9))
    if not power[usable].any():
        return frame
    used = usable[frequencies[usable] <= max(ALPHA[0], frequencies[usable[0]])]
    # A corrected window's constant also holds the baseline's mean and the drift since.
    line = np.mean(power[used] * frequencies[used]) / np.maximum(frame.frequencies, step / 4)
    bound = np.where(frame.frequencies < ALPHA[0], np.maximum(line, power[used].mean()), np.inf)
    if frame.n_times < n_times:
        near = np.abs(frequencies - frame.frequencies[:, None]) <= step
        bound = np.where(
            np.isfinite(bound) & (step < ALPHA[0]), bound, 2 * near @ power / near.sum(1)
        )
    bound[frame.kept == 0] += power[0] * frame.n_times / n_times  # offsets, if it is not corrected
    floor = 1e-6 * frame.scale  # a baseline with no noise at all
    return replace(frame, scale=np.clip(np.sqrt(bound) / frame.gain, floor, frame.scale))
