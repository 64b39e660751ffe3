"""EEG caps, a MEG helmet and an OPM array, placed on the template head."""

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.linalg import null_space

from ..head.template import fiducials, head_to_mri, radius_towards
from .coarse import coarse_layers

#: Hz: a usual rate for averaged responses.
SFREQ = 250.0
#: Metres from the head's origin up to the helmet's; it leaves about 2 cm above the scalp.
HELMET_HEIGHT = 0.06
#: Metres from the scalp to the vapour cell of an OPM.
OPM_STANDOFF = 0.0065
TEN_TWENTY = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"


def make_info(sensors: str) -> mne.Info:
    """Describe the named sensors. EEG gets an average-reference projector."""
    if sensors == "opm":
        return _opm_array()
    if sensors == "meg":
        return _helmet()
    if sensors == "meg+eeg":
        cap = _cap("biosemi64")
        both = _blank(_helmet()).add_channels([_blank(cap)], force_update_info=True)
        return both.set_montage(cap.get_montage()).set_eeg_reference(projection=True).info
    if sensors in ("eeg", "10-20"):
        return _cap("biosemi64", TEN_TWENTY.split() if sensors == "10-20" else None)
    if sensors in mne.channels.get_builtin_montages():
        return _cap(sensors)
    raise ValueError(
        f"Unknown sensors {sensors!r}. Use 'eeg', 'meg', 'meg+eeg', 'opm', '10-20', a name from "
        "mne.channels.get_builtin_montages(), or an Info."
    )


def retimed(info: mne.Info, sfreq: float, lowpass: float | None = None) -> mne.Info:
    """Return the same sensors at another rate and band. The channels are shared, not copied."""
    band = {"sfreq": float(sfreq), "highpass": 0.0, "lowpass": float(lowpass or sfreq / 2)}
    return mne.Info({**info, **band})


def _blank(info: mne.Info) -> mne.EvokedArray:
    return mne.EvokedArray(np.zeros((info["nchan"], 1)), info)


def _in_head(points: np.ndarray) -> np.ndarray:
    return mne.transforms.apply_trans(mne.transforms.invert_transform(head_to_mri()), points)


def _on_scalp(montage_name: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return a montage's names, its places on the scalp and the outward directions there."""
    montage = mne.channels.make_standard_montage(montage_name)
    placed = montage.get_positions()["ch_pos"]
    points = mne.transforms.apply_trans(
        mne.channels.compute_native_head_t(montage), np.array(list(placed.values()))
    )
    scalp = _in_head(coarse_layers()[2][0] / 1e3)
    centre = scalp.mean(axis=0)
    outward = (points - centre) / np.linalg.norm(points - centre, axis=1, keepdims=True)
    radius = radius_towards(scalp - centre, outward)
    return list(placed), centre + radius[:, None] * outward, outward


def _cap(montage_name: str, keep: list[str] | None = None) -> mne.Info:
    names, points, _ = _on_scalp(montage_name)
    electrodes = {name: points[names.index(name)] for name in keep or names}
    lpa, nasion, rpa = _in_head(fiducials())
    montage = mne.channels.make_dig_montage(electrodes, nasion, lpa, rpa, coord_frame="head")
    info = mne.create_info(list(electrodes), SFREQ, "eeg").set_montage(montage)
    return _blank(info).set_eeg_reference(projection=True).info


def _helmet() -> mne.Info:
    if not hasattr(mne.channels, "read_meg_canonical_info"):
        raise RuntimeError(
            f"The MEG helmet needs MNE 1.12 or later, and this is {mne.__version__}. "
            "Upgrade MNE, use sensors='opm', or pass the Info of a recording."
        )
    info = retimed(mne.channels.read_meg_canonical_info("neuromag"), SFREQ)
    info["dev_head_t"] = mne.Transform("meg", "head", np.eye(4))
    info["dev_head_t"]["trans"][2, 3] = HELMET_HEIGHT
    return info


def _opm_array() -> mne.Info:
    _, points, outward = _on_scalp("biosemi128")
    info = mne.create_info([f"OPM {i + 1:03d}" for i in range(len(points))], SFREQ, "mag")
    info["dev_head_t"] = mne.Transform("meg", "head", np.eye(4))
    for channel, point, axis in zip(info["chs"], points, outward, strict=True):
        across = null_space(axis[None])[:, 0]
        cell = point + OPM_STANDOFF * axis
        channel["loc"] = np.concatenate([cell, across, np.cross(axis, across), axis])
        channel["coil_type"] = FIFF.FIFFV_COIL_QUSPIN_ZFOPM_MAG2
        channel["coord_frame"] = FIFF.FIFFV_COORD_DEVICE
    return info
