from copy import deepcopy

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from mne_sbl import fit_inverse, solve_inverse
from mne_sbl.meeg.notes import Notes
from mne_sbl.meeg.runs import pool_runs
from mne_sbl.simulation import simulate_response, template_head


@pytest.fixture(scope="module")
def runs():
    """Two runs of one source at two strengths, with the sensors 14 mm apart."""
    first = template_head("opm")
    info = first.info.copy()
    info["dev_head_t"]["trans"][2, 3] += 0.014
    heads = first, template_head(info)
    options = {
        "locations": [40],
        "sfreq": 100,
        "nave": 40,
        "waveforms": lambda t: np.sinc(20 * t - 3),
    }
    sims = [
        simulate_response(h.forward, h.info, h.noise_cov, amplitudes=size, seed=k, **options)
        for k, (h, size) in enumerate(zip(heads, (60e-9, 120e-9), strict=True))
    ]
    return sims, [sim.evoked for sim in sims], [head.forward for head in heads]


@pytest.mark.parametrize("noise", ["trials", "covariances", "shared"])
def test_runs_share_a_source_and_keep_their_own_channels_and_amplitudes(runs, noise):
    sims, evokeds, forwards = runs
    evokeds = [evoked.copy() for evoked in evokeds]
    evokeds[0].info["bads"], evokeds[1].info["bads"] = ["OPM 003", "OPM 009"], ["OPM 009"]
    evokeds[0].data[2] = np.nan
    evokeds[1].data[50] *= 1e3  # and nobody marked it
    noises = [sim.to_epochs() if noise == "trials" else sim.noise_cov for sim in sims]
    fit = fit_inverse(evokeds, forwards, noises[0] if noise == "shared" else noises)
    (source,) = fit.sources
    assert_allclose(source.position, sims[0].positions[0], atol=1e-6)
    assert_allclose(np.abs(source.time_course).max(axis=1), [60e-9, 120e-9], rtol=0.2)
    assert len(fit.sensors.names) == 127
    assert (fit.noise.origin == "trials") == (noise == "trials")
    assert any("OPM 051" in note for note in fit.notes)


def test_moved_fields_match_in_any_order_and_any_head_frame(runs):
    sims, evokeds, forwards = runs
    clean = [evoked.copy() for evoked in evokeds]
    for evoked, forward in zip(clean, forwards, strict=True):
        evoked.data = forward["sol"]["data"][:, 120:123] @ np.full((3, 1), 1e-8) * evoked.times
    moved = pool_runs(clean, forwards, None, Notes())[0]
    size = np.linalg.norm(moved[1].data)
    assert np.linalg.norm(clean[0].data - clean[1].data) > 0.3 * size
    assert np.linalg.norm(moved[0].data - moved[1].data) < 0.05 * size
    back = pool_runs(clean[::-1], forwards[::-1], None, Notes())[0]
    assert_allclose(back[1].data, moved[0].data)

    # Another visit's fiducials turn its head coordinates.
    turn, other = np.eye(4), deepcopy(forwards[0])
    turn[:3, :3] = Rotation.from_euler("z", 10, degrees=True).as_matrix()
    other["mri_head_t"]["trans"] = turn @ other["mri_head_t"]["trans"]
    other["source_rr"] = other["source_rr"] @ turn[:3, :3].T
    other["sol"]["data"] = (other["sol"]["data"].reshape(-1, 3) @ turn[:3, :3].T).reshape(128, -1)
    turned = pool_runs(clean, [other, forwards[1]], None, Notes())[0]
    assert np.linalg.norm(turned[0].data - turned[1].data) < 0.05 * size
    assert len(solve_inverse(evokeds, forwards, [sim.noise_cov for sim in sims])) == 2


def test_refusals_name_the_way_to_pool(runs):
    sims, evokeds, forwards = runs
    with pytest.raises(ValueError, match=r"fit_inverse\(\[run1, run2\], \[fwd1, fwd2\]\)"):
        fit_inverse(evokeds[1], mne.average_forward_solutions(forwards))
    for arguments, message in [
        ((evokeds, forwards[::-1]), "another head position"),
        ((evokeds[0], forwards), "as many Evokeds"),
        ((evokeds, forwards, [sims[0].noise_cov]), "as many Epochs"),
        (
            (evokeds, [template_head("opm", spacing="ico2").forward, forwards[1]]),
            "one source space",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_inverse(*arguments)
