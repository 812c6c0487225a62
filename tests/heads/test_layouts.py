"""Each layout against its formulas, written out cell by cell."""

from itertools import product

import numpy as np
import pytest
from naive_heads import DATA, as_yolov5, as_yolov8, assert_same, corners, detect, sigmoid, softmax, yolox

from nonmax import convert, nms, postprocess

ANCHORS = np.reshape(
    [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326], (3, 3, 2)
)


def two_cars():
    """Each is found by three cells. A vector is p_c, b_x, b_y, b_h, b_w, pedestrian, car, motorcycle."""
    volume = np.zeros((19, 19, 8))
    volume[10, 4] = 0.9, 0.5, 0.5, 3, 5, 0, 1, 0
    volume[10, 5] = 0.6, 0.1, 0.5, 3, 5, 0, 1, 0
    volume[11, 4] = 0.7, 0.5, 0.0, 3, 5, 0, 1, 0
    volume[9, 14] = 0.8, 0.5, 0.5, 2, 4, 0, 1, 0
    volume[9, 13] = 0.7, 0.9, 0.5, 2, 4, 0, 1, 0
    volume[10, 14] = 0.6, 0.5, 0.0, 3, 4, 0, 1, 0
    return volume[None]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("channels", "label"), [(8, 1), (5, 0)])
def test_the_textbook_example_leaves_one_box_a_car(channels, label, dtype):
    volume = two_cars()[..., :channels].astype(dtype)
    assert len(postprocess(volume, "grid", score_threshold=0.6, iou_threshold=1)[0]) == 6
    cells = np.array([[2, 9, 7, 12], [12.5, 8.5, 16.5, 10.5]])
    (found,) = postprocess(volume, "grid", score_threshold=0.6, iou_threshold=0.5)
    assert_same(found, (cells / 19, [0.9, 0.8], [label, label], [10 * 19 + 4, 9 * 19 + 14]), 1e-6)
    (found,) = postprocess(volume, "grid", score_threshold=0.6, input_size=(190, 380))
    np.testing.assert_allclose(found.boxes, cells * [20, 10, 20, 10], rtol=1e-6)


def test_a_grid_with_several_boxes_a_cell():
    volume = np.random.default_rng(0).random((1, 5, 7, 3, 9))
    boxes = [
        ((column + x) / 7, (row + y) / 5, width / 7, height / 5)
        for row, column in product(range(5), range(7))
        for _, x, y, height, width in volume[0, row, column, :, :5]
    ]
    rows = volume.reshape(-1, 9)
    assert_same(
        postprocess(volume, "grid")[0], detect(corners(np.array(boxes)), rows[:, :1] * rows[:, 5:]), 1e-12
    )


def test_yolox_gives_the_candidates_of_the_same_photos():
    head, candidates = yolox(), np.load(DATA / "coco_yolox.npz")
    everything = {"score_threshold": 0.001, "iou_threshold": 1, "multi_label": True}
    photos = {"input_size": 416, "image_sizes": head["image_hw"]}
    batch = postprocess(head["output"], "yolox", **everything, **photos)
    for found, image, size in zip(batch, head["image_ids"], head["image_hw"], strict=True):
        boxes, scores, classes = (
            candidates[name][candidates["image_ids"] == image] for name in ("boxes", "scores", "classes")
        )
        ours, theirs = np.lexsort([found.classes, found.scores]), np.lexsort([classes, scores])
        np.testing.assert_array_equal(found.classes[ours], classes[theirs])
        np.testing.assert_array_equal(found.scores[ours], scores[theirs])
        np.testing.assert_allclose(
            found.boxes[ours], boxes[theirs].clip(0, np.tile(size[::-1], 2)), atol=1e-3
        )


@pytest.mark.parametrize("strides", [(8, 16, 32), (8, 16, 32, 64)])
def test_yolox_on_an_oblong_input(strides):
    cells = np.array([(x, y, s) for s in strides for y in range(64 // s) for x in range(128 // s)])
    rows = np.random.default_rng(1).random((len(cells), 7))
    boxes = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
    (found,) = postprocess(rows[None], "yolox", input_size=(64, 128))
    assert_same(found, detect(corners(boxes), rows[:, 4:5] * rows[:, 5:]), 1e-12)


def raw_maps(rng, strides, per_cell=3):
    """(2, A, H, W, 5 + 3 classes + 2 extras) for an input of 96 x 160."""
    return [np.float32(rng.normal(-0.5, 1.5, (2, per_cell, 96 // s, 160 // s, 10))) for s in strides]


def channels_first(raw):
    return np.moveaxis(raw, 4, 2).reshape(len(raw), -1, *raw.shape[2:4])


def decode_map(raw, stride, anchors, reach, size):
    anchor, row, column = np.indices(raw.shape[:3]).reshape(3, -1)
    raw = np.float64(raw.reshape(-1, raw.shape[-1]))
    centres = (sigmoid(raw[:, :2]) * reach - (reach - 1) / 2 + np.stack([column, row], 1)) * stride
    return corners(np.hstack([centres, size(raw[:, 2:4]) * anchors[anchor]]))


@pytest.mark.parametrize("arrange", [np.copy, channels_first])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize(
    ("layout", "options", "reaches", "size"),
    [
        ("yolov3", {}, (1, 1, 1), np.exp),
        ("yolov3", {"scale_xy": (1.2, 1.1, 1.05)}, (1.2, 1.1, 1.05), np.exp),
        ("yolov5_raw", {}, (2, 2, 2), lambda raw: (2 * sigmoid(raw)) ** 2),
    ],
)
def test_raw_maps_in_any_order(layout, options, reaches, size, order, arrange):
    maps = raw_maps(np.random.default_rng(2), (8, 16, 32))
    output = [arrange(maps[level]) for level in order]
    found = postprocess(output, layout, anchors=ANCHORS, input_size=(96, 160), num_classes=3, **options)[1]
    boxes = np.vstack([decode_map(maps[k][1], 8 << k, ANCHORS[k], reaches[k], size) for k in order])
    rows = np.vstack([maps[level][1].reshape(-1, 10) for level in order])
    scores = np.float32(sigmoid(rows[:, 4:5])) * np.float32(sigmoid(rows[:, 5:8]))
    assert len(found) > 100
    assert_same(found, detect(np.float32(boxes), scores), 1e-6)
    np.testing.assert_array_equal(found.extras, rows[found.indices, 8:])


def test_anchors_may_be_one_flat_list():
    output = raw_maps(np.random.default_rng(3), (8, 16, 32))
    nested, flat = (
        postprocess(output, "yolov5_raw", anchors=anchors, input_size=(96, 160))[0]
        for anchors in (ANCHORS, ANCHORS.ravel().tolist())
    )
    np.testing.assert_array_equal(nested.boxes, flat.boxes)


@pytest.mark.parametrize("input_size", [None, (96, 160)])
def test_yolov2(input_size):
    (raw,), anchors = raw_maps(np.random.default_rng(4), [32], 2), np.array([[0.6, 0.7], [1.9, 2.1]])
    boxes = decode_map(raw[0], 32, anchors * 32, 1, np.exp) / (1 if input_size else [160, 96, 160, 96])
    rows = raw[0].reshape(-1, 10)
    scores = np.float32(sigmoid(rows[:, 4:5])) * np.float32(softmax(rows[:, 5:]))
    found = postprocess(channels_first(raw), "yolov2", anchors=anchors, input_size=input_size)[0]
    assert len(found) > 3
    assert_same(found, detect(boxes, scores), 1e-6)


@pytest.mark.parametrize("box_format", ["xyxy", "yxyx", "xywh", "cxcywh"])
def test_plain_boxes_in_each_format(box_format):
    rows = as_yolov8()[2].T
    boxes, scores = corners(rows), rows[:, 4:]
    output = convert(boxes, "xyxy", box_format)[None], scores[None]
    assert_same(postprocess(output, "boxes", box_format=box_format)[0], detect(boxes, scores), 1e-6)


@pytest.mark.parametrize("box_format", ["xyxy", "yxyx", "cxcywh"])
def test_priors_as_fractions_with_other_variances(box_format):
    offsets = np.array([1, -2, 0, np.log(2) / 0.5])[[1, 0, 3, 2] if box_format == "yxyx" else slice(None)]
    (found,) = postprocess(
        ([[offsets]], [[[0.9, 0.1]]]),
        "ssd",
        priors=convert([[0.5, 0.5, 0.2, 0.1]], "cxcywh", box_format),
        box_format=box_format,
        variances=(0.25, 0.5),
        activation="none",
        background=-1,
        normalized=True,
        input_size=(100, 200),
    )
    assert_same(found, ([[90, 35, 130, 55]], [0.9], [0], [0]), 1e-12)


def test_normalized_coordinates_are_scaled_by_the_input():
    output = np.array([0.5, 0.5, 0.25, 0.5, 0.9, 0.25, 0.75, 1.0]).reshape(1, 8, 1)
    (found,) = postprocess(
        output, "yolov8_pose", keypoint_shape=(1, 3), normalized=True, input_size=(100, 200)
    )
    assert (found.boxes.tolist(), found.keypoints.tolist()) == ([[75, 25, 125, 75]], [[[50, 75, 1]]])
    assert found.extras.tolist() == [[0.25, 0.75, 1]]


@pytest.mark.parametrize(
    ("resize", "box"),
    [
        ("letterbox", [20, 10, 200, 90]),
        ("letterbox_top_left", [20, 60, 200, 100]),
        ("stretch", [20, 30, 200, 70]),
    ],
)
def test_each_resize_is_undone_and_clipped(resize, box):
    output = [[[10, 30, 120, 70]]], [[[0.9]]]
    (found,) = postprocess(output, "boxes", input_size=100, image_sizes=[(100, 200)], resize=resize)
    assert found.boxes.tolist() == [box]


def test_clipping_comes_after_suppression():
    output = [[[0, 0, 10, 10], [-90, 0, 10, 10]]], [[[0.9], [0.8]]]
    assert (
        postprocess(output, "boxes", input_size=10, image_sizes=(10, 10))[0].boxes.tolist()
        == [[0, 0, 10, 10]] * 2
    )


def oriented():
    output = as_yolov8()[1:]
    return np.hstack([output, np.float32(np.random.default_rng(5).uniform(-0.8, 2.4, (2, 1, 3549)))])


def test_oriented_heads_suppress_by_true_overlap():
    for found, planes in zip(postprocess(oriented(), "yolov8_obb"), oriented(), strict=True):
        boxes, scores = planes[[0, 1, 2, 3, 84]].T, planes[4:84]
        kept = nms(
            boxes,
            scores.max(0),
            0.45,
            classes=scores.argmax(0),
            score_threshold=0.25,
            box_format="cxcywh_rad",
        )
        assert_same(found, (boxes[kept], scores.max(0)[kept], scores.argmax(0)[kept], kept))
        assert kept.tolist() != detect(corners(boxes), scores.T)[3].tolist()


def test_oriented_heads_with_no_candidates_a_limit_and_negative_sizes():
    assert postprocess(oriented(), "yolov8_obb", score_threshold=1)[0].boxes.shape == (0, 5)
    assert list(map(len, postprocess(oriented(), "yolov8_obb", max_detections=2))) == [2, 2]
    (found,) = postprocess(np.float32([[5, 5, -2, -2, 0.9, 1]] * 2).T[None], "yolov8_obb")
    assert found.boxes.tolist() == [[5, 5, 0, 0, 1]] * 2


@pytest.mark.parametrize(("resize", "gain", "pad"), [("letterbox", 0.5, (0, 104)), ("stretch", (0.5, 1), 0)])
def test_oriented_boxes_keep_their_centre_first_side_and_area(resize, gain, pad):
    seen = postprocess(oriented(), "yolov8_obb")[1].boxes
    back = postprocess(oriented(), "yolov8_obb", input_size=416, image_sizes=(416, 832), resize=resize)[
        1
    ].boxes

    def first_side(boxes):
        return boxes[:, 2:3] * np.hstack([np.cos(boxes[:, 4:]), np.sin(boxes[:, 4:])])

    np.testing.assert_allclose(back[:, :2] * gain + pad, seen[:, :2], atol=1e-3)
    np.testing.assert_allclose(first_side(back) * gain, first_side(seen), atol=1e-3)
    np.testing.assert_allclose(
        back[:, 2:4].prod(1) * np.prod(np.resize(gain, 2)), seen[:, 2:4].prod(1), rtol=1e-5
    )


def test_a_mask_lands_on_its_object_in_the_photo():
    prototypes = np.full((1, 1, 16, 16), -1, np.int8)
    prototypes[..., 6:10, 4:12] = 1
    output = np.float32([32, 32, 64, 64, 1, 0.9, 3]).reshape(1, 1, 7), prototypes
    (found,) = postprocess(
        output, "yolov5_seg", input_size=64, image_sizes=(64, 128), quantization=[(0, 0), (0.5, 0)]
    )
    rows, columns = np.nonzero(found.masks[0])
    assert found.masks.shape == (1, 64, 128)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (16, 47, 32, 95)


def test_extra_channels_follow_their_detections():
    rows = np.dstack([as_yolov5(), np.arange(3 * 3549, dtype=np.float32).reshape(3, -1)])
    for image, found in enumerate(postprocess(rows, "yolov5", num_classes=80)):
        assert found.extras[:, 0].tolist() == (image * 3549 + found.indices).tolist()
