"""The potentials of blinks and eye movements, which are the largest slow noise in EEG."""

from __future__ import annotations

from itertools import product

import numpy as np

from .channels import Sensors

#: The centres of an adult's eyes in head coordinates, in metres, and how far they may be from that.
EYES = np.array([[-0.032, 0.075, -0.01], [0.032, 0.075, -0.01]])
EYE_SPREAD = 0.015


def eye_fields(positions: np.ndarray, sensors: Sensors) -> np.ndarray:
    """Return fields, shape (n_channels, k), of a dipole in each eye. They are zero for MEG.

    The eyes lie outside the skull and the forward model, so the conductor is taken to be uniform.
    """
    is_eeg = (sensors.types == "eeg") & np.isfinite(positions).all(axis=1)
    corners = EYE_SPREAD / np.sqrt(3) * np.array(list(product((-1, 1), repeat=3)))
    offsets = positions[is_eeg, None, None] - (EYES + corners[:, None])
    potentials = offsets / np.linalg.norm(offsets, axis=3, keepdims=True).clip(EYE_SPREAD) ** 3
    fields = np.zeros((len(positions), 3 * len(corners)))
    fields[is_eeg] = potentials.sum(axis=2).reshape(-1, fields.shape[1])  # the eyes move together
    return fields
