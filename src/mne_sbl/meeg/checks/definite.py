"""Refuse a matrix that cannot be a covariance."""

import numpy as np

from ...core.noise.whitening import type_scale
from ..inputs.channels import GROUP_NAMES, Sensors

#: The asymmetry, or the negative eigenvalue, that rounding may leave, as a share of the matrix's
#: norm. Single precision leaves a hundredth of this.
ROUNDING = 1e-5

_REMEDY = (
    "Recompute it with mne.compute_covariance, on samples that all channels share, and leave its "
    "entries as they are."
)


def check_definite(covariance: np.ndarray | None, sensors: Sensors) -> None:
    """Refuse a covariance whose MEG or EEG part is not symmetric and positive semidefinite.

    ``covariance`` is a matrix or its diagonal, with NaN for a kind of sensor that it lacks.
    """
    if covariance is None or covariance.ndim == 1:
        return
    for group, inside in sensors.groups().items():
        kind, block = GROUP_NAMES[group], covariance[inside][:, inside]
        if not block.any() or np.isnan(block).any():
            continue
        scale = type_scale(np.diag(block), np.unique(sensors.types[inside], return_inverse=True)[1])
        block = block / np.outer(scale, scale)
        tolerance = ROUNDING * np.linalg.norm(block)
        if np.abs(block - block.T).max() > tolerance:
            raise ValueError(f"The {kind} part of noise_cov is not symmetric. {_REMEDY}")
        try:
            np.linalg.cholesky(block + tolerance * np.eye(len(block)))
        except np.linalg.LinAlgError:
            values = np.linalg.eigvalsh(block)
            raise ValueError(
                f"The {kind} part of noise_cov is not positive semidefinite: it gives a mixture of "
                f"channels a negative variance, {values[0] / values[-1]:.2g} times the largest. "
                "Subtracting covariances does this, as does editing entries or estimating them "
                f"from different samples. {_REMEDY}"
            ) from None
