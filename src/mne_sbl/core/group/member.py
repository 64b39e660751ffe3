"""One person's evidence for a source near each centre of the group model.

The person is first fitted alone. A site's source is then either one of those own sources, or a
further one in what they leave. Own sources count only by where and when they are, however strong,
so that one person cannot make a site.

Everything here is even in the data: it is the same if their sign is changed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..sources.families import CLOSE_TO_NORMAL
from ..sources.model import MOMENT, Model, State, Term
from ..sources.places import OVERDISPERSION
from ..sources.posterior import Posterior, likelihood_gain
from ..sources.scan import Places, further_tile
from ..sources.search import MAX_TILES
from .shared_prior import MOMENTS, SCATTERS, SitePosterior

#: The family of the candidates.
DIPOLES = 1
#: A Bayes factor is the mean over this many dipoles, drawn from the prior.
_PROBES = 4096
#: The energy, in units of the noise, with which the brain is surveyed: a third of what one
#: person's fit needs.
_FAINT = 16.0
#: The standard deviation of the log of a person's moment around the site's.
MOMENT_SPREAD = 0.5
#: Nats. Evidence from what a person's own fit left is cut here, within single precision.
_MOST = 40.0
#: The scatter's Gaussian ends at this many standard deviations.
_REACH = 2.5
_TINY = 1e-20


@dataclass(frozen=True, eq=False)
class Progress:
    """What changes as sites are added: the state, and the term that is the source at each site."""

    state: State
    terms: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Member:
    """A person's model, with its candidates at ``places`` on the group's anatomy, in metres.

    ``tiles`` are the person's that are most like each of the group's. ``own`` has the stand-ins of
    each of their own sources, and their probabilities, by its term.
    """

    model: Model
    places: np.ndarray
    tiles: np.ndarray
    own: dict[int, tuple[Places, np.ndarray]]

    def survey(self, progress: Progress, centres: np.ndarray) -> np.ndarray:
        """Return the log Bayes factor for a faint source, shape (n_centres, n_tiles)."""
        tiles, rest = self.model.tiles, Posterior(self.model, progress.state)
        indices, _, match, sensitivity = self._probed(rest, np.arange(len(self.places)))
        size, profiles = tiles.size[self.tiles], tiles.profiles[self.tiles].toarray()
        ratios = (profiles * np.maximum(_FAINT / size, size**-0.5)[:, None]).astype(np.float32)
        gains = (match**2 / sensitivity).T @ (ratios / (1 + ratios)).T - np.log1p(ratios).sum(1)
        factors = self._factors(gains / 2)
        for number in self.own.keys() - progress.terms:
            factors += np.outer(self._intensity(number)[indices], self._timing(rest, number))
        # Each dipole counts at its nearest centre, which makes the kernel small.
        nearest = KDTree(centres).query(self.places[indices])[1]
        entries = np.ones(len(nearest), np.float32), (nearest, np.arange(len(nearest)))
        cells = sparse.csr_array(entries, (len(centres), len(nearest)))
        kernel = _gaussian(centres, centres, SCATTERS[-1])
        return np.log(
            kernel @ (cells @ factors) / (kernel @ cells.sum(axis=1) + _TINY)[:, None] + _TINY
        )

    def weigh(self, progress: Progress, centres: np.ndarray, tile: int) -> np.ndarray:
        """Return the log Bayes factor in one tile, shape (n_scatters, n_centres, n_moments)."""
        rest, gaps = Posterior(self.model, progress.state), KDTree(centres).query(self.places)[0]
        near = np.flatnonzero(gaps <= gaps.min() + _REACH * SCATTERS[-1])
        indices, _, further = self._further(rest, near, tile, MOMENTS)
        near, inverse, counts = np.unique(indices, return_inverse=True, return_counts=True)
        spread = _moment_density(MOMENTS)
        factors = np.array([np.bincount(inverse, each) / counts for each in further]).T
        factors = factors @ (spread / spread.sum(axis=0))
        for number in self.own.keys() - progress.terms:
            odds = _moment_density(np.array([self._moment(rest.terms[number])]))
            odds *= self._timing(rest, number)[tile] / odds.mean()
            factors += np.outer(self._intensity(number)[near], odds)
        kernels = np.array([_gaussian(centres, self.places[near], each) for each in SCATTERS])
        return np.log(kernels @ factors / (kernels.sum(axis=2, keepdims=True) + _TINY) + _TINY)

    def joined(self, progress: Progress, site: SitePosterior, tile: int) -> Progress:
        """Give the person their most probable source at a site, however little shows of it."""
        rest, terms = Posterior(self.model, progress.state), list(progress.state.terms)
        squares = np.sum((self.places - site.centre) ** 2, axis=1)
        prior = np.exp((squares.min() - squares) / (2 * site.scatter**2))
        near = np.flatnonzero(prior > np.exp(-(_REACH**2) / 2))
        indices, directions, (factors,) = self._further(rest, near, tile, np.array([site.moment]))
        odds = {n: prior @ self._intensity(n) for n in self.own.keys() - progress.terms}
        number = max(odds, key=odds.__getitem__, default=-1)
        factors *= prior[indices]
        if odds.get(number, 0) > factors.mean() * len(near):
            places, probability = self.own[number]
            row = int(np.argmax(probability * prior[places.indices]))
            terms[number] = places.term(terms[number], row)
            return Progress(replace(rest.state, terms=tuple(terms)), (*progress.terms, number))
        index, direction = int(indices[factors.argmax()]), directions[factors.argmax()]
        power = np.sum((direction @ self.model.families[DIPOLES].gain[index]) ** 2)
        gamma = power * self._energies(np.array([site.moment]), tile)
        term = Term(DIPOLES, index, direction / np.sqrt(power), (int(self.tiles[tile]),), gamma)
        while len(term.tiles) < MAX_TILES:
            grown, gain = further_tile(rest.with_terms(*terms, term), term)
            if gain < 0:
                break
            term = grown
        return Progress(replace(rest.state, terms=(*terms, term)), (*progress.terms, len(terms)))

    def _probed(self, rest: Posterior, near: np.ndarray) -> tuple[np.ndarray, ...]:
        """Draw dipoles at these places. Return their places, their directions and their probes."""
        family, rng = self.model.families[DIPOLES], np.random.default_rng(0)
        indices = np.resize(rng.permutation(near[family.gain[near].any(axis=(1, 2))]), _PROBES)
        directions = rng.standard_normal((_PROBES, 1, family.gain.shape[1]), np.float32)
        if family.shape == "cortical":
            directions[rng.random(_PROBES) < 0.5, :, :2] *= CLOSE_TO_NORMAL
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        return indices, directions, *rest.probe((directions @ family.gain[indices])[:, 0])

    def _further(
        self, rest: Posterior, near: np.ndarray, tile: int, moments: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw dipoles, and return the Bayes factor for each of them with each moment too."""
        indices, directions, match, sensitivity = self._probed(rest, near)
        used = np.flatnonzero(profile := self.model.tiles.profile(self.tiles[tile]))
        variances = np.outer(self._energies(moments, tile), profile[used]).astype(np.float32)
        probes, count = (match[used], sensitivity[used]), np.ones(1, np.float32)
        gains = [likelihood_gain(*probes, each[:, None], count).sum(axis=0) for each in variances]
        return indices, directions, self._factors(np.array(gains))

    def _factors(self, gains: np.ndarray) -> np.ndarray:
        """Turn gains in log likelihood into Bayes factors, allowing for misjudged noise."""
        return np.exp(np.clip(gains / self.model.noise_prior(OVERDISPERSION), -_MOST, _MOST))

    def _intensity(self, number: int) -> np.ndarray:
        """Return an own source's probability at each place, over the rate of such sources.

        The rate is the mean of its posterior from the person's others, under Jeffreys's prior.
        """
        places, probability = self.own[number]
        rate = (len(self.own) - 0.5) / len(self.places)
        return np.bincount(places.indices, probability, len(self.places)) / rate

    def _timing(self, rest: Posterior, number: int) -> np.ndarray:
        """Return the odds of an own source's time and band given each tile, with a mean of 1."""
        profiles = self.model.tiles.profiles[self.tiles]
        alike = ((profiles @ rest.variances[number]) ** 2 / profiles.power(2).sum(axis=1)) ** 2
        return alike / (alike.mean() + _TINY**2)

    def _energies(self, moments: np.ndarray, tile: int) -> np.ndarray:
        """Return the γ that these peak moments give to a typical candidate."""
        return (moments / self.model.unit) ** 2 / self.model.tiles.power[self.tiles[tile]]

    def _moment(self, term: Term) -> float:
        rates = self.model.rates(term, np.array(term.tiles), np.sum(term.factor**2))
        return float(np.clip(MOMENT * np.sqrt(term.gamma @ rates), MOMENTS[0], MOMENTS[-1]))


def _moment_density(moments: np.ndarray) -> np.ndarray:
    """Return the relative density of people's moments (rows) given each of a site's."""
    return np.exp(-0.5 * (np.log(moments[:, None] / MOMENTS) / MOMENT_SPREAD) ** 2)


def _gaussian(centres: np.ndarray, places: np.ndarray, scatter: float) -> np.ndarray:
    """Return the relative density of each place (columns) given each centre."""
    squares = (cdist(centres, places, "sqeuclidean") / scatter**2).astype(np.float32)
    return np.exp(-squares.clip(max=_REACH**2) / 2) * (squares < _REACH**2)
