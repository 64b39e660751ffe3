from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import PathCollection
from widespread import widespread

from mne_sbl import fit_inverse, to_nifti, viz
from mne_sbl.simulation import template_head
from mne_sbl.viz.drawing.scene import Scene


@cache
def fitted(kind):
    """The strongest dipole, which is on the right, and the diffuse activity, on the left."""
    head = template_head("eeg", kind=kind)
    truth = widespread(head, dipole=80e-9)
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    assert (fit.sources[0].kind, fit.sources[-1].kind) == ("dipole", "diffuse")
    return head, truth, fit


def keeping(fit, *indices):
    return replace(fit, sources=[fit.sources[index] for index in indices])


def disc_sizes(figure):
    return [size for each in figure.findobj(PathCollection) for size in each.get_sizes()]


def purple(ax):
    """Return the screen position of each strongly purple pixel of a panel."""
    figure = ax.figure.figure
    figure.canvas.draw()
    red, green, blue = np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3].astype(int).T
    pixels = np.argwhere((blue - green > 90) & (red > green))
    return pixels[(pixels > ax.bbox.min).all(axis=1) & (pixels < ax.bbox.max).all(axis=1)]


@pytest.mark.parametrize("view", ["cortex", "glass", "head", "slices"])
def test_it_is_a_map_on_the_active_side_with_a_scale_and_no_disc(view):
    head, _, fit = fitted("surface" if view == "cortex" else "volume")
    fit = keeping(fit, -1)
    figure = viz.plot_brain(fit, view=view, subjects_dir=head.subjects_dir)
    *panels, bar = figure.axes
    assert not disc_sizes(figure)
    assert "No source" not in " ".join(text.get_text() for text in figure.findobj(plt.Text))
    assert "nAm" in bar.get_ylabel()
    peaks = 1e9 * fit.to_stc().data.max(axis=1)
    assert bar.get_ylim() == pytest.approx((0, np.percentile(peaks, 99)))
    if view == "cortex":
        left, right = len(purple(panels[0])), len(purple(panels[3]))
    else:
        is_left = purple(panels[1])[:, 0] < panels[1].bbox.intervalx.mean()
        left, right = is_left.sum(), (~is_left).sum()
    assert left > max(2 * right, 200)


def test_a_huge_diffuse_source_changes_neither_discs_nor_their_axis():
    fit = fitted("surface")[2]
    dipole, diffuse = fit.sources[0], fit.sources[-1]
    huge = replace(diffuse, time_course=100 * diffuse.time_course, peak=100 * diffuse.peak)
    alone, both = (replace(fit, sources=s).plot(level=None) for s in ([dipole], [dipole, huge]))
    assert disc_sizes(both) == disc_sizes(alone)
    own, summed = (
        next(ax for ax in both.axes if word in ax.get_ylabel()) for word in ("Moment", "summed")
    )
    assert np.abs(own.get_ylim()).max() == pytest.approx(np.abs(alone.axes[-1].get_ylim()).max())
    np.testing.assert_allclose(summed.lines[0].get_ydata(), 1e9 * huge.time_course)
    assert np.divide(*own.get_ylim()) == pytest.approx(np.divide(*summed.get_ylim()))
    first, second = viz.plot_time_courses(replace(fit, sources=[dipole, huge])).axes
    assert np.abs(first.get_ylim()).max() < 2e9 * dipole.peak < np.abs(second.get_ylim()).max()


def test_the_map_at_a_time_is_the_estimate_then():
    fit = keeping(fitted("surface")[2], -1)
    stc = fit.to_stc().crop(0.2, 0.2)
    np.testing.assert_allclose(Scene.of(fit, time=0.2).diffuse.values, 1e9 * stc.data[:, 0])


def test_an_estimate_is_split_into_discs_and_a_map():
    head, _, fit = fitted("surface")
    scene = Scene.of(keeping(fit, 0, -1).to_stc(), head.forward)
    assert [mark.location for mark in scene.marks] == fit.sources[0].vertices.tolist()
    expected = 1e9 * keeping(fit, -1).to_stc().data.max(axis=1)
    expected[fit.sources[0].vertices] = 0
    np.testing.assert_allclose(scene.diffuse.values, expected)


def test_the_words_and_the_table():
    fit = fitted("surface")[2]
    assert str(keeping(fit, -1)).startswith("Diffuse activity explains ")
    assert str(keeping(fit, 0, -1)).startswith("1 source and diffuse activity explain ")
    text = keeping(fit, 0, 0, -1).summary(max_sources=1)
    assert text.startswith("2 sources and diffuse activity explain ")
    assert "3  diffuse" in text
    assert "and 1 weaker" in text
    assert [row["region_mm"] is None for row in keeping(fit, 0, -1).table()] == [False, True]


def test_the_image_and_the_report_hold_it(tmp_path):
    head, _, fit = fitted("volume")
    alone = keeping(fit, -1)
    voxels = to_nifti(alone).get_fdata()
    peaks = (1e9 * alone.to_stc().data.max(axis=1)).astype(np.float32)
    np.testing.assert_allclose(np.unique(voxels[voxels > 0]), np.unique(peaks), rtol=1e-6)
    path = tmp_path / "report.html"
    viz.make_report(fit, subjects_dir=head.subjects_dir).save(path, open_browser=False)
    assert "and diffuse activity explain" in path.read_text(encoding="utf-8")
