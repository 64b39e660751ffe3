"""Make the signs of different people's dipoles agree."""

import numpy as np

#: What agreement of orientations counts for, beside that of waveforms. On a folded cortex, sources
#: a few millimetres apart can face opposite ways.
ORIENTATION_WEIGHT = 0.25


def main_axis(rows: np.ndarray) -> np.ndarray:
    """Return the principal axis of (n, k), with its largest component positive."""
    axis = np.linalg.svd(rows, full_matrices=False)[2][0]
    return axis * np.copysign(1, axis[np.abs(axis).argmax()])


def agreeing_signs(orientations: np.ndarray, waveforms: np.ndarray) -> np.ndarray:
    """Return the signs that make dipoles, (n, 3), and their waveforms, (n, n_times), most alike."""
    shapes = waveforms / np.linalg.norm(waveforms, axis=1, keepdims=True).clip(1e-300)
    features = np.hstack([np.sqrt(ORIENTATION_WEIGHT) * orientations, shapes])
    sides = features @ main_axis(features)
    return np.copysign(1, sides * np.copysign(1, sides.sum()))
