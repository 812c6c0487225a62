"""Several photos in one picture: all their candidates above, their detections below."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from nonmax.plot._canvas import captioned, montage
from nonmax.plot._scene import Scene, colours_of


def gallery(scenes: Sequence[Scene], before: tuple[str, str], after: tuple[str, str]) -> Image.Image:
    """`before` and `after` are each row's title and note. A class has one colour throughout."""
    classes, scores = (
        np.concatenate([getattr(scene, key) for scene in scenes]) for key in ("classes", "scores")
    )
    ends = np.cumsum([len(scene.scores) for scene in scenes])
    for scene, colours in zip(scenes, np.split(colours_of(classes, scores), ends[:-1]), strict=True):
        scene.colours = colours
    top = montage([[scene.before() for scene in scenes]], gap=8)
    bottom = montage([[scene.after() for scene in scenes]], gap=8)
    return montage(
        [[captioned(top, *before, size=26)], [captioned(bottom, *after, size=26)]], gap=22, margin=24
    )
