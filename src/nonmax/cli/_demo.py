"""`nonmax demo`."""

from pathlib import Path

import numpy as np

from nonmax.cli._options import Demo
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import progress
from nonmax.plot._backdrop import MARGIN
from nonmax.plot._canvas import captioned, montage
from nonmax.plot._photos import size_of
from nonmax.plot._scene import Scene, colours_of, scene_of
from nonmax.plot._view import View
from nonmax.tables import _files as files
from nonmax.tables._predictions import Predictions

SAMPLE = Path(__file__).parents[1] / "sample"
PHOTOS = "astronaut.jpg", "coffee.jpg", "camera.jpg", "chelsea.jpg"
PHOTO_HEIGHT = 300


def demo(options: Demo) -> None:
    check_output(options.output)
    iou, score = options.iou, options.score
    with progress() as step:
        step("running NMS; the first run compiles it")
        candidates = files.read(SAMPLE / "candidates.csv").predictions
        colours = colours_of(np.asarray(candidates.class_labels), candidates.scores)  # for all the photos
        scenes = [_scene(candidates, colours, name, options) for name in PHOTOS]
        passing = sum(scene.results.passing.sum() for scene in scenes)
        kept = sum(len(scene.results.indices) for scene in scenes)
        before = captioned(
            montage([[scene.before() for scene in scenes]], gap=8),
            f"Before: {len(candidates)} candidates",
            f"Real output of YOLOX-nano; {passing} score {score:g} or more",
            size=26,
        )
        after = captioned(
            montage([[scene.after() for scene in scenes]], gap=8),
            f"After: {kept} kept",
            f"nonmax.nms(boxes, scores, {iou:g}, classes=classes, score_threshold={score:g})",
            size=26,
        )
    print(f"{'photo':<15}{'candidates':>10}{f'score >= {score:g}':>15}{'after NMS':>11}")
    for name, scene in zip(PHOTOS, scenes, strict=True):
        labels = [scene.wordings(row)[0] for row in scene.results.indices]
        found = ", ".join(labels[:2] + ["..."] * (len(labels) > 2))
        counts = f"{len(scene.scores):10}{scene.results.passing.sum():15}{len(labels):11}"
        print(f"{name:<15}{counts}  {found}".rstrip())
    print(f"{'all':<15}{len(candidates):10}{passing:15}{kept:11}", flush=True)
    write_picture(montage([[before], [after]], gap=22, margin=24), options.output)


def _scene(candidates: Predictions, colours: np.ndarray, name: str, options: Demo) -> Scene:
    rows, (width, height) = candidates.in_image(name), size_of(SAMPLE / name)
    boxes, scores = candidates.boxes[rows], candidates.scores[rows]
    classes = np.asarray(candidates.class_labels)[rows]
    view = View(SAMPLE / name, round(PHOTO_HEIGHT * width / height) + 2 * MARGIN)
    scene = scene_of(boxes, scores, options.iou, classes, False, "xyxy", view, score_threshold=options.score)
    scene.colours = colours[rows]
    return scene
