"""Check the inputs of ``fit_power``, and pose the contrast of its two states."""

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np
from mne.time_frequency import CrossSpectralDensity

from ...core.noise.rank import NULL_CEILING, descending_eigh, numerical_rank
from ...core.noise.whitening import type_scale
from ...core.rhythms.contrast import Contrast
from ...core.rhythms.spectra import GUARD_BINS, Spectra, as_background, flank_bins
from ...core.rhythms.trial_variation import PowerTests
from ...core.sources.families import Family
from ..checks.screening import peek
from ..checks.wiring import check_wiring
from ..engines.scaled_gains import Families
from ..inputs.channels import Sensors, match_channels
from ..inputs.states import Recorded, Span, StateInput, Summarised, read_bands
from ..noise.recorded import sampling_of
from ..notes import Notes
from ..prepare import usable_channels
from ..space.components.candidates import Candidates
from ..space.components.context import Context
from ..space.grid import Grid
from ..space.leadfield import LeadField, Loose

Bands = float | Sequence[float] | Sequence[Sequence[float]]
States = tuple[Recorded | Summarised, Recorded | Summarised]

#: A piece is long enough for this many frequencies in the narrowest band, if the windows are. It
#: lasts at least the first of these times, in seconds, and at most the second.
BINS_A_BAND, PIECE = 4, (1.0, 4.0)
#: Sources change the power in a few directions. If the median direction changes by over this
#: factor, the states' scales differ. Closing the eyes gives up to 1.3, and a sum of two gives 2.
OTHER_SCALE = 1.7


@dataclass(frozen=True, eq=False)
class PowerProblem:
    """Two states of one person, ready for the search.

    Recordings are cut into pieces of ``length`` samples. ``whitener`` leads from the channels to
    the coordinates of ``contrast`` and ``family``, whose factors ``units`` turn into A·m. Without
    ``has_reference`` the reference is the 1/f background of the data.
    """

    sensors: Sensors
    grid: Grid
    lead: LeadField
    bands: np.ndarray
    states: States
    length: int
    whitener: np.ndarray
    contrast: Contrast
    dipoles: Candidates
    family: Family
    units: np.ndarray
    tests: PowerTests | None
    has_reference: bool
    notes: Notes


def pose_power(
    data: StateInput,
    forward: mne.Forward,
    reference: StateInput | None = None,
    *,
    band: Bands = (8, 13),
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Span | None = None,
    loose: Loose = "auto",
    exclude: Sequence[str] = (),
) -> PowerProblem:
    """Unpack the arguments of :func:`~mne_sbl.fit_power`, without the channels to ``exclude``."""
    bands, notes = read_bands(band), Notes()
    has_reference = reference is not None or baseline is not None
    states = _read_states(data, forward, reference, bands, (tmin, tmax), baseline)
    insts, grid = [state.inst for state in states], Grid.from_forward(forward)
    sensors = match_channels([inst.info for inst in insts], forward, None, exclude, notes)
    sensors, lead, _ = usable_channels(insts, sensors, forward, None, grid, loose, notes)
    types = np.unique(sensors.types, return_inverse=True)[1]
    start = peek(insts[0], sensors)
    scale = type_scale(np.mean(start**2, axis=1), types)

    length, spectra = _spectra(states, bands, sensors.names, scale, has_reference)
    # Each sensor type gets the same power in the bands, and empty directions are left out.
    rows = sensors.project(np.diag(scale))
    pooled = sum(each.covariances().sum(axis=0) for each in spectra)
    rows /= type_scale(np.sum(rows @ pooled * rows, axis=1), types)[:, None]
    powers, axes = descending_eigh(rows @ pooled @ rows.T)
    if not (rank := numerical_rank(powers)):
        raise ValueError("The data have no power in this band. Check them, and their filter.")
    rows = axes[:, :rank].T @ rows
    mixed = [each.mixed(rows) for each in spectra]
    _check_states(mixed, notes)
    if has_reference:
        _check_scales(mixed, notes)
    contrast = Contrast.of(*mixed, background=rows / scale @ lead.background)
    whitener = contrast.focus @ (rows / scale)

    dipoles = Context(grid, lead, whitener, 1.0).dipoles()
    built, tests = Families.build([], dipoles, lead, grid, whitener, 0.0), None
    first, second = states
    if isinstance(first, Recorded) and isinstance(second, Recorded):
        check_wiring(sensors.project(start)[None], sampling_of(insts[0].info), sensors, lead, notes)
        given = sum(len(each.stretches or each.inst.events) for each in (first, second))
        if spectra[0].n_units + spectra[1].n_units < given:
            notes.tell("Left out trials that were rejected, or that overlap the one before.")
        is_paired = first.is_paired_with(second) and spectra[0].n_units == spectra[1].n_units
        tests = PowerTests(contrast, built.families[0], is_paired)
    else:
        notes.tell("With no trials there are no p-values, and only clear changes are reported.")
    return PowerProblem(
        *(sensors, grid, lead, bands, states, length, whitener, contrast),
        *(dipoles, built.families[0], built.units[0], tests, has_reference, notes),
    )


def _read_states(
    data: StateInput,
    forward: mne.Forward,
    reference: StateInput | None,
    bands: np.ndarray,
    window: Span,
    baseline: Span | None,
) -> States:
    other = data if reference is None else reference
    for name, value in (("data", data), ("reference", other)):
        if not isinstance(value, StateInput):
            raise TypeError(
                f"{name} must be Epochs, Raw, a Covariance or a CrossSpectralDensity, not "
                f"{type(value).__name__}. The order is fit_power(data, forward, reference)."
            )
    if not isinstance(forward, mne.Forward):
        raise TypeError("forward must be an mne.Forward: fit_power(data, forward, reference).")
    if baseline is not None and np.array(baseline).shape != (2,):
        raise ValueError(f"baseline must be None or (start, stop), not {baseline!r}.")
    kinds = (mne.BaseEpochs | mne.io.BaseRaw, mne.Covariance, CrossSpectralDensity)
    if not any(isinstance(data, kind) and isinstance(other, kind) for kind in kinds):
        raise TypeError(
            "data and reference must be alike, or their power would differ by how it was "
            "measured. Pass two recordings (Epochs or Raw), two Covariances of data that were "
            "filtered to the band, or two CrossSpectralDensity objects."
        )
    if not isinstance(data, kinds[0]):
        if reference is None or baseline is not None or window != (None, None):
            raise ValueError(
                f"A {type(data).__name__} needs a reference, and has no times for tmin, tmax or "
                "baseline. Pass the Epochs or the Raw instead."
            )
        return Summarised.of(data, bands, forward), Summarised.of(other, bands, forward)

    if data.info["sfreq"] != other.info["sfreq"]:
        raise ValueError("data and reference have different sampling rates. Resample them alike.")
    if baseline is not None and other is data and window[0] is None:
        window = (baseline[1], window[1])
    is_alike = reference is None or all(isinstance(x, mne.BaseEpochs) for x in (data, other))
    span = baseline if baseline is not None else window if is_alike else (None, None)
    first = Recorded.of(data, window, "(tmin, tmax)")
    second = Recorded.of(other, span, "The reference's window")
    one, two = first.window, second.window
    shared = min(one.stop, two.stop) - max(one.start, two.start)
    if other is data and (reference is not None or baseline is not None) and shared > 1:
        raise ValueError(
            "The data and the reference share samples. Choose windows apart, such as tmin=0.5, "
            "tmax=1.5, baseline=(-1, 0)."
        )
    return first, second


def _spectra(
    states: States,
    bands: np.ndarray,
    names: Sequence[str],
    scale: np.ndarray,
    has_reference: bool,
) -> tuple[int, list[Spectra]]:
    """Return the length of a piece, and the spectra of both states."""
    first, second = states
    if not (isinstance(first, Recorded) and isinstance(second, Recorded)):
        return 0, [each.spectra(names, scale) for each in states if isinstance(each, Summarised)]
    sfreq = first.inst.info["sfreq"]
    seconds = np.clip(BINS_A_BAND / max(np.ptp(bands, axis=1).min(), 1e-9), *PIECE)
    length = min(round(seconds * sfreq), first.length, second.length)
    edges = np.round(bands * length / sfreq).astype(int)
    if edges.min() < GUARD_BINS:
        raise ValueError(
            f"A window of {length / sfreq:.3g} s holds under {GUARD_BINS} cycles of "
            f"{bands.min():g} Hz. Use longer windows, or a higher band."
        )
    bins = [np.arange(low, high + 1) for low, high in edges]
    beside = bins if has_reference else [flank_bins(each) for each in bins]
    _check_pass_band([first, second], np.concatenate(beside) * sfreq / length, has_reference)
    data = first.spectra(names, scale, length, bins)
    reference = second.spectra(names, scale, length, beside)
    return length, [data, reference if has_reference else as_background(reference, bins)]


def _check_states(spectra: list[Spectra], notes: Notes) -> None:
    """Catch power that is missing from one state, in a stretch of time or in some directions."""
    for name, state in zip(("data", "reference"), spectra, strict=True):
        sizes, covariance = np.sqrt(state.sizes[0]), state.covariances()[0]
        if sizes.min() <= NULL_CEILING * np.median(sizes):
            raise ValueError(f"Part of the {name} is flat. Annotate it as bad, or drop the trials.")
        rank = numerical_rank(np.linalg.eigvalsh(covariance)[::-1])
        if rank < len(covariance) <= state.dof[0] / 2:
            notes.warn(
                f"The states have rank {len(covariance)} but the {name} only {rank}, so sources "
                "may be false. Interpolate the same channels and apply the same ICA in both."
            )


def _check_scales(spectra: list[Spectra], notes: Notes) -> None:
    """Catch a factor between the states. Recordings may truly have one, so they only warn."""
    first, second = (np.einsum("bii->bi", each.covariances()) + 1e-30 for each in spectra)
    ratio = np.exp(max(np.median(np.log(first / second), axis=1), key=abs))
    if 1 / OTHER_SCALE < ratio < OTHER_SCALE:
        return
    finding = f"The data have {ratio:.2g} times the reference's power in most directions"
    if np.isinf(spectra[0].dof).any():
        raise ValueError(
            f"{finding}, which a few sources cannot cause. Compute both alike: not one by "
            "csd.sum() and the other by csd.mean(), nor one from averages. Or pass the Epochs."
        )
    notes.warn(f"{finding}, so sources may be false. Check their units, and look for muscle.")


def _check_pass_band(states: list[Recorded], used: np.ndarray, has_reference: bool) -> None:
    """Refuse frequencies whose power a filter would decide."""
    sfreq = states[0].inst.info["sfreq"]
    (low, high), other = ((s.inst.info["highpass"], s.inst.info["lowpass"]) for s in states)
    span = f"{max(used.min(), 0):.3g} to {used.max():.3g} Hz"
    if used.max() >= sfreq / 2:
        raise ValueError(f"This needs {span}, but the data end at {sfreq / 2:g}. Lower the band.")
    is_inside = used.min() >= max(low, other[0], 1e-9) and used.max() <= min(high, other[1])
    if not is_inside and not has_reference:
        raise ValueError(
            f"The 1/f background is measured beside the band, from {span}, but the data hold "
            f"{low:g} to {high:g}. Pass unfiltered data, a narrower band, or a reference."
        )
    if used.min() > high or used.max() < low or (not is_inside and (low, high) != other):
        raise ValueError(
            f"The band is {span}, but the data were filtered to {low:g}-{high:g} Hz and the "
            f"reference to {other[0]:g}-{other[1]:g}. Pass them unfiltered."
        )
