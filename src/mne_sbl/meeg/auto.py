"""The default model on MEG/EEG: pose it, search, and put the answer back in the brain."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.noise.frame import ALPHA
from ..core.noise.measure import MeasuredNoise
from ..core.sources.data import Columns, error_variance
from ..core.sources.diffuse import Diffuse
from ..core.sources.estimate import SpatialFilter, smoothed_diffuse, unlimited
from ..core.sources.model import DIFFUSE, Model
from ..core.sources.posterior import Posterior
from ..core.sources.search import log_bayes_factor, search_with_error
from ..core.sources.tiles import Tiles
from ..core.threads import one_thread
from .components.candidates import Candidates
from .error_bars import DefaultErrorBars
from .evidence import LogEvidence
from .families import Families
from .problem import Active, InverseProblem, Solution


@one_thread()
def solve_auto(problem: InverseProblem, *, depth: float) -> Solution:
    """Find the state with the highest log posterior, and estimate its sources' time courses."""
    noise, recording = problem.noise.measured, problem.recording
    assert noise is not None
    focus = noise.focus
    segments = (focus @ segment for segment in recording.each_segment())
    columns = Columns.of(noise.frame, segments, locked=recording.fitted != "raw")
    sizes = (np.linalg.norm(focus), np.linalg.norm(columns.values))
    fingerprint = [recording.n_samples, len(focus), *map(float, sizes)]
    evidence = LogEvidence(0, "auto", fingerprint)
    nothing = Solution([], focus[:0], np.empty(0), True, evidence, None, None)
    if not columns.values.any():
        return nothing

    built = Families.build(
        problem.candidates, problem.dipoles, problem.lead, problem.grid, focus, depth
    )
    error = error_variance(problem.grid.spacing)
    model, diffuse = pose(problem, noise, columns.limited(error), built)
    best, empty, converged = search_with_error(model, columns, error)
    model = best.model
    if all(model.is_ongoing(term) for term in best.terms):
        return replace(nothing, converged=converged)

    is_shrunk = any(term.family == DIFFUSE or len(term.factor) > 1 for term in best.terms)
    whole = unlimited(best, columns) if is_shrunk else best
    filters = SpatialFilter.of(whole, noise.frame)
    sets, groups = [problem.dipoles, *problem.candidates], model.sources(best.terms)
    active, kernels = [], []
    for group in groups:
        terms = [best.terms[number] for number in group]
        if terms[0].family == DIFFUSE:
            kernels.append(diffuse.fields.T @ filters.diffuse)
            active.append(_diffuse_source(problem, whole, diffuse, built.units[0], kernels[-1]))
            continue
        family = max((term.family for term in terms), key=lambda f: sets[f].shape == "rotating")
        factor = np.vstack([term.factor for term in terms]).T * built.units[family][terms[0].index]
        active.append(Active.of(sets[family], terms[0].index, factor, problem.lead))
        kernels += [filters.rows[number] for number in group]
    note = f"The EEG is {best.state.eeg_gain:.2f} times what the MEG implies."
    return Solution(
        active=active,
        kernel=np.vstack(kernels) @ focus,
        log_bayes_factors=np.array([log_bayes_factor(best, group) for group in groups]),
        converged=converged,
        evidence=LogEvidence(best.value - empty.value, "auto", fingerprint),
        cost=None,
        uncertainty=DefaultErrorBars(problem.at_rest(), best, groups, built.units, filters.noise),
        notes=() if model.eeg is None else (note,),
    )


def pose(
    problem: InverseProblem, noise: MeasuredNoise, columns: Columns, built: Families
) -> tuple[Model, Diffuse]:
    """Gather the data, the noise and the candidates in a model."""
    frame, focus, is_eeg = noise.frame, noise.focus, problem.sensors.types == "eeg"
    diffuse = Diffuse.of(built.families[0], noise.strength, columns.values.T @ columns.values)
    # Only what is listed can be active, so labels alone or a minimum norm get no diffuse term.
    is_open = any(each.centres is not None for each in problem.candidates)
    is_open &= all(each.kind != "minimum norm" for each in problem.candidates)
    eeg = None
    if is_eeg.any() and not is_eeg.all():
        fields = problem.lead.background
        parts = (focus @ fields).T, (focus[:, is_eeg] @ fields[is_eeg]).T
        eeg = np.linalg.solve(parts[0].T @ parts[0], parts[0].T @ parts[1]).T
    highpass = problem.recording.evokeds[0].info["highpass"] or 0
    slowest = np.maximum([frame.frequencies[band.start] for band in frame.bands], highpass)
    model = Model(
        columns=columns,
        tiles=Tiles.of(columns, frame, problem.recording.active),
        noise=noise.bands,
        known=noise.known,
        spread=diffuse.covariance,
        white=diffuse.white,
        families=built.families,
        allowed=(*range(1, len(built.families)), *[DIFFUSE] * is_open),
        unit=float(np.median(built.units[0][built.units[0] > 0])),
        is_fast=(slowest >= ALPHA[1])[columns.band] & columns.is_mean,
        eeg=eeg,
    )
    return model, diffuse


def _diffuse_source(
    problem: InverseProblem,
    posterior: Posterior,
    diffuse: Diffuse,
    units: np.ndarray,
    kernel: np.ndarray,
) -> Active:
    """Return the diffuse term as a source, with one waveform for each of its fields."""
    recording, lead, noise = problem.recording, problem.lead, problem.noise.measured
    assert noise is not None
    locations = np.flatnonzero(diffuse.weights)
    axes = (lead.axes * units[:, None, None]).transpose(0, 2, 1).astype(np.float32)
    pattern = (axes @ diffuse.currents)[locations].astype(float)
    smoothed = None
    if recording.fitted in ("evoked", "conditions"):
        data = np.array([noise.focus @ each.data for each in recording.evokeds])
        inside = diffuse.fields.T @ smoothed_diffuse(
            posterior, noise.frame, data[:, :, recording.span], recording.weights
        )
        if recording.quiet is not None:
            inside -= inside[:, :, recording.quiet].mean(axis=2, keepdims=True)
        smoothed = kernel @ data  # outside the fitted samples there is only the spatial filter
        smoothed[:, :, recording.span] = inside
    kind = Candidates(kind="diffuse", count=1, size=pattern.shape[2], shape="scaled")
    return Active(kind, 0, locations, pattern, lead.topographies(locations, pattern), smoothed)
