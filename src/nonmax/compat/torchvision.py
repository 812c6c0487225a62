"""NMS and the IoU matrices of `torchvision.ops`. docs/drop-ins.md lists every difference."""

import numpy as np
import torch
from torch import Tensor

from nonmax._api.iou import iou
from nonmax._api.nms import nms as strict_nms
from nonmax._core.arrays import like, stays_in_torch
from nonmax._core.boxes import read_boxes
from nonmax._core.validation import read_choice, read_number, read_reals
from nonmax._torch.registration import operator, some_indices
from nonmax.compat._differentiable import overlaps
from nonmax.compat._lenient import bad_boxes_emptied

__all__ = ["batched_nms", "box_iou", "complete_box_iou", "distance_box_iou", "generalized_box_iou", "nms"]

FORMATS = {
    "xyxy": "xyxy",
    "xywh": "xywh",
    "cxcywh": "cxcywh",
    "xywhr": "cxcywh_deg_ccw",  # once `_centred`
    "cxcywhr": "cxcywh_deg_ccw",
    "xyxyxyxy": "xyxyxyxy",
}
EPS = 1e-7  # torchvision's guard against dividing by zero, which nonmax has no need of


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The int64 indices of the kept (N, 4) corner boxes, by falling score."""
    return _suppress(boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` within each category of `idxs`."""
    if scores is None and boxes.numel() == 0:  # torchvision reads nothing else then
        return boxes.new_empty(0, dtype=torch.int64)
    return _suppress(boxes, scores, idxs, iou_threshold)


@operator("torchvision_nms", some_indices, waits=True)
def _suppress(boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: float) -> Tensor:
    try:  # a small call is mostly the way to NumPy and back, so plain tensors take the shortest
        if boxes.is_cpu:
            labels = None if classes is None else classes.numpy()
            return torch.from_numpy(strict_nms(boxes.numpy(), scores.numpy(), threshold, classes=labels))
    except (AttributeError, TypeError, RuntimeError, ValueError):
        pass
    try:
        return strict_nms(boxes, scores, threshold, classes=classes)
    except ValueError:  # torchvision checks no values; a wrong shape is refused again below
        threshold = read_number(float(threshold), "iou_threshold")
    if classes is not None:
        if boxes.numel() == 0:
            return boxes.new_empty(0, dtype=torch.int64)
        classes = torch.as_tensor(classes).unique(return_inverse=True)[1]  # fractions are labels too
    corners, ranks = bad_boxes_emptied(read_boxes(boxes, "xyxy"), "xyxy"), read_reals(scores, "scores")
    if threshold < 0:  # even no overlap exceeds it
        corners = np.broadcast_to(np.array([0, 0, 1, 1], corners.dtype), corners.shape)
    ranks = np.nan_to_num(ranks, nan=np.inf, neginf=-np.inf)  # NaN ranks first, above infinity
    return like(boxes, strict_nms(corners, ranks, min(max(threshold, 0.0), 1.0), classes=classes))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The (..., N, M) IoU of (..., N, K) boxes with (..., M, K) boxes."""
    if fmt in ("xyxy", "xywh", "cxcywh") and _need_gradients(boxes1, boxes2):
        return overlaps(boxes1, boxes2, "iou", fmt=fmt)
    return _box_iou(boxes1.detach(), boxes2.detach(), fmt)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The (..., N, M) GIoU of (..., N, 4) corner boxes with (..., M, 4)."""
    return _penalised(boxes1, boxes2, "giou", EPS)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = EPS) -> Tensor:
    """Their DIoU."""
    return _penalised(boxes1, boxes2, "diou", eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = EPS) -> Tensor:
    """Their CIoU."""
    return _penalised(boxes1, boxes2, "ciou", eps)


def _need_gradients(boxes1: Tensor, boxes2: Tensor) -> bool:
    return torch.is_grad_enabled() and (boxes1.requires_grad or boxes2.requires_grad)


def _penalised(boxes1: Tensor, boxes2: Tensor, metric: str, eps: float) -> Tensor:
    if eps != EPS or stays_in_torch(boxes1) or _need_gradients(boxes1, boxes2):
        return overlaps(boxes1, boxes2, metric, eps)
    return _overlaps(boxes1, boxes2, "xyxy", metric)


def _overlaps(boxes1: Tensor, boxes2: Tensor, fmt: str, metric: str) -> Tensor:
    box_format = FORMATS[read_choice(fmt, "fmt", FORMATS)]
    if boxes1.ndim > 2 or boxes2.ndim > 2:
        batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
        images = (boxes.expand(*batch, -1, -1).flatten(0, -3) for boxes in (boxes1, boxes2))
        matrices = [_overlaps(a, b, fmt, metric) for a, b in zip(*images, strict=True)]
        stacked = torch.stack(matrices) if matrices else boxes1.new_empty(0)
        return stacked.reshape(*batch, boxes1.shape[-2], boxes2.shape[-2])
    a, b = read_boxes(boxes1, box_format, "boxes1"), read_boxes(boxes2, box_format, "boxes2")
    if fmt == "xywhr":
        a, b = _centred(a), _centred(b)
    a, b = bad_boxes_emptied(a, box_format), bad_boxes_emptied(b, box_format)
    matrix = like(boxes1, iou(a, b, box_format=box_format, metric=metric))
    return matrix if torch.float64 in (boxes1.dtype, boxes2.dtype) else matrix.float()


def _overlaps_shape(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    return boxes1.new_empty((*batch, boxes1.shape[-2], boxes2.shape[-2]), dtype=dtype)


@operator("torchvision_box_iou", _overlaps_shape, waits=True)
def _box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    return _overlaps(boxes1, boxes2, fmt, "iou")


def _centred(boxes: np.ndarray) -> np.ndarray:
    """From the corner that a box is turned about to its centre."""
    x, y, width, height, angle = boxes.astype(np.float64).T
    centre = x + 1j * y + (width + 1j * height) / 2 * np.exp(-1j * np.radians(angle))
    return np.column_stack([centre.real, centre.imag, width, height, angle])
