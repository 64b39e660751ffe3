"""Choose the template subject, and build its source spaces and its boundary-element model."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from mne.transforms import apply_trans
from scipy.ndimage import binary_erosion, binary_fill_holes

from ..meeg.space.anatomy import standard_subjects_dir
from ..meeg.space.grid import STANDARD_SUBJECT
from .template import LAYERS, VOXEL_SIZE, kept, write_subject

#: S/m of brain, skull and scalp: MNE's defaults.
CONDUCTIVITY = (0.3, 0.006, 0.3)
#: Millimetres. The BEM is inaccurate for sources nearer than this to the skull.
SKULL_CLEARANCE = 5.0
CORTICAL_SPACINGS = (*(f"ico{n}" for n in range(1, 6)), *(f"oct{n}" for n in range(2, 7)), "all")
#: The vertices of a hemisphere of fsaverage5, which are the first of fsaverage's.
_N_VERTICES = 10242
_NEEDED = ("surf/lh.white", "surf/rh.white", "mri/brain.mgz", *(f"bem/{x}.surf" for x in LAYERS))


def check_model(kind: str, spacing: str | float, conductivity: tuple[float, ...]) -> None:
    """Refuse a spacing that does not suit the kind of source space, or a wrong conductivity."""
    if len(conductivity) != 3 or not all(value > 0 for value in conductivity):
        raise ValueError(
            f"conductivity must be three positive values (brain, skull, scalp), not {conductivity}."
        )
    if kind == "surface" and spacing not in CORTICAL_SPACINGS:
        raise ValueError(
            f"spacing on the cortex is a name such as 'ico3', up to 'ico5' or 'oct6', "
            f"not {spacing!r}."
        )
    if kind == "volume" and not (isinstance(spacing, Real) and float(spacing) >= VOXEL_SIZE):
        raise ValueError(
            f"spacing is the grid step in mm and must be {VOXEL_SIZE} or more, not {spacing!r}."
        )


@dataclass(frozen=True)
class Template:
    """A FreeSurfer subject in MNI coordinates, with the three layers of a BEM."""

    folder: Path

    @classmethod
    def find(cls, subjects_dir: str | Path | None, fetch: bool) -> Template:
        """Take MNE's fsaverage if it is whole, or else the subject that needs no download."""
        data = Path(mne.get_config("MNE_DATA", "~/mne_data"))
        roots = [mne.get_config("SUBJECTS_DIR"), data / "MNE-fsaverage-data"]
        roots = roots if subjects_dir is None else [subjects_dir]
        folders = [Path(root).expanduser().resolve() / "fsaverage" for root in roots if root]
        for folder in folders:
            if all((folder / name).is_file() for name in _NEEDED):
                return cls(folder)
        if fetch:
            return cls(Path(mne.datasets.fetch_fsaverage(subjects_dir)))
        if subjects_dir is not None and not folders[0].is_dir():
            raise FileNotFoundError(
                f"There is no {folders[0]}. Download it with fetch=True (--fetch), or leave out "
                "subjects_dir to use the head that needs no download."
            )
        ours = standard_subjects_dir() / STANDARD_SUBJECT
        write_subject(ours)
        for folder in folders:
            _borrow_atlas(folder, ours)
        return cls(ours)

    def kept(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return a file in the cache, built from this subject the first time."""
        stamp = (self.folder, (self.folder / "bem" / "inner_skull.surf").stat().st_mtime_ns)
        key = hashlib.sha256(repr(stamp).encode()).hexdigest()[:12]
        return kept(standard_subjects_dir().parent / f"{self.folder.name}-{key}" / name, write)

    def conductor(self, conductivity: tuple[float, ...]) -> mne.bem.ConductorModel:
        """Return the solved BEM, with one layer or three."""
        path = self.folder / "bem" / "fsaverage-5120-5120-5120-bem-sol.fif"
        if conductivity != CONDUCTIVITY or not path.is_file():
            grade = None if self.folder.name == STANDARD_SUBJECT else 4  # MNE's own default
            path = self.kept(
                f"{'-'.join(f'{value:g}' for value in conductivity)}-bem-sol.fif",
                lambda path: mne.write_bem_solution(path, self.solved(conductivity, grade)),
            )
        return mne.read_bem_solution(path)

    def solved(self, conductivity: tuple[float, ...], grade: int | None) -> mne.bem.ConductorModel:
        """Solve the BEM on an icosahedron of this grade, or on the surfaces as they are."""
        model = mne.make_bem_model(self.folder.name, grade, conductivity, self.folder.parent)
        return mne.make_bem_solution(model)

    def source_space(self, kind: str, spacing: str | float) -> mne.SourceSpaces:
        """Return the cortex, or the points of a grid that are in the brain itself."""
        where = {"subject": self.folder.name, "subjects_dir": self.folder.parent}
        if kind == "surface":
            return mne.setup_source_space(spacing=spacing, add_dist=False, **where)
        src = mne.setup_volume_source_space(
            pos=float(spacing),
            mri="T1.mgz",
            surface=self.folder / "bem" / "inner_skull.surf",
            add_interpolator=False,
            **where,
        )
        space, brain = src[0], nib.load(self.folder / "mri" / "brain.mgz")
        mask = binary_erosion(binary_fill_holes(np.asarray(brain.dataobj) > 0))
        to_voxels = np.linalg.inv(brain.header.get_vox2ras_tkr())
        voxels = np.rint(apply_trans(to_voxels, 1e3 * space["rr"][space["vertno"]])).astype(int)
        space["inuse"][space["vertno"]] = mask[tuple(voxels.T)]
        space["vertno"] = np.flatnonzero(space["inuse"])
        space["nuse"] = len(space["vertno"])
        return src


def scaled(
    src: mne.SourceSpaces, bem: mne.bem.ConductorModel, size: float
) -> tuple[mne.SourceSpaces, mne.bem.ConductorModel]:
    """Resize a head in place. A BEM's solution holds solid angles, which do not change."""
    for space in src:
        space["rr"] = space["rr"] * size
    for surface in bem["surfs"]:
        surface["rr"] = surface["rr"] * size
        mne.surface.complete_surface_info(surface, copy=False)
    return src, bem


def _borrow_atlas(fsaverage: Path, ours: Path) -> None:
    """Give our subject the Desikan-Killiany atlas and the segmentation, if fsaverage has them."""
    for name in ("label/lh.aparc.annot", "label/rh.aparc.annot"):
        if (fsaverage / name).is_file() and not (ours / name).exists():
            labels, colours, names = nib.freesurfer.read_annot(fsaverage / name)
            atlas = {"labels": labels[:_N_VERTICES], "ctab": colours, "names": names}
            kept(ours / name, partial(nib.freesurfer.write_annot, **atlas))
    for name in ("mri/aparc+aseg.mgz", "mri/aseg.mgz"):
        if (fsaverage / name).is_file():
            kept(ours / name, partial(shutil.copyfile, fsaverage / name))
