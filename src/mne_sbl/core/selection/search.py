"""Search for the set of sources with the greatest evidence."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..gamma_map import gamma_map
from ..hyperpriors import Exponential
from ..solvers.driver import ConvergenceWarning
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
START_TOLERANCE = 0.3
#: Sources whose fields correlate above this adapt to each other's moves, and above that they may
#: take over from each other.
COUPLED = 0.1
HEIR = 0.25
#: A trial goes on only while this many more sweeps like the last would make it pay.
PATIENCE = 2.0
#: A change in the log evidence too small to be worth another sweep.
SETTLED = 0.3
#: The share of the data's energy that single-precision scans get wrong.
ROUNDING = 1e-6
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
    margin : float
        The log Bayes factor that a source must have to spare.
    learned_scale : float | None
        s², once the sources have shown it.
    physical : ndarray, shape (r,) | None
        What turns each component's power back into physical power, relative to the largest. The
        prior is on physical amplitude, whatever weights the components have been given.
    """

    data: np.ndarray
    families: Sequence[Family]
    margin: float = 0.0
    learned_scale: float | None = None
    physical: np.ndarray | None = None

    @cached_property
    def scale(self) -> float:
        """s², the prior variance of a source's factor."""
        power = float(np.mean(np.sum(self.data**2, axis=0) * self.weights))
        return self.learned_scale or AMPLITUDE_SHARE * power

    @cached_property
    def weights(self) -> np.ndarray:
        """``physical``, or ones."""
        return np.ones(self.data.shape[1]) if self.physical is None else self.physical

    def start(self, solver: str) -> list[Pick]:
        """Fit all the sources at once by γ-MAP, which correlated sources do not mislead."""
        family = self.families[0]
        subset = np.arange(0, len(family), max(len(family) // START_COMPONENTS, 1))
        n_axes, (n, r) = family.gain.shape[1], self.data.shape
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            start = gamma_map(
                family.gain[subset].reshape(-1, n).T,
                self.data,
                START_NOISE,
                group_size=n_axes,
                hyperprior=Exponential(n_axes * self.weights.mean() / (r * self.scale)),
                solver=solver,
                tol=START_TOLERANCE,
            )
        active = np.flatnonzero(start.gamma)
        moments = start.mean.reshape(len(subset), n_axes, r)[active]
        fields = family.gain[subset[active]].transpose(0, 2, 1) @ moments
        picks = []
        for row in np.argsort(-np.sum(fields**2, axis=(1, 2)))[: self._most]:
            # Each becomes the source that best explains its own share of the fit.
            only = subset[active[row : row + 1]]
            picks.append(
                self._pick(
                    0, only, family.scan(Rest(fields[row], []), only, self.scale, self.physical)
                )[0]
            )
        return picks

    def settle(self, picks: Sequence[Pick]) -> list[Pick]:
        """Move the sources to their best places, and drop those that do not pay for themselves."""
        return self._pruned(self._moved(self._pruned(picks)))

    def improve(self, picks: list[Pick]) -> tuple[list[Pick], bool]:
        """Add and drop settled sources while that pays. Also tell whether it came to an end."""
        for _ in range(MAX_ROUNDS):
            target = log_evidence(self.data, picks) + self._tolerance
            trials = (t for t in self._trials(picks, target) if log_evidence(self.data, t) > target)
            settled = (self.settle(trial) for trial in trials)
            better = next((t for t in settled if log_evidence(self.data, t) > target), None)
            if better is None:
                return picks, True
            picks = better
        return picks, False

    def best(self, rest: Rest, centre: np.ndarray | None) -> tuple[Pick, float]:
        """Return the best addition to ``rest`` near ``centre``, and its log Bayes factor."""
        found = (self._pick(*scan) for scan in self.scans(rest, centre, REACH))
        return max(found, key=lambda each: each[1])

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
            (number, subset, self.families[number].scan(rest, subset, self.scale, self.physical))
            for number, subset in enumerate(subsets)
            if len(subset)
        ]

    @cached_property
    def _tolerance(self) -> float:
        return SETTLED + ROUNDING * float(np.vdot(self.data, self.data))

    @property
    def _most(self) -> int:
        return min(MAX_SOURCES, max(len(self.data) // 2, 1))

    def _trials(self, picks: list[Pick], target: float) -> Iterator[list[Pick]]:
        """Yield the fit with one source more, then with each one less, the others adapting."""
        if len(picks) < self._most:
            new = self._newcomer(picks)
            yield self._pruned(self._moved([*picks, new], _coupled(picks, new), target))
        for index in np.argsort(log_bayes_factors(self.data, picks)):
            others = without(picks, index)
            if heirs := _coupled(others, picks[index], HEIR):
                yield self._moved(others, heirs, target)

    def _moved(
        self, picks: list[Pick], queue: list[int] | None = None, target: float = -np.inf
    ) -> list[Pick]:
        """Move each queued source to its best place given the others, until none gains.

        A source that gains puts those coupled to it back in the queue. A trial that is too far
        short of its ``target`` to get there is given up.
        """
        picks, current = list(picks), log_evidence(self.data, picks)
        queue = list(range(len(picks))) if queue is None else queue
        for _ in range(MAX_ROUNDS):
            before, stirred = current, set()
            for index in queue:
                last = current
                picks[index], current = self._best(without(picks, index), self.centre(picks[index]))
                stirred.discard(index)
                if current > last + self._tolerance:
                    stirred.update(_coupled(picks, picks[index]))
            queue = sorted(stirred)
            if not queue or current + PATIENCE * (current - before) < target:
                break
            if current < before + self._tolerance:
                break
        return picks

    def _pruned(self, picks: Sequence[Pick]) -> list[Pick]:
        """Drop the sources that do not pay for themselves, weakest first."""
        while picks and (factors := log_bayes_factors(self.data, picks)).min() <= 0:
            picks = without(picks, int(factors.argmin()))
        return list(picks)

    def _best(self, others: Sequence[Pick], centre: np.ndarray | None) -> tuple[Pick, float]:
        """Return the best source to add near ``centre``, and the log evidence with it."""
        rest = Rest(self.data, [pick.fields for pick in others])
        pick, gain = self.best(rest, centre)
        return pick, rest.log_likelihood + sum(other.log_prior for other in others) + gain

    def _newcomer(self, picks: Sequence[Pick]) -> Pick:
        """Return the best source to add anywhere: the best of a coarse grid, moved to its peak."""
        rest = Rest(self.data, [pick.fields for pick in picks])
        found = (
            self._pick(
                number, family.coarse, family.scan(rest, family.coarse, self.scale, self.physical)
            )
            for number, family in enumerate(self.families)
        )
        pick = max(found, key=lambda best: best[1])[0]
        return self._best(picks, self.centre(pick))[0]

    def _pick(self, number: int, subset: np.ndarray, scores: Scores) -> tuple[Pick, float]:
        """Return the best of a scan, and its log Bayes factor."""
        row = int(scores.total.argmax())
        factor = scores.factors[row].astype(float)
        factor = factor[:, factor.any(axis=0)]
        index, log_prior = int(subset[row]), float(scores.log_prior[row]) + LOG_ODDS - self.margin
        pick = Pick(number, index, factor, self.families[number].gain[index].T @ factor, log_prior)
        return pick, float(scores.log_likelihood[row]) + log_prior


def _coupled(picks: Sequence[Pick], source: Pick, least: float = COUPLED) -> list[int]:
    """Return the sources whose fields overlap this one's, the closest first."""
    overlaps = np.array(
        [
            np.linalg.norm(p.fields.T @ source.fields) / (np.linalg.norm(p.fields) + 1e-300)
            for p in picks
        ]
    ) / (np.linalg.norm(source.fields) + 1e-300)
    return [int(index) for index in np.argsort(-overlaps) if overlaps[index] > least]
