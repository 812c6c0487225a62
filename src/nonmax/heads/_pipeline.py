"""One image on the CPU: check, select, decode, suppress, and take what is left back to the photo."""

from collections.abc import Sequence
from copy import copy
from typing import NoReturn

import numpy as np

from nonmax._api.nms import nms
from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import rewritten
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.hard_nms import THREADED
from nonmax._core.validation import read_reals
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.decode import DOUBTFUL, Offsets, decode
from nonmax._cpu.heads.finish import Columns, finish, place_keypoints, take
from nonmax._cpu.heads.probes import first_match
from nonmax._cpu.heads.select import ANCHOR, BOX, CLASS, COLUMNS, SCORE, select
from nonmax._cpu.heads.views import read_channels
from nonmax.detections import Detections
from nonmax.heads._checks import as_numbers, check_boxes, confirm_slips, numbers
from nonmax.heads._layouts.head import OUTPUT, Blank, Misfit
from nonmax.heads._masks import draw_masks
from nonmax.heads._plan import Plan, Stage

Tensors = Sequence[np.ndarray]
NO_CANDIDATES = np.empty((0, COLUMNS))
OVERFLOW = "a NaN or infinite number: did the model overflow?"


def with_priors(plan: Plan, priors: ArrayLike) -> Plan:
    """Priors are too many to be part of a remembered plan."""
    (stage,), priors = plan.stages, read_reals(priors, "priors").astype(plan.real, copy=False)
    if priors.shape != (shape := (stage.decoding.data_view.cells, 4)):
        raise InputError(Argument("priors"), f"must have shape {shape}, one an anchor, not {priors.shape}")
    plan = copy(plan)
    plan.stages = [stage._replace(coding=stage.coding._replace(priors=priors))]
    return plan


def detect(plan: Plan, tensors: Tensors, image: int, placement: np.ndarray) -> Detections:
    boxes, scores, classes, anchors = suppressed(plan, candidates(plan, tensors, image), placement)
    if not plan.extras:
        return Detections(boxes, scores, classes, anchors)
    extras, keypoints, masks = read_extras(plan, tensors, image, anchors), None, None
    if shape := plan.head.keypoint_shape:
        units = plan.stages[0].decoding.scaling[:2]
        keypoints = place_keypoints(extras, shape[1], anchors, plan.cells, units, placement)
    if plan.head.prototypes:
        masks = draw_masks(plan, tensors[-1], image, extras, boxes, placement)
    return Detections(boxes, scores, classes, anchors, None, None, extras, keypoints, masks)


def candidates(plan: Plan, tensors: Tensors, image: int) -> np.ndarray:
    """The table of `select`, for all levels and with its boxes. Any fault of the tensors is raised here."""
    for check in plan.checks:
        test = first_match(tensors[check.tensor], check.probes, image, 0)
        if test >= 0 and not _is_blank(plan, tensors, image):
            confirm_slips(check, tensors, image, test)
    table = NO_CANDIDATES
    for stage in plan.stages:
        score_tensor, watched_tensor, box_tensor, _, selection, decoding, coding, _ = stage
        first = len(table)
        table = select(tensors[score_tensor], tensors[watched_tensor], selection, image, table)
        if len(table) == first:
            continue
        if (status := decode(tensors[box_tensor], decoding, coding, image, table, first)) == DOUBTFUL:
            boxes = numbers(tensors[box_tensor], decoding.data_view, image)[:, :4]
            check_boxes(boxes, coding, plan.head, plan.options, image)
        elif status:
            _refuse(plan, stage, tensors, image, table)
    return table


def _is_blank(plan: Plan, tensors: Tensors, image: int) -> bool:
    """All zeros, as in a call to warm up or an unused place in a batch."""
    return not any(as_numbers(tensor).reshape(plan.images, -1)[image].any() for tensor in tensors)


def suppressed(plan: Plan, table: np.ndarray, placement: np.ndarray) -> Columns:
    if len(table) < THREADED and not plan.head.oriented:
        return finish(table, plan.class_labels, plan.iou_threshold, plan.limit, placement)
    columns, classes = 5 if plan.head.oriented else 4, table[:, CLASS].astype(np.int64)
    kept = nms(
        table[:, BOX : BOX + columns].astype(plan.real),
        table[:, SCORE].astype(plan.real),
        plan.iou_threshold,
        classes=plan.class_labels[classes] if len(plan.class_labels) else classes,
        max_detections=plan.limit,
        box_format="cxcywh_rad" if plan.head.oriented else "xyxy",
    )
    return take(table, kept, columns, placement)


def read_extras(plan: Plan, tensors: Tensors, image: int, anchors: np.ndarray) -> np.ndarray:
    extras, first = np.empty((len(anchors), len(plan.extras)), plan.real), plan.extras.start
    for stage in plan.stages:
        tensor, first_anchor = tensors[stage.extra_tensor], stage.selection.first_anchor
        if (bad := read_channels(tensor, stage.extra_view, image, anchors, first_anchor, first, extras)) >= 0:
            raise InputError(OUTPUT, f"in image {image}, anchor {bad} has {OVERFLOW}")
    return extras


def _refuse(plan: Plan, stage: Stage, tensors: Tensors, image: int, table: np.ndarray) -> NoReturn:
    row = int((np.isnan(table[:, BOX]) | (table[:, CLASS] < 0)).argmax())
    anchor, (view, watched, *_, scoring, first_anchor) = int(table[row, ANCHOR]), stage.selection
    place, own = f"in image {image}, anchor {anchor} has", anchor - first_anchor
    if table[row, CLASS] >= 0:
        if isinstance(stage.coding, Offsets):
            _check_prior(stage.coding, own)
        advice = f"did the model overflow, or is {plan.layout!r} the wrong layout?"
        raise InputError(OUTPUT, f"{place} a NaN or infinite box: {advice}")
    channels = numbers(tensors[stage.score_tensor], view, image)[own]
    scores = channels[scoring.first_class :][: scoring.classes].tolist()
    if scoring.objectness >= 0:
        scores.append(numbers(tensors[stage.watched_tensor], watched, image)[own, scoring.objectness])
    top, doubt = np.max(scores), f"is {plan.layout!r} the right layout?"
    if not top < np.inf or (scoring.label < 0 and top <= scoring.ceiling):
        raise InputError(OUTPUT, f"{place} {OVERFLOW}")
    if top <= scoring.ceiling:
        label, last = channels[scoring.label], len(scoring.thresholds) - LANES - 1
        raise Misfit(OUTPUT, f"{place} {label:g} where a class from 0 to {last} belongs: {doubt}")
    cause = f"{place} {top:g} where a probability belongs: {doubt}"
    hint = "If other channels follow the classes, pass", Option("num_classes", Blank("C"))
    raise Misfit(OUTPUT, cause, *(hint if scoring.classes > 1 else ()))


def _check_prior(coding: Offsets, anchor: int) -> None:
    prior, box_format = coding.priors[anchor], list(UPRIGHT)[coding.box_format]
    x1, y1, x2, y2 = rewritten(prior[None], box_format, "xyxy")[0]
    if not (x1 <= x2 and y1 <= y2):
        cause = f", which is no box in the format {box_format!r}: if these are centres and sizes, pass"
        raise InputError(
            Argument("priors"), f"has {prior.tolist()}", Row(anchor), cause, Option("box_format", "cxcywh")
        )
