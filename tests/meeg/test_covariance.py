"""Covariances, and ranks, as preprocessing leaves them."""

from copy import deepcopy

import mne
import numpy as np
import pytest
from planted import PEAKS, assert_found, covariance, mix, noted, respond, rows_of

from mne_sbl import fit_inverse


def rounded(cov):
    return covariance(cov.data.astype(np.float32), cov.ch_names)


@pytest.fixture(scope="session")
def maxwell(_both):
    """The matrix of a Maxwell filter, and the description of the channels that it leaves."""
    info = mne.pick_info(_both.evoked.info, mne.pick_types(_both.evoked.info, meg=True))
    raw = mne.preprocessing.maxwell_filter(
        mne.io.RawArray(np.eye(306), info), origin=(0, 0, 0.04), verbose="error"
    )
    return raw.get_data(), raw.info


@pytest.fixture
def filtered(both, maxwell):
    """Maxwell-filtered MEG of two tangential sources: the filter removes what radial ones show."""
    tangents = np.cross(both.truth.positions - (0, 0, 0.04), (0, 1, 0))
    both.truth = respond(both.head, both.forward, both.truth.locations, orientations=tangents)
    both.evoked = both.truth.evoked.pick("meg")
    both.cov = mne.pick_channels_cov(both.cov, both.evoked.ch_names)
    mix(both, maxwell[0])
    return both


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("kind", ["full", "float32", "regularized", "ad hoc", "none"])
def test_maxwell_filtered(filtered, maxwell, kind, has_header, hyperprior):
    both, info = filtered, maxwell[1]
    if has_header:
        both.evoked.info = deepcopy(info)
    cov = {
        "full": lambda: both.cov,
        "float32": lambda: rounded(both.cov),
        "regularized": lambda: mne.cov.regularize(both.cov, info, rank="full"),
        "ad hoc": lambda: mne.make_ad_hoc_cov(info),
        "none": lambda: None,
    }[kind]()
    fit = fit_inverse(both.evoked, both.forward, cov, hyperprior=hyperprior, loose=1)
    assert fit.noise.rank == info["proc_history"][0]["max_info"]["sss_info"]["nfree"]
    if (kind, hyperprior) == ("ad hoc", "sbl"):
        assert noted(fit, "takes as it stands")
    else:
        assert_found(fit, both.truth)


@pytest.mark.parametrize(("kind", "has_header"), [("regularized", False), ("none", True)])
def test_maxwell_filtered_with_fewer_samples_than_rank(filtered, maxwell, kind, has_header):
    both, info = filtered, maxwell[1]
    both.evoked.crop(0.05, 0.22)
    both.evoked.info = deepcopy(info) if has_header else both.evoked.info
    cov = None if kind == "none" else mne.cov.regularize(both.cov, info, rank="full")
    fit = fit_inverse(both.evoked, both.forward, cov)
    assert fit.noise.rank <= 80
    moments = fit.to_stc("vector").data[both.truth.locations]
    along = np.einsum("sa,sat->st", both.truth.orientations, moments)  # the radial part is silent
    np.testing.assert_allclose(along.max(axis=1), PEAKS, rtol=0.25)


@pytest.mark.parametrize("kind", ["cleaned", "original", "none"])
def test_ica_cleaned(eeg, kind):
    original, rng = eeg.cov, np.random.default_rng(0)
    artefacts = rng.normal(size=(64, 3))
    artefacts -= artefacts.mean(axis=0)
    unmixing = np.linalg.solve(original.data + 1e-15 * np.eye(64), artefacts).T
    mix(eeg, np.eye(64) - artefacts @ np.linalg.solve(unmixing @ artefacts, unmixing))
    cov = {"cleaned": rounded(eeg.cov), "original": original, "none": None}[kind]
    fit = fit_inverse(eeg.evoked, eeg.forward, cov)
    assert fit.noise.rank == 60 or kind == "original"
    assert_found(fit, eeg.truth)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("has_cov", [True, False])
def test_interpolated_saved_and_reloaded(eeg, tmp_path, has_cov, hyperprior):
    identity = mne.EvokedArray(np.eye(64), eeg.evoked.info)
    identity.info["bads"] = ["C3", "Pz"]
    mix(eeg, identity.interpolate_bads(origin=(0, 0, 0.04)).data)
    eeg.evoked.save(tmp_path / "a-ave.fif")
    rounded(eeg.cov).save(tmp_path / "a-cov.fif")
    cov = mne.read_cov(tmp_path / "a-cov.fif") if has_cov else None
    evoked = mne.read_evokeds(tmp_path / "a-ave.fif", 0)
    fit = fit_inverse(evoked, eeg.forward, cov, hyperprior=hyperprior, loose=0)
    assert fit.noise.rank == 61
    assert_found(fit, eeg.truth)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("n_samples", [20, 60])
def test_fewer_samples_than_channels(eeg, n_samples, hyperprior):
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(64), eeg.cov.data, n_samples)
    cov = covariance(np.cov(noise.T), eeg.cov.ch_names, n_samples - 1)
    fit = fit_inverse(eeg.evoked, eeg.forward, cov, hyperprior=hyperprior, loose=0)
    assert fit.noise.rank == 63 and noted(fit, "samples")
    assert_found(fit, eeg.truth)


def test_diagonal_from_disk(both, tmp_path):
    both.cov.as_diag().save(tmp_path / "a-cov.fif")
    fit = fit_inverse(both.evoked, both.forward, mne.read_cov(tmp_path / "a-cov.fif"))
    assert fit.noise.rank == 369
    assert_found(fit, both.truth)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
def test_empty_room_with_no_eeg(both, hyperprior):
    names = both.evoked.ch_names[:306]
    floor = np.where(np.isin(np.arange(306), rows_of(both.evoked, "mag")), 30e-15, 20e-13)
    noise = floor[:, None] * np.random.default_rng(0).normal(size=(306, 5000))
    cov = covariance(np.cov(noise), names)
    fit = fit_inverse(both.evoked, both.forward, cov, hyperprior=hyperprior, loose=0)
    assert len(fit.sensors.names) == 370 and noted(fit, "noise_cov has no EEG")
    assert_found(fit, both.truth)


def test_grand_average(eeg):
    eeg.evoked = mne.grand_average([eeg.evoked, eeg.evoked.copy()])
    arguments = eeg.evoked, eeg.forward, eeg.cov
    assert_found(fit_inverse(*arguments), eeg.truth)
    assert fit_inverse(*arguments, hyperprior="lasso").sources
    with pytest.raises(ValueError, match=r"grand average.*Pass nave="):
        fit_inverse(*arguments, hyperprior="sbl")
    assert_found(fit_inverse(*arguments, hyperprior="sbl", nave=200, loose=0), eeg.truth)


def test_a_wrong_nave_is_noticed(eeg):
    eeg.evoked.nave = 1
    assert noted(fit_inverse(eeg.evoked, eeg.forward, eeg.cov, hyperprior="sbl"), "Check nave")
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    assert fit.noise.scale == pytest.approx(1 / 200, rel=0.5)
    assert_found(fit, eeg.truth)


@pytest.mark.parametrize("has_cov", [True, False])
def test_rank_option(eeg, has_cov):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov if has_cov else None, rank={"eeg": 40})
    assert fit.noise.rank == 40
    assert_found(fit, eeg.truth)


@pytest.mark.parametrize("kind", ["meg", "eeg"])
def test_whitener_is_mne_s(both, kind):
    both.evoked.set_eeg_reference(projection=True, verbose="error").pick(kind)
    ours = fit_inverse(both.evoked, both.forward, both.cov, hyperprior="lasso").noise.whitener
    theirs = mne.cov.compute_whitener(both.cov, both.evoked.info, pca=True, verbose="error")[0]
    lengths = [np.linalg.norm(each @ both.evoked.data, axis=0) for each in (ours, theirs)]
    np.testing.assert_allclose(lengths[0], np.sqrt(both.evoked.nave) * lengths[1], rtol=1e-6)
