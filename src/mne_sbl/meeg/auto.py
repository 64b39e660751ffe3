"""The default model: sources selected on their evidence. docs/model.md describes it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.selection.mismatch import select
from ..core.selection.model import Pick, log_bayes_factors, log_evidence
from ..core.selection.search import Search
from ..core.selection.uncertainty import alternatives, slack_of
from .evidence import LogEvidence
from .families import Families
from .problem import Active, InverseProblem, Solution, stacked_topographies
from .regions import place_probability
from .source import ErrorBars, Source


def solve_auto(problem: InverseProblem, *, depth: float, solver: str) -> Solution:
    """Select the sources, then estimate their time courses without shrinkage."""
    learned, lead = problem.noise.learned, problem.lead
    whitener = learned.focus @ problem.noise.model.whitener
    if not learned.signal.shape[1]:
        evidence = LogEvidence(0.0, "auto", [len(whitener), learned.n_independent, 0.0])
        return Solution([], whitener[:0], np.empty(0), True, evidence, None, None)
    unit = 1 / np.linalg.norm(whitener @ lead.sample(20))  # keeps single precision in range
    built = Families.build(problem.candidates, lead.whiten(whitener * unit), problem.grid, depth)
    selection = select(learned, built.families, solver)
    search, picks, converged = selection.search, selection.picks, selection.converged
    signal = search.data
    active = [
        Active.of(
            problem.candidates[pick.family],
            pick.index,
            pick.factor * built.units[pick.family][pick.index] * unit,
            lead,
        )
        for pick in picks
    ]
    fields = whitener @ stacked_topographies(active, whitener.shape[1])
    fingerprint = [len(whitener), learned.n_independent, np.linalg.norm(signal)]
    return Solution(
        active=active,
        kernel=np.linalg.pinv(fields, 1e-8) @ whitener,
        log_bayes_factors=log_bayes_factors(signal, picks),
        converged=converged,
        evidence=LogEvidence(log_evidence(signal, picks), "auto", fingerprint),
        cost=None,
        uncertainty=_Uncertainty(problem, search, picks, fields),
    )


@dataclass(frozen=True, eq=False)
class _Uncertainty:
    problem: InverseProblem
    search: Search
    picks: list[Pick]
    fields: np.ndarray

    @cached_property
    def slack(self) -> list[np.ndarray]:
        return [slack_of(self.search, pick) for pick in self.picks]

    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        problem, source = self.problem, sources[index]
        options = alternatives(self.search, self.picks, index, self.slack)
        places = place_probability(options, problem.candidates, problem.grid, problem.lead)
        return ErrorBars(np.ones_like(source.time_course) * 1e-9, *places)
