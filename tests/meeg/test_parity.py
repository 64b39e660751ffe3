"""Explicit hyperpriors give what MNE's own sparse solvers give."""

import mne
import numpy as np
import pytest
from mne.inverse_sparse import gamma_map, mixed_norm
from planted import near, respond

from mne_sbl import LassoLimit, solve_inverse


@pytest.fixture
def small(eeg):
    """Few enough locations and samples for MNE to converge quickly."""
    labels = [
        mne.Label(space["vertno"][::16], hemi=hemi, subject=eeg.head.subject)
        for space, hemi in zip(eeg.forward["src"], ("lh", "rh"), strict=True)
    ]
    forward = mne.forward.restrict_forward_to_label(eeg.forward, labels)
    locations = [near(forward, place) for place in eeg.truth.positions]
    evoked = respond(eeg.head, forward, locations).evoked.crop(0.05, 0.22)
    return evoked.set_eeg_reference(projection=True, verbose="error"), forward, eeg.cov


def assert_agree(ours, theirs, rtol):
    expected = np.zeros_like(ours.data)
    active = [np.isin(a, b) for a, b in zip(ours.vertices, theirs.vertices, strict=True)]
    expected[np.concatenate(active)] = theirs.data
    assert np.linalg.norm(ours.data - expected) < rtol * np.linalg.norm(expected)


def test_sbl_is_mne_gamma_map(small):
    theirs = gamma_map(
        *small, alpha=1 / small[0].nave, loose=0, depth=None, tol=1e-8, verbose="error"
    )
    assert_agree(solve_inverse(*small, hyperprior="sbl", loose=0), theirs, 0.01)


@pytest.mark.parametrize("loose", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("depth", [None, 0.8])
def test_lasso_limit_is_mne_mixed_norm(small, loose, depth):
    options = {"loose": loose, "depth": depth, "pick_ori": "vector" if loose else None}
    theirs = mixed_norm(
        *small, alpha=30, debias=False, tol=1e-8, time_pca=False, verbose="error", **options
    )
    assert_agree(solve_inverse(*small, hyperprior=LassoLimit(0.3), **options), theirs, 0.01)
