"""Decide what the noise is, and record what was assumed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.noise.learn import LearnedNoise, learn_noise
from .covariance import Prewhitener, exact_whitener
from .leadfield import LeadField
from .recording import Recording

#: The brain's background noise is modelled on about this many locations.
BACKGROUND_LOCATIONS = 400


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise that a fit assumed.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n_channels)
        Gives each sample of the noise unit variance. It includes the projectors. For a joint fit
        it suits the conditions' mean ``nave``.
    origin : str
        ``"covariance"``, ``"baseline"`` or ``"learned"``: where the noise's pattern came from.
    description : str
        The same in words.
    scale : float | None
        The noise variance that the data show, over that of ``noise_cov / nave``. None without a
        covariance.
    n_independent : float
        How many independent samples the fitted window is worth.
    baseline : tuple of float | None
        The first and last time of the baseline, if one was used.
    """

    whitener: np.ndarray
    origin: str
    description: str
    scale: float | None
    n_independent: float
    baseline: tuple[float, float] | None

    @property
    def rank(self) -> int:
        """The number of spatial dimensions that were fitted."""
        return len(self.whitener)


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise that a fit will assume, and what the data themselves say."""

    model: NoiseModel
    learned: LearnedNoise


def estimate_noise(
    recording: Recording,
    prewhitener: Prewhitener,
    lead: LeadField,
    baseline_times: np.ndarray | None,
    *,
    trust: bool,
) -> Noise:
    """Learn the noise from the data. With ``trust``, a covariance is used as it is instead."""
    learned = learn(recording, prewhitener, lead)
    whitener = learned.whitener @ prewhitener.matrix
    scale, baseline = None, None
    if prewhitener.is_complete:
        stated = exact_whitener(prewhitener) * np.sqrt(recording.nave)
        gain = lead.sample(BACKGROUND_LOCATIONS // 10)
        scale = float(np.sum((stated @ gain) ** 2) / np.sum((whitener @ gain) ** 2))
        origin, description = "covariance", f"noise_cov / {recording.nave:g}"
        if trust:
            whitener = stated
        else:
            description += f", adjusted to the data, which show {scale:.2g} times that"
    elif baseline_times is not None:
        baseline = float(baseline_times[0]), float(baseline_times[-1])
        origin = "baseline"
        description = (
            f"sensor noise and brain background, from the baseline ({baseline[0] * 1e3:.0f} to "
            f"{baseline[1] * 1e3:.0f} ms) and what the response leaves"
        )
    else:
        origin = "learned"
        description = "sensor noise and brain background, from what the response leaves"
    model = NoiseModel(whitener, origin, description, scale, learned.n_independent, baseline)
    return Noise(model, learned)


def learn(recording: Recording, prewhitener: Prewhitener, lead: LeadField) -> LearnedNoise:
    """Learn the noise in the prewhitener's coordinates."""
    matrix = prewhitener.matrix
    window = np.tensordot(matrix, recording.segments, 1)
    return learn_noise(
        window,
        None if recording.baseline is None else np.tensordot(matrix, recording.baseline, 1),
        matrix @ lead.sample(BACKGROUND_LOCATIONS),
        prewhitener.layout,
        None if recording.moment is None else matrix @ recording.moment,
    )
