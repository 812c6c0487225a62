"""The custom operators that stand for nonmax's functions under `torch.compile`, `torch.export` and tracing.

The public functions use them by themselves. Import this module before loading a saved program that has them.
"""

from typing import Any

import torch
from torch import Tensor

from nonmax import _devices
from nonmax._arrays import is_traced
from nonmax._batches import read_width
from nonmax.heads import devices

# The size of its result is known only after waiting for the device, which a CUDA graph cannot do.
nms = torch.library.custom_op("nonmax::nms", _devices.nms, mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
padded_nms = torch.library.custom_op("nonmax::padded_nms", _devices.padded_nms, mutates_args=())
padded_postprocess = torch.library.custom_op(
    "nonmax::padded_postprocess", devices.padded_postprocess, mutates_args=()
)


@nms.register_fake
def _(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@padded_nms.register_fake
def _(
    boxes: Tensor, scores: Tensor, iou_threshold: float, max_detections: int, *_: Any
) -> tuple[Tensor, Tensor]:
    indices = boxes.new_empty((boxes.shape[0], read_width(max_detections)), dtype=torch.int64)
    return indices, indices.new_empty(boxes.shape[0])


@padded_postprocess.register_fake
def _(output: Tensor, layout: str, max_detections: int, *_: Any) -> list[Tensor]:
    shape = output.shape[0], read_width(max_detections)
    real = torch.float32 if output.dtype in devices.DTYPES else torch.float64
    reals = [output.new_empty(size, dtype=real) for size in ((*shape, 4), shape)]
    return reals + [output.new_empty(size, dtype=torch.int64) for size in (shape, shape, shape[:1])]


# An eager call skips the operator, whose dispatch would add a quarter to a small call on a GPU.


def route_nms(*arguments: Any) -> Tensor:
    return (nms if is_traced() else _devices.nms)(*arguments)


def route_padded_nms(*arguments: Any) -> tuple[Tensor, Tensor]:
    return (padded_nms if is_traced() else _devices.padded_nms)(*arguments)


def route_padded_postprocess(*arguments: Any) -> list[Tensor]:
    return (padded_postprocess if is_traced() else devices.padded_postprocess)(*arguments)
