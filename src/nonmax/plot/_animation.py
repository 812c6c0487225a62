"""Greedy NMS, one kept box at a time."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO

from PIL import Image

from nonmax._api.explain import explain
from nonmax._core.arrays import ArrayLike
from nonmax._core.errors import Argument, InputError
from nonmax.plot._backdrop import Photo
from nonmax.plot._canvas import ALARM, GAP, Canvas, captioned, montage
from nonmax.plot._scene import Names, Scene, counted, metric_name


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
    max_steps: int = 12,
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
    steps = _steps(scene, f"{metric_name(metric)} > {iou_threshold:g}", score_threshold, max_steps)
    return Animation([montage([[captioned(*step)]], margin=GAP) for step in steps])


def _steps(
    scene: Scene, rule: str, score_threshold: float | None, max_steps: int
) -> Iterator[tuple[Image.Image, str, str]]:
    """Each frame's picture, title and note."""
    yield scene.before(), "Before NMS", counted(len(scene.scores), "candidate")
    waiting = scene.passing.copy()
    if not waiting.all():
        canvas = Canvas(scene.dimmed)
        scene.add_candidates(canvas, waiting)
        yield canvas.picture(), f"Drop scores under {score_threshold:g}", f"{waiting.sum():,} left"

    kept = scene.best_first(scene.kept)
    for step, row in enumerate(kept[:max_steps], 1):
        removed = scene.suppressor == row
        waiting[removed] = waiting[row] = False
        canvas = Canvas(scene.dimmed)
        scene.add_candidates(canvas, waiting)
        canvas.outline(scene.corners[removed], ALARM, 1.6)
        scene.add_detections(canvas, kept[:step])
        note = f"It removes {counted(removed.sum(), 'box')} with {rule}; {waiting.sum():,} left"
        yield canvas.picture(), f"{step}. Keep the best box left: {scene.wordings(row)[0]}", note

    skipped = f", {len(kept) - max_steps:,} of them in steps not shown" if len(kept) > max_steps else ""
    yield scene.after(), "After NMS", f"{len(kept):,} kept{skipped}"
