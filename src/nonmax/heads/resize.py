"""Where a photo lay in the model's input, and the way back from the one to the other."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nonmax._arrays import Array, to_numpy
from nonmax.heads.head import Size, read_pair

RESIZES = ("letterbox", "letterbox_top_left", "stretch")


class Placement(NamedTuple):
    """A point of the photo is at `point * gain + pad` in the input. Each array is x, y, x, y."""

    gain: np.ndarray
    pad: np.ndarray
    extent: np.ndarray  # the photo's width and height

    def restore(self, points: np.ndarray) -> None:
        """Take (..., 2) points or (K, 4) boxes back to the photo and clip them to it, in place."""
        gain, pad, extent = self if points.shape[-1] == 4 else (array[:2] for array in self)
        points -= pad
        points /= gain
        np.minimum(np.maximum(points, 0, out=points), extent, out=points)

    def restore_rotated(self, boxes: np.ndarray) -> None:
        """In place. Unequal gains shear a box, which then keeps its centre, its first side and its area."""
        (gain_x, gain_y), angle = self.gain[:2], boxes[:, 4]
        cos, sin = np.cos(angle), np.sin(angle)
        growth = np.hypot(cos / gain_x, sin / gain_y)
        boxes[:, :2] = (boxes[:, :2] - self.pad[:2]) / self.gain[:2]
        boxes[:, 2] *= growth
        boxes[:, 3] /= growth * gain_x * gain_y
        angle += np.arctan2(sin * cos * (gain_x - gain_y), cos * cos * gain_y + sin * sin * gain_x)


def placements(
    image_sizes: Array, input_size: Size | None, resize: str, images: int, real: np.dtype
) -> list[Placement]:
    """One for each image of the batch."""
    if input_size is None:
        raise ValueError("image_sizes needs input_size, the (height, width) that the model saw")
    sizes = to_numpy(image_sizes, "image_sizes")
    if sizes.ndim == 1 and sizes.size:
        return [_placement(tuple(sizes.tolist()), input_size, resize, real)] * images
    if sizes.shape[:1] != (images,) or sizes.ndim > 2:
        raise ValueError(
            f"image_sizes must be one (height, width), or one for each of the {images} images, "
            f"not the shape {sizes.shape}"
        )
    return [_placement(tuple(size), input_size, resize, real) for size in sizes.tolist()]


@lru_cache(maxsize=256)
def _placement(image_size: Size, input_size: Size, resize: str, real: np.dtype) -> Placement:
    photo, canvas = np.array(read_pair(image_size, "image_sizes")[::-1]), np.array(input_size[::-1])
    gain, pad = canvas / photo, np.zeros(2)
    if resize == "letterbox":
        resized = np.maximum(np.rint(photo * gain.min()), 1)
        gain, pad = resized / photo, (canvas - resized) // 2
    elif resize == "letterbox_top_left":
        gain[:] = gain.min()
    return Placement(*(np.tile(pair, 2).astype(real) for pair in (gain, pad, photo)))
