"""`nms` and `padded_nms` on the Triton kernels give the oracle's indices."""

import json

import numpy as np
import oracle
import pytest
import scenes
import torch

import nonmax

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning:triton"
)  # the interpreter's NumPy, on inf - inf
CASES = json.loads((scenes.DATA / "cases.json").read_text())


def nms_on(device, boxes, scores, threshold=0.5, **options):
    def put(value):
        return torch.tensor(value, device=device) if isinstance(value, np.ndarray) else value

    kept = nonmax.nms(
        put(boxes), put(scores), threshold, **{name: put(value) for name, value in options.items()}
    )
    assert kept.dtype == torch.int64 and kept.device.type == device
    return kept.tolist()


def agrees(device, boxes, scores, threshold=0.5, **options):
    expected = oracle.nms(boxes, scores, threshold, **options).tolist()
    assert nms_on(device, boxes, scores, threshold, **options) == expected
    return expected


@pytest.mark.parametrize("count", [1, 33, 128, 129, 300])
def test_clusters(only_kernels, scale, count):
    count *= scale if count > 100 else 1
    agrees(only_kernels, *scenes.clusters(np.random.default_rng(count), count))


@pytest.mark.parametrize("metric", ["iou", "ios", "giou", "diou"])
@pytest.mark.parametrize("threshold", [0.0, 0.25, 1.0])
def test_ties_empty_boxes_and_overlaps_equal_to_the_threshold(only_kernels, scale, metric, threshold):
    count = (140 if threshold == 0.25 else 30) * scale
    agrees(only_kernels, *scenes.grid(np.random.default_rng(1), count), threshold, metric=metric)


@pytest.mark.parametrize(("dtype", "threshold"), [(np.float32, 0.6), (np.float32, 0.45), (np.float64, 0.7)])
def test_pairs_within_a_rounding_step_of_the_threshold(only_kernels, scale, dtype, threshold):
    count = 160 * scale
    kept = agrees(
        only_kernels, *scenes.borderline(np.random.default_rng(2), count, threshold, dtype), threshold
    )
    assert 0.55 * count < len(kept) < 0.95 * count


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float32, size) for size in (1e-40, 1e-23, 1e-13, 3e7, 4e17, 1e34)]
    + [(np.float64, 1e-150), (np.float64, 1e150)],
)
def test_areas_that_underflow_or_overflow(only_kernels, scale, dtype, size):
    boxes, scores = scenes.clusters(np.random.default_rng(3), 24 * scale, np.float64)
    assert len(agrees(only_kernels, (boxes * size).astype(dtype), scores)) < len(scores)


def test_a_threshold_too_small_for_float32(only_kernels):
    boxes = np.float32([[0, 0, 1e18, 1e18], [0, 0, 1e-6, 1e-6], [1, 1, 2, 2]])
    assert agrees(only_kernels, boxes, np.float32([3, 2, 1]), 1e-47) == [0, 1]


def test_a_chain_in_which_each_box_decides_the_next(only_kernels, scale):
    left = np.arange(150 * scale, dtype=np.float32) * 3
    boxes = np.stack([left, 0 * left, left + 10, 0 * left + 10], 1)
    assert agrees(only_kernels, boxes, -left) == list(range(0, len(left), 2))


def test_real_candidates(only_kernels, scale):
    for boxes, scores, classes in scenes.real_images(max(60 // scale, 5), floor=0.02 / scale):
        agrees(only_kernels, boxes, scores, 0.65, classes=classes)


@pytest.mark.parametrize("limit", [1, 5, 10**6])
def test_the_limit_is_on_results_not_on_candidates(only_kernels, scale, limit):
    boxes, scores = scenes.clusters(np.random.default_rng(4), 300 * scale)
    boxes[scores > 0.05] = boxes[0]
    assert len(agrees(only_kernels, boxes, scores, max_detections=limit)) >= min(limit, 5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int16", "int64"])
def test_dtypes_of_strided_tensors(only_kernels, dtype):
    rng = np.random.default_rng(5)
    boxes, scores = scenes.clusters(rng, 60)
    table = torch.tensor(np.c_[boxes, scores * 20 - 10, rng.integers(-1, 1, 60)]).to(getattr(torch, dtype))
    exact, table = table.double().numpy(), table.to(only_kernels)
    table.requires_grad_(table.is_floating_point())
    kept = nonmax.nms(table[:, :4], table[:, 4], classes=table[:, 5], score_threshold=-6.0)
    expected = oracle.nms(exact[:, :4], exact[:, 4], classes=exact[:, 5], score_threshold=-6.0)
    assert kept.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_ranking_of_unusual_scores(only_kernels, dtype):
    tiny, step = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).eps
    scores = np.array([-0.0, 0.0, -0.0, -np.inf, 1, 1 + step, np.inf, tiny, -tiny, -1, -1 - step], dtype)
    assert agrees(only_kernels, np.zeros((11, 4), dtype), scores) == [6, 5, 4, 7, 0, 1, 2, 8, 9, 10, 3]


def test_labels_that_differ_only_in_high_bits(only_kernels):
    boxes, classes = np.float32([[0, 0, 1, 1]] * 3), np.array([1, 1 + 2**40, 1])
    assert agrees(only_kernels, boxes, np.float32([3, 2, 1]), classes=classes) == [0, 1]


@pytest.mark.parametrize("box_format", ["yxyx", "xywh", "cxcywh"])
def test_box_formats(only_kernels, scale, box_format):
    boxes, scores = scenes.borderline(np.random.default_rng(6), 40 * scale, 0.5)
    given = nonmax.convert(boxes, "xyxy", box_format)
    expected = oracle.nms(nonmax.convert(given.astype(np.float64), box_format, "xyxy"), scores)
    assert nms_on(only_kernels, given, scores, box_format=box_format) == expected.tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_cases(device, case):
    boxes = np.array(case["boxes"], case["dtype"]).reshape(-1, 4)
    classes = np.array(case["classes"]) if "classes" in case else None
    arguments = device, boxes, np.array(case["scores"], np.float32), case["iou_threshold"]
    if case["expect"] == "error":
        with pytest.raises(ValueError):
            nms_on(*arguments)
    else:
        assert (
            nms_on(*arguments, classes=classes, score_threshold=case.get("score_threshold")) == case["expect"]
        )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (4, np.nan, "NaN in row 7"),
        (2, -1e6, "x2 < x1 in row 7"),
        (1, -np.inf, "infinite"),
        (5, 0.5, "0.5 in row 7"),
    ],
)
def test_bad_values_get_the_usual_errors(device, column, value, message):
    table = np.c_[(*scenes.clusters(np.random.default_rng(7), 20), np.zeros(20, np.float32))]
    table[7, column] = value
    with pytest.raises(ValueError, match=message):
        nms_on(device, table[:, :4], table[:, 4], classes=table[:, 5])


def test_a_bad_box_under_the_score_threshold_is_no_error(only_kernels):
    boxes = np.float32([[0, 0, 1, 1], [np.nan, 0, -1, 1]])
    assert nms_on(only_kernels, boxes, np.float32([0.9, 0.1]), score_threshold=0.5) == [0]


def test_what_has_no_kernel_goes_through_the_cpu(device):
    rng = np.random.default_rng(8)
    boxes, scores = scenes.clusters(rng, 50)
    agrees(device, boxes, scores, groups=rng.integers(0, 3, 50), max_detections=4)
    agrees(device, boxes, scores, classes=["cat", "dog"] * 25)
    agrees(device, boxes, scores, metric="ciou")
    agrees(device, boxes, scores, max_detections=0)


@pytest.mark.parametrize(("count", "limit"), [(0, 3), (20, 0), (20, 30), (260, 6), (260, 100)])
def test_padded_batches_equal_the_cpu_engine(device, scale, count, limit, request):
    rng, count = np.random.default_rng(9), count * (scale if count > 100 else 1)
    boxes, scores = map(np.stack, zip(*(scenes.clusters(rng, count) for _ in range(3)), strict=True))
    classes = rng.integers(0, 2, scores.shape).astype(np.float32)
    boxes[0, scores[0] > 0.15] = 1, 1, 9, 9  # so that the limit is reached late
    scores[1] = np.nan
    boxes[2, ::7, 0], boxes[2, 1::7, 3], classes[2, 2::7] = np.nan, -1e6, 0.5
    options = {"max_detections": limit, "score_threshold": 0.1}
    expected = nonmax.padded_nms(boxes, scores, classes=classes, **options)

    request.getfixturevalue("only_kernels")
    boxes, scores, classes = (torch.tensor(array, device=device) for array in (boxes, scores, classes))
    for got, right in zip(
        nonmax.padded_nms(boxes, scores, classes=classes, **options), expected, strict=True
    ):
        assert got.dtype == torch.int64 and got.device == boxes.device
        assert got.tolist() == right.tolist()
