"""Draw the pictures in docs/images.

    python docs/make_images.py [instances_val2017.json]

The chart of docs/tuning.md needs COCO's labels, so it is redrawn only when they are given.
"""

import json
import sys
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

import nonmax
from nonmax.cli._demo import demo
from nonmax.cli._options import Demo
from nonmax.plot import animate, before_after, draw, side_by_side
from nonmax.plot._canvas import BLANK, INK, PALETTE, Canvas, captioned
from nonmax.tuning import tune

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
STREET = 640, 400


def save(picture, name):
    """Drawings have few colours, and a palette makes their files a third of the size."""
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(
        IMAGES / name, optimize=True
    )


def street(people):
    """A drawing of figures, given from front to back as (left, top, height), and their boxes."""
    boxes = np.array([[left, top, left + 0.4 * height, top + height] for left, top, height in people])
    zoom = 4
    picture = Image.new("RGB", (STREET[0] * zoom, STREET[1] * zoom), "#222c3c")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 290 * zoom, *picture.size), "#2b3749")
    shades = ["#dfe6f0", "#8496b0", "#b4c1d4", "#677a96"]
    limbs = [
        (0.3, 0.02, 0.7, 0.18),
        (0.06, 0.2, 0.94, 0.62),
        (0.22, 0.45, 0.48, 0.98),
        (0.52, 0.45, 0.78, 0.98),
    ]
    for number, box in reversed(list(enumerate(boxes * zoom))):
        size = np.tile(box[2:] - box[:2], 2)
        for limb in limbs:
            corners = (np.tile(box[:2], 2) + size * limb).round().tolist()
            pen.rounded_rectangle(corners, size[0] * 0.2, shades[number % len(shades)])
    return picture.reduce(zoom // 2), boxes * 2


def simulated_detector(objects, confidences, rng, spread=0.05, each=7):
    """Several candidates around each object: the further off, the lower the score."""
    errors = rng.normal(0, spread, (len(objects), each, 4))
    errors[:, 0] = 0
    sizes = np.tile(objects[:, 2:] - objects[:, :2], 2)
    boxes = objects[:, None] + errors * sizes[:, None]
    scores = np.array(confidences)[:, None] * np.exp(-2 * np.abs(errors).sum(2))
    return boxes.reshape(-1, 4), scores.ravel()


def overlap():
    panels = []
    first = np.array([50, 30, 190, 150])
    for shift, words in ((90, 62), "Neighbours"), ((32, 17), "Borderline"), ((8, 6), "Duplicates"):
        second = first + np.tile(shift, 2)
        boxes = np.array([first, second, [*second[:2], *first[2:]]], float)
        corners = (
            (nonmax.convert(boxes, "xyxy", "xyxyxyxy").reshape(3, 4, 2))
            - np.divide(shift, 2)
            + np.array([50, 28])
        )
        canvas = Canvas(Image.new("RGB", (340, 236), BLANK))
        canvas.outline(corners[:2], [PALETTE[0], PALETTE[2]], 3, fill=0.15)
        canvas.outline(corners[2:], INK, 0, fill=0.45)
        value = nonmax.iou(boxes[:1], boxes[1:2]).item()
        panels.append(captioned(canvas.picture(), f"IoU {value:.2f}", words))
    save(side_by_side(*panels), "iou.png")


def algorithm():
    image, people = street([(70, 60, 300), (290, 70, 290), (358, 56, 280)])
    boxes, scores = simulated_detector(people, [0.95, 0.9, 0.8], np.random.default_rng(3))
    animate(boxes, scores, image=image, size=560).save(IMAGES / "steps.gif")
    panels = []
    for threshold, title in (0.1, "Too low"), (0.5, "About right"), (0.8, "Too high"):
        keep = nonmax.nms(boxes, scores, threshold)
        picture = draw(boxes[keep], scores[keep], image=image, size=440)
        panels.append(
            captioned(picture, f"{title}: {threshold}", f"{len(keep)} boxes for {len(people)} people")
        )
    save(side_by_side(*panels), "thresholds.png")


def crowd():
    image, people = street([(40, 80, 280), (250, 62, 310), (400, 84, 280), (282, 46, 304), (488, 70, 270)])
    boxes, scores = simulated_detector(
        people, [0.93, 0.96, 0.91, 0.88, 0.84], np.random.default_rng(1), 0.025
    )
    keep = nonmax.nms(boxes, scores, 0.5, score_threshold=0.3)
    soft, decayed = nonmax.soft_nms(boxes, scores, score_threshold=0.3)
    panels = [
        captioned(
            draw(boxes[rows], shown, image=image, size=620),
            f"{method}: {len(rows)} of {len(people)} people",
            f"{setting}, scores from 0.3. Synthetic scene.",
        )
        for method, setting, rows, shown in [
            ("Hard NMS", "IoU threshold 0.5", keep, scores[keep]),
            ("Soft-NMS", "Gaussian, sigma 0.5", soft, decayed),
        ]
    ]
    save(side_by_side(*panels), "crowd.png")


def rotated():
    rng = np.random.default_rng(0)
    ships = [
        *([90 + 52 * k, 110 + 24 * k, 150, 36, -62] for k in range(5)),
        [470, 130, 190, 46, 24],
        [130, 300, 130, 34, 8],
    ]
    boxes = np.repeat(ships, 6, axis=0) + rng.normal(0, [2, 2, 7, 2, 2.5], (6 * len(ships), 5))
    picture = before_after(boxes, rng.uniform(0.3, 0.97, len(boxes)), 0.4, box_format="cxcywh_deg", size=560)
    save(picture, "rotated.png")


def joined():
    """Ponds, as each of four tiles cuts them."""
    rng, tiles = np.random.default_rng(2), nonmax.tile_grid((400, 640), (230, 360), 0.2)
    turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    pieces, owners = [], []
    for x, y, radius in (320, 190, 100), (95, 90, 45), (545, 215, 50), (130, 320, 40):
        radii = radius * (1 + 0.15 * np.sin(3 * turns + rng.uniform(0, 6)) + 0.06 * np.sin(5 * turns))
        pond = shapely.Polygon(np.column_stack([x + 1.2 * radii * np.cos(turns), y + radii * np.sin(turns)]))
        for tile in tiles:
            if (piece := pond & shapely.box(*tile)).area > 200:
                pieces.append(piece)
                owners.append(tile)
    scores = rng.uniform(0.6, 0.95, len(pieces))
    save(
        before_after(pieces, scores, method="join", tiles=owners, box_format="polygon", size=560),
        "joined.png",
    )


def tuning(path):
    data, truth = np.load(ROOT / "tests" / "data" / "coco_yolox.npz"), json.loads(Path(path).read_bytes())
    present = set(data["image_ids"].tolist())
    for key, image_id in ("images", "id"), ("annotations", "image_id"):
        truth[key] = [entry for entry in truth[key] if entry[image_id] in present]
    result = tune(
        data["boxes"],
        data["scores"],
        truth,
        classes=data["classes"],
        groups=data["image_ids"],
        category_ids="sorted",
    )
    print(result)
    save(result.plot(), "tuning.png")


if __name__ == "__main__":
    demo(Demo(IMAGES / "demo.jpg", iou=0.5, score=0.25))
    overlap()
    algorithm()
    crowd()
    rotated()
    joined()
    for path in sys.argv[1:]:
        tuning(path)
