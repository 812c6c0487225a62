import numpy as np
import pytest
import scenes

import nonmax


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
    kept = nonmax.stitch(boxes, rng.random(len(boxes)), tiles, threshold)
    assert sorted(owner[kept]) == list(range(len(objects)))
    np.testing.assert_array_equal(boxes[kept], objects[owner[kept]])


def test_an_object_larger_than_a_tile_is_one_and_what_lies_on_it_stays():
    objects = np.array([[30, 30, 470, 290], [150, 150, 175, 175]], float)
    boxes, tiles, owner = scenes.cut_into_tiles(objects, (500, 500), tile=200, overlap=40)
    kept = nonmax.stitch(boxes, np.ones(len(boxes)), tiles)
    assert sorted(owner[kept]) == [0, 1]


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
        ([], "must have 1 rows"),
    ],
)
def test_errors(tiles, message):
    with pytest.raises(ValueError, match=message):
        nonmax.stitch([[5, 5, 20, 20]], [1], tiles)
