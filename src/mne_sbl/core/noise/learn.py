"""Learn the noise and the signal's time courses in turn."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct

from ..threads import one_thread
from .loudness import holds_response, quiet_stretches
from .rank import complement
from .spatial import Layout, Variances, fit_variances, principal_fields, shrink, whitener_of
from .temporal import noise_samples, plain_spectrum
from .trust import BASELINE, COVARIANCE, NOTHING, QUIET, Trust
from .view import View

#: The share of the lead fields' power that the search keeps, when the noise's pattern is known and
#: when it is not: learning it will then raise the faint directions. The rest is far below the
#: error of any forward model.
KEPT_POWER = {True: 0.9995, False: 0.99995}
#: A covariance is trusted unless the brain's background raises the noise along the lead fields by
#: this factor, as it does over an empty room's. Without a covariance, noise that it raises by less
#: than the second is plain sensor noise, which the model describes well.
TRUSTED_EXCESS = 2.5
PLAIN_EXCESS = 1.5
#: A greater factor says only that the sensors are quiet.
MOST_EXCESS = 50.0
#: Fewer independent samples than this say too little about the noise's pattern to change it.
MIN_SAMPLES = 4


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
    margin : float
        The log Bayes factor that a source must have to spare, for noise that the model misses.
    model_error : float
        The least relative error of a whitened field.
    """

    whitener: np.ndarray
    focus: np.ndarray
    signal: np.ndarray
    noise_variance: np.ndarray
    n_effective: float
    n_independent: float
    baseline_is_loud: bool
    margin: float
    model_error: float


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

    def look(whitener: np.ndarray, trust: Trust) -> View:
        return View.of(whitener, background, coefficients, trust)

    # First the model alone is fitted: to the baseline, or else to what the signal leaves.
    variances = Variances(np.ones(len(gain)), np.full(len(powers), 0.1))
    trust = COVARIANCE if layout.is_known else NOTHING
    samples = before = _independent(baseline, background.T)
    view, is_loud = None, False
    if before.shape[1] < MIN_SAMPLES:
        view = look(basis, trust)
        samples = np.hstack([view.noise_samples(), before])
    if samples.shape[1] >= MIN_SAMPLES:
        variances = fit_variances(samples, background, layout, variances)
        whitener = whitener_of(variances.covariance(background), basis)
        is_plain = variances.excess(background) < (
            TRUSTED_EXCESS if layout.is_known else PLAIN_EXCESS
        )
        if layout.is_known and is_plain:
            view = look(whitener, COVARIANCE)
        else:
            # Then it is refitted to all the noise, and drawn toward the samples that have no signal.
            lead = (whitener @ background).T @ whitener
            if baseline is not None and before.shape[1] >= MIN_SAMPLES:
                is_loud, trust = holds_response(baseline, window, lead), BASELINE
                view = look(shrink(whitener @ before) @ whitener, trust)
            else:
                trust = BASELINE if is_plain else NOTHING
                view = look(whitener, trust)
                if baseline is None and (quiet := quiet_stretches(window, lead)) is not None:
                    baseline = view.residual()[:, :, quiet].reshape(len(gain), -1, quiet.shape[1])
                    trust = BASELINE if is_plain else QUIET
            before = _independent(baseline, view.lead)
            samples = np.hstack([view.noise_samples(), before])
            if samples.shape[1] >= MIN_SAMPLES and not view.is_noise_free:
                variances = fit_variances(samples, background, layout, variances)
                whitener = whitener_of(variances.covariance(background), basis)
                view = look(shrink(whitener @ before) @ whitener, trust)
    assert view is not None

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
        margin=view.trust.margin * min(variances.excess(background), MOST_EXCESS),
        model_error=view.trust.model_error,
    )


def _independent(quiet: np.ndarray | None, lead: np.ndarray) -> np.ndarray:
    """Turn stretches with no signal into independent samples, by their spectrum along ``lead``."""
    if quiet is None or not quiet.any():
        return np.empty((lead.shape[1], 0))
    coefficients = dct(quiet, norm="ortho")
    seen = np.tensordot(lead, coefficients, 1)
    return noise_samples(coefficients, plain_spectrum(seen, 1e-12 * np.mean(seen**2)), None)


def _capped(gain: np.ndarray) -> np.ndarray:
    """Scale down the strongest columns, so that points close to a sensor do not dominate."""
    norms = np.linalg.norm(gain, axis=0)
    if not norms.any():
        raise ValueError("The gain is zero: no sensor sees any source. Check the forward model.")
    return gain / np.maximum(norms, np.quantile(norms[norms > 0], 0.75))
