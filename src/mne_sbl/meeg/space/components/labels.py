"""Components from MNE's labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np
from scipy import sparse

from .candidates import Candidates
from .context import Context
from .kinds import Kind
from .lookup import label_locations


@dataclass(frozen=True)
class Labels(Kind):
    """One component for each label. A bare label, or a list of them, stands for it.

    Parameters
    ----------
    labels : sequence of mne.Label | mne.BiHemiLabel
        Such as a parcellation. Labels with no location in the forward are left out.
    coherent : bool
        Whether a label has one time course, or its locations are independent and share only their
        variance.

    Examples
    --------
    >>> left = forward["src"][0]["vertno"]
    >>> near = np.linalg.norm(forward["src"][0]["rr"][left] - fit.sources[0].position, axis=1)
    >>> label = mne.Label(left[near < 0.02], hemi="lh", name="auditory")
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=mne_sbl.Labels([label]))
    >>> fit.sources[0].name
    'auditory'
    """

    labels: Sequence[mne.Label | mne.BiHemiLabel]
    coherent: bool = True

    def __repr__(self) -> str:
        return f"Labels({np.size(self.labels)} labels, coherent={self.coherent})"

    def build(self, context: Context) -> list[Candidates]:
        names, members = label_locations(self.labels, context.grid)
        if not self.coherent:
            factors = [context.independent(m, 1 / np.sqrt(len(m))) for m in members]
            areas = np.array([context.areas[m].sum() for m in members])
            return [context.factored("label", factors, names=names, areas=areas)]
        starts = np.cumsum([0, *map(len, members)])
        layout = (np.ones(starts[-1]), np.concatenate(members), starts)
        inside = sparse.csr_array(layout, (len(members), len(context.grid)))
        return [context.coherent("label", inside, names=names)]
