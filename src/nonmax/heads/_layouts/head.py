"""What a layout says about its tensors, and the options that it may consult."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_choice, read_reals
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX

Shape = tuple[int, ...]
Size = tuple[int, int]
PROBABILITY = 1.1  # the most that passes for one: quantised outputs overshoot a little
ACTIVATIONS = {"none": NONE, "sigmoid": SIGMOID, "softmax": SOFTMAX}
QUERIES = (100, 200, 300, 900)  # the usual numbers of rows from a model that needs no NMS
COCO_KEYPOINTS = (17, 3)
OUTPUT = Argument("output")


class Misfit(InputError):
    """The tensors are not of this layout. `postprocess` looks for a call that would take them."""


class Blank(str):
    """In an `Option`, a value that only the caller knows."""

    def __repr__(self) -> str:
        return str(self)


class Options(NamedTuple):
    """The arguments of `postprocess` that stay the same from call to call, with tuples for lists."""

    score_threshold: Any
    iou_threshold: Any
    multi_label: Any
    class_agnostic: Any
    max_detections: Any
    num_classes: Any
    input_size: Any
    resize: Any
    only_classes: Any
    class_sets: Any
    quantization: Any
    normalized: Any
    anchors: Any
    scale_xy: Any
    keypoint_shape: Any
    priors: Any  # only whether there are any: True or None
    variances: Any
    background: Any
    activation: Any
    box_format: Any
    strides: Any
    channels_last: Any
    mask_format: Any


UNSET = Options._make(None for _ in Options._fields)._replace(mask_format="dense")


class Block(NamedTuple):
    """One of the tensors, seen as `groups` blocks of `cells` anchors by `channels` for each image."""

    tensor: int
    cells: int
    channels: int
    planar: bool = False
    groups: int = 1


class Level(NamedTuple):
    scores: Block
    boxes: Block
    coding: Any
    objectness: Block | None = None  # if it has a tensor of its own
    landmarks: Block | None = None  # which are measured from the cells of the coding


class Sign(NamedTuple):
    """The highest of `span` channels from `channel` on, less the channel `minus`, is within bounds."""

    channel: int
    low: Any = -np.inf  # one number, or one for each sampled anchor
    high: Any = np.inf
    span: int = 1
    minus: int = -1


class Slip(NamedTuple):
    """A mistake that the numbers can show.

    Each call looks for the signs in a few anchors. Only if most have them all is `confirm` asked, which
    gets the block as (anchors, channels). Without it, the signs are enough.
    """

    block: Block
    signs: list[Sign]
    error: Callable[[], InputError]
    confirm: Callable[[np.ndarray], Any] | None = None
    fewest: int = LANES  # anchors that can show it
    boxed: bool = False  # whether `confirm` gets the anchors' boxes too, as four more channels


class Prototypes(NamedTuple):
    block: Block
    rows: int
    columns: int


class Head(NamedTuple):
    levels: list[Level]
    first_class: int  # a channel
    classes: int
    objectness: int = -1  # a channel
    first_box: int = 0  # a channel
    label: int = -1  # the channel of a class number, in a head that has chosen each row's class
    binned: bool = False  # each side of a box is sixteen logits
    activation: int = NONE
    background: int = -1
    geometric: bool = False  # a score is the geometric mean of objectness and class
    ceiling: float = PROBABILITY
    fractions: bool = False  # boxes are decoded as fractions of the input
    clipped: bool = False  # to the input, before suppression
    strict: bool = False  # inverted boxes would mean the wrong format
    oriented: bool = False  # the last channel is an angle
    keypoint_shape: Size | None = None
    prototypes: Prototypes | None = None
    slips: Sequence[Slip] = ()


class Layout(NamedTuple):
    expected: str  # the shapes, for messages
    tensors: int | None  # how many; None if that varies
    fits: Callable[[list[Shape]], bool]
    describe: Callable[[list[Shape], Options], Head]
    takes: tuple[str, ...] = ()  # options that not every layout has
    needs: tuple[str, ...] = ()
    resize: str = "letterbox"
    iou_threshold: float | None = 0.45  # None for no NMS
    channel_axis: int | None = None  # of a first tensor that also has an axis of anchors
    batchless: bool = False  # whether its usual exports have no batch axis

    def batched(self, shapes: list[Shape]) -> list[Shape]:
        lacking = self.batchless and all(len(shape) == 2 for shape in shapes)
        return [(1, *shape) for shape in shapes] if lacking else shapes


def read_activation(options: Options, usual: str, *others: str) -> int:
    given = usual if options.activation is None else options.activation
    return ACTIVATIONS[read_choice(given, "activation", (usual, *others))]


def read_background(options: Options, channels: int, usual: int) -> int:
    given = options.background
    if given is None or given == "none":
        return usual if given is None else -1
    if given not in range(-channels, channels):
        raise InputError(
            Argument("background"), f"must be one of the {channels} classes, or 'none', not {given!r}"
        )
    return int(given) % channels


def read_keypoint_shape(options: Options) -> Size:
    given = COCO_KEYPOINTS if options.keypoint_shape is None else options.keypoint_shape
    points, columns = read_pair(given, "keypoint_shape", "(points, 2 or 3)")
    if columns not in (2, 3):
        raise InputError(Argument("keypoint_shape"), f"must be (points, 2 or 3), not {given}")
    return points, columns


def listed(shapes: Sequence[Shape]) -> str:
    return (", " if len(shapes) > 2 else " and ").join(map(str, shapes))


def count_classes(room: int, options: Options, extras: int | None = None, least: int = 1) -> int:
    """How many of `room` channels are classes. `extras` of them are not, if the layout knows."""
    given, most = options.num_classes, room - (extras or 0)
    beside = f" beside the {extras} extra ones" if extras else ""
    if most < least:
        raise InputError(OUTPUT, f"has no channels left for classes{beside}")
    if given is not None and not (most if extras is not None else least) <= given <= most:
        raise InputError(
            Argument("num_classes"), f"is {given}, but output has channels for {most} classes{beside}"
        )
    return most if given is None else given


def read_positives(value: Any, name: str) -> np.ndarray:
    numbers = read_reals(value, name).astype(np.float64)
    if not (numbers.size and np.isfinite(numbers).all() and (numbers > 0).all()):
        raise InputError(Argument(name), f"must be positive numbers, not {value!r}")
    return numbers


def read_pair(value: Any, name: str, meaning: str = "(height, width)") -> Size:
    """Two whole numbers from 1 up."""
    pair = read_positives(value, name)
    if pair.shape != (2,) or (pair % 1).any():
        hint = ": for a photo, pass its shape[:2]" if pair.shape == (3,) else ""
        raise InputError(Argument(name), f"must be {meaning} in whole numbers, not {value!r}{hint}")
    return int(pair[0]), int(pair[1])


def read_input_size(value: Any) -> Size:
    return read_pair(value if np.ndim(value) else (value, value), "input_size")
