"""How many dimensions MEG or EEG data have left after preprocessing."""

from collections.abc import Mapping

import mne
import numpy as np

from ...core.noise.whitening import unrecorded_rank
from ..inputs.channels import FITTED_TYPES, MEG_TYPES, removed_directions
from ..notes import Notes

Rank = str | Mapping[str, int] | None


def find_limit(
    rank: Rank,
    kind: str,
    info: mne.Info,
    data: np.ndarray,
    types: np.ndarray,
    n_full: int,
    notes: Notes,
) -> int:
    """Return :func:`rank_limit`, or the lower rank that MEG data show where ``rank`` is silent.

    ``data`` are the projected samples of this kind, and ``types`` numbers their sensor types.
    """
    limit = rank_limit(rank, kind, info, n_full)
    is_open = rank is None or (isinstance(rank, Mapping) and _stated(rank, kind, info)[1])
    if kind != "meg" or not is_open or _recorded_rank(info):
        return limit
    found = unrecorded_rank(data, types)
    if found is None or found >= limit:  # projectors, such as those of HFC, account for it
        return limit
    notes.tell(
        f"The MEG data have rank {found} where their projectors leave {n_full}: a spatial filter "
        "that info does not record has emptied the rest."
    )
    return found


def rank_limit(rank: Rank, kind: str, info: mne.Info, n_full: int) -> int:
    """Return the most dimensions that MEG or EEG can have, of the ``n_full`` that projectors leave.

    As in MNE, a dict does not limit the sensor types that it leaves out.
    """
    if isinstance(rank, Mapping):
        if not set(rank) <= {"meg", *FITTED_TYPES} or min(rank.values(), default=1) < 1:
            raise ValueError(f"rank must map 'meg' and 'eeg' to positive numbers, not {rank!r}.")
        total, is_open = _stated(rank, kind, info)
        n_full = min(total, n_full)
        if not is_open:
            return n_full
    elif rank == "full":
        return n_full
    elif rank not in (None, "info"):
        raise ValueError(f"rank must be None, 'info', 'full' or a dict, not {rank!r}.")
    if kind == "meg" and (n_free := _recorded_rank(info)):
        meg = _good_channels(info, MEG_TYPES)
        n_projected = removed_directions(info["projs"], meg, np.full(len(meg), "meg")).shape[1]
        return min(max(n_free - n_projected, 1), n_full)
    return n_full


def _stated(rank: Mapping[str, int], kind: str, info: mne.Info) -> tuple[int, bool]:
    """Return the dimensions that a dict allows, and whether it leaves out a type of the data."""
    if kind in rank:
        return int(rank[kind]), False
    total, is_open = 0, False
    for each in MEG_TYPES if kind == "meg" else (kind,):
        names = _good_channels(info, (each,))
        total += min(int(rank.get(each, len(names))), len(names))
        is_open |= bool(names) and each not in rank
    return total, is_open


def _recorded_rank(info: mne.Info) -> int | None:
    """Return the number of components that Maxwell filtering kept, if ``info`` records it."""
    for step in info["proc_history"]:
        if n_free := step.get("max_info", {}).get("sss_info", {}).get("nfree"):
            return int(n_free)
    return None


def _good_channels(info: mne.Info, kinds: tuple[str, ...]) -> list[str]:
    pairs = zip(info["ch_names"], info.get_channel_types(), strict=True)
    return [name for name, kind in pairs if kind in kinds and name not in info["bads"]]
