import math

import numpy as np
import oracle
import pytest
import scenes

import nonmax

same, close = np.testing.assert_array_equal, np.testing.assert_allclose
METHODS = ["gaussian", "linear", "matrix"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 17, 60, 300, 1200])
def test_against_the_oracle(method, count):
    rng = np.random.default_rng(count)
    for metric in ("iou", "ios", "diou"):
        boxes, scores = scenes.clusters(rng, count, np.float64)
        labels = (
            {"classes": rng.integers(0, 2, count), "groups": rng.integers(0, 2, count)}
            if metric == "ios"
            else {}
        )
        wanted = oracle.soft(oracle.overlaps(boxes, boxes, metric), scores, method, 0.4, 0.3, 0.05, **labels)
        got = nonmax.soft_nms(
            boxes, scores, 0.4, method=method, sigma=0.3, score_threshold=0.05, metric=metric, **labels
        )
        same(got[0], wanted[0])
        close(got[1], wanted[1], rtol=1e-12)


def test_ties_go_to_the_lower_index():
    boxes, scores = scenes.grid(np.random.default_rng(0), 400, np.float64)
    wanted = oracle.soft(oracle.overlaps(boxes, boxes), scores, "linear", floor=0.0)
    got = nonmax.soft_nms(boxes, scores, method="linear", score_threshold=0.0)
    same(got[0], wanted[0])
    same(got[1], wanted[1])


@pytest.mark.parametrize("method", METHODS)
def test_many_images_at_once_equal_one_at_a_time(method):
    data = {name: column[:20_000] for name, column in scenes.real_candidates().items()}
    boxes, scores, classes, groups = (data[name] for name in ("boxes", "scores", "classes", "image_ids"))
    kept, decayed = nonmax.soft_nms(
        boxes, scores, method=method, classes=classes, groups=groups, max_detections=20
    )
    assert decayed.dtype == np.float32
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        alone = nonmax.soft_nms(boxes[rows], scores[rows], method=method, classes=classes[rows])
        same(kept[groups[kept] == group], rows[alone[0][:20]])
        same(decayed[groups[kept] == group], alone[1][:20])


@pytest.mark.parametrize("sigma", [0.5, 0.03, 0.001, 1e-300])
def test_a_gaussian_decay_is_right_to_the_last_place(sigma):
    heights = np.random.default_rng(0).random(2000)
    boxes = np.c_[np.zeros((4000, 2)), np.ones(4000), np.c_[np.ones(2000), heights].ravel()]
    rows, scores = nonmax.soft_nms(
        boxes, np.ones(4000), sigma=sigma, score_threshold=None, groups=np.arange(4000) // 2
    )
    wanted = [math.exp(-iou * iou / sigma) for iou in heights / (1 + heights - heights)]
    decayed = scores[rows.argsort()][1::2]
    np.testing.assert_allclose(decayed, wanted, rtol=3e-16, atol=1e-307)
    assert (abs(decayed - wanted) < 1e-307).mean() > 0.9  # so that ties nearly always fall as in plain Python


def test_rotated_boxes():
    boxes, scores = scenes.rotated(np.random.default_rng(1), 200)
    wanted = oracle.soft(nonmax.iou(boxes, boxes, box_format="cxcywh_deg"), scores, "gaussian")
    got = nonmax.soft_nms(boxes, scores, box_format="cxcywh_deg")
    same(got[0], wanted[0])
    close(got[1], wanted[1])


def test_nothing_in_nothing_out():
    assert [part.shape for part in nonmax.soft_nms([], [])] == [(0,), (0,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": 0}, "sigma must be above 0"),
        ({"method": "hard"}, "method"),
        ({"score_threshold": None}, "row 1.*sigmoid"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        nonmax.soft_nms([[0, 0, 1, 1]] * 2, [1, -1], **options)
