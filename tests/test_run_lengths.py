"""Masks as COCO's run lengths, against pycocotools."""

import numpy as np
import oracle
import pytest
from pycocotools import mask as coco_mask
from true_shapes import blobs, encoded, of_pixels

import nonmax

same, MASK = np.testing.assert_array_equal, {"box_format": "mask"}
GOOD = {"size": [2, 3], "counts": [1, 5]}


def uncompressed(mask):
    edges = np.flatnonzero(np.diff(np.r_[False, mask.T.ravel()]))
    return {"size": list(mask.shape), "counts": np.diff(np.r_[0, edges, mask.size]).tolist()}


def scene(height, width, filled=0.9):
    rng = np.random.default_rng(width)
    masks = blobs(rng, 90, height, width, filled)
    masks[3], masks[4] = True, False
    return masks, rng.random(90)


@pytest.mark.parametrize(
    ("height", "width", "filled"), [(1, 1, 1), (1, 40, 0.9), (33, 1, 0.9), (60, 75, 1), (50, 41, 0.5)]
)
def test_overlaps_and_nms(height, width, filled):
    masks, scores = scene(height, width, filled)
    runs = encoded(masks)
    as_text = [{**each, "counts": each["counts"].decode()} for each in runs]
    mixed = [(runs[row], uncompressed(mask), mask, mask[None])[row % 4] for row, mask in enumerate(masks)]
    mixed[0] = {**runs[0], "counts": bytearray(runs[0]["counts"])}
    for given in runs, as_text, [*map(uncompressed, masks)], mixed, masks[:, None]:
        same(nonmax.iou(given, runs, **MASK), coco_mask.iou(runs, runs, [0] * 90))
        for metric in "iou", "ios":
            wanted = oracle.greedy(of_pixels(masks, metric).__getitem__, scores, 0.25)
            same(nonmax.mask_nms(given, scores, 0.25, metric=metric), wanted)
        same(nonmax.convert(given, "mask", "xywh"), coco_mask.toBbox(runs))


def test_empty_runs_and_a_vast_mask():
    side = 10**6  # its pixels would not fit in memory
    counts = [
        [0, 0, 0, side * side // 2, 0, 0, side * side // 2],
        [0, side * side // 4, 0, 3 * side * side // 4],
    ]
    masks = [{"size": [side, side], "counts": each} for each in counts]
    assert nonmax.iou(masks, masks, **MASK).tolist() == [[1, 0.5], [0.5, 1]]
    assert nonmax.merge(masks, [2, 1], 0.4, **MASK).boxes[0]["counts"] == [0, side * side]


def test_the_union_keeps_the_form():
    masks, scores = scene(60, 75, 0.97)
    dense = nonmax.merge(masks, scores, 0.3, **MASK)
    same(dense.boxes, [masks[rows].any(0) for rows in dense.members])
    assert 5 < len(dense) < 60
    assert nonmax.merge(encoded(masks), scores, 0.3, **MASK).boxes.tolist() == encoded(dense.boxes)
    listed = nonmax.merge([*map(uncompressed, masks)], scores, 0.3, **MASK)
    assert listed.boxes.tolist() == [*map(uncompressed, dense.boxes)]
    assert nonmax.merge([{"size": [2, 3], "counts": "15"}], [1], **MASK).boxes[0]["counts"] == "15"


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"size": [2, 3], "counts": [1, 4]}, "do not add up to their size in row 1: 5 pixels, not 2 x 3"),
        ({"size": [2, 3], "counts": b"16"}, "do not add up"),
        ({"size": [2, 3], "counts": ""}, "do not add up"),
        ({"size": [2, 3], "counts": [7, -1]}, "damaged run lengths in row 1"),
        ({"size": [2, 3], "counts": [2**63 - 1, 2**63 - 1, 8]}, "damaged"),
        ({"size": [2, 3], "counts": "1 5"}, "damaged"),
        ({"size": [2, 3], "counts": "15o"}, "damaged"),
        ({"size": [2, 3], "counts": [1.5, 4.5]}, "not run lengths in row 1"),
        ({"size": [-2, -3], "counts": [6]}, "not run lengths"),
        ({"size": [2**32, 2**32], "counts": [0]}, "not run lengths"),
        ({"counts": [6]}, "not run lengths"),
        (None, "NoneType in row 1, where run lengths"),
        ([[0, 0, 2, 0, 2, 1]], "not .* 0s and 1s in row 1: encode COCO's polygons"),
        ({"segmentation": GOOD}, "a whole annotation in row 1"),
        (np.ones((2, 3, 1)), r"an array of shape \(2, 3, 1\) in row 1"),
        (np.full((2, 3), 0.5), "other than 0 and 1 in row 1"),
        ({"size": [3, 2], "counts": [1, 5]}, "3 x 2 in row 1, beside one of 2 x 3.* groups="),
    ],
)
def test_a_bad_mask_names_its_row(bad, message):
    with pytest.raises(nonmax.InputError, match=f"masks has .*{message}"):
        nonmax.mask_nms([GOOD, bad], [0.9, 0.1])
    assert nonmax.mask_nms([GOOD, bad], [0.9, 0.1], score_threshold=0.5).tolist() == [0]


def test_sizes_may_differ_between_images_only():
    for masks in [GOOD, {"size": [3, 2], "counts": [1, 5]}] * 2, [np.ones((2, 3)), np.ones((3, 2))] * 2:
        assert nonmax.mask_nms(masks, [4, 3, 2, 1], groups=[*"abab"]).tolist() == [0, 1]
        assert nonmax.iou(masks, masks, paired=True, **MASK).tolist() == [1] * 4
        with pytest.raises(nonmax.InputError, match="in row 3"):
            nonmax.mask_nms(masks, [4, 3, 2, 1], groups=[*"abaa"], classes=[0, 1, 2, 3])
        with pytest.raises(nonmax.InputError, match=r"b has a mask of 3 x 2 in row 0, .* one size$"):
            nonmax.iou(masks[:1], masks[1:2], **MASK)
