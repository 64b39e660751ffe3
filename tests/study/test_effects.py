"""The permutation test, against SciPy's parametric answers and its own error rate."""

import numpy as np
import pytest
from scipy import stats
from scipy.ndimage import gaussian_filter1d

from mne_sbl.core.group.permutation import effect_size, scan_windows
from mne_sbl.study import group_result


def noise(rng, n_people=9):
    """Smooth courses at two sites, up to ten times larger in some people."""
    sizes = np.geomspace(1, 10, n_people)[:, None, None]
    return sizes * gaussian_filter1d(rng.standard_normal((n_people, 2, 20)), 2)


def test_effect_sizes_are_students():
    values = np.random.default_rng(0).normal(1, 2, 11)
    groups, ages = np.arange(11) < 4, np.arange(11.0) ** 2
    for regressor, result in (
        (None, stats.ttest_1samp(values, 0)),
        (groups, stats.ttest_ind(values[groups], values[~groups])),
    ):
        effect, margin, _ = effect_size(values, regressor)
        assert (effect - margin, effect + margin) == pytest.approx(result.confidence_interval())
    line = stats.linregress(ages, values)
    expected = line.slope, line.stderr * stats.t.ppf(0.975, 9)
    assert effect_size(values, ages)[:2] == pytest.approx(expected)
    assert effect_size(values, 1.7e9 + ages)[:2] == pytest.approx(expected)
    assert 1e-18 * effect_size(values, 1e-18 * ages)[0] == pytest.approx(line.slope)


def test_sign_flips_give_every_p_value_its_exact_share():
    contrasts = noise(np.random.default_rng(1), 6)
    signs = 1 - 2 * (np.arange(32)[:, None] >> np.arange(6) & 1)
    flipped = (contrasts * each[:, None, None] for each in signs)
    found = [scan_windows(each, each, None, 999, 0)[0].p_value for each in flipped]
    np.testing.assert_allclose(sorted(found), np.arange(1, 33) / 32)


@pytest.mark.parametrize("regressor", [np.arange(9) < 3, np.arange(9.0) ** 2])
def test_a_regressor_of_no_effect_keeps_the_error_rate(regressor):
    rng = np.random.default_rng(2)
    studies = (3 + rng.permutation(noise(rng)) for _ in range(150))
    found = [scan_windows(each, each, regressor, 59, 0)[0].p_value for each in studies]
    assert stats.kstest(found, "uniform").pvalue > 0.01


@pytest.mark.parametrize("regressor", [None, np.arange(16) % 2, np.arange(16.0) % 5 / 2])
def test_an_effect_is_found_at_its_site_and_time(regressor):
    contrasts = gaussian_filter1d(np.random.default_rng(3).standard_normal((16, 2, 60)), 1)
    contrasts[:, 1, 20:30] += 1.5 * (1 if regressor is None else regressor[:, None])
    first, *others = scan_windows(contrasts, contrasts, regressor, 999, 0)
    assert (first.site, first.p_value <= 0.01) == (1, True)
    assert 17 <= first.samples.start < first.samples.stop <= 33
    assert [(each.site, each.p_value > 0.05) for each in others] == [(0, True)]


@pytest.fixture(scope="module")
def group(serial):
    return group_result(serial)


def test_separate_fits_show_the_louder_condition(group):
    effects = group.test("loud", "softer", tmin=0.1, tmax=0.1)
    row = effects.table()[0]
    assert (row["site"], row["p_value"], row["n"]) == (1, 2 / 2**6, 6)
    assert abs(row["effect"]) == pytest.approx(40, rel=0.3)
    assert np.mean(list(effects.values[0].values())) == pytest.approx(row["effect"])
    assert group.test("softer", "loud", tmin=0.1, tmax=0.1).table()[0]["effect"] == -row["effect"]


def test_groups_are_matched_by_name_and_subtracted_in_alphabetical_order(group):
    labels = {f"s{n}": "young" if n < 3 else "old" for n in (6, 1, 5, 2, 4, 3)}
    effects = group.test("loud", groups=labels)
    values = np.array(list(effects.values[0].values()))
    assert effects.table()[0]["effect"] == pytest.approx(values[2:].mean() - values[:2].mean())
    assert effects.table()[0]["contrast"] == "loud, old − young"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"b": "soft"}, "among .'loud', 'softer'"),
        ({"b": "loud"}, "two that differ"),
        ({"groups": list("aabbcc")}, "two groups"),
        ({"groups": list("aabb")}, "one value for each"),
        ({"covariate": {"s1": 1}}, "s2"),
        ({"covariate": [1, 2, 3, 4, 5, np.nan]}, "s6 have none"),
        ({"covariate": [1, 2, 3, 4, 5, np.inf]}, "finite"),
        ({"covariate": range(6), "groups": list("aaabbb")}, "not both"),
        ({"tmin": 100, "tmax": 300}, "No sample"),
        ({"n_permutations": 0}, "n_permutations"),
    ],
)
def test_a_wrong_design_is_refused(group, options, message):
    with pytest.raises(ValueError, match=message):
        group.test("loud", **options)
