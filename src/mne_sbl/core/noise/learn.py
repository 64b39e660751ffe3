"""Learn the noise and the signal's time courses in turn."""

from dataclasses import dataclass, replace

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
    trust : Trust
    """

    whitener: np.ndarray
    focus: np.ndarray
    signal: np.ndarray
    noise_variance: np.ndarray
    n_effective: float
    n_independent: float
    baseline_is_loud: bool
    margin: float
    trust: Trust


@one_thread()
def learn_noise(
    window: np.ndarray,
    baseline: np.ndarray | None,
    gain: np.ndarray,
    layout: Layout,
    moment: np.ndarray | None = None,
    n_samples: float = np.inf,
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
        If ``window`` is not itself the data to fit, a factor of their mean second moment.
    n_samples : float
        The number of samples behind ``moment``, if they are fewer than those of ``window``.
    """
    learner = _Learner(window, gain, layout)
    before = _independent(baseline, learner.background.T)
    if baseline is not None and before.shape[1] >= MIN_SAMPLES:
        view, is_loud = learner.with_baseline(baseline, before)
    else:
        view, is_loud = learner.without_baseline(), False

    signal, noise_variance, n_independent = view.signal(moment, n_samples)
    shares = view.powers / view.powers.sum()
    return LearnedNoise(
        whitener=view.whitener / np.sqrt(view.level),
        focus=view.focus,
        signal=signal,
        noise_variance=noise_variance,
        n_effective=float(np.exp(-np.sum(shares * np.log(shares)))),
        n_independent=n_independent,
        baseline_is_loud=is_loud,
        margin=view.trust.margin * min(learner.excess, MOST_EXCESS),
        trust=view.trust,
    )


class _Learner:
    """Fits the model of the noise twice: roughly, to find the signal, and then without it."""

    def __init__(self, window: np.ndarray, gain: np.ndarray, layout: Layout) -> None:
        self.window, self.layout = window, layout
        self.coefficients = dct(window, norm="ortho")
        self.basis = complement(layout.removed).T
        fields, powers = principal_fields(_capped(self.basis @ gain), KEPT_POWER[layout.is_known])
        self.background = self.basis.T @ (fields * np.sqrt(powers / powers.mean()))
        self.variances = Variances(np.ones(len(gain)), np.full(len(powers), 0.1))

    @property
    def excess(self) -> float:
        """How many times the brain's background multiplies the noise along a lead field."""
        return self.variances.excess(self.background)

    def with_baseline(self, baseline: np.ndarray, before: np.ndarray) -> tuple[View, bool]:
        """Start from ``before``, the baseline's samples. Also tell whether it holds a response."""
        whitener = self._fit(before)
        is_loud = holds_response(baseline, self.window, self._lead(whitener))
        view = self._look(shrink(whitener @ before) @ whitener, BASELINE)
        return self._refit(view, baseline, BASELINE), is_loud

    def without_baseline(self) -> View:
        """Start from what the strongest components leave."""
        is_known = self.layout.is_known
        view = self._look(self.basis, COVARIANCE if is_known else NOTHING)
        samples = view.noise_samples()
        if samples.shape[1] < MIN_SAMPLES:
            return view
        whitener = self._fit(samples, view)
        if is_known and self.excess < TRUSTED_EXCESS:
            return self._look(whitener, COVARIANCE)
        is_plain = self.excess < PLAIN_EXCESS
        view = self._look(whitener, BASELINE if is_plain else NOTHING)
        quiet = quiet_stretches(self.window, self._lead(whitener))
        if quiet is None:
            return self._refit(view, None, view.trust)
        stretches = view.residual()[:, :, quiet].reshape(len(self.window), -1, quiet.shape[1])
        return self._refit(view, stretches, BASELINE if is_plain else QUIET)

    def _refit(self, view: View, quiet: np.ndarray | None, trust: Trust) -> View:
        """Fit the model to all the noise, and draw it toward the samples that have no signal."""
        before = _independent(quiet, view.lead)
        samples = np.hstack([view.noise_samples(), before])
        if samples.shape[1] < MIN_SAMPLES or view.is_noise_free:
            return view
        whitener = self._fit(
            samples, None if view.trust is BASELINE and quiet is not None else view
        )
        return self._look(shrink(whitener @ before) @ whitener, trust)

    def _fit(self, samples: np.ndarray, view: View | None = None) -> np.ndarray:
        """Samples from ``view`` say nothing of the noise along the signal's own fields."""
        layout = self.layout
        if view is not None:
            layout = replace(layout, removed=np.hstack([layout.removed, view.signal_fields()]))
        self.variances = fit_variances(samples, self.background, layout, self.variances)
        return whitener_of(self.variances.covariance(self.background), self.basis)

    def _look(self, whitener: np.ndarray, trust: Trust) -> View:
        return View.of(whitener, self.background, self.coefficients, trust)

    def _lead(self, whitener: np.ndarray) -> np.ndarray:
        return (whitener @ self.background).T @ whitener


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
