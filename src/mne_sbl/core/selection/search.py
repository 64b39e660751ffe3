"""Search for the set of sources with the greatest evidence."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..gamma_map import gamma_map
from ..hyperpriors import Exponential
from .families import Family, Scores
from .model import Pick, Rest, log_bayes_factors, log_evidence, without

#: The prior odds on one more source. A source must be this much more probable than none.
LOG_ODDS = float(np.log(1 / 10))
#: The prior variance of a moment, as a share of what one typical source would need to explain all
#: the data. It follows the data, so that units, spikes and phantoms need no other setting.
AMPLITUDE_SHARE = 0.01
#: How far one move can take a source, in metres.
REACH = 0.02
#: The starting fit runs on about this many components, spread evenly. Moves then refine them.
START_COMPONENTS = 1200
#: The starting fit takes the noise as this many times too large, to leave out what cannot pay.
START_NOISE = 3.0
#: A change in the log evidence too small to be worth another sweep.
SETTLED = 0.2
#: The most sources in a fit, and the most rounds of moves.
MAX_SOURCES = 40
MAX_ROUNDS = 100


@dataclass(frozen=True)
class Search:
    """The data and the candidates.

    Attributes
    ----------
    data : ndarray, shape (n, r)
        Temporal components with unit noise.
    families : sequence of Family
        The first gives the starting fit.
    """

    data: np.ndarray
    families: Sequence[Family]

    @property
    def scale(self) -> float:
        """s², the prior variance of a source's factor."""
        return AMPLITUDE_SHARE * float(np.vdot(self.data, self.data)) / self.data.shape[1]

    def run(self, start: Sequence[Pick]) -> tuple[list[Pick], bool]:
        """Return the best sources found from ``start``, and whether no move could improve them."""
        picks = self._pruned(self._settled(self._pruned(list(start))))
        for _ in range(MAX_ROUNDS):
            better = self._improved(picks)
            if better is None:
                return picks, True
            picks = better
        return picks, False

    def centre(self, pick: Pick) -> np.ndarray | None:
        """Return a source's place, if its family has places."""
        centres = self.families[pick.family].centres
        return None if centres is None else centres[pick.index]

    def scans(
        self, rest: Rest, centre: np.ndarray | None, radius: float
    ) -> list[tuple[int, np.ndarray, Scores]]:
        """Score every component near ``centre``: (family, indices, scores) for each family."""
        subsets = [family.near(centre, radius) for family in self.families]
        return [
            (number, subset, self.families[number].scan(rest, subset, self.scale))
            for number, subset in enumerate(subsets)
            if len(subset)
        ]

    def _best(self, others: Sequence[Pick], centre: np.ndarray | None) -> Pick:
        rest = Rest(self.data, [pick.fields for pick in others])
        found = self.scans(rest, centre, REACH)
        number, subset, scores = max(found, key=lambda scan: scan[2].total.max())
        return self._pick(number, subset, scores, int(scores.total.argmax()))

    def _pick(self, number: int, subset: np.ndarray, scores: Scores, row: int) -> Pick:
        factor = scores.factors[row].astype(float)
        factor = factor[:, factor.any(axis=0)]
        index = int(subset[row])
        fields = self.families[number].gain[index].T @ factor
        return Pick(number, index, factor, fields, float(scores.log_prior[row]) + LOG_ODDS)

    def start(self, solver: str) -> list[Pick]:
        """Fit all the sources at once by γ-MAP, which correlated sources do not mislead."""
        family = self.families[0]
        subset = np.arange(0, len(family), max(len(family) // START_COMPONENTS, 1))
        n_axes, (n, r) = family.gain.shape[1], self.data.shape
        with warnings.catch_warnings(action="ignore"):  # a rough start is enough
            start = gamma_map(
                family.gain[subset].reshape(-1, n).T,
                self.data,
                START_NOISE,
                group_size=n_axes,
                hyperprior=Exponential(n_axes / (r * self.scale)),
                solver=solver,
                tol=0.3,
            )
        active = np.flatnonzero(start.gamma)
        moments = start.mean.reshape(len(subset), n_axes, r)[active]
        fields = family.gain[subset[active]].transpose(0, 2, 1) @ moments
        picks: list[Pick] = []
        for row in np.argsort(-np.sum(fields**2, axis=(1, 2)))[: self._most]:
            # Each becomes the source that best explains its own share of the fit.
            only = subset[active[row : row + 1]]
            picks.append(
                self._pick(0, only, family.scan(Rest(fields[row], []), only, self.scale), 0)
            )
        return picks

    @property
    def _most(self) -> int:
        return min(MAX_SOURCES, max(len(self.data) // 2, 1))

    def _improved(self, picks: list[Pick]) -> list[Pick] | None:
        """Add a source or drop one, let the others adapt, and keep the first change that pays."""
        current = log_evidence(self.data, picks)
        if len(picks) < self._most:
            added = self._pruned(self._settled([*picks, self._best(picks, None)]))
            if log_evidence(self.data, added) > current + SETTLED:
                return added
        for index in np.argsort(log_bayes_factors(self.data, picks)):
            dropped = self._settled(without(picks, index))
            if log_evidence(self.data, dropped) > current + SETTLED:
                return self._pruned(dropped)
        return None

    def _settled(self, picks: list[Pick]) -> list[Pick]:
        """Move each source in turn to its best place given the others, until none gains."""
        picks, current = list(picks), log_evidence(self.data, picks)
        for _ in range(MAX_ROUNDS):
            for index in range(len(picks)):
                picks[index] = self._best(without(picks, index), self.centre(picks[index]))
            last, current = current, log_evidence(self.data, picks)
            if current < last + SETTLED:
                break
        return picks

    def _pruned(self, picks: list[Pick]) -> list[Pick]:
        """Drop the sources that do not pay for themselves, weakest first."""
        while picks:
            factors = log_bayes_factors(self.data, picks)
            if factors.min() > 0:
                break
            picks = without(picks, int(factors.argmin()))
        return picks
