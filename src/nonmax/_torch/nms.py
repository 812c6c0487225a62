"""Which engine takes a call on tensors: the Triton kernels where they apply and win, else the CPU."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from nonmax._core.arrays import like
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.padded_nms import check_batch, padded_nms_on_cpu, read_width
from nonmax._core.validation import read_limit, read_score_threshold, read_threshold
from nonmax._torch import devices
from nonmax._torch.registration import operator, some_indices

MAX_ROWS = 1 << 24  # the kernels rank wide scores by a place that must fit float32
DTYPES = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}


def _kernels(boxes: Tensor, scores: Any, classes: Any, box_format: Any, metric: Any) -> ModuleType | None:
    """The kernels, if they take these kinds of argument."""
    device = boxes.device
    gpu = devices.kernels_for(device)
    if gpu is None or not (isinstance(box_format, str) and box_format in UPRIGHT and metric in gpu.METRICS):
        return None
    for tensor in (boxes, scores) if classes is None else (boxes, scores, classes):
        if not (isinstance(tensor, Tensor) and tensor.dtype in DTYPES and tensor.device == device):
            return None
    return gpu


def _most_boxes(boxes: Tensor, classes: Tensor | None, box_format: str) -> int:
    """Above this the CPU's tree wins, copies included: the kernels test each box against all kept ones."""
    if not (boxes.is_floating_point() and boxes.element_size() <= 4 and box_format in ("xyxy", "yxyx")):
        return 50_000  # the corners are float64
    return 200_000 if classes is None else 100_000


@operator("nms", some_indices, waits=True)
def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    classes: Tensor | None,
    groups: Tensor | None,
    score_threshold: float | None,
    max_detections: int | None,
    box_format: str,
    metric: str,
) -> Tensor:
    """Whatever the kernels do not take or find fault with goes to the CPU engine, which words every error."""
    threshold, limit = read_threshold(iou_threshold), read_limit(max_detections)
    if groups is None and limit and (gpu := _kernels(boxes, scores, classes, box_format, metric)):
        shape = scores.shape
        aligned = (
            len(shape) == 1 and boxes.shape == (shape[0], 4) and (classes is None or classes.shape == shape)
        )
        if aligned and 0 < shape[0] <= _most_boxes(boxes, classes, box_format):
            options = gpu.Request(
                threshold, read_score_threshold(score_threshold, scores), limit, box_format, metric
            )
            if (kept := gpu.nms(boxes, scores, classes, options)) is not None:
                return kept
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    return like(boxes, hard_nms(found, threshold))


def _padded_shapes(
    boxes: Tensor, scores: Tensor, threshold: float, width: int, *_: Any
) -> tuple[Tensor, Tensor]:
    indices = boxes.new_empty((boxes.shape[0], read_width(width)), dtype=torch.int64)
    return indices, indices.new_empty(boxes.shape[0])


@operator("padded_nms", _padded_shapes)
def padded_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_detections: int,
    classes: Tensor | None,
    score_threshold: float | None,
    box_format: str,
    metric: str,
) -> tuple[Tensor, Tensor]:
    if gpu := _kernels(boxes, scores, classes, box_format, metric):
        check_batch(boxes, scores, classes, box_format)
        threshold, width = read_threshold(iou_threshold), read_width(max_detections, len(boxes))
        if max(scores.shape[1], width) <= MAX_ROWS:
            options = gpu.Request(
                threshold, read_score_threshold(score_threshold, scores), width, box_format, metric
            )
            return gpu.padded_nms(boxes, scores, classes, options)
    return padded_nms_on_cpu(
        boxes, scores, iou_threshold, max_detections, classes, score_threshold, box_format, metric
    )
