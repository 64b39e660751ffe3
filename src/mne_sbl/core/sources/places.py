"""Where else a term could be: the log posterior with it moved to each candidate."""

from dataclasses import replace

import numpy as np

from .model import DIFFUSE
from .posterior import Posterior
from .scan import Places, PlaceScan
from .waveforms import NEGLIGIBLE

#: The most candidates of a family that are weighed. They are the best by least squares, and fewer
#: do if the last of them are negligible already.
_MOST, _FEWER = 3000, 300
#: The same among the neighbours of a term.
_MOST_NEARBY = 100
#: The noise along one lead field may exceed the model's by about this factor, if the noise is known
#: as a model, from a covariance, or from the trials. Differences between places are divided by it.
OVERDISPERSION = (3.0, 2.0, 1.2)


def stand_ins(
    posterior: Posterior, number: int, *, nearby: bool = False
) -> list[tuple[Places, np.ndarray]]:
    """Return each family's candidates for one term, and their probabilities, which sum to 1.

    ``nearby`` keeps to the term's neighbours in its own family.
    """
    term = posterior.terms[number]
    scan = PlaceScan(posterior.without(number), term)
    excess = posterior.model.noise_prior(OVERDISPERSION)

    def anywhere(family: int) -> Places:
        few = scan.places(family, _FEWER, "all")
        is_enough = few.gains[-_FEWER // 3 :].max() < few.gains.max() - NEGLIGIBLE * excess
        return few if is_enough else scan.places(family, _MOST, "all")

    if nearby:
        options = [scan.places(term.family, _MOST_NEARBY, "near")]
    else:
        options = [anywhere(family) for family in posterior.model.allowed if family != DIFFUSE]
    weighed, top = [], max(places.gains.max() for places in options)
    for places in options:
        order = np.argsort(-places.gains)
        rows = order[np.unique(places.indices[order], return_index=True)[1]]  # its best direction
        rows = rows[places.gains[rows] > top - NEGLIGIBLE * excess]
        kept = replace(
            places,
            indices=places.indices[rows],
            factors=places.factors[rows],
            scales=places.scales[rows],
            gains=places.gains[rows],
        )
        weighed.append((kept, np.exp((kept.gains - top) / excess)))
    total = sum(weights.sum() for _, weights in weighed)
    return [(places, weights / total) for places, weights in weighed]
