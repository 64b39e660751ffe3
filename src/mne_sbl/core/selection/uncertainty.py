"""Where else a source could be, from the evidence of moving it while the others adapt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .model import Pick, Rest, without
from .search import Search

#: How far the other sources may shift to make room, in metres, and along how many directions.
ADAPT_REACH = 0.008
ADAPT_DIRECTIONS = 4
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
    slack = [_slack(search, pick) for pick in picks]
    found = []
    for index, pick in enumerate(picks):
        fields = [other.fields for other in without(picks, index)]
        rest = Rest(search.data, [*fields, *slack[:index], *slack[index + 1 :]])
        found.append(stand_ins(search, rest, search.centre(pick)))
    return found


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


def _slack(search: Search, pick: Pick) -> np.ndarray:
    """Return the main changes in a source's field, shape (n, k), as it shifts a little."""
    family, centre = search.families[pick.family], search.centre(pick)
    if centre is None:
        return pick.fields[:, :0]
    gain = family.gain[family.near(centre, ADAPT_REACH)].astype(float)
    gram = gain @ gain.transpose(0, 2, 1)
    ridge = 1e-3 * np.einsum("maa->m", gram)[:, None, None] + 1e-30
    closest = np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), gain @ pick.fields)
    changes = np.hstack(list(gain.transpose(0, 2, 1) @ closest - pick.fields))
    directions, sizes, _ = np.linalg.svd(changes / np.sqrt(len(gain)), full_matrices=False)
    return (directions * sizes)[:, :ADAPT_DIRECTIONS]
