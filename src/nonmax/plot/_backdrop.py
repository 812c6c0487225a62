"""What shapes are drawn on, a photo or a blank grid, and where on it they fall."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageOps

from nonmax._core.errors import Argument, InputError, Option
from nonmax.plot._canvas import BLANK, GRID, MUTED, Canvas, blank
from nonmax.plot._photos import Photo, georeference, part_of, size_of

MARGIN = 22  # pixels around a photo, where boxes that reach past its edge stay in sight
SMALLEST = 0.05  # pixels of a photo: shapes this small are in other units
Backdrop = tuple[Image.Image, np.ndarray]  # with the 3 x 3 matrix from the shapes' coordinates to its pixels


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def corners_of(bounds: np.ndarray) -> np.ndarray:
    return bounds[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(*bounds.shape[:-1], 4, 2)


def moved_bounds(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    corners = moved(matrix, corners_of(bounds))
    return np.concatenate([corners.min(-2), corners.max(-2)], axis=-1)


def meet(bounds: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.all((bounds[:, :2] <= box[2:]) & (bounds[:, 2:] >= box[:2]), axis=1)


def _onto(box: np.ndarray, size: np.ndarray, margin: float = 0) -> np.ndarray:
    """The matrix that takes a box's first corner to the top left of a picture, and its second across."""
    scale = size / (box[2:] - box[:2])
    return np.vstack([np.column_stack([np.diag(scale), margin - box[:2] * scale]), [0, 0, 1]])


def photo_under(
    bounds: np.ndarray, photo: Photo, size: int, region: np.ndarray | None, extent: np.ndarray | None
) -> Backdrop:
    """The photo, or that part of it, with a margin. The longer side is `size`."""
    whole = np.array([0, 0, *size_of(photo)], float)
    to_photo = _placed(bounds, photo, whole) if extent is None else _onto(extent, whole[2:])
    if _is_unseen(bounds, to_photo, whole):
        raise InputError(
            f"nothing would show on the photo: it covers {_covered(to_photo, whole)}, and the shapes "
            f"{span_of(bounds)}. For map coordinates it needs GeoTIFF tags or a world file in the same "
            "system, or its left, top, right and bottom as",
            Option("extent"),
        )
    box = whole if region is None else moved_bounds(to_photo, region).clip(0, np.tile(whole[2:], 2))
    sides = box[2:] - box[:2]
    if not sides.all():
        raise InputError(
            Argument("region"), f"lies outside the photo, which covers {_covered(to_photo, whole)}"
        )
    scaled = np.maximum(np.round(sides * (size - 2 * MARGIN) / sides.max()), 1)
    picture = part_of(photo, box, (int(scaled[0]), int(scaled[1])))
    return ImageOps.expand(picture, MARGIN, BLANK), _onto(box, scaled, MARGIN) @ to_photo


def _placed(bounds: np.ndarray, photo: Photo, whole: np.ndarray) -> np.ndarray:
    """From the shapes' coordinates to pixels. They are on the photo's map, or fractions, or pixels."""
    fractions = np.abs(bounds).max(initial=0) <= 2  # a box may stick out
    plain = np.diag([*whole[2:], 1]) if fractions and len(bounds) else np.eye(3)
    if (to_map := georeference(photo)) is None:
        return plain
    from_map = np.linalg.inv(to_map)
    centres = moved(from_map, (bounds[:, :2] + bounds[:, 2:]) / 2)
    return from_map if meet(np.tile(centres, 2), whole).any() or _is_unseen(bounds, plain, whole) else plain


def _is_unseen(bounds: np.ndarray, to_photo: np.ndarray, whole: np.ndarray) -> bool:
    if not len(bounds):
        return False
    bounds = moved_bounds(to_photo, bounds)
    typical = np.median((bounds[:, 2:] - bounds[:, :2]).max(1)) or np.ptp(bounds, axis=0).max()  # of points
    return bool(0 < typical < SMALLEST or not meet(bounds, whole).any())


def _covered(to_photo: np.ndarray, whole: np.ndarray) -> str:
    return span_of(moved_bounds(np.linalg.inv(to_photo), whole)[None])


def span_of(bounds: np.ndarray) -> str:
    (x1, y1), (x2, y2) = bounds[:, :2].min(0) + 0.0, bounds[:, 2:].max(0) + 0.0  # no -0
    return f"x {x1:.9g} to {x2:.9g}, y {y1:.9g} to {y2:.9g}"


def frame_around(bounds: np.ndarray) -> np.ndarray:
    """A box that holds them all with room to spare, and is not too narrow."""
    points = bounds.reshape(-1, 2) if len(bounds) else np.eye(2)
    low, high = points.min(0), points.max(0)
    longer = (high - low).max() or 1.0
    span = np.maximum(high - low, longer / 4) + longer / 8
    return np.hstack([low + high - span, low + high + span]) / 2


def grid(box: np.ndarray, size: int, aspect: float | None = None, y_up: bool = False) -> Backdrop:
    """A grid over the box, marked with coordinates. Without an `aspect`, both axes have one scale."""
    sides = box[2:] - box[:2] if aspect is None else np.array([aspect, 1])
    width, height = shape = np.maximum(np.round(sides * size / sides.max()), 1).astype(int).tolist()
    matrix = _onto(box[[0, 3, 2, 1]] if y_up else box, np.array(shape))
    canvas = Canvas(blank((width, height)))
    for axis in 0, 1:
        locator = MaxNLocator(max(2, shape[axis] // 80), steps=[1, 2, 5, 10])
        for tick in locator.tick_values(box[axis], box[axis + 2]):
            at = moved(matrix, np.array([tick, tick]))[axis]
            line = np.array([[at, 0], [at, size], [at, size], [at, 0]])
            canvas.outline(line[None, :, :: 1 - 2 * axis], GRID, 1)
            if 24 < at < shape[axis] - 24:
                x, baseline = (4, at - 4) if axis else (at + 4, height - 5)
                canvas.write(f"{tick:.10g}", x, baseline, 10, MUTED)
    return canvas.picture(), matrix
