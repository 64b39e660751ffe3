"""Tell the loud stretches of an epoch from the quiet ones.

Loudness is the power seen through the rows of ``lead``: the whitened lead fields.
"""

import numpy as np

#: A window is cut into this many stretches, and this many of them can stand in for a baseline ...
STRETCHES = 10
QUIET_STRETCHES = 4
#: ... if the loudest has this many times their power, so that the window is plainly not steady.
CONTRAST = 3.0
#: A baseline holds a response if its loudest tenth has this many times the power of the epoch's
#: quietest quarter, where noise alone gives 2 to 3, and this share of the window's loudest tenth.
LOUD_BASELINE = 5.0
LOUD_SHARE = 0.1


def quiet_stretches(window: np.ndarray, lead: np.ndarray) -> np.ndarray | None:
    """Return the samples, shape (n_stretches, length), where (n, segments, times) data are quiet.

    A steady window has none.
    """
    length = window.shape[2] // STRETCHES
    if length < 2:
        return None
    samples = np.arange(length * STRETCHES).reshape(STRETCHES, length)
    power = _power(window, lead)[:, samples].mean(axis=(0, 2))
    quiet = np.argsort(power)[:QUIET_STRETCHES]
    return samples[quiet] if power.max() > CONTRAST * power[quiet].mean() else None


def holds_response(baseline: np.ndarray, window: np.ndarray, lead: np.ndarray) -> bool:
    """Tell whether the baseline plainly holds a response."""
    before, after = _power(baseline, lead), _power(window, lead)
    quiet = np.quantile(np.concatenate([before.ravel(), after.ravel()]), 0.25)
    peak, window_peak = (np.mean(x[x >= np.quantile(x, 0.9)]) for x in (before, after))
    return bool(peak > LOUD_BASELINE * quiet and peak > LOUD_SHARE * window_peak)


def _power(data: np.ndarray, lead: np.ndarray) -> np.ndarray:
    return np.sum(np.tensordot(lead, data, 1) ** 2, axis=0)
