"""Polygons against Shapely."""

import subprocess
import sys

import cv2
import geopandas
import numpy as np
import oracle
import pytest
import scenes
import shapely
import torch
from true_shapes import as_xy, corners, even_odd, of_geometries

import nonmax
from nonmax._core.candidates import box_candidates
from nonmax._core.outlines import Outlines

same, POLYGON = np.testing.assert_array_equal, {"box_format": "polygon"}
SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4]]


def check(given, geometries, metric="iou", box_format="polygon"):
    got = nonmax.iou(given, given, box_format=box_format, metric=metric)
    np.testing.assert_allclose(got, of_geometries(geometries, metric), rtol=0, atol=1e-9)
    same(got.diagonal(), shapely.area(geometries) > 0)
    assert got.max() <= 1


@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize(("count", "vertices"), [(60, 3), (60, 301), (1000, 18)])
def test_concave_outlines(count, vertices, metric):
    polygons, scores = scenes.outlines(np.random.default_rng(count), count, vertices)
    polygons[::2] = polygons[::2, ::-1]
    matrix = of_geometries(shapely.polygons(polygons), metric)
    check(polygons[:200], shapely.polygons(polygons[:200]), metric)
    for threshold in 0, 0.3, 0.7:
        got = nonmax.nms(polygons, scores, threshold, metric=metric, **POLYGON)
        same(got, oracle.greedy(matrix.__getitem__, scores, threshold))


@pytest.mark.parametrize(("origin", "unit"), [((500_000, 9_000_000), 0.03), ((-122.4, 37.8), 1e-6)])
def test_utm_and_degrees(origin, unit):
    polygons = scenes.outlines(np.random.default_rng(0), 60)[0] * unit + origin
    check(polygons, shapely.polygons(polygons - polygons[0, 0]))  # exact, and spares Shapely its own rounding


@pytest.mark.parametrize(("origin", "unit"), [((500_000, 9_000_000), 0.1), ((-179.9, -80), 1e-6)])
@pytest.mark.parametrize("vertices", [4, 7])
def test_crossings_keep_their_precision_in_utm_and_degrees(origin, unit, vertices):
    rings = np.random.default_rng(0).random((30, vertices, 2)) * unit + origin
    wanted = of_geometries([*map(even_odd, rings - rings[0, 0])])
    np.testing.assert_allclose(nonmax.iou(rings, rings, **POLYGON), wanted, rtol=0, atol=1e-13)


def test_every_way_to_pass_them(monkeypatch):
    monkeypatch.setattr("nonmax._core.kinds.polygons.VERTICES_A_TASK", 100)
    polygons, scores = scenes.outlines(np.random.default_rng(1), 90, 9)
    polygons = polygons.astype(np.float32)
    geometries = shapely.polygons(polygons)
    wanted = oracle.greedy(of_geometries(geometries).__getitem__, scores, 0.5)
    ragged = [np.vstack([ring, ring[[-1] * (row % 5)]]) for row, ring in enumerate(polygons)]
    for given in (
        polygons.tolist(),
        np.asfortranarray(polygons),
        np.concatenate([polygons, polygons[:, :1]], axis=1),
        ragged,
        [ring[:, None] for ring in ragged],
        polygons[:, :, None],
        [torch.tensor(ring, requires_grad=True) for ring in ragged],
        Outlines.of_array(polygons[::-1])[np.arange(90)[::-1]],
        geometries,
        [*shapely.force_3d(geometries)],
        geopandas.GeoSeries(geometries, index=np.arange(90)[::-1]),
    ):
        same(nonmax.nms(given, scores, **POLYGON), wanted)
    assert nonmax.iou(geometries, ragged, paired=True, **POLYGON).tolist() == [1] * 90
    assert nonmax.nms([], [], **POLYGON).shape == (0,) and nonmax.iou([], ragged, **POLYGON).shape == (0, 90)


@pytest.mark.parametrize("turn", [0, 0.3])
def test_holes_parts_and_shared_edges(turn):
    rng = np.random.default_rng(2)
    cells = [np.argwhere(rng.random((7, 7)) < 0.65) + rng.integers(0, 6, 2) for _ in range(50)]
    geometries = np.array([shapely.union_all(shapely.box(*each.T, *each.T + 1)) for each in cells])
    assert (
        shapely.get_num_interior_rings(geometries).any() and shapely.get_num_geometries(geometries).max() > 2
    )
    turned = shapely.transform(geometries, lambda xy: as_xy((xy @ [1, 1j]) * np.exp(1j * turn)))
    check(turned, geometries)
    same(nonmax.iou(turned, turned, **POLYGON) > 0, of_geometries(geometries) > 0)


def test_touching_is_nothing_and_the_same_outline_is_one():
    for polygon in scenes.outlines(np.random.default_rng(3), 50, 40)[0]:
        centre = polygon.mean(0, keepdims=True)
        halves = np.vstack([polygon[:21], centre]), np.vstack([polygon[20:], polygon[:1], centre])
        assert nonmax.nms(halves, [2, 1], 0, **POLYGON).tolist() == [0, 1]
        assert nonmax.iou([polygon], [np.roll(polygon, 7, 0), polygon[::-1]], **POLYGON).tolist() == [[1, 1]]


@pytest.mark.parametrize("vertices", [4, 5, 9, 24])
@pytest.mark.parametrize("lattice", [3, 6, 10**6])
def test_a_crossed_outline_covers_what_even_odd_fills(vertices, lattice):
    rings = np.random.default_rng(vertices).integers(0, lattice, (240 // vertices, vertices, 2))
    geometries = np.array([*map(even_odd, rings)])
    check(rings, geometries)
    turned = as_xy((rings @ [1, 1j]) * np.exp(0.7j))  # edges that lay on each other now nearly do
    check(turned, geometries)
    alone = nonmax.merge(rings, np.ones(len(rings)), 1, **POLYGON).boxes
    assert shapely.area(shapely.symmetric_difference(alone, geometries)).max() < 1e-9 * lattice**2


@pytest.mark.parametrize("box_format", ["polygon", "xyxyxyxy"])
def test_a_slanting_line_overlaps_nothing(box_format):
    for angle in np.linspace(0.1, 1.4, 60):
        line = as_xy(np.array([0, 1.1, 3.3, 7.7]) * np.exp(1j * angle))
        assert nonmax.iou([line], [line, SQUARE], box_format=box_format, metric="ios").max() == 0


def test_contours_that_touch_themselves():
    masks = np.random.default_rng(4).random((30, 12, 12)) < 0.6
    found = [cv2.findContours(np.uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0] for mask in masks]
    contours = [max(each, key=len) for each in found]
    check(contours, np.array([even_odd(contour[:, 0]) for contour in contours]))


def test_parts_that_overlap_cover_their_union():
    a, b = shapely.box(0, 0, 4, 4), shapely.box(2, 0, 6, 4)
    given = [shapely.MultiPolygon([a, b]), shapely.GeometryCollection([a, b, shapely.Point(9, 9)]), a | b]
    assert nonmax.iou(given, given, **POLYGON).min() == 1


def test_parts_and_rings_without_area_add_nothing():
    line, square = shapely.Polygon([[0, 0], [1, 1], [2, 2]]), shapely.Polygon(SQUARE)
    empty_hole = shapely.from_wkt("POLYGON ((0 0, 4 0, 4 4, 0 4, 0 0), EMPTY)")
    given = [shapely.MultiPolygon([line, line]), shapely.GeometryCollection([line]), empty_hole]
    assert nonmax.iou([square], given, **POLYGON).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("name", ["circle", "comb", "slanting comb", "star"])
def test_long_outlines(name):
    count = 600 if name == "star" else 10_000
    step = np.arange(count)
    ring = np.exp(2j * np.pi * step / count) * np.where(step % 2 * (name == "star"), 100, 1000)
    if "comb" in name:
        ring = np.r_[np.where((step + 1) // 2 % 2, 1000, 10) + step // 2 * 0.2j, 1000j, 0]
    pair = np.array([ring, ring + 30 + 0.03j])
    check(as_xy(pair * np.exp(0.7j * ("slanting" in name))), shapely.polygons(as_xy(pair)))


def test_concave_and_the_odd_crossed_quadrilateral():
    quads = np.random.default_rng(5).random((300, 4, 2))
    simple = shapely.is_valid(shapely.polygons(quads))
    for chosen in quads[simple][:60], np.concatenate([quads[simple][:40], quads[~simple][:20]]):
        check(chosen, np.array([*map(even_odd, chosen)]), box_format="xyxyxyxy")
    around = nonmax.convert(quads[simple], "xyxyxyxy", "cxcywh_deg")
    smallest = shapely.area(shapely.minimum_rotated_rectangle(shapely.polygons(quads[simple])))
    np.testing.assert_allclose(around[:, 2] * around[:, 3], smallest, rtol=2e-3)
    with pytest.raises(
        nonmax.InputError, match="row 1, as 2 of the 3 are: the corners are in the wrong order"
    ):
        nonmax.nms([SQUARE, *np.take([SQUARE] * 2, [0, 1, 3, 2], 1)], [1, 2, 3], box_format="xyxyxyxy")


def test_either_side_of_iou_may_have_its_corners_in_the_wrong_order():
    right, wrong = [SQUARE] * 5, np.take([SQUARE] * 3, [0, 1, 3, 2], 1)
    for name, sides in ("a", (wrong, right)), ("b", (right, wrong)):
        with pytest.raises(nonmax.InputError, match=f"^{name} has .* row 0, as 3 of the 3 are"):
            nonmax.iou(*sides, box_format="xyxyxyxy")
    assert nonmax.iou(wrong[:1], right, box_format="xyxyxyxy").tolist() == [[0.5] * 5]
    assert nonmax.nms(wrong[:1], [1], box_format="xyxyxyxy").tolist() == [0]  # one is no evidence


def test_a_quadrilateral_is_itself_from_any_corner():
    quads = scenes.outlines(np.random.default_rng(8), 200, 4)[0]
    quads -= quads.mean(1, keepdims=True)
    for other in np.roll(quads, 1, 1), np.roll(quads, 2, 1), quads[:, ::-1]:
        same(nonmax.iou(quads, other, paired=True, box_format="xyxyxyxy"), 1)


@pytest.mark.parametrize("box_format", ["cxcywh_deg", "xyxyxyxy", "polygon"])
def test_thin_slanting_shapes_get_tight_bounds(box_format):
    rng = np.random.default_rng(6)
    across, scores = rng.uniform(0, 200, 600), rng.random(600)
    boxes = np.column_stack(
        [5e5 + across, 9e6 - across, np.full(600, 3000), rng.uniform(0, 2, 600), np.full(600, 45)]
    )
    boxes[::50, 3], boxes[1::70, 4] = 0, 70  # the few that lie across the rest must not turn the bounds
    given = boxes if box_format == "cxcywh_deg" else corners(boxes)
    matrix = nonmax.iou(given, given, box_format=box_format)
    for threshold in 0, 0.4:
        same(
            nonmax.nms(given, scores, threshold, box_format=box_format),
            oracle.greedy(matrix.__getitem__, scores, threshold),
        )
    bounds = box_candidates(given, scores, box_format=box_format).shapes.bounds
    assert (oracle.overlaps(bounds, bounds) > 0).mean() < 0.06
    tile = [[5e5 - 2000, 9e6 - 2000, 5e5 + 2000, 9e6 + 2000]] * 600  # which is in the true axes
    same(
        nonmax.stitch(given, scores, tile, box_format=box_format),
        nonmax.nms(given, scores, box_format=box_format),
    )
    given[77] = np.nan
    with pytest.raises(nonmax.InputError, match="row 77"):
        nonmax.nms(given, scores, box_format=box_format)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, 0], [1, 1]], "under three vertices in row 1: it has 2"),
        ([], "under three vertices in row 1"),
        (None, "under three vertices in row 1"),
        ([[0, 0], [1, np.nan], [2, 0]], "NaN or infinite vertex in row 1"),
        ([[0, 0], [1e300, 0], [0, 1e300]], "too large for float64 in row 1"),
        (np.random.default_rng(0).random((4000, 2)), "crosses itself over 1,048,576 times in row 1"),
        (shapely.Polygon(), "an empty Polygon in row 1"),
        (shapely.LineString(SQUARE), "a LineString in row 1, where a polygon belongs"),
        (shapely.Polygon([[0, 0], [1, np.inf], [2, 0]]), "infinite vertex in row 1"),
    ],
)
def test_a_bad_outline_names_its_row(bad, message):
    given = [shapely.Polygon(SQUARE) if isinstance(bad, shapely.Geometry) else SQUARE, bad]
    with pytest.raises(nonmax.InputError, match=message):
        nonmax.nms(given, [0.9, 0.1], **POLYGON)
    if "crosses" not in message:
        assert nonmax.merge(given, [0.9, 0.1], score_threshold=0.5, **POLYGON).boxes[0].area == 16


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((2, 10)), r"reshape\(len\(boxes\), -1, 2\)"),
        (np.ones((2, 2, 9)), "transpose"),
        (SQUARE, r"for a single polygon, pass \[boxes\]"),
        (shapely.Polygon(SQUARE), "for a single polygon"),
        ([SQUARE, [0, 0, 1, 1, 2, 0]], r"shape \(6,\), not \(V, 2\) in row 1"),
        ([SQUARE, np.ma.masked_equal(SQUARE, 4)], "a MaskedArray that is not .* in row 1"),
        ([SQUARE, "POLYGON"], "a str that is not .* in row 1: make geometries"),
        ([SQUARE, {"size": [1, 1], "counts": [1]}], "row 1: for run lengths, pass box_format='mask'"),
        ([SQUARE, [SQUARE, SQUARE]], "row 1: for holes or several parts"),
        ([SQUARE, [[0, 0, 1, 1, 2, 0]]], "row 1: reshape"),
        (iter([SQUARE]), r"pass list\(boxes\)"),
        (geopandas.GeoDataFrame({"score": [1]}, geometry=[shapely.Polygon(SQUARE)]), "pass boxes.geometry"),
        ([shapely.Polygon(SQUARE), SQUARE], "a list among its geometries in row 1"),
    ],
)
def test_what_is_not_polygons(given, message):
    with pytest.raises(nonmax.InputError, match=message):
        nonmax.nms(given, [1, 2], **POLYGON)


def test_the_union_is_shapelys():
    polygons, scores = scenes.outlines(np.random.default_rng(7), 80, 12)
    polygons[5] = polygons[5, [1, 0, *range(2, 12)]]
    geometries = np.array([*map(even_odd, polygons)])
    for given in polygons, shapely.polygons(polygons), torch.tensor(polygons):
        merged = nonmax.merge(given, scores, 0.3, **POLYGON)
        wanted = [shapely.union_all(geometries[np.asarray(rows)]) for rows in merged.members]
        assert (
            len(merged) < 30 and shapely.area(shapely.symmetric_difference(merged.boxes, wanted)).max() < 1e-9
        )
    holed = Outlines(np.float64([*SQUARE, [1, 1], [2, 1], [2, 2]]), np.array([0, 4, 7]), np.array([0, 2]))
    assert nonmax.merge(holed, [1], **POLYGON).boxes[0].area == 15.5
    assert len(nonmax.merge([], [], **POLYGON)) == 0


def test_arrays_need_no_shapely():
    code = f"import nonmax, sys; nonmax.nms([{SQUARE}], [1], **{POLYGON}); sys.exit('shapely' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
