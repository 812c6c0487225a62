"""`nms`, `batched_nms` and `box_iou` of `torchvision.ops`. docs/drop-ins.md lists every difference."""

import numpy as np
import torch
from torch import Tensor

from nonmax._api.iou import iou
from nonmax._api.nms import nms as strict_nms
from nonmax._core.arrays import like
from nonmax._core.boxes import read_boxes
from nonmax._core.validation import read_choice, read_number, read_reals
from nonmax._torch.registration import operator, some_indices
from nonmax.compat._lenient import harmless

__all__ = ["batched_nms", "box_iou", "nms"]

FORMATS = {
    "xyxy": "xyxy",
    "xywh": "xywh",
    "cxcywh": "cxcywh",
    "xywhr": "cxcywh_deg_ccw",  # once `_centred`
    "cxcywhr": "cxcywh_deg_ccw",
    "xyxyxyxy": "xyxyxyxy",
}


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The int64 indices of the kept (N, 4) corner boxes, by falling score."""
    return _suppress(boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` within each category of `idxs`."""
    return _suppress(boxes, scores, idxs, iou_threshold)


@operator("torchvision_nms", some_indices, waits=True)
def _suppress(boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: float) -> Tensor:
    try:
        return strict_nms(boxes, scores, threshold, classes=classes)
    except ValueError:  # torchvision checks no values; a wrong shape is refused again below
        threshold = read_number(float(threshold), "iou_threshold")
    if classes is not None:
        if boxes.numel() == 0:
            return boxes.new_empty(0, dtype=torch.int64)
        classes = torch.as_tensor(classes).unique(return_inverse=True)[1]  # fractions are labels too
    corners, ranks = harmless(read_boxes(boxes, "xyxy"), "xyxy"), read_reals(scores, "scores")
    if threshold < 0:  # even no overlap exceeds it
        corners = np.broadcast_to(np.array([0, 0, 1, 1], corners.dtype), corners.shape)
    ranks = np.nan_to_num(ranks, nan=np.inf, neginf=-np.inf)  # NaN ranks first, above infinity
    return like(boxes, strict_nms(corners, ranks, min(max(threshold, 0.0), 1.0), classes=classes))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The (..., N, M) IoU of (..., N, K) boxes with (..., M, K) boxes."""
    if torch.is_grad_enabled() and (boxes1.requires_grad or boxes2.requires_grad):
        from torchvision.ops import box_iou as differentiable  # nonmax has no gradients to give

        return differentiable(boxes1, boxes2) if fmt == "xyxy" else differentiable(boxes1, boxes2, fmt)
    return _box_iou(boxes1, boxes2, fmt)


def _overlaps(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    box_format = FORMATS[read_choice(fmt, "fmt", FORMATS)]
    if boxes1.ndim > 2 or boxes2.ndim > 2:
        batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
        images = (boxes.expand(*batch, -1, -1).flatten(0, -3) for boxes in (boxes1, boxes2))
        matrices = [_overlaps(a, b, fmt) for a, b in zip(*images, strict=True)]
        stacked = torch.stack(matrices) if matrices else boxes1.new_empty(0)
        return stacked.reshape(*batch, boxes1.shape[-2], boxes2.shape[-2])
    a, b = read_boxes(boxes1, box_format, "boxes1"), read_boxes(boxes2, box_format, "boxes2")
    if fmt == "xywhr":
        a, b = _centred(a), _centred(b)
    overlaps = like(boxes1, iou(harmless(a, box_format), harmless(b, box_format), box_format=box_format))
    return overlaps if torch.float64 in (boxes1.dtype, boxes2.dtype) else overlaps.float()


def _overlaps_shape(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    batch = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    return boxes1.new_empty((*batch, boxes1.shape[-2], boxes2.shape[-2]), dtype=dtype)


_box_iou = operator("torchvision_box_iou", _overlaps_shape, waits=True)(_overlaps)


def _centred(boxes: np.ndarray) -> np.ndarray:
    """From the corner that a box is turned about to its centre."""
    x, y, width, height, angle = boxes.astype(np.float64).T
    centre = x + 1j * y + (width + 1j * height) / 2 * np.exp(-1j * np.radians(angle))
    return np.column_stack([centre.real, centre.imag, width, height, angle])
