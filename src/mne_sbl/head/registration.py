"""Fit points to the template's scalp by rotation, shift and scale. Results are in MNI metres."""

from functools import cache

import numpy as np
from mne.transforms import apply_trans
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from .template import fiducials, shipped_surface

#: Metres, along each axis: how far a scaled head's scalp is from the template's, and how far a
#: landmark or a named electrode is from its counterpart.
SCALP_ERROR, LANDMARK_ERROR = 0.003, 0.008
#: The same for an ear. Laboratories mark it anywhere from the tragus to the root of the helix.
EAR_ERROR = 0.02
#: Neighbouring points err together, so the scalp and the landmarks count as at most this many.
SCALP_POINTS, LANDMARKS = 20, 12


def similarity(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the affine that turns, shifts and scales points onto their targets (Horn, 1987)."""
    ours, theirs = points - points.mean(axis=0), targets - targets.mean(axis=0)
    left, _, right = np.linalg.svd(theirs.T @ ours)
    left[:, -1] *= np.linalg.det(left @ right)
    affine = np.eye(4)
    affine[:3, :3] = left @ right * np.linalg.norm(theirs) / np.linalg.norm(ours)
    affine[:3, 3] = targets.mean(axis=0) - affine[:3, :3] @ points.mean(axis=0)
    return affine


def fit_sphere(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre of the best sphere, and each point's distance from it."""
    mean, size = points.mean(axis=0), points.std()
    scaled = (points - mean) / size
    design = np.column_stack([2 * scaled, np.ones(len(points))])
    centre = mean + size * np.linalg.lstsq(design, np.sum(scaled**2, axis=1), rcond=None)[0][:3]
    return centre, np.linalg.norm(points - centre, axis=1)


def above_scalp(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's height above the scalp, and the scalp's normal there."""
    scalp = shipped_surface("head")
    nearest = _scalp_tree().query(points)[1]
    normals = scalp["nn"][nearest]
    return np.sum((points - scalp["rr"][nearest]) * normals, axis=1), normals


def onto_scalp(points: np.ndarray) -> np.ndarray:
    """Move points to the nearest place on the scalp."""
    heights, normals = above_scalp(points)
    return points - heights[:, None] * normals


def register(
    surface: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, stretch: float
) -> np.ndarray:
    """Return the affine that puts ``surface`` on the scalp and ``landmarks`` near their targets.

    This is point-to-plane registration (Chen and Medioni, 1992) with a robust loss, started from
    the landmarks. ``stretch`` is the prior standard deviation of the log of each axis's own scale.
    """
    start = similarity(landmarks, targets)
    is_ear = (targets[:, None] == fiducials()[::2]).all(axis=2).any(axis=1, keepdims=True)
    errors = np.where(is_ear, EAR_ERROR, LANDMARK_ERROR)

    def affine(values: np.ndarray) -> np.ndarray:
        step, scales = np.eye(4), np.exp(values[6] + stretch * values[7:])
        step[:3, :3] = scales[:, None] * Rotation.from_rotvec(values[:3]).as_matrix()
        step[:3, 3] = values[3:6]
        return step @ start

    def weighted(scores: np.ndarray, most: int) -> np.ndarray:
        softened = scores / (1 + scores**2 / 4) ** 0.25  # quadratic up to 2, and linear beyond
        return softened.ravel() * np.sqrt(most / max(len(scores), most))

    def residuals(values: np.ndarray) -> np.ndarray:
        moved = affine(values)
        heights = above_scalp(apply_trans(moved, surface))[0] / SCALP_ERROR
        gaps = (apply_trans(moved, landmarks) - targets) / errors
        return np.r_[weighted(heights, SCALP_POINTS), weighted(gaps, LANDMARKS), values[7:]]

    return affine(least_squares(residuals, np.zeros(10), x_scale="jac", max_nfev=30).x)


@cache
def _scalp_tree() -> KDTree:
    return KDTree(shipped_surface("head")["rr"])
