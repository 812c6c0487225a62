"""Making a function a torch operator. Exported programs hold the names and schemas, so these never change."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from nonmax._core.arrays import Function, is_traced

if not hasattr(torch.library, "custom_op"):
    raise ImportError(f"nonmax needs torch 2.4 or later for this, not {torch.__version__}")

SCHEMAS = {
    "nms": "(Tensor boxes, Tensor scores, float iou_threshold, Tensor? classes, Tensor? groups, "
    "float? score_threshold, SymInt? max_detections, str box_format, str metric) -> Tensor",
    "padded_nms": "(Tensor boxes, Tensor scores, float iou_threshold, SymInt max_detections, "
    "Tensor? classes, float? score_threshold, str box_format, str metric) -> (Tensor, Tensor)",
    "padded_postprocess": "(Tensor output, str layout, SymInt max_detections, float score_threshold, "
    "float iou_threshold, bool multi_label, bool class_agnostic, SymInt? num_classes) -> Tensor[]",
    "torchvision_nms": "(Tensor boxes, Tensor scores, Tensor? classes, float threshold) -> Tensor",
    "torchvision_box_iou": "(Tensor boxes1, Tensor boxes2, str fmt) -> Tensor",
}


def operator(name: str, fake: Callable[..., Any], waits: bool = False) -> Callable[[Function], Function]:
    """`fake` gives the shapes of the results. One that `waits` for the device cannot be in a CUDA graph."""

    def register(function: Function) -> Function:
        # Before torch 2.8 there is no such tag, and a result of unknown size keeps an operator out.
        tag = getattr(torch.Tag, "cudagraph_unsafe", None) if waits else None
        options: dict[str, Any] = {"schema": SCHEMAS[name]} | ({} if tag is None else {"tags": [tag]})
        traced = torch.library.custom_op(f"nonmax::{name}", function, mutates_args=(), **options)
        traced.register_fake(fake)

        def call(*arguments: Any) -> Any:
            # An eager call skips the operator, whose dispatch would add a quarter to a small call on a GPU.
            return (traced if is_traced() else function)(*arguments)

        return cast(Function, call)

    return register


def some_indices(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)
