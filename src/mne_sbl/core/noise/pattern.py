"""The noise's covariance across sensors, as a weighted sum of components.

The components are each channel's own noise, the brain's background, and a covariance that was
measured. Their weights maximise the likelihood of samples that the measured one has not seen, which
shrinks a covariance from few samples and completes a diagonal or empty-room one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .rank import complement, descending_eigh, principal_fields

#: Degrees of freedom of the prior that ties a channel's variance to that of its sensor type.
CHANNEL_DOF = 10.0
#: The share of the lead fields' power that is modelled. The rest is far below their error.
KEPT_POWER = 0.9995
#: A direction with less than this share of the median variance was emptied by ICA, interpolation or
#: bridged electrodes. The forward model does not know, so it is left out.
EMPTIED = 0.003
#: The variance given to directions that were emptied, so that they count for nothing.
_EMPTY_VARIANCE = 1e6
_STEPS = 3


@dataclass(frozen=True, eq=False)
class Layout:
    """The channels, each scaled by the size of its sensor type.

    Attributes
    ----------
    types : ndarray of int, shape (n,)
    empty : ndarray, shape (n, n_empty)
        Orthonormal directions in which the data are zero by construction.
    background : ndarray, shape (n, n_columns)
        A sample of the lead fields.
    artefacts : ndarray, shape (n_kinds, n, k)
        Fields that each kind of artefact may have.
    """

    types: np.ndarray
    empty: np.ndarray
    background: np.ndarray
    artefacts: np.ndarray

    def project(self, values: np.ndarray) -> np.ndarray:
        """Remove the empty directions from (..., n, k)."""
        return values - self.empty @ (self.empty.T @ values)

    def without_emptied(self, samples: np.ndarray, covariance: np.ndarray | None) -> "Layout":
        """Add the directions in which the samples, and a full covariance if any, are silent."""
        (n, count), covariance = samples.shape, covariance if _is_full(covariance) else None
        n -= self.empty.shape[1]
        if covariance is None and count <= n:
            return self
        basis = complement(self.empty)
        inside = basis.T @ samples
        matrix = inside @ inside.T if covariance is None else basis.T @ covariance @ basis
        powers = np.linalg.eigvalsh(matrix)
        # Chance makes the least eigenvalues of samples smaller, by Marchenko and Pastur's law.
        chance = (1 - np.sqrt(n / count)) ** 2 if covariance is None else 1
        if not (silent := powers < EMPTIED * np.median(powers) * chance).any():
            return self
        directions = np.linalg.eigh(matrix)[1]
        shown = np.sum((directions.T @ inside) ** 2, axis=1)
        silent &= shown < EMPTIED * np.median(shown)
        return replace(self, empty=np.hstack([self.empty, basis @ directions[:, silent]]))


class Parts(NamedTuple):
    """A pattern's components in other coordinates. ``modelled`` is the sensors' and the brain's."""

    modelled: list[np.ndarray]
    measured: np.ndarray
    strong: np.ndarray
    artefacts: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Pattern:
    """The covariance diag(sensor) + B diag(brain) Bᵀ + weight × measured + strong.

    ``fields`` is B, the principal fields of the brain. ``strong`` is a factor of the last term.
    ``is_full`` tells whether the measured covariance has more than a diagonal.
    """

    layout: Layout
    fields: np.ndarray
    measured: np.ndarray
    sensor: np.ndarray
    brain: np.ndarray
    weight: float
    strong: np.ndarray
    is_full: bool

    @classmethod
    def start(cls, layout: Layout, measured: np.ndarray | None) -> "Pattern":
        """Begin with the measured covariance and a little of the rest, or else with the rest."""
        n = len(layout.types)
        fields, powers = principal_fields(capped(layout.project(layout.background)), KEPT_POWER)
        fields = fields * np.sqrt(powers * n / powers.sum())
        is_full = _is_full(measured)
        rest = 0.01 if is_full else 1.0
        if measured is None or not measured.any():
            measured = np.zeros((n, n))
        else:
            measured = layout.project(layout.project(measured).T)
            measured = measured * (n / np.trace(measured))
        sensor, brain = np.full(n, 0.1 * rest), np.full(len(powers), rest)
        return cls(
            layout,
            fields,
            measured,
            sensor,
            brain,
            1.0 if is_full else 0.1,
            np.empty((n, 0)),
            is_full,
        )

    def whitener(self) -> np.ndarray:
        """Return the inverse of the Cholesky factor, shape (n, n). It ignores what is empty."""
        empty = self.layout.empty * np.sqrt(_EMPTY_VARIANCE)
        loadings = np.hstack([self.fields * np.sqrt(self.brain), self.strong, empty])
        covariance = loadings @ loadings.T + self.weight * self.measured
        np.einsum("ii->i", covariance)[:] += self.sensor
        return lapack.dtrtri(np.linalg.cholesky(covariance), lower=1, overwrite_c=1)[0]

    def fitted(self, samples: np.ndarray) -> "Pattern":
        """Raise the likelihood of (n, n_samples) by MacKay's fixed-point steps.

        Each sample has its own size (Tyler's estimator), so that a response counts for no more than
        the samples that it fills. Each octave of the brain's fields has its own variance.
        """
        pattern, types = self, self.layout.types
        rank, count = len(types) - self.layout.empty.shape[1], samples.shape[1]
        octaves = rank_octaves(len(self.brain))
        for _ in range(_STEPS):
            root = pattern.whitener()
            precision = lapack.dlauum(root, lower=1)[0]
            precision += np.tril(precision, -1).T
            pull = precision @ samples
            pull *= np.sqrt(rank / np.maximum(np.sum(pull * samples, axis=0), 1e-300))
            # Each variance becomes the power that it explains over the dimensions that it explains.
            power = np.sum((pattern.sensor[:, None] * pull) ** 2, axis=1)
            dims = count * pattern.sensor * precision.diagonal()
            typical = (np.bincount(types, power) / np.bincount(types, dims))[types]
            sensor = (power + CHANNEL_DOF * typical) / (dims + CHANNEL_DOF)
            power = np.bincount(octaves, np.sum((self.fields.T @ pull) ** 2, axis=1))
            dims = count * np.bincount(octaves, np.sum((root @ self.fields) ** 2, axis=0))
            weight = np.vdot(pull, self.measured @ pull)
            weight /= max(count * np.vdot(precision, self.measured), 1e-300)
            pattern = replace(
                pattern,
                sensor=sensor + 1e-10,
                brain=pattern.brain * (power / dims)[octaves],
                weight=pattern.weight * max(weight, 0.0),
            )
        return pattern

    def measured_share(self) -> float:
        """Return how much of the noise along the brain's fields a full covariance accounts for."""
        if not self.is_full:
            return 0.0
        seen = replace(self, strong=self.strong[:, :0]).whitener() @ self.fields
        gram = seen.T @ seen
        return float(1 - np.sum(gram**2 * self.brain) / np.trace(gram))

    def with_strong(self, samples: np.ndarray) -> "Pattern":
        """Give the samples' strong patterns their own variance, so that the rest ignores them.

        They are responses, but also rhythms, artefacts and a room's interference.
        """
        bare = replace(self, strong=self.strong[:, :0])
        root = bare.whitener()
        fields = above_edge(root @ samples, len(root) - self.layout.empty.shape[1])
        return replace(bare, strong=solve_triangular(root, fields, lower=True))

    def as_far_as(self, quiet: np.ndarray | None, samples: np.ndarray) -> "Pattern":
        """Keep of the strong patterns what ``quiet`` samples hold too, beyond chance."""
        bare = replace(self, strong=self.strong[:, :0])
        if quiet is None or not self.strong.size:
            return bare
        root = bare.whitener()
        directions, seen = np.linalg.qr(root @ self.strong)[0], root @ samples
        rank = len(root) - self.layout.empty.shape[1] - directions.shape[1]
        level = np.mean(np.sum((seen - directions @ (directions.T @ seen)) ** 2, axis=0)) / rank
        inside = directions.T @ (root @ quiet)
        powers, turn = descending_eigh(inside @ inside.T / quiet.shape[1])
        loud = powers > level * (1 + np.sqrt(len(inside) / quiet.shape[1])) ** 2
        fields = directions @ turn[:, loud] * np.sqrt(powers[loud] / (level + 1e-300) - 1)
        return replace(bare, strong=solve_triangular(root, fields, lower=True))

    def focused(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a whitener with the rows that sources reach first, and their power there."""
        layout, root = self.layout, self.whitener()
        fields, powers = principal_fields(
            capped(root @ layout.project(layout.background)), KEPT_POWER
        )
        turned = root.T @ np.linalg.qr(np.hstack([fields, root @ layout.empty]), mode="complete")[0]
        empty = np.s_[len(powers) : len(powers) + layout.empty.shape[1]]
        return layout.project(np.delete(turned, empty, axis=1)).T, powers

    def parts(self, rows: np.ndarray) -> Parts:
        """Return the components as these rows see them."""
        factors = [self.fields * np.sqrt(self.brain), self.strong, *self.layout.artefacts]
        brain, strong, *artefacts = (seen @ seen.T for seen in (rows @ each for each in factors))
        modelled = [(rows * self.sensor) @ rows.T, brain]
        return Parts(
            modelled, rows @ self.measured @ rows.T, strong, [a for a in artefacts if a.any()]
        )


def _is_full(covariance: np.ndarray | None) -> bool:
    return covariance is not None and int(np.count_nonzero(covariance)) > len(covariance)


def above_edge(samples: np.ndarray, rank: int) -> np.ndarray:
    """Return the principal components of white samples that chance does not explain.

    They are those above the Marchenko-Pastur edge, each with the size of its excess over the noise.
    They are at most a quarter of the samples, so that enough of the noise is left to measure.
    """
    count = samples.shape[1]
    directions, powers = principal_fields(samples, 1.0 - 1e-12)
    level = np.median(powers) / (max(rank, count) - min(rank, count) / 3)  # that law's median
    n_loud = min(np.sum(powers > level * (np.sqrt(rank) + np.sqrt(count)) ** 2), max(count // 4, 2))
    return directions[:, :n_loud] * np.sqrt(powers[:n_loud] / (level * count) - 1)


def rank_octaves(count: int) -> np.ndarray:
    """Group components that come largest first: the first 4, the next 8, the next 16, and so on."""
    return np.log2(np.arange(count) / 4 + 1).astype(int)


def capped(gain: np.ndarray) -> np.ndarray:
    """Scale down the strongest quarter of the columns: points close to a sensor would dominate."""
    norms = np.linalg.norm(gain, axis=0)
    if not norms.any():
        raise ValueError("The gain is zero: no sensor sees any source. Check the forward model.")
    return gain / np.maximum(norms, np.quantile(norms[norms > 0], 0.75))


def left_out(covariance: np.ndarray, samples: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Take the outer product of ``samples`` out of a covariance, if it can be part of it.

    A covariance often comes from the very baseline of the data. Whitened by it, that baseline would
    look quieter than any other noise, and everything after it like a response.
    """
    size = np.trace(covariance) / len(covariance)
    full = covariance + size * (_EMPTY_VARIANCE * empty @ empty.T + 1e-9 * np.eye(len(covariance)))
    white = solve_triangular(np.linalg.cholesky(full), samples, lower=True)
    gram = white.T @ white if samples.shape[1] < len(samples) else white @ white.T
    leverage = np.linalg.eigvalsh(gram)[-1]
    return covariance if leverage > 1.01 else covariance - samples @ samples.T / max(leverage, 1)
