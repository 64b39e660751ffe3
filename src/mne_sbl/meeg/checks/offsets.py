"""Remove the amplifiers' offsets from averages that were never baseline corrected."""

import mne
import numpy as np

from ...core.blas import median
from ...core.noise.diagnostics import dipole_misfit
from ..inputs.channels import Sensors, find_rows
from ..notes import Notes
from ..space.leadfield import LeadField

#: Seconds. In a shorter epoch, slow noise and the response itself are as steady as an offset.
MIN_DURATION = 0.05
#: Offsets are independent from channel to channel, so half of their power lies in the half of the
#: directions that sources reach least. A steady field of the brain has well under this share.
ROUGH_SHARE = 0.1
#: In those directions, offsets are at least this many times the amplitude of the fluctuations.
STEADY = 2.0
#: Under few channels a shallow source is rough too. So the levels are the brain's if a few dipoles
#: leave less than this share of their power: one dipole for so many channels, up to a limit.
DIPOLAR_MISFIT = 0.05
CHANNELS_A_DIPOLE = 9
MAX_DIPOLES = 4
#: Those dipoles are sought among about this many locations.
SEARCHED_LOCATIONS = 3000
#: The resting level is the mean of this share of the samples: those that are most alike.
RESTING_SHARE = 1 / 3


def without_offsets(
    evoked: mne.Evoked, sensors: Sensors, lead: LeadField, baseline: slice | None, notes: Notes
) -> mne.Evoked:
    """Return ``evoked`` or, if its channels have offsets, a copy without them.

    The same samples set the level of every channel, so no field changes its shape.
    """
    if evoked.baseline is not None or evoked.times[-1] - evoked.times[0] < MIN_DURATION:
        return evoked
    data = sensors.project(evoked.data[find_rows(sensors.names, evoked.ch_names)])
    types = [sensors.types == kind for kind in np.unique(sensors.types)]
    if baseline is not None:  # no source is active there, whatever the levels look like
        levels, spreads = np.abs(data[:, baseline].mean(axis=1)), data.std(axis=1)
        is_off = any(median(levels[rows]) > median(spreads[rows]) for rows in types)
    if not (baseline is not None and is_off) and not any(
        _has_offsets(data[rows], rows, sensors, lead) for rows in types
    ):
        return evoked
    for rows in types:
        data[rows] /= median(data[rows].std(axis=1)) or 1.0
    corrected, samples = evoked.copy(), baseline or _resting(data)
    corrected.data = evoked.data - evoked.data[:, samples].mean(axis=1, keepdims=True)
    notes.warn(
        "The channels have offsets, which would pass for sources. Subtracted each one's mean over "
        f"{'the baseline' if baseline else 'the quietest third of the samples'}. To choose the "
        "interval yourself, use evoked.apply_baseline."
    )
    return corrected


def _has_offsets(data: np.ndarray, rows: np.ndarray, sensors: Sensors, lead: LeadField) -> bool:
    means = data.mean(axis=1)
    if not median(np.abs(means)) > median(data.std(axis=1)) / 2:
        return False
    fields = sensors.project(lead.background, rows)
    fields /= np.maximum(np.linalg.norm(fields, axis=0), 1e-300)
    faint = np.linalg.eigh(fields @ fields.T)[1][:, : len(data) // 2].T @ data
    rough = np.sum(faint.mean(axis=1) ** 2)
    if rough <= max(ROUGH_SHARE * means @ means, STEADY**2 * faint.var(1).sum()):
        return False
    gain = sensors.project(lead.sample(SEARCHED_LOCATIONS), rows)
    gain = gain.T.reshape(-1, lead.gain.shape[1], len(means))
    count = min(len(means) // CHANNELS_A_DIPOLE, MAX_DIPOLES)
    return dipole_misfit(means, gain, count) >= DIPOLAR_MISFIT


def _resting(data: np.ndarray) -> np.ndarray:
    """Find the samples that cluster most tightly: those in which no source is active."""
    level, count = median(data.T), max(round(RESTING_SHARE * data.shape[1]), 1)
    for _ in range(5):
        samples = np.argsort(np.sum((data - level[:, None]) ** 2, axis=0))[:count]
        level = data[:, samples].mean(axis=1)
    return samples
