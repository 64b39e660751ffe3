"""Fit single events, such as spikes, against their background, and group them into clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import mne
import numpy as np

from ...core.events.dipole_scan import explained_power
from ...core.events.leading import FALSE_ALARMS, against_background, leading_source
from ...core.events.linkage import aligned_average, cluster_labels
from ...core.sources.posterior import Posterior
from ...core.sources.scan import Probes
from ...core.threads import one_thread
from ..checks.wiring import MIN_SENSORS
from ..engines.assemble import assemble
from ..engines.default import DefaultEngine, whitened_columns
from ..engines.problem import InverseProblem, Solution
from ..fit_checks import EYE_FIELDS, EYE_MISFIT, RIVAL_LOCATIONS
from ..inputs.channels import find_rows
from ..inputs.moments import check_finite
from ..inputs.recording import make_evoked
from ..noise.artefacts import artefact_fields
from ..noise.assumed import AssumedNoise
from ..notes import Notes
from ..prepare import prepare
from ..result.fit import InverseFit
from ..result.summary import COLUMNS
from ..space.leadfield import Loose
from ..verbosity import log_level
from .event_segments import Segments, cut_events

NO_DIAGNOSIS = "This is a research tool. It is not a medical device, and gives no diagnosis."
#: One stretch of the background in this many is kept out of the noise, and fitted as an event.
HELD_OUT = 3
#: Seconds by which an event may be shifted to match the rest of its cluster.
MOST_LAG = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class EventFits:
    """What :func:`~mne_sbl.fit_events` found. ``print`` it for a summary.

    Attributes
    ----------
    found : ndarray of bool, shape (n_events,)
        Whether each event has a source.
    labels : ndarray of int, shape (n_events,)
        Each event's index in :attr:`clusters`, or −1 if it is in none.
    marks : list of str | None
        ``"eyes"`` or ``"one channel"`` for an event that has no source since it is that artefact.
    p_values : ndarray, shape (n_events,)
        The share of the background's stretches whose best source has as much evidence.
    notes : tuple of str
        What was decided on the caller's behalf.
    """

    found: np.ndarray
    labels: np.ndarray
    marks: list[str | None]
    p_values: np.ndarray
    notes: tuple[str, ...]
    _segments: Segments
    _engine: DefaultEngine
    _states: list[Posterior]

    def __repr__(self) -> str:
        sizes = ", ".join(map(str, np.bincount(self.labels + 1)[1:])) or "none"
        counts = f"{self.found.sum()} of {len(self.found)} events have a source. Clusters: {sizes}."
        return "\n".join([counts, *self.notes, NO_DIAGNOSIS])

    @cached_property
    def fits(self) -> list[InverseFit]:
        """Each event's fit, which holds its leading source or none."""
        fits, segments = [], self._segments
        for data, best, is_found in zip(segments.events, self._states, self.found, strict=True):
            problem = _posed(self._engine.problem, segments, data, 1)
            empty = Posterior(best.model, best.model.empty())
            engine = replace(self._engine, problem=problem, columns=best.model.columns)
            solution = engine.solution(best if is_found else empty, empty, True)
            fits.append(_assembled(problem, solution))
        return fits

    @cached_property
    def clusters(self) -> list[InverseFit]:
        """Each cluster's joint fit, largest first: that of its events' aligned average."""
        segments, clusters = self._segments, []
        most = min(round(MOST_LAG * segments.info["sfreq"]), segments.window.start)
        for label in range(self.labels.max() + 1):
            members = np.flatnonzero(self.labels == label)
            strongest = max((self._states[n] for n in members), key=lambda s: s.terms[0].gamma[0])
            events = segments.events[members]
            courses = strongest.fields[0] @ self._engine.problem.measured.focus @ events
            average = aligned_average(events, courses * segments.taper, most)
            problem = _posed(self._engine.problem, segments, average, len(members))
            problem.recording.evokeds[0].comment = f"Cluster {label + 1}"
            solution = DefaultEngine.of(problem, whitened_columns(problem)).solve()
            clusters.append(_assembled(problem, solution))
        return clusters

    def table(self, subjects_dir: str | Path | None = None) -> list[dict[str, object]]:
        """Give one row for each event, ready for ``pandas.DataFrame``.

        Parameters
        ----------
        subjects_dir : path | None
            FreeSurfer's folder, for MNI coordinates and labels.

        Returns
        -------
        list of dict
            ``event`` (from 0), its ``description`` and ``sample`` as in MNE's events, ``cluster``
            (from 1), ``mark``, ``gof`` (the percentage of the whitened field that the source
            explains at its peak), and the columns of :meth:`InverseFit.table`. What is not known is
            None.
        """
        sources = [source for fit in self.fits for source in fit.sources]
        together = replace(self.fits[0], sources=sources)  # so that the anatomy is read once
        described, rows = iter(together.table(subjects_dir, n_regions=len(sources))), []
        for n, (fit, label) in enumerate(zip(self.fits, self.labels.tolist(), strict=True)):
            row = {**self._segments.rows[n], "cluster": label + 1 or None, "mark": self.marks[n]}
            row |= dict.fromkeys(["gof", *COLUMNS])
            if fit.sources:
                row |= {**next(described), "source": 1, "gof": _goodness(fit)}
            rows.append(row | {"p_value": float(self.p_values[n])})
        return rows


def fit_events(
    data: mne.BaseEpochs | mne.io.BaseRaw,
    forward: mne.Forward,
    *,
    events: str | Sequence[str] | np.ndarray | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    loose: Loose = "auto",
    verbose: bool | str | int | None = None,
) -> EventFits:
    """Find the leading source of each single event, such as a spike, and cluster the events.

    The noise is the recording's own background: the Raw, or the parts of the epochs, away from the
    events. An event has a source if its evidence exceeds that of 95% of the background's stretches.

    Parameters
    ----------
    data : mne.Epochs | mne.io.Raw
        Epochs with each event at time zero, best from -0.5 to 0.5 s, or an annotated Raw.
    forward : mne.Forward
    events : str | list of str | ndarray | None
        The conditions to fit; of a Raw, annotations, trigger codes or an array of MNE's events.
        The default is all the conditions, or all the annotations except bad ones.
    tmin, tmax : float | None
        When an event may peak, in seconds from its mark. The default is ±75 ms, or less in short
        epochs. Half as much again is fitted on each side, fading out.
    loose, verbose
        As in :func:`fit_inverse`.

    Returns
    -------
    EventFits

    Examples
    --------
    >>> result = mne_sbl.fit_events(epochs[:20], forward, tmin=0.08, tmax=0.16)
    >>> len(result.table())
    20
    """
    with log_level(verbose), one_thread():
        notes = Notes()
        segments = cut_events(data, events, tmin, tmax, notes)
        is_null = np.arange(len(segments.background)) % HELD_OUT == 1
        engine = _shared_engine(segments, ~is_null, forward, loose)
        problem, noise = engine.problem, engine.problem.measured
        rows = find_rows(problem.sensors.names, segments.info["ch_names"])
        every = np.concatenate([segments.events, segments.background[is_null]])[:, rows]
        segments = replace(segments, events=segments.events[:, rows])
        check_finite(every.sum(axis=0), problem.sensors.names)
        probes, count, fitted = Probes(engine.model), len(segments.events), []
        for values in noise.frame.analyse(noise.focus @ every * segments.taper):
            columns = replace(engine.columns, values=values.T).limited(engine.error)
            fitted.append(leading_source(replace(engine.model, columns=columns), probes))
        states, factors = [each[0] for each in fitted[:count]], np.array([x[1] for x in fitted])
        p_values, found = against_background(factors[:count], factors[count:])
        marks = _artefacts(problem, segments, states, forward["info"])
        marks[~found] = None
        for mark, number in Counter(filter(None, marks)).items():
            notes.warn(f"{number} events are marked {mark!r}, and get no source.")
        found &= ~marks.astype(bool)
        labels = np.full(count, -1)
        if chosen := [state for state, is_found in zip(states, found, strict=True) if is_found]:
            labels[found] = cluster_labels(
                problem.grid.positions[[state.terms[0].index for state in chosen]],
                np.array([state.plain_fields[0] for state in chosen]),
                np.array([state.terms[0].gamma[0] for state in chosen]),
            )
        start, stop = 1e3 * segments.times[segments.window][[0, -1]]
        notes.tell(
            f"Peaks were sought from {start:z.0f} to {stop:z.0f} ms. Noise: {np.sum(~is_null)} "
            f"stretches of background. {is_null.sum()} others gave the p-values."
        )
        if is_null.sum() + 1 < 1 / FALSE_ALARMS:
            notes.warn("So little background lets more false sources pass. Pass the whole Raw.")
    told = (*problem.notes, *notes)
    return EventFits(found, labels, marks.tolist(), p_values, told, segments, engine, states)


def _artefacts(
    problem: InverseProblem, segments: Segments, states: list[Posterior], info: mne.Info
) -> np.ndarray:
    """Name what carries each event's source if that is not the brain, as a fit's checks do."""
    sensors, focus, whitener = problem.sensors, problem.measured.focus, problem.noise.model.whitener
    data = segments.events * segments.taper
    courses = np.einsum("ec,ect->et", [state.fields[0] @ focus for state in states], data)
    fields = sensors.project(np.einsum("ect,et->ce", data, courses))
    dipoles = sensors.project(problem.lead.sample(RIVAL_LOCATIONS)).T
    dipoles = dipoles.reshape(-1, problem.lead.gain.shape[1], len(fields))
    eyes = sensors.project(artefact_fields(info, sensors)[:2].sum(axis=0))
    marks, white = np.full(len(states), None), whitener @ fields

    def left(gain: np.ndarray, maps: np.ndarray) -> np.ndarray:
        return 1 - explained_power(gain, maps)[0].max(axis=0) / (np.sum(maps**2, axis=0) + 1e-300)

    rival = left(dipoles @ whitener.T, white)
    for rows in (sensors.types == kind for kind in np.unique(sensors.types)):
        if rows.sum() >= MIN_SENSORS and eyes[rows].any():
            basis = np.linalg.svd(eyes[rows], full_matrices=False)[0][:, :EYE_FIELDS].T[None]
            bar = np.minimum(left(dipoles[:, :, rows], fields[rows]), EYE_MISFIT)
            whitened = np.linalg.qr(whitener[:, rows] @ basis[0].T)[0].T[None]
            is_poor = rival > np.minimum(left(whitened, white), 0.5)  # else a spike in a blink
            marks[(left(basis, fields[rows]) < bar) & is_poor] = "eyes"
    if np.all(sensors.is_meg | (sensors.types == "eeg")):  # in the skull, a source may do this
        marks[left(whitener.T[:, None], white) < rival / 2] = "one channel"
    return marks


def _shared_engine(
    segments: Segments, used: np.ndarray, forward: mne.Forward, loose: Loose
) -> DefaultEngine:
    """Measure the noise, and whiten the head, for data like one stretch of the background.

    Their times start at zero, so that no part of a segment is taken for a baseline.
    """
    quiet = segments.background[used] * segments.taper
    typical = np.tensordot((-1.0) ** np.arange(len(quiet)), quiet, 1) / np.sqrt(len(quiet))
    evoked = make_evoked(typical, segments.info, 0.0, "", 1)
    trials = mne.EpochsArray(quiet, segments.info, proj=False, verbose="error")
    problem = prepare(evoked, forward, trials, trust_covariance=False, loose=loose)
    return DefaultEngine.of(problem, whitened_columns(problem))


def _posed(
    problem: InverseProblem, segments: Segments, data: np.ndarray, nave: int
) -> InverseProblem:
    """Return the problem of an average of ``nave`` segments, with the same head and background."""
    old, measured, model = problem.recording, problem.measured, problem.noise.model
    data, window = problem.sensors.project(data), segments.window
    recording = replace(
        old,
        evokeds=(make_evoked(data, old.evokeds[0].info, segments.times[0], "", nave),),
        nave=nave,
        window=window,
        samples=data[:, window],
        n_samples=data[:, window].shape[1],
        each_segment=[data * segments.taper].copy,
    )
    model = replace(
        model,
        whitener=model.whitener * np.sqrt(nave * np.mean(segments.taper**2)),
        origin="recording",
        description="the background between the events",
        n_independent=model.n_independent * recording.n_samples / old.n_samples,
    )
    if nave > 1:  # single events share what it has worked out
        measured = replace(measured, whitener=measured.whitener * np.sqrt(nave))
    return replace(problem, recording=recording, noise=AssumedNoise(model, measured))


def _assembled(problem: InverseProblem, solution: Solution) -> InverseFit:
    with log_level("warning"):
        return assemble(problem, solution, {"hyperprior": "auto"})


def _goodness(fit: InverseFit) -> float:
    """Return the percentage of the whitened field that a fit's one source explains at its peak."""
    peak = fit.evokeds[0].data[:, np.searchsorted(fit.times, fit.sources[0].latency)]
    data, field = fit.noise.whitener @ peak, fit.noise.whitener @ fit.topographies[:, 0]
    return float(100 * (data @ field) ** 2 / (data @ data) / (field @ field))
