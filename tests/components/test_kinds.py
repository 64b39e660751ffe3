"""The planted kind of source wins, and the fit says so."""

from copy import deepcopy

import mne
import numpy as np
import pytest
from planted import near, respond
from scipy.spatial.transform import Rotation

from mne_sbl import Bilateral, Labels, LocationPrior, MinimumNorm, Patches, fit_inverse, read_fit

hyperpriors = pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])


def gap(source, place):
    return 1e3 * np.linalg.norm(source.position - place)


@pytest.fixture(scope="module")
def fine(benches):
    bench = benches("surface", "ico4")
    options = {"radius": 0.02, "amplitudes": 300e-9, "sfreq": 150.0}
    return bench, respond(bench.head, bench.forward, [bench.left], **options)


@pytest.mark.parametrize("loose", [0, "auto"])
def test_a_patch_and_a_dipole_are_told_apart(fine, loose):
    bench, truth = fine
    evoked = truth.evoked.copy()
    field = bench.gain[:, bench.right] @ bench.normals[bench.right]
    evoked.data += 80e-9 * np.outer(
        field - field.mean(), np.exp(-(((evoked.times - 0.2) / 0.03) ** 2))
    )
    fit = fit_inverse(evoked, bench.forward, truth.noise_cov, components="patches", loose=loose)
    patch, dipole = fit.sources
    assert (patch.kind, dipole.kind, dipole.area) == ("patch", "dipole", 0)
    assert gap(patch, truth.positions[0]) < 10 and gap(dipole, bench.places[bench.right]) < 5
    assert 0.5 < patch.area / (1e4 * truth.areas[0]) < 2
    assert patch.peak == pytest.approx(300e-9, rel=0.4)
    low, high = patch.area_interval()
    assert 0 < low < 1e4 * truth.areas[0] < high < 10 * low
    assert low <= patch.area_interval(0.5)[0] < patch.area < patch.area_interval(0.5)[1] <= high
    assert dipole.area_interval()[0] == 0 and 0 < dipole.area_interval()[1] < patch.area
    row = fit.table()[0]
    assert (row["area_low_cm2"], row["area_high_cm2"]) == (low, high)


def test_a_weaker_patch_has_a_wider_interval(fine):
    bench, spans = fine[0], []
    for moment in (600e-9, 100e-9):
        options = {"radius": 0.02, "amplitudes": moment, "sfreq": 150.0}
        truth = respond(bench.head, bench.forward, [bench.left], **options)
        fit = fit_inverse(truth.evoked, bench.forward, truth.noise_cov, components="patches")
        low, high = fit.sources[0].area_interval()
        assert low <= 1e4 * truth.areas[0] <= high
        spans.append(low / high)
    assert spans[0] > spans[1]


@pytest.mark.parametrize("radius", [0.01, 0.03])
def test_one_radius_says_nothing_of_the_size(fine, radius):
    bench, truth = fine
    fit = fit_inverse(truth.evoked, bench.forward, truth.noise_cov, components=Patches([radius]))
    low, high = fit.sources[0].area_interval()
    assert low < 3 < 1e4 * truth.areas[0] < 25 < high


def test_a_patch_peaks_at_its_centre_and_its_interval_is_saved(fine, tmp_path):
    bench, truth = fine
    fit = fit_inverse(truth.evoked, bench.forward, truth.noise_cov, components="patches")
    patch = fit.sources[0]
    gaps = np.linalg.norm(bench.places[patch.vertices] - patch.position, axis=1)
    assert gaps[patch.weights.argmax()] < np.quantile(gaps, 0.25)
    fit.save(tmp_path / "patch-sbl.h5")
    assert read_fit(tmp_path / "patch-sbl.h5").sources[0].area_interval() == patch.area_interval()


def test_an_area_has_no_interval_unless_patches_were_allowed(fine):
    bench, truth = fine
    fit = fit_inverse(truth.evoked, bench.forward, truth.noise_cov)
    with pytest.raises(ValueError, match="components='patches'"):
        fit.sources[0].area_interval()
    assert fit.table()[0]["area_low_cm2"] is None


@pytest.mark.parametrize("loose", ["auto", 1])
def test_patches_work_where_the_normals_are_only_a_guide(fine, loose):
    bench, truth = fine
    forward, rng = deepcopy(bench.forward), np.random.default_rng(0)
    for space in forward["src"]:
        turned = Rotation.from_rotvec([0.3, 0.3, 0.3]).apply(space["nn"])
        turned += 0.3 * rng.standard_normal(turned.shape)
        space["nn"] = turned / np.linalg.norm(turned, axis=1, keepdims=True)
    fit = fit_inverse(truth.evoked, forward, truth.noise_cov, components="patches", loose=loose)
    main = fit.sources[0]
    assert gap(main, truth.positions[0]) < 15
    assert main.explained_variance > 0.8 * fit.explained_variance
    assert abs(np.corrcoef(main.time_course, truth.time_courses[0])[0, 1]) > 0.98


def test_patches_in_a_volume_are_balls_with_one_direction_and_no_area(benches):
    bench = benches("volume")
    ball = bench.ball(bench.left, 0.022)
    data = bench.problem((ball, 100e-9, 0.1, [0, 1, 0]))
    (source,) = fit_inverse(*data, components=Patches([0.022])).sources
    np.testing.assert_array_equal(source.vertices, ball)
    assert (source.kind, source.area) == ("patch", None)
    assert abs(source.orientation[1]) > 0.99 and source.peak == pytest.approx(100e-9, rel=0.1)


@hyperpriors
@pytest.mark.parametrize("loose", [0, "auto"])
def test_the_active_label_of_a_parcellation_is_named(cortex, hyperprior, loose):
    balls = {f"parcel {c}": cortex.ball(c, 0.015) for c in [cortex.left, *range(0, 1284, 107)]}
    labels = [cortex.label(ball, name) for name, ball in balls.items()]
    ball = balls[labels[0].name]
    data = cortex.problem((ball, 300e-9, 0.1))
    source = fit_inverse(*data, components=labels, hyperprior=hyperprior, loose=loose).sources[0]
    assert (source.kind, source.name) == ("label", labels[0].name)
    np.testing.assert_array_equal(source.vertices, ball)
    assert source.latency == pytest.approx(0.1, abs=0.01) and source.area > 0


@hyperpriors
def test_a_planted_label_beats_the_dipoles_inside_it(cortex, hyperprior):
    """The Lasso charges by moment, so it needs depth=1 to give unlike kinds an equal chance."""
    ball = cortex.ball(cortex.left, 0.03)
    options = {"components": ["dipoles", cortex.label(ball, "a")], "hyperprior": hyperprior}
    options |= {"depth": 1} if hyperprior == "lasso" else {}
    fit = fit_inverse(*cortex.problem((ball, 600e-9, 0.1)), loose=0, **options)
    assert fit.sources[0].kind == "label"


def test_the_evidence_tells_a_coherent_label_from_an_independent_one(cortex):
    ball = cortex.ball(cortex.left, 0.02)
    label = cortex.label(ball, "region")
    apart = [(place, 60e-9, 0.03 + 0.25 * i / len(ball)) for i, place in enumerate(ball)]
    for sources, is_coherent in ([(ball, 200e-9, 0.1)], True), (apart, False):
        one, many = (
            fit_inverse(*cortex.problem(*sources), components=Labels([label], coherent))
            for coherent in (True, False)
        )
        assert (one.log_evidence > many.log_evidence) == is_coherent
        assert len((one if is_coherent else many).sources) == 1


def test_labels_of_both_hemispheres_and_empty_ones(cortex):
    balls = [cortex.ball(centre, 0.015) for centre in (cortex.left, cortex.right)]
    both = cortex.label(balls[0], "a") + cortex.label(balls[1], "b")
    between = mne.Label([10_000], hemi="lh", name="between")
    with mne.utils.catch_logging() as log:
        fit = fit_inverse(
            *cortex.problem((np.hstack(balls), 4e-7, 0.1)), components=[between, both]
        )
    assert "between" in log.getvalue()
    assert fit.sources[0].name == both.name
    np.testing.assert_array_equal(fit.sources[0].vertices, np.hstack(balls))


@pytest.mark.parametrize("kind", ["surface", "volume"])
def test_a_mirrored_pair_is_one_bilateral_source_and_a_lone_dipole_is_not(benches, kind):
    bench = benches(kind)
    pair = [bench.left, near(bench.forward, bench.places[bench.left] * [-1, 1, 1])]
    directions = bench.normals[pair] if kind == "surface" else [[-0.6, 0, 0.8], [0.6, 0, 0.8]]
    fit = fit_inverse(*bench.problem((pair, 80e-9, 0.1, directions)), components="bilateral")
    (source,) = fit.sources
    assert source.kind == "bilateral"
    np.testing.assert_array_equal(source.vertices, np.sort(pair))
    assert source.peak == pytest.approx(80e-9, rel=0.15)
    assert set(pair) <= set(source.region())
    lone = fit_inverse(*bench.problem((pair[0], 60e-9, 0.1)), components="bilateral")
    assert [each.kind for each in lone.sources] == ["dipole"]


def test_an_independent_pair_has_two_time_courses(cortex):
    pair = [cortex.left, near(cortex.forward, cortex.places[cortex.left] * [-1, 1, 1])]
    data = cortex.problem((pair[0], 60e-9, 0.1), (pair[1], 60e-9, 0.2))
    fit = fit_inverse(*data, components=Bilateral(coherent=False), loose=0)
    np.testing.assert_array_equal(fit.sources[0].vertices, pair)
    np.testing.assert_allclose(
        fit.times[fit.to_stc().data[pair].argmax(axis=1)], [0.1, 0.2], atol=0.01
    )


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
def test_a_turning_dipole_is_one_source_with_a_full_covariance(benches, hyperprior):
    bench = benches("volume")
    data = bench.problem((bench.left, 80e-9, 0.1, [1, 0, 0]), (bench.left, 60e-9, 0.2, [0, 1, 0]))
    components = ["dipoles", "champagne"] if hyperprior == "auto" else "champagne"
    fit = fit_inverse(*data, components=components, hyperprior=hyperprior)
    assert (fit.sources[0].kind, *fit.sources[0].vertices) == ("rotating dipole", bench.left)
    moments = fit.to_stc("vector").data[bench.left][:, data[0].time_as_index([0.1, 0.2], True)]
    np.testing.assert_allclose(moments * 1e9, [[80, 0], [0, 60], [0, 0]], atol=12)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_minimum_norm_alone_is_the_textbook_estimate(cortex, is_weighted):
    weights = np.random.default_rng(0).uniform(0, 1, len(cortex.places)) ** is_weighted
    data = cortex.problem((cortex.left, 60e-9, 0.1))
    components = MinimumNorm(weights) if is_weighted else "minimum_norm"
    fit = fit_inverse(*data, components=components, hyperprior="sbl", loose=0)
    gain = fit.noise.whitener @ np.sum(cortex.gain * cortex.normals, axis=2)
    powers, vectors = np.linalg.eigh(gain * weights @ gain.T)
    seen = vectors.T @ fit.noise.whitener @ data[0].data
    gammas = np.geomspace(1e-3, 1e3, 4000) / powers.mean()
    models = 1 + gammas[:, None] * powers
    best = np.argmin(np.sum(np.mean(seen**2, axis=1) / models + np.log(models), axis=1))
    expected = gammas[best] * (gain * weights).T @ vectors @ (seen / models[best][:, None])
    assert fit.sources[0].kind == "minimum norm"
    np.testing.assert_allclose(fit.to_stc().data, expected, atol=0.01 * np.abs(expected).max())


def test_diffuse_activity_goes_to_the_dense_component_and_a_dipole_does_not(cortex):
    rng, everywhere = np.random.default_rng(0), np.arange(len(cortex.places))
    diffuse = [
        (everywhere, 8e-6, latency, cortex.normals * rng.standard_normal((len(everywhere), 1)))
        for latency in (0.05, 0.12, 0.19, 0.26)
    ]
    for sources, kind in (diffuse, "minimum norm"), ([(cortex.left, 60e-9, 0.1)], "dipole"):
        fit = fit_inverse(*cortex.problem(*sources), components=["dipoles", "minimum_norm"])
        assert [source.kind for source in fit.sources] == [kind]


def map_on(bench, locations):
    values = 1.0 * np.isin(np.arange(len(bench.places)), locations)[:, None]
    vertices = [space["vertno"] for space in bench.forward["src"]]
    kinds = {"surface": mne.SourceEstimate, "volume": mne.VolSourceEstimate}
    return kinds.get(bench.forward["src"].kind, mne.MixedSourceEstimate)(values, vertices, 0, 1)


def test_a_right_map_sharpens_a_weak_source(cortex):
    data = cortex.problem((cortex.left, 12e-9, 0.1))
    plain, helped = (
        fit_inverse(*data, components=components)
        for components in ("dipoles", map_on(cortex, cortex.ball(cortex.left, 0.01)))
    )
    assert helped.log_evidence - plain.log_evidence > 2
    chances = [fit.sources[0].probability_map().data[cortex.left, 0] for fit in (plain, helped)]
    assert chances[1] > chances[0]


@pytest.mark.parametrize("kind", ["surface", "volume", "mixed"])
def test_a_wrong_map_is_overruled_at_the_stated_cost(benches, kind):
    bench = benches(kind)
    data = bench.problem((bench.left, 50e-9, 0.1))
    stc = map_on(bench, bench.ball(bench.right, 0.02))
    plain, misled = (
        fit_inverse(*data),
        fit_inverse(*data, components=LocationPrior(stc, trust=0.99)),
    )
    assert [source.vertices[0] for source in misled.sources] == [bench.left]
    assert misled.log_evidence - plain.log_evidence == pytest.approx(np.log(0.01), abs=0.3)
    as_array = fit_inverse(*data, components=LocationPrior(7 * stc.data[:, 0], trust=0.99))
    assert as_array.log_evidence - misled.log_evidence == pytest.approx(0, abs=1e-3)


def test_a_map_weighs_both_sides_of_a_pair(cortex):
    pair = [cortex.left, near(cortex.forward, cortex.places[cortex.left] * [-1, 1, 1])]
    data = cortex.problem((pair, 80e-9, 0.1))
    plain = fit_inverse(*data, components=Bilateral()).log_evidence
    for side in pair:
        helped = fit_inverse(*data, components=[Bilateral(), map_on(cortex, [side])])
        assert helped.log_evidence - plain > 3


def test_a_kind_named_twice_counts_once(cortex):
    data = cortex.problem((cortex.left, 60e-9, 0.1))
    once, twice = (
        fit_inverse(*data, components=components)
        for components in (
            ["patches", "bilateral"],
            ["dipoles", "patches", Patches(), "bilateral", Bilateral()],
        )
    )
    assert once.log_evidence - twice.log_evidence == 0


@pytest.mark.parametrize(
    ("kind", "make", "options", "message"),
    [
        ("surface", lambda b: "patch", {}, "must be one of"),
        ("surface", lambda b: [], {}, "nothing that can be active"),
        ("surface", lambda b: Patches([10]), {}, "in metres"),
        ("surface", lambda b: Patches([1e-4]), {}, "larger than the spacing"),
        ("surface", lambda b: "champagne", {"loose": 0}, "three orientations"),
        ("surface", lambda b: "champagne", {"hyperprior": "lasso"}, "no meaning for a full"),
        ("surface", lambda b: mne.Label([0], hemi="lh", subject="other"), {}, "morph_labels"),
        ("volume", lambda b: mne.Label([0], hemi="lh"), {}, "None of the labels"),
        ("surface", lambda b: LocationPrior(np.ones(5)), {}, "one for each"),
        ("surface", lambda b: LocationPrior(-np.ones(1284)), {}, "not negative"),
        ("surface", lambda b: LocationPrior(np.ones(1284), trust=1), {}, "below 1"),
        ("surface", lambda b: map_on(b, []), {}, "not all zero"),
        ("surface", lambda b: b.noise.stc, {}, "one value a location"),
        ("surface", lambda b: map_on(b, [0]), {"hyperprior": "sbl"}, "no effect"),
        ("surface", lambda b: [map_on(b, [0]), "minimum_norm"], {}, "Add 'dipoles'"),
        ("surface", lambda b: mne.VolSourceEstimate(np.ones((1, 1)), [[0]], 0, 1), {}, "not fit"),
        ("volume", lambda b: mne.SourceEstimate(np.ones((2, 1)), [[0], [0]], 0, 1), {}, "not fit"),
    ],
)
def test_refusals(benches, kind, make, options, message):
    bench = benches(kind)
    with pytest.raises(ValueError, match=message):
        fit_inverse(*bench.problem((bench.left, 60e-9, 0.1)), components=make(bench), **options)


@pytest.mark.parametrize("spacing", [12, 20])
def test_a_map_on_another_volume_grid_is_refused(benches, spacing):
    other = benches("volume", spacing)
    with pytest.raises(ValueError, match="another volume grid"):
        fit_inverse(*benches("volume").problem(), components=map_on(other, np.arange(200)))


def test_bilateral_pairs_need_both_hemispheres(cortex):
    left = mne.forward.restrict_forward_to_label(cortex.forward, cortex.label(np.arange(642), "lh"))
    with pytest.raises(ValueError, match="both hemispheres"):
        fit_inverse(cortex.evoked(), left, cortex.cov, components="bilateral")
