"""The claims of the examples on classification and design, in their quick modes."""

from talk.test_examples import run


def test_reweighted_l1_matches_tuned_l1():
    (error, kept), (tuned_error, tuned_kept) = run("20_classification.py")
    assert error < tuned_error + 0.02
    assert kept < tuned_kept


def test_designed_projections_need_fewer_rows():
    random, pooled, designed = run("21_designed_projections.py")
    assert designed < 0.9 * random
    assert pooled < random


def test_chosen_sensors_localize_better():
    ((chosen, random),) = run("22_sensor_selection.py")[0]
    assert chosen < 0.7 * random
