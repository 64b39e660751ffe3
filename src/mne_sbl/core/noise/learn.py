"""Learn the noise and the signal's time courses in turn."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct

from ..threads import one_thread
from .rank import complement
from .spatial import Layout, Variances, fit_variances, principal_fields, shrink, whitener_of
from .temporal import noise_samples, plain_spectrum
from .view import View

#: The share of the lead fields' power that the search keeps, when the noise's pattern is known and
#: when it is not: learning it will then raise the faint directions. The rest is far below the
#: error of any forward model.
KEPT_POWER = {True: 0.9995, False: 0.99995}
#: Rounds of estimating the noise from what the signal leaves, and the signal from the noise.
ROUNDS = 2
#: Fewer independent samples than this say too little about the noise's pattern to change it.
MIN_SAMPLES = 4
#: A baseline holds a response if its loudest tenth has this many times the power of the epoch's
#: quiet stretches, which noise alone does not reach, and this share of the window's loudest tenth.
LOUD_BASELINE = 7.0
LOUD_SHARE = 0.25


@dataclass(frozen=True)
class LearnedNoise:
    """The noise of a recording, and its signal in units of that noise.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n)
        Gives one sample of the noise unit variance.
    focus : ndarray, shape (n_focus, rank)
        Orthonormal rows: the whitened directions that lead fields reach, most reached first.
    signal : ndarray, shape (n_focus, n_components)
        The field of each temporal component that stands above the noise, in those directions.
    noise_variance : ndarray, shape (n_components,)
        The variance of the noise in each entry of that component.
    n_effective : float
        How many directions a typical lead field spreads over.
    n_independent : float
        How many independent samples the window is worth.
    baseline_is_loud : bool
        Whether the baseline plainly holds a response, so that the rest should be discarded.
    """

    whitener: np.ndarray
    focus: np.ndarray
    signal: np.ndarray
    noise_variance: np.ndarray
    n_effective: float
    n_independent: float
    baseline_is_loud: bool


@one_thread()
def learn_noise(
    window: np.ndarray,
    baseline: np.ndarray | None,
    gain: np.ndarray,
    layout: Layout,
    moment: np.ndarray | None = None,
) -> LearnedNoise:
    """Fit sensor noise and brain background to everything in the data that is not signal.

    Parameters
    ----------
    window : ndarray, shape (n, n_segments, n_times)
        The data to fit, in coordinates where the noise is roughly white.
    baseline : ndarray, shape (n, n_segments, n_baseline) | None
        Data that should hold no signal.
    gain : ndarray, shape (n, n_columns)
        A sample of the lead fields, in the same coordinates.
    layout : Layout
        Which coordinates share a variance.
    moment : ndarray, shape (n, k) | None
        If ``window`` is only an excerpt, a factor of the mean second moment of all the data.
    """
    basis = complement(layout.removed).T
    fields, powers = principal_fields(_capped(basis @ gain), KEPT_POWER[layout.is_known])
    background = basis.T @ (fields * np.sqrt(powers / powers.mean()))
    coefficients = dct(window, norm="ortho")
    quiet = None if baseline is None else dct(baseline, norm="ortho")
    variances = Variances(np.ones(len(gain)), np.full(len(powers), 0.1))

    view, is_loud = None, False
    for _ in range(1 if layout.is_known else ROUNDS):
        before = samples = np.empty((len(gain), 0))
        if quiet is not None:
            seen = np.tensordot(background.T if view is None else view.lead, quiet, 1)
            before = noise_samples(quiet, plain_spectrum(seen, 1e-30), None)
        if view is None and before.shape[1] < MIN_SAMPLES:
            view = View.of(basis, background, coefficients, layout.is_known)
        if view is not None:
            samples = view.noise_samples()
        samples = np.hstack([samples, before])
        if samples.shape[1] < MIN_SAMPLES or not samples.any():
            break
        variances = fit_variances(samples, background, layout, variances)
        whitener = whitener_of(variances.covariance(background), basis)
        if baseline is not None and view is None:
            is_loud = _is_loud(baseline, window, (whitener @ background).T @ whitener)
        whitener = shrink(whitener @ before) @ whitener
        view = View.of(whitener, background, coefficients, layout.is_known)
    if view is None:
        view = View.of(basis, background, coefficients, layout.is_known)

    signal, noise_variance, n_independent = view.signal(moment)
    shares = view.powers / view.powers.sum()
    return LearnedNoise(
        whitener=view.whitener / np.sqrt(view.level),
        focus=view.focus,
        signal=signal,
        noise_variance=noise_variance,
        n_effective=float(np.exp(-np.sum(shares * np.log(shares)))),
        n_independent=n_independent,
        baseline_is_loud=is_loud,
    )


def _is_loud(baseline: np.ndarray, window: np.ndarray, lead: np.ndarray) -> bool:
    """Tell whether the baseline plainly holds a response, as seen through the rows of ``lead``."""
    before, after = (np.sum(np.tensordot(lead, x, 1) ** 2, axis=0) for x in (baseline, window))
    quiet = np.quantile(np.concatenate([before, after], axis=1), 0.25)
    peak, window_peak = (np.mean(x[x >= np.quantile(x, 0.9)]) for x in (before, after))
    return bool(peak > LOUD_BASELINE * quiet and peak > LOUD_SHARE * window_peak)


def _capped(gain: np.ndarray) -> np.ndarray:
    """Scale down the strongest columns, so that points close to a sensor do not dominate."""
    norms = np.linalg.norm(gain, axis=0)
    if not norms.any():
        raise ValueError("The gain is zero: no sensor sees any source. Check the forward model.")
    return gain / np.maximum(norms, np.quantile(norms[norms > 0], 0.75))
