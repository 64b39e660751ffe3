from itertools import product

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mne_sbl import fit_inverse, forward_from_gain, read_fit, viz
from mne_sbl.simulation import template_head

GRID = 1e-3 * np.array(list(product(np.arange(-20, 21, 5), repeat=3)))
CONTACTS = 1e-3 * np.array(list(product(np.arange(-22.5, 23, 5), (-13, 12), (-16, 2, 17))))
OFFSETS = CONTACTS[:, None] - GRID
#: A dipole's potential in a uniform conductor, in V/(A·m).
GAIN = OFFSETS / (4 * np.pi * 0.33 * np.linalg.norm(OFFSETS, axis=2, keepdims=True) ** 3)


def info_of(types):
    info = mne.create_info([f"c{k}" for k in range(len(CONTACTS))], 100.0, types)
    for channel, contact in zip(info["chs"], CONTACTS, strict=True):
        channel["loc"][:3] = contact
    return info


@pytest.mark.parametrize("types", ["seeg", ["ecog"] * 30 + ["seeg"] * 30])
def test_electrodes_in_the_skull_find_a_dipole_against_any_reference(types, tmp_path):
    info, times = info_of(types), np.arange(-20, 30) / 100
    units = {"gain_unit": "µV/nAm", "position_unit": "mm"}
    forward_from_gain(1e-3 * GAIN, info, 1e3 * GRID, **units).save(tmp_path / "a-fwd.fif")
    forward = mne.read_forward_solution(tmp_path / "a-fwd.fif")
    signal = np.outer(GAIN[:, 301] @ [12e-9, 0, 16e-9], np.exp(-0.5 * ((times - 0.1) / 0.03) ** 2))
    trials = signal + np.random.default_rng(0).normal(0, 5e-6, (30, *signal.shape))
    epochs = mne.EpochsArray(trials - trials[:, :1], info, tmin=-0.2)
    noise = epochs if types == "seeg" else mne.compute_covariance(epochs, tmax=0, verbose="error")
    fit_inverse(epochs.average(), forward, noise).save(tmp_path / "a-sbl.h5")
    fit = read_fit(tmp_path / "a-sbl.h5")
    (source,) = fit.sources
    assert_allclose(source.position, GRID[301], atol=1e-6)
    assert source.peak == pytest.approx(20e-9, rel=0.15)
    assert len(fit.sensors.names) == 59  # the reference is flat
    assert fit.apply(epochs, compact=True).shape == (30, 1, 50)
    plt.close(viz.plot_residual(fit))


def test_it_equals_mnes_own_forward_free_and_fixed(tmp_path):
    head = template_head("10-20", spacing="ico1")
    free, fixed = head.forward, mne.convert_forward_solution(head.forward, force_fixed=True)
    where = {"orientations": fixed["source_nn"], "trans": head.trans}
    for number, model in enumerate((free, fixed)):
        ours = forward_from_gain(model["sol"]["data"], head.info, free["source_rr"], **where)
        ours.save(path := tmp_path / f"{number}-fwd.fif", verbose="error")
        ours = mne.convert_forward_solution(mne.read_forward_solution(path), force_fixed=True)
        assert_allclose(ours["sol"]["data"], fixed["sol"]["data"], atol=1e-3)
        assert_allclose(ours["source_rr"], free["source_rr"], atol=1e-6)
        assert_allclose(ours["mri_head_t"]["trans"], free["mri_head_t"]["trans"], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions": 1e3 * GRID}, "position_unit"),
        ({"position_unit": "mm"}, "position_unit"),
        ({"positions": GRID.T}, r"\(n_locations, 3\)"),
        ({"gain": GAIN[1:]}, "60 MEG channels and electrodes"),
        ({"gain": GAIN[:, :, 0]}, "with orientations"),
        ({"gain_unit": "volts"}, "gain_unit is"),
        ({"gain_unit": "fT/nAm"}, "not the unit"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        forward_from_gain(**{"gain": GAIN, "info": info_of("seeg"), "positions": GRID} | change)
