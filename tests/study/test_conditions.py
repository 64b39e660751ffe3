"""Conditions under the names that MNE gives to pooled trials."""

import mne
import numpy as np
import pytest

from mne_sbl.meeg.inputs.conditions import common_names, find_conditions
from mne_sbl.study import Study, group_result, run_study

EVENTS = {"Auditory/Left": 1, "Auditory/Right": 2, "Visual/Left": 3, "Visual/Right": 4}


def names_of(counts, order=1):
    """MNE's own names for the two pools, a single event, and the contrast of the pools."""
    codes = np.repeat([1, 2, 3, 4], counts)
    events = np.column_stack([np.arange(len(codes)), 0 * codes, codes])
    present = {name: code for name, code in list(EVENTS.items())[::order] if code in codes}
    info = mne.create_info(1, 100, "eeg")
    epochs = mne.EpochsArray(np.zeros((len(codes), 1, 2)), info, events, event_id=present)
    evokeds = [epochs[tag].average() for tag in ("Auditory", "Visual", "Visual/Left")]
    return [each.comment for each in [*evokeds, mne.combine_evoked(evokeds[:2], [1, -1])]]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Auditory", [0]),
        ("Visual", [1]),
        ("Left", [2]),
        ("Left/Visual", [2]),
        ("Auditory/Right + Auditory/Left", [0]),
        ("Auditory/Left", []),
        ("Audi", []),
    ],
)
def test_tags_choose_a_pool_but_not_its_parts_or_a_contrast(text, found):
    assert find_conditions(dict(enumerate(names_of([3, 4, 5, 2]))), text) == found


def test_tags_choose_all_the_parts_if_there_is_no_pool():
    assert find_conditions(dict(enumerate(EVENTS)), "Left") == [0, 2]


def test_shares_and_order_do_not_split_a_condition():
    names = common_names({"a": names_of([3, 4, 5, 2]), "b": names_of([1, 6, 2, 2], order=-1)})
    assert names["a"] == names["b"]
    assert len(set(names["a"])) == 4


def test_pools_of_different_events_are_named_by_their_tags():
    names = common_names(
        {
            "a": ["0.50 × face/1 + 0.50 × face/2", "car/1"],
            "b": ["0.30 × face/3 + 0.70 × face/1", "car/2"],
            "c": ["face"],
        }
    )
    assert names == {"a": ["face", "car/1"], "b": ["face", "car/2"], "c": ["face"]}


def test_a_study_takes_a_tag(data, patterns, tmp_path):
    for subject, counts in (("s1", [3, 4, 5, 2]), ("s2", [1, 0, 2, 2])):
        evokeds = mne.read_evokeds(data / f"{subject}-ave.fif")
        evokeds[1].comment, evokeds[0].comment = names_of(counts)[:2]
        mne.write_evokeds(data / f"{subject}-ave.fif", evokeds, overwrite=True)
    study = Study(*patterns(data), subjects=["s1", "s2"], conditions=["Auditory"])
    group = group_result(run_study(study, tmp_path / "out", progress=False))
    assert [row["conditions"] for row in group.subjects] == [["Auditory"]] * 2
    assert group.moments["Auditory"].data.max() == pytest.approx(40e-9, rel=0.4)
