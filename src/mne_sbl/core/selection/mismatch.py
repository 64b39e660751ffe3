"""Allow for the error of the forward model, and learn its size.

A source's field is wrong by some percent, and that error follows the source's own time course. So
it adds noise to each temporal component in proportion to that component's energy, and to no
other. This caps the signal-to-noise ratio of strong components and leaves weak ones as they are.

One error is common to all sources: the skull's conductivity scales EEG and leaves MEG alone. When
there are both, that factor is fitted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..noise.learn import LearnedNoise
from ..threads import one_thread
from .adapt import moved_together
from .families import Family
from .model import Pick
from .search import Search

#: A true source lies between the points of the grid. That adds this much error for each metre of
#: their spacing (10% at 4 mm), up to a limit beyond which the residual has to show it.
GRID_ERROR = 25.0
MOST_GRID_ERROR = 0.22
#: An error below the usual one is believed only if the residual shows this many times less power
#: than that, as it does for a phantom or a simulation. It is never taken as zero.
PROOF = 16.0
LEAST_ERROR = 0.01
#: The most that is put down to error, so that a poor fit cannot explain a strong response away.
MOST_ERROR = 0.4
#: Nor may it cap a component's energy, in units of its variance, below what a few sources cost.
LEAST_ENERGY = 300.0
#: The sources absorb about half of the error, so it is this many times what the residual shows.
UNSEEN = 2.0
#: Components whose variances are within this factor count alike in the prior on amplitude.
SLACK = 5.0
#: To see whether the model is nearly exact, the sources are moved as if its error were each of
#: these in turn, with no prior on their amplitudes.
TRIAL_ERRORS = (0.05, 0.015)
#: The residual counts only beyond this many standard deviations of what noise alone leaves.
CHANCE = 2.5
#: The error spreads over at least this many directions. With fewer, as in a clinical EEG, most of
#: it shifts the sources and cannot call for more of them.
FEWEST_DIRECTIONS = 20.0
#: The energy, in units of the noise, at which a source can just be detected.
DETECTABLE = 60.0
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
    error, usual_error : float
        The relative error of the fields, learned from the residual and expected beforehand.
    eeg_gain : float
        The factor on the EEG's lead field that matches it to the MEG's.
    """

    search: Search
    picks: list[Pick]
    converged: bool
    error: float
    usual_error: float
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
    most = max(min(MOST_ERROR**2, noise.n_effective / LEAST_ENERGY), usual) * energies
    misfit = usual * energies
    signal, gain, last = noise.signal, 1.0, None
    picks = None if start is None else start.picks
    for _ in range(ROUNDS):
        variance = _variance(noise, misfit)
        search = _weighted(noise, signal, variance, families)
        picks = search.settle(search.start(solver) if picks is None else picks)
        picks, converged = search.improve(picks)
        if not picks and last is not None:
            break  # error is a share of the sources' fields, so it cannot explain them all away
        error = float(np.sqrt(misfit.sum() / energies.sum()))
        is_first, last = last is None, Selection(search, picks, converged, error, usual**0.5, gain)
        if eeg_fields is not None and picks:
            from_eeg = np.hstack([eeg_fields(pick) for pick in picks])
            gain, signal = _balanced(noise.signal, variance, _fields(signal, picks), from_eeg, gain)
        if is_first:
            picks = _if_exact(noise, signal, families, picks, usual)
        excess, chance = _excess(noise, signal, picks)
        least = min(usual, _proven(noise, signal, picks)) * energies
        misfit = np.clip(UNSEEN * (excess - CHANCE * chance), least, most)
        change = np.abs(np.log(_variance(noise, misfit) / variance)).max()
        if change < np.log(TOLERANCE) and abs(gain - last.eeg_gain) < GAIN_TOLERANCE:
            break
    assert last is not None
    return last


def _if_exact(
    noise: LearnedNoise,
    signal: np.ndarray,
    families: Sequence[Family],
    picks: list[Pick],
    usual: float,
) -> list[Pick]:
    """Return the sources of a nearly exact model if there is one nearby, and else ``picks``.

    Under the usual error the prior can hold a source off its exact place, and the residual that
    this leaves would then confirm the error.
    """
    energies, moved = np.sum(signal**2, axis=0), picks
    for error in TRIAL_ERRORS:
        variance = _variance(noise, error**2 * energies)
        if not picks or np.all(variance < 2 * noise.noise_variance):
            break
        data = signal / np.sqrt(variance)
        search = Search(data, families, learned_scale=float(np.vdot(data, data)))
        moved = moved_together(search, moved)
        proven = _proven(noise, signal, moved)
        if proven < usual:
            picks = moved
        elif proven > PROOF * usual / 4:
            break
    return picks


def _proven(noise: LearnedNoise, signal: np.ndarray, picks: list[Pick]) -> float:
    """Return the squared error that the residual proves to be enough."""
    excess, chance = _excess(noise, signal, picks)
    return max(
        PROOF * np.sum(excess.clip(0) + 2 * chance) / np.vdot(signal, signal), LEAST_ERROR**2
    )


def _variance(noise: LearnedNoise, misfit: np.ndarray) -> np.ndarray:
    """Return each component's variance, with an error of energy ``misfit`` added to its noise."""
    return noise.noise_variance + misfit / max(noise.n_effective, FEWEST_DIRECTIONS)


def _fields(signal: np.ndarray, picks: list[Pick]) -> np.ndarray:
    return np.hstack([signal[:, :0], *(pick.fields for pick in picks)])


def _weighted(
    noise: LearnedNoise, signal: np.ndarray, variance: np.ndarray, families: Sequence[Family]
) -> Search:
    """Set up the search on components scaled to unit variance."""
    physical = np.minimum(SLACK * variance / variance.max(), 1)
    search = Search(signal / np.sqrt(variance), families, noise.margin, None, physical)
    # The tight prior guards against the forward's error. Where noise outweighs that, it would only
    # hide weak sources, so a source at the threshold of detection is made ordinary.
    noisiness = float(np.min(noise.noise_variance / variance))
    scale = search.scale + DETECTABLE * noisiness**2 / len(variance)
    return replace(search, learned_scale=scale)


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
    noise: LearnedNoise, signal: np.ndarray, picks: list[Pick]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the energy left in each component above its noise, and the chance spread of that."""
    (n, r), variance = signal.shape, noise.noise_variance
    basis = np.linalg.qr(_fields(signal, picks))[0]
    residual = signal - basis @ (basis.T @ signal)
    free = max(n - basis.shape[1] - len(picks) * FREE_PARAMETERS / r, n / 4)
    return n * (np.sum(residual**2, axis=0) / free - variance), n * variance * np.sqrt(2 / free)
