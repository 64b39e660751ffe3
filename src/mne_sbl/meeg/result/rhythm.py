"""What a source of ``fit_power`` does in each band, frequency and time."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

_none = partial(np.empty, 0)


@dataclass(frozen=True, eq=False)
class Rhythm:
    """The power of one source in the data and in the reference.

    It includes the background that passes the source's filter. The spectra and the map are empty
    if the states were covariances or cross-spectra.

    Attributes
    ----------
    bands : ndarray, shape (n_bands, 2)
        In Hz.
    band : int
        The one with the most evidence for a change.
    powers : ndarray, shape (2, n_bands)
        In the data and in the reference, in (A·m)².
    frequencies : ndarray, shape (n_frequencies,)
    spectra : ndarray, shape (2, n_frequencies)
        The power spectral density in the data and in the reference, in (A·m)²/Hz.
    map_times, map_frequencies : ndarray
        In seconds and Hz. The times span the whole epoch or, for Raw, the fitted stretches.
    map : ndarray, shape (n_map_frequencies, n_map_times)
        The power in the data over the reference's mean at that frequency.
    """

    bands: np.ndarray
    band: int
    powers: np.ndarray
    frequencies: np.ndarray = field(default_factory=_none)
    spectra: np.ndarray = field(default_factory=_none)
    map_times: np.ndarray = field(default_factory=_none)
    map_frequencies: np.ndarray = field(default_factory=_none)
    map: np.ndarray = field(default_factory=_none)

    @property
    def changes(self) -> np.ndarray:
        """The power in the data over that in the reference, for each band."""
        return np.asarray(self.powers[0] / self.powers[1])
