"""Save a fit to HDF5. docs/file-format.md describes the file."""

import io
import json
from pathlib import Path

import h5io
import h5py
import numpy as np

from ... import __version__
from ..._output import output_file
from .dipoles import is_focal
from .record import FitRecord
from .source import Source, TrialAnswers
from .storage_parts import Packed, pack_evoked, pack_grid, pack_ragged

#: Raise it with any change to what is written, and keep reading the older versions.
FORMAT_VERSION = 4

HEADER, BODY = "mne_sbl_header", "mne_sbl_fit"
SOURCE_NUMBERS = ("peak", "latency", "rms", "area", "log_bayes_factor", "explained_variance")
SOURCE_ARRAYS = (
    "position",
    "orientation",
    "time_course",
    "vertices",
    "weights",
    "kernel",
    "readout",
)
ERROR_BARS = ("std", "locations", "probability", "areas")
_NOISE = ("origin", "description", "scale", "n_independent", "baseline")


def write_fit(fit: FitRecord, path: str | Path, *, overwrite: bool = False) -> None:
    """Do the work of :meth:`InverseFit.save`."""
    with output_file(path, overwrite=overwrite) as draft:
        header = {"format_version": FORMAT_VERSION, "package_version": __version__}
        # HDF5 can crash the process when the disk fills, so it writes to memory.
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            h5io.write_hdf5(file, header, title=HEADER)
            h5io.write_hdf5(file, _pack(fit), title=BODY)
        draft.write_bytes(buffer.getbuffer())


def _pack(fit: FitRecord) -> Packed:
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
        "warnings": fit.warnings,
        "channel_names": fit.sensors.names,
        "channel_types": fit.sensors.types.tolist(),
        "noise": {key: getattr(noise, key) for key in _NOISE},
        "source_kinds": [source.kind for source in fit.sources],
        "source_names": [source.name for source in fit.sources],
    }
    sources: Packed = {
        key: np.array([getattr(source, key) for source in fit.sources], dtype=float)
        for key in SOURCE_NUMBERS
    }
    sources |= {key: pack_ragged([getattr(s, key) for s in fit.sources]) for key in SOURCE_ARRAYS}
    sources |= _pack_patterns(fit.sources)
    smoothed = [np.empty((0, 0, 0)) if s.smoothed is None else s.smoothed for s in fit.sources]
    sources["smoothed"] = pack_ragged(smoothed)
    courses = [source.rms_course for source in fit.sources if source.rms_course is not None]
    sources["rms_course"] = np.array(courses)
    bars = [source.error_bars for source in fit.sources if source.uncertainty is not None]
    return {
        "description": json.dumps(description, default=float),
        "sources": sources,
        "error_bars": {key: pack_ragged([getattr(b, key) for b in bars]) for key in ERROR_BARS},
        "answers": _pack_answers([s.answers for s in fit.sources if s.answers is not None]),
        "rhythms": [vars(s.rhythm) for s in fit.sources if s.rhythm is not None],
        "change_map": fit.change_map,
        "whitener": noise.whitener,
        "removed": fit.sensors.removed,
        "topographies": fit.topographies,
        "evokeds": [pack_evoked(evoked) for evoked in fit.evokeds],
        "grid": pack_grid(fit.grid),
    }


def _pack_patterns(sources: list[Source]) -> Packed:
    """Keep a diffuse pattern, which is most of the file, in the single precision of FIF files."""
    diffuse = [source.pattern.astype(np.float32) for source in sources if not is_focal(source)]
    return {
        "pattern": pack_ragged([source.pattern for source in sources if is_focal(source)]),
        "diffuse_pattern": pack_ragged(diffuse),
    }


def _pack_answers(answers: list[TrialAnswers]) -> Packed:
    """NaN stands for a test that does not apply."""
    stabilities = [each.stability for each in answers if each.stability is not None]
    return {
        "p_value": np.array([each.p_value for each in answers], dtype=float),
        "p_difference": np.array([each.p_difference for each in answers], dtype=float),
        "stability": np.array([each.share for each in stabilities]),
        "locations": pack_ragged([each.locations for each in stabilities]),
        "shares": pack_ragged([each.shares for each in stabilities]),
    }
