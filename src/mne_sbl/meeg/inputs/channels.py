"""Match the channels of the data, the forward model and the noise covariance."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress, repeat

import mne
import numpy as np
from mne.io.constants import FIFF

from ...core.noise.rank import span
from ..notes import Notes

#: The channel types that are fitted. Those inside the skull need ``forward_from_gain``.
MEG_TYPES = ("mag", "grad")
INTRACRANIAL_TYPES = ("seeg", "ecog", "dbs")
ELECTRODE_TYPES = ("eeg", *INTRACRANIAL_TYPES)
FITTED_TYPES = (*MEG_TYPES, *ELECTRODE_TYPES)
#: What messages call each group of :meth:`Sensors.groups`.
GROUP_NAMES = {"meg": "MEG", "eeg": "EEG", "seeg": "sEEG", "ecog": "ECoG", "dbs": "DBS"}
#: An electrode's ``loc`` has room to spare. There ``standard_head`` keeps the position that the
#: recording gave it, in whatever unit and frame, so that a saved forward still knows its recording.
AS_RECORDED = slice(6, 9)
#: MNE's own cut on the singular values of stacked projection vectors, so that ranks agree.
_PROJECTOR_CUT = 1e-2
#: The four electrodes of the 10-20 system that the 10-10 system renamed.
_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_OLD_NAME = re.compile(r"^(eeg)?(t[3-6])(?=$|-)")


@dataclass(frozen=True, eq=False)
class Sensors:
    """The channels that a fit uses, in the data's order."""

    #: As the data spell them.
    names: tuple[str, ...]
    #: Shape (n_channels,): each is one of ``FITTED_TYPES``.
    types: np.ndarray
    #: Shape (n_channels, n_removed): orthonormal directions that projectors and the EEG reference
    #: take out of the data.
    removed: np.ndarray
    #: Shape (n_channels, 3): while the inputs are checked, the positions that ``standard_head`` was
    #: given, if any.
    as_recorded: np.ndarray | None = None

    @cached_property
    def is_meg(self) -> np.ndarray:
        """Whether each channel is a magnetic sensor, and not an electrode."""
        return np.isin(self.types, MEG_TYPES)

    def groups(self) -> dict[str, np.ndarray]:
        """Give a mask for the MEG, as ``"meg"``, and one for each type of electrode, if present."""
        masks = {"meg": self.is_meg} | {kind: self.types == kind for kind in ELECTRODE_TYPES}
        return {kind: mask for kind, mask in masks.items() if mask.any()}

    def project(self, data: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Apply the projectors and the average reference to data, shape (..., n_channels, n).

        Only the channels in ``rows`` are returned.
        """
        removed = self.removed[rows] @ (self.removed.T @ data)
        return np.subtract(data[..., rows, :], removed, out=removed)

    def subset(self, kept: np.ndarray) -> Sensors:
        """Keep some channels, given as a mask. What was removed from all is removed from them."""
        names = tuple(compress(self.names, kept))
        return Sensors(names, self.types[kept], span(self.removed[kept], _PROJECTOR_CUT))


def fitted_channels(info: mne.Info) -> list[str]:
    """Name the channels of the types that can be fitted, bad ones included."""
    pairs = zip(info["ch_names"], info.get_channel_types(), strict=True)
    return [name for name, kind in pairs if kind in FITTED_TYPES]


def match_channels(
    infos: Sequence[mne.Info],
    forward: mne.Forward,
    noise_cov: mne.Covariance | None,
    exclude: Collection[str] = (),
    notes: Notes | None = None,
) -> Sensors:
    """Keep the MEG and EEG channels that every input has and that none marks bad."""
    info, notes = infos[0], Notes() if notes is None else notes
    for each in infos:
        check_potentials(each)
    types = dict(zip(info["ch_names"], info.get_channel_types(), strict=True))
    names = [name for name, kind in types.items() if kind in FITTED_TYPES]
    inside = [name for name in names if types[name] in INTRACRANIAL_TYPES]
    if inside and not _split(inside, forward["sol"]["row_names"])[0]:
        names = [name for name in names if name not in inside]
    if not names:
        raise ValueError(
            f"The data have no MEG or scalp EEG channel, only {listing(set(types.values()))}. "
            "sEEG and ECoG need their own lead field, from mne_sbl.forward_from_gain, and other "
            "kinds are unsupported. If the types are wrong, use set_channel_types."
        )
    names = _split(names, [*exclude, *(name for each in infos for name in each["bads"])])[1]
    if noise_cov is not None:
        bads, names = _split(names, noise_cov["bads"])
        if bads:
            notes.tell(f"Left out channels that noise_cov marks bad: {listing(bads)}.")
    if not names:
        raise ValueError("Every MEG and EEG channel is marked bad. Check info['bads'].")

    others = [("forward", forward["sol"]["row_names"])]
    others += [("another condition", each["ch_names"]) for each in infos[1:]]
    if noise_cov is not None:
        # An empty-room covariance has no EEG: that noise is then taken from the data.
        group = {name: "meg" if types[name] in MEG_TYPES else types[name] for name in names}
        covered = {group[name] for name in _split(names, noise_cov.ch_names)[0]}
        exempt = [name for name in names if covered and group[name] not in covered]
        others.append(("noise_cov", [*noise_cov.ch_names, *exempt]))
    for what, available in others:
        names, missing = _split(names, available)
        if not names:
            raise ValueError(
                f"The data ({listing(missing)}) and {what} ({listing(available)}) share no good "
                f"channel. Compute {what} for this recording, or use mne.rename_channels."
            )
        if missing:
            notes.warn(f"Left out channels that {what} lacks: {listing(missing)}.")
        if renamed := _renamed(names, available):
            notes.tell(f"Matched electrodes to their other names in {what}: {listing(renamed)}.")

    kinds = np.array([types[name] for name in names])
    if np.isin(kinds, MEG_TYPES).any():
        for each in infos:
            check_compensation(each, forward["info"].compensation_grade, "forward")
    projs = [proj for each in infos for proj in each["projs"]]
    projs += [] if noise_cov is None else noise_cov["projs"]
    places = locs(forward["info"], names)[:, AS_RECORDED]
    return Sensors(tuple(names), kinds, removed_directions(projs, names, kinds), places)


def find_rows(names: Sequence[str], available: Sequence[str]) -> np.ndarray:
    """Find each name in ``available``, or give -1.

    An exact match comes first. Otherwise case, spaces, EDF's trailing dots and CTF's serial-number
    suffix do not count, since acquisition software changes them between files, and T3, T4, T5 and
    T6 are T7, T8, P7 and P8, unless that makes two names equal.
    """
    exact = {name: row for row, name in enumerate(available)}
    rows = np.fromiter(map(exact.get, names, repeat(-1)), int, len(names))
    if rows.min(initial=0) >= 0 or not (spare := exact.keys() - names):
        return rows
    loose: dict[str, int] = {}
    for name in spare:
        key = _plain(name)
        loose[key] = -1 if key in loose else exact[name]
    missing = {index: _plain(names[index]) for index in np.flatnonzero(rows < 0).tolist()}
    counts = Counter(missing.values())
    for index, key in missing.items():
        if key in loose and counts[key] == 1:
            rows[index] = loose[key]
    return rows


def locs(info: mne.Info, names: Sequence[str]) -> np.ndarray:
    """Give a copy of each named channel's ``loc``, shape (n_channels, 12)."""
    rows = find_rows(names, [channel["ch_name"] for channel in info["chs"]])
    return np.array([channel["loc"] for channel in info["chs"]], dtype=float)[rows]


def sensor_positions(info: mne.Info, sensors: Sensors) -> np.ndarray:
    """Give the head coordinates of the sensors, shape (n_channels, 3), or NaN where unknown."""
    positions = locs(info, sensors.names)[:, :3]
    positions[~positions.any(axis=1)] = np.nan
    is_meg, to_head = sensors.is_meg, info.get("dev_head_t")
    positions[is_meg] = (
        np.nan if to_head is None else mne.transforms.apply_trans(to_head, positions[is_meg])
    )
    return positions


def removed_directions(
    projs: Iterable[mne.Projection], names: Sequence[str], types: np.ndarray
) -> np.ndarray:
    """Give an orthonormal basis of what the projectors, active or not, remove from these channels.

    The mean of each type of electrode is always among them: any common reference, in the data or in
    the covariance, then cancels exactly.
    """
    vectors = [(types == kind).astype(float) for kind in ELECTRODE_TYPES]
    last: Sequence[str] | None = None
    for proj in projs:
        if (columns := list(proj["data"]["col_names"])) != last:
            rows, last = find_rows(names, columns), columns
        vectors.extend(np.where(rows >= 0, proj["data"]["data"][:, rows], 0.0))
    stacked = np.array([v / np.linalg.norm(v) for v in vectors if v.any()]).reshape(-1, len(names))
    return span(stacked.T, _PROJECTOR_CUT)


def check_potentials(info: mne.Info) -> None:
    """Refuse EEG that is no longer a potential against one common reference."""
    if any(channel["coil_type"] == FIFF.FIFFV_COIL_EEG_CSD for channel in info["chs"]):
        raise ValueError(
            "The EEG is current source density (CSD), but a forward model predicts potentials. "
            "Use the data from before compute_current_source_density."
        )
    bipolar = [
        channel["ch_name"]
        for channel in info["chs"]
        if channel["kind"] == FIFF.FIFFV_EEG_CH
        and channel["coil_type"] == FIFF.FIFFV_COIL_EEG_BIPOLAR
        and channel["ch_name"] not in info["bads"]
    ]
    if bipolar:
        raise ValueError(
            f"These EEG channels are bipolar: {listing(bipolar)}. A forward model needs one common "
            "reference. Use the data from before set_bipolar_reference, or drop these channels."
        )


def check_compensation(info: mne.Info, grade: int | None, what: str) -> None:
    """Refuse MEG data whose CTF compensation grade is not that of ``what``."""
    ours, theirs = info.compensation_grade or 0, grade or 0
    if ours != theirs:
        raise ValueError(
            f"The data have compensation grade {ours} but {what} has grade {theirs}. Call "
            f"raw.apply_gradient_compensation({theirs}) before epoching, or recompute {what} from "
            "these data."
        )


def listing(names: Iterable[str], most: int = 6) -> str:
    """Name the first few, and count the rest."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return _OLD_NAME.sub(lambda old: (old[1] or "") + _RENAMED[old[2]], _bare(name))


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return re.sub(r"\s|\.+$|(?<=\d)-\d{3,4}$", "", name).casefold()


def _renamed(names: Sequence[str], available: Sequence[str]) -> list[str]:
    """List the matches between an electrode's old name and its new one."""
    pairs = zip(names, (available[row] for row in find_rows(names, available)), strict=True)
    return [f"{a} = {b}" for a, b in pairs if a != b and _bare(a) != _bare(b)]


def _split(names: Sequence[str], available: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split names into those that are available and those that are not."""
    found = find_rows(names, available) >= 0
    return list(compress(names, found)), list(compress(names, ~found))
