"""Raw heads on a CUDA device: which of them the Triton kernels take, and a plan in their terms."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nonmax._core.arrays import is_traced
from nonmax._core.padded_nms import read_width
from nonmax._core.validation import FLOAT32
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.probes import first_match
from nonmax._cpu.heads.views import TensorView
from nonmax._torch import devices
from nonmax._torch.registration import operator
from nonmax.detections import Detections
from nonmax.heads._layouts.head import Misfit
from nonmax.heads._layouts.options import Options
from nonmax.heads._layouts.slips import sampling
from nonmax.heads._padded_cpu import KERNEL_LAYOUTS, padded_plan, padded_postprocess_on_cpu
from nonmax.heads._plan import Plan, plan_for
from nonmax.heads._resize import Photos, placements
from nonmax.heads._tensors import Form

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_ANCHORS, MAX_SCORES = 1 << 21, 1 << 28  # of an image: a launch's grid and a candidate's id are no wider


def postprocess(
    given: Sequence[Any], layout: str, options: Options, photos: Photos | None
) -> list[Detections[Any]] | None:
    """None leaves the call to the CPU engine: the kernels do not take it, or a value calls for an error."""
    output, unusual = given[0], options.quantization is not None or options.class_sets is not None
    if len(given) > 1 or unusual or options.normalized or is_traced():
        return None
    if not (gpu := _kernels(output, layout)):
        return None
    try:
        plan = plan_for(layout, (_form(output),), options)
    except Misfit:
        return None
    if len(plan.extras) or not _fits(plan):
        return None
    places = photos and torch.from_numpy(np.array(placements(plan, *photos))).to(output.device)
    rows, *job = _job(gpu, output, plan)
    result = gpu.postprocess(rows, *job, places)
    if result is None or _is_suspect(plan, rows):
        return None
    (*columns, _), counts = result
    width = max(counts)
    sizes = [size for count in counts for size in (count, width - count)]
    return list(map(Detections, *(column.flatten(0, 1).split_with_sizes(sizes)[::2] for column in columns)))


def _is_suspect(plan: Plan, rows: Tensor) -> bool:
    """Whether the anchors that the CPU would sample show a slip. They are fetched in one copy."""
    least_magnitude = plan.stages[0].decoding.scaling.least_magnitude
    if not (plan.checks or least_magnitude):
        return False
    first, step = sampling(rows.shape[1])
    sample = rows.detach()[:, first :: step or 1][:, :LANES].float().contiguous().cpu().numpy()
    if (np.abs(sample[..., :2]).max((1, 2)) < least_magnitude).any():
        return True
    view = TensorView(1, sample.shape[1], sample.shape[2], False, 1.0, 0.0)
    return any(
        first_match(sample.ravel(), check.probes._replace(data_view=view, first=0, step=1), image, 0) >= 0
        for check in plan.checks
        for image in range(plan.images)
    )


def _padded_shapes(output: Tensor, layout: str, max_detections: int, *_: Any) -> list[Tensor]:
    shape = output.shape[0], read_width(max_detections)
    real = torch.float32 if output.dtype in DTYPES else torch.float64
    reals = [output.new_empty(size, dtype=real) for size in ((*shape, 4), shape)]
    return reals + [output.new_empty(size, dtype=torch.int64) for size in (shape, shape, shape[:1])]


@operator("padded_postprocess", _padded_shapes)
def padded_postprocess(
    output: Tensor,
    layout: str,
    max_detections: int,
    score_threshold: float,
    iou_threshold: float,
    multi_label: bool,
    class_agnostic: bool,
    num_classes: int | None,
) -> list[Tensor]:
    options = layout, max_detections, score_threshold, iou_threshold, multi_label, class_agnostic, num_classes
    if gpu := _kernels(output, layout):
        plan = padded_plan(_form(output), *options)
        if _fits(plan) and plan.limit <= MAX_ANCHORS:
            return list(gpu.padded_postprocess(*_job(gpu, output, plan)))
    return padded_postprocess_on_cpu(output, *options)


def _kernels(output: Tensor, layout: str) -> ModuleType | None:
    suits = layout in KERNEL_LAYOUTS and output.dtype in DTYPES and output.numel() > 0
    return devices.kernels_for(output.device) if suits else None


def _form(output: Tensor) -> Form:
    return tuple(output.shape), FLOAT32, False  # the kernels widen, and follow any strides


def _fits(plan: Plan) -> bool:
    anchors = plan.head.levels[0].scores.cells
    return plan.limit > 0 and anchors <= MAX_ANCHORS and anchors * plan.head.scoring.classes <= MAX_SCORES


def _job(gpu: ModuleType, output: Tensor, plan: Plan) -> tuple[Any, ...]:
    """The head as (images, anchors, channels), what to select from it, the IoU threshold and the limit."""
    scoring, planar = plan.stages[0].selection.scoring, plan.head.levels[0].scores.planar
    thresholds = scoring.thresholds[: scoring.classes]
    least = float(np.fmin.reduce(thresholds, initial=np.inf))
    selection = gpu.Selection(
        objectness=scoring.objectness >= 0,
        classes=scoring.classes,
        lowest=least,
        thresholds=None if (thresholds == least).all() else torch.tensor(thresholds, device=output.device),
        ceiling=scoring.ceiling,
        multi_label=scoring.multi_label,
        agnostic=len(plan.class_labels) > 0,
    )
    return output.mT if planar else output, selection, plan.iou_threshold, plan.limit
