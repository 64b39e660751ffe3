"""Regions and bands: their form, and how often they hold the truth."""

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mne_sbl import fit_inverse
from mne_sbl.simulation import simulate_response, template_head

levels = st.floats(0.01, 0.999)


@pytest.fixture(scope="module")
def weak(cortex):
    return fit_inverse(*cortex.problem((cortex.left, 12e-9, 0.1))).sources[0]


@given(one=levels, other=levels)
def test_regions_and_bands_are_nested_and_regions_are_the_smallest(weak, one, other):
    low, high = sorted([one, other])
    assert set(weak.region(low)) <= set(weak.region(high))
    assert np.all(weak.band(high)[0] <= weak.band(low)[0])
    assert np.all(weak.band(high)[1] >= weak.band(low)[1])
    probability, region = weak.probability_map().data[:, 0], weak.region(high)
    assert probability[region].sum() >= high - 1e-9
    assert np.sort(probability)[::-1][: len(region) - 1].sum() < high + 1e-9


def test_the_map_is_an_estimate_and_the_band_is_gaussian(cortex, weak):
    stc = weak.probability_map()
    assert isinstance(stc, mne.SourceEstimate) and stc.data.shape == (len(cortex.places), 1)
    assert stc.data.min() >= 0 and stc.data.sum() == pytest.approx(1)
    np.testing.assert_allclose(weak.band()[1] - weak.time_course, 1.96 * weak.std, rtol=1e-3)


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_a_level_outside_0_and_1_is_refused(weak, level):
    for ask in weak.band, weak.region:
        with pytest.raises(ValueError, match="between 0 and 1"):
            ask(level)


def test_a_stronger_source_is_placed_more_surely(cortex, weak):
    strong = fit_inverse(*cortex.problem((cortex.left, 100e-9, 0.1))).sources[0]
    assert len(strong.region()) < len(weak.region())
    assert strong.std.max() / strong.peak < weak.std.max() / weak.peak


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
def test_the_std_at_rest_is_the_scatter_of_the_noise(cortex, hyperprior):
    data = cortex.problem((cortex.left, 60e-9, 0.1))
    options = {"components": cortex.label([cortex.left], "a"), "hyperprior": hyperprior, "loose": 0}
    (source,) = fit_inverse(*data, **options).sources
    spatial_filter = source.readout @ source.kernel
    scatter = np.sqrt(spatial_filter @ cortex.cov.data @ spatial_filter / data[0].nave)
    assert source.std.min() == pytest.approx(scatter, rel=0.15)


@pytest.mark.parametrize("loose", [0, "auto"])
def test_plain_sbl_places_a_source_surely_when_its_model_is_exact(cortex, loose):
    data = cortex.problem((cortex.left, 60e-9, 0.1), (cortex.right, 50e-9, 0.2))
    sources = fit_inverse(*data, hyperprior="sbl", loose=loose).sources
    for source, place in zip(sources, (cortex.left, cortex.right), strict=False):
        assert place in source.region() and len(source.region()) < 20


def test_conditions_with_fewer_trials_have_wider_bands(cortex):
    many = cortex.evoked((cortex.left, 60e-9, 0.1))
    few = many.copy()
    few.data += cortex.noise.evoked.data[:, ::-1] * np.sqrt(3)
    few.nave //= 4
    std = fit_inverse([many, few], cortex.forward, cortex.cov).sources[0].std
    assert std[1].min() / std[0].min() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("has_cov", [True, False])
def test_regions_and_bands_cover_with_another_skull_and_a_finer_cortex(cortex, has_cov):
    head = template_head("eeg", spacing="ico4", conductivity=(0.3, 0.008, 0.3))
    regions, bands, sizes = [], [], []
    for seed in range(15):
        truth = simulate_response(
            head.forward, head.info, head.noise_cov, sfreq=150.0, nave=100, seed=seed
        )
        sources = fit_inverse(
            truth.evoked, cortex.forward, truth.noise_cov if has_cov else None
        ).sources
        gaps = cdist(truth.positions, [source.position for source in sources])
        nearest = cdist(truth.positions, cortex.places).argmin(axis=1)
        for index, course in enumerate(truth.time_courses):
            source = sources[gaps[index].argmin()]
            regions.append(nearest[index] in source.region(0.95))
            sizes.append(len(source.region(0.95)))
            low, high = source.band(0.95)
            course = course * np.sign(course @ source.time_course)
            bands.append(np.mean((low <= course) & (course <= high)))
    assert np.mean(regions) >= 0.8 and np.median(sizes) < 0.02 * len(cortex.places)
    assert 0.88 <= np.mean(bands) <= 0.995
