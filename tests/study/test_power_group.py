"""Group tests of fits of power."""

import mne
import numpy as np
import pytest

from mne_sbl import fit_power
from mne_sbl.study import group_result


def rhythm_trials(head, place, moment, count, rng):
    """Trials of white sensor noise and a dipole's 10 Hz rhythm with this amplitude."""
    field = head.forward["sol"]["data"][:, 3 * place + 2]
    wave = np.sin(2 * np.pi * (10 * np.arange(400) / 100 + rng.random((count, 1, 1))))
    data = moment * field[:, None] * wave + 2e-6 * rng.standard_normal((count, len(field), 400))
    info = mne.create_info(head.info.ch_names, 100, "eeg")
    return mne.EpochsArray(data, info, verbose="error").set_montage(head.info.get_montage())


@pytest.mark.filterwarnings("ignore:No source")
def test_everyone_gets_a_change_of_power_without_a_bias_from_trial_counts(
    head, shared_place, tmp_path
):
    rng, fits = np.random.default_rng(0), {}
    for number, moment in enumerate([10e-9] * 3 + [40e-9] * 3):
        data = rhythm_trials(head, shared_place, moment, 10, rng)
        rest = rhythm_trials(head, shared_place, 40e-9, 40, rng)
        fits[str(number)] = fit_power(data, head.forward, rest, band=[(8, 12), (20, 30)])
    fits["0"].save(tmp_path / "power-sbl.h5")
    group = group_result(fits | {"0": tmp_path / "power-sbl.h5"})
    changes = np.array(list(group.sites[0].changes.values()))
    assert changes[:3, 0].max() < -3 * np.abs(changes[3:, 0]).max()
    assert abs(np.mean([fit.change_map[:, 1] for fit in fits.values()])) < 0.2
    with pytest.raises(ValueError, match="no times"):
        group.test(tmin=0.1)
    effects = group.test()
    row = next(row for row in effects.table() if (row["site"], row["band"]) == (1, "8-12 Hz"))
    assert (row["effect"], row["unit"]) == (pytest.approx(changes[:, 0].mean()), "dB")
    group.save(tmp_path, [effects])
    assert "8-12 Hz" in (tmp_path / "effects.csv").read_text(encoding="utf-8")
