"""Where a photo lay in the model's input, by each way of resizing it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError
from nonmax.heads._layouts.head import Size, read_pair

RESIZES = ("letterbox", "letterbox_top_left", "stretch")


class Placement(NamedTuple):
    """A point of the photo is at `point * gain + pad` in the input. Each array is x, y, x, y."""

    gain: np.ndarray
    pad: np.ndarray
    extent: np.ndarray  # the photo's width and height


def placements(
    image_sizes: ArrayLike, input_size: Size | None, resize: str, images: int, real: np.dtype
) -> list[Placement]:
    """One for each image of the batch."""
    if input_size is None:
        raise InputError(Argument("image_sizes"), "needs input_size, the (height, width) that the model saw")
    sizes = to_numpy(image_sizes, "image_sizes")
    if sizes.ndim == 1 and sizes.size:
        return [_placement(tuple(sizes.tolist()), input_size, resize, real)] * images
    if sizes.shape[:1] != (images,) or sizes.ndim > 2:
        raise InputError(
            Argument("image_sizes"),
            f"must be one (height, width), or one for each of the {images} images, "
            f"not the shape {sizes.shape}",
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
