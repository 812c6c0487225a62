"""One compiled call from a level of a head to its candidates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from nonmax._cpu.heads.decoding import Canvas, decode
from nonmax._cpu.heads.selecting import Scoring, select
from nonmax._cpu.heads.sheets import Sheet
from nonmax._cpu.jit import kernel


class Stage(NamedTuple):
    """One level of a head, as the kernels read it."""

    scores: Sheet
    boxes: Sheet
    first_box: int  # a channel
    sieve: Any
    scoring: Scoring
    coding: Any
    canvas: Canvas
    first_anchor: int


@kernel
def _candidates(score_data: np.ndarray, box_data: np.ndarray, stage: Stage, image: int) -> tuple[Any, ...]:
    anchors, classes, scores, bad_score = select(score_data, stage.scores, stage.sieve, stage.scoring, image)
    boxes = np.empty((len(anchors), 5 if stage.canvas.oriented else 4), scores.dtype)
    bad_box = decode(
        box_data, stage.boxes, stage.first_box, stage.coding, stage.canvas, image, anchors, boxes
    )
    for row in range(len(anchors)):
        anchors[row] += stage.first_anchor
    return (anchors, classes, scores, boxes), bad_score, bad_box


def candidate_finder(score_data: np.ndarray, box_data: np.ndarray, stage: Stage) -> Callable[..., Any]:
    """A function of these arguments and an image, and only for arguments of the very same types.

    It gives the candidates' anchors, classes, scores and boxes, then the stage's first anchor with an unsound
    score and its first with an unsound box, or -1. To find the types of a `Stage` anew would add a third
    to the time for a small head.
    """
    tensors = [typeof(data).copy(readonly=True) for data in (score_data, box_data)]  # serves writable ones too
    return _candidates.compile((*tensors, typeof(stage), typeof(0)))  # type: ignore[attr-defined]
