"""Sources of Epochs and Raw are described by their rms, since their average may be zero."""

import mne
import numpy as np
import pytest
from planted import bumps, noted

from mne_sbl import fit_inverse, read_fit
from mne_sbl.meeg.result.maps import shown_estimate


@pytest.fixture
def induced(eeg):
    """Trials with a burst of 200 nAm at 200 ms, whose sign alternates, and no average."""
    times, location = eeg.evoked.times, eeg.truth.locations[0]
    field = eeg.forward["sol"]["data"][:, 3 * location :][:, :3] @ eeg.truth.orientations[0]
    signal = np.resize([1, -1], (40, 1, 1)) * 200e-9 * field[:, None] * bumps(times, (0.2,))
    noise = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(field)), eeg.cov.data / 25, (40, len(times))
    )
    epochs = mne.EpochsArray(signal + noise.transpose(0, 2, 1), eeg.evoked.info, tmin=times[0])
    return epochs.subtract_evoked()


def test_epochs(eeg, induced, tmp_path):
    fit = fit_inverse(induced, eeg.forward, eeg.cov, nave=25, tmin=0.1, tmax=0.3)
    assert not noted(fit, "units")
    fit.save(tmp_path / "fit-sbl.h5")
    for each in (fit, read_fit(tmp_path / "fit-sbl.h5")):
        source, row = each.sources[0], each.table()[0]
        trials = source.readout @ source.kernel @ induced.get_data()
        np.testing.assert_allclose(source.rms_course, np.sqrt(np.mean(trials**2, 0)), rtol=1e-6)
        assert np.abs(source.time_course).max() < 1e-15
        assert row["peak_nAm"] == pytest.approx(200, rel=0.2)
        assert row["latency_ms"] == pytest.approx(200, abs=10)
        assert each.to_dipoles()[0].amplitude.max() == source.peak
        assert shown_estimate(each).data.max() == source.peak
    lines = [line for ax in fit.plot(show=False).axes for line in ax.lines]
    drawn = next(line for line in lines if line.get_gid() == "source 1")
    assert drawn.get_ydata().max() == pytest.approx(row["peak_nAm"])


def test_raw(eeg, induced):
    raw = mne.io.RawArray(np.hstack(induced.get_data()), induced.info)
    fit = fit_inverse(raw, eeg.forward, eeg.cov, nave=25)
    source, row = fit.sources[0], fit.table()[0]
    true = 200e-9 * np.sqrt(np.mean(bumps(induced.times, (0.2,)) ** 2))
    assert fit.to_dipoles()[0].amplitude == pytest.approx([true], rel=0.2)
    assert row["peak_nAm"] is None and row["latency_ms"] is None
    assert repr(source).endswith("nAm rms>")
    assert source.probability_map().times.tolist() == [0]


def test_a_list_of_epochs_is_refused(eeg, induced):
    with pytest.raises(TypeError, match=r"must hold Evokeds.*concatenate_epochs"):
        fit_inverse([induced, induced], eeg.forward, eeg.cov)
