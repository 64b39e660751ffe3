"""The template's anatomy, from the files that MNE and nilearn ship, as a FreeSurfer subject.

Its MRI coordinates are MNI305, those of fsaverage.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import mne
import nibabel as nib
import numpy as np
from scipy.ndimage import affine_transform
from scipy.spatial import ConvexHull, KDTree

#: Vertices in mm, and triangles.
Mesh = tuple[np.ndarray, np.ndarray]

LAYERS = ("inner_skull", "outer_skull", "outer_skin")
#: The vertices of each layer. The lead fields are then within 2% of those from 2,562 a layer.
MESH_SIZES = (1200, 1200, 1200)
#: Millimetres from inner skull to scalp. The lower limit keeps the BEM's layers apart. The upper
#: one closes the scalp below the cheeks, where the lowest electrodes are.
SHELL_THICKNESS = (10.0, 50.0)
#: No outer skull is shipped, so it lies half way to the scalp, but within this many millimetres.
THICKEST_SKULL = 8.0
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
    """Return the left ear, nasion and right ear, (3, 3), in MNI metres."""
    points, _ = mne.io.read_fiducials(_MNE_FILES / "fsaverage-fiducials.fif")
    return np.array([point["r"] for point in points], dtype=float)


@cache
def shipped_surface(name: str) -> dict[str, np.ndarray]:
    """Return fsaverage's ``"head"`` or ``"inner_skull-bem"``, in MNI metres."""
    return mne.read_bem_surfaces(_MNE_FILES / f"fsaverage-{name}.fif", verbose="error")[0]


def radius_towards(surface: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return how far a surface around the origin, (n, 3), lies along each unit direction."""
    radius = np.linalg.norm(surface, axis=1)
    _, neighbours = KDTree(surface / radius[:, None]).query(directions, k=6)  # one mesh ring
    return radius[neighbours].mean(axis=1)


def boundaries(sizes: Sequence[int] | None = None) -> list[Mesh]:
    """Return the inner skull, the outer skull and the scalp, with so many vertices each."""
    skull, scalp = (1e3 * shipped_surface(name)["rr"] for name in ("inner_skull-bem", "head"))
    centre, meshes = skull.mean(axis=0), []
    for layer, size in enumerate(sizes or MESH_SIZES):
        outward, triangles = _sphere_mesh(size)
        radius = radius_towards(skull - centre, outward)
        shell = np.clip(radius_towards(scalp - centre, outward) - radius, *SHELL_THICKNESS)
        radius += (0, np.minimum(shell / 2, THICKEST_SKULL), shell)[layer]
        meshes.append((centre + radius[:, None] * outward, triangles))
    return meshes


def _sphere_mesh(size: int) -> Mesh:
    """Spread points evenly on the unit sphere, on a Fibonacci lattice, and join them."""
    steps = np.arange(size) + 0.5
    height, turn = 1 - 2 * steps / size, np.pi * (1 + np.sqrt(5)) * steps
    ring = np.sqrt(1 - height**2)
    points = np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
    triangles = ConvexHull(points).simplices
    faces_in = np.linalg.det(points[triangles]) < 0
    return points, np.where(faces_in[:, None], triangles[:, ::-1], triangles)


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """Return a file or folder that ``write`` makes the first time. No half of one is ever seen."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch) / path.name)
            if not path.exists():  # another process may have been quicker
                (Path(scratch) / path.name).replace(path)
    return path


def write_subject(folder: Path, layers: Callable[[], Sequence[Mesh]] = boundaries) -> None:
    """Write the subject with these three ``layers`` as ``folder``, unless it is already there."""

    def write(draft: Path) -> None:
        _write_cortex(draft / "surf")
        _write_boundaries(draft / "bem", layers())
        _write_mri(draft / "mri")

    xfm = kept(folder, write) / "mri" / "transforms" / "talairach.xfm"
    if not xfm.is_file() or xfm.read_text() != _IDENTITY_XFM:
        raise FileExistsError(
            f"{folder} exists and is not the template head. Choose another subjects_dir."
        )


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


def _write_boundaries(folder: Path, boundaries: Sequence[Mesh]) -> None:
    folder.mkdir()
    for name, mesh in zip(LAYERS, boundaries, strict=True):
        mne.write_surface(folder / f"{name}.surf", *mesh)
    shutil.copyfile(_MNE_FILES / "fsaverage-head.fif", folder / f"{folder.parent.name}-head.fif")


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
