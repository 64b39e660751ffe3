"""Let the other sources shift a little while one is moved.

Sources with overlapping fields hold each other in place: neither gains by moving alone. Giving the
others the main changes of their fields as extra fields frees the one that moves.
"""

from collections.abc import Sequence

import numpy as np

from .model import Pick, Rest, log_evidence, without
from .search import REACH, Search

#: How far the other sources may shift, in metres, or to this many neighbours on a coarse grid.
ADAPT_REACH = 0.008
FEWEST_NEIGHBOURS = 7
#: The number of changes in a field that stand for such a shift.
ADAPT_DIRECTIONS = 4


def adapting_rests(search: Search, picks: Sequence[Pick]) -> list[Rest]:
    """Return, for each source, what the others leave if they are free to shift."""
    slack = [_slack(search, pick) for pick in picks]
    return [
        Rest(search.data, [*(p.fields for p in without(picks, i)), *slack[:i], *slack[i + 1 :]])
        for i in range(len(picks))
    ]


def moved_together(search: Search, picks: Sequence[Pick]) -> list[Pick]:
    """Settle the sources, then try moving all at once, and return whichever has more evidence."""
    picks = search.settle(picks)
    if len(picks) < 2:
        return picks
    rests = adapting_rests(search, picks)
    jumped = [search.best(rest, search.centre(p))[0] for rest, p in zip(rests, picks, strict=True)]
    if [pick.index for pick in jumped] == [pick.index for pick in picks]:
        return picks
    return max(picks, search.settle(jumped), key=lambda each: log_evidence(search.data, each))


def _slack(search: Search, pick: Pick) -> np.ndarray:
    """Return the main changes in a source's field, shape (n, k), as it shifts a little."""
    family, centre = search.families[pick.family], search.centre(pick)
    if centre is None:
        return pick.fields[:, :0]
    assert family.centres is not None
    near = family.near(centre, REACH)
    distances = np.linalg.norm(family.centres[near] - centre, axis=1)
    reach = max(ADAPT_REACH, 1.01 * np.sort(distances)[:FEWEST_NEIGHBOURS][-1])
    gain = family.gain[near[distances <= reach]].astype(float)
    gram = gain @ gain.transpose(0, 2, 1)
    ridge = 1e-3 * np.einsum("maa->m", gram)[:, None, None] + 1e-30
    closest = np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), gain @ pick.fields)
    changes = np.hstack(list(gain.transpose(0, 2, 1) @ closest - pick.fields))
    directions, sizes, _ = np.linalg.svd(changes / np.sqrt(len(gain)), full_matrices=False)
    return (directions * sizes)[:, :ADAPT_DIRECTIONS]
