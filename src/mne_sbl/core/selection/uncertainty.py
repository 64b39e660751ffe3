"""Where else a source could be, from the evidence of moving it while the others adapt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .model import Pick, Rest, without
from .search import Search

#: How far the other sources may shift to make room, in metres, and along how many directions.
ADAPT_REACH = 0.008
ADAPT_DIRECTIONS = 4
#: Alternatives less probable than this share of the best are dropped.
NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Alternatives:
    """The components that one source could be.

    Attributes
    ----------
    families, indices : ndarray of int
    probability : ndarray
        It sums to 1.
    sizes : ndarray
        The norm of the best factor of each.
    """

    families: np.ndarray
    indices: np.ndarray
    probability: np.ndarray
    sizes: np.ndarray


def alternatives(
    search: Search, picks: Sequence[Pick], index: int, slack: Sequence[np.ndarray]
) -> Alternatives:
    """Weigh every component as a stand-in for one source, the others free to move by ``slack``."""
    fields = [pick.fields for pick in without(picks, index)]
    rest = Rest(search.data, [*fields, *slack[:index], *slack[index + 1 :]])
    scans = search.scans(rest, None, np.inf)
    total = np.concatenate([scores.total for _, _, scores in scans]).astype(float)
    weights = np.exp(total - total.max())
    kept = weights > NEGLIGIBLE
    return Alternatives(
        np.concatenate([np.full(len(subset), number) for number, subset, _ in scans])[kept],
        np.concatenate([subset for _, subset, _ in scans])[kept],
        weights[kept] / weights[kept].sum(),
        np.concatenate([np.linalg.norm(scores.factors, axis=(1, 2)) for _, _, scores in scans])[
            kept
        ],
    )


def slack_of(search: Search, pick: Pick) -> np.ndarray:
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
