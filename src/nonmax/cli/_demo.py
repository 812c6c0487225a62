"""`nonmax demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import progress

if TYPE_CHECKING:
    from nonmax.plot._scene import Scene
    from nonmax.tables._predictions import Predictions

SAMPLE = Path(__file__).parents[1] / "sample"
PHOTOS = "astronaut.jpg", "coffee.jpg", "camera.jpg", "chelsea.jpg"
PHOTO_HEIGHT = 300

Output = Annotated[Path, Option("--output", "-o", metavar="PATH", help="Where to write the picture.")]
Iou = Annotated[float, Option(metavar="T", help="Remove boxes that overlap a kept one by more.")]
Score = Annotated[float, Option(metavar="S", help="Drop scores below this.")]


def demo(output: Output = Path("nonmax-demo.png"), iou: Iou = 0.5, score: Score = 0.25) -> None:
    """Run NMS on a real detector's candidates in four photos, and draw it.

    Needs no network or model: the photos and the boxes, by YOLOX-nano, come with nonmax.
    """
    check_output(output)
    with progress() as step:
        step("running NMS; the first run compiles it")
        from nonmax.plot._gallery import gallery
        from nonmax.tables import _files as files

        candidates = files.read(SAMPLE / "candidates.csv").predictions
        scenes = [
            _scene(candidates.take(candidates.in_image(name).nonzero()[0]), name, iou, score)
            for name in PHOTOS
        ]
        passing = sum(scene.results.passing.sum() for scene in scenes)
        kept = sum(len(scene.results.indices) for scene in scenes)
        picture = gallery(
            scenes,
            (
                f"Before: {len(candidates)} candidates",
                f"Real output of YOLOX-nano; {passing} score {score:g} or more",
            ),
            (
                f"After: {kept} kept",
                f"nonmax.nms(boxes, scores, {iou:g}, classes=classes, score_threshold={score:g})",
            ),
        )
    print(f"{'photo':<15}{'candidates':>10}{f'score >= {score:g}':>15}{'after NMS':>11}")
    for name, scene in zip(PHOTOS, scenes, strict=True):
        labels = [scene.wordings(row)[0] for row in scene.results.indices]
        found = ", ".join(labels[:2] + ["..."] * (len(labels) > 2))
        counts = f"{len(scene.scores):10}{scene.results.passing.sum():15}{len(labels):11}"
        print(f"{name:<15}{counts}  {found}".rstrip())
    print(f"{'all':<15}{len(candidates):10}{passing:15}{kept:11}", flush=True)
    write_picture(picture, output)


def _scene(candidates: "Predictions", name: str, iou: float, score: float) -> "Scene":
    from PIL import Image

    from nonmax.plot._backdrop import MARGIN
    from nonmax.plot._scene import scene_of
    from nonmax.plot._view import View

    assert candidates.class_labels is not None
    boxes, scores, classes = candidates.boxes, candidates.scores, candidates.class_labels.to_numpy()
    with Image.open(SAMPLE / name) as photo:
        width = round(PHOTO_HEIGHT * photo.width / photo.height) + 2 * MARGIN
        return scene_of(boxes, scores, iou, classes, False, "xyxy", View(photo, width), score_threshold=score)
