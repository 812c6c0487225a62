"""The options, checked against the tensors' shapes. A video repeats them, so the outcome is remembered."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.arrays import is_tensor
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import (
    FLOAT32,
    FLOAT64,
    read_choice,
    read_limit,
    read_reals,
    read_score_threshold,
    read_threshold,
)
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.engine.checks import MAX_BOXES
from nonmax._cpu.heads.activations import NONE
from nonmax._cpu.heads.decode import Decoding, Scaling
from nonmax._cpu.heads.select import Scoring, Selection
from nonmax._cpu.heads.views import TensorView
from nonmax.heads._checks import make_checks, usual_magnitudes
from nonmax.heads._layouts import describe, read_layout
from nonmax.heads._layouts.head import OUTPUT, Blank, Block, Head
from nonmax.heads._layouts.options import Options, read_input_size
from nonmax.heads._layouts.pyramids import read_strides
from nonmax.heads._prefilters import class_cut, make_prefilter
from nonmax.heads._tensors import Form

RESIZES = ("letterbox", "letterbox_top_left", "stretch")
MASK_FORMATS = ("dense", "rle")
SCALARS = {type(None), bool, int, float, str}
MOST_CLASSES = 1 << 15  # of a head that gives class numbers, unless the caller says more
COARSEST_SCALE = 0.5  # of quantised probabilities


class Stage(NamedTuple):
    """One level of a head, as the kernels read it. Tensors are counted in the order of the output."""

    score_tensor: int
    watched_tensor: int
    box_tensor: int
    extra_tensor: int
    selection: Selection
    decoding: Decoding
    coding: Any
    extra_view: TensorView


class Plan:
    """All of a call that does not depend on the numbers in its tensors. It is shared, so never changed."""

    def __init__(self, layout: str, forms: tuple[Form, ...], options: Options) -> None:
        shapes, dtypes, self._swapped = zip(*forms, strict=True)
        batched = read_layout(layout).batched(list(shapes))
        self._scales = _read_quantization(options.quantization, dtypes)
        self.head = head = describe(layout, batched, options)
        self.layout, self.options, self.images = layout, options, batched[0][0]
        self.real = FLOAT64 if FLOAT64 in dtypes else FLOAT32  # of the results
        self.unmoved = np.empty((0, 4), self.real)  # the placement that moves nothing
        self.checks = make_checks(head.slips, self.view)
        self.stages = list(self._stages(dtypes))
        self.class_labels = _class_labels(options, _class_count(head.scoring, options))
        self.iou_threshold = _iou_threshold(layout, options)
        self.limit = read_limit(options.max_detections)
        (scores, *_, landmarks), (first_class, classes, *_) = head.levels[0], head.scoring
        after_classes = range(first_class + classes, scores.channels - head.oriented)
        self.extras = range(landmarks.channels) if landmarks else after_classes  # channels
        tables = [level.coding.table for level in head.levels if landmarks]
        self.cells = np.vstack([np.empty((0, 6)), *tables])  # that keypoints are measured from, if any

    def view(self, block: Block) -> TensorView:
        tensor, cells, channels, planar, groups = block
        return TensorView(groups, cells, channels, planar != self._swapped[tensor], *self._scales[tensor])

    def _stages(self, dtypes: Sequence[np.dtype]) -> Iterator[Stage]:
        head, options, view = self.head, self.options, self.view
        thresholds = _thresholds(options, head.scoring, self.real)
        scoring = head.scoring._replace(multi_label=bool(options.multi_label), thresholds=thresholds)
        anchors, scaling = 0, _scaling(head, options)
        for scores, boxes, coding, objectness, landmarks in head.levels:
            watched, extras, dtype = objectness or scores, landmarks or scores, dtypes[scores.tensor]
            if scores.tensor == boxes.tensor and scoring.activation == NONE and dtype.kind in "iu":
                _check_scale(view(scores).scale)
            if self.real == FLOAT64:
                dtype = FLOAT64
            elif dtypes[watched.tensor] != dtype:
                raise InputError(
                    OUTPUT, "has its objectness and its classes in different dtypes: convert one"
                )
            prefilter = make_prefilter(view(watched), dtype, scoring)
            cut = class_cut(view(scores), dtype, scoring)
            selection = Selection(view(scores), view(watched), prefilter, cut, scoring, anchors)
            decoding = Decoding(view(boxes), head.first_box, head.binned, anchors, scaling, thresholds)
            tensors = scores.tensor, watched.tensor, boxes.tensor, extras.tensor
            yield Stage(*tensors, selection, decoding, coding, view(extras))
            anchors += scores.groups * scores.cells
        if anchors * max(scoring.classes, 1) > MAX_BOXES:
            raise InputError(OUTPUT, f"has more than {MAX_BOXES:,} scores an image, which is the limit")


def plan_for(layout: str, forms: tuple[Form, ...], options: tuple[Any, ...]) -> Plan:
    """`options` has the fields of `Options`."""
    try:
        return _plan(layout, forms, options, isinstance(options[0], np.generic))
    except TypeError:  # what can change cannot be a key
        named = zip(options, Options._fields, strict=True)
        frozen = tuple([value if type(value) in SCALARS else _frozen(value, name) for value, name in named])
        return _plan(_frozen(layout), forms, frozen, isinstance(frozen[0], np.generic))


def _frozen(value: Any, name: str = "layout") -> Any:
    if isinstance(value, np.ndarray) or is_tensor(value):
        value = value.tolist()
    if isinstance(value, Collection) and not isinstance(value, (str, bytes, Mapping)):
        return tuple([item if type(item) in SCALARS else _frozen(item, name) for item in value])
    if value.__hash__ is None:
        raise InputError(Argument(name), f"cannot be a {type(value).__name__}")
    return value


@lru_cache(maxsize=64)
def _plan(layout: str, forms: tuple[Form, ...], given: tuple[Any, ...], exact: bool) -> Plan:
    """`exact` is only a key: NumPy's score threshold equals Python's, but is not rounded as that is."""
    if any(map(is_tensor, given)):
        raise TypeError("a tensor is hashed by its address")
    return Plan(layout, forms, _read_options(given))


def _read_options(given: tuple[Any, ...]) -> Options:
    options = Options(*map(_frozen, given))
    size, classes = options.input_size, options.num_classes
    if classes is not None and not (hasattr(classes, "__index__") and 0 <= classes <= MAX_BOXES):
        raise InputError(Argument("num_classes"), f"must be a whole number, not {classes!r}")
    if options.resize is not None:
        read_choice(options.resize, "resize", RESIZES)
    mask_format = read_choice(options.mask_format, "mask_format", MASK_FORMATS)
    return options._replace(
        input_size=None if size is None else read_input_size(size),
        num_classes=None if classes is None else operator.index(classes),
        normalized=True if options.normalized else None,
        strides=None if options.strides is None else read_strides(options.strides),
        mask_format=None if mask_format == "dense" else mask_format,
    )


def _iou_threshold(layout: str, options: Options) -> float:
    """No overlap is greater than 1, so that is no NMS."""
    given = read_layout(layout).iou_threshold if options.iou_threshold is None else options.iou_threshold
    if given is None and (options.class_agnostic or options.class_sets is not None):
        raise InputError(
            Argument("class_agnostic" if options.class_agnostic else "class_sets"),
            f"does nothing without NMS, which layout {layout!r} runs only with",
            Option("iou_threshold"),
        )
    return 1.0 if given is None else read_threshold(given)


def _class_count(scoring: Scoring, options: Options) -> int:
    if scoring.label < 0:
        return max(scoring.classes, 1)
    listed = options.score_threshold if isinstance(options.score_threshold, tuple) else ()
    return options.num_classes or len(listed) or MOST_CLASSES


def _check_scale(scale: float) -> None:
    if scale > COARSEST_SCALE:
        raise InputError(
            OUTPUT,
            f"is quantised in steps of {scale:g}, which cannot hold a score from 0 to 1. One scale "
            "cannot serve pixels and scores: export the model with its boxes as fractions, or apart",
        )


def _read_classes(value: Any, name: str, count: int) -> list[int]:
    labels = list(value) if isinstance(value, tuple) else [value]
    for label in labels:
        if isinstance(label, bool) or label not in range(count):
            raise InputError(Argument(name), f"must hold class numbers from 0 to {count - 1}, not {label!r}")
    return [int(label) for label in labels]


def _thresholds(options: Options, scoring: Scoring, real: np.dtype) -> np.ndarray:
    """The `thresholds` of `Scoring`."""
    count, given = _class_count(scoring, options), options.score_threshold
    if isinstance(given, tuple) and len(given) != count:
        raise InputError(
            Argument("score_threshold"), f"must be one number or {count}, one a class, not {len(given)}"
        )
    listed = given if isinstance(given, tuple) else [given]
    exact = np.array([read_score_threshold(one, np.empty(0, real)) for one in listed])
    if scoring.ceiling < np.inf and 1 < exact.max() <= 100:
        raise InputError(
            Argument("score_threshold"), f"is {exact.max():g}, but scores are from 0 to 1, not percentages"
        )
    if scoring.label >= 0:  # a row that scores nothing is padding
        exact = np.maximum(exact, np.finfo(real).tiny)
    thresholds = np.full(count + LANES, np.nan, real)
    with np.errstate(over="ignore"):
        rounded = exact.astype(real)
        thresholds[:count] = np.where(rounded < exact, np.nextafter(rounded, real.type(np.inf)), rounded)
    if options.only_classes is not None:
        unwanted = np.setdiff1d(np.arange(count), _read_classes(options.only_classes, "only_classes", count))
        thresholds[unwanted] = np.nan
    if scoring.background >= 0:
        thresholds[scoring.background] = np.nan
    return thresholds


def _class_labels(options: Options, count: int) -> np.ndarray:
    """A label for each class, or none if each competes only with itself."""
    sets = options.class_sets
    if sets is None:
        return np.zeros(count if options.class_agnostic else 0, np.int64)
    if options.class_agnostic:
        raise InputError(
            Argument("class_agnostic"), "makes all classes compete, so class_sets cannot go with it"
        )
    if not (isinstance(sets, tuple) and all(isinstance(members, tuple) for members in sets)):
        raise InputError(
            Argument("class_sets"), f"must be lists of class numbers, such as [[2, 5, 7]], not {sets!r}"
        )
    class_labels = np.arange(count, dtype=np.int64)
    for number, members in enumerate(sets):
        labels = _read_classes(members, "class_sets", count)
        if twice := [label for label in labels if class_labels[label] >= count]:
            raise InputError(Argument("class_sets"), f"has class {twice[0]} in two sets: join them")
        class_labels[labels] = count + number
    return class_labels


def _scaling(head: Head, options: Options) -> Scaling:
    least, most = usual_magnitudes(head, options)
    scaling = Scaling(least_magnitude=least, most_magnitude=most, strict=head.strict, oriented=head.oriented)
    if options.input_size:
        height, width = map(float, options.input_size)
        if head.fractions or options.normalized:
            scaling = scaling._replace(unit_x=width, unit_y=height)
        if head.clipped:
            scaling = scaling._replace(low=0.0, high_x=width, high_y=height)
    return scaling


def _read_quantization(value: Any, dtypes: Sequence[np.dtype]) -> list[tuple[float, float]]:
    """The scale and zero point of each tensor. TFLite reports (0, 0) for one that is not quantised."""
    pairs = read_reals((0, 0) if value is None else value, "quantization")
    shaped = pairs.shape in ((2,), (len(dtypes), 2))
    if not (shaped and np.isfinite(pairs).all() and (pairs[..., 0] >= 0).all()):
        raise InputError(
            Argument("quantization"), f"must be (scale, zero_point), or one such a tensor, not {value!r}"
        )
    listed = np.broadcast_to(pairs, (len(dtypes), 2)).tolist()
    for dtype, (scale, _) in zip(dtypes, listed, strict=True):
        if scale == 0 and dtype.kind in "iu":
            advice = Option("quantization", Blank("(scale, zero_point)"))
            raise InputError(OUTPUT, f"is {dtype}, so it is quantised: pass", advice)
    return [(scale, zero_point) if scale else (1.0, 0.0) for scale, zero_point in listed]
