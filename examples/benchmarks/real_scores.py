"""Fit the real benchmark's cases and score the fits.

A ``*_case`` function makes one case, fits it at each level and returns ``{level: outcome}``. The
matching ``*_summary`` turns one level's outcomes into named figures.
"""

from typing import NamedTuple

import numpy as np
import real_cases
import scores
from levels import fit_at
from real_heads import from_mni
from scipy.spatial.distance import cdist
from setups import data_folder

from mne_sbl import fit_inverse

#: MNI millimetres: area 3b of the right hand, by the textbooks. It is good to about 10 mm.
HAND_AREA = (-40, -24, 52)
#: Seconds on each side of the N20's peak.
N20_HALF_WIDTH = 0.003
#: Seconds.
P300_WINDOW = (0.3, 0.5)
SEIZURE_WINDOW = (0, 0.99)


class PlantedOutcome(NamedTuple):
    planted: int
    found: int
    false: int
    error: float  # mm
    held: list[bool]  # for each focal source: its 95% region holds a true one
    reach: list[float]  # and the mm to that region's far end


class HalvesOutcome(NamedTuple):
    predicted: float  # power, as a share of both halves' power
    repeatable: float
    found_again: list[bool]  # for each focal source of either half


def noise_case(seed, levels, people, bands):
    case = real_cases.null_trials(seed, bands, people)
    return {level: bool(fit_at(level, case.epochs, case.forward).sources) for level in levels}


def noise_summary(outcomes):
    return {"false alarms": np.mean(outcomes)}


def planted_case(seed, levels, people):
    case = real_cases.planted_dipoles(seed, people)
    grid = case.forward["source_rr"]
    nearest = cdist(case.positions, grid).argmin(axis=1)

    def score(fit):
        regions = [(source, source.region(0.95)) for source in scores.focal(fit.sources)]
        return PlantedOutcome(
            len(nearest),
            *scores.found_and_false(case, fit.sources),
            scores.emd(case, fit.to_stc(active_only=True)),
            [np.isin(nearest, region).any() for _, region in regions],
            [1e3 * scores.gaps(grid[region], [source]).max() for source, region in regions],
        )

    return {level: score(fit_at(level, case.epochs, case.forward)) for level in levels}


def planted_summary(outcomes):
    planted, found, false, errors, held, reach = zip(*outcomes, strict=True)
    return {
        "found": sum(found) / sum(planted),
        "false sources a fit": np.mean(false),
        "error, mm": np.mean(errors),
        "95% regions that hold a source": _pooled(np.mean, held),
        "their median reach, mm": _pooled(np.median, reach),
    }


def broad_case(seed, levels, people):
    case = real_cases.planted_broad(seed, people)
    fits = {level: fit_at(level, case.epochs, case.forward) for level in levels}
    return {level: scores.emd(case, fit.to_stc(active_only=True)) for level, fit in fits.items()}


def broad_summary(errors):
    return {"error, mm": np.mean(errors), "empty": np.mean(np.equal(errors, scores.EMPTY))}


def halves_case(name, levels):
    """Fit the odd and the even trials, and test each fit on the trials that it has not seen."""
    case = real_cases.cued_trials(name)
    halves = case.epochs[::2], case.epochs[1::2]
    after = case.epochs.times > 0
    data = np.array([_referenced(half.average().data)[:, after] for half in halves])
    total = np.sum(data**2)

    def score(level):
        fits = [fit_at(level, half, case.forward) for half in halves]
        fields = np.array([_field(fit, case)[:, after] for fit in fits])
        first, second = (scores.focal(fit.sources) for fit in fits)
        close = scores.gaps([source.position for source in first], second) < scores.FALSE
        return HalvesOutcome(
            predicted=1 - np.sum((data[::-1] - fields) ** 2) / total,
            repeatable=np.sum(data[::-1] * data) / total,
            found_again=[*close.any(axis=1), *close.any(axis=0)],
        )

    return {level: score(level) for level in levels}


def halves_summary(outcomes):
    predicted, repeatable, found_again = zip(*outcomes, strict=True)
    return {
        "repeatable response predicted": sum(predicted) / sum(repeatable),
        "focal sources": sum(map(len, found_again)),
        "found again in the other half": _pooled(np.mean, found_again),
    }


def p300_explained(level):
    """Return the share of the P300's field that each of four fits explains."""
    case = real_cases.cued_trials("attention")
    epochs, (tmin, tmax) = case.epochs, P300_WINDOW
    inside = (epochs.times >= tmin) & (epochs.times <= tmax)

    def explained(trials, **window):
        data = _referenced(trials.average().data)[:, inside]
        field = _field(fit_at(level, trials, case.forward, **window), case)[:, inside]
        return 1 - np.sum((data - field) ** 2) / np.sum(data**2)

    return {
        "all trials": explained(epochs),
        "its window alone": explained(epochs, tmin=tmin, tmax=tmax),
        "odd trials": explained(epochs[::2]),
        "even trials": explained(epochs[1::2]),
    }


def nerve_fits():
    """Yield (name, what was fitted, mm from the hand area at the N20, number of sources)."""
    for name, evoked, forward in real_cases.averages("nerve"):
        latency = float(evoked.comment.split()[1]) / 1e3
        tmin, tmax = latency - N20_HALF_WIDTH, latency + N20_HALF_WIDTH
        for fitted, window in (("whole epoch", {}), ("peak alone", {"tmin": tmin, "tmax": tmax})):
            fit = fit_inverse(evoked, forward, **window)
            yield name, fitted, _miss(fit, forward, (tmin, tmax), HAND_AREA), len(fit.sources)


def seizure_fits():
    """Yield (name, which second, mm from the resection, number of sources)."""
    for name, evoked, forward in real_cases.averages("seizure"):
        resection = np.loadtxt(data_folder() / "averages" / f"{name}-resection.txt")
        fit = fit_inverse(evoked, forward)
        yield name, evoked.comment, _miss(fit, forward, SEIZURE_WINDOW, resection), len(fit.sources)


def _miss(fit, forward, window, mni_points):
    """Return the mm from the estimate's peak in the window to the nearest of the points."""
    peaks = np.abs(fit.to_stc().crop(*window).data).max(axis=1)
    if not peaks.any():
        return scores.EMPTY
    return float(1e3 * cdist(forward["source_rr"][[peaks.argmax()]], from_mni(mni_points)).min())


def _field(fit, case):
    """Return the EEG that the estimate produces, through the forward and not the fit's own sums."""
    gain = real_cases.gain_of(case.forward, case.epochs.ch_names)
    return _referenced(gain @ fit.to_stc("vector").data.reshape(gain.shape[1], -1))


def _referenced(potentials):
    return potentials - potentials.mean(axis=0)


def _pooled(statistic, lists):
    values = np.concatenate(lists)
    return statistic(values) if len(values) else np.nan
