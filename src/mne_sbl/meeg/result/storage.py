"""Save a fit to HDF5 and read it back. docs/file-format.md describes the file."""

from __future__ import annotations

import io
import json
from functools import partial
from pathlib import Path
from typing import Any

import h5io
import h5py
import numpy as np

from ... import __version__
from ..._output import output_file
from ..inputs.channels import Sensors
from ..inputs.fitted import Fitted
from ..noise.estimate import NoiseModel
from ..space.grid import Grid
from .dipoles import is_focal
from .evidence import LogEvidence
from .fit import InverseFit
from .source import ErrorBars, Source
from .storage_parts import (
    pack_evoked,
    pack_grid,
    pack_ragged,
    unpack_evoked,
    unpack_grid,
    unpack_ragged,
)

#: Raise it with any change to what is written, and keep reading the older versions.
FORMAT_VERSION = 2

_HEADER, _BODY = "mne_sbl_header", "mne_sbl_fit"
_SOURCE_NUMBERS = ("peak", "latency", "rms", "area", "log_bayes_factor", "explained_variance")
_SOURCE_ARRAYS = (
    "position",
    "orientation",
    "time_course",
    "vertices",
    "weights",
    "kernel",
    "readout",
)
_ERROR_BARS = ("std", "locations", "probability")


class DamagedFitError(ValueError):
    """A saved fit is truncated or otherwise unreadable."""


def write_fit(fit: InverseFit, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a fit, with its error bars, to one HDF5 file. The file appears whole or not at all.

    Parameters
    ----------
    fit : InverseFit
    path : path
        By convention it ends in ``-sbl.h5``.
    overwrite : bool
        Whether to replace a file that is there.
    """
    with output_file(path, overwrite=overwrite) as draft:
        header = {"format_version": FORMAT_VERSION, "package_version": __version__}
        # HDF5 can crash the process when the disk fills, so it writes to memory.
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            h5io.write_hdf5(file, header, title=_HEADER)
            h5io.write_hdf5(file, _pack(fit), title=_BODY)
        draft.write_bytes(buffer.getbuffer())


def read_fit(path: str | Path) -> InverseFit:
    """Read a fit that :meth:`InverseFit.save` wrote. No forward model is needed.

    Parameters
    ----------
    path : path

    Returns
    -------
    InverseFit
    """
    path = Path(path).expanduser()
    with path.open("rb") as file:
        if not b"\x89HDF".startswith(start := file.read(4)):
            raise ValueError(f"{path} is not an HDF5 file. Pass a file that fit.save wrote.")
        # HDF5 would refuse a file that another program has locked, so it reads from memory.
        content = io.BytesIO(start + file.read())
    damaged = f"{path} is truncated or damaged. Copy it again, or redo the fit."
    try:
        header = _read_part(content, _HEADER)
        version = int(header["format_version"])
    except ValueError:
        raise ValueError(f"{path} holds no mne-sbl fit. Pass a file that fit.save wrote.") from None
    except (OSError, KeyError, TypeError, RuntimeError, OverflowError) as error:
        raise DamagedFitError(damaged) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and mne-sbl {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade mne-sbl to {header.get('package_version')} or later."
        )
    try:
        return _unpack(_read_part(content, _BODY))
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, OverflowError) as error:
        if getattr(error, "errno", None):  # the system's fault, such as a full temporary folder
            raise
        raise DamagedFitError(damaged) from error


def _read_part(content: io.BytesIO, title: str) -> Any:
    with h5py.File(content, "r") as file:
        return h5io.read_hdf5(file, title=title)


def _pack(fit: InverseFit) -> dict[str, Any]:
    noise, evidence = fit.noise, fit.evidence
    description = {
        "fitted": fit.fitted,
        "window": fit.window,
        "is_fixed": bool(fit.is_fixed),
        "converged": bool(fit.converged),
        "explained_variance": fit.explained_variance,
        "cost": fit.cost,
        "evidence": None
        if evidence is None
        else {"value": evidence, "model": evidence.model, "fingerprint": evidence.fingerprint},
        "settings": fit.settings,
        "notes": fit.notes,
        "channel_names": fit.sensors.names,
        "channel_types": fit.sensors.types.tolist(),
        "noise": {
            "origin": noise.origin,
            "description": noise.description,
            "scale": noise.scale,
            "n_independent": noise.n_independent,
            "baseline": noise.baseline,
        },
        "source_kinds": [source.kind for source in fit.sources],
        "source_names": [source.name for source in fit.sources],
    }
    sources: dict[str, Any] = {
        key: np.array([getattr(source, key) for source in fit.sources], dtype=float)
        for key in _SOURCE_NUMBERS
    }
    sources |= {key: pack_ragged([getattr(s, key) for s in fit.sources]) for key in _SOURCE_ARRAYS}
    sources |= _pack_patterns(fit.sources)
    smoothed = [np.empty((0, 0, 0)) if s.smoothed is None else s.smoothed for s in fit.sources]
    sources["smoothed"] = pack_ragged(smoothed)
    courses = [source.rms_course for source in fit.sources if source.rms_course is not None]
    sources["rms_course"] = np.array(courses)
    bars = [source.error_bars for source in fit.sources if source.uncertainty is not None]
    return {
        "description": json.dumps(description, default=float),
        "sources": sources,
        "error_bars": {key: pack_ragged([getattr(b, key) for b in bars]) for key in _ERROR_BARS},
        "whitener": noise.whitener,
        "removed": fit.sensors.removed,
        "topographies": fit.topographies,
        "evokeds": [pack_evoked(evoked) for evoked in fit.evokeds],
        "grid": pack_grid(fit.grid),
    }


def _pack_patterns(sources: list[Source]) -> dict[str, Any]:
    """Keep a diffuse pattern, which is most of the file, in the single precision of FIF files."""
    diffuse = [source.pattern.astype(np.float32) for source in sources if not is_focal(source)]
    return {
        "pattern": pack_ragged([source.pattern for source in sources if is_focal(source)]),
        "diffuse_pattern": pack_ragged(diffuse),
    }


def _unpack(body: dict[str, Any]) -> InverseFit:
    description = json.loads(body["description"])
    noise, evidence = description["noise"], description["evidence"]
    grid = unpack_grid(body["grid"])
    return InverseFit(
        sources=_unpack_sources(body, description, grid),
        explained_variance=description["explained_variance"],
        converged=description["converged"],
        noise=NoiseModel(
            whitener=body["whitener"],
            origin=noise["origin"],
            description=noise["description"],
            scale=noise["scale"],
            n_independent=noise["n_independent"],
            baseline=noise["baseline"] and tuple(noise["baseline"]),
        ),
        notes=tuple(description["notes"]),
        settings=description["settings"],
        evokeds=tuple(unpack_evoked(evoked) for evoked in body["evokeds"]),
        fitted=Fitted(description["fitted"]),
        window=tuple(description["window"]),
        sensors=Sensors(
            names=tuple(description["channel_names"]),
            types=np.array(description["channel_types"]),
            removed=body["removed"],
        ),
        grid=grid,
        topographies=body["topographies"],
        is_fixed=description["is_fixed"],
        evidence=evidence
        and LogEvidence(evidence["value"], evidence["model"], evidence["fingerprint"]),
        cost=description["cost"],
    )


def _unpack_sources(body: dict[str, Any], description: dict[str, Any], grid: Grid) -> list[Source]:
    columns = {key: body["sources"][key].tolist() for key in _SOURCE_NUMBERS}
    columns |= {key: unpack_ragged(body["sources"][key]) for key in _SOURCE_ARRAYS}
    # Version 1 has neither diffuse patterns, which come last, nor smoothed waveforms.
    focal, diffuse, smoothed = (
        unpack_ragged(body["sources"].get(key, pack_ragged([])))
        for key in ("pattern", "diffuse_pattern", "smoothed")
    )
    columns["pattern"] = focal + [pattern.astype(float) for pattern in diffuse]
    columns["smoothed"] = [each if each.size else None for each in smoothed] or [None] * len(focal)
    columns["area"] = [None if np.isnan(area) else area for area in columns["area"]]
    columns |= {"kind": description["source_kinds"], "name": description["source_names"]}
    bars = zip(*(unpack_ragged(body["error_bars"][key]) for key in _ERROR_BARS), strict=True)
    stored = [partial(ErrorBars, *arrays) for arrays in bars]
    columns["uncertainty"] = stored or [None] * len(columns["kind"])
    courses = list(body["sources"]["rms_course"])
    columns["rms_course"] = courses or [None] * len(columns["kind"])
    return [
        Source(grid=grid, **dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]
