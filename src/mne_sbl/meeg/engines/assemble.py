"""Describe a solution's components as sources, and gather them in a fit."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from mne.utils import logger

from ..result.dipoles import is_focal
from ..result.fit import InverseFit
from ..result.record import Settings, variance_shares
from ..result.source import Source
from .problem import Active, InverseProblem, Solution, stacked_topographies, waveform_slices


def assemble(problem: InverseProblem, solution: Solution, settings: Settings) -> InverseFit:
    """Build the fit, with its sources strongest first."""
    recording, whitener = problem.recording, problem.noise.model.whitener
    topographies = stacked_topographies(solution.active, whitener.shape[1])
    samples = recording.samples
    parts = waveform_slices(solution.active)
    shown = solution.kernel @ np.array([evoked.data for evoked in recording.evokeds])
    waveforms = solution.kernel @ samples
    if any(active.smoothed is not None for active in solution.active):
        for active, part in zip(solution.active, parts, strict=True):
            shown[:, part] = shown[:, part] if active.smoothed is None else active.smoothed
        samples, waveforms = (
            np.hstack(
                [x[:, recording.window] * w for x, w in zip(each, recording.weights, strict=True)]
            )
            for each in ([evoked.data for evoked in recording.evokeds], shown)
        )
    shares = variance_shares(whitener, topographies, waveforms, samples)

    sources = [
        _source(
            problem,
            active,
            solution.kernel[part],
            waveforms[part],
            shown[:, part],
            factor,
            shares[part].sum(),
        )
        for active, part, factor in zip(
            solution.active, parts, solution.log_bayes_factors, strict=True
        )
    ]
    if not recording.fitted.has_times:
        sources = [replace(source, peak=source.rms, latency=np.nan) for source in sources]
    elif recording.fitted.has_trials and sources:
        sources = _over_trials(problem, sources)
    if solution.uncertainty is not None:
        sources = [
            replace(source, uncertainty=partial(solution.uncertainty, index, sources))
            for index, source in enumerate(sources)
        ]
    if solution.tests is not None:
        tests = solution.tests(sources)
        sources = [replace(s, answers=each) for s, each in zip(sources, tests, strict=True)]
    is_average = recording.fitted.is_average
    ranks = [(not is_focal(s), -(s.peak if is_average else s.rms)) for s in sources]
    order = sorted(range(len(sources)), key=ranks.__getitem__)
    columns = np.concatenate([[], *(np.arange(parts[i].start, parts[i].stop) for i in order)])

    notes = solution.notes
    if not sources and settings["hyperprior"] != "auto":
        notes = ("No source: under this hyperprior and noise, every variance is best at zero.",)
    for note in notes:
        logger.info(note)
    times = recording.evokeds[0].times[recording.window]
    return InverseFit(
        sources=[sources[index] for index in order],
        explained_variance=float(shares.sum()),
        converged=solution.converged,
        noise=problem.noise.model,
        notes=(*problem.notes, *notes),
        settings=settings,
        evokeds=recording.evokeds,
        fitted=recording.fitted,
        window=(float(times[0]), float(times[-1])),
        sensors=problem.sensors,
        grid=problem.grid,
        topographies=problem.sensors.project(topographies[:, columns.astype(int)]),
        is_fixed=problem.lead.n_axes == 1,
        evidence=solution.evidence,
        cost=solution.cost,
        warnings=problem.warnings,
        lead=problem.lead,
    )


def _source(
    problem: InverseProblem,
    active: Active,
    kernel: np.ndarray,
    fitted: np.ndarray,
    shown: np.ndarray,
    log_bayes_factor: float,
    share: float,
) -> Source:
    """Summarise a component by the direction, at each vertex, of its strongest activity."""
    grid, recording, pattern = problem.grid, problem.recording, active.pattern
    flat = pattern.reshape(-1, pattern.shape[2])
    moment = fitted @ fitted.T / fitted.shape[1]
    values, vectors = np.linalg.eigh(moment)
    root = vectors * np.sqrt(values.clip(0))
    spread = flat @ root
    main = (spread @ np.linalg.eigh(spread.T @ spread)[1][:, -1]).reshape(-1, 3)
    if np.sum(main * _unit(grid.outward(active.locations))) < 0:
        main = -main
    readout = _unit(main).ravel() @ flat
    sizes = np.linalg.norm(spread.reshape(len(pattern), -1), axis=1) + np.finfo(float).tiny
    weights = sizes / sizes.sum()

    time_course = readout @ shown
    size = np.abs(time_course[:, recording.window]).max(axis=0)
    candidates = active.candidates
    position, net = weights @ grid.positions[active.locations], main.sum(axis=0)
    if candidates.kind in ("bilateral", "diffuse"):  # nothing need be active at their centre
        position, net = grid.positions[active.locations[weights.argmax()]], main[weights.argmax()]
    area = np.nan if candidates.areas is None else candidates.areas[active.index]
    return Source(
        kind=candidates.kind,
        name=None if candidates.names is None else candidates.names[active.index],
        position=position,
        orientation=_unit(net),
        time_course=time_course if recording.fitted.is_joint else time_course[0],
        peak=float(size.max()),
        latency=float(recording.evokeds[0].times[recording.window][size.argmax()]),
        rms=float(np.linalg.norm(readout @ root)),
        vertices=active.locations,
        weights=weights,
        area=None if np.isnan(area) else float(area),
        log_bayes_factor=float(log_bayes_factor),
        explained_variance=float(share),
        pattern=pattern,
        kernel=kernel,
        readout=readout,
        grid=grid,
        smoothed=active.smoothed,
    )


def _over_trials(problem: InverseProblem, sources: list[Source]) -> list[Source]:
    """Describe sources by their rms over trials: what is not locked in phase averages to zero."""
    recording = problem.recording
    assert recording.each_trial is not None
    filters = problem.sensors.project(np.array([s.readout @ s.kernel for s in sources]).T).T
    average, window = recording.evokeds[0], recording.window
    power = sum((filters @ trial) ** 2 for trial in recording.each_trial())
    return [
        replace(
            source,
            rms_course=course,
            peak=float(course[window].max()),
            latency=float(average.times[window][course[window].argmax()]),
        )
        for source, course in zip(sources, np.sqrt(power / average.nave), strict=True)
    ]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
