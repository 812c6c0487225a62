"""What a layout says about its tensors, and the options that it may consult."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_reals
from nonmax._cpu.heads.activations import NONE

Shape = tuple[int, ...]
Size = tuple[int, int]
PROBABILITY = 1.1  # the most that passes for one: quantised outputs overshoot a little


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


class Head(NamedTuple):
    levels: list[Level]
    first_class: int  # a channel
    classes: int
    objectness: int = -1  # a channel; if it is the first, the box follows it
    activation: int = NONE
    background: int = -1
    ceiling: float = PROBABILITY
    fractions: bool = False  # boxes are decoded as fractions of the input
    clipped: bool = False  # to the input, before suppression
    oriented: bool = False  # the last channel is an angle
    keypoint_shape: Size | None = None
    prototypes: Block | None = None


class Layout(NamedTuple):
    expected: str  # the shapes, for messages
    tensors: int | None  # how many; None for any number
    fits: Callable[[list[Shape]], bool]
    describe: Callable[[list[Shape], Options], Head]
    takes: tuple[str, ...] = ()  # options that not every layout has
    needs: tuple[str, ...] = ()


def count_classes(room: int, options: Options, extras: int | None = None, least: int = 1) -> int:
    """How many of `room` channels are classes. `extras` of them are not, if the layout knows."""
    given, most = options.num_classes, room - (extras or 0)
    beside = f" beside the {extras} extra ones" if extras else ""
    if most < least:
        raise InputError(Argument("output"), f"has no channels left for classes{beside}")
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
