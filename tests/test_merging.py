import itertools

import numpy as np
import oracle
import pytest
import scenes
import shapely
import torch
from ensemble_boxes import weighted_boxes_fusion
from true_shapes import corners, footprints

import nonmax
from nonmax._api.fuse import CONF_TYPES
from nonmax._cpu.methods.fusion import FEW

same, close = np.testing.assert_array_equal, np.testing.assert_allclose


@pytest.mark.parametrize("method", ["union", "weighted"])
@pytest.mark.parametrize(("count", "metric"), [(0, "iou"), (30, "ios"), (400, "iou"), (4500, "iou")])
def test_merge_takes_in_what_nms_removes(method, count, metric):
    rng = np.random.default_rng(count)
    boxes, scores = scenes.clusters(rng, count, np.float64)
    classes = np.where(rng.random(count) < 0.02, "dog", "cat")
    merged = nonmax.merge(
        boxes, scores, 0.4, method=method, classes=classes, metric=metric, score_threshold=0.03
    )
    kept = oracle.nms(boxes, scores, 0.4, metric, classes=classes, score_threshold=0.03)
    same(merged.indices, kept)
    same(merged.scores, scores[kept])
    same(merged.classes, classes[kept])
    free = scores >= 0.03
    for seed, box, members in zip(kept, merged.boxes, merged.members, strict=True):
        mine = free & (classes == classes[seed]) & (oracle.overlaps(boxes[[seed]], boxes, metric)[0] > 0.4)
        free &= ~mine
        same(members, np.flatnonzero(mine))
        union = [*boxes[mine, :2].min(0), *boxes[mine, 2:].max(0)]
        close(box, union if method == "union" else np.average(boxes[mine], 0, scores[mine]), atol=1e-9)
    same(merged.assignment < 0, scores < 0.03)


def test_merge_answers_in_the_format_and_kind_given():
    boxes = torch.tensor(
        [[0, 0, 10, 10], [2, 0, 10, 10], [100.1, 0.7, 0.2, 0.1], [50, 0, 5, 5]], dtype=torch.float64
    )
    merged = nonmax.merge(boxes, torch.tensor([4.0, 3, 2, 1]), box_format="xywh", max_detections=2)
    assert merged.boxes.tolist() == [[0, 0, 12, 10], [100.1, 0.7, 0.2, 0.1]]
    assert merged.assignment.tolist() == [0, 0, 1, -1]
    assert [members.tolist() for members in merged.members] == [[0, 1], [2]]


@pytest.mark.parametrize("conf_type", CONF_TYPES)
@pytest.mark.parametrize("weights", [[1, 1, 1], [2, 1, 0.5, 1]])
def test_fuse_agrees_with_ensemble_boxes(conf_type, weights):
    rng = np.random.default_rng(0)
    for boxes, scores, classes in scenes.real_images(step=16, floor=0.005):
        boxes, scores = (boxes.astype(float) + 1000) / 3000, scores * rng.uniform(0.9, 1, len(scores))
        models = rng.integers(0, 3, len(scores))
        split = [
            [column[models == model] for model in range(len(weights))] for column in (boxes, scores, classes)
        ]
        wanted = weighted_boxes_fusion(*split, weights=weights, conf_type=conf_type)
        got = nonmax.fuse(boxes, scores, classes=classes, models=models, weights=weights, conf_type=conf_type)
        assert len(got) == len(wanted[1])
        twins = (np.abs(got.boxes[:, None] - wanted[0]).sum(-1) + (got.classes[:, None] != wanted[2])).argmin(
            1
        )
        close(got.boxes, wanted[0][twins], atol=1e-5)
        best = [scores[members].max() for members in got.members]
        close(got.scores, np.minimum(wanted[1][twins], best), atol=1e-6)
        assert (np.diff(got.scores) <= 0).all()


@pytest.mark.parametrize("count", [FEW, FEW + 1, 5000])
def test_fuse_follows_moving_clusters_in_world_coordinates(count):
    rng = np.random.default_rng(1)
    boxes, scores = scenes.clusters(rng, count, np.float64)
    means, members = np.empty((0, 4)), []
    for row in oracle.ranking(scores):
        overlaps = oracle.overlaps(boxes[[row]], means)[0]
        if overlaps.max(initial=0) > 0.4:
            home = members[overlaps.argmax()]
            home.append(row)
            means[overlaps.argmax()] = np.average(boxes[home], 0, scores[home])
        else:
            means, members = np.vstack([means, boxes[row]]), [*members, [row]]
    fused = nonmax.fuse(boxes + 9e6, scores, 0.4, models=np.zeros(len(boxes)))
    assert sorted(rows.tolist() for rows in fused.members) == sorted(map(sorted, members))


def test_a_fused_score_never_exceeds_its_best_member():
    assert nonmax.fuse([[0, 0, 5, 5]] * 2, [0.9, 0.9], models=[0, 0], weights=[3, 1]).scores.tolist() == [0.9]


def test_models_by_name_and_groups():
    options = {
        "models": ["yolo", "detr", "detr"],
        "weights": {"yolo": 3, "detr": 1},
        "groups": ["a", "a", "b"],
    }
    fused = nonmax.fuse([[0, 0, 10, 10], [0, 0, 14, 10], [0, 0, 10, 10]], [0.5, 0.5, 0.5], **options)
    assert fused.boxes.tolist() == [[0, 0, 11, 10], [0, 0, 10, 10]]
    assert (fused.scores.tolist(), fused.groups.tolist()) == ([0.5, 0.125], ["a", "b"])


@pytest.mark.parametrize("conf_type", CONF_TYPES)
def test_fuse_of_nothing_and_of_zero_scores(conf_type):
    assert nonmax.fuse([], [], models=[], conf_type=conf_type).boxes.shape == (0, 4)
    fused = nonmax.fuse([[0, 0, 10, 10], [0, 0, 11, 10]], [0, 0], models=[0, 1], conf_type=conf_type)
    assert (fused.boxes.tolist(), fused.scores.tolist()) == ([[0, 0, 10, 10]], [0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [1, 2], "weights": [1, 1]}, "numbered 0 to 1"),
        ({"models": ["a", "b"], "weights": [1, 1]}, "pass a dict"),
        ({"models": ["a", "b"], "weights": {"a": 1}}, "no entry for the model 'b'"),
        ({"models": [0, 1], "weights": [1, -1]}, "from 0 up"),
        ({"models": [0, 1], "weights": [0, 0]}, "not all 0"),
        ({"models": [0, 1], "weights": 2}, "for each model"),
        ({"models": [0]}, r"models must have shape \(2,\)"),
        ({"models": [0, 1], "box_format": "polygon"}, "no mean shape: for the union, use merge"),
    ],
)
def test_fuse_errors(options, message):
    with pytest.raises(ValueError, match=message):
        nonmax.fuse([[0, 0, 1, 1]] * 2, [1, 1], **options)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_of_two_clusters_that_overlap_a_box_equally_the_better_takes_it(order):
    boxes, scores = np.array([[0, 0, 10, 10], [6, 0, 16, 10], [3, 0, 13, 10]]), np.array([0.8, 0.9, 0.5])
    fused = nonmax.fuse(boxes[[*order]], scores[[*order]], 0.5, models=[0, 0, 0])
    assert [sorted(np.take(order, rows)) for rows in fused.members] == [[0], [1, 2]]


@pytest.mark.parametrize("conf_type", CONF_TYPES)
def test_a_model_that_weighs_nothing_is_left_out(conf_type):
    boxes, scores = scenes.clusters(np.random.default_rng(0), 300)
    models = np.arange(300) % 3
    rest = np.flatnonzero(models < 2)
    fused = nonmax.fuse(boxes, scores, models=models, weights=[2, 1, 0], conf_type=conf_type)
    wanted = nonmax.fuse(boxes[rest], scores[rest], models=models[rest], weights=[2, 1], conf_type=conf_type)
    np.testing.assert_array_equal(fused.indices, rest[wanted.indices])
    np.testing.assert_array_equal(np.c_[fused.boxes, fused.scores], np.c_[wanted.boxes, wanted.scores])
    assert set(fused.assignment[models == 2]) == {-1}


@pytest.mark.parametrize(
    ("models", "weights"),
    [([1.0, 0.0], [3, 1]), (np.float32([1, 0]), [3, 1]), ((1, 0.0), [3, 1]), ([1, "1"], {"1": 3, 1: 1})],
)
def test_each_model_gets_its_own_weight(models, weights):
    fused = nonmax.fuse([[0, 0, 10, 10], [2, 0, 12, 10]], [0.5, 0.5], models=models, weights=weights)
    assert fused.boxes.tolist() == [[1.5, 0, 11.5, 10]]


COMBINE = {
    "union": nonmax.merge,
    "weighted": lambda *arguments, **options: nonmax.merge(*arguments, method="weighted", **options),
    "fuse": lambda boxes, *rest, **options: nonmax.fuse(
        boxes, *rest, models=np.arange(len(boxes)) % 2, **options
    ),
}


@pytest.mark.parametrize("method", COMBINE)
@pytest.mark.parametrize("box_format", ["cxcywh_deg", "cxcywh_deg_ccw", "cxcyczlwh_rad"])
def test_a_box_and_its_turned_twins_agree(box_format, method):
    rng = np.random.default_rng(0)
    boxes, scores = scenes.lidar(rng, 300, 20)
    twins, quarters = boxes.copy(), rng.integers(-6, 7, 300)
    twins[:, 6], twins[quarters % 2 == 1, 3:5] = (
        boxes[:, 6] + quarters * np.pi / 2,
        boxes[quarters % 2 == 1, 4:2:-1],
    )
    if "deg" in box_format:
        boxes, twins = (
            nonmax.convert(each[:, [0, 1, 3, 4, 6]], "cxcywh_rad", box_format) for each in (boxes, twins)
        )
    plain, turned = (COMBINE[method](each, scores, 0.5, box_format=box_format) for each in (boxes, twins))
    np.testing.assert_array_equal(plain.assignment, turned.assignment)
    np.testing.assert_allclose(nonmax.iou(plain.boxes, turned.boxes, paired=True, box_format=box_format), 1)
    assert len(plain) < 200
    if method != "union":
        means = [np.average(boxes[rows], 0, scores[rows]) for rows in plain.members]
        np.testing.assert_allclose(plain.boxes, means)


def test_angles_are_averaged_across_the_wrap():
    merged = nonmax.merge(
        [[0, 0, 9, 3, 178], [0, 0, 9, 3, 6]], [3, 1], method="weighted", box_format="cxcywh_deg"
    )
    assert merged.boxes.tolist() == [[0, 0, 9, 3, 180]]


@pytest.mark.parametrize("other", [[10, 2, 50], [10, 2, -130], [2, 10, 140], [2, 10, -40]])
def test_the_mean_of_long_boxes_far_apart_in_angle_is_no_square(other):
    boxes, options = [[0, 0, 10, 2, 0], [0, 0, *other]], {"box_format": "cxcywh_deg"}
    merged = nonmax.merge(boxes, [1, 1], 0.1, method="weighted", **options)
    fused = nonmax.fuse(boxes, [1, 1], 0.1, models=[0, 1], **options)
    assert merged.boxes.tolist() == fused.boxes.tolist() == [[0, 0, 10, 2, 25]]


def test_the_mean_of_two_rotated_boxes_fits_each_better_than_the_other_does():
    rng, options = np.random.default_rng(0), {"box_format": "cxcywh_deg"}
    boxes = rng.uniform((0, 0, 10, 4, -180), (1, 1, 14, 12, 180), (4000, 5))
    pairs = np.arange(4000) // 2
    merged = nonmax.merge(boxes, np.ones(4000), method="weighted", groups=pairs, **options)
    fits = nonmax.iou(merged.boxes[merged.assignment], boxes, paired=True, **options)
    assert (fits > nonmax.iou(boxes[::2], boxes[1::2], paired=True, **options)[pairs]).all()
    assert 2000 < len(merged) < 3500


def test_the_union_of_turned_boxes_is_tight_around_them():
    boxes, scores = scenes.lidar(np.random.default_rng(1), 200, 20)
    merged = nonmax.merge(boxes, scores, 0.3, box_format="cxcyczlwh_rad")
    for box, outline, rows in zip(merged.boxes, footprints(merged.boxes), merged.members, strict=True):
        members = boxes[rows]
        points = corners(members[:, [0, 1, 3, 4, 6]] * [1, 1, 1, 1, 180 / np.pi]).reshape(-1, 2) @ [1, 1j]
        along = points * np.exp(-1j * members[:, 6].mean())
        heights = members[:, 2:3] + members[:, 5:6] * [-0.5, 0.5]
        wanted = np.ptp(along.real), np.ptp(along.imag), np.ptp(heights), members[:, 6].mean()
        np.testing.assert_allclose(box[2:], [heights.min() + wanted[2] / 2, *wanted], atol=1e-12)
        assert shapely.contains_xy(outline.buffer(1e-9), points.real, points.imag).all()
    alone = [len(rows) == 1 for rows in merged.members]
    np.testing.assert_array_equal(merged.boxes[alone], boxes[merged.indices[alone]])


@pytest.mark.parametrize("method", COMBINE)
@pytest.mark.parametrize("box_format", ["interval", "xyzxyz", "cxcywh_deg", "cxcyczlwh_rad"])
def test_other_formats_combine_as_the_same_upright_boxes_do(box_format, method):
    boxes, scores = scenes.clusters(np.random.default_rng(2), 400, np.float64)
    if box_format == "interval":
        boxes[:, 1::2] = 0, 1

    def written(upright):
        centred = nonmax.convert(upright, "xyxy", "cxcywh_deg")
        return {
            "interval": upright[:, ::2],
            "xyzxyz": np.insert(upright, [0, 2], [0, 1], axis=1),
            "cxcywh_deg": centred,
            "cxcyczlwh_rad": np.insert(centred, [2, 4], [0, 1], axis=1),
        }[box_format]

    got, wanted = (
        COMBINE[method](written(boxes), scores, 0.3, box_format=box_format),
        COMBINE[method](boxes, scores, 0.3),
    )
    np.testing.assert_array_equal(got.assignment, wanted.assignment)
    np.testing.assert_allclose(got.boxes, written(wanted.boxes), atol=1e-9)
