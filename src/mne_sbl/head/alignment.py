"""Put a recording's sensors on the template, and say how well they fit."""

from dataclasses import dataclass

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans

from ..meeg.inputs.channels import MEG_TYPES, check_potentials, listing
from ..meeg.notes import Notes
from .caps import HEAD_STRETCH, MIN_ELECTRODES, SPHERE_STRETCH, is_spherical, poles, standard_places
from .registration import above_scalp, onto_scalp, register, similarity
from .template import fiducials, head_to_mri

#: Millimetres that earn a warning and a refusal: the median distance of the points from the scalp,
#: and that of named electrodes from their standard places. Real caps show 2 and 10.
SCALP_LIMITS, NAME_LIMITS = (5.0, 10.0), (18.0, 30.0)
#: Millimetres. One electrode this far from its name's place, or from the scalp, is misplaced.
STRAY = 35.0
#: Millimetres. If fiducials and names put the electrodes this far apart, one of them is wrong.
DISAGREEMENT = 20.0
#: The sizes of human heads, a newborn's included, as multiples of the template's.
HEAD_SIZES = (0.5, 1.3)
#: Half of the good channels must have a place, or this many: clinical files call everything EEG.
ENOUGH_PLACED = 16
#: Metres. Head-shape points this far below the ears are on the face, which the template lacks.
FACE = 0.01


@dataclass(frozen=True, eq=False)
class Alignment:
    """How a recording's sensors were put on the template.

    Attributes
    ----------
    electrodes : dict
        Each electrode's place on the scalp, in MNI metres.
    points : ndarray, shape (n, 3)
        The recording's own positions and head shape after the fit, before they were moved onto
        the scalp.
    trans : mne.Transform
        From head to MNI coordinates. With MEG it includes the head's scale. With EEG alone, head
        coordinates are the template's own.
    description : str
        What was used, and how well it fits.
    """

    electrodes: dict[str, np.ndarray]
    points: np.ndarray
    trans: mne.Transform
    description: str


def align(info: mne.Info, cap: str | None, notes: Notes) -> Alignment:
    """Place the electrodes by their positions or else their names, and MEG by the head shape."""
    check_potentials(info)
    picks = mne.pick_types(info, eeg=True, exclude=())
    names = np.array(info["ch_names"])[picks]
    has_meg = not set(MEG_TYPES).isdisjoint(info.get_channel_types())
    if not (has_meg or len(picks)):
        raise ValueError(
            "The recording has no MEG or scalp EEG channel. For sEEG and ECoG use "
            "mne_sbl.forward_from_gain; if the types are wrong, use set_channel_types."
        )
    given = np.array([info["chs"][pick]["loc"][:3] for pick in picks]).reshape(-1, 3)
    is_given = np.isfinite(given).all(axis=1) & given.any(axis=1) & (cap is None)
    if has_meg and is_spherical(given[is_given]):
        is_given[:] = False  # an ideal layout is not where the helmet's head is
    places, cap = standard_places(names.tolist(), cap)
    trans, points = head_to_mri(), np.empty((0, 3))
    description = f"{np.isfinite(places[:, 0]).sum()} electrodes placed by their names in {cap}"
    if has_meg or is_given.any():
        affine, points, description = _fit(
            info, names[is_given], given[is_given], places[is_given], has_meg, notes
        )
        if (by_name := names[~is_given & np.isfinite(places[:, 0])]).size:
            notes.tell(f"Placed by name, since they have no position: {listing(by_name)}.")
        places[is_given] = onto_scalp(apply_trans(affine, given[is_given]))
        trans = mne.Transform("head", "mri", affine) if has_meg else trans
    is_placed = np.isfinite(places[:, 0])
    lost = names[~is_placed & ~np.isin(names, info["bads"])]
    if not has_meg and is_placed.sum() < max(min(len(lost), ENOUGH_PLACED), 2):
        raise ValueError(
            f"These electrodes have no position and no standard name: {listing(lost)}. Name their "
            "cap with montage= (--montage), such as 'easycap-M10' or 'GSN-HydroCel-129', or give "
            "their positions. Bipolar channels, such as Fp1-F7, cannot be used: all need the same "
            "reference."
        )
    if len(lost):
        notes.warn(
            f"Left out EEG channels with no position and no standard name: {listing(lost)}. If "
            "they are not on the scalp, mark them as bad (--bads) or use set_channel_types."
        )
    electrodes = dict(zip(names[is_placed].tolist(), places[is_placed], strict=True))
    return Alignment(electrodes, points, trans, description)


def _fit(
    info: mne.Info,
    names: np.ndarray,
    given: np.ndarray,
    places: np.ndarray,
    has_meg: bool,
    notes: Notes,
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the affine to MNI coordinates, the points that it was fitted to, and a description."""
    marks, shape = _digitised(info)
    if has_meg and marks is None:
        raise ValueError(
            "MEG needs the digitised nasion and ears in info['dig'], and best a head shape too, to "
            "put the template in the helmet. This recording has none."
        )
    if not has_meg and len(np.unique(given, axis=0)) < MIN_ELECTRODES:
        raise ValueError(
            f"Fitting a cap needs {MIN_ELECTRODES} different positions. Give more, or place the "
            "electrodes by name: set_montage(None)."
        )
    is_ideal = is_spherical(given)
    is_named = np.isfinite(places[:, 0]) & (not has_meg)
    anchors = {}
    if is_named.sum() >= MIN_ELECTRODES:
        anchors["names"] = given[is_named], places[is_named]
        _check_sides(*anchors["names"])
    if marks is not None and not is_ideal:
        anchors["fiducials"] = marks, fiducials()
    if len(anchors) == 2:
        fits = (register(given, *pair, HEAD_STRETCH) for pair in anchors.values())
        by_names, by_marks = (apply_trans(each, given) for each in fits)
        if (gap := _median_mm(by_names - by_marks)) > DISAGREEMENT:
            del anchors["fiducials"]
            notes.warn(
                f"The fiducials and the electrodes' names put the cap {gap:.0f} mm apart, so the "
                "fiducials and head shape were not used. Check them with head.plot()."
            )
    surface = np.vstack([given, shape]) if "fiducials" in anchors else given
    if not anchors:
        anchors["axes"] = poles(given)
    landmarks, targets = (np.vstack(each) for each in zip(*anchors.values(), strict=True))
    stretch = 0.0 if has_meg else SPHERE_STRETCH if is_ideal else HEAD_STRETCH
    affine = register(surface, landmarks, targets, stretch)

    points = apply_trans(affine, surface)
    text = f"fitted by {' and '.join(anchors)}"
    if len(points):
        height = _median_mm(above_scalp(points)[0][:, None])
        _judge(height, SCALP_LIMITS, "the template's scalp", notes)
        text = f"{len(points)} points {text}, a median of {height:.1f} mm from the scalp"
    moved = apply_trans(affine, given)
    gaps = np.abs(above_scalp(moved)[0])
    if "names" in anchors:
        _judge(_median_mm((moved - places)[is_named]), NAME_LIMITS, "their names' places", notes)
        gaps = np.fmax(gaps, np.linalg.norm(moved - places, axis=1))
    pairs = zip(names, 1e3 * gaps, strict=True)
    if strays := [f"{name} ({gap:.0f} mm)" for name, gap in pairs if gap > STRAY]:
        notes.warn(f"These electrodes are out of place: {listing(strays)}. Check their positions.")
    if "axes" in anchors:
        notes.warn(
            f"With no standard names and no measured fiducials the fit is ambiguous ({text}). It "
            "takes x to point right, y to the forehead and z to Cz. Each 10° of error in that "
            "moves sources by about 12 mm. Check head.plot()."
        )
    if has_meg:
        text += f", with the template scaled by {_head_size(affine, len(points), notes):.2f}"
    return affine, points, text


def _digitised(info: mne.Info) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the ears and nasion if they were measured, and the head shape above the face."""
    dig = [point for point in info["dig"] or [] if point["coord_frame"] == FIFF.FIFFV_COORD_HEAD]
    found = {p["ident"]: p["r"] for p in dig if p["kind"] == FIFF.FIFFV_POINT_CARDINAL}
    shape = np.reshape([p["r"] for p in dig if p["kind"] == FIFF.FIFFV_POINT_EXTRA], (-1, 3))
    order = (FIFF.FIFFV_POINT_LPA, FIFF.FIFFV_POINT_NASION, FIFF.FIFFV_POINT_RPA)
    marks = np.array([found.get(key, [np.nan] * 3) for key in order], dtype=float)
    radii = np.linalg.norm(marks, axis=1)
    # For a montage without fiducials MNE makes some up, all at one distance from the origin.
    if not np.ptp(radii) > 1e-3 * radii.mean():
        return None, shape
    level = apply_trans(head_to_mri()["trans"], np.zeros(3)), head_to_mri()["trans"][:3, 2]
    heights = (apply_trans(similarity(marks, fiducials()), shape) - level[0]) @ level[1]
    return marks, shape[heights > -FACE]


def _check_sides(given: np.ndarray, places: np.ndarray) -> None:
    """Refuse positions that fit their names only in a mirror."""
    direct, mirrored = (
        _median_mm(apply_trans(similarity(each, places), each) - places) for each in (given, -given)
    )
    if direct > max(2 * mirrored, NAME_LIMITS[0]):
        raise ValueError(
            f"The positions are {direct:.0f} mm from their names' places, but {mirrored:.0f} mm in "
            "a mirror: left and right, or two axes, are swapped. Correct the montage."
        )


def _judge(distance: float, limits: tuple[float, float], what: str, notes: Notes) -> None:
    text = (
        f"After the best fit, the positions are a median of {distance:.0f} mm from {what}. Check "
        "the montage, or place the electrodes by name: set_montage(None)."
    )
    if not distance <= limits[1]:
        raise ValueError(text)
    if distance > limits[0]:
        notes.warn(text)


def _head_size(affine: np.ndarray, n_points: int, notes: Notes) -> float:
    """Return the size of a head in a MEG helmet, as a multiple of the template's."""
    size = float(np.linalg.det(affine[:3, :3]) ** (-1 / 3))
    if not HEAD_SIZES[0] < size < HEAD_SIZES[1]:
        raise ValueError(
            f"The digitised head is {size:.2g} times an adult's. With MEG, info['dig'] and the "
            "electrodes' positions must be in metres."
        )
    if n_points < MIN_ELECTRODES:
        notes.warn(
            "There is no head shape, so three fiducials alone place and scale the template. The "
            "top of the head may be 10 mm or more out."
        )
    return size


def _median_mm(offsets: np.ndarray) -> float:
    return 1e3 * float(np.median(np.linalg.norm(offsets, axis=1)))
