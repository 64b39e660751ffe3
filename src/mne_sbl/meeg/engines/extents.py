"""The size of a patch: its posterior mean, and its interval."""

import numpy as np

from ...core.sources.places import stand_ins
from ...core.sources.posterior import Posterior
from ..space.components.candidates import Candidates
from .problem import Active, InverseProblem

#: A patch's map is the mean of the most probable candidates, up to this share of the probability.
_AVERAGED = 0.9
#: The probabilities at which an area's quantiles are kept.
_LEVELS = np.linspace(0, 1, 201)


def mean_patch(
    problem: InverseProblem, posterior: Posterior, number: int, units: np.ndarray
) -> Active:
    """Average a term over the patches near it, of every size, by their posterior probability.

    A larger patch cancels more of its moment, so the best one alone would stake the source's
    amplitude on a size that the data barely prefer. ``units`` are those of the term's family.
    """
    term = posterior.terms[number]
    patches = problem.candidates[term.family - 1]
    ((places, probability),) = stand_ins(posterior, number, nearby=True)
    rows = np.argsort(-probability)
    rows = rows[: np.searchsorted(np.cumsum(probability[rows]), _AVERAGED) + 1]
    shares, indices = probability[rows] / probability[rows].sum(), places.indices[rows]
    factors = places.factors[rows, 0] * (shares * np.sqrt(places.scales[rows]))[:, None]
    # Averaged fields partly cancel, and the filter has unit gain for the term's own.
    own = posterior.plain_fields[posterior.parts[number]][0]
    field = np.einsum("ka,kan->n", factors, posterior.model.families[term.family].gain[indices])
    factors *= units[indices, None] * (own @ own) / (own @ field)
    moments = np.zeros((len(problem.grid), 3))
    for index, factor in zip(indices, factors, strict=True):
        locations, pattern = patches.pattern(index, problem.lead)
        moments[locations] += pattern @ factor
    locations = np.flatnonzero(moments.any(axis=1))
    pattern = moments[locations, :, None]
    area = np.nan if patches.areas is None else np.exp(shares @ np.log(patches.areas[indices]))
    fields = problem.lead.topographies(locations, pattern)
    return Active(patches, term.index, locations, pattern, fields, area=area)


def area_quantiles(options: list[tuple[Candidates, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return evenly spaced quantiles of a source's area in cm², or none if no size was learned.

    ``options`` hold sets of candidates, indices into them, and those candidates' probabilities.
    Each candidate stands for a span of sizes, and a dipole for all below the smallest disc's. The
    lower half of the quantiles is of their least areas, and the upper half of their greatest.
    """
    bounds, masses, least = [], [], np.inf
    for each, indices, probability in options:
        if each.spans is not None and each.areas is not None:
            spans = each.areas[:, None] * each.spans
            bounds.append(spans[indices])
            masses.append(probability)
            least = min(least, np.quantile(spans[:, 0], 0.1))
    if not bounds:
        return np.empty(0)
    dipoles = [(each.areas, at, p) for each, at, p in options if each.kind == "dipole"]
    focal = sum(p[areas[at] == 0].sum() for areas, at, p in dipoles if areas is not None)
    spans, probability = np.vstack([(0, least), *bounds]), np.concatenate([[focal], *masses])
    if probability.sum() < 0.5:  # it is rather a label, or in a volume
        return np.empty(0)
    lower, upper = (_quantiles(edge, probability) for edge in spans.T)
    return np.where(_LEVELS < 0.5, lower, upper)


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return values[order][np.searchsorted(total[:-1], _LEVELS * total[-1])]
