"""The limits on the rank, and matrices that are no covariance."""

import mne
import numpy as np
import pytest

from mne_sbl.meeg.checks.definite import check_definite
from mne_sbl.meeg.inputs.channels import Sensors
from mne_sbl.meeg.noise.ranks import find_limit, rank_limit
from mne_sbl.meeg.notes import Notes


def sensors_of(n_projectors=0, n_free=None, **counts):
    types = [kind for kind, count in counts.items() for _ in range(count)]
    info = mne.create_info(len(types), 100.0, types)
    history = [{"max_info": {"sss_info": {"nfree": n_free}}}] if n_free else []
    projs = [
        mne.Projection(
            data={"nrow": 1, "ncol": len(types), "row_names": None, "col_names": info.ch_names}
            | {"data": row[None]},
            desc=f"vector {number}",
        )
        for number, row in enumerate(np.eye(len(types))[:n_projectors])
    ]
    return mne.Info(info, proc_history=history, projs=projs)


def data_of_rank(n_channels, rank):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.standard_normal((n_channels, rank)))[0]
    return 1e-13 * basis @ rng.standard_normal((rank, 400)), np.zeros(n_channels, int)


@pytest.mark.parametrize(
    ("rank", "counts", "expected"),
    [
        ({"mag": 90, "eeg": 45}, {"mag": 102, "grad": 204}, 294),
        ({"grad": 150}, {"mag": 102, "grad": 204}, 252),
        ({"mag": 90, "grad": 150}, {"mag": 102, "grad": 204}, 240),
        ({"mag": 500, "grad": 150}, {"mag": 102, "grad": 204}, 252),
        ({"meg": 70, "mag": 10}, {"mag": 102, "grad": 204}, 70),
        ({"eeg": 45}, {"mag": 102, "grad": 204}, 306),
        ({"mag": 90}, {"grad": 204}, 204),
        ({"mag": 90, "grad": 150}, {"grad": 204}, 150),
    ],
)
def test_a_dict_limits_only_the_types_that_it_names(rank, counts, expected):
    assert rank_limit(rank, "meg", sensors_of(**counts), sum(counts.values())) == expected


@pytest.mark.parametrize("rank", [None, "info", {"eeg": 45}, {"mag": 90}])
def test_projectors_lower_the_maxwell_rank(rank):
    info = sensors_of(3, 80, mag=102, grad=204)
    assert rank_limit(rank, "meg", info, 303) == 77
    assert rank_limit("full", "meg", info, 303) == 303


@pytest.mark.parametrize(("rank", "expected"), [(None, 70), ({"mag": 90}, 70), ({"meg": 75}, 75)])
def test_the_data_give_the_rank_that_is_left_open(rank, expected):
    notes, info = Notes(), sensors_of(mag=102, grad=204)
    assert find_limit(rank, "meg", info, *data_of_rank(306, 70), 306, notes) == expected
    assert len(notes) == (expected == 70)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_homogeneous_field_correction_is_not_called_maxwell_filtering(is_recorded):
    notes, n_projectors = Notes(), 8 * is_recorded
    info, data = sensors_of(n_projectors, mag=102), data_of_rank(102, 94)
    assert find_limit(None, "meg", info, *data, 102 - n_projectors, notes) == 94
    assert len(notes) == (not is_recorded)
    assert "Maxwell" not in "".join(notes)


@pytest.mark.parametrize(("kind", "first"), [("MEG", 0), ("MEG", 30), ("EEG", 60)])
def test_an_indefinite_covariance_is_refused_and_a_singular_one_is_not(kind, first):
    types = np.repeat(["mag", "grad", "eeg"], 30)
    sensors = Sensors(tuple(map(str, range(90))), types, np.empty((90, 0)))
    noise = np.repeat([1e-13, 1e-11, 1e-6], 30)[:, None] * data_of_rank(90, 20)[0] * 1e13
    matrix = (noise @ noise.T).astype(np.float32).astype(float)
    check_definite(matrix, sensors)
    matrix[first, first + 1] = 2 * np.sqrt(matrix[first, first] * matrix[first + 1, first + 1])
    with pytest.raises(ValueError, match=f"{kind} part of noise_cov is not symmetric"):
        check_definite(matrix, sensors)
    matrix[first + 1, first] = matrix[first, first + 1]
    with pytest.raises(ValueError, match=f"{kind} part .* not positive semidefinite.*Recompute"):
        check_definite(matrix, sensors)
