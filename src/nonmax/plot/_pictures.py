"""Still pictures. Each is a Pillow image: a notebook displays it, and `.save(path)` writes it."""

from PIL import Image

from nonmax._api.explain import explain
from nonmax._api.nms import nms
from nonmax._core.arrays import ArrayLike
from nonmax._core.errors import InputError
from nonmax.plot._backdrop import Photo
from nonmax.plot._canvas import GAP, captioned, montage
from nonmax.plot._scene import Names, Scene, counted, metric_name


def before_after(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    image: Photo | None = None,
    classes: ArrayLike | None = None,
    names: Names | None = None,
    class_agnostic: bool = False,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
    size: int = 720,
) -> Image.Image:
    """Draw one image's candidates beside the boxes that `nms` keeps.

    Options not listed here are those of `nms`.

    Args:
        boxes: (N, 4), or as many columns as the box format has: in the photo's pixels, or fractions of it.
        scores: (N,).
        iou_threshold: A box is removed when it overlaps a kept one by more than this.
        image: The photo, as a path, a Pillow image or an RGB array. Without one, a blank grid.
        classes: (N,) labels, which colour and name the boxes.
        names: What to call each class: a list or a dictionary.
        class_agnostic: Let boxes of different classes remove each other.
        size: The longer side of each panel, in pixels.

    Example:
        >>> from nonmax.plot import before_after
        >>> before_after([[0, 0, 10, 10], [1, 1, 11, 11]], [0.9, 0.8], size=300).size
        (648, 390)
    """
    explanation = explain(
        boxes,
        scores,
        iou_threshold,
        classes=None if class_agnostic else classes,
        score_threshold=score_threshold,
        max_detections=max_detections,
        box_format=box_format,
        metric=metric,
    )
    scene = Scene(boxes, scores, image, classes, names, box_format, size, explanation)
    given = counted(len(scene.scores), "candidate")
    if score_threshold is not None:
        given += f", {scene.passing.sum():,} scoring {score_threshold:g} or more"
    kept = f"{scene.kept.sum():,} kept at {metric_name(metric)} threshold {iou_threshold:g}"
    panels = [captioned(scene.before(), "Before NMS", given), captioned(scene.after(), "After NMS", kept)]
    wide = scene.backdrop.width > 2 * scene.backdrop.height
    return montage([[panel] for panel in panels] if wide else [panels], margin=GAP)


def draw(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    image: Photo | None = None,
    classes: ArrayLike | None = None,
    names: Names | None = None,
    box_format: str = "xyxy",
    title: str | None = None,
    size: int = 720,
) -> Image.Image:
    """Draw every box with its label: the result of `soft_nms`, `merge` or any other method.

    The options are those of `before_after`, and `title` is written above the picture.

    Example:
        >>> from nonmax.plot import draw
        >>> draw([[50, 50, 60, 20, 30]], [0.9], classes=["ship"], box_format="cxcywh_deg").width
        720
    """
    nms(boxes, scores, classes=classes, box_format=box_format, max_detections=1)  # refuses bad input by name
    scene = Scene(boxes, scores, image, classes, names, box_format, size)
    picture = scene.after()
    return picture if title is None else captioned(picture, title, counted(len(scene.scores), "box"))


def side_by_side(*pictures: Image.Image) -> Image.Image:
    """Put pictures in a row, to compare methods or thresholds.

    Example:
        >>> from nonmax.plot import draw, side_by_side
        >>> panel = draw([[0, 0, 10, 10]], [0.9], size=200)
        >>> side_by_side(panel, panel).size
        (448, 232)
    """
    if not pictures:
        raise InputError("side_by_side needs at least one picture")
    return montage([pictures], margin=GAP)
