"""Follow a source of a fit over time, and weigh the evidence that it moves."""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from ...core.events.tracking import active_steps, track
from ...core.threads import one_thread
from ..inputs.channels import find_rows
from ..inputs.fitted import Fitted
from ..inputs.reading import evenly
from ..result.dipoles import is_focal
from ..result.fit import InverseFit
from ..space.anatomy import Anatomy
from .located import STRONG, free_dipoles, place_columns, region_of, samples_of

#: Metres from the fitted source within which it is followed. The fit's other dipoles inside this
#: are taken as parts of its path, and those outside are subtracted.
PATH_REACH = 0.07
#: The most places that are weighed. The work grows with their square.
MOST_PLACES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Movement:
    """A source's path, from :func:`~mne_sbl.fit_movement`. ``print`` it for a summary.

    Attributes
    ----------
    times : ndarray, shape (n_steps,)
        The middle of each step, in seconds. The first step is the onset.
    positions : ndarray, shape (n_steps, 3)
        The mean place at each, in head coordinates, in metres.
    regions : list of ndarray
        The 95% region at each, as indices into ``forward["source_rr"]``.
    peak : int
        The step at which the field is strongest.
    log_bayes_factor : float
        The natural log of the evidence for a moving dipole over a still one, which may turn.
    fit : InverseFit
    """

    times: np.ndarray
    positions: np.ndarray
    regions: list[np.ndarray]
    peak: int
    log_bayes_factor: float
    fit: InverseFit

    @property
    def is_moving(self) -> bool:
        """Whether the odds on moving are over 20 to 1."""
        return self.log_bayes_factor > STRONG

    def __repr__(self) -> str:
        form = "({:z.0f}, {:z.0f}, {:z.0f}) mm at {:z.0f} ms".format
        onset, peak = (form(*1e3 * self.positions[n], 1e3 * self.times[n]) for n in (0, self.peak))
        verdict = "The source moves" if self.is_moving else "Movement is not shown"
        if self.fit.sources[0].kind == "diffuse":  # it comes first only if it is alone
            verdict = f"The activity is diffuse. This is only one dipole in its place.\n{verdict}"
        return f"{verdict} (log BF {self.log_bayes_factor:z.1f}). Onset: {onset}. Peak: {peak}."

    def table(self, subjects_dir: str | Path | None = None) -> list[dict[str, object]]:
        """Give a row for each step: ``time_ms``, and the place as in :meth:`InverseFit.table`."""
        anatomy = Anatomy.find(self.fit.grid, subjects_dir)
        return [
            {"time_ms": 1e3 * float(time), **place_columns(anatomy, position[None], region)}
            for time, position, region in zip(self.times, self.positions, self.regions, strict=True)
        ]


@one_thread()
def fit_movement(
    fit: InverseFit,
    forward: mne.Forward,
    *,
    source: int = 0,
    tmin: float | None = None,
    tmax: float | None = None,
) -> Movement:
    """Follow a source from its onset through its peak, and tell whether it moves.

    A moving source comes out of :func:`fit_inverse` as several still ones. Here one dipole takes a
    random walk in their place. Two still neighbours that take turns look the same.

    Parameters
    ----------
    fit : InverseFit
        Of one average, one event or one cluster.
    forward : mne.Forward
        The one that it was fitted with.
    source : int
        The index in ``fit.sources``. Its neighbours within 70 mm are followed with it.
    tmin, tmax : float | None
        In seconds; by default the fitted window. The deflection at the source's peak is followed.

    Returns
    -------
    Movement

    Examples
    --------
    >>> onset = mne_sbl.fit_movement(fit, forward).positions[0]
    """
    if not isinstance(fit, InverseFit) or fit.fitted is not Fitted.EVOKED:
        raise TypeError(
            "Movement needs the fit of one Evoked, event or cluster. Of several conditions, pass "
            "fit.condition(name)."
        )
    if not 0 <= source < len(fit.sources):
        raise ValueError(f"There is no source {source}: the fit has {len(fit.sources)} sources.")
    grid, evoked, followed = fit.grid, fit.evokeds[0], fit.sources[source]
    places, centre = forward["source_rr"], followed.position
    is_same = len(places) == len(grid) and np.allclose(places, grid.positions, 0, 1e-5)
    if not is_same or find_rows(fit.sensors.names, forward.ch_names).min() < 0:
        raise ValueError("forward has other places or channels than the fit. Pass the fit's own.")
    window = samples_of(fit, tmin, tmax)
    data, times = evoked.data[:, window].copy(), evoked.times[window]
    head, gain = free_dipoles(forward, fit.sensors, grid, fit.noise.whitener)
    for other in fit.sources:
        if is_focal(other) and np.linalg.norm(other.position - centre) > PATH_REACH:
            field = head.lead.topographies(other.vertices, other.pattern)
            data -= field @ other.kernel @ evoked.data[:, window]
    near = np.flatnonzero(np.linalg.norm(grid.positions - centre, axis=1) <= PATH_REACH)
    near = np.array(evenly(near.tolist(), MOST_PLACES))
    gain, data = gain[near], head.whitener @ data
    steps, peak = active_steps(gain, data, int(np.abs(times - followed.latency).argmin()))
    maps = np.transpose([data[:, step].mean(axis=1) for step in steps])
    probability, factor = track(gain, grid.positions[near], maps)
    times = np.array([times[step].mean() for step in steps])
    regions = [region_of(head.dipoles(), near, each, head) for each in probability]
    return Movement(times, probability @ grid.positions[near], regions, peak, factor, fit)
