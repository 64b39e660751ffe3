"""Components and priors that spread over the whole brain, evenly or by a map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .candidates import Candidates
from .context import Context
from .kinds import Kind
from .lookup import WeightMap, weights_of


@dataclass(frozen=True, eq=False)
class MinimumNorm(Kind):
    """One dense component, C = I, for diffuse activity. ``"minimum_norm"`` stands for it.

    Parameters
    ----------
    weights : source estimate | array of shape (n_locations,) | None
        The diagonal of C, such as an fMRI map.

    References
    ----------
    Hämäläinen, M. S. and Ilmoniemi, R. J. (1994). Interpreting magnetic fields of the brain:
    minimum norm estimates. Medical & Biological Engineering & Computing, 32(1), 35-42.

    Examples
    --------
    >>> both = ["dipoles", mne_sbl.MinimumNorm()]
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=both)
    """

    weights: WeightMap | None = None

    def __repr__(self) -> str:
        return "MinimumNorm()" if self.weights is None else "MinimumNorm(weights)"

    def build(self, context: Context) -> list[Candidates]:
        count = len(context.grid)
        weights = np.ones(count) if self.weights is None else weights_of(self.weights, context.grid)
        locations = np.flatnonzero(weights)
        factor = context.independent(locations, np.sqrt(weights[locations] / count))
        return [context.factored("minimum norm", [factor])]


@dataclass(frozen=True, eq=False)
class LocationPrior:
    """A soft prior on where dipoles and patches are, such as an fMRI map.

    Alone it applies to dipoles. A bare source estimate stands for it.

    Parameters
    ----------
    weights : source estimate | array of shape (n_locations,)
        Not negative, in any unit. Locations that an estimate lacks count as zero.
    trust : float
        The prior probability that a source follows the map and is not just anywhere. It is below 1,
        so the data can overrule the map: leaving it costs log(1 − trust) of evidence.

    Examples
    --------
    >>> prior = mne_sbl.LocationPrior(forward["source_rr"][:, 0] < 0)  # the left is likelier
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=prior)
    >>> len(fit.sources)  # the one on the right is found all the same
    2
    """

    weights: WeightMap
    trust: float = 0.9

    def __post_init__(self) -> None:
        if not 0 <= self.trust < 1:
            raise ValueError(f"trust must be at least 0 and below 1, not {self.trust!r}.")

    def __repr__(self) -> str:
        return f"LocationPrior(weights, trust={self.trust})"

    def prior(self, context: Context) -> np.ndarray:
        """Return the relative prior probability of each location, with mean 1."""
        return 1 - self.trust + self.trust * weights_of(self.weights, context.grid)
