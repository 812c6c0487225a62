"""One image on the CPU: select, decode, suppress, and take what is left back to the photo."""

from typing import NoReturn

import numpy as np

from nonmax._cpu.greedy import suppress_boxes
from nonmax._cpu.heads.decoding import decode
from nonmax._cpu.heads.masks import paint
from nonmax._cpu.heads.selecting import select
from nonmax._cpu.heads.sheets import gather
from nonmax._formats import UPRIGHT, read_boxes, rewritten
from nonmax._inputs import NO_LIMIT
from nonmax.detections import Detections
from nonmax.heads.plan import Plan, Source, Stage
from nonmax.heads.resize import Placement
from nonmax.suppress import NO_FLOOR, nms

Tensors = list[np.ndarray]


def with_priors(plan: Plan, priors: np.ndarray) -> Plan:
    """Priors are too many to be part of a remembered plan."""
    (stage,), priors = plan.stages, read_boxes(priors, "xyxy", "priors")
    if len(priors) != stage.boxes.sheet.cells:
        raise ValueError(f"priors has {len(priors)} rows, but output has {stage.boxes.sheet.cells} anchors")
    return plan._replace(stages=[stage._replace(coding=stage.coding._replace(priors=priors))])


def detect(plan: Plan, tensors: Tensors, image: int, placement: Placement | None) -> Detections:
    if len(plan.stages) == 1:
        anchors, classes, scores, boxes = _candidates(plan, plan.stages[0], tensors, image)
    else:
        levels = [_candidates(plan, stage, tensors, image) for stage in plan.stages]
        anchors, classes, scores, boxes = map(np.concatenate, zip(*levels, strict=True))
    labels, oriented = classes if plan.contests is None else plan.contests[classes], plan.head.oriented
    if oriented:
        limit = None if plan.limit == NO_LIMIT else plan.limit
        kept = nms(
            boxes, scores, plan.iou_threshold, classes=labels, max_detections=limit, box_format="cxcywh_rad"
        )
    else:
        kept = suppress_boxes(boxes, scores, labels, plan.iou_threshold, NO_FLOOR, plan.limit)
    boxes, anchors = boxes.take(kept, 0), anchors[kept]
    if placement:
        placement.restore_rotated(boxes) if oriented else placement.restore(boxes)
    more = _follow(plan, tensors, image, placement, anchors, boxes) if len(plan.extras) else {}
    return Detections(boxes, scores[kept], classes[kept], anchors, **more)


def _candidates(plan: Plan, stage: Stage, tensors: Tensors, image: int) -> tuple[np.ndarray, ...]:
    (score_tensor, score_sheet), (box_tensor, box_sheet), sieve, coding, first_anchor = stage
    anchors, classes, scores, fault = select(tensors[score_tensor], score_sheet, sieve, plan.scoring, image)
    if fault >= 0:
        _refuse_scores(plan, stage, tensors, image, fault)
    if plan.head.oriented:
        boxes = _read(plan, stage, tensors, image, anchors, np.array([0, 1, 2, 3, box_sheet.channels - 1]))
        boxes[:, :4] *= np.tile(plan.canvas[0], 2)
        np.maximum(boxes[:, 2:4], 0, out=boxes[:, 2:4])
    else:
        boxes = np.empty((len(anchors), 4), plan.real)
        fault = decode(tensors[box_tensor], box_sheet, coding, plan.canvas, image, anchors, boxes)
        if fault >= 0:
            _refuse_box(plan, stage, image, fault)
    if first_anchor:
        anchors += first_anchor
    return anchors, classes, scores, boxes


def _read(
    plan: Plan, stage: Stage, tensors: Tensors, image: int, anchors: np.ndarray, channels: np.ndarray
) -> np.ndarray:
    """Some channels of some anchors of a stage."""
    values, (tensor, sheet) = np.empty((len(anchors), len(channels)), plan.real), stage.scores
    fault = gather(tensors[tensor], sheet, image, anchors, channels, values)
    if fault >= 0:
        raise ValueError(f"{_where(stage, image, fault)} a NaN or infinite number: did the model overflow?")
    return values


def _follow(
    plan: Plan,
    tensors: Tensors,
    image: int,
    placement: Placement | None,
    anchors: np.ndarray,
    boxes: np.ndarray,
) -> dict[str, np.ndarray]:
    """The extra channels of the kept anchors, and what they stand for."""
    if len(plan.stages) == 1:
        extras = _read(plan, plan.stages[0], tensors, image, anchors, plan.extras)
    else:
        extras = np.empty((len(anchors), len(plan.extras)), plan.real)
        levels = np.searchsorted([stage.first_anchor for stage in plan.stages], anchors, "right") - 1
        for level, stage in enumerate(plan.stages):
            own = anchors[levels == level] - stage.first_anchor
            extras[levels == level] = _read(plan, stage, tensors, image, own, plan.extras)
    if plan.head.keypoint_shape:
        keypoints = extras.reshape(len(anchors), *plan.head.keypoint_shape).copy()
        keypoints[..., :2] *= plan.canvas[0]
        if placement:
            placement.restore(keypoints[..., :2])
        return {"extras": extras, "keypoints": keypoints}
    if plan.prototypes:
        return {
            "extras": extras,
            "masks": _masks(plan, plan.prototypes, tensors, image, placement, extras, boxes),
        }
    return {"extras": extras}


def _masks(
    plan: Plan,
    prototypes: Source,
    tensors: Tensors,
    image: int,
    placement: Placement | None,
    coefficients: np.ndarray,
    boxes: np.ndarray,
) -> np.ndarray:
    assert plan.input_size
    (height, width), (rows, columns) = plan.input_size, plan.prototype_size
    gain, pad, extent = (
        [array.tolist() for array in placement] if placement else ((1, 1), (0, 0), (width, height))
    )
    across, down = columns / width, rows / height
    to_prototype = gain[0] * across, gain[1] * down, pad[0] * across, pad[1] * down
    masks = np.zeros((len(boxes), int(extent[1]), int(extent[0])), bool)
    paint(
        tensors[prototypes.tensor], prototypes.sheet, image, columns, to_prototype, coefficients, boxes, masks
    )
    return masks


def _where(stage: Stage, image: int, anchor: int) -> str:
    return f"in image {image}, anchor {stage.first_anchor + anchor} has"


def _refuse_scores(plan: Plan, stage: Stage, tensors: Tensors, image: int, anchor: int) -> NoReturn:
    channels = np.arange(min(plan.head.first_class, 4), plan.head.first_class + plan.head.classes)
    highest = _read(plan, stage, tensors, image, np.array([anchor]), channels).max()
    raise ValueError(
        f"{_where(stage, image, anchor)} {highest:g} where a probability belongs: is {plan.layout!r} the "
        "right layout? If other channels follow the classes, pass num_classes"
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
