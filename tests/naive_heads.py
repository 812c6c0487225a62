"""`postprocess` in its most naive form, on boxes and scores that are already decoded, and tensors to try."""

from functools import cache
from pathlib import Path

import numpy as np
import oracle

DATA = Path(__file__).parent / "data"


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.float64(logits)))


def softmax(logits):
    powers = np.exp(np.float64(logits) - np.max(logits, -1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def corners(boxes):
    centres, sizes = boxes[..., :2], np.maximum(boxes[..., 2:4], 0)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def detect(
    boxes,
    scores,
    score_threshold=0.25,
    iou_threshold=0.45,
    multi_label=False,
    class_agnostic=False,
    max_detections=None,
    only_classes=None,
    class_sets=(),
):
    """The boxes, scores, classes and anchors that are kept from (N, 4) corners and (N, C) scores."""
    labels = np.arange(scores.shape[1])
    passing = scores >= np.asarray(-np.inf if score_threshold is None else score_threshold, scores.dtype)
    if not multi_label:
        passing &= labels == scores.argmax(1)[:, None]
    if only_classes is not None:
        passing &= np.isin(labels, list(only_classes))
    for members in [labels] if class_agnostic else class_sets:
        labels[list(members)] = min(members)
    anchors, classes = np.nonzero(passing)
    scores = scores[anchors, classes]
    kept = oracle.nms(boxes[anchors], scores, iou_threshold, classes=labels[classes])[:max_detections]
    return boxes[anchors[kept]], scores[kept], classes[kept], anchors[kept]


def assert_same(found, wanted, tolerance=0.0):
    boxes, scores, classes, anchors = wanted
    np.testing.assert_array_equal(found.indices, anchors)
    np.testing.assert_array_equal(found.classes, classes)
    np.testing.assert_allclose(found.scores, scores, rtol=tolerance)
    np.testing.assert_allclose(found.boxes, boxes, rtol=tolerance, atol=100 * tolerance)


@cache
def yolox():
    """Three real outputs of YOLOX-nano at 416 x 416, with the photos' ids and sizes."""
    return dict(np.load(DATA / "head_yolox.npz"))


def as_yolov5(side=416):
    """The real outputs with their boxes decoded: (3, 3549, 85)."""
    output = yolox()["output"].copy()
    cells = np.float32([(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)])
    output[..., :2] = (output[..., :2] + cells[:, :2]) * cells[:, 2:]
    output[..., 2:4] = np.exp(output[..., 2:4]) * cells[:, 2:]
    return output


def as_yolov8():
    """Likewise, with objectness multiplied in and channels first: (3, 84, 3549)."""
    rows = as_yolov5()
    return np.concatenate([rows[..., :4], rows[..., 4:5] * rows[..., 5:]], 2).swapaxes(1, 2).copy()


@cache
def real(name):
    """One photo's tensors from "yunet", "ultraface" or "detr", its model's options, and its own result."""
    data = dict(np.load(DATA / f"head_{name}.npz"))
    names = [f"output{k}" for k in range(12)] + ["logits", "pred_boxes"]
    options = {
        key: data[key].tolist() for key in ("score_threshold", "iou_threshold", "input_size") if key in data
    }
    options["image_sizes"] = data["image_size"]
    return [data[key] for key in names if key in data], options, data


def as_end2end(image=2, rows=300):
    """The best rows of a real output, as a model without NMS gives them: (1, rows, 6)."""
    planes = as_yolov8()[image]
    scores = planes[4:].max(0)
    best = np.argsort(-scores, kind="stable")[:rows]
    return np.float32(np.column_stack([corners(planes.T), scores, planes[4:].argmax(0)]))[None, best]


def as_split_maps():
    """The real outputs as YOLOv8's bins and logits, for each level: (3, 64, H, W) and (3, 80, H, W)."""
    maps, planes, start = [], as_yolov8(), 0
    for stride in 8, 16, 32:
        side = 416 // stride
        level, start = planes[..., start : start + side**2], start + side**2
        cells = np.indices((side, side)).reshape(2, -1)[::-1] + 0.5
        centres, halves = level[:, :2] / stride - cells, level[:, 2:4] / stride / 2
        distances = np.hstack([halves - centres, halves + centres])[:, :, None]
        bins = (6 - (np.arange(16)[:, None] - distances) ** 2).clip(-3, None)
        odds = np.float64(level[:, 4:]).clip(1e-9, 1 - 1e-9)
        maps += [np.float32(part).reshape(3, -1, side, side) for part in (bins, np.log(odds / (1 - odds)))]
    return maps


def channels_last(maps):
    return [np.moveaxis(one, 1, -1).copy() for one in maps]
