"""Candidates as the default model sees them: whitened, scaled, and with prior probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.sources.families import Family
from ..space.components.candidates import Candidates, Coherent
from ..space.grid import Grid
from ..space.leadfield import LeadField

#: A block with less than this share of the typical power is the rounding error of a silent place,
#: such as the centre of a sphere.
SILENT = 1e-10
#: A patch is taken to leave at least this share of its moment uncancelled.
LEAST_NET = 0.3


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
        cls,
        candidates: list[Candidates],
        dipoles: Candidates,
        lead: LeadField,
        grid: Grid,
        whitener: np.ndarray,
        depth: float,
    ) -> Families:
        """Return the family of plain ``dipoles``, and then those of the ``candidates``.

        Each gain is scaled so that a typical component has norm 1.
        Components that tile the brain keep their physical amplitudes, less ``depth`` of their
        differences in gain. The others have no common unit. Every kind is equally probable.
        """
        scale = 1 / lead.norm(whitener)
        whitened = lead.whiten(whitener * scale)
        gains = [each.gain(whitened) for each in candidates]
        single_unit = _normalise(whitened, depth)
        flat = np.zeros(len(grid))
        singles = Family(whitened, dipoles.shape, flat, grid.positions)

        n_kinds = len({each.kind for each in candidates})
        families, units = [singles], [single_unit * scale]
        for each, gain in zip(candidates, gains, strict=True):
            tiles = each.centres is not None
            if each.is_single:
                unit = single_unit
            elif tiles:
                unit = single_unit[each.centres] * _expected_moment(each)
                gain *= unit.astype(np.float32)[:, None, None]
            else:
                unit = _normalise(gain, 1.0)
            n_alike = sum(other.count for other in candidates if other.kind == each.kind)
            log_prior = np.full(each.count, np.log(each.count / (n_alike * n_kinds)))
            if each.weights is not None:
                log_prior += np.log(each.weights)
            centres = grid.positions[each.centres] if tiles else None
            is_plain = each.is_single and each.shape == dipoles.shape and not log_prior.any()
            families.append(singles if is_plain else Family(gain, each.shape, log_prior, centres))
            units.append(unit * scale)
        return cls(families, units)


def depth_weights(power: np.ndarray, depth: float) -> np.ndarray:
    """Return power^(−depth/2), which is 1 for a typical block and 0 for a silent one."""
    power = power / typical_power(power)
    audible = power > SILENT
    return np.where(audible, power, 1) ** (-depth / 2) * audible


def _expected_moment(candidates: Candidates) -> np.ndarray | float:
    """Return the prior's scale for each component's total moment, relative to a dipole's.

    Most of a patch's moment cancels across the folds, so the prior is on what is left.
    """
    if not isinstance(candidates, Coherent) or candidates.areas is None:
        return 1.0
    net = np.linalg.norm(candidates.members @ candidates.normals, axis=1)
    return 1 / np.maximum(net, LEAST_NET)


def _normalise(gain: np.ndarray, depth: float) -> np.ndarray:
    """Scale the blocks of a gain in place, and return the factors."""
    power = np.einsum("man,man->m", gain, gain).astype(float)
    unit = depth_weights(power, depth)
    unit /= np.sqrt(typical_power(power * unit**2))
    gain *= unit.astype(np.float32)[:, None, None]
    return unit


def typical_power(power: np.ndarray) -> float:
    """Return the median power of the blocks that are not silent."""
    if not power.any():
        raise ValueError(
            "The sensors see none of these components: their gain is zero. Check the forward "
            "model, its projectors and `components`."
        )
    return float(np.median(power[power > SILENT * power.max()]))
