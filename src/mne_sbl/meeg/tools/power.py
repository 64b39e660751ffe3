"""Where the power of a rhythm rises or falls."""

from dataclasses import replace
from functools import partial
from typing import Any

import mne
import numpy as np
from mne.utils import logger

from ...core.rhythms.changes import Change, find_changes
from ...core.rhythms.spectra import piece_coefficients
from ...core.sources.data import error_variance
from ...core.sources.places import stand_ins
from ...core.threads import one_thread
from ..engines.problem import Active
from ..inputs.channels import find_rows
from ..inputs.fitted import Fitted
from ..inputs.states import Recorded, Span, StateInput
from ..inverse import MAX_REPAIRS, describe
from ..noise.assumed import NoiseModel
from ..result.fit import InverseFit
from ..result.record import Settings
from ..result.rhythm import Rhythm
from ..result.source import Answers, ErrorBars, Source
from ..result.summary import band_name, headline
from ..space.components.candidates import Candidates
from ..space.grid import Grid
from ..space.leadfield import LeadField, Loose
from ..space.regions import place_probability
from ..verbosity import log_level
from .power_problem import Bands, PowerProblem, pose_power

#: Hz. Spectra reach this high, or half as far again as the highest band.
SPECTRUM_TOP = 45.0
#: A time-frequency map of Epochs has at most this many times.
MAP_TIMES = 60
_TRIALS_A_BATCH = 16


def fit_power(
    data: StateInput,
    forward: mne.Forward,
    reference: StateInput | None = None,
    *,
    band: Bands = (8, 13),
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Span | None = None,
    loose: Loose = "auto",
    max_p: float = 0.05,
    verbose: bool | str | int | None = None,
) -> InverseFit:
    """Find the sources whose power in a band differs between two states.

    The data need no filter, and are not changed. A source is reported only if its change stands
    out from how the power varies between trials, at p ≤ 0.05 after correcting for the search.

    Parameters
    ----------
    data : mne.Epochs | mne.io.Raw | mne.Covariance | mne.time_frequency.CrossSpectralDensity
        A Covariance must be of data that were filtered to the band. It has no trials, and nor has
        a cross-spectral density, so their sources have no p-value.
    forward : mne.Forward
    reference : the same | None
        The state to compare with. With no reference and no ``baseline`` it is the data's own 1/f
        background, measured beside the band, and only rises are reported.
    band : (low, high) | list of them | float
        In Hz. Several bands share their sources. One frequency is for a steady-state response.
    tmin, tmax : float | None
        The window of the data, in seconds. It is also that of a reference that is Epochs.
    baseline : (start, stop) | None
        The window of the reference or, if there is none, of the data that stands for it.
    loose : "auto" | float | dict
        As in :func:`fit_inverse`.
    max_p : float
        The largest p-value of a source that is reported. 1 lists all that the search found.
    verbose : bool | str | int | None
        MNE's logging level during the call.

    Returns
    -------
    InverseFit
        Its sources come in order of their evidence, and have ``change``, ``p_value`` and
        ``rhythm``. ``to_stc()`` is a signed map with one sample for each band.

    Examples
    --------
    >>> power = mne_sbl.fit_power(epochs, forward, band=(8, 20), baseline=(None, 0))
    >>> all(source.p_value <= 0.05 for source in power.sources)
    True

    References
    ----------
    Nichols and Holmes (2002). Nonparametric permutation tests for functional neuroimaging.
    Human Brain Mapping 15, 1-25.
    """
    if not 0.001 <= max_p <= 1:
        raise ValueError(
            f"max_p must be from 0.001, the least p-value, to 1, such as 0.05, not {max_p!r}."
        )
    options: dict[str, Any] = {"band": band, "tmin": tmin, "tmax": tmax, "baseline": baseline}
    pose = partial(pose_power, data, forward, reference, loose=loose, **options)
    with log_level(verbose), one_thread():
        problem, excluded = pose(), list[str]()
        notes = problem.notes
        while channel := _carrier(problem, changes := _search(problem, max_p)):
            if len(excluded) == MAX_REPAIRS:
                notes.warn("Single channels still carry sources. Clean both states alike.")
                break
            notes.mend(
                f"Left out {channel}, which alone carried a source. If its gain or its noise "
                "differs between the states, add it to info['bads']."
            )
            excluded.append(channel)
            with log_level("error"):  # its notes were logged the first time
                problem = replace(pose(exclude=excluded), notes=notes)
        fit = _assemble(problem, changes, describe(**options, loose=loose, max_p=max_p))
        logger.info(headline(fit))
    return fit


def _search(problem: PowerProblem, max_p: float) -> list[Change]:
    unit = float(np.median(problem.units[problem.units > 0]))
    model = problem.contrast, problem.family, unit, error_variance(problem.grid.spacing)
    return find_changes(*model, problem.tests, falls=problem.has_reference, max_p=max_p)


def _carrier(problem: PowerProblem, changes: list[Change]) -> str | None:
    """Name the first channel that explains a source's change better than the source does."""
    rows = (problem.contrast.carrier(x.field, x.band, problem.whitener.T) for x in changes)
    return next((problem.sensors.names[row] for row in rows if row is not None), None)


def _assemble(problem: PowerProblem, changes: list[Change], settings: Settings) -> InverseFit:
    sensors, notes = problem.sensors, problem.notes
    sources = _with_spectra(problem, [_source(problem, change) for change in changes], changes)
    fields = [problem.lead.topographies(source.vertices, source.pattern) for source in sources]
    if not sources:
        notes.warn(
            "No source: no change of power stands out from how the power varies by itself. This "
            "does not show that there is none. More trials, or a narrower band, may reveal one."
        )
    inst = problem.states[0].inst
    info = mne.pick_info(inst.info, find_rows(sensors.names, inst.ch_names), verbose="error")
    blank = mne.EvokedArray(np.zeros((len(sensors.names), len(problem.bands))), info, verbose=False)
    blank.comment = ", ".join(band_name(*band) for band in problem.bands)
    against = "the reference" if problem.has_reference else "the 1/f background"
    counts = " and ".join(str(state.n_units) for state in problem.contrast.states)
    description = f"{against}; {counts} trials or stretches" if problem.tests else against
    count = float(problem.contrast.counts.sum())
    return InverseFit(
        sources=sources,
        explained_variance=sum(source.explained_variance for source in sources),
        converged=True,
        noise=NoiseModel(problem.whitener, "reference", description, None, count, None),
        notes=tuple(notes),
        settings=settings,
        evokeds=(blank,),
        fitted=Fitted.POWER,
        window=(0.0, float(blank.times[-1])),
        sensors=sensors,
        grid=problem.grid,
        topographies=sensors.project(np.hstack([blank.data[:, :0], *fields])),
        is_fixed=problem.lead.n_axes == 1,
        evidence=None,
        cost=None,
        warnings=tuple(notes.warnings),
        lead=problem.lead,
        change_map=problem.contrast.change_map(problem.family),
    )


def _source(problem: PowerProblem, change: Change) -> Source:
    term = change.posterior.terms[change.number]
    factor = term.factor.T * problem.units[term.index]
    active = Active.of(problem.dipoles, term.index, factor, problem.lead)
    moment = active.pattern[0, :, 0]
    size = np.copysign(np.linalg.norm(moment), moment @ problem.grid.outward(active.locations)[0])
    powers = change.powers * size**2
    difference = powers[0] - powers[1]
    total = np.einsum("sbii->", problem.contrast.recorded)
    return Source(
        kind="dipole",
        name=None,
        position=problem.grid.positions[term.index],
        orientation=moment / size,
        time_course=np.sign(difference) * np.sqrt(np.abs(difference)),
        peak=float(np.sqrt(abs(difference[change.band]))),
        latency=np.nan,
        rms=float(np.sqrt(abs(difference[change.band]))),
        vertices=active.locations,
        weights=np.ones(1),
        area=None,
        log_bayes_factor=float(change.log_bayes_factor),
        explained_variance=float(change.powers.sum() * (change.field @ change.field) / total),
        pattern=active.pattern,
        kernel=change.filters[[change.band]] @ problem.whitener,
        readout=np.array([size]),
        grid=problem.grid,
        uncertainty=partial(_error_bars, problem.dipoles, problem.grid, problem.lead, change),
        answers=None if change.p_value is None else Answers(change.p_value, None, None),
        rhythm=Rhythm(problem.bands, change.band, powers),
    )


@one_thread()
def _error_bars(dipoles: Candidates, grid: Grid, lead: LeadField, change: Change) -> ErrorBars:
    places = stand_ins(change.posterior, change.number)
    options = [(dipoles, each.indices, probability) for each, probability in places]
    return ErrorBars(np.full(len(change.filters), np.nan), *place_probability(options, grid, lead))


def _with_spectra(
    problem: PowerProblem, sources: list[Source], changes: list[Change]
) -> list[Source]:
    """Read the recordings once more, for each source's spectra and its map over time."""
    data, reference = problem.states
    if not (sources and isinstance(data, Recorded) and isinstance(reference, Recorded)):
        return sources
    filters, length = np.array([s.readout @ s.kernel for s in sources]), problem.length
    sfreq, names = data.inst.info["sfreq"], problem.sensors.names
    top = min(max(SPECTRUM_TOP, 1.5 * problem.bands.max()), data.inst.info["lowpass"])
    short = length if data.stretches else max(length // 2, min(length, round(sfreq / 2)))
    frequencies, coarse = (np.arange(2, int(top * n / sfreq) + 1) for n in (length, short))

    def density(courses: np.ndarray, n: int, count: int | None = None) -> np.ndarray:
        """Return that of each piece, shape (n_pieces, n_units, n_sources, n_frequencies)."""
        bins = frequencies if n == length else coarse
        return np.abs(piece_coefficients(courses, n, count)[..., bins]) ** 2 * n / sfreq

    whole = np.array([filters @ unit for unit in data.units(names, whole=True)])
    others = np.array([filters @ unit for unit in reference.units(names)])
    windows = whole if data.stretches else whole[:, :, data.window]
    spectra = np.array([density(each, length).mean(axis=(0, 1)) for each in (windows, others)])
    if data.stretches:
        times = np.array([np.mean([span.start, span.stop]) for span in data.stretches]) / sfreq
        maps = density(whole, length).mean(axis=0)
    else:
        count = min(MAP_TIMES, len(data.inst.times) - short + 1)
        times = np.linspace(data.inst.times[short // 2], data.inst.times[short // 2 - short], count)
        batches = np.array_split(whole, len(whole) // _TRIALS_A_BATCH + 1)
        maps = np.sum([density(each, short, count).sum(axis=1) for each in batches], 0) / len(whole)
    usual = density(others, short).mean(axis=(0, 1))
    described = []
    for number, (source, change) in enumerate(zip(sources, changes, strict=True)):
        assert source.rhythm is not None
        own, level = spectra[:, number], usual[number]
        if not problem.has_reference:  # a power law through the background within the band
            logs, centre = np.log(frequencies), problem.bands[change.band].mean() * length / sfreq
            slope = np.polyfit(logs, np.log(own[0]), 1)[0]
            inside = np.round(problem.bands[change.band] * length / sfreq).astype(int)
            height = source.rhythm.powers[1, change.band] * length / sfreq / (np.ptp(inside) + 1)
            own[1] = height * (frequencies / centre) ** slope
            level = np.interp(coarse * length / short, frequencies, own[1])
        rhythm = replace(
            source.rhythm,
            frequencies=frequencies * sfreq / length,
            spectra=own,
            map_times=times,
            map_frequencies=coarse * sfreq / short,
            map=(maps[:, number] / level).T,
        )
        described.append(replace(source, rhythm=rhythm))
    return described
