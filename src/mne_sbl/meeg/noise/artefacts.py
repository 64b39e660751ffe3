"""The fields of the largest noise from outside the brain: the eyes, and the room."""

from itertools import product

import mne
import numpy as np

from ..inputs.channels import Sensors, locs, sensor_positions

#: The centres of an adult's eyes in head coordinates, in metres, and how far they may be from that.
EYES = np.array([[-0.032, 0.075, -0.01], [0.032, 0.075, -0.01]])
EYE_SPREAD = 0.015


def artefact_fields(info: mne.Info, sensors: Sensors) -> np.ndarray:
    """Return fields, shape (3, n_channels, k): the eyes' in the EEG and in the MEG, and the room's.

    The eyes are two dipoles outside the skull and the forward model, so the conductor is taken to
    be uniform and the sensors to be points. The room's field is uniform, with an even gradient.
    """
    positions = sensor_positions(info, sensors)
    is_eeg, is_meg = sensors.types == "eeg", sensors.is_meg
    axes = locs(info, sensors.names)[:, 3:].reshape(-1, 3, 3)
    if info.get("dev_head_t") is not None:
        axes = axes @ info["dev_head_t"]["trans"][:3, :3].T
    eyes = EYES + EYE_SPREAD / np.sqrt(3) * np.array(list(product((-1, 1), repeat=3)))[:, None]

    def inverse_square(points: np.ndarray) -> np.ndarray:
        offsets = points[:, None, None] - eyes
        distances = np.linalg.norm(offsets, axis=3, keepdims=True).clip(EYE_SPREAD)
        return np.sum(offsets / distances**3, axis=2)  # the eyes move together

    potential, step = inverse_square(positions), 1e-4
    slope = (inverse_square(positions + step * axes[:, 0]) - potential) / step
    is_grad = (sensors.types == "grad")[:, None]
    seen = np.where(is_grad[:, None], slope, potential)
    fields = np.zeros((3, len(axes), potential[0].size))
    fields[:2] = np.stack([potential, np.cross(seen, axes[:, None, 2])]).reshape(2, len(axes), -1)
    # In metres, so a gradient over 1 m is as large as the uniform field.
    lever = np.where(is_grad, axes[:, 0], positions)
    gradient = lever[:, :, None] * axes[:, None, 2]
    fields[2, :, :3] = axes[:, 2] * ~is_grad
    fields[2, :, 3:12] = (gradient + gradient.transpose(0, 2, 1)).reshape(-1, 9)
    return np.nan_to_num(fields) * np.stack([is_eeg, is_meg, is_meg])[:, :, None]
