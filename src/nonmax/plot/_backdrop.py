"""What boxes are drawn on, a photo or a blank grid, and where on it they fall."""

from os import PathLike
from typing import TypeAlias

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageOps

from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError
from nonmax.plot._canvas import BLANK, GRID, MUTED, Canvas, blank

Photo: TypeAlias = str | PathLike | Image.Image | ArrayLike
Backdrop: TypeAlias = tuple[Image.Image, np.ndarray, np.ndarray]  # a point falls at (point - origin) * scale
MAT = 22  # pixels around a photo, where boxes that reach past its edge stay in sight


def photo_under(corners: np.ndarray, photo: Photo, size: int) -> Backdrop:
    """The photo on a mat whose longer side is `size`."""
    picture = _opened(photo)
    scaled = np.maximum(np.round(np.multiply(picture.size, (size - 2 * MAT) / max(picture.size))), 1).astype(
        int
    )
    fractions = np.abs(corners).max(initial=0) <= 2  # of the photo's sides; a box may stick out
    resized = picture.resize(tuple(scaled), Image.Resampling.LANCZOS, reducing_gap=3)
    scale = scaled if fractions else scaled / picture.size
    return ImageOps.expand(resized, MAT, BLANK), -MAT / scale, scale


def grid_around(corners: np.ndarray, size: int) -> Backdrop:
    """A grid that holds all the corners, marked with their coordinates."""
    points = corners.reshape(-1, 2) if len(corners) else np.eye(2)
    low, high = points.min(0), points.max(0)
    longer = (high - low).max() or 1.0
    span = np.maximum(high - low, longer / 4) + longer / 8
    origin, scale = (low + high - span) / 2, size / span.max()
    width, height = np.round(span * scale).astype(int).tolist()
    canvas = Canvas(blank((width, height)))
    for axis in 0, 1:
        locator = MaxNLocator(max(2, int(span[axis] * scale / 80)), steps=[1, 2, 5, 10])
        for tick in locator.tick_values(origin[axis], origin[axis] + span[axis]):
            at = (tick - origin[axis]) * scale
            line = np.array([[at, 0], [at, size], [at, size], [at, 0]])
            canvas.outline(line[None, :, :: 1 - 2 * axis], GRID, 1)
            if 24 < at < (width, height)[axis] - 24:
                x, baseline = (4, at - 4) if axis else (at + 4, height - 5)
                canvas.write(f"{tick:.10g}", x, baseline, 10, MUTED)
    return canvas.picture(), origin, scale


def _opened(photo: Photo) -> Image.Image:
    if isinstance(photo, str | PathLike):
        with Image.open(photo) as file:
            photo = ImageOps.exif_transpose(file)  # upright, as OpenCV shows it to a detector
    if isinstance(photo, Image.Image) and not photo.mode.startswith(("I", "F")):
        return photo.convert("RGB")
    pixels = to_numpy(photo.filled(0) if isinstance(photo, np.ma.MaskedArray) else photo, "image")
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise InputError(Argument("image"), f"must be (H, W), (H, W, 3) or (3, H, W), not {pixels.shape}")
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
        black, white = min(pixels.min(), 0), max(pixels.max(), 1)
        pixels = ((pixels - black) * (255 / (white - black))).round().astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")
