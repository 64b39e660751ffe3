"""Names, bad and broken channels, projectors, references, units, offsets and positions."""

import mne
import numpy as np
import pytest
from planted import (
    assert_found,
    assert_same,
    bumps,
    covariance,
    mix,
    noted,
    remarks,
    respond,
    rows_of,
)

from mne_sbl import fit_inverse
from mne_sbl.meeg.inputs.channels import find_rows

with_and_without = pytest.mark.parametrize("has_cov", [True, False])


def fitted(case, has_cov=True, **options):
    return fit_inverse(case.evoked, case.forward, case.cov if has_cov else None, **options)


def left_out(case, fit):
    return [row for row, name in enumerate(case.evoked.ch_names) if name not in fit.sensors.names]


def test_names_that_differ_in_case_and_spaces(both):
    expected = fitted(both)
    both.evoked.rename_channels(lambda name: name.replace(" ", "").replace("MEG", "meg ").upper())
    both.cov = covariance(both.cov.data, [name.lower() for name in both.cov.ch_names])
    assert_same(fitted(both), expected)


def test_loose_matching_never_guesses():
    assert find_rows(["MLC11-606", "MEG0113"], ["MEG 0113", "MLC11"]).tolist() == [1, 0]
    assert find_rows(["EEG-001", "EEG-002"], ["EEG-064"]).tolist() == [-1, -1]
    assert find_rows(["Cz"], ["CZ", "cz"]).tolist() == [-1]
    assert find_rows(["CZ", "cz"], ["Cz"]).tolist() == [-1, -1]


def test_bads_of_both_inputs_and_missing_channels(eeg):
    names = list(eeg.evoked.ch_names)
    eeg.evoked.data[:3] = 1.0
    eeg.evoked.info["bads"] = [names[0]]
    eeg.cov = mne.pick_channels_cov(eeg.cov, exclude=[names[2]])
    eeg.cov["bads"] = [names[1]]
    fit = fitted(eeg)
    assert left_out(eeg, fit) == [0, 1, 2]
    assert noted(fit, "marks bad", names[1]) and noted(fit, "noise_cov lacks", names[2])
    assert_found(fit, eeg.truth)


def test_meg_forward_with_meg_and_eeg_data(both):
    both.forward = mne.pick_types_forward(both.forward, meg=True, eeg=False)
    with mne.utils.catch_logging() as log:
        fit = fitted(both)
    assert len(fit.sensors.names) == 306 and noted(fit, "forward lacks")
    assert "forward lacks" in log.getvalue()
    assert_found(fit, both.truth)


@with_and_without
@pytest.mark.parametrize("is_applied", [True, False])
def test_projectors_remove_an_artefact(both, has_cov, is_applied):
    rng = np.random.default_rng(0)
    vector = np.zeros(len(both.evoked.data))
    vector[rows_of(both.evoked, "mag")] = rng.normal(size=102) / 10
    both.evoked.data += np.outer(vector, 1e-9 * bumps(both.evoked.times, (0.25,)))
    entry = {"nrow": 1, "ncol": len(vector), "row_names": None, "data": vector[None]}
    both.evoked.add_proj(mne.Projection(data=entry | {"col_names": list(both.evoked.ch_names)}))
    if is_applied:
        both.evoked.apply_proj()
    fit = fitted(both, has_cov)
    assert fit.noise.rank == 368
    assert_found(fit, both.truth)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("electrodes", [["Cz"], ["P9"], ["C3"], ["P9", "P10"]], ids=str)
def test_any_reference_gives_the_same_answer(eeg, electrodes, hyperprior):
    expected = fitted(eeg, hyperprior=hyperprior)
    if electrodes != ["Cz"]:  # data recorded against Cz do not say so
        eeg.evoked.set_eeg_reference(electrodes)
    mix(eeg, np.eye(64) - np.isin(eeg.evoked.ch_names, electrodes) / len(electrodes))
    fit = fitted(eeg, hyperprior=hyperprior)
    assert not remarks(fit)
    assert_same(fit, expected, rtol=0.03)


@with_and_without
@pytest.mark.parametrize("fault", ["zero", "constant", "faint", "noisy", "huge", "gain", "jump"])
def test_broken_channels_are_left_out(both, fault, has_cov):
    data, rng = both.evoked.data, np.random.default_rng(0)
    rows = [rows_of(both.evoked, kind) for kind in ("mag", "grad", "eeg")]
    rows = sorted(int(each[data[each].std(axis=1).argmax()]) for each in rows)
    size, noise = data[rows].std(axis=1, keepdims=True), rng.normal(size=data[rows].shape)
    data[rows] = {
        "zero": 0,
        "constant": 100 * size,
        "faint": 1e-3 * size * noise,
        "noisy": 5 * size * noise,
        "huge": 1e6 * size * noise,
        "gain": 1e3 * data[rows],
        "jump": data[rows] + 30 * size * (both.evoked.times > 0.2),
    }[fault]
    fit = fitted(both, has_cov)
    assert left_out(both, fit) == rows
    assert all(noted(fit, "Left out", both.evoked.ch_names[row]) for row in rows)
    assert_found(fit, both.truth)


def test_huge_electrode_inside_an_average_reference(eeg):
    eeg.evoked.data[[7, 8]] += 1e-3 * np.random.default_rng(0).normal(size=(2, 181))
    eeg.evoked.data -= eeg.evoked.data.mean(axis=0)
    fit = fitted(eeg)
    assert left_out(eeg, fit) == [7, 8]
    assert_found(fit, eeg.truth)


def test_dead_sensor_type(both):
    both.evoked.data[rows_of(both.evoked, "eeg")] = 0
    fit = fitted(both)
    assert "eeg" not in fit.sensors.types
    assert_found(fit, both.truth)


def test_broken_channel_in_epochs_and_raw(eeg):
    epochs = eeg.truth.to_epochs()[:20]
    epochs.apply_function(lambda x: 1e3 * x, picks=[5])
    raw = mne.io.RawArray(np.hstack(epochs.get_data()), epochs.info)
    for inst in (epochs, raw):
        assert left_out(eeg, fit_inverse(inst, eeg.forward, eeg.cov)) == [5]


@pytest.mark.parametrize("factor", [0, 1e-4, 1e4])
@pytest.mark.parametrize("is_diagonal", [False, True])
def test_channel_broken_only_in_the_covariance(both, factor, is_diagonal):
    rows, gains = [2, 30, 320], np.ones(370)
    gains[rows] = factor
    both.cov["data"] *= np.outer(gains, gains)
    both.cov = both.cov.as_diag() if is_diagonal else both.cov
    fit = fitted(both)
    assert left_out(both, fit) == rows and noted(fit, "in noise_cov")
    both.evoked.info["bads"] = [both.evoked.ch_names[row] for row in rows]
    assert_same(fit, fitted(both))


@pytest.mark.parametrize("sensors", ["10-20", "eeg", "meg+eeg", "opm"])
def test_the_most_focal_source_is_not_a_broken_channel(heads, sensors):
    head = heads(sensors)
    for kind in set(head.info.get_channel_types()):
        gain = np.abs(head.forward["sol"]["data"][rows_of(head.info, kind)])
        location, axis = divmod(np.argmax(gain.max(axis=0) / np.sort(gain, axis=0)[-4]), 3)
        truth = respond(head, head.forward, [location], orientations=np.eye(3)[axis], nave=10**6)
        fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov, hyperprior="lasso")
        assert len(fit.sensors.names) == len(head.info.ch_names)


@with_and_without
@pytest.mark.parametrize(
    ("kind", "factor"),
    [("eeg", 1e6), ("eeg", 1e-6), ("mag", 1e15), ("mag", 1e12), ("grad", 1e13), ("grad", 1e-13)],
)
def test_wrong_unit_in_the_data(both, kind, factor, has_cov):
    both.evoked.data[rows_of(both.evoked, kind)] *= factor
    with pytest.raises(ValueError, match=f"{kind} channel of the data.*unit is wrong.*1e-6"):
        fitted(both, has_cov)


def test_wrong_unit_in_the_covariance(eeg):
    eeg.cov["data"] *= 1e12
    with pytest.raises(ValueError, match=r"eeg channel of noise_cov.*squares"):
        fitted(eeg)


@pytest.mark.parametrize(
    ("kind", "factor"), [("grad", 1e-2), ("eeg", 1e3), ("all", 1e3), ("all", 1e-3)]
)
def test_covariance_in_a_nearby_unit_leaves_the_amplitudes_right(both, kind, factor):
    gains = np.ones(370)
    gains[slice(None) if kind == "all" else rows_of(both.evoked, kind)] = factor
    both.cov["data"] *= np.outer(gains, gains)
    fit = fitted(both)
    if kind == "all":
        assert_found(fit, both.truth)
    else:
        assert noted(fit, "In noise_cov", kind, "wrong unit")


@pytest.mark.parametrize(("kind", "factor"), [("grad", 0.01), ("eeg", 1e3)])
def test_sensor_types_out_of_proportion(both, kind, factor):
    both.evoked.data[rows_of(both.evoked, kind)] *= factor
    with pytest.raises(ValueError, match=f"{kind}.*wrong unit"):
        fitted(both)
    assert noted(fitted(both, has_cov=False), kind, "wrong unit")


def test_millivolts_or_a_rescaled_forward_are_not_silent(eeg):
    eeg.evoked.data *= 1e3
    assert noted(fitted(eeg, has_cov=False), "nAm", "units")
    eeg.evoked.data /= 1e3
    eeg.forward = eeg.forward.copy()
    eeg.forward["sol"]["data"] *= 1e6
    assert noted(fitted(eeg), "nAm", "units")


@with_and_without
@pytest.mark.parametrize("size", [3, 1e4])
@pytest.mark.parametrize("sensors", ["eeg", "both"])
def test_no_baseline_correction(request, sensors, size, has_cov):
    case = request.getfixturevalue(sensors)
    spread = size * np.sqrt(np.diag(case.cov.data) / case.evoked.nave)
    case.evoked.data += np.random.default_rng(0).normal(0, spread)[:, None]
    case.evoked.baseline = None
    if has_cov:
        case.evoked.shift_time(-0.4)  # the response now comes before zero
    fit = fitted(case, has_cov)
    assert noted(fit, "offsets")
    assert_found(fit, case.truth)


def test_a_steady_source_is_not_an_offset(eeg):
    truth = respond(
        eeg.head,
        eeg.forward,
        eeg.truth.locations[:1],
        waveforms=lambda times: 1 + times,
        correct_baseline=False,
    )
    fit = fit_inverse(truth.evoked, eeg.forward, eeg.cov)
    assert not remarks(fit)
    assert_found(fit, truth)


def test_another_head_position(both):
    both.evoked.info["dev_head_t"]["trans"][2, 3] += 0.005
    assert noted(fitted(both), "MEG sensors are 5 mm")
    both.evoked.info["dev_head_t"]["trans"][2, 3] += 0.015
    with pytest.raises(ValueError, match=r"20 mm.*head position.*make_forward_solution"):
        fitted(both)


def test_another_montage(eeg):
    expected = fitted(eeg)
    for channel in eeg.evoked.info["chs"]:
        channel["loc"][0] *= -1
    with pytest.raises(ValueError, match=r"another montage.*make_forward_solution"):
        fitted(eeg)
    eeg.evoked.set_montage(None)  # with no positions there is nothing to contradict the forward
    assert_same(fitted(eeg), expected)


@with_and_without
def test_channels_on_the_zero_line_of_a_very_strong_source_are_kept(both, has_cov):
    gain = both.forward["sol"]["data"][:, 3 * both.truth.locations[0] :][:, :3]
    silent = [rows_of(both.evoked, kind)[10] for kind in ("mag", "grad")]
    field = gain @ np.linalg.svd(gain[silent])[2][-1]
    sizes = np.sqrt(np.diag(both.cov.data)) / 300
    noise = np.random.default_rng(0).normal(size=both.evoked.data.shape) * sizes[:, None]
    both.evoked.data = noise + 2e-6 * field[:, None] * bumps(both.evoked.times, (0.1,))
    both.evoked.nave, both.cov = 1, covariance(np.diag(sizes**2), both.cov.ch_names)
    assert not left_out(both, fitted(both, has_cov, hyperprior="lasso"))
    both.evoked.data[silent] = 0.01 * noise[silent]
    assert left_out(both, fitted(both, has_cov, hyperprior="lasso")) == sorted(silent)


def test_a_constant_field_with_no_noise(both):
    location = both.truth.locations[0]
    field = both.forward["sol"]["data"][:, 3 * location :][:, :3] @ both.truth.orientations[0]
    both.evoked.data[:] = 50e-9 * field[:, None].astype(float)
    both.evoked.baseline = None
    fit = fitted(both)
    assert not left_out(both, fit) and not noted(fit, "offsets")
    assert fit.sources[0].vertices.tolist() == [location]
    both.evoked.data *= 1e15
    with pytest.raises(ValueError, match="unit is wrong"):
        fitted(both)


def test_steady_sources_under_few_electrodes_are_not_offsets(heads):
    head, rng = heads("10-20"), np.random.default_rng(0)
    gain = head.forward["sol"]["data"].astype(float)
    focal = np.argsort(np.abs(gain).max(axis=0) / np.linalg.norm(gain, axis=0))[-5:]

    def is_removed(field):
        data = field[:, None] + 1e-8 * rng.normal(size=(len(gain), 100))
        evoked = mne.EvokedArray(data, head.info, nave=100)
        return noted(fit_inverse(evoked, head.forward, head.noise_cov), "offsets")

    assert not any(is_removed(50e-9 * gain[:, column]) for column in focal)
    assert all(is_removed(1e-5 * rng.normal(size=len(gain))) for _ in range(5))
