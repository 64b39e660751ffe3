"""Find the sources of single trials whose power does not stand out from its own variation.

The likelihood takes every sample as Gaussian, and the noise as one pattern in each band. Over many
trials, the small ways in which real rhythms differ from that would pass for sources.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .model import DIFFUSE
from .posterior import Posterior

#: Standard errors that a source's power must rise by. Permuting recorded trials asks about as much
#: of the best place in a search of the whole brain.
STANDARD_ERRORS = 4.0
#: Real power drifts, so no recording counts for more independent pieces than this.
MOST_PIECES = 100
#: Each segment is cut in this many pieces, if there are fewer segments than the second number.
_CUTS, _FEW = 4, 16


def unconfirmed(
    best: Posterior, segments: Iterable[np.ndarray], noise: np.ndarray, n_noise: float
) -> set[int]:
    """Return the terms that neither rise in power nor are needed by the average alone.

    ``segments``, each (n, n_times), are the data. ``noise`` is the covariance of ``n_noise``
    recorded samples, at any scale. Both are in the model's coordinates.
    """
    if not best.terms:
        return set()
    model, columns = best.model, best.model.columns
    average = replace(
        columns,
        values=columns.values * columns.is_mean[:, None],
        count=columns.count * columns.is_mean,
    )
    locked = Posterior(replace(model, columns=average), best.state)
    scores = _standard_scores(best, segments, noise, n_noise)
    return {
        number
        for number, term in enumerate(best.terms)
        if scores[number] <= STANDARD_ERRORS
        and (term.family == DIFFUSE or locked.value <= locked.without(number).value)
    }


def _standard_scores(
    best: Posterior, segments: Iterable[np.ndarray], noise: np.ndarray, n_noise: float
) -> np.ndarray:
    """Return the log of each term's power over the noise's, in standard errors."""
    identity = np.eye(len(noise))
    root = np.linalg.inv(np.linalg.cholesky(noise / np.trace(noise) * len(noise) + 1e-3 * identity))
    spread = np.linalg.cholesky(best.model.spread + 1e-12 * identity).T
    filters = [
        (spread if term.family == DIFFUSE else best.fields[part]) @ root.T
        for term, part in zip(best.terms, best.parts, strict=True)
    ]
    powers, moment, n_data = [], 0 * identity, 0
    for segment in segments:
        white = root @ segment
        moment, n_data = moment + white @ white.T, n_data + white.shape[1]
        courses = np.array([np.sum((rows @ white) ** 2, axis=0) for rows in filters])
        parts = np.array_split(courses, min(_CUTS, courses.shape[1]), axis=1)
        powers.append([part.mean(axis=1) for part in parts])
    pieces = np.concatenate(powers) if len(powers) < _FEW else np.mean(powers, axis=1)
    # The noise's scale is that of the typical direction.
    level, white_noise = np.median(np.linalg.eigvalsh(moment)) / n_data, root @ noise @ root.T
    level /= np.trace(noise) / len(noise)
    expected = level * np.array([np.vdot(rows @ white_noise, rows) for rows in filters])
    counts = np.minimum(len(pieces) * np.array([1, n_noise / n_data]), MOST_PIECES)
    error = pieces.std(axis=0) / pieces.mean(axis=0) * np.sqrt(np.sum(1 / counts))
    return np.asarray(np.log(pieces.mean(axis=0) / expected) / (error + 1e-12))
