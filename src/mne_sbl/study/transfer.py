"""Morph one sparse estimate to another subject, keeping each source's moment."""

from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.utils import logger
from scipy.spatial import KDTree

from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import ActiveMap, locations_of
from ..meeg.space.anatomy import hemisphere
from ..meeg.space.grid import Estimate, Grid
from .morph import CommonSubject, grid_of

#: Metres. A source further than this, and than a step of the grid, from every location of the
#: target lies outside it.
MAX_MOVE = 0.015


def morph_estimate(
    result: InverseFit | Estimate | Sequence[Estimate],
    forward: mne.Forward | None = None,
    *,
    subject_to: str | None = None,
    subjects_dir: str | Path | None = None,
    src_to: mne.SourceSpaces | None = None,
) -> Estimate | list[Estimate]:
    """Move each active location to one location of another subject, with its time course.

    ``mne.compute_source_morph`` smooths, which changes the peak and the sum of a sparse estimate,
    differently for each source. Here nothing is smoothed, and locations that meet are added. The
    cortex moves by FreeSurfer's spherical registration, and volumes through MNI coordinates. As in
    MNE, vectors are not rotated. Diffuse activity that lands outside the target is left out, with a
    warning.

    Parameters
    ----------
    result : InverseFit | source estimate | list of source estimates
        A fit stands for its ``to_stc()``.
    forward : mne.Forward | None
        Needed with source estimates.
    subject_to : str | None
        The default is the subject of ``src_to``, or else fsaverage.
    subjects_dir : path | None
        FreeSurfer's folder, with both subjects. The default is MNE's SUBJECTS_DIR.
    src_to : mne.SourceSpaces | None
        The locations of the result. The default is an ico5 cortex for a cortical estimate, and
        otherwise a 5 mm grid, those of :func:`~mne_sbl.study.group_result`.

    Returns
    -------
    source estimate | list of source estimates
        In A·m, on all of the target's locations. A list, or a fit of several conditions, gives a
        list.

    Examples
    --------
    >>> stc = mne_sbl.morph_estimate(fit, subjects_dir="freesurfer")  # doctest: +SKIP
    """
    if isinstance(result, InverseFit):
        grid, result = result.grid, result.to_stc(active_only=True)
    elif isinstance(forward, mne.Forward):
        grid = Grid.from_forward(forward)
    else:
        grid = None
    estimates = list(result) if isinstance(result, list | tuple) else [result]
    if grid is None or not all(hasattr(each, "vertices") for each in estimates):
        raise TypeError(
            "Pass the result of fit_inverse, or source estimates together with their forward "
            "model (forward=...)."
        )
    if grid.subject is None:
        raise ValueError(
            "A source space that names no FreeSurfer subject cannot be morphed. Build it with one."
        )
    owner = None if src_to is None else src_to[0].get("subject_his_id")
    if subject_to and owner and subject_to != owner:
        raise ValueError(f"src_to belongs to {owner}, not {subject_to}. Leave out subject_to.")
    common = CommonSubject(subject_to or owner or "fsaverage", subjects_dir)
    target = common.grid({grid.kind}) if src_to is None else grid_of(src_to)
    morphed = [_moved(each, grid, common, target) for each in estimates]
    return morphed if isinstance(result, list | tuple) else morphed[0]


def _moved(stc: Estimate, grid: Grid, common: CommonSubject, target: Grid) -> Estimate:
    active = np.any(stc.data, axis=tuple(range(1, stc.data.ndim)))
    starts, data = locations_of(grid, stc.vertices)[active], stc.data[active]
    ends, gaps = _destinations(starts, grid, common, target)
    outside = gaps > max(MAX_MOVE, target.spacing)
    if outside.any():
        sizes = np.linalg.norm(data, axis=1) if data.ndim == 3 else data
        lost = outside & (ActiveMap(grid, starts, sizes, stc.times).is_focal | outside.all())
        if lost.any():
            raise ValueError(
                f"A source lands {gaps[lost].max() * 1e3:.0f} mm from the nearest location of the "
                "target. Pass a src_to that covers it, and check both subjects' talairach.xfm."
            )
        logger.warning(
            f"{outside.mean():.0%} of the diffuse activity's locations lie outside the target, and "
            "are left out."
        )
    locations, rows = np.unique(ends[~outside], return_inverse=True)
    values = np.zeros((len(locations), *stc.data.shape[1:]))
    np.add.at(values, rows, data[~outside])
    morphed = target.estimate(locations, values, stc.tmin, stc.tstep)
    morphed.subject = common.name
    return morphed


def _destinations(
    locations: np.ndarray, grid: Grid, common: CommonSubject, target: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Give each location one of the target's, and how far it lands from that in a volume.

    A cortical location stays in its own hemisphere's cortex, if the target has that.
    """
    ends, gaps = np.empty(len(locations), int), np.zeros(len(locations))
    cortex = {hemisphere(s): n for n, s in enumerate(target.src) if s["type"] == "surf"}
    spaces = np.searchsorted(grid.offsets, locations, "right") - 1
    for number in np.unique(spaces):
        space, here = grid.src[number], spaces == number
        if space["type"] == "surf" and (hemi := hemisphere(space)) in cortex:
            vertices = space["vertno"][locations[here] - grid.offsets[number]]
            among = target.src[cortex[hemi]]["vertno"]
            found = common.nearest_vertices(grid.subject, hemi, vertices, among)
            ends[here] = target.offsets[cortex[hemi]] + found
        else:
            ends[here], gaps[here] = _in_volume(common.places(grid, locations[here]), target)
    return ends, gaps


def _in_volume(places: np.ndarray, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    inside = np.flatnonzero(~target.on_surface)
    if not len(inside):
        raise ValueError("Some sources lie off the cortex of src_to. Give it a volume, or omit it.")
    if target.src[0]["coord_frame"] != FIFF.FIFFV_COORD_MRI:
        raise ValueError(
            "src_to is in head coordinates, as a forward's source space is. Pass the one from "
            "mne.setup_volume_source_space or mne.read_source_spaces."
        )
    distances, nearest = KDTree(target.positions[inside]).query(places)
    return inside[nearest], distances
