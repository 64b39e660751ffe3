"""Where else a source could be, from the evidence of moving it while the others adapt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .adapt import adapting_rests
from .model import Pick, Rest
from .search import Search

#: Alternatives less probable than this share of the best are dropped.
NEGLIGIBLE = 1e-5
#: Alternatives are sought this far off, in metres. If the source is weak, or any that is not
#: negligible lies in the outer third of that reach, they are sought everywhere.
NEAR = 0.03
WEAK = 15.0


@dataclass(frozen=True)
class Alternatives:
    """The components that one source could be, most probable first.

    Attributes
    ----------
    families, indices : ndarray of int
    probability : ndarray
        It sums to 1.
    factors : list of ndarray
        The best factor of each.
    """

    families: np.ndarray
    indices: np.ndarray
    probability: np.ndarray
    factors: list[np.ndarray]

    def likeliest(self, most: int = 30) -> Iterator[tuple[int, int, np.ndarray, float]]:
        """Yield (family, index, factor, weight) for an even sample of the probability."""
        draws = np.searchsorted(np.cumsum(self.probability), (np.arange(most) + 0.5) / most)
        for row, count in zip(*np.unique(draws, return_counts=True), strict=True):
            yield self.families[row], self.indices[row], self.factors[row], count / most


def alternatives(search: Search, picks: Sequence[Pick]) -> list[Alternatives]:
    """Weigh the components as stand-ins for each source, the others free to shift a little."""
    rests = adapting_rests(search, picks)
    return [stand_ins(search, rest, search.centre(p)) for rest, p in zip(rests, picks, strict=True)]


def stand_ins(search: Search, rest: Rest, centre: np.ndarray | None) -> Alternatives:
    """Weigh the components as additions to ``rest``, in place of a source at ``centre``."""
    found, best = _weighed(search, rest, centre)
    if centre is not None:
        places = [
            centres[found.indices[found.families == number]]
            for number, family in enumerate(search.families)
            if (centres := family.centres) is not None
        ]
        if best < WEAK or np.any(np.linalg.norm(np.vstack(places) - centre, axis=1) > NEAR * 0.8):
            found, _ = _weighed(search, rest, None)
    return found


def _weighed(search: Search, rest: Rest, centre: np.ndarray | None) -> tuple[Alternatives, float]:
    scans = search.scans(rest, centre, NEAR)
    best = max(float(scores.total.max()) for _, _, scores in scans)
    families, indices, weights, factors = [], [], [], []
    for number, subset, scores in scans:
        weight = np.exp(scores.total.astype(float) - best)
        kept = weight > NEGLIGIBLE
        families.append(np.full(kept.sum(), number))
        indices.append(subset[kept])
        weights.append(weight[kept])
        factors += list(scores.factors[kept])
    weight = np.concatenate(weights)
    order = np.argsort(-weight)
    found = Alternatives(
        np.concatenate(families)[order],
        np.concatenate(indices)[order],
        weight[order] / weight.sum(),
        [factors[row] for row in order],
    )
    return found, best
