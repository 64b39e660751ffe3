"""Fit a dipole or a mirrored pair to each of several maps, such as ICA's components."""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
from mne.preprocessing import ICA
from scipy.special import logsumexp, softmax

from ...core.events.dipole_scan import NEIGHBOURS, OffGrid, map_evidence
from ..checks.geometry import check_positions
from ..inputs.channels import find_rows, fitted_channels, match_channels, sensor_positions
from ..inputs.moments import check_finite
from ..noise.artefacts import artefact_fields
from ..notes import Notes
from ..space.anatomy import Anatomy
from ..space.components.bilateral import Bilateral
from ..space.grid import Grid
from .located import STRONG, free_dipoles, place_columns, region_of

#: What may explain a map: a dipole, a pair with mirrored moments or with free ones, and two
#: artefacts. These are the log prior odds of each, and the mark that it gives.
LOG_PRIORS = np.array([0, -STRONG - np.log(2), -STRONG - np.log(2), 0, 0])
MARKS = (None, None, None, "eyes", "one channel")
#: A map with more residual variance than this is not one brain source. It is EEGLAB's usual limit.
MOST_RESIDUAL = 0.15
#: The most maps, which are scanned together, and the fewest channels: a pair has nine unknowns.
MAX_MAPS, FEWEST_CHANNELS = 512, 12


@dataclass(frozen=True, eq=False, repr=False)
class Topographies:
    """What :func:`~mne_sbl.fit_topographies` found. ``print`` it for a summary.

    Attributes
    ----------
    maps : mne.Evoked
        In the fitted channels, with the projectors applied. Each sample is a map.
    places, regions : list of ndarray
        Each map's one or two positions in metres, and its 95% region as indices into ``grid``.
    rows : list of dict
        The part of :meth:`table` that needs no anatomy.
    """

    maps: mne.Evoked
    grid: Grid
    places: list[np.ndarray]
    regions: list[np.ndarray]
    rows: list[dict[str, object]]

    def __repr__(self) -> str:
        kinds = [row["mark"] or row["kind"] for row in self.rows]
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
        return f"{len(kinds)} maps: {counts}."

    def table(self, subjects_dir: str | Path | None = None) -> list[dict[str, object]]:
        """Give a row for each map, with the place of its stronger dipole as in ``fit.table()``.

        ``map`` counts from 0, as ICA does. ``kind`` is ``"dipole"`` or ``"bilateral"``, and
        ``log_bf_pair`` the evidence for the latter. ``residual_variance`` is a fraction. ``mark``
        is None for a brain source, and else ``"eyes"``, ``"one channel"`` or ``"unexplained"``.
        """
        anatomy = Anatomy.find(self.grid, subjects_dir)
        return [
            row | place_columns(anatomy, places, region)
            for row, places, region in zip(self.rows, self.places, self.regions, strict=True)
        ]


def fit_topographies(
    maps: ICA | mne.Evoked | np.ndarray, forward: mne.Forward, info: mne.Info | None = None
) -> Topographies:
    """Fit each map by least squares with a dipole or, if the odds are over 20, a mirrored pair.

    The residual variance is DIPFIT's: the share of the map's power that is left, against the
    average reference. A map is marked if that is over 15%, or if the eyes or one channel do better.

    Parameters
    ----------
    maps : ICA | mne.Evoked | ndarray, shape (n_channels, n_maps)
        Patterns, not filters, in any unit. Each sample of an Evoked is a map.
    forward : mne.Forward
    info : mne.Info | None
        An array's channels and projectors. Its rows are all of these, or the good MEG and EEG
        channels. By default they are the forward's.

    Returns
    -------
    Topographies

    Examples
    --------
    >>> maps = forward["sol"]["data"][:, [300, 900]]
    >>> [row["kind"] for row in mne_sbl.fit_topographies(maps, forward).table()]
    ['dipole', 'dipole']
    """
    data, info = _read(maps, forward, info)
    sensors, grid = match_channels([info], forward, None), Grid.from_forward(forward)
    check_positions([info], sensor_positions(forward["info"], sensors), sensors, Notes())
    rows, count = find_rows(sensors.names, info["ch_names"]), len(sensors.names)
    check_finite(data[rows], sensors.names)
    projector = sensors.project(np.eye(count))
    shown = projector @ data[rows]
    is_flat = np.abs(shown).max(axis=0) <= 1e-9 * np.abs(data[rows]).max(axis=0)
    if count < FEWEST_CHANNELS or not 0 < len(is_flat) <= MAX_MAPS:
        raise ValueError(
            f"Pass 1 to {MAX_MAPS} maps of at least {FEWEST_CHANNELS} good channels. These are "
            f"{len(is_flat)} maps of {count}."
        )
    if is_flat.any():
        raise ValueError(f"Maps {np.flatnonzero(is_flat)}, from 0, are flat. Leave them out.")
    # Only the sensor types are weighed against each other, by the size of the brain's fields.
    sizes = np.nanmean(np.abs(forward["sol"]["data"]), axis=1)
    sizes = sizes[find_rows(sensors.names, forward.ch_names)]
    whitener = projector / [[np.median(sizes[sensors.types == kind])] for kind in sensors.types]
    context, gain = free_dipoles(forward, sensors, grid, whitener)
    unit = whitener @ (shown / np.abs(shown).max(axis=0))
    unit /= np.linalg.norm(unit, axis=0)

    sets = [context.dipoles(), *Bilateral().build(context), *Bilateral(False).build(context)]
    eyes = whitener @ artefact_fields(forward["info"], sensors)[:2].sum(axis=0)
    gains = [*(each.gain(gain) for each in sets), eyes.T.reshape(-1, 3, count), whitener.T[:, None]]
    lefts, logs = zip(*(map_evidence(each, unit) for each in gains), strict=True)
    evidences = np.transpose([logsumexp(each, axis=0, b=1 / len(each)) for each in logs])
    can_refine = context.lead.n_axes == 3 and len(grid) >= NEIGHBOURS
    off_grid = OffGrid(grid.positions, context.to_head @ gain) if can_refine else None
    places, regions, described = [], [], []
    for number, odds in enumerate(evidences + LOG_PRIORS):
        kind, winner = odds[: len(sets)].argmax(), odds.argmax()
        own, scores = sets[kind], logs[kind][:, number]
        locations = own.pattern(scores.argmax(), context.lead)[0]
        place = grid.positions[locations[np.argsort(lefts[0][locations, number])]]
        left = float(lefts[kind][scores.argmax(), number])
        if not kind and off_grid:
            point, left = off_grid.refined(place[0], unit[:, number])
            place = point[None]
        places.append(place)
        regions.append(region_of(own, np.arange(own.count), softmax(scores), context))
        least = left if winner == kind else lefts[winner][:, number].min()
        mark = MARKS[winner] if least <= MOST_RESIDUAL else "unexplained"
        row = {"map": number, "kind": own.kind, "mark": mark, "residual_variance": left}
        described.append(row | {"log_bf_pair": float(odds[1:3].max() - odds[0] + STRONG)})
    evoked = mne.EvokedArray(shown, mne.pick_info(info, rows), verbose="error")
    return Topographies(evoked, grid, places, regions, described)


def _read(
    maps: ICA | mne.Evoked | np.ndarray, forward: mne.Forward, info: mne.Info | None
) -> tuple[np.ndarray, mne.Info]:
    """Return the maps as columns in the channels' own units, and those channels."""
    if isinstance(maps, mne.Evoked):
        return maps.data, maps.info
    if isinstance(maps, ICA):  # its components are those of channels that were scaled or whitened
        if maps.current_fit == "unfitted":
            raise ValueError("The ICA has no components yet. Call ica.fit first.")
        components, scaling = maps.get_components(), maps.pre_whitener_
        back = np.diag(scaling[:, 0]) if maps.noise_cov is None else np.linalg.pinv(scaling)
        return back @ components, maps.info
    if info is None:
        info = mne.create_info(forward.ch_names, 1.0, forward["info"].get_channel_types())
    data = np.asarray(maps if isinstance(maps, np.ndarray | list | tuple) else ())
    good = [name for name in fitted_channels(info) if name not in info["bads"]]
    if data.shape[:1] == (len(good),):  # as MNE's ICA and decoders pick them
        info = mne.pick_info(info, find_rows(good, info["ch_names"]))
    if data.dtype.kind not in "fi" or data.ndim not in (1, 2) or len(data) != info["nchan"]:
        raise ValueError(
            f"maps must be an ICA, an Evoked, or real numbers of shape ({info['nchan']}, n_maps). "
            "Transpose CSP's patterns_, and pass info if the channels are not the forward's."
        )
    return data.reshape(len(data), -1), info
