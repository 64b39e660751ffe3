"""Check that the data look like fields from inside the head that the forward model describes."""

import numpy as np

from ...core.noise.diagnostics import Smoothness, clear_fields
from ...core.noise.frame import Frame, Sampling, side_by_side
from ...core.threads import one_thread
from ..inputs.channels import Sensors
from ..notes import Notes
from ..space.leadfield import LeadField

#: A field with more than this roughness is no brain's. Those of recordings are under 0.1.
ROUGH = 0.2
#: Shifting rows that are in order raised the misfit 1.1 to 14 times in recordings. This ratio
#: earns a warning, if it is this many standard deviations from chance.
SHIFTED, SIGNIFICANCE = 0.9, 4.0
#: In recordings, no swap gained more than 11 channels' misfit.
SWAPPED = 20.0
#: Fewer sensors of a type are too far apart to predict each other.
MIN_SENSORS = 16
#: The most coefficients that are looked at.
_MOST_SAMPLES = 600


@one_thread()
def check_wiring(
    segments: np.ndarray, sampling: Sampling, sensors: Sensors, lead: LeadField, notes: Notes
) -> None:
    """Warn if the rows of ``segments``, (n_segments, n_channels, n_times), are not in order."""
    if not segments.any():
        return
    for kind in np.unique(sensors.types):
        rows = sensors.types == kind
        background = sensors.project(lead.background, rows)
        if rows.sum() < MIN_SENSORS or not (background.any() and segments[:, rows].any()):
            continue
        own = segments[:, rows] / np.abs(segments[:, rows]).max()
        frame, cosines = Frame.with_cosines(own, sampling, constant=False)
        samples = side_by_side(frame.coefficients(cosines))
        samples = samples[:, :: samples.shape[1] // _MOST_SAMPLES + 1]
        if fault := _fault(samples, Smoothness(background), np.array(sensors.names)[rows]):
            notes.warn(
                f"The {kind} data {fault}, so the sources may be false. Check the order and the "
                "wiring of the channels, and their positions in the forward model."
            )


def _fault(samples: np.ndarray, smoothness: Smoothness, names: np.ndarray) -> str | None:
    shifted, swapped, pair = smoothness.reorderings(samples)
    chance = 2 / np.sqrt(samples.size)
    if shifted < min(SHIFTED, np.exp(-SIGNIFICANCE * chance)):
        return "fit the head better with their rows shifted by one"
    fields = clear_fields(samples)
    if not fields.size:
        return None
    # Muscle and noisy channels are rough too, but a wrong order spoils every field.
    is_spread = np.max(fields[:, 0] ** 2) < np.sum(fields[:, 0] ** 2) / 2
    if is_spread and smoothness.roughness(fields).min() > ROUGH:
        return "do not look like fields from inside this head"
    if swapped > SWAPPED:
        return f"fit the head far better with {' and '.join(names[list(pair)])} swapped"
    return None
