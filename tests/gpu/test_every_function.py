"""Every public function answers on the device of its input, with what it gives for NumPy."""

from dataclasses import is_dataclass

import numpy as np
import pytest
import scenes
import torch
from raw_heads import raw_heads

import nonmax
from nonmax.compat import torchvision as drop_in

DEVICE = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
rng = np.random.default_rng(0)
BOXES, SCORES = scenes.clusters(rng, 40)
LABELS, HEAD = rng.integers(0, 2, 40), raw_heads("yolov8", 2, 60, 3)
TILES = np.float32([[-99, -99, 300, 300]] * 40)
CALLS = {
    "convert": lambda on: nonmax.convert(on(BOXES), "xyxy", "cxcywh_deg"),
    "explain": lambda on: nonmax.explain(on(BOXES), on(SCORES), classes=on(LABELS)),
    "fuse": lambda on: nonmax.fuse(on(BOXES), on(SCORES), models=on(LABELS), classes=on(LABELS[::-1].copy())),
    "iou": lambda on: nonmax.iou(on(BOXES), on(BOXES[:7])),
    "join_tiles": lambda on: nonmax.join_tiles(on(BOXES), on(SCORES), on(TILES)),
    "keypoint_nms": lambda on: nonmax.keypoint_nms(on(BOXES.reshape(-1, 2, 2)), on(SCORES), sigmas=0.1),
    "mask_nms": lambda on: nonmax.mask_nms(on(BOXES[:, :, None] > BOXES[:, None]), on(SCORES)),
    "merge": lambda on: nonmax.merge(on(BOXES), on(SCORES), classes=on(LABELS), groups=on(LABELS)),
    "nms": lambda on: nonmax.nms(on(np.c_[BOXES, SCORES]), on(SCORES), box_format="cxcywh_rad"),
    "overlap_nms": lambda on: nonmax.overlap_nms(on(nonmax.iou(BOXES, BOXES)), on(SCORES)),
    "padded_nms": lambda on: nonmax.padded_nms(
        on(BOXES[None]), on(SCORES[None]), max_detections=9, metric="ciou"
    ),
    "point_nms": lambda on: nonmax.point_nms(on(BOXES[:, :2].copy()), on(SCORES), 5),
    "postprocess": lambda on: nonmax.postprocess(
        on(HEAD), "yolov8_obb", input_size=64, image_sizes=on(np.array([9, 7]))
    ),
    "soft_nms": lambda on: nonmax.soft_nms(on(BOXES), on(SCORES), classes=on(LABELS)),
    "stitch": lambda on: nonmax.stitch(on(BOXES), on(SCORES), on(TILES)),
}


def check(got, expected):
    if is_dataclass(expected):
        got, expected = list(vars(got).values()), list(vars(expected).values())
    if isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            check(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind in "biuf":
        assert got.device.type == DEVICE
        np.testing.assert_allclose(got.numpy(force=True), expected, rtol=1e-6)  # MPS has no float64
    else:
        np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("name", [name for name in nonmax.__all__ if name.islower() and name != "tile_grid"])
def test_tensors_are_answered_on_their_device(name):
    check(CALLS[name](lambda array: torch.tensor(array, device=DEVICE)), CALLS[name](lambda array: array))


def test_a_compiled_model_may_call_any_function():
    on = torch.compiler.disable(lambda array: torch.tensor(array, device=DEVICE))
    for call in CALLS.values():
        check(torch.compile(call, backend="eager")(on), call(lambda array: array))


def test_the_drop_in_answers_on_the_device():
    boxes, scores, labels = (torch.tensor(array, device=DEVICE) for array in (BOXES, SCORES, LABELS))
    check(drop_in.nms(boxes, scores, 0.5), nonmax.nms(BOXES, SCORES))
    check(drop_in.batched_nms(boxes, scores, labels, 0.5), nonmax.nms(BOXES, SCORES, classes=LABELS))
    check(drop_in.box_iou(boxes, boxes), nonmax.iou(BOXES, BOXES))
