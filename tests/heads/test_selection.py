"""Which (anchor, class) pairs are kept: every way of reading a tensor against the naive rule."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from naive_heads import as_yolov5, as_yolov8, assert_same, corners, detect, sigmoid, softmax

from nonmax import postprocess


def random_options(rng, classes):
    levels = [None, 0.0, 0.25, 0.5, 0.75, 1.0, rng.choice([0.25, 0.5, 0.9], classes).tolist()]
    options = {
        "score_threshold": levels[rng.integers(len(levels))],
        "iou_threshold": rng.choice([0.1, 0.45, 0.7]),
        "multi_label": rng.random() < 0.5,
        "max_detections": [None, None, 0, 5][rng.integers(4)],
    }
    if rng.random() < 0.3:
        options["only_classes"] = rng.permutation(classes)[: rng.integers(4)].tolist()
    if rng.random() < 0.2:
        options["class_agnostic"] = True
    elif rng.random() < 0.3:
        options["class_sets"] = [
            part for part in np.array_split(rng.permutation(classes)[:5], 2) if len(part)
        ]
    return options


def random_rows(rng, dtype, extra):
    """(2, N, 4 + extra + C) raw items, the numbers that they stand for, and the quantisation."""
    anchors, classes = rng.choice([0, 1, 15, 16, 17, 70]), rng.choice([1, 2, 11, 12, 16, 17, 35])
    eighths = rng.integers(0, 9, (2, anchors, 4 + extra + classes))  # coarse, so that scores often tie
    eighths[..., 4 + extra :] *= rng.random((2, anchors, classes)) < 1.5 / classes
    eighths[..., :4] = rng.integers(-2, 30, (2, anchors, 4))
    if np.dtype(dtype).kind == "f":
        return (eighths / 8).astype(dtype), (eighths / 8).astype(np.result_type(dtype, np.float32)), None
    zero_point = -100 if dtype == np.int8 else 120
    return (eighths + zero_point).astype(dtype), np.float32(eighths / 8), (1 / 8, zero_point)


def reordered(rng, tensor):
    """The same numbers, with the last two axes either way round in memory."""
    return tensor.copy() if rng.random() < 0.5 else tensor.swapaxes(1, 2).copy().swapaxes(1, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.uint8])
@pytest.mark.parametrize("layout", ["yolov8", "yolov5"])
def test_random_tensors_and_options_follow_the_rule(layout, dtype):
    rng, objectness, kept = np.random.default_rng(0), layout == "yolov5", 0
    for _ in range(80):
        raw, rows, quantization = random_rows(rng, dtype, objectness)
        scores = rows[..., 5:] * rows[..., 4:5] if objectness else rows[..., 4:]
        options = random_options(rng, scores.shape[2])
        output = reordered(rng, raw if objectness else raw.swapaxes(1, 2))
        found = postprocess(output, layout, quantization=quantization, **options)
        for image in range(2):
            assert_same(found[image], detect(corners(rows[image]), scores[image], **options))
            kept += len(found[image])
    assert kept > 1000


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("activation", ["none", "sigmoid", "softmax"])
def test_activations_and_backgrounds_follow_the_rule(activation, dtype):
    rng, kept = np.random.default_rng(1), 0
    for _ in range(40):
        classes, anchors = rng.choice([2, 3, 16, 21]), rng.choice([1, 40])
        boxes = corners(rng.integers(0, 20, (1, anchors, 4))).astype(np.float32)
        raw = rng.normal(-20, 30, (1, anchors, classes)).clip(-128, 127).astype(dtype)
        logits, background = np.float32(raw) * np.float32(0.125), rng.choice([0, classes - 1, -1])
        scores = {"none": np.copy, "sigmoid": sigmoid, "softmax": softmax}[activation](logits[0])
        scores, options = scores.astype(np.float32), random_options(rng, classes)
        if background >= 0:
            scores[:, background] = -np.inf
            options["only_classes"] = set(options.get("only_classes", range(classes))) - {background}
        (found,) = postprocess(
            (boxes, reordered(rng, raw if dtype == np.int8 else logits.astype(dtype))),
            "boxes",
            activation=activation,
            background="none" if background < 0 else background,
            quantization=[(0, 0), (0.125 if dtype == np.int8 else 0, 0)],
            **options,
        )
        assert_same(found, detect(boxes[0], scores, **options))
        kept += len(found)
    assert kept > 100


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8])
@pytest.mark.parametrize("anchors", [15, 16, 128, 150])
def test_a_lone_score_is_found_wherever_it_lies(anchors, dtype):
    """Image k has one, at anchor k: in each lane, each cache line, the tail and each block of classes."""
    output, each = np.zeros((anchors, 4 + 150, anchors), dtype), np.arange(anchors)
    output[each, 4 + each * 7 % 150, each] = 1
    found = postprocess(output, "yolov8", quantization=(0.5, 0) if dtype == np.int8 else None)
    assert [(*one.indices, *one.classes) for one in found] == [(k, k * 7 % 150) for k in each]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [128, 129])
def test_the_better_of_any_two_classes_is_found(classes, dtype):
    """An anchor for each pair. Where the two are one class, it has the score that it has beside another."""
    worse, better = np.indices((classes, classes)).reshape(2, -1)
    logits, anchors = np.full((1, classes, classes**2), -9, dtype), np.arange(classes**2)
    logits[0, worse, anchors] = 0
    logits[0, better, anchors] = (better + 1) / 50
    output = np.zeros((1, classes**2, 4), dtype), logits.swapaxes(1, 2)
    (found,) = postprocess(output, "boxes", activation="sigmoid")
    assert found.indices.tolist() == np.argsort(-better, kind="stable").tolist()
    assert found.classes.tolist() == better[found.indices].tolist()


def test_every_float16_is_read_and_compared_as_numpy_does():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    scores = halves[~np.isnan(halves)]
    boxes = np.zeros((1, len(scores), 4), np.float32)
    for floor in (-np.inf, -70000.0, -1.0003, -1e-7, 0.0, 1e-9, 6e-5, 0.1, 65504.0, 70000.0):
        (found,) = postprocess((boxes, scores.reshape(1, -1, 1)), "boxes", score_threshold=floor)
        assert sorted(found.indices) == np.flatnonzero(np.float32(scores) >= np.float32(floor)).tolist()
        np.testing.assert_array_equal(found.scores, np.float32(scores[found.indices]))


def test_float16_works_on_a_processor_without_instructions_for_it(tmp_path):
    script = """if True:
        import numpy as np
        from nonmax._cpu.heads.views import TensorView, read_channels

        halves = np.arange(0x7C00, dtype=np.uint16)
        out = np.empty((len(halves), 1), np.float32)
        view = TensorView(1, len(halves), 1, False, 1.0, 0.0)
        read_channels(halves, view, 0, np.arange(len(halves)), 0, 0, out)
        assert (out[:, 0] == halves.view(np.float16)).all()
    """
    generic = {"NUMBA_CPU_NAME": "generic", "NONMAX_CPU": "baseline", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env={**os.environ, **generic}, check=True)


@pytest.mark.parametrize("activation", [sigmoid, softmax])
def test_a_score_equal_to_the_threshold_passes(activation):
    logits = np.float32(np.random.default_rng(2).normal(0, 8, (1, 30, 2)))
    output, scores = (np.zeros((1, 30, 4), np.float32), logits), np.float32(activation(logits))[0, :, 1]
    for floor in scores.tolist():
        (found,) = postprocess(
            output, "boxes", activation=activation.__name__, background=0, score_threshold=floor
        )
        assert len(found) == (scores >= floor).sum()


def test_float64_logits_keep_their_precision():
    logits = np.linspace(-600, 36, 999)
    output = np.zeros((1, 999, 4)), logits.reshape(1, -1, 1)
    (found,) = postprocess(output, "boxes", activation="sigmoid", score_threshold=0)
    assert len(found) == 999
    np.testing.assert_allclose(found.scores, sigmoid(logits)[found.indices], rtol=2e-15)


def test_a_threshold_is_compared_as_numpy_compares_it():
    output = np.float32([[[5], [5], [2], [2], [0.7]]])
    assert len(postprocess(output, "yolov8", score_threshold=0.7)[0]) == 1
    assert len(postprocess(output, "yolov8", score_threshold=np.float64(0.7))[0]) == 0


def test_equal_scores_rank_by_anchor_then_class():
    boxes = [[[0, 0, 1, 1], [5, 5, 6, 6]]]
    (found,) = postprocess((boxes, np.full((1, 2, 2), 0.5)), "boxes", multi_label=True)
    assert list(zip(found.indices, found.classes, strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_the_class_filter_does_not_promote_a_second_best_class():
    output = [[[0, 0, 1, 1]]], [[[0.9, 0.6]]]
    assert len(postprocess(output, "boxes", only_classes=[1])[0]) == 0
    assert len(postprocess(output, "boxes", only_classes=[1], multi_label=True)[0]) == 1


def test_a_box_of_negative_size_is_kept_and_overlaps_nothing():
    output = np.float32([[[5, 5, -4, -4, 1, 0.9], [5, 5, 4, 4, 1, 0.8], [5, 5, -4, -4, 1, 0.7]]])
    (found,) = postprocess(output, "yolov5", iou_threshold=0)
    assert found.boxes.tolist() == [[5, 5, 5, 5], [3, 3, 7, 7], [5, 5, 5, 5]]


@pytest.mark.parametrize(
    "options", [{}, {"score_threshold": 0.001, "multi_label": True, "max_detections": 300}]
)
def test_real_outputs_follow_the_rule_in_a_large_batch(options):
    rows = as_yolov5()
    wanted = [detect(corners(image), image[:, 4:5] * image[:, 5:], **options) for image in rows]
    for layout, output in ("yolov5", rows), ("yolov8", as_yolov8()):
        for image, found in enumerate(postprocess(np.vstack([output] * 3), layout, **options)):
            assert_same(found, wanted[image % 3])


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "recast",
    [
        lambda array: array.astype(">f4"),
        np.asfortranarray,
        lambda array: array.repeat(2, axis=2)[..., ::2],
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: [array],
        lambda array: torch.tensor(array, requires_grad=True),
        unaligned,
    ],
)
def test_any_storage_gives_the_same(recast):
    output = as_yolov8()
    for found, plain in zip(
        postprocess(recast(output), "yolov8"), postprocess(output, "yolov8"), strict=True
    ):
        assert_same(found, (plain.boxes, plain.scores, plain.classes, plain.indices))
    assert output.flags.writeable
    np.testing.assert_array_equal(output, as_yolov8())


def test_an_unpickled_float16_tensor():
    output = pickle.loads(pickle.dumps(np.float16(as_yolov8()[:, :70])))  # its dtype is equal, not identical
    assert list(map(len, postprocess(output, "yolov8"))) == list(
        map(len, postprocess(np.float32(output), "yolov8"))
    )


def test_torch_in_gives_torch_out():
    found = postprocess(torch.from_numpy(as_yolov8()).bfloat16(), "yolov8", num_classes=78)[2]
    assert len(found) > 5
    assert [array.dtype for array in (found.boxes, found.scores, found.extras)] == [torch.float32] * 3
    assert found.classes.dtype == found.indices.dtype == torch.int64


@pytest.mark.parametrize("floors", [np.float32([0.5]), [0.5], torch.tensor([0.5])])
def test_an_option_changed_in_place_is_not_remembered(floors):
    output = np.float32([[[5], [5], [2], [2], [0.7]]])
    assert len(postprocess(output, "yolov8", score_threshold=floors)[0]) == 1
    floors[0] = 0.9
    assert len(postprocess(output, "yolov8", score_threshold=floors)[0]) == 0


def test_threads_may_share_a_tensor():
    output = np.vstack([as_yolov8()] * 2)
    wanted = [found.indices.tolist() for found in postprocess(output, "yolov8")]
    with ThreadPoolExecutor(4) as pool:
        for batch in pool.map(lambda _: postprocess(output, "yolov8"), range(16)):
            assert [found.indices.tolist() for found in batch] == wanted


def test_an_empty_batch_and_an_empty_image():
    assert postprocess(np.zeros((0, 84, 100), np.float32), "yolov8") == []
    (found,) = postprocess(np.zeros((1, 84, 100), np.float32), "yolov8", input_size=64, image_sizes=(9, 9))
    assert (found.boxes.shape, found.scores.shape, found.indices.dtype) == ((0, 4), (0,), np.int64)
