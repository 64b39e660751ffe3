"""What the two kinds of model take and give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ...core.noise.measure import MeasuredNoise
from ..inputs.channels import Sensors
from ..inputs.recording import Recording
from ..noise.assumed import AssumedNoise
from ..result.evidence import LogEvidence
from ..result.source import ErrorBars, Source, TrialAnswers
from ..space.components.candidates import Candidates
from ..space.grid import Grid
from ..space.leadfield import LeadField


@dataclass(frozen=True, eq=False)
class InverseProblem:
    """The checked and unpacked inputs of a fit."""

    sensors: Sensors
    grid: Grid
    lead: LeadField
    recording: Recording
    noise: AssumedNoise
    candidates: list[Candidates]
    dipoles: Candidates
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    mended: tuple[str, ...] = ()

    @property
    def measured(self) -> MeasuredNoise:
        """The noise band by band, which every problem posed for the default model has."""
        assert self.noise.measured is not None
        return self.noise.measured

    def without_readers(self) -> InverseProblem:
        """Return it without the readers of the caller's data, which a fit must not keep."""
        return replace(self, recording=replace(self.recording, each_segment=list, each_trial=None))


@dataclass(frozen=True, eq=False)
class Active:
    """An active component, with the dipole moments of each of its waveforms.

    Attributes
    ----------
    candidates : Candidates
    index : int
    locations : ndarray of int, shape (n_active,)
    pattern : ndarray, shape (n_active, 3, n_waveforms)
        In A·m.
    topographies : ndarray, shape (n_channels, n_waveforms)
    smoothed : ndarray, shape (n_conditions, n_waveforms, n_times) | None
        Its waveforms, if they are filtered in time as well as in space.
    area : float
        In cm². NaN off the cortex.
    """

    candidates: Candidates
    index: int
    locations: np.ndarray
    pattern: np.ndarray
    topographies: np.ndarray
    smoothed: np.ndarray | None = None
    area: float = np.nan

    @classmethod
    def of(cls, candidates: Candidates, index: int, factor: np.ndarray, lead: LeadField) -> Active:
        """Mix a component's columns by ``factor``, shape (size, n_waveforms)."""
        locations, pattern = candidates.pattern(index, lead)
        pattern = pattern @ factor
        area = np.nan if candidates.areas is None else candidates.areas[index]
        fields = lead.topographies(locations, pattern)
        return cls(candidates, index, locations, pattern, fields, area=area)


class Uncertainty(Protocol):
    """Computes error bars when they are first asked for."""

    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        """Return those of ``sources[index]``, in the order of the solution's components."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The answer of a model.

    Attributes
    ----------
    active : list of Active
    kernel : ndarray, shape (n_waveforms, n_channels)
        The filter that gives all their waveforms.
    log_bayes_factors : ndarray, shape (n_active,)
    tests : callable | None
        Gives the sources their answers from the trials.
    """

    active: list[Active]
    kernel: np.ndarray
    log_bayes_factors: np.ndarray
    converged: bool
    evidence: LogEvidence | None
    cost: float | None
    uncertainty: Uncertainty | None
    notes: tuple[str, ...] = ()
    tests: Callable[[list[Source]], Sequence[TrialAnswers]] | None = None


def stacked_topographies(active: list[Active], n_channels: int) -> np.ndarray:
    """Return the fields of all the waveforms, shape (n_channels, n_waveforms)."""
    return np.hstack([np.empty((n_channels, 0)), *(each.topographies for each in active)])


def waveform_slices(active: list[Active]) -> list[slice]:
    """Return where each component's waveforms lie among all of them."""
    ends = np.cumsum([each.pattern.shape[2] for each in active], dtype=int)
    return [slice(end - each.pattern.shape[2], end) for each, end in zip(active, ends, strict=True)]
