"""What a layout says about its tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.select import Scoring
from nonmax.heads._layouts.options import Options, Size

Shape = tuple[int, ...]
QUERIES = (100, 200, 300, 900)  # the usual numbers of rows from a model that needs no NMS
OUTPUT = Argument("output")


class Misfit(InputError):
    """The tensors are not of this layout. `postprocess` looks for a call that would take them."""


class Decoded(Misfit):
    """They may be of the layout's model, exported with its decoding. Its resize then still holds."""


class Blank(str):
    """In an `Option`, a value that only the caller knows."""

    def __repr__(self) -> str:
        return str(self)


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
    error: InputError  # of which a copy is raised
    confirm: Callable[..., Any] | None = None
    fewest: int = LANES  # anchors that can show it
    boxes: Block | None = None  # if `confirm` gets these too


class Map(NamedTuple):
    tensor: int
    rows: int
    columns: int
    channels: int
    last: bool  # whether the channels come last

    def block(self, per_cell: int = 1) -> Block:
        """Its channels, shared among the anchors of a cell."""
        cells, channels = self.rows * self.columns, self.channels // per_cell
        if self.last:
            return Block(self.tensor, cells * per_cell, channels)
        return Block(self.tensor, cells, channels, True, per_cell)


class Head(NamedTuple):
    levels: list[Level]
    scoring: Scoring
    first_box: int = 0  # a channel
    binned: bool = False  # each side of a box is sixteen logits
    fractions: bool = False  # boxes are decoded as fractions of the input
    clipped: bool = False  # to the input, before suppression
    strict: bool = False  # inverted boxes would mean the wrong format
    oriented: bool = False  # the last channel is an angle
    keypoint_shape: Size | None = None
    prototypes: Map | None = None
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


def listed(shapes: Sequence[Shape]) -> str:
    return (", " if len(shapes) > 2 else " and ").join(map(str, shapes))
