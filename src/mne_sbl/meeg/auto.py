"""The default model on MEG/EEG: pose it, search, and put the answer back in the brain."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.noise.measure import MeasuredNoise
from ..core.sources.data import Columns
from ..core.sources.estimate import SpatialFilter, smoothed_diffuse, unlimited
from ..core.sources.families import Diffuse
from ..core.sources.model import DIFFUSE, Model
from ..core.sources.posterior import Posterior
from ..core.sources.search import adapted, search
from ..core.sources.tiles import Tiles
from ..core.threads import one_thread
from .components.candidates import Candidates
from .error_bars import DefaultErrorBars
from .evidence import LogEvidence
from .families import Families
from .problem import Active, InverseProblem, Solution

#: The relative error of a whitened lead field, from the head model and the coregistration.
FORWARD_ERROR = 0.1
N_EFFECTIVE = 20


@one_thread()
def solve_auto(problem: InverseProblem, *, depth: float) -> Solution:
    """Find the state with the highest log posterior, and estimate its sources' time courses."""
    noise, recording = problem.noise.measured, problem.recording
    assert noise is not None
    focus, is_eeg = noise.focus, problem.sensors.types == "eeg"
    segments = ((focus @ segment, weight) for segment, weight in recording.each_segment())
    columns = Columns.of(noise.frame, segments, locked=recording.fitted != "raw")
    fingerprint = [*columns.values.shape, np.linalg.norm(focus), np.linalg.norm(columns.values)]
    nothing = Solution(
        [], focus[:0], np.empty(0), True, LogEvidence(0, "auto", fingerprint), None, None
    )
    if not columns.values.any():
        return nothing

    sets = [problem.dipoles, *problem.candidates]
    built = Families.build(
        problem.candidates, problem.dipoles, problem.lead, problem.grid, focus, depth
    )
    limited = columns.limited(N_EFFECTIVE / FORWARD_ERROR**2)
    diffuse = Diffuse.of(built.families[0], noise.strength, limited.values.T @ limited.values)
    kinds = {each.kind for each in problem.candidates}
    has_diffuse = "minimum norm" not in kinds and any(
        c.centres is not None for c in problem.candidates
    )
    eeg = None
    if is_eeg.any() and not is_eeg.all():
        fields = focus @ problem.lead.background
        eeg = np.linalg.lstsq(fields.T, (focus[:, is_eeg] @ problem.lead.background[is_eeg]).T)[0].T
    model = Model(
        limited,
        Tiles.of(columns, noise.frame, recording.active),
        noise.bands,
        noise.known,
        diffuse.fields @ diffuse.fields.T,
        built.families,
        (*range(1, len(sets)), *[DIFFUSE] * has_diffuse),
        float(np.median(built.units[0][built.units[0] > 0])),
        (
            np.maximum(
                [noise.frame.frequencies[b.start] for b in noise.frame.bands],
                recording.evokeds[0].info["highpass"] or 0,
            )
            >= 14
        )[columns.band]
        & columns.is_mean,
        eeg,
    )
    best, empty, converged = search(model)
    if all(model.is_ongoing(term) for term in best.terms):
        return replace(nothing, converged=converged)

    is_shrunk = any(term.family == DIFFUSE or len(term.factor) > 1 for term in best.terms)
    whole = unlimited(best, columns) if is_shrunk else best
    filters = SpatialFilter.of(whole, noise.frame)
    # The directions of a rotating dipole are terms that share a place.
    places: dict[tuple[int, int, int], list[int]] = {}
    for row, number in enumerate(filters.numbers):
        term = best.terms[number]
        own = 0 if sets[term.family].shape == "rotating" else number
        places.setdefault((term.family, term.index, own), []).append(row)
    active, kernels, groups = [], [], []
    for (family, index, _), rows in places.items():
        groups.append([filters.numbers[row] for row in rows])
        factor = np.vstack([best.terms[number].factor for number in groups[-1]])
        active.append(
            Active.of(sets[family], index, factor.T * built.units[family][index], problem.lead)
        )
        kernels += [filters.rows[row] for row in rows]
    for number in [n for n, term in enumerate(best.terms) if term.family == DIFFUSE]:
        spread, mixtures = _diffuse_source(problem, noise, whole, diffuse, built.units[0])
        active.append(spread)
        kernels.append(mixtures.T @ filters.diffuse)
        groups.append([number])

    rests = [
        adapted(
            best.with_terms(
                *(term for number, term in enumerate(best.terms) if number not in group)
            ),
            2,
        )
        for group in groups
    ]
    gain = best.state.eeg_gain
    return Solution(
        active=active,
        kernel=np.vstack(kernels) @ focus,
        log_bayes_factors=np.array([best.value - rest.value for rest in rests]),
        converged=converged,
        evidence=LogEvidence(best.value - empty.value, "auto", fingerprint),
        cost=None,
        uncertainty=DefaultErrorBars(
            problem.at_rest(),
            best,
            groups,
            built.units,
            filters.noise,
            FORWARD_ERROR**2 / N_EFFECTIVE,
        ),
        notes=() if eeg is None else (f"The EEG is {gain:.2f} times what the MEG implies.",),
    )


def _diffuse_source(
    problem: InverseProblem,
    noise: MeasuredNoise,
    posterior: Posterior,
    diffuse: Diffuse,
    units: np.ndarray,
) -> tuple[Active, np.ndarray]:
    """Return the diffuse term as a source, and the mixtures of z that are its waveforms."""
    recording, lead = problem.recording, problem.lead
    mixtures = diffuse.fields
    locations = np.flatnonzero(diffuse.weights)
    currents = diffuse.currents[locations] * units[locations, None, None]
    pattern = lead.axes[locations].transpose(0, 2, 1) @ currents
    smoothed = None
    if recording.fitted in ("evoked", "conditions"):
        data = np.array(
            [noise.focus @ evoked.data[:, recording.span] for evoked in recording.evokeds]
        )
        inside = mixtures.T @ smoothed_diffuse(posterior, noise.frame, data, recording.weights)
        if recording.quiet is not None:
            inside -= inside[:, :, recording.quiet].mean(axis=2, keepdims=True)
        smoothed = np.zeros((*inside.shape[:2], len(recording.evokeds[0].times)))
        smoothed[:, :, recording.span] = inside
    kind = Candidates(kind="diffuse", count=1, size=len(mixtures), shape="scaled")
    return Active(
        kind, 0, locations, pattern, lead.topographies(locations, pattern), smoothed
    ), mixtures
