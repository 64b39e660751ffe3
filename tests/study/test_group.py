import csv
import dataclasses
import shutil

import mne
import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from mne_sbl import fit_inverse, morph_estimate, read_fit
from mne_sbl.simulation import simulate_response, template_head
from mne_sbl.study import group_result
from mne_sbl.study.morph import CommonSubject
from mne_sbl.study.sites import MorphedSource, find_sites


@pytest.fixture(scope="module")
def fits(serial):
    return {subject: read_fit(path) for subject, path in serial.fits.items()}


@pytest.fixture(scope="module")
def subjects_dir(head, tmp_path_factory):
    """The template, and "target": larger, registered with a twist, and 10 mm off in MNI."""
    root = tmp_path_factory.mktemp("subjects")
    for name in (head.subject, "target"):
        shutil.copytree(head.subjects_dir / head.subject, root / name)
    twist = Rotation.from_euler("x", 20, degrees=True).as_matrix()
    for hemi in ("lh", "rh"):
        for name, matrix in (("white", 1.1 * np.eye(3)), ("sphere.reg", twist)):
            path = root / f"target/surf/{hemi}.{name}"
            points, triangles = mne.read_surface(path)
            mne.write_surface(path, points @ matrix, triangles, overwrite=True)
    path = root / "target/mri/transforms/talairach.xfm"
    path.write_text(path.read_text().replace("1 0 0 0\n", "1 0 0 10\n"))
    return root


def common_position(row):
    return [row[f"common_{axis}_mm"] for axis in "xyz"]


def test_the_maps_match_their_definition(head, fits):
    empty = dataclasses.replace(fits["s1"].condition(0), sources=[])
    group = group_result(fits | {"quiet": empty}, radius=0.02)
    positions = head.forward["source_rr"]
    count, total = np.zeros(len(positions)), np.zeros((2, len(positions), len(group.times)))
    for fit in fits.values():
        near = cdist(positions, [source.position for source in fit.sources]) <= 0.02
        count += near.any(axis=1)
        total += np.einsum("ls,sct->clt", near, [np.abs(s.time_course) for s in fit.sources])
    np.testing.assert_allclose(group.prevalence.data[:, 0], count / 7)
    np.testing.assert_allclose(group.moments["loud"].data, total[0] / 7, atol=1e-18)
    np.testing.assert_allclose(group.moments["softer"].data, total[1] / 6, atol=1e-18)
    np.testing.assert_allclose(group.moments["loud"].times, fits["s1"].times, atol=1e-9)


def test_the_shared_source_is_the_first_site(head, serial, fits, shared_place):
    group = group_result(serial)
    site = group.sites[0]
    truth = mne.transforms.apply_trans(head.trans, head.forward["source_rr"][shared_place])
    assert np.linalg.norm(site.position - truth) < 0.01
    assert site.subjects == list(fits)
    assert group.prevalence.data.max() == 1
    loud, softer = (np.mean(list(site.moments(name).values()), 0).max() for name in group.moments)
    assert loud == pytest.approx(80e-9, rel=0.3)
    assert loud / softer == pytest.approx(2, rel=0.1)
    assert len(group.table) == 2 * sum(len(fit.sources) for fit in fits.values())
    assert {row["subject"] for row in group.table if row["site"] == 1} == set(fits)


def test_cortical_sources_land_where_mnes_sparse_morph_puts_them(fits, subjects_dir):
    fit = fits["s1"].condition(0)
    fit = dataclasses.replace(fit, sources=fit.sources[:1])
    group = group_result({"s1": fit}, subjects_dir, subject_to="target")
    stc = fit.to_stc(active_only=True)
    options = {"subjects_dir": subjects_dir, "sparse": True, "spacing": None}
    morphed = mne.compute_source_morph(stc, subject_to="target", **options).apply(stc)
    assert morphed.lh_vertno != stc.lh_vertno
    white = mne.read_surface(subjects_dir / "target/surf/lh.white")[0]
    np.testing.assert_allclose(common_position(group.table[0]), white[morphed.lh_vertno[0]])
    assert group.prevalence.subject == "target"
    assert group.moments["loud"].data.max() == pytest.approx(fit.sources[0].peak)


def test_volume_sources_go_through_mni(subjects_dir, tmp_path):
    head = template_head("eeg", kind="volume", spacing=15)
    options = {"n_sources": 1, "nave": 500, "sfreq": 100, "seed": 0}
    simulation = simulate_response(head.forward, head.info, head.noise_cov, **options)
    fit = fit_inverse(simulation.evoked, head.forward, simulation.noise_cov)
    fit = dataclasses.replace(fit, sources=fit.sources[:1])
    group = group_result({"a": fit}, subjects_dir, subject_to="target")
    mni = mne.head_to_mni([fit.sources[0].position], head.subject, head.trans, subjects_dir)[0]
    np.testing.assert_allclose(common_position(group.table[0]), mni - [10, 0, 0], atol=1e-3)
    group.save(tmp_path)
    image = nib.load(tmp_path / "group-prevalence.nii.gz")
    centre = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata())[:, :3].mean(0))
    np.testing.assert_allclose(centre, mni - [10, 0, 0], atol=2)


@pytest.mark.parametrize("kept", ["surf talairach", "surf", "talairach", ""])
def test_the_volume_holds_a_brain_that_is_off_centre(head, tmp_path, kept):
    folder, shift = shutil.copytree(head.subjects_dir / head.subject, tmp_path / "s"), [0, 30, 20]
    brain = []
    for hemi in ("lh", "rh"):
        points, triangles = mne.read_surface(folder / f"surf/{hemi}.white")
        mne.write_surface(folder / f"surf/{hemi}.white", points + shift, triangles, overwrite=True)
        brain.append(mne.read_surface(folder / f"surf/{hemi}.pial")[0] + shift)
    brain.append(np.add([[30, -65, -58], [0, -45, -65]], shift))  # cerebellum and brain stem
    path = folder / "mri/transforms/talairach.xfm"
    path.write_text(
        path.read_text().replace("0 1 0 0", "0 1 0 -30").replace("0 0 1 0", "0 0 1 -20")
    )
    if "talairach" not in kept:
        path.unlink()
    if "surf" not in kept:
        shutil.rmtree(folder / "surf")
    *centre, radius = 1e3 * np.array(CommonSubject("s", tmp_path).ball())
    assert np.linalg.norm(np.vstack(brain) - centre, axis=1).max() < radius < 130


def test_a_morph_keeps_each_moment_and_lands_where_mnes_sparse_one_does(head, fits, subjects_dir):
    rng = np.random.default_rng(0)
    vertices = [space["vertno"][20::150] for space in head.forward["src"]]
    data = 1e-8 * rng.standard_normal((sum(map(len, vertices)), 3))
    stc = mne.SourceEstimate(data, vertices, -0.1, 0.01, head.subject)
    options = {"subject_to": "target", "subjects_dir": subjects_dir}
    ours = morph_estimate(stc, head.forward, **options)
    theirs = mne.compute_source_morph(stc, sparse=True, spacing=None, **options).apply(stc)
    expected = theirs.expand(ours.vertices)
    np.testing.assert_array_equal(ours.data, expected.data)
    assert (ours.subject, ours.tmin, len(ours.data)) == ("target", -0.1, 20484)

    coarse = mne.setup_source_space("target", "ico1", subjects_dir=subjects_dir, add_dist=False)
    before = fits["s1"].to_stc()
    for old, new in zip(before, morph_estimate(fits["s1"], src_to=coarse, **options), strict=True):
        np.testing.assert_allclose(new.lh_data.sum(axis=0), old.lh_data.sum(axis=0))
    full = mne.SourceEstimate(np.ones((len(before[0].data), 1)), before[0].vertices, 0, 1)
    assert morph_estimate(full, head.forward, src_to=coarse, **options).data.sum() == len(full.data)
    with pytest.raises(TypeError, match="forward="):
        morph_estimate(stc, **options)
    with pytest.raises(ValueError, match="belongs to target"):
        morph_estimate(fits["s1"], subject_to="other", src_to=coarse)


def test_a_morph_carries_a_volume_through_mni(subjects_dir):
    head = template_head("eeg", kind="volume", spacing=15)
    vertices = [head.forward["src"][0]["vertno"][[200]]]
    stc = mne.VolVectorSourceEstimate(1e-8 * np.arange(6.0).reshape(1, 3, 2), vertices, 0, 1)
    mni = mne.head_to_mni(head.forward["source_rr"][[200]], head.subject, head.trans, subjects_dir)

    def morph(*shifts):
        points = (mni + np.outer(shifts, [1, 0, 0])) / 1e3
        src = mne.setup_volume_source_space(pos={"rr": points, "nn": 0 * points + [0, 0, 1]})
        options = {"subject_to": "target", "subjects_dir": subjects_dir}
        return morph_estimate(stc, head.forward, src_to=src, **options)

    np.testing.assert_array_equal(
        morph(0, -10, 10).data, [0 * stc.data[0], stc.data[0], 0 * stc.data[0]]
    )
    with pytest.raises(ValueError, match="lands 60 mm from"):
        morph(50, 55)


def test_conditions_are_matched_by_name_and_times_by_value(fits):
    def renamed(fit, share, shift):
        evokeds = [evoked.copy().shift_time(shift) for evoked in fit.evokeds]
        evokeds[0].comment = f"{share} × a/1 + {1 - share} × a/2"
        return dataclasses.replace(fit, evokeds=tuple(evokeds))

    group = group_result({"a": renamed(fits["s1"], 0.5, 0), "b": renamed(fits["s1"], 0.25, 0.05)})
    assert list(group.moments) == ["a/1 + a/2", "softer"]
    assert group.times[[0, -1]] == pytest.approx([-0.15, 0.4])
    peaks = [group.times[each.argmax()] for each in group.sites[0].moments("softer").values()]
    assert peaks[1] - peaks[0] == pytest.approx(0.05)


def test_a_fringe_is_no_site_but_a_second_source_is():
    def sites(**millimetres):
        sources = [
            MorphedSource(subject, np.array([[x / 1e3, 0, 0]]), np.ones(1), {}, np.ones(3))
            for subject, places in millimetres.items()
            for x in places
        ]
        return [site.subjects for site in find_sites(sources, np.empty((0, 3)), 0.015)]

    assert sites(a=[0], b=[1], c=[2], d=[24], e=[25], f=[90]) == [["a", "b", "c"]]
    assert sites(a=[0, 24], b=[1, 25], c=[2]) == [["a", "b", "c"], ["a", "b"]]


def test_saved_files(fits, tmp_path):
    group = group_result({"=cmd": fits["s1"], "s2": fits["s2"]})
    group.save(tmp_path)
    saved = mne.read_source_estimate(tmp_path / "group-moment-loud-stc.h5")
    np.testing.assert_array_equal(saved.data, group.moments["loud"].data)
    with (tmp_path / "sources.csv").open(encoding="utf-8") as file:
        assert {row["subject"] for row in csv.DictReader(file)} == {"'=cmd", "s2"}
    with pytest.raises(FileExistsError):
        group.save(tmp_path)


def test_a_group_with_no_source(fits, tmp_path):
    no_fields = fits["s1"].topographies[:, :0]
    group = group_result({"a": dataclasses.replace(fits["s1"], sources=[], topographies=no_fields)})
    assert not group.prevalence.data.any()
    assert not group.sites
    group.save(tmp_path)
    assert (tmp_path / "sources.csv").read_text().startswith("subject,condition")


def test_what_cannot_be_combined_is_refused(fits, subjects_dir):
    with pytest.raises(ValueError, match="metres"):
        group_result(fits, radius=15)
    with pytest.raises(FileNotFoundError, match=r"nobody.*subjects_dir"):
        group_result(fits, subjects_dir, subject_to="nobody")

    def nameless(fit, scale):
        src = fit.grid.src.copy()
        src[0]["subject_his_id"] = None
        grid = dataclasses.replace(fit.grid, src=src, positions=scale * fit.grid.positions)
        return dataclasses.replace(fit, grid=grid)

    different = {"a": nameless(fits["s1"], 1), "b": nameless(fits["s2"], 1.1)}
    with pytest.raises(ValueError, match="names no FreeSurfer subject"):
        group_result(different)
    assert group_result(different, morph=False).prevalence is None
    assert group_result(different | {"b": nameless(fits["s2"], 1)}).sites


def test_cortical_fits_are_mapped_on_the_cortex(fits, subjects_dir):
    from mne_sbl.study.page.group_figures import plot_prevalence

    for options in ({}, {"subjects_dir": subjects_dir, "subject_to": "target"}):
        group = group_result(fits, **options)
        panels = plot_prevalence(group.grid, group.prevalence.data[:, 0], np.empty((0, 3)), []).axes
        assert [ax.get_title() for ax in panels[2:4]] == ["Left ventral", "Right lateral"]
        pictures = [ax.images[0].get_array().astype(int) for ax in panels[:6]]
        is_coloured = [np.any(picture[..., 0] > picture[..., 2] + 50) for picture in pictures]
        assert is_coloured[0] and not is_coloured[3]
