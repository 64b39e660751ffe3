"""Check that a forward model was made for the sensors of the data, where they were."""

from __future__ import annotations

from collections.abc import Sequence

import mne
import numpy as np

from .channels import Sensors, find_rows
from .notes import Notes

#: Metres, as a root mean square over the sensors: the shift that earns a warning, and the one that
#: is refused. MEG sources move as far as the head does. EEG's limits allow for a template montage.
SHIFTS = {"MEG": (0.003, 0.010), "EEG": (0.005, 0.025)}


def sensor_positions(info: mne.Info, sensors: Sensors) -> np.ndarray:
    """Give the head coordinates of the sensors, shape (n_channels, 3), or NaN where unknown."""
    channels = info["chs"]
    rows = find_rows(sensors.names, [channel["ch_name"] for channel in channels])
    positions = np.array([channels[row]["loc"] for row in rows], dtype=float)[:, :3]
    positions[~positions.any(axis=1)] = np.nan
    is_meg, to_head = sensors.types != "eeg", info.get("dev_head_t")
    positions[is_meg] = (
        np.nan if to_head is None else mne.transforms.apply_trans(to_head, positions[is_meg])
    )
    return positions


def check_positions(
    infos: Sequence[mne.Info], modelled: np.ndarray, sensors: Sensors, notes: Notes
) -> None:
    """Compare the data's sensor positions with those that the forward ``modelled``."""
    squares = np.array([np.sum((sensor_positions(i, sensors) - modelled) ** 2, 1) for i in infos])
    for kind, inside in (("MEG", sensors.types != "eeg"), ("EEG", sensors.types == "eeg")):
        known = inside & np.isfinite(squares).all(axis=0)
        shift = np.sqrt(squares[:, known].mean(axis=1).max()) if known.any() else 0.0
        noticed, refused = SHIFTS[kind]
        text = (
            f"The data's {kind} sensors are {shift * 1e3:.0f} mm from where forward has them, "
            f"so it was made for another {'head position' if kind == 'MEG' else 'montage'}. "
            "Recompute it with mne.make_forward_solution(evoked.info, ...)."
        )
        if shift > refused:
            raise ValueError(text)
        if shift > noticed:
            notes.warn(text)
