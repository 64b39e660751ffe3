"""The component of diffuse activity, and its currents."""

from dataclasses import dataclass

import numpy as np

from ..noise.bands import mixture_weights
from ..noise.rank import principal_fields
from .families import Family

#: A diffuse field's variance is the noise's, times its amplitude at the sensors to this power,
SMOOTHNESS = 1.0
#: in the directions where the brain's gain is above this share of its median.
REACH = 0.02
#: The share of that variance that is kept.
_KEPT = 0.995


@dataclass(frozen=True, eq=False)
class Diffuse:
    """Activity at every location, with independent time courses.

    Its field's covariance mixes two shapes, in the proportion that the data show. One is that of
    white currents, ΦΦᵀ. The other is that of the noise as far as the brain reaches: real responses
    that no few dipoles explain have the patterns of the background, which is mostly brain too.
    The currents are the least that give the field.

    Attributes
    ----------
    weights : ndarray, shape (m,)
        Each location's share in that minimum norm. It is less for the strongest quarter.
    covariance : ndarray, shape (n, n)
        Of the field, with a trace of 1.
    white : float
        The share of white currents in it.
    fields : ndarray, shape (n, k)
        A factor of nearly all of it.
    mixtures : ndarray, shape (n, k)
        The currents of those fields are the weights times the gain times these.
    """

    gain: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    white: float
    fields: np.ndarray
    mixtures: np.ndarray

    @classmethod
    def of(cls, dipoles: Family, strength: np.ndarray, moment: np.ndarray) -> "Diffuse":
        """``strength`` is the inner product of whitened fields as the sensors see them, and
        ``moment`` the data's second moment, which sets the share of white currents."""
        power = np.einsum("aam->m", dipoles.gram)
        weights = (power > 0) / np.maximum(power, np.quantile(power[power > 0], 0.75))
        scaled = dipoles.gain * np.sqrt(weights).astype(np.float32)[:, None, None]
        scaled = scaled.reshape(-1, scaled.shape[2])
        gram = (scaled.T @ scaled).astype(float)
        (powers, fields), (sizes, axes) = np.linalg.eigh(gram), np.linalg.eigh(strength)
        powers = powers.clip(1e-6 * powers[-1])
        background = fields.T @ axes * sizes.clip(0) ** (SMOOTHNESS / 4)
        background *= (powers / (powers + REACH * np.median(powers)))[:, None]
        shapes = np.array([np.eye(len(gram)), background @ background.T, np.diag(powers)])
        shapes /= np.einsum("kii->k", shapes)[:, None, None]
        # The noise is in the moment too, and is counted with the shape that resembles it.
        rivals = np.array([[(shapes[0] + shapes[1]) / 2, shapes[2]]])
        shares = mixture_weights(rivals, (fields.T @ moment @ fields)[None])
        background *= np.sqrt(shares[0]) / np.linalg.norm(background)
        whole = np.hstack([background, np.sqrt(shares[1] * shapes[2])]) / np.sqrt(shares.sum())
        factor, variances = principal_fields(whole, _KEPT)
        factor, whole = factor * np.sqrt(variances), fields @ whole
        mixtures = fields @ (factor / powers[:, None])
        return cls(
            dipoles.gain,
            weights,
            whole @ whole.T,
            shares[1] / shares.sum(),
            fields @ factor,
            mixtures,
        )

    @property
    def currents(self) -> np.ndarray:
        """Those of each of the fields, shape (m, n_axes, k)."""
        flat = self.gain.reshape(-1, self.gain.shape[2]) @ self.mixtures.astype(np.float32)
        return flat.reshape(*self.gain.shape[:2], -1) * self.weights[:, None, None].astype(
            np.float32
        )
