"""MNE's objects and ragged lists as the plain arrays of a saved fit."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import mne
import numpy as np

from ..inputs.recording import make_evoked
from ..space.grid import Grid
from ..verbosity import log_level

#: Arrays, numbers and text by name, perhaps nested.
Packed: TypeAlias = dict[str, Any]

#: What is kept of a source space, under MNE's names and in the precision of its FIF files. The
#: geodesic distances and the MRI interpolator are not: each can take hundreds of megabytes.
_SPACE_ARRAYS = {
    "rr": np.float32,
    "nn": np.float32,
    "vertno": np.int32,
    "tris": np.int32,
    "use_tris": np.int32,
    "nearest": np.int32,
    "nearest_dist": np.float32,
    "shape": np.int32,
}
_SPACE_NUMBERS = ("id", "coord_frame", "mri_width", "mri_height", "mri_depth")
_SPACE_TEXTS = ("type", "subject_his_id", "seg_name")
_SPACE_TRANSFORMS = ("src_mri_t", "vox_mri_t", "mri_ras_t")


def pack_ragged(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Join arrays of different shapes: HDF5 is slow with many small ones."""
    return {
        "values": np.concatenate([array.ravel() for array in arrays] or [np.empty(0)]),
        "shapes": np.array([array.shape for array in arrays], dtype=np.int64),
    }


def unpack_ragged(packed: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Undo :func:`pack_ragged`."""
    ends = np.cumsum([np.prod(shape) for shape in packed["shapes"]], dtype=int)
    parts = np.split(packed["values"], ends)[:-1]
    return [part.reshape(shape) for part, shape in zip(parts, packed["shapes"], strict=True)]


def pack_grid(grid: Grid) -> Packed:
    """Describe the locations and the source spaces behind them."""
    return {
        "positions": grid.positions,
        "normals": grid.normals,
        "mri_to_head": _pack_transform(grid.mri_head_t),
        "spaces": [_pack_space(space) for space in grid.src],
    }


def unpack_grid(packed: Packed) -> Grid:
    """Undo :func:`pack_grid`."""
    return Grid(
        src=mne.SourceSpaces([_unpack_space(space) for space in packed["spaces"]]),
        positions=packed["positions"],
        normals=packed["normals"],
        mri_head_t=_unpack_transform(packed["mri_to_head"]),
    )


def pack_evoked(evoked: mne.Evoked) -> Packed:
    """Keep the samples and their times in double precision, and the rest as MNE writes it."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "fit-info.fif")
        with log_level("error"):
            mne.io.write_info(path, _renamed(evoked.info, _escaped))
        info = np.fromfile(path, np.uint8)
    return {
        "info": info,
        "data": evoked.data,
        "tmin": float(evoked.times[0]),
        "sfreq": float(evoked.info["sfreq"]),
        "nave": float(evoked.nave),
        "comment": evoked.comment,
        "baseline": None if evoked.baseline is None else np.array(evoked.baseline, dtype=float),
    }


def unpack_evoked(packed: Packed) -> mne.Evoked:
    """Undo :func:`pack_evoked`."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "fit-info.fif")
        packed["info"].tofile(path)
        with log_level("error"):
            info = mne.Info(_renamed(mne.io.read_info(path), _unescaped), sfreq=packed["sfreq"])
    nave = int(packed["nave"]) if packed["nave"].is_integer() else packed["nave"]
    evoked = make_evoked(packed["data"], info, packed["tmin"], packed["comment"], nave)
    if packed["baseline"] is not None:
        evoked.baseline = tuple(None if np.isnan(t) else float(t) for t in packed["baseline"])
    return evoked


def _escaped(name: str) -> str:
    """Spell a channel's name in ASCII, which is all that FIF holds: ``é`` becomes ``&#233;``."""
    return re.sub(r"[^\x00-\x7f]|&(?=#)", lambda letter: f"&#{ord(letter[0])};", name)


def _unescaped(name: str) -> str:
    return re.sub(r"&#(\d+);", lambda code: chr(int(code[1])), name)


def _renamed(info: mne.Info, spell: Callable[[str], str]) -> mne.Info:
    names = {name: spell(name) for name in info["ch_names"] if spell(name) != name}
    if names:
        info = pickle.loads(pickle.dumps(info))  # info.copy() shares the projectors' names
        mne.rename_channels(info, names)
    return info


def _pack_transform(transform: mne.transforms.Transform) -> Packed:
    return {
        "from": int(transform["from"]),
        "to": int(transform["to"]),
        "matrix": transform["trans"],
    }


def _unpack_transform(packed: Packed) -> mne.transforms.Transform:
    return mne.transforms.Transform(packed["from"], packed["to"], packed["matrix"])


def _pack_space(space: Packed) -> Packed:
    there = {key: value for key, value in space.items() if value is not None}
    return (
        {key: np.asarray(there[key], kind) for key, kind in _SPACE_ARRAYS.items() if key in there}
        | {key: int(there[key]) for key in _SPACE_NUMBERS if key in there}
        | {key: str(there[key]) for key in _SPACE_TEXTS if key in there}
        | {key: _pack_transform(there[key]) for key in _SPACE_TRANSFORMS if key in there}
    )


def _unpack_space(packed: Packed) -> Packed:
    optional = ("tris", "use_tris", "nearest", "nearest_dist", "pinfo", "patch_inds", "dist")
    space = dict.fromkeys((*optional, "dist_limit", "subject_his_id")) | packed
    for key in packed.keys() & _SPACE_ARRAYS:
        space[key] = packed[key].astype(float if packed[key].dtype.kind == "f" else int)
    for key in packed.keys() & _SPACE_TRANSFORMS:
        space[key] = _unpack_transform(packed[key])
    if "shape" in packed:
        space["shape"] = tuple(packed["shape"].tolist())
    space["np"], space["nuse"] = len(packed["rr"]), len(packed["vertno"])
    space["ntri"], space["nuse_tri"] = (len(packed.get(key, ())) for key in ("tris", "use_tris"))
    space["inuse"] = np.bincount(packed["vertno"], minlength=len(packed["rr"]))
    if "nearest" in packed:
        centres, sizes = np.unique(packed["nearest"], return_counts=True)
        space["pinfo"] = np.split(np.argsort(packed["nearest"], kind="stable"), sizes.cumsum()[:-1])
        space["patch_inds"] = np.searchsorted(centres, packed["vertno"])
    return space
