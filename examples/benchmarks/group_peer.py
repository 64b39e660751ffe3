"""dSPM with MNE's cluster test, as its tutorials run a paired design."""

from functools import cache

import mne
import numpy as np
from group_cases import heads, recordings, stretches
from mne.minimum_norm import apply_inverse, make_inverse_operator
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

#: The maps are smooth, so the test sees one location in each cube with this edge, in metres,
STEP = 0.01
#: and every fourth sample, at 25 ms.
DECIMATION = 4
N_PERMUTATIONS = 200


@cache
def _layout():
    places = heads()[0]["source_rr"]
    kept = np.unique(np.floor(places / STEP), axis=0, return_index=True)[1]
    return kept, coo_array(cdist(places[kept], places[kept]) < 1.3 * STEP)


@cache
def _kernel(name):
    """Return a person's dSPM filter, with the covariance of all their stretches' baselines."""
    noise = stretches(name)
    covariance = mne.compute_covariance(noise, tmax=0, method="shrinkage")
    inverse = make_inverse_operator(noise.info, heads()[0], covariance)
    identity = mne.EvokedArray(np.eye(len(noise.ch_names)), noise.info)
    centred = identity.copy()
    centred.data -= centred.data.mean(axis=0)
    return apply_inverse(centred, inverse, pick_ori="vector").data[_layout()[0]]


def cluster_p_value(people):
    """Return the least p-value of the difference between the magnitudes of "a" and "b"."""
    differences = []
    for name, conditions in zip(recordings(), people, strict=True):
        a, b = (
            _kernel(name) @ conditions[c].average().get_data(tmin=0)[:, ::DECIMATION] for c in "ab"
        )
        differences.append((np.linalg.norm(a, axis=1) - np.linalg.norm(b, axis=1)).T)
    p_values = mne.stats.spatio_temporal_cluster_1samp_test(
        np.array(differences), adjacency=_layout()[1], n_permutations=N_PERMUTATIONS, seed=0
    )[2]
    return min(p_values, default=1.0)
