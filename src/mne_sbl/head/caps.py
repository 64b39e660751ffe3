"""Where electrodes sit on the template, going by their names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import mne
import numpy as np
from mne.transforms import apply_trans

from ..meeg.inputs.channels import listing
from .registration import fit_sphere, onto_scalp, register
from .template import fiducials

#: Caps whose electrodes are numbered, by MNE's names, and smallest first within each make.
NUMBERED_CAPS = (
    *("GSN-HydroCel-32", "GSN-HydroCel-65_1.0", "GSN-HydroCel-129", "GSN-HydroCel-257"),
    *("biosemi32", "biosemi64", "biosemi128", "biosemi160", "biosemi256"),
)
#: Numbers mean other places on other caps, so a cap is recognised only from this share of it.
WHOLE_CAP = 0.8
#: The fewest electrodes that can be fitted to a scalp.
MIN_ELECTRODES = 6
#: Points whose distances from a centre vary by less than this share are an ideal layout.
SPHERICAL = 0.01
#: How much an axis may need its own scale: heads differ by 5%, and a sphere from a head by 20%.
HEAD_STRETCH, SPHERE_STRETCH = 0.05, 0.2
#: The directions of five electrodes in an ideal layout, as BESA and EEGLAB draw it.
_POLES = {"cz": (0, 0, 1), "fpz": (0, 1, 0), "oz": (0, -1, 0), "t7": (-1, 0, 0), "t8": (1, 0, 0)}
_REFERENCE = r"(ref\d?|le|avg?|ar|car|a1a2|m1m2|cms)"


def plain_names(names: Sequence[str]) -> list[str]:
    """Drop case, ``EEG``, dots, and a reference that is generic or that the channels share."""
    plain = [re.sub(r"^eeg[\s_:-]*(?=[a-z])|[\s.]", "", name.casefold()) for name in names]
    plain = [re.sub(rf"[-_:]{_REFERENCE}$", "", name) for name in plain]
    # A lone A2-A1 is no electrode, and the left and the right ear are two references.
    references = Counter(name[name.index("-") :] for name in plain if "-" in name)
    for reference, count in references.most_common(1):
        if count > len(plain) / 2 and count >= WHOLE_CAP * references.total():
            plain = [name.removesuffix(reference) for name in plain]
    return plain


def set_positions(info: mne.Info, montage: mne.channels.DigMontage) -> mne.Info:
    """Set, in place, a montage whose names may be spelled otherwise than the recording's."""
    ours = dict(zip(plain_names(info["ch_names"]), info["ch_names"], strict=True))
    pairs = zip(montage.ch_names, plain_names(montage.ch_names), strict=True)
    if not (shared := {name: ours[plain] for name, plain in pairs if plain in ours}):
        raise ValueError(f"The montage's {listing(montage.ch_names)} are not in the recording.")
    (montage := montage.copy()).rename_channels(shared)
    return info.set_montage(montage, on_missing="ignore", verbose="error")


def standard_places(names: Sequence[str], cap: str | None = None) -> tuple[np.ndarray, str]:
    """Return each electrode's place in MNI metres, NaN if it is unknown, and the cap's name."""
    plain = plain_names(names)
    if cap is None:
        cap, known = ten_five(), len(set(plain) & _labels(ten_five()).keys())
        numbered = {name for name in plain if re.fullmatch(r"[a-h]\d+", name)}
        for each in NUMBERED_CAPS:
            count = len(set(plain) & _labels(each).keys())
            is_whole = count >= WHOLE_CAP * len(_montage(each).ch_names)
            if count > known and is_whole and numbered <= _labels(each).keys():
                cap, known = each, count
        if known < len(numbered) / 2:  # part of a numbered cap, whose C3 or F4 is not the 10-20 one
            return np.full((len(names), 3), np.nan), cap
    elif cap in ("standard_1005", "standard_1020"):  # the names in most scripts
        cap = ten_five()
    elif cap not in (caps := mne.channels.get_builtin_montages()):
        raise ValueError(
            f"There is no montage {cap!r}. Read a file with mne.channels.read_custom_montage, or "
            f"choose among {listing(caps, 50)}."
        )
    rows = np.array([_labels(cap).get(name, -1) for name in plain], dtype=int)
    return np.where(rows[:, None] >= 0, _on_template(cap)[rows], np.nan), cap


def ten_five() -> str:
    """Name MNE's montage of the 10-05 system in MNI coordinates, which MNE 1.13 renamed."""
    is_new = "colin27_1005" in mne.channels.get_builtin_montages()
    return "colin27_1005" if is_new else "standard_1005"


def is_spherical(points: np.ndarray) -> bool:
    """Tell an ideal layout from a measured head."""
    if len(points) < MIN_ELECTRODES:
        return False
    radii = fit_sphere(points)[1]
    return bool(radii.std() < SPHERICAL * radii.mean())


def poles(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the top, front, back and sides of the points' sphere, and the same on the template."""
    centre, radii = fit_sphere(points)
    targets = standard_places(list(_POLES), ten_five())[0]
    return centre + radii.mean() * np.array(list(_POLES.values())), targets


@cache
def _montage(cap: str) -> mne.channels.DigMontage:
    return mne.channels.make_standard_montage(cap)


@cache
def _labels(cap: str) -> dict[str, int]:
    """Give the row of each name that an electrode of this cap goes by."""
    rows = {name: row for row, name in enumerate(plain_names(_montage(cap).ch_names))}
    if cap in ("biosemi32", "biosemi64"):  # the amplifier calls them A1 to A32, then B1 to B32
        return rows | {f"{'ab'[row // 32]}{row % 32 + 1}": row for row in rows.values()}
    if cap.startswith("GSN") and "cz" in rows:
        return rows | dict.fromkeys(("vref", "vertexreference", f"e{len(rows)}"), rows["cz"])
    return rows


@cache
def _on_template(cap: str) -> np.ndarray:
    """Fit one of MNE's montages to the scalp."""
    placed = _montage(cap).get_positions()
    points = np.array(list(placed["ch_pos"].values()))
    if cap == ten_five():
        return onto_scalp(points)
    named = standard_places(_montage(cap).ch_names, ten_five())[0]
    is_named = np.isfinite(named[:, 0])
    if is_named.mean() > WHOLE_CAP:
        landmarks = points[is_named], named[is_named]
    elif is_spherical(points):
        landmarks = poles(points)
    else:
        landmarks = np.array([placed[key] for key in ("lpa", "nasion", "rpa")]), fiducials()
        if "Cz" in placed["ch_pos"]:
            top = placed["ch_pos"]["Cz"], standard_places(["Cz"], ten_five())[0]
            landmarks = np.vstack([landmarks[0], top[0]]), np.vstack([landmarks[1], top[1]])
    stretch = SPHERE_STRETCH if is_spherical(points) else HEAD_STRETCH
    return onto_scalp(apply_trans(register(points, *landmarks, stretch), points))
