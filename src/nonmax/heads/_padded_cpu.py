"""`padded_postprocess` on the CPU engine, and the plan that the GPU shares with it."""

from typing import Any

import numpy as np

from nonmax._core.arrays import like
from nonmax._core.padded_nms import read_width
from nonmax._core.validation import read_choice
from nonmax.heads._layouts.options import UNSET
from nonmax.heads._pipeline import detect
from nonmax.heads._plan import Plan, plan_for
from nonmax.heads._tensors import flatten_all

KERNEL_LAYOUTS = ("yolov8", "yolov5")


def padded_plan(
    form: tuple[Any, ...],
    layout: str,
    max_detections: int,
    score_threshold: float,
    iou_threshold: float,
    multi_label: bool,
    class_agnostic: bool,
    num_classes: int | None,
) -> Plan:
    options = UNSET._replace(
        max_detections=read_width(max_detections, *form[0][:1]),
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        multi_label=multi_label,
        class_agnostic=class_agnostic,
        num_classes=num_classes,
    )
    return plan_for(read_choice(layout, "layout", KERNEL_LAYOUTS), (form,), options)


def padded_postprocess_on_cpu(output: Any, *options: Any) -> list[Any]:
    """`options` are those of `padded_plan`."""
    tensors, (form,) = flatten_all([output])
    plan = padded_plan(form, *options)
    plan, shape = plan._replace(extras=plan.extras[:0]), (plan.images, plan.limit)
    columns = (
        np.zeros((*shape, 4), plan.real),
        np.zeros(shape, plan.real),
        *(np.full(shape, -1, np.int64) for _ in range(2)),
    )
    counts = np.full(plan.images, -1, np.int64)
    for image in range(plan.images):
        try:
            found = detect(plan, tensors, image, plan.unmoved)
        except ValueError:  # a GPU could not raise here, so the count says it
            continue
        counts[image] = len(found)
        for column, values in zip(
            columns, (found.boxes, found.scores, found.classes, found.indices), strict=True
        ):
            column[image, : len(found)] = values
    return [like(output, array) for array in (*columns, counts)]
