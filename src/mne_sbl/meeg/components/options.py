"""Read the ``components`` option."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..grid import Grid
from ..leadfield import LeadField
from .candidates import Candidates


def read_components(components: Any, grid: Grid, lead: LeadField) -> list[Candidates]:
    """Turn the option into sets of candidates."""
    if components != "dipoles":
        raise ValueError(f"components must be 'dipoles', not {components!r}.")
    areas = np.where(grid.on_surface, 0.0, np.nan)
    return [Candidates("dipole", len(grid), lead.n_axes, centres=np.arange(len(grid)), areas=areas)]
