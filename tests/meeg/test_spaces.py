"""Every source space and orientation mode, and what MNE can do with the estimate."""

from copy import deepcopy
from functools import cache

import mne
import numpy as np
import pytest
from planted import PEAKS, assert_found, assert_same, near, respond

from mne_sbl import fit_inverse, solve_inverse

PLACE, DEEP = (-0.05, 0.01, 0.07), (0.0, 0.01, 0.045)
TILT = np.array([0.6, 0.0, 0.8])


@pytest.fixture(scope="session")
def forwards(heads):
    head = heads("eeg")

    def label(radius):
        space = head.forward["src"][0]
        inside = np.linalg.norm(space["rr"] - PLACE, axis=1) < radius
        return mne.Label(np.flatnonzero(inside), hemi="lh", subject=head.subject)

    def remade(src):
        return mne.make_forward_solution(head.info, head.trans, src, head.bem, mindist=0)

    def grid(centre):
        return mne.setup_volume_source_space(
            head.subject, 12, "T1.mgz", sphere=(*centre, 0.02), subjects_dir=head.subjects_dir
        )

    @cache
    def build(name):
        match name:
            case "free":
                return head.forward
            case "surf_ori":
                return mne.convert_forward_solution(head.forward, surf_ori=True)
            case "fixed":
                return mne.convert_forward_solution(head.forward, force_fixed=True)
            case "patches":
                src = head.src.copy()
                return remade(mne.add_source_space_distances(src, dist_limit=0))
            case "hemisphere" | "label":
                radius = 0.03 if name == "label" else 1.0
                return mne.forward.restrict_forward_to_label(head.forward, label(radius))
            case "lone":
                return remade(mne.SourceSpaces([deepcopy(head.src[0])]))
            case "dropped":
                return mne.make_forward_solution(
                    head.info, head.trans, head.src, head.bem, mindist=9
                )
            case "volumes":
                return remade(grid((0.04, -0.02, 0.02)) + grid((-0.04, -0.02, 0.02)))
        return heads("eeg", name).forward

    return build


MODES = [
    *((name, loose) for name in ("free", "surf_ori") for loose in (0, "auto", 1)),
    ("fixed", "auto"),
    ("patches", 0),
    ("patches", "auto"),
    *((name, "auto") for name in ("hemisphere", "label", "lone", "dropped")),
    *((name, "auto") for name in ("volume", "volumes", "discrete", "mixed")),
    ("mixed", {"surface": 0.2, "volume": 1}),
]


def predicted(forward, stc):
    """The field of a vector estimate, from the forward's own arrays."""
    axes = forward["source_nn"].reshape(forward["nsource"], -1, 3)
    return forward["sol"]["data"] @ (axes @ stc.data).reshape(-1, len(stc.times))


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize(("name", "loose"), MODES, ids=str)
def test_planted_dipole_and_residual(heads, forwards, name, loose, hyperprior):
    forward = forwards(name)
    is_tilted = loose == 1 or "vol" in name or name == "discrete"
    location = near(forward, PLACE)
    truth = respond(
        heads("eeg"),
        forwards("free") if name == "lone" else forward,
        [location],
        orientations=TILT if is_tilted else None,
        nave=2000,
    )
    fit = fit_inverse(truth.evoked, forward, truth.noise_cov, hyperprior=hyperprior, loose=loose)
    source = fit.sources[0]
    assert source.vertices.tolist() == [location]
    at_peak = source.orientation * source.time_course[truth.time_courses[0].argmax()]
    assert np.linalg.norm(at_peak - PEAKS[0] * truth.orientations[0]) < 0.12 * PEAKS[0]

    stc = fit.to_stc("vector")
    expected = [space["vertno"].tolist() for space in forward["src"] if len(space["vertno"])]
    assert [each.tolist() for each in stc.vertices if len(each)] == expected
    np.testing.assert_allclose(stc.times, truth.evoked.times, atol=1e-9)
    gap = predicted(forward, stc) + fit.residual.data - truth.evoked.data
    assert np.abs(gap - gap.mean(axis=0)).max() < 1e-6 * np.abs(truth.evoked.data).max()


@pytest.mark.parametrize("has_cov", [True, False])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("sensors", ["eeg", "both"])
def test_little_or_no_noise(request, sensors, hyperprior, noise, has_cov):
    case = request.getfixturevalue(sensors)
    case.evoked.data = case.truth.signal + noise * (case.evoked.data - case.truth.signal)
    cov = case.cov if has_cov else None
    fit = fit_inverse(case.evoked, case.forward, cov, hyperprior=hyperprior)
    assert len(fit.sensors.names) == len(case.evoked.ch_names)
    assert_found(fit, case.truth, mm=1, rtol=0.1)


def test_patch_normals_are_mne_s(forwards, eeg):
    forward = forwards("patches")
    converted = mne.convert_forward_solution(forward, force_fixed=True, use_cps=True)
    ours, theirs = (fit_inverse(eeg.evoked, f, eeg.cov, loose=0) for f in (forward, converted))
    np.testing.assert_allclose(ours.grid.normals, converted["source_nn"], atol=1e-5)
    assert_same(ours, theirs, rtol=0.02)


@pytest.mark.parametrize("hyperprior", ["auto", "sbl", "lasso"])
def test_location_with_no_gain(eeg, hyperprior):
    forward = eeg.forward.copy()
    forward["sol"]["data"][:, :3] = 0
    stc = solve_inverse(eeg.evoked, forward, eeg.cov, hyperprior=hyperprior)
    assert np.isfinite(stc.data).all() and not stc.data[0].any()
    gap = forward["source_rr"][stc.data.max(axis=1).argmax()] - eeg.truth.positions
    assert np.linalg.norm(gap, axis=1).min() < 0.012


def test_scalar_normal_and_vector_agree(eeg):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    vector = fit.to_stc("vector")
    np.testing.assert_allclose(fit.to_stc().data, vector.magnitude().data, atol=1e-15)
    normal = vector.project("normal", eeg.forward["src"])[0]
    np.testing.assert_allclose(fit.to_stc("normal").data, normal.data, atol=1e-13)
    field = mne.apply_forward(eeg.forward, vector, eeg.evoked.info, verbose="error")
    np.testing.assert_allclose(field.data, predicted(eeg.forward, vector), atol=1e-11)


def test_fixed_estimate_is_signed(eeg):
    eeg.evoked.data *= -1
    stc = solve_inverse(eeg.evoked, eeg.forward, eeg.cov, loose=0)
    assert stc.data[eeg.truth.locations[0]].min() == pytest.approx(-PEAKS[0], rel=0.2)


def test_dipoles(eeg, tmp_path):
    fit = fit_inverse(eeg.evoked, eeg.forward, eeg.cov)
    dipole = fit.to_dipoles()[0]
    peak = np.abs(dipole.amplitude).argmax()
    np.testing.assert_allclose(dipole.pos[peak], eeg.truth.positions[0], atol=0.012)
    assert dipole.amplitude[peak] == pytest.approx(PEAKS[0], rel=0.2)
    assert dipole.ori[peak] @ eeg.truth.orientations[0] > 0.9
    assert 50 < dipole.gof[peak] <= 100
    dipole.save(tmp_path / "first.dip")
    read = mne.read_dipole(tmp_path / "first.dip")
    np.testing.assert_allclose(read.pos, dipole.pos, atol=1e-5)


def test_surface_estimate_saves_subtracts_morphs_and_gives_labels(eeg, tmp_path):
    head, src = eeg.head, eeg.forward["src"]
    stc = solve_inverse(eeg.evoked, eeg.forward, eeg.cov)
    stc.save(tmp_path / "fit")
    np.testing.assert_allclose(mne.read_source_estimate(tmp_path / "fit").data, stc.data, 1e-6)
    other = solve_inverse(eeg.evoked, eeg.forward, eeg.cov, hyperprior="lasso")
    np.testing.assert_array_equal((stc - other).data, stc.data - other.data)

    morph = mne.compute_source_morph(
        src, subject_to=head.subject, spacing=4, subjects_dir=head.subjects_dir, verbose="error"
    )
    places = [src[0]["rr"][each.get_peak("lh")[0]] for each in (stc, morph.apply(stc))]
    assert np.linalg.norm(places[0] - places[1]) < 0.012

    labels = [
        mne.Label(space["vertno"], hemi=hemi, subject=head.subject)
        for space, hemi in zip(src, ("lh", "rh"), strict=True)
    ]
    courses = stc.extract_label_time_course(labels, src, mode="max")
    np.testing.assert_allclose(courses.max(axis=1), PEAKS, rtol=0.25)


def test_volume_estimate_becomes_an_image(heads):
    head = heads("eeg", "volume")
    truth = respond(head, head.forward, [near(head.forward, PLACE)])
    stc = solve_inverse(truth.evoked, head.forward, truth.noise_cov).crop(0.1, 0.1)
    image = stc.as_volume(head.forward["src"], mri_resolution=False)
    expected = truth.stc.copy().crop(0.1, 0.1).as_volume(head.forward["src"], mri_resolution=False)
    assert image.get_fdata().argmax() == expected.get_fdata().argmax()


@pytest.mark.parametrize("name", ["mixed", "volumes", "discrete", "lone", "label"])
@pytest.mark.parametrize("active_only", [False, True])
def test_every_class_saves(heads, forwards, name, active_only, tmp_path):
    forward = forwards(name)
    location = forward["nsource"] - 1 if name == "mixed" else near(forward, DEEP)
    truth = respond(
        heads("eeg"), forwards("free") if name == "lone" else forward, [location], nave=5000
    )
    fit = fit_inverse(truth.evoked, forward, truth.noise_cov)
    assert_found(fit, truth, mm=13)
    stc = fit.to_stc("vector", active_only)
    stc.save(tmp_path / "fit", ftype="h5")
    read = mne.read_source_estimate(next(tmp_path.iterdir()))
    assert type(read) is type(stc)
    np.testing.assert_array_equal(read.data, stc.data)
