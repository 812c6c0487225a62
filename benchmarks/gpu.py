"""Check the GPU kernels' answers on a CUDA device, then time them beside torchvision and Ultralytics.

    pip install torchvision ultralytics
    python benchmarks/gpu.py

Each time is the median wall time of a call, until the device is idle again. It stops at a wrong answer.
"""

import os
import time
from functools import partial

import numpy as np
import torch
import torchvision
import triton
from harness import scenes

import nonmax
from nonmax.heads import padded_postprocess

os.environ["YOLO_OFFLINE"] = "true"
from ultralytics.utils.nms import non_max_suppression

ANCHORS, CLASSES, LIMIT = 8400, 80, 300


def seconds(call):
    """The times of a burst of calls, less the first."""
    times = []
    while len(times) < 2 or sum(times[1:]) < 0.01:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times[1:]


def report(work, ours, peer_name, peer):
    """The two take turns, so that a change in the host's speed falls on both."""
    turns = [(seconds(ours), seconds(peer)) for _ in range(20)]
    mine, theirs = (np.median(np.concatenate(times)) * 1000 for times in zip(*turns, strict=True))
    print(f"| {work} | {mine:.3f} | {peer_name} | {theirs:.3f} | {theirs / mine:.1f}x |", flush=True)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, check_device=False)


def graph_of(call):
    """A function that replays the call, and the tensors that it fills."""
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()
    graph.replay()
    return graph.replay, result


def mosaic(count):
    """Real candidates, with the photos side by side."""
    data = scenes.real_candidates()
    photos = np.unique(data["image_ids"], return_inverse=True)[1]
    boxes = data["boxes"] + np.tile(np.stack(np.divmod(photos, 13), 1), 2).astype(np.float32) * 700
    return [
        torch.tensor(array[:count]) for array in (boxes, data["scores"], data["classes"].astype(np.int64))
    ]


def raw_heads(images):
    """YOLOv8 outputs that hold real candidates at random anchors, and faint noise everywhere else."""
    rng = np.random.default_rng(0)
    heads = rng.random((images, 4 + CLASSES, ANCHORS), np.float32) * np.float32(1e-4)
    for head, (boxes, scores, classes) in zip(heads, scenes.real_images(4), strict=False):
        distinct, owners = np.unique(boxes, axis=0, return_inverse=True)
        anchors = rng.permutation(ANCHORS)[: len(distinct)]
        head[:4, anchors] = nonmax.convert(distinct, "xyxy", "cxcywh").T
        head[4 + classes.astype(int), anchors[owners.ravel()]] = scores
    return torch.tensor(heads)


def one_call(name, boxes, scores, classes=None):
    expected = nonmax.nms(boxes, scores, 0.5, classes=classes)
    boxes, scores = boxes.cuda(), scores.cuda()
    if classes is None:
        same(torchvision.ops.nms(boxes.double(), scores.double(), 0.5), expected)
        peer = partial(torchvision.ops.nms, boxes, scores, 0.5)
    else:
        classes = classes.cuda()
        peer = partial(torchvision.ops.batched_nms, boxes, scores, classes, 0.5)
    ours = partial(nonmax.nms, boxes, scores, 0.5, classes=classes)
    same(ours(), expected)
    report(f"`nms`, {len(scores):,} {name}", ours, "torchvision", peer)


def batch_of_boxes(images, count):
    rng = np.random.default_rng(1)
    arrays = zip(*(scenes.clusters(rng, count) for _ in range(images)), strict=True)
    boxes, scores = (torch.tensor(np.stack(array)).cuda() for array in arrays)
    ours = partial(nonmax.padded_nms, boxes, scores, max_detections=LIMIT)
    same(ours(), nonmax.padded_nms(boxes.cpu(), scores.cpu(), max_detections=LIMIT))

    def peer():
        return [torchvision.ops.nms(*image, 0.5)[:LIMIT] for image in zip(boxes, scores, strict=True)]

    report(f"`padded_nms`, {images} x {count:,} boxes", ours, "torchvision in a loop", peer)


def batch_of_heads(images, floor, multi_label):
    heads, name = (
        raw_heads(images),
        f"{images} x YOLOv8, {'all labels' if multi_label else 'scores'} from {floor}",
    )
    options = {
        "score_threshold": floor,
        "iou_threshold": 0.7,
        "multi_label": multi_label,
        "max_detections": LIMIT,
    }
    on_device = heads.cuda()
    peer = partial(non_max_suppression, on_device, floor, 0.7, multi_label=multi_label, max_det=LIMIT)
    ours = partial(nonmax.postprocess, on_device, "yolov8", **options)
    same(
        *(
            [vars(image) for image in found]
            for found in (ours(), nonmax.postprocess(heads, "yolov8", **options))
        )
    )
    report(f"`postprocess`, {name}", ours, "Ultralytics", peer)
    replay, result = graph_of(partial(padded_postprocess, on_device, "yolov8", **options))
    same(result, padded_postprocess(heads, "yolov8", **options))
    report("the same, padded, in a CUDA graph", replay, "Ultralytics", peer)


def main():
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (torch, torchvision, triton))
    print(f"{torch.cuda.get_device_name()}; {versions}\n")
    print("| Work | nonmax, ms | Peer | Peer, ms | Ratio |\n|---|--:|---|--:|--:|")
    for count in 100, 1000, 10_000, 30_000, 100_000:
        one_call("real candidates", *mosaic(count)[:2])
    for count in 1000, 10_000, 100_000:
        one_call("real candidates, by class", *mosaic(count))
    one_call(
        "boxes in clusters of six", *map(torch.tensor, scenes.clusters(np.random.default_rng(0), 10_000))
    )
    left = torch.arange(10_000.0) * 3
    one_call("boxes in one chain", torch.stack([left, 0 * left, left + 10, 0 * left + 10], 1), -left)
    batch_of_boxes(32, ANCHORS)
    batch_of_heads(1, 0.25, multi_label=False)
    batch_of_heads(32, 0.25, multi_label=False)
    batch_of_heads(32, 0.001, multi_label=True)


if __name__ == "__main__":
    main()
