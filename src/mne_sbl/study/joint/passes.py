"""What is done for one person of a group fit. Between passes, their model waits in a file."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import mne
import numpy as np
from scipy.spatial import KDTree

from ...core.group.member import DIPOLES, Member, Progress
from ...core.noise.frame import Frame
from ...core.sources.estimate import SpatialFilter
from ...core.sources.model import Model
from ...core.sources.places import stand_ins
from ...core.sources.posterior import Posterior
from ...core.sources.search import search
from ...meeg.checks.offsets import without_offsets
from ...meeg.engines.default import DefaultEngine, whitened_columns
from ...meeg.inputs.channels import find_rows
from ...meeg.inverse import NoiseInput
from ...meeg.notes import Notes
from ...meeg.prepare import check_types, prepare
from ...meeg.verbosity import log_level
from ..combinations import disjoint, independent
from ..morph import CommonSubject
from ..sites import MorphedSource, in_mri, resampled

T = TypeVar("T")
#: The most tiles that are surveyed. The others are the briefest, and least probable.
_TILES = 300
#: A person's conditions, forward model and noise.
MemberData = tuple[Sequence[mne.Evoked], mne.Forward, NoiseInput]


@dataclass(frozen=True, eq=False)
class Posed:
    """What the group keeps of a person. ``nave`` is 0 for a condition that repeats others."""

    shapes: np.ndarray
    log_prior: np.ndarray
    progress: Progress
    nave: list[float]
    window: tuple[float, float]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Person(Member):
    """A member, and what turns its terms into dipoles.

    ``data`` has each condition in the model's coordinates, at the group's times. ``axes``,
    (m, n_axes, 3), is the moment of each candidate's columns, in A·m, and ``outward`` its side of
    the cortex, both in the directions of the MRI.
    """

    name: str
    frame: Frame
    shapes: np.ndarray
    data: dict[str, np.ndarray]
    axes: np.ndarray
    outward: np.ndarray

    def sources(self, progress: Progress, axes: Sequence[np.ndarray]) -> list[MorphedSource]:
        """Give the dipole at each site, with its generalised least-squares time courses.

        With ``axes``, one for each site, the dipoles are first turned as near to those as can be.
        """
        terms, sources = list(progress.state.terms), []
        for number, axis in zip(progress.terms, axes, strict=False):
            term = terms[number]
            factor = axis[None] @ np.linalg.pinv(self.axes[term.index])
            size = np.linalg.norm(factor @ self.model.families[DIPOLES].gain[term.index])
            terms[number] = replace(term, factor=factor / size) if size else term
        posterior = Posterior(self.model, replace(progress.state, terms=tuple(terms)))
        rows = SpatialFilter.of(posterior, self.frame).rows
        for number in progress.terms:
            index = terms[number].index
            moment = terms[number].factor[0] @ self.axes[index]
            size = np.copysign(np.linalg.norm(moment), moment @ self.outward[index])
            courses = {name: size * rows[number][0] @ each for name, each in self.data.items()}
            place = self.places[[index]]
            sources.append(MorphedSource(self.name, place, np.ones(1), courses, moment / size))
        return sources


def visit(path: Path, shapes: np.ndarray, method: Callable[..., T], *arguments: object) -> T:
    """Call a method of a person, with their tiles matched to the group's ``shapes``."""
    person: Person = pickle.loads(path.read_bytes())
    return method(replace(person, tiles=KDTree(person.shapes).query(shapes)[1]), *arguments)


def pose(
    subject: str,
    inputs: MemberData | partial,
    conditions: Sequence[str],
    path: Path,
    *,
    options: Mapping[str, Any],
    common: CommonSubject,
    times: np.ndarray,
) -> Posed:
    """Fit the mean of all a person's trials, which no contrast of conditions is correlated with."""
    with log_level("error"):  # the group repeats the warnings, with the person's name
        evokeds, forward, noise = inputs()[:3] if callable(inputs) else inputs
        check_types(list(evokeds), forward, noise)
        bads = {name for evoked in evokeds for name in evoked.info["bads"]}
        for evoked in (evokeds := mne.equalize_channels([each.copy() for each in evokeds])):
            evoked.info["bads"] = sorted(bads.intersection(evoked.ch_names))
        if isinstance(noise, list) and len(noise) == len(evokeds) > 1:
            kept = disjoint(evokeds, noise)
            noise = [noise[index] for index in kept]
        else:
            kept = independent(evokeds)
        pooled = mne.combine_evoked([evokeds[index] for index in kept], "nave")
        problem = prepare(pooled, forward, noise, trust_covariance=False, **options)
        sensors, recording, grid = problem.sensors, problem.recording, problem.grid
        shift, part = recording.span.start, recording.quiet
        quiet = None if part is None else slice(shift + part.start, shift + part.stop)
        evokeds = [without_offsets(e, sensors, problem.lead, quiet, Notes()) for e in evokeds]
    columns = whitened_columns(problem)
    if not columns.values.any():
        raise ValueError("The conditions are all zero, or cancel. Leave this subject out.")
    engine, frame = DefaultEngine.of(problem, columns), problem.measured.frame
    alone = search(replace(engine.model, allowed=(DIPOLES,)))[0]
    rows = find_rows(sensors.names, pooled.ch_names)
    focused = (problem.measured.focus @ sensors.project(each.data[rows]) for each in evokeds)
    data = (resampled(each, pooled.times, times) for each in focused)
    shapes = _shapes(engine.model, frame, pooled.times[recording.span][0])
    own = [number for number, term in enumerate(alone.terms) if term.family == DIPOLES]
    person = Person(
        model=replace(alone.model),  # without what it has cached
        places=common.places(grid, np.arange(len(grid))),
        tiles=np.empty(0, int),
        own={number: stand_ins(alone, number)[0] for number in own},
        name=subject,
        frame=frame,
        shapes=shapes,
        data=dict(zip(conditions, data, strict=True)),
        axes=in_mri(grid, problem.lead.axes * engine.built.units[DIPOLES][:, None, None]),
        outward=in_mri(grid, grid.outward(np.arange(len(grid)))),
    )
    path.write_bytes(pickle.dumps(person))
    tiles = engine.model.tiles
    likely = np.lexsort([-tiles.log_prior, tiles.is_ongoing])[: min(_TILES, sum(~tiles.is_ongoing))]
    start, stop = pooled.times[recording.window][[0, -1]].tolist()
    nave = [evoked.nave if index in kept else 0 for index, evoked in enumerate(evokeds)]
    row = nave, (start, stop), problem.notes, (*problem.mended, *problem.warnings)
    return Posed(shapes[likely], tiles.log_prior[likely], Progress(alone.state), *row)


def _shapes(model: Model, frame: Frame, start: float) -> np.ndarray:
    """Describe each tile by the mean and the spread of its time and of its octave."""
    columns, tiles, duration = model.columns, model.tiles, frame.n_times / frame.sfreq
    octaves = np.log2([frame.frequencies[band].mean() + 1 / duration for band in frame.bands])
    cells = np.column_stack([start + duration * columns.time, octaves[columns.band]])
    widths = np.column_stack([duration * columns.width, np.ones(len(cells))])
    mean, square = (tiles.profiles @ x / tiles.size[:, None] for x in (cells, cells**2 + widths**2))
    spread = np.sqrt(square - mean**2)
    # A shift counts relative to the tile's own spread. No response is matched to ongoing activity.
    return np.column_stack([mean / [0.05, 1], 3 * np.log(spread), 1e3 * tiles.is_ongoing])
