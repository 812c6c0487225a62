"""`padded_nms` on the CPU engine."""

import numpy as np
import oracle
import pytest
import scenes
import torch

from nonmax import nms, padded_nms
from nonmax.heads import padded_postprocess


def batch(seed, images=4, count=200, scene=scenes.clusters):
    rng = np.random.default_rng(seed)
    boxes, scores = map(np.stack, zip(*(scene(rng, count) for _ in range(images)), strict=True))
    return boxes, scores, rng.integers(0, 3, scores.shape)


def unpadded(indices, counts):
    assert indices.dtype == counts.dtype == np.int64
    assert all((row[count:] == -1).all() for row, count in zip(indices, counts, strict=True))
    return [row[:count].tolist() for row, count in zip(indices, counts, strict=True)]


@pytest.mark.parametrize("scene", [scenes.clusters, scenes.grid])
@pytest.mark.parametrize("limit", [0, 1, 30, 500])
@pytest.mark.parametrize("metric", ["iou", "ciou"])
def test_each_image_gets_the_oracles_answer(scene, limit, metric):
    boxes, scores, classes = batch(0, scene=scene)
    options = {"max_detections": limit, "score_threshold": 0.25, "metric": metric}
    indices, counts = padded_nms(boxes, scores, 0.4, classes=classes, **options)
    assert indices.shape == (4, limit)
    expected = [
        oracle.nms(boxes[k], scores[k], 0.4, classes=classes[k], **options).tolist() for k in range(4)
    ]
    assert unpadded(indices, counts) == expected


@pytest.mark.parametrize(
    ("column", "value"), [(4, np.nan), (0, np.nan), (2, np.inf), (3, -1e6), (5, 0.5), (5, np.nan)]
)
def test_a_bad_row_is_left_out_and_affects_no_other(column, value):
    table = np.dstack(batch(1))
    best = table[0, :, 4].argmax()
    rest = np.delete(np.arange(200), best)
    expected = rest[oracle.nms(table[0, rest, :4], table[0, rest, 4], classes=table[0, rest, 5])]
    table[0, best, column] = value
    result = padded_nms(table[..., :4], table[..., 4], classes=table[..., 5], max_detections=200)
    assert unpadded(*result)[0] == expected.tolist()


def test_rotated_boxes_and_string_classes():
    boxes = [[[0, 0, 10, 2, 45], [0, 0, 10, 2, 46], [0, 0, 10, 2, -45], [0, 0, 10, 2, 45], [0, 0, -1, 2, 0]]]
    options = {"classes": [list("aaaba")], "box_format": "cxcywh_deg", "max_detections": 5}
    assert unpadded(*padded_nms(boxes, [[5, 4, 3, 2, 9]], **options)) == [[0, 2, 3]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_tensors_in_give_tensors_out(dtype):
    boxes, scores = (torch.tensor(array, dtype=dtype, requires_grad=True) for array in batch(2)[:2])
    floor = scores[0, 0].item() + 1e-9  # rounds back to that score
    indices, counts = padded_nms(boxes, scores, max_detections=200, score_threshold=floor)
    expected = [nms(*image, score_threshold=floor).tolist() for image in zip(boxes, scores, strict=True)]
    assert unpadded(indices.numpy(), counts.numpy()) == expected


@pytest.mark.parametrize(("images", "count"), [(0, 5), (2, 0)])
def test_empty_batches(images, count):
    indices, counts = padded_nms(np.zeros((images, count, 4)), np.zeros((images, count)), max_detections=3)
    assert indices.shape == (images, 3) and unpadded(indices, counts) == [[]] * images


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": np.zeros((5, 4))}, r"\(B, N, 4\).*boxes\[None\]"),
        ({"scores": np.zeros((2, 5, 1))}, r"scores must have shape \(2, 5\)"),
        ({"classes": np.zeros(5)}, r"classes must have shape \(2, 5\)"),
        ({"max_detections": None}, "cannot be None"),
        ({"max_detections": -1}, "max_detections"),
        ({"iou_threshold": 45}, "pass 0.45"),
        ({"metric": "area"}, "metric must be"),
    ],
)
def test_shapes_and_options_are_still_checked(change, message):
    with pytest.raises(ValueError, match=message):
        padded_nms(
            **{"boxes": np.zeros((2, 5, 4)), "scores": np.zeros((2, 5)), "max_detections": 3, **change}
        )


@pytest.mark.parametrize(("images", "width"), [(1, 10**10), (1000, 10**6)])
def test_a_result_too_large_to_pad_is_refused(images, width):
    with pytest.raises(ValueError, match="the limit of a padded result"):
        padded_nms(np.ones((images, 1, 4)), np.ones((images, 1)), max_detections=width)
    with pytest.raises(ValueError, match="the limit of a padded result"):
        padded_postprocess(np.ones((images, 5, 9)), "yolov8", max_detections=width)
