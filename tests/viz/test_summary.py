import shutil

import mne
import nibabel as nib
import numpy as np
import pytest

from mne_sbl import Bilateral, fit_inverse
from mne_sbl.meeg.result.summary import COLUMNS, SILENCE
from mne_sbl.simulation import simulate_response


@pytest.fixture
def subject(planted, tmp_path):
    head = planted().head
    return shutil.copytree(head.subjects_dir / head.subject, tmp_path / head.subject)


def test_the_table_is_in_readable_units(planted):
    case = planted()
    row = case.fit.table(case.head.subjects_dir)[0]
    course = case.truth.time_courses[0]
    assert tuple(row) == COLUMNS
    np.testing.assert_allclose([row[f"{a}_mm"] for a in "xyz"], 1e3 * case.truth.positions[0])
    np.testing.assert_allclose([row[f"mni_{a}"] for a in "xyz"], case.mni, atol=0.01)
    assert row["peak_nAm"] == pytest.approx(60, rel=0.15)
    assert row["latency_ms"] == pytest.approx(1e3 * case.fit.times[abs(course).argmax()], abs=10)
    assert 1 < row["region_mm"] < 25
    assert case.fit.table()[0]["mni_x"] is None


def test_a_bilateral_region_is_measured_from_the_nearer_side(planted):
    head, left = planted().head, planted().location
    places = head.forward["source_rr"]
    right = np.linalg.norm(places - places[left] * [-1, 1, 1], axis=1).argmin()
    truth = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=[left, right],
        amplitudes=60e-9,
        waveforms=lambda times: np.exp(-0.5 * ((times - 0.1) / 0.02) ** 2),
        nave=300,
        seed=0,
    )
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov, components=Bilateral())
    source = fit.sources[0]
    assert set(np.sign(places[source.region(), 0])) == {-1, 1}
    assert 1 < fit.table()[0]["region_mm"] < 1e3 * np.ptp(places[source.vertices, 0]) / 2


def test_a_cortical_label_comes_from_the_annotation(planted, subject):
    case = planted()
    vertex = case.head.forward["src"][0]["vertno"][case.location]
    (subject / "label").mkdir()
    labels = [
        mne.Label([vertex], hemi="lh", name="here-lh", subject=subject.name),
        mne.Label([vertex + 1], hemi="lh", name="beside-lh", subject=subject.name),
    ]
    mne.write_labels_to_annot(labels, subject.name, "aparc", subjects_dir=subject.parent, hemi="lh")
    assert case.fit.table(subject.parent)[0]["label"] == "here-lh"
    assert "here-lh" in case.fit.summary(subject.parent)


def test_a_volume_label_is_the_nearest_grey_matter(planted, subject):
    case = planted("volume")
    t1 = nib.load(subject / "mri" / "T1.mgz")
    names = mne.read_freesurfer_lut()[0]
    voxels = np.full(t1.shape, names["Left-Cerebral-White-Matter"], dtype=np.int32)
    for shift, name in ((2, "ctx-lh-supramarginal"), (-4, "ctx-lh-postcentral")):
        place = case.mni + np.array([0, 0, shift])
        voxel = np.rint(nib.affines.apply_affine(np.linalg.inv(t1.affine), place)).astype(int)
        voxels[tuple(voxel)] = names[name]
    nib.save(nib.MGHImage(voxels, t1.affine), subject / "mri" / "aparc+aseg.mgz")
    assert case.fit.table(subject.parent)[0]["label"] == "ctx-lh-supramarginal"


def test_another_person_of_the_same_name_is_not_used(planted, subject, monkeypatch):
    points, triangles = mne.read_surface(subject / "surf" / "lh.white")
    mne.write_surface(subject / "surf" / "lh.white", points + 12, triangles, overwrite=True)
    with pytest.raises(ValueError, match="mm from the forward's"):
        planted().fit.table(subject.parent)
    monkeypatch.setenv("SUBJECTS_DIR", str(subject.parent))
    assert planted().fit.table()[0]["mni_x"] is None


@pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])
def test_the_summary_is_short_and_complete(planted, hyperprior):
    case = planted()
    fit = fit_inverse(
        case.truth.evoked, case.head.forward, case.truth.noise_cov, hyperprior=hyperprior
    )
    text = str(fit)
    assert len(text.splitlines()) < 25
    assert max(map(len, text.splitlines())) <= 100
    for part in (SILENCE, "Rank 63", "noise_cov / 300", f"{1e9 * fit.sources[0].peak:.1f}"):
        assert part in text
    assert ("log BF" in text) == (hyperprior != "lasso")
    assert ("weaker" in text) == (len(fit.sources) > 10)


def test_an_empty_fit_explains_itself(empty):
    assert empty.table() == []
    assert "all zero" in str(empty)
    assert SILENCE in str(empty)
