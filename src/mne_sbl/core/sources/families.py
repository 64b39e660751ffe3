"""Families of candidate sources, and the best field that each candidate can make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..noise.bands import mixture_weights
from ..noise.rank import principal_fields

#: What "close to the normal" does to the tangential moments. With MNE's usual loose value of 0.2
#: it leaves about 9 degrees, the bend of the cortex between neighbouring points of a fine grid.
CLOSE_TO_NORMAL = 0.25
#: A diffuse field's variance is the noise's times the noise's amplitude at the sensors to this power,
SMOOTHNESS = 1.0
#: in the directions where the brain's gain is above this share of its median.
REACH = 0.02
#: The share of that variance that is kept.
_KEPT = 0.995
#: A search of the whole brain starts on about this many candidates,
_COARSE = 700
#: and goes on within this many metres of the best of them.
_NEAR = 0.02
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates of one kind and size.

    Attributes
    ----------
    gain : ndarray, shape (m, n_axes, n)
        The whitened columns of each, in float32, scaled so that a typical one has unit norm.
    shape : str
        ``"oriented"``: one time course along one learned direction. ``"cortical"``: the same, with
        even odds of lying close to the last axis. ``"rotating"``: the same, but several sources may
        share a place. ``"scaled"``: every axis has its own time course, with one variance.
    log_prior : ndarray, shape (m,)
        The log prior probability of each, relative to an even share of this family.
    centres : ndarray, shape (m, 3) | None
        Their places in metres, if they have any. They keep most scans local.
    """

    gain: np.ndarray
    shape: str
    log_prior: np.ndarray
    centres: np.ndarray | None

    def __len__(self) -> int:
        return len(self.gain)

    @property
    def n_angles(self) -> int:
        """The free parameters of a candidate's direction."""
        return 0 if self.shape == "scaled" else self.gain.shape[1] - 1

    @cached_property
    def gram(self) -> np.ndarray:
        """LᵀL of each candidate, shape (n_axes, n_axes, m)."""
        return np.einsum("man,mbn->mab", self.gain, self.gain).transpose(1, 2, 0).astype(float)

    @cached_property
    def power(self) -> np.ndarray:
        """The trace of each :attr:`gram`. A silent candidate has no field, so any value will do."""
        power = np.einsum("aam->m", self.gram)
        return np.where(power > 0, power, 1.0)

    @cached_property
    def coarse(self) -> np.ndarray:
        """A sample of the candidates that follows the prior, or all if they have no places."""
        if self.centres is None or len(self) <= _COARSE:
            return np.arange(len(self))
        mass = np.cumsum(np.exp(self.log_prior.astype(float)) + np.exp(self.log_prior).mean())
        return np.unique(np.searchsorted(mass, (np.arange(_COARSE) + 0.5) / _COARSE * mass[-1]))

    def near(self, centres: np.ndarray) -> np.ndarray:
        """Return the candidates near any of these places, or all if they have no places."""
        if self.centres is None:
            return np.arange(len(self))
        squares = self._squares - 2 * centres @ self.centres.T
        return np.flatnonzero(np.any(squares <= _NEAR**2 - np.sum(centres**2, axis=1)[:, None], 0))

    def directions(
        self, subset: np.ndarray, pull: np.ndarray, curvature: np.ndarray, ridge: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Maximise hᵀf − fᵀHf/2 − ridge |u|²/2 over each candidate's fields f = Lᵀu.

        Return the candidates, each u, and the first two terms. Cortical ones come twice: loose, and
        close to the normal.
        """
        gain = self.gain[subset]
        flat = gain.reshape(-1, gain.shape[2])
        curved = (flat @ curvature.astype(np.float32)).reshape(gain.shape)
        k = np.einsum("man,mbn->abm", curved, gain).astype(float)
        b = (flat @ pull.astype(np.float32)).reshape(gain.shape[:2]).T.astype(float)
        ridges = np.full(b.shape, ridge) + 1e-5 * np.einsum("aam->m", k)  # single precision
        if self.shape == "cortical":
            tight = ridges * np.array([CLOSE_TO_NORMAL**-2, CLOSE_TO_NORMAL**-2, 1])[:, None]
            k, b, ridges = np.dstack([k, k]), np.hstack([b, b]), np.hstack([ridges, tight])
            subset = np.tile(subset, 2)
        np.einsum("aam->am", k)[:] += ridges
        if len(b) == 3:
            following, last = k[_NEXT], k[_LAST]
            adjugate = following[:, _NEXT] * last[:, _LAST] - following[:, _LAST] * last[:, _NEXT]
            u = np.einsum("abm,bm->am", adjugate, b) / np.einsum("am,am->m", adjugate[0], k[0])
        else:
            u = b / k[0]
        return subset, u.T, np.sum(u * (b + ridges * u), axis=0) / 2

    def direction_prior(self, u: np.ndarray) -> np.ndarray:
        """Return the log density of directions, shape (..., n_axes), relative to an even one."""
        if self.shape != "cortical":
            return np.zeros(u.shape[:-1])
        normal = u[..., 2] ** 2 / np.maximum(np.sum(u**2, axis=-1), 1e-300)
        tight = (normal + (1 - normal) / CLOSE_TO_NORMAL**2) ** -1.5 / CLOSE_TO_NORMAL**2
        return np.log((1 + tight) / 2)  # an angular central Gaussian, mixed with the even density

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.einsum("ma,ma->m", self.centres, self.centres)


@dataclass(frozen=True, eq=False)
class Diffuse:
    """Activity at every location, whose field is spread like the brain's own background.

    Real responses that no few dipoles explain have the patterns of the noise, which is mostly brain
    too, and not those of white currents. So the field's prior is the noise's covariance, as far as
    the brain reaches, and the currents are the least that give the field.

    Attributes
    ----------
    weights : ndarray, shape (m,)
        Each location's share in that minimum norm. It is less for the strongest quarter.
    fields : ndarray, shape (n, k)
        A factor of the field's covariance, which has a trace of 1.
    mixtures : ndarray, shape (n, k)
        The currents of those fields are the weights times the gain times these.
    """

    gain: np.ndarray
    weights: np.ndarray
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
        shares = mixture_weights(shapes[None], (fields.T @ moment @ fields)[None])[1:]
        factor, variances = principal_fields(
            np.hstack(
                [
                    background * np.sqrt(shares[0] / np.sum(background**2)),
                    np.sqrt(shares[1] * shapes[2]),
                ]
            ),
            _KEPT,
        )
        factor *= np.sqrt(variances / variances.sum())
        mixtures = fields @ (factor / powers[:, None])
        return cls(dipoles.gain, weights, fields @ factor, mixtures)

    @property
    def currents(self) -> np.ndarray:
        """Those of each of the fields, shape (m, n_axes, k)."""
        flat = self.gain.reshape(-1, self.gain.shape[2]) @ self.mixtures.astype(np.float32)
        return flat.reshape(*self.gain.shape[:2], -1) * self.weights[:, None, None]
