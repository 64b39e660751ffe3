"""Where else a term could be: the log posterior with it moved to each candidate."""

from dataclasses import replace

import numpy as np

from .model import DIFFUSE
from .posterior import Posterior
from .scan import Places, PlaceScan

#: The most candidates of a family that are weighed. They are the best by least squares.
_MOST = 3000
#: The noise along one lead field may exceed the model's by about this factor, if the noise is known
#: as a model, from a covariance, or from the trials. Differences between places are divided by it.
OVERDISPERSION = (3.0, 2.0, 1.2)


def stand_ins(posterior: Posterior, number: int) -> list[tuple[Places, np.ndarray]]:
    """Return each family's candidates for one term, and their probabilities, which sum to 1."""
    scan = PlaceScan(posterior.without(number), posterior.terms[number])
    families = [family for family in posterior.model.allowed if family != DIFFUSE]
    options = [scan.places(family, _MOST, "all") for family in families]
    top = max(places.gains.max() for places in options)
    weighed, excess = [], posterior.model.noise_prior(OVERDISPERSION)
    for places in options:
        order = np.argsort(-places.gains)
        rows = order[np.unique(places.indices[order], return_index=True)[1]]  # its best direction
        rows = rows[places.gains[rows] > top - 12 * excess]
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
