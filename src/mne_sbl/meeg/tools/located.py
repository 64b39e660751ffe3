"""What paths and maps share: dipoles with any moment, their regions and their columns."""

import mne
import numpy as np
from scipy.spatial.distance import cdist

from ..inputs.channels import Sensors
from ..inputs.window import choose_samples
from ..notes import Notes
from ..result.fit import InverseFit
from ..result.summary import LEVEL
from ..space.anatomy import Anatomy
from ..space.components.candidates import Candidates
from ..space.components.context import Context
from ..space.grid import Grid
from ..space.leadfield import LeadField
from ..space.regions import place_probability

#: The log Bayes factor that movement, or a second dipole, needs: odds of 20 to 1.
STRONG = 3.0


def free_dipoles(
    forward: mne.Forward, sensors: Sensors, grid: Grid, whitener: np.ndarray
) -> tuple[Context, np.ndarray]:
    """Return the head with every orientation that it has, and its whitened gain at any scale."""
    is_free = forward["sol"]["data"].shape[1] > len(grid)
    lead = LeadField.from_forward(forward, sensors, grid, float(is_free))
    return Context(grid, lead, whitener, 1.0), lead.whiten(whitener / lead.norm(whitener))


def samples_of(fit: InverseFit, tmin: float | None, tmax: float | None) -> slice:
    """Return the samples between two times, which by default are the fitted window's."""
    ends = fit.window[0] if tmin is None else tmin, fit.window[1] if tmax is None else tmax
    return choose_samples(fit.evokeds[0], *ends, None, Notes())[0]


def region_of(own: Candidates, indices: np.ndarray, odds: np.ndarray, head: Context) -> np.ndarray:
    """Return the 95% region of a source that is one of these candidates."""
    kept = odds > 1e-4 * odds.max()
    places, shares = place_probability([(own, indices[kept], odds[kept])], head.grid, head.lead)
    return places[: np.searchsorted(shares.cumsum(), LEVEL) + 1]


def place_columns(anatomy: Anatomy, places: np.ndarray, region: np.ndarray) -> dict[str, object]:
    """Describe the first of a source's places, (k, 3), and its region's reach from the nearest."""
    grid, mni = anatomy.grid, anatomy.to_mni(places[0])
    reach = max(cdist(grid.positions[region], places).min(axis=1).max(), grid.spacing / 2)
    return {
        **{f"{axis}_mm": 1e3 * float(places[0, i]) for i, axis in enumerate("xyz")},
        **{f"mni_{axis}": None if mni is None else float(mni[i]) for i, axis in enumerate("xyz")},
        "label": anatomy.label(int(grid.tree.query(places[0])[1])),
        "region_mm": 1e3 * float(reach),
    }
