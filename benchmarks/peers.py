"""Check the answers of `nms` and `iou` on real candidates, time them beside the peers, and draw the chart.

    python benchmarks/peers.py

It stops at a wrong answer. Each peer gets its own box format and dtype for free. One that takes no classes
pays for shifting them apart, as its users do.
"""

import os
import sys
from functools import partial
from unittest.mock import patch

import cv2
import lsnms
import numpy as np
import onnx
import onnxruntime
import powerboxes
import pycocotools.mask
import torch
import torchvision.ops
from harness import ROOT, duration, mosaic, photos, print_head, print_row, print_versions, race, ratio
from matplotlib.figure import Figure

import nonmax

THRESHOLD = 0.5
PEERS = "torchvision", "OpenCV", "onnxruntime", "OpenVINO", "powerboxes", "lsnms", "pycocotools"
TOO_MANY_PAIRS = 100_000  # boxes; from here on, a peer without a spatial index would take minutes


def onnx_nms():
    types = {"boxes": onnx.TensorProto.FLOAT, "scores": onnx.TensorProto.FLOAT}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("NonMaxSuppression", [*types, "most", "threshold"], ["kept"])],
        "nms",
        [onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
        [onnx.helper.make_tensor_value_info("kept", onnx.TensorProto.INT64, None)],
        [
            onnx.numpy_helper.from_array(np.int64([2**31 - 1]), "most"),
            onnx.numpy_helper.from_array(np.float32([THRESHOLD]), "threshold"),
        ],
    )
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 11)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda boxes, scores: session.run(None, {"boxes": boxes[None], "scores": scores[None, None]})


def openvino_nms():
    sys.modules["openvino_telemetry"] = None  # it would report this run
    import openvino
    from openvino import opset13

    boxes, scores = opset13.parameter([1, -1, 4], np.float32), opset13.parameter([1, 1, -1], np.float32)
    most, threshold, zero = map(
        opset13.constant, (np.int64([10**6]), np.float32([THRESHOLD]), np.float32([0]))
    )
    kept = opset13.non_max_suppression(boxes, scores, most, threshold, zero, zero).output(0)
    # It shares work by class, and so is quickest on one thread here. By default it may round to bfloat16.
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(
        openvino.Model([kept], [boxes, scores]), "CPU", settings
    ).create_infer_request()
    return lambda boxes, scores: request.infer(
        [boxes[None], scores[None, None]], share_inputs=True, share_outputs=True
    )


def with_classes(nms):
    return lambda boxes, scores, classes: nms(boxes + classes[:, None].astype(boxes.dtype) * 4096, scores)


def widened(inputs):
    return [[array.astype(float) if array.dtype.kind == "f" else array for array in call] for call in inputs]


def tensors(inputs):
    return [[torch.from_numpy(array) for array in call] for call in inputs]


def our_nms(boxes, scores, classes=None):
    return nonmax.nms(boxes, scores, THRESHOLD, classes=classes)


def nms_peers(inputs):
    """A peer with two ways to do it enters both, and the faster counts."""
    by_class, wide = len(inputs[0]) == 3, widened(inputs)
    adapted = with_classes if by_class else lambda nms: nms

    def ls_nms(boxes, scores, classes=None):
        return lsnms.nms(boxes, scores, THRESHOLD, class_ids=classes)

    limits = {"iou_threshold": THRESHOLD, "score_threshold": 0.0}
    indexed = {
        "lsnms": (ls_nms, wide),
        "powerboxes, R-tree": (adapted(partial(powerboxes.rtree_nms, **limits)), wide),
    }
    if len(inputs[0][0]) >= TOO_MANY_PAIRS:
        return indexed
    vision = torchvision.ops.batched_nms if by_class else torchvision.ops.nms
    opencv = cv2.dnn.NMSBoxesBatched if by_class else cv2.dnn.NMSBoxes
    for_opencv = [
        (nonmax.convert(boxes.astype(float), "xyxy", "xywh"), scores, *map(np.int32, classes), 0.0, THRESHOLD)
        for boxes, scores, *classes in inputs
    ]
    return indexed | {
        "torchvision": (vision, [(*call, THRESHOLD) for call in tensors(inputs)]),
        "OpenCV": (opencv, for_opencv),
        "onnxruntime": (adapted(onnx_nms()), inputs),
        "OpenVINO": (adapted(openvino_nms()), inputs),
        "powerboxes": (adapted(partial(powerboxes.nms, **limits)), wide),
    }


def iou_peers(inputs):
    for_coco = [
        (*(nonmax.convert(boxes, "xyxy", "xywh") for boxes in call), np.zeros(len(call[1]), np.uint8))
        for call in widened(inputs)
    ]
    return {
        "torchvision": (torchvision.ops.box_iou, tensors(inputs)),
        "powerboxes": (powerboxes.iou_distance, inputs),
        "powerboxes, parallel": (powerboxes.parallel_iou_distance, inputs),
        "pycocotools": (pycocotools.mask.iou, for_coco),
    }


def right_nms(boxes, scores, classes=None):
    """By torchvision in float64, on each class and each part that no box connects to the rest."""
    parts = np.zeros(len(boxes), np.int64) if classes is None else classes
    for axis in 0, 1:
        order = boxes[:, axis].argsort()
        gaps = boxes[order[1:], axis] > np.maximum.accumulate(boxes[order[:-1], axis + 2])
        parts = parts * len(boxes)
        parts[order[1:]] += gaps.cumsum()
    order, kept = parts.argsort(kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
        (part,) = tensors(widened([(boxes[rows], scores[rows])]))
        kept.append(rows[torchvision.ops.nms(*part, THRESHOLD).numpy()])
    kept = np.sort(np.concatenate(kept))
    return kept[np.argsort(-scores[kept], kind="stable")]


def right_iou(a, b):
    return torchvision.ops.box_iou(*tensors(widened([(a, b)]))[0]).numpy()


def measure(inputs, ours, right, peers):
    """Seconds a call for each peer, and for nonmax as it comes, on float64 and on one thread."""
    wide = widened(inputs)
    for narrow_call, wide_call in zip(inputs, wide, strict=True):
        expected = right(*wide_call)
        for got in ours(*narrow_call), ours(*wide_call):
            np.testing.assert_array_equal(got, expected.astype(got.dtype))
    times = race({"nonmax": (ours, inputs), "float64": (ours, wide)} | peers(inputs), 1.5)
    with patch.dict(os.environ, NONMAX_THREADS="1"):
        times |= race({"one thread": (ours, inputs)})
    return {name.split(",")[0]: times[name] for name in sorted(times, key=times.get, reverse=True)}


def workloads():
    """A name, the inputs, our function, the right answer and the peers."""
    nms = our_nms, right_nms, nms_peers
    for name, inputs in (
        ("Video frame, {} boxes, by class", photos(0.25)),
        ("Validation image, {} boxes, by class", photos(0.001, step=2)),
        ("Crowd, {} boxes, classes ignored", [photo[:2] for photo in photos(0.01)]),
        ("Mosaic, {} boxes", [mosaic(20_000)[:2]]),
        ("Mosaic, {} boxes", [mosaic(1_000_000)[:2]]),
    ):
        yield name.format(f"{np.mean([len(call[0]) for call in inputs]):,.0f}"), inputs, *nms
    thousands = [boxes[:1000] for boxes, _, _ in photos(0.001) if len(boxes) >= 1000][:8]
    yield (
        "IoU matrix, 1,000 x 1,000",
        [(a, a[::-1].copy()) for a in thousands],
        nonmax.iou,
        right_iou,
        iou_peers,
    )


def draw(results, path):
    chart = Figure((11, 5), layout="constrained")
    chart.get_layout_engine().set(hspace=0.12, wspace=0.05)
    for axes, (work, times) in zip(chart.subplots(2, 3).flat, results.items(), strict=True):
        names = sorted({"nonmax", *PEERS} & set(times), key=times.get)
        colours = ["#e8590c" if name == "nonmax" else "#adb5bd" for name in names]
        bars = axes.barh(names, [1 / times[name] for name in names], 0.7, color=colours)
        axes.bar_label(bars, [duration(times[name]) for name in names], padding=4)
        axes.set(xticks=[], xlim=(0, 1.3 / times[names[0]]), ylim=(6.5, -0.5), frame_on=False)
        axes.tick_params(length=0)
        axes.set_title(work, loc="left", fontsize=10, fontweight="bold", x=-0.35)
    chart.supxlabel(
        "A longer bar is faster: it shows calls a second. Its label is the time of one call.", fontsize=9
    )
    chart.savefig(path, dpi=130)


def main():
    print(f"OpenCV {cv2.__version__}; ", end="")
    print_versions("torch", "torchvision", "onnxruntime", "openvino", "powerboxes", "lsnms", "pycocotools")
    print_head("Work", "nonmax", "Fastest peer", "Its time", "Speed-up", words=(0, 2))
    results = {}
    for work, *task in workloads():
        results[work] = times = measure(*task)
        ours, peer = times["nonmax"], min(set(PEERS) & set(times), key=times.get)
        print_row(work, duration(ours), peer, duration(times[peer]), ratio(times[peer] / ours))
    print_head("Time over nonmax's", "nonmax, float64", "nonmax, one thread", *PEERS)
    for work, times in results.items():
        others = "float64", "one thread", *PEERS
        print_row(work, *(ratio(times[name] / times["nonmax"]) if name in times else "-" for name in others))
    draw(results, ROOT / "docs" / "images" / "speed.png")


if __name__ == "__main__":
    main()
