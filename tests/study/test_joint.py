"""The group as one model."""

import csv
import itertools

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.cli import main
from mne_sbl.core.group.shared_prior import MOMENTS, PREVALENCES, SCATTERS, SitePosterior
from mne_sbl.simulation import simulate_response
from mne_sbl.study import fit_group


def bump(times):
    return np.exp(-(((times - 0.1) / 0.03) ** 2))


@pytest.fixture(scope="module")
def people(head, shared_place):
    """Make people whose source is twice as strong in "a", which has a third of the trials."""

    def make(amplitudes):
        def average(amplitude, nave, seed):
            options = {"amplitudes": amplitude, "waveforms": bump, "nave": nave, "seed": seed}
            return simulate_response(
                head.forward,
                head.info,
                head.noise_cov,
                locations=[shared_place],
                sfreq=100,
                **options,
            ).evoked

        return [
            {"a": average(2e-9 * size, 20, 2 * n), "b": average(1e-9 * size, 40, 2 * n + 1)}
            for n, size in enumerate(amplitudes)
        ]

    return make


@pytest.fixture(scope="module")
def some(people, head):
    subjects = people([40] * 4 + [1e-6] * 2)
    return subjects, fit_group(subjects, head.forward, head.noise_cov)


def distance(site, head, place):
    truth = mne.transforms.apply_trans(head.trans, head.forward["source_rr"][place])
    return np.linalg.norm(site.position - truth)


def test_the_posterior_is_the_sum_over_who_has_the_source():
    rng = np.random.default_rng(0)
    evidence, centres = rng.normal(0, 3, (3, len(SCATTERS), 4, len(MOMENTS))), rng.random((4, 3))
    total, presence, centre = 0, 0, 0
    for share, has in itertools.product(PREVALENCES, itertools.product([0, 1], repeat=3)):
        odds = np.prod(np.where(has, share, 1 - share)) * np.exp(np.tensordot(has, evidence, 1))
        total, presence = total + odds.sum(), presence + odds.sum() * np.array(has)
        centre = centre + odds.sum(axis=(0, 2)) @ centres
    site = SitePosterior.of(evidence, centres, -2.0)
    expected = np.log(total / evidence[0].size / len(PREVALENCES)) - 2
    assert site.log_bayes_factor == pytest.approx(expected)
    np.testing.assert_allclose(site.presence, presence / total)
    np.testing.assert_allclose(site.centre, centre / total)


def test_a_source_too_weak_for_most_is_found(people, head, shared_place):
    subjects = people([5] * 9)
    alone = [fit_inverse(list(each.values()), head.forward, head.noise_cov) for each in subjects]
    assert sum(bool(fit.sources) for fit in alone) < 3
    (site,) = fit_group(subjects, head.forward, head.noise_cov).sites
    assert distance(site, head, shared_place) < 0.015


def test_a_source_is_not_invented_in_those_without_it(some, head, shared_place):
    (site,) = some[1].sites
    assert distance(site, head, shared_place) < 0.012
    assert site.subjects == list("0123")
    assert site.prevalence == pytest.approx(4 / 6, abs=0.1)
    courses = np.array(list(site.time_courses("a").values()))
    sizes = courses @ bump(some[1].times) / np.sum(bump(some[1].times) ** 2)
    np.testing.assert_allclose(sizes, [80e-9] * 4 + [0] * 2, atol=25e-9)


def test_one_person_makes_no_site(people, head):
    group = fit_group(people([200, 1e-6, 1e-6, 1e-6]), head.forward, head.noise_cov)
    assert not group.sites
    assert group.test("a", "b").table() == []
    assert "does not show that there is no effect" in str(group.test("a", "b"))


def test_sites_and_signs_are_blind_to_the_contrast(some, head):
    subjects, group = some
    changed = []
    for number, each in enumerate(subjects):
        a, b = each["a"].copy(), each["b"].copy()
        if number % 2:  # the difference is turned over, and the mean of all trials stays
            pooled = (a.data + 2 * b.data) / 3
            a.data, b.data = 2 * pooled - a.data, 2 * pooled - b.data
        changed.append({"a": a, "b": b})
    other = fit_group(changed, head.forward, head.noise_cov)
    before, after = (each.test("a", "b").contrasts for each in (group, other))
    np.testing.assert_allclose(after, before * np.array([1, -1] * 3)[:, None, None], atol=1e-3)


def test_one_sample_sites_and_signs_are_blind_to_the_sign_of_the_data(some, head):
    subjects, group = some
    changed = [{name: evoked.copy() for name, evoked in each.items()} for each in subjects]
    for evoked in (evoked for each in changed[1::2] for evoked in each.values()):
        evoked.data *= -1
    other = fit_group(changed, head.forward, head.noise_cov)
    before, after = (each.test("a").contrasts for each in (group, other))
    after = after * np.sign(np.sum(after[0] * before[0]))  # the whole site may be turned over
    np.testing.assert_allclose(after, before * np.array([1, -1] * 3)[:, None, None], atol=1e-3)


def test_the_stronger_condition_has_the_positive_effect_whatever_the_polarity(some, head):
    turned = [[mne.combine_evoked([e], [-1]) for e in each.values()] for each in some[0]]
    for a, b in turned:
        a.comment, b.comment = "ab"
    for group in (some[1], fit_group(turned, head.forward, head.noise_cov)):
        assert group.test("a", "b").table()[0]["effect"] > 0
        assert group.test("a").table()[0]["effect"] > 0


def test_a_stored_difference_does_not_enter_the_mean_of_all_trials(some, head):
    subjects = [{"d": mne.combine_evoked([x["a"], x["b"]], [1, -1])} | x for x in some[0]]
    after, before = fit_group(subjects, head.forward, head.noise_cov).sites[0], some[1].sites[0]
    np.testing.assert_allclose(after.time_courses(None)["0"], before.time_courses(None)["0"])


def test_overlapping_trials_count_once_and_an_empty_condition_is_missing(head, shared_place):
    rng, field = np.random.default_rng(0), head.forward["sol"]["data"][:, 3 * shared_place + 2]
    info = mne.create_info(head.info.ch_names, 100, "eeg")
    events = np.column_stack([np.arange(20), np.zeros(20, int), np.arange(20) % 2 + 1])
    whole = []
    for _ in range(3):
        data = 3e-6 * rng.standard_normal((20, len(field), 30))
        data += 60e-9 * np.outer(field, bump(np.arange(30) / 100))
        epochs = mne.EpochsArray(data, info, events, event_id={"a": 1, "b": 2}, verbose="error")
        whole.append(epochs.set_montage(head.info.get_montage()))
    crossed = [{"early": e[:14], "a": e["a"], "b": e["b"], "none": e[:0]} for e in whole]
    after, before = (fit_group(each, head.forward).sites[0] for each in (crossed, whole))
    assert after.trials["0"] == {"early": 0, "a": 10, "b": 10}
    np.testing.assert_allclose(after.time_courses(None)["0"], before.time_courses(None)["0"])
    with pytest.raises(ValueError, match="share some of their trials"):
        fit_group([{"early": e[:14], "a": e["a"]} for e in whole], head.forward)


def test_conditions_may_differ_in_channels_and_warnings_name_the_person(some, head):
    subjects = [{name: evoked.copy() for name, evoked in each.items()} for each in some[0][:3]]
    subjects[0]["a"].drop_channels(head.info.ch_names[5])
    subjects[2]["b"].info["bads"] = head.info.ch_names[7:8]
    subjects[2]["b"].data[7] = 1.0
    for evoked in subjects[1].values():
        evoked.data[3] *= 1e3
    with pytest.warns(RuntimeWarning, match="Subject 1: Left out channels"):
        group = fit_group(subjects, head.forward, head.noise_cov)
    for name, course in group.sites[0].time_courses("b").items():
        np.testing.assert_allclose(course, some[1].sites[0].time_courses("b")[name], atol=12e-9)


def test_a_missing_group_is_no_group_and_one_test_can_be_saved(some, tmp_path):
    with pytest.raises(ValueError, match="4, 5 have none"):
        some[1].test("a", groups=["x"] * 4 + [None, np.nan])
    with pytest.raises(ValueError, match="each of the 6 subjects"):
        some[1].test("a", covariate=[1, 2, 3])
    some[1].save(tmp_path, some[1].test("a", groups=list("xyxyxy")))
    assert "a, x − y" in (tmp_path / "effects.csv").read_text("utf-8")


def test_smooth_maps_peak_at_the_site_with_its_time_course(some):
    group = some[1]
    maps = dict(group.smooth_maps("a"))
    assert list(maps) == list("012345")
    peak = maps["0"].data[np.abs(maps["0"].data).max(axis=1).argmax()]
    np.testing.assert_allclose(peak, group.sites[0].time_courses("a")["0"], rtol=0.2)


def test_wrong_inputs_are_refused(some, head, tmp_path):
    subjects = some[0][:2]
    with pytest.raises(TypeError, match="Subject 1 must be a dict"):
        fit_group([subjects[0], subjects[1]["a"]], head.forward)
    with pytest.raises(ValueError, match="1 entries for 2"):
        fit_group(subjects, [head.forward])
    with pytest.raises(ValueError, match="nothing for subject 1"):
        fit_group(subjects, head.forward, {"0": head.noise_cov})
    with pytest.raises(TypeError, match="hyperprior is not an option"):
        fit_group(subjects, head.forward, hyperprior="sbl")
    with pytest.raises(ValueError, match="two people"):
        fit_group(subjects[:1], head.forward)
    broken = subjects[1]["a"].copy()
    broken.data[:] = np.nan
    with pytest.raises(ValueError, match="about subject 1"):
        fit_group([subjects[0], {"a": broken}], head.forward, scratch=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_fits_and_tests_the_group(originals, patterns, tmp_path, capsys):
    evoked, forward, covariance = patterns(originals)
    arguments = ["batch", evoked, forward, "--cov", covariance, "--out", str(tmp_path)]
    assert main([*arguments, "--fit-group", "--test", "loud", "softer"]) == 0
    assert "loud − softer" in capsys.readouterr().out
    with (tmp_path / "group/effects.csv").open(encoding="utf-8") as file:
        row = next(csv.DictReader(file))
    assert float(row["p_value"]) == 2 / 2**6
    assert float(row["start_ms"]) <= 100 <= float(row["stop_ms"])
    assert "learned across participants" in (tmp_path / "group/report.html").read_text("utf-8")
    assert not list(tmp_path.glob(".*"))
