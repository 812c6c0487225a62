"""Cut COCO's labelled boxes into tiles, and count the errors of each way to put them together again.

    python benchmarks/stitch.py TRUTH.json

The truth is COCO's instances_val2017.json, or a part of it. A simulated detector reports the piece of each
object in each tile, with a random score. Every method works by class, at its default threshold of 0.5.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import print_head, print_row, scenes
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction

import nonmax

TILES, OVERLAP = (128, 256, 384), 0.2
JITTER = 0.04  # of a piece's width or height: the standard deviation of each of its sides
SLIVER = 0.1  # of an object's area: the rough detector misses smaller pieces
LARGE = 48  # pixels: a pass over the whole image sees the objects whose area is over its square
DETECTORS = {"perfect": (False, False), "rough": (True, False), "rough + whole image": (True, True)}


def labelled_images(path):
    """(size, boxes, classes) of each image, without crowd regions."""
    truth, entries = json.loads(path.read_bytes()), defaultdict(list)
    for entry in truth["annotations"]:
        if not entry["iscrowd"] and min(entry["bbox"][2:]) > 0:
            entries[entry["image_id"]].append([*entry["bbox"], entry["category_id"]])
    for image in truth["images"]:
        if len(rows := np.array(entries[image["id"]], float)):
            size = image["width"], image["height"]
            yield size, nonmax.convert(rows[:, :4], "xywh", "xyxy"), rows[:, 4].astype(int)


def area(boxes):
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def detect(rng, size, objects, tile, rough, whole_image):
    """Boxes, their tiles, and the object that each is of."""
    boxes, tiles, owner = scenes.cut_into_tiles(objects, size, tile, int(tile * OVERLAP))
    if rough:  # a tile that lies within a huge object still sees it
        seen = area(boxes) >= SLIVER * np.minimum(area(objects)[owner], area(tiles))
        boxes, tiles, owner = boxes[seen], tiles[seen], owner[seen]
    if whole_image:
        large = np.flatnonzero(area(objects) > LARGE**2)
        boxes, owner = np.vstack([boxes, objects[large]]), np.append(owner, large)
        tiles = np.vstack([tiles, np.tile([0, 0, *size], (len(large), 1))])
    if rough:
        boxes += rng.normal(0, JITTER, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = boxes.clip(np.tile(tiles[:, :2], 2), np.tile(tiles[:, 2:], 2))
    return boxes, tiles, owner


# Each method gives the row behind each result, and the results' boxes.


def by_stitch(boxes, scores, classes, tiles):
    kept = nonmax.stitch(boxes, scores, tiles, classes=classes)
    return kept, boxes[kept]


def by_nms(metric):
    def method(boxes, scores, classes, _):
        kept = nonmax.nms(boxes, scores, classes=classes, metric=metric)
        return kept, boxes[kept]

    return method


def by_sahi(boxes, scores, classes, _):
    """With the defaults of SAHI's sliced prediction. A result keeps its best member's score."""
    rows = zip(boxes.tolist(), classes.tolist(), scores.tolist(), strict=True)
    given = [ObjectPrediction(box, label, str(label), score=score) for box, label, score in rows]
    merged = GreedyNMMPostprocess(0.5, "IOS", class_agnostic=False)(given)
    kept = np.array([scores.tolist().index(result.score.value) for result in merged])
    return kept, np.array([result.bbox.to_xyxy() for result in merged])


METHODS = {"`stitch`": by_stitch, "IoU NMS": by_nms("iou"), "IoS NMS": by_nms("ios"), "SAHI": by_sahi}


def errors_by_origin(owners, count):
    """Results beyond the first that come from one object, and objects from which none comes."""
    found = len(set(owners))
    return len(owners) - found, count - found


def errors_by_overlap(results, result_classes, objects, classes):
    """Results and objects left over when those of one class are paired, closest first, down to IoU 0.5."""
    overlaps, pairs = nonmax.iou(results, objects) * (result_classes[:, None] == classes), 0
    while overlaps.max() >= 0.5:
        result, thing = np.unravel_index(overlaps.argmax(), overlaps.shape)
        overlaps[result], overlaps[:, thing], pairs = 0, 0, pairs + 1
    return len(results) - pairs, len(objects) - pairs


def experiment(images, tile, detector):
    """(2, methods, 2): by origin and by overlap, each method's extra results and missed objects."""
    rng, errors = np.random.default_rng(0), np.zeros((2, len(METHODS), 2), int)
    for size, objects, classes in images:
        boxes, tiles, owner = detect(rng, size, objects, tile, *DETECTORS[detector])
        scores = rng.uniform(0.3, 1, len(boxes))
        for column, method in enumerate(METHODS.values()):
            kept, results = method(boxes, scores, classes[owner], tiles)
            errors[0, column] += errors_by_origin(owner[kept], len(objects))
            errors[1, column] += errors_by_overlap(results, classes[owner[kept]], objects, classes)
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("truth", type=Path)
    images = list(labelled_images(parser.parse_args().truth))
    print(f"{sum(len(classes) for *_, classes in images):,} objects in {len(images):,} images")
    results = {(name, tile): experiment(images, tile, name) for name in DETECTORS for tile in TILES}
    for count, title in enumerate(("By origin: duplicates + misses", "By overlap: extra boxes + misses")):
        print(f"\n{title}")
        print_head("Detector", "Tile", *METHODS)
        for (detector, tile), errors in results.items():
            fewest = errors[count].sum(1).min()
            cells = (f"**{a} + {b}**" if a + b == fewest else f"{a} + {b}" for a, b in errors[count])
            print_row(detector, str(tile), *cells)


if __name__ == "__main__":
    main()
