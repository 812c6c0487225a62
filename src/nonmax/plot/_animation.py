"""Greedy NMS, one kept box at a time."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from nonmax._core.arrays import ArrayLike
from nonmax._core.errors import Argument, InputError
from nonmax.plot._canvas import GAP, RED, captioned, montage
from nonmax.plot._photos import Photo
from nonmax.plot._scene import Scene, counted, scene_of
from nonmax.plot._view import Names, View


@dataclass(frozen=True, repr=False)
class Animation:
    """A loop of pictures. A notebook plays it.

    Attributes:
        frames: The pictures, all of one size.
        seconds: How long each is shown; the last stays twice as long.
    """

    frames: list[Image.Image]
    seconds: float = 1.4

    def save(self, file: str | PathLike | IO[bytes], format: str | None = None) -> None:
        """Write a GIF, WebP or PNG. A path's suffix gives the format; for a stream, name it."""
        kind = (format or Path(str(file)).suffix[1:]).upper()
        if kind not in ("GIF", "WEBP", "PNG"):
            raise InputError("an animation is saved as .gif, .webp or .png")
        frames = self.frames
        if kind == "GIF":  # with one palette for all frames, the photo does not flicker
            palette = montage([frames[:3] + frames[-1:]]).quantize(
                method=Image.Quantize.MAXCOVERAGE, kmeans=2
            )
            frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
        durations = [round(1000 * self.seconds)] * len(frames)
        durations[-1] *= 2
        frames[0].save(file, kind, save_all=True, append_images=frames[1:], duration=durations, loop=0)

    def _repr_html_(self) -> str:
        file = io.BytesIO()
        self.save(file, "GIF")
        encoded = base64.b64encode(file.getvalue()).decode()
        return f'<img alt="NMS step by step" src="data:image/gif;base64,{encoded}">'


def animate(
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
    max_steps: int = 12,
    **options: Any,
) -> Animation:
    """Show NMS step by step: the best box left is kept, and those it removes turn red.

    The options are those of `before_after`. After `max_steps` kept boxes, it skips to the result.

    Example:
        >>> from nonmax.plot import animate
        >>> len(animate([[0, 0, 10, 10], [1, 1, 11, 11]], [0.9, 0.8]).frames)  # start, one step, result
        3
    """
    if max_steps < 0:
        raise InputError(Argument("max_steps"), f"must be 0 or more, not {max_steps}")
    view = View(image, size, region, extent, tiles, names, row_names)
    scene = scene_of(boxes, scores, iou_threshold, classes, class_agnostic, box_format, view, **options)
    return Animation([montage([[captioned(*step)]], margin=GAP) for step in _steps(scene, max_steps)])


def _steps(scene: Scene, max_steps: int) -> Iterator[tuple[Image.Image, str, str]]:
    """Each frame's picture, title and note."""
    results, noun = scene.results, scene.kind.noun
    yield scene.before(), f"Before {results.name}", counted(len(scene.scores), "candidate")
    waiting = results.passing & scene.in_sight
    if results.score_threshold is not None and not results.passing.all():
        canvas = scene.canvas(dimmed=True)
        scene.add_candidates(canvas, waiting)
        yield canvas.picture(), f"Drop scores under {results.score_threshold:g}", f"{waiting.sum():,} left"

    rule = results.rule
    rule = f"with {rule.replace('threshold', '>')}" if "threshold" in rule else f"at {rule}"
    for step, row in enumerate(results.indices[scene.shown[:max_steps]], 1):
        affected = results.affected_by(row)
        waiting[affected & (results.into != np.arange(len(waiting)))] = waiting[row] = False
        canvas = scene.canvas(dimmed=True)
        scene.add_candidates(canvas, waiting)
        canvas.outline(scene.figures(scene.visible(affected)), RED, 1.6)
        scene.add_detections(canvas, scene.shown[:step])
        note = f"It {results.verb} {counted(affected.sum(), noun)} {rule}; {waiting.sum():,} left"
        yield canvas.picture(), f"{step}. Keep the best {noun} left: {scene.wordings(row)[0]}", note

    kept = len(scene.shown)
    skipped = f", {kept - max_steps:,} of them in steps not shown" if kept > max_steps else ""
    yield scene.after(), f"After {results.name}", f"{kept:,} kept{skipped}"
