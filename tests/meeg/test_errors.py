"""Each refusal names its cause and its remedy, and no call changes its inputs."""

import pickle

import mne
import numpy as np
import pytest
from planted import covariance, rows_of

from mne_sbl import fit_inverse, solve_inverse
from mne_sbl.meeg import inverse, limits


def refused(case, match, **options):
    with pytest.raises(ValueError, match=match):
        solve_inverse(case.evoked, case.forward, case.cov, **options)


@pytest.fixture
def no_solve(monkeypatch):
    monkeypatch.setattr(inverse, "solve_default", lambda *a, **k: pytest.fail("refused too late"))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan(eeg, value):
    eeg.evoked.data[3, 7] = value
    refused(eeg, f"NaN or infinite values in {eeg.evoked.ch_names[3]}.*bads")
    eeg.evoked.info["bads"] = [eeg.evoked.ch_names[3]]
    assert fit_inverse(eeg.evoked, eeg.forward, eeg.cov).sources


def test_nan_in_the_covariance_and_the_forward(eeg):
    eeg.cov["data"][2, 2] = np.nan
    refused(eeg, f"noise_cov .* NaN entry for {eeg.cov.ch_names[2]}.*recompute")
    eeg.cov, eeg.forward = None, eeg.forward.copy()
    eeg.forward["sol"]["data"][5] = np.nan
    refused(eeg, "forward has NaN.*recompute")


def test_masked_samples(eeg):
    eeg.evoked.data = np.ma.array(eeg.evoked.data)
    eeg.evoked.data[3, 7] = np.ma.masked
    refused(eeg, "evoked.data has masked entries")


def test_no_shared_channels(eeg):
    eeg.cov = covariance(eeg.cov.data, [f"X{n}" for n in range(64)])
    refused(eeg, "noise_cov.*share no good channel.*rename_channels")
    eeg.evoked.rename_channels(lambda name: f"Y{name}")
    refused(eeg, "forward.*share no good channel.*rename_channels")


def test_no_usable_channels(eeg):
    eeg.evoked.info["bads"] = list(eeg.evoked.ch_names)
    refused(eeg, "marked bad")
    eeg.evoked = mne.EvokedArray(np.ones((2, 9)), mne.create_info(2, 100.0, "seeg"))
    refused(eeg, "only seeg.*set_channel_types")


def test_csd(eeg):
    eeg.evoked = mne.preprocessing.compute_current_source_density(eeg.truth.evoked)
    refused(eeg, "CSD.*before compute_current_source_density")


def test_bipolar(eeg):
    eeg.evoked = mne.set_bipolar_reference(eeg.evoked, "Fp1", "F7")
    refused(eeg, "bipolar: Fp1-F7.*before set_bipolar_reference")


def test_compensation_grade(both):
    for row in range(306):
        both.evoked.info["chs"][row]["coil_type"] += 3 << 16  # where a file keeps the grade
    refused(both, r"grade 3 .* grade 0.*raw.apply_gradient_compensation\(0\)")


def test_swapped_arguments(eeg):
    for arguments in (
        (eeg.forward, eeg.evoked),
        (eeg.evoked, eeg.cov, eeg.forward),
        ("left-ave.fif", eeg.forward),
        ([], eeg.forward),
    ):
        with pytest.raises(TypeError, match=r"\(evoked, forward, noise_cov\)"):
            solve_inverse(*arguments)


@pytest.mark.parametrize("kind", ["volume", "discrete", "mixed"])
def test_a_volume_has_no_normals(eeg, heads, kind, no_solve):
    eeg.forward = heads("eeg", kind).forward
    refused(eeg, "no normals.*loose=1", loose=0)
    refused(eeg, "needs normals.*'vector'", pick_ori="normal")


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"pick_ori": "max-power"}, "pick_ori must be"),
        ({"loose": 2}, "loose must be"),
        ({"loose": {"volume": 1}}, "no value for the surface"),
        ({"depth": 3}, "depth must be"),
        ({"rank": 50}, "rank must be"),
        ({"rank": {"eeg": 0}}, "positive numbers"),
        ({"nave": 0}, "positive number of trials"),
        ({"tmin": 80, "tmax": 120}, "in seconds"),
        ({"tmin": 0.2, "tmax": 0.1}, "No sample lies"),
        ({"baseline": "pre"}, "baseline must be"),
        ({"baseline": ("a", 0)}, "baseline must be"),
        ({"baseline": (-200, -100)}, "in seconds"),
        ({"baseline": (None, None)}, "leaves none to fit"),
    ],
    ids=str,
)
def test_bad_options_are_refused_before_the_solve(eeg, no_solve, options, match):
    eeg.cov = None
    refused(eeg, match, **options)


def test_loose_on_a_fixed_forward(eeg):
    eeg.forward = mne.convert_forward_solution(eeg.forward, force_fixed=True)
    refused(eeg, "this one is fixed.*loose=0", loose=0.2)


@pytest.mark.parametrize(
    ("limit", "match"),
    [
        ("MAX_CHANNELS", "64 channels.*Pick fewer"),
        ("MAX_LOCATIONS", "1,284 locations.*coarser"),
        ("MAX_GAIN", "channels × locations.*coarser"),
        ("MAX_VALUES", "channels × samples.*Crop"),
        ("MAX_RESULT", "estimate would take.*active_only"),
    ],
)
def test_limits(eeg, monkeypatch, no_solve, limit, match):
    monkeypatch.setattr(limits, limit, 60)
    refused(eeg, match)


def test_a_fit_too_large_for_a_dense_estimate_has_a_compact_one(eeg, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESULT", 10**6)
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    with pytest.raises(ValueError, match="active_only"):
        fit.to_stc()
    assert len(fit.to_stc(active_only=True).data) == len(fit.sources)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])
@pytest.mark.parametrize("is_messy", [False, True])
def test_inputs_are_never_changed(both, hyperprior, is_messy):
    evoked, forward, cov = both.evoked, both.forward, both.cov
    if is_messy:
        evoked.baseline = None
        evoked.data[rows_of(evoked, "eeg")] += 1e-4 * np.random.default_rng(0).normal(size=(64, 1))
        evoked.data[4] = 0
        evoked.info["bads"] = [evoked.ch_names[9]]

    def state():
        return [mne.utils.object_hash(dict(each)) for each in (evoked.info, cov)], [
            hash(pickle.dumps(each)) for each in (evoked.data, evoked.times, forward)
        ]

    before = state()
    fit = fit_inverse(evoked, forward, cov, hyperprior=hyperprior)
    stc, residual = fit.to_stc("vector"), fit.residual
    for array in (stc.data, stc.vertices[0], residual.data, fit.evokeds[0].data):
        array *= 0
    fit.evokeds[0].info["chs"][0]["loc"][:] = 0
    assert state() == before


def test_an_indefinite_covariance(eeg):
    eeg.cov["data"][0, 1] = eeg.cov["data"][1, 0] = 3 * eeg.cov["data"].max()
    refused(eeg, "not positive semidefinite.*Recompute")


def test_electrodes_in_centimetres(eeg):
    eeg.forward = pickle.loads(pickle.dumps(eeg.forward))
    for channel in [*eeg.evoked.info["chs"], *eeg.forward["info"]["chs"]]:
        channel["loc"][:3] *= 100
    refused(eeg, "positions of the EEG sensors.*in metres")


def test_a_fit_names_its_undefined_locations(eeg):
    forward = eeg.forward.copy()
    forward["sol"]["data"][5, 100] = np.nan
    assert any("values there: 33 " in note for note in fit_inverse(eeg.evoked, forward).notes)
