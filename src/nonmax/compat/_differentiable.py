"""Overlap matrices in torch's own operations, for gradients.

Torchvision's cannot be called for them: the drop-ins may have been patched in their place.
"""

import math

import torch
from torch import Tensor


def overlaps(boxes1: Tensor, boxes2: Tensor, metric: str, eps: float = 0.0, fmt: str = "xyxy") -> Tensor:
    """The (..., N, M) "iou", "giou", "diou" or "ciou" of upright boxes."""
    (low1, high1), (low2, high2) = _corners(boxes1.unsqueeze(-2), fmt), _corners(boxes2.unsqueeze(-3), fmt)
    size1, size2 = high1 - low1, high2 - low2
    shared = _area((torch.minimum(high1, high2) - torch.maximum(low1, low2)).clamp(min=0))
    union = _area(size1) + _area(size2) - shared
    iou = shared / union
    if metric == "iou":
        return iou
    hull = (torch.maximum(high1, high2) - torch.minimum(low1, low2)).clamp(min=0)
    if metric == "giou":
        return iou - 1 + union / _area(hull)
    apart = (low1 + high1) / 2 - (low2 + high2) / 2
    diou = iou - apart.square().sum(-1) / (hull.square().sum(-1) + eps)
    if metric == "diou":
        return diou
    slant1, slant2 = (torch.atan(size[..., 0] / size[..., 1]) for size in (size1, size2))
    mismatch = (2 / math.pi * (slant1 - slant2)).square()
    return diou - mismatch * (mismatch / (1 - iou + mismatch + eps)).detach()


def _corners(boxes: Tensor, fmt: str) -> tuple[Tensor, Tensor]:
    first, second = boxes.to(torch.promote_types(boxes.dtype, torch.float32)).split(2, -1)
    if fmt == "cxcywh":
        return first - second / 2, first + second / 2
    return first, first + second if fmt == "xywh" else second


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
