"""Each source's p-value and stability, computed from the trials on first use."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.sources.model import DIFFUSE
from ...core.sources.posterior import Posterior
from ...core.sources.resampling import RESAMPLES, Resampler, Trials, p_values
from ...core.threads import one_thread
from ..result.dipoles import is_focal
from ..result.source import Source, Stability
from ..verbosity import progress
from .problem import InverseProblem

#: Metres. A source that half of the trials put this close to its place has been found again.
SAME_PLACE = 0.02
#: The noise's level is measured in the average itself. nave may raise it, by up to this factor.
_SLACK = 1.5


@dataclass(frozen=True, eq=False)
class TrialTests:
    """Resamples the trials for all the sources of a fit at once.

    ``groups`` holds each source's terms, in the order of the solution.
    """

    problem: InverseProblem
    best: Posterior
    groups: list[list[int]]
    error: float

    def __call__(self, sources: list[Source]) -> list[SourceTests]:
        """Return the tests of each source. Nothing is computed yet."""
        filters = np.array([source.readout @ source.kernel for source in sources])
        shared = _Shared(self, filters @ self.problem.measured.unfocus, sources)
        return [SourceTests(shared, index) for index in range(len(sources))]


@dataclass(frozen=True, eq=False)
class SourceTests:
    """One source's share of the answers. See :class:`~mne_sbl.Source`."""

    shared: _Shared
    index: int

    @property
    def p_value(self) -> float:
        return float(self.shared.p_values[self.index])

    @property
    def p_difference(self) -> float | None:
        values = self.shared.p_differences
        return None if values is None else float(values[self.index])

    @property
    def stability(self) -> Stability:
        return self.shared.stabilities[self.index]


@dataclass(frozen=True, eq=False)
class _Shared:
    tests: TrialTests
    filters: np.ndarray
    sources: list[Source]

    @cached_property
    @one_thread()
    def p_values(self) -> np.ndarray:
        null = np.fromiter(progress(self._resampler.null_gains(), RESAMPLES, "Sign flips"), float)
        return p_values(np.array([self._resampler.gain(each) for each in self.tests.groups]), null)

    @cached_property
    @one_thread()
    def p_differences(self) -> np.ndarray | None:
        members = self._resampler.trials.members
        if len(members) < 2 or members.sum(axis=0).max() > 1:
            return None
        # A source that is itself noise was chosen for being large, and so were its differences.
        return np.maximum(self._resampler.differences(self.filters), self.p_values)

    @cached_property
    @one_thread()
    def stabilities(self) -> list[Stability]:
        grid, terms = self.tests.problem.grid, self.tests.best.terms
        own = [self._place(terms[g[0]].family, terms[g[0]].index) for g in self.tests.groups]
        counts: list[Counter[int]] = [Counter() for _ in own]
        found = np.zeros(len(own))
        for half in progress(self._resampler.halves(), RESAMPLES, "Halves of the trials"):
            places = [self._place(term.family, term.index) for term in half]
            gaps = np.array([[self._gap(a, b) for b in places] for a in own]).reshape(len(own), -1)
            while gaps.size and np.isfinite(gaps.min()):  # the closest pairs are matched first
                row, term = np.unravel_index(gaps.argmin(), gaps.shape)
                counts[row][places[term]] += 1
                found[row] += gaps[row, term] <= SAME_PLACE
                gaps[row] = gaps[:, term] = np.inf
        stabilities = []
        for source, count, share in zip(self.sources, counts, found / RESAMPLES, strict=True):
            where = np.zeros(len(grid))
            if not is_focal(source):
                where[source.vertices] = share * source.weights**2 / np.sum(source.weights**2)
            else:
                where[list(count)] = np.array(list(count.values())) / RESAMPLES
            stabilities.append(Stability(float(share), np.flatnonzero(where), where[where > 0]))
        return stabilities

    def _place(self, family: int, index: int) -> int:
        """Return the location that stands for a candidate, or ``DIFFUSE``."""
        if family == DIFFUSE:
            return DIFFUSE
        problem = self.tests.problem
        candidates = [problem.dipoles, *problem.candidates][family]
        if candidates.centres is not None:
            return int(candidates.centres[index])
        locations = candidates.pattern(index, problem.lead)[0]
        positions = problem.grid.positions[locations]
        return int(locations[np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmin()])

    def _gap(self, one: int, other: int) -> float:
        if DIFFUSE in (one, other):
            return 0.0 if one == other else np.inf
        positions = self.tests.problem.grid.positions
        return float(np.linalg.norm(positions[one] - positions[other]))

    @cached_property
    def _resampler(self) -> Resampler:
        problem = self.tests.problem
        noise, recording, trials = problem.measured, problem.recording, problem.noise.trials
        assert trials is not None
        used = list(recording.independent)
        averages = [
            recording.evokeds[i].data[:, recording.span] * recording.weights[i] for i in used
        ]
        members = trials.members[used]
        members[members.sum(axis=1) < 2] = True
        scale = np.sqrt(np.clip(1 / recording.nave, noise.trial_share, _SLACK * noise.trial_share))
        residuals = (scale * noise.focus).astype(np.float32) @ trials.residuals
        resampled = Trials(noise.focus @ averages, recording.weights[used], residuals, members)
        return Resampler(self.tests.best, noise.frame, self.tests.error, resampled)
