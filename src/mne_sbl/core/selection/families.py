"""Families of candidate sources, each scored in one pass.

With K = LᵀΣ⁻¹L and Q = LᵀΣ⁻¹YYᵀΣ⁻¹L taken given the other sources, adding a source with factor v
raises the log likelihood by ½ vᵀQv/(1 + vᵀKv) − (r/2) log(1 + vᵀKv). The prior on v is N(0, s²I),
which is an exponential hyperprior on γ = |v|². Laplace's method integrates v out.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .model import Rest

#: Single-precision scans resolve K down to this share of LᵀL.
_RESOLUTION = 1e-6
#: An axis with less than this share of a component's power takes no part in its direction.
_SILENT = 3e-5
#: What "close to the normal" does to the tangential moments. With MNE's usual loose value of 0.2
#: it leaves about 9 degrees, the bend of the cortex between neighbouring points of a fine grid.
CLOSE_TO_NORMAL = 0.25
#: A search of the whole brain starts on about this many components: one every 7 mm of cortex.
COARSE = 2700
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])
_EYE = np.eye(3, dtype=np.float32)[:, :, None]


@dataclass(frozen=True)
class Scores:
    """The best that each scanned component can do.

    Attributes
    ----------
    log_likelihood, log_prior : ndarray, shape (m,)
        Their sum is the log Bayes factor.
    factors : ndarray, shape (m, n_axes, n_waveforms)
    """

    log_likelihood: np.ndarray
    log_prior: np.ndarray
    factors: np.ndarray

    @property
    def total(self) -> np.ndarray:
        """The log Bayes factor of each."""
        return self.log_likelihood + self.log_prior


class Family(ABC):
    """Components of one kind and size.

    Parameters
    ----------
    gain : ndarray, shape (m, n_axes, n)
        The whitened columns of each, in float32, scaled so that a typical one has unit norm.
    log_prior : ndarray, shape (m,)
        The log prior probability that a source is this component.
    centres : ndarray, shape (m, 3) | None
        Their places in metres, if they have any. They keep most scans local.
    gram : ndarray, shape (n_axes, n_axes, m) | None
        LᵀL of each, if it is known already.
    """

    def __init__(
        self,
        gain: np.ndarray,
        log_prior: np.ndarray,
        centres: np.ndarray | None,
        gram: np.ndarray | None = None,
    ) -> None:
        self.gain, self.log_prior, self.centres = gain, log_prior, centres
        self.gram = _outer(gain) if gram is None else gram
        self._squares = 0.0 if centres is None else np.einsum("ma,ma->m", centres, centres)
        self._neighbours: dict[tuple[float, ...], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.gain)

    @cached_property
    def coarse(self) -> np.ndarray:
        """An even sample of the components, if they have places and the prior is even, else all."""
        can_skip = self.centres is not None and not np.ptp(self.log_prior)
        return np.arange(0, len(self), max(len(self) // COARSE, 1) if can_skip else 1)

    def near(self, centre: np.ndarray | None, radius: float) -> np.ndarray:
        """Return the components within ``radius``, or all of them if there are no places."""
        if self.centres is None or centre is None:
            return np.arange(len(self))
        key = (*centre, radius)
        if key not in self._neighbours:
            squares = self._squares - self.centres @ (2 * centre)
            self._neighbours[key] = np.flatnonzero(squares <= radius**2 - centre @ centre)
        return self._neighbours[key]

    def scan(
        self, rest: Rest, subset: np.ndarray, scale: float, physical: np.ndarray | None = None
    ) -> Scores:
        """Score the components in ``subset`` as additions to ``rest``, with s² = ``scale``.

        If the data's components were reweighted, ``physical`` holds the factors that undo that on
        their power. Each candidate's s² then follows how its time course spreads over them.
        """
        chosen = slice(None) if len(subset) == len(self) else subset
        gain, gram = self.gain[chosen], self.gram[:, :, chosen]
        seen = (rest.probe.T @ gain.reshape(-1, gain.shape[2]).T).reshape(-1, *gain.shape[:2])
        seen = np.ascontiguousarray(seen.transpose(2, 0, 1))
        shared, residual = seen[:, : rest.n_fields], seen[:, rest.n_fields :]
        explained = rest.sign * np.einsum("akm,bkm->abm", shared, shared)
        power = np.einsum("akm,bkm->abm", residual, residual)
        scales = np.full(len(gain), scale, dtype=np.float32)
        if physical is not None:
            spread = np.einsum("akm,akm->km", residual, residual) + 1e-20
            scales *= spread.sum(axis=0) / (physical.astype(np.float32) @ spread)
        sensitivity = gram * (1 + _RESOLUTION) - explained
        # Along a silent axis both are rounding error, whose ratio must not pass for signal.
        np.einsum("aam->am", power)[:] -= _RESOLUTION * np.einsum("aam->m", power)
        scores = self._score(sensitivity, power, gram, rest.n_samples, scales)
        return replace(scores, log_prior=scores.log_prior + self.log_prior[chosen])

    @abstractmethod
    def _score(
        self,
        sensitivity: np.ndarray,
        power: np.ndarray,
        gram: np.ndarray,
        r: int,
        scale: np.ndarray,
    ) -> Scores:
        """Score from K, Q and LᵀL, each of shape (n_axes, n_axes, m), and s², shape (m,)."""


class Oriented(Family):
    """Sources with one time course along one learned direction, among one or three axes."""

    def _score(
        self,
        sensitivity: np.ndarray,
        power: np.ndarray,
        gram: np.ndarray,
        r: int,
        scale: np.ndarray,
    ) -> Scores:
        direction = np.ones_like(gram[0])
        if len(gram) == 3:
            ridge = 1 / (r * scale) + _SILENT * np.einsum("aam->m", gram)
            for _ in range(2):
                # Where the gradient vanishes, v is the top eigenvector of (K + τI)⁻¹Q.
                step = _normalised(_product(_adjugate(sensitivity + ridge * _EYE), power))
                step = _product(step, step)
                direction = _unit(np.einsum("abm,bm->am", _product(step, step), direction))
                ray = _Ray(_form(sensitivity, direction), _form(power, direction), r, scale)
                ridge = np.maximum(ray.ridge, _SILENT * np.einsum("aam->m", gram))
            # The volume of the directions that fit as well: the determinant across the ray.
            spread = _EYE + r * scale * gram
            across = _form(_adjugate(spread), direction)
            log_prior = ray.log_prior - np.log(np.maximum(across, 1)) / 2
        else:
            ray = _Ray(sensitivity[0, 0], power[0, 0], r, scale)
            log_prior = ray.log_prior
        return Scores(ray.log_likelihood, log_prior, (direction * np.sqrt(ray.gamma)).T[:, :, None])


class Cortical(Oriented):
    """Dipoles on a cortex whose normals, the last axis, may be accurate or only a guide.

    Each source has even odds of lying close to the normal. The evidence then decides, so that a
    person's own cortex sharpens the fit and a template does not harm it.
    """

    def _score(
        self,
        sensitivity: np.ndarray,
        power: np.ndarray,
        gram: np.ndarray,
        r: int,
        scale: np.ndarray,
    ) -> Scores:
        m = gram.shape[2]
        tight = np.array([CLOSE_TO_NORMAL, CLOSE_TO_NORMAL, 1], dtype=np.float32)
        outer = np.outer(tight, tight)[:, :, None]
        k, q, g = (np.concatenate([each, each * outer], 2) for each in (sensitivity, power, gram))
        both = super()._score(k, q, g, r, np.tile(scale, 2))
        both.factors[m:] *= tight[:, None]
        total = both.total
        best = np.arange(m) + m * (total[m:] > total[:m])
        mixed = np.logaddexp(total[:m], total[m:]) - np.log(2)
        likelihood = both.log_likelihood[best]
        return Scores(likelihood, mixed - likelihood, both.factors[best])


class Rotating(Family):
    """Sources with a full covariance among their axes: as many time courses as the data support."""

    def _score(
        self,
        sensitivity: np.ndarray,
        power: np.ndarray,
        gram: np.ndarray,
        r: int,
        scale: np.ndarray,
    ) -> Scores:
        n_axes, scale = len(gram), scale[:, None]
        k, q, g = (each.transpose(2, 0, 1).astype(float) for each in (sensitivity, power, gram))
        ridge = (1 / (r * scale) + _SILENT * np.einsum("maa->m", g)[:, None])[:, None]
        root = np.linalg.inv(np.linalg.cholesky(k + ridge * np.eye(n_axes)))
        directions = root.transpose(0, 2, 1) @ np.linalg.eigh(root @ q @ root.transpose(0, 2, 1))[1]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        # These directions are conjugate in K, so each adds its own share of the likelihood.
        k, q = (np.sum(directions * (each @ directions), axis=1) for each in (k, q))
        ray = _Ray(k, q, r, scale)
        spread = np.eye(n_axes) + r * scale[:, None] * g
        inverse = np.sum(directions * np.linalg.solve(spread, directions), axis=1)
        log_prior = ray.log_prior - np.log(np.linalg.det(spread)[:, None] * inverse) / 2
        kept = ray.log_likelihood + log_prior > 0
        kept[:, -1] = True
        return Scores(
            np.sum(ray.log_likelihood * kept, axis=1),
            np.sum(log_prior * kept, axis=1),
            directions * np.sqrt(ray.gamma * kept)[:, None, :],
        )


class Scaled(Family):
    """Sources whose covariance is fixed up to its size, γLLᵀ, at any rank."""

    def _score(
        self,
        sensitivity: np.ndarray,
        power: np.ndarray,
        gram: np.ndarray,
        r: int,
        scale: np.ndarray,
    ) -> Scores:
        k, axes = np.linalg.eigh(sensitivity.transpose(2, 0, 1).astype(float))
        k = np.maximum(k, 0)
        q = np.maximum(np.sum(axes * (power.transpose(2, 0, 1) @ axes), axis=1), 0)
        scale = scale[:, None].astype(float)
        gamma = scale.copy()
        for _ in range(30):
            share = 1 / (1 + gamma * k)
            pull = np.sum(q * share**2, axis=1, keepdims=True)
            gamma *= (pull / (r * np.sum(k * share, axis=1, keepdims=True) + 1 / scale)) ** 0.75
            gamma += 1e-12 * scale
        likelihood = np.sum(gamma * q / (1 + gamma * k) - r * np.log1p(gamma * k), axis=1) / 2
        n_samples = r * np.sum((gamma * k / (1 + gamma * k)) ** 2, axis=1)
        log_prior = _log_prior_of_size(gamma[:, 0], np.maximum(n_samples, r), scale[:, 0])
        return Scores(likelihood, log_prior, np.sqrt(gamma)[:, :, None] * np.eye(len(gram)))


class _Ray:
    """The best γ along a unit direction with sensitivity k and power q, in closed form."""

    def __init__(self, k: np.ndarray, q: np.ndarray, r: int, scale: np.ndarray) -> None:
        k, q = np.maximum(k, 1e-12), np.maximum(q, 0)
        # y = 1 + γk solves y²/s² + rky = q.
        y = np.maximum(2 * q / (r * k + np.sqrt((r * k) ** 2 + 4 * q / scale)), 1 + 1e-4)
        self.gamma = (y - 1) / k
        self.log_likelihood = (self.gamma * q / y - r * np.log(y)) / 2
        self.log_prior = _log_prior_of_size(self.gamma, r * (1 - 1 / y) ** 2, scale)
        self.ridge = 1 / (scale * (q * self.gamma / y**2 + r / y))


def _log_prior_of_size(gamma: np.ndarray, n_samples: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The prior mass of the sizes |v| that fit about as well as the best."""
    return -gamma / (2 * scale) - np.log1p(2 * n_samples * scale / gamma) / 2


def _outer(gain: np.ndarray) -> np.ndarray:
    """Return LᵀL for each component, shape (n_axes, n_axes, m)."""
    if gain.shape[1] > 3:
        return (gain @ gain.transpose(0, 2, 1)).transpose(1, 2, 0)
    return np.ascontiguousarray(np.einsum("man,mbn->mab", gain, gain).transpose(1, 2, 0))


def _adjugate(matrices: np.ndarray) -> np.ndarray:
    following, last = matrices[_NEXT], matrices[_LAST]
    return following[:, _NEXT] * last[:, _LAST] - following[:, _LAST] * last[:, _NEXT]


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("abm,bcm->acm", left, right)


def _form(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("abm,am,bm->m", matrices, vectors, vectors)


def _normalised(matrices: np.ndarray) -> np.ndarray:
    return matrices / (np.abs(np.einsum("aam->m", matrices)) + 1e-30)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors + 1e-12
    return vectors / np.sqrt(np.einsum("am,am->m", vectors, vectors))
