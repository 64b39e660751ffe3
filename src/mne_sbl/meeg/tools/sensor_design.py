"""The few sensors of a forward model that say most about a region."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import mne
import numpy as np

from ...core.checks import non_negative_number, positive_integer
from ...core.information import choose_channels
from ..inputs.channels import Sensors, find_rows, listing, match_channels
from ..noise.covariance import diagonal, read_covariance
from ..space.components.lookup import LABELS, label_locations
from ..space.grid import Grid
from ..space.leadfield import LeadField, Loose

Region: TypeAlias = mne.Label | Sequence[mne.Label] | np.ndarray | None

#: The independent noise added to each channel, as a share of its type's mean variance. Projectors
#: and SSS leave directions with no noise, which a few sensors on their own could not reproduce.
REGULARIZATION = 0.05


@dataclass(frozen=True, eq=False)
class SensorSelection:
    """The chosen sensors, best first.

    Attributes
    ----------
    names : list of str
        Ready for ``evoked.pick``. Any EEG reference is one of them.
    information : ndarray, shape (n_sensors,)
        What the first 1, 2, ... sensors say about the region, in bits a sample.
    """

    names: list[str]
    information: np.ndarray


def select_sensors(
    forward: mne.Forward,
    n_sensors: int,
    region: Region = None,
    noise_cov: mne.Covariance | None = None,
    *,
    amplitude: float = 30e-9,
    background: float = 0.0,
    nave: float = 1,
    loose: Loose = "auto",
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> SensorSelection:
    """Choose, one at a time, the sensors that most lower the entropy of a region's sources.

    The sources are independent and Gaussian. EEG counts only through differences among the chosen
    electrodes, so the reference of the forward and of the covariance does not matter, and k
    electrodes give k − 1 signals. Projectors are not applied: they need the channels left out.

    Parameters
    ----------
    forward : mne.Forward
        For every place a sensor could go. Bad channels are left out.
    n_sensors : int
        How many channels to choose, those of ``include`` among them.
    region : mne.Label, list of mne.Label, or array
        Labels, or indices or a mask into ``forward["source_rr"]``. By default, everywhere.
    noise_cov : mne.Covariance
        The noise, ongoing brain activity included. By default MNE's ad hoc one, which is
        independent noise at about the level of an average.
    amplitude, background : float
        The root of the summed squared dipole moments in the region, and of the interfering ones
        outside it, in A·m. The weaker the signal, the closer the sensors crowd on the region.
    nave : float
        The number of trials to be averaged, which divides the covariance.
    loose : float, dict or "auto"
        As in :func:`~mne_sbl.fit_inverse`.
    include, exclude : sequence of str
        Channels that must be chosen, such as a fixed reference, and that must not be.

    Returns
    -------
    SensorSelection

    Examples
    --------
    >>> occipital = forward["source_rr"][:, 1] < -0.05
    >>> len(mne_sbl.select_sensors(forward, 8, occipital, noise_cov).names)
    8
    """
    if not (isinstance(forward, mne.Forward) and isinstance(noise_cov, mne.Covariance | None)):
        raise TypeError(
            "forward must be an mne.Forward and noise_cov an mne.Covariance or None. The order of "
            "the arguments is (forward, n_sensors, region, noise_cov)."
        )
    if not (non_negative_number("amplitude", amplitude) and non_negative_number("nave", nave)):
        raise ValueError(f"amplitude and nave must be above zero. Got {amplitude!r} and {nave!r}.")
    info = _channel_info(forward)
    _rows("exclude", exclude, info["ch_names"])
    if noise_cov is None:
        noise_cov = mne.make_ad_hoc_cov(info, verbose=False)
    sensors = match_channels([info], forward, noise_cov, _as_list(exclude))
    first = _rows("include", include, sensors.names)
    is_eeg = sensors.types == "eeg"
    least = max(len(first), 1 + is_eeg.all())
    if not least <= positive_integer("n_sensors", n_sensors) <= len(sensors.names):
        raise ValueError(
            f"n_sensors must be from {least} to {len(sensors.names)}, the number of good channels, "
            f"not {n_sensors}. It counts those of include, and EEG needs one for the reference."
        )
    grid = Grid.from_forward(forward)
    inside = _read_region(region, grid)
    lead = LeadField.from_forward(forward, sensors, grid, loose)
    noise = _noise(noise_cov, sensors) / nave
    if non_negative_number("background", background) and not inside.all():
        noise += background**2 * _field_covariance(lead, np.flatnonzero(~inside))
    signal = amplitude**2 * _field_covariance(lead, np.flatnonzero(inside))
    order, nats = choose_channels(signal, noise, n_sensors, floating=is_eeg, first=first)
    return SensorSelection([sensors.names[row] for row in order], nats / np.log(2))


def _channel_info(forward: mne.Forward) -> mne.Info:
    """Return the forward's channels as a full Info, which its own is not when read from a file."""
    stored = forward["info"]
    info = mne.create_info(list(stored["ch_names"]), 1.0, stored.get_channel_types())
    for channel, original in zip(info["chs"], stored["chs"], strict=True):
        channel["coil_type"] = original["coil_type"]
    info["bads"] = [name for name in stored["bads"] if name in info["ch_names"]]
    return info


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _rows(option: str, names: Sequence[str], available: Sequence[str]) -> list[int]:
    names = _as_list(names)
    rows = find_rows(names, available)
    if (rows < 0).any():
        raise ValueError(
            f"{option} names channels that are missing, bad or excluded: "
            f"{listing(np.array(names)[rows < 0])}. Use names from forward.ch_names."
        )
    return rows.tolist()


def _read_region(region: Region, grid: Grid) -> np.ndarray:
    """Return whether each location is in the region."""
    inside = np.full(len(grid), region is None)
    parts = list(region) if isinstance(region, list | tuple) else [region]
    if parts and all(isinstance(part, LABELS) for part in parts):
        inside[np.concatenate(label_locations(parts, grid)[1])] = True
    elif region is not None:
        chosen = np.atleast_1d(region)
        is_mask = chosen.dtype == bool and chosen.shape == inside.shape
        is_indices = chosen.dtype.kind in "iu" and chosen.ndim == 1
        if not (is_mask or (is_indices and ((chosen >= 0) & (chosen < len(grid))).all())):
            raise ValueError(
                f"region must be labels, a mask of length {len(grid)}, or indices from 0 to "
                f"{len(grid) - 1} into forward['source_rr']."
            )
        inside[chosen] = True
    if not inside.any():
        raise ValueError("region holds no location of the forward model. Use a larger one.")
    return inside


def _noise(noise_cov: mne.Covariance, sensors: Sensors) -> np.ndarray:
    """Return the regularized covariance of the channels, with EEG on the average reference."""
    noise = read_covariance(noise_cov, sensors)
    if (unusable := ~(diagonal(noise) > 0)).any():
        raise ValueError(
            f"noise_cov lacks {listing(np.array(sensors.names)[unusable])}, or gives them no "
            "noise. Exclude them, or give a covariance of every channel type."
        )
    if noise.ndim == 1:
        return np.diag(noise)
    is_eeg = sensors.types == "eeg"
    reference = np.eye(len(noise)) - np.outer(is_eeg, is_eeg) / max(is_eeg.sum(), 1)
    noise = reference @ noise @ reference
    levels = [noise.diagonal()[sensors.types == kind].mean() for kind in sensors.types]
    return noise + REGULARIZATION * np.diag(levels)


def _field_covariance(lead: LeadField, locations: np.ndarray) -> np.ndarray:
    """Return the covariance of the field of these locations, at a total squared moment of one."""
    weights = np.zeros(len(lead.axes))
    weights[locations] = 1 / np.linalg.norm(lead.axes[locations], axis=(1, 2))
    fields = lead.whiten(np.eye(len(lead.rows)), weights)[locations].reshape(-1, len(lead.rows))
    fields = fields.astype(np.float64)
    return fields.T @ fields / len(locations)
