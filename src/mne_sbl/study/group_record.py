"""What is known of a group."""

from dataclasses import dataclass, field

import numpy as np

from ..meeg.result.summary import Row
from ..meeg.space.grid import Estimate, Grid
from .sites import Site


@dataclass(frozen=True, eq=False, repr=False)
class GroupRecord:
    """The attributes of a :class:`GroupResult`.

    Attributes
    ----------
    table : list of dict
        A row for each subject, condition and source: the columns of :meth:`InverseFit.table`, the
        position on the common subject, and the site, from 1. A group fit has a row for every site,
        with the ``probability`` of the subject's source.
    subjects : list of dict
        A row for each subject's fit, with its notes.
    failed : dict of str to str
        The subjects of a run that have no fit, with the reasons. They count nowhere.
    prevalence : source estimate | None
        At each location, the share of subjects with a focal source within ``radius``. One sample.
    moments : dict of str to source estimate
        For each condition, at each location and time, the magnitude of the moment within
        ``radius``, in A·m, averaged over the subjects that have the condition. It includes
        diffuse activity.
    diffuse : source estimate | None
        The peak, over times and conditions, of the diffuse part of ``moments``. One sample. None
        if no subject has diffuse activity.
    sites : list of Site
        Places where subjects' focal sources agree, those with the most subjects first. In a group
        fit they are in the order in which they were found.
    grid : Grid | None
        The locations of the maps. ``grid.src`` is their source space.
    times : ndarray | None
        The times that all subjects share, in seconds.
    radius : float
        In metres.
    window : tuple of float
        The first subject's first and last fitted time.
    is_joint : bool
        Whether the group was fitted as one model.
    """

    table: list[Row]
    subjects: list[Row]
    failed: dict[str, str]
    radius: float
    prevalence: Estimate | None = None
    moments: dict[str, Estimate] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    grid: Grid | None = None
    times: np.ndarray | None = None
    diffuse: Estimate | None = None
    window: tuple[float, float] = (-np.inf, np.inf)
    is_joint: bool = False
