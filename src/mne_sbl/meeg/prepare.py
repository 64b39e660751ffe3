"""Check the inputs of a fit and unpack them."""

from collections.abc import Sequence
from dataclasses import replace

import mne
import numpy as np
from mne.utils import logger

from ..core.noise.rank import span
from .checks.definite import check_definite
from .checks.geometry import check_distances, check_positions
from .checks.offsets import without_offsets
from .checks.screening import broken_channels, peek
from .checks.units import check_units
from .engines.problem import InverseProblem
from .inputs.channels import (
    GROUP_NAMES,
    Sensors,
    find_rows,
    match_channels,
    removed_directions,
    sensor_positions,
)
from .inputs.fitted import Data, Fitted
from .inputs.recording import read_recording
from .inputs.window import Baseline, check_baseline, choose_samples, holds_response, lead_in
from .limits import check_problem_size
from .noise.assumed import estimate_noise
from .noise.covariance import diagonal, prewhiten, read_covariance, restricted
from .noise.ranks import Rank
from .noise.recorded import KeptTrials, NoiseData, NoiseInput, is_recorded
from .notes import Notes
from .space.components.context import Context
from .space.components.options import read_components
from .space.grid import Grid
from .space.leadfield import LeadField, Loose

#: The share of a large component's power that is kept: all of it for an explicit hyperprior, and
#: for the default model all that is above the forward's own error.
KEPT_POWER = {True: 1 - 1e-10, False: 0.999}


def prepare(
    evoked: Data | Sequence[mne.Evoked],
    forward: mne.Forward,
    noise_cov: NoiseInput,
    *,
    trust_covariance: bool,
    components: object = "dipoles",
    loose: Loose = "auto",
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Baseline = "auto",
    rank: Rank = None,
    nave: float | Sequence[float] | None = None,
    exclude: Sequence[str] = (),
    projectors: Sequence[mne.Projection] = (),
) -> InverseProblem:
    """Unpack the arguments of :func:`~mne_sbl.fit_inverse`.

    With ``trust_covariance`` the noise is ``noise_cov / nave`` as it stands, unchecked by the data.
    ``exclude`` and ``projectors`` take further channels and fields out of the data.
    """
    insts, fitted = check_types(evoked, forward, noise_cov)
    check_baseline(baseline)
    notes, grid = Notes(), Grid.from_forward(forward)
    recorded = NoiseData.of(noise_cov, insts) if is_recorded(noise_cov) else None
    stated = noise_cov if recorded is None else recorded.covariance()
    sensors = match_channels([inst.info for inst in insts], forward, stated, exclude, notes)
    sensors, lead, covariance = usable_channels(insts, sensors, forward, stated, grid, loose, notes)
    if projectors:
        more = removed_directions(projectors, sensors.names, sensors.types)
        sensors = replace(sensors, removed=span(np.hstack([sensors.removed, more]), 1e-6))
    if covariance is not None and np.isnan(diagonal(covariance)).any():
        lacking = GROUP_NAMES.get(sensors.types[np.isnan(diagonal(covariance))][0], "MEG")
        notes.tell(
            f"noise_cov has no {lacking}, so it is only a start: the noise of all channels is "
            "learned from the data, whatever the hyperprior."
        )
    if noise_cov is not None and isinstance(baseline, tuple | list):
        notes.tell("baseline is not used, since noise_cov gives the noise.")
    if noise_cov is not None or (not fitted.has_times and baseline == "auto"):
        baseline = None

    window, quiet = choose_samples(insts[0], tmin, tmax, baseline, notes)
    if quiet is not None and _is_loud(insts, sensors, quiet):
        notes.tell(
            "The baseline plainly holds a response, so it is fitted too and the noise is learned "
            "from the data."
        )
        window, quiet = choose_samples(insts[0], tmin, tmax, None, notes)
    times = None if quiet is None else tuple(insts[0].times[quiet][[0, -1]].tolist())
    if isinstance(insts[0], mne.Evoked):
        insts = [without_offsets(inst, sensors, lead, quiet, notes) for inst in insts]
    if not fitted.has_times and quiet is not None:
        recorded = NoiseData.of(insts[0], insts, quiet)
    elif noise_cov is not None:
        quiet = lead_in(insts[0], window)
        quiet = None if quiet is None or _is_loud(insts, sensors, quiet) else quiet
    recording = read_recording(insts, fitted, sensors, window, quiet, nave)
    prewhitener = prewhiten(recording, sensors, lead, covariance, rank, insts[0].info, notes)
    stretches = None if recorded is None else recorded.stretches(sensors, recording, notes)
    noise = estimate_noise(
        recording,
        sensors,
        lead,
        forward["info"],
        prewhitener,
        covariance,
        getattr(noise_cov, "nfree", np.inf),
        stretches,
        times,
        trust=trust_covariance,
    )
    if recorded is not None and stretches is not None and stretches.is_behind_data:
        kept = KeptTrials(stretches.segments.astype(np.float32), recorded.members)
        noise = replace(noise, trials=kept)
    logger.info(f"Noise: {noise.model.description}, rank {noise.model.rank}.")
    context = Context(grid, lead, noise.model.whitener, KEPT_POWER[trust_covariance])
    candidates = read_components(components, context)
    return InverseProblem(
        sensors,
        grid,
        lead,
        recording,
        noise,
        candidates,
        context.dipoles(),
        tuple(notes),
        tuple(notes.warnings),
        tuple(notes.mended),
    )


def _is_loud(insts: list[Data], sensors: Sensors, quiet: slice) -> bool:
    """Tell whether an average's baseline holds a response, in any sensor type."""
    if not isinstance(insts[0], mne.Evoked):
        return False
    data = sensors.project(
        np.mean([x.data[find_rows(sensors.names, x.ch_names)] for x in insts], 0)
    )
    return any(holds_response(data[sensors.types == kind], quiet) for kind in set(sensors.types))


def usable_channels(
    insts: list[Data],
    sensors: Sensors,
    forward: mne.Forward,
    noise_cov: mne.Covariance | None,
    grid: Grid,
    loose: Loose,
    notes: Notes,
) -> tuple[Sensors, LeadField, np.ndarray | None]:
    """Check the channels' places and units, and leave out those that are broken."""
    infos, is_average = [inst.info for inst in insts], isinstance(insts[0], mne.Evoked)
    n_samples = len(insts) * len(insts[0].times) if is_average else 0
    check_problem_size(len(sensors.names), len(grid), n_samples)
    lead = LeadField.from_forward(forward, sensors, grid, loose)
    positions = sensor_positions(forward["info"], sensors)
    check_positions(infos, positions, sensors, notes)
    check_distances(positions, sensors, grid, notes)
    covariance = None if noise_cov is None else read_covariance(noise_cov, sensors)
    datas = [peek(inst, sensors) for inst in insts]
    is_referenced = all(info["custom_ref_applied"] for info in infos)
    good = ~broken_channels(
        datas, covariance, sensors, positions, lead, notes, is_referenced=is_referenced
    )
    if not good.all():
        sensors = sensors.subset(good)
        lead, datas = replace(lead, rows=lead.rows[good]), [data[good] for data in datas]
        covariance = None if covariance is None else restricted(covariance, good)
    check_definite(covariance, sensors)
    lead.note_undefined(notes)
    variances = None if covariance is None else diagonal(covariance)
    check_units(datas, variances, sensors, lead, notes, is_average=is_average)
    return sensors, lead, covariance


def check_types(
    evoked: Data | Sequence[mne.Evoked], forward: mne.Forward, noise_cov: NoiseInput
) -> tuple[list[Data], Fitted]:
    """Return the data as a list, and what they are."""
    is_list = isinstance(evoked, list | tuple)
    insts: list[Data] = list(evoked) if is_list else [evoked]
    if is_list and any(isinstance(inst, mne.BaseEpochs | mne.io.BaseRaw) for inst in insts):
        raise TypeError(
            "A list must hold Evokeds, one for each condition. Average the epochs, or join them "
            "with mne.concatenate_epochs (Raw with mne.concatenate_raws) and pass the one object."
        )
    allowed = mne.Evoked if is_list else mne.Evoked | mne.BaseEpochs | mne.io.BaseRaw
    for name, value, kind, reader in (
        *(("evoked", inst, allowed, "read_evokeds") for inst in insts or [evoked]),
        ("forward", forward, mne.Forward, "read_forward_solution"),
        (
            "noise_cov",
            None if is_recorded(noise_cov) else noise_cov,
            mne.Covariance | None,
            "read_cov",
        ),
    ):
        if not isinstance(value, kind):
            raise TypeError(
                f"{name} cannot be of type {type(value).__name__}. The order of the arguments is "
                f"(evoked, forward, noise_cov); read a file with mne.{reader} first. The noise "
                "may be Epochs, a list of them, a Covariance or one Raw. Of a standard head, pass "
                "head.forward."
            )
    if isinstance(evoked, mne.io.BaseRaw):
        return insts, Fitted.RAW
    if isinstance(evoked, mne.BaseEpochs):
        return insts, Fitted.EPOCHS
    first = insts[0]
    for inst in insts:
        if inst.kind == "standard_error":
            raise ValueError("evoked is a standard error, which has no sources. Pass the average.")
        if len(inst.times) != len(first.times) or not np.allclose(inst.times, first.times, 0, 1e-6):
            raise ValueError(
                f"Conditions {first.comment!r} and {inst.comment!r} have different times. Crop and "
                "resample them alike, or fit them separately."
            )
    return insts, Fitted.CONDITIONS if is_list else Fitted.EVOKED
