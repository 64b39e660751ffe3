"""Read the ``components`` option."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....core.components import Components, read_matrices
from .bilateral import Bilateral
from .candidates import Candidates
from .context import Context
from .custom import Custom
from .kinds import Dipoles, FullCovariance, Kind
from .labels import Labels
from .lookup import ESTIMATES, LABELS
from .patches import Patches
from .weighted import LocationPrior, MinimumNorm

NAMED: dict[str, list[Kind]] = {
    "dipoles": [Dipoles()],
    "patches": [Dipoles(), Patches()],
    "bilateral": [Dipoles(), Bilateral()],
    "champagne": [FullCovariance()],
    "minimum_norm": [MinimumNorm()],
}


def read_components(components: object, context: Context) -> list[Candidates]:
    """Turn the option into sets of candidates, single dipoles first."""
    kinds: list[Kind] = []
    own: list[Components] = []
    labels, maps = [], []
    for item in _items(components):
        if isinstance(item, Kind):
            if not any(_is_same(item, kind) for kind in kinds):
                kinds.append(item)
        elif isinstance(item, LABELS):
            labels.append(item)
        elif isinstance(item, (LocationPrior, *ESTIMATES)):
            maps.append(item if isinstance(item, LocationPrior) else LocationPrior(item))
        else:
            own.append(_own(item, sum(map(len, own))))
    kinds += [Labels(labels)] if labels else []
    kinds += [Custom(own)] if own else []
    if maps and not kinds:
        kinds = [Dipoles()]
    candidates = [each for kind in kinds for each in kind.build(context)]
    if not candidates:
        raise ValueError(
            f"components={components!r} gives nothing that can be active on this source space. "
            "Use 'dipoles', or patches larger than the spacing of its locations."
        )
    if maps:
        if all(each.centres is None for each in candidates):
            raise ValueError("A weight map applies to dipoles and patches. Add 'dipoles'.")
        prior = np.prod([each.prior(context) for each in maps], axis=0)
        candidates = [_weighted(each, prior) for each in candidates]
    return sorted(candidates, key=lambda each: each.kind != "dipole")


def _weighted(candidates: Candidates, prior: np.ndarray) -> Candidates:
    if candidates.centres is None:
        return candidates
    weights = candidates.read_map(prior)
    return replace(candidates, weights=weights / weights.mean())


def _is_same(one: Kind, other: Kind) -> bool:
    """Tell whether a kind is named twice. Labels and maps count only if they are one object."""
    if isinstance(one, Patches) and isinstance(other, Patches):
        return np.array_equal(one.radii, other.radii)
    return one is other or (isinstance(one, Dipoles | FullCovariance | Bilateral) and one == other)


def _items(components: object) -> Iterator[object]:
    if isinstance(components, str):
        if components not in NAMED:
            raise ValueError(
                f"components must be one of {', '.join(map(repr, NAMED))}, labels, Components, or "
                f"a list of these, not {components!r}."
            )
        yield from NAMED[components]
    elif isinstance(components, list | tuple):
        for item in components:
            yield from _items(item)
    else:
        yield components


def _own(item: object, number: int) -> Components:
    """Read each matrix alone, since their rows may differ, but name it by its place among all."""
    try:
        return read_matrices([item])
    except ValueError as error:
        raise ValueError(str(error).replace("Component 0", f"Component {number}")) from None
