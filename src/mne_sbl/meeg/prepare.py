"""Check the inputs of a fit and unpack them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mne
import numpy as np
from mne.utils import logger

from .channels import match_channels
from .components.context import Context
from .components.options import read_components
from .covariance import Rank, prewhiten
from .grid import Grid
from .leadfield import LeadField, Loose
from .noise import estimate_noise
from .problem import InverseProblem
from .recording import read_recording
from .window import Baseline, check_baseline, choose_samples

#: The share of a large component's power that is kept: all of it for an explicit hyperprior, and
#: for the default model all that is above the forward's own error.
KEPT_POWER = {True: 1 - 1e-10, False: 0.999}


def prepare(
    evoked: Any,
    forward: mne.Forward,
    noise_cov: mne.Covariance | None,
    *,
    trust_covariance: bool,
    components: Any = "dipoles",
    loose: Loose = "auto",
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Baseline = "auto",
    rank: Rank = None,
    nave: float | Sequence[float] | None = None,
) -> InverseProblem:
    """Unpack the arguments of :func:`~mne_sbl.fit_inverse`.

    With ``trust_covariance`` the noise is ``noise_cov / nave`` as it stands, unchecked by the data.
    """
    insts, fitted = _check_types(evoked, forward, noise_cov)
    check_baseline(baseline)
    sensors = match_channels([inst.info for inst in insts], forward, noise_cov)
    grid = Grid.from_forward(forward)
    lead = LeadField.from_forward(forward, sensors, grid, loose)
    if noise_cov is not None or (fitted == "raw" and baseline == "auto"):
        baseline = None

    while True:
        notes: list[str] = []
        window, quiet = choose_samples(insts[0], tmin, tmax, baseline, notes)
        recording = read_recording(insts, fitted, sensors, window, quiet, nave)
        prewhitener = prewhiten(recording, sensors, noise_cov, rank, insts[0].info)
        times = None if quiet is None else insts[0].times[quiet]
        noise = estimate_noise(recording, prewhitener, lead, times, trust=trust_covariance)
        if not noise.learned.baseline_is_loud:
            break
        baseline = None
    for note in [*notes, f"Noise: {noise.model.description}, rank {noise.model.rank}."]:
        logger.info(note)
    context = Context(grid, lead, noise.model.whitener, KEPT_POWER[trust_covariance])
    candidates = read_components(components, context)
    return InverseProblem(
        sensors, grid, lead, recording, noise, candidates, context.dipoles(), tuple(notes)
    )


def _check_types(evoked: Any, forward: Any, noise_cov: Any) -> tuple[list[Any], str]:
    """Return the data as a list, and what they are."""
    is_list = isinstance(evoked, list | tuple)
    insts = list(evoked) if is_list else [evoked]
    allowed = mne.Evoked if is_list else mne.Evoked | mne.BaseEpochs | mne.io.BaseRaw
    for name, value, kind, reader in (
        *(("evoked", inst, allowed, "read_evokeds") for inst in insts or [evoked]),
        ("forward", forward, mne.Forward, "read_forward_solution"),
        ("noise_cov", noise_cov, mne.Covariance | None, "read_cov"),
    ):
        if not isinstance(value, kind):
            raise TypeError(
                f"{name} cannot be of type {type(value).__name__}. The order of the arguments is "
                f"(evoked, forward, noise_cov); read a file with mne.{reader} first."
            )
    if isinstance(evoked, mne.io.BaseRaw):
        return insts, "raw"
    if isinstance(evoked, mne.BaseEpochs):
        return insts, "epochs"
    first = insts[0]
    for inst in insts:
        if inst.kind == "standard_error":
            raise ValueError("evoked is a standard error, which has no sources. Pass the average.")
        if len(inst.times) != len(first.times) or not np.allclose(inst.times, first.times, 0, 1e-6):
            raise ValueError(
                f"Conditions {first.comment!r} and {inst.comment!r} have different times. Crop and "
                "resample them alike, or fit them separately."
            )
    return insts, "conditions" if is_list else "evoked"
