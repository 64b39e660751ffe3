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
    is_loose = lead.n_axes == 3 and bool(np.all(np.linalg.norm(lead.axes[:, 0], axis=1) < 0.999))
    return [Candidates("dipole", len(grid), lead.n_axes, shape="cortical" if is_loose else "oriented", centres=np.arange(len(grid)), areas=areas)]
