"""Which engine takes a call on tensors: the Triton kernels where they apply and win, else the CPU."""

import warnings
from functools import cache
from importlib import import_module
from subprocess import CalledProcessError
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from nonmax import _batches
from nonmax._arrays import like
from nonmax._candidates import box_candidates
from nonmax._formats import UPRIGHT
from nonmax._inputs import read_floor, read_limit, read_threshold

MAX_ROWS = 1 << 24  # the kernels rank wide scores by a place that must fit float32
DTYPES = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}


@cache
def kernels_for(device: torch.device) -> ModuleType | None:
    """The package of kernels, if they can run there. A CUDA device where they cannot gets one warning."""
    if device.type != "cuda":
        return None
    try:
        if torch.version.cuda is None or torch.cuda.get_device_capability(device) < (8, 0):
            raise RuntimeError("they need an NVIDIA GPU of compute capability 8.0 or above")
        triton = import_module("triton")
        if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
            raise RuntimeError(f"they need Triton 3.6 or later, not {triton.__version__}")
        triton.runtime.driver.active.get_current_target()  # needs a C compiler, and a cache that it can write
    except (ImportError, OSError, RuntimeError, CalledProcessError) as error:
        warnings.warn(f"nonmax cannot run its GPU kernels, so it copies to the CPU: {error}", stacklevel=2)
        return None
    return import_module("nonmax._gpu")


def _kernels(boxes: Tensor, scores: Any, classes: Any, box_format: Any, metric: Any) -> ModuleType | None:
    """The kernels, if they take these kinds of argument."""
    device = boxes.device
    gpu = kernels_for(device)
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
            options = gpu.Options(threshold, read_floor(score_threshold, scores), limit, box_format, metric)
            if (kept := gpu.nms(boxes, scores, classes, options)) is not None:
                return kept
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    return like(boxes, found.survivors(threshold))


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
        threshold, width = read_threshold(iou_threshold), _batches.read_width(max_detections)
        _batches.check_batch(boxes, scores, classes, box_format)
        if max(scores.shape[1], width) <= MAX_ROWS:
            options = gpu.Options(threshold, read_floor(score_threshold, scores), width, box_format, metric)
            return gpu.padded_nms(boxes, scores, classes, options)
    return _batches.padded_nms(
        boxes, scores, iou_threshold, max_detections, classes, score_threshold, box_format, metric
    )
