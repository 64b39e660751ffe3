"""Distances and areas on surfaces where they are known."""

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull, Delaunay

from mne_sbl.meeg.space.components.geodesic import Sheet

STEP, SIDE = 0.002, 61


def plane(keep_every=1, fold=False):
    """A square sheet. Folded, it is a hairpin whose banks lie 4 mm apart."""
    row, column = np.divmod(np.arange(SIDE**2), SIDE)
    flat = STEP * np.column_stack([row, column + row % 2 / 2])
    points = np.column_stack([flat, np.zeros(len(flat))])
    normals = np.outer(np.sign(row - 30) if fold else np.ones(len(row)), [0, 0, 1])
    if fold:
        points[:, 0], points[:, 2] = STEP * np.abs(row - 30), STEP * np.sign(row - 30)
    triangles = Delaunay(flat).simplices
    triangles = triangles[np.ptp(row[triangles], axis=1) == 1]
    used = np.flatnonzero((row % keep_every == 0) & (column % keep_every == 0))
    return {"rr": points, "tris": triangles, "vertno": used, "nn": normals}, flat[used]


def sphere(radius=0.05, count=6000):
    height, angle = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    points = radius * np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    triangles = ConvexHull(points).simplices
    inward = np.linalg.det(points[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return {
        "rr": points,
        "tris": triangles,
        "vertno": np.arange(0, count, 4),
        "nn": points / radius,
    }


@pytest.mark.parametrize("keep_every", [2, 3])
@pytest.mark.parametrize("fold", [False, True])
def test_a_sheet_keeps_its_distances_and_area_when_folded(keep_every, fold):
    space, flat = plane(keep_every, fold)
    sheet = Sheet.of(space, keep_every * STEP)
    assert sheet.areas.sum() == pytest.approx(((SIDE - 1) * STEP) ** 2, rel=0.02)
    centre, member, distance = sheet.distances(0.02)
    true = np.linalg.norm(flat[centre] - flat[member], axis=1)
    assert true.max() < 0.02 + 2 * STEP  # nothing crosses from one bank to the other
    assert 1 <= np.mean(distance[true > 0.01] / true[true > 0.01]) < 1.2


def test_a_sphere_has_its_area_its_arcs_and_its_caps():
    radius, reach = 0.05, 0.024
    sheet = Sheet.of(sphere(radius), 0.005)
    assert sheet.areas.sum() == pytest.approx(4 * np.pi * radius**2, rel=0.005)
    np.testing.assert_allclose(sheet.normals, sheet.positions / radius, atol=0.06)
    centre, member, distance = sheet.distances(reach)
    cosines = np.sum(sheet.positions[centre] * sheet.positions[member], axis=1) / radius**2
    arcs = radius * np.arccos(cosines.clip(-1, 1))
    assert np.all(distance >= 0.99 * arcs - 1e-8)
    assert np.mean(distance[arcs > 0.01] / arcs[arcs > 0.01]) < 1.12
    cap = 2 * np.pi * radius**2 * (1 - np.cos(reach / radius))
    # Paths through the graph are that much too long, which shrinks a disc by their square.
    assert 1 / 1.15**2 < np.bincount(centre, sheet.areas[member]).mean() / cap <= 1


def test_distances_by_cubes_equal_those_of_the_whole_graph(cortex):
    sheet = Sheet.of(cortex.forward["src"][0], 0.01)
    whole, found = dijkstra(sheet.edges, directed=False), np.full((len(sheet.areas),) * 2, np.inf)
    centre, member, distance = sheet.distances(0.03)
    found[centre, member] = distance
    np.testing.assert_allclose(found, np.where(whole <= 0.03, whole, np.inf))


def test_dropped_locations_do_not_hand_their_cortex_to_the_others():
    space, flat = plane(2)
    space["vertno"] = space["vertno"][flat[:, 0] <= 0.06]
    assert Sheet.of(space, 2 * STEP).areas.sum() == pytest.approx(0.06 * 0.12, rel=0.15)


def test_a_surface_without_triangles_is_refused():
    with pytest.raises(ValueError, match="triangles"):
        Sheet.of(plane()[0] | {"tris": None}, STEP)
