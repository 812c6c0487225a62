"""Time each layout of `postprocess` beside one read of its scores and beside its peers, as a Markdown table.

    python benchmarks/heads.py

Every tensor has its model's usual shape. It holds the anchors that YOLOX-nano gave for one of three real
photos, in the layout's own terms, and is filled up with anchors of the same photo that saw nothing.
"""

import os
from collections import Counter
from functools import partial

import numpy as np
from harness import race, scenes
from naive_heads import as_end2end, channels_last, real

from nonmax import postprocess
from nonmax.heads import ssd_priors
from nonmax.heads._layouts.options import UNSET
from nonmax.heads._plan import plan_for
from nonmax.heads._tensors import flatten_all

RAW = np.load(scenes.DATA / "head_yolox.npz")["output"]
ANCHORS = 10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326
RNG = np.random.default_rng(0)


def anchors(count, decoded=True):
    """(3, count, 85): a box, objectness and 80 classes. The real objects come last."""
    rows = RAW.copy()
    if decoded:
        cells = np.float32([(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)])
        rows[..., :4] = np.dstack([rows[..., :2] + cells[:, :2], np.exp(rows[..., 2:4])]) * cells[:, 2:]
    filler = [np.resize(image[image[:, 4] < 0.001], (count, 85)) for image in rows]
    return np.hstack([filler, rows])[:, -count:].copy()


def scores(rows):
    return rows[..., 4:5] * rows[..., 5:]


def logit(probabilities):
    odds = np.clip(probabilities, 1e-7, 1 - 1e-7)
    return np.log(odds / (1 - odds))


def yolov8(count=8400, classes=80, extras=0):
    rows, more = anchors(count), RNG.random((3, count, extras), np.float32)
    return np.dstack([rows[..., :4], scores(rows)[..., :classes], more]).swapaxes(1, 2).copy()


def raw_maps(sides, per_cell, channels_first):
    counts = [per_cell * side**2 for side in sides]
    rows = anchors(sum(counts), decoded=False)
    rows[..., 4:] = logit(rows[..., 4:])
    parts = np.split(rows, np.cumsum(counts)[:-1], axis=1)
    maps = [part.reshape(3, per_cell, side, side, 85) for part, side in zip(parts, sides, strict=True)]
    return [
        np.moveaxis(m, 4, 2).reshape(3, -1, *m.shape[2:4]).copy() if channels_first else m.copy()
        for m in maps
    ]


def layouts():
    """What sets the row apart, the layout, its tensors for three calls, and its options."""
    rows, size = anchors(8732, decoded=False), {"input_size": 640}
    ssd = np.log(np.dstack([1 - scores(rows).max(2, keepdims=True), scores(rows)]) + np.float32(1e-9))
    retina, plain, v8 = anchors(76725, decoded=False), anchors(8400), yolov8()
    quantised = np.rint(np.hstack([v8[:, :4] / 640, v8[:, 4:]]) * 255 - 128).astype(np.int8)
    grid = anchors(19 * 19 * 5, decoded=False)[..., [4, *range(4), *range(5, 85)]]
    prototypes = RNG.standard_normal((3, 32, 160, 160), np.float32)
    yield "", "yolov8", [v8], {}
    yield (
        "for validation",
        "yolov8",
        [v8],
        {"score_threshold": 0.001, "iou_threshold": 0.7, "multi_label": True},
    )
    yield "a batch of 32", "yolov8", [np.resize(v8, (3 * 32, *v8.shape[1:]))], {}
    yield "to the photo", "yolov8", [v8], {**size, "image_sizes": (1080, 1920)}
    yield "float16", "yolov8", [v8.astype(np.float16)], {}
    yield "int8", "yolov8", [quantised], {**size, "quantization": (1 / 255, -128), "normalized": True}
    yield "", "yolov8_pose", [yolov8(classes=1, extras=51)], {}
    yield "", "yolov8_obb", [yolov8(21504, 15, 1)], {}
    yield "", "yolov8_seg", [yolov8(extras=32), prototypes], size
    yield "", "yolov5", [anchors(25200)], {}
    yield "float16", "yolov5", [anchors(25200).astype(np.float16)], {}
    yield "", "yolov5_raw", raw_maps((80, 40, 20), 3, False), {**size, "anchors": ANCHORS}
    yield "", "yolov3", raw_maps((13, 26, 52), 3, True), {"input_size": 416, "anchors": ANCHORS}
    yield ("", "yolov2", raw_maps((19,), 5, True), {"anchors": (0.6, 0.7, 1.9, 2.1, 3.3, 5.5, 8, 4, 10, 9)})
    yield "", "yolox", [RAW], {"input_size": 416}
    yield "", "grid", [grid.reshape(3, 19, 19, 5, 85).copy()], {}
    yield "", "ssd", [rows[..., :4].copy(), ssd], {"priors": ssd_priors()}
    priors = np.resize(ssd_priors(), (76725, 4))
    yield "", "retinanet", [retina[..., :4].copy(), logit(scores(retina))], {"priors": priors}
    yield from newer_layouts()
    yield "", "boxes", [plain[..., :4].copy(), scores(plain)], {"box_format": "cxcywh"}


def split_maps():
    """YOLOv8's maps at 640, with the real objects' scores. A decoder's time does not depend on the bins."""
    levels = np.split(logit(yolov8()[:, 4:]), [6400, 8000], axis=2)
    for level, side in zip(levels, (80, 40, 20), strict=True):
        yield RNG.standard_normal((3, 64, side, side), np.float32)
        yield level.reshape(3, 80, side, side).copy()


def thrice(name):
    return [np.repeat(tensor, 3, axis=0) for tensor in real(name)[0]]


def newer_layouts():
    maps, size, (logits, boxes), faces = [*split_maps()], {"input_size": 640}, thrice("detr"), thrice("yunet")
    codes = [np.rint(one * 6).astype(np.int8) for one in maps]
    yield "", "yolov8_raw", maps, size
    yield "channels last", "yolov8_raw", channels_last(maps), size
    yield "int8", "yolov8_raw", codes, {**size, "quantization": (1 / 6, 0)}
    yield "", "end2end", [np.vstack([as_end2end(image) for image in range(3)])], {}
    yield "", "detr", [logits, boxes], {}
    yield "", "rtdetr", [np.tile(logits[..., :80] - 8, (1, 3, 1)), np.tile(boxes, (1, 3, 1))], {}
    yield "", "yunet", faces, {**size, "score_threshold": 0.6}
    yield (
        "",
        "scrfd",
        [np.abs(one).repeat(2, axis=1) for one in faces[3:]],
        {**size, "score_threshold": 0.5},
    )


def score_bytes(tensors, layout, options):
    """For each tensor of scores, as many bytes as hold an objectness or a class: the quickest to read."""
    given = UNSET._replace(**{name: value for name, value in options.items() if name in UNSET._fields})
    given = given._replace(priors="priors" in options or None)
    head, parts = plan_for(layout, flatten_all(tensors)[1], given).head, []
    for level in head.levels:
        widths = Counter({level.scores: head.scoring.classes})
        widths[level.objectness or level.scores] += head.scoring.objectness >= 0
        for block, width in widths.items():
            count = len(tensors[0]) * block.groups * block.cells * width
            parts.append(np.resize(tensors[block.tensor], count).view(np.uint8))
    return parts


def read_once(*parts):
    for part in parts:
        part.max()


def numpy_and_opencv(tensors, layout, floor, overlap, multi_label):
    """The quickest recipe without torch: threshold before anything is copied, then OpenCV's NMS."""
    import cv2

    for image in tensors[0]:
        if layout == "yolov8":
            rows = image.T[image[4:].max(axis=0) >= floor]
            table = rows[:, 4:]
        else:
            rows = np.float32(image[image[:, 4] >= floor])
            table = scores(rows)
        picks, labels = np.nonzero(table >= floor) if multi_label else (np.arange(len(rows)), table.argmax(1))
        boxes = np.float64(rows[picks, :4])
        boxes[:, :2] -= boxes[:, 2:] / 2
        cv2.dnn.NMSBoxesBatched(boxes, table[picks, labels], np.int32(labels), floor, overlap)


def ultralytics(tensors, floor, overlap, multi_label):
    import torch
    import torchvision  # noqa: F401  (Ultralytics uses its faster NMS only if it is imported)
    from ultralytics.utils.nms import non_max_suppression

    non_max_suppression(torch.from_numpy(tensors[0]), floor, overlap, multi_label=multi_label)


def peers(layout, dtype, score_threshold=0.25, iou_threshold=0.45, multi_label=False, **others):
    """Those that can do the same work."""
    options, found = {"floor": score_threshold, "overlap": iou_threshold, "multi_label": multi_label}, {}
    if (layout, dtype) in (
        ("yolov8", "float32"),
        ("yolov5", "float32"),
        ("yolov5", "float16"),
    ) and not others:
        found["NumPy + OpenCV"] = partial(numpy_and_opencv, layout=layout, **options)
        if layout == "yolov8":
            found["Ultralytics"] = partial(ultralytics, **options)
    return found


def main():
    os.environ["YOLO_OFFLINE"] = "1"
    print("| Layout | MB of scores | µs | Over one read | Times as fast as NumPy + OpenCV | As Ultralytics |")
    print("|---|---|---|---|---|---|")
    for variant, layout, tensors, options in layouts():
        inputs = [[list(own)] for own in zip(*(np.split(tensor, 3) for tensor in tensors), strict=True)]
        calls = {"nonmax": partial(postprocess, layout=layout, **options)}
        calls |= peers(layout, tensors[0].dtype.name, **options)
        entrants = {name: (call, inputs) for name, call in calls.items()}
        floors = [score_bytes(own, layout, options) for (own,) in inputs]
        times = race({**entrants, "read": (read_once, floors)}, 0.2 * len(calls) + 0.2)
        ours, size = times["nonmax"], sum(part.nbytes for part in floors[0]) / 1e6
        gains = [
            f"{times[peer] / ours:.1f}" if peer in times else "" for peer in ("NumPy + OpenCV", "Ultralytics")
        ]
        name = ", ".join(filter(None, [f'`"{layout}"`', variant]))
        cells = name, f"{size:.3f}", f"{ours * 1e6:,.0f}", f"{ours / times['read']:.1f}", *gains
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
