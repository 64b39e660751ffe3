"""One source of a fit: where it is, what it does, and how sure that is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from ..space.grid import Estimate, Grid
from .rhythm import Rhythm


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """The uncertainty of one source.

    Attributes
    ----------
    std : ndarray
        Of the time course, with its shape, in A·m.
    locations : ndarray of int
        Where the source could be, most probable first.
    probability : ndarray
        Of each of these locations.
    areas : ndarray
        Evenly spaced quantiles of its area, in cm². Empty unless it was fitted with patches.
    """

    std: np.ndarray
    locations: np.ndarray
    probability: np.ndarray
    areas: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Stability:
    """The share of the halves that found a source again, and the share at each location."""

    share: float
    locations: np.ndarray
    shares: np.ndarray


class TrialAnswers(Protocol):
    """What resampling the trials says of one source. None stands for a test that does not apply."""

    @property
    def p_value(self) -> float: ...

    @property
    def p_difference(self) -> float | None: ...

    @property
    def stability(self) -> Stability | None: ...


@dataclass(frozen=True, eq=False)
class Answers:
    """:class:`TrialAnswers` that are known already."""

    p_value: float
    p_difference: float | None
    stability: Stability | None


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """One active component of a fit.

    Its dipole moments are ``pattern @ kernel @ data``, for data in the fit's channels.

    Attributes
    ----------
    kind : str
        The kind of component that won, such as ``"dipole"``, ``"patch"`` or ``"label"``.
        ``"diffuse"`` is activity that no few dipoles explain: its ``position`` is its map's peak,
        its ``time_course`` that of its strongest pattern, summed over the brain, and its
        :meth:`region` the fewest locations that hold that share of its power.
    name : str | None
        The name of the label or of the user's component.
    position : ndarray, shape (3,)
        In head coordinates, in metres. For an extended source, the weighted centre.
    orientation : ndarray, shape (3,)
        A unit vector in head coordinates that points outward.
    time_course : ndarray, shape (n_times,)
        The signed total moment along ``orientation``, in A·m. For a joint fit the shape is
        (n_conditions, n_times). For Epochs it is that of their average.
    peak : float
        The largest absolute value of ``time_course`` in the fitted window, in A·m. For Epochs it is
        that of ``rms_course``, and for Raw it is ``rms``.
    latency : float
        The time of that peak, in seconds. NaN for Raw.
    rms : float
        The root mean square moment of all the fitted samples, in A·m.
    vertices : ndarray of int, shape (n_vertices,)
        The locations that it covers, as increasing indices into ``forward["source_rr"]``.
    weights : ndarray, shape (n_vertices,)
        The share of the moment at each of them. They sum to 1.
    area : float | None
        The extent on the cortex, in cm². It is 0 for a dipole and None in a volume. For a patch
        it is that of the even disc that is as spread out, and ``vertices`` reach further.
    log_bayes_factor : float
        The natural log of the evidence with this source over that without it, the others staying
        where they are. NaN for the Lasso limit, which has no evidence.
    explained_variance : float
        This source's share of the fit's explained variance.
    pattern : ndarray, shape (n_vertices, 3, n_waveforms)
        The moment at each vertex, in head coordinates, for each of the source's waveforms.
    kernel : ndarray, shape (n_waveforms, n_channels)
        The linear filter that gives the waveforms.
    readout : ndarray, shape (n_waveforms,)
        The weights of the waveforms in ``time_course``.
    grid : Grid
        The source space.
    uncertainty : callable | None
        Computes :attr:`error_bars` on first use. None for the Lasso limit.
    rms_course : ndarray, shape (n_times,) | None
        For Epochs, the root mean square of the moment over the trials, in A·m. It includes the
        noise that passes the filter.
    smoothed : ndarray, shape (n_conditions, n_waveforms, n_times) | None
        For diffuse activity in an average, the waveforms that ``time_course`` and the estimate
        show. They are filtered in time and frequency too, which ``kernel`` and ``apply`` are not.
    answers : object | None
        Computes :attr:`p_value`, :attr:`p_difference` and :attr:`stability` on first use. None if
        the fit had no trials to resample.
    rhythm : Rhythm | None
        For ``fit_power``: the power in each band, the spectra and the time-frequency map. Such a
        source's ``rms`` is that of the power that it gains or loses, and its ``time_course`` holds
        the same, with its sign, for each band.
    """

    kind: str
    name: str | None
    position: np.ndarray
    orientation: np.ndarray
    time_course: np.ndarray
    peak: float
    latency: float
    rms: float
    vertices: np.ndarray
    weights: np.ndarray
    area: float | None
    log_bayes_factor: float
    explained_variance: float
    pattern: np.ndarray
    kernel: np.ndarray
    readout: np.ndarray
    grid: Grid
    uncertainty: Callable[[], ErrorBars] | None = field(default=None)
    rms_course: np.ndarray | None = None
    smoothed: np.ndarray | None = None
    answers: TrialAnswers | None = None
    rhythm: Rhythm | None = None

    def __repr__(self) -> str:
        x, y, z = self.position * 1e3
        size = f"{self.peak * 1e9:.1f} nAm"
        if self.rms_course is not None or np.isnan(self.latency):
            size += " rms"
        if not np.isnan(self.latency):
            size += f" at {self.latency * 1e3:z.0f} ms"
        if self.rhythm is not None:
            size = f"power × {self.change:.2f}"
        return f"<Source | {self.kind} at ({x:z.0f}, {y:z.0f}, {z:z.0f}) mm, {size}>"

    @property
    def shown_course(self) -> np.ndarray:
        """What figures and dipoles show: ``rms_course`` if there is one, else ``time_course``."""
        return self.time_course if self.rms_course is None else self.rms_course

    @cached_property
    def error_bars(self) -> ErrorBars:
        """What :attr:`std`, :meth:`band`, :meth:`region` and :meth:`probability_map` draw on."""
        if self.uncertainty is None:
            raise ValueError(
                "The Lasso limit is a point estimate: it has no std, band or region. "
                "Fit with hyperprior='auto' for error bars."
            )
        return self.uncertainty()

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each sample of ``time_course``, given the selected sources."""
        return self.error_bars.std

    def band(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and upper limits of a credible band, sample by sample, in A·m."""
        half_width = ndtri((1 + _checked(level)) / 2) * self.std
        return self.time_course - half_width, self.time_course + half_width

    def region(self, level: float = 0.95) -> np.ndarray:
        """Give the fewest places that hold this source, or its centre, with probability ``level``.

        They are indices into ``forward["source_rr"]``, most probable first. The region says where
        this source is. It does not say that nothing is active elsewhere.
        """
        bars = self.error_bars
        return bars.locations[: np.searchsorted(np.cumsum(bars.probability), _checked(level)) + 1]

    def area_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the limits of a credible interval for :attr:`area`, in cm².

        It needs a fit with ``components="patches"`` on the cortex. A lower limit of 0 means that
        the source may be a dipole. Sizes far beyond the largest radius are not considered.
        """
        if not len(areas := self.error_bars.areas):
            raise ValueError(
                "This source has no area, since it is not a dipole or patch on the cortex."
                if self.area is None or self.kind not in ("dipole", "patch")
                else "An area has an interval only in a fit with components='patches'."
            )
        tails = (1 + np.array([-1, 1]) * _checked(level)) / 2
        low, high = np.interp(tails, np.linspace(0, 1, len(areas)), areas).tolist()
        return low, high

    def probability_map(self) -> Estimate:
        """Give the probability of each location as an MNE estimate with one sample."""
        bars = self.error_bars
        order = np.argsort(bars.locations)
        return self.grid.estimate(
            bars.locations[order], bars.probability[order, None], np.nan_to_num(self.latency), 1.0
        )

    @property
    def change(self) -> float:
        """The power in the data over that in the reference, so below 1 is a decrease.

        Of several bands, it is the one with the most evidence. ``rhythm.changes`` has them all.
        """
        if self.rhythm is None:
            raise ValueError("Only the sources of fit_power have a change.")
        return float(self.rhythm.changes[self.rhythm.band])

    @property
    def p_value(self) -> float:
        """How often noise alone gives a source with this much evidence, anywhere in the search.

        The trials' signs are flipped 200 times, so the least value is 0.005. For ``fit_power`` the
        trials or stretches are permuted 999 times.
        """
        return self._answers.p_value

    @property
    def p_difference(self) -> float:
        """The p-value of a difference between the conditions in this source's time course.

        The trials' labels are permuted. It is corrected over the fitted window and the sources.
        """
        if (value := self._answers.p_difference) is None:
            raise ValueError(
                "p_difference needs two or more conditions with trials of their own: "
                "fit_inverse([left.average(), right.average()], forward, [left, right])."
            )
        return value

    @property
    def stability(self) -> float:
        """The share of 200 random halves of the trials that find this source within 20 mm."""
        return self._stability.share

    def stability_map(self) -> Estimate:
        """Give the share of the halves that put this source at each location, as an estimate."""
        found = self._stability
        return self.grid.estimate(
            found.locations, found.shares[:, None], np.nan_to_num(self.latency), 1.0
        )

    @property
    def _stability(self) -> Stability:
        if (found := self._answers.stability) is None:
            raise ValueError("Only the sources of an average have a stability. See p_value.")
        return found

    @property
    def _answers(self) -> TrialAnswers:
        if self.answers is None:
            raise ValueError(
                "p-values and stability come from the trials. Pass the Epochs behind the average "
                "as the third argument, with the default hyperprior: "
                "fit_inverse(epochs.average(), forward, epochs). fit_power needs Epochs or Raw."
            )
        return self.answers


def _checked(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return level
