"""Wrap a lead field from another program as MNE's forward model."""

from itertools import product

import mne
import numpy as np
from mne.io.constants import FIFF
from numpy.typing import ArrayLike

from ..meeg.checks.geometry import MAX_WIDTH
from ..meeg.inputs.channels import MEG_TYPES, fitted_channels

#: Metres. Positions that span less were in metres already, and were scaled down again.
MIN_WIDTH = 0.003
_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_FIELDS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6, "T": 1.0, "pT": 1e-12, "fT": 1e-15}
_MOMENTS = {"Am": 1.0, "Acm": 1e-2, "Amm": 1e-3, "uAm": 1e-6, "nAm": 1e-9, "uAmm": 1e-9}
_GAINS = {f"{a}/{b}": _FIELDS[a] / _MOMENTS[b] for a, b in product(_FIELDS, _MOMENTS)}


def forward_from_gain(
    gain: ArrayLike,
    info: mne.Info,
    positions: ArrayLike,
    *,
    orientations: ArrayLike | None = None,
    gain_unit: str = "V/Am",
    position_unit: str = "m",
    trans: mne.Transform | None = None,
    subject: str | None = None,
) -> mne.Forward:
    """Wrap a lead field from SimNIBS, DUNEuro, OpenMEEG, FieldTrip or a formula as a forward model.

    This is also how sEEG, ECoG and DBS channels are fitted. Electrodes of one type may have any
    common reference, in the gain and in the data.

    Parameters
    ----------
    gain : array, shape (n_channels, n_locations, 3) or (n_channels, 3 * n_locations)
        The field of a unit dipole along x, y and z at each location. With fixed ``orientations``
        the shape is (n_channels, n_locations). The rows are the MEG channels and electrodes of
        ``info`` in its order, bad ones included.
    info : mne.Info
        The recording's channels. It is not changed.
    positions : array, shape (n_locations, 3)
        The locations, in the head coordinates of ``info``.
    orientations : array, shape (n_locations, 3) | None
        The direction of each fixed dipole or, for a free gain, the normals that ``loose`` uses.
    gain_unit : str
        Field over moment, such as ``"V/Am"``, ``"uV/nAm"``, ``"V/Amm"`` or ``"fT/nAm"``. For
        planar gradiometers the field is per metre. MEG and electrodes together must be in SI units.
    position_unit : "m" | "cm" | "mm"
        The unit of ``positions``.
    trans : mne.Transform | None
        Between head and MRI coordinates. By default they are the same.
    subject : str | None
        The FreeSurfer subject of that MRI, for MNI coordinates and atlas names.

    Returns
    -------
    mne.Forward
        In SI units, on a discrete source space. It may be saved and read like any other.

    Examples
    --------
    >>> gain, places = 1e-3 * forward["sol"]["data"], forward["source_rr"]
    >>> wrapped = mne_sbl.forward_from_gain(gain, evoked.info, places, gain_unit="uV/nAm")
    >>> bool(np.allclose(wrapped["sol"]["data"], forward["sol"]["data"]))
    True
    """
    gain_unit = gain_unit.replace("µ", "u")
    if gain_unit not in _GAINS or position_unit not in _LENGTHS:
        raise ValueError(
            f"gain_unit is one of {list(_FIELDS)}, a slash and one of {list(_MOMENTS)}, and "
            f"position_unit one of {list(_LENGTHS)}, not {gain_unit!r} and {position_unit!r}."
        )
    places = _LENGTHS[position_unit] * np.array(positions, dtype=float)
    upward = np.tile([0.0, 0.0, 1.0], (len(places), 1))  # MNE's placeholder for no normals
    normals = upward if orientations is None else np.array(orientations, dtype=float)
    if not (places.shape == normals.shape == upward.shape and np.isfinite([places, normals]).all()):
        raise ValueError("positions and orientations must be finite, with shape (n_locations, 3).")
    if (width := np.ptp(places, axis=0).max()) > MAX_WIDTH or 0 < width < MIN_WIDTH:
        raise ValueError(f"positions span {width:.3g} m, unlike a brain. Check position_unit.")
    names, count = fitted_channels(info), len(places)
    values = _GAINS[gain_unit] * np.asarray(gain, dtype=float)
    is_fixed = orientations is not None and values.shape == (len(names), count)
    if not is_fixed and values.shape not in ((len(names), count, 3), (len(names), 3 * count)):
        raise ValueError(
            f"gain has shape {values.shape}. For the {len(names)} MEG channels and electrodes of "
            f"info and {count} positions it must be {(len(names), count, 3)}, "
            f"{(len(names), 3 * count)} or, with orientations, {(len(names), count)}."
        )
    is_meg = np.isin(info.get_channel_types(names), MEG_TYPES)
    if _GAINS[gain_unit] != 1 and np.any(is_meg != ("T/" in gain_unit)):
        raise ValueError(f"{gain_unit} is not the unit of all these channels. Give an SI gain.")

    order = np.argsort(~is_meg, kind="stable")  # MNE's files hold MEG first
    names, values = [names[row] for row in order], values.reshape(len(names), -1)[order]
    channels = mne.pick_info(info, [info["ch_names"].index(name) for name in names])["chs"]
    for channel in channels[is_meg.sum() :]:
        channel["kind"] = FIFF.FIFFV_EEG_CH  # MNE saves no other kind of electrode in a forward

    # Fill in all that MNE needs to convert, restrict and save a forward.
    to_head = mne.Transform("mri", "head") if trans is None else trans.copy()
    if to_head["from"] == FIFF.FIFFV_COORD_HEAD:
        to_head = mne.transforms.invert_transform(to_head)
    src = mne.setup_volume_source_space(pos={"rr": places, "nn": normals}, verbose="error")
    src[0].update(coord_frame=FIFF.FIFFV_COORD_HEAD, subject_his_id=subject)
    orientation = FIFF.FIFFV_MNE_FIXED_ORI if is_fixed else FIFF.FIFFV_MNE_FREE_ORI
    stub = {"chs": channels, "ch_names": names, "nchan": len(names), "bads": [], "comps": []}
    stub |= {"dev_head_t": info["dev_head_t"], "mri_head_t": to_head}
    stub |= {"mri_file": "none", "mri_id": None, "meas_file": "none", "meas_id": None}
    shape = {"nrow": len(names), "ncol": values.shape[1]}
    return mne.Forward(
        info=mne.Info(stub).copy(),
        sol={"data": values, "row_names": list(names), "col_names": [], **shape},
        sol_grad=None,
        src=src,
        nchan=len(names),
        nsource=len(places),
        coord_frame=FIFF.FIFFV_COORD_HEAD,
        mri_head_t=to_head,
        source_ori=orientation,
        surf_ori=is_fixed,
        source_rr=places,
        source_nn=src[0]["nn"].copy() if is_fixed else np.tile(np.eye(3), (len(places), 1)),
        _orig_source_ori=orientation,
        _orig_sol=values.copy(),
        _orig_sol_grad=None,
    )
