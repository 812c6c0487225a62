"""The newer families against their formulas, and against their models' own results."""

import numpy as np
import pytest
from naive_heads import (
    as_end2end,
    as_split_maps,
    as_yolov8,
    assert_same,
    channels_last,
    corners,
    detect,
    real,
    sigmoid,
    softmax,
)
from pycocotools import mask as coco

from nonmax import InputError, nms, postprocess

NO_NMS = {"iou_threshold": 1}


def decode_split(maps, image=2, side=416):
    boxes, scores = [], []
    for bins, logits in zip(maps[::2], maps[1::2], strict=True):
        rows, columns = bins.shape[2:]
        sides = np.float64(bins[image]).reshape(4, -1, rows * columns).transpose(2, 0, 1)
        sides = softmax(sides) @ np.arange(16) if sides.shape[2] == 16 else sides[..., 0]
        cells = np.indices((rows, columns)).reshape(2, -1)[::-1].T + 0.5
        boxes.append(np.hstack([cells - sides[:, :2], cells + sides[:, 2:]]) * side / rows)
        scores.append(sigmoid(logits[image]).reshape(-1, rows * columns).T)
    return np.float32(np.vstack(boxes)), np.float32(np.vstack(scores))


def joined(maps):
    return [np.hstack(maps[at : at + 2]) for at in (0, 2, 4)]


def activated(maps):
    return [np.float32(sigmoid(one)) if at % 2 else one for at, one in enumerate(maps)]


def with_sums(maps):
    maps = activated(maps)
    return [part for at in (0, 2, 4) for part in (*maps[at : at + 2], maps[at + 1].sum(1, keepdims=True))]


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("arrange", "options"),
    [
        (list, {}),
        (lambda maps: maps[::-1], {}),
        (lambda maps: maps[1::2] + maps[::2], {}),
        (joined, {}),
        (activated, {"activation": "none"}),
        (lambda maps: joined(activated(maps))[::-1], {"activation": "none"}),
        (with_sums, {}),
    ],
)
def test_every_variant_of_yolov8_raw(arrange, options, last):
    maps = as_split_maps()
    output = channels_last(arrange(maps)) if last else arrange(maps)
    for choice in {}, {"score_threshold": 0.01, "multi_label": True}, {"only_classes": [0, 56]}:
        found = postprocess(output, "yolov8_raw", input_size=416, **options, **choice)[2]
        assert len(found) > 3
        assert_same(found, detect(*decode_split(maps), **choice), 1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float64])
def test_yolov8_raw_in_each_dtype(dtype):
    maps, pairs = as_split_maps(), None
    if np.dtype(dtype).kind == "f":
        output = maps = [one.astype(dtype) for one in maps]
    else:
        pairs = [(0.125 + at / 64, np.iinfo(dtype).min + 170 + at) for at in range(6)]
        output = [np.rint(one / s + z).astype(dtype) for one, (s, z) in zip(maps, pairs, strict=True)]
        maps = [(np.float32(one) - z) * s for one, (s, z) in zip(output, pairs, strict=True)]
    found = postprocess(output, "yolov8_raw", input_size=416, quantization=pairs)[2]
    assert_same(found, detect(*decode_split(maps)), 1e-6)


def test_yolov8_raw_with_64_classes_huge_bins_or_none():
    maps = [one[:, :64].copy() for one in as_split_maps()]
    maps[0] *= 500
    assert_same(postprocess(maps, "yolov8_raw", input_size=416)[2], detect(*decode_split(maps)), 1e-6)
    with pytest.raises(InputError, match="has classes in its first 64 channels"):
        postprocess(maps[::-1], "yolov8_raw", input_size=416)
    maps = [one if at % 2 else np.abs(one[:, :4]) for at, one in enumerate(as_split_maps())]
    for output in maps, joined(maps):
        found = postprocess(output, "yolov8_raw", input_size=416, num_classes=80)[2]
        assert_same(found, detect(*decode_split(maps)), 1e-6)
    with pytest.raises(InputError, match="num_classes="):
        postprocess(joined(maps), "yolov8_raw", input_size=416)


def test_a_nan_in_a_bin_is_an_error():
    maps = as_split_maps()
    maps[4][:, 21] = np.nan
    with pytest.raises(InputError, match="NaN or infinite box"):
        postprocess(maps, "yolov8_raw", input_size=416)


def test_unusual_strides_must_be_declared():
    with pytest.raises(InputError, match=r"input_size=\(416, 416\).*strides=\(4, 8, 16\)"):
        postprocess(as_split_maps(), "yolov8_raw", input_size=208)
    found = postprocess(as_split_maps(), "yolov8_raw", input_size=208, strides=[4, 8, 16])[2]
    assert_same(found, detect(*decode_split(as_split_maps(), side=208)), 1e-6)


def as_scores(rows):
    return np.eye(80, dtype=np.float32)[rows[:, 5].astype(int)] * rows[:, 4:5]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_detections": 3},
        {"only_classes": [56]},
        {"score_threshold": np.linspace(0.6, 0.1, 80)},
        {"iou_threshold": 0.5},
        {"iou_threshold": 0.1, "class_agnostic": True},
        {"iou_threshold": 0.1, "class_sets": [[0, 56]]},
    ],
)
def test_end2end(options):
    output = as_end2end()[:, np.random.default_rng(0).permutation(300)]
    (found,) = postprocess(output, "end2end", **options)
    assert len(found) > 2
    assert_same(found, detect(output[0, :, :4], as_scores(output[0]), **{**NO_NMS, **options}))


def test_end2end_drops_its_padding_and_takes_lists():
    (found,) = postprocess([[[1, 2, 30, 40, 0.5, 900], [0] * 6]], "end2end", score_threshold=None)
    assert_same(found, ([[1, 2, 30, 40]], [0.5], [900], [0]))


@pytest.mark.parametrize("label", [1.5, -1, 80, np.nan])
def test_end2end_refuses_what_is_no_class(label):
    with pytest.raises(InputError, match="where a class from 0 to 79 belongs"):
        postprocess([[[1, 2, 30, 40, 0.5, label]]], "end2end", num_classes=80)


def test_the_forms_of_end2end_are_those_of_yolov8():
    rng, photo = np.random.default_rng(1), {"input_size": 416, "image_sizes": (300, 500)}
    prototypes = np.float32(rng.normal(size=(1, 32, 104, 104)))
    for layout, extras, more, options in (
        ("yolov8_pose", 51, [], {}),
        ("yolov8_pose", 8, [], {"keypoint_shape": (4, 2)}),
        ("yolov8_seg", 32, [prototypes], {}),
        ("yolov8_obb", 1, [], {}),
    ):
        planes = np.hstack([as_yolov8()[2:], np.float32(rng.normal(0, 90, (1, extras, 3549)))])
        (wanted,) = postprocess([planes, *more], layout, **photo, **options)
        rows = planes[0].T
        boxes = rows[:, :4] if extras == 1 else corners(rows)
        output = np.column_stack([boxes, rows[:, 4:84].max(1), rows[:, 4:84].argmax(1), rows[:, 84:]])
        output = np.float32(output[None, wanted.indices])
        (found,) = postprocess([output, *more], "end2end", **photo, **options)
        for name in "boxes", "scores", "classes", "extras", "keypoints", "masks":
            np.testing.assert_array_equal(getattr(found, name), getattr(wanted, name))


@pytest.mark.parametrize(
    ("name", "layout", "order"),
    [
        ("detr", "detr", 1),
        ("detr", "detr", -1),
        ("yunet", "yunet", 1),
        ("yunet", "yunet", -1),
        ("ultraface", "ssd", -1),
    ],
)
def test_a_models_own_result(name, layout, order):
    output, options, data = real(name)
    if layout == "ssd":
        given = {"priors": data["priors_cxcywh"], "box_format": "cxcywh"}
        options = {**options, **given, "activation": "none", "normalized": True}
    (found,) = postprocess(output[::order], layout, **options)
    np.testing.assert_allclose(found.scores, data["ref_scores"], atol=1e-6)
    np.testing.assert_allclose(found.boxes, data["ref_boxes"].clip(0), atol=1e-3)
    np.testing.assert_array_equal(found.classes, data.get("ref_classes", 0))
    if layout == "yunet":
        np.testing.assert_allclose(found.keypoints, data["ref_keypoints"], atol=1e-3)


def test_detr_needs_no_input_size():
    output, options, data = real("detr")
    (found,) = postprocess(output, "detr", score_threshold=0.5, image_sizes=options["image_sizes"])
    np.testing.assert_allclose(found.boxes, data["ref_boxes"].clip(0), atol=1e-3)


def test_yunet_scores_every_cell_at_any_threshold():
    output = real("yunet")[0]
    scores = np.sqrt(np.hstack(output[:3]) * np.hstack(output[3:6])).ravel()
    for threshold in [0, *np.sort(scores)[-2000::97].tolist()]:
        (found,) = postprocess(output, "yunet", input_size=640, score_threshold=threshold, **NO_NMS)
        np.testing.assert_array_equal(np.sort(found.indices), np.flatnonzero(scores >= threshold))


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("classes", [2, 4, 80])
def test_rtdetr_in_each_form(classes, multi_label):
    rng = np.random.default_rng(2)
    logits, boxes = rng.normal(-4, 2, (1, 300, classes)), rng.uniform(0.05, 0.6, (1, 300, 4))
    scores, options = sigmoid(logits), {"multi_label": multi_label, "input_size": (100, 200)}
    wanted = detect(corners(boxes[0]) * [200, 100, 200, 100], scores[0], multi_label=multi_label, **NO_NMS)
    for output in (logits, boxes), np.dstack([boxes, scores]):
        assert_same(postprocess(output, "rtdetr", num_classes=classes, **options)[0], wanted, 1e-12)
    rows = np.column_stack([boxes[0, wanted[3]], wanted[1], wanted[2]])[None]
    assert_same(postprocess(rows, "rtdetr", **options)[0], (*wanted[:3], range(len(rows[0]))), 1e-12)


@pytest.mark.parametrize("form", ["rows", "no batch", "channels last", "channels first"])
@pytest.mark.parametrize("landmarks", [True, False])
@pytest.mark.parametrize(("strides", "per_cell"), [((8, 16, 32), 2), ((8, 16, 32, 64, 128), 1)])
def test_scrfd(strides, per_cell, landmarks, form):
    rng, grids = np.random.default_rng(3), [(256 // s, 384 // s) for s in strides]
    cells = [
        [(x, y, s) for y in range(256 // s) for x in range(384 // s) for _ in range(per_cell)]
        for s in strides
    ]
    parts = [
        [rng.random((len(level), width)) ** power for level in cells]
        for width, power in [(1, 40), (4, 1), (10, 1)]
    ]
    (scores, sides, points), cells = map(np.vstack, parts), np.vstack(cells)
    boxes = np.hstack([cells[:, :2] - sides[:, :2], cells[:, :2] + sides[:, 2:]]) * cells[:, 2:]
    points = (points.reshape(-1, 5, 2) + cells[:, None, :2]) * cells[:, None, 2:]
    output = [
        {
            "rows": one[None],
            "no batch": one,
            "channels last": one.reshape(1, *grid, -1),
            "channels first": np.moveaxis(one.reshape(1, *grid, -1), 3, 1).copy(),
        }[form]
        for part in parts[: 2 + landmarks]
        for one, grid in zip(part, grids, strict=True)
    ]
    (found,) = postprocess(output, "scrfd", input_size=(256, 384), image_sizes=(400, 768))
    kept_boxes, kept_scores, _, kept = detect(boxes, scores, iou_threshold=0.4)
    np.testing.assert_array_equal(found.scores, kept_scores)
    np.testing.assert_allclose(found.boxes, (2 * kept_boxes).clip(0, [768, 400] * 2))
    if landmarks:
        np.testing.assert_allclose(found.keypoints, (2 * points[kept]).clip(0, [768, 400]))
    assert (found.keypoints is None) != landmarks


def segmentation(side=416, count=32):
    rng = np.random.default_rng(4)
    coarse = np.float32(rng.integers(-3, 4, (3, count, side // 32, side // 32)))
    return np.hstack([as_yolov8(), np.float32(rng.integers(-3, 4, (3, count, 3549)))]), coarse.repeat(
        8, 2
    ).repeat(8, 3)


@pytest.mark.parametrize("count", [5, 32, 37])
def test_prototypes_with_their_channels_last(count):
    planes, prototypes = segmentation(count=count)
    first, last = (
        postprocess([planes, one], "yolov8_seg", input_size=416)[2]
        for one in (prototypes, *channels_last([prototypes]))
    )
    assert first.masks.any()
    np.testing.assert_array_equal(last.masks, first.masks)


def test_a_cube_of_prototypes_needs_telling():
    output = [np.float32([64, 64, 90, 90, 0.9, *range(-16, 16)]).reshape(1, -1, 1)]
    cube = np.float32(np.random.default_rng(5).integers(-3, 4, (1, 32, 32, 32)))
    with pytest.raises(InputError, match="channels_last="):
        postprocess([*output, cube], "yolov8_seg", input_size=128)
    (first,) = postprocess([*output, cube], "yolov8_seg", input_size=128, channels_last=False)
    (last,) = postprocess([*output, *channels_last([cube])], "yolov8_seg", input_size=128, channels_last=True)
    np.testing.assert_array_equal(first.masks, last.masks)


def encoded(masks):
    return coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8)) if len(masks) else []


@pytest.mark.parametrize("photo", [None, (1, 1), (37, 900), (1080, 1920)])
def test_run_lengths_are_those_of_pycocotools(photo):
    options = {"input_size": 416, "image_sizes": photo, "resize": "stretch"}
    dense, runs = (
        postprocess(segmentation(), "yolov8_seg", mask_format=form, **options) for form in ("dense", "rle")
    )
    assert [found.masks for found in runs] == [encoded(found.masks) for found in dense]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "box", [(32, 32, 99, 99), (32, 32, 0, 0), (60, 32, 8, 99), (4, 60, 8, 8), (200, 9, 8, 8)]
)
def test_run_lengths_of_full_empty_and_edge_masks(box, sign):
    output = np.float32([*box, 0.9, sign]).reshape(1, 6, 1), np.ones((1, 1, 16, 16), np.float32)
    (dense,), (runs,) = (
        postprocess(output, "yolov8_seg", input_size=64, mask_format=f) for f in ("dense", "rle")
    )
    assert runs.masks == encoded(dense.masks)


def test_a_callers_own_gain_and_padding():
    output, sizes = segmentation(), [(208, 832), (104, 52), (416, 416)]
    wanted = postprocess(output, "yolov8_seg", input_size=416, image_sizes=sizes)
    for gain in [0.5, 4, 1], [[0.5], [4], [1]], [[0.5, 0.5], [4, 4], [1, 1]]:
        own = {"gain": gain, "padding": [(0, 156), (104, 0), (0, 0)]}
        for found, right in zip(
            postprocess(output, "yolov8_seg", input_size=416, image_sizes=sizes, **own), wanted, strict=True
        ):
            np.testing.assert_array_equal(found.boxes, right.boxes)
            np.testing.assert_array_equal(found.masks, right.masks)
    (found,) = postprocess(
        ([[[10, 30, 20, 70]]], [[[0.9]]]),
        "boxes",
        input_size=99,
        image_sizes=(99, 99),
        gain=(2, 4),
        padding=(-10, 2),
    )
    assert found.boxes.tolist() == [[10, 7, 15, 17]]


def test_very_many_candidates():
    rng = np.random.default_rng(6)
    boxes, scores = (
        np.float32(corners(rng.uniform(5, [900, 900, 40, 40], (1, 3000, 4)))),
        rng.random((1, 3000, 40), np.float32),
    )
    anchors, classes = np.nonzero(scores[0] >= 0.25)
    kept = nms(boxes[0, anchors], scores[0, anchors, classes], 0.45, classes=classes)
    (found,) = postprocess((boxes, scores), "boxes", multi_label=True)
    assert (found.indices.tolist(), found.classes.tolist()) == (
        anchors[kept].tolist(),
        classes[kept].tolist(),
    )
