"""The default model on real recordings, and what must not change its answer."""

from functools import cache
from types import SimpleNamespace

import mne
import numpy as np
import pytest
from planted import assert_found, assert_same, covariance, mix, noted, remarks

from mne_sbl import fit_inverse

with_and_without = pytest.mark.parametrize("has_cov", [True, False])


@pytest.fixture(scope="session")
def default_fit(real):
    @cache
    def fit(name, has_cov):
        case = real[name]
        return fit_inverse(case.evoked, case.forward, case.cov if has_cov else None)

    return fit


DEEP_TWIN = pytest.mark.xfail(
    reason="The hand area's source has a deeper twin, with less evidence but a larger moment"
)


def rivals(fit, case, known, shift=0.0):
    """The sources' places in mm and peaks in the window; of one hemisphere if both are known."""
    inside = (fit.times - shift >= case.window[0]) & (fit.times - shift <= case.window[1])
    sources = [s for s in fit.sources if len(case.known) == 1 or s.position[0] * known[0] > 0]
    sources = [source for source in sources if source.kind != "diffuse"]
    places = np.array([source.position for source in sources]) * 1e3
    return places, np.array([np.abs(source.time_course[inside]).max() for source in sources])


def strongest(fit, case):
    found = (rivals(fit, case, known) for known in case.known)
    return np.array([places[sizes.argmax()] for places, sizes in found])


@with_and_without
@pytest.mark.parametrize("name", ["auditory", "auditory-meg", "visual", "finger"])
def test_known_answer(real, default_fit, name, has_cov, request):
    if (name, has_cov) == ("finger", True):
        request.applymarker(DEEP_TWIN)
    fit, case = default_fit(name, has_cov), real[name]
    assert not remarks(fit)
    assert np.linalg.norm(strongest(fit, case) - case.known, axis=1).max() <= 20


def test_a_brief_window_is_not_taken_for_an_ongoing_rhythm(real):
    case = real["finger"]
    fit = fit_inverse(case.evoked, case.forward, tmin=0.03, tmax=0.06)
    places, _ = rivals(fit, case, case.known[0])
    assert np.linalg.norm(places - case.known, axis=1).min(initial=np.inf) <= 20


@with_and_without
def test_plusminus_holds_no_response(default_fit, has_cov):
    noise, response = (default_fit(name, has_cov) for name in ("plusminus", "finger"))
    assert all(source.peak < response.sources[0].peak / 3 for source in noise.sources)


@with_and_without
@pytest.mark.parametrize("name", ["auditory", "visual", "finger"])
def test_sbl_runs(real, name, has_cov):
    case = real[name]
    cov, loose = case.cov if has_cov else None, "auto" if name == "finger" else 0
    fit = fit_inverse(case.evoked, case.forward, cov, hyperprior="sbl", loose=loose)
    assert fit.converged and 0.3 < fit.explained_variance < 1


@pytest.mark.parametrize("keeps_compensators", [True, False])
def test_ctf_without_reference_channels(real, default_fit, keeps_compensators):
    case = real["finger"]
    evoked = case.evoked.copy()
    references = [evoked.ch_names[row] for row in mne.pick_types(evoked.info, ref_meg=True)]
    evoked.drop_channels(references if not keeps_compensators else references[:1])
    assert_same(fit_inverse(evoked, case.forward, case.cov), default_fit("finger", True))


@with_and_without
@pytest.mark.parametrize("name", ["auditory", "finger"])
def test_offsets_and_broken_channels(real, default_fit, name, has_cov):
    case, rng = real[name], np.random.default_rng(0)
    evoked = case.evoked.copy()
    evoked.baseline = None
    evoked.data += rng.normal(0, 100 * evoked.data.std(axis=1))[:, None]
    evoked.data[40], evoked.data[50] = 0, 1e3 * evoked.data[50]
    fit = fit_inverse(evoked, case.forward, case.cov if has_cov else None)
    assert noted(fit, "offsets") and noted(fit, "flat") and noted(fit, "huge")
    assert np.linalg.norm(strongest(fit, case) - case.known, axis=1).max() <= 20


def change(original, how):
    """Return a changed copy of the data and the covariance, and the shift in time."""
    evoked = original.evoked.copy()
    names = [name for name in evoked.ch_names if name in original.cov.ch_names]
    case = SimpleNamespace(
        evoked=evoked.pick(names), cov=mne.pick_channels_cov(original.cov, names, [])
    )
    is_eeg = np.array(evoked.get_channel_types()) == "eeg"
    match how:
        case "decimated":
            evoked.decimate(3, verbose="error")
        case "reordered":
            evoked.reorder_channels(list(np.random.default_rng(0).permutation(names)))
        case "referenced":
            evoked.data[is_eeg] -= evoked.data[is_eeg][20:21].sum(axis=0)
        case "contrast":
            silent = evoked.copy()
            silent.data[:] = 0
            case.evoked = mne.combine_evoked([silent, evoked], [1, -1])
        case "interpolated":
            identity = mne.EvokedArray(np.eye(len(names)), evoked.info)
            identity.pick("eeg" if is_eeg.any() else "meg")
            rows = mne.pick_channels(names, identity.ch_names)
            bads, identity.info["bads"] = identity.info["bads"], [identity.ch_names[20]]
            matrix = np.eye(len(names))
            matrix[rows] = identity.interpolate_bads(origin=(0, 0, 0.04), exclude=bads).data
            variances = case.cov.data
            if variances.ndim == 1:
                evoked.data = matrix @ evoked.data
            else:
                mix(case, matrix)
                case.cov = covariance(case.cov.data.astype(np.float32), names)
        case "doubled" | "halved":
            case.cov["data"] = case.cov.data * (2 if how == "doubled" else 0.5)
        case "cropped":
            evoked.crop(evoked.times[0] * 0.8, evoked.times[-1] * 0.75)
        case "shifted":
            evoked.shift_time(-0.0123)
    return case.evoked, case.cov, -0.0123 if how == "shifted" else 0.0


CHANGES = [
    *((how, has_cov) for has_cov in (True, False) for how in ("decimated", "reordered")),
    *((how, has_cov) for has_cov in (True, False) for how in ("referenced", "contrast")),
    *((how, has_cov) for has_cov in (True, False) for how in ("interpolated", "cropped")),
    ("shifted", True),
    ("shifted", False),
    ("doubled", True),
    ("halved", True),
]


@pytest.mark.parametrize(("how", "has_cov"), CHANGES)
@pytest.mark.parametrize("name", ["auditory", "visual", "finger"])
def test_main_sources_stay(real, default_fit, name, how, has_cov, request):
    if name == "finger" and has_cov and how in ("decimated", "interpolated", "cropped"):
        request.applymarker(DEEP_TWIN)
    case = real[name]
    evoked, cov, shift = change(case, how)
    fit = fit_inverse(evoked, case.forward, cov if has_cov else None)
    # Two neighbours can tie for strongest, so a source is followed by its place, not by its rank.
    for before, known in zip(strongest(default_fit(name, has_cov), case), case.known, strict=True):
        places, sizes = rivals(fit, case, known, shift)
        nearby = np.linalg.norm(places - before, axis=1) <= 10
        assert sizes[nearby].max(initial=0) >= 0.75 * sizes.max()


@pytest.mark.parametrize(("how", "has_cov"), CHANGES)
def test_simulated_sources_stay(both, how, has_cov, request):
    if (how, has_cov) == ("shifted", False):
        request.applymarker(pytest.mark.xfail(reason="One moment is 26% too small"))
    evoked, cov, _ = change(both, how)
    assert_found(fit_inverse(evoked, both.forward, cov if has_cov else None), both.truth, mm=10)
