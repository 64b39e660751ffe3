"""The noise's covariance across sensors: sensor noise, brain background, and what neither has."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .rank import complement, descending_eigh

#: The weight, in samples, of a family's mean in the variance of one of its groups.
FAMILY_SAMPLES = 10.0
#: No group's variance falls below this share of its family's. A group that is nearly silent is
#: more likely emptied by preprocessing than truly quiet, and the forward model does not know.
QUIETEST_GROUP = 0.1
#: Fixed-point steps in each round. They start from the last round's answer.
STEPS = 4
#: The variance given to directions that projectors have removed, so that they count for nothing.
REMOVED_VARIANCE = 1e8


@dataclass(frozen=True)
class Layout:
    """Which coordinates share a variance.

    Attributes
    ----------
    groups : ndarray of int, shape (n,)
        Coordinates in one group share a variance: a channel, or a band of a covariance's
        eigenvectors.
    families : ndarray of int, shape (n,)
        Groups in one family, such as a sensor type, are expected to be alike.
    removed : ndarray, shape (n, n_removed)
        Directions in which the data are zero by construction.
    is_known : bool
        Whether the coordinates are those of a full covariance, which needs only adjusting.
    """

    groups: np.ndarray
    families: np.ndarray
    removed: np.ndarray
    is_known: bool


@dataclass(frozen=True)
class Variances:
    """The covariance diag(sensor) + B diag(brain) Bᵀ, for the background's fields B."""

    sensor: np.ndarray
    brain: np.ndarray

    def covariance(self, background: np.ndarray) -> np.ndarray:
        """Return the dense matrix."""
        loadings = background * np.sqrt(self.brain)
        return loadings @ loadings.T + np.diag(self.sensor)

    def excess(self, background: np.ndarray) -> float:
        """Return the noise along a typical lead field, over that of the sensors alone."""
        gram = background.T @ (background / self.sensor[:, None])
        return float(1 + np.sum(gram**2 * self.brain) / np.trace(gram))


def fit_variances(
    samples: np.ndarray, background: np.ndarray, layout: Layout, start: Variances
) -> Variances:
    """Raise the likelihood of (n, n_samples) noise by MacKay's fixed-point steps.

    The background's fields come largest first. Each octave of them gets its own variance, since
    real brain noise is smoother than that of independent dipoles.
    """
    n_fields, n_samples = background.shape[1], samples.shape[1]
    octaves = np.log2(np.arange(n_fields) / 4 + 1).astype(int)
    sensor, brain = start.sensor, start.brain
    for _ in range(STEPS):
        scale = np.sqrt(sensor)[:, None]
        removed = np.linalg.qr(layout.removed / scale)[0] * np.sqrt(REMOVED_VARIANCE)
        loadings = np.hstack([background * np.sqrt(brain) / scale, removed])
        inner = np.linalg.inv(loadings.T @ loadings + np.eye(loadings.shape[1]))
        smoother = loadings @ inner
        means = smoother.T @ (samples / scale)
        residual = samples / scale - loadings @ means
        # Each variance is the power that it explains over the dimensions that it explains.
        sensor = _pooled(
            sensor * np.sum(residual**2, axis=1),
            n_samples * np.maximum(1 - np.sum(smoother * loadings, axis=1), 1e-9),
            layout.groups,
            layout.families,
        )
        counts = n_samples * np.maximum(1 - np.diag(inner)[:n_fields], 1e-9)
        brain = _pooled(brain * np.sum(means[:n_fields] ** 2, axis=1), counts, octaves, 0 * octaves)
    return Variances(sensor, brain)


def whitener_of(covariance: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the whitener of a covariance within the span of orthonormal rows."""
    if len(basis) == len(covariance):
        return lapack.dtrtri(np.linalg.cholesky(covariance), lower=1)[0]
    return lapack.dtrtri(np.linalg.cholesky(basis @ covariance @ basis.T), lower=1)[0] @ basis


def shrink(samples: np.ndarray) -> np.ndarray:
    """Return the whitener of I + βXXᵀ for whitened samples X, with β chosen by leave-one-out.

    It takes up what the model missed, such as a rhythm or the heart, as far as the samples agree.
    """
    n, n_samples = samples.shape
    if n_samples < 2:
        return np.eye(n)
    fields, strengths, courses = np.linalg.svd(samples, full_matrices=False)
    energies = strengths**2
    betas = np.geomspace(1e-3, 1e2, 26)[:, None] / np.mean(samples**2) / n_samples
    # By the matrix inversion lemma, all the leave-one-out fits follow from one decomposition.
    leverage = (betas * energies / (1 + betas * energies)) @ courses**2
    held_out = leverage / (1 - leverage) / betas
    log_det = np.log1p(betas * energies).sum(axis=1) + np.log1p(-leverage).mean(axis=1)
    beta = betas[np.argmin(n * np.log(held_out.mean(axis=1)) + log_det), 0]
    return np.eye(n) - (fields * (1 - 1 / np.sqrt(1 + beta * energies))) @ fields.T


def principal_fields(
    gain: np.ndarray, share: float, fewest: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the orthonormal fields that hold ``share`` of a gain's power, and their powers.

    If they are fewer than ``fewest``, other directions are added, with next to no power.
    """
    if gain.shape[1] < len(gain):
        powers, mixtures = descending_eigh(gain.T @ gain)
    else:
        powers, mixtures = descending_eigh(gain @ gain.T)
    count = int(np.searchsorted(np.cumsum(powers), share * powers.sum())) + 1
    powers, mixtures = powers[:count], mixtures[:, :count]
    fields = gain @ mixtures / np.sqrt(powers) if gain.shape[1] < len(gain) else mixtures
    if (missing := min(fewest, len(gain)) - count) > 0:
        fields = np.hstack([fields, complement(fields)[:, :missing]])
        powers = np.append(powers, np.full(missing, 1e-9 * powers[0]))
    return fields, powers


def _pooled(
    power: np.ndarray, count: np.ndarray, groups: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """Give each group its mean power, drawn toward its family's."""
    family = (np.bincount(families, power) / np.maximum(np.bincount(families, count), 1e-30))[
        families
    ]
    pooled = (np.bincount(groups, power)[groups] + FAMILY_SAMPLES * family) / (
        np.bincount(groups, count)[groups] + FAMILY_SAMPLES
    )
    return np.maximum(pooled, QUIETEST_GROUP * family) + 1e-30
