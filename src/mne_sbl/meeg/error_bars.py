"""The error bars of the default model, and of an explicit hyperprior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.covariance import DataCovariance
from ..core.selection.mismatch import EEG_GAIN_ERROR, Selection
from ..core.selection.model import Pick, Rest
from ..core.selection.search import Search
from ..core.selection.uncertainty import Alternatives, alternatives, stand_ins
from ..core.selection.waveforms import Waveforms, leakage
from ..core.threads import one_thread
from .families import Families
from .problem import InverseProblem
from .regions import place_probability
from .source import ErrorBars, Source

#: The relative error in an amplitude that MEG cannot reveal. It comes from the source's depth under
#: a displaced head, and from the part of its moment that points at the scalp.
MEG_GAIN_ERROR = 0.15


@dataclass(frozen=True, eq=False)
class SelectionErrorBars:
    """Computes each source's region and band when they are first asked for."""

    problem: InverseProblem
    selection: Selection
    units: list[np.ndarray]
    waveforms: Waveforms

    @one_thread()
    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        """Add the noise, and what each source leaks into this one if it is not quite as fitted."""
        problem, source, waveforms = self.problem, sources[index], self.waveforms
        part = waveforms.parts[index]
        spatial_filter = source.readout @ waveforms.filter[part]
        noise = source.readout @ waveforms.covariance[part, part] @ source.readout
        variance = noise / problem.recording.weights[:, None] ** 2
        gain_error = EEG_GAIN_ERROR if np.all(problem.sensors.types == "eeg") else MEG_GAIN_ERROR
        error_variance = self.selection.error**2 / problem.noise.learned.n_effective
        for number, other in enumerate(sources):
            # The field of 1 A·m of the other source's time course.
            field = waveforms.fields[:, waveforms.parts[number]] @ other.readout
            field /= other.readout @ other.readout
            share = error_variance * np.sum(field**2) * np.sum(spatial_filter**2)
            share += gain_error**2 * (number == index)
            if len(other.readout) == 1:
                fitted = self._unit_field(*self._fitted(number))
                share += leakage(spatial_filter, fitted, *self._stand_ins[number])
                share += leakage(spatial_filter, fitted, *self._turned(number))
            variance = variance + share * np.atleast_2d(other.time_course) ** 2
        places = place_probability(
            self._options[index], problem.candidates, problem.grid, problem.lead
        )
        return ErrorBars(np.sqrt(variance).reshape(source.time_course.shape), *places)

    @cached_property
    def _options(self) -> list[Alternatives]:
        return alternatives(self.selection.search, self.selection.picks)

    @cached_property
    def _stand_ins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each source, the unit fields and the probabilities of what else it could be."""
        draws = [
            [d for d in options.likeliest() if d[2].shape[1] == 1] for options in self._options
        ]
        return [
            (np.array([self._unit_field(*d[:3]) for d in some]), np.array([d[3] for d in some]))
            for some in draws
        ]

    def _turned(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for the source turned by one standard deviation toward its faintest axis."""
        family, index, factor = self._fitted(number)
        search = self.selection.search
        powers, axes = np.linalg.eigh(search.families[family].gram[:, :, index])
        step = axes[:, :1] / np.sqrt(1 / search.scale + search.data.shape[1] * max(powers[0], 0))
        fields = [self._unit_field(family, index, factor + sign * step) for sign in (-1, 1)]
        return np.array(fields), np.ones(2)

    def _fitted(self, number: int) -> tuple[int, int, np.ndarray]:
        pick = self.selection.picks[number]
        return pick.family, pick.index, pick.factor

    def _unit_field(self, family: int, index: int, factor: np.ndarray) -> np.ndarray:
        """Return the whitened field of a total moment of 1 A·m."""
        pattern = self.problem.candidates[family].pattern(index, self.problem.lead)[1]
        moment = np.linalg.norm(pattern @ factor, axis=1).sum() * self.units[family][index]
        gain = self.selection.search.families[family].gain[index]
        return gain.T @ factor[:, 0] / max(moment, 1e-300)


@dataclass(frozen=True, eq=False)
class PosteriorErrorBars:
    """The Gaussian posterior at the fitted γ, and the evidence of moving one source at a time.

    Attributes
    ----------
    data : ndarray, shape (rank, n_samples)
        Whitened.
    covariance : DataCovariance
        The fitted covariance of the data.
    posteriors : list of ndarray
        The covariance of each source's waveforms.
    """

    problem: InverseProblem
    data: np.ndarray
    covariance: DataCovariance
    picks: list[Pick]
    posteriors: list[np.ndarray]

    @one_thread()
    def __call__(self, index: int, sources: list[Source]) -> ErrorBars:
        problem, source, pick = self.problem, sources[index], self.picks[index]
        # Everything is whitened by the whole fit once, and each source is then taken out of it.
        rest = Rest(self._search.data, [self.covariance.whiten(pick.fields)], sign=-1)
        size = np.sum(rest.probe[:, : rest.n_fields] ** 2)
        search = replace(self._search, learned_scale=max(float(size), 1 / rest.n_samples))
        options = stand_ins(search, rest, search.centre(pick))
        places = place_probability(options, problem.candidates, problem.grid, problem.lead)
        std = np.sqrt(max(source.readout @ self.posteriors[index] @ source.readout, 0))
        std = std / problem.recording.weights[:, None] + np.zeros(source.time_course.shape[-1])
        return ErrorBars(std.reshape(source.time_course.shape), *places)

    @cached_property
    def _search(self) -> Search:
        """The data as that many samples as are independent, and the candidates to stand in."""
        problem, data = self.problem, self.covariance.whiten(self.data)
        count = max(round(problem.noise.model.n_independent), 1)
        directions, sizes, _ = np.linalg.svd(data * np.sqrt(count / data.shape[1]), False)
        samples = np.zeros((len(data), count))
        samples[:, : len(sizes)] = (directions * sizes)[:, :count]
        whitener = self.covariance.whiten(problem.noise.model.whitener)
        _, built = Families.build(
            problem.candidates, problem.dipoles, problem.lead, problem.grid, whitener, 0.0
        )
        return Search(samples, built.families)
