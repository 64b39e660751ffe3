"""Decide what the noise is, and record what was assumed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.noise.learn import MIN_SAMPLES, LearnedNoise, learn_noise
from ..core.noise.spatial import Layout, principal_fields
from .covariance import Prewhitener, exact_whitener
from .leadfield import LeadField
from .notes import Notes
from .recording import Recording

#: A covariance that is used as it stands is compared with the data in this many directions: those
#: that the lead fields of a few locations reach best.
CHECKED_DIRECTIONS = 48
CHECKED_LOCATIONS = 40
#: A stated noise variance that is off by more than this factor earns a warning. Activity
#: that no source explains makes real responses show several times their covariance.
MISSTATED = 20.0
#: Components below this share of the data's power are rounding error.
SILENT = 1e-12
#: A window shorter than either of these holds too little noise to measure.
BRIEF_SAMPLES = 16
BRIEF_SECONDS = 0.06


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
    """The noise that a fit will assume, and what the data themselves say.

    If a covariance is used as it stands, ``learned`` covers only a few of the directions.
    """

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
    scale, baseline = None, None
    if prewhitener.is_complete:
        stated = exact_whitener(prewhitener) * np.sqrt(recording.nave)
        gain = lead.sample(CHECKED_LOCATIONS)
        seen = stated @ gain
    if prewhitener.is_complete and trust and seen.any():
        matrix = (
            principal_fields(seen, 1 - 1e-9, CHECKED_DIRECTIONS)[0][:, :CHECKED_DIRECTIONS].T
            @ stated
        )
        alike = np.zeros(len(matrix), int)
        layout = Layout(alike, alike, np.empty((len(matrix), 0)), is_known=True)
        learned = _learn(recording, matrix, gain, layout)
    else:
        matrix = prewhitener.matrix
        learned = _learn(recording, matrix, lead.background, prewhitener.layout)
    whitener = learned.whitener @ matrix
    if not recording.segments.any():  # no noise to learn: any finite whitener gives the empty fit
        whitener *= np.abs(matrix).max() / np.abs(whitener).max()
    if prewhitener.is_complete:
        scale = float(np.sum(seen**2) / np.sum((whitener @ gain) ** 2))
        origin, description = "covariance", f"noise_cov / {recording.nave:g}"
        if trust:
            whitener = stated
        else:
            description += ", adjusted to the data, "
            description += f"whose noise and diffuse activity are {scale:.2g} × that"
    elif baseline_times is not None:
        baseline = float(baseline_times[0]), float(baseline_times[-1])
        origin = "baseline"
        description = (
            f"sensor noise and brain background, from the baseline ({baseline[0] * 1e3:z.0f} to "
            f"{baseline[1] * 1e3:z.0f} ms) and what the response leaves"
        )
    else:
        origin = "learned"
        description = "sensor noise and brain background, from what the response leaves"
    model = NoiseModel(whitener, origin, description, scale, learned.n_independent, baseline)
    return Noise(model, learned)


def has_silent_baseline(recording: Recording, prewhitener: Prewhitener) -> bool:
    """Tell whether the baseline has no noise, only the sources' tails, as in a simulation."""
    if recording.baseline is None:
        return False
    quiet = recording.baseline.reshape(len(recording.baseline), -1)
    some = np.unique(np.linspace(0, quiet.shape[1] - 1, 4 * MIN_SAMPLES).astype(int))
    scale = np.linalg.norm(prewhitener.matrix, axis=0)[:, None]
    powers = np.linalg.svd(scale * quiet[:, some], compute_uv=False) ** 2 / len(some)
    total = np.sum((scale * recording.samples) ** 2) / recording.samples.shape[1]
    rank = len(prewhitener.matrix) - prewhitener.layout.removed.shape[1]
    return bool(np.sum(powers > SILENT * total) < min(MIN_SAMPLES, rank))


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
    if recording.segments.any() and not 1 / MISSTATED < model.scale < MISSTATED:
        notes.warn(
            f"The data show {model.scale:.2g} times the noise variance of {model.description}, "
            "which this hyperprior takes as it stands. Check nave and the covariance's unit, or "
            "use hyperprior='auto'."
        )


def _learn(
    recording: Recording, matrix: np.ndarray, gain: np.ndarray, layout: Layout
) -> LearnedNoise:
    """Learn the noise in the coordinates of ``matrix``, from around the window if that is brief."""
    segments, moment, n_samples = recording.segments, recording.moment, np.inf
    evoked, window = recording.evokeds[0], recording.window
    brief = max(BRIEF_SAMPLES, round(BRIEF_SECONDS * evoked.info["sfreq"]))
    if recording.fitted in ("evoked", "conditions") and segments.shape[2] < brief < len(
        evoked.times
    ):
        around = slice(max(window.start - 4 * brief, 0), window.stop + 4 * brief)
        n_samples = segments[0].size
        moment = recording.samples / np.sqrt(n_samples)
        pairs = zip(recording.evokeds, recording.weights, strict=True)
        segments = np.stack([each.data[:, around] * weight for each, weight in pairs], axis=1)
    return learn_noise(
        np.tensordot(matrix, segments, 1),
        None if recording.baseline is None else np.tensordot(matrix, recording.baseline, 1),
        (matrix.astype(np.float32) @ gain.astype(np.float32)).astype(float),
        layout,
        None if moment is None else matrix @ moment,
        n_samples,
    )
