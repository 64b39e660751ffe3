"""The name for any of MNE's source estimates."""

from typing import TypeAlias

import mne

#: The class follows the source space, and ``pick_ori``.
Estimate: TypeAlias = (
    mne.SourceEstimate
    | mne.VolSourceEstimate
    | mne.MixedSourceEstimate
    | mne.VectorSourceEstimate
    | mne.VolVectorSourceEstimate
    | mne.MixedVectorSourceEstimate
)
