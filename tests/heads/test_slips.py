"""A slip gives an error whose advice leads to the right answer, and a sound tensor is never taken for one."""

import re
from functools import cache
from itertools import product

import numpy as np
import pytest
from following import endings, same
from naive_heads import (
    as_end2end,
    as_split_maps,
    as_yolov5,
    as_yolov8,
    assert_same,
    channels_last,
    corners,
    detect,
    real,
    sigmoid,
    softmax,
    yolox,
)

from nonmax import InputError, convert, postprocess
from nonmax.heads import padded_postprocess
from nonmax.heads._layouts import LAYOUTS

ANCHORS = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
PHOTO = {"input_size": 416, "image_sizes": (427, 640)}


def in_fractions(output, axis):
    output = output.copy()
    np.moveaxis(output, axis, 0)[:4] /= 416
    return output


def three_a_cell():
    """The real rows as YOLOv5 orders its own: by level, then anchor, then cell."""
    return np.hstack(
        [level for level in np.split(as_yolov5()[2:], [52**2, 52**2 + 26**2], 1) for _ in range(3)]
    )


def cropped(rows, columns):
    """What YOLOv8 would give for an input of so many cells of 32 pixels."""
    levels = np.split(as_yolov8()[2:], [52**2, 52**2 + 26**2], 2)
    return np.dstack(
        [
            one.reshape(1, 84, 13 * k, -1)[..., : rows * k, : columns * k].reshape(1, 84, -1)
            for one, k in zip(levels, (4, 2, 1), strict=True)
        ]
    )


@cache
def outputs():
    """For each: its layout, its tensors, the options that any layout takes, and those of its own."""
    planes, fractions, rng = as_yolov8()[2:], {"normalized": True}, np.random.default_rng(0)
    coefficients, prototypes = (np.float32(rng.normal(size=s)) for s in [(1, 32, 3549), (1, 104, 104, 32)])
    faces, face_options, data = real("ultraface")
    ssd = {"priors": data["priors_cxcywh"], "box_format": "cxcywh", "activation": "none", **fractions}
    logits, boxes = real("detr")[0]
    queries = np.dstack([boxes, np.float32(sigmoid(logits[..., 1:81] - 6))])
    return {
        "yolox": ("yolox", [yolox()["output"][2:]], PHOTO, {}),
        "decoded yolox": ("yolov5", [as_yolov5()[2:]], {**PHOTO, "resize": "letterbox_top_left"}, {}),
        "yolov5": ("yolov5", [three_a_cell()], PHOTO, {}),
        "yolov8": ("yolov8", [planes], PHOTO, {}),
        "yolov8 in fractions": ("yolov8", [in_fractions(planes, 1)], PHOTO, fractions),
        "yolov8_seg": ("yolov8_seg", [np.hstack([planes, coefficients]), prototypes], PHOTO, {}),
        "yolov8_raw": ("yolov8_raw", [one[2:] for one in as_split_maps()], PHOTO, {}),
        "end2end": ("end2end", [as_end2end()], PHOTO, {}),
        "end2end in fractions": ("end2end", [in_fractions(as_end2end(), 2)], PHOTO, fractions),
        "rtdetr": ("rtdetr", [queries], PHOTO, {}),
        "detr": ("detr", *real("detr")[:2], {}),
        "yunet": ("yunet", *real("yunet")[:2], {}),
        "ultraface": ("ssd", faces[::-1], face_options, ssd),
    }


@pytest.mark.parametrize("name", outputs())
def test_advice_ends_at_the_right_answer_or_at_an_error(name):
    layout, tensors, common, own = outputs()[name]
    wanted, known = postprocess(tensors, layout, **common, **own), {**common, **own, "anchors": ANCHORS}
    assert len(wanted[0]) > 3
    arrangements = [tensors, *([tensors[::-1]] if len(tensors) == 2 else [])]
    if tensors[0].ndim == 3 and len(tensors) < 3 and layout != "rtdetr":  # that would be a slice of YOLOv8
        arrangements.append([tensors[0].swapaxes(1, 2), *tensors[1:]])
    for arranged in arrangements:
        for wrong in LAYOUTS:
            found = endings(arranged, wrong, common, known)
            assert [(wrong, trail) for result, trail in found if not same(result, wanted)] == []
            assert found or arranged is not tensors or wrong in ("ssd", "retinanet")


def test_advice_for_a_decoded_yolox_keeps_its_resize():
    wanted = postprocess(yolox()["output"][2:], "yolox", **PHOTO)
    ((result, _),) = endings([as_yolov5()[2:]], "yolox", PHOTO, {})
    assert same(result, wanted)


def test_a_sigmoid_is_not_applied_to_a_softmax():
    layout, tensors, common, own = outputs()["ultraface"]
    with pytest.raises(InputError, match="activation='none'"):
        postprocess(tensors, layout, **common, **{**own, "activation": "sigmoid"})


def test_a_softmax_of_one_class_is_not_applied_twice():
    tensors = [CORNERS[0], np.ones_like(CORNERS[1][..., :1])]
    with pytest.raises(InputError, match="activation='none'"):
        postprocess(tensors, "boxes", activation="softmax")


def raw_maps():
    return [np.float32(np.random.default_rng(1).normal(-3, 2, (1, 21, side, side))) for side in (16, 8, 4)]


BOXES = [as_yolov8()[2:].swapaxes(1, 2)[..., part] for part in (slice(4), slice(4, None))]
CORNERS = [convert(BOXES[0][0], "cxcywh", "xyxy")[None], BOXES[1]]
RAW = {"anchors": ANCHORS, "input_size": 128}


@pytest.mark.parametrize(
    ("output", "layout", "options", "advice"),
    [
        (lambda: in_fractions(as_yolov8(), 1), "yolov8", PHOTO, "normalized=True"),
        (lambda: in_fractions(as_yolov8(), 1)[..., 7::3], "yolov8", PHOTO, "normalized=True"),
        (as_yolov8, "yolov8", {**PHOTO, "normalized": True}, "normalized=False"),
        (as_end2end, "end2end", {**PHOTO, "normalized": True}, "normalized=False"),
        (as_yolov8, "yolov8", {"input_size": 640}, "input_size=(416, 416)"),
        (
            lambda: in_fractions(as_yolov8(), 1),
            "yolov8",
            {"input_size": 208, "normalized": True},
            "input_size=(416, 416)",
        ),
        (three_a_cell, "yolov5", {"input_size": 640}, "input_size=(416, 416)"),
        (lambda: cropped(8, 13), "yolov8", {"input_size": 416}, "input_size=(256, 416)"),
        (lambda: cropped(8, 13), "yolov8", {"input_size": (416, 256)}, "input_size=(256, 416)"),
        (lambda: yolox()["output"], "yolox", {"input_size": 640}, "input_size=416"),
        (raw_maps, "yolov5_raw", {**RAW, "input_size": 256}, "input_size=(128, 128)"),
        (lambda: real("yunet")[0], "yunet", {"input_size": 320}, "input_size=(height, width)"),
        (lambda: list(map(sigmoid, raw_maps())), "yolov5_raw", RAW, "activation='none'"),
        (raw_maps, "yolov5_raw", {**RAW, "activation": "none"}, "activation='sigmoid'"),
        (
            lambda: [one if at % 2 == 0 else 0 * one for at, one in enumerate(as_split_maps())],
            "yolov8_raw",
            PHOTO,
            "activation='none'",
        ),
        (lambda: BOXES, "boxes", {}, "box_format='cxcywh'"),
        (lambda: CORNERS, "boxes", {"box_format": "xywh"}, "box_format='xyxy'"),
        (lambda: np.float32([[[0.5, 0.5, 0.2, 0.2, 0.1, 0.3]] * 300]), "rtdetr", {}, "num_classes=2"),
    ],
)
def test_a_wrong_option_is_named(output, layout, options, advice):
    with pytest.raises(InputError, match=re.escape(advice)) as caught:
        postprocess(output(), layout, **options)
    assert (caught.value.argument, caught.value.option) == ("output", advice.partition("=")[0])


def test_one_scale_cannot_hold_pixels_and_scores():
    with pytest.raises(InputError, match="cannot hold a score"):
        postprocess(np.uint8(as_yolov8().clip(0) / 2.5), "yolov8", quantization=(2.5, 0))


def test_a_slip_in_a_later_image_or_a_later_call_is_seen():
    output = as_yolov8()
    postprocess(output, "yolov8", input_size=416)
    output[2, :4] /= 416
    with pytest.raises(InputError, match="normalized=True"):
        postprocess(output, "yolov8", input_size=416)


def test_slices_and_quiet_frames_are_no_slips():
    for layout, axis, output in (
        ("yolov8", 2, as_yolov8()),
        ("yolov5", 1, as_yolov5()),
        ("yolov5", 1, three_a_cell()),
    ):
        for count in 16, 100, 300, 336, 525, 1344, 21 * 13 * 6, 21 * 13 * 9, 3024, 3549:
            for picked in np.arange(count), np.arange(-count, 0), np.linspace(0, 3548, count).astype(int):
                assert len(postprocess(output.take(picked, axis), layout, input_size=416)) == len(output)
        for gain in 0, 0.01:
            quiet = output.copy()
            np.moveaxis(quiet, 3 - axis, 0)[4:] *= gain
            assert not any(map(len, postprocess(quiet, layout, input_size=416)))
    assert len(postprocess(cropped(8, 13), "yolov8", input_size=(256, 416))[0]) > 3


@pytest.mark.parametrize(("name", "dtype"), [*((name, "f4") for name in outputs()), ("yolov8_raw", "f2")])
def test_a_blank_frame_is_no_slip(name, dtype):
    layout, tensors, common, own = outputs()[name]
    batch = [np.concatenate([tensor, 0 * tensor]).astype(dtype) for tensor in tensors]  # with both zeros
    assert len(postprocess(batch, layout, **{**common, **own, "score_threshold": 0.6})[1]) == 0


def test_one_stray_inverted_box_is_no_slip():
    boxes, scores = CORNERS[0].copy(), CORNERS[1]
    best = scores.max(2).argmax()
    boxes[0, best] = 9, 9, 7, 7
    assert postprocess((boxes, scores), "boxes")[0].boxes[0].tolist() == [8] * 4


def test_padded_results_count_a_slip_as_minus_one():
    counts = padded_postprocess(as_yolov8().swapaxes(1, 2), "yolov5", max_detections=9).counts
    assert counts.tolist() == [-1] * 3


@pytest.mark.parametrize("classes", [2, 80])
def test_no_small_input_is_a_slip(classes):
    """On a few cells, boxes in fractions are near the cells of any other grid with as many."""
    for rows, columns in product(range(2, 14), repeat=2):
        output, size = cropped(rows, columns)[:, : 4 + classes], (32 * rows, 32 * columns)
        (wanted,) = postprocess(output, "yolov8", input_size=size)
        output[0, :4] /= np.tile(size[::-1], 2)[:, None]
        (found,) = postprocess(output, "yolov8", input_size=size, normalized=True)
        assert found.indices.tolist() == wanted.indices.tolist()


@pytest.mark.parametrize("count", [1, 2, 4])
def test_few_classes_beside_an_objectness_are_no_slip(count):
    """Cut out of a model, they are seldom high with its objectness, just as YOLOv8's are with each other."""
    for first in range(5, 85, count):
        output = as_yolov5()[..., [*range(5), *range(first, first + count)]]
        scores = output[2, :, 4:5] * output[2, :, 5:]
        assert_same(postprocess(output, "yolov5")[2], detect(corners(output[2]), scores), 1e-6)


def test_one_class_that_is_high_where_there_is_no_object_is_no_slip():
    for channel in range(5, 85):
        output = as_yolov5()[..., [*range(5), channel]]
        output[..., 4] /= 10
        assert not any(map(len, postprocess(output, "yolov5")))


def from_distances():
    """YOLOv8's own boxes, which hold their cells, with the classes of a model that is hardly trained."""
    planes = as_yolov8()[2:]
    (found,) = postprocess(
        [one[2:] for one in as_split_maps()], "yolov8_raw", input_size=416, score_threshold=0, iou_threshold=1
    )
    planes[0, :4, found.indices] = convert(found.boxes, "xyxy", "cxcywh")
    planes[:, 4:] += np.random.default_rng(0).uniform(0, 4e-4, planes[:, 4:].shape)
    return planes


@pytest.mark.parametrize("classes", [[0, 1], [1, 0], [5, 70, 0], [*range(9, -1, -1)]])
@pytest.mark.parametrize("form", ["trained", "hardly trained", "uint8"])
def test_few_classes_without_an_objectness_are_a_slip(classes, form):
    planes = (as_yolov8()[2:] if form == "trained" else from_distances())[:, [*range(4), *np.add(classes, 4)]]
    options = {}
    if form == "uint8":
        planes = np.uint8(np.rint(in_fractions(planes, 1).clip(0, 1) * 255))
        options = {"quantization": (1 / 255, 0)}
    wanted = postprocess(planes, "yolov8", **options)
    found = endings([planes.swapaxes(1, 2)], "yolov5", options, {})
    assert len(wanted[0]) > 0 and found
    assert all(same(result, wanted) and "has no objectness" in trail[0] for result, trail in found)


def detr_of(classes):
    """The real DETR as if it knew only these classes. Logits that are trained afresh have a mean near 0."""
    logits, boxes = real("detr")[0]
    rest = np.logaddexp.reduce(np.delete(logits, classes, 2), axis=2, keepdims=True)
    logits = np.dstack([np.maximum(logits[..., classes], rest - 4), rest])
    return logits - logits.mean(2, keepdims=True), boxes


@pytest.mark.parametrize("activation", [None, "none"])
@pytest.mark.parametrize("queries", [15, 100])
@pytest.mark.parametrize("others", [[], [2], [2, 3, 4]])
def test_a_detr_of_few_classes_is_no_rtdetr(others, queries, activation):
    logits, boxes = detr_of([*others, real("detr")[2]["ref_classes"][0]])
    rows = np.argsort(-boxes[0, :, 2])[:queries]
    output = [(softmax(logits) if activation else logits)[:, rows], boxes[:, rows]]
    with pytest.raises(InputError, match="layout='detr'"):
        postprocess(output, "rtdetr", activation=activation)


@pytest.mark.parametrize(
    ("layout", "logits", "label"), [("detr", [3, -3], 0), ("rtdetr", [-3, 3], 1), ("detr", [-0.5, -2], 0)]
)
def test_a_crowd_of_queries_is_no_slip(layout, logits, label):
    """Neighbours overlap by a half, and two objects are found twice."""
    centres = np.indices((10, 10)).reshape(2, -1).T / 20 + 0.2
    boxes = np.hstack([centres, np.full((100, 2), 0.15)])[None, [0, 1, *range(98)]]
    (found,) = postprocess([np.tile(logits, (1, 100, 1)) * 1.0, boxes], layout)
    assert found.classes.tolist() == [label] * 100


def test_a_crowd_with_duplicates_and_spare_queries_is_no_slip():
    logits, boxes = np.tile(np.float32([-3, 3]), (1, 100, 1)), real("detr")[0][1]
    logits[:, 77:] = -3
    assert len(postprocess([logits, boxes], "rtdetr")[0]) == 77


def test_a_crowd_at_most_anchors_is_no_slip():
    output = as_yolov8()[2:, :6].copy()
    output[0, 5, : 4 * 3549 // 5] = 0.3
    assert_same(postprocess(output, "yolov8")[0], detect(corners(output[0].T), output[0, 4:].T), 1e-6)


def test_an_untrained_model_is_no_slip():
    rng = np.random.default_rng(0)
    rows = as_end2end()
    rows[..., :4] = np.tile(rng.uniform(0, 416, (300, 2)), 2) + rng.normal(0, 24, (300, 4))
    assert len(postprocess(rows, "end2end", input_size=416)[0]) == (rows[..., 4] >= 0.25).sum()
    for bias in 0, 0.6:
        maps = [np.float32(rng.normal(bias, 1e-3, (1, n, s, s))) for s in (8, 4, 2) for n in (64, 2)]
        assert len(postprocess(maps, "yolov8_raw", input_size=64, iou_threshold=1)[0]) == 84


def test_a_low_first_bin_beside_probabilities_is_no_slip():
    maps = [one[2:] for one in as_split_maps()]
    (wanted,) = postprocess(maps, "yolov8_raw", input_size=416)
    joined = [
        np.hstack([bins - 12, sigmoid(logits)]) for bins, logits in zip(maps[::2], maps[1::2], strict=True)
    ]
    (found,) = postprocess([*map(np.float32, joined)], "yolov8_raw", input_size=416, activation="none")
    assert found.indices.tolist() == wanted.indices.tolist()


def test_end_to_end_masks_of_the_first_class_are_not_taken_for_yolov5s():
    rows = np.dstack([as_end2end()[..., :5], np.zeros((1, 300, 1)), np.ones((1, 300, 32))])
    with pytest.raises(InputError, match="layout='end2end'"):
        postprocess([rows, np.ones((1, 32, 104, 104))], "yolov5_seg", input_size=416)


def test_four_distances_and_64_classes_are_not_taken_for_bins_and_four():
    maps = [one[2:, :64] if at % 2 else np.ones_like(one[2:, :4]) for at, one in enumerate(as_split_maps())]
    with pytest.raises(InputError, match="num_classes=C"):
        postprocess(maps, "yolov8_raw", input_size=416)
    (found,) = postprocess(maps, "yolov8_raw", input_size=416, num_classes=64)
    assert len(found) > 3 and set(found.boxes[:, 2] - found.boxes[:, 0]) <= {16, 32, 64}


@pytest.mark.parametrize(("sides", "joined"), [(64, True), (4, True), (4, False)])
def test_classes_before_their_distances_are_refused(sides, joined):
    maps = as_split_maps()
    levels = [
        [scores[:, :4], np.abs(bins[:, :sides])] for bins, scores in zip(maps[::2], maps[1::2], strict=True)
    ]
    output = [*map(np.hstack, levels)] if joined else [one for level in levels for one in level]
    with pytest.raises(InputError, match="put the distances first"):
        postprocess(output, "yolov8_raw", input_size=416)


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_a_map_of_angles_is_not_ignored(activation):
    maps = as_split_maps()
    maps += [one[:, :1] for one in maps[::2]]
    with pytest.raises(InputError, match=r"angles are not supported|activation must be"):
        postprocess(maps, "yolov8_raw", input_size=416, activation=activation)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("five_axes", [False, True])
@pytest.mark.parametrize("layout", ["yolov5_raw", "yolov3", "yolov2"])
def test_maps_with_channels_last_and_their_activation_applied(layout, five_axes, last):
    maps, options = (raw_maps()[:1], {"anchors": ANCHORS[:6]}) if layout == "yolov2" else (raw_maps(), RAW)
    (wanted,) = postprocess(maps, layout, **options)
    done = []
    for one in maps:
        rows = np.float64(one).reshape(1, 3, 7, *one.shape[2:])
        applied = sigmoid(rows)
        if layout != "yolov5_raw":  # Darknet leaves the sizes for an exponential
            applied[:, :, 2:4] = rows[:, :, 2:4]
        if layout == "yolov2":
            applied[:, :, 5:] = np.exp(rows[:, :, 5:]) / np.exp(rows[:, :, 5:]).sum(2, keepdims=True)
        done.append(np.float32(applied).reshape(one.shape))
    for output, activation in (maps, None), (done, "none"):
        if last:
            output = [
                one.reshape(*one.shape[:3], *((3, 7) if five_axes else (21,)))
                for one in channels_last(output)
            ]
        elif five_axes:
            output = [np.moveaxis(one.reshape(1, 3, 7, *one.shape[2:]), 2, 4) for one in output]
        (found,) = postprocess(output, layout, activation=activation, **options)
        assert len(found) > 3
        np.testing.assert_allclose(found.scores, wanted.scores, rtol=1e-5)
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=1e-3)
