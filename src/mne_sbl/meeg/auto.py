"""The default model: sources selected on their evidence. docs/model.md describes it."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from ..core.selection.mismatch import Selection, select
from ..core.selection.model import Pick, log_bayes_factors, log_evidence
from ..core.selection.restraint import relaxed, restrained
from ..core.selection.waveforms import Waveforms
from .components.candidates import Candidates
from .error_bars import SelectionErrorBars
from .evidence import LogEvidence
from .families import Families
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices


def solve_auto(problem: InverseProblem, *, depth: float, solver: str) -> Solution:
    """Select the sources, then estimate their time courses without shrinkage."""
    learned, lead, candidates = problem.noise.learned, problem.lead, problem.candidates
    whitener = learned.focus @ problem.noise.model.whitener
    is_eeg = problem.sensors.types == "eeg"
    fingerprint = [len(whitener), learned.n_independent, float(np.linalg.norm(whitener))]
    if not learned.signal.shape[1]:
        evidence = LogEvidence(0.0, "auto", [*fingerprint, 0.0])
        return Solution([], whitener[:0], np.empty(0), True, evidence, None, None)

    data = whitener @ problem.recording.samples

    def run(sets: list[Candidates], built: Families, start: Selection | None) -> Selection:
        @cache
        def eeg_columns(family: int, index: int) -> np.ndarray:
            columns = lead.topographies(*sets[family].pattern(index, lead))
            return whitener[:, is_eeg] @ columns[is_eeg]

        def eeg_fields(pick: Pick) -> np.ndarray:
            unit = built.units[pick.family][pick.index]
            return eeg_columns(pick.family, pick.index) @ pick.factor * unit

        # Patches are smooth, so they do not share the error that dipoles owe to the grid.
        spacing = 0.0 if any(each.kind == "patch" for each in sets) else problem.grid.spacing
        from_eeg = eeg_fields if is_eeg.any() and not is_eeg.all() else None
        return relaxed(select(learned, built.families, solver, spacing, start, from_eeg))

    plain, built = Families.build(candidates, problem.dipoles, lead, problem.grid, whitener, depth)
    selection = run([problem.dipoles], plain, None)
    # Each choice of components leaves its own error, and so weights the data in its own way. The
    # evidence is always taken under the weights and the prior of plain dipoles, to be comparable.
    common, judged = selection.search, selection.picks
    if [(each.kind, each.weights is None) for each in candidates] != [("dipole", True)]:
        selection = run(candidates, built, selection if candidates[0].is_single else None)
        judged = replace(common, families=built.families).settle(selection.picks)
    selection = restrained(
        selection, data, lambda pick: _active(pick, candidates, built, problem).pattern
    )

    active = [_active(pick, candidates, built, problem) for pick in selection.picks]
    balanced = whitener * np.where(is_eeg, selection.eeg_gain, 1.0)
    waveforms = Waveforms.of(
        balanced @ stacked_topographies(active, len(is_eeg)),
        waveform_slices(active),
        [each.candidates.shape == "scaled" for each in active],
        data,
    )
    note = f"Forward-model error: {selection.error:.0%} of each field"
    if selection.eeg_gain != 1:
        note += f"; the EEG is {selection.eeg_gain:.2f} times what the MEG implies"
    return Solution(
        active=active,
        kernel=waveforms.filter @ whitener,
        log_bayes_factors=log_bayes_factors(selection.search.data, selection.picks),
        converged=selection.converged,
        evidence=LogEvidence(
            log_evidence(common.data, judged),
            "auto",
            [*fingerprint, float(np.linalg.norm(common.data))],
        ),
        cost=None,
        uncertainty=SelectionErrorBars(problem, selection, built.units, waveforms),
        notes=(f"{note}.",),
    )


def _active(pick: Pick, sets: list[Candidates], built: Families, problem: InverseProblem) -> Active:
    factor = pick.factor * built.units[pick.family][pick.index]
    return Active.of(sets[pick.family], pick.index, factor, problem.lead)
