"""Forward models with other names, undefined locations, or sensors that are on no head."""

from dataclasses import replace

import numpy as np
import pytest
from planted import assert_same, noted

from mne_sbl import fit_inverse
from mne_sbl.meeg.checks.geometry import check_distances
from mne_sbl.meeg.inputs.channels import find_rows, match_channels, sensor_positions
from mne_sbl.meeg.notes import Notes
from mne_sbl.meeg.space.grid import Grid
from mne_sbl.meeg.space.leadfield import LeadField


def parts(case):
    return match_channels([case.evoked.info], case.forward, None), Grid.from_forward(case.forward)


def test_old_electrode_names_give_the_same_fit(eeg):
    expected = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    eeg.evoked.rename_channels({"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"})
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert list(fit.sensors.names) == eeg.evoked.ch_names
    assert noted(fit, "forward", "T3 = T7", "T6 = P8")
    assert_same(fit, expected)


@pytest.mark.parametrize(
    ("names", "available", "rows"),
    [
        (["T7", "P8"], ["t6", "T3"], [1, 0]),
        (["EEG T3-REF", "T5.."], ["P7", "EEG T7-Ref"], [1, 0]),
        (["T3", "T7"], ["T7"], [-1, 0]),
        (["T3"], ["T7", "T3"], [1]),
        (["FT3", "T30"], ["FT7", "T70"], [-1, -1]),
    ],
)
def test_old_names_match_only_where_that_is_certain(names, available, rows):
    assert find_rows(names, available).tolist() == rows


@pytest.mark.parametrize("components", ["dipoles", "patches"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_location_with_undefined_gain_is_one_with_none(eeg, value, components):
    beside = parts(eeg)[1].tree.query(eeg.truth.positions[0], k=2)[1][1]
    columns = [0, 1, 2, *(3 * beside + np.arange(3))]
    silent, eeg.forward = eeg.forward.copy(), eeg.forward.copy()
    silent["sol"]["data"][:, columns] = 0
    eeg.forward["sol"]["data"][7, columns] = value
    ours, theirs = (
        fit_inverse(eeg.evoked, each, eeg.cov, components=components)
        for each in (eeg.forward, silent)
    )
    assert_same(ours, theirs)
    assert np.isfinite(ours.residual.data).all()
    assert not np.isfinite(eeg.forward["sol"]["data"][7, columns]).any()
    notes = Notes()
    LeadField.from_forward(eeg.forward, *parts(eeg), "auto").note_undefined(notes)
    assert f"there: 0, {beside} " in notes[0]


def test_undefined_gain_in_an_unused_channel_does_not_matter(eeg):
    eeg.evoked.info["bads"] = [eeg.evoked.ch_names[7]]
    forward = eeg.forward.copy()
    forward["sol"]["data"][7] = np.nan
    assert_same(*(fit_inverse(eeg.evoked, each, eeg.cov) for each in (forward, eeg.forward)))


def distance_notes(case, sensor_scale=1.0, source_scale=1.0, locations=slice(None)):
    (sensors, grid), notes = parts(case), Notes()
    grid = replace(grid, positions=source_scale * grid.positions[locations])
    modelled = sensor_scale * sensor_positions(case.forward["info"], sensors)
    check_distances(modelled, sensors, grid, notes)
    return notes


@pytest.mark.parametrize("scales", [(100, 1), (1000, 1), (10, 1), (10, 10), (1, 1000)])
def test_sensors_or_sources_in_other_units_are_refused(eeg, scales):
    with pytest.raises(ValueError, match=r"positions of the EEG sensors.*in metres"):
        distance_notes(eeg, *scales)


@pytest.mark.parametrize(
    ("scales", "words"),
    [((1.8, 1), "too far"), ((0.5, 1), "among its sources"), ((0.01, 0.01), "span only")],
)
def test_implausible_sensors_earn_a_warning(eeg, scales, words):
    (note,) = distance_notes(eeg, *scales)
    assert words in note and "positions of the EEG sensors" in note


@pytest.mark.parametrize("locations", [slice(None), slice(600), slice(1)])
def test_ordinary_heads_and_parts_of_them_earn_none(both, locations):
    assert not distance_notes(both, locations=locations)


def test_real_heads_earn_none(real):
    assert not any(distance_notes(case) for case in real.values())
