"""The layouts by name, and what to say when a tensor or an option does not suit one."""

from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_choice
from nonmax.heads._layouts import grids, ssd, yolo
from nonmax.heads._layouts.head import Head, Layout, Options, Shape

LAYOUTS = {**grids.LAYOUTS, **yolo.LAYOUTS, **ssd.LAYOUTS}
SPECIAL_OPTIONS = sorted({name for layout in LAYOUTS.values() for name in layout.takes})
KIN = {
    "yolov4": "yolov3",
    "yolov7": "yolov5",
    **dict.fromkeys(("yolov9", "yolo11", "yolov11", "yolo12", "yolov12"), "yolov8"),
}
CHANNEL_AXES = {"yolov5": 2, "yolov8": 1, "yolox": 2}
MANY_CHANNELS = 500  # more than this, and more than there are anchors: the two axes must be swapped


def read_layout(name: str) -> Layout:
    if isinstance(name, str) and name in KIN:
        raise InputError(f"the output of {name} has the layout {KIN[name]!r}: pass that")
    return LAYOUTS[read_choice(name, "layout", LAYOUTS)]


def describe(name: str, shapes: list[Shape], options: Options) -> Head:
    """What the tensors of a layout hold."""
    layout = read_layout(name)
    if not _fits(name, shapes, options.num_classes):
        raise InputError(_misfit(name, shapes, options.num_classes))
    if len({shape[0] for shape in shapes}) > 1:
        raise InputError(f"the tensors of output differ in their batch axis, the first: {_listed(shapes)}")
    for option in SPECIAL_OPTIONS:
        if getattr(options, option) is not None and option not in layout.takes:
            owners = ", ".join(repr(other) for other in LAYOUTS if option in LAYOUTS[other].takes)
            raise InputError(Argument(option), f"is not an option of layout {name!r}, only of {owners}")
    for option in layout.needs:
        if getattr(options, option) is None:
            raise InputError(Argument("layout"), f"{name!r} needs {option}")
    return layout.describe(shapes, options)


def _fits(name: str, shapes: list[Shape], num_classes: int | None) -> bool:
    layout, axis = LAYOUTS[name], CHANNEL_AXES.get(name.partition("_")[0])
    if layout.tensors not in (None, len(shapes)) or not layout.fits(shapes):
        return False
    if axis is None or len(shapes[0]) != 3:
        return True
    channels, anchors = shapes[0][axis], shapes[0][3 - axis]
    return channels <= max(anchors, MANY_CHANNELS + (num_classes or 0))


def _misfit(name: str, shapes: list[Shape], num_classes: int | None) -> str:
    message = f"layout {name!r} takes {LAYOUTS[name].expected}, not {_listed(shapes)}."
    first, *rest = shapes
    if _fits(name, [(1, *shape) for shape in shapes], num_classes):
        message += " The batch axis comes first: for one image, add it with [None]."
    elif rest and _fits(name, shapes[::-1], num_classes):
        message += " Pass the tensors in the other order."
    elif rest and _fits(name, [first], num_classes):
        message += " Pass output[0] if the others are not needed."
    elif len(first) == 3 and _fits(name, [(first[0], first[2], first[1]), *rest], num_classes):
        message += " If the last two axes are swapped, use swapaxes(1, 2)."
        if max(first[1:]) > MANY_CHANNELS and name.partition("_")[0] in CHANNEL_AXES:
            message += " If there really are so many classes, pass num_classes."
    fitting = ", ".join(repr(other) for other in LAYOUTS if _fits(other, shapes, num_classes))
    return f"{message} {f'Layouts that would fit: {fitting}' if fitting else 'No layout fits'}."


def _listed(shapes: list[Shape]) -> str:
    return " and ".join(map(str, shapes))
