"""Check that a forward model was made for the sensors of the data, where they were, on a head."""

from collections.abc import Sequence

import mne
import numpy as np

from ...core.blas import median
from ..inputs.channels import Sensors, sensor_positions
from ..notes import Notes
from ..space.grid import Grid

#: Metres, as a root mean square over the sensors: the shift that earns a warning, and the one that
#: is refused. MEG sources move as far as the head does. EEG's limits allow for a template montage.
SHIFTS = {"MEG": (0.003, 0.010), "EEG": (0.005, 0.025)}
#: Metres. No typical sensor is this far from the nearest source, even if there is only one,
MAX_GAP = 0.3
#: and no array of sensors is this wide: a helmet measures 0.27.
MAX_WIDTH = 0.6
#: Metres. The typical sensor's distance from a whole brain that earns a warning. Adults have up to
#: 0.05 in MEG and 0.025 in EEG.
WIDE_GAPS = {"MEG": 0.10, "EEG": 0.06}
#: Metres. Sources that span this much along every axis are a whole brain.
BRAIN_WIDTH = 0.09
#: Metres. An array narrower than this, of at least this many sensors, is on no human head.
MIN_WIDTH, MIN_SENSORS = 0.03, 8
#: It earns a warning if this share of the sensors lie this many metres below the outermost sources.
#: On a head none does. A spherical layout that was never aligned has a sixth of them there.
BURIED_SHARE, BURIED_DEPTH = 0.05, 0.01
#: Distances are measured to about this many of the locations.
_SAMPLED = 1000


def check_positions(
    infos: Sequence[mne.Info], modelled: np.ndarray, sensors: Sensors, notes: Notes
) -> None:
    """Compare the data's sensor positions with those that the forward ``modelled``."""
    places = np.array([sensor_positions(info, sensors) for info in infos])
    squares = np.sum((places - modelled) ** 2, axis=2)
    if sensors.as_recorded is not None:
        squares[np.isclose(places, sensors.as_recorded, rtol=1e-4).all(axis=2)] = 0
    for kind, inside in (("MEG", sensors.is_meg), ("EEG", ~sensors.is_meg)):
        known = inside & np.isfinite(squares).all(axis=0)
        shift = np.sqrt(squares[:, known].mean(axis=1).max()) if known.any() else 0.0
        noticed, refused = SHIFTS[kind]
        text = (
            f"The data's {kind} sensors are {shift * 1e3:.0f} mm from where forward has them, "
            f"so it was made for another {'head position' if kind == 'MEG' else 'montage'}. "
            "Recompute it from this recording's info, with mne.make_forward_solution or "
            "standard_head. To pool runs or visits, pass a list of averages and a list with the "
            "forward of each: fit_inverse([run1, run2], [fwd1, fwd2]). "
            "mne.average_forward_solutions keeps only the first run's position."
        )
        if shift > refused:
            raise ValueError(text)
        if shift > noticed:
            notes.warn(text)


def check_distances(modelled: np.ndarray, sensors: Sensors, grid: Grid, notes: Notes) -> None:
    """Check that the sensors that the forward ``modelled`` lie around its sources, as on a head."""
    sources = grid.positions[:: max(len(grid) // _SAMPLED, 1)] - grid.centre
    is_whole = np.ptp(sources, axis=0).min() > BRAIN_WIDTH
    for kind, inside in (("MEG", sensors.is_meg), ("EEG", sensors.types == "eeg")):
        places = modelled[inside & np.isfinite(modelled).all(axis=1)] - grid.centre
        if not len(places):
            continue
        radii, products = np.linalg.norm(places, axis=1).clip(1e-9), places @ sources.T
        squares = radii**2 + (np.sum(sources**2, axis=1) - 2 * products).min(axis=1)
        gap, width = np.sqrt(abs(median(squares))), np.ptp(places, axis=0).max()
        depths = products.max(axis=1) / radii - radii
        start = f"The positions of the {kind} sensors in forward"
        remedy = (
            f"Check that {'the montage' if kind == 'EEG' else 'the sensor positions'} and the head "
            f"model are in metres, check {'trans' if kind == 'EEG' else 'dev_head_t and trans'}, "
            "and recompute forward."
        )
        far = f"{start} span {width * 1e3:.0f} mm and are {gap * 1e3:.0f} mm from its sources."
        if gap > MAX_GAP or width > MAX_WIDTH:
            raise ValueError(f"{far} No head is that large. {remedy}")
        if is_whole and gap > WIDE_GAPS[kind]:
            notes.warn(f"{far} That is too far for sensors on this head. {remedy}")
        elif len(places) >= MIN_SENSORS and width < MIN_WIDTH:
            notes.warn(f"{start} span only {width * 1e3:.2g} mm. {remedy}")
        elif (share := np.mean(depths > BURIED_DEPTH)) > BURIED_SHARE:
            notes.warn(
                f"{start} put {share:.0%} of them among its sources, up to {1e3 * depths.max():.0f}"
                f" mm deep. {remedy} With no MRI, mne_sbl.standard_head aligns them."
            )
