import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

import mne_sbl
from mne_sbl import select_sensors
from mne_sbl.core.information import choose_channels
from mne_sbl.simulation import template_head


@pytest.fixture(scope="module")
def head():
    return template_head("eeg")


def dense_information(signal, noise, floating, chosen):
    basis = null_space(floating[None, chosen].astype(float))
    signal, noise = (basis.T @ each[np.ix_(chosen, chosen)] @ basis for each in (signal, noise))
    return (np.linalg.slogdet(signal + noise)[1] - np.linalg.slogdet(noise)[1]) / 2


@pytest.mark.parametrize("n_floating", [0, 6, 12])
def test_each_choice_is_the_best_by_dense_determinants(n_floating):
    signal, noise = (f @ f.T for f in np.random.default_rng(0).standard_normal((2, 12, 20)))
    floating = np.arange(12) < n_floating
    order, information = choose_channels(signal, noise, 12, floating=floating)
    assert sorted(order) == list(range(12))
    for count in range(1, 13):
        before = list(order[: count - 1])
        values = {
            other: dense_information(signal, noise, floating, [*before, other])
            for other in order[count - 1 :]
        }
        assert_allclose(information[count - 1], values[order[count - 1]], atol=1e-10)
        if not n_floating or floating[before].any():
            assert max(values, key=values.get) == order[count - 1]


def test_the_information_is_that_of_the_forward(head):
    noise_cov = mne.make_ad_hoc_cov(head.info, std={"eeg": 1e-6})
    chosen = select_sensors(head.forward, 6, range(20), noise_cov, loose=1, nave=4, include="Cz")
    gain = head.forward["sol"]["data"][:, :60].astype(float)
    rows = [head.forward.ch_names.index(name) for name in chosen.names]
    signal, noise = gain @ gain.T * 30e-9**2 / 60, np.eye(len(gain)) * 1e-12 / 4
    expected = dense_information(signal, noise, np.ones(len(gain), bool), rows) / np.log(2)
    assert chosen.names[0] == "Cz"
    assert_allclose(chosen.information[[0, -1]], [0, expected], rtol=1e-4)


def test_the_eeg_reference_does_not_matter(head):
    expected = select_sensors(head.forward, 10, range(50), head.noise_cov, nave=30)
    forward, noise_cov = head.forward.copy(), head.noise_cov.copy()
    n_channels = len(forward.ch_names)
    mastoids = np.eye(n_channels) - np.isin(np.arange(n_channels), [5, 40]) / 2
    forward["sol"]["data"] = mastoids @ forward["sol"]["data"]
    noise_cov["data"] = mastoids @ noise_cov.data @ mastoids.T
    actual = select_sensors(forward, 10, range(50), noise_cov, nave=30)
    assert actual.names == expected.names
    assert_allclose(actual.information, expected.information, rtol=1e-4)


def test_labels_masks_and_indices_agree_and_draw_sensors_near(head):
    positions, (left, right) = head.forward["source_rr"], head.forward["src"]
    mask = positions[:, 0] > 0.05
    label = mne.Label(right["vertno"][mask[left["nuse"] :]], hemi="rh", subject=head.subject)
    names = select_sensors(head.forward, 8, mask).names
    assert select_sensors(head.forward, 8, label).names == names
    assert select_sensors(head.forward, 8, np.flatnonzero(mask)).names == names
    assert sum(head.info["chs"][head.info.ch_names.index(n)]["loc"][0] > 0 for n in names) >= 6
    assert not set(select_sensors(head.forward, 8, mask, exclude=names).names) & set(names)
    crowded = select_sensors(head.forward, 8, mask, background=1e-7).information[-1]
    assert crowded < select_sensors(head.forward, 8, mask).information[-1]
    label.subject = "other"
    with pytest.raises(ValueError, match="morph_labels"):
        select_sensors(head.forward, 8, label)


@pytest.mark.parametrize("files", [("sample", "oct6-fwd.fif"), ("ctf", "volume-fwd.fif")])
def test_real_sensors_chosen_say_more_than_random_ones(recordings, files):
    forward = mne.read_forward_solution(recordings.joinpath(*files))
    noise_cov = mne.read_cov(recordings / files[0] / "noise-cov.fif")
    region = forward["source_rr"][:, 0] < -0.05
    chosen = select_sensors(forward, 20, region, noise_cov, nave=50)
    good = sorted(set(forward.ch_names) - {*noise_cov["bads"], *forward["info"]["bads"]})
    names = np.random.default_rng(0).choice(good, 20, replace=False).tolist()
    random = select_sensors(forward, 20, region, noise_cov, nave=50, include=names)
    assert random.names == names
    assert chosen.information[-1] > 1.3 * random.information[-1]
    assert len(select_sensors(forward, 20).names) == 20


def test_a_channel_without_noise_is_refused(head):
    noise_cov = head.noise_cov.copy().as_diag()
    noise_cov["data"] = noise_cov.data * (np.array(noise_cov.ch_names) != "Cz")
    with pytest.raises(ValueError, match="Cz, or gives them no noise"):
        select_sensors(head.forward, 8, noise_cov=noise_cov)


def test_design_offers_it_too():
    assert mne_sbl.design.select_sensors is select_sensors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_sensors": 1}, "reference"),
        ({"n_sensors": 65}, "from 2 to 64"),
        ({"region": [-1]}, "indices from 0"),
        ({"region": "auditory"}, "must be labels"),
        ({"region": mne.Label([], hemi="lh")}, "None of the labels"),
        ({"region": np.zeros(0, dtype=int)}, "no location"),
        ({"include": ["Cz"], "exclude": ["Cz"]}, "include names"),
        ({"exclude": ["nose"]}, "nose"),
        ({"amplitude": 0}, "above zero"),
    ],
)
def test_refusals(head, options, message):
    with pytest.raises(ValueError, match=message):
        select_sensors(head.forward, **{"n_sensors": 8, **options})
