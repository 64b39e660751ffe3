"""The simulations' subject: the standard head's anatomy in a skull that is quick to solve."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from ..head.template import SHELL_THICKNESS, Mesh, radius_towards, shipped_surface, write_subject

SUBJECT = "template"
#: Millimetres from the inner skull at which the scalp is closed, above the face and neck.
THICKEST_SHELL = 22.0


@cache
def coarse_layers() -> list[Mesh]:
    """Return three nested boundaries on the inner skull's icosahedron, which MNE can decimate."""
    skull = shipped_surface("inner_skull-bem")
    inner = 1e3 * skull["rr"]
    centre = inner.mean(axis=0)
    radius = np.linalg.norm(inner - centre, axis=1)
    outward = (inner - centre) / radius[:, None]
    reach = radius_towards(1e3 * shipped_surface("head")["rr"] - centre, outward)
    shell = np.clip(reach - radius, SHELL_THICKNESS[0], THICKEST_SHELL)[:, None] * outward
    return [(inner + share * shell, skull["tris"]) for share in (0.0, 0.5, 1.0)]


@cache
def temporary_subjects_dir() -> Path:
    """Return a folder that holds the subject until the process ends."""
    folder = Path(tempfile.mkdtemp(prefix="mne-sbl-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_subject(folder / SUBJECT, coarse_layers)
    return folder
