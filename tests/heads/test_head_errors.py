"""What would otherwise fail silently is refused, with its cause."""

import re

import numpy as np
import pytest
from naive_heads import as_yolov8, yolox

from nonmax import postprocess
from nonmax.heads import ssd_priors


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


V8, PAIR, MAP = zeros(2, 7, 50), (zeros(1, 9, 4), zeros(1, 9, 3)), zeros(1, 24, 4, 8)
SIZES = {"input_size": 8, "image_sizes": (9, 9)}
RAW = {"anchors": [10, 13, 16, 30, 33, 23], "input_size": (32, 64)}


@pytest.mark.parametrize(
    ("output", "layout", "options", "message"),
    [
        (V8, "yolo", {}, "layout must be one of 'grid', "),
        (V8, ["yolov8"], {}, "layout must be one of"),
        (V8, "yolo11", {}, "has the layout 'yolov8'"),
        (V8, "YOLO11n-seg", {}, "pass layout='yolov8_seg'"),
        (V8, "yolo26", {}, "pass layout='end2end'"),
        (V8, "yolov10n", {}, "pass layout='end2end'"),
        (V8, "RT-DETR", {}, "pass layout='rtdetr'"),
        (V8, "D-FINE", {}, "pass layout='rtdetr'"),
        (V8, "rtdetr-l", {}, "pass layout='rtdetr'"),
        (V8, "YOLOX-tiny", {}, "pass layout='yolox'"),
        (V8, "yolov8", {"mask_format": "rle"}, "mask_format is not an option of layout 'yolov8'"),
        (V8, "end2end", {"mask_format": "rle"}, "mask_format needs the prototypes"),
        (V8, "end2end", {"class_agnostic": True}, "does nothing without NMS"),
        (V8, "yolov8", {"strides": [8.5]}, "strides must be whole numbers"),
        (V8, "yolov8", {"gain": 2}, "gain needs image_sizes"),
        (V8, "yolov8", {"padding": (1, 2), **SIZES}, "padding needs gain"),
        (V8, "yolov8", {"gain": 0, **SIZES}, "gain must be positive"),
        (V8, "yolov8", {"gain": (1, 2), **SIZES}, "could be x and y"),
        (
            V8,
            "yolov8",
            {"gain": [1, 2, 3], **SIZES},
            "gain must be (x, y), or one for each of 2",
        ),
        (V8, "yolov8", {"gain": 1, "padding": 3, **SIZES}, "at the left and at the top"),
        (V8, "yolov8", {"gain": 1, "resize": "stretch", **SIZES}, "resize cannot go with gain"),
        (zeros(1, 84, 8400), "yolov5", {}, "takes (B, N, 5 + C), not (1, 84, 8400)"),
        (zeros(1, 84, 8400), "yolov5", {}, "pass layout='yolov8';"),
        (zeros(1, 8400, 84), "yolov8", {}, "use swapaxes(1, 2)"),
        (zeros(1, 25200, 85), "yolov8", {}, "pass layout='yolov5';"),
        (zeros(84, 8400), "yolov8", {}, "add it with [None]"),
        (zeros(19, 19, 8), "grid", {}, "add it with [None]"),
        ([V8, V8], "yolov8", {}, "take only output[0]"),
        (PAIR[::-1], "boxes", {}, "in the other order"),
        (PAIR[0], "boxes", {}, "takes (B, N, 4) and (B, N, C)"),
        ([V8, zeros(1, 2, 4, 4)], "yolov8_seg", {"input_size": 16}, "differ in their batch axis"),
        ({"output0": V8}, "yolov8", {}, "not a dict with the keys ['output0']"),
        ([], "yolov3", {}, "takes a list of maps"),
        (None, "yolov8", {}, "output must hold real numbers"),
        (zeros(1, 7, 50, dtype=np.int8), "yolov8", {}, "pass quantization=(scale, zero_point)"),
        (V8, "yolov8", {"quantization": 0.1}, "quantization must be (scale, zero_point)"),
        (V8, "yolov8", {"score_threshold": [0.1, 0.2]}, "one number or 3, one a class, not 2"),
        (V8, "yolov8", {"score_threshold": 25}, "not percentages"),
        (V8, "yolov8", {"score_threshold": np.nan}, "score_threshold must be a number, not NaN"),
        (V8, "yolov8", {"score_threshold": {0: 0.5}}, "score_threshold cannot be a dict"),
        (V8, "yolov8", {"iou_threshold": 45}, "for 45%, pass 0.45"),
        (V8, "yolov8", {"max_detections": -1}, "max_detections must be a whole number"),
        (V8, "yolov8", {"num_classes": 80}, "output has channels for 3 classes"),
        (V8, "yolov8", {"num_classes": 0}, "num_classes is 0"),
        (V8, "yolov8", {"num_classes": 1.5}, "num_classes must be a whole number"),
        (V8, "yolov8", {"only_classes": [3]}, "from 0 to 2, not 3"),
        (V8, "yolov8", {"only_classes": ["car"]}, "from 0 to 2, not 'car'"),
        (V8, "yolov8", {"class_sets": [0, 1]}, "class_sets must be lists of class numbers"),
        (V8, "yolov8", {"class_sets": [[0, 1], [1, 2]]}, "class 1 in two sets"),
        (V8, "yolov8", {"class_sets": [[0, 1]], "class_agnostic": True}, "cannot go with it"),
        (V8, "yolov8", {"resize": "pad"}, "resize must be one of"),
        (V8, "yolov8", {"input_size": 0}, "input_size must be positive"),
        (V8, "yolov8", {"image_sizes": (9, 9)}, "image_sizes needs input_size"),
        (V8, "yolov8", {"input_size": 8, "image_sizes": (9, 9, 3)}, "pass its shape[:2]"),
        (V8, "yolov8", {"input_size": 8, "image_sizes": [(9, 9)] * 3}, "one for each of the 2 images"),
        (V8, "yolov8", {"anchors": [1, 2]}, "anchors is not an option of layout 'yolov8'"),
        (V8, "yolov8_pose", {}, "keypoint_shape must be (points, 2 or 3) and leave some"),
        (V8, "yolov8_obb", {"num_classes": 1}, "channels for 2 classes beside the 1 extra"),
        (zeros(1, 3549, 85), "yolox", {}, "layout 'yolox' needs input_size"),
        (zeros(1, 3549, 85), "yolox", {"input_size": 640}, "(B, 8400, 5 + C), not (1, 3549, 85)"),
        (MAP, "yolov3", {"input_size": 32}, "layout 'yolov3' needs anchors"),
        (MAP, "yolov3", {**RAW, "input_size": (64, 32)}, "sizes are (height, width)"),
        (MAP, "yolov3", {**RAW, "anchors": [1] * 10}, "with 5 anchors a cell"),
        (MAP, "yolov3", {**RAW, "scale_xy": (1, 2)}, "one for each of the 1 maps"),
        ([MAP, MAP], "yolov3", RAW, "for each of the 2 maps"),
        ([MAP, MAP[:, :21]], "yolov3", {**RAW, "anchors": [1] * 12}, "differ in channels"),
        (PAIR, "ssd", {}, "layout 'ssd' needs priors"),
        (PAIR, "ssd", {"priors": zeros(8, 4)}, "priors must have shape (9, 4)"),
        (PAIR, "ssd", {"priors": zeros(9, 4), "variances": [0.1] * 4}, "variances must be two numbers"),
        (PAIR, "ssd", {"priors": [[0.5, 0.5, 0.1, 0.1]] * 9}, "pass box_format='cxcywh'"),
        (PAIR, "boxes", {"background": 3}, "background must be one of the 3 classes"),
        (PAIR, "boxes", {"activation": "relu"}, "activation must be one of"),
    ],
)
def test_a_bad_argument_is_named(output, layout, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        postprocess(output, layout, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("anchor", [0, 21, 49])
@pytest.mark.parametrize(("layout", "channel"), [("yolov8", 2), ("yolov8", 6), ("yolov5", 4), ("yolov5", 6)])
def test_a_nan_in_a_candidate_names_the_image_and_anchor(layout, channel, anchor, nan, dtype):
    rows = zeros(2, 50, 7, dtype=dtype)
    rows[1, anchor, 4:] = 0.9 if channel < 4 or (layout, channel) == ("yolov5", 6) else 0
    rows[1, anchor, channel] = nan
    planes = rows.swapaxes(1, 2).copy()
    for output in (rows, planes.swapaxes(1, 2)) if layout == "yolov5" else (planes, rows.swapaxes(1, 2)):
        with pytest.raises(ValueError, match=f"in image 1, anchor {anchor} has a NaN"):
            postprocess(output, layout)


@pytest.mark.parametrize("layout", ["ssd", "retinanet"])
def test_a_nan_logit_is_an_error(layout):
    logits = np.full((1, 9, 3), -9, np.float32)
    logits[..., 0], logits[0, 2, 1] = 0 if layout == "ssd" else -9, np.nan
    with pytest.raises(ValueError, match="in image 0, anchor 2 has a NaN"):
        postprocess((PAIR[0], logits), layout, priors=zeros(9, 4))


def test_a_fault_in_a_later_map_counts_anchors_through_all():
    maps = [np.full((1, 24, 4, 8), -9, np.float32), np.full((1, 24, 2, 4), -9, np.float32)]
    maps[1][0, 8:16, 0, 3] = 200  # a box too large for float32
    with pytest.raises(ValueError, match=f"anchor {3 * 32 + 8 + 3} has a NaN or infinite box"):
        postprocess(maps, "yolov3", anchors=[1] * 12, input_size=(32, 64))


@pytest.mark.parametrize(("layout", "options"), [("yolov8_obb", {}), ("yolov8", {"num_classes": 2})])
def test_a_nan_in_an_angle_or_extra_channel_is_an_error(layout, options):
    with pytest.raises(ValueError, match="in image 0, anchor 0 has a NaN"):
        postprocess(np.float32([5, 5, 2, 2, 0.9, 0, np.nan]).reshape(1, 7, 1), layout, **options)


def test_a_nan_in_the_box_of_no_candidate_is_harmless():
    output = as_yolov8()
    output[:, :4][np.broadcast_to(output[:, 4:].max(1, keepdims=True) < 0.25, (3, 4, 3549))] = np.nan
    assert list(map(len, postprocess(output, "yolov8"))) == [1, 7, 10]


def test_channels_that_are_not_probabilities_are_noticed():
    with_keypoints = np.hstack([as_yolov8(), np.full((3, 51, 3549), 200, np.float32)])
    with pytest.raises(ValueError, match="200 where a probability belongs: is 'yolov8' the right layout"):
        postprocess(with_keypoints, "yolov8")
    with pytest.raises(ValueError, match="where a probability belongs"):
        postprocess(yolox()["output"] * 8, "yolov5")


def test_very_many_classes_are_accepted_when_declared():
    with pytest.raises(ValueError, match="pass num_classes="):
        postprocess(np.full((1, 1207, 525), 9.0), "yolov8")
    assert len(postprocess(zeros(1, 1207, 525), "yolov8", num_classes=1203)[0]) == 0


def test_priors_of_unequal_lists_are_refused():
    with pytest.raises(ValueError, match="one entry a map"):
        ssd_priors(grids=[38, 19])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_nan_among_classes_that_are_skipped_is_seen(nan, dtype):
    rows = zeros(1, 3, 45, dtype=dtype)
    rows[0, 1, 4:6], rows[0, 1, 44] = 0.9, nan
    with pytest.raises(ValueError, match="anchor 1 has a NaN"):
        postprocess(rows, "yolov5")
