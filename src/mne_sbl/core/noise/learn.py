"""Learn the noise and the signal's time courses in turn."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.linalg import lapack

from .rank import complement
from .spatial import Layout, Variances, fit_variances, principal_fields, shrink
from .temporal import (
    NOISE_FLOOR,
    Spectrum,
    Split,
    noise_samples,
    plain_spectrum,
    residual_spectrum,
    split_signal,
)

#: The share of the lead fields' power that the search keeps. What is dropped is far below the
#: error of any forward model.
KEPT_POWER = 0.9995
#: The share of it that defines the directions in which noise can pass for a source.
LEAD_POWER = 0.95
#: With fewer directions than this, the noise at one frequency could not be measured.
MIN_LEAD = 20
#: Rounds of estimating the noise from what the signal leaves, and the signal from the noise.
ROUNDS = 2
#: Fewer independent samples than this say too little about the noise's pattern to change it.
MIN_SAMPLES = 4
#: A baseline with this many times the power of the noise holds a response.
LOUD_BASELINE = 3.0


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
        Its noise has unit variance.
    n_effective : float
        How many directions a typical lead field spreads over.
    n_independent : float
        How many independent samples the window is worth.
    baseline_is_loud : bool
        Whether the baseline plainly holds a response. It was then not used.
    """

    whitener: np.ndarray
    focus: np.ndarray
    signal: np.ndarray
    n_effective: float
    n_independent: float
    baseline_is_loud: bool


@dataclass(frozen=True)
class _View:
    """The data through one estimate of the noise."""

    whitener: np.ndarray
    focus: np.ndarray
    powers: np.ndarray
    lead: np.ndarray
    spectrum: Spectrum
    split: Split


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
    fields, powers = principal_fields(_capped(basis @ gain), KEPT_POWER)
    background = basis.T @ (fields * np.sqrt(powers / powers.mean()))
    coefficients = dct(window, norm="ortho")
    view = _view(basis, background, coefficients, None)
    quiet = None if baseline is None else dct(baseline, norm="ortho")
    variances = Variances(np.ones(len(gain)), np.full(len(powers), 0.1))
    is_loud = False
    for round_number in range(ROUNDS):
        samples = noise_samples(coefficients, view.spectrum, view.split.removable)
        if view.spectrum.power.max() <= _floor(np.tensordot(view.lead, coefficients, 1)):
            samples = samples[:, :0]  # noise-free data
        before = samples[:, :0]
        if quiet is not None:
            spectrum = plain_spectrum(np.tensordot(view.lead, quiet, 1), 1e-30)
            before = noise_samples(quiet, spectrum, np.empty((quiet[0].size, 0)))
        samples = np.hstack([samples, before])
        if samples.shape[1] < MIN_SAMPLES:
            break
        variances = fit_variances(samples, background, layout, variances)
        whitener = _whitener(variances.covariance(background), basis)
        if round_number == ROUNDS - 1:
            whitener = shrink(whitener @ before) @ whitener
        view = _view(whitener, background, coefficients, view.spectrum)
    return _result(view, coefficients, moment, is_loud)


def _view(
    whitener: np.ndarray, background: np.ndarray, coefficients: np.ndarray, last: Spectrum | None
) -> _View:
    """Whiten, then find the noise's spectrum and the signal's time courses in turn."""
    focus, powers = principal_fields(whitener @ background, 1 - 1e-9)
    n_lead = int(np.searchsorted(np.cumsum(powers), LEAD_POWER * powers.sum())) + 1
    lead = focus[:, : max(n_lead, MIN_LEAD)].T @ whitener
    leading = np.tensordot(lead, coefficients, 1)
    floor = _floor(leading)
    # The directions that lead fields barely reach give a first spectrum with little signal in it.
    faint = focus[:, min(len(lead), 2 * len(powers) // 3) :].T @ whitener
    spectrum = plain_spectrum(np.tensordot(faint, coefficients, 1), floor)
    for _ in range(3):
        split = _split(leading, spectrum)
        spectrum = residual_spectrum(leading, spectrum, split.removable, floor)
    return _View(whitener, focus.T, powers, lead, spectrum, _split(leading, spectrum))


def _split(leading: np.ndarray, spectrum: Spectrum) -> Split:
    weighted = (leading * spectrum.weights).reshape(len(leading), -1)
    return split_signal(weighted, leading.shape[1] * spectrum.n_independent)


def _result(
    view: _View, coefficients: np.ndarray, moment: np.ndarray | None, is_loud: bool
) -> LearnedNoise:
    spectrum, split = view.spectrum, view.split
    level = spectrum.power.mean()
    weighted = (coefficients * spectrum.weights).reshape(len(coefficients), -1)
    if moment is not None:
        # The noise is known only as well as the excerpt shows it, so more data add no samples.
        count = coefficients.shape[1] * spectrum.power.sum() ** 2 / np.sum(spectrum.power**2)
        weighted = moment * np.sqrt(count / level)
        split = split_signal(view.lead @ weighted, count)
    signal = view.focus @ (view.whitener @ (weighted @ split.courses))
    shares = view.powers / view.powers.sum()
    return LearnedNoise(
        whitener=view.whitener / np.sqrt(level),
        focus=view.focus,
        signal=signal / np.sqrt(split.noise_variance),
        n_effective=float(np.exp(-np.sum(shares * np.log(shares)))),
        n_independent=split.n_independent,
        baseline_is_loud=is_loud,
    )


def _floor(leading: np.ndarray) -> float:
    return NOISE_FLOOR * float(np.mean(leading**2)) + 1e-200


def _capped(gain: np.ndarray) -> np.ndarray:
    """Scale down the strongest columns, so that points close to a sensor do not dominate."""
    norms = np.linalg.norm(gain, axis=0)
    cap = np.quantile(norms[norms > 0], 0.75)
    return gain / np.maximum(norms, cap)


def _whitener(covariance: np.ndarray, basis: np.ndarray) -> np.ndarray:
    if len(basis) == len(covariance):
        return lapack.dtrtri(np.linalg.cholesky(covariance), lower=1)[0]
    return lapack.dtrtri(np.linalg.cholesky(basis @ covariance @ basis.T), lower=1)[0] @ basis
