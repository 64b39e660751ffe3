"""Each dipole's share of the goodness of fit."""

from dataclasses import replace

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.cli.results import write_fit_files
from mne_sbl.meeg.result.dipoles import split_goodness


def goodness(fit, residual):
    power, misfit = (
        np.sum((fit.noise.whitener @ each) ** 2, axis=0) for each in (fit.evokeds[0].data, residual)
    )
    return 100 * (1 - misfit / power)


@pytest.mark.parametrize("loose", [0, 1])
def test_the_shares_add_up_and_go_to_the_source_that_is_active(eeg, loose):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov, loose=loose)
    dipoles = fit.to_dipoles()
    shares = np.array([dipole.gof for dipole in dipoles])
    np.testing.assert_allclose(shares.sum(axis=0), goodness(fit, fit.residual.data), atol=1e-6)
    for place, course in zip(eeg.truth.positions, eeg.truth.time_courses, strict=True):
        is_near = np.array([np.linalg.norm(each.pos[0] - place) < 0.02 for each in dipoles])
        at_peak = shares[:, np.abs(course).argmax()]
        assert at_peak[is_near].sum() > 5 * at_peak[~is_near].sum()


def test_the_split_is_that_of_mnes_solvers(eeg):
    forward = mne.convert_forward_solution(eeg.forward, force_fixed=True)
    evoked = eeg.evoked.crop(0.08, 0.19)
    dipoles = mne.inverse_sparse.mixed_norm(
        evoked, forward, eeg.cov, 30, loose=0, depth=None, return_as_dipoles=True, verbose="error"
    )
    assert len(dipoles) > 1
    whitener = mne.cov.compute_whitener(eeg.cov, evoked.info, pca=True)[0]
    columns = [np.linalg.norm(forward["source_rr"] - d.pos[0], axis=1).argmin() for d in dipoles]
    fields = whitener @ forward["sol"]["data"][:, columns]
    ours = split_goodness(whitener @ evoked.data, fields, np.array([d.amplitude for d in dipoles]))
    np.testing.assert_allclose(100 * ours, [dipole.gof for dipole in dipoles], atol=0.01)


def test_a_diffuse_source_is_no_dipole(eeg, tmp_path):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    first, *others = fit.sources
    fit = replace(fit, sources=[replace(first, kind="diffuse"), *others])
    dipoles = fit.to_dipoles()
    assert dipoles[0].name == "source 2"
    field = fit.topographies[:, : len(first.kernel)] @ first.kernel @ fit.evokeds[0].data
    expected = goodness(fit, fit.residual.data + field)
    np.testing.assert_allclose(sum(dipole.gof for dipole in dipoles), expected, atol=1e-6)
    write_fit_files(tmp_path / "fit", fit, None)
    assert len(mne.read_dipole(tmp_path / "fit.dip")) == len(dipoles)
    assert replace(fit, sources=fit.sources[:1]).to_dipoles() == []
