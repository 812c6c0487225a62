"""The options that a layout may consult, and the readers of those that several share."""

from typing import Any, NamedTuple

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_choice, read_reals
from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX

Size = tuple[int, int]
ACTIVATIONS = {"none": NONE, "sigmoid": SIGMOID, "softmax": SOFTMAX}
COCO_KEYPOINTS = (17, 3)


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


def read_activation(options: Options, usual: str, *others: str) -> int:
    given = usual if options.activation is None else options.activation
    return ACTIVATIONS[read_choice(given, "activation", dict.fromkeys([usual, *others]))]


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
