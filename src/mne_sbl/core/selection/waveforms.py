"""The time courses of selected sources, with the hyperprior's shrinkage undone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..components import Components
from ..gamma_map import gamma_map

#: The prior precision of an unshrunk waveform, relative to the data's. It only keeps the solve
#: defined when two fields are the same.
NO_SHRINKAGE = 1e-9


@dataclass(frozen=True)
class Waveforms:
    """The linear filter from whitened data to the sources' waveforms.

    Attributes
    ----------
    fields : ndarray, shape (n, p)
    parts : sequence of slice
        Each source's columns.
    filter : ndarray, shape (p, n)
    covariance : ndarray, shape (p, p)
        Of the error in one sample of the waveforms.
    """

    fields: np.ndarray
    parts: Sequence[slice]
    filter: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(
        cls,
        fields: np.ndarray,
        parts: Sequence[slice],
        is_diffuse: Sequence[bool],
        data: np.ndarray,
    ) -> "Waveforms":
        """Use least squares, which is unbiased, except for diffuse sources.

        Those have more waveforms than the data can determine, so they get the posterior mean under
        the variance that maximises the evidence of all the samples.
        """
        gram = fields.T @ fields
        precision = NO_SHRINKAGE * np.diag(gram) + 1e-300
        if any(is_diffuse):
            columns = [np.arange(part.start, part.stop) for part in parts]
            components = Components.from_indices(len(gram), columns)
            gamma = gamma_map(fields, data, components=components, tol=1e-2).gamma
            for part, variance, shrink in zip(parts, gamma, is_diffuse, strict=True):
                if shrink:
                    precision[part] = 1 / max(variance, 1e-6 / np.trace(gram[part, part]))
        covariance = np.linalg.inv(gram + np.diag(precision))
        return cls(fields, parts, covariance @ fields.T, covariance)


def leakage(
    spatial_filter: np.ndarray, field: np.ndarray, stand_ins: np.ndarray, probability: np.ndarray
) -> float:
    """Return the mean square error of a filter's gain if ``field`` is one of ``stand_ins``."""
    if not len(probability):
        return 0.0
    aligned = stand_ins * np.sign(stand_ins @ field)[:, None]
    return float(np.average(((aligned - field) @ spatial_filter) ** 2, weights=probability))
