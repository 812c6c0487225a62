"""One image on the CPU: select, decode, suppress, and take what is left back to the photo."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from nonmax._api.nms import nms
from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import rewritten
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.validation import read_reals
from nonmax._cpu.heads.decode import decode
from nonmax._cpu.heads.masks import paint
from nonmax._cpu.heads.restore import restore, restore_rotated
from nonmax._cpu.heads.select import select, take
from nonmax._cpu.heads.views import read_channels
from nonmax.detections import Detections
from nonmax.heads._plan import Plan, Stage
from nonmax.heads._resize import Placement

Tensors = Sequence[np.ndarray]


def with_priors(plan: Plan, priors: ArrayLike) -> Plan:
    """Priors are too many to be part of a remembered plan."""
    (stage,), priors = plan.stages, read_reals(priors, "priors").astype(plan.real, copy=False)
    if priors.shape != (stage.boxes.cells, 4):
        raise InputError(
            Argument("priors"), f"must have shape {stage.boxes.cells, 4}, one an anchor, not {priors.shape}"
        )
    return plan._replace(stages=[stage._replace(coding=stage.coding._replace(priors=priors))])


def detect(plan: Plan, tensors: Tensors, image: int, placement: Placement | None) -> Detections:
    if len(plan.stages) == 1:
        anchors, classes, scores, boxes = _candidates(plan, plan.stages[0], tensors, image)
    else:
        levels = [_candidates(plan, stage, tensors, image) for stage in plan.stages]
        anchors, classes, scores, boxes = map(np.concatenate, zip(*levels, strict=True))
    kept = nms(
        boxes,
        scores,
        plan.iou_threshold,
        classes=classes if plan.class_labels is None else plan.class_labels[classes],
        max_detections=plan.limit,
        box_format="cxcywh_rad" if plan.scaling.oriented else "xyxy",
    )
    anchors, classes, scores, boxes = take(kept, anchors, classes, scores, boxes)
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


def _candidates(plan: Plan, stage: Stage, tensors: Tensors, image: int) -> tuple[np.ndarray, ...]:
    """The anchors, classes, scores and boxes of a level's candidates."""
    score_tensor, score_view, prefilter, box_tensor, box_view, coding, first_anchor = stage
    anchors, classes, scores, bad_score = select(
        tensors[score_tensor], score_view, prefilter, plan.scoring, image
    )
    boxes, bad_box = decode(
        tensors[box_tensor], box_view, plan.first_box, coding, plan.scaling, image, anchors, scores
    )
    if bad_box >= 0:
        _refuse_box(plan, stage, image, bad_box)
    if bad_score >= 0:
        _refuse_scores(plan, stage, tensors, image, bad_score)
    return anchors + first_anchor if first_anchor else anchors, classes, scores, boxes


def _read(
    plan: Plan, stage: Stage, tensors: Tensors, image: int, anchors: np.ndarray, channels: range
) -> np.ndarray:
    """Some channels of some anchors, which are counted from the first of their level."""
    values = np.empty((len(anchors), len(channels)), plan.real)
    bad = read_channels(tensors[stage.score_tensor], stage.scores, image, anchors, channels.start, values)
    if bad >= 0:
        raise _anchor_error(stage, image, bad, "a NaN or infinite number: did the model overflow?")
    return values


def _extras(plan: Plan, tensors: Tensors, image: int, anchors: np.ndarray) -> np.ndarray:
    if len(plan.stages) == 1:
        return _read(plan, plan.stages[0], tensors, image, anchors, plan.extras)
    extras = np.empty((len(anchors), len(plan.extras)), plan.real)
    levels = np.searchsorted([stage.first_anchor for stage in plan.stages], anchors, "right") - 1
    for level, stage in enumerate(plan.stages):
        own = anchors[levels == level] - stage.first_anchor
        extras[levels == level] = _read(plan, stage, tensors, image, own, plan.extras)
    return extras


def _keypoints(plan: Plan, extras: np.ndarray, placement: Placement | None) -> np.ndarray | None:
    if plan.head.keypoint_shape is None:
        return None
    keypoints = extras.reshape(len(extras), *plan.head.keypoint_shape).copy()
    if (units := plan.scaling[:2]) != (1, 1):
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


def _anchor_error(stage: Stage, image: int, anchor: int, fault: str) -> InputError:
    return InputError(
        Argument("output"), f"in image {image}, anchor {stage.first_anchor + anchor} has {fault}"
    )


def _refuse_scores(plan: Plan, stage: Stage, tensors: Tensors, image: int, anchor: int) -> NoReturn:
    (objectness, first, classes), anchors = plan.scoring[:3], np.array([anchor], np.int64)
    spans = range(first, first + classes), range(max(objectness, 0), objectness + 1)
    highest = np.hstack([_read(plan, stage, tensors, image, anchors, span) for span in spans]).max()
    advice = f"is {plan.layout!r} the right layout? If other channels follow the classes, pass num_classes"
    raise _anchor_error(stage, image, anchor, f"{highest:g} where a probability belongs: {advice}")


def _refuse_box(plan: Plan, stage: Stage, image: int, anchor: int) -> NoReturn:
    if hasattr(stage.coding, "priors"):
        prior, box_format = stage.coding.priors[anchor], list(UPRIGHT)[stage.coding.box_format]
        x1, y1, x2, y2 = rewritten(prior[None], box_format, "xyxy")[0]
        if not (x1 <= x2 and y1 <= y2):
            cause = f", which is no box in the format {box_format!r}: if these are centres and sizes, pass"
            raise InputError(
                Argument("priors"),
                f"has {prior.tolist()}",
                Row(anchor),
                cause,
                Option("box_format", "cxcywh"),
            )
    advice = f"did the model overflow, or is {plan.layout!r} the wrong layout?"
    raise _anchor_error(stage, image, anchor, f"a NaN or infinite box: {advice}")
