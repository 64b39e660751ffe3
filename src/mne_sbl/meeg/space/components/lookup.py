"""Find MNE's labels and maps among the locations of a forward model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

import mne
import numpy as np
from mne.utils import logger

from ...inputs.channels import listing
from ..anatomy import hemisphere
from ..grid import Grid

WeightMap: TypeAlias = (
    mne.SourceEstimate | mne.VolSourceEstimate | mne.MixedSourceEstimate | np.ndarray
)
ESTIMATES = (mne.SourceEstimate, mne.VolSourceEstimate, mne.MixedSourceEstimate)
LABELS = (mne.Label, mne.BiHemiLabel)
#: A volume map shares at least this part of its vertices with a forward on the same grid, which
#: drops only points near the skull. A brain fills less of its box, so chance gives less.
SAME_GRID = 0.5


def label_locations(labels: Iterable[mne.Label], grid: Grid) -> tuple[list[str], list[np.ndarray]]:
    """Return the names and the locations of the labels that have any."""
    labels = [labels] if isinstance(labels, LABELS) else list(labels)
    names, members, empty = [], [], []
    for number, label in enumerate(labels):
        if not isinstance(label, LABELS):
            raise TypeError(f"Label {number} is a {type(label).__name__}, not an mne.Label.")
        name = label.name or f"label {number}"
        _check_subject(label.subject, grid, f"Label {name!r}", "mne.morph_labels")
        halves = [label.lh, label.rh] if isinstance(label, mne.BiHemiLabel) else [label]
        found = np.concatenate([_on_hemisphere(h.hemi, h.vertices, grid)[0] for h in halves])
        if found.size:
            names.append(name)
            members.append(found)
        else:
            empty.append(name)
    if not names:
        raise ValueError(
            f"None of the labels ({listing(empty)}) holds a location of this forward. Labels need "
            "a surface source space of the same subject, fine enough to have vertices in them."
        )
    if empty:
        logger.warning(f"Leaving out labels with no location in the forward: {listing(empty)}.")
    return names, members


def weights_of(source: WeightMap, grid: Grid) -> np.ndarray:
    """Return a map's value at each location, scaled to a mean of 1."""
    if isinstance(source, ESTIMATES):
        weights = _from_estimate(source, grid)
    else:
        weights = np.array(source, dtype=float)
    if weights.shape != (len(grid),):
        raise ValueError(
            f"The weights have shape {weights.shape}. Give one for each of the forward's "
            f"{len(grid)} locations, or a source estimate."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(
            "The weights must be finite, not negative and not all zero. Threshold a statistical "
            "map, or take its absolute value, and replace NaN with 0."
        )
    return weights / weights.mean()


def _from_estimate(stc: mne.SourceEstimate, grid: Grid) -> np.ndarray:
    _check_subject(stc.subject, grid, "The map", "mne.compute_source_morph")
    if stc.data.shape[1] != 1:
        raise ValueError(
            f"A weight map has one value a location, and this estimate has {stc.data.shape[1]} "
            "samples. Use stc.mean(), or crop it to one."
        )
    n_hemispheres = 0 if isinstance(stc, mne.VolSourceEstimate) else 2
    volumes = [number for number, space in enumerate(grid.src) if space["type"] != "surf"]
    if len(stc.vertices) - n_hemispheres > len(volumes) or (
        n_hemispheres and grid.kind == "volume"
    ):
        raise ValueError(
            f"A {type(stc).__name__} does not fit this {grid.kind} source space. Give a map on "
            "forward['src']."
        )
    weights = np.zeros(len(grid))
    parts = np.split(stc.data[:, 0], np.cumsum([len(v) for v in stc.vertices])[:-1])
    for number, (vertices, values) in enumerate(zip(stc.vertices, parts, strict=True)):
        if number < n_hemispheres:
            locations, rows = _on_hemisphere(("lh", "rh")[number], vertices, grid)
        else:
            locations, rows = _in_volume(volumes[number - n_hemispheres], vertices, grid)
        weights[locations] = values[rows]
    return weights


def _on_hemisphere(hemi: str, vertices: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    for number, space in enumerate(grid.src):
        if space["type"] == "surf" and hemisphere(space) == hemi:
            return _in_space(number, vertices, grid)
    return np.empty(0, dtype=int), np.empty(0, dtype=int)


def _in_volume(number: int, vertices: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Refuse vertices that were plainly numbered on another grid."""
    space = grid.src[number]
    locations, rows = _in_space(number, vertices, grid)
    n_possible = min(len(vertices), len(space["vertno"]))
    if np.any(vertices >= space["np"]) or len(rows) < SAME_GRID * n_possible:
        raise ValueError(
            "The map is on another volume grid than the forward, so their vertex numbers differ. "
            "Sample it at forward['source_rr'], and give the values as LocationPrior(array)."
        )
    return locations, rows


def _in_space(number: int, vertices: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the locations that are among ``vertices``, and where among them they are."""
    _, locations, rows = np.intersect1d(grid.src[number]["vertno"], vertices, return_indices=True)
    return locations + grid.offsets[number], rows


def _check_subject(subject: str | None, grid: Grid, what: str, remedy: str) -> None:
    if subject and grid.subject and subject != grid.subject:
        raise ValueError(
            f"{what} is for subject {subject!r} but the forward is for {grid.subject!r}, so their "
            f"vertex numbers differ. Bring it over with {remedy}."
        )
