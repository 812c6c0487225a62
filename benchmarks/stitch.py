"""Compare the ways to put a tiled scene together, on a real detector's tiles and on small, dense objects.

    python benchmarks/stitch.py TRUTH.json

The truth is COCO's instances_val2017.json, or a part of it that has the photos of tests/data/tiled_yolox.npz.
Every method works by class, at a threshold of 0.5.
"""

import argparse
import contextlib
import io
from pathlib import Path

import numpy as np
import supervision as sv
from harness import duration, print_head, print_row, print_versions, timed
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction

import nonmax

import tiled  # isort: skip - `harness` puts it on the path

SETTINGS = [(side, whole_image) for side in (192, 320) for whole_image in (False, True)]
JITTER = 0.04  # of a piece's width or height: the standard deviation of each of its sides
SLIVER = 0.1  # of an object's area: the rough detector misses smaller pieces


# Each method takes one image's boxes, scores, tiles and classes, and gives boxes, scores and classes.


def by_join_tiles(boxes, scores, tiles, classes):
    found = nonmax.join_tiles(boxes, scores, tiles, classes=classes)
    return found.boxes, found.scores, found.classes


def by_stitch(boxes, scores, tiles, classes):
    kept = nonmax.stitch(boxes, scores, tiles, classes=classes)
    return boxes[kept], scores[kept], classes[kept]


def by_nms(boxes, scores, _, classes):
    kept = nonmax.nms(boxes, scores, classes=classes)
    return boxes[kept], scores[kept], classes[kept]


def by_sahi(boxes, scores, _, classes):
    """Greedy merging by IoS, the default of its sliced prediction."""
    rows = zip(boxes.tolist(), classes.tolist(), scores.tolist(), strict=True)
    given = [ObjectPrediction(box, label, str(label), score=score) for box, label, score in rows]
    merged = GreedyNMMPostprocess(0.5, "IOS", class_agnostic=False)(given)
    columns = zip(*((one.bbox.to_xyxy(), one.score.value, one.category.id) for one in merged), strict=True)
    return tuple(map(np.array, columns))


def by_supervision(metric):
    def method(boxes, scores, _, classes):
        found = sv.Detections(boxes, confidence=scores, class_id=classes.astype(int))
        merged = found.with_nmm(0.5, overlap_metric=metric)
        return merged.xyxy, merged.confidence, merged.class_id

    return method


METHODS = {
    "`join_tiles`": by_join_tiles,
    "`stitch`": by_stitch,
    "`nms`": by_nms,
    "SAHI, greedy merging": by_sahi,
    "supervision, merging by IoU": by_supervision(sv.OverlapMetric.IOU),
    "supervision, merging by IoS": by_supervision(sv.OverlapMetric.IOS),
}


def mean_ap(truth, results):
    """COCO's mAP of each photo's boxes, scores and classes."""
    ids, rows = np.array(sorted(truth.getCatIds())), []
    for photo, (boxes, scores, classes) in results.items():
        xywh = nonmax.convert(boxes, "xyxy", "xywh")
        rows.append(np.column_stack([np.full(len(scores), photo), xywh, scores, ids[classes]]))
    evaluation = COCOeval(truth, truth.loadRes(np.vstack(rows)), "bbox")
    evaluation.params.imgIds, evaluation.params.maxDets = tiled.recorded()["photo_ids"].tolist(), [100]
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return precision[precision >= 0].mean()


def on_photos(truth, method, side, whole_image):
    """The mAP, and the seconds that a photo takes."""
    *columns, images = tiled.real(side, whole_image)
    photos = {image: [column[images == image] for column in columns] for image in np.unique(images).tolist()}
    method(*photos[images[0]])  # which may compile
    results, seconds = timed(lambda: {image: method(*photo) for image, photo in photos.items()})
    with contextlib.redirect_stdout(io.StringIO()):
        return mean_ap(truth, results), seconds / len(photos)


def on_cars(method, overlap, rough):
    """Results and cars that are left over when they are paired at an IoU over 0.5."""
    rng = np.random.default_rng(0)
    cars, size = tiled.car_park(rng, 40, 100)
    boxes, scores, tiles, _ = tiled.detect(rng, cars, size, 320, overlap, JITTER * rough, SLIVER * rough)
    results = method(boxes, scores, tiles, np.zeros(len(scores), int))[0]
    found = (nonmax.iou(results, cars) > 0.5).any(0).sum()  # cars lie apart, so no result fits two
    return f"{len(results) - found} + {len(cars) - found}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("truth", type=Path)
    path = parser.parse_args().truth
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(path)
    print_versions("sahi", "supervision")
    print_head("mAP", *(f"{side}{' + whole image' * whole}" for side, whole in SETTINGS), "Time a photo")
    for name, method in METHODS.items():
        figures, seconds = zip(*(on_photos(truth, method, *setting) for setting in SETTINGS), strict=True)
        print_row(name, *(f"{figure:.3f}" for figure in figures), duration(np.mean(seconds)))
    parks = [(overlap, rough) for overlap in (0.2, 0) for rough in (False, True)]
    titles = (
        f"{'Overlapping' if overlap else 'Touching'}, {'rough' if rough else 'exact'}"
        for overlap, rough in parks
    )
    print_head("Extra + missed, of 4,000", *titles)
    for name, method in METHODS.items():
        print_row(name, *(on_cars(method, *park) for park in parks))


if __name__ == "__main__":
    main()
