"""Where a photo lay in the model's input, by each way of resizing it.

A placement is (3, 4): the gain, the padding and the photo's extent, each as x, y, x, y. A point of the photo
is at `point * gain + padding` in the input.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_reals
from nonmax.heads._layouts import LAYOUTS
from nonmax.heads._layouts.options import Size, read_pair, read_positives
from nonmax.heads._plan import Plan

Photos = tuple[Any, Any, Any]  # image_sizes, gain and padding


def placements(plan: Plan, image_sizes: ArrayLike | None, gain: Any, padding: Any) -> list[np.ndarray]:
    """One for each image of the batch."""
    if image_sizes is None:
        raise InputError(Argument("padding" if gain is None else "gain"), "needs", Option("image_sizes"))
    options, own = plan.options, gain is not None or padding is not None
    canvas, resize = options.input_size, options.resize or LAYOUTS[plan.layout].resize
    if canvas is None:
        if own or resize != "stretch" or not (plan.head.fractions or options.normalized):
            raise InputError(
                Argument("image_sizes"), "needs input_size, the (height, width) that the model saw"
            )
        canvas = 1, 1  # fractions of the photo, whatever it was stretched to
    sizes = _read_sizes(image_sizes, plan.images)
    if own:
        return _own_placements(plan, sizes, gain, padding)
    return [_placement(size, canvas, resize, plan.real) for size in sizes]


def _read_sizes(image_sizes: ArrayLike, images: int) -> list[Size]:
    sizes = to_numpy(image_sizes, "image_sizes")
    if sizes.ndim == 1 and sizes.size:
        return [tuple(sizes.tolist())] * images
    if sizes.shape[:1] != (images,) or sizes.ndim > 2:
        raise InputError(
            Argument("image_sizes"),
            f"must be one (height, width), or one for each of the {images} images, "
            f"not the shape {sizes.shape}",
        )
    return [tuple(size) for size in sizes.tolist()]


@lru_cache(maxsize=256)
def _placement(image_size: Size, input_size: Size, resize: str, real: np.dtype) -> np.ndarray:
    photo, canvas = np.array(read_pair(image_size, "image_sizes")[::-1]), np.array(input_size[::-1])
    gain, padding = canvas / photo, np.zeros(2)
    if resize == "letterbox":
        resized = np.maximum(np.rint(photo * gain.min()), 1)
        gain, padding = resized / photo, (canvas - resized) // 2
    elif resize == "letterbox_top_left":
        gain[:] = gain.min()
    return np.tile([gain, padding, photo], 2).astype(real)


def _own_placements(plan: Plan, sizes: list[Size], gain: Any, padding: Any) -> list[np.ndarray]:
    if plan.options.resize is not None:
        raise InputError(Argument("resize"), "cannot go with gain and padding, which take its place")
    if gain is None:
        raise InputError(Argument("padding"), "needs", Option("gain"))
    gains = read_positives(gain, "gain")
    paddings = read_reals((0, 0) if padding is None else padding, "padding")
    if gains.shape == (2,) and plan.images == 2 and gains[0] != gains[1]:
        x, y = gains.tolist()
        raise InputError(
            Argument("gain"), f"could be x and y, {[[x, y]]}, or one for each image, {[[x], [y]]}"
        )
    if gains.shape == (plan.images,):
        gains = gains[:, None]
    if paddings.shape[-1:] != (2,) or not np.isfinite(paddings).all():
        raise InputError(
            Argument("padding"), f"must be the pixels at the left and at the top, not {padding!r}"
        )
    table = np.empty((plan.images, 3, 2, 2), plan.real)
    for row, (name, pairs) in enumerate([("gain", gains), ("padding", paddings)]):
        if pairs.shape[-1:] not in ((), (1,), (2,)) or pairs.shape[:-1] not in ((), (1,), (plan.images,)):
            raise InputError(
                Argument(name),
                f"must be (x, y), or one for each of {plan.images} images, not the shape {pairs.shape}",
            )
        table[:, row] = np.atleast_2d(pairs)[:, None]
    table[:, 2] = np.reshape([read_pair(size, "image_sizes")[::-1] for size in sizes], (-1, 1, 2))
    return list(table.reshape(-1, 3, 4))
