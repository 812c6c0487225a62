"""One image on the CPU: select, decode, suppress, and take what is left back to the photo."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from nonmax._arrays import Array
from nonmax._candidates import NO_REMOVERS
from nonmax._cpu.blocks import Rule
from nonmax._cpu.greedy import suppress, suppress_boxes
from nonmax._cpu.heads.masks import paint
from nonmax._cpu.heads.restoring import restore, restore_rotated
from nonmax._cpu.heads.sheets import gather
from nonmax._cpu.heads.stages import Found, Stage, compile_stage
from nonmax._cpu.overlap import IOU
from nonmax._cpu.ranking import ranked
from nonmax._formats import UPRIGHT, rewritten, to_shapes
from nonmax._inputs import read_reals
from nonmax.detections import Detections
from nonmax.heads.plan import Plan
from nonmax.heads.resize import Placement
from nonmax.suppress import NO_FLOOR

Tensors = Sequence[np.ndarray]


def with_priors(plan: Plan, priors: Array) -> Plan:
    """Priors are too many to be part of a remembered plan."""
    (stage,), priors = plan.stages, read_reals(priors, "priors").astype(plan.real, copy=False)
    if priors.shape != (stage.boxes.cells, 4):
        raise ValueError(f"priors must have shape {stage.boxes.cells, 4}, one an anchor, not {priors.shape}")
    return plan._replace(stages=[stage._replace(coding=stage.coding._replace(priors=priors))])


def detect(plan: Plan, tensors: Tensors, image: int, placement: Placement | None) -> Detections:
    found = _run(plan, tensors, image, 0) if plan.one_step else _in_steps(plan, tensors, image)
    anchors, classes, scores, boxes = found
    if placement and plan.head.oriented:
        restore_rotated(boxes, placement.gain, placement.pad)
    elif placement:
        restore(boxes, 4, *placement)
    if len(plan.extras) == 0:
        return Detections(boxes, scores, classes, anchors)
    extras = _extras(plan, tensors, image, anchors)
    keypoints, masks = (
        _keypoints(plan, extras, placement),
        _masks(plan, tensors, image, extras, boxes, placement),
    )
    return Detections(boxes, scores, classes, anchors, extras=extras, keypoints=keypoints, masks=masks)


def _run(plan: Plan, tensors: Tensors, image: int, level: int) -> Found:
    stage, (scores, boxes, _) = plan.stages[level], plan.head.levels[level]
    score_data, box_data = tensors[scores.tensor], tensors[boxes.tensor]
    run = plan.compiled.get(level)
    if run is None:
        run = plan.compiled[level] = compile_stage(score_data, box_data, stage, plan.one_step)
    found, bad_score, bad_box = run(score_data, box_data, stage, image)
    if bad_box >= 0:
        _refuse_box(plan, stage, image, bad_box)
    if bad_score >= 0:
        _refuse_scores(plan, tensors, image, level, bad_score)
    return found


def _in_steps(plan: Plan, tensors: Tensors, image: int) -> Found:
    """Straight to the engine, since decoding has already checked what the door of `nms` would."""
    levels = [_run(plan, tensors, image, level) for level in range(len(plan.stages))]
    anchors, classes, scores, boxes = (
        map(np.concatenate, zip(*levels, strict=True)) if levels[1:] else levels[0]
    )
    contests, threshold, limit = plan.stages[0].suppression
    if plan.head.oriented:
        shapes, rows = to_shapes(boxes, "cxcywh_rad"), ranked(scores, np.arange(len(scores), dtype=np.uint32))
        rule = Rule(threshold, IOU, False)
        kept: Array = suppress(shapes, contests[classes], rows, rule, limit, limit, NO_REMOVERS)[:limit]
    else:
        kept = np.empty(len(scores), np.int64)
        kept = kept[: suppress_boxes(boxes, scores, contests[classes], threshold, NO_FLOOR, limit, kept)]
    return anchors[kept], classes[kept], scores[kept], boxes.take(kept, 0)


def _read(
    plan: Plan, tensors: Tensors, image: int, level: int, anchors: np.ndarray, channels: range
) -> np.ndarray:
    """Some channels of some anchors, which are counted from the first of their level."""
    values, stage = np.empty((len(anchors), len(channels)), plan.real), plan.stages[level]
    data = tensors[plan.head.levels[level].scores.tensor]
    fault = gather(data, stage.scores, image, anchors, channels.start, values)
    if fault >= 0:
        raise ValueError(f"{_where(stage, image, fault)} a NaN or infinite number: did the model overflow?")
    return values


def _extras(plan: Plan, tensors: Tensors, image: int, anchors: np.ndarray) -> np.ndarray:
    if len(plan.stages) == 1:
        return _read(plan, tensors, image, 0, anchors, plan.extras)
    extras = np.empty((len(anchors), len(plan.extras)), plan.real)
    levels = np.searchsorted([stage.first_anchor for stage in plan.stages], anchors, "right") - 1
    for level, stage in enumerate(plan.stages):
        own = anchors[levels == level] - stage.first_anchor
        extras[levels == level] = _read(plan, tensors, image, level, own, plan.extras)
    return extras


def _keypoints(plan: Plan, extras: np.ndarray, placement: Placement | None) -> np.ndarray | None:
    if plan.head.keypoint_shape is None:
        return None
    keypoints = extras.reshape(len(extras), *plan.head.keypoint_shape).copy()
    if (units := plan.stages[0].canvas[:2]) != (1, 1):
        keypoints[..., :2] *= units
    if placement:
        restore(keypoints.reshape(-1, keypoints.shape[2]), 2, *placement)
    return keypoints


def _masks(
    plan: Plan,
    tensors: Tensors,
    image: int,
    coefficients: np.ndarray,
    boxes: np.ndarray,
    placement: Placement | None,
) -> np.ndarray | None:
    if plan.prototypes is None or plan.input_size is None:
        return None
    (height, width), (rows, columns) = plan.input_size, plan.prototype_size
    gain, pad, extent = (
        [array.tolist() for array in placement] if placement else ([1, 1], [0, 0], [width, height])
    )
    across, down = columns / width, rows / height
    to_prototype = gain[0] * across, gain[1] * down, pad[0] * across, pad[1] * down
    masks = np.zeros((len(boxes), int(extent[1]), int(extent[0])), bool)
    paint(tensors[-1], plan.prototypes, image, columns, to_prototype, coefficients, boxes, masks)
    return masks


def _where(stage: Stage, image: int, anchor: int) -> str:
    return f"in image {image}, anchor {stage.first_anchor + anchor} has"


def _refuse_scores(plan: Plan, tensors: Tensors, image: int, level: int, anchor: int) -> NoReturn:
    (objectness, first, classes), anchors = plan.scoring[:3], np.array([anchor], np.int64)
    spans = range(first, first + classes), range(max(objectness, 0), objectness + 1)
    highest = np.hstack([_read(plan, tensors, image, level, anchors, span) for span in spans]).max()
    raise ValueError(
        f"{_where(plan.stages[level], image, anchor)} {highest:g} where a probability belongs: is "
        f"{plan.layout!r} the right layout? If other channels follow the classes, pass num_classes"
    )


def _refuse_box(plan: Plan, stage: Stage, image: int, anchor: int) -> NoReturn:
    if hasattr(stage.coding, "priors"):
        prior, box_format = stage.coding.priors[anchor], list(UPRIGHT)[stage.coding.box_format]
        x1, y1, x2, y2 = rewritten(prior[None], box_format, "xyxy")[0]
        if not (x1 <= x2 and y1 <= y2):
            raise ValueError(
                f"priors has {prior.tolist()} in row {anchor}, which is no box in the format {box_format!r}: "
                "if these are centres and sizes, pass box_format='cxcywh'"
            )
    raise ValueError(
        f"{_where(stage, image, anchor)} a NaN or infinite box: did the model overflow, or is "
        f"{plan.layout!r} the wrong layout?"
    )
