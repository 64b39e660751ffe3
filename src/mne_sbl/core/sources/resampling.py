"""Tests of a fitted state that resample the trials: sign flips, halves and permuted labels.

Every resample shares the fit's candidates, tiles and whitener. The p-values use the maximum
statistic (Nichols and Holmes, 2002), which corrects for the search, and count the data among the
resamples (Phipson and Smyth, 2010).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..noise.bands import from_segments
from ..noise.frame import Frame
from .data import Columns
from .model import DIFFUSE, Model, Term, diagonalised
from .posterior import Posterior, likelihood_gain
from .scan import Probes, best_tile
from .search import moved, refitted, strongest_term
from .tiles import VARIANCES

#: Resamples of each kind. The least p-value is 1 / 201, and a share is good to 0.035.
RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class Trials:
    """The averages of a fit and the trials behind them, in the model's coordinates.

    Attributes
    ----------
    averages : ndarray, shape (n_conditions, n, n_times)
        Each scaled to unit noise.
    weights : ndarray, shape (n_conditions,)
        The factors that did so.
    residuals : ndarray, shape (n_trials, n, n_times)
        The trials less their condition's mean, with unit noise.
    members : ndarray of bool, shape (n_conditions, n_trials)
        The trials that stand for each condition.
    """

    averages: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    members: np.ndarray

    @cached_property
    def mixing(self) -> np.ndarray:
        """What turns trials into averages with unit noise, shape (n_conditions, n_trials)."""
        return (self.members / np.sqrt(self.members.sum(axis=1, keepdims=True))).astype(np.float32)

    def flipped(self, rng: np.random.Generator) -> np.ndarray:
        """Return averages of noise alone: those of the residuals with random signs."""
        signs = rng.choice(np.array([-1, 1], np.float32), self.members.shape)
        return np.tensordot(self.mixing * signs, self.residuals, 1)

    def halves(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the averages of two random halves of each condition, with unit noise."""
        signs = np.zeros(self.members.shape, np.float32)
        for row, members in zip(signs, self.members, strict=True):
            row[members] = rng.permutation(np.resize([-1, 1], members.sum()))
        apart = np.tensordot(self.mixing * signs, self.residuals, 1)
        return [(self.averages + sign * apart) / np.sqrt(2) for sign in (1, -1)]

    def around(self, averages: np.ndarray) -> np.ndarray:
        """Return the trials that would give these averages."""
        own = np.sqrt(1 - np.max(self.mixing**2, axis=0))[:, None, None]  # undoes Bessel's factor
        return own * self.residuals + np.tensordot(self.mixing.T, averages, 1)


@dataclass(frozen=True, eq=False)
class Resampler:
    """Repeats parts of the search that found ``best``. ``error`` is the forward's variance."""

    best: Posterior
    frame: Frame
    error: float
    trials: Trials

    def null_gains(self) -> Iterator[float]:
        """Yield the gain of the best source, anywhere, in each average of flipped trials."""
        rng, probes = np.random.default_rng(0), Probes(self._blind)
        for _ in range(RESAMPLES):
            model = replace(self._blind, columns=self._columns(self.trials.flipped(rng)))
            yield strongest_term(Posterior(model, model.empty()), probes)[1]

    def gain(self, numbers: list[int]) -> float:
        """Return the same statistic for the source with these terms, given the other sources."""
        terms = self.best.terms
        others = tuple(term for number, term in enumerate(terms) if number not in numbers)
        state = replace(self._blind.empty(), terms=others, eeg_gain=self.best.state.eeg_gain)
        rest = Posterior(self._blind, state)
        term, gain = best_tile(rest, max((terms[n] for n in numbers), key=_energy), False)
        if term.family == DIFFUSE:
            return gain
        return max(gain, best_tile(rest, moved(rest, term, "near"), False)[1])

    def halves(self) -> Iterator[tuple[Term, ...]]:
        """Yield the terms that each half of the trials keeps, at the places where it puts them."""
        rng, model = np.random.default_rng(1), self.best.model
        terms = tuple(replace(term, gamma=term.gamma / 2) for term in self.best.terms)
        for _ in range(RESAMPLES // 2):
            for half in self.trials.halves(rng):
                other = replace(model, columns=self._columns(half), unit=model.unit * np.sqrt(2))
                yield refitted(Posterior(other, replace(self.best.state, terms=terms))).terms

    def differences(self, filters: np.ndarray) -> np.ndarray:
        """Return a p-value for each row of ``filters``: does its time course differ by condition?

        The statistic is the evidence for a difference in the best tile. The labels are permuted,
        and the maximum is taken over the filters.
        """
        trials, rng = self.trials, np.random.default_rng(2)
        common = trials.weights / np.linalg.norm(trials.weights)
        centring = np.eye(len(common)) - np.outer(common, common)
        seen = replace(trials, residuals=filters @ trials.residuals)
        values = self.frame.analyse(
            seen.around(np.tensordot(centring, filters @ trials.averages, 1))
        )[trials.members.any(axis=0)]
        values /= np.sqrt(np.mean(values**2, axis=0)) + 1e-300
        contrasts = (centring @ trials.mixing)[:, trials.members.any(axis=0)]
        observed = self._tile_gains(contrasts, values)
        null = [
            self._tile_gains(rng.permutation(contrasts, axis=1), values).max()
            for _ in range(RESAMPLES)
        ]
        return p_values(observed, np.array(null))

    def _tile_gains(self, contrasts: np.ndarray, values: np.ndarray) -> np.ndarray:
        model, gains = self.best.model, []
        table = np.zeros((len(model.columns.count), len(VARIANCES)))
        for match in np.linalg.norm(np.tensordot(contrasts, values, 1), axis=0):
            table[model.columns.is_mean] = likelihood_gain(
                match[:, None], np.ones(1), VARIANCES, np.asarray(len(contrasts) - 1)
            )
            scores = model.tiles.sums(table).max(axis=1) + model.tiles.log_prior
            gains.append(scores[~model.tiles.is_ongoing].max())
        return np.array(gains)

    def _columns(self, averages: np.ndarray) -> Columns:
        return Columns.of(self.frame, averages, locked=True).limited(self.error)

    @cached_property
    def _blind(self) -> Model:
        """The model with its noise measured on the trials as they are, their mean included.

        That does not depend on their signs. A covariance of the residuals has seen the flipped
        averages and not the real one, which would make the real one look louder.
        """
        model = self.best.model
        values = self.frame.analyse(self.trials.around(self.trials.averages))
        parts = [values[..., band] for band in self.frame.bands]
        bands = from_segments(parts, [np.eye(len(model.spread)), model.spread])
        bases, spreads = diagonalised(np.array(bands), model.spread)
        columns = self._columns(self.trials.averages)
        return replace(model, columns=columns, bases=bases, spreads=spreads)


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return the share of the null statistics, and the observed one, that are as large as it."""
    return (1 + np.sum(null >= observed[:, None], axis=1)) / (1 + len(null))


def _energy(term: Term) -> float:
    return float(term.gamma.sum())
