"""One case of each kind of hard input does about as well as its clean twin."""

import numpy as np
import pytest

#: One source of the five may lie so near the threshold that other noise loses it.
SLACK = 1


@pytest.mark.parametrize(
    ("kind", "title", "level"),
    [
        ("unfiltered", "Unfiltered, 1 kHz", "trials"),
        ("long", "Epochs of 16.388 s", "cov"),
        ("conditions", "28 conditions", "trials"),
        ("own-sources", "5 conditions, one source in each", "alone"),
        ("room", "Room interference in OPMs", "alone"),
        ("room", "Room interference in OPMs", "cov"),
        ("huge", "Three huge components", "cov"),
    ],
)
def test_a_hard_input_is_as_good_as_its_twin(script, kind, title, level):
    robustness = script("robustness")
    _, outcomes = robustness.compare(robustness.KINDS[kind][title], [0], [level])
    hard, clean = outcomes[level]
    assert clean.found > SLACK, "the twin is too hard to compare with"
    assert hard.found >= clean.found - SLACK
    assert hard.false <= clean.false


@pytest.mark.parametrize("own_sources", [False, True])
def test_the_twin_of_conditions_pools_their_trials(script, own_sources):
    pair = script("robustness_cases").conditions(0, 25, own_sources)
    pooled = np.mean([epochs.average().data for epochs in pair.hard], axis=0)
    np.testing.assert_allclose(pooled, pair.clean.average().data, atol=1e-15)
