import json
from dataclasses import replace

import mne
import nibabel as nib
import numpy as np
import pytest

from mne_sbl import fit_inverse, to_nifti
from mne_sbl.meeg.space.anatomy import Anatomy
from mne_sbl.simulation import simulate_response


def value_at(image, place):
    voxel = nib.affines.apply_affine(np.linalg.inv(image.affine), place)
    return image.get_fdata()[tuple(np.rint(voxel).astype(int))]


@pytest.mark.parametrize("kind", ["surface", "volume", "mixed", "discrete"])
def test_a_left_source_lands_at_its_voxel(planted, kind, tmp_path):
    case = planted(kind)
    to_nifti(case.fit).to_filename(tmp_path / "sources.nii.gz")
    image = nib.load(tmp_path / "sources.nii.gz")
    assert case.mni[0] < -30
    assert value_at(image, case.mni) == pytest.approx(60, rel=0.15)
    assert value_at(image, case.mni * [-1, 1, 1]) == 0
    peak = nib.affines.apply_affine(
        image.affine, np.argwhere(image.dataobj == np.max(image.dataobj))
    )
    assert np.linalg.norm(peak - case.mni, axis=1).max() < 15


def test_it_agrees_with_mne_on_a_volume(planted):
    case = planted("volume")
    stc, time = case.fit.to_stc(), case.fit.sources[0].latency
    theirs = stc.copy().crop(time, time).as_volume(case.head.forward["src"])
    voxel = np.unravel_index(theirs.get_fdata().argmax(), theirs.shape)[:3]
    place = nib.affines.apply_affine(theirs.affine, voxel)
    ours = to_nifti(stc, case.head.forward, time=time)
    assert value_at(ours, place) == pytest.approx(1e9 * theirs.get_fdata().max(), rel=1e-5)


def test_scanner_and_mni_frames_follow_the_subjects_files(planted, tmp_path):
    case = planted()
    mri = tmp_path / case.head.subject / "mri"
    (mri / "transforms").mkdir(parents=True)
    t1 = nib.load(case.head.subjects_dir / case.head.subject / "mri" / "T1.mgz")
    shifted = nib.affines.from_matvec(np.eye(3), [7, -20, 31]) @ t1.affine
    nib.save(nib.MGHImage(np.asarray(t1.dataobj), shifted), mri / "T1.mgz")
    (mri / "transforms" / "talairach.xfm").write_text(
        "MNI Transform File\n\nTransform_Type = Linear;\nLinear_Transform =\n"
        "1.1 0 0 -3\n0 0.9 0.1 25\n0 -0.1 1 -12;\n"
    )
    peak = 1e9 * case.fit.to_stc().data.max()
    scanner = to_nifti(case.fit, subjects_dir=tmp_path)
    assert value_at(scanner, case.mni + np.array([7, -20, 31])) == pytest.approx(peak)
    vertex = case.head.forward["src"][0]["vertno"][case.location]
    (tmp_path / case.head.subject / "surf").symlink_to(case.head.subjects_dir / "template" / "surf")
    mni = mne.vertex_to_mni(vertex, 0, case.head.subject, tmp_path)
    image = to_nifti(case.fit, subjects_dir=tmp_path, space="mni")
    assert value_at(image, mni) == pytest.approx(peak)
    row = case.fit.table(tmp_path)[0]
    np.testing.assert_allclose([row["mni_x"], row["mni_y"], row["mni_z"]], mni, atol=0.01)


def test_several_times_give_a_series(planted):
    case = planted()
    stc = case.fit.to_stc("normal", active_only=True)
    image = to_nifti(stc, case.head.forward, time=stc.times[70:75], voxel_size=4)
    strongest = np.abs(stc.data).max(axis=1).argmax()
    np.testing.assert_allclose(value_at(image, case.mni), 1e9 * stc.data[strongest, 70:75], 1e-5)


def test_only_mni152_coordinates_have_its_code(planted):
    case = planted()
    options = {"subjects_dir": case.head.subjects_dir, "voxel_size": 1}
    centres = {}
    for space, code in (("mni", 2), ("mni152", 4)):
        image = to_nifti(case.fit, space=space, **options)
        assert image.header["sform_code"] == image.header["qform_code"] == code
        voxels = np.argwhere(image.dataobj == np.max(image.dataobj))
        centres[space] = nib.affines.apply_affine(image.affine, voxels.mean(axis=0))
    # MNI152 lies in front of MNI305 and, on the left, above it.
    np.testing.assert_allclose(centres["mni152"] - centres["mni"], [1, 0.7, 2], atol=0.6)


@pytest.mark.parametrize(
    ("samples", "is_even"), [([70, 72, 74], True), ([70, 71, 75], False), ([74, 72, 70], False)]
)
def test_the_time_axis_is_right_or_absent(planted, samples, is_even, tmp_path):
    fit = planted().fit
    times = fit.times[samples]
    to_nifti(fit, time=times + 1e-4, voxel_size=8).to_filename(tmp_path / "series.nii")
    header = nib.load(tmp_path / "series.nii").header
    listed = json.loads(header.extensions[0].get_content())["times_s"]
    np.testing.assert_allclose(listed, times)
    assert header.get_xyzt_units() == ("mm", "sec" if is_even else "unknown")
    if is_even:
        np.testing.assert_allclose(
            header["toffset"] + header["pixdim"][4] * np.arange(3), times, 1e-6
        )


def test_a_single_volume_of_several_segments_names_each_location(planted, tmp_path):
    grid = planted("volume").fit.grid
    names = ["Left-Cerebral-White-Matter", "Right-Hippocampus"]
    grid = replace(grid, src=mne.SourceSpaces([grid.src[0] | {"seg_name": "+".join(names)}]))
    voxels = np.full((64, 64, 64), 2, np.int32)
    voxels[:32] = 53  # FreeSurfer's first axis runs from right to left
    (tmp_path / "mri").mkdir()
    nib.save(nib.MGHImage(voxels, np.diag([4.0, 4, 4, 1])), tmp_path / "mri/aseg.mgz")
    sides = grid.positions[:, 0].argmin(), grid.positions[:, 0].argmax()
    assert [Anatomy(grid, tmp_path).label(location) for location in sides] == names
    assert Anatomy(grid, None).label(0) is None


def test_a_fit_of_epochs_gives_the_rms_amplitude(planted):
    case = planted()
    models = case.head.forward, case.head.info, case.head.noise_cov
    truth = simulate_response(*models, locations=[case.location], amplitudes=1e-6, nave=10, seed=0)
    fit = fit_inverse(truth.to_epochs(), case.head.forward, truth.noise_cov)
    rms = 1e9 * np.sqrt(np.mean(truth.time_courses**2))
    assert value_at(to_nifti(fit), case.mni) == pytest.approx(rms, rel=0.15)


def test_an_empty_fit_gives_an_empty_image(empty):
    assert not to_nifti(empty).get_fdata().any()


def test_refusals(planted):
    case = planted()
    with pytest.raises(TypeError, match="forward"):
        to_nifti(case.fit.to_stc())
    with pytest.raises(ValueError, match="vertices that the forward model lacks"):
        to_nifti(case.fit.to_stc(), planted("volume").head.forward)
    with pytest.raises(ValueError, match="in mm"):
        to_nifti(case.fit, voxel_size=0.002)
    with pytest.raises(ValueError, match="too many"):
        to_nifti(case.fit, voxel_size=1, time=np.linspace(0, 0.3, 1000))
