"""The layouts by name, and what to say when a tensor or an option does not suit one."""

from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_choice
from nonmax._cpu.heads.activations import NONE
from nonmax._cpu.heads.select import PROBABILITY
from nonmax.heads._layouts import faces, grids, queries, slips, ssd, yolo, yolov8_raw
from nonmax.heads._layouts.head import OUTPUT, QUERIES, Blank, Head, Layout, Misfit, Shape, Slip, listed
from nonmax.heads._layouts.options import Options

LAYOUTS = {
    name: layout
    for family in (grids, yolo, yolov8_raw, queries, faces, ssd)
    for name, layout in family.LAYOUTS.items()
}
SPECIAL_OPTIONS = sorted({name for layout in LAYOUTS.values() for name in layout.takes})
MODELS = {
    "yolov4": "yolov3",
    "yolov7": "yolov5",
    **dict.fromkeys(("yolov9", "yolo11", "yolov11", "yolo12", "yolov12"), "yolov8"),
    **dict.fromkeys(("yolov10", "yolo10", "yolo26", "yolov26"), "end2end"),
    **dict.fromkeys(("rtdetrv2", "dfine", "deim"), "rtdetr"),
    "ultraface": "ssd",
}
SIZES = (*"nsmblx", "nano", "tiny")
MANY_CHANNELS = 500  # more than this, and more than there are anchors: the two axes must be swapped


def read_layout(name: str) -> Layout:
    if isinstance(name, str) and name not in LAYOUTS and (layout := _layout_of_model(name)):
        raise InputError(
            Argument("layout"),
            f"names a model: {name} has the layout {layout!r}, so pass",
            Option("layout", layout),
        )
    return LAYOUTS[read_choice(name, "layout", LAYOUTS)]


def _layout_of_model(name: str) -> str | None:
    """The layout of a model, such as YOLO11-seg or RT-DETR."""
    first, *rest = name.lower().replace("-", "_").split("_")
    words = [first, *(word for word in rest if word not in SIZES)]
    family = MODELS.get(words[0]) or MODELS.get(words[0].rstrip("nsmblx")) or words[0].rstrip("nsmblx")
    guesses = "_".join(words), "".join(words), MODELS.get("".join(words)), "_".join([family, *words[1:]])
    return family if family == "end2end" else next((guess for guess in guesses if guess in LAYOUTS), None)


def describe(name: str, shapes: list[Shape], options: Options) -> Head:
    """What the tensors of a layout hold."""
    layout = read_layout(name)
    if not fits(name, shapes, options.num_classes):
        raise Misfit(
            OUTPUT, f"does not suit layout {name!r}, which takes {layout.expected}, not {listed(shapes)}"
        )
    if len({shape[0] for shape in shapes}) > 1:
        raise InputError(OUTPUT, f"has tensors that differ in their batch axis, the first: {listed(shapes)}")
    for option in SPECIAL_OPTIONS:
        if getattr(options, option) is not None and option not in layout.takes:
            owners = ", ".join(repr(other) for other in LAYOUTS if option in LAYOUTS[other].takes)
            raise InputError(Argument(option), f"is not an option of layout {name!r}, only of {owners}")
    for option in layout.needs:
        if getattr(options, option) is None:
            raise InputError(Argument("layout"), f"{name!r} needs", Option(option, Blank("...")))
    head = layout.describe(shapes, options)
    if options.mask_format and not head.prototypes:
        raise InputError(Argument("mask_format"), "needs the prototypes of a segmentation model in output")
    return head._replace(slips=[*head.slips, *_activation_slips(head, layout)])


def fits(name: str, shapes: list[Shape], num_classes: int | None) -> bool:
    """Whether the shapes could be those of the layout, whatever the other options."""
    layout = LAYOUTS[name]
    shapes, axis = layout.batched(shapes), layout.channel_axis
    if layout.tensors not in (None, len(shapes)) or not layout.fits(shapes):
        return False
    if axis is None or shapes[0][axis] <= shapes[0][3 - axis]:
        return True
    if num_classes is None and shapes[0][axis] in QUERIES:
        return False
    return shapes[0][axis] <= MANY_CHANNELS + (num_classes or 0)


def _activation_slips(head: Head, layout: Layout) -> list[Slip]:
    scoring, block = head.scoring, head.levels[0].objectness or head.levels[0].scores
    if scoring.activation != NONE:
        return slips.probabilities_for_logits(block, scoring, head.binned)
    if scoring.ceiling > PROBABILITY:
        return []
    channel = scoring.objectness if scoring.objectness >= 0 else scoring.first_class
    remedy = "softmax" if scoring.background >= 0 else "sigmoid"
    return slips.logits_for_probabilities(block, channel, remedy if "activation" in layout.takes else None)
