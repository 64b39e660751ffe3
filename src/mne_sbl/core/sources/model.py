"""The default model's state and its priors. ``posterior.py`` has the likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..noise.pattern import rank_octaves
from .data import Columns
from .families import Family
from .tiles import Tiles

#: The prior odds on one more source, and on one more tile for a source.
ODDS = 0.1
TILE_ODDS = 0.1
DIFFUSE_ODDS = 0.1
#: A typical source's energy over the noise, and the exponent of the prior's tail beyond it.
TYPICAL_ENERGY = 100.0
TAIL = 2.0
ONGOING_TAIL = 2.0
#: The standard deviation of the log of the EEG's gain against the MEG's. A skull's conductivity is
#: known to a factor of 2.
EEG_GAIN_ERROR = 0.25
#: Priors on the noise if it is only a model, if a covariance gave it, and if trials did.
GROUP_DOF = (8.0, 16.0, 200.0)
COMPONENT_DOF = (8.0, 16.0, 200.0)
COLUMN_DOF = 20.0
ONGOING_ODDS = (10.0, 3.0, 0.1)
ONGOING_POWER = (10.0, 2.0, 0.5)

#: The family of the diffuse term, which has none among the candidates.
DIFFUSE = -1


@dataclass(frozen=True, eq=False)
class Term:
    """One source: its components are its field's outer product times each of its tiles.

    Attributes
    ----------
    family, index : int
        Which candidate it is.
    factor : ndarray, shape (n_waveforms, n_axes)
        The mixtures of the candidate's columns that give its fields, whose total power is 1.
    tiles : tuple of int
    gamma : ndarray, shape (n_tiles,)
        The energy in each tile, in units of the noise's variance.
    """

    family: int
    index: int
    factor: np.ndarray
    tiles: tuple[int, ...]
    gamma: np.ndarray


@dataclass(frozen=True, eq=False)
class State:
    """Everything that the search changes.

    Attributes
    ----------
    group_levels : ndarray, shape (n_bands, n_groups)
        Factors on the noise of groups of spatial components,
    levels : ndarray, shape (n_bands, n)
        on each of them,
    column_levels : ndarray, shape (n_columns,)
        and on each column.
    eeg_gain : float
    """

    terms: tuple[Term, ...]
    group_levels: np.ndarray
    levels: np.ndarray
    column_levels: np.ndarray
    eeg_gain: float = 1.0


@dataclass(frozen=True, eq=False)
class Model:
    """The data and the candidates.

    Attributes
    ----------
    columns : Columns
    noise : ndarray, shape (n_bands, n, n)
        The measured covariance of each band.
    known : float
        How well that is known: see :class:`~mne_sbl.core.noise.measure.MeasuredNoise`.
    spread : ndarray, shape (n, n)
        The covariance of diffuse activity, with a trace of 1.
    families : list of Family
        The first is plain dipoles, of which the ongoing activity is made.
    allowed : tuple of int
        The families that a response may come from, perhaps with ``DIFFUSE``.
    eeg : ndarray, shape (n, n) | None
        Takes the EEG's part of a field, if there is MEG too.
    """

    columns: Columns
    tiles: Tiles
    noise: np.ndarray
    known: float
    spread: np.ndarray
    families: list[Family]
    allowed: tuple[int, ...]
    eeg: np.ndarray | None = None

    @cached_property
    def _diagonalised(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.noise)
        noise = self.noise if np.ptp(self.noise, axis=0).any() else self.noise[:1]
        roots = np.linalg.inv(np.linalg.cholesky(noise))
        powers, turns = np.linalg.eigh(roots @ self.spread @ roots.transpose(0, 2, 1))
        bases = turns[:, :, ::-1].transpose(0, 2, 1) @ roots
        return np.resize(bases, (count, *bases.shape[1:])), np.resize(powers[:, ::-1].clip(0), (count, powers.shape[1]))

    @property
    def bases(self) -> np.ndarray:
        """For each band, the rows that make its noise white and ``spread`` diagonal."""
        return self._diagonalised[0]

    @cached_property
    def diffuse(self) -> np.ndarray:
        """That diagonal for each column, shape (n_columns, n)."""
        return self._diagonalised[1][self.columns.band]

    @cached_property
    def data(self) -> np.ndarray:
        """Each column in its band's basis, shape (n_columns, n)."""
        pairs = zip(self.columns.bands, self.bases, strict=True)
        return np.vstack([self.columns.values[band] @ basis.T for band, basis in pairs])

    @cached_property
    def groups(self) -> np.ndarray:
        """The group of each spatial component."""
        return rank_octaves(len(self.spread))

    def empty(self) -> State:
        """Return the state with no source and the noise as measured."""
        shape = self.noise.shape[:2]
        return State((), np.ones((shape[0], self.groups[-1] + 1)), np.ones(shape), np.ones(len(self.columns.count)))

    def is_ongoing(self, term: Term) -> bool:
        """Tell whether a term is part of the noise."""
        return bool(self.tiles.is_ongoing[term.tiles[0]])

    def gained(self, fields: np.ndarray, eeg_gain: float) -> np.ndarray:
        """Scale the EEG's part of fields, shape (..., n)."""
        return fields if self.eeg is None else fields + (eeg_gain - 1) * fields @ self.eeg.T

    def noise_prior(self, values: tuple[float, ...]) -> float:
        """Interpolate a prior that depends on how well the noise is known."""
        return float(np.exp(np.interp(self.known, (0, 1, 2), np.log(values))))

    @cached_property
    def dofs(self) -> tuple[float, float, float]:
        """Of the inverse-gamma priors on the groups' levels and on the components'."""
        return self.noise_prior(GROUP_DOF), self.noise_prior(COMPONENT_DOF), COLUMN_DOF

    @cached_property
    def _ongoing(self) -> tuple[float, float]:
        return np.log(self.noise_prior(ONGOING_ODDS)), self.noise_prior(ONGOING_POWER)

    def log_prior(self, state: State) -> float:
        """Return the log prior of a state, over that of the empty one."""
        total = -0.5 * (np.log(state.eeg_gain) / EEG_GAIN_ERROR) ** 2
        for levels, dof in zip((state.group_levels, state.levels, state.column_levels), self.dofs, strict=True):
            total -= dof / 2 * np.sum(1 / levels + np.log(levels) - 1)
        places = set()
        for term in state.terms:
            total += self.term_prior(term, is_shared=(term.family, term.index) in places)
            if term.family != DIFFUSE and self.families[term.family].shape == "rotating":
                places.add((term.family, term.index))
        return float(total)

    def term_prior(self, term: Term, is_shared: bool = False) -> float:
        """Return the log prior of one term."""
        tiles = list(term.tiles)
        total = self.tiles.log_prior[tiles].sum() + (len(tiles) - 1) * np.log(TILE_ODDS)
        total += self.place_prior(term.family, term.index, term.factor, is_shared)
        size = term.gamma @ self.rates(tiles, np.sum(term.factor**2))
        return float(total + self.size_prior(term.family, self.is_ongoing(term), term.gamma.sum(), size))

    def place_prior(self, family: int, index: int | np.ndarray, factor: np.ndarray, is_shared: bool | np.ndarray = False) -> np.ndarray:
        """Return the log prior of candidates and their directions, over an even one."""
        if family == DIFFUSE:
            return np.zeros(())
        members = self.families[family]
        shared = is_shared * np.log(len(members))
        return members.log_prior[index] + members.direction_prior(factor[..., 0, :]) + shared

    def rates(self, tiles: list[int] | np.ndarray, moment: float | np.ndarray) -> np.ndarray:
        """Return what turns each tile's γ into a size, of which 1 is typical.

        A response's size is its squared ``moment`` for a unit field, times its energy. That of
        ongoing activity is its power over the noise's.
        """
        ongoing = 1 / (self.tiles.size[tiles] * self._ongoing[1])
        return np.where(self.tiles.is_ongoing[tiles], ongoing, moment / TYPICAL_ENERGY)

    def size_prior(self, family: int, is_ongoing: bool | np.ndarray, energy: np.ndarray | float, size: np.ndarray | float) -> np.ndarray:
        """Return the log prior odds of a term, given its total γ and its size.

        They include the share of all fields that the data cannot tell from this one, which is
        (1 + γ)^(−1/2) for each of a dipole's five parameters (Kass and Wasserman's unit-information
        prior), but at least one candidate. Minus this is concave in γ.
        """
        tail = np.where(is_ongoing, ONGOING_TAIL, TAIL) * np.log1p(size)
        if family == DIFFUSE:
            return np.log(DIFFUSE_ODDS) - tail
        members = self.families[family]
        share = (1 + energy) ** -2.5 + (1 + energy) ** (-members.n_angles / 2) / len(members)
        return np.where(is_ongoing, self._ongoing[0], np.log(ODDS)) + np.log(share) - tail

    def slopes(self, term: Term) -> np.ndarray:
        """Return the derivative of minus twice :meth:`term_prior` in each γ."""
        rates = self.rates(list(term.tiles), np.sum(term.factor**2))
        tail = ONGOING_TAIL if self.is_ongoing(term) else TAIL
        slopes = 2 * tail * rates / (1 + term.gamma @ rates)
        if term.family == DIFFUSE:
            return slopes
        members, energy = self.families[term.family], 1 + term.gamma.sum()
        shares = energy**-2.5, energy ** (-members.n_angles / 2) / len(members)
        return slopes + (5 * shares[0] + members.n_angles * shares[1]) / (energy * sum(shares))
