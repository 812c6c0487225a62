from contextlib import nullcontext

import naive_tiles
import numpy as np
import oracle
import pytest
import scenes
import tiled
import torch

import nonmax
from nonmax._api.methods import METHODS
from nonmax._core.box_formats import BOX_FORMATS


@pytest.mark.parametrize("seed", range(12))
def test_every_reason_is_true(seed):
    rng, count = np.random.default_rng(seed), [30, 300, 900][seed % 3]
    boxes, scores = (scenes.clusters, scenes.grid)[seed % 2](rng, count)
    classes, groups = rng.integers(0, 2, (2, count))
    options = {"classes": classes, "groups": groups, "score_threshold": 0.1, "max_detections": count // 8}
    why, matrix = nonmax.explain(boxes, scores, 0.3, **options), oracle.overlaps(boxes, boxes)
    assert why.indices.tolist() == nonmax.nms(boxes, scores, 0.3, **options).tolist()
    assert np.flatnonzero(why.kept).tolist() == sorted(why.indices)
    survives = np.isin(
        np.arange(count), oracle.nms(boxes, scores, 0.3, **{**options, "max_detections": None})
    )
    rank = oracle.ranking(scores).argsort()
    for row, (reason, other) in enumerate(zip(why.reason, why.other, strict=True)):
        above = (rank < rank[row]) & (groups == groups[row])
        close_rivals = above & (classes == classes[row]) & (matrix[row] > 0.3)
        assert why.overlap[row] == (matrix[row, other] if other >= 0 else 0)
        assert why.kept[row] == (reason in ("alone", "low_overlap", "other_class", "rival_removed"))
        assert {
            "low_score": scores[row] < 0.1,
            "overlapped": close_rivals[other]
            and rank[other] == rank[close_rivals & survives].min(initial=count),
            "over_limit": survives[row],
            "alone": not close_rivals.any() and not matrix[row, above & why.kept].any(),
            "low_overlap": classes[other] == classes[row]
            and matrix[row, other] == matrix[row, above & why.kept].max(initial=-1),
            "other_class": classes[other] != classes[row] and above[other] and why.kept[other],
            "rival_removed": close_rivals[other] and not survives[other],
        }[reason]


def test_sentences_show_enough_digits_and_the_names_given():
    why = nonmax.explain([[0, 0, 1, 1], [0, 0, 1, 0.50004], [0, 0, 0.43, 1]], [3, 2, 1])
    assert why.sentences(["A", "B", "C"])[1:] == [
        "removed by A: their overlap, 0.50004, is over 0.5",
        "kept: its overlap with A is only 0.43, not over 0.5",
    ]


def test_printing_nothing_and_much():
    assert str(nonmax.explain([], [])).endswith("0 of 0 kept")
    assert "and 800 more" in str(nonmax.explain(*scenes.clusters(np.random.default_rng(0), 1000)))


def needed(method, boxes):
    tiles = np.array([[-99, -99, 999, 999], [-99, -99, 990, 999], [-99, -99, 999, 990]])
    which = np.arange(len(boxes)) % 3
    return {None: {}, "tiles": {"tiles": tiles[which]}, "models": {"models": which}}[METHODS[method].needs]


@pytest.mark.parametrize("count", [0, 200])
@pytest.mark.parametrize("method", METHODS)
def test_the_results_are_the_methods_own(method, count):
    rng = np.random.default_rng(0)
    (boxes, scores), (classes, groups) = scenes.clusters(rng, count), rng.integers(0, 2, (2, count))
    options = {"classes": classes, "groups": groups, "max_detections": 30, **needed(method, boxes)}
    why = nonmax.explain(boxes, scores, method=method, **options)
    rows, shapes, final = METHODS[method].run(boxes, scores, **options)
    assert why.indices.tolist() == rows.tolist()
    np.testing.assert_array_equal(why.boxes, shapes)
    np.testing.assert_array_equal(why.new_scores[rows], scores[rows] if final is None else final)
    assert why.assignment[rows].tolist() == list(range(len(rows)))
    assert [text.startswith("kept") for text in why.sentences()] == why.kept.tolist()
    assert "low_score" not in why.reason
    on_tensors = nonmax.explain(torch.tensor(boxes), torch.tensor(scores), method=method, **options)
    assert isinstance(on_tensors.assignment, torch.Tensor)
    assert on_tensors.sentences() == why.sentences()


@pytest.mark.parametrize("kind", ["gaussian", "linear", "matrix"])
def test_the_row_that_cost_most_is_named(kind):
    boxes, scores = scenes.clusters(np.random.default_rng(1), 300, float)
    method, matrix = f"soft-{kind}".removesuffix("-gaussian"), oracle.overlaps(boxes, boxes)
    why = nonmax.explain(boxes, scores, method=method, score_threshold=0.2)
    ranks = oracle.ranking(scores).argsort()
    above = matrix * (ranks[:, None] < ranks) * (scores >= 0.2)
    for row in np.flatnonzero(scores >= 0.2):
        costs, now = np.zeros(len(scores)), scores[row]
        if kind == "matrix":
            costs = above[:, row] ** 2 - above.max(0) ** 2
        for pick in [] if kind == "matrix" else why.indices:
            if pick == row or now < 0.2:
                break
            costs[pick] = cost = matrix[pick, row] * (kind == "gaussian" or matrix[pick, row] > 0.3)
            now *= np.exp(-(cost**2) / 0.5) if kind == "gaussian" else 1 - cost
        if costs.max() > 0:
            assert (why.reason[row], why.other[row]) == (
                "decayed" if why.kept[row] else "decayed_out",
                costs.argmax(),
            )
        else:
            assert why.reason[row] in ("alone", {"linear": "low_overlap", "matrix": "undecayed"}.get(kind))
            assert why.new_scores[row] == scores[row]


@pytest.mark.parametrize("method", ["stitch", "join"])
def test_the_rows_of_an_object_name_the_one_that_stands_for_it(method):
    boxes, scores, tiles, classes, _ = tiled.real(192, True, step=100)
    why = nonmax.explain(boxes, scores, 0.4, method=method, tiles=tiles, classes=classes)
    assert {"joined", "overlapped", "leads", "cut"} <= set(why.reason)
    for one in naive_tiles.objects(boxes, scores, tiles, 0.4, classes):
        leader = one.pick if method == "stitch" else one.best
        assert np.flatnonzero(why.assignment == why.assignment[leader]).tolist() == one.members
        assert (why.reason[leader] == "cut") == (one.score < 0.6 * scores[one.best])
        for row in set(one.members) - {leader}:
            same_tile = (tiles[why.other[row]] == tiles[row]).all()
            assert why.reason[row] == ("overlapped" if same_tile else "joined")
            assert same_tile or why.other[row] == leader
            assert why.overlap[row] > 0.4


def test_merging_and_fusing_in_words():
    boxes, scores = [[0, 0, 10, 10], [2, 0, 12, 10], [1, 0, 11, 10], [9, 0, 19, 10]], [0.9, 0.6, 0.3, 0.2]
    assert nonmax.explain(boxes, scores, method="merge").sentences("ABCD") == [
        "kept: it stands for B and 1 more",
        "merged into A: their overlap, 0.67, is over 0.5",
        "merged into A: their overlap, 0.82, is over 0.5",
        "kept: its overlap with A is only 0.053, not over 0.5",
    ]
    why = nonmax.explain(boxes, scores, method="fuse", models=[0, 1, 2, 1], weights=[1, 1, 0])
    assert why.sentences("ABCD") == [
        "kept: it stands for B; it now scores 0.75",
        "fused with A, which it overlaps by 0.67",
        "dropped: its model weighs 0",
        "kept: it overlaps A by 0.053, but they were taken for different objects; it now scores 0.1",
    ]


def test_a_pile_with_a_class_each():
    count = 200_000  # every pair would take minutes
    why = nonmax.explain(np.tile([0, 0, 9, 9], (count, 1)), np.ones(count), classes=np.arange(count))
    assert set(why.reason[1:]) == {"other_class"}
    assert not why.other[1:].any()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "wbf"}, nonmax.InputError, "method must be one of 'nms'"),
        ({"method": "join"}, nonmax.InputError, "tiles is needed by method='join'"),
        ({"sigma": 1}, nonmax.InputError, "sigma goes with method='soft', not 'nms'"),
        ({"method": "join", "tiles": [], "threshold": 1, "iou_threshold": 0}, nonmax.InputError, "pass one"),
        ({"sigm": 1}, TypeError, "unexpected keyword argument 'sigm'"),
        ({"box_format": "point"}, nonmax.InputError, "radius is needed by box_format=.point."),
        ({"box_format": "point", "radius": 1, "method": "soft"}, nonmax.InputError, "no method"),
        ({"radius": 1}, nonmax.InputError, "radius goes with box_format=.point."),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        nonmax.explain([], [], **options)


def test_points_are_explained_by_distance():
    points, classes = [[0, 0], [30, 40], [60, 80], [900, 0], [900, 120]], [0, 0, 0, 0, 1]
    why = nonmax.explain(points, [5, 4, 3, 2, 1], box_format="point", radius=50.0, classes=classes)
    assert why.sentences()[:3] == [
        "kept: no better point that was kept is within 50 of it",
        "removed by point 0: their distance, 50, is within 50",
        "kept: it is only 50 from point 1, but that point was itself removed",
    ]
    why = nonmax.explain(
        points, [5, 4, 3, 2, 1], box_format="point", radius=200, distance="chebyshev", classes=classes
    )
    assert why.overlap.tolist() == [0, 40, 80, 0, 120]
    assert why.sentences()[4] == "kept: it is only 120 from point 3, but their classes differ"
    assert len(nonmax.explain([], [], box_format="point", radius=1)) == 0


@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_the_registry_knows_which_formats_each_method_takes(box_format):
    shapes = {
        "polygon": [[[0, 0], [2, 0], [0, 2]]],
        "mask": np.ones((1, 2, 2)),
        "xyxyxyxy": [[0, 0, 2, 0, 2, 2, 0, 2]],
    }
    boxes = shapes.get(box_format, [np.arange(BOX_FORMATS[box_format].columns)])
    needs = {None: {}, "tiles": {"tiles": [[0, 0, 9, 9]]}, "models": {"models": [0]}}
    for name in ("merge", "merge-weighted", "stitch", "join", "fuse"):
        method = METHODS[name]
        with nullcontext() if method.accepts(box_format) else pytest.raises(nonmax.InputError):
            assert method.run(boxes, [1.0], box_format=box_format, **needs[method.needs]).rows.tolist() == [0]


def test_joined_polygons_in_words():
    pieces = [
        [[60, 50], [100, 20], [100, 80]],
        [[100, 20], [130, 50], [100, 80]],
        [[80, 0], [100, 0], [100, 9]],
    ]
    left, right = [0, 0, 100, 100], [100, 0, 200, 100]
    why = nonmax.explain(
        pieces, [0.9, 0.8, 0.6], method="join", tiles=[left, right, left], box_format="polygon"
    )
    assert why.sentences("ABC") == [
        "kept: it stands for B",
        "joined with A: it matches another tile's view of that object by 1",
        "kept: its object ends at a tile's border, and no tile saw the rest; it now scores 0.24",
    ]
    assert [shape.area for shape in why.boxes] == [2100, 90]
