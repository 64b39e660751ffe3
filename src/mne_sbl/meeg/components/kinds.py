"""The kinds of component that ``components=`` takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .candidates import Candidates, Factored
from .context import Context
from .maps import label_locations, weights_of
from .patches import build_patches

#: The radii of patches, in metres. They cover about 3.5, 7 and 15 cm² of cortex. A smaller patch
#: cannot be told from a dipole that lies between the points of the grid.
RADII = (0.011, 0.016, 0.023)
#: A larger radius covers a lobe, and was probably meant in millimetres.
MAX_RADIUS = 0.05


class Kind(ABC):
    """A recipe for covariance components on any source space."""

    @abstractmethod
    def build(self, context: Context) -> list[Candidates]:
        """Return the components."""


@dataclass(frozen=True)
class Dipoles(Kind):
    """One component at each location. ``"dipoles"`` stands for it."""

    def build(self, context: Context) -> list[Candidates]:
        return [context.dipoles()]


@dataclass(frozen=True)
class FullCovariance(Kind):
    """A full 3 × 3 covariance at each location, as in Champagne. ``"champagne"`` stands for it.

    A source may then turn during the response.
    """

    def build(self, context: Context) -> list[Candidates]:
        if context.lead.n_axes == 1:
            raise ValueError(
                "A full covariance needs three orientations, and these are fixed. Use a forward "
                "with free orientations and loose above 0."
            )
        return [context.dipoles("rotating dipole", "rotating")]


@dataclass(frozen=True)
class Patches(Kind):
    """Coherent discs along the cortex, or balls in a volume. ``"patches"`` is dipoles and these.

    Parameters
    ----------
    radii : sequence of float
        In metres.
    """

    radii: Sequence[float] = RADII

    def __post_init__(self) -> None:
        radii = np.asarray(self.radii, dtype=float)
        if radii.ndim != 1 or not radii.size or not np.all((radii > 0) & (radii <= MAX_RADIUS)):
            raise ValueError(
                f"radii must be lengths in metres, up to {MAX_RADIUS}, not {self.radii!r}."
            )

    def build(self, context: Context) -> list[Candidates]:
        return build_patches(context, sorted(self.radii))


@dataclass(frozen=True)
class Labels(Kind):
    """One component for each label. A bare label, or a list of them, stands for it.

    Parameters
    ----------
    labels : sequence of mne.Label | mne.BiHemiLabel
        Such as a parcellation. Labels with no location in the forward are left out.
    coherent : bool
        Whether a label has one time course, or its locations are independent and share only their
        variance.
    """

    labels: Sequence[Any]
    coherent: bool = True

    def __repr__(self) -> str:
        return f"Labels({np.size(self.labels)} labels, coherent={self.coherent})"

    def build(self, context: Context) -> list[Candidates]:
        names, members = label_locations(self.labels, context.grid)
        if not self.coherent:
            factors = [context.independent(m, 1 / np.sqrt(len(m))) for m in members]
            areas = np.array([context.areas[m].sum() for m in members])
            return [context.factored("label", factors, names=names, areas=areas)]
        starts = np.cumsum([0, *map(len, members)])
        layout = (np.ones(starts[-1]), np.concatenate(members), starts)
        inside = sparse.csr_array(layout, (len(members), len(context.grid)))
        return [context.coherent("label", inside, names=names)]


@dataclass(frozen=True)
class Bilateral(Kind):
    """Each location on the left with its mirror image. ``"bilateral"`` is dipoles and these.

    Such a source has two ``vertices``, and its ``position`` is that of the stronger.

    Parameters
    ----------
    coherent : bool
        Whether the two have one time course and mirrored directions, or share only their variance.
    """

    coherent: bool = True

    def build(self, context: Context) -> list[Candidates]:
        grid, lead = context.grid, context.lead
        sideways = grid.mri_head_t["trans"][:3, 0]
        side = grid.positions @ sideways
        side -= (side.min() + side.max()) / 2
        left, right = np.flatnonzero(side < -grid.spacing), np.flatnonzero(side > grid.spacing)
        if not (left.size and right.size) or sum(bool(len(s["vertno"])) for s in grid.src) < (
            2 if grid.kind == "surface" else 1
        ):
            raise ValueError("Bilateral pairs need a forward with both hemispheres.")
        mirrored = grid.positions[left] - 2 * np.outer(side[left], sideways)
        right = right[KDTree(grid.positions[right]).query(mirrored)[1]]
        n_axes, eye = lead.n_axes, np.eye(lead.n_axes)
        if self.coherent:
            moments = lead.axes[left] @ (np.eye(3) - 2 * np.outer(sideways, sideways))
            follows = context.loose[right] < 0.999  # there each side keeps its own normal
            moments[follows, -1] = lead.axes[right[follows], -1]
            other = (moments @ context.to_head[right]).transpose(0, 2, 1)
            blocks = np.concatenate([np.broadcast_to(eye, other.shape), other], axis=1) / 2
        else:
            blocks = np.broadcast_to(np.eye(2 * n_axes), (len(left), 2 * n_axes, 2 * n_axes))
        size = blocks.shape[2]
        rows = (np.column_stack([left, right])[:, :, None] * n_axes + np.arange(n_axes)).reshape(
            len(left), -1, 1
        )
        columns = np.arange(len(left) * size).reshape(-1, 1, size)
        rows, columns = np.broadcast_arrays(rows, columns)
        factor = sparse.csc_array(
            (blocks.ravel(), (rows.ravel(), columns.ravel())),
            (len(grid) * n_axes, len(left) * size),
        )
        shape = context.shape_at(left) if self.coherent else "scaled"
        return [
            Factored(
                kind="bilateral",
                count=len(left),
                size=size,
                shape=shape,
                factor=factor,
                centres=left,
            )
        ]


@dataclass(frozen=True, eq=False)
class MinimumNorm(Kind):
    """One dense component, C = I, for diffuse activity. ``"minimum_norm"`` stands for it.

    Parameters
    ----------
    weights : source estimate | array of shape (n_locations,) | None
        The diagonal of C, such as an fMRI map.
    """

    weights: Any = None

    def __repr__(self) -> str:
        return "MinimumNorm()" if self.weights is None else "MinimumNorm(weights)"

    def build(self, context: Context) -> list[Candidates]:
        count = len(context.grid)
        weights = np.ones(count) if self.weights is None else weights_of(self.weights, context.grid)
        locations = np.flatnonzero(weights)
        factor = context.independent(locations, np.sqrt(weights[locations] / count))
        return [context.factored("minimum norm", [factor])]


@dataclass(frozen=True, eq=False)
class WeightMap:
    """A soft prior on where dipoles and patches are, such as an fMRI map.

    Alone it applies to dipoles. A bare source estimate stands for it.

    Parameters
    ----------
    weights : source estimate | array of shape (n_locations,)
        Not negative, in any unit. Locations that an estimate lacks count as zero.
    trust : float
        The prior probability that a source follows the map and is not just anywhere. It is below 1,
        so the data can overrule the map: leaving it costs log(1 − trust) of evidence.
    """

    weights: Any
    trust: float = 0.9

    def __post_init__(self) -> None:
        if not 0 <= self.trust < 1:
            raise ValueError(f"trust must be at least 0 and below 1, not {self.trust!r}.")

    def __repr__(self) -> str:
        return f"WeightMap(weights, trust={self.trust})"

    def prior(self, context: Context) -> np.ndarray:
        """Return the relative prior probability of each location, with mean 1."""
        return 1 - self.trust + self.trust * weights_of(self.weights, context.grid)
