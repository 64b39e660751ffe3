import mne
import numpy as np
import pytest
from scipy.spatial import ConvexHull

from mne_sbl.meeg.tools.topographies import fit_topographies

pytestmark = pytest.mark.filterwarnings("ignore:FastICA did not converge")


@pytest.fixture(scope="module")
def maps(head, nearest):
    """A dipole, a midline one, a mirrored pair, one channel, and noise."""
    gain = head.forward["sol"]["data"].reshape(64, -1, 3)
    places = [(0.04, -0.04, 0.08), (0, 0, 0.08), (-0.05, 0, 0.055), (0.05, 0, 0.055)]
    one, midline, left, right = (gain[:, nearest(place)] @ [0, 0.6, 0.8] for place in places)
    rng = np.random.default_rng(0)
    maps = np.transpose([one, midline, left + right, np.eye(64)[20], rng.normal(size=64)])
    return maps / maps.std(axis=0) + rng.normal(0, 0.03, maps.shape)


def outcomes(result):
    return [row["mark"] or row["kind"] for row in result.table()]


@pytest.mark.parametrize("unit", [1e-20, -1e6])
def test_each_kind_of_map_is_told_in_any_unit_and_reference(head, nearest, maps, unit):
    result = fit_topographies(unit * (maps - maps[5]), head.forward)
    assert outcomes(result) == ["dipole", "dipole", "bilateral", "one channel", "unexplained"]
    location = nearest((0.04, -0.04, 0.08))
    assert np.linalg.norm(result.places[0] - head.forward["source_rr"][location]) < 0.003
    assert location in result.regions[0]
    assert sorted(result.places[2][:, 0]) == pytest.approx([-0.05, 0.05], abs=0.01)


def test_place_and_residual_variance_agree_with_mne(head):
    info = head.info
    rng, places = np.random.default_rng(1), [(0.02, -0.03, 0.07), (-0.035, 0.02, 0.06)]
    dipoles = mne.Dipole([0, 1], places, [1, 1], [(0, 0, 1), (0, 1, 0)], [1, 1])
    fields = mne.make_forward_dipole(dipoles, head.bem, info, head.trans)[0]["sol"]["data"]
    fields = fields / fields.std(axis=0) + rng.normal(0, 0.2, fields.shape)
    evoked = mne.EvokedArray(1e-6 * fields, info)
    theirs = mne.fit_dipole(evoked, mne.make_ad_hoc_cov(info), head.bem, head.trans)[0]
    result = fit_topographies(evoked, head.forward)
    assert np.linalg.norm(np.vstack(result.places) - theirs.pos, axis=1).max() < 0.004
    left = [row["residual_variance"] for row in result.table()]
    np.testing.assert_allclose(left, 1 - theirs.gof / 100, atol=0.003)


@pytest.mark.parametrize("is_whitened", [False, True])
def test_ica_gives_its_patterns_however_it_scaled_the_channels(head, maps, is_whitened):
    rng = np.random.default_rng(0)
    data = maps[:, [0, 2]] @ rng.laplace(0, 1e-5, (2, 2000)) + rng.normal(0, 1e-7, (64, 2000))
    raw = mne.io.RawArray(data, head.info).filter(1, None).apply_proj()
    ica = mne.preprocessing.ICA(
        2, noise_cov=head.noise_cov if is_whitened else None, random_state=0
    )
    result = fit_topographies(ica.fit(raw), head.forward)
    assert sorted(outcomes(result)) == ["bilateral", "dipole"]
    assert max(row["residual_variance"] for row in result.rows) < 0.01


def test_an_array_may_lack_the_bad_channels(head, maps):
    info = head.info.copy()
    info["bads"] = info["ch_names"][:1]
    whole, good = (fit_topographies(x[:, :1], head.forward, info).rows for x in (maps, maps[1:]))
    assert good == [pytest.approx(whole[0])]


def test_a_map_from_the_scalp_is_not_placed_in_the_skull(head):
    places = np.array([channel["loc"][:3] for channel in head.info["chs"]])
    spots = np.exp(-((np.linalg.norm(places[:, None] - places[[4, 11, 47]], axis=2) / 0.03) ** 2))
    hull = ConvexHull(head.forward["source_rr"]).equations
    found = np.vstack(fit_topographies(spots, head.forward).places)
    assert (found @ hull[:, :3].T + hull[:, 3]).max() < 0.0051


def test_bad_input_names_the_remedy(head, maps):
    for data, message in (
        (maps.T, "Transpose"),
        (np.ones(64), "are flat"),
        (mne.preprocessing.ICA(), "ica.fit"),
        (mne.io.RawArray(maps, head.info), "must be an ICA"),
        (np.full(64, np.nan), "NaN"),
        (np.tile(maps, 200), "1 to 512 maps"),
        (mne.EvokedArray(maps, head.info).pick(range(8)), "12 good channels"),
    ):
        with pytest.raises(ValueError, match=message):
            fit_topographies(data, head.forward)


def test_the_blink_of_a_real_recording_is_marked(recordings, attention_heads):
    raw = mne.io.read_raw_fif(recordings / "continuous" / "attention-raw.fif.gz", preload=True)
    ica = mne.preprocessing.ICA(10, random_state=0).fit(raw.filter(1, 40), picks="eeg", decim=4)
    forward = attention_heads[0]
    marks = outcomes(fit_topographies(ica, forward))
    assert marks[np.abs(ica.score_sources(raw, target="Fpz")).argmax()] == "eyes"
    assert marks.count("dipole") >= 5
