"""Make the signs of different people's dipoles agree."""

import numpy as np

#: What agreement of orientations counts for, beside that of waveforms. On a folded cortex, sources
#: a few millimetres apart can face opposite ways.
ORIENTATION_WEIGHT = 0.25


def main_axis(rows: np.ndarray) -> np.ndarray:
    """Return the principal axis of (n, k), which may point either way."""
    return np.linalg.svd(rows, full_matrices=False)[2][0]


def peak_sign(waveform: np.ndarray) -> float:
    """Return the sign of the largest deflection."""
    return float(np.copysign(1, waveform[np.abs(waveform).argmax()]))


def agreeing_signs(orientations: np.ndarray, waveforms: np.ndarray) -> np.ndarray:
    """Return signs that match dipoles, (n, 3), and waveforms, (n, n_times), with their peak up."""
    shapes = waveforms / np.linalg.norm(waveforms, axis=1, keepdims=True).clip(1e-300)
    features = np.hstack([np.sqrt(ORIENTATION_WEIGHT) * orientations, shapes])
    signs = np.copysign(1, features @ main_axis(features))
    return signs * peak_sign(signs @ waveforms)
