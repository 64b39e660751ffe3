"""Find the channels that are broken although nobody marked them bad."""

from itertools import islice

import mne
import numpy as np

from ...core.blas import median
from ...core.checks import check_unmasked
from ..inputs.channels import INTRACRANIAL_TYPES, Sensors, find_rows, listing
from ..inputs.moments import check_finite
from ..inputs.reading import each_epoch, each_piece, good_spans
from ..noise.covariance import diagonal, restricted
from ..notes import Notes
from ..space.leadfield import LeadField

# Amplitudes are standard deviations over time, relative to the median of the channel's type.
#: Below this a channel is dead.
DEAD = 1e-6
#: Below this it is dead too, unless it follows its neighbours, as on the zero line of a field,
FAINT = 0.02
#: or has this share of the noise of a typical channel, which is all that the zero line shows.
LIVE_NOISE = 1 / 3
#: Data that vary by less than this share of their level are constant: single precision's rounding.
CONSTANT = 1e-6
#: A channel is broken if this much of it is shared with no neighbour. A source, however focal,
#: reaches several sensors.
UNSHARED = 4.0
#: It is also broken if it is this many times its third loudest neighbour, which no field is.
STEEP = 15.0
#: A channel with this much noise in the covariance adds nothing, and upsets the estimate of rank.
NOISY = 20.0
#: The nearest sensors of the same type that count as neighbours.
NEIGHBOURS = 8
#: A flat electrode is the reference if zero is no further from the potential that the other
#: electrodes predict there than this many times the usual error of such a prediction.
REFERENCE_MISFIT = 2.0
#: The share of sensor noise in the potentials that this prediction assumes.
SENSOR_NOISE = 0.02
#: Epochs and Raw are screened on about this many samples from their start.
SCREENED_SAMPLES = 2048


def peek(inst: mne.Evoked | mne.BaseEpochs | mne.io.BaseRaw, sensors: Sensors) -> np.ndarray:
    """Return an Evoked's data, or the start of longer data, less each channel's mean."""
    rows = find_rows(sensors.names, inst.ch_names)
    if isinstance(inst, mne.Evoked):
        pieces = [inst.data[rows]]
        check_unmasked("evoked.data", pieces[0])
    elif isinstance(inst, mne.BaseEpochs):
        pieces = list(islice(each_epoch(inst, rows), SCREENED_SAMPLES // len(inst.times) + 1))
    else:
        span = max(good_spans(inst, slice(0, inst.n_times)), key=len, default=range(0))
        pieces = list(each_piece(inst, rows, span[:SCREENED_SAMPLES]))
    for piece in pieces:
        check_finite(piece, sensors.names)
    return np.hstack([_centred(piece) for piece in pieces]) if pieces else np.zeros((len(rows), 1))


def _centred(piece: np.ndarray) -> np.ndarray:
    """Subtract each channel's mean, unless the means are all there is."""
    means = piece.mean(axis=1, keepdims=True)
    centred = piece - means
    return means if np.all(amplitudes(centred) <= CONSTANT * np.abs(means[:, 0])) else centred


def amplitudes(data: np.ndarray) -> np.ndarray:
    """Give the root mean square of each row."""
    return np.sqrt(np.einsum("ct,ct->c", data, data) / data.shape[1])


def typical(sizes: np.ndarray) -> float:
    """Give the median of the sizes that are not zero or rounding error, or else 0."""
    alive = sizes[sizes > 1e-12 * sizes.max(initial=0)]
    return float(median(alive)) if alive.size else 0.0


def broken_channels(
    datas: list[np.ndarray],
    covariance: np.ndarray | None,
    sensors: Sensors,
    positions: np.ndarray,
    lead: LeadField,
    notes: Notes,
    *,
    is_referenced: bool,
) -> np.ndarray:
    """Say which channels are flat or huge, in any condition or in the covariance.

    ``covariance`` is a matrix or its diagonal, with NaN for the channels that it lacks.
    ``is_referenced`` says that the EEG was given a new reference, which no dead electrode survives
    flat.
    """
    faults = {what: np.zeros(len(positions), bool) for what in ("flat", "huge")}
    is_eeg = sensors.types == "eeg"
    for data in (data for data in datas if data.any()):
        flat, huge = np.zeros((2, len(data)), bool)
        for kind in np.unique(sensors.types):
            inside = sensors.types == kind
            flat[inside], huge[inside] = _outliers(data[inside], positions[inside], kind)
        if np.sum(flat & is_eeg) == 1:
            good = is_eeg & ~huge
            flat[good] &= ~_fits_as_reference(data[good] @ data[good].T, good, lead, is_referenced)
        faults["flat"] |= flat
        faults["huge"] |= huge
    if covariance is not None:
        sizes = np.sqrt(diagonal(covariance))
        flat, huge = np.zeros((2, len(sizes)), bool)
        for kind in np.unique(sensors.types[np.isfinite(sizes)]):
            inside = sensors.types == kind
            usual = typical(sizes[inside])
            flat[inside] = sizes[inside] <= FAINT * usual
            huge[inside] = sizes[inside] > NOISY * usual
        if covariance.ndim == 2 and np.sum(flat & is_eeg) == 1:
            good = is_eeg & ~huge
            flat[good] &= ~_fits_as_reference(
                restricted(covariance, good), good, lead, is_referenced
            )
        faults |= {"flat in noise_cov": flat, "huge in noise_cov": huge}

    broken = np.zeros(len(positions), bool)
    for what, found in faults.items():
        if np.any(found & ~broken):
            names = listing(np.array(sensors.names)[found & ~broken], 20)
            notes.mend(f"Left out channels that are {what}: {names}. Add them to info['bads'].")
        broken |= found
    if broken.all():
        raise ValueError("Every channel is flat in the data or in noise_cov. Check both.")
    return broken


def _outliers(data: np.ndarray, positions: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Find the flat and the huge among channels of one type."""
    sizes = amplitudes(data)
    usual = typical(sizes)
    flat, huge = sizes <= DEAD * usual, np.zeros(len(data), bool)
    # Inside the skull, one contact may be all that a source reaches.
    if np.sum(~flat) <= NEIGHBOURS or kind in INTRACRANIAL_TYPES:
        return flat, huge
    faint = ~flat & (sizes < FAINT * usual)
    if faint.any():
        own = np.zeros(len(data))
        for index in np.flatnonzero(~flat).tolist():
            own[index] = _unshared(data[index], data[_nearest(index, positions, ~flat)])
        flat |= faint & (own > sizes / 2) & (sizes < LIVE_NOISE * np.median(own[~flat & ~faint]))
    if kind == "eeg":  # against the median electrode, so that the reference does not matter
        data = data - median(data[~flat])
        sizes = amplitudes(data)
        usual = typical(sizes[~flat])
    for index in np.flatnonzero(~flat & (sizes > UNSHARED * usual)).tolist():
        near = _nearest(index, positions, ~flat)
        is_steep = sizes[index] > STEEP * max(np.sort(sizes[near])[-3:][0], usual)
        huge[index] = is_steep or _unshared(data[index], data[near]) > UNSHARED * usual
    return flat, huge


def _nearest(index: int, positions: np.ndarray, usable: np.ndarray) -> np.ndarray:
    order = np.argsort(np.linalg.norm(positions - positions[index], axis=1), kind="stable")
    return order[usable[order] & (order != index)][:NEIGHBOURS]


def _unshared(course: np.ndarray, others: np.ndarray) -> float:
    """Give the amplitude of what no mixture of the other time courses explains."""
    left = course - np.linalg.lstsq(others.T, course, rcond=None)[0] @ others
    return float(np.sqrt(np.mean(left**2)))


def _fits_as_reference(
    moment: np.ndarray, electrodes: np.ndarray, lead: LeadField, is_referenced: bool
) -> np.ndarray:
    """Tell for each electrode whether the others predict it, given the data's second moment."""
    if moment.sum() < 1e-6 * np.trace(moment):
        return np.zeros(len(moment), bool)  # the reference is their average, not one of them
    if is_referenced:
        return np.ones(len(moment), bool)
    fields = lead.background[electrodes] - lead.background[electrodes].mean(axis=0)
    fields /= np.maximum(np.linalg.norm(fields, axis=0), 1e-300)
    prior = fields @ fields.T * len(fields) / fields.shape[1]
    precision = np.linalg.inv(prior + SENSOR_NOISE * np.eye(len(prior)) + 1e4)  # any common term
    misfit = np.sum(precision @ moment * precision, axis=1) / np.diag(precision)
    return misfit <= REFERENCE_MISFIT**2 * np.median(misfit)
