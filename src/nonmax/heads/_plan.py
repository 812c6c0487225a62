"""The options, checked against the tensors' shapes. A video repeats them, so the outcome is remembered."""

import operator
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.arrays import is_tensor
from nonmax._core.errors import Argument, InputError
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
from nonmax._cpu.heads.decode import Scaling
from nonmax._cpu.heads.prefilters import Prefilter
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.heads.views import TensorView
from nonmax.heads._layouts import describe
from nonmax.heads._layouts.head import Block, Head, Options, Size, read_input_size
from nonmax.heads._prefilters import make_prefilter
from nonmax.heads._resize import RESIZES
from nonmax.heads._tensors import Form


class Stage(NamedTuple):
    """One level of a head, as the kernels read it."""

    score_tensor: int
    scores: TensorView
    prefilter: Prefilter
    box_tensor: int
    boxes: TensorView
    coding: Any
    first_anchor: int


class Plan(NamedTuple):
    layout: str
    head: Head
    images: int
    real: np.dtype  # of the results
    stages: list[Stage]
    scoring: Scoring
    scaling: Scaling
    first_box: int  # a channel
    class_labels: np.ndarray | None  # a label for each class, unless each competes only with itself
    iou_threshold: float
    limit: int
    extras: range  # channels
    prototypes: TensorView | None
    prototype_size: tuple[int, ...]
    input_size: Size | None
    resize: str


def plan_for(layout: str, forms: tuple[Any, ...], *options: Any) -> Plan:
    """`forms` has the fields of a `Form` for each tensor, and `options` are those of `Options`."""
    try:
        return _plan(layout, forms, *options)
    except TypeError:  # what can change cannot be a key
        return _plan(_frozen(layout), forms, *map(_frozen, options, Options._fields))


def _frozen(value: Any, name: str = "layout") -> Any:
    if isinstance(value, np.ndarray) or is_tensor(value):
        value = value.tolist()
    if isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping):
        return tuple([item if type(item) in (int, float) else _frozen(item, name) for item in value])
    if value.__hash__ is None:
        raise InputError(Argument(name), f"cannot be a {type(value).__name__}")
    return value


@lru_cache(maxsize=64, typed=True)
def _plan(layout: str, fields: tuple[Any, ...], *given: Any) -> Plan:
    if any(map(is_tensor, given)):
        raise TypeError("a tensor is hashed by its address")
    forms, options = [Form(*form) for form in fields], _read_options(given)
    head = describe(layout, [form.shape for form in forms], options)
    real = FLOAT64 if any(form.dtype == FLOAT64 for form in forms) else FLOAT32
    scoring = _scoring(options, head, real)
    quantization = _read_quantization(options.quantization, forms)

    def view(block: Block) -> TensorView:
        planar = block.planar != forms[block.tensor].swapped
        return TensorView(block.groups, block.cells, block.channels, planar, *quantization[block.tensor])

    stages, anchors = [], 0
    for scores, boxes, coding in head.levels:
        prefilter = make_prefilter(
            view(scores), real if real == FLOAT64 else forms[scores.tensor].dtype, scoring
        )
        stages.append(
            Stage(scores.tensor, view(scores), prefilter, boxes.tensor, view(boxes), coding, anchors)
        )
        anchors += scores.groups * scores.cells
    if anchors * max(head.classes, 1) > MAX_BOXES:
        raise InputError(
            Argument("output"), f"has more than {MAX_BOXES:,} scores an image, which is the limit"
        )
    return Plan(
        layout=layout,
        head=head,
        images=forms[0].shape[0],
        real=real,
        stages=stages,
        scoring=scoring,
        scaling=_scaling(head, options),
        first_box=int(head.objectness == 0),
        class_labels=_class_labels(options, max(head.classes, 1)),
        iou_threshold=read_threshold(options.iou_threshold),
        limit=read_limit(options.max_detections),
        extras=range(head.first_class + head.classes, head.levels[0].scores.channels - head.oriented),
        prototypes=view(head.prototypes) if head.prototypes else None,
        prototype_size=forms[-1].shape[2:],
        input_size=options.input_size,
        resize=read_choice(options.resize, "resize", RESIZES),
    )


def _read_options(given: tuple[Any, ...]) -> Options:
    options = Options(*map(_frozen, given))
    size, classes = options.input_size, options.num_classes
    if classes is not None and not (hasattr(classes, "__index__") and classes >= 0):
        raise InputError(Argument("num_classes"), f"must be a whole number, not {classes!r}")
    return options._replace(
        input_size=None if size is None else read_input_size(size),
        num_classes=None if classes is None else operator.index(classes),
        normalized=True if options.normalized else None,
    )


def _read_classes(value: Any, name: str, count: int) -> list[int]:
    labels = list(value) if isinstance(value, tuple) else [value]
    for label in labels:
        if isinstance(label, bool) or label not in range(count):
            raise InputError(Argument(name), f"must hold class numbers from 0 to {count - 1}, not {label!r}")
    return [int(label) for label in labels]


def _scoring(options: Options, head: Head, real: np.dtype) -> Scoring:
    return Scoring(
        objectness=head.objectness,
        first_class=head.first_class,
        classes=head.classes,
        activation=head.activation,
        background=head.background,
        ceiling=head.ceiling,
        multi_label=bool(options.multi_label),
        thresholds=_thresholds(options, head, real),
    )


def _thresholds(options: Options, head: Head, real: np.dtype) -> np.ndarray:
    """The `thresholds` of `Scoring`."""
    count, given = max(head.classes, 1), options.score_threshold
    if isinstance(given, tuple) and len(given) != count:
        raise InputError(
            Argument("score_threshold"), f"must be one number or {count}, one a class, not {len(given)}"
        )
    exact = np.array(
        [
            read_score_threshold(one, np.empty(0, real))
            for one in (given if isinstance(given, tuple) else [given])
        ]
    )
    if head.ceiling < np.inf and 1 < exact.max() <= 100:
        raise InputError(
            Argument("score_threshold"), f"is {exact.max():g}, but scores are from 0 to 1, not percentages"
        )
    thresholds = np.full(count + LANES, np.nan, real)
    with np.errstate(over="ignore"):
        rounded = exact.astype(real)
        thresholds[:count] = np.where(rounded < exact, np.nextafter(rounded, real.type(np.inf)), rounded)
    if options.only_classes is not None:
        unwanted = np.setdiff1d(np.arange(count), _read_classes(options.only_classes, "only_classes", count))
        thresholds[unwanted] = np.nan
    if head.background >= 0:
        thresholds[head.background] = np.nan
    return thresholds


def _class_labels(options: Options, count: int) -> np.ndarray | None:
    sets = options.class_sets
    if sets is None:
        return np.zeros(count, np.int64) if options.class_agnostic else None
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
    scaling = Scaling(oriented=head.oriented)
    if options.input_size:
        height, width = map(float, options.input_size)
        if head.fractions or options.normalized:
            scaling = scaling._replace(unit_x=width, unit_y=height)
        if head.clipped:
            scaling = scaling._replace(low=0.0, high_x=width, high_y=height)
    return scaling


def _read_quantization(value: Any, forms: list[Form]) -> list[tuple[float, float]]:
    """The scale and zero point of each tensor. TFLite reports (0, 0) for one that is not quantised."""
    pairs = read_reals((0, 0) if value is None else value, "quantization")
    if (
        pairs.shape not in ((2,), (len(forms), 2))
        or not np.isfinite(pairs).all()
        or (pairs[..., 0] < 0).any()
    ):
        raise InputError(
            Argument("quantization"), f"must be (scale, zero_point), or one such a tensor, not {value!r}"
        )
    found = []
    for form, (scale, zero_point) in zip(
        forms, np.broadcast_to(pairs, (len(forms), 2)).tolist(), strict=True
    ):
        if scale == 0 and form.dtype.kind in "iu":
            raise InputError(
                Argument("output"),
                f"is {form.dtype}, so it is quantised: pass quantization=(scale, zero_point)",
            )
        found.append((scale, zero_point) if scale else (1.0, 0.0))
    return found
