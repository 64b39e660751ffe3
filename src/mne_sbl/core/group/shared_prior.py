"""The prior on places that a group shares, and its posterior.

A site has a centre, a tile, a typical moment and a prevalence π. Each person has a source there
with the probability π, at a place drawn from a Gaussian around the centre. With Bᵢ the Bayes factor
for such a source in person i, that for the site is the mean over its prior of Πᵢ (1 − π + π Bᵢ).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

#: Metres: the standard deviations, along each axis, with which people's places may scatter. The
#: first is for a sensory area on each one's own anatomy, the second for a template's.
SCATTERS = np.array([0.006, 0.012])
#: A·m: the typical moments that a site may have, as probable as each other.
MOMENTS = 2.5e-9 * 2.0 ** np.arange(7)
#: The prevalences, as probable as each other,
PREVALENCES = (np.arange(10) + 0.5) / 10
#: and the two with which the whole brain is surveyed.
_SURVEYED = (0.4, 0.9)
#: Metres. Sites are this far apart at least.
SEPARATION = 0.025


@dataclass(frozen=True, eq=False)
class SitePosterior:
    """One site, given everyone's data.

    ``centre`` is the posterior mean, in metres, and ``scatter`` and ``moment`` are the modes.
    ``presence`` is the probability that each person has the source.
    """

    centre: np.ndarray
    scatter: float
    moment: float
    presence: np.ndarray
    log_bayes_factor: float

    @classmethod
    def of(cls, evidence: np.ndarray, centres: np.ndarray, log_prior: float) -> "SitePosterior":
        """Combine log Bᵢ, shape (n_people, n_scatters, n_centres, n_moments).

        ``log_prior`` is that of these centres together, and of the tile.
        """
        joint = np.array([_mixed(evidence, share).sum(axis=0) for share in PREVALENCES])
        weights = softmax(joint)
        presence = sum(
            np.tensordot(share * np.exp(evidence - _mixed(evidence, share)), weight, 3)
            for share, weight in zip(PREVALENCES, weights, strict=True)
        )
        return cls(
            weights.sum(axis=(0, 1, 3)) @ centres,
            SCATTERS[weights.sum(axis=(0, 2, 3)).argmax()],
            MOMENTS[weights.sum(axis=(0, 1, 2)).argmax()],
            np.asarray(presence),
            float(logsumexp(joint) - np.log(joint.size) + log_prior),
        )


def best_proposal(
    surveys: Iterable[np.ndarray], log_prior: np.ndarray, is_open: np.ndarray
) -> tuple[int, int, float]:
    """Find the open centre and the tile with the most evidence, reading one person at a time.

    Each survey is log Bᵢ, shape (n_centres, n_tiles). Also return the log prior of that tile
    together with those that the data cannot tell from it.
    """
    total = sum(np.array([_mixed(each, share) for share in _SURVEYED], float) for each in surveys)
    scores = np.logaddexp(*np.asarray(total)) + log_prior
    centre = int(np.where(is_open, logsumexp(scores, axis=1), -np.inf).argmax())
    tile = int(scores[centre].argmax())
    return centre, tile, float(log_prior[tile] + logsumexp(scores[centre]) - scores[centre, tile])


def thinned(places: np.ndarray, step: float) -> np.ndarray:
    """Keep one of the places in each cube with this edge."""
    return places[np.unique(np.floor(places / step), axis=0, return_index=True)[1]]


def _mixed(log_factors: np.ndarray, share: float) -> np.ndarray:
    """Return log(1 − π + π B)."""
    excess = np.maximum(log_factors, 0)
    return excess + np.log((1 - share) * np.exp(-excess) + share * np.exp(log_factors - excess))
