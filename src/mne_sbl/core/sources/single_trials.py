"""Find the sources of single trials whose power does not stand out from its own variation.

The likelihood takes every sample as Gaussian, and the noise as one pattern in each band. Over many
trials, the small ways in which real rhythms differ from that would pass for sources.
"""

from dataclasses import dataclass, replace

import numpy as np

from .model import DIFFUSE, Term
from .posterior import Posterior

#: Standard errors that a source's power must rise by. Permuting recorded trials asks about as much
#: of the best place in a search of the whole brain.
STANDARD_ERRORS = 4.0
#: Real power drifts, so no recording counts for more independent pieces than this.
MOST_PIECES = 100
#: The variation is measured on at least this many pieces.
_PIECES = 16


@dataclass(frozen=True, eq=False)
class PowerCheck:
    """The data and the noise as they were recorded, in the model's coordinates.

    Attributes
    ----------
    data, noise : ndarray, shape (n, n)
        Their covariances. The noise's scale does not matter.
    excerpt : ndarray, shape (n_segments, n, n_times)
        Some of the data.
    n_data, n_noise : float
        The samples behind each covariance.
    """

    data: np.ndarray
    noise: np.ndarray
    excerpt: np.ndarray
    n_data: float
    n_noise: float

    def unconfirmed(self, best: Posterior) -> set[int]:
        """Return the terms that neither rise in power nor are needed by the average alone."""
        model, columns = best.model, best.model.columns
        average = replace(
            columns,
            values=columns.values * columns.is_mean[:, None],
            count=columns.count * columns.is_mean,
        )
        locked = Posterior(replace(model, columns=average), best.state)
        return {
            number
            for number, term in enumerate(best.terms)
            if self._score(best, term, number) <= STANDARD_ERRORS
            and (term.family == DIFFUSE or locked.value <= locked.without(number).value)
        }

    def _score(self, best: Posterior, term: Term, number: int) -> float:
        """Return the log of the power over the noise's, in standard errors."""
        ridge = 1e-3 * np.trace(self.noise) / len(self.noise) * np.eye(len(self.noise))
        root = np.linalg.inv(np.linalg.cholesky(self.noise + ridge))
        level = np.median(np.linalg.eigvalsh(root @ self.data @ root.T))
        rows = best.fields[best.parts[number]] @ root.T @ root
        if term.family == DIFFUSE:
            rows = (
                np.linalg.cholesky(best.model.spread + 1e-12 * np.eye(len(root))).T @ root.T @ root
            )
        ratio = np.vdot(rows @ self.data, rows) / (level * np.vdot(rows @ self.noise, rows))
        power = np.sum((rows @ self.excerpt) ** 2, axis=1)
        cuts = min(-(-_PIECES // len(power)), power.shape[1])
        pieces = np.concatenate([part.mean(axis=1) for part in np.array_split(power, cuts, 1)])
        length = power.shape[1] / cuts
        counts = np.minimum(np.array([self.n_data, self.n_noise]) / length, MOST_PIECES)
        variation = pieces.std(ddof=1) / pieces.mean() if len(pieces) > 1 else 0.0
        return float(np.log(ratio) / (variation * np.sqrt(np.sum(1 / counts)) + 1e-12))
