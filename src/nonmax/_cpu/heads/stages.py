"""One compiled call from a level of a head to its candidates, or right on to its detections.

Streaming a tensor empties the processor's nearest caches, so each step taken in Python afterwards is slow.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.core import cgutils, imputils
from numba.extending import intrinsic

from nonmax._cpu.greedy import suppress_boxes
from nonmax._cpu.heads.decoding import Canvas, decode
from nonmax._cpu.heads.selecting import Scoring, select
from nonmax._cpu.heads.sheets import Sheet
from nonmax._cpu.jit import kernel, routine

Found = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # anchors, classes, scores, boxes
KEPT = types.Optional(types.int64)  # what `suppress_boxes` returns


class Suppression(NamedTuple):
    contests: np.ndarray  # a label for each class
    threshold: float
    limit: int


class Stage(NamedTuple):
    """One level of a head, as the kernels read it."""

    scores: Sheet
    boxes: Sheet
    first_box: int  # a channel
    sieve: Any
    scoring: Scoring
    coding: Any
    canvas: Canvas
    suppression: Suppression
    first_anchor: int


def compile_stage(
    score_data: np.ndarray, box_data: np.ndarray, stage: Stage, final: bool
) -> Callable[..., Any]:
    """A function of the first three arguments and an image, and only for arguments of the very same types.

    It gives what is `Found`, suppressed if `final`; then the stage's first anchor with an unsound score and
    its first with an unsound box, or -1. To work out the types of a `Stage` anew would add a third to the
    time for a small head.
    """
    tensors = [typeof(data).copy(readonly=True) for data in (score_data, box_data)]  # serves writable too
    run = _compiled(_run, types.int64, *tensors, typeof(stage), types.int64).entry_point
    if not final:
        return partial(run, 0)
    real, number, rows = typeof(stage.scoring.floors).dtype, types.float64, types.int64[::1]
    engine = _compiled(suppress_boxes, real[:, ::1], real[::1], rows, number, number, types.int64, rows)
    assert engine.signature.return_type == KEPT
    return partial(run, engine.library.get_pointer_to_function(engine.fndesc.llvm_func_name))


def _compiled(dispatcher: Any, *kinds: Any) -> Any:
    dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call `suppress_boxes` by its address: by name, the engine would be compiled again for each head."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        callee = builder.inttoptr(values[0], convention.get_function_type(KEPT, kinds).as_pointer())
        status, kept = convention.call_function(
            builder, callee, KEPT, kinds, cgutils.unpack_tuple(builder, values[1])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        kept = imputils.fix_returning_optional(context, builder, KEPT(), status, kept)
        return context.cast(builder, kept, KEPT, KEPT.type)

    return KEPT.type(address, arguments), emit


@kernel
def _run(
    engine: int, score_data: np.ndarray, box_data: np.ndarray, stage: Stage, image: int
) -> tuple[Found, int, int]:
    anchors, classes, scores, bad_score = select(score_data, stage.scores, stage.sieve, stage.scoring, image)
    boxes = np.empty((len(anchors), 5 if stage.canvas.oriented else 4), scores.dtype)
    bad_box = decode(
        box_data, stage.boxes, stage.first_box, stage.coding, stage.canvas, image, anchors, boxes
    )
    for row in range(len(anchors)):
        anchors[row] += stage.first_anchor
    found = anchors, classes, scores, boxes
    if engine and bad_score < 0 and bad_box < 0:
        found = _suppressed(engine, found, stage.suppression)
    return found, bad_score, bad_box


@routine
def _suppressed(engine: int, found: Found, suppression: Suppression) -> Found:
    anchors, classes, scores, boxes = found
    labels = np.empty(len(classes), np.int64)
    for row in range(len(classes)):
        labels[row] = suppression.contests[classes[row]]
    kept, real = np.empty(len(classes), np.int64), scores.dtype
    count = _call(engine, (boxes, scores, labels, suppression.threshold, -np.inf, suppression.limit, kept))
    out = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, real),
        np.empty((count, 4), real),
    )
    for at in range(count):
        row = kept[at]
        out[0][at], out[1][at], out[2][at] = anchors[row], classes[row], scores[row]
        for side in range(4):
            out[3][at, side] = boxes[row, side]
    return out
