"""A fit's sources as MNE's dipoles, each with its own share of the goodness of fit."""

from __future__ import annotations

import mne
import numpy as np

from .record import FitRecord
from .source import Source

#: MNE's cut on the singular values of the active fields.
_SPAN_CUT = 1e-6


def is_focal(source: Source) -> bool:
    """Tell whether a source has a place, and so can be a dipole."""
    return source.kind != "diffuse"


def diffuse_source(fit: FitRecord) -> Source | None:
    """Return the fit's diffuse activity, if it has any."""
    return next((source for source in fit.sources if not is_focal(source)), None)


def make_dipoles(fit: FitRecord) -> list[mne.Dipole]:
    """Do the work of :meth:`InverseFit.to_dipoles`."""
    if fit.fitted.is_joint:
        return [make_dipoles(fit.condition(index)) for index in range(len(fit.evokeds))]
    focal = {number: s for number, s in enumerate(fit.sources, 1) if is_focal(s)}
    if not focal:
        return []
    times = fit.times[:1] if not fit.fitted.has_times else fit.times
    if fit.fitted.is_average:
        shares = _shares(fit)
    else:
        shares = np.outer([s.explained_variance for s in focal.values()], np.ones(len(times)))
    return [
        mne.Dipole(
            times.copy(),
            np.tile(source.position, (len(times), 1)),
            np.array([source.rms] if not fit.fitted.has_times else source.shown_course),
            np.tile(source.orientation, (len(times), 1)),
            100 * share,
            name=source.name or f"source {number}",
        )
        for (number, source), share in zip(focal.items(), shares, strict=True)
    ]


def split_goodness(data: np.ndarray, fields: np.ndarray, waveforms: np.ndarray) -> np.ndarray:
    """Split 1 − ‖t − Ax‖²/‖t‖² among the waveforms at each time, as MNE's sparse solvers do.

    Along each left singular vector of A, the power that the fit removes is divided in proportion
    to the squares of the waveforms' contributions. The result has the shape of ``waveforms``.
    """
    basis, strengths, _ = np.linalg.svd(fields, full_matrices=False)
    basis = basis[:, strengths >= _SPAN_CUT * strengths[0]]
    loadings, seen = basis.T @ fields, basis.T @ data
    removed = seen**2 - (seen - loadings @ waveforms) ** 2
    rates = _ratio(removed, loadings**2 @ waveforms**2)
    return _ratio(waveforms**2 * (loadings.T**2 @ rates), np.sum(data**2, axis=0))


def _shares(fit: FitRecord) -> np.ndarray:
    """Give each focal source's goodness of fit at each time, as a fraction."""
    data, whitener = fit.evokeds[0].data, fit.noise.whitener
    sizes = [len(source.kernel) for source in fit.sources]
    used = np.repeat([is_focal(source) for source in fit.sources], sizes)
    focal = [source for source in fit.sources if is_focal(source)]
    # The split depends on the scale of the fields: MNE's are those of a unit moment.
    moments = np.concatenate([np.linalg.norm(s.pattern, axis=1).sum(axis=0) for s in focal])
    fields = _ratio(whitener @ fit.topographies[:, used], moments)
    waveforms = moments[:, None] * (fit.kernel[used] @ data)
    starts = np.cumsum([0, *(len(source.kernel) for source in focal[:-1])])
    return np.add.reduceat(split_goodness(whitener @ data, fields, waveforms), starts)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
