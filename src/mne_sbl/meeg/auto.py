"""The default model: sources selected on their evidence. docs/model.md describes it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.selection.mismatch import select
from ..core.selection.model import Pick, log_bayes_factors, log_evidence
from ..core.selection.search import Search
from ..core.selection.uncertainty import Alternatives, alternatives, slack_of
from ..core.selection.waveforms import Waveforms, leakage
from .evidence import LogEvidence
from .families import Families
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices
from .regions import place_probability
from .source import ErrorBars, Source

#: The relative error in any amplitude that the data cannot reveal: that of the conductivities, and
#: of a source's depth under a displaced head.
GAIN_ERROR = 0.1


def solve_auto(problem: InverseProblem, *, depth: float, solver: str) -> Solution:
    """Select the sources, then estimate their time courses without shrinkage."""
    learned, lead, candidates = problem.noise.learned, problem.lead, problem.candidates
    whitener = learned.focus @ problem.noise.model.whitener
    fingerprint = [len(whitener), learned.n_independent, np.linalg.norm(whitener), 0.0]
    if not learned.signal.shape[1]:
        evidence = LogEvidence(0.0, "auto", fingerprint)
        return Solution([], whitener[:0], np.empty(0), True, evidence, None, None)

    # The forward's error is always learned with dipoles. So every choice of components is judged
    # on the same weighted data, and their evidences can be compared.
    built = Families.build(candidates, problem.dipoles, lead, problem.grid, whitener, depth)
    selection = select(learned, [built.dipoles], solver)
    search = Search(selection.search.data, built.families)
    picks, converged = selection.picks, selection.converged
    if [(each.kind, each.weights is None) for each in candidates] != [("dipole", True)]:
        picks, converged = search.run(picks if candidates[0].is_single else search.start(solver))

    active = [
        Active.of(candidates[p.family], p.index, p.factor * built.units[p.family][p.index], lead)
        for p in picks
    ]
    waveforms = Waveforms.of(
        whitener @ stacked_topographies(active, whitener.shape[1]),
        waveform_slices(active),
        [each.candidates.shape == "scaled" for each in active],
        whitener @ problem.recording.samples,
    )
    fingerprint[-1] = np.linalg.norm(search.data)
    return Solution(
        active=active,
        kernel=waveforms.filter @ whitener,
        log_bayes_factors=log_bayes_factors(search.data, picks),
        converged=converged,
        evidence=LogEvidence(log_evidence(search.data, picks), "auto", fingerprint),
        cost=None,
        uncertainty=_Uncertainty(problem, search, picks, built.units, waveforms, selection.error),
    )


@dataclass(frozen=True, eq=False)
class _Uncertainty:
    problem: InverseProblem
    search: Search
    picks: list[Pick]
    units: list[np.ndarray]
    waveforms: Waveforms
    error: float

    @cached_property
    def options(self) -> list[Alternatives]:
        slack = [slack_of(self.search, pick) for pick in self.picks]
        return [alternatives(self.search, self.picks, i, slack) for i in range(len(self.picks))]

    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        """Add up the noise, and what each source leaks into this one if it is not quite as fitted."""
        problem, source, waveforms = self.problem, sources[index], self.waveforms
        part = waveforms.parts[index]
        spatial_filter = source.readout @ waveforms.filter[part]
        noise = source.readout @ waveforms.covariance[part, part] @ source.readout
        courses = [np.atleast_2d(other.time_course) for other in sources]
        variance = (
            noise / problem.recording.weights[:, None] ** 2 + (GAIN_ERROR * courses[index]) ** 2
        )
        for number, other in enumerate(sources):
            # The field of 1 A·m of the other source's time course.
            field = waveforms.fields[:, waveforms.parts[number]] @ np.linalg.pinv(
                other.readout[None]
            )
            share = self.error**2 * np.sum(field**2) * np.sum(spatial_filter**2)
            share /= problem.noise.learned.n_effective
            if other.pattern.shape[2] == 1:
                share += leakage(spatial_filter, field[:, 0], *self._unit_fields(number))
            variance = variance + share * courses[number] ** 2
        places = place_probability(
            self.options[index], problem.candidates, problem.grid, problem.lead
        )
        return ErrorBars(np.sqrt(variance).reshape(source.time_course.shape), *places)

    def _unit_fields(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the fields of 1 A·m, and the probabilities, of a source's likeliest stand-ins."""
        if number not in self._cache:
            options, fields, weights = self.options[number], [], []
            for family, index, factor, probability in options.likeliest():
                if factor.shape[1] == 1:
                    pattern = self.problem.candidates[family].pattern(index, self.problem.lead)[1]
                    moment = (
                        np.linalg.norm(pattern @ factor, axis=1).sum() * self.units[family][index]
                    )
                    fields.append(
                        self.search.families[family].gain[index].T @ factor[:, 0] / moment
                    )
                    weights.append(probability)
            self._cache[number] = (
                np.reshape(fields, (len(weights), len(self.search.data))),
                np.array(weights),
            )
        return self._cache[number]

    @cached_property
    def _cache(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {}
