"""Read a saved fit. docs/file-format.md describes the file."""

from __future__ import annotations

import io
import json
from functools import partial
from itertools import zip_longest
from pathlib import Path

import h5io
import h5py
import numpy as np

from ... import __version__
from ..inputs.channels import Sensors
from ..inputs.fitted import Fitted
from ..noise.assumed import NoiseModel
from ..space.grid import Grid
from .evidence import LogEvidence
from .fit import InverseFit
from .rhythm import Rhythm
from .saving import BODY, ERROR_BARS, FORMAT_VERSION, HEADER, SOURCE_ARRAYS, SOURCE_NUMBERS
from .source import Answers, ErrorBars, Source, Stability
from .storage_parts import (
    Packed,
    pack_ragged,
    unpack_evoked,
    unpack_grid,
    unpack_ragged,
)


class DamagedFitError(ValueError):
    """A saved fit is truncated or otherwise unreadable."""


def read_fit(path: str | Path) -> InverseFit:
    """Read a fit that :meth:`InverseFit.save` wrote. No forward model is needed.

    Parameters
    ----------
    path : path

    Returns
    -------
    InverseFit

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/response-sbl.h5")
    ...     again = mne_sbl.read_fit(f"{folder}/response-sbl.h5")
    >>> len(again.sources) == len(fit.sources)
    True
    """
    path = Path(path).expanduser()
    with path.open("rb") as file:
        if not b"\x89HDF".startswith(start := file.read(4)):
            raise ValueError(f"{path} is not an HDF5 file. Pass a file that fit.save wrote.")
        # HDF5 would refuse a file that another program has locked, so it reads from memory.
        content = io.BytesIO(start + file.read())
    damaged = f"{path} is truncated or damaged. Copy it again, or redo the fit."
    try:
        header = _read_part(content, HEADER)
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
        return _unpack(_read_part(content, BODY))
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, OverflowError) as error:
        if getattr(error, "errno", None):  # the system's fault, such as a full temporary folder
            raise
        raise DamagedFitError(damaged) from error


def _read_part(content: io.BytesIO, title: str) -> Packed:
    with h5py.File(content, "r") as file:
        return h5io.read_hdf5(file, title=title)


def _unpack(body: Packed) -> InverseFit:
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
        warnings=tuple(description.get("warnings", ())),
        change_map=body.get("change_map"),
    )


def _unpack_sources(body: Packed, description: Packed, grid: Grid) -> list[Source]:
    columns = {key: body["sources"][key].tolist() for key in SOURCE_NUMBERS}
    columns |= {key: unpack_ragged(body["sources"][key]) for key in SOURCE_ARRAYS}
    # Version 1 has neither diffuse patterns, which come last, nor smoothed waveforms.
    focal, diffuse, smoothed = (
        unpack_ragged(body["sources"].get(key, pack_ragged([])))
        for key in ("pattern", "diffuse_pattern", "smoothed")
    )
    columns["pattern"] = focal + [pattern.astype(float) for pattern in diffuse]
    columns["smoothed"] = [each if each.size else None for each in smoothed] or [None] * len(focal)
    columns["area"] = [None if np.isnan(area) else area for area in columns["area"]]
    columns |= {"kind": description["source_kinds"], "name": description["source_names"]}
    held = [key for key in ERROR_BARS if key in body["error_bars"]]  # areas, from version 4
    bars = zip(*(unpack_ragged(body["error_bars"][key]) for key in held), strict=True)
    stored = [partial(ErrorBars, *arrays) for arrays in bars]
    columns["uncertainty"] = stored or [None] * len(columns["kind"])
    courses = list(body["sources"]["rms_course"])
    columns["rms_course"] = courses or [None] * len(columns["kind"])
    columns["answers"] = _unpack_answers(body.get("answers")) or [None] * len(columns["kind"])
    rhythms = [Rhythm(**each) for each in body.get("rhythms", ())]
    columns["rhythm"] = rhythms or [None] * len(columns["kind"])
    return [
        Source(grid=grid, **dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]


def _unpack_answers(packed: Packed | None) -> list[Answers]:
    if packed is None:  # before version 3
        return []
    maps = (unpack_ragged(packed[key]) for key in ("locations", "shares"))
    stabilities = map(Stability, packed["stability"].tolist(), *maps)
    differences = [None if np.isnan(p) else p for p in packed["p_difference"].tolist()]
    rows = zip_longest(packed["p_value"].tolist(), differences, stabilities)
    return [Answers(*row) for row in rows]
