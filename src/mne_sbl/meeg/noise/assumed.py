"""Decide what the noise is, and record what was assumed."""

from dataclasses import dataclass, replace

import mne
import numpy as np

from ...core.noise.frame import Frame, side_by_side
from ...core.noise.measure import MeasuredNoise, Stretches, measure_noise
from ...core.noise.pattern import Layout, left_out
from ...core.noise.rank import complement, outside, principal_fields
from ...core.noise.whitening import type_scale
from ...core.threads import one_thread
from ..inputs.channels import Sensors
from ..inputs.recording import Recording
from ..notes import Notes
from ..space.leadfield import LeadField
from .artefacts import artefact_fields
from .covariance import Prewhitener
from .recorded import KeptTrials, sampling_of

#: A stated noise variance that is off by more than this factor earns a warning.
MISSTATED = 20.0
#: That variance is measured away from the lead fields of this many locations.
CHECKED_LOCATIONS = 40


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise that a fit assumed.

    Attributes
    ----------
    whitener : ndarray, shape (rank, n_channels)
        Gives each sample of the noise unit variance. It includes the projectors. For a joint fit
        it suits the conditions' mean ``nave``.
    origin : str
        ``"trials"``, ``"recording"``, ``"covariance"``, ``"baseline"`` or ``"learned"``: what
        the noise was measured on.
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
class AssumedNoise:
    """The noise that a fit will assume and, unless a covariance is used as it stands, its parts.

    ``reference`` is the covariance of the noise as it was recorded, at any scale, with the number
    of samples behind it. ``eyes`` are their fields, shape (n_channels, k).
    """

    model: NoiseModel
    measured: MeasuredNoise | None
    trials: KeptTrials | None = None
    reference: tuple[np.ndarray, float] | None = None
    eyes: np.ndarray | None = None


@one_thread()
def estimate_noise(
    recording: Recording,
    sensors: Sensors,
    lead: LeadField,
    modelled: mne.Info,
    prewhitener: Prewhitener,
    covariance: np.ndarray | None,
    nfree: float,
    stretches: Stretches | None,
    baseline: tuple[float, float] | None,
    *,
    trust: bool,
) -> AssumedNoise:
    """Measure the noise. With ``trust``, a complete covariance is used as it is instead.

    ``modelled`` is the forward's. ``baseline`` holds the first and last time of the baseline, if
    nothing else gives the noise.
    """
    excerpt, sampling = recording.excerpt, sampling_of(recording.evokeds[0].info)
    stated = prewhitener.matrix * np.sqrt(recording.nave)
    origin, description = _described(recording, prewhitener, stretches, baseline)
    scale = None
    if prewhitener.is_complete:
        rows = _unreached(stated, lead)
        quiet = excerpt if recording.baseline is None else recording.baseline
        scale = float(np.median(np.mean((rows @ quiet) ** 2, axis=1)))  # over the samples
    if prewhitener.is_complete and trust:
        frame = Frame.of(rows @ excerpt, sampling, constant=True)
        count = frame.independent_share * recording.n_samples
        return AssumedNoise(NoiseModel(stated, origin, description, scale, count, baseline), None)

    types = np.unique(sensors.types, return_inverse=True)[1]
    unit = type_scale(np.mean(excerpt**2, axis=(0, 2)), types)[:, None]
    rows = prewhitener.matrix * unit.T
    empty = complement((rows / np.linalg.norm(rows, axis=1, keepdims=True)).T)
    reference = None
    if covariance is not None and covariance.ndim == 2 and prewhitener.is_complete:
        reference = covariance, nfree if nfree > len(covariance) else np.inf
    elif covariance is None and recording.baseline_moment is not None:
        covariance, nfree = reference = recording.baseline_moment
    if covariance is not None:
        covariance = np.nan_to_num(np.diag(covariance) if covariance.ndim == 1 else covariance)
        covariance = covariance / (unit * unit.T)
    before = None if recording.baseline is None else recording.baseline / unit
    if covariance is not None and stretches is None and before is not None:
        share = recording.nave / max(nfree, 1)
        if share * before[:, 0].size < 1.1:  # else it has too few samples to be of this baseline
            covariance = left_out(covariance, side_by_side(before) * np.sqrt(share), empty)
    # With a covariance, time zero is only a hint, and a steady field may be a response.
    is_corrected = baseline is not None or recording.evokeds[0].baseline is not None
    artefacts = artefact_fields(modelled, sensors)
    measured = measure_noise(
        excerpt / unit,
        sampling,
        Layout(types, empty, lead.background / unit, artefacts / unit),
        constant=recording.quiet is None or not is_corrected,
        baseline=before,
        covariance=covariance,
        stretches=stretches and replace(stretches, segments=stretches.segments / unit),
    )
    measured = replace(measured, whitener=measured.whitener / unit.T)
    if origin == "covariance":
        description += f", adjusted to the data, whose noise is {scale:.2g} × that"
    count = measured.frame.independent_share * recording.n_samples
    whitener = measured.whitener / np.sqrt(measured.variance)
    model = NoiseModel(whitener, origin, description, scale, count, baseline)
    return AssumedNoise(model, measured, reference=reference, eyes=artefacts[:2].sum(axis=0))


def _described(
    recording: Recording,
    prewhitener: Prewhitener,
    stretches: Stretches | None,
    baseline: tuple[float, float] | None,
) -> tuple[str, str]:
    """Return the noise's origin, and the same in words."""
    if stretches is not None and stretches.is_behind_data:
        return "trials", f"{len(stretches.segments)} trials"
    if stretches is not None:
        return "recording", f"{len(stretches.segments)} stretches of noise"
    if prewhitener.is_complete:
        return "covariance", f"noise_cov / {recording.nave:g}"
    model = "sensor noise and brain background"
    if baseline is None:
        return "learned", f"{model}, fitted to the data"
    start, stop = (f"{time * 1e3:z.0f}" for time in baseline)
    return "baseline", f"{model}, with the baseline from {start} to {stop} ms"


def _unreached(whitener: np.ndarray, lead: LeadField) -> np.ndarray:
    """Return the half or more of a whitener's rows that sources reach least."""
    gain = whitener @ lead.sample(CHECKED_LOCATIONS)
    if not gain.any():
        return whitener
    return outside(principal_fields(gain, 1 - 1e-9)[0][:, : len(gain) // 2], whitener)


def check_stated_noise(
    model: NoiseModel, recording: Recording, is_nave_read: bool, notes: Notes
) -> None:
    """Check a covariance that a hyperprior is about to take at its word."""
    if model.scale is None:
        return
    if is_nave_read and any(e.comment.startswith("Grand average") for e in recording.evokeds):
        raise ValueError(
            "The nave of a grand average counts its inputs, not their trials, so noise_cov / nave "
            "is not its noise. Pass nave=, the total number of trials, or use hyperprior='auto'."
        )
    if recording.samples.any() and not 1 / MISSTATED < model.scale < MISSTATED:
        notes.warn(
            f"The data show {model.scale:.2g} times the noise variance of {model.description}, "
            "which this hyperprior takes as it stands. Check nave and the covariance's unit, or "
            "use hyperprior='auto'."
        )
