import json

import numpy as np
import oracle
import pytest
import scenes
import torch
import torchvision

import nonmax
from nonmax._core.batches import BATCH
from nonmax._core.candidates import box_candidates
from nonmax._cpu.engine.greedy import TREE_FROM, TREE_FROM_UNDECIDED
from nonmax._cpu.engine.rank import group_by_label
from nonmax._cpu.engine.sort import FEW, MANY

same = np.testing.assert_array_equal
CASES = json.loads((scenes.DATA / "cases.json").read_text())
DTYPES = [np.float32, np.float64]
# Each size at which the engine changes strategy, and its neighbours.
SIZES = [
    1,
    2,
    *(edge + step for edge in (16, 64, 256, FEW, TREE_FROM) for step in (-1, 0, 1)),
]


def by_torchvision(boxes, scores, threshold, labels=None):
    """On float64, a label at a time, as its own class handling shifts coordinates."""
    boxes, kept = torch.tensor(boxes, dtype=torch.float64), np.zeros(len(scores), bool)
    labels = np.zeros(len(scores)) if labels is None else labels
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        kept[
            rows[torchvision.ops.nms(boxes[rows], torch.tensor(scores[rows]).double(), threshold).numpy()]
        ] = True
    ranking = oracle.ranking(scores)
    return ranking[kept[ranking]]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_reported_cases(case):
    boxes, scores = np.array(case["boxes"], float).astype(case["dtype"]), np.array(case["scores"], np.float32)
    options = {name: case[name] for name in ("iou_threshold", "classes", "score_threshold") if name in case}
    if case["expect"] == "error":
        with pytest.raises(ValueError):
            nonmax.nms(boxes, scores, **options)
    else:
        kept = nonmax.nms(boxes, scores, **options)
        assert (kept.dtype, kept.tolist()) == (np.int64, case["expect"])


@pytest.mark.parametrize("name", [*scenes.HARD, "grid", "rotated"])
def test_cells_give_the_answer_of_one_plain_sweep(name, monkeypatch):
    rng, count = np.random.default_rng(7), 4 * BATCH
    made = getattr(scenes, name)(rng, count) if name not in scenes.HARD else scenes.hard(name, count)
    options = (
        [{"box_format": "cxcywh_deg"}]
        if name == "rotated"
        else [{}, {"iou_threshold": 0.0}, {"metric": "ios"}]
    )
    for option in options:
        with monkeypatch.context() as patch:
            patch.setattr("nonmax._core.hard_nms.THREADED", count + 1)  # so that one sweep does it all
            wanted = nonmax.nms(*made[:2], **option)
        for threads in ("1", "2", "7"):
            monkeypatch.setenv("NONMAX_THREADS", threads)
            same(nonmax.nms(*made[:2], **option), wanted)


def test_a_pile_that_falls_unresolved_is_left_to_the_last_sweep(monkeypatch):
    boxes, scores = scenes.clusters(np.random.default_rng(8), 8 * BATCH)
    right = boxes.max() * 0.9
    boxes[::3], boxes[1], scores[1] = [right, 0, right + 99, 99], [0, 0, right + 1, 1], 2  # a bridge to it
    got = nonmax.nms(boxes, scores, 0.0)
    monkeypatch.setattr("nonmax._core.hard_nms.THREADED", len(boxes) + 1)
    same(got, nonmax.nms(boxes, scores, 0.0))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_vast_segment_is_the_sum_of_its_separate_scenes(dtype):
    rng = np.random.default_rng(6)
    boxes, scores = scenes.grid(rng, 4 * BATCH, dtype)
    scene = rng.integers(0, 200, len(boxes))
    boxes[:, :2] %= 20
    boxes[:, 2:] = boxes[:, :2] + rng.integers(0, 6, (len(boxes), 2))
    boxes += 30 * scene[:, None]
    wanted = by_torchvision(boxes, scores, 0.25, scene)
    same(nonmax.nms(boxes, scores, 0.25), wanted)
    same(nonmax.nms(boxes, scores, 0.25, score_threshold=-0.5), wanted[scores[wanted] >= -0.5])
    same(nonmax.nms(boxes, scores, 0.25, classes=np.where(abs(scene - 100) < 70, 100, scene)), wanted)
    same(nonmax.merge(boxes, scores, 0.25).indices, wanted)


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_real_candidates(threshold):
    for boxes, scores, classes in scenes.real_images(step=8):
        kept = nonmax.nms(boxes, scores, threshold, classes=classes.astype(np.int64))
        same(kept, by_torchvision(boxes, scores, threshold, classes))
        same(kept, oracle.nms(boxes, scores, threshold, classes=classes))


def test_all_real_images_in_one_call():
    data = scenes.real_candidates()
    boxes, scores, classes, groups = (data[name] for name in ("boxes", "scores", "classes", "image_ids"))
    assert len(boxes) > 2 * BATCH
    wanted = by_torchvision(boxes, scores, 0.6, groups.astype(np.int64) * 100 + classes)
    same(nonmax.nms(boxes, scores, 0.6, classes=classes, groups=groups), wanted)
    first_five = np.concatenate([wanted[groups[wanted] == group][:5] for group in np.unique(groups)])
    limited = nonmax.nms(boxes, scores, 0.6, classes=classes, groups=groups, max_detections=5)
    same(limited, wanted[np.isin(wanted, first_five)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", SIZES)
def test_every_strategy(count, dtype):
    rng = np.random.default_rng(count)
    for threshold in (0.0, 0.25, 1 / 3, 0.6, 1.0):
        made = scenes.clusters(rng, count, dtype), scenes.grid(rng, count, dtype)
        for boxes, scores in (*made, scenes.borderline(rng, count, threshold, dtype)):
            classes = rng.integers(-2, 3, count) if rng.random() < 0.3 else None
            kept = nonmax.nms(boxes, scores, threshold, classes=classes)
            same(kept, by_torchvision(boxes, scores, threshold, classes))


@pytest.mark.parametrize("seed", range(60))
def test_options_together(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([5, 40, 300, 700]))
    boxes, scores = (scenes.clusters, scenes.grid)[seed % 2](rng, count, DTYPES[seed // 2 % 2])
    options = {
        "classes": rng.integers(0, 4, count) * 10**15,
        "groups": rng.choice(["a", "b", "é"], count),
        "score_threshold": 0.25,
        "max_detections": int(rng.integers(0, 30)),
        "metric": str(rng.choice(["ios", "giou", "diou", "ciou"])),
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.5}
    threshold = float(rng.choice([0, 0.2, 0.5, 0.8]))
    same(nonmax.nms(boxes, scores, threshold, **options), oracle.nms(boxes, scores, threshold, **options))


@pytest.mark.parametrize("metric", ["iou", "ios", "giou", "diou", "ciou"])
def test_metrics_in_the_tree(metric):
    boxes, scores = scenes.clusters(np.random.default_rng(1), TREE_FROM_UNDECIDED)
    same(nonmax.nms(boxes, scores, 0.3, metric=metric), oracle.nms(boxes, scores, 0.3, metric))


@pytest.mark.parametrize("limit", [0, 1, 17, 300, 10**6, 10**30])
def test_a_limit_gives_the_start_of_the_full_answer(limit):
    rng = np.random.default_rng(2)
    boxes, scores = scenes.grid(rng, 3 * BATCH)
    for classes in (None, rng.integers(0, 3, len(boxes))):
        full = nonmax.nms(boxes, scores, 0.1, classes=classes)
        same(nonmax.nms(boxes, scores, 0.1, classes=classes, max_detections=limit), full[:limit])


@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [(np.float32, scale, 0) for scale in (1e-42, 1e-24, 1e-19, 1e-9, 1e16, 1e18, 3e35)]
    + [(np.float64, scale, 0) for scale in (1e-300, 1e-160, 1e-40, 1e19, 1e38, 1e100, 1e152, 1e300)]
    + [(np.float64, 0.01, 9e6), (np.float64, 1e-7, -122.4), (np.float64, 1, 1e15), (np.float32, 1, 1e7)],
)
def test_any_scale_and_place(dtype, scale, shift):
    for count in (300, TREE_FROM + 1) if 1e-30 < scale < 1e30 else (300,):
        boxes, scores = scenes.clusters(np.random.default_rng(3), count, np.float64)
        boxes, scores = ((boxes - 100) * scale + shift).astype(dtype), scores.astype(dtype)
        for threshold in (0.0, 0.5):
            same(nonmax.nms(boxes, scores, threshold), oracle.nms(boxes, scores, threshold))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [400, TREE_FROM + 1])
def test_every_magnitude_in_one_scene(count, dtype):
    rng, reach = np.random.default_rng(4), 38 if dtype is np.float32 else 200
    ends = rng.choice([-1, 1], (count, 2, 2)) * 10.0 ** rng.integers(-reach, reach + 1, (count, 2, 2))
    boxes, scores = np.sort(ends, axis=1).reshape(-1, 4).astype(dtype), rng.random(count).astype(dtype)
    for threshold, metric in ((0.0, "iou"), (1e-30, "iou"), (0.5, "iou"), (0.5, "ios")):
        same(
            nonmax.nms(boxes, scores, threshold, metric=metric), oracle.nms(boxes, scores, threshold, metric)
        )


@pytest.mark.parametrize("axes", [[0, 2], [1, 3], [0, 1, 2, 3]])
def test_scenes_that_lie_worlds_apart(axes):
    rng = np.random.default_rng(5)
    (boxes, scores), classes = scenes.clusters(rng, 2000, np.float64), rng.integers(0, 2, 2000)
    boxes[:, axes] += rng.choice([-1e12, 0, 1e12], (2000, 1))
    assert len(set(box_candidates(boxes, scores).labels)) == 3
    same(nonmax.nms(boxes, scores), oracle.nms(boxes, scores))
    same(
        nonmax.nms(boxes, scores, classes=classes, max_detections=50),
        oracle.nms(boxes, scores, classes=classes)[:50],
    )
    bridges = np.array([[-2e12, -2e12, 2e12, 2e12], [0, 0, 2e12, 2e12]])  # they overlap across the gaps
    boxes, scores = np.vstack([boxes, bridges]), np.append(scores, [2, 3])
    same(nonmax.nms(boxes, scores, 0.2), oracle.nms(boxes, scores, 0.2))


@pytest.mark.parametrize("seed", range(40))
def test_labels_of_any_width_are_grouped_stably(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([*SIZES, MANY + 1])
    labels = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64)
    labels = rng.choice(labels[: rng.integers(count) + 1], count) ^ rng.integers(
        0, 2 ** rng.integers(0, 30), count
    )
    same(group_by_label(labels, np.arange(count, dtype=np.uint32))[0], labels.argsort(kind="stable"))


@pytest.mark.parametrize("name", scenes.HARD)
def test_hard_scenes(name):
    boxes, scores, classes = scenes.hard(name, 2 * TREE_FROM)
    same(nonmax.nms(boxes, scores, 0.5, classes=classes), by_torchvision(boxes, scores, 0.5, classes))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [*SIZES, MANY + 1])
def test_ranking_of_awkward_scores(count, dtype):
    rng, points = np.random.default_rng(count), np.zeros((count, 4), dtype)
    crowded = 1 + np.finfo(dtype).eps * rng.integers(0, 50, count) * 30 ** rng.integers(0, 4, count)
    special = rng.choice([0.0, -0.0, np.inf, -np.inf, 1e-40, -1e-40, 3e38], count)
    for scores in (rng.normal(size=count), special, np.where(rng.random(count) < 0.9, crowded, special)):
        same(nonmax.nms(points, scores.astype(dtype)), oracle.ranking(scores.astype(dtype)))


@pytest.mark.parametrize("box_format", ["yxyx", "xywh", "cxcywh"])
def test_upright_formats(box_format):
    boxes, scores = scenes.grid(np.random.default_rng(5), 200)
    low, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    given = {"yxyx": [boxes[:, [1, 0, 3, 2]]], "xywh": [low, size], "cxcywh": [low + size / 2, size]}[
        box_format
    ]
    same(nonmax.nms(np.hstack(given), scores, 0.25, box_format=box_format), oracle.nms(boxes, scores, 0.25))


def test_textbook_exercise():
    overlaps = [[1, 0.85, 0.10, 0.80], [0.85, 1, 0.05, 0.70], [0.10, 0.05, 1, 0.08], [0.80, 0.70, 0.08, 1]]
    assert nonmax.overlap_nms(overlaps, [0.95, 0.90, 0.75, 0.70], 0.5).tolist() == [0, 2]


@pytest.mark.parametrize("count", [0, 1, 90, TREE_FROM + 1])
def test_overlap_nms_reads_the_row_of_the_kept_item(count):
    rng = np.random.default_rng(count)
    overlaps, scores = rng.standard_normal((count, count), np.float32), rng.random(count)
    for threshold, options in (
        (2.5, {}),
        (-0.5, {"classes": rng.integers(0, 9, count), "max_detections": 7}),
    ):
        wanted = oracle.greedy(overlaps.__getitem__, scores, threshold, **options)
        same(nonmax.overlap_nms(overlaps, scores, threshold, **options), wanted)
