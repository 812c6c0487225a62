"""Wild input gives a sound answer, or an error about a row that is bad. Needs NumPy only."""

from functools import partial

import numpy as np
import oracle
import pytest

import nonmax
from nonmax.compat import opencv

WILD = [0, -0.0, 1, -1, 5e-324, 1e-300, 1e-45, 1e-20, 1e17, 3e38, -3e38, 1e155, 1.7e308, -1.7e308]
BAD = [np.nan, np.inf, -np.inf]
COLUMNS = {"xyxy": 4, "xywh": 4, "cxcywh_deg": 5, "cxcywh_rad": 5, "xyxyxyxy": 8, "xyzxyz": 6}
OTHERS = {"interval": 2, "cxcyczlwh_rad": 7}
SEEDS = range(150)
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def numbers(rng, shape):
    values = rng.integers(0, rng.choice([3, 40, 3000]), shape).astype(float)
    wild = rng.random(shape) < rng.choice([0, 0.02, 0.9])
    values[wild] = rng.choice(WILD + BAD * (rng.random() < 0.1), wild.sum())
    return values


def scene(seed, box_format):
    rng = np.random.default_rng(seed)
    count, columns = int(rng.choice([0, 1, 2, 15, 16, 17, 65, 97, 257, 800])), (COLUMNS | OTHERS)[box_format]
    boxes = numbers(rng, (count, 4 if columns == 8 else columns))
    if columns == 7:
        boxes[:, 3:6] = abs(boxes[:, 3:6])
    elif "wh" in box_format:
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


def answer(call, given, scores, weighs=False):
    """What `call` returns, or None if it rightly refuses: `given` has a row of numbers for each score."""
    try:
        result = call()
    except nonmax.InputError as error:
        if error.argument == "scores":
            assert np.isnan(scores[error.row]) or (weighs and np.isinf(scores[error.row])), error
        else:
            assert not (abs(given[error.row]) < 1e150).all(), error  # not finite, or its area may overflow
        return None
    assert not np.isnan(scores).any()
    return result


def check(indices, scores, options, lowest=None):
    """Only rows that pass, each once; and unless there is a limit, one of every class and group."""
    lowest, limit = options.get("score_threshold", lowest), options.get("max_detections")
    passing = oracle.ranking(scores, lowest)
    assert len(set(indices)) == len(indices) and set(indices) <= set(passing)
    classes, groups = (options.get(name, np.zeros(len(scores))) for name in ("classes", "groups"))
    if limit is None:
        assert {(classes[row], groups[row]) for row in indices} == {
            (classes[row], groups[row]) for row in passing
        }
    else:
        assert set(groups[indices]) == set(groups[passing] if limit else [])
        assert np.unique(groups[indices], return_counts=True)[1].max(initial=0) <= limit


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nms_is_exact_on_any_finite_numbers(dtype):
    for seed in SEEDS:
        boxes, scores, threshold, options = scene(seed, "xyxy")
        options = {name: value for name, value in options.items() if name != "metric" or value == "ios"}
        with np.errstate(all="ignore"):
            most = np.finfo(dtype).max
            boxes, scores = (
                np.nan_to_num(boxes.clip(-most, most)).astype(dtype),
                np.nan_to_num(scores).astype(dtype),
            )
            boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            wanted = oracle.nms(boxes, scores, threshold, **options)
        assert nonmax.nms(boxes, scores, threshold, **options).tolist() == wanted.tolist(), seed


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
    + [("nms", name) for name in COLUMNS | OTHERS]
    + [(method, "cxcywh_deg") for method in ("gaussian", "union", "fuse")],
)
def test_methods_on_boxes(method, box_format):
    soft = method in ("gaussian", "linear", "matrix")
    for seed in SEEDS:
        boxes, scores, threshold, options = scene(seed, box_format)
        if boxes.shape[1] != 4 and "metric" in options:
            options["metric"] = "ios"
        call = partial(METHODS[method], boxes, scores, threshold, box_format=box_format, **options)
        if (indices := answer(call, boxes, scores, soft or method in ("weighted", "fuse"))) is not None:
            check(indices, scores, options, 0.001 if soft else None)


@pytest.mark.parametrize("box_format", COLUMNS)
def test_iou_and_convert(box_format):
    for seed in SEEDS:
        boxes = scene(seed, box_format)[0][:100]
        for target in COLUMNS if box_format != "xyzxyz" else ():
            if target != "xyzxyz":
                assert nonmax.convert(boxes, box_format, target).shape == (len(boxes), COLUMNS[target])
        overlaps = answer(partial(nonmax.iou, boxes, boxes[::2], box_format=box_format), boxes, np.empty(0))
        if overlaps is not None:
            assert overlaps.shape == (len(boxes), len(boxes[::2]))
            assert ((overlaps >= 0) & (overlaps <= 1)).all(), seed


def test_masks_and_poses():
    for seed in SEEDS:
        rng, (_, scores, threshold, options) = np.random.default_rng(seed), scene(seed, "xyxy")
        options.pop("metric", None)
        pixels = rng.random((len(scores), *rng.choice([0, 1, 3, 63, 64, 65], 2))) < rng.choice(
            [0.001, 0.5, 1]
        )
        points = numbers(rng, (len(scores), rng.integers(0, 4), rng.integers(2, 4)))
        for function, given in (nonmax.mask_nms, pixels), (partial(nonmax.keypoint_nms, sigmas=0.1), points):
            if (
                indices := answer(partial(function, given, scores, threshold, **options), given, scores)
            ) is not None:
                check(indices, scores, options)


def test_polygons_and_points():
    for seed in SEEDS:
        rng, (_, scores, threshold, options) = np.random.default_rng(seed), scene(seed, "xyxy")
        options.pop("metric", None)
        polygons = numbers(rng, (len(scores), rng.choice([3, 4, 5, 17] if len(scores) > 2 else [33, 300]), 2))
        points, radius = numbers(rng, (len(scores), rng.integers(2, 4))), rng.choice([0, 5e-324, 1, 30, 1e17])
        for call, given in (
            (partial(nonmax.nms, polygons, scores, threshold, box_format="polygon", **options), polygons),
            (partial(nonmax.point_nms, points, scores, radius, **options), points),
        ):
            if (indices := answer(call, given, scores)) is not None:
                check(indices, scores, options)
        overlaps = answer(
            partial(nonmax.iou, polygons[:20], polygons[:9], box_format="polygon"), polygons, scores[:0]
        )
        assert overlaps is None or ((overlaps >= 0) & (overlaps <= 1)).all(), seed


def decoded(text):
    """COCO's string as counts, or None."""
    counts, digits = [], []
    for code in text:
        if not 48 <= code < 112 or len(digits) == 12:
            return None
        digits.append(code - 48 & 31)
        if code < 80:
            value = sum(digit * 32**place for place, digit in enumerate(digits)) - (code >= 64) * 32 ** len(
                digits
            )
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            digits = []
    return None if digits else counts


def test_any_string_of_run_lengths_is_read_rightly_or_refused():
    rng, sound = np.random.default_rng(0), 0
    for _ in range(3000):
        codes = rng.integers(48, rng.choice([51, 64, 90, 112]), rng.choice([0, 1, 2, 3, 7, 8, 9, 33, 200]))
        wild = rng.random(len(codes)) < rng.choice([0, 0.05, 0.9])
        codes[wild] = rng.choice([0, 47, 79, 80, 95, 111, 111, 111, 112, 255], wild.sum())
        counts = decoded(text := bytes(codes.tolist()))
        pixels, height = sum(counts or []) + (rng.random() < 0.1), int(rng.integers(1, 4))
        size = [height, int(pixels) // height]
        masks = [{"size": size, "counts": each} for each in (text, counts or [], [0, height * size[1]])]
        call = partial(nonmax.iou, masks[:1], masks, box_format="mask")
        if counts is not None and min(counts, default=0) >= 0 and sum(counts) == height * size[1] < 2**48:
            area, sound = sum(counts[1::2]), sound + 1
            assert call().tolist() == [[area > 0, area > 0, area and area / sum(counts)]], text
        else:
            with pytest.raises(nonmax.InputError, match=r"a has .* in row 0"):
                call()
    assert sound > 500


def test_opencv_refuses_no_value():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        boxes, scores = numbers(rng, (90, 4)), numbers(rng, 90)
        indices = opencv.NMSBoxes(boxes, scores, 0, 0.9, rng.choice([1, 0.99, 1e-30]), seed % 50)
        passing = oracle.ranking(scores.astype(np.float32), 1e-45)[: seed % 50 or None]
        assert indices[0] == passing[0] and len(set(indices)) == len(indices) and set(indices) <= set(passing)
