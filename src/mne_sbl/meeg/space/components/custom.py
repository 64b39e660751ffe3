"""The user's own covariance components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from ....core.components import Components
from ..grid import has_normals
from .candidates import Candidates
from .context import Context
from .kinds import Kind

#: Components whose sizes differ by this many powers of ten are taken to be in different units.
UNIT_DECADES = 3


@dataclass(frozen=True, eq=False)
class Custom(Kind):
    """Components whose rows are the forward's columns or, along the normals, its locations.

    Each of the ``sets`` may have either kind of row. The components are numbered through them all.
    """

    sets: Sequence[Components]

    def build(self, context: Context) -> list[Candidates]:
        blocks = []
        for own in self.sets:
            factor = sparse.csc_array(self._to_model(context, own.n_columns) @ own.factor)
            factor.eliminate_zeros()
            blocks += [factor[:, start:stop] for start, stop in pairwise(own.offsets)]
        norms = np.array([np.linalg.norm(block.data) for block in blocks])
        if not norms.all():
            raise ValueError(f"Component {norms.argmin()} is zero everywhere. Leave it out.")
        # Padding every factor to the widest would waste time, so like widths go together. So do
        # like units: beside a far larger component, a small one would pass for rounding error.
        widths = np.log2([block.shape[1] for block in blocks]).astype(int).clip(max=3)
        units = np.log10(norms.max() / norms) // UNIT_DECADES
        classes = widths + 4 * units
        return [
            context.factored(
                "custom",
                [blocks[index] for index in np.flatnonzero(classes == each)],
                names=[f"component {i}" for i in np.flatnonzero(classes == each)],
            )
            for each in np.unique(classes)
        ]

    @staticmethod
    def _to_model(context: Context, n_rows: int) -> sparse.csr_array:
        """Return the map from the user's rows to the lead field's columns."""
        lead, count = context.lead, len(context.grid)
        n_stored = lead.stored_axes.shape[1]
        if n_rows == count * n_stored:
            if n_stored == 3 and not context.loose.all():
                raise ValueError(
                    "The components have three rows a location, but loose=0 fixes the "
                    f"orientations. Give them {count} rows, or use loose='auto'."
                )
            moments = lead.stored_axes
        elif n_rows == count and all(has_normals(space) for space in context.grid.src):
            moments = context.grid.normals[:, None]
        else:
            raise ValueError(
                f"The components have {n_rows} rows. They need one for each of the forward's "
                f"{count * n_stored} columns or, on a surface, for each of its {count} locations."
            )
        blocks = (moments @ context.to_head).transpose(0, 2, 1)
        return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()
