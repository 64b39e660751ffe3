"""Families of candidate sources, and the best field that each candidate can make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: What "close to the normal" does to the tangential moments. With MNE's usual loose value of 0.2
#: it leaves about 9 degrees, the bend of the cortex between neighbouring points of a fine grid.
CLOSE_TO_NORMAL = 0.25
#: A direction with less than this share of a candidate's power, such as a moment that points at the
#: MEG sensors, is lost in the forward's error. It follows the prior rather than the data.
SILENT = 0.003
#: A search of the whole brain starts on about this many candidates,
_COARSE = 700
#: and goes on within this many metres of the best of them, or among this many columns if more.
_NEAR, _NEAREST = 0.016, 450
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
        squares = self._squares - 2 * centres @ self.centres.T + np.sum(centres**2, axis=1)[:, None]
        count = min(_NEAREST // self.gain.shape[1], len(self) - 1)
        limits = np.maximum(np.partition(squares, count)[:, [count]], _NEAR**2)
        return np.flatnonzero(np.any(squares <= limits, axis=0))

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
        ridges = np.full(b.shape, ridge) + SILENT * np.einsum("aam->m", k)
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
        assert self.centres is not None
        return np.einsum("ma,ma->m", self.centres, self.centres)
