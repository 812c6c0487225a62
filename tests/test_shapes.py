"""Rotated boxes, quadrilaterals, cuboids, lidar boxes, dense masks and poses."""

from functools import partial

import cv2
import numpy as np
import oracle
import pytest
import scenes
import shapely
import torch
from pycocotools import mask as coco_mask
from pycocotools.cocoeval import Params
from torchvision import ops
from true_shapes import blobs, corners, encoded, of_geometries, of_lidar

import nonmax
from nonmax._api.keypoint_nms import COCO_SIGMAS
from nonmax._api.nms import SHORT_PATH
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._cpu.engine.greedy import TREE_FROM

same, close = np.testing.assert_array_equal, np.testing.assert_allclose


def by_shapely(quads, metric="iou"):
    return of_geometries(shapely.polygons(quads), metric)


@pytest.mark.parametrize(("count", "metric"), [(40, "iou"), (500, "ios"), (TREE_FROM + 9, "iou")])
def test_rotated_against_shapely(count, metric):
    boxes, scores = scenes.rotated(np.random.default_rng(count), count)
    matrix = by_shapely(corners(boxes), metric)
    close(nonmax.iou(boxes[:300], boxes, box_format="cxcywh_deg", metric=metric), matrix[:300], atol=1e-10)
    for threshold in (0.0, 0.4):
        wanted = oracle.greedy(matrix.__getitem__, scores, threshold)
        for box_format in ("cxcywh_deg", "cxcywh_rad", "cxcywh_deg_ccw", "xyxyxyxy"):
            given = nonmax.convert(boxes, "cxcywh_deg", box_format)
            same(nonmax.nms(given, scores, threshold, box_format=box_format, metric=metric), wanted)


def test_convex_quadrilaterals_of_either_winding():
    rng = np.random.default_rng(0)
    angles = np.sort(rng.uniform(0, 2 * np.pi, (300, 4)))
    quads = np.stack([np.cos(angles), np.sin(angles)], -1) * rng.uniform(2, 9, (300, 1, 2)) + rng.uniform(
        0, 30, (300, 1, 2)
    )
    quads[::2] = quads[::2, ::-1]
    quads[::7, 3] = quads[::7, 2]  # triangles
    close(nonmax.iou(quads, quads, box_format="xyxyxyxy"), by_shapely(quads), atol=1e-9)
    around = nonmax.convert(quads, "xyxyxyxy", "cxcywh_deg")
    smallest = shapely.area(shapely.minimum_rotated_rectangle(shapely.polygons(quads)))
    close(around[:, 2] * around[:, 3], smallest, rtol=2e-3)
    assert shapely.contains(
        shapely.buffer(shapely.polygons(corners(around)), 1e-9), shapely.polygons(quads)
    ).all()


def test_the_rotated_box_around_a_triangle_with_a_corner_on_an_edge():
    quads = np.random.default_rng(0).integers(0, 500, (50_000, 4, 2)) * 2
    quads[:, 1] = (quads[:, 0] + quads[:, 2]) // 2
    quads = quads / 10  # so that the three are in line only up to rounding
    around, (u, v) = nonmax.convert(quads, "xyxyxyxy", "cxcywh_deg"), (quads[:, 2:] - quads[:, :1]).T
    close(around[:, 2] * around[:, 3], abs(u[0] * v[1] - u[1] * v[0]), rtol=4e-3, atol=1e-9)
    assert abs(around[:, 4]).max() <= 180


def test_no_nan_of_a_quadrilateral_is_lost_in_its_rotated_box():
    quads = np.where(np.eye(8), np.nan, [100, 100, 140, 100, 140, 120, 100, 120])
    assert np.isnan(nonmax.convert(quads, "xyxyxyxy", "cxcywh_deg")).all()


@pytest.mark.parametrize("origin", [(0, 0), (500_000, 9_000_000)])
def test_identical_nested_and_nearly_parallel(origin):
    for degrees in np.random.default_rng(1).uniform(-360, 360, 200):
        box = [*origin, 0.4, 0.1, degrees]
        others = [
            box,
            [*origin, 0.1, 0.4, degrees + 90],
            [*origin, 0.2, 0.05, degrees + 1],
            [*box[:4], degrees + 1e-9],
        ]
        got = nonmax.iou([box], others, box_format="cxcywh_deg")[0]
        assert got[0] == 1
        close(got, [1, 1, 0.25, 1], atol=1e-9)
        assert got.max() <= 1


def test_touching_boxes_share_nothing():
    for degrees in range(0, 360, 7):
        beside = [8 * np.cos(np.radians(degrees)), 8 * np.sin(np.radians(degrees)), 8, 3, degrees]
        assert nonmax.nms([[0, 0, 8, 3, degrees], beside], [2, 1], 0, box_format="cxcywh_deg").tolist() == [
            0,
            1,
        ]


def test_quarter_turns_decide_as_upright_boxes_do():
    rng = np.random.default_rng(2)
    boxes, scores = scenes.grid(rng, 500, np.float64)
    turned, quarters = nonmax.convert(boxes, "xyxy", "cxcywh_deg"), rng.integers(-5, 6, 500)
    turned[:, 4], turned[quarters % 2 == 1, 2:4] = 90 * quarters, turned[quarters % 2 == 1, 3:1:-1]
    for threshold in (0, 0.2, 0.25, 1 / 3, 0.5, 0.6):
        same(
            nonmax.nms(turned, scores, threshold, box_format="cxcywh_deg"),
            oracle.nms(boxes, scores, threshold),
        )


def test_angle_conventions_are_the_peers():
    box = np.float32([[50, 60, 40, 10, 30]])

    def points(values):
        return np.sort(np.reshape(values, (4, 2)), axis=0)

    close(
        points(nonmax.convert(box, "cxcywh_deg", "xyxyxyxy")),
        points(cv2.boxPoints(((50, 60), (40, 10), 30))),
        1e-5,
    )
    close(
        nonmax.convert(box, "cxcywh_deg_ccw", "xyxyxyxy"),
        ops.box_convert(torch.tensor(box), "cxcywhr", "xyxyxyxy"),
        1e-5,
    )
    close(nonmax.convert(nonmax.convert(box, "cxcywh_deg", "xyxyxyxy"), "xyxyxyxy", "cxcywh_deg"), box, 1e-5)


@pytest.mark.parametrize(
    ("box", "box_format", "message"),
    [
        ([0, 0, 0, 1, 1, -1, 0], "cxcyczlwh_rad", "negative height in row 1"),
        *[(np.where(np.eye(7)[column], np.nan, 1), "cxcyczlwh_rad", "NaN") for column in range(7)],
        ([2, 1], "interval", "end before its start in row 1"),
        ([0, 0, 9, 0, 9, np.nan, 0, 9], "xyxyxyxy", "NaN"),
        ([0, 0, 9, 0, 9, 9, np.inf, 9], "xyxyxyxy", "infinite"),
        ([0, 0, -1, 1, 0], "cxcywh_deg", "negative width in row 1"),
        ([0, 0, 1, 1, np.nan], "cxcywh_rad", "NaN"),
        ([0, 0, 1, 1, np.inf], "cxcywh_rad", "infinite"),
        ([0, 0, np.inf, 0, 0], "cxcywh_rad", "infinite"),
        *[(np.eye(6)[axis], "xyzxyz", f"{name}2 < {name}1 in row 1") for axis, name in enumerate("xyz")],
        *[(np.where(np.eye(6)[axis + 3], np.inf, 0), "xyzxyz", "infinite") for axis in range(3)],
    ],
)
def test_bad_shapes(box, box_format, message):
    with pytest.raises(ValueError, match=message):
        nonmax.nms([np.zeros(len(box)), box], [1, 2], box_format=box_format)


def test_only_upright_boxes_have_the_penalised_metrics():
    with pytest.raises(ValueError, match="upright 2-D boxes only"):
        nonmax.nms([[0, 0, 1, 1, 0]], [1], box_format="cxcywh_deg", metric="giou")


@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize("count", [0, 1, 200, TREE_FROM + 1])
def test_cuboids(count, metric):
    rng = np.random.default_rng(count)
    low = rng.integers(0, rng.permutation([3, 9, 60]), (count, 3))
    boxes, scores = np.hstack([low, low + rng.integers(0, 6, (count, 3))]), rng.random(count)
    same(
        nonmax.nms(boxes, scores, 0.25, box_format="xyzxyz", metric=metric),
        oracle.nms(boxes, scores, 0.25, metric),
    )
    same(
        nonmax.iou(boxes[:50], boxes, box_format="xyzxyz", metric=metric),
        oracle.overlaps(boxes[:50], boxes, metric),
    )


@pytest.mark.parametrize("metric", ["iou", "ios", "iou_bev"])
def test_lidar_boxes(metric):
    boxes, scores = scenes.lidar(np.random.default_rng(0), 900)
    boxes[::40, 5] = 0
    matrix, options = of_lidar(boxes, metric), {"box_format": "cxcyczlwh_rad", "metric": metric}
    got = nonmax.iou(boxes, boxes, **options)
    close(got, matrix, atol=1e-10)
    same(got.diagonal(), (boxes[:, 5] > 0) | (metric == "iou_bev"))
    for threshold in (0, 0.1, 0.5):
        same(
            nonmax.nms(boxes, scores, threshold, **options),
            oracle.greedy(matrix.__getitem__, scores, threshold),
        )


@pytest.mark.parametrize("metric", ["iou", "ios", "giou"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_intervals(dtype, metric):
    boxes, scores = scenes.grid(np.random.default_rng(0), 400, dtype)
    spans, options = boxes[:, ::2].copy(), {"box_format": "interval", "metric": metric}
    close(nonmax.iou(spans, spans, **options), oracle.overlaps(spans, spans, metric), atol=1e-7)
    same(nonmax.nms(spans, scores, 0.5, **options), oracle.nms(spans, scores, 0.5, metric))


@pytest.mark.parametrize(
    ("boxes", "hint"),
    [
        (np.ones((3, 7)), r"\(3, 7\): for lidar boxes, pass box_format='cxcyczlwh_rad'$"),
        (np.ones((3, 2)), "for points, use point_nms; for intervals, pass box_format='interval'$"),
        (np.ones((3, 9, 2)), "box_format='polygon'"),
        ([np.ones((3, 2)), np.ones((5, 2))], "box_format='polygon'"),
        (shapely.box(0, 0, 1, [1, 2, 3]), "box_format='polygon'"),
        (np.ones((3, 20, 30), bool), "box_format='mask'"),
        ([{"size": [1, 1], "counts": [1]}], "box_format='mask'"),
    ],
)
def test_another_shape_is_told_its_format(boxes, hint):
    with pytest.raises(nonmax.InputError, match=hint):
        nonmax.nms(boxes, np.ones(len(boxes)))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (5, 7), (9, 64), (40, 65), (130, 200)])
def test_masks_against_pycocotools(height, width):
    rng = np.random.default_rng(width)
    masks = blobs(rng, 150, height, width)
    scores, classes = rng.random(150), rng.integers(0, 2, 150)
    runs = encoded(masks)
    ious, covered = coco_mask.iou(runs, runs, [0] * 150), coco_mask.iou(runs, runs, [1] * 150)
    for metric, matrix in (("iou", ious), ("ios", np.maximum(covered, covered.T))):
        wanted = oracle.greedy(matrix.__getitem__, scores, 0.25, classes)
        for given in (
            masks,
            masks * np.uint8(255),
            masks * 256,
            masks.astype("f2"),
            np.asfortranarray(masks),
            torch.tensor(masks),
        ):
            same(nonmax.mask_nms(given, scores, 0.25, classes=classes, metric=metric), wanted)
    assert masks.flags.writeable


def test_masks_of_255_meet_masks_of_floats():
    masks = np.array([[[1, 1, 0]], [[0, 1, 1]]])
    same(nonmax.iou(np.uint8(255 * masks), np.float32(masks), box_format="mask"), [[1, 1 / 3], [1 / 3, 1]])


def test_cocos_polygons_are_not_taken_for_a_line_of_pixels():
    with pytest.raises(nonmax.InputError, match="row 0: encode COCO's polygons"):
        nonmax.mask_nms([[[1, 1, 4, 1, 4, 4]], [[11, 11, 14, 11, 14, 14]]], [2, 1])


def test_mask_errors_and_empties():
    assert nonmax.mask_nms([], []).shape == nonmax.mask_nms(np.zeros((0, 4, 4)), []).shape == (0,)
    assert nonmax.mask_nms(np.zeros((2, 0, 4)), [1, 2]).tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"row 1: for probabilities"):
        nonmax.mask_nms([[[1.0]], [[0.7]]], [1, 2])
    with pytest.raises(ValueError, match=r"\(N, H, W\)"):
        nonmax.mask_nms(np.ones((2, 2)), [1, 2])


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.9, 1])
@pytest.mark.parametrize("count", [0, 300, TREE_FROM + 1])
def test_poses(count, threshold):
    rng = np.random.default_rng(count)
    people = rng.uniform(0, 2000, (40, 1, 2)) + rng.normal(0, 20, (40, 17, 2))
    points = people[rng.integers(0, 40, count)] + rng.normal(0, 1, (count, 17, 2)) * rng.uniform(
        0, 4, (count, 1, 1)
    )
    visible, scores = rng.random((count, 17)) < 0.8, rng.random(count)
    points[~visible] = np.nan
    areas = (np.nanmax(points, 1) - np.nanmin(points, 1)).prod(1)

    def similarity(row):
        spread = (2 * COCO_SIGMAS) ** 2 * (areas + areas[row])[:, None]
        return np.nanmean(np.exp(-((points - points[row]) ** 2).sum(-1) / spread), 1)

    wanted = oracle.greedy(similarity, scores, threshold, max_detections=300)
    same(nonmax.keypoint_nms(np.dstack([points, visible]), scores, threshold, max_detections=300), wanted)


def test_pose_similarity_is_cocos():
    close(COCO_SIGMAS, Params("keypoints").kpt_oks_sigmas)
    poses, oks = [[[0, 0]], [[3, 4]]], np.exp(-25 / (2 * 400 * 0.2**2))
    for threshold, kept in ((oks - 1e-9, [0]), (oks + 1e-9, [0, 1])):
        assert nonmax.keypoint_nms(poses, [2, 1], threshold, areas=[400, 400], sigmas=0.1).tolist() == kept


@pytest.mark.parametrize(
    ("poses", "options", "message"),
    [
        (np.ones((2, 5, 2)), {}, "sigmas is needed"),
        (np.ones((2, 51)), {}, r"\(N, K, 2\)"),
        (np.ones((2, 17, 2)), {"areas": [1, -1]}, "areas must be .* row 1"),
        (np.full((2, 17, 2), np.nan), {}, "NaN or infinite point in row 0"),
    ],
)
def test_pose_errors(poses, options, message):
    with pytest.raises(ValueError, match=message):
        nonmax.keypoint_nms(poses, [1, 2], **options)


@pytest.mark.parametrize("columns", [2, 3])
def test_unseen_keypoints_written_as_zeros_do_not_count(columns):
    person = np.c_[np.random.default_rng(0).uniform((900, 500), (960, 660), (17, 2)), np.full(17, 0.9)]
    poses = np.stack([person, person + np.array([70, 0, 0]), person + np.array([1, 0, 0])])
    poses[:, 5:] = 0, 0, 0.2
    assert nonmax.keypoint_nms(poses[..., :columns], [0.9, 0.8, 0.7], 0.5).tolist() == [0, 1]


@pytest.mark.parametrize("x", [0.0, 30.0, 5e6])
def test_a_pose_with_one_visible_point_can_be_removed(x):
    whole, nose, other = [[x, 9, 1], [x + 50, 90, 1]], [[x, 9, 1], [7, 7, 0]], [[x + 40, 9, 1], [7, 7, 0]]
    assert nonmax.keypoint_nms([nose, nose, other], [3, 2, 1], sigmas=0.1).tolist() == [0, 2]
    assert nonmax.keypoint_nms([whole, nose, other], [3, 2, 1], sigmas=0.1).tolist() == [0, 2]


def test_the_first_soft_mask_is_the_one_named(monkeypatch):
    monkeypatch.setattr("nonmax._core.kinds.masks.PIXELS_A_TASK", 1)
    monkeypatch.setenv("NONMAX_THREADS", "4")
    masks = np.zeros((40, 200, 200), np.float32)
    masks[20:, 0, 0] = 0.5
    for _ in range(30):
        with pytest.raises(ValueError, match="in row 20:"):
            nonmax.mask_nms(masks, np.ones(40))


def test_corners_are_as_precise_as_numpys_sine():
    angles = np.linspace(-7, 7, 10_001)
    boxes = np.column_stack([np.tile([0, 0, 2, 0], (len(angles), 1)), angles])
    ends = nonmax.convert(boxes, "cxcywh_rad", "xyxyxyxy")[:, 2:4]
    np.testing.assert_allclose(ends, np.column_stack([np.cos(angles), np.sin(angles)]), rtol=0, atol=1e-15)


@pytest.mark.parametrize("box_format", sorted(SHORT_PATH))
def test_the_short_path_agrees_with_the_full_route(box_format, monkeypatch):
    rng, columns = np.random.default_rng(0), BOX_FORMATS[box_format].columns
    boxes, scores = rng.uniform(0, 30, (300, columns)), rng.random(300)
    if not BOX_FORMATS[box_format].quarter_turn:
        boxes[:, columns // 2 :] += boxes[:, : columns // 2]
    calls = [
        partial(nonmax.nms, boxes.astype(dtype), scores.astype(dtype), 0.2, box_format=box_format, **options)
        for dtype in (np.float32, np.float64)
        for options in ({}, {"classes": np.arange(300) % 3, "score_threshold": 0.3, "max_detections": 9})
    ]
    with pytest.raises(nonmax.InputError, match="must have shape"):
        nonmax.nms(np.hstack([boxes, boxes[:, :2]]), scores, box_format=box_format)
    with pytest.raises(nonmax.InputError, match="row 7"):
        nonmax.nms(np.where(np.arange(300)[:, None] == 7, np.nan, boxes), scores, box_format=box_format)
    wanted = [call(groups=np.zeros(300, int)).tolist() for call in calls]
    monkeypatch.delattr("nonmax._api.nms.box_candidates")
    assert [call().tolist() for call in calls] == wanted
    assert 1 < len(wanted[0]) < 300


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "interval", "cxcywh_deg"])
def test_the_short_path_reads_the_columns_of_one_array(box_format, monkeypatch):
    rng, columns = np.random.default_rng(1), BOX_FORMATS[box_format].columns
    table = np.column_stack([rng.uniform(0, 30, (600, columns + 1)), rng.integers(-1, 3, 600)])
    table[:, columns // 2 : columns // 2 * 2] += table[:, : columns // 2]

    def suppress(rows, **options):
        return nonmax.nms(
            rows[:, :-2], rows[:, -2], 0.2, classes=rows[:, -1], box_format=box_format, **options
        )

    views = (
        table[:300],
        table[::-2],
        np.asfortranarray(table[:300]),
        np.broadcast_to(table[0], (300, columns + 2)),
    )
    wanted = [suppress(view, groups=np.zeros(300, int)).tolist() for view in views]
    for label in 0.5, np.nan, np.inf:
        with pytest.raises(nonmax.InputError, match=r"whole floats or strings, but has .* in row 2"):
            suppress(np.vstack([table[:2], [*table[2, :-1], label]]))
    assert len(suppress(np.array([[*table[0, :-1], label] for label in (1e19, 2e19, 1e19)]))) == 2
    monkeypatch.delattr("nonmax._api.nms.box_candidates")
    assert [suppress(view).tolist() for view in views] == wanted
