"""Pool runs or visits that each have a forward, by moving them all to the sensors of one."""

from collections.abc import Sequence
from typing import TypeAlias

import mne
import numpy as np
from mne.transforms import apply_trans

from ..core.noise.realign import realignment
from .checks.geometry import check_positions
from .checks.screening import broken_channels, peek
from .inputs.channels import Sensors, find_rows, match_channels, sensor_positions
from .inputs.recording import make_evoked
from .noise.covariance import read_covariance
from .noise.recorded import NoiseData
from .notes import Notes
from .space.grid import Grid
from .space.leadfield import LeadField

RunNoise: TypeAlias = mne.Covariance | mne.BaseEpochs | mne.io.BaseRaw | None

#: The currents that carry a field from one geometry to another lie at about this many locations.
CARRIERS = 2000
#: Metres. Locations that are this close in MRI coordinates are the same.
SAME_PLACE = 1e-4


def pool_runs(
    evokeds: Sequence[mne.Evoked],
    forwards: Sequence[mne.Forward],
    noise: RunNoise | Sequence[RunNoise],
    notes: Notes,
) -> tuple[list[mne.Evoked], mne.Forward, mne.Covariance | list[mne.BaseEpochs] | None]:
    """Return the runs as conditions, their one forward, and their noise."""
    noises = noise if isinstance(noise, list | tuple) else [noise] * len(forwards)
    for values, kind in ((evokeds, mne.Evoked), (forwards, mne.Forward), (noises, RunNoise)):
        is_list = isinstance(values, list | tuple) and len(values) == len(forwards) > 0
        if not (is_list and all(isinstance(value, kind) for value in values)):
            raise ValueError(
                "A list of forwards needs a list of as many Evokeds, one for each run. The noise "
                "is one for all, or a list of as many Epochs, Covariances or Raws."
            )
    if len({each is None for each in noises}) > 1:
        raise ValueError("Give the noise of every run, or of none.")
    covariances = [
        each if isinstance(each, mne.Covariance | None) else NoiseData.of(each, [run]).covariance()
        for each, run in zip(noises, evokeds, strict=True)
    ]
    good = [_good(*each, notes) for each in zip(evokeds, forwards, covariances, strict=True)]
    # The last key makes the choice independent of the order. Moving to weaker fields is stable.
    ranks = [
        (forward["nchan"], evoked.nave, -np.nansum(np.abs(forward["sol"]["data"])))
        for evoked, forward in zip(evokeds, forwards, strict=True)
    ]
    first = ranks.index(max(ranks))
    base, info = forwards[first], evokeds[first].info.copy()
    is_kept = np.any([find_rows(info["ch_names"], each.names) >= 0 for each in good], axis=0)
    is_kept &= find_rows(info["ch_names"], base["sol"]["row_names"]) >= 0
    info["bads"] = []
    info = mne.pick_info(info, np.flatnonzero(is_kept), verbose="error")
    target = match_channels([info], base, None)
    moves = [_move(sensors, own, target, base) for sensors, own in zip(good, forwards, strict=True)]
    notes.tell(f"The {len(moves)} runs were moved to the sensors of run {first}, counting from 0.")

    moved = []
    for evoked, sensors, move in zip(evokeds, good, moves, strict=True):
        data = move @ evoked.data[find_rows(sensors.names, evoked.ch_names)]
        own = _timed_as(evoked.info, info)
        moved.append(make_evoked(data, own, evoked.times[0], evoked.comment, evoked.nave))
        moved[-1].baseline, moved[-1].kind = evoked.baseline, evoked.kind
    if noises[0] is None:
        return moved, base, None
    if noises is noise and all(isinstance(each, mne.BaseEpochs) for each in noises):
        return moved, base, [_trials(*each, info) for each in zip(noises, good, moves, strict=True)]
    shares = np.array([evoked.nave for evoked in evokeds]) / sum(e.nave for e in evokeds)
    return moved, base, _pooled(covariances, good, moves, shares, target)


def _good(
    evoked: mne.Evoked, forward: mne.Forward, covariance: mne.Covariance | None, notes: Notes
) -> Sensors:
    """Check a run as a fit would, since moving it spreads a broken channel over the others."""
    sensors = match_channels([evoked.info], forward, covariance, notes=notes)
    places = sensor_positions(forward["info"], sensors)
    check_positions([evoked.info], places, sensors, notes)
    lead = LeadField.from_forward(forward, sensors, Grid.from_forward(forward), "auto")
    matrix = None if covariance is None else read_covariance(covariance, sensors)
    datas, is_referenced = [peek(evoked, sensors)], bool(evoked.info["custom_ref_applied"])
    broken = broken_channels(
        datas, matrix, sensors, places, lead, notes, is_referenced=is_referenced
    )
    return sensors.subset(~broken)


def _move(sensors: Sensors, forward: mne.Forward, target: Sensors, base: mne.Forward) -> np.ndarray:
    """Return the matrix that takes a run's good channels to the target's."""
    to_base = base["mri_head_t"]["trans"] @ np.linalg.inv(forward["mri_head_t"]["trans"])
    if forward["source_nn"].shape != base["source_nn"].shape or not np.allclose(
        apply_trans(to_base, forward["source_rr"]), base["source_rr"], 0, SAME_PLACE
    ):
        raise ValueError(
            "The forwards must share one source space, and be all free or all fixed. Compute each "
            "from the same src, bem and mindist."
        )
    count, turn = base["nsource"], to_base[:3, :3] / np.cbrt(np.linalg.det(to_base))
    some = slice(None, None, max(count // CARRIERS, 1))

    def fields(each: mne.Forward, names: Sequence[str], turn: np.ndarray) -> np.ndarray:
        """Give the gain along the base's x, y and z, shape (n_channels, n_carriers, 3)."""
        gain = each["sol"]["data"].reshape(each["nchan"], count, -1)[:, some]
        axes = each["source_nn"].reshape(count, -1, 3)[some] @ turn.T
        gain = gain[find_rows(names, each["sol"]["row_names"])]
        return np.nan_to_num(np.einsum("cla,lax->clx", gain, axes), posinf=0, neginf=0)

    gain, wanted = fields(forward, sensors.names, turn), fields(base, target.names, np.eye(3))
    gain = sensors.project(gain.reshape(len(gain), -1)).reshape(gain.shape)
    same = find_rows(target.names, sensors.names)[:, None] == np.arange(len(gain))
    move = np.zeros(same.shape)
    for kind, rows in target.groups().items():
        if (columns := sensors.groups().get(kind)) is None:
            raise ValueError(f"One run has no good {kind} channel. Pick the same types in all.")
        block = np.ix_(rows, columns)
        move[block] = realignment(gain[columns], wanted[rows], same[block], sensors.types[columns])
    return sensors.project(move.T).T


def _timed_as(own: mne.Info, info: mne.Info) -> mne.Info:
    return mne.Info({**info, **{key: own[key] for key in ("sfreq", "highpass", "lowpass")}})


def _trials(
    epochs: mne.BaseEpochs, sensors: Sensors, move: np.ndarray, info: mne.Info
) -> mne.BaseEpochs:
    epochs = epochs if epochs.preload else epochs.copy().load_data()
    rows = find_rows(sensors.names, epochs.ch_names)
    if rows.min() < 0:
        raise ValueError("Each run's Epochs must have all the types of channel of its average.")
    data, own = move @ epochs.get_data(rows), _timed_as(epochs.info, info)
    labels = {"events": epochs.events, "event_id": epochs.event_id, "on_missing": "ignore"}
    trials = mne.EpochsArray(data, own, proj=False, verbose="error", **labels)
    return trials.shift_time(epochs.tmin, relative=False)


def _pooled(
    covariances: Sequence[mne.Covariance],
    good: list[Sensors],
    moves: list[np.ndarray],
    shares: np.ndarray,
    target: Sensors,
) -> mne.Covariance:
    """Return the single-trial covariance behind the mean of all the runs' trials."""
    total, is_diagonal = np.zeros((len(target.names),) * 2), True
    for covariance, sensors, move, share in zip(covariances, good, moves, shares, strict=True):
        matrix = np.nan_to_num(read_covariance(covariance, sensors))
        is_diagonal &= matrix.ndim == 1
        total += share * move @ (np.diag(matrix) if matrix.ndim == 1 else matrix) @ move.T
    given = np.diag(total) > 0  # an empty room has no EEG
    data = np.diag(total)[given] if is_diagonal else total[np.ix_(given, given)]
    names, nfree = np.array(target.names)[given].tolist(), sum(c.nfree for c in covariances)
    return mne.Covariance(data, names, [], [], nfree, verbose="error")
