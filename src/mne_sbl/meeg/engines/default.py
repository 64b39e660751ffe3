"""The default model on MEG/EEG: pose it, search, and put the answer back in the brain."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from ...core.noise.frame import ALPHA
from ...core.sources.data import Columns, error_variance
from ...core.sources.diffuse import Diffuse
from ...core.sources.estimate import SpatialFilter, smoothed_diffuse, unlimited
from ...core.sources.model import DIFFUSE, Model, diagonalised
from ...core.sources.posterior import Posterior
from ...core.sources.search import log_bayes_factor, search_with_error
from ...core.sources.single_trials import unconfirmed
from ...core.sources.tiles import Tiles
from ...core.threads import one_thread
from ..result.evidence import LogEvidence
from ..space.components.candidates import Candidates
from .error_bars import DefaultErrorBars
from .extents import mean_patch
from .problem import Active, InverseProblem, Solution
from .scaled_gains import Families
from .trial_tests import TrialTests


@dataclass(frozen=True, eq=False)
class DefaultEngine:
    """The default model of one problem. Fits of other data can share its head and its noise.

    Attributes
    ----------
    columns : Columns
        The problem's own data, before the allowance for the forward's error.
    model : Model
        The same after it, with the noise and the candidates.
    """

    problem: InverseProblem
    columns: Columns
    built: Families
    diffuse: Diffuse
    model: Model

    @classmethod
    @one_thread()
    def of(cls, problem: InverseProblem, columns: Columns, depth: float = 0.0) -> DefaultEngine:
        """Whiten the candidates, and gather them with the columns and the noise in a model."""
        noise, is_eeg = problem.measured, problem.sensors.types == "eeg"
        frame, focus = noise.frame, noise.focus
        built = Families.build(
            problem.candidates, problem.dipoles, problem.lead, problem.grid, focus, depth
        )
        limited = columns.limited(error_variance(problem.grid.spacing))
        diffuse = Diffuse.of(built.families[0], noise.strength, limited.values.T @ limited.values)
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
        bases, spreads = diagonalised(noise.bands, diffuse.covariance)
        model = Model(
            columns=limited,
            tiles=Tiles.of(limited, frame, problem.recording.active),
            bases=bases,
            spreads=spreads,
            known=noise.known,
            spread=diffuse.covariance,
            white=diffuse.white,
            families=built.families,
            allowed=(*range(1, len(built.families)), *[DIFFUSE] * is_open),
            unit=float(np.median(built.units[0][built.units[0] > 0])),
            is_fast=(slowest >= ALPHA[1])[columns.band] & columns.is_mean,
            eeg=eeg,
        )
        return cls(problem, columns, built, diffuse, model)

    @property
    def error(self) -> float:
        """The variance of a unit field's error in one direction."""
        return error_variance(self.problem.grid.spacing)

    @one_thread()
    def solve(self) -> Solution:
        """Find the state with the highest log posterior, and describe it."""
        best, empty, converged = search_with_error(self.model, self.columns, self.error)
        recording, reference = self.problem.recording, self.problem.noise.reference
        hidden: set[int] = set()
        if reference is not None and not recording.fitted.is_average:
            focus, (noise, n_noise) = self.problem.measured.focus, reference
            start = recording.window.start - recording.span.start
            fitted = slice(start, start + recording.window.stop - recording.window.start)
            segments = (focus @ segment[:, fitted] for segment in recording.each_segment())
            hidden = unconfirmed(best, segments, focus @ noise @ focus.T, n_noise)
        return self.solution(best, empty, converged, hidden)

    @one_thread()
    def solution(
        self, best: Posterior, empty: Posterior, converged: bool, hidden: Set[int] = frozenset()
    ) -> Solution:
        """Put a state's sources back in the brain, with the filters of their time courses.

        The ``hidden`` terms stay in the model, as noise, and are not reported.
        """
        problem, built, diffuse, model = self.problem, self.built, self.diffuse, best.model
        groups = [group for group in model.sources(best.terms) if not hidden >= set(group)]
        if not groups:
            return _nothing(problem, self.columns, converged)
        is_shrunk = any(term.family == DIFFUSE or len(term.factor) > 1 for term in best.terms)
        whole = unlimited(best, self.columns) if is_shrunk else best
        filters = SpatialFilter.of(whole, problem.measured.frame)
        sets = [problem.dipoles, *problem.candidates]
        active, kernels = [], []
        for group in groups:
            terms = [best.terms[number] for number in group]
            if terms[0].family == DIFFUSE:
                kernels.append(diffuse.fields.T @ filters.diffuse)
                active.append(_diffuse_source(problem, whole, diffuse, built.units[0], kernels[-1]))
                continue
            family = max((term.family for term in terms), key=lambda f: sets[f].shape == "rotating")
            index, units = terms[0].index, built.units[family]
            if sets[family].kind == "patch":
                active.append(mean_patch(problem, best, group[0], units))
            else:
                factor = np.vstack([term.factor for term in terms]).T * units[index]
                active.append(Active.of(sets[family], index, factor, problem.lead))
            kernels += [filters.rows[number] for number in group]
        note = f"The EEG is {best.state.eeg_gain:.2f} times what the MEG implies."
        bars = DefaultErrorBars(problem.without_readers(), best, groups, built.units, filters.noise)
        tests = TrialTests(problem.without_readers(), best, groups, self.error)
        return Solution(
            active=active,
            kernel=np.vstack(kernels) @ problem.measured.focus,
            log_bayes_factors=np.array([log_bayes_factor(best, group) for group in groups]),
            converged=converged,
            evidence=_evidence(best.value - empty.value, problem, self.columns),
            cost=None,
            uncertainty=bars,
            notes=() if model.eeg is None else (note,),
            tests=None if problem.noise.trials is None else tests,
        )


def solve_default(problem: InverseProblem, *, depth: float) -> Solution:
    """Solve a problem with the default model."""
    columns = whitened_columns(problem)
    if not columns.values.any():
        return _nothing(problem, columns, True)
    return DefaultEngine.of(problem, columns, depth).solve()


@one_thread()
def whitened_columns(problem: InverseProblem) -> Columns:
    """Return the problem's data as time-frequency coefficients with unit noise."""
    noise, recording = problem.measured, problem.recording
    segments = (noise.focus @ segment for segment in recording.each_segment())
    reference = None if recording.fitted.is_average else problem.noise.reference
    samples = reference[1] if reference else None
    return Columns.of(
        noise.frame, segments, locked=recording.fitted.has_times, noise_samples=samples
    )


def _evidence(value: float, problem: InverseProblem, columns: Columns) -> LogEvidence:
    focus = problem.measured.focus
    sizes = (np.linalg.norm(focus), np.linalg.norm(columns.values))
    return LogEvidence(value, "auto", [problem.recording.n_samples, len(focus), *map(float, sizes)])


def _nothing(problem: InverseProblem, columns: Columns, converged: bool) -> Solution:
    evidence = _evidence(0, problem, columns)
    return Solution([], problem.measured.focus[:0], np.empty(0), converged, evidence, None, None)


def _diffuse_source(
    problem: InverseProblem,
    posterior: Posterior,
    diffuse: Diffuse,
    units: np.ndarray,
    kernel: np.ndarray,
) -> Active:
    """Return the diffuse term as a source, with one waveform for each of its fields."""
    recording, lead, noise = problem.recording, problem.lead, problem.measured
    locations = np.flatnonzero(diffuse.weights)
    axes = (lead.axes * units[:, None, None]).transpose(0, 2, 1).astype(np.float32)
    pattern = (axes @ diffuse.currents)[locations]
    smoothed = None
    if recording.fitted.is_average:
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
