"""What may be passed in, what comes out, and what is refused with which words."""

import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
import scenes
import torch

import nonmax
from nonmax._core.validation import read_reals

same = np.testing.assert_array_equal
BOXES, SCORES = scenes.grid(np.random.default_rng(0), 60)
BOXES, SCORES = BOXES + 4, SCORES * 4 + 3
KEPT = oracle.nms(BOXES, SCORES, 0.25)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[:] = array
    return shifted


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array[::-1], 2, axis=0)[::-2],
    "read-only": read_only,
    "unaligned": unaligned,
    "pandas": lambda array: pd.DataFrame(array) if array.ndim == 2 else pd.Series(array),
    **{
        dtype: lambda array, dtype=dtype: array.astype(dtype)
        for dtype in ["f2", "f8", ">f4", "g", "u1", "i8", "O"]
    },
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_array_works_and_is_left_unchanged(form):
    boxes, scores = form(BOXES), form(SCORES)
    same(nonmax.nms(boxes, scores, 0.25), KEPT)
    same(
        nonmax.nms(boxes, scores, 0.25, classes=scores, groups=scores),
        oracle.nms(BOXES, SCORES, 0.25, classes=SCORES),
    )
    same(np.asarray(boxes, float), BOXES)
    same(np.asarray(scores, float), SCORES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int32])
def test_torch_in_gives_torch_out(dtype):
    boxes, scores = torch.tensor(BOXES).to(dtype), torch.tensor(SCORES).to(dtype)
    boxes.requires_grad = dtype.is_floating_point
    kept = nonmax.nms(boxes, scores, 0.25, classes=torch.zeros(len(boxes), dtype=torch.int64))
    assert (kept.dtype, kept.tolist()) == (torch.int64, KEPT.tolist())
    assert isinstance(nonmax.iou(boxes, boxes), torch.Tensor)
    assert isinstance(nonmax.convert(boxes, "xyxy", "xywh"), torch.Tensor)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("threshold", [0.7, 0.1, np.float64(0.7), np.float32(0.1), 1, -np.inf, np.inf, 1e300])
@pytest.mark.filterwarnings("ignore:overflow")
def test_the_score_threshold_compares_as_numpy_does(dtype, threshold):
    scores = np.array([np.inf, 1, 0.7, 0.69, 0.1, -np.inf], dtype)
    kept = nonmax.nms(np.zeros((6, 4), dtype), scores, score_threshold=threshold)
    same(kept, np.flatnonzero(scores >= threshold))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_tensor_score_equal_to_the_threshold_passes(dtype):
    scores = torch.tensor([0.7, 0.69, 0.9], dtype=dtype)
    assert nonmax.nms(torch.zeros(3, 4), scores, score_threshold=0.7).tolist() == [2, 0]


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "dog", "cat"],
        np.array([b"7", b"07", b"7"]),
        [0.0, 1e30, -0.0],
        [True, False, True],
        np.array([2**64 - 1, 2**64 - 2, 2**64 - 1], np.uint64),
        [-(2**63), 2**63 - 1, -(2**63)],
        [10**30, 10**30 + 1, 10**30],
        [2**63 + 1, -1, 2**63 + 1],
        [1, "1", 1],
        pd.Series(["a", "b", "a"], dtype="category"),
    ],
)
def test_labels_are_only_compared(labels):
    boxes, scores = [[0, 0, 5, 5]] * 3, [3, 2, 1]
    for options in ({"classes": labels}, {"groups": labels}, {"classes": labels, "groups": labels}):
        assert nonmax.nms(boxes, scores, **options).tolist() == [0, 1]


def test_a_bad_box_under_the_score_threshold_is_ignored():
    boxes = np.array([[np.nan] * 4, [9, 9, 0, 0], [0, 0, 5, 5]])
    assert nonmax.nms(boxes, np.array([0.1, 0.1, 0.9]), score_threshold=0.5).tolist() == [2]


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": changed(SCORES, [7, 9], np.nan)}, "scores has NaN in row 7"),
        ({"scores": changed(SCORES, 7, np.nan), "score_threshold": 99.0}, "scores has NaN in row 7"),
        ({"boxes": changed(BOXES, (3, 2), -1)}, "x2 < x1 in row 3: .*box_format='xywh'"),
        ({"boxes": changed(BOXES, (59, 3), -1)}, "y2 < y1 in row 59"),
        ({"boxes": changed(BOXES, (3, 2), -1), "box_format": "yxyx"}, "y2 < y1 in row 3"),
        ({"boxes": changed(BOXES, (3, 3), -1), "box_format": "xywh"}, "negative height in row 3"),
        ({"boxes": changed(BOXES, (21, 0), -np.inf)}, "infinite number in row 21"),
        ({"boxes": changed(BOXES, (22, 1), np.nan)}, "NaN or infinite number in row 22"),
        ({"boxes": BOXES.T.copy()}, r"\(N, 4\).*boxes.T"),
        ({"boxes": np.zeros((60, 6), np.float32)}, r"boxes\[:, :4\]"),
        ({"boxes": BOXES[None]}, "groups="),
        ({"boxes": [[0, 0, 1, 1], [0, 0]]}, "boxes is not an array"),
        ({"boxes": BOXES.astype(str)}, "boxes must hold real numbers"),
        ({"boxes": None}, "boxes must hold real numbers"),
        ({"boxes": np.broadcast_to(BOXES[0], (2**30 + 1, 4))}, "the limit is 1,073,741,824"),
        ({"scores": SCORES.astype(complex)}, "scores must hold real numbers"),
        ({"scores": SCORES[:5]}, r"scores must have shape \(60,\)"),
        ({"classes": np.arange(5)}, r"classes must have shape \(60,\)"),
        ({"classes": np.arange(0)}, r"classes must have shape \(60,\)"),
        ({"classes": changed(SCORES, 4, 0.5)}, "classes must be .* has 0.5 in row 4"),
        ({"groups": ["a"] * 59 + [None]}, "groups must be .* in row 59"),
        ({"groups": ["a"] * 59 + [np.nan]}, "groups must be .* in row 59"),
        ({"groups": pd.array(["a"] * 59 + [None], "string")}, "groups must be .* in row 59"),
        ({"iou_threshold": 45.0}, "for 45%, pass 0.45"),
        ({"iou_threshold": -0.1}, "iou_threshold must be from 0 to 1"),
        ({"iou_threshold": np.nan}, "iou_threshold must be a number"),
        ({"iou_threshold": "0.5"}, "iou_threshold must be one number"),
        ({"score_threshold": np.nan}, "score_threshold must be a number"),
        ({"max_detections": -1}, "max_detections must be a whole number"),
        ({"max_detections": 2.5}, "max_detections must be a whole number"),
        ({"box_format": "XYXY"}, "box_format must be one of 'xyxy'"),
        ({"metric": "dice"}, "metric must be one of 'iou'"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        nonmax.nms(**{"boxes": BOXES, "scores": SCORES, **options})


@pytest.mark.parametrize(
    ("overlaps", "message"), [(np.ones((2, 3)), "square"), ([[1, 0], [np.nan, 1]], "NaN in row 1, column 0")]
)
def test_overlap_nms_errors(overlaps, message):
    with pytest.raises(ValueError, match=message):
        nonmax.overlap_nms(overlaps, [1, 2])


@pytest.mark.parametrize(
    "odd",
    [-1, 2**53 + 1, 2**63, -(10**30), 0.1, -0.0, np.inf, np.nan, True, np.float32(0.1), np.int8(3)],
    ids=repr,
)
def test_lists_are_read_as_numpy_reads_them(odd):
    for given in ([1, odd, 2.5], [odd, 7], [[1, 2], (odd, 4.5)], [(odd,), [1]], [[], []], [[[odd, 0.5]]]):
        got, wanted = read_reals(given, "boxes"), read_reals(np.array(given), "boxes")
        assert (got.shape, got.dtype, got.tobytes()) == (wanted.shape, wanted.dtype, wanted.tobytes())


@pytest.mark.parametrize(
    "given", [[[1, 2], [3]], [[1], [2, 3]], [[1], 2], [1, [2]], [1, "2"], [[1, None]], [[1, 2], "ab"]]
)
def test_a_list_that_is_no_array_of_numbers_is_refused(given):
    with pytest.raises(nonmax.InputError, match=r"differ in length|real numbers"):
        read_reals(given, "boxes")


def test_a_list_of_float32_scores_meets_the_threshold_as_their_array_does():
    assert nonmax.nms([[0, 0, 1, 1]], [np.float32(0.7)], score_threshold=0.7).tolist() == [0]


def test_boxes_from_a_map_whose_y_points_up():
    with pytest.raises(ValueError, match=r"y2 < y1 in row 0: .*swap y1 and y2"):
        nonmax.nms([[5e5, 4e6, 5e5 + 9, 4e6 - 9]], [0.9])


def test_too_many_boxes_are_refused_before_any_is_copied():
    boxes = np.broadcast_to(np.float32([0, 0, 1, 1]), (2**30 + 1, 4))
    tracemalloc.start()
    with pytest.raises(ValueError, match="the limit is"):
        nonmax.nms(boxes, np.ones(2, np.float32))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**8
