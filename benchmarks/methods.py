"""Time each method and shape, at a small and a large size, beside the fastest peer that has it.

    python benchmarks/methods.py [drop_ins] [methods] [shapes] [matrices]

Small inputs are the real candidates of single photos, and the large one is a mosaic of them. Rotated boxes,
masks and the rest are made from those boxes. Each peer gets its own format and dtype for free.
"""

import sys
from functools import partial

import cv2
import ensemble_boxes
import numpy as np
import powerboxes
import pycocotools.mask
import shapely
import supervision
import torch
import torchvision.ops
from harness import duration, mosaic, photos, print_head, print_row, print_versions, race, ratio
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction

import nonmax
import nonmax.compat.opencv
import nonmax.compat.torchvision

LARGE, MODELS = 10_000, 3


def xywh(boxes):
    return nonmax.convert(boxes.astype(float), "xyxy", "xywh")


def rotated(boxes):
    """The angle drifts across the photo, so that the boxes of one object still overlap."""
    centred = nonmax.convert(boxes.astype(float), "xyxy", "cxcywh")
    return np.column_stack([centred, centred[:, :2].sum(1) / 4 % 180])


def quadrilaterals(boxes):
    corners = nonmax.convert(rotated(boxes), "cxcywh_deg", "xyxyxyxy").reshape(-1, 4, 2)
    corners[:, 0] += (corners[:, 2] - corners[:, 0]) / 10
    return corners


def cuboids(boxes):
    return np.insert(boxes, [2, 4], boxes[:, 0::2] + boxes[:, 1::2], axis=1)


def poses(boxes):
    skeleton = np.random.default_rng(0).random((17, 2), np.float32)
    return boxes[:, None, :2] + skeleton * (boxes[:, None, 2:] - boxes[:, None, :2])


def ellipses(boxes, side):
    """(N, side, side) masks, for a photo of 640 pixels."""
    cx, cy, width, height = nonmax.convert(boxes, "xyxy", "cxcywh").T[..., None]
    pixels = np.linspace(0, 640, side, dtype=np.float32)
    return ((pixels - cy) / height)[:, :, None] ** 2 < 0.25 - ((pixels - cx) / width)[:, None] ** 2


def detections(boxes, scores, classes, **more):
    return supervision.Detections(boxes, confidence=scores, class_id=np.int16(classes), **more)


def for_opencv_rotated(boxes, scores, _):
    return [((x, y), (w, h), angle) for x, y, w, h, angle in rotated(boxes).tolist()], scores, 0.0, 0.5


def for_ensemble(boxes, scores, classes):
    """A list for each of three arguments, with an entry for each model, and coordinates from 0 to 1."""
    boxes = (boxes - boxes.min()) / np.ptp(boxes)
    return [[array[model::MODELS] for model in range(MODELS)] for array in (boxes, scores, classes)]


def for_sahi(boxes, scores, classes):
    rows = zip((boxes - boxes.min()).tolist(), classes.tolist(), scores.tolist(), strict=True)
    return [[ObjectPrediction(box, label, str(label), score=score) for box, label, score in rows]]


def by_class(function, **options):
    return lambda boxes, scores, classes: function(boxes, scores, classes=classes, **options)


def by_coco_runs(masks, scores):
    """The usual recipe: pycocotools' overlaps of run-length codes, then a loop."""
    runs = pycocotools.mask.encode(masks)
    close, removed = pycocotools.mask.iou(runs, runs, [0] * len(runs)) > 0.5, np.zeros(len(runs), bool)
    kept = []
    for row in np.argsort(-scores):
        if not removed[row]:
            kept.append(row)
            removed |= close[row]
    return kept


def by_shapely(corners, scores):
    """The usual recipe: each kept polygon meets the neighbours that an R-tree finds."""
    polygons, removed = shapely.polygons(corners), np.zeros(len(corners), bool)
    tree, areas, kept = shapely.STRtree(polygons), shapely.area(polygons), []
    for row in np.argsort(-scores):
        if not removed[row]:
            kept.append(row)
            removed[row], near = True, tree.query(polygons[row])
            near = near[~removed[near]]
            shared = shapely.area(shapely.intersection(polygons[row], polygons[near]))
            removed[near] = shared > 0.5 * (areas[row] + areas[near] - shared)
    return kept


# Each section yields a name and its entrants. An entrant is a function, and another that makes its arguments
# from boxes, scores and classes.


def drop_ins():
    def as_tensors(count, *more):
        return lambda *arrays: (*map(torch.from_numpy, arrays[:count]), *more)

    for name, prepare in ("nms", as_tensors(2, 0.5)), ("batched_nms", as_tensors(3, 0.5)):
        modules = {"nonmax": nonmax.compat.torchvision, "torchvision": torchvision.ops}
        yield f"`{name}`", {who: (getattr(module, name), prepare) for who, module in modules.items()}
    for name, note, prepare in (
        ("NMSBoxes", "", lambda b, s, c: (xywh(b), s, 0.0, 0.5)),
        ("NMSBoxes", ", lists", lambda b, s, c: (xywh(b).tolist(), s.tolist(), 0.0, 0.5)),
        ("NMSBoxesBatched", "", lambda b, s, c: (xywh(b), s, np.int32(c), 0.0, 0.5)),
        ("NMSBoxesRotated", "", for_opencv_rotated),
        ("softNMSBoxes", "", lambda b, s, c: (np.int32(xywh(b)), s, 0.001, 0.3)),
    ):
        modules = {"nonmax": nonmax.compat.opencv, "OpenCV": cv2.dnn}
        yield f"`{name}`{note}", {who: (getattr(module, name), prepare) for who, module in modules.items()}


def methods():
    def plain(boxes, scores, _):
        return boxes, scores

    def labelled(*arrays):
        return arrays

    def supervised(method, **options):
        return partial(getattr(supervision.Detections, method), **options), lambda *a: [detections(*a)]

    for method, code in ("gaussian", 2), ("linear", 1), ("matrix", None):
        entrants = {"nonmax": (partial(nonmax.soft_nms, method=method), plain)}
        if code:
            soft = partial(cv2.dnn.softNMSBoxes, method=code)
            entrants["OpenCV"] = soft, lambda b, s, c: (np.int32(xywh(b)), s, 0.001, 0.3)
        yield f"`soft_nms`, {method}", entrants
    entrants = {
        "nonmax": (by_class(nonmax.merge), labelled),
        "SAHI": (GreedyNMMPostprocess(0.5, "IOU", class_agnostic=False), for_sahi),
        "supervision": supervised("with_nmm"),
    }
    yield "`merge`, union", entrants
    entrants = {
        "nonmax": (by_class(nonmax.merge, method="weighted"), labelled),
        "ensemble-boxes": (partial(ensemble_boxes.non_maximum_weighted, iou_thr=0.5), for_ensemble),
    }
    yield "`merge`, weighted", entrants
    entrants = {
        "nonmax": (
            lambda b, s, c, models: nonmax.fuse(b, s, models=models, classes=c),
            lambda b, s, c: (b, s, c, np.arange(len(b)) % MODELS),
        ),
        "ensemble-boxes": (ensemble_boxes.weighted_boxes_fusion, for_ensemble),
        "supervision": supervised("with_fusion", threshold=0.55, num_models=MODELS),
    }
    yield "`fuse`", entrants
    for metric in "giou", "diou":
        yield f"`nms` by {metric}", {"nonmax": (partial(nonmax.nms, metric=metric), plain)}


def shapes():
    def for_powerboxes(boxes, scores, _):
        return rotated(boxes), scores.astype(float), 0.5, 0.0

    entrants = {
        "nonmax": (partial(nonmax.nms, box_format="cxcywh_deg"), lambda b, s, c: (rotated(b), s)),
        "OpenCV": (cv2.dnn.NMSBoxesRotated, for_opencv_rotated),
        "powerboxes": (powerboxes.rotated_nms, for_powerboxes),
        "powerboxes, R-tree": (powerboxes.rtree_rotated_nms, for_powerboxes),
    }
    yield "`nms`, rotated", entrants
    entrants = {
        "nonmax": (partial(nonmax.nms, box_format="xyxyxyxy"), lambda b, s, c: (quadrilaterals(b), s)),
        "Shapely": (by_shapely, lambda b, s, c: (quadrilaterals(b), s)),
    }
    yield "`nms`, quadrilaterals", entrants
    yield (
        "`nms`, 3-D",
        {"nonmax": (partial(nonmax.nms, box_format="xyzxyz"), lambda b, s, c: (cuboids(b), s))},
    )
    yield "`keypoint_nms`", {"nonmax": (nonmax.keypoint_nms, lambda b, s, c: (poses(b), s))}


def masks(side):
    entrants = {
        "nonmax": (nonmax.mask_nms, lambda b, s, c: (ellipses(b, side), s)),
        "supervision": (
            partial(supervision.Detections.with_nms, class_agnostic=True),
            lambda b, s, c: [detections(b, s, c, mask=ellipses(b, side))],
        ),
        "pycocotools": (by_coco_runs, lambda b, s, c: (ellipses(b, side).view(np.uint8).T, s)),
    }
    yield f"`mask_nms`, {side} x {side}", entrants


def matrices():
    def twice(make):
        return lambda boxes, *_: (make(boxes), make(boxes[::-1].copy()))

    entrants = {
        "nonmax": (nonmax.compat.torchvision.box_iou, twice(torch.from_numpy)),
        "torchvision": (torchvision.ops.box_iou, twice(torch.from_numpy)),
    }
    yield "`box_iou`", entrants
    for metric, name in ("giou", "generalized_box_iou"), ("diou", "distance_box_iou"):
        entrants = {
            "nonmax": (partial(nonmax.iou, metric=metric), twice(np.asarray)),
            "torchvision": (getattr(torchvision.ops, name), twice(torch.from_numpy)),
            "powerboxes": (getattr(powerboxes, f"{metric}_distance"), twice(np.asarray)),
        }
        yield f"`iou` by {metric}", entrants
    entrants = {
        "nonmax": (partial(nonmax.iou, box_format="cxcywh_deg"), twice(rotated)),
        "powerboxes": (powerboxes.rotated_iou_distance, twice(rotated)),
        "powerboxes, parallel": (powerboxes.parallel_rotated_iou_distance, twice(rotated)),
    }
    yield "`iou`, rotated", entrants


def report(rows, *sizes):
    for work, entrants in rows:
        for inputs in sizes:
            prepared = {who: (run, [make(*call) for call in inputs]) for who, (run, make) in entrants.items()}
            times, count = race(prepared, 0.3), np.mean([len(call[0]) for call in inputs])
            ours, peer = times.pop("nonmax"), min(times, key=times.get, default=None)
            beside = (peer.split(",")[0], duration(times[peer]), ratio(times[peer] / ours)) if peer else "---"
            print_row(work, f"{count:,.0f}", duration(ours), *beside)


def main():
    print(f"OpenCV {cv2.__version__}; ", end="")
    print_versions(
        "torchvision", "powerboxes", "pycocotools", "supervision", "sahi", "shapely", "ensemble-boxes"
    )
    small, large = photos(0.05, step=6), [mosaic(LARGE)]
    busy = [[array[:1000] for array in photo] for photo in photos(0.001) if len(photo[0]) >= 1000]
    for section in sys.argv[1:] or ("drop_ins", "methods", "shapes", "matrices"):
        print_head("Work", "Boxes", "nonmax", "Fastest peer", "Its time", "Speed-up", words=(0, 3))
        rows = {"drop_ins": drop_ins, "methods": methods, "shapes": shapes, "matrices": matrices}[section]()
        report(rows, small, busy[:2] if section == "matrices" else large)
        if section == "shapes":
            report(masks(160), small)
            report(masks(640), [[array[:300] for array in busy[0]]])


if __name__ == "__main__":
    main()
