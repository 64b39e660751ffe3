"""Pass other data through the linear filter of a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import mne
import numpy as np
from mne.utils import logger

from ...core.checks import check_unmasked
from ..inputs.channels import check_compensation, check_potentials, find_rows, listing
from ..inputs.fitted import Data
from ..inputs.reading import SAMPLES_A_READ, each_epoch, each_piece, surviving
from ..limits import MAX_RESULT
from ..space.grid import Estimate
from .dipoles import diffuse_source, is_focal
from .record import FitRecord

#: A projector counts as one of the fit's if no more than this share of its norm is new. MNE
#: merges projectors that differ by less.
SAME_PROJECTOR = 0.02
#: Metres. If the MEG sensors have moved further against the head, the fit's fields are off.
SAME_POSITION = 0.005
#: A long estimate is built from pieces of about this many values: 32 MB.
_VALUES_A_PIECE = 2**22

Filtered: TypeAlias = Estimate | np.ndarray
Applied: TypeAlias = Filtered | list[Filtered] | Iterator[Filtered]


def apply_fit(
    fit: FitRecord,
    inst: Data | Sequence[mne.Evoked],
    *,
    pick_ori: str | None = None,
    active_only: bool = False,
    compact: bool = False,
    diffuse: bool = True,
    return_generator: bool = False,
    start: int | None = None,
    stop: int | None = None,
    buffer_size: int = SAMPLES_A_READ,
    filters: np.ndarray | None = None,
) -> Applied:
    """Do the work of :meth:`InverseFit.apply`. ``filters`` replace those of the sources."""
    fit.grid.check_pick_ori(pick_ori)
    if compact and (pick_ori is not None or active_only):
        raise ValueError(
            "compact=True gives each source's signed moment: leave out pick_ori and active_only."
        )
    insts = list(inst) if isinstance(inst, Sequence) else [inst]
    rows = [_match(fit, each) for each in insts]
    if not isinstance(inst, mne.io.BaseRaw) and (start is not None or stop is not None):
        raise ValueError("start and stop are samples of one Raw. Crop other data instead.")
    if not diffuse:  # only the sources make the filter
        fit = replace(fit, sources=list(filter(is_focal, fit.sources)))
    n_active = min(sum(len(source.vertices) for source in fit.sources), len(fit.grid))
    n_axes = 3 if pick_ori == "vector" else 1
    readout = np.array([source.readout @ source.kernel for source in fit.sources])
    readout = readout.reshape(-1, len(fit.sensors.names)) if filters is None else filters

    def filtered(data: np.ndarray, tmin: float, sfreq: float) -> Filtered:
        if compact:
            return readout @ data
        if np.iscomplexobj(data):
            raise ValueError("The data are complex. Pass compact=True for complex time courses.")
        return fit.estimate(data, tmin, sfreq, pick_ori, active_only)

    def check_size(n_samples: int) -> None:
        n_rows = len(readout) if compact else n_active if active_only else len(fit.grid)
        size = 8 * n_samples * n_rows * n_axes
        if size > MAX_RESULT:
            sparse = "active_only=True" + (" with diffuse=False" if diffuse_source(fit) else "")
            raise ValueError(
                f"The result would take {size / 2**30:.0f} GB, and the limit is "
                f"{MAX_RESULT / 2**30:.0f}. Pass compact=True, {sparse} or "
                "return_generator=True."
            )

    if isinstance(inst, mne.io.BaseRaw):
        span, sfreq = _span(inst, start, stop, buffer_size), inst.info["sfreq"]
        if not (compact or return_generator):
            buffer_size = min(buffer_size, max(_VALUES_A_PIECE // max(n_active * n_axes, 1), 256))
        pieces = each_piece(inst, rows[0], span, buffer_size)
        if return_generator:
            firsts = span[::buffer_size]
            return (filtered(x, at / sfreq, sfreq) for x, at in zip(pieces, firsts, strict=True))
        check_size(len(span))
        return _joined((filtered(x, span.start / sfreq, sfreq) for x in pieces), len(span))
    if isinstance(inst, mne.BaseEpochs):
        tmin, sfreq = inst.times[0], inst.info["sfreq"]
        trials = (filtered(trial, tmin, sfreq) for trial in _each_event(inst, rows[0]))
        if return_generator:
            return trials
        check_size(len(inst.events) * len(inst.times))
        kept = list(trials)
        return np.reshape(kept, (len(kept), len(readout), len(inst.times))) if compact else kept
    if not all(isinstance(each, mne.Evoked) for each in insts):
        raise TypeError("A list must hold Evokeds. Apply the fit to Epochs or Raw one by one.")
    results = (
        filtered(each.data[picks], each.times[0], each.info["sfreq"])
        for each, picks in zip(insts, rows, strict=True)
    )
    if return_generator:
        return results
    return next(results) if isinstance(inst, mne.Evoked) else list(results)


def _each_event(epochs: mne.BaseEpochs, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield an epoch for each event, NaN if it is rejected, so that results match their labels."""
    is_kept, trials = surviving(epochs), each_epoch(epochs, rows)
    if not is_kept.all():
        logger.warning(
            f"{np.sum(~is_kept)} of the {len(is_kept)} epochs are rejected but still in "
            "epochs.events, so their results are NaN. Call epochs.drop_bad() first to leave them "
            "out of both."
        )
    for keep in is_kept:
        yield next(trials) if keep else np.full((len(rows), len(epochs.times)), np.nan)


def _span(raw: mne.io.BaseRaw, start: int | None, stop: int | None, buffer_size: int) -> range:
    first, last = 0 if start is None else start, raw.n_times if stop is None else stop
    if not all(isinstance(value, int | np.integer) for value in (first, last, buffer_size)):
        raise TypeError(
            "start, stop and buffer_size count samples. Convert seconds with raw.time_as_index."
        )
    if not (0 <= first < last <= raw.n_times and buffer_size > 0):
        raise ValueError(
            f"Need 0 ≤ start < stop ≤ {raw.n_times} and buffer_size > 0, not {first}, {last} and "
            f"{buffer_size}."
        )
    return range(first, last)


def _joined(pieces: Iterator[Filtered], n_times: int) -> Filtered:
    """Join consecutive arrays or estimates in time, holding no second copy."""
    whole, at = None, 0
    for piece in pieces:
        data = piece if isinstance(piece, np.ndarray) else piece.data
        if whole is None:
            whole = np.zeros((*data.shape[:-1], n_times), data.dtype)
        used = data.reshape(len(data), np.prod(data.shape[1:])).any(axis=1)
        rows = slice(None) if used.all() else used
        whole[rows, ..., at : at + data.shape[-1]] = data[rows]  # zeros then take no memory
        at += data.shape[-1]
    if isinstance(piece, np.ndarray):
        return whole
    return type(piece)(whole, piece.vertices, piece.tmin, piece.tstep, piece.subject)


def _match(fit: FitRecord, inst: Data) -> np.ndarray:
    """Return the rows of the fit's channels, or refuse data that the filter does not suit."""
    if not isinstance(inst, mne.Evoked | mne.BaseEpochs | mne.io.BaseRaw):
        raise TypeError(
            f"apply takes an Evoked, Epochs, Raw or a list of Evokeds, not {type(inst).__name__}."
        )
    if getattr(inst, "kind", None) == "standard_error":
        raise ValueError("This Evoked is a standard error, which has no sources. Pass the average.")
    info, sensors, names = inst.info, fit.sensors, np.array(fit.sensors.names)
    check_potentials(info)
    if isinstance(inst, mne.Evoked):
        check_unmasked("evoked.data", inst.data)
    rows = find_rows(sensors.names, info["ch_names"])
    if rows.min() < 0:
        raise ValueError(
            f"The data lack {listing(names[rows < 0])}, which the fit uses. Fit again with these "
            "channels in info['bads']."
        )
    bad = np.isin(np.array(info["ch_names"])[rows], info["bads"])
    if bad.any():
        raise ValueError(
            f"The data mark {listing(names[bad])} bad, but the fit uses them. Fit again with these "
            "channels in info['bads'], or repair them with interpolate_bads."
        )
    changed = np.array(info.get_channel_types())[rows] != sensors.types
    if changed.any():
        raise ValueError(
            f"The type of {listing(names[changed])} is not what it was in the fit. Restore it with "
            "set_channel_types, or fit again."
        )
    if new := [proj["desc"] for proj in info["projs"] if _is_new(proj, fit)]:
        raise ValueError(
            f"The data have projectors that the fit lacks: {listing(new)}. They change the field "
            "of every source. Add them to the fitted data with add_proj, and fit again."
        )
    if sensors.is_meg.any():
        fitted = fit.evokeds[0].info
        check_compensation(info, fitted.compensation_grade, "the fit")
        _check_position(info, fitted)
    return rows


def _is_new(proj: mne.Projection, fit: FitRecord) -> bool:
    rows = find_rows(fit.sensors.names, proj["data"]["col_names"])
    vectors = np.where(rows >= 0, proj["data"]["data"][:, rows], 0.0).T
    left = np.linalg.norm(fit.sensors.project(vectors), axis=0)
    return bool(np.any(left > SAME_PROJECTOR * np.linalg.norm(vectors, axis=0)))


def _check_position(info: mne.Info, fitted: mne.Info) -> None:
    if info["dev_head_t"] is None or fitted["dev_head_t"] is None:
        return
    places = [fitted["chs"][row]["loc"][:3] for row in mne.pick_types(fitted, meg=True)]
    now, then = (mne.transforms.apply_trans(each["dev_head_t"], places) for each in (info, fitted))
    shift = np.linalg.norm(now - then, axis=1).mean()
    if shift > SAME_POSITION:
        logger.warning(
            f"The MEG sensors are {shift * 1e3:.0f} mm from where they were in the fit, so its "
            "filter mixes the sources. Align the runs with maxwell_filter(destination=...), or fit "
            "each run with its own forward model."
        )
