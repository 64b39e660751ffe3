"""The default model's state and its priors. ``posterior.py`` has the likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..noise.pattern import rank_octaves
from .data import Columns
from .families import Family
from .tiles import Tiles

# A prior with three values depends on how well the noise is known: as a model, from a covariance,
# or from the trials. docs/model.md gives the source of each.

#: The prior odds of 0.1 on one more term, times the hundred or so tiles and directions that fit it
#: about as well as the one that is scored.
ODDS = 10.0
#: Nats that a focal term pays for each spatial dimension, where the noise may be misjudged.
#: Fewer sensors see the same noise, so at least 64 dimensions count. With no baseline either,
#: it is doubled.
MISFIT = (0.09, 0.06, 0.01)
#: The prior odds on diffuse activity,
DIFFUSE_ODDS = (0.05, 0.25, 0.04)
#: and on one more tile for a term,
TILE_ODDS = 0.1
#: The mean power of ongoing activity over that of the noise in its octave. It is exponential.
ONGOING_POWER = 6.0
#: The same for the white currents in diffuse activity, for each sample that they fill: in few
#: samples nothing shows that they are independent, and they could mimic dipoles.
DIFFUSE_POWER = 3.0
#: A source's peak moment is Student-t, with this scale in A·m and these degrees of freedom.
MOMENT, MOMENT_DOF = 20e-9, 3.0
#: The degrees of freedom of the inverse-gamma priors on the noise's level in a band, in a group of
#: its spatial components, and in one of them.
LEVEL_DOF = ((80.0, 50.0, 1000.0), (40.0, 60.0, 1000.0), (16.0, 30.0, 1000.0))
#: The same for one column above the alpha band, where muscle and stimuli cause bursts.
BURST_DOF = 10.0
#: The standard deviation of the log of the EEG's gain against the MEG's. A skull's conductivity is
#: known to a factor of 2.
EEG_GAIN_ERROR = 0.25

#: The family of the diffuse term, which has none among the candidates.
DIFFUSE = -1

#: One value, or an array of them that broadcasts.
Values: TypeAlias = float | np.ndarray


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

    @property
    def place(self) -> tuple[int, int]:
        """Its family and index."""
        return self.family, self.index


@dataclass(frozen=True, eq=False)
class State:
    """Everything that the search changes.

    Attributes
    ----------
    levels : tuple of ndarray
        Factors on the noise in each band, each of shape (n_bands, n_groups): for all the spatial
        components together, for octaves of them, and for each.
    bursts : ndarray, shape (n_columns,)
        A further factor on the noise of each column.
    eeg_gain : float
    """

    terms: tuple[Term, ...]
    levels: tuple[np.ndarray, ...]
    bursts: np.ndarray
    eeg_gain: float = 1.0


def diagonalised(noise: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return :attr:`Model.bases` and :attr:`Model.spreads` for the noise of each band."""
    count = len(noise)
    roots = np.linalg.inv(np.linalg.cholesky(noise if np.ptp(noise, axis=0).any() else noise[:1]))
    powers, turns = np.linalg.eigh(roots @ spread @ roots.transpose(0, 2, 1))
    bases = turns[:, :, ::-1].transpose(0, 2, 1) @ roots
    powers = np.resize(powers[:, ::-1].clip(0), (count, len(spread)))
    return np.resize(bases, (count, *spread.shape)), powers


@dataclass(frozen=True, eq=False)
class Model:
    """The data and the candidates.

    Attributes
    ----------
    columns : Columns
    bases : ndarray, shape (n_bands, n, n)
        For each band, the rows that make its measured noise white and ``spread`` diagonal.
    spreads : ndarray, shape (n_bands, n)
        That diagonal.
    known : float
        How well the noise is known: see :class:`~mne_sbl.core.noise.measure.MeasuredNoise`.
    spread : ndarray, shape (n, n)
        The covariance of diffuse activity, with a trace of 1.
    white : float
        The share of white currents in it.
    families : list of Family
        The first is plain dipoles, of which the ongoing activity is made.
    allowed : tuple of int
        The families that a response may come from, perhaps with ``DIFFUSE``.
    unit : float
        The moment, in A·m, of a typical candidate's unit field.
    is_fast : ndarray of bool, shape (n_columns,)
        The columns whose noise may come in bursts.
    eeg : ndarray, shape (n, n) | None
        Takes the EEG's part of a field, if there is MEG too.
    """

    columns: Columns
    tiles: Tiles
    bases: np.ndarray
    spreads: np.ndarray
    known: float
    spread: np.ndarray
    white: float
    families: list[Family]
    allowed: tuple[int, ...]
    unit: float
    is_fast: np.ndarray
    eeg: np.ndarray | None = None

    @cached_property
    def diffuse(self) -> np.ndarray:
        """:attr:`spreads` for each column, shape (n_columns, n)."""
        return self.spreads[self.columns.band]

    @cached_property
    def data(self) -> np.ndarray:
        """Each column in its band's basis, shape (n_columns, n)."""
        pairs = zip(self.columns.bands, self.bases, strict=True)
        return np.vstack([self.columns.values[band] @ basis.T for band, basis in pairs])

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The bases stacked in float32, shape (n_bands × n, n), and the same times ``eeg``."""
        rows = self.bases.reshape(-1, len(self.spread)).astype(np.float32)
        return rows, None if self.eeg is None else rows @ self.eeg.astype(np.float32)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """For each of the state's levels, the group of each spatial component."""
        n = len(self.spread)
        return [np.zeros(n, int), rank_octaves(n), np.arange(n)]

    def empty(self) -> State:
        """Return the state with no source and the noise as measured."""
        return State(
            (),
            tuple(np.ones((len(self.bases), each[-1] + 1)) for each in self.groups),
            np.ones(len(self.columns.count)),
        )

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
    def dofs(self) -> list[float]:
        """Of the inverse-gamma priors on the state's levels."""
        return [self.noise_prior(each) for each in LEVEL_DOF]

    @cached_property
    def _misfit(self) -> float:
        return self.noise_prior(MISFIT) * max(len(self.spread), 64) * (2 if self.known < 0 else 1)

    @cached_property
    def _log_odds(self) -> tuple[float, float]:
        """Of a focal term, and of the diffuse one."""
        return np.log(ODDS) - self._misfit, np.log(self.noise_prior(DIFFUSE_ODDS))

    @property
    def kinds(self) -> tuple[bool, ...]:
        """What ``is_ongoing`` may be. A covariance or the trials hold ongoing activity already."""
        return (False, True) if self.known < 0.5 else (False,)

    def level_prior(self, state: State) -> float:
        """Return the log prior of a state's noise and gain, over that of the empty state's."""
        total = -0.5 * (np.log(state.eeg_gain) / EEG_GAIN_ERROR) ** 2
        for levels, dof in zip((*state.levels, state.bursts), (*self.dofs, BURST_DOF), strict=True):
            total -= dof / 2 * ((1 / levels + np.log(levels)).sum() - levels.size)
        return float(total)

    def count_prior(self, terms: Sequence[Term]) -> float:
        """The misfit guards against a first false source. Given one, others are likelier."""
        count = sum(term.family != DIFFUSE and not self.is_ongoing(term) for term in terms)
        return max(count - 1, 0) * self._misfit / 4

    def term_prior(self, term: Term, is_shared: bool = False) -> float:
        """Return the log prior of one term."""
        tiles = np.array(term.tiles)
        total = self.tiles.log_prior[tiles].sum() + (len(tiles) - 1) * np.log(TILE_ODDS)
        size = term.gamma @ self.rates(term, tiles, np.sum(term.factor**2))
        total += self.source_prior(
            term.family, term.index, term.factor, tiles[0], term.gamma.sum(), size, is_shared
        )
        return float(total)

    def rates(self, term: Term, tiles: np.ndarray, moment: Values) -> np.ndarray:
        """Return what turns the γ of a term in each of these tiles into a size. 1 is typical.

        A response's size is the square of its peak moment over ``MOMENT``, where ``moment`` is the
        squared moment of its unit field. That of other activity is its power over the noise's.
        """
        if term.family == DIFFUSE:
            return self.white / (self.tiles.size[tiles] ** 2 * DIFFUSE_POWER)
        response = moment * self.tiles.power[tiles] * (self.unit / MOMENT) ** 2
        if len(self.kinds) == 1:
            return response
        restored = 1.0
        if self.columns.restoring is not None:
            field = term.factor @ self.families[term.family].gain[term.index]
            restored += np.sum((field @ self.columns.restoring) ** 2)
        ongoing = restored / (self.tiles.octave_size[tiles] * ONGOING_POWER)
        return np.where(self.tiles.is_ongoing[tiles], ongoing, response)

    def source_prior(
        self,
        family: int,
        index: int | np.ndarray,
        factor: np.ndarray,
        tile: int | np.ndarray,
        energy: Values,
        size: Values,
        is_shared: Values = False,
    ) -> np.ndarray:
        """Return the log prior odds of terms with this first tile, total γ and size. It broadcasts.

        The density of the size is multiplied by the volume of moments, and the share
        of places, that the data cannot tell from this one. Minus the result is concave in γ.
        """
        if family == DIFFUSE:
            return np.asarray(self._log_odds[1] - size)
        members, is_ongoing = self.families[family], self.tiles.is_ongoing[tile]
        share = np.where(is_shared, 1, (1 + energy) ** -1.5 + 1 / len(members))
        rate = self.tiles.power[tile] * (self.unit / MOMENT) ** 2 / members.power[index]
        n_free = members.n_angles + 1
        response = n_free * np.log1p(1 / rate) + (n_free + MOMENT_DOF) * np.log1p(size)
        moment = -np.where(is_ongoing, members.n_angles * np.log1p(energy) + 2 * size, response) / 2
        return (
            self._log_odds[0]
            + members.log_prior[index]
            + members.direction_prior(factor[..., 0, :])
            + np.log(share)
            + moment
        )

    def slopes(self, term: Term, is_shared: bool = False) -> np.ndarray:
        """Return the derivative of minus twice :meth:`term_prior` in each γ."""
        rates = self.rates(term, np.array(term.tiles), np.sum(term.factor**2))
        if term.family == DIFFUSE:
            return 2 * rates
        members, energy = self.families[term.family], 1 + term.gamma.sum()
        place = 0 if is_shared else 3 / (energy + energy**2.5 / len(members))
        if self.is_ongoing(term):
            return place + members.n_angles / energy + 2 * rates
        return place + (members.n_angles + 1 + MOMENT_DOF) * rates / (1 + term.gamma @ rates)

    def shared(self, terms: Sequence[Term]) -> list[bool]:
        """Tell for each term whether it is a further direction of a rotating dipole."""
        can_turn = any(family.shape == "rotating" for family in self.families)
        return [
            can_turn
            and term.family != DIFFUSE
            and term.index in self.turning(term.family, terms[:number])
            for number, term in enumerate(terms)
        ]

    def turning(self, family: int, others: Sequence[Term]) -> list[int]:
        """Return the other terms' places where one of this family would make a rotating dipole."""
        members = self.families[family]
        return [
            other.index
            for other in others
            if other.family > 0
            and self.families[other.family].gain is members.gain
            and "rotating" in (members.shape, self.families[other.family].shape)
        ]

    def sources(self, terms: Sequence[Term]) -> list[list[int]]:
        """Group the terms that are responses into sources. A rotating dipole has several."""
        groups: list[list[int]] = []
        for number, (term, is_shared) in enumerate(zip(terms, self.shared(terms), strict=True)):
            same = [group for group in groups if is_shared and terms[group[0]].index == term.index]
            if same:
                same[0].append(number)
            elif not self.is_ongoing(term):
                groups.append([number])
        return groups
