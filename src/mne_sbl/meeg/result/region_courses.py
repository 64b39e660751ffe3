"""Time courses for any region, active or not, with the fit's other sources suppressed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import mne
import numpy as np

from ...core.sources.estimate import unit_gain_filters
from ...core.threads import one_thread
from ..inputs.channels import find_rows
from ..inputs.fitted import Data
from ..space.components.lookup import LABELS, label_locations
from ..space.grid import Grid
from ..space.leadfield import LeadField
from .apply import apply_fit
from .dipoles import is_focal
from .record import FitRecord
from .source import Source
from .summary import LEVEL

Regions: TypeAlias = mne.Label | Sequence[mne.Label] | np.ndarray | Sequence[Sequence[float]]

#: Metres. A point that is further than this from every location is in another unit or frame.
MAX_GAP = 0.02


@dataclass(frozen=True, eq=False)
class RegionCourses:
    """The activity of some regions. NumPy takes it as its ``data``.

    Attributes
    ----------
    data : ndarray, shape (n_regions, n_times) or (n_epochs, n_regions, n_times)
        The signed total moment of each region, in A·m.
    names : list of str
    leakage : ndarray, shape (n_regions, n_regions)
        What row i shows of a unit moment in region j. The diagonal is 1. Two regions with a large
        entry will look coupled, at zero lag, whether they are or not.
    sources : list of int | None
        For each region, the index of the fitted source that stands for it, if there is one.
    filters : ndarray, shape (n_regions, n_channels)
    """

    data: np.ndarray
    names: list[str]
    leakage: np.ndarray
    sources: list[int | None]
    filters: np.ndarray

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)


@one_thread()
def region_courses(
    fit: FitRecord, data: Data | Sequence[mne.Evoked], regions: Regions, forward: mne.Forward | None
) -> RegionCourses:
    """Do the work of :meth:`InverseFit.region_time_courses`."""
    lead, whitener = _lead(fit, forward), fit.noise.whitener
    names, members = _members(regions, fit.grid)
    owners, fields = _owners(fit, members), fit.fields
    own = np.column_stack(
        [
            _field(locations, lead, fit.grid, whitener)
            if owner is None
            else fields[owner] @ _main_waveform(fit, fit.sources[owner])
            for locations, owner in zip(members, owners, strict=True)
        ]
    )
    sizes = np.concatenate([[], *(_sizes(fit, source) for source in fit.sources)])
    filters = unit_gain_filters(whitener @ own, whitener @ fit.topographies * sizes) @ whitener
    courses = np.asarray(apply_fit(fit, data, compact=True, filters=filters))
    return RegionCourses(courses, names, filters @ own, owners, filters)


def _lead(fit: FitRecord, forward: mne.Forward | None) -> LeadField:
    if forward is None:
        if fit.lead is None:
            raise ValueError("A saved fit has no lead field. Pass the one it had, as forward=.")
        return fit.lead
    grid = Grid.from_forward(forward)
    ours, theirs = fit.grid.positions, grid.positions
    is_same = ours.shape == theirs.shape and np.allclose(theirs, ours, 0, 1e-5)
    if not is_same or find_rows(fit.sensors.names, forward["sol"]["row_names"]).min() < 0:
        raise ValueError("forward has other locations or channels than the fit. Pass its own.")
    return LeadField.from_forward(forward, fit.sensors, grid, 0 if fit.is_fixed else "auto")


def _members(regions: Regions, grid: Grid) -> tuple[list[str], list[np.ndarray]]:
    """Return each region's name and locations."""
    items = [regions] if isinstance(regions, LABELS) else list(regions)
    if not items or isinstance(items[0], (*LABELS, str)):
        names, members = label_locations(items, grid)
        if len(names) < len(items):
            raise ValueError(
                f"{len(items) - len(names)} of the labels hold no location of the forward, so the "
                "rows would not match the labels. Leave those out, or use a finer source space."
            )
        return names, members
    points = np.atleast_2d(np.array(items, dtype=float))
    is_valid = points.ndim == 2 and points.shape[1] == 3 and np.isfinite(points).all()
    gaps, nearest = grid.tree.query(points) if is_valid else (np.inf, [])
    if np.max(gaps) > MAX_GAP:
        raise ValueError(
            "labels must be mne.Label objects, or points of shape (n, 3) in head coordinates and "
            f"metres, each within {1e3 * MAX_GAP:.0f} mm of the source space."
        )
    names = ["({:z.0f}, {:z.0f}, {:z.0f}) mm".format(*1e3 * point) for point in points]
    return names, [np.array([location]) for location in nearest]


def _owners(fit: FitRecord, members: list[np.ndarray]) -> list[int | None]:
    """Give each source to the likeliest region that its credible region meets. The first wins.

    A source that was placed just outside its region would otherwise be suppressed there.
    """
    owners: list[int | None] = [None] * len(members)
    for number, source in enumerate(fit.sources):
        probability = np.zeros(len(fit.grid))
        if source.uncertainty is None:
            probability[source.vertices] = source.weights
        elif is_focal(source):
            region = source.region(LEVEL)
            probability[region] = source.error_bars.probability[: len(region)]
        shares = np.array([probability[locations].sum() for locations in members])
        if shares.any() and owners[shares.argmax()] is None:
            owners[shares.argmax()] = number
    return owners


def _field(locations: np.ndarray, lead: LeadField, grid: Grid, whitener: np.ndarray) -> np.ndarray:
    """Return the field of a region's most visible pattern, with a total moment of 1 A·m."""
    axes = lead.axes[locations]
    gain = (axes @ lead.stored_axes[locations].transpose(0, 2, 1)) @ lead.in_use(locations)
    seen = gain.reshape(-1, gain.shape[2]) @ whitener.T
    weights = seen @ np.linalg.eigh(seen.T @ seen)[1][:, -1]
    moments = np.einsum("va,vax->vx", weights.reshape(axes.shape[:2]), axes)
    total = np.linalg.norm(moments, axis=1).sum() + 1e-300
    sign = np.sign(np.vdot(moments, grid.outward(locations))) or 1.0
    return np.asarray(weights @ gain.reshape(-1, gain.shape[2]) * sign / total)


def _main_waveform(fit: FitRecord, source: Source) -> np.ndarray:
    """Return the mixture of a source's waveforms that goes with 1 A·m of its time course."""
    mixture = _sizes(fit, source) ** 2 * source.readout
    return np.asarray(mixture / (mixture @ source.readout + 1e-300))


def _sizes(fit: FitRecord, source: Source) -> np.ndarray:
    """Return the rms of each of a source's waveforms in the fitted data."""
    if not fit.fitted.is_average:
        return np.full(len(source.kernel), source.rms / np.linalg.norm(source.readout))
    waveforms = np.hstack([source.kernel @ evoked.data[:, fit.in_window] for evoked in fit.evokeds])
    return np.asarray(np.sqrt(np.mean(waveforms**2, axis=1)))
