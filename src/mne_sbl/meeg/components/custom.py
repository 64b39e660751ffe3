"""The user's own covariance components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...core.components import Components
from ..grid import has_normals
from .candidates import Candidates
from .context import Context
from .kinds import Kind


@dataclass(frozen=True)
class Custom(Kind):
    """Components whose rows are the forward's columns or, along the normals, its locations."""

    components: Components

    def build(self, context: Context) -> list[Candidates]:
        own = self.components
        factor = sparse.csc_array(self._to_model(context) @ own.factor)
        factor.eliminate_zeros()
        blocks = [factor[:, a:b] for a, b in zip(own.offsets[:-1], own.offsets[1:], strict=True)]
        # Padding every factor to the widest would waste time, so like sizes go together.
        classes = np.log2(own.sizes).astype(int).clip(max=3)
        return [
            context.factored(
                "custom",
                [blocks[index] for index in np.flatnonzero(classes == each)],
                names=[f"component {i}" for i in np.flatnonzero(classes == each)],
            )
            for each in np.unique(classes)
        ]

    def _to_model(self, context: Context) -> sparse.csr_array:
        """Return the map from the user's rows to the lead field's columns."""
        lead, count, n_rows = context.lead, len(context.grid), self.components.n_columns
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
