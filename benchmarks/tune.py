"""Time `tune` beside the loop that people write: torchvision's NMS, then pycocotools, for each threshold.

    python benchmarks/tune.py CANDIDATES.npz TRUTH.json
    python benchmarks/tune.py tests/data/tiled_yolox.npz TRUTH.json --tile 320
    python benchmarks/tune.py FIRST.npz SECOND.npz TRUTH.json

The candidates are `boxes` (xyxy), `scores`, `classes` (k is the k-th smallest category id) and `image_ids`,
as in tests/data/coco_yolox.npz. The truth is COCO's instances_val2017.json, or a part that has their images.
For tiles, or for several models, each after its own NMS, it prints only what `tune` finds.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path

import numpy as np
import torch
from harness import timed
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import batched_nms

import nonmax
from nonmax.tuning import tune

THRESHOLDS = 0.3, 0.5, 0.6, 0.7, 0.9
COLUMNS = "boxes", "scores", "classes", "image_ids"


def usual_loop(data, truth):
    category_ids = np.sort([category["id"] for category in truth["categories"]])
    boxes, scores, classes = (torch.from_numpy(data[key]) for key in ("boxes", "scores", "classes"))
    images = [np.flatnonzero(data["image_ids"] == image) for image in np.unique(data["image_ids"])]
    coco = COCO()
    coco.dataset = truth
    coco.createIndex()
    figures = []
    for threshold in THRESHOLDS:
        kept = [
            rows[batched_nms(boxes[rows], scores[rows], classes[rows].long(), threshold).numpy()]
            for rows in images
        ]
        image, box, score, label = (
            data[key][np.concatenate(kept)] for key in ("image_ids", "boxes", "scores", "classes")
        )
        table = np.column_stack([image, box[:, :2], box[:, 2:] - box[:, :2], score, category_ids[label]])
        run = COCOeval(coco, coco.loadRes(table), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
        figures.append(run.stats[0])
    return figures


def sweep(data, truth, **options):
    labels = {"classes": data["classes"], "groups": data["image_ids"], "category_ids": "sorted"}
    return tune(data["boxes"], data["scores"], truth, **labels, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("candidates", type=Path, nargs="+")
    parser.add_argument("truth", type=Path)
    parser.add_argument("--tile", type=int, help="the side of the tiles to take")
    paths = parser.parse_args()
    data, truth = dict(np.load(paths.candidates[0])), json.loads(paths.truth.read_bytes())
    present = set(data["image_ids"].tolist())
    truth["images"] = [image for image in truth["images"] if image["id"] in present]
    truth["annotations"] = [entry for entry in truth["annotations"] if entry["image_id"] in present]
    if paths.tile:
        rows = data["setting"] == paths.tile
        print(sweep({key: data[key][rows] for key in COLUMNS}, truth, tiles=data["tiles"][rows]))
    elif len(paths.candidates) > 1:
        data = ensemble(paths.candidates)
        print(sweep(data, truth, models=data["models"]))
    else:
        race(data, truth)


def ensemble(paths):
    models = []
    for path in paths:
        data = dict(np.load(path))
        labels = {"classes": data["classes"], "groups": data["image_ids"]}
        kept = nonmax.nms(data["boxes"], data["scores"], 0.65, **labels, max_detections=100)
        models.append({key: data[key][kept] for key in COLUMNS} | {"models": np.full(len(kept), path.stem)})
    return {key: np.concatenate([model[key] for model in models]) for key in models[0]}


def race(data, truth):
    sweep(data, truth, thresholds=[0.5], sigmas=[0.5])  # compiles the kernels
    ours, our_time = timed(sweep, data, truth, methods=["nms"], thresholds=THRESHOLDS)
    everything, full_time = timed(sweep, data, truth)
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        theirs, their_time = timed(usual_loop, data, truth)

    print(f"{len(data['scores']):,} candidates in {everything.images:,} images\n\n{everything}\n")
    print("threshold  mAP by tune  by the loop")
    for threshold, trial, figure in zip(THRESHOLDS, ours.trials, theirs, strict=True):
        print(f"{threshold:9}  {trial.map:11.4f}  {figure:11.4f}")
    if not np.allclose([trial.map for trial in ours.trials], theirs, atol=5e-5):
        raise SystemExit("the figures differ")
    print(f"\nthe loop, {len(THRESHOLDS)} thresholds: {their_time:.2f} s")
    print(
        f"tune, the same, with F1, the noise and its checks: {our_time:.2f} s, {their_time / our_time:.1f}x"
    )
    print(f"tune, all {len(everything.trials)} settings: {full_time:.2f} s")


if __name__ == "__main__":
    main()
