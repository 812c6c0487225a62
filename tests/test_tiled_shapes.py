"""`join_tiles` and `stitch` on rotated boxes, polygons and masks."""

import cv2
import naive_tiles
import numpy as np
import pytest
import shapely
import shapely.affinity
import tiled
from pycocotools import mask as coco

import nonmax

SIDE = 120


def blobs(rng, count, radius):
    """Concave outlines, some with a hole."""
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.6, 1, (count, 14, 1))
    centres, radii = rng.uniform(0, SIDE, (count, 2)), rng.uniform(3, radius, count)
    holes = shapely.buffer(shapely.points(centres), radii / 3 * (np.arange(count) % 2), quad_segs=2)
    return shapely.difference(shapely.polygons(centres[:, None] + rays * radii[:, None, None]), holes)


def cut(objects, grid, shifts=0.0):
    """Each object's pieces, their tiles, and the object that each is of."""
    in_tile, owner = np.indices((len(grid), len(objects))).reshape(2, -1)
    shifts = np.broadcast_to(shifts, (len(owner), 2))
    moved = [
        shapely.affinity.translate(shape, *shift) for shape, shift in zip(objects[owner], shifts, strict=True)
    ]
    pieces = shapely.intersection(moved, shapely.box(*grid[in_tile].T))
    seen = shapely.area(pieces) > 0.1
    return pieces[seen], grid[in_tile[seen]], owner[seen]


def as_masks(shapes):
    y, x = np.indices((SIDE, SIDE)) + 0.5
    return np.array([shapely.contains_xy(shape, x, y) for shape in shapes])


def as_geometry(mask):
    y, x = mask.nonzero()
    return shapely.coverage_union_all(shapely.box(x, y, x + 1, y + 1)).simplify(0).buffer(0)


def as_rectangles(corners):
    return shapely.polygons(np.reshape(corners, (-1, 4, 2)))


def ships(centres, angle):
    return np.column_stack([centres, np.tile([50, 6, angle], (len(centres), 1))])


def check_against_the_oracle(given, geometries, scores, tiles, box_format, threshold=0.5, metric="iou"):
    options = {"box_format": box_format, "metric": metric}
    fitted = box_format not in ("polygon", "mask")
    expected = naive_tiles.objects(geometries, scores, tiles, threshold, metric=metric, fitted=fitted)
    joined = nonmax.join_tiles(given, scores, tiles, threshold, **options)
    assert [rows.tolist() for rows in joined.members] == [one.members for one in expected]
    assert joined.scores.tolist() == [one.score for one in expected]
    assert set(nonmax.stitch(given, scores, tiles, threshold, **options)) == {one.pick for one in expected}
    assert max(len(one.parts) for one in expected) > 1
    return joined.boxes, [one.parts for one in expected]


def noisy_pieces(seed):
    rng, grid = np.random.default_rng(seed), nonmax.tile_grid(SIDE, 40, [0, 0.25][seed % 2])
    pieces, tiles, _ = cut(blobs(rng, 25, 30), grid, rng.normal(0, 0.7, (25 * len(grid), 2)))
    return pieces, rng.random(len(pieces)) ** 2, tiles


@pytest.mark.parametrize("seed", range(6))
def test_polygons_follow_the_rule(seed):
    pieces, scores, tiles = noisy_pieces(seed)
    rule = (0.7, "ios") if seed > 3 else (0.5, "iou")
    unions, parts = check_against_the_oracle(pieces, pieces, scores, tiles, "polygon", *rule)
    for union, rows in zip(unions, parts, strict=True):
        assert (union ^ shapely.union_all(pieces[rows])).area < 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_masks_follow_the_rule(seed):
    pieces, scores, tiles = noisy_pieces(seed)
    masks = as_masks(pieces)
    masks, scores, tiles = (column[masks.any((1, 2))] for column in (masks, scores, tiles))
    given = masks if seed < 2 else coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    geometries = np.array([*map(as_geometry, masks)])
    unions, parts = check_against_the_oracle(given, geometries, scores, tiles, "mask", 0.501)
    unions = unions if seed < 2 else coco.decode(list(unions)).transpose(2, 0, 1)
    np.testing.assert_array_equal(unions, [masks[rows].any(0) for rows in parts])


@pytest.mark.parametrize("box_format", ["cxcywh_deg", "cxcywh_rad", "cxcywh_deg_ccw", "xyxyxyxy"])
@pytest.mark.parametrize("seed", range(2))
def test_rotated_boxes_follow_the_rule(seed, box_format):
    pieces, scores, tiles = noisy_pieces(seed)
    corners = shapely.get_coordinates(shapely.minimum_rotated_rectangle(pieces)).reshape(-1, 5, 2)[:, :4]
    corners = corners + np.random.default_rng(seed).normal(0, 0.01, (len(corners), 1, 2))  # no ties
    given, rectangles = nonmax.convert(corners.reshape(-1, 8), "xyxyxyxy", box_format), as_rectangles(corners)
    unions, parts = check_against_the_oracle(given, rectangles, scores, tiles, box_format)
    for box, rows in zip(as_rectangles(nonmax.convert(unions, box_format, "xyxyxyxy")), parts, strict=True):
        union = shapely.union_all(rectangles[rows])
        assert (union - box).area < 1e-9
        assert box.area == pytest.approx(shapely.minimum_rotated_rectangle(union).area)


@pytest.mark.parametrize("overlap", [0, 0.2])
@pytest.mark.parametrize("angle", [20, 45, -60])
def test_slanted_ships_side_by_side_stay_apart(angle, overlap):
    """Their upright bounds overlap by far more than the threshold."""
    across = np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    moored = as_rectangles(
        nonmax.convert(ships(61 + np.arange(-3, 4)[:, None] * 7 * across, angle), "cxcywh_deg", "xyxyxyxy")
    )
    pieces, tiles, owner = cut(moored, nonmax.tile_grid(SIDE, 40, overlap))
    joined = nonmax.join_tiles(pieces, np.ones(len(pieces)), tiles, box_format="polygon")
    assert len(joined) == len(moored)
    assert (
        shapely.area(shapely.symmetric_difference(joined.boxes[joined.assignment], moored[owner])).max() < 0.3
    )


@pytest.mark.parametrize("pixel", [(1, 1), (0.3, -0.3)], ids=["pixels", "map"])
@pytest.mark.parametrize("overlap", [0, 0.2])
def test_opencvs_contours_of_small_objects_are_united(overlap, pixel):
    """They run through the centres of pixels. Some pieces are a single row or column of them."""
    labels, rng = np.zeros((SIDE, SIDE), np.uint8), np.random.default_rng(0)
    for label, centre in enumerate(np.indices((8, 8)).reshape(2, -1).T * 14 + 10, 1):
        cv2.ellipse(labels, (centre.tolist(), rng.uniform(6, 11, 2).tolist(), rng.uniform(0, 180)), label, -1)

    def contour(mask, origin=(0, 0)):
        (points,), _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return (np.pad(points[:, 0], ((0, 2), (0, 0)), "edge") + origin) * pixel + 5e5

    pieces, tiles, owner = [], [], []
    for x1, y1, x2, y2 in nonmax.tile_grid(SIDE, 40, overlap):
        for label in np.setdiff1d(seen := labels[y1:y2, x1:x2], 0):
            pieces.append(contour(seen == label, (x1, y1)))
            tiles.append(np.sort(np.multiply([[x1, y1], [x2, y2]], pixel), axis=0).ravel() + 5e5)
            owner.append(label)
    joined = nonmax.join_tiles(pieces, rng.uniform(0.5, 1, len(pieces)), tiles, box_format="polygon")
    assert sorted(np.take(owner, joined.indices)) == list(range(1, 65))
    assert {shape.geom_type for shape in joined.boxes} == {"Polygon"}
    whole = [shapely.Polygon(contour(labels == owner[row])) for row in joined.indices]
    assert nonmax.iou(joined.boxes, whole, box_format="polygon", paired=True).min() > 0.75


@pytest.mark.parametrize("overlap", [0, 0.2])
@pytest.mark.parametrize("angle", [0, 20, 45])
@pytest.mark.parametrize("fitted_to", ["pieces", "contours"])
def test_small_rotated_boxes_are_joined_but_no_neighbours(fitted_to, angle, overlap):
    cars = tiled.slanted_car_park(np.random.default_rng(0), 480, angle)
    boxes, tiles, owner = tiled.fit_rotated(
        cars, nonmax.tile_grid(480, 160, overlap), fitted_to == "contours"
    )
    joined = nonmax.join_tiles(boxes, np.linspace(0.5, 1, len(boxes)), tiles, box_format="cxcywh_deg")
    assert len(boxes) > len(cars) + 40
    assert len(joined) - len(cars) <= 1  # a tip of a few pixels, where four tiles meet
    np.testing.assert_array_equal(owner[joined.indices][joined.assignment], owner)


def test_masks_that_are_empty_damaged_or_fill_whole_columns():
    masks = np.zeros((3, 10, 40), np.uint8)
    masks[0, :, 15:20] = masks[1, :, 20:26] = 1
    encoded = [*coco.encode(np.asfortranarray(masks.transpose(1, 2, 0))), {"size": [10, 40], "counts": [7]}]
    tiles, options = [[0, 0, 20, 10], *[[20, 0, 40, 10]] * 3], {"box_format": "mask", "score_threshold": 1}
    joined = nonmax.join_tiles(encoded, [3, 2, 1, 0], tiles, **options)
    assert joined.assignment.tolist() == [0, 0, 1, -1]
    np.testing.assert_array_equal(coco.decode(joined.boxes[0]), masks.any(0))
    assert nonmax.join_tiles(masks, [3, 2, 1], tiles[:3], **options).assignment.tolist() == [0, 0, 1]


@pytest.mark.parametrize("box_format", ["cxcywh_deg", "xyxyxyxy", "polygon", "mask"])
def test_nothing(box_format):
    assert len(nonmax.join_tiles([], [], [], box_format=box_format)) == 0


def encoded(masks):
    return [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]


@pytest.mark.parametrize("form", [np.array, list, encoded])
@pytest.mark.parametrize("seed", range(2))
def test_masks_of_their_tiles_size_give_what_those_of_the_scenes_do(seed, form):
    pieces, scores, tiles = noisy_pieces(seed)
    masks = as_masks(pieces)
    own = [mask[y1:y2, x1:x2] for mask, (x1, y1, x2, y2) in zip(masks, tiles, strict=True)]
    if form is not np.array:  # with a pass over the whole image
        own[0], tiles[0] = masks[0], [0, 0, SIDE, SIDE]
    options = {"box_format": "mask", "groups": np.zeros(len(own), int)}
    expected, joined = (nonmax.join_tiles(given, scores, tiles, **options) for given in (masks, form(own)))
    np.testing.assert_array_equal(joined.assignment, expected.assignment)
    np.testing.assert_array_equal(coco.decode(list(joined.boxes)).transpose(2, 0, 1), expected.boxes)
    why = (
        nonmax.explain(given, scores, method="stitch", tiles=tiles, **options) for given in (masks, form(own))
    )
    assert next(why).sentences() == next(why).sentences()


def test_masks_of_their_tiles_size_in_a_vast_scene():
    tiles = np.add([[0, 0, 20, 9], [20, 0, 40, 9]], 10**6)
    (mask,) = nonmax.join_tiles(np.ones((2, 9, 20)), [1, 1], tiles, box_format="mask").boxes
    assert mask["size"] == [10**6 + 9, 10**6 + 40]
    assert nonmax.iou([mask], [mask], box_format="mask") == 1
    with pytest.raises(nonmax.InputError, match="in row 0: a mask of its tile's size needs a tile in whole"):
        nonmax.join_tiles(np.ones((2, 9, 20)), [1, 1], tiles + 0.5, box_format="mask")
    with pytest.raises(nonmax.InputError, match="values other than 0 and 1 in row 1"):
        nonmax.join_tiles(np.ones((2, 9, 20)) / [[[1]], [[2]]], [1, 1], tiles, box_format="mask")


@pytest.mark.parametrize(("box_format", "shape"), [("xywh", (4,)), ("cxcywh_deg", (5,)), ("polygon", (5, 2))])
def test_any_finite_numbers_leave_each_row_in_one_object(box_format, shape):
    rng = np.random.default_rng(0)
    for scale in [1e-300, 1e-9, 1, 1e9, 1e100] * 6:
        boxes, scores = rng.integers(0, 6, (40, *shape)) * float(scale), rng.choice([0, 1e-320, 1, 1e308], 40)
        tiles = np.hstack([rng.integers(-1, 1, (40, 2)), rng.integers(5, 7, (40, 2))]) * float(scale)
        kept = nonmax.stitch(boxes, scores, tiles, 0.1, box_format=box_format)
        joined = nonmax.join_tiles(boxes, scores, tiles, 0.1, box_format=box_format)
        assert sorted(joined.assignment[kept]) == list(range(len(joined)))
        assert joined.assignment.min() == 0
