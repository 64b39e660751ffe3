"""The error bars of the default model, and of an explicit hyperprior."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...core.sources.data import error_variance
from ...core.sources.model import EEG_GAIN_ERROR
from ...core.sources.places import stand_ins
from ...core.sources.posterior import Posterior
from ...core.sources.scan import Places
from ...core.sources.waveforms import WaveformPosterior, leakage
from ...core.threads import one_thread
from ..result.dipoles import is_focal
from ..result.source import ErrorBars, Source
from ..space.regions import place_probability, ranked
from .extents import area_quantiles
from .problem import InverseProblem

#: The relative error in an amplitude that MEG cannot reveal. It comes from the source's depth under
#: a displaced head, and from the part of its moment that points at the scalp.
MEG_GAIN_ERROR = 0.15
#: Other places drawn from each source's posterior, to see what it leaks into the others.
_DRAWS = 30
#: Under an explicit hyperprior, a source is tried at this many of the nearest candidates.
_NEAREST = 600


@dataclass(frozen=True, eq=False)
class DefaultErrorBars:
    """Computes each source's region and band when they are first asked for.

    Attributes
    ----------
    groups : list of list of int
        Each source's terms.
    noise : ndarray, shape (n, n)
        The covariance of one sample, in the model's coordinates.
    """

    problem: InverseProblem
    posterior: Posterior
    groups: list[list[int]]
    units: list[np.ndarray]
    noise: np.ndarray
    _found: dict[int, list[tuple[Places, np.ndarray]]] = field(default_factory=dict)

    @one_thread()
    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        """Add the noise, and what each source leaks into this one if it is not quite as fitted."""
        problem, source = self.problem, sources[index]
        row = source.readout @ source.kernel @ problem.measured.unfocus
        variance = row @ self.noise @ row / problem.recording.weights[:, None] ** 2
        gain_error = EEG_GAIN_ERROR if np.all(problem.sensors.types == "eeg") else MEG_GAIN_ERROR
        for number, other in enumerate(sources):
            share = gain_error**2 * (number == index)
            if len(other.readout) == 1:
                fitted = self.posterior.fields[self.posterior.parts[self.groups[number][0]]][0]
                fitted = fitted / abs(other.readout[0])  # the field of 1 A·m
                error = error_variance(problem.grid.spacing)
                share += leakage(row, fitted, self._drawn_fields(number), error)
            variance = variance + share * np.atleast_2d(other.time_course) ** 2
        std = np.sqrt(variance).reshape(source.time_course.shape)
        if not is_focal(source):
            return ErrorBars(std, *ranked(np.bincount(source.vertices, source.weights**2)))
        sets = [problem.dipoles, *problem.candidates]
        options = [(sets[each.family], each.indices, p) for each, p in self._places(index)]
        places = place_probability(options, problem.grid, problem.lead)
        return ErrorBars(std, *places, area_quantiles(options))

    def _places(self, index: int) -> list[tuple[Places, np.ndarray]]:
        """Return the posterior over places of a source's strongest term."""
        if index not in self._found:
            terms = self.posterior.terms
            strongest = max(self.groups[index], key=lambda number: terms[number].gamma.sum())
            self._found[index] = stand_ins(self.posterior, strongest)
        return self._found[index]

    def _drawn_fields(self, index: int) -> np.ndarray:
        """Return the fields of 1 A·m in a systematic sample of the places where a source may be."""
        problem, model = self.problem, self.posterior.model
        fields = [np.empty((0, len(self.noise)))]
        for places, probability in self._places(index):
            if places.factors.shape[1] > 1:
                continue
            marks = np.arange(0.5, _DRAWS * probability.sum()) / _DRAWS
            for row in np.searchsorted(np.cumsum(probability)[:-1], marks):
                at, factor = places.indices[row], places.factors[row]
                pattern = problem.candidates[places.family - 1].pattern(at, problem.lead)[1]
                moment = np.linalg.norm(pattern @ factor[0], axis=1).sum()
                moment *= self.units[places.family][at]
                fields.append(factor @ model.families[places.family].gain[at] / moment)
        return model.gained(np.vstack(fields), self.posterior.state.eeg_gain)


@dataclass(frozen=True, eq=False)
class PosteriorErrorBars:
    """The Gaussian posterior at the fitted γ, and the likelihood of moving one source at a time."""

    problem: InverseProblem
    posterior: WaveformPosterior

    @one_thread()
    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        problem, source = self.problem, sources[index]
        gaps = np.linalg.norm(problem.grid.positions - source.position, axis=1)
        nearest = [
            np.arange(c.count) if c.centres is None else gaps[c.centres].argsort()[:_NEAREST]
            for c in problem.candidates
        ]
        gains = [gain[near] for gain, near in zip(self._gains, nearest, strict=True)]
        sets = zip(problem.candidates, nearest, self.posterior.relocated(index, gains), strict=True)
        options = [(each, near[p > 0], p[p > 0]) for each, near, p in sets]
        places = place_probability(options, problem.grid, problem.lead)
        std = np.sqrt(max(source.readout @ self.posterior.spreads[index] @ source.readout, 0))
        std = std / problem.recording.weights[:, None] + np.zeros(source.time_course.shape[-1])
        return ErrorBars(std.reshape(source.time_course.shape), *places, area_quantiles(options))

    @cached_property
    def _gains(self) -> list[np.ndarray]:
        lead, sensors = self.problem.lead, self.problem.noise.model.whitener
        whitener = self.posterior.covariance.whiten(sensors)
        whitened = lead.whiten(whitener / lead.norm(whitener))
        return [each.gain(whitened) for each in self.problem.candidates]
