"""The data seen through one estimate of the noise's spatial pattern."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import idct

from .bursts import find_bursts
from .spatial import principal_fields
from .temporal import (
    Spectrum,
    Split,
    noise_samples,
    plain_spectrum,
    residual_spectrum,
    split_signal,
    unevenness,
)
from .trust import COVARIANCE, Trust

#: The share of the lead fields' power that defines the directions in which noise can pass for a
#: source, and the fewest such directions that can measure the noise at one frequency.
LEAD_POWER = 0.95
MIN_LEAD = 26
#: If the lead fields reach fewer directions than this, others are added to measure the noise in.
MIN_FOCUS = 40
#: The most components taken for signal at each step of estimating the spectrum. Starting with few
#: keeps slow noise, which fills every dimension of its band, from passing for many components.
COMPONENT_STEPS = (3, 5, 8, None)
#: The noise is taken as at least this share of the data's power, so that the rounding error of
#: noise-free data is not signal.
NOISE_FLOOR = 1e-6

# Without a covariance, the strongest patterns of noise that the model misses stand above the edge
# too. They are steady, where a response is concentrated in time or in frequency.
#: A component less uneven than this (variances within about a factor of 4) is learned as noise.
STEADY = 0.25
#: A response needs one component that is uneven by this log likelihood ratio, which chance
#: rarely reaches, or one that is overwhelming.
UNEVEN = 10.0


@dataclass(frozen=True)
class View:
    """The noise's spectrum and the signal's time courses, given a whitener.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n)
    focus : ndarray, shape (n_focus, rank)
        The principal directions of the whitened lead fields.
    powers : ndarray, shape (n_focus,)
        The lead fields' power in each.
    lead : ndarray, shape (n_lead, n)
        The whitener's rows along the first of them.
    coefficients : ndarray, shape (n, n_segments, n_times)
        The cosine transform of the data.
    trust : Trust
    """

    whitener: np.ndarray
    focus: np.ndarray
    powers: np.ndarray
    lead: np.ndarray
    coefficients: np.ndarray
    trust: Trust
    spectrum: Spectrum
    split: Split
    is_noise_free: bool

    @classmethod
    def of(
        cls, whitener: np.ndarray, background: np.ndarray, coefficients: np.ndarray, trust: Trust
    ) -> "View":
        """Whiten, then estimate the spectrum and the time courses in turn."""
        focus, powers = principal_fields(whitener @ background, 1 - 1e-9, MIN_FOCUS)
        n_lead = int(np.searchsorted(np.cumsum(powers), LEAD_POWER * powers.sum())) + 1
        lead = focus[:, : max(n_lead, MIN_LEAD)].T @ whitener
        leading = np.tensordot(lead, coefficients, 1)
        floor = NOISE_FLOOR * float(np.mean(leading**2)) + 1e-200
        # The directions that lead fields barely reach give a first spectrum with little signal.
        faint = focus[:, min(len(lead), 2 * len(powers) // 3) :].T @ whitener
        spectrum = plain_spectrum(np.tensordot(faint, coefficients, 1), floor)
        for most in COMPONENT_STEPS if trust.margin else (None, None, None):
            courses = _removable(_split(leading, spectrum), spectrum, trust)[:, :most]
            spectrum = residual_spectrum(leading, spectrum, courses, floor)
        is_noise_free = bool(np.median(spectrum.power[:10]) <= floor)
        split = _split(leading, spectrum)
        return cls(
            whitener, focus.T, powers, lead, coefficients, trust, spectrum, split, is_noise_free
        )

    @property
    def level(self) -> float:
        """The variance of one whitened sample of the noise."""
        return self.spectrum.level

    def noise_samples(self) -> np.ndarray:
        """Return what the signal leaves, as independent samples of shape (n, n_samples)."""
        if self.is_noise_free:
            return self.coefficients[:, 0, :0]
        courses = _removable(self.split, self.spectrum, self.trust)
        return noise_samples(self.coefficients, self.spectrum, courses)

    def signal_fields(self) -> np.ndarray:
        """Return the fields, shape (n, k), along which :meth:`noise_samples` hold no noise."""
        return self._weighted() @ _removable(self.split, self.spectrum, self.trust)

    def _weighted(self) -> np.ndarray:
        return (self.coefficients * self.spectrum.weights).reshape(len(self.coefficients), -1)

    def residual(self) -> np.ndarray:
        """Return the data, shape (n, n_segments, n_times), less the components that are signal."""
        courses, weighted = self.split.courses[:, self._is_uneven()], self._weighted()
        left = (weighted - weighted @ courses @ courses.T).reshape(self.coefficients.shape)
        return idct(left / self.spectrum.weights, norm="ortho")

    def _worth(self, n_samples: float) -> tuple[float, float]:
        """Return how many independent samples ``n_samples`` are, and their noise's variance."""
        power, n_seen = self.spectrum.power, self.coefficients[0].size
        if n_samples >= n_seen:
            # The noise is known only as well as the excerpt shows it, so more data add no samples.
            return self.coefficients.shape[1] * power.sum() ** 2 / np.sum(power**2), self.level
        # Much of the slow power around a brief window is unexplained response, and some is noise.
        rate = self.spectrum.n_independent / len(power)
        without_slow = np.median(power[self.spectrum.in_band]) * rate
        return max(n_samples * rate, 1.0), float(
            np.sqrt(self.level * min(without_slow, self.level))
        )

    def _is_uneven(self) -> np.ndarray:
        least = max(2 * UNEVEN / self.split.n_independent, STEADY)
        return unevenness(self.split, self.spectrum) > least

    def signal(
        self, moment: np.ndarray | None, n_samples: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the components' fields, their noise variances and the independent samples.

        If the data were an excerpt, the components come from ``moment``, a factor of the second
        moment of the ``n_samples`` to fit.
        """
        split = self.split
        if moment is None:
            weighted, is_sure = self._weighted(), self._is_uneven()
        else:
            count, level = self._worth(n_samples)
            weighted = moment * np.sqrt(count / level)
            split = split_signal(self.lead @ weighted, count)
            is_sure = split.strengths > self.trust.doubt
        is_sure |= split.strengths > self.trust.overwhelming
        kept = slice(None if is_sure.any() else 0)
        courses, strengths = split.courses[:, kept], split.strengths[kept]
        if moment is None and self.trust is COVARIANCE:
            leading = (self.lead @ weighted).reshape(len(self.lead), *self.coefficients.shape[1:])
            more, their_strengths = find_bursts(leading, courses, int(self.spectrum.in_band.sum()))
            courses, strengths = np.hstack([courses, more]), np.append(strengths, their_strengths)
        # A component near the edge was chosen partly for its noise. In the spiked covariance model
        # that raises the noise across its field by this factor.
        variance = (1 + self.trust.doubt / strengths) ** 2
        return self.focus @ (self.whitener @ (weighted @ courses)), variance, split.n_independent


def _split(leading: np.ndarray, spectrum: Spectrum) -> Split:
    weighted = (leading * spectrum.weights).reshape(len(leading), -1)
    return split_signal(weighted, leading.shape[1] * spectrum.n_independent)


def _removable(split: Split, spectrum: Spectrum, trust: Trust) -> np.ndarray:
    """Return the time courses that are to be kept out of the estimate of the noise."""
    courses = split.courses
    if trust is not COVARIANCE:
        may_be_uneven = unevenness(split, spectrum) > STEADY - UNEVEN / split.n_independent
        courses = courses[:, may_be_uneven | (split.strengths > trust.overwhelming)]
    return courses[:, : split.most_removable]
