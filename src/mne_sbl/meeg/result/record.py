"""What a fit holds, and the estimates that follow from it alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self, TypeAlias

import mne
import numpy as np

from ...core.noise.rank import column_space
from ..inputs.channels import Sensors
from ..inputs.fitted import Fitted
from ..noise.assumed import NoiseModel
from ..space.grid import Estimate, Grid
from ..space.leadfield import LeadField
from .evidence import LogEvidence
from .source import ErrorBars, Source

Settings: TypeAlias = dict[str, object]

#: Locations whose moments are formed at a time: few enough to stay in the processor's cache.
_CHUNK = 64


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """The contents of an :class:`~mne_sbl.InverseFit`, which describes them."""

    sources: list[Source]
    explained_variance: float
    converged: bool
    noise: NoiseModel
    notes: tuple[str, ...]
    settings: Settings
    evokeds: tuple[mne.Evoked, ...]
    fitted: Fitted
    window: tuple[float, float]
    sensors: Sensors
    grid: Grid
    topographies: np.ndarray
    is_fixed: bool
    evidence: LogEvidence | None
    cost: float | None
    warnings: tuple[str, ...] = ()
    lead: LeadField | None = None
    change_map: np.ndarray | None = None

    @property
    def times(self) -> np.ndarray:
        """The time of each sample of the time courses, in seconds."""
        return self.evokeds[0].times

    @property
    def in_window(self) -> np.ndarray:
        """Whether each of ``times`` lies in the fitted window, give or take rounding error."""
        return (self.times >= self.window[0] - 1e-9) & (self.times <= self.window[1] + 1e-9)

    @property
    def kernel(self) -> np.ndarray:
        """The linear filter from the channels to all waveforms, shape (n_waveforms, n_channels)."""
        return np.vstack([self.topographies.T[:0], *(source.kernel for source in self.sources)])

    @property
    def parts(self) -> list[slice]:
        """Where each source's waveforms lie among them all."""
        ends = accumulate((len(source.kernel) for source in self.sources), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def fields(self) -> list[np.ndarray]:
        """Each source's columns of ``topographies``."""
        return [self.topographies[:, part] for part in self.parts]

    @property
    def log_evidence(self) -> LogEvidence:
        """The natural log of the evidence for this fit over that for no source.

        The difference between two fits compares their ``components``. It is refused if the fits
        differ in anything that makes it meaningless.
        """
        if self.evidence is None:
            raise ValueError(
                "The Lasso limit is a point estimate: it has no evidence. Use hyperprior='auto'. "
                "A fit of power has it only for each source, as log_bayes_factor."
            )
        return self.evidence

    @property
    def residual(self) -> Any:
        """The data minus the field of the sources, as an Evoked with the projectors applied."""
        if self.fitted.is_contrast:
            raise ValueError("A fit of power has no time courses, and so no residual.")
        residuals = [evoked.copy() for evoked in self.evokeds]
        for index, residual in enumerate(residuals):
            residual.data -= self.topographies @ self._waveforms(index)
        return residuals if self.fitted.is_joint else residuals[0]

    def condition(self, index: int | str) -> Self:
        """Give one condition of a joint fit, with the shared sources, as a fit of its own.

        ``index`` is its number from 0, or its ``comment``.
        """
        names = [evoked.comment for evoked in self.evokeds]
        if isinstance(index, str) and names.count(index) == 1:
            index = names.index(index)
        if isinstance(index, str) or not -len(names) <= index < len(names):
            known = ", ".join(f"{number}: {name!r}" for number, name in enumerate(names))
            raise ValueError(f"{index!r} does not name one condition. Choose among {known}.")
        evoked = self.evokeds[index]
        if not self.fitted.is_joint:
            return self
        fitted = self.in_window
        data, waveforms = evoked.data[:, fitted], self._waveforms(index)[:, fitted]
        shares = variance_shares(self.noise.whitener, self.topographies, waveforms, data)
        sources = []
        for source, part in zip(self.sources, self.parts, strict=True):
            size = np.abs(source.time_course[index, fitted])
            sources.append(
                replace(
                    source,
                    time_course=source.time_course[index],
                    smoothed=None if source.smoothed is None else source.smoothed[[index]],
                    peak=float(size.max()),
                    latency=float(self.times[fitted][size.argmax()]),
                    rms=float(np.sqrt(np.mean(size**2))),
                    explained_variance=float(shares[part].sum()),
                    uncertainty=source.uncertainty and partial(_of_condition, source, index),
                )
            )
        return replace(
            self,
            sources=sources,
            explained_variance=float(shares.sum()),
            evokeds=(evoked,),
            fitted=Fitted.EVOKED,
        )

    def to_stc(self, pick_ori: str | None = None, active_only: bool = False) -> Any:
        """Give the source estimate, in A·m, in the MNE class that fits the source space.

        For ``fit_power`` it has one sample for each band: the rms of the power that a source
        gains, or minus that of what it loses.

        Parameters
        ----------
        pick_ori : None | "normal" | "vector"
            None gives signed values if the orientations are fixed and magnitudes otherwise.
        active_only : bool
            Keep only the active locations, as MNE's sparse solvers do. By default all are there,
            which morphing, arithmetic, labels and volumes need.
        """
        if self.fitted.is_contrast:
            return self._signed_map(pick_ori, active_only)
        if not self.fitted.has_times:
            raise ValueError("This is a fit of Raw data. Use fit.apply(raw) for its estimate.")
        estimates = [
            self._estimate(self._waveforms(i), e.times[0], e.info["sfreq"], pick_ori, active_only)
            for i, e in enumerate(self.evokeds)
        ]
        return estimates if self.fitted.is_joint else estimates[0]

    def estimate(
        self,
        data: np.ndarray,
        tmin: float,
        sfreq: float,
        pick_ori: str | None = None,
        active_only: bool = False,
    ) -> Estimate:
        """Filter an array in the fitted channels, (n_channels, n_times), as ``apply`` does."""
        return self._estimate(self.kernel @ data, tmin, sfreq, pick_ori, active_only)

    def _signed_map(self, pick_ori: str | None, active_only: bool) -> Estimate:
        if pick_ori is not None:
            raise ValueError("The sign of a power map is that of the change. Leave out pick_ori.")
        values = np.zeros((len(self.grid), len(self.times)))
        for source in self.sources:
            values[source.vertices] += source.time_course
        locations = np.flatnonzero(values.any(axis=1))
        return self.grid.estimate(locations, values[locations], 0.0, 1.0, active_only=active_only)

    def _waveforms(self, index: int) -> np.ndarray:
        """Return all the sources' waveforms in one condition."""
        data = self.evokeds[index].data
        each = (s.kernel @ data if s.smoothed is None else s.smoothed[index] for s in self.sources)
        return np.vstack([data[:0], *each])

    def _estimate(
        self,
        waveforms: np.ndarray,
        tmin: float,
        sfreq: float,
        pick_ori: str | None,
        active_only: bool,
    ) -> Estimate:
        self.grid.check_pick_ori(pick_ori)
        locations = np.unique(np.concatenate([[], *(s.vertices for s in self.sources)])).astype(int)
        mixtures = np.eye(len(waveforms))
        if waveforms.any() and len(locations) > 10 * len(waveforms):
            # Diffuse activity has many waveforms, of which filtered data fill a few mixtures.
            mixtures = column_space(waveforms)
            waveforms = mixtures.T @ waveforms
        pattern = np.zeros((len(locations), 3, len(waveforms)))
        for source, part in zip(self.sources, self.parts, strict=True):
            mixed = source.pattern.reshape(-1, len(source.kernel)) @ mixtures[part]
            pattern[locations.searchsorted(source.vertices)] += mixed.reshape(-1, 3, len(waveforms))
        if pick_ori == "normal" or (pick_ori is None and self.is_fixed):
            values = np.einsum("va,vaw->vw", self.grid.normals[locations], pattern) @ waveforms
        elif pick_ori is None:
            values = np.empty((len(locations), waveforms.shape[1]))
            for start in range(0, len(values), _CHUNK):
                moments = np.tensordot(pattern[start : start + _CHUNK], waveforms, 1)
                np.sqrt(np.einsum("vat,vat->vt", moments, moments), values[start : start + _CHUNK])
        else:
            values = np.tensordot(pattern, waveforms, 1)
        return self.grid.estimate(locations, values, tmin, 1 / sfreq, active_only=active_only)


def variance_shares(
    whitener: np.ndarray, topographies: np.ndarray, waveforms: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """Return each waveform's share of the variance of the whitened samples that is explained."""
    fields, data = whitener @ topographies, whitener @ samples
    # ‖T‖² − ‖T − AX‖² = ⟨AX, 2T − AX⟩, which is a sum over the waveforms.
    shares = np.sum(waveforms * (fields.T @ (2 * data - fields @ waveforms)), axis=1)
    return shares / max(np.vdot(data, data), np.finfo(float).tiny)


def _of_condition(source: Source, index: int) -> ErrorBars:
    return replace(source.error_bars, std=source.std[index])
