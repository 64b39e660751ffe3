"""Describe a solution's components as sources, and gather them in a fit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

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

    alike = defaultdict(list)
    for number, active in enumerate(solution.active):
        alike[active.pattern.shape, active.candidates.kind].append(number)
    summaries: dict[int, dict[str, Any]] = {}
    for numbers in alike.values():
        rows = np.array([range(parts[number].start, parts[number].stop) for number in numbers])
        group = [solution.active[number] for number in numbers]
        found = _summaries(problem, group, waveforms[rows], shown[:, rows])
        summaries.update(zip(numbers, found, strict=True))
    sources = [
        Source(
            **summaries[number],
            log_bayes_factor=float(solution.log_bayes_factors[number]),
            explained_variance=float(shares[part].sum()),
            kernel=solution.kernel[part],
        )
        for number, part in enumerate(parts)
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


def _summaries(
    problem: InverseProblem, group: list[Active], fitted: np.ndarray, shown: np.ndarray
) -> Iterator[dict[str, Any]]:
    """Summarise components of one kind and size by the direction of their strongest activity.

    Their waveforms are ``fitted``, shape (n_sources, n_waveforms, n_samples), and ``shown``, which
    has a first axis for the conditions.
    """
    grid, recording, kind = problem.grid, problem.recording, group[0].candidates.kind
    locations = np.array([active.locations for active in group])
    flat = np.array([active.pattern for active in group]).reshape(len(group), -1, fitted.shape[1])
    values, vectors = np.linalg.eigh(fitted @ fitted.swapaxes(1, 2) / fitted.shape[2])
    is_used = (values >= np.finfo(flat.dtype).eps * values[:, -1:]).any(axis=0)
    root = (vectors * np.sqrt(values.clip(0))[:, None])[..., is_used]
    spread = flat @ root.astype(flat.dtype)
    spread /= np.abs(spread).max() or 1  # so that single precision holds its squares
    strongest = np.linalg.eigh(spread.swapaxes(1, 2) @ spread)[1][..., -1:]
    main = (spread @ strongest).reshape(*locations.shape, 3).astype(float)
    is_inward = np.sum(main * _unit(grid.outward(locations)), axis=(1, 2)) < 0
    main[is_inward] *= -1
    readouts = (_unit(main).reshape(len(group), 1, -1).astype(flat.dtype) @ flat).astype(float)
    spread = spread.reshape(*locations.shape, -1)
    sizes = np.sqrt(np.einsum("svk,svk->sv", spread, spread), dtype=float) + np.finfo(float).tiny
    weights = sizes / sizes.sum(axis=1, keepdims=True)

    courses = (readouts @ shown)[:, :, 0].swapaxes(0, 1)
    heights = np.abs(courses[..., recording.window]).max(axis=1)
    latencies = recording.evokeds[0].times[recording.window][heights.argmax(axis=1)]
    positions, net = np.einsum("sv,svx->sx", weights, grid.positions[locations]), main.sum(axis=1)
    if kind in ("bilateral", "diffuse"):  # nothing need be active at their centre
        top = np.arange(len(group)), weights.argmax(axis=1)
        positions, net = grid.positions[locations[top]], main[top]
    orientations, rms = _unit(net), np.linalg.norm(readouts @ root, axis=(1, 2))
    for number, active in enumerate(group):
        names = active.candidates.names
        yield {
            "kind": kind,
            "name": None if names is None else names[active.index],
            "position": positions[number],
            "orientation": orientations[number],
            "time_course": courses[number] if recording.fitted.is_joint else courses[number, 0],
            "peak": float(heights[number].max()),
            "latency": float(latencies[number]),
            "rms": float(rms[number]),
            "vertices": active.locations,
            "weights": weights[number],
            "area": None if np.isnan(active.area) else float(active.area),
            "pattern": active.pattern,
            "readout": readouts[number, 0],
            "grid": grid,
            "smoothed": active.smoothed,
        }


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
