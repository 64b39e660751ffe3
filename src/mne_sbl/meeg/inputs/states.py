"""Read the two states that ``fit_power`` compares, as spectra in its bands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import mne
import numpy as np
from mne.time_frequency import CrossSpectralDensity

from ...core.rhythms.spectra import Spectra
from .channels import find_rows
from .fitted import Data
from .moments import check_finite
from .reading import each_epoch, each_piece, equal_pieces, usable_spans
from .window import samples_between

StateInput: TypeAlias = mne.BaseEpochs | mne.io.BaseRaw | mne.Covariance | CrossSpectralDensity
Span: TypeAlias = tuple[float | None, float | None]

#: Seconds. Continuous data are tested in stretches of at least this long, since the power of one
#: second says much about that of the next,
STRETCH = 4.0
#: and in at most about this many.
MOST_STRETCHES = 100
#: Fewer trials or stretches cannot give a p-value under 0.05.
MIN_UNITS = 6
#: Fourier coefficients that are held in memory: 1.6 GB, or four hours of 306 channels at 8-30 Hz.
MAX_COEFFICIENTS = 400_000_000
#: A trial that shares more than this part of its window with the last one is not independent of it.
OVERLAP = 0.1


@dataclass(frozen=True, eq=False)
class Recorded:
    """A window of Epochs or of Raw. Its units are trials, or stretches."""

    inst: Data
    window: slice
    stretches: list[range] | None

    @classmethod
    def of(cls, inst: Data, span: Span, what: str) -> Recorded:
        """Take the samples within ``span``, which must not reach beyond the data."""
        step, times = 1 / inst.info["sfreq"], inst.times
        if any(end is not None and not times[0] - step <= end <= times[-1] + step for end in span):
            raise ValueError(
                f"{what} is {span}, but those data run from {times[0]:.4g} to {times[-1]:.4g} s. "
                "tmin and tmax choose the data's window, and baseline the reference's."
            )
        window = samples_between(times, *span, what)
        if isinstance(inst, mne.BaseEpochs):
            return cls(inst, window, None)
        spans = usable_spans(inst, window, what)
        total = sum(map(len, spans))
        longest = max(min(STRETCH / step, total / MIN_UNITS), total / MOST_STRETCHES, 2)
        return cls(inst, window, equal_pieces(spans, int(longest)))

    @property
    def length(self) -> int:
        """The samples in one unit."""
        return len(self.stretches[0]) if self.stretches else self.window.stop - self.window.start

    def units(self, names: Sequence[str], *, whole: bool = False) -> Iterator[np.ndarray]:
        """Yield each unit's window or, for Epochs, the ``whole`` epoch."""
        rows = find_rows(names, self.inst.ch_names)
        for span in self.stretches or ():
            yield np.hstack(list(each_piece(self.inst, rows, span)))
        for trial in () if self.stretches else each_epoch(self.inst, rows):
            yield trial if whole else trial[:, self.window]

    def spectra(
        self, names: Sequence[str], scale: np.ndarray, length: int, bins: Sequence[np.ndarray]
    ) -> Spectra:
        """Return the spectra of the channels, each divided by its ``scale``."""
        count = len(self.stretches or self.inst.events)
        size = 4 * count * self.length // length * len(names) * sum(map(len, bins))
        if size > MAX_COEFFICIENTS:
            raise ValueError(
                f"The spectra would hold {size:,} values, and the limit is {MAX_COEFFICIENTS:,}. "
                "Crop the data, or use fewer bands."
            )

        def scaled() -> Iterator[np.ndarray]:
            kept, last = 0, np.full((1, 1), np.inf)
            for unit in self.units(names):
                check_finite(unit, names)
                unit = unit / scale[:, None]
                # Samples show an overlap. Events may be made up, or count at another rate.
                steps = np.diff(unit[:: len(unit) // 8 + 1])
                step = steps[:, [int(OVERLAP * steps.shape[1])]]
                if np.abs(last - step).max(axis=0).min() >= 1e-3 * np.abs(step).max():
                    kept, last = kept + 1, steps
                    yield unit
            if kept < MIN_UNITS:
                raise ValueError(
                    f"One state has {kept} usable trials or stretches, and the test needs "
                    f"{MIN_UNITS} that do not overlap. See drop_log or the bad annotations."
                )

        return Spectra.of(scaled(), length, bins)

    def is_paired_with(self, other: Recorded) -> bool:
        """Tell whether both are windows of the same trials."""
        if self.stretches or other.stretches:
            return self.inst is other.inst and self.window == other.window
        is_alike = np.array_equal(self.inst.events, other.inst.events)
        return is_alike and self.inst.info["meas_date"] == other.inst.info["meas_date"]


@dataclass(frozen=True, eq=False)
class Summarised:
    """A covariance, or a cross-spectral density. It has no trials to test."""

    #: A factor of the first covariance, so that its channels are checked as data are.
    inst: mne.Evoked
    #: One for each band, in the channels of ``inst``.
    covariances: list[np.ndarray]

    @classmethod
    def of(
        cls, state: mne.Covariance | CrossSpectralDensity, bands: np.ndarray, forward: mne.Forward
    ) -> Summarised:
        """Keep the channels that the forward has, since only it knows their types."""
        if isinstance(state, mne.Covariance):
            if len(bands) > 1 or state["diag"]:
                raise ValueError(
                    "A Covariance must be a full one, and holds one band. Pass Epochs, Raw or a "
                    "CrossSpectralDensity."
                )
            matrices, bads, projs = [state.data], state["bads"], state["projs"]
        else:
            matrices, bads, projs = [_band_power(state, *band) for band in bands], [], state.projs
        rows = find_rows(state.ch_names, forward["info"]["ch_names"])
        if not len(kept := np.flatnonzero(rows >= 0)):
            raise ValueError("The data and forward share no channel. Use mne.rename_channels.")
        names = [state.ch_names[row] for row in kept]
        matrices = [np.asarray(matrix, float)[np.ix_(kept, kept)] for matrix in matrices]
        check_finite(np.hstack(matrices), names)
        info = mne.create_info(names, 1.0, "eeg")
        for channel, row in zip(info["chs"], rows[kept], strict=True):
            theirs = forward["info"]["chs"][row]
            channel.update({key: theirs[key] for key in ("kind", "coil_type", "unit")})
        info["bads"] = [name for name in bads if name in names]
        info["projs"].extend(projs)
        sizes = np.sqrt(matrices[0].diagonal().clip(1e-300))
        (factor,) = Spectra.from_covariances([matrices[0] / np.outer(sizes, sizes)], sizes).bands
        data = sizes[:, None] * np.hstack([factor[0].T, -factor[0].T]) * np.sqrt(len(names))
        return cls(mne.EvokedArray(data, info, verbose="error"), matrices)

    def spectra(self, names: Sequence[str], scale: np.ndarray) -> Spectra:
        """Return the spectra of the channels, each divided by its ``scale``."""
        rows = find_rows(names, self.inst.ch_names)
        matrices = [each[np.ix_(rows, rows)] / np.outer(scale, scale) for each in self.covariances]
        return Spectra.from_covariances(matrices, np.full(len(matrices), np.inf))


def _band_power(csd: CrossSpectralDensity, low: float, high: float) -> np.ndarray:
    """Return the real part of the mean density within a band, times the band's width."""
    centres = np.array([np.mean(each) for each in csd.frequencies])
    inside = np.flatnonzero((centres >= low - 1e-6) & (centres <= high + 1e-6))
    if not len(inside):
        raise ValueError(
            f"The cross-spectral density has no frequency from {low:g} to {high:g} Hz: it has "
            f"{centres.min():g} to {centres.max():g}. Pass another band."
        )
    density = np.mean([csd.get_data(index=index).real for index in inside], axis=0)
    return np.asarray(density * (high - low or 1.0))


def read_bands(band: float | Sequence[float] | Sequence[Sequence[float]]) -> np.ndarray:
    """Return each band's edges, shape (n_bands, 2). Those of one frequency are equal."""
    try:
        bands = np.array(band, dtype=float)
    except (TypeError, ValueError):
        bands = np.empty(0)
    bands = np.full((1, 2), bands) if bands.ndim == 0 else np.atleast_2d(bands)
    is_pairs = bands.ndim == 2 and bands.shape[1] == 2 and np.isfinite(bands).all()
    if not (is_pairs and np.all((bands[:, 0] > 0) & (bands[:, 0] <= bands[:, 1]))):
        raise ValueError(
            f"band must be a frequency in Hz, (low, high), or a list of such pairs, not {band!r}."
        )
    return bands
