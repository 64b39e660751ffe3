"""Find the sources whose power changes, and keep those that the trials bear out."""

from dataclasses import dataclass, replace

import numpy as np

from ..sources.families import Family
from ..sources.posterior import Posterior
from ..sources.resampling import p_values
from ..sources.search import search
from ..sources.single_trials import STANDARD_ERRORS
from .contrast import Contrast
from .trial_variation import PowerTests


@dataclass(frozen=True, eq=False)
class Change:
    """One term of a fitted model, with its ``field``, and the ``band`` with the most evidence.

    ``filters``, (n_bands, n), have unit gain for the field, and none for the other sources that
    change the same way. ``powers``, (2, n_bands), pass them in the data and in the reference.
    """

    posterior: Posterior
    number: int
    field: np.ndarray
    filters: np.ndarray
    powers: np.ndarray
    band: int
    log_bayes_factor: float
    p_value: float | None


def find_changes(
    contrast: Contrast,
    dipoles: Family,
    unit: float,
    error: float,
    tests: PowerTests | None,
    *,
    falls: bool,
    max_p: float,
) -> list[Change]:
    """Search for rises and, with ``falls``, for falls. The most evidence comes first.

    ``unit`` is as in :class:`Model`, and ``error`` is the forward's variance. A source is kept
    if its p-value is at most ``max_p``.
    """
    changes = []
    for louder, sign in enumerate((1, -1)[: 1 + falls]):
        if tests is not None and p_values(tests.largest(sign), tests.null)[0] > max_p:
            continue
        model = contrast.model(louder, dipoles, unit)
        best = search(replace(model, columns=model.columns.limited(error)))[0]
        if not best.terms:
            continue
        fields = np.vstack([term.factor @ dipoles.gain[term.index] for term in best.terms])
        filters = contrast.filters(fields, together=True)
        powers = np.einsum("bki,sbij,bkj->ksb", filters, contrast.recorded, filters)
        if tests is None:
            scores = sign * contrast.standard_scores(powers)
            evidence, p = scores.max(axis=1) ** 2 / 2, [None] * len(scores)
            is_kept = scores.max(axis=1) > STANDARD_ERRORS
        else:
            # Nulling a near neighbour costs signal, and not nulling a coherent one does too.
            both = (filters, contrast.filters(fields))
            scores = np.max([tests.statistics(each, sign).T for each in both], axis=0)
            scores[sign * (powers[:, 0] - powers[:, 1]) < 0] = 0
            evidence = tests.log_bayes_factors(scores.max(axis=1))
            # A fitted place is better than any on the coarse grid, which is all that the null saw.
            p = p_values(np.minimum(scores.max(axis=1), tests.largest(sign)), tests.null).tolist()
            is_kept = np.less_equal(p, max_p)
        bands = scores.argmax(axis=1).tolist()
        changes += [
            Change(best, k, fields[k], filters[:, k], powers[k], bands[k], evidence[k], p[k])
            for k in np.flatnonzero(is_kept).tolist()
        ]
    return sorted(changes, key=lambda change: -change.log_bayes_factor)
