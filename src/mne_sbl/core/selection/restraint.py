"""Ask more evidence of a source that claims a larger moment than the well-supported ones.

The search weighs each temporal component by its noise, so its amplitude prior hardly sees a large
slow drift. A deep source can then mop one up with little evidence and yet dominate the estimate.
This check is made on the moments as they will be reported.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .mismatch import Selection
from .model import Pick, log_bayes_factors, without

#: Moments up to this many times the reference are ordinary.
ORDINARY = 1.25
#: The log Bayes factor asked for each further multiple of the reference.
PRICE = 40.0


def restrained(
    selection: Selection, data: np.ndarray, pattern_of: Callable[[Pick], np.ndarray]
) -> Selection:
    """Drop the sources whose evidence falls short of their size, the worst first.

    ``data``, shape (n, n_samples), are whitened in space only. ``pattern_of`` gives a source's
    dipole moments, shape (n_locations, 3, n_waveforms). The reference is the geometric mean of the
    sources' root mean square moments, weighted by their log Bayes factors.
    """
    search, picks = selection.search, selection.picks
    while len(picks) > 1 and all(pick.fields.shape[1] <= 3 for pick in picks):
        waveforms = np.linalg.pinv(np.hstack([pick.fields for pick in picks])) @ data
        parts = np.split(waveforms, np.cumsum([pick.fields.shape[1] for pick in picks])[:-1])
        sizes = np.array(
            [
                np.linalg.norm(
                    pattern_of(pick) @ np.linalg.qr(part.T, mode="r").T, axis=(1, 2)
                ).sum()
                for pick, part in zip(picks, parts, strict=True)
            ]
        )
        factors = log_bayes_factors(search.data, picks)
        reference = np.exp(np.average(np.log(sizes), weights=factors))
        margins = factors - PRICE * (sizes / reference - ORDINARY)
        if margins.min() > 0:
            break
        picks = search.settle(without(picks, int(margins.argmin())))
    return replace(selection, picks=picks)
