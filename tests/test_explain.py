import numpy as np
import oracle
import pytest
import scenes

import nonmax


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
