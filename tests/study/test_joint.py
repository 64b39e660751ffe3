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
    np.testing.assert_allclose(after, before * np.array([1, -1] * 3)[:, None, None], atol=1e-3)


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
