"""The blocks that the reports of fits and of paths share."""

from __future__ import annotations

from collections.abc import Mapping

import mne

from .. import __version__
from ..meeg.result.fit import InverseFit
from .markup import image, paragraph, table
from .sensors import plot_noise, residual_power


def noise_checks(fit: InverseFit, condition: int) -> list[str]:
    """Return the figure of the whitened residual, and how to read it."""
    text = (
        f"In the fitted window the whitened residual has a power of "
        f"{residual_power(fit, condition):.2f}. Near 1, what is left looks like the assumed noise. "
        "Well above 1, the sources miss some activity or the noise is understated. Well below 1, "
        "the noise is overstated or the sources have fitted some of it."
    )
    return [
        image(plot_noise(fit, condition=condition, show=False), "Noise checks"),
        paragraph(text),
    ]


def settings_table(fit: InverseFit, inputs: Mapping[str, object] | None) -> str:
    """Return the table of what was fitted, and with which options."""
    types = fit.sensors.types.tolist()
    facts = {
        **(inputs or {}),
        **fit.settings,
        "channels": ", ".join(f"{types.count(kind)} {kind}" for kind in dict.fromkeys(types)),
        "trials": ", ".join(f"{evoked.nave:g}" for evoked in fit.evokeds),
        "source space": f"{fit.grid.kind}, {len(fit.grid)} locations",
        "versions": f"mne-sbl {__version__}, MNE-Python {mne.__version__}",
    }
    if fit.fitted.is_contrast:
        del facts["trials"]  # the remarks give those of both states
    return table([{"setting": name, "value": str(value)} for name, value in facts.items()])
