"""The sizes beyond which a call is refused before any work is done."""

from __future__ import annotations

#: MEG and EEG channels. The largest systems have about 600, and the work grows with the cube.
MAX_CHANNELS = 2048
#: Every vertex of a FreeSurfer cortex is about 330,000 locations.
MAX_LOCATIONS = 500_000
#: Channels times locations. The whitened gain takes 12 bytes for each.
MAX_GAIN = 300_000_000
#: Channels times samples, over all the Evokeds of a fit, which keeps a copy of them.
MAX_VALUES = 200_000_000
#: Bytes in an estimate. A larger one was almost surely meant to be compact.
MAX_RESULT = 8 * 2**30


def check_problem_size(n_channels: int, n_locations: int, n_samples: int) -> None:
    """Refuse a fit that is too large. ``n_samples`` counts those that it must hold in memory."""
    coarser = (
        "Use a coarser source space: 'oct6', or a 5 mm grid, is finer than MEG or EEG resolve."
    )
    for count, limit, what, remedy in (
        (n_channels, MAX_CHANNELS, "channels", "Pick fewer."),
        (n_locations, MAX_LOCATIONS, "locations", coarser),
        (n_channels * n_locations, MAX_GAIN, "channels × locations", coarser),
        (
            n_channels * n_samples,
            MAX_VALUES,
            "channels × samples",
            "Crop or decimate the data, or pass them as Raw, which may have any length.",
        ),
    ):
        if count > limit:
            raise ValueError(f"There are {count:,} {what}, and the limit is {limit:,}. {remedy}")


def check_estimate_size(n_values: int) -> None:
    """Refuse a source estimate of this many values if it is too large."""
    if 8 * n_values > MAX_RESULT:
        raise ValueError(
            f"The estimate would take {8 * n_values / 2**30:.0f} GB, and the limit is "
            f"{MAX_RESULT / 2**30:.0f}. Crop or decimate the data, or call fit_inverse and use "
            "fit.sources or fit.to_stc(active_only=True)."
        )
