"""A forward model on a template head, for a recording that has no MRI."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans, invert_transform
from mne.utils import logger

from ..meeg.inputs.channels import AS_RECORDED
from ..meeg.notes import Notes
from ..meeg.verbosity import log_level
from .alignment import Alignment, align
from .caps import set_positions
from .conductor import CONDUCTIVITY, SKULL_CLEARANCE, Template, check_model, scaled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The default spacing of each kind of source space: 8,196 places on the cortex, or a grid in mm.
SPACINGS: dict[str, str | float] = {"surface": "oct6", "volume": 6.0}


@dataclass(frozen=True, eq=False, repr=False)
class StandardHead:
    """A template head that is fitted to one recording's sensors.

    Attributes
    ----------
    forward : mne.Forward
        With free orientations. It may be saved and read like any other.
    subject, subjects_dir : str, Path
        The FreeSurfer subject, for MNE's plots, labels and morphing.
    alignment : Alignment
        The electrodes' MNI coordinates, and the transform from head coordinates.
    notes : tuple of str
        What was decided on the caller's behalf, and any warning.
    """

    forward: mne.Forward
    subject: str
    subjects_dir: Path
    alignment: Alignment
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<StandardHead | {self.description}>"

    @property
    def description(self) -> str:
        """The template, and how the sensors were put on it."""
        return f"{self.subject}, {self.forward['nsource']} locations; {self.alignment.description}"

    def plot(self, *, show: bool = True) -> Figure:
        """Draw the sensors on the head, from the side, the front and above. It needs no display.

        It returns the matplotlib figure, after showing it unless ``show`` is False.
        """
        from .picture import plot_alignment

        return plot_alignment(self.alignment, self.forward, show)


def standard_head(
    info: mne.Info,
    *,
    montage: str | mne.channels.DigMontage | None = None,
    kind: str = "surface",
    spacing: str | float | None = None,
    conductivity: tuple[float, float, float] = CONDUCTIVITY,
    subjects_dir: str | Path | None = None,
    fetch: bool = False,
) -> StandardHead:
    """Build a :class:`StandardHead`, with its forward model, for a recording that has no MRI.

    Electrodes that have positions, in any unit, are fitted to the scalp by rotation and scale. The
    others are placed by name. For MEG, the template is scaled to the digitised head shape. Fits
    with this forward give MNI coordinates, and their regions include a template's error.

    The head is MNE's fsaverage if it is on the machine. Otherwise it is built from the fsaverage
    surfaces that MNE and nilearn install. What is built is kept in the folder ``MNE_SBL_CACHE``, or
    else in the user's cache folder.

    Parameters
    ----------
    info : mne.Info
        The recording's sensors. It is not changed.
    montage : str | mne.channels.DigMontage | None
        The cap, from :func:`mne.channels.get_builtin_montages`. Electrodes are then placed by their
        names on it, whatever their positions. The 10-05 system, EGI's nets and BioSemi's caps are
        recognised without it. A DigMontage gives positions, in place of the recording's.
    kind : "surface" | "volume"
        Sources on the cortex, or on a grid that fills the brain.
    spacing : str | float | None
        On the cortex, a name up to ``"ico5"``; the default is ``"oct6"``. In a volume, the step in
        mm; the default is 6.
    conductivity : tuple of float
        Brain, skull and scalp, in S/m.
    subjects_dir : path | None
        The folder that holds ``fsaverage``. The default is MNE's ``SUBJECTS_DIR``, or where MNE
        downloads it. An fsaverage without ``bem`` surfaces gives only its atlas.
    fetch : bool
        Download fsaverage with :func:`mne.datasets.fetch_fsaverage`, unless it is there.

    References
    ----------
    Fischl, Sereno, Tootell and Dale (1999). High-resolution intersubject averaging and a coordinate
    system for the cortical surface. Human Brain Mapping 8, 272-284.

    Oostenveld and Praamstra (2001). The five percent electrode system for high-resolution EEG and
    ERP measurements. Clinical Neurophysiology 112, 713-719.

    Examples
    --------
    >>> head = mne_sbl.standard_head(evoked.info, spacing="ico3")
    >>> rows = mne_sbl.fit_inverse(evoked, head.forward, epochs).table()
    >>> head.forward["nsource"]
    1284
    """
    if not isinstance(info, mne.Info):
        raise TypeError(f"info must be an Info, such as raw.info, not {type(info).__name__}.")
    if kind not in SPACINGS:
        raise ValueError(f"kind must be 'surface' or 'volume', not {kind!r}.")
    spacing = SPACINGS[kind] if spacing is None else spacing
    check_model(kind, spacing, conductivity)
    notes = Notes()
    if isinstance(montage, mne.channels.DigMontage):
        alignment = align(set_positions(info.copy(), montage), None, notes)
    else:
        alignment = align(info, montage, notes)
    with log_level("warning"):
        template = Template.find(subjects_dir, fetch)
        sensors = _placed(info, alignment)
        layers = tuple(conductivity if alignment.electrodes else conductivity[:1])
        places = np.array([channel["loc"] for channel in sensors["chs"]])
        model = (
            *(kind, spacing, layers, sensors["ch_names"], sensors["dev_head_t"]),
            [(int(channel["coil_type"]), channel["cal"]) for channel in sensors["chs"]],
            *((np.round(each, 5) + 0.0).tolist() for each in (places, alignment.trans["trans"])),
            sensors["dev_head_t"] and sensors["dev_head_t"]["trans"].tolist(),
        )
        path = template.kept(
            f"{hashlib.sha256(repr(model).encode()).hexdigest()[:24]}-fwd.fif",
            lambda path: _forward(sensors, alignment, template, kind, spacing, layers).save(path),
        )
        forward = mne.read_forward_solution(path)
    recorded = {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    for channel in forward["info"]["chs"]:
        if channel["kind"] == FIFF.FIFFV_EEG_CH:
            channel["loc"][AS_RECORDED] = np.nan_to_num(recorded[channel["ch_name"]])
    folder = template.folder
    head = StandardHead(forward, folder.name, folder.parent, alignment, tuple(notes))
    logger.info(f"Head: {head.description}.")
    return head


def _placed(info: mne.Info, alignment: Alignment) -> mne.Info:
    """Return the MEG sensors and the electrodes that have a place, in that place."""
    picks = mne.pick_types(info, meg=True, ref_meg=True, include=alignment.electrodes, exclude=())
    sensors, to_head = mne.pick_info(info, picks), invert_transform(alignment.trans)
    sensors["bads"] = []
    for channel in sensors["chs"]:
        if (place := alignment.electrodes.get(channel["ch_name"])) is not None:
            channel["loc"] = np.r_[apply_trans(to_head, place), np.zeros(9)]
            channel["coord_frame"] = FIFF.FIFFV_COORD_HEAD
    return sensors


def _forward(
    sensors: mne.Info,
    alignment: Alignment,
    template: Template,
    kind: str,
    spacing: str | float,
    layers: tuple[float, ...],
) -> mne.Forward:
    """Compute the forward with the template at the head's size, and keep its way back to MNI."""
    size = np.linalg.det(alignment.trans["trans"][:3, :3]) ** (-1 / 3)
    rigid = mne.Transform("head", "mri", np.diag([size, size, size, 1]) @ alignment.trans["trans"])
    src, bem = scaled(template.source_space(kind, spacing), template.conductor(layers), size)
    clearance = SKULL_CLEARANCE * size if kind == "volume" else 0.0
    forward = mne.make_forward_solution(sensors, rigid, src, bem, mindist=clearance)
    for owner in (forward, forward["info"]):
        owner["mri_head_t"]["trans"] = np.linalg.inv(alignment.trans["trans"])
    return forward
