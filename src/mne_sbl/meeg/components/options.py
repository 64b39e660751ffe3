"""Read the ``components`` option."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...core.components import Components
from .candidates import Candidates
from .context import Context
from .custom import Custom
from .kinds import Bilateral, Dipoles, FullCovariance, Kind, Labels, MinimumNorm, Patches, WeightMap
from .maps import ESTIMATES, LABELS

NAMED: dict[str, list[Kind]] = {
    "dipoles": [Dipoles()],
    "patches": [Dipoles(), Patches()],
    "bilateral": [Dipoles(), Bilateral()],
    "champagne": [FullCovariance()],
    "minimum_norm": [MinimumNorm()],
}


def read_components(components: Any, context: Context) -> list[Candidates]:
    """Turn the option into sets of candidates, single dipoles first."""
    kinds: list[Kind] = []
    labels, own, maps = [], [], []
    for item in _items(components):
        if isinstance(item, Kind):
            if not any(_is_same(item, kind) for kind in kinds):
                kinds.append(item)
        elif isinstance(item, LABELS):
            labels.append(item)
        elif isinstance(item, (WeightMap, *ESTIMATES)):
            maps.append(item if isinstance(item, WeightMap) else WeightMap(item))
        else:
            own.append(_own(item))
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
        candidates = [
            each
            if each.centres is None
            else replace(each, weights=prior[each.centres] / prior[each.centres].mean())
            for each in candidates
        ]
    return sorted(candidates, key=lambda each: each.kind != "dipole")


def _is_same(one: Kind, other: Kind) -> bool:
    """Tell whether a kind is named twice. Labels and maps count only if they are one object."""
    if isinstance(one, Patches) and isinstance(other, Patches):
        return np.array_equal(one.radii, other.radii)
    return one is other or (isinstance(one, Dipoles | FullCovariance | Bilateral) and one == other)


def _items(components: Any) -> Iterator[Any]:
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


def _own(item: Any) -> Components:
    """Read a square matrix as a covariance and any other as a factor."""
    if isinstance(item, Components):
        return item
    if not (sparse.issparse(item) or isinstance(item, np.ndarray)) or item.ndim != 2:
        raise TypeError(
            f"components cannot hold this {type(item).__name__}. Give a square covariance or a "
            "factor with one column a waveform, or say what it is with WeightMap or Components."
        )
    is_square = item.shape[0] == item.shape[1]
    return (Components.from_covariances if is_square else Components.from_factors)([item])
