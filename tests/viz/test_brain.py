import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from scipy.spatial import ConvexHull

from mne_sbl import fit_inverse, viz
from mne_sbl.simulation import simulate_response
from mne_sbl.viz.drawing.raster import Raster
from mne_sbl.viz.style import COLORS

RIGHT = (48.0, -36.0, 36.0)


def discs(ax):
    parts = [each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)]
    return np.vstack([np.empty((0, 2)), *parts])


def panel(figure, title):
    return next(ax for ax in figure.axes if title in ax.get_title())


def first_colour(figure):
    """Return the screen position of each pixel in the strongest source's colour."""
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    return np.argwhere(np.abs(pixels - to_rgb(COLORS[0])).max(axis=2) < 0.02)[:, ::-1]


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(plt.Text))


@pytest.mark.parametrize("with_subject", [True, False])
@pytest.mark.parametrize("side", ["Left", "Right"])
def test_a_source_is_drawn_on_its_own_hemisphere(planted, side, with_subject):
    case = planted() if side == "Left" else planted("surface", RIGHT)
    figure = viz.plot_brain(case.fit, subjects_dir=case.head.subjects_dir if with_subject else None)
    pixels, box = first_colour(figure), panel(figure, f"{side} lateral").bbox
    assert len(pixels) > 50, "a single vertex must be plainly visible"
    assert box.contains(*np.median(pixels, axis=0))
    assert (box.x1 < figure.bbox.width / 2) == (side == "Left")
    assert [len(discs(ax)) for ax in figure.axes].count(0) == 3
    # The source is parietal, and a left hemisphere seen from outside has its back on the right.
    assert (np.median(pixels[:, 0]) > (box.x0 + box.x1) / 2) == (side == "Left")


@pytest.mark.parametrize(
    ("kind", "view"), [("volume", "slices"), ("mixed", "glass"), ("discrete", "head")]
)
def test_flat_views_put_the_left_on_the_left(planted, kind, view):
    case = planted(kind)
    subjects_dir = None if kind == "discrete" else case.head.subjects_dir
    figure = viz.plot_brain(case.fit, subjects_dir=subjects_dir)
    assert {"slices": "MRI x", "glass": "MNI x", "head": "Head x"}[view] in words(figure)
    place = 1e3 * case.truth.positions[0] if view == "head" else case.mni
    pixels = first_colour(figure)
    for ax, shown in zip(figure.axes, ([1, 2], [0, 2], [0, 1]), strict=True):
        np.testing.assert_allclose(discs(ax)[0], place[shown], atol=0.01)
    for ax in figure.axes[1:]:
        inside = pixels[(pixels[:, 0] > ax.bbox.x0) & (pixels[:, 0] < ax.bbox.x1)]
        left = next(text for text in ax.texts if text.get_text() == "L").get_window_extent()
        assert max(np.median(inside[:, 0]), left.x1) < (ax.bbox.x0 + ax.bbox.x1) / 2


def test_a_medial_source_is_on_the_medial_view(planted):
    case = planted("surface", (-5.0, -60.0, 45.0))
    figure = viz.plot_brain(case.fit, subjects_dir=case.head.subjects_dir)
    assert [len(discs(ax)) for ax in figure.axes] == [0, 1, 0, 0]


def test_the_outline_holds_the_region_and_the_band_is_the_sources(planted):
    fit = planted("volume").fit
    figure, source = fit.plot(view="head", n_sources=1), fit.sources[0]
    contours = [c for c in panel(figure, "Axial").collections if isinstance(c, ContourSet)]
    outline = next(contour for contour in contours if not contour.filled).get_paths()[0]
    places = 1e3 * fit.grid.positions[:, :2]
    assert outline.contains_points(places[source.region(0.95)]).all()
    assert outline.contains_points(places).mean() < 0.1
    band = figure.axes[-1].collections[-1].get_paths()[0].vertices[:, 1]
    low, high = source.band(0.95)
    np.testing.assert_allclose([band.min(), band.max()], [1e9 * low.min(), 1e9 * high.max()])
    assert any(line.get_color() == COLORS[0] for line in figure.axes[-1].lines)


def test_a_patch_is_tinted_and_its_area_is_given(planted):
    head = planted().head
    truth = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=[planted().location],
        radius=0.025,
        amplitudes=400e-9,
        nave=1000,
        seed=0,
    )
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov, components="patches")
    figure = fit.plot(n_sources=1)
    assert f"{fit.sources[0].area:.1f} cm²" in words(figure)
    tinted = [
        np.sum(np.ptp(ax.images[0].get_array()[..., :3], axis=2) > 40) for ax in figure.axes[:4]
    ]
    assert tinted[0] > 500
    assert tinted[3] == 0


def test_a_bilateral_source_is_marked_on_both_sides(planted):
    head, places = planted().head, [planted().location, planted("surface", RIGHT).location]
    truth = simulate_response(
        head.forward, head.info, head.noise_cov, locations=places, nave=500, seed=0
    )
    pair = [np.array([head.forward["src"][i]["vertno"][places[i] - 642 * i]]) for i in (0, 1)]
    label = mne.Label(pair[0], hemi="lh") + mne.Label(pair[1], hemi="rh")
    fit = fit_inverse(truth.evoked, head.forward, components=[label], hyperprior="sbl")
    assert len(fit.sources) == 1
    assert [len(discs(ax)) for ax in viz.plot_brain(fit).axes] == [1, 0, 0, 1]
    shown = discs(panel(viz.plot_brain(fit, view="head"), "Axial"))
    np.testing.assert_allclose(np.sort(shown[:, 0]), 1e3 * truth.positions[:, 0])


def test_colour_limits_come_from_the_active_values(planted):
    case = planted()
    stc = case.fit.to_stc("vector")
    figure = viz.plot_estimate(stc, case.head.forward, color="amplitude")
    bar = next(ax for ax in figure.axes if "amplitude (nAm)" in ax.get_ylabel())
    np.testing.assert_allclose(bar.get_ylim(), [0, 1e9 * stc.magnitude().data.max()])


def test_many_sources_are_all_drawn_but_few_get_regions(planted):
    case = planted()
    fit = fit_inverse(case.truth.evoked, case.head.forward, case.truth.noise_cov, hyperprior="sbl")
    figure = fit.plot(n_sources=3)
    assert sum(len(discs(ax)) for ax in figure.axes) == len(fit.sources) > 10
    assert sum("error_bars" in vars(source) for source in fit.sources) == 3


def test_a_lasso_fit_claims_no_error_bars(planted):
    case = planted()
    fit = fit_inverse(case.truth.evoked, case.head.forward, hyperprior="lasso")
    assert "95%" not in words(fit.plot())


@pytest.mark.parametrize("view", ["cortex", "slices", "glass", "head"])
def test_an_empty_fit_is_drawn_and_says_so(planted, empty, view):
    figure = empty.plot(view=view, subjects_dir=planted().head.subjects_dir)
    figure.canvas.draw()
    assert "No source was found" in words(figure)


def test_a_forward_restricted_to_a_label(planted):
    case = planted()
    vertices = case.head.forward["src"][0]["vertno"][case.location - 20 : case.location + 20]
    label = mne.Label(vertices, hemi="lh", subject=case.head.subject)
    forward = mne.forward.restrict_forward_to_label(case.head.forward, label)
    figure = fit_inverse(case.truth.evoked, forward, case.truth.noise_cov).plot()
    assert len(discs(panel(figure, "Left lateral"))) >= 1
    assert not len(discs(panel(figure, "Right lateral")))


def test_conditions_get_a_panel_each_and_names_stay_text(planted):
    case = planted()
    first, second = case.truth.evoked.copy(), case.truth.evoked.copy()
    first.comment, second.comment = "$a_$", "_b"
    fit = fit_inverse([first, second], case.head.forward, case.truth.noise_cov)
    for figure in (fit.plot(view="head", title="$^$"), viz.plot_time_courses(fit)):
        figure.canvas.draw()
        assert "$a_$" in words(figure)
        assert "_b" in words(figure)


def test_given_axes_are_used(planted):
    figure, axes = plt.subplots(2, 2)
    assert viz.plot_brain(planted().fit, axes=axes) is figure
    assert len(discs(axes[0, 0])) == 1
    with pytest.raises(ValueError, match="axes must be 3"):
        viz.plot_brain(planted().fit, view="head", axes=axes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "glass"}, "talairach"),
        ({"view": "slices"}, "T1.mgz"),
        ({"view": "3d"}, "view must be"),
        ({"time": 100}, "in seconds"),
        ({"subjects_dir": "no such folder"}, "does not exist"),
    ],
)
def test_bad_options_name_the_remedy(planted, options, message):
    with pytest.raises(ValueError, match=message):
        planted().fit.plot(**options)


def test_the_raster_shows_the_near_half_of_a_sphere():
    directions = np.random.default_rng(0).normal(size=(3000, 3))
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    triangles = ConvexHull(points).simplices
    inward = np.linalg.det(points[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    behind = points * [1, 1, 0.5] - [0, 0, 1]
    raster = Raster.of(np.vstack([points, behind]), np.vstack([triangles, triangles + len(points)]))
    x, y = np.meshgrid(raster.x, raster.y)
    inside = np.hypot(x, y) < 0.9
    depth = raster.paint(np.concatenate([points[:, 2], behind[:, 2]]))
    expected = np.sqrt(1 - x[inside] ** 2 - y[inside] ** 2)
    np.testing.assert_allclose(depth[inside], expected, atol=0.03)
    assert not depth[np.hypot(x, y) > 1].any()
