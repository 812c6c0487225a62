"""The options, checked against the tensors' shapes. A video repeats them, so the outcome is remembered."""

import operator
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nonmax._arrays import is_tensor
from nonmax._cpu.heads.decoding import Canvas
from nonmax._cpu.heads.selecting import Scoring
from nonmax._cpu.heads.sheets import Sheet
from nonmax._cpu.heads.stages import Stage, Suppression
from nonmax._cpu.screening import MAX_BOXES
from nonmax._cpu.simd import LANES
from nonmax._inputs import FLOAT32, FLOAT64, read_choice, read_floor, read_limit, read_reals, read_threshold
from nonmax.heads.head import Block, Head, Options, Size, read_input_size
from nonmax.heads.layouts import describe
from nonmax.heads.resize import RESIZES
from nonmax.heads.sieves import make_sieve
from nonmax.heads.tensors import Form


class Plan(NamedTuple):
    layout: str
    head: Head
    images: int
    real: np.dtype  # of the results
    stages: list[Stage]
    scoring: Scoring
    one_step: bool  # a lone stage of upright boxes, which is suppressed in the same compiled call
    compiled: dict[int, Any]  # the function of each stage, once it has run
    contests: np.ndarray | None  # a label for each class, unless each competes only with itself
    iou_threshold: float
    limit: int
    extras: range  # channels
    prototypes: Sheet | None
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
        raise ValueError(f"{name} cannot be a {type(value).__name__}")
    return value


@lru_cache(maxsize=64, typed=True)
def _plan(layout: str, fields: tuple[Any, ...], *given: Any) -> Plan:
    if any(map(is_tensor, given)):
        raise TypeError("a tensor is hashed by its address")
    forms, options = [Form(*form) for form in fields], _read_options(given)
    head = describe(layout, [form.shape for form in forms], options)
    real = FLOAT64 if any(form.dtype == FLOAT64 for form in forms) else FLOAT32
    scoring = _scoring(options, head, real)
    contests, limit = _contests(options, max(head.classes, 1)), read_limit(options.max_detections)
    labels = np.arange(max(head.classes, 1), dtype=np.int64) if contests is None else contests
    suppression = Suppression(labels, read_threshold(options.iou_threshold), limit)
    quantization = _read_quantization(options.quantization, forms)

    def sheet(block: Block) -> Sheet:
        planar = block.planar != forms[block.tensor].swapped
        return Sheet(block.groups, block.cells, block.channels, planar, *quantization[block.tensor])

    stages, anchors, canvas, first_box = [], 0, _canvas(head, options), int(head.objectness == 0)
    for scores, boxes, coding in head.levels:
        sieve = make_sieve(sheet(scores), forms[scores.tensor].dtype, scoring)
        stages.append(
            Stage(
                sheet(scores), sheet(boxes), first_box, sieve, scoring, coding, canvas, suppression, anchors
            )
        )
        anchors += scores.groups * scores.cells
    if anchors * max(head.classes, 1) > MAX_BOXES:
        raise ValueError(f"output has more than {MAX_BOXES:,} scores an image, which is the limit")
    return Plan(
        layout=layout,
        head=head,
        images=forms[0].shape[0],
        real=real,
        stages=stages,
        scoring=scoring,
        one_step=len(stages) == 1 and not head.oriented,
        compiled={},
        contests=contests,
        iou_threshold=suppression.threshold,
        limit=limit,
        extras=range(head.first_class + head.classes, head.levels[0].scores.channels - head.oriented),
        prototypes=sheet(head.prototypes) if head.prototypes else None,
        prototype_size=forms[-1].shape[2:],
        input_size=options.input_size,
        resize=read_choice(options.resize, "resize", RESIZES),
    )


def _read_options(given: tuple[Any, ...]) -> Options:
    options = Options(*map(_frozen, given))
    size, classes = options.input_size, options.num_classes
    if classes is not None and not (hasattr(classes, "__index__") and classes >= 0):
        raise ValueError(f"num_classes must be a whole number, not {classes!r}")
    return options._replace(
        input_size=None if size is None else read_input_size(size),
        num_classes=None if classes is None else operator.index(classes),
        normalized=True if options.normalized else None,
    )


def _read_classes(value: Any, name: str, count: int) -> list[int]:
    labels = list(value) if isinstance(value, tuple) else [value]
    for label in labels:
        if isinstance(label, bool) or label not in range(count):
            raise ValueError(f"{name} must hold class numbers from 0 to {count - 1}, not {label!r}")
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
        floors=_floors(options, head, real),
    )


def _floors(options: Options, head: Head, real: np.dtype) -> np.ndarray:
    """The `floors` of `Scoring`."""
    count, given = max(head.classes, 1), options.score_threshold
    if isinstance(given, tuple) and len(given) != count:
        raise ValueError(f"score_threshold must be one number or {count}, one a class, not {len(given)}")
    exact = np.array(
        [read_floor(one, np.empty(0, real)) for one in (given if isinstance(given, tuple) else [given])]
    )
    if head.ceiling < np.inf and 1 < exact.max() <= 100:
        raise ValueError(f"score_threshold is {exact.max():g}, but scores are from 0 to 1, not percentages")
    floors = np.full(count + LANES, np.nan, real)
    with np.errstate(over="ignore"):
        rounded = exact.astype(real)
        floors[:count] = np.where(rounded < exact, np.nextafter(rounded, real.type(np.inf)), rounded)
    if options.only_classes is not None:
        unwanted = np.setdiff1d(np.arange(count), _read_classes(options.only_classes, "only_classes", count))
        floors[unwanted] = np.nan
    if head.background >= 0:
        floors[head.background] = np.nan
    return floors


def _contests(options: Options, count: int) -> np.ndarray | None:
    sets = options.class_sets
    if sets is None:
        return np.zeros(count, np.int64) if options.class_agnostic else None
    if options.class_agnostic:
        raise ValueError("class_agnostic makes all classes compete, so class_sets cannot go with it")
    if not (isinstance(sets, tuple) and all(isinstance(members, tuple) for members in sets)):
        raise ValueError(f"class_sets must be lists of class numbers, such as [[2, 5, 7]], not {sets!r}")
    contests = np.arange(count, dtype=np.int64)
    for number, members in enumerate(sets):
        labels = _read_classes(members, "class_sets", count)
        if twice := [label for label in labels if contests[label] >= count]:
            raise ValueError(f"class_sets has class {twice[0]} in two sets: join them")
        contests[labels] = count + number
    return contests


def _canvas(head: Head, options: Options) -> Canvas:
    canvas = Canvas(oriented=head.oriented)
    if options.input_size:
        height, width = map(float, options.input_size)
        if head.fractions or options.normalized:
            canvas = canvas._replace(unit_x=width, unit_y=height)
        if head.clipped:
            canvas = canvas._replace(low=0.0, high_x=width, high_y=height)
    return canvas


def _read_quantization(value: Any, forms: list[Form]) -> list[tuple[float, float]]:
    """The scale and zero point of each tensor. TFLite reports (0, 0) for one that is not quantised."""
    pairs = read_reals((0, 0) if value is None else value, "quantization")
    if (
        pairs.shape not in ((2,), (len(forms), 2))
        or not np.isfinite(pairs).all()
        or (pairs[..., 0] < 0).any()
    ):
        raise ValueError(f"quantization must be (scale, zero_point), or one such a tensor, not {value!r}")
    found = []
    for form, (scale, zero_point) in zip(
        forms, np.broadcast_to(pairs, (len(forms), 2)).tolist(), strict=True
    ):
        if scale == 0 and form.dtype.kind in "iu":
            raise ValueError(
                f"output is {form.dtype}, so it is quantised: pass quantization=(scale, zero_point)"
            )
        found.append((scale, zero_point) if scale else (1.0, 0.0))
    return found
