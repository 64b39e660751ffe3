"""Move a field from one array of sensors to another, and leave the sensors' own noise as it is."""

import numpy as np

#: The sensors' noise that the minimum norm assumes, as a share of their mean signal power. Weaker
#: patterns are not moved, since moving them would magnify noise.
SENSOR_NOISE = 1e-3


def realignment(
    gain: np.ndarray, wanted: np.ndarray, same: np.ndarray, types: np.ndarray
) -> np.ndarray:
    """Return E + (L′ − EL) Lᵀ (LLᵀ + λI)⁻¹, which is E if nothing has moved.

    It adds to the data the change that the field of their minimum-norm currents would undergo
    (Uutela, Taulu and Hämäläinen, 2001, NeuroImage 14, 1424-1431). L and L′ are ``gain`` and
    ``wanted``, each (n_channels, n_locations, 3). E is ``same``, which pairs their channels.
    """
    power = np.sum(gain**2, axis=(1, 2))
    unit = np.sqrt([power[types == kind].mean() for kind in types])[:, None]
    depth = np.linalg.norm(gain / unit[:, :, None], axis=(0, 2))
    # Deep sources count as much as shallow ones, but silent ones do not.
    depth = np.maximum(depth, 0.1 * np.median(depth))[:, None]
    gain, wanted = ((each / depth).reshape(len(each), -1) for each in (gain, wanted))
    scaled = gain / unit
    gram = scaled @ scaled.T
    gram += SENSOR_NOISE * np.trace(gram) / len(gram) * np.eye(len(gram))
    return same + np.linalg.solve(gram, scaled @ (wanted - same @ gain).T).T / unit.T
