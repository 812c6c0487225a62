"""Wild input gives a sound answer or a ValueError, never a crash. Needs NumPy and Numba only."""

from contextlib import suppress

import numpy as np
import oracle
import pytest

import nonmax
from nonmax.compat import opencv

WILD = [0, -0.0, 1, -1, 5e-324, 1e-300, 1e-45, 1e-20, 1e17, 3e38, -3e38, 1e155, 1.7e308, -1.7e308]
BAD = [np.nan, np.inf, -np.inf]
COLUMNS = {"xyxy": 4, "xywh": 4, "cxcywh_deg": 5, "cxcywh_rad": 5, "xyxyxyxy": 8, "xyzxyz": 6}
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def numbers(rng, shape):
    values = rng.integers(0, rng.choice([3, 40, 3000]), shape).astype(float)
    wild = rng.random(shape) < rng.choice([0, 0.02, 0.9])
    values[wild] = rng.choice(WILD + BAD * (rng.random() < 0.1), wild.sum())
    return values


def scene(seed, box_format):
    rng = np.random.default_rng(seed)
    count, columns = int(rng.choice([0, 1, 2, 15, 16, 17, 65, 97, 257, 800])), COLUMNS[box_format]
    boxes = numbers(rng, (count, 4 if columns == 8 else columns))
    if "wh" in box_format:
        boxes[:, 2:4] = abs(boxes[:, 2:4])
    else:
        boxes = np.sort(boxes.reshape(count, 2, boxes.shape[1] // 2), axis=1).reshape(boxes.shape)
    options = {
        "classes": rng.choice([-(2**63), 0, 1, 2**63 - 1], count),
        "groups": rng.integers(0, count + 1, count),
        "score_threshold": float(rng.choice(WILD + BAD[1:])),
        "max_detections": int(rng.choice([0, 1, 20])),
        "metric": str(rng.choice(["ios", "ios", "giou", "diou", "ciou"])),
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.25}
    boxes = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]] if columns == 8 else boxes
    return boxes, abs(numbers(rng, count)), float(rng.choice([0, 1e-300, 0.3, 0.5, 1])), options


def indices_of(call, seeds=150):
    """`call(seed)` gives indices and the count of boxes. Many seeds must get that far."""
    answered = 0
    for seed in range(seeds):
        with suppress(ValueError):
            indices, count = call(seed)
            assert len(set(indices)) == len(indices) and all(0 <= index < count for index in indices), seed
            answered += 1
    assert answered > seeds / 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nms_is_exact_on_any_finite_numbers(dtype):
    def call(seed):
        boxes, scores, threshold, options = scene(seed, "xyxy")
        options = {name: value for name, value in options.items() if name != "metric" or value == "ios"}
        with np.errstate(over="ignore"):
            boxes, scores = (
                boxes.clip(-np.finfo(dtype).max, np.finfo(dtype).max).astype(dtype),
                scores.astype(dtype),
            )
        kept = nonmax.nms(boxes, scores, threshold, **options)
        with np.errstate(all="ignore"):
            assert kept.tolist() == oracle.nms(boxes, scores, threshold, **options).tolist(), seed
        return kept, len(boxes)

    indices_of(call)


METHODS = {
    "nms": nonmax.nms,
    "explain": lambda *given, **options: nonmax.explain(*given, **options).indices,
    "gaussian": lambda *given, **options: nonmax.soft_nms(*given, **options)[0],
    "linear": lambda *given, **options: nonmax.soft_nms(*given, method="linear", **options)[0],
    "matrix": lambda *given, **options: nonmax.soft_nms(*given, method="matrix", **options)[0],
    "union": lambda *given, **options: nonmax.merge(*given, **options).indices,
    "weighted": lambda *given, **options: nonmax.merge(*given, method="weighted", **options).indices,
    "fuse": lambda b, s, t, **options: nonmax.fuse(b, s, t, models=np.arange(len(s)) % 3, **options).indices,
    "stitch": lambda b, s, t, **options: nonmax.stitch(b, s, b, t, **options),
}


@pytest.mark.parametrize(
    ("method", "box_format"),
    [(method, "xyxy") for method in METHODS]
    + [("nms", name) for name in COLUMNS]
    + [("gaussian", "cxcywh_deg")],
)
def test_methods_on_boxes(method, box_format):
    def call(seed):
        boxes, scores, threshold, options = scene(seed, box_format)
        return METHODS[method](boxes, scores, threshold, box_format=box_format, **options), len(boxes)

    indices_of(call)


@pytest.mark.parametrize("box_format", COLUMNS)
def test_iou_and_convert(box_format):
    def call(seed):
        boxes = scene(seed, box_format)[0][:100]
        for target in COLUMNS if box_format != "xyzxyz" else ():
            if target != "xyzxyz":
                assert nonmax.convert(boxes, box_format, target).shape == (len(boxes), COLUMNS[target])
        overlaps = nonmax.iou(boxes, boxes[::2], box_format=box_format)
        assert ((overlaps >= 0) & (overlaps <= 1)).all(), seed
        return [], 0

    indices_of(call)


def test_masks_poses_and_opencv():
    def masks(seed):
        rng, (_, scores, threshold, options) = np.random.default_rng(seed), scene(seed, "xyxy")
        pixels = rng.random((len(scores), *rng.choice([0, 1, 3, 63, 64, 65], 2))) < rng.choice(
            [0.001, 0.5, 1]
        )
        return nonmax.mask_nms(pixels, scores, threshold, **options), len(scores)

    def poses(seed):
        rng, (_, scores, threshold, options) = np.random.default_rng(seed), scene(seed, "xyxy")
        points = numbers(rng, (len(scores), rng.integers(0, 4), rng.integers(2, 4)))
        options.pop("metric", None)
        return nonmax.keypoint_nms(points, scores, threshold, sigmas=0.1, **options), len(scores)

    def adaptive(seed):
        rng = np.random.default_rng(seed)
        boxes, scores = numbers(rng, (90, 4)), numbers(rng, 90)
        return opencv.NMSBoxes(boxes, scores, 0, 0.9, rng.choice([1, 0.99, 1e-30]), seed % 50), 90

    for call in (masks, poses, adaptive):
        indices_of(call)
