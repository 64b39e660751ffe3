"""The leading source of a single event, and whether the background could have made it."""

import numpy as np

from ..sources.model import Model
from ..sources.posterior import Posterior
from ..sources.scan import Probes
from ..sources.search import log_bayes_factor, strongest_term
from ..sources.variances import update_noise

#: The share of the background's own stretches that may pass for an event.
FALSE_ALARMS = 0.05
#: Nats. A source with this much evidence counts whatever the background does, since a background
#: that often has as much holds events that nobody marked.
DECISIVE = 20.0


def leading_source(model: Model, probes: Probes) -> tuple[Posterior, float]:
    """Return the state with the one best focal source, and that source's log Bayes factor."""
    start = Posterior(model, model.empty())
    best = update_noise(start.with_terms(strongest_term(start, probes, diffuse=False)[0]))
    return best, log_bayes_factor(best, [0])


def against_background(factors: np.ndarray, null: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each event's p-value among the ``null`` log Bayes factors, and whether it counts.

    Real noise has heavier tails than the model's, so evidence alone would pass too many. If the
    null is too small for any p-value to reach the level, an event must exceed all of it.
    """
    p_values = (1 + np.sum(null >= factors[:, None], axis=1)) / (1 + len(null))
    is_rare = p_values <= max(FALSE_ALARMS, 1 / (1 + len(null)))
    return p_values, (factors > DECISIVE) | (is_rare & (factors > 0))
