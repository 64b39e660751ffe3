"""A complete head model on the template subject: sensors, sources, conductor and noise."""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF

from ..head.conductor import CONDUCTIVITY, SKULL_CLEARANCE, Template, check_model
from ..head.template import head_to_mri, write_subject
from ..meeg.verbosity import log_level
from .arrays import make_info
from .coarse import SUBJECT, coarse_layers, temporary_subjects_dir

#: 642 vertices a layer: coarser than a study would use, and 50 times quicker to solve.
BEM_GRADE = 3
#: Millimetres between the points of a grid, unless ``spacing`` gives a number.
GRID_SPACING = 12.0
#: Centre and radius, in MNI metres, of the grid that a mixed space adds around the thalami.
DEEP_SPHERE = (0.0, -0.018, 0.005, 0.022)
#: Single-trial sensor noise over 40 Hz, in V, T and T/m: about 5 fT/√Hz and 3 fT/cm/√Hz.
SENSOR_NOISE = {"eeg": 1e-6, "mag": 30e-15, "grad": 20e-13}
#: Tesla: 15 fT/√Hz over 40 Hz.
OPM_NOISE = 95e-15
#: A·m along each axis, summed in power over the brain. It gives the usual few µV and 200 fT.
BACKGROUND_MOMENT = 55e-9
#: Samples that the exact covariance claims to come from: enough that MNE never warns.
_NOMINAL_SAMPLES = 100_000

_KINDS = ("surface", "volume", "discrete", "mixed")


@dataclass(frozen=True)
class Head:
    """Everything an inverse solver needs, but the data.

    Attributes
    ----------
    info : mne.Info
        The sensors.
    forward : mne.Forward
        Free orientation, in head coordinates.
    noise_cov : mne.Covariance
        Single-trial noise: independent sensor noise plus background activity of the whole brain.
    subject, subjects_dir : str, Path
        The FreeSurfer subject, for morphing, MNI coordinates and plots.
    trans, bem, src : mne.Transform, mne.bem.ConductorModel, mne.SourceSpaces
        What ``forward`` was computed from.
    """

    info: mne.Info
    forward: mne.Forward
    noise_cov: mne.Covariance
    subject: str
    subjects_dir: Path
    trans: mne.Transform
    bem: mne.bem.ConductorModel
    src: mne.SourceSpaces


def template_head(
    sensors: str | mne.Info = "eeg",
    *,
    spacing: str | float = "ico3",
    kind: str = "surface",
    conductivity: tuple[float, float, float] = CONDUCTIVITY,
    subjects_dir: str | Path | None = None,
) -> Head:
    """Build a head model on the fsaverage5 cortex, with no download.

    It is the anatomy of :func:`~mne_sbl.standard_head` with a coarse BEM, and a model of the noise.
    Use that function to analyse recordings.

    Parameters
    ----------
    sensors : str or mne.Info
        ``"eeg"`` (64 channels), ``"10-20"`` (19), any MNE montage such as ``"biosemi256"``,
        ``"meg"`` (Neuromag's 306; needs MNE 1.12), ``"meg+eeg"``, ``"opm"`` (128, radial), or
        your own sensors, which are used where they are.
    spacing : str or float
        On the cortex, up to ``"ico5"``: ``"ico3"`` is 1,284 locations and ``"oct6"`` 8,196.
        For ``"volume"`` and ``"discrete"``, a number is the grid step in mm; otherwise it is 12.
    kind : {"surface", "volume", "discrete", "mixed"}
        The source space. ``"discrete"`` is the volume's grid with no MRI behind it, and
        ``"mixed"`` is the cortex plus a grid around the thalami.
    conductivity : tuple of float
        Brain, skull and scalp, in S/m. Without EEG only the brain's layer is modelled.
    subjects_dir : path, optional
        Where to write the subject ``"template"``. The default is a temporary folder that lasts
        as long as the process.

    Returns
    -------
    Head
        Its objects are yours to change.

    Examples
    --------
    >>> head = mne_sbl.simulation.template_head("10-20", spacing="ico2")
    >>> head.forward["sol"]["data"].shape
    (19, 972)
    """
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {_KINDS}, not {kind!r}.")
    is_grid = kind in ("volume", "discrete")
    spacing = GRID_SPACING if is_grid and isinstance(spacing, str) else spacing
    check_model("volume" if is_grid else "surface", spacing, conductivity)
    if not isinstance(sensors, str | mne.Info):
        raise TypeError(f"sensors must be a name or an Info, not {type(sensors).__name__}.")
    with log_level("warning"):
        info = make_info(sensors) if isinstance(sensors, str) else sensors.copy()
        if subjects_dir is None:
            folder = temporary_subjects_dir()
        else:
            folder = Path(subjects_dir).expanduser().resolve()
            write_subject(folder / SUBJECT, coarse_layers)
        src = _source_space(kind, spacing, folder).copy()
        layers = conductivity if "eeg" in info.get_channel_types() else conductivity[:1]
        bem = deepcopy(_conductor(tuple(layers), folder))
        trans = head_to_mri()
        forward = mne.make_forward_solution(info, trans, src, bem)
    return Head(info, forward, _noise(info, forward), SUBJECT, folder, trans, bem, src)


@lru_cache(maxsize=4)
def _conductor(conductivity: tuple[float, ...], folder: Path) -> mne.bem.ConductorModel:
    return Template(folder / SUBJECT).solved(conductivity, BEM_GRADE)


@lru_cache(maxsize=4)
def _source_space(kind: str, spacing: str | float, folder: Path) -> mne.SourceSpaces:
    if kind == "surface":
        return Template(folder / SUBJECT).source_space(kind, spacing)
    grid = partial(mne.setup_volume_source_space, SUBJECT, mri="T1.mgz", subjects_dir=folder)
    if kind == "mixed":
        deep = grid(GRID_SPACING, sphere=DEEP_SPHERE, mindist=0.0)
        return _source_space("surface", spacing, folder) + deep
    make = grid if kind == "volume" else mne.setup_volume_source_space
    skull = _conductor(CONDUCTIVITY[:1], folder)
    return make(pos=float(spacing), bem=skull, mindist=SKULL_CLEARANCE)


def _noise(info: mne.Info, forward: mne.Forward) -> mne.Covariance:
    names = forward["sol"]["row_names"]
    picks = [info.ch_names.index(name) for name in names]
    floor = np.array([SENSOR_NOISE[kind] for kind in info.get_channel_types(picks)])
    coils = np.array([info["chs"][pick]["coil_type"] for pick in picks])
    floor[coils == FIFF.FIFFV_COIL_QUSPIN_ZFOPM_MAG2] = OPM_NOISE
    gain = forward["sol"]["data"]
    background = BACKGROUND_MOMENT**2 / forward["nsource"] * (gain @ gain.T)
    return mne.Covariance(background + np.diag(floor**2), list(names), [], [], _NOMINAL_SAMPLES)
