"""Check that the data and the covariance are in volts and tesla."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..inputs.channels import INTRACRANIAL_TYPES, MEG_TYPES, Sensors
from ..notes import Notes
from ..space.leadfield import LeadField
from .screening import amplitudes, typical

#: Each type's unit, and the least and greatest amplitude of a typical channel in an average. Real
#: averages lie a few hundred times inside both.
RANGES = {
    "eeg": ("V", 1e-10, 1e-3),
    "mag": ("T", 1e-18, 1e-9),
    "grad": ("T/m", 1e-17, 1e-8),
} | dict.fromkeys(INTRACRANIAL_TYPES, ("V", 1e-10, 1e-2))
#: Single trials, with their drifts and interference, may be this many times larger.
UNAVERAGED = 30.0
#: The most by which two sensor types can differ in the source strength that they imply. The two
#: MEG types see the same currents, and T/cm is off by 100. EEG sees others, and mV is off by 1000.
MEG_IMBALANCE = 30.0
EEG_IMBALANCE = 200.0
#: A·m. Evoked sources are 1 to 100 nAm, and the largest epileptic spikes about 2,000.
MOMENTS = (1e-11, 5e-6)

_REMEDY = "MNE stores V, T and T/m: µV must be multiplied by 1e-6, fT by 1e-15 and fT/cm by 1e-13."


def check_units(
    datas: Sequence[np.ndarray],
    variances: np.ndarray | None,
    sensors: Sensors,
    lead: LeadField,
    notes: Notes,
    *,
    is_average: bool,
) -> None:
    """Refuse amplitudes that no recording has, and sensor types that are out of proportion.

    ``variances`` is the covariance's diagonal, with NaN for the channels that it lacks.
    """
    types = {str(kind): sensors.types == kind for kind in np.unique(sensors.types)}

    def by_type(sizes: np.ndarray) -> dict[str, float]:
        return {kind: usual for kind, rows in types.items() if (usual := typical(sizes[rows]))}

    gain = by_type(amplitudes(sensors.project(lead.sample(40))))
    noise = {} if variances is None else by_type(np.sqrt(np.nan_to_num(variances)))
    for data in datas:
        sizes = by_type(amplitudes(sensors.project(data)))
        _check_range(sizes, "the data", 1.0 if is_average else UNAVERAGED)
        if not (fault := _imbalance(sizes, gain)):
            continue
        text = f"In the data, {fault}, so one of them is probably in the wrong unit. {_REMEDY}"
        if noise.keys() >= sizes.keys() and not _imbalance(noise, gain):
            raise ValueError(text)
        notes.warn(f"{text} Strong interference can do the same.")
    _check_range(noise, "noise_cov", UNAVERAGED)
    if fault := _imbalance(noise, gain):
        notes.warn(f"In noise_cov, {fault}, so one of them may be in the wrong unit. {_REMEDY}")


def check_moments(peaks: Sequence[float], notes: Notes) -> None:
    """Warn if the strongest source, in A·m, is not of a size that a brain produces."""
    if len(peaks) and not MOMENTS[0] < max(peaks) < MOMENTS[1]:
        notes.warn(
            f"The strongest source has {max(peaks) * 1e9:.3g} nAm, and real ones have 1 to 2,000. "
            f"Look for an artefact, and check the units of the data and of forward. {_REMEDY}"
        )


def _check_range(sizes: dict[str, float], what: str, allowance: float) -> None:
    for kind, size in sizes.items():
        unit, least, most = RANGES[kind]
        if not least <= size <= most * allowance:
            raise ValueError(
                f"A typical {kind} channel of {what} has an amplitude of {size:.2g} {unit}, far "
                f"too {'small' if size < least else 'large'} for a recording: the unit is wrong. "
                f"{_REMEDY} A covariance is in their squares."
            )


def _imbalance(sizes: dict[str, float], gain: dict[str, float]) -> str | None:
    """Describe two sensor types whose amplitudes no sources could give together."""
    moments = sorted((sizes[kind] / gain[kind], kind) for kind in sizes.keys() & gain.keys())
    for (small, weak), (large, strong) in combinations(moments, 2):
        if large > small * (MEG_IMBALANCE if {weak, strong} == set(MEG_TYPES) else EEG_IMBALANCE):
            return f"the {strong} channels are {large / small:.0f} times too large for the {weak}"
    return None
