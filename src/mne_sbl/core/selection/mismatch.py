"""Allow for the error of the forward model, and learn its size.

A source's field is wrong by some percent, and that error follows the source's own time course. So
it adds noise to each temporal component in proportion to that component's energy, and to no
other. This caps the signal-to-noise ratio of strong components and leaves weak ones as they are.

One error is common to all sources: the skull's conductivity scales EEG and leaves MEG alone. When
there are both, that factor is fitted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..noise.learn import LearnedNoise
from ..threads import one_thread
from .families import Family
from .model import Pick
from .search import Search

#: A true source lies between the points of the grid. That adds this much error for each metre of
#: their spacing (10% at 4 mm), up to a limit beyond which the residual has to show it.
GRID_ERROR = 25.0
MOST_GRID_ERROR = 0.22
#: An error below the usual one is believed only if the residual shows this many times less power
#: than that, as it does for a phantom or a simulation. Single precision sets the very least.
PROOF = 16.0
LEAST_ERROR = 0.005
#: The most that is put down to error, so that a poor fit cannot explain a strong response away.
MOST_ERROR = 0.4
#: The sources absorb about half of the error, so it is this many times what the residual shows.
UNSEEN = 2.0
#: The numbers that place and orient a source, less the one that its time course repeats.
FREE_PARAMETERS = 4
#: The prior standard deviation of the EEG's gain: a skull's conductivity is known to a factor of 2.
EEG_GAIN_ERROR = 0.25
#: The error is learned in at most this many rounds, until no variance changes by this factor and
#: the EEG's gain by no more than this.
ROUNDS = 4
TOLERANCE = 1.15
GAIN_TOLERANCE = 0.04


@dataclass(frozen=True)
class Selection:
    """The selected sources, and the weighting of the data under which they were selected.

    Attributes
    ----------
    error : float
        The relative error of the fields, learned from the residual.
    eeg_gain : float
        The factor on the EEG's lead field that matches it to the MEG's.
    """

    search: Search
    picks: list[Pick]
    converged: bool
    error: float
    eeg_gain: float


@one_thread()
def select(
    noise: LearnedNoise,
    families: Sequence[Family],
    solver: str,
    spacing: float,
    start: Selection | None = None,
    eeg_fields: Callable[[Pick], np.ndarray] | None = None,
) -> Selection:
    """Select sources and learn the forward's error in turn.

    ``spacing`` is that of the grid, in metres. The search begins at ``start`` or else at a γ-MAP
    fit by ``solver``. ``eeg_fields`` gives the part of a source's fields that comes from EEG, if
    there is MEG too.
    """
    energies = np.sum(noise.signal**2, axis=0)
    usual = noise.trust.model_error**2 + min(GRID_ERROR * spacing, MOST_GRID_ERROR) ** 2
    misfit, most = usual * energies, MOST_ERROR**2 * energies
    signal, gain = noise.signal, 1.0
    last = start
    for _ in range(ROUNDS):
        variance = noise.noise_variance + misfit / noise.n_effective
        search = Search(signal / np.sqrt(variance), families, noise.margin)
        picks = search.settle(search.start(solver) if last is None else last.picks)
        picks, converged = search.improve(picks)
        last = Selection(search, picks, converged, np.sqrt(misfit.sum() / energies.sum()), gain)
        fields = np.hstack([signal[:, :0], *(pick.fields for pick in picks)])
        if eeg_fields is not None and picks:
            from_eeg = np.hstack([eeg_fields(pick) for pick in picks])
            gain, signal = _balanced(noise.signal, variance, fields, from_eeg, gain)
        excess, chance = _excess(signal, noise.noise_variance, fields, len(picks))
        proven = max(PROOF * np.sum(excess.clip(0) + 2 * chance) / energies.sum(), LEAST_ERROR**2)
        misfit = np.clip(UNSEEN * (excess - chance), min(usual, proven) * energies, most)
        change = np.log((noise.noise_variance + misfit / noise.n_effective) / variance)
        if np.abs(change).max() < np.log(TOLERANCE) and abs(gain - last.eeg_gain) < GAIN_TOLERANCE:
            break
    assert last is not None
    return last


def _balanced(
    signal: np.ndarray, variance: np.ndarray, fields: np.ndarray, from_eeg: np.ndarray, gain: float
) -> tuple[float, np.ndarray]:
    """Fit the EEG's gain, and return it with the signal that a gain of 1 would have given."""
    for _ in range(3):  # Gauss-Newton steps, with the time courses projected out
        scaled = fields + (gain - 1) * from_eeg
        inverse = np.linalg.pinv(scaled)
        eeg_part = from_eeg @ (inverse @ signal)
        slope = eeg_part - scaled @ (inverse @ eeg_part)
        pull = np.sum(slope * signal / variance) - (gain - 1) / EEG_GAIN_ERROR**2
        gain += pull / (np.sum(slope**2 / variance) + 1 / EEG_GAIN_ERROR**2)
        gain = float(np.clip(gain, 0.5, 2.0))
    return gain, signal - (gain - 1) * eeg_part


def _excess(
    signal: np.ndarray, variance: np.ndarray, fields: np.ndarray, n_sources: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the energy left in each component above its noise, and the chance spread of that."""
    n, r = signal.shape
    basis = np.linalg.qr(fields)[0]
    residual = signal - basis @ (basis.T @ signal)
    free = max(n - basis.shape[1] - n_sources * FREE_PARAMETERS / r, n / 4)
    return n * (np.sum(residual**2, axis=0) / free - variance), n * variance * np.sqrt(2 / free)
