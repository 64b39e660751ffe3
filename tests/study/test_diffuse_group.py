from dataclasses import replace

import mne
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from widespread import widespread

from mne_sbl import fit_inverse, morph_estimate
from mne_sbl.simulation import template_head
from mne_sbl.study import group_result


def dipole_and_diffuse(head):
    truth = widespread(head, dipole=80e-9)
    truth.evoked.comment = "task"
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    assert (fit.sources[0].kind, fit.sources[-1].kind) == ("dipole", "diffuse")
    return replace(fit, sources=[fit.sources[0], fit.sources[-1]])


@pytest.mark.parametrize("kind", ["surface", "volume"])
def test_it_is_in_the_maps_and_makes_no_site(kind, tmp_path):
    fit = dipole_and_diffuse(template_head("eeg", kind=kind))
    focal, diffuse = (replace(fit, sources=[source]) for source in fit.sources)
    group = group_result({"a": fit, "b": fit, "c": diffuse, "d": focal}, radius=0.02)
    without = group_result(
        {"a": focal, "b": focal, "c": replace(fit, sources=[]), "d": focal}, radius=0.02
    )
    assert without.diffuse is None
    assert [site.subjects for site in group.sites] == [["a", "b", "d"]]
    assert all((row["site"] is None) == (row["kind"] == "diffuse") for row in group.table)
    np.testing.assert_array_equal(group.prevalence.data, without.prevalence.data)
    near = cdist(fit.grid.positions, fit.grid.positions) <= 0.02
    expected = 3 / 4 * near @ diffuse.to_stc().data
    added = group.moments["task"].data - without.moments["task"].data
    np.testing.assert_allclose(added, expected, atol=1e-18)
    group.save(tmp_path)
    saved = mne.read_source_estimate(next(tmp_path.glob("group-diffuse*")))
    np.testing.assert_allclose(saved.data[:, 0], expected.max(axis=1))
    assert "3 of 4 subjects have diffuse" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_morph_to_part_of_the_brain_drops_only_diffuse_activity():
    head = template_head("eeg", kind="volume")
    fit = dipole_and_diffuse(head)

    def morphed(x):
        src = mne.setup_volume_source_space(
            head.subject, 10, sphere=(x, 0, 0.03, 0.05), subjects_dir=head.subjects_dir
        )
        return morph_estimate(fit, src_to=src, subjects_dir=head.subjects_dir)

    with mne.utils.catch_logging() as log:
        assert morphed(0.04).data.max() == pytest.approx(fit.sources[0].peak, rel=0.05, abs=0)
    assert "outside the target" in log.getvalue()
    with pytest.raises(ValueError, match="A source lands"):
        morphed(-0.05)
