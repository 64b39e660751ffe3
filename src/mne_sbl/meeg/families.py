"""Candidates as the core's selection sees them: whitened, scaled, and with prior probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.selection.families import Cortical, Family, Oriented, Rotating, Scaled
from .components.candidates import Candidates
from .grid import Grid

_SHAPES: dict[str, type[Family]] = {"oriented": Oriented, "cortical": Cortical, "rotating": Rotating, "scaled": Scaled}


@dataclass(frozen=True, eq=False)
class Families:
    """One family for each set of candidates.

    Attributes
    ----------
    families : list of Family
    units : list of ndarray
        For each component, what turns its factor in the family into one in A·m.
    """

    families: list[Family]
    units: list[np.ndarray]

    @classmethod
    def build(
        cls, candidates: list[Candidates], whitened: np.ndarray, grid: Grid, depth: float
    ) -> Families:
        """Scale each family's gain, in place for dipoles, and share out the prior probability.

        Every kind is equally probable. Components that tile the brain keep their physical
        amplitudes, less ``depth`` of their differences in gain. The others have no common unit.
        """
        gains = [each.gain(whitened) for each in candidates]
        kinds = [each.kind for each in candidates]
        families, units = [], []
        for each, gain in zip(candidates, gains, strict=True):
            if each.factor is None and kinds.count(each.kind) + ("rotating dipole" in kinds) > 1:
                gain = gain.copy()
            unit = depth_weights(gain, depth if each.centres is not None else 1.0)
            unit /= np.sqrt(_typical(power_of(gain) * unit**2))
            gain *= unit.astype(np.float32)[:, None, None]
            n_alike = sum(other.count for other in candidates if other.kind == each.kind)
            log_prior = np.full(each.count, -np.log(n_alike * len(set(kinds))), dtype=np.float32)
            if each.weights is not None:
                log_prior += np.log(each.weights)
            centres = None if each.centres is None else grid.positions[each.centres]
            families.append(_SHAPES[each.shape](gain, log_prior, centres))
            units.append(unit)
        return cls(families, units)


def power_of(gain: np.ndarray) -> np.ndarray:
    """Return the squared Frobenius norm of each block of a gain, shape (m, size, rank)."""
    return np.einsum("man,man->m", gain, gain).astype(float)


def depth_weights(gain: np.ndarray, depth: float, loose: np.ndarray | None = None) -> np.ndarray:
    """Return (power of each block)^(−depth/2), 1 for a typical block and 0 for a silent one.

    The power is taken before the columns were scaled by ``loose``, shape (m, size), if given.
    """
    if loose is None:
        power = power_of(gain)
    else:
        columns = np.einsum("man,man->ma", gain, gain)
        power = np.sum(columns / np.where(loose > 0, loose, 1) ** 2, axis=1)
    power /= _typical(power)
    # Below this a block is the rounding error of a silent place, such as a sphere's centre.
    audible = power > 1e-10
    return np.where(audible, power, 1) ** (-depth / 2) * audible


def _typical(power: np.ndarray) -> float:
    if not power.any():
        raise ValueError(
            "The sensors see none of these components: their gain is zero. Check the forward "
            "model, its projectors and `components`."
        )
    return float(np.median(power[power > 1e-10 * power.max()]))
