"""``fit_power`` and ``region_time_courses`` against planted rhythms and closed forms."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rhythms.conftest import TIMES
from scipy import signal, stats

from mne_sbl import fit_inverse, fit_power, read_fit, to_nifti
from mne_sbl.cli import main
from mne_sbl.core.rhythms.spectra import Spectra
from mne_sbl.meeg.tools.power_problem import pose_power
from mne_sbl.viz import make_report, plot_time_courses

pytestmark = pytest.mark.filterwarnings("ignore:No source")


def nearest(fit, position):
    source = min(fit.sources, key=lambda each: np.linalg.norm(each.position - position))
    assert np.linalg.norm(source.position - position) < 0.012
    return source


@pytest.fixture(scope="module")
def states(stage):
    """The left rhythm rises, and the right one falls."""
    return stage.trials((40, 0), seed=1), stage.trials((0, 40), seed=2)


@pytest.fixture(scope="module")
def fit(stage, states):
    return fit_power(states[0], stage.forward, states[1])


@given(st.integers(0, 1000))
def test_the_covariance_of_a_band_is_that_of_welch(seed):
    data = np.random.default_rng(seed).standard_normal((2, 400))
    density = signal.csd(data[:, None], data, 1, nperseg=100, detrend="linear")[1]
    ours = Spectra.of([data], 100, [np.arange(8, 14)]).covariances()[0]
    np.testing.assert_allclose(ours, density[..., 8:14].real.sum(axis=2) / 100, atol=1e-6)


@pytest.mark.parametrize("paired", [False, True])
def test_the_statistic_is_students(stage, states, paired):
    options = {"baseline": (None, 0)} if paired else {"reference": states[1][:20]}
    problem = pose_power(states[0], stage.forward, **options)
    rows = np.random.default_rng(0).standard_normal((1, 3, len(problem.whitener)))
    logs = [
        each.unit_means(np.log(np.sum((each.bands[0] @ rows[0].T) ** 2, axis=1)))
        for each in problem.contrast.states
    ]
    expected = stats.ttest_rel(*logs) if paired else stats.ttest_ind(*logs, equal_var=False)
    np.testing.assert_allclose(problem.tests.statistics(rows, 1)[0], expected.statistic, atol=1e-3)


def test_a_rise_and_a_fall_with_their_sizes(stage, fit):
    rise, fall = (nearest(fit, position) for position in stage.positions)
    assert len(fit.sources) == 2 and rise.change > 2 and fall.change < 0.5
    assert rise.p_value == fall.p_value == 0.001
    signed = fit.to_stc().data[[rise.vertices[0], fall.vertices[0]], 0]
    np.testing.assert_allclose(signed, np.array([40e-9, -40e-9]) / np.sqrt(2), rtol=0.3)
    assert rise.rhythm.frequencies[rise.rhythm.spectra[0].argmax()] == 10
    assert stage.locations[0] in rise.region()
    assert to_nifti(fit, voxel_size=5).get_fdata().min() < 0


def test_a_coherent_pair_does_not_cancel(stage, states):
    pair = stage.trials((60, 60), seed=3, coherent=True)
    fit = fit_power(pair, stage.forward, stage.trials(seed=4))
    assert all(nearest(fit, position).change > 2 for position in stage.positions)


def test_noise_is_empty_and_says_so(stage):
    pairs = ([stage.trials(seed=10 * n + k) for k in (1, 2)] for n in range(1, 5))
    fits = [fit_power(data, stage.forward, reference) for data, reference in pairs]
    assert sum(bool(fit.sources) for fit in fits) <= 1
    assert next(str(fit) for fit in fits if not fit.sources).startswith("Warning: No source")


def test_windows_and_bands_and_the_map_over_time(stage):
    epochs = stage.trials((50, 50), seed=5, frequencies=(10, 22), envelope=TIMES > 0)
    before = epochs.get_data()
    fit = fit_power(epochs, stage.forward, band=[(8, 13), (18, 26)], baseline=(None, 0))
    slow, fast = (nearest(fit, position).rhythm for position in stage.positions)
    assert (slow.band, fast.band) == (0, 1) and slow.changes[1] < 1.5 < slow.changes[0]
    row = slow.map[np.abs(slow.map_frequencies - 10).argmin()]
    assert row[slow.map_times < -0.3].mean() < 1.5 < 4 < row[slow.map_times > 0.3].mean()
    np.testing.assert_array_equal(epochs.get_data(), before)


@pytest.mark.parametrize("band", [(8, 13), 10])
def test_with_no_reference_a_peak_stands_above_the_background(stage, states, band):
    raw = mne.io.RawArray(np.hstack(states[0].get_data()), states[0].info)
    for data in (states[0], raw) if band != 10 else states[:1]:  # the phase jumps between trials
        fit = fit_power(data, stage.forward, band=band)
        assert nearest(fit, stage.positions[0]) is fit.sources[0]
    assert not fit_power(states[0], stage.forward, band=(20, 26)).sources


def test_covariances_and_cross_spectra_find_the_same(stage, states):
    covs = [
        mne.compute_covariance(x.copy().filter(8, 13, method="iir"), verbose="error")
        for x in states
    ]
    csds = [mne.time_frequency.csd_fourier(x, 8, 13, verbose="error") for x in states]
    for data, reference in (covs, csds):
        fit = fit_power(data, stage.forward, reference)
        rise, fall = (nearest(fit, position) for position in stage.positions)
        assert rise.change > 2 and fall.change < 0.5 and fit.table()[0]["p_value"] is None
        plt.close(fit.plot(view="head", show=False))


def test_it_is_saved_drawn_and_reported(fit, tmp_path):
    fit.save(tmp_path / "a-sbl.h5")
    loaded = read_fit(tmp_path / "a-sbl.h5")
    assert loaded.table() == fit.table() and str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.sources[0].rhythm.map, fit.sources[0].rhythm.map)
    assert "rises in 1 and falls in 1" in "".join(make_report(loaded).html)


def test_the_command(stage, states, tmp_path, capsys):
    for code, epochs in enumerate(copies := [each.copy() for each in states], 1):
        epochs.events[:, 2], epochs.event_id = code, {"ab"[code - 1]: code}
    mne.concatenate_epochs(copies, verbose="error").save(tmp_path / "x-epo.fif")
    stage.forward.save(tmp_path / "x-fwd.fif")
    files = [str(tmp_path / name) for name in ("x-epo.fif", "x-fwd.fif")]
    assert main(["power", *files, "--events", "b", "a", "--out", str(tmp_path / "out")]) == 0
    assert "rises in 1 and falls in 1" in capsys.readouterr().out
    saved = read_fit(tmp_path / "out" / "b_against_a-sbl.h5")
    assert nearest(saved, stage.positions[0]).change < 1
    states[0].average().save(tmp_path / "x-ave.fif")
    assert main(["power", str(tmp_path / "x-ave.fif"), files[1], "--out", str(tmp_path)]) == 1
    assert "Pass the trials" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"band": (13, 8)}, "band must be"),
        ({"band": (40, 60)}, "data end at 50"),
        ({"band": (1, 4), "tmin": 0.5}, "under 2 cycles"),
        ({"tmin": 0.5, "tmax": 3.5}, "those data run from"),
        ({"tmin": -0.5, "baseline": (-1, 0)}, "share samples"),
        ({"band": (3, 20)}, "1/f background"),
        ({"baseline": 0}, "baseline must be"),
    ],
)
def test_refusals(stage, states, options, words):
    with pytest.raises(ValueError, match=words):
        fit_power(states[0], stage.forward, **options)


def test_too_few_trials_and_unlike_states_are_refused(stage, states):
    with pytest.raises(ValueError, match="4 usable trials"):
        fit_power(states[0][:4], stage.forward, states[1])
    with pytest.raises(TypeError, match="must be alike"):
        fit_power(states[0], stage.forward, mne.make_ad_hoc_cov(states[0].info))


def test_overlapping_trials_count_once(stage):
    epochs = stage.trials(seed=3)
    raw = mne.io.RawArray(np.hstack(epochs.get_data()), epochs.info)
    dense = mne.make_fixed_length_epochs(raw, 2, overlap=1.5, preload=True).apply_baseline((0, 1))
    problem = pose_power(dense, stage.forward, epochs)
    assert [state.n_units for state in problem.contrast.states] == [30, 30]
    assert "overlap" in problem.notes[-1]


def test_states_that_were_cleaned_differently_are_named(stage, states):
    def interpolated(epochs):
        data = epochs.get_data()
        data[:, 5] = data[:, 6:9].mean(axis=1)
        return mne.EpochsArray(data, epochs.info, tmin=epochs.tmin)

    with pytest.warns(RuntimeWarning, match="but the reference only"):
        pose_power(states[0], stage.forward, interpolated(states[1]))
    both = pose_power(interpolated(states[0]), stage.forward, interpolated(states[1]))
    assert not both.notes.warnings


def test_a_gap_in_the_recording_is_refused(stage, states):
    data = states[0].get_data()
    data[3] = 0
    with pytest.raises(ValueError, match="Part of the data is flat"):
        pose_power(mne.EpochsArray(data, states[0].info), stage.forward, states[1])


def test_rows_out_of_order_are_named(stage, states):
    shifted = mne.EpochsArray(np.roll(states[0].get_data(), 1, axis=1), states[0].info)
    with pytest.warns(RuntimeWarning, match="shifted by one"):
        pose_power(shifted, stage.forward)


def test_power_has_no_time_courses_to_draw(fit):
    with pytest.raises(ValueError, match="shows its spectra"):
        plot_time_courses(fit)


def test_every_region_has_a_course_and_its_leakage(stage, tmp_path):
    epochs = stage.trials((150, 150), seed=6, frequencies=(10, 12))
    fit = fit_power(epochs, stage.forward, stage.trials(seed=7))
    points = np.vstack([stage.positions, stage.forward["source_rr"][5]])
    regions = fit.region_time_courses(epochs, points)
    assert np.shape(regions) == (30, 3, len(TIMES)) and regions.sources[2] is None
    matches = np.corrcoef(np.hstack(regions.data), np.hstack(epochs.courses))[:3, 3:]
    np.testing.assert_allclose(np.abs(matches), np.eye(3, 2), atol=0.25)
    np.testing.assert_allclose(regions.leakage[:, :2], np.eye(3, 2), atol=0.15)
    fit.save(tmp_path / "a-sbl.h5")
    with pytest.raises(ValueError, match="forward="):
        read_fit(tmp_path / "a-sbl.h5").region_time_courses(epochs, points)
    again = read_fit(tmp_path / "a-sbl.h5").region_time_courses(
        epochs, points, forward=stage.forward
    )
    np.testing.assert_allclose(again.data, regions.data, rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="metres"):
        fit.region_time_courses(epochs, 1e3 * points)
    label = mne.Label(stage.forward["src"][0]["vertno"], hemi="lh", name="left")
    left = fit.region_time_courses(epochs.average(), [label])
    assert left.names == ["left"] and fit.sources[left.sources[0]].position[0] < 0


@pytest.mark.parametrize("has_cov", [True, False])
def test_single_trials_of_recorded_noise_have_no_source(recordings, has_cov):
    raw = mne.io.read_raw_fif(recordings / "continuous/attention-raw.fif.gz", preload=True)
    raw.pick("eeg").filter(13, 30).set_eeg_reference(projection=True)
    events = mne.make_fixed_length_events(raw, start=1.1, duration=2.3)
    epochs = mne.Epochs(raw, events, tmin=-0.6, tmax=0.8, baseline=None, preload=True)
    sphere = mne.make_sphere_model("auto", "auto", raw.info)
    src = mne.setup_volume_source_space(sphere=sphere, pos=15.0, exclude=10)
    forward = mne.make_forward_solution(raw.info, None, src, sphere)
    cov = mne.compute_covariance(epochs, tmax=0, verbose="error") if has_cov else None
    assert not fit_inverse(epochs.subtract_evoked(), forward, cov, tmin=0).sources


@pytest.mark.parametrize("gain", [0.5, 2])
def test_a_channel_whose_gain_differs_is_left_out(stage, states, gain):
    def changed(epochs):
        return epochs.copy().apply_function(lambda values: gain * values, picks=[40])

    empty = fit_power(changed(stage.trials(seed=11)), stage.forward, stage.trials(seed=12))
    assert not empty.sources and f"Left out {states[0].ch_names[40]}," in " ".join(empty.notes)
    fit = fit_power(changed(states[0]), stage.forward, states[1])
    assert len(fit.sources) == len({nearest(fit, position) for position in stage.positions}) == 2


def test_states_on_different_scales_are_caught(stage, states):
    data, reference = (mne.time_frequency.csd_fourier(x, 9, 11, verbose="error") for x in states)
    for pair in ((data.sum(), reference.mean()), (data.mean(), reference.sum())):
        with pytest.raises(ValueError, match=r"csd\.sum\(\)"):
            fit_power(pair[0], stage.forward, pair[1])
    assert len(fit_power(data.sum(), stage.forward, reference.sum()).sources) == 2
    with pytest.warns(RuntimeWarning, match="times the reference's power in most directions"):
        pose_power(states[0].copy().apply_function(lambda x: 2 * x), stage.forward, states[1])


def test_the_command_cuts_long_blocks_into_trials(stage, states, tmp_path, capsys):
    raw = mne.io.RawArray(np.hstack([*states[0].get_data(), *states[1].get_data()]), states[0].info)
    raw.set_annotations(mne.Annotations([0, 60], 60, ["closed", "open"]))
    files = [str(tmp_path / name) for name in ("x-raw.fif", "x-fwd.fif")]
    raw.save(files[0])
    stage.forward.save(files[1])
    assert main(["power", *files, "--events", "closed", "open", "--out", str(tmp_path)]) == 0
    assert "15 'closed', 15 'open'" in capsys.readouterr().out
    saved = read_fit(tmp_path / "closed_against_open-sbl.h5")
    rise, fall = (nearest(saved, position) for position in stage.positions)
    assert len(saved.sources) == 2 and rise.change > 2 and fall.change < 0.5
