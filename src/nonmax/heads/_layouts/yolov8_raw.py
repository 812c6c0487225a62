"""YOLOv8 and its kin cut before their decoding, as for NPUs: maps of distances and maps of classes."""

from functools import partial
from itertools import groupby
from typing import NamedTuple

from nonmax._cpu.heads.activations import NONE
from nonmax._cpu.heads.decode import SIDES, Cells
from nonmax._cpu.heads.select import Scoring
from nonmax.heads._layouts import slips
from nonmax.heads._layouts.head import OUTPUT, Head, Layout, Level, Map, Misfit, Shape
from nonmax.heads._layouts.maps import are_maps, as_maps, read_maps, strides_of
from nonmax.heads._layouts.options import Options, count_classes, read_activation
from nonmax.heads._layouts.pyramids import cell_table

BINNED, PLAIN = 64, 4  # channels of distances: sixteen bins a side, or as in YOLO26 the distance itself


class Parts(NamedTuple):
    """The maps of one level. Joined, the first two are the same."""

    sides: Map
    classes: Map
    summed: bool  # whether there is a third, RKNN's sum of the scores


def _parts(maps: list[Map], classes: int | None) -> Parts | None:
    if len(maps) == 1:
        return Parts(maps[0], maps[0], False) if maps[0].channels > PLAIN else None
    widths = (PLAIN, BINNED) if classes == BINNED else (BINNED, PLAIN)
    sides = [one for width in widths for one in maps if one.channels == width][:1]
    rest = sorted((one for one in maps if one not in sides), key=lambda one: -one.channels)
    if not sides or [one.channels for one in rest[1:]] not in ([], [1]):
        return None
    return Parts(sides[0], rest[0], len(rest) > 1)


def _levels(maps: list[Map], classes: int | None = None) -> list[Parts]:
    """The finest first. There are none unless all have the same parts."""
    ordered = sorted(maps, key=lambda one: (-one.rows, -one.columns))
    found = [_parts([*level], classes) for _, level in groupby(ordered, lambda one: (one.rows, one.columns))]
    kinds = {
        parts and (parts.sides.channels, parts.classes.channels, parts.sides == parts.classes, parts.summed)
        for parts in found
    }
    return list(filter(None, found)) if len(kinds) == 1 else []


def _fits(shapes: list[Shape]) -> bool:
    return are_maps(shapes) and any(_levels(as_maps(shapes, last)) for last in (False, True))


def _read(options: Options, maps: list[Map]) -> tuple[list[Parts], list[int]]:
    if not (levels := _levels(maps, options.num_classes)):
        raise Misfit(OUTPUT, f"must have the same maps for each level: {_EXPECTED}")
    return levels, strides_of([parts.sides for parts in levels], options)


def _head(shapes: list[Shape], options: Options) -> Head:
    parts, strides = read_maps(shapes, options, partial(_read, options))
    levels = []
    for (sides, classes, _), stride in zip(parts, strides, strict=True):
        table = cell_table(sides.rows, sides.columns, stride, stride, start=0.5)
        levels.append(Level(classes.block(), sides.block(), Cells(SIDES, table)))
    sides, classes, summed = parts[0]
    width, first_class, joined = sides.channels, 0, sides == classes
    plain = joined or classes.channels == PLAIN  # the shapes would also fit four distances
    in_doubt = plain or classes.channels == BINNED
    if joined:
        width = first_class = PLAIN if width <= BINNED or width - PLAIN == options.num_classes else BINNED
    found = slips.classes_for_bins(sides.block(), joined, plain) if width == BINNED and in_doubt else []
    activation = read_activation(options, *(["none"] if summed else ["sigmoid", "none"]))
    if activation != NONE and (joined or width == classes.channels == PLAIN):
        found += slips.classes_before_sides(sides.block(), width == BINNED)
    if summed:
        found += slips.angles_for_sums(classes.block())
    count = count_classes(classes.channels - first_class, options)
    scoring = Scoring(first_class, count, activation=activation)
    return Head(levels, scoring, binned=width == BINNED, slips=found)


_EXPECTED = "(B, 64, H, W) and (B, C, H, W), or the two joined, with channels first or last"
LAYOUTS = {
    "yolov8_raw": Layout(
        f"for each level {_EXPECTED}",
        None,
        _fits,
        _head,
        ("activation", "strides", "channels_last"),
        ("input_size",),
    )
}
