import mne
import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mne_sbl.simulation import simulate_response, template_head

needs_helmet = pytest.mark.skipif(
    not hasattr(mne.channels, "read_meg_canonical_info"), reason="needs MNE 1.12"
)


@pytest.mark.parametrize(
    ("sensors", "n_channels"),
    [
        ("eeg", 64),
        ("10-20", 19),
        ("GSN-HydroCel-128", 128),
        ("opm", 128),
        pytest.param("meg", 306, marks=needs_helmet),
        pytest.param("meg+eeg", 370, marks=needs_helmet),
    ],
)
def test_sensors_see_the_whole_cortex_with_usual_noise(sensors, n_channels):
    head = template_head(sensors)
    assert head.forward["sol"]["data"].shape == (n_channels, 3 * 1284)
    assert np.isfinite(head.forward["sol"]["data"]).all()
    usual = {"eeg": (2e-6, 2e-5), "mag": (1e-13, 1e-12), "grad": (2e-12, 1e-11)}
    types = np.array(head.info.get_channel_types())
    for kind in set(types):
        std = np.median(np.sqrt(np.diag(head.noise_cov.data))[types == kind])
        assert usual[kind][0] < std < usual[kind][1]
    assert len(head.info["projs"]) == ("eeg" in types)


def test_eeg_resembles_the_sphere_model(head):
    sphere = mne.make_sphere_model("auto", "auto", head.info)
    reference = mne.make_forward_solution(head.info, head.trans, head.src, sphere)
    kept = np.concatenate(
        [
            np.isin(ours["vertno"], theirs["vertno"])
            for ours, theirs in zip(head.forward["src"], reference["src"], strict=True)
        ]
    )
    bem, analytic = head.forward["sol"]["data"][:, np.repeat(kept, 3)], reference["sol"]["data"]
    in_brain = analytic.any(axis=0)  # the sphere silences sources beyond its innermost shell
    assert in_brain.mean() > 0.8
    bem, analytic = bem[:, in_brain], analytic[:, in_brain]
    bem, analytic = bem - bem.mean(axis=0), analytic - analytic.mean(axis=0)
    norms = np.linalg.norm(bem, axis=0), np.linalg.norm(analytic, axis=0)
    assert np.quantile((bem * analytic).sum(axis=0) / norms[0] / norms[1], 0.1) > 0.9
    assert 0.5 < np.median(norms[0] / norms[1]) < 2


def test_surface_estimates_morph_and_convert_to_mni(head):
    sim = simulate_response(head.forward, head.info, head.noise_cov, locations=[100], seed=0)
    where = {"subject": head.subject, "subjects_dir": head.subjects_dir}
    vertex = head.forward["src"][0]["vertno"][100]
    mni = 1e3 * head.src[0]["rr"][vertex]
    assert_allclose(mne.vertex_to_mni(vertex, 0, **where), mni, atol=1e-2)
    assert_allclose(
        mne.head_to_mni(sim.positions, mri_head_t=head.trans, **where)[0], mni, atol=1e-2
    )
    morph = mne.compute_source_morph(
        sim.stc, head.subject, head.subject, head.subjects_dir, spacing=4, smooth=5
    )
    assert morph.apply(sim.stc).get_peak()[0] == vertex


def test_volume_estimates_export_to_the_right_place_on_the_t1(tmp_path):
    head = template_head("10-20", kind="volume", spacing=15)
    sim = simulate_response(head.forward, head.info, head.noise_cov, n_sources=1, seed=0)
    mni = 1e3 * mne.transforms.apply_trans(head.trans, sim.positions[0])
    peak = sim.stc.get_peak()[1]
    stc = abs(sim.stc.copy().crop(peak, peak))
    stc.save_as_volume(tmp_path / "peak.nii", head.forward["src"])
    image = nib.load(tmp_path / "peak.nii")
    voxel = np.unravel_index(image.get_fdata().argmax(), image.shape)[:3]
    assert_allclose(nib.affines.apply_affine(image.affine, voxel), mni, atol=1e-2)

    t1 = nib.load(head.subjects_dir / head.subject / "mri" / "T1.mgz")
    cortex = mne.read_surface(head.subjects_dir / head.subject / "surf" / "lh.white")[0]
    voxels = nib.affines.apply_affine(np.linalg.inv(t1.affine), cortex).round().astype(int)
    assert (t1.get_fdata()[tuple(voxels.T)] > 0).mean() > 0.98


def test_heads_share_nothing_and_follow_the_conductivity(head):
    other = template_head(head.info, conductivity=(0.3, 0.012, 0.3))
    gains = other.forward["sol"]["data"], head.forward["sol"]["data"]
    assert 1.05 < gains[0].std(axis=0).mean() / gains[1].std(axis=0).mean() < 2
    other.src[0]["rr"][:] = 0
    other.info["bads"] = ["Cz"]
    assert not head.info["bads"]
    assert template_head("10-20").src[0]["rr"].any()


def test_subject_is_written_once_and_never_over_another(tmp_path):
    head = template_head("opm", kind="discrete", spacing=30, subjects_dir=tmp_path / "ours")
    assert (tmp_path / "ours" / head.subject / "surf" / "rh.sulc").is_file()
    template_head("opm", kind="discrete", spacing=30, subjects_dir=tmp_path / "ours")
    (tmp_path / head.subject).mkdir()
    with pytest.raises(FileExistsError, match="another subjects_dir"):
        template_head(subjects_dir=tmp_path)
    assert not list((tmp_path / head.subject).iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": "ecog"}, "Unknown sensors"),
        ({"kind": "cortex"}, "kind must be"),
        ({"conductivity": (0.3,)}, "three positive"),
        ({"spacing": 7}, "such as 'ico3'"),
        ({"spacing": "ico6"}, "ico5"),
        ({"kind": "volume", "spacing": 0.007}, "in mm"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        template_head(**options)


def test_old_mne_is_told_what_the_helmet_needs(monkeypatch):
    monkeypatch.setattr(mne, "channels", object())
    with pytest.raises(RuntimeError, match=r"MNE 1\.12"):
        template_head("meg")
