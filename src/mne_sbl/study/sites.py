"""Where the sources of different subjects lie close together: sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import mne
import numpy as np
from scipy.spatial import KDTree

from ..core.group.signs import agreeing_signs, main_axis, peak_sign
from ..meeg.space.anatomy import Anatomy
from ..meeg.space.grid import Grid
from .morph import places_of

#: The probability above which a subject is said to have a source. One whose data say nothing has
#: about the group's prevalence, which may well be over a half.
PRESENT = 0.9


@dataclass(frozen=True, eq=False)
class MorphedSource:
    """One subject's source, with its share of the moment at each of ``places``, (n_vertices, 3).

    Those are in the common subject's surface RAS, in metres. ``courses`` has each condition's
    moment in A·m, along ``orientation``, which is outward and in the directions of the subject's
    MRI. The ``probability`` that the subject has the source is 1 in their own fit.
    """

    subject: str
    places: np.ndarray
    weights: np.ndarray
    courses: dict[str, np.ndarray]
    orientation: np.ndarray
    probability: float = 1.0

    @property
    def moments(self) -> dict[str, np.ndarray]:
        """The magnitudes of ``courses``."""
        return {name: np.abs(course) for name, course in self.courses.items()}

    @property
    def centre(self) -> np.ndarray:
        """The weighted centre of the places."""
        return self.weights @ self.places


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """A place near which two or more subjects have a source.

    Attributes
    ----------
    position : ndarray, shape (3,)
        In the common subject's surface RAS, in metres.
    sources : tuple of MorphedSource
        In a group fit everyone has one, with its ``probability``.
    log_bayes_factor : float | None
        In a group fit, the natural log of the evidence for the site, given the earlier ones.
    label : str | None
        Its name in the common subject's atlas.
    mni : ndarray, shape (3,) | None
        Its MNI coordinates in mm, if the anatomy allows.
    trials : dict
        For every subject of the group, the number of trials in each condition, or 0 if it is
        a group fit's and repeats the trials of others.
    aligned : tuple of MorphedSource
        In a group fit, the sources fitted again along :attr:`axis`.
    changes : dict of str to ndarray, shape (n_bands,)
        For fits of power, every subject's change around the site, in dB.
    """

    position: np.ndarray
    sources: tuple[MorphedSource, ...]
    log_bayes_factor: float | None = None
    label: str | None = None
    mni: np.ndarray | None = None
    trials: dict[str, dict[str, float]] = field(default_factory=dict)
    aligned: tuple[MorphedSource, ...] = ()
    changes: dict[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        x, y, z = 1e3 * self.position
        return f"<Site | ({x:.0f}, {y:.0f}, {z:.0f}) mm, {len(self.subjects)} subjects>"

    @property
    def subjects(self) -> list[str]:
        """Those who have a source here: in a group fit, with a probability over 0.9."""
        return [name for name, probability in self.probabilities.items() if probability > PRESENT]

    @property
    def probabilities(self) -> dict[str, float]:
        """The probability of each subject's source here."""
        return {source.subject: source.probability for source in self.sources}

    @property
    def prevalence(self) -> float:
        """The expected share of the group's subjects who have a source here."""
        return sum(self.probabilities.values()) / len(self.trials)

    def time_courses(self, condition: str | None, along: str = "own") -> dict[str, np.ndarray]:
        """Give every subject's signed moment here. If their own fit has no source here, it is zero.

        Parameters
        ----------
        condition : str | None
            None is the mean of all of each subject's trials.
        along : "own" | "shared"
            ``"own"`` is along each subject's own dipole, turned so that the mean of all their
            trials is like the others'. That is blind to differences of conditions or of groups.
            To test one condition against zero, use ``"shared"``: the moment along the one axis
            that is nearest to everyone's dipole. Either way, the largest deflection of the group's
            mean of all trials is positive.

        Returns
        -------
        dict of str to ndarray, shape (n_times,)
            In A·m, for the subjects who have the condition.
        """
        if along not in ("own", "shared"):
            raise ValueError(f"along must be 'own' or 'shared', not {along!r}.")
        names = [n for n, counts in self.trials.items() if condition is None or condition in counts]
        if not names:
            raise ValueError(f"No subject has a condition {condition!r}.")
        if self.changes:
            raise ValueError("Fits of power have no time courses. See site.changes.")
        sources = self.sources if along == "own" else self.aligned or self.sources
        pooled, orientations = self._pooled(sources), np.array([s.orientation for s in sources])
        factors = (
            agreeing_signs(orientations, pooled) if along == "own" else orientations @ self.axis
        )
        totals = {name: np.zeros(pooled.shape[1]) for name in names}
        for source, mean, factor in zip(sources, pooled, factors, strict=True):
            if source.subject in totals:
                own = mean if condition is None else source.courses[condition]
                totals[source.subject] += factor * own
        return totals

    @property
    def axis(self) -> np.ndarray:
        """The unit vector that is nearest to everyone's dipole, whichever way each one points."""
        axis = main_axis(np.array([s.orientation * np.sqrt(s.probability) for s in self.sources]))
        sources = self.aligned or self.sources
        return axis * peak_sign([s.orientation @ axis for s in sources] @ self._pooled(sources))

    def _pooled(self, sources: Sequence[MorphedSource]) -> np.ndarray:
        """Return each source's mean of all trials."""
        pairs = ((each.courses.values(), self.trials[each.subject].values()) for each in sources)
        return np.array([np.average([*courses], 0, [*counts]) for courses, counts in pairs])

    def described(self, anatomy: Anatomy, trials: dict[str, dict[str, float]]) -> Self:
        """Return the site with its name and the group's trials."""
        nearest = np.linalg.norm(places_of(anatomy.grid) - self.position, axis=1).argmin()
        to_mni = anatomy.mri_to_mni
        mni = None if to_mni is None else mne.transforms.apply_trans(to_mni, 1e3 * self.position)
        return replace(self, label=anatomy.label(int(nearest)), mni=mni, trials=trials)

    def moments(self, condition: str) -> dict[str, np.ndarray]:
        """Give each subject's magnitude of the moment here, shape (n_times,), in A·m."""
        moments: dict[str, np.ndarray] = {}
        for source in self.sources:
            if condition in source.moments:
                moments[source.subject] = moments.get(source.subject, 0) + source.moments[condition]
        return moments


def in_mri(grid: Grid, vectors: np.ndarray) -> np.ndarray:
    """Turn directions, shape (..., 3), from the head's axes to the MRI's."""
    return vectors @ grid.mri_head_t["trans"][:3, :3]


def resampled(values: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Interpolate each row of (k, n_times) linearly."""
    at = np.interp(wanted, times, np.arange(len(times)))
    before, after = np.floor(at).astype(int), np.ceil(at).astype(int)
    return values[:, before] + (at - before) * (values[:, after] - values[:, before])


def time_step(times: np.ndarray) -> float:
    """Return the sampling interval, which MNE wants even for one sample."""
    return float(times[1] - times[0]) if len(times) > 1 else 1.0


def find_sites(sources: Sequence[MorphedSource], places: np.ndarray, radius: float) -> list[Site]:
    """Take in turn the place with the most subjects within ``radius``. A source joins one site.

    Of places with as many subjects, that nearest to their sources wins. The sources of other
    subjects within twice the radius are the site's fringe: they start no site of their own.
    """
    if not sources:
        return []
    centres = np.array([source.centre for source in sources])
    owners = np.unique([source.subject for source in sources], return_inverse=True)[1]
    places = np.vstack([places, centres])
    pairs = KDTree(places).sparse_distance_matrix(KDTree(centres), radius, output_type="ndarray")
    sites = []
    while len(pairs):
        nearest = np.full((len(places), owners.max() + 1), np.inf)
        np.minimum.at(nearest, (pairs["i"], owners[pairs["j"]]), pairs["v"])
        near = np.isfinite(nearest)
        best = np.lexsort([np.sum(nearest**2, axis=1, where=near), -near.sum(axis=1)])[0]
        if near[best].sum() < 2:
            break
        members = np.sort(pairs["j"][pairs["i"] == best])
        sites.append(Site(centres[members].mean(axis=0), tuple(sources[i] for i in members)))
        spent = np.linalg.norm(centres - sites[-1].position, axis=1) < 2 * radius
        spent &= ~near[best, owners]
        spent[members] = True
        pairs = pairs[~spent[pairs["j"]]]
    return sites
