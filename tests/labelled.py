"""Candidates with ground truth, and pycocotools' opinion of detections in them."""

import contextlib
import copy
import io
from functools import cache

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import nonmax

CATEGORIES = {1: "person", 3: "Car", 7: "train", 8: "never seen"}


@cache
def labelled_scene(images=24, neighbours=0.0, seed=0):
    """A simulated detector: arguments for `tune`, and the truth.

    A share `neighbours` of the objects has a twin of the same class at IoU 0.6.
    """
    rng = np.random.default_rng(seed)
    annotations, rows = [], []
    for image in range(10, 10 + images):
        for _ in range(rng.integers(2, 7)):
            box = np.hstack([rng.uniform(0, 500, 2), rng.uniform(30, 120, 2)]).round(2)
            category, crowd = int(rng.choice([1, 3, 7])), int(rng.random() < 0.08)
            for shift in (0, 0.25) if rng.random() < neighbours else (0,):
                bbox = box + np.array([shift * box[2], 0, 0, 0])
                label = {"image_id": image, "category_id": category, "iscrowd": crowd}
                annotations.append({"id": len(annotations) + 1, "bbox": bbox.tolist(), "area": 1, **label})
                for error in rng.normal(0, 0.04, (7, 4)):
                    score = rng.uniform(0.6, 1) * np.exp(-5 * np.abs(error).sum())
                    rows.append([*bbox + error * np.tile(box[2:], 2), score, category, image])
        for _ in range(5):
            rows.append(
                [*rng.uniform(0, 500, 2), 50, 50, rng.random() ** 4, rng.choice(list(CATEGORIES)), image]
            )
    table = np.array(rows)
    candidates = {
        "boxes": np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]),
        "scores": np.floor(table[:, 4] * 100) / 100 + 0.002,  # with ties
        "classes": table[:, 5].astype(int),
        "groups": table[:, 6].astype(int),
    }
    files = [
        {"id": k, "file_name": f"val/photo_{k}.jpg", "width": 640, "height": 700}
        for k in range(10, 10 + images)
    ]
    categories = [{"id": key, "name": name} for key, name in CATEGORIES.items()]
    return candidates, {"info": {}, "images": files, "categories": categories, "annotations": annotations}


def large_scene(seed=0, objects=900):
    """One image in which half of the objects have a twin at IoU 0.6: boxes, scores, and the objects."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 5000, (objects, 2))
    corners = np.vstack([corners, corners[rng.random(objects) < 0.5] + (7.5, 0)])
    labelled = np.hstack([corners, corners + 30])
    boxes = np.repeat(labelled, 3, axis=0) + rng.normal(0, 0.8, (3 * len(labelled), 4))
    return boxes, rng.uniform(0.1, 1, len(boxes)), labelled


def two_models(spreads, **scene):
    """For `labelled_scene`, a box from each model on each object, that far off, and some on nothing."""
    rng, truth, rows = np.random.default_rng(0), labelled_scene(**scene)[1], []
    for model, spread in enumerate(spreads):
        for entry in truth["annotations"]:
            x, y, width, height = entry["bbox"]
            box = np.array([x, y, x + width, y + height]) + rng.normal(0, spread, 4) * min(width, height)
            labels = entry["category_id"], entry["image_id"], model
            rows.append([*box, rng.uniform(0.4, 1), *labels])
            rows.append([*box + rng.uniform(150, 300), rng.uniform(0, 4 * spread), *labels])
    table = np.array(rows)
    labels = dict(zip(["classes", "groups", "models"], table[:, 5:].T.astype(int), strict=True))
    return {"boxes": table[:, :4], "scores": table[:, 4], **labels}


def tiled(**scene):
    """The candidates of `labelled_scene`, as each tile would cut them."""
    given, tiles = labelled_scene(**scene)[0], nonmax.tile_grid((700, 640), 256).astype(float)
    rows, tile = np.divmod(np.arange(len(given["scores"]) * len(tiles)), len(tiles))
    boxes = given["boxes"][rows].clip(np.tile(tiles[tile, :2], 2), np.tile(tiles[tile, 2:], 2))
    seen = (boxes[:, 2:] - boxes[:, :2] > 12).all(1)
    return {name: column[rows[seen]] for name, column in given.items()} | {
        "boxes": boxes[seen],
        "tiles": tiles[tile[seen]],
    }


def pycocotools(truth, boxes, scores, classes, groups):
    """mAP, AP50, and a function from a score threshold to F1."""
    if is_masks := boxes.dtype == object:
        keys = "segmentation", "score", "category_id", "image_id"
        rows = zip(boxes, scores.tolist(), classes.tolist(), groups.tolist(), strict=True)
        table = [dict(zip(keys, row, strict=True)) for row in rows]
    else:
        table = np.column_stack([groups, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores, classes])
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth)
        coco.createIndex()
        run = COCOeval(coco, coco.loadRes(table), "segm" if is_masks else "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
    cells = [cell for cell in run.evalImgs if cell and cell["aRng"] == run.params.areaRng[0]]
    found = np.concatenate([cell["dtScores"] for cell in cells])
    counts = ~np.concatenate([cell["dtIgnore"][0] for cell in cells]).astype(bool)
    correct = np.concatenate([cell["dtMatches"][0] for cell in cells]) > 0
    objects = sum(not entry["iscrowd"] for entry in truth["annotations"])

    def f1(threshold):
        passing = counts & (found >= threshold)
        return 2 * (correct & passing).sum() / (passing.sum() + objects)

    return run.stats[0], run.stats[1], f1
