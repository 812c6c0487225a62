"""`padded_postprocess` on the CPU engine, and the plan that the GPU shares with it."""

from typing import Any

import numpy as np

from nonmax._core.arrays import like
from nonmax._core.padded_nms import read_width
from nonmax._core.validation import read_choice
from nonmax.heads._layouts.options import UNSET
from nonmax.heads._pipeline import candidates, suppressed
from nonmax.heads._plan import Plan, plan_for
from nonmax.heads._tensors import Form, flatten_all

KERNEL_LAYOUTS = ("yolov8", "yolov5")
OPTIONS = "score_threshold", "iou_threshold", "multi_label", "class_agnostic", "num_classes"


def padded_plan(form: Form, layout: str, max_detections: int, *others: Any) -> Plan:
    """The `others` are the `OPTIONS`."""
    width = read_width(max_detections, *form[0][:1])
    options = UNSET._replace(max_detections=width, **dict(zip(OPTIONS, others, strict=True)))
    return plan_for(read_choice(layout, "layout", KERNEL_LAYOUTS), (form,), options)


def padded_postprocess_on_cpu(output: Any, *options: Any) -> list[Any]:
    """`options` are those of `padded_plan`."""
    tensors, (form,) = flatten_all([output])
    plan = padded_plan(form, *options)
    shape = plan.images, plan.limit
    columns: list[np.ndarray] = [np.zeros(size, plan.real) for size in ((*shape, 4), shape)]
    columns += [np.full(shape, -1, np.int64) for _ in range(2)]
    counts = np.full(plan.images, -1, np.int64)
    for image in range(plan.images):
        try:
            found = suppressed(plan, candidates(plan, tensors, image), plan.unmoved)
        except ValueError:  # a GPU could not raise here, so the count says it
            continue
        counts[image] = len(found[0])
        for column, values in zip(columns, found, strict=True):
            column[image, : len(values)] = values
    return [like(output, array) for array in (*columns, counts)]
