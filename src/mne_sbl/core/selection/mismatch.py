"""Allow for the error of the forward model, and learn its size.

A source's field is wrong by some percent, and that error follows the source's own time course. So
it adds noise to each temporal component in proportion to that component's energy, and to no
other. This caps the signal-to-noise ratio of strong components and leaves weak ones as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..noise.learn import LearnedNoise
from .families import Family
from .model import Pick
from .search import Search

#: The least relative error of a field: 10% from the head model and the coregistration, and as much
#: again, in power, from a source lying between the points of the grid.
LEAST_ERROR = 0.14
#: The most that is put down to error, so that a poor fit cannot explain a strong response away.
MOST_ERROR = 0.4
#: The sources absorb about half of the error, so it is this many times what the residual shows.
UNSEEN = 2.0
#: The numbers that place and orient a source, less the one that its time course repeats.
FREE_PARAMETERS = 4
#: The error is learned in at most this many rounds, until no variance changes by this factor.
ROUNDS = 4
TOLERANCE = 1.15


@dataclass(frozen=True)
class Selection:
    """The selected sources, and the weighting of the data under which they were selected.

    Attributes
    ----------
    error : float
        The relative error of the fields, learned from the residual.
    """

    search: Search
    picks: list[Pick]
    converged: bool
    error: float


def select(noise: LearnedNoise, families: Sequence[Family], solver: str) -> Selection:
    """Select sources and learn each component's variance, its error included, in turn."""
    energies = np.sum(noise.signal**2, axis=0)
    misfit, picks = LEAST_ERROR**2 * energies, None
    for _ in range(ROUNDS):
        variance = noise.noise_variance + misfit / noise.n_effective
        search = Search(noise.signal / np.sqrt(variance), families)
        picks, converged = search.run(search.start(solver) if picks is None else picks)
        error = float(np.sqrt(misfit.sum() / energies.sum()))
        misfit = np.clip(
            UNSEEN * _excess(noise, picks), LEAST_ERROR**2 * energies, MOST_ERROR**2 * energies
        )
        change = (noise.noise_variance + misfit / noise.n_effective) / variance
        if np.abs(np.log(change)).max() < np.log(TOLERANCE):
            break
    assert picks is not None
    return Selection(search, picks, converged, error)


def _excess(noise: LearnedNoise, picks: Sequence[Pick]) -> np.ndarray:
    """Return the energy that the sources leave in each component, beyond what chance would."""
    n, r = noise.signal.shape
    basis = np.linalg.qr(np.hstack([np.empty((n, 0)), *(pick.fields for pick in picks)]))[0]
    residual = noise.signal - basis @ (basis.T @ noise.signal)
    free = max(n - basis.shape[1] - len(picks) * FREE_PARAMETERS / r, n / 4)
    return n * (np.sum(residual**2, axis=0) / free - noise.noise_variance * (1 + np.sqrt(2 / free)))
