"""Tensors with rows and columns, whose channels may come first or last: maps and prototypes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nonmax._core.errors import InputError, Option
from nonmax.heads._layouts.head import OUTPUT, Blank, Map, Misfit, Shape, listed
from nonmax.heads._layouts.options import Options

Reading = TypeVar("Reading")
OBLONG = 4  # a map whose sides differ by more than this has probably been read from the wrong end


def as_maps(shapes: Sequence[Shape], last: bool) -> list[Map]:
    """A map of five axes has the anchors of a cell where one of four has its channels."""
    maps = []
    for tensor, (_, *axes) in enumerate(shapes):
        rows, columns, channels = axes[:3] if last else (*axes[1:3], axes[0])
        maps.append(Map(tensor, rows, columns, channels * (axes[3] if len(axes) == 4 else 1), last))
    return maps


def are_maps(shapes: Sequence[Shape], axes: tuple[int, ...] = (4,)) -> bool:
    return all(len(shape) in axes and 0 not in shape[1:] for shape in shapes)


def read_maps(shapes: Sequence[Shape], options: Options, read: Callable[[list[Map]], Reading]) -> Reading:
    """What `read` makes of the maps, with their channels at whichever end it accepts."""

    def oblong(last: bool) -> float:
        return max(max(one[1:3]) / min(one[1:3]) for one in as_maps(shapes, last))

    ends = sorted([False, True], key=oblong) if options.channels_last is None else [options.channels_last]
    if not options.input_size:  # which would tell a wrong reading by its proportions
        ends = [last for last in ends if oblong(last) <= OBLONG] or ends
    readings, errors = [], []
    for last in map(bool, ends):
        try:
            readings.append(read(as_maps(shapes, last)))
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) > 1:
        raise InputError(
            OUTPUT,
            f"has {listed(shapes)}, whose channels could come first or last: pass",
            Option("channels_last", Blank("False or True")),
        )
    return readings[0]


def strides_of(maps: Sequence[Map], options: Options) -> list[int]:
    """The stride of each map. Of three levels or more, two are 8 and 32 unless the caller says otherwise."""
    height, width = options.input_size
    for _, rows, columns, _, _ in maps:
        if height % rows or height * columns != width * rows:
            raise _wrong_size(f"a map of {rows} x {columns} cells, which are not squares at", options)
    strides = [height // one.rows for one in maps]
    levels = tuple(sorted(set(strides)))
    usual = len(levels) < 3 or {8, 32} <= {*levels}
    if not (levels == options.strides if options.strides else usual):
        finest, first = max(maps, key=lambda one: one.rows), (options.strides or [8])[0]
        raise InputError(
            OUTPUT,
            f"has maps whose strides would be {levels} at input_size {height, width}: pass",
            Option("input_size", (finest.rows * first, finest.columns * first)),
            "; or if these are the model's strides,",
            Option("strides", levels),
        )
    return strides


def read_prototypes(shape: Shape, room: int, options: Options) -> Map:
    """The second tensor of a segmentation model. The first has `room` channels for their coefficients."""
    height, width = options.input_size

    def read(maps: list[Map]) -> Map:
        _, rows, columns, count, _ = found = maps[0]._replace(tensor=1)
        if count > room:
            raise Misfit(OUTPUT, f"has {count} prototypes in {shape}, but room for only {room} coefficients")
        if abs(rows * width - columns * height) >= max(height, width):
            raise _wrong_size(
                f"prototypes of {rows} x {columns}, whose proportions are not those of", options
            )
        return found

    return read_maps([shape], options, read)


def _wrong_size(cause: str, options: Options) -> InputError:
    advice = "sizes are (height, width), so pass the model's", Option("input_size", Blank("(height, width)"))
    return InputError(OUTPUT, f"has {cause} input_size {options.input_size}:", *advice)
