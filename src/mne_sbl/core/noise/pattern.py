"""The noise's covariance across sensors, as a weighted sum of components.

The components are each channel's own noise, the brain's background, and a covariance that was
measured. Their weights maximise the likelihood of samples that the measured one has not seen, which
shrinks a covariance from few samples and completes a diagonal or empty-room one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..blas import add_to_diagonal, cholesky, column_power, median, solve_lower, times_lower
from .rank import complement, descending_eigh, outside, principal_fields, reflected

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
    """The channels, each scaled by the size of its sensor type."""

    #: Shape (n,).
    types: np.ndarray
    #: Shape (n, n_empty): orthonormal directions in which the data are zero by construction.
    empty: np.ndarray
    #: Shape (n, n_columns): A sample of the lead fields.
    background: np.ndarray
    #: Shape (n_kinds, n, k): fields that each kind of artefact may have.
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
        inside = outside(self.empty, samples)
        if covariance is None:
            matrix = inside @ inside.T
        else:
            matrix = outside(self.empty, outside(self.empty, covariance).T)
        powers = np.linalg.eigvalsh(matrix)
        # Chance makes the least eigenvalues of samples smaller, by Marchenko and Pastur's law.
        chance = (1 - np.sqrt(n / count)) ** 2 if covariance is None else 1
        if not (silent := powers < EMPTIED * median(powers) * chance).any():
            return self
        directions = np.linalg.eigh(matrix)[1]
        shown = np.sum((directions.T @ inside) ** 2, axis=1)
        silent &= shown < EMPTIED * np.median(shown)
        emptied = complement(self.empty) @ directions[:, silent]
        return replace(self, empty=np.hstack([self.empty, emptied]))

    @cached_property
    def fields(self) -> np.ndarray:
        """The background without the empty directions."""
        return self.project(self.background)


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
        fields, powers = _reached(layout.fields)
        fields = fields * np.sqrt(powers * n / powers.sum())
        is_full = _is_full(measured)
        rest = 0.01 if is_full else 1.0
        if measured is None or not measured.any():
            measured = np.zeros((n, n))
        else:
            measured = layout.project(layout.project(measured).T)
            measured = measured * (n / np.trace(measured))
        sensor, brain = np.full(n, 0.1 * rest), np.full(len(powers), rest)
        weight = 1.0 if is_full else 0.1
        return cls(layout, fields, measured, sensor, brain, weight, np.empty((n, 0)), is_full)

    @cached_property
    def root(self) -> np.ndarray:
        """The Cholesky factor, shape (n, n), in which the empty directions count for nothing."""
        empty = self.layout.empty * np.sqrt(_EMPTY_VARIANCE)
        loadings = np.hstack([self.fields * np.sqrt(self.brain), self.strong, empty])
        covariance = blas.dsyrk(1.0, loadings.T, self.weight, self.measured.T, trans=1, lower=1)
        return cholesky(add_to_diagonal(covariance, self.sensor).T)

    @cached_property
    def bare(self) -> "Pattern":
        """The same without the strong patterns."""
        return replace(self, strong=self.strong[:, :0])

    def fitted(self, samples: np.ndarray) -> "Pattern":
        """Raise the likelihood of (n, n_samples) by MacKay's fixed-point steps.

        Each sample has its own size (Tyler's estimator), so that a response counts for no more than
        the samples that it fills. Each octave of the brain's fields has its own variance.
        """
        pattern, types = self, self.layout.types
        rank, count = len(types) - self.layout.empty.shape[1], samples.shape[1]
        octaves = rank_octaves(len(self.brain))
        for _ in range(_STEPS):
            whitener = lapack.dtrtri(pattern.root, lower=1)[0]
            precision = lapack.dlauum(whitener, lower=1)[0]  # its lower triangle
            pull = blas.dsymm(1.0, precision, samples, lower=1)
            pull *= np.sqrt(rank / np.maximum(np.einsum("ij,ij->j", pull, samples), 1e-300))
            # Each variance becomes the power that it explains over the dimensions that it explains.
            power = pattern.sensor**2 * column_power(pull.T)
            dims = count * pattern.sensor * precision.diagonal()
            typical = (np.bincount(types, power) / np.bincount(types, dims))[types]
            sensor = (power + CHANNEL_DOF * typical) / (dims + CHANNEL_DOF)
            power = np.bincount(octaves, column_power(pull.T @ self.fields))
            dims = count * np.bincount(octaves, column_power(times_lower(whitener, self.fields)))
            trace = 2 * np.vdot(precision.T, self.measured)
            trace -= precision.diagonal() @ self.measured.diagonal()
            weight = np.vdot(pull, self.measured @ pull) / max(count * trace, 1e-300)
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
        seen = solve_lower(self.bare.root, self.fields)
        gram = seen.T @ seen
        return float(1 - np.sum(gram**2 * self.brain) / np.trace(gram))

    def with_strong(self, samples: np.ndarray) -> "Pattern":
        """Give the samples' strong patterns their own variance, so that the rest ignores them.

        They are responses, but also rhythms, artefacts and a room's interference.
        """
        root = self.bare.root
        fields = above_edge(solve_lower(root, samples), len(root) - self.layout.empty.shape[1])
        return replace(self, strong=root @ fields)

    def as_far_as(self, quiet: np.ndarray | None, samples: np.ndarray) -> "Pattern":
        """Keep of the strong patterns what ``quiet`` samples hold too, beyond chance."""
        if quiet is None or not self.strong.size:
            return self.bare
        root = self.bare.root
        directions = np.linalg.qr(solve_lower(root, self.strong))[0]
        seen = solve_lower(root, samples)
        rank = len(root) - self.layout.empty.shape[1] - directions.shape[1]
        level = np.mean(np.sum((seen - directions @ (directions.T @ seen)) ** 2, axis=0)) / rank
        inside = solve_lower(root, directions, transpose=True).T @ quiet
        powers, turn = descending_eigh(inside @ inside.T / quiet.shape[1])
        loud = powers > level * (1 + np.sqrt(len(inside) / quiet.shape[1])) ** 2
        fields = directions @ turn[:, loud] * np.sqrt(powers[loud] / (level + 1e-300) - 1)
        return replace(self, strong=root @ fields)

    def focused(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a whitener with the rows that sources reach first, and their power there."""
        layout, whitener = self.layout, lapack.dtrtri(self.root, lower=1)[0]
        fields, powers = _reached(times_lower(whitener, layout.fields))
        turned = reflected(np.hstack([fields, whitener @ layout.empty]), whitener)
        empty = np.s_[len(powers) : len(powers) + layout.empty.shape[1]]
        return layout.project(np.delete(turned, empty, axis=0).T).T, powers

    def parts(self, rows: np.ndarray) -> Parts:
        """Return the components as these rows see them."""
        factors = [self.fields * np.sqrt(self.brain), self.strong, *self.layout.artefacts]
        brain, strong, *artefacts = (seen @ seen.T for seen in (rows @ each for each in factors))
        modelled = [(rows * self.sensor) @ rows.T, brain]
        return Parts(
            modelled, rows @ self.measured @ rows.T, strong, [a for a in artefacts if a.any()]
        )


def _reached(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal fields that are modelled and their powers, good to single precision."""
    fields, powers = principal_fields(capped(gain).astype(np.float32), KEPT_POWER)
    return fields.astype(float), powers.astype(float)


def _is_full(covariance: np.ndarray | None) -> bool:
    return covariance is not None and int(np.count_nonzero(covariance)) > len(covariance)


def above_edge(samples: np.ndarray, rank: int) -> np.ndarray:
    """Return the principal components of white samples that chance does not explain.

    They are those above the Marchenko-Pastur edge, each with the size of its excess over the noise.
    They are at most a quarter of the samples, so that enough of the noise is left to measure.
    """
    count = samples.shape[1]
    directions, powers = principal_fields(samples, 1.0 - 1e-12)
    level = median(powers) / (max(rank, count) - min(rank, count) / 3)  # that law's median
    n_loud = min(np.sum(powers > level * (np.sqrt(rank) + np.sqrt(count)) ** 2), max(count // 4, 2))
    return directions[:, :n_loud] * np.sqrt(powers[:n_loud] / (level * count) - 1)


def rank_octaves(count: int) -> np.ndarray:
    """Group components that come largest first: the first 4, the next 8, the next 16, and so on."""
    return np.log2(np.arange(count) / 4 + 1).astype(int)


def capped(gain: np.ndarray) -> np.ndarray:
    """Scale down the strongest quarter of the columns: points close to a sensor would dominate."""
    norms = np.sqrt(column_power(gain))
    if not norms.any():
        raise ValueError("The gain is zero: no sensor sees any source. Check the forward model.")
    return gain * (1 / np.maximum(norms, np.quantile(norms[norms > 0], 0.75)))


def left_out(covariance: np.ndarray, samples: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Take the outer product of ``samples`` out of a covariance, if it can be part of it.

    A covariance often comes from the very baseline of the data. Whitened by it, that baseline would
    look quieter than any other noise, and everything after it like a response.
    """
    size = np.trace(covariance) / len(covariance)
    full = covariance + (size * _EMPTY_VARIANCE * empty) @ empty.T
    white = solve_lower(cholesky(add_to_diagonal(full, 1e-9 * size)), samples)
    gram = white.T @ white if samples.shape[1] < len(samples) else white @ white.T
    leverage = np.linalg.eigvalsh(gram)[-1]
    return covariance if leverage > 1.01 else covariance - samples @ samples.T / max(leverage, 1)
