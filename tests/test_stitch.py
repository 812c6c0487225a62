import re
from pathlib import Path

import naive_tiles
import numpy as np
import pytest
import scenes
import supervision as sv
import tiled
from sahi.models.base import DetectionModel
from sahi.prediction import ObjectPrediction
from sahi.slicing import get_slice_bboxes

import nonmax


def check_against_the_oracle(boxes, scores, tiles, threshold=0.5, **options):
    expected = naive_tiles.objects(boxes, scores, tiles, threshold, **options)
    joined = nonmax.join_tiles(boxes, scores, tiles, threshold, **options)
    assert joined.indices.tolist() == [one.best for one in expected]
    assert [rows.tolist() for rows in joined.members] == [one.members for one in expected]
    assert joined.scores.tolist() == [one.score for one in expected]
    unions = [[*boxes[one.parts, :2].min(0), *boxes[one.parts, 2:].max(0)] for one in expected]
    np.testing.assert_array_equal(joined.boxes, unions)
    picks = sorted((one.pick for one in expected), key=lambda row: (-scores[row], row))
    assert nonmax.stitch(boxes, scores, tiles, threshold, **options).tolist() == picks


@pytest.mark.parametrize(("side", "whole_image"), [(192, False), (192, True), (320, False), (320, True)])
def test_a_real_detectors_tiles_follow_the_rule(side, whole_image):
    boxes, scores, tiles, classes, images = tiled.real(side, whole_image, step=20)
    check_against_the_oracle(boxes, scores, tiles, classes=classes, groups=images, score_threshold=0.015)


@pytest.mark.parametrize("seed", range(12))
def test_seeded_scenes_follow_the_rule(seed):
    rng = np.random.default_rng(seed)
    objects = scenes.clusters(rng, 60, float)[0].clip(0, 110).round(seed % 2)
    boxes, _, tiles, _ = tiled.detect(rng, objects, 110, 40, [0, 0.25][seed % 4 // 2], 0.04 * (seed % 2))
    scores, order = 2.0 ** rng.integers(-5, 1, len(boxes)), rng.permutation(len(boxes))
    threshold, metric = [(0.5, "iou"), (0.2, "diou"), (0.8, "ios")][seed % 3]
    classes = rng.integers(0, 1 + seed % 2, len(boxes))
    check_against_the_oracle(boxes[order], scores, tiles[order], threshold, metric=metric, classes=classes)


def test_one_object_in_many_tiles():
    check_against_the_oracle(*tiled.pile(np.random.default_rng(0), 150, jitter=0.1))
    boxes, scores, tiles = tiled.pile(np.random.default_rng(0), 100_000)  # every pair would not fit in memory
    assert nonmax.stitch(boxes, scores, tiles).tolist() == [scores.argmax()]


@pytest.mark.parametrize("overlap", [0, 0.2])
def test_small_dense_objects_are_not_swallowed(overlap):
    rng = np.random.default_rng(0)
    cars, size = tiled.car_park(rng, 40, 100)
    boxes, scores, tiles, owner = tiled.detect(rng, cars, size, 320, overlap)
    joined = nonmax.join_tiles(boxes, scores, tiles)
    mixed = [rows for rows in joined.members if len(set(owner[rows])) > 1]
    if overlap:
        assert not mixed
        np.testing.assert_array_equal(joined.boxes[joined.assignment], cars[owner])
    else:  # a seam that falls in the gap between two cars looks just like a cut
        assert all(np.abs(boxes[rows] - tiles[rows]).min(1).max() < 3 for rows in mixed)
        assert len(cars) * 0.99 < len(joined) <= len(cars)


@pytest.mark.parametrize("overlap", [0, 0.2])
def test_an_object_larger_than_a_tile_is_put_together(overlap):
    objects = np.array([[30, 30, 470, 290], [150, 150, 175, 175]], float)
    boxes, scores, tiles, owner = tiled.detect(np.random.default_rng(0), objects, 500, 100, overlap)
    boxes, scores, tiles = (
        np.vstack([boxes, [490, 490, 495, 495]]),
        [*scores, 0],
        [*tiles, [400, 400, 500, 500]],
    )
    joined = nonmax.join_tiles(boxes, scores, tiles, max_detections=2)
    assert sorted(joined.boxes.tolist()) == objects.tolist()
    assert joined.scores[0] == max(scores)
    assert joined.assignment.tolist() in ([*owner, -1], [*(1 - owner), -1])


def test_a_view_of_the_whole_image_takes_any_number_of_pieces():
    tiles = nonmax.tile_grid(2000, 100, 0).reshape(20, 20, 4)[1:-1:2, 1:-1:2].reshape(-1, 4)  # none touch
    boxes, tiles = [*tiles, [100, 100, 1800, 1800]], [*tiles, [0, 0, 2000, 2000]]
    assert nonmax.stitch(boxes, [0.9] * 81 + [0.5], tiles).tolist() == [81]


def test_tiles_that_meet_at_a_corner_join_nothing():
    boxes, tiles = [[80, 80, 100, 100], [100, 100, 120, 120]], [[0, 0, 100, 100], [100, 100, 200, 200]]
    assert len(nonmax.join_tiles(boxes, [1, 1], tiles)) == 2


@pytest.mark.parametrize("start", [100, 40])
def test_the_narrow_tip_of_a_round_object_is_joined_but_no_small_neighbour(start):
    tiles = [[0, 0, 100, 100], [start, 0, 200, 100]]
    tip, rest = [98, 42, 100, 58], [max(start, 98), 30, 138, 70]
    assert nonmax.join_tiles([tip, rest], [0.9, 0.8], tiles).boxes.tolist() == [[98, 30, 138, 70]]
    assert len(nonmax.join_tiles([[95, 48, 100, 53], rest], [0.9, 0.8], tiles)) == 2


def test_boxes_that_name_their_last_pixel_are_joined_in_their_own_scene_only():
    halves, tiles = [[96, 20, 99, 26], [100, 20, 103, 26]], [[0, 0, 100, 100], [100, 0, 200, 100]]
    boxes = [*halves, *halves, [90, 70, 100, 80]]  # the second scene's boxes can reach the border
    joined = nonmax.join_tiles(boxes, [5, 4, 3, 2, 1], [*tiles, *tiles, tiles[0]], groups=[0, 0, 1, 1, 1])
    assert [rows.tolist() for rows in joined.members] == [[0, 1], [2], [3], [4]]
    assert joined.boxes[0].tolist() == [96, 20, 103, 26]


def test_a_faint_box_never_replaces_a_confident_one():
    piece, whole, tiles = [70, 20, 100, 40], [70, 20, 130, 40], [[0, 0, 100, 100], [60, 0, 160, 100]]
    assert nonmax.stitch([piece, whole], [0.85, 0.018], tiles).tolist() == [0]
    assert nonmax.join_tiles([piece, whole], [0.85, 0.018], tiles).boxes.tolist() == [piece]
    assert nonmax.stitch([piece, whole], [-1, -2], tiles).tolist() == [1]
    assert nonmax.stitch([piece, whole], [-1, -9], tiles).tolist() == [0]


def test_the_edge_of_each_scene_is_no_cut():
    boxes = [[0, 0, 30, 30], [70, 20, 100, 40], [150, 70, 160, 100], [70, 20, 100, 40]]
    tiles = [[0, 0, 100, 100], [0, 0, 100, 100], [60, 0, 160, 100], [0, 0, 100, 100]]
    joined = nonmax.join_tiles(boxes, [0.8] * 4, tiles, groups=["wide", "wide", "wide", "narrow"])
    assert joined.scores[joined.assignment].tolist() == [0.8, 0.8 * 0.4, 0.8, 0.8]


def test_world_coordinates_and_other_formats_give_the_same_objects():
    boxes, scores, tiles, classes, _ = tiled.real(192, True, step=100)
    expected = nonmax.join_tiles(boxes, scores, tiles, classes=classes)
    moved = (nonmax.convert(array.astype(float) / 8 + 5e6, "xyxy", "cxcywh") for array in (boxes, tiles))
    joined = nonmax.join_tiles(next(moved), scores, next(moved), classes=classes, box_format="cxcywh")
    assert joined.assignment.tolist() == expected.assignment.tolist()
    np.testing.assert_allclose(
        (nonmax.convert(joined.boxes, "cxcywh", "xyxy") - 5e6) * 8, expected.boxes, atol=1e-6
    )


def test_tile_grid_is_sahis():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size, tile, overlap = (
            rng.integers(1, 300, 2).tolist(),
            rng.integers(9, 120, 2).tolist(),
            rng.integers(6) / 8,
        )
        expected = get_slice_bboxes(*size, *tile, False, overlap, overlap)
        assert nonmax.tile_grid(size, tile, overlap).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((480, 640, 3), 100), r"image_size must be \(height, width\).*not \[480"),
        ((np.zeros((480, 640)), 100), "not an array of shape"),
        ((640, 0), "tile_size must be"),
        ((640, 99.5), "in whole pixels"),
        ((np.inf, 100), "image_size must be"),
        ((640, 320, 64), "for 64 pixels, pass 64 / 320"),
        ((640, 320, 1), "overlap must be"),
        ((10**9, 2), "the limit is 16,777,216"),
    ],
)
def test_tile_grid_errors(arguments, message):
    with pytest.raises(nonmax.InputError, match=message):
        nonmax.tile_grid(*arguments)


def separate_objects(rng, side=30, cell=44):
    """One object in each cell of a grid: some tiny, some all but touching their neighbours."""
    size = rng.uniform(0.5, 40, (side * side, 2))
    low = np.stack(np.divmod(np.arange(side * side), side), 1) * cell + rng.random(size.shape) * (cell - size)
    return np.hstack([low, low + size]), (side * cell,) * 2


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.9])
@pytest.mark.parametrize("seed", range(4))
def test_each_separate_object_comes_once_and_whole(seed, threshold):
    rng = np.random.default_rng(seed)
    objects, size = separate_objects(rng)
    boxes, tiles, owner = scenes.cut_into_tiles(objects, size, tile=[400, 130][seed % 2], overlap=40)
    scores = rng.uniform(0.3, 1, len(boxes))
    kept, joined = (method(boxes, scores, tiles, threshold) for method in (nonmax.stitch, nonmax.join_tiles))
    np.testing.assert_array_equal(joined.boxes[joined.assignment], objects[owner])
    assert len(joined) == len(objects)
    assert sorted(owner[kept]) == list(range(len(objects)))
    np.testing.assert_array_equal(boxes[kept], objects[owner[kept]])


def test_a_large_piece_may_stop_a_little_short_of_the_border():
    piece, whole, tiles = [20, 20, 95, 60], [20, 20, 240, 60], [[0, 0, 100, 100], [0, 0, 300, 100]]
    assert nonmax.stitch([piece, whole], [0.9, 0.7], tiles).tolist() == [1]
    assert nonmax.stitch([[20, 20, 80, 60], whole], [0.9, 0.7], tiles).tolist() == [0, 1]


def test_a_pass_over_the_whole_image_wins_over_pieces():
    boxes, tiles = (
        [[50, 10, 100, 60], [80, 10, 150, 60], [50, 10, 150, 60]],
        [[0, 0, 100, 100], [80, 0, 180, 100], [0, 0, 180, 100]],
    )
    assert nonmax.stitch(boxes, [0.9, 0.8, 0.3], tiles).tolist() == [2]


def test_one_tile_is_nms():
    rng = np.random.default_rng(0)
    boxes, scores = scenes.clusters(rng, 400)
    options = {"classes": rng.integers(0, 2, 400), "groups": rng.integers(0, 3, 400), "max_detections": 40}
    tiles = np.tile([0, 0, 250, 250], (400, 1))
    assert (
        nonmax.stitch(boxes, scores, tiles, **options).tolist()
        == nonmax.nms(boxes, scores, **options).tolist()
    )
    assert nonmax.stitch([], [], []).tolist() == []
    assert nonmax.join_tiles([], [], []).boxes.shape == (0, 4)


def test_classes_and_groups_are_never_joined():
    boxes, tiles = [[90, 20, 10, 20], [90, 20, 40, 20]], [[0, 0, 100, 100], [60, 0, 100, 100]]
    assert nonmax.stitch(boxes, [2, 1], tiles, box_format="xywh").tolist() == [1]
    for labels in ({"classes": ["a", "b"]}, {"groups": [1, 2]}):
        assert nonmax.stitch(boxes, [2, 1], tiles, box_format="xywh", **labels).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("tiles", "message"),
    [
        ([[400, 0, 500, 100]], "row 0: add each tile's origin"),
        ([[9, 0, 0, 9]], "tiles has x2 < x1"),
        ([[9, 0, 9, 9]], "a tile of no area in row 0"),
        ([], r"must have shape \(1, 4\), each box's own tile, not \(0,\)$"),
        ([3], r"pass grid\[numbers\]"),
    ],
)
@pytest.mark.parametrize("method", [nonmax.stitch, nonmax.join_tiles])
def test_errors(method, tiles, message):
    with pytest.raises(ValueError, match=message):
        method([[5, 5, 20, 20]], [1], tiles)


@pytest.mark.parametrize("box_format", ["xywh", "cxcywh"])
def test_a_grid_of_corners_is_not_read_as_sizes(box_format):
    grid = nonmax.tile_grid((100, 300), 100, 0)
    pieces = nonmax.convert([[80, 9, 100, 30], [100, 9, 200, 30], [200, 9, 220, 30]], "xyxy", box_format)
    with pytest.raises(nonmax.InputError, match=f"tiles holds corners.*'xyxy', '{box_format}'"):
        nonmax.join_tiles(pieces, [1, 1, 1], grid, box_format=box_format)
    tiles = nonmax.convert(grid, "xyxy", box_format)
    assert len(nonmax.join_tiles(pieces, [1, 1, 1], tiles, box_format=box_format)) == 1


@pytest.fixture(scope="module")
def guide():
    """What the examples of the guide define."""
    page, names = (Path(__file__).parents[1] / "docs" / "tiles.md").read_text(encoding="utf-8"), {}
    for block in re.findall(r"^```python\n(?!>>>)(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(block, names)
    return names


def test_the_guides_recipe_for_sahi(guide):
    class Model(DetectionModel):
        def perform_inference(self, image):
            self._original_predictions = guide["model"](image).tolist()

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list, full_shape_list
        ):
            place = {"shift_amount": shift_amount_list, "full_shape": full_shape_list}
            found = [
                ObjectPrediction(row[:4], 0, "patch", score=row[4], **place)
                for row in self._original_predictions
            ]
            self._object_prediction_list_per_image = [found]

    found = guide["predict_with_sahi"](guide["image"], Model(load_at_init=False, device="cpu"))
    np.testing.assert_array_equal(found.boxes, guide["found"].boxes)


def test_the_guides_recipe_for_supervision(guide):
    def callback(pixels):
        rows = guide["model"](pixels)
        return sv.Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int))

    found = guide["predict_with_supervision"](guide["image"], callback)
    np.testing.assert_array_equal(found.xyxy, guide["found"].boxes)
    assert len(guide["predict_with_supervision"](guide["image"] * 0, callback)) == 0
