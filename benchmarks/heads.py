"""Time `postprocess` beside its peers, and each layout beside the time that reading its tensors takes.

    python benchmarks/heads.py [peers] [floors]

Every tensor has its model's usual shape. It holds the anchors that YOLOX-nano gave for one of three real
photos, in the layout's own terms, and is filled up with anchors of the same photo that saw nothing.
"""

import os
import sys
from functools import partial

import numpy as np
from harness import race, scenes
from naive_heads import as_end2end, channels_last, real

from nonmax import postprocess
from nonmax.heads import ssd_priors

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
    """A name, the layout, its tensors for three photos, and its options."""
    rows, size = anchors(8732, decoded=False), {"input_size": 640}
    ssd = np.log(np.dstack([1 - scores(rows).max(2, keepdims=True), scores(rows)]) + np.float32(1e-9))
    retina, plain, v8 = anchors(76725, decoded=False), anchors(8400), yolov8()
    quantised = np.rint(np.hstack([v8[:, :4] / 640, v8[:, 4:]]) * 255 - 128).astype(np.int8)
    grid = anchors(19 * 19 * 5, decoded=False)[..., [4, *range(4), *range(5, 85)]]
    prototypes = RNG.standard_normal((3, 32, 160, 160), np.float32)
    yield "yolov8", "yolov8", [v8], {}
    yield "yolov8, to the photo", "yolov8", [v8], {**size, "image_sizes": (1080, 1920)}
    yield "yolov8, float16", "yolov8", [v8.astype(np.float16)], {}
    yield "yolov8, int8", "yolov8", [quantised], {**size, "quantization": (1 / 255, -128), "normalized": True}
    yield "yolov8_pose", "yolov8_pose", [yolov8(classes=1, extras=51)], {}
    yield "yolov8_obb", "yolov8_obb", [yolov8(21504, 15, 1)], {}
    yield "yolov8_seg", "yolov8_seg", [yolov8(extras=32), prototypes], size
    yield "yolov5", "yolov5", [anchors(25200)], {}
    yield "yolov5, float16", "yolov5", [anchors(25200).astype(np.float16)], {}
    yield "yolov5_raw", "yolov5_raw", raw_maps((80, 40, 20), 3, False), {**size, "anchors": ANCHORS}
    yield "yolov3", "yolov3", raw_maps((13, 26, 52), 3, True), {"input_size": 416, "anchors": ANCHORS}
    yield (
        "yolov2",
        "yolov2",
        raw_maps((19,), 5, True),
        {"anchors": (0.6, 0.7, 1.9, 2.1, 3.3, 5.5, 8, 4, 10, 9)},
    )
    yield "yolox", "yolox", [RAW], {"input_size": 416}
    yield "grid", "grid", [grid.reshape(3, 19, 19, 5, 85).copy()], {}
    yield "ssd", "ssd", [rows[..., :4].copy(), ssd], {"priors": ssd_priors()}
    priors = np.resize(ssd_priors(), (76725, 4))
    yield "retinanet", "retinanet", [retina[..., :4].copy(), logit(scores(retina))], {"priors": priors}
    yield from newer_layouts()
    yield "boxes", "boxes", [plain[..., :4].copy(), scores(plain)], {"box_format": "cxcywh"}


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
    yield "yolov8_raw", "yolov8_raw", maps, size
    yield "yolov8_raw, channels last", "yolov8_raw", channels_last(maps), size
    yield "yolov8_raw, int8", "yolov8_raw", codes, {**size, "quantization": (1 / 6, 0)}
    yield "end2end", "end2end", [np.vstack([as_end2end(image) for image in range(3)])], {}
    yield "detr", "detr", [logits, boxes], {}
    yield "rtdetr", "rtdetr", [np.tile(logits[..., :80] - 8, (1, 3, 1)), np.tile(boxes, (1, 3, 1))], {}
    yield "yunet", "yunet", faces, {**size, "score_threshold": 0.6}
    yield (
        "scrfd",
        "scrfd",
        [np.abs(one).repeat(2, axis=1) for one in faces[3:]],
        {**size, "score_threshold": 0.5},
    )


def microseconds(calls, inputs, seconds=0.4):
    entrants = {name: (call, [[output] for output in inputs]) for name, call in calls.items()}
    return {name: time * 1e6 for name, time in race(entrants, seconds).items()}


def read_once(tensors):
    for tensor in tensors:
        tensor.view(np.uint8).max()


def floors():
    print(f"{'layout':26} {'MB':>5} {'us':>7} {'reading':>8} {'ratio':>6}")
    for name, layout, tensors, options in layouts():
        images = [[tensor[k : k + 1] for tensor in tensors] for k in range(3)]
        calls = {"nonmax": partial(postprocess, layout=layout, **options), "reading": read_once}
        ours, floor = microseconds(calls, images).values()
        size = sum(tensor.nbytes for tensor in images[0]) / 1e6
        print(f"{name:26} {size:5.1f} {ours:7.0f} {floor:8.0f} {ours / floor:6.1f}", flush=True)


def numpy_and_opencv(output, layout, floor, overlap, multi_label):
    """The quickest recipe without torch: threshold before anything is copied, then OpenCV's NMS."""
    import cv2

    for image in output:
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


def ultralytics(output, floor, overlap, multi_label):
    import torch
    import torchvision  # noqa: F401  (Ultralytics uses its faster NMS only if it is imported)
    from ultralytics.utils.nms import non_max_suppression

    non_max_suppression(torch.from_numpy(output), floor, overlap, multi_label=multi_label)


def peers():
    os.environ["YOLO_OFFLINE"] = "1"
    frames, halves = np.split(yolov8(), 3), np.split(anchors(25200).astype(np.float16), 3)
    for name, layout, inputs, floor, overlap, multi_label in (
        ("yolov8", "yolov8", frames, 0.25, 0.45, False),
        ("yolov8, validation", "yolov8", frames, 0.001, 0.7, True),
        ("yolov8, batch of 32", "yolov8", [np.resize(yolov8(), (32, 84, 8400))], 0.25, 0.45, False),
        ("yolov5, float16", "yolov5", halves, 0.25, 0.45, False),
    ):
        ours = {"score_threshold": floor, "iou_threshold": overlap, "multi_label": multi_label}
        theirs = {"floor": floor, "overlap": overlap, "multi_label": multi_label}
        calls = {
            "nonmax": partial(postprocess, layout=layout, max_detections=300, **ours),
            "NumPy + OpenCV": partial(numpy_and_opencv, layout=layout, **theirs),
        }
        if layout == "yolov8":
            calls["Ultralytics"] = partial(ultralytics, **theirs)
        times = microseconds(calls, inputs, 1.5)
        mine = times.pop("nonmax")
        print(
            f"{name:26} {mine:7.0f} us",
            *(f"  {peer} {t / mine:.1f}x" for peer, t in times.items()),
            flush=True,
        )


if __name__ == "__main__":
    for section in sys.argv[1:] or ("peers", "floors"):
        {"peers": peers, "floors": floors}[section]()
