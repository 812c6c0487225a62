"""Still pictures. Each is a Pillow image: a notebook displays it, and `.save(path)` writes it."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from nonmax._api.nms import nms
from nonmax._api.point_nms import point_nms
from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import InputError
from nonmax.plot._canvas import GAP, captioned, montage
from nonmax.plot._figures import POINT, read_shapes
from nonmax.plot._photos import Photo
from nonmax.plot._results import Results
from nonmax.plot._scene import Scene, counted, scene_of
from nonmax.plot._view import Names, View


def before_after(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float | None = None,
    *,
    image: Photo | None = None,
    classes: ArrayLike | None = None,
    names: Names | None = None,
    class_agnostic: bool = False,
    box_format: str = "xyxy",
    size: int = 720,
    region: ArrayLike | None = None,
    extent: ArrayLike | None = None,
    tiles: ArrayLike | None = None,
    row_names: Sequence[object] | None = None,
    **options: Any,
) -> Image.Image:
    """Draw one image's candidates beside what `nms`, or another method, makes of them.

    Args:
        boxes: Any shapes, as for `nms`: in the photo's pixels, in fractions of it, or on its map.
        scores: (N,).
        iou_threshold: By default the method's own: 0.5 for NMS.
        image: The photo, as a path, a Pillow image or an RGB array. Without one, a blank grid.
        classes: (N,) labels, which colour and name the boxes.
        names: What to call each class: a list or a dictionary.
        class_agnostic: Let boxes of different classes remove each other.
        box_format: As for `nms`; or "point", with the `radius` and `distance` of `point_nms`.
        size: The longer side of each panel, in pixels.
        region: Show only this part: left, top, right and bottom in the shapes' coordinates, or the start
            and end of intervals. The method still sees every row.
        extent: The photo's left, top, right and bottom in the shapes' coordinates, where those are not its
            pixels and it has no GeoTIFF tags or world file.
        tiles: As for `join_tiles`. Their borders are drawn, whatever the method.
        row_names: What to call each row instead of its number, where a label says which were joined.
        options: Those of `explain`: `method`, `score_threshold`, `max_detections`, `metric`, `sigma`...

    Example:
        >>> from nonmax.plot import before_after
        >>> before_after([[0, 0, 10, 10], [1, 1, 11, 11]], [0.9, 0.8], size=300).size
        (648, 390)
    """
    view = View(image, size, region, extent, tiles, names, row_names)
    scene = scene_of(boxes, scores, iou_threshold, classes, class_agnostic, box_format, view, **options)
    (given, kept), name = scene.notes(), scene.results.name
    panels = [
        captioned(scene.before(), f"Before {name}", given),
        captioned(scene.after(), f"After {name}", kept),
    ]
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
    region: ArrayLike | None = None,
    extent: ArrayLike | None = None,
    tiles: ArrayLike | None = None,
) -> Image.Image:
    """Draw every shape with its label: the result of `soft_nms`, `merge` or any other method.

    The options are those of `before_after`, and `title` is written above the picture.

    Example:
        >>> from nonmax.plot import draw
        >>> draw([[50, 50, 60, 20, 30]], [0.9], classes=["ship"], box_format="cxcywh_deg").width
        720
    """
    view = View(image, size, region, extent, tiles, names)
    boxes = read_shapes(boxes, box_format, tiles)
    if box_format == POINT:  # either refuses bad input by name
        point_nms(boxes, scores, 0, classes=classes, max_detections=1)
    else:
        nms(boxes, scores, classes=classes, box_format=box_format, max_detections=1)
    results = Results.as_given(to_numpy(scores, "scores").astype(float))
    scene = Scene(boxes, classes, box_format, results, view)
    picture = scene.after()
    return picture if title is None else captioned(picture, title, counted(len(scene.shown), scene.kind.noun))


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
