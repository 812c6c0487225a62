from itertools import product

import numpy as np
import oracle
import pytest
import scenes
import torch
from torchvision import ops

import nonmax

close = np.testing.assert_allclose


@pytest.mark.parametrize("metric", ["iou", "ios", "giou", "diou", "ciou"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(0, 3), (3, 0), (7, 15), (5, 16), (9, 37), (700, 500), (9, 1), (3, 1060)]
)
def test_iou_is_float64_rounded_once(metric, rows, columns):
    for scene, dtype in product((scenes.clusters, scenes.grid), (np.float32, np.float64)):
        boxes, _ = scene(np.random.default_rng(rows), rows + columns, dtype)
        a, b = boxes[:rows], boxes[rows:]
        got, wanted = nonmax.iou(a, b, metric=metric), oracle.overlaps(a, b, metric).astype(dtype)
        assert got.dtype == dtype
        close(got, wanted, rtol=0, atol=np.finfo(dtype).eps * 4 if metric == "ciou" else 0)
        pairs = min(rows, columns)
        close(nonmax.iou(a[:pairs], b[:pairs], metric=metric, paired=True), got.diagonal(), rtol=0)


@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, -1e9), (1e-140, 0), (1e140, 0)])
@pytest.mark.parametrize("outlier", [0, 1e6, 1e308])
def test_iou_misses_no_sliver_among_boxes_that_lie_apart(metric, unit, offset, outlier):
    steps = np.arange(-40, 640)[:, None] * 10.0
    a = (steps + np.array([9.9999, 9.9999, 20.0001, 20.0001])) * unit + offset  # some beyond either end of b
    b = (steps[40:-40] + np.array([0, 0, 10, 10])) * unit + offset
    if outlier:
        b[:2] = [[-outlier] * 4, [outlier] * 4]
    with np.errstate(all="ignore"):
        wanted = oracle.overlaps(a, b, metric)
    assert np.count_nonzero(wanted) > 2 * len(b)
    np.testing.assert_array_equal(nonmax.iou(a, b, metric=metric), wanted)


@pytest.mark.parametrize(
    ("metric", "peer"),
    [
        ("iou", ops.box_iou),
        ("giou", ops.generalized_box_iou),
        ("diou", ops.distance_box_iou),
        ("ciou", ops.complete_box_iou),
    ],
)
def test_iou_agrees_with_torchvision(metric, peer):
    boxes = torch.tensor(next(scenes.real_images())[0][:300]).double()
    close(nonmax.iou(boxes, boxes, metric=metric), peer(boxes, boxes), atol=1e-6)


def test_iou_errors():
    good = np.float32([[0, 0, 1, 1]] * 3)
    with pytest.raises(ValueError, match="b has x2 < x1 in row 1"):
        nonmax.iou(good, [[0, 0, 1, 1], [5, 0, 1, 1]])
    with pytest.raises(ValueError, match="not 3 and 2"):
        nonmax.iou(good, good[:2], paired=True)
    with pytest.raises(ValueError, match="over the limit"):
        nonmax.iou(np.zeros((70_000, 4)), np.zeros((70_000, 4)))


ONE_BOX = {
    "xyxy": [10, 20, 40, 60],
    "yxyx": [20, 10, 60, 40],
    "xywh": [10, 20, 30, 40],
    "cxcywh": [25, 40, 30, 40],
    "cxcywh_deg": [25, 40, 30, 40, 0],
    "cxcywh_rad": [25, 40, 30, 40, 0],
    "cxcywh_deg_ccw": [25, 40, 30, 40, 0],
    "xyxyxyxy": [10, 20, 40, 20, 40, 60, 10, 60],
}


@pytest.mark.parametrize(("source", "target"), list(product(ONE_BOX, ONE_BOX)))
def test_convert(source, target):
    given = np.tile(np.float32(ONE_BOX[source]), (2, 3, 1))
    got = nonmax.convert(given, source, target)
    assert (got.dtype, got.tolist()) == (np.float32, [[ONE_BOX[target]] * 3] * 2)
    assert not np.shares_memory(got, given)
    assert nonmax.convert([], source, target).shape == (0, len(ONE_BOX[target]))


def test_convert_errors():
    with pytest.raises(ValueError, match="3-D"):
        nonmax.convert([[0, 0, 1, 1]], "xyxy", "xyzxyz")
    with pytest.raises(ValueError, match=r"\(N, 4\)"):
        nonmax.convert([[0, 0, 1]], "xyxy", "xywh")
