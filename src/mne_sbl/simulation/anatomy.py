"""The template subject: a FreeSurfer folder written from the files that MNE and nilearn ship."""

import atexit
import shutil
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from scipy.ndimage import affine_transform
from scipy.spatial import KDTree

SUBJECT = "template"

#: Millimetres from inner skull to scalp. The lower limit keeps the BEM's layers apart; the upper
#: one closes the scalp above the face and neck.
SHELL_THICKNESS = (10.0, 22.0)
#: No outer skull is shipped, so it is placed this far along the way to the scalp.
SKULL_FRACTION = 0.5
#: Millimetres. The T1 is a background for plots and a grid for export, so it can be coarse.
VOXEL_SIZE = 2.0
#: Millimetres: FreeSurfer's field of view.
FIELD_OF_VIEW = 256.0

_MNE_FILES = Path(str(files("mne"))) / "data" / "fsaverage"
_SURFACES = {"white": "white", "pial": "pial", "inflated": "infl", "sphere": "sphere"}
_IDENTITY_XFM = (
    "MNI Transform File\n\nTransform_Type = Linear;\nLinear_Transform =\n"
    "1 0 0 0\n0 1 0 0\n0 0 1 0;\n"
)


def head_to_mri() -> mne.Transform:
    """Return the transform from head coordinates to the template's, which are MNI's."""
    return mne.read_trans(_MNE_FILES / "fsaverage-trans.fif")


def fiducials() -> np.ndarray:
    """Return the left ear, nasion and right ear, (3, 3), in metres in head coordinates."""
    points, _ = mne.io.read_fiducials(_MNE_FILES / "fsaverage-fiducials.fif")
    to_head = mne.transforms.invert_transform(head_to_mri())
    return mne.transforms.apply_trans(to_head, np.array([point["r"] for point in points]))


@cache
def skull_and_scalp() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the vertices of the three nested boundaries, in mm, and their shared triangles."""
    skull = mne.read_bem_surfaces(_MNE_FILES / "fsaverage-inner_skull-bem.fif")[0]
    scalp = mne.read_bem_surfaces(_MNE_FILES / "fsaverage-head.fif")[0]
    inner = 1e3 * skull["rr"]
    centre = inner.mean(axis=0)
    radius = np.linalg.norm(inner - centre, axis=1)
    outward = (inner - centre) / radius[:, None]
    reach = radius_towards(1e3 * scalp["rr"] - centre, outward)
    shell = np.clip(reach - radius, *SHELL_THICKNESS)[:, None] * outward
    layers = {
        "inner_skull": inner,
        "outer_skull": inner + SKULL_FRACTION * shell,
        "outer_skin": inner + shell,
    }
    return layers, skull["tris"]


def radius_towards(surface: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return how far a surface around the origin, (n, 3), lies along each unit direction."""
    radius = np.linalg.norm(surface, axis=1)
    _, neighbours = KDTree(surface / radius[:, None]).query(directions, k=6)  # one mesh ring
    return radius[neighbours].mean(axis=1)


@cache
def temporary_subjects_dir() -> Path:
    """Return a folder that holds the subject until the process ends."""
    folder = Path(tempfile.mkdtemp(prefix="mne-sbl-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_subject(folder)


def write_subject(subjects_dir: Path) -> Path:
    """Write the subject into ``subjects_dir`` unless it is already there, and return the folder."""
    folder = subjects_dir / SUBJECT
    if not folder.exists():
        subjects_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=subjects_dir) as scratch:
            draft = Path(scratch) / SUBJECT  # renamed when whole, so no half subject is ever seen
            _write_cortex(draft / "surf")
            _write_boundaries(draft / "bem")
            _write_mri(draft / "mri")
            draft.rename(folder)
    xfm = folder / "mri" / "transforms" / "talairach.xfm"
    if not xfm.is_file() or xfm.read_text() != _IDENTITY_XFM:
        raise FileExistsError(
            f"{folder} exists and is not the template head. Choose another subjects_dir."
        )
    return subjects_dir


def _nilearn_file(name: str) -> Path:
    return Path(str(files("nilearn"))) / "datasets" / "data" / name


def _write_cortex(folder: Path) -> None:
    folder.mkdir(parents=True)
    for hemi, side in (("lh", "left"), ("rh", "right")):
        for name, stem in _SURFACES.items():
            mesh = nib.load(_nilearn_file(f"fsaverage5/{stem}_{side}.gii.gz")).agg_data()
            mne.write_surface(folder / f"{hemi}.{name}", *mesh)
        shutil.copyfile(folder / f"{hemi}.sphere", folder / f"{hemi}.sphere.reg")
        for name in ("curv", "sulc"):
            values = nib.load(_nilearn_file(f"fsaverage5/{name}_{side}.gii.gz")).agg_data()
            nib.freesurfer.write_morph_data(folder / f"{hemi}.{name}", values)


def _write_boundaries(folder: Path) -> None:
    folder.mkdir()
    layers, triangles = skull_and_scalp()
    for name, points in layers.items():
        mne.write_surface(folder / f"{name}.surf", points, triangles)
    shutil.copyfile(_MNE_FILES / "fsaverage-head.fif", folder / f"{SUBJECT}-head.fif")


def _write_mri(folder: Path) -> None:
    """Write the ICBM152 brain centred as FreeSurfer does, so surface coordinates are MNI's."""
    (folder / "transforms").mkdir(parents=True)
    (folder / "transforms" / "talairach.xfm").write_text(_IDENTITY_XFM)
    brain = nib.load(_nilearn_file("mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"))
    size = round(FIELD_OF_VIEW / VOXEL_SIZE)
    affine = np.eye(4)
    affine[:3, :3] = VOXEL_SIZE * np.array([[-1, 0, 0], [0, 0, 1], [0, -1, 0]])
    affine[:3, 3] = -affine[:3, :3].sum(axis=1) * size / 2
    voxels = affine_transform(
        np.asarray(brain.dataobj),
        np.linalg.solve(brain.affine, affine),
        output_shape=(size,) * 3,
        order=0,
    )
    image = nib.MGHImage((voxels * (255 / voxels.max())).astype(np.uint8), affine)
    nib.save(image, folder / "T1.mgz")
    for name in ("orig.mgz", "brain.mgz"):  # read by MNI conversion and by volume morphs
        shutil.copyfile(folder / "T1.mgz", folder / name)
