"""The result of fitting MEG/EEG data."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mne

from ..inputs.fitted import Data
from ..inputs.reading import SAMPLES_A_READ
from .apply import Applied, apply_fit
from .dipoles import make_dipoles
from .record import FitRecord
from .region_courses import RegionCourses, Regions, region_courses
from .saving import write_fit
from .summary import N_LISTED, Row, count_sources, source_table, summarize

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class InverseFit(FitRecord):
    """The sources that :func:`~mne_sbl.fit_inverse` found. ``print(fit)`` summarises them.

    A fit of several conditions gives lists where a fit of one gives single objects.

    Attributes
    ----------
    sources : list of Source
        Strongest first, and diffuse activity last. It may be empty; ``notes`` then says why.
    explained_variance : float
        The fraction of the whitened data in the fitted window that the sources explain.
    converged : bool
        Whether the solver reached its stopping rule.
    noise : NoiseModel
        The whitener, and what was assumed to get it.
    notes : tuple of str
        What was decided on the caller's behalf. Each is also logged.
    warnings : tuple of str
        Those of the notes that are reasons to doubt the fit. The summary and the report open
        with them.
    settings : dict
        The options of the call, as plain text and numbers.
    evokeds : tuple of mne.Evoked
        A copy of each condition, in the fitted channels, with the projectors applied. For Epochs
        it is their average and for Raw its first seconds.
    fitted : str
        What was fitted: ``"evoked"``, ``"conditions"`` (a list of them), ``"epochs"``,
        ``"raw"`` or ``"power"``.
    window : tuple of float
        The times of the first and last fitted sample, in seconds.
    sensors : Sensors
        The fitted channels and their projectors.
    grid : Grid
        The source space.
    topographies : ndarray, shape (n_channels, n_waveforms)
        The projected field of each of the sources' waveforms.
    is_fixed : bool
        Whether the orientations are fixed, which makes the scalar estimate signed.
    evidence : LogEvidence | None
        :attr:`log_evidence`, or None for the Lasso limit.
    cost : float | None
        The γ-MAP cost, or the Lasso's objective. None with ``hyperprior="auto"``.
    lead : LeadField | None
        A view of the forward's gain, for :meth:`region_time_courses`. It is not saved.
    change_map : ndarray, shape (n_locations, n_bands) | None
        For ``fit_power``, a beamformer's coarse map of the change, in dB. Group tests read it.
    """

    def __repr__(self) -> str:
        return (
            f"<InverseFit | {count_sources(self)}, "
            f"{self.explained_variance:.0%} of the variance, rank {self.noise.rank}>"
        )

    def __str__(self) -> str:
        return self.summary()

    def table(
        self, subjects_dir: str | Path | None = None, *, n_regions: int = N_LISTED
    ) -> list[Row]:
        """Give one row for each source, strongest first, ready for ``pandas.DataFrame``.

        Parameters
        ----------
        subjects_dir : path | None
            FreeSurfer's folder, for MNI coordinates and labels. The default is MNE's SUBJECTS_DIR.
        n_regions : int
            How many of the strongest sources get ``region_mm``.

        Returns
        -------
        list of dict
            Every row has the same keys, with None for what is not known:

            - ``source`` (from 1), ``kind``, ``name``.
            - ``x_mm``, ``y_mm``, ``z_mm``: head coordinates.
            - ``mni_x``, ``mni_y``, ``mni_z``: MNI305, in mm. ``label``: the atlas's name of the
              place.
            - ``region_mm``: how far the 95% region reaches from the position or, for a bilateral
              source, from the nearer of its two vertices. Diffuse activity has none, and its
              position is the peak of its map.
            - ``area_cm2``, ``peak_nAm``, ``latency_ms``, ``rms_nAm``, ``log_bayes_factor`` and
              ``explained_variance`` (a fraction): as in :class:`~mne_sbl.Source`. Raw has no peak.
            - ``p_value``, ``p_difference`` and ``stability``: the same, if the trials were given as
              the noise. The first call then resamples them, which takes some seconds.
            - ``change`` and ``band``: for ``fit_power``, the ratio of the powers, and its band.
            - ``area_low_cm2``, ``area_high_cm2``: the area's 95% interval, in a fit with patches.

        Examples
        --------
        >>> fit.table()[0]["kind"]
        'dipole'
        """
        return source_table(self, subjects_dir, n_regions=n_regions)

    def summary(
        self, subjects_dir: str | Path | None = None, *, max_sources: int = N_LISTED
    ) -> str:
        """Give the warnings, the strongest sources, the noise model and what was assumed, as text.

        Parameters
        ----------
        subjects_dir : path | None
            As in :meth:`table`.
        max_sources : int
            How many sources are listed.

        Examples
        --------
        >>> "log BF" in fit.summary(max_sources=3)
        True
        """
        return summarize(self, subjects_dir, max_sources=max_sources)

    def apply(
        self,
        inst: Data | Sequence[mne.Evoked],
        *,
        pick_ori: str | None = None,
        active_only: bool = False,
        compact: bool = False,
        diffuse: bool = True,
        return_generator: bool = False,
        start: int | None = None,
        stop: int | None = None,
        buffer_size: int = SAMPLES_A_READ,
    ) -> Applied:
        """Estimate the activity of a fit's sources in other data, with the fit's frozen filter.

        The filter favours the data it was fitted on. For a contrast, fit the conditions together.
        ``inst`` is not changed, and need not be preloaded.

        Parameters
        ----------
        inst : mne.Evoked | mne.Epochs | mne.io.Raw | list
            It needs every fitted channel, in any order and not marked bad, and no projector that
            the fit lacks. The fit's projectors are applied, and EEG may have any common reference.
        pick_ori, active_only
            As in :meth:`InverseFit.to_stc`.
        compact : bool
            Give the signed time courses of ``fit.sources`` as an array, shape (n_sources, n_times),
            in place of each source estimate. For Epochs they are stacked, (n_epochs, n_sources,
            n_times).
        diffuse : bool
            False leaves out diffuse activity, which fills every location and so makes estimates
            large and slow. The focal sources' results are the same either way.
        return_generator : bool
            Yield one result for each epoch, item of a list, or ``buffer_size`` samples of Raw.
        start, stop : int | None
            The first sample of Raw data to use, and the one after the last. Bad annotations do not
            remove samples.
        buffer_size : int
            The samples of Raw data that are read at a time.

        Returns
        -------
        source estimate | ndarray | list | generator
            In A·m. Epochs and lists give a list. Epochs give one result for each of
            ``inst.events``: NaN, with a warning, for an epoch that is rejected on reading and not
            yet dropped.

        Examples
        --------
        >>> courses = fit.apply(epochs, compact=True)
        >>> courses.shape == (len(epochs), len(fit.sources), len(epochs.times))
        True
        """
        return apply_fit(
            self,
            inst,
            pick_ori=pick_ori,
            active_only=active_only,
            compact=compact,
            diffuse=diffuse,
            return_generator=return_generator,
            start=start,
            stop=stop,
            buffer_size=buffer_size,
        )

    def region_time_courses(
        self,
        data: Data | Sequence[mne.Evoked],
        labels: Regions,
        *,
        forward: mne.Forward | None = None,
    ) -> RegionCourses:
        """Give a signed time course for every label or point, whether it has a source or not.

        Each region's filter has unit gain for its own field, and suppresses the noise and the
        fit's other sources. A region that holds a fitted source takes that source's field. The
        :class:`RegionCourses` that come back also hold the leakage between the regions.

        Parameters
        ----------
        data : mne.Evoked | mne.Epochs | mne.io.Raw | list of mne.Evoked
            As for :meth:`apply`. They are not filtered in time.
        labels : list of mne.Label | array, shape (n, 3)
            Points are in head coordinates, in metres.
        forward : mne.Forward | None
            The fit's own. Only a fit that was read from a file needs it.

        Examples
        --------
        >>> regions = fit.region_time_courses(epochs, forward["source_rr"][[0, 100]])
        >>> regions.data.shape == (len(epochs), 2, len(epochs.times))
        True
        """
        return region_courses(self, data, labels, forward)

    def to_dipoles(self) -> list[mne.Dipole]:
        """Give one :class:`mne.Dipole` for each source that is not diffuse.

        The goodness of fit is split among them as by MNE's sparse solvers, so their values add up
        to that of all the dipoles together. For Epochs the amplitude is ``rms_course``, and for Raw
        it is ``rms``, at one time. Their goodness of fit is the source's ``explained_variance``.
        """
        return make_dipoles(self)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the fit to one HDF5 file, which :func:`~mne_sbl.read_fit` opens.

        Error bars, p-values and stability are computed first, and saved with it. The file appears
        whole or not at all.

        Parameters
        ----------
        path : path
            By convention it ends in ``-sbl.h5``.
        overwrite : bool
            Whether to replace a file that is there.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/response-sbl.h5")
        """
        write_fit(self, path, overwrite=overwrite)

    def plot(self, **options: Any) -> Figure:
        """Draw the sources on the brain, above their time courses. It needs no display.

        Parameters
        ----------
        **options
            ``view``, ``subjects_dir``, ``n_sources``, ``color``, ``time``, ``level``, ``truth``,
            ``vmax``, ``title``, ``axes`` and ``show``, as for :func:`mne_sbl.viz.plot_fit`.

        Examples
        --------
        >>> figure = fit.plot(view="head", show=False)
        """
        from ...viz import plot_fit

        return plot_fit(self, **options)
