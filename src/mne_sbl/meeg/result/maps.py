"""The active part of an estimate, and its export as a NIfTI image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mne
import nibabel as nib
import numpy as np
from mne.transforms import apply_trans
from scipy.spatial import KDTree

from ..space.anatomy import Anatomy, hemisphere
from ..space.grid import Estimate, Grid
from .fit import InverseFit
from .source import Source

#: Voxels times volumes: 2 GB in single precision.
MAX_VALUES = 500_000_000
#: Millimetres. Finer voxels than this say nothing more about an MEG/EEG source.
MIN_VOXEL_SIZE = 1.0
#: An estimate holds diffuse activity if more than this share of the locations are active.
DENSE = 0.8
#: So few locations are each a source even if they are all there are, as on a grid of chosen points.
FEW = 50
#: Among diffuse activity, focal sources are this many times stronger than the 95th percentile.
STANDS_OUT = 10.0
#: FreeSurfer's affine between the two templates, in mm.
MNI305_TO_MNI152 = np.array(
    [
        [0.9975, -0.0073, 0.0176, -0.0429],
        [0.0146, 1.0009, -0.0024, 1.5496],
        [-0.0130, -0.0093, 0.9971, 1.1840],
        [0.0, 0.0, 0.0, 1.0],
    ]
)


@dataclass(frozen=True, eq=False)
class ActiveMap:
    """The locations of an estimate that are not zero."""

    grid: Grid
    locations: np.ndarray  # (n_active,), indices into the grid
    values: np.ndarray  # (n_active, n_times), in nAm; of vectors, their length
    times: np.ndarray

    @classmethod
    def of(cls, result: InverseFit | Estimate, forward: mne.Forward | None = None) -> "ActiveMap":
        """Read a fit of one condition, or a source estimate in A·m and its forward model."""
        if isinstance(result, InverseFit):
            grid, stc = result.grid, shown_estimate(result, active_only=True)
        elif hasattr(result, "vertices") and isinstance(forward, mne.Forward):
            grid, stc = Grid.from_forward(forward), result
        else:
            raise TypeError(
                "Pass the result of fit_inverse, or a source estimate together with its forward "
                f"model (forward=...), not a lone {type(result).__name__}."
            )
        active = np.any(stc.data, axis=tuple(range(1, stc.data.ndim)))
        values = 1e9 * stc.data[active]
        values = np.linalg.norm(values, axis=1) if values.ndim == 3 else values
        return cls(grid, locations_of(grid, stc.vertices)[active], values, stc.times)

    @property
    def is_focal(self) -> np.ndarray:
        """Whether each location is a source of its own, and not part of diffuse activity."""
        peaks = np.abs(self.values).max(axis=1)
        if len(peaks) <= max(DENSE * len(self.grid), FEW):
            return np.ones(len(peaks), bool)
        return peaks > STANDS_OUT * np.percentile(peaks, 95, method="lower")


def magnitudes(fit: InverseFit, source: Source, condition: int, samples: np.ndarray) -> np.ndarray:
    """Give the size of one source's moment in A·m, shape (n_vertices, n_samples).

    For Epochs it is the rms over the trials, as in :func:`shown_estimate`.
    """
    if source.rms_course is not None:
        return np.outer(source.weights, source.rms_course[samples])
    if source.smoothed is None:
        waveforms = source.kernel @ fit.evokeds[condition].data[:, samples]
    else:
        waveforms = source.smoothed[condition][:, samples]
    return np.sqrt(sum(np.square(source.pattern[:, axis] @ waveforms) for axis in range(3)))


def sample_at(times: np.ndarray, time: float) -> int:
    """Return the sample nearest a time in seconds, which must lie within the epoch."""
    step = times[1] - times[0] if len(times) > 1 else 1e-3
    if not times[0] - step <= time <= times[-1] + step:
        raise ValueError(
            f"time={time} is outside the data, which run from {times[0]:.4g} to {times[-1]:.4g}. "
            "Times are in seconds."
        )
    return int(np.abs(times - time).argmin())


def locations_of(grid: Grid, vertices: list[np.ndarray]) -> np.ndarray:
    """Return the index into the grid of each row of an estimate with these vertices."""
    if len(vertices) == len(grid.src) + 1 and grid.on_surface.any():  # a lone hemisphere's padding
        absent = int(hemisphere(grid.src[0]) == "lh")
        vertices = [part for index, part in enumerate(vertices) if index != absent or len(part)]
    pairs = list(zip(grid.src, vertices, strict=False))
    if len(vertices) != len(grid.src) or not all(np.isin(v, s["vertno"]).all() for s, v in pairs):
        raise ValueError(
            "The estimate has vertices that the forward model lacks. Pass the forward that it was "
            "computed with, before any morphing."
        )
    return np.concatenate(
        [
            start + np.searchsorted(space["vertno"], numbers)
            for (space, numbers), start in zip(pairs, grid.offsets, strict=False)
        ]
    )


def to_nifti(
    result: InverseFit | Estimate,
    forward: mne.Forward | None = None,
    *,
    subjects_dir: str | Path | None = None,
    time: float | Sequence[float] | None = None,
    space: str = "mri",
    voxel_size: float = 2.0,
) -> nib.Nifti1Image:
    """Turn an estimate on any source space, the cortex included, into an image in nAm.

    Each location fills the voxels that are nearer to it than to any other, up to one step of the
    grid. Values are not divided among voxels, so the peak is kept and the sum is not.

    Parameters
    ----------
    result : InverseFit | source estimate
    forward : mne.Forward | None
        Needed with a source estimate.
    subjects_dir : path | None
        FreeSurfer's folder. The default is MNE's SUBJECTS_DIR.
    time : None | float | array of float
        None gives each location's largest magnitude, over the fitted window if ``result`` is a
        fit; for a fit of Epochs or Raw, its root mean square, and for a fit of power the same with
        the sign of the change. A time in seconds gives the values then, and several give a 4D
        image, in their order. It has a time axis only if they rise evenly. A comment in the
        header's extensions lists them in any case.
    space : "mri" | "mni" | "mni152"
        ``"mri"`` overlays on the subject's T1. If neither the subject nor the source space tells
        where the scanner's origin is, the image is in the forward's MRI frame (FreeSurfer's
        surface RAS). The header's ``descrip`` says which. ``"mni"`` is MNI305, as in MNE and
        fsaverage, and ``"mni152"`` is the frame of FSL's and nilearn's templates.
    voxel_size : float
        In mm, 1 or more.

    Returns
    -------
    nibabel.Nifti1Image
        Write it with ``image.to_filename("sources.nii.gz")``.

    Examples
    --------
    >>> mne_sbl.to_nifti(fit, voxel_size=4).ndim
    3
    """
    if not voxel_size >= MIN_VOXEL_SIZE:
        raise ValueError(f"voxel_size is in mm, {MIN_VOXEL_SIZE:g} or more, not {voxel_size!r}.")
    active = _volumes(result, forward, time)
    anatomy = Anatomy.find(active.grid, subjects_dir)
    to_world, code, frame = _frame(anatomy, space)
    points = apply_trans(to_world, anatomy.to_mri(active.grid.positions))
    reach = max(1e3 * active.grid.spacing, voxel_size)
    corner = voxel_size * np.floor((points.min(axis=0) - reach) / voxel_size)
    shape = tuple(np.ceil((points.max(axis=0) + reach - corner) / voxel_size).astype(int) + 1)
    if np.prod(shape) * len(active.times) > MAX_VALUES:
        raise ValueError(
            f"{len(active.times)} volumes of {np.prod(shape)} voxels are too many to hold. Choose "
            "fewer times, or a larger voxel_size."
        )
    voxels = _fill(shape, (points - corner) / voxel_size, active, reach / voxel_size)
    affine = nib.affines.from_matvec(voxel_size * np.eye(3), corner)
    is_series = time is not None and np.ndim(time)
    image = nib.Nifti1Image(voxels if is_series else voxels[..., 0], affine)
    image.set_sform(affine, code)
    image.set_qform(affine, code)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = f"Source amplitude in nAm, {frame}"
    if time is not None:
        _record_times(image.header, active.times, np.atleast_1d(time))
    return image


def _record_times(header: nib.Nifti1Header, sampled: np.ndarray, asked: np.ndarray) -> None:
    """List the volumes' times, and give them an axis if a start and a step can describe them."""
    listed = json.dumps({"times_s": sampled.tolist()})
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", listed.encode()))
    # Evenly spaced times that fall between the samples are within half a sample of their volumes.
    for times in (sampled, asked):
        steps = np.diff(times)
        if np.all(steps > 0) and np.allclose(steps, steps[:1], rtol=1e-4, atol=0):
            header.set_xyzt_units("mm", "sec")
            header["toffset"], header["pixdim"][4] = times[0], steps.mean() if len(steps) else 0
            return


def shown_estimate(fit: InverseFit, *, active_only: bool = False) -> Estimate:
    """Give ``fit.to_stc()`` or, for Epochs, the sources' rms over the trials."""
    if fit.fitted.is_joint:
        raise ValueError("This fit has several conditions. Pass fit.condition(index).")
    if not fit.sources or fit.sources[0].rms_course is None:
        return fit.to_stc(active_only=active_only)
    locations = np.unique(np.concatenate([source.vertices for source in fit.sources]))
    values = np.zeros((len(locations), len(fit.times)))
    for source in fit.sources:
        values[locations.searchsorted(source.vertices)] += np.outer(
            source.weights, source.shown_course
        )
    step = 1 / fit.evokeds[0].info["sfreq"]
    return fit.grid.estimate(locations, values, fit.times[0], step, active_only=active_only)


def _volumes(result: InverseFit | Estimate, forward: mne.Forward | None, time: Any) -> ActiveMap:
    """Give the values of each volume of an image, as :func:`to_nifti` describes them."""
    if time is None and isinstance(result, InverseFit) and not result.fitted.is_average:
        values = np.zeros((len(result.grid), 1))
        for source in result.sources:
            sign = -1 if source.rhythm and source.change < 1 else 1
            values[source.vertices, 0] += sign * 1e9 * source.rms * source.weights
        locations = np.flatnonzero(values)
        return ActiveMap(result.grid, locations, values[locations], np.zeros(1))
    active = ActiveMap.of(result, forward)
    if time is None:
        fitted = result.in_window if isinstance(result, InverseFit) else slice(None)
        peaks = np.abs(active.values[:, fitted]).max(axis=1, keepdims=True)
        return replace(active, values=peaks, times=np.zeros(1))
    if np.ndim(time) > 1 or not np.size(time):
        raise ValueError(f"time must be one time in seconds or a list of them, not {time!r}.")
    samples = [sample_at(active.times, each) for each in np.atleast_1d(time)]
    return replace(active, values=active.values[:, samples], times=active.times[samples])


def _frame(anatomy: Anatomy, space: str) -> tuple[np.ndarray, str, str]:
    """Return the affine from surface RAS in mm, NIfTI's name for the frame, and ours."""
    if space == "mni":
        return anatomy.require_mni(), "aligned", "MNI305"  # NIfTI's "mni" means MNI152
    if space == "mni152":
        return MNI305_TO_MNI152 @ anatomy.require_mni(), "mni", "MNI152"
    if space != "mri":
        raise ValueError(f"space must be 'mri', 'mni' or 'mni152', not {space!r}.")
    if anatomy.mri:
        header = nib.load(anatomy.mri).header
        affine = header.get_vox2ras() @ np.linalg.inv(header.get_vox2ras_tkr())
        return affine, "scanner", "scanner RAS"
    for each in anatomy.grid.src:
        if each.get("mri_ras_t") is not None:
            affine = each["mri_ras_t"]["trans"].copy()
            affine[:3, 3] *= 1e3
            return affine, "scanner", "scanner RAS"
    return np.eye(4), "aligned", "FreeSurfer surface RAS"


def _fill(shape: tuple[int, ...], points: np.ndarray, shown: ActiveMap, reach: float) -> np.ndarray:
    """Give each voxel the value of the nearest point. ``points`` and ``reach`` are in voxels."""
    active, values = shown.locations, shown.values
    voxels = np.zeros((*shape, values.shape[1]), dtype=np.float32)
    if not len(active):
        return voxels
    indices = np.indices(shape).reshape(3, -1).T
    near = indices[KDTree(points[active]).query(indices, distance_upper_bound=reach)[0] < np.inf]
    rows = np.full(len(points), -1)
    rows[active] = np.arange(len(active))
    owners = rows[KDTree(points).query(near)[1]]
    voxels[tuple(near[owners >= 0].T)] = values[owners[owners >= 0]]
    # A location always shows in the voxel that holds it, even if a silent one is nearer its centre.
    order = np.argsort(-np.abs(values).max(axis=1))
    held, first = np.unique(np.rint(points[active[order]]).astype(int), axis=0, return_index=True)
    voxels[tuple(held.T)] = values[order[first]]
    return voxels
