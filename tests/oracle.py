"""The rules in their most naive form: one float64 matrix and a loop."""

import numpy as np


def overlaps(a, b, metric="iou"):
    """(N, M) overlaps of upright boxes of any dimension, given as low corner then high corner."""
    a, b = np.asarray(a, np.float64)[:, None], np.asarray(b, np.float64)[None]
    (low_a, high_a), (low_b, high_b) = np.split(a, 2, -1), np.split(b, 2, -1)
    size_a, size_b = high_a - low_a, high_b - low_b
    with np.errstate(all="ignore"):
        shared = np.maximum(np.minimum(high_a, high_b) - np.maximum(low_a, low_b), 0).prod(-1)
        union = size_a.prod(-1) + size_b.prod(-1) - shared
        whole = np.minimum(size_a.prod(-1), size_b.prod(-1)) if metric == "ios" else union
        iou = np.where(shared > 0, shared / whole, 0)
        if metric in ("iou", "ios"):
            return iou
        hull = np.maximum(high_a, high_b) - np.minimum(low_a, low_b)
        if metric == "giou":
            return iou - np.nan_to_num(np.maximum(hull.prod(-1) - union, 0) / hull.prod(-1))
        apart = ((low_a + high_a) - (low_b + high_b)) / 2
        diou = iou - np.nan_to_num((apart**2).sum(-1) / (hull**2).sum(-1))
        if metric == "diou":
            return diou
        turn = np.arctan2(size_a[..., 0], size_a[..., 1]) - np.arctan2(size_b[..., 0], size_b[..., 1])
        aspect = 4 / np.pi**2 * turn**2
        return diou - np.nan_to_num(aspect**2 / (1 - iou + aspect))


def ranking(scores, score_threshold=None):
    order = np.argsort(-np.asarray(scores, np.float64), kind="stable")
    return order if score_threshold is None else order[np.asarray(scores)[order] >= score_threshold]


def rivals(count, classes=None, groups=None):
    """A function giving, for one row, which rows share its class and group."""
    labels = [np.asarray(column) for column in (np.zeros(count), classes, groups) if column is not None]
    return lambda row: np.all([column == column[row] for column in labels], axis=0)


def greedy(
    overlaps_of, scores, threshold, classes=None, groups=None, score_threshold=None, max_detections=None
):
    """Kept rows, best first. `overlaps_of(row)` gives one row's overlap with every row."""
    rivals_of = rivals(len(scores), classes, groups)
    groups = np.zeros(len(scores)) if groups is None else np.asarray(groups)
    removed, kept = np.zeros(len(scores), bool), []
    for row in ranking(scores, score_threshold):
        full = max_detections is not None and (groups[kept] == groups[row]).sum() >= max_detections
        if not removed[row] and not full:
            kept.append(row)
            removed |= (overlaps_of(row) > threshold) & rivals_of(row)
    return np.array(kept, np.int64)


def nms(boxes, scores, threshold=0.5, metric="iou", **options):
    boxes = np.asarray(boxes, np.float64)
    return greedy(lambda row: overlaps(boxes[row : row + 1], boxes, metric)[0], scores, threshold, **options)


def soft(matrix, scores, method, threshold=0.3, sigma=0.5, floor=0.001, classes=None, groups=None):
    """The rows that remain and their decayed scores, best first, from an (N, N) matrix of overlaps."""
    rivals_of, now = rivals(len(scores), classes, groups), np.array(scores, np.float64)
    order = ranking(scores, floor)
    matrix = np.maximum(matrix, 0) * np.array([rivals_of(row) for row in range(len(now))])
    if method == "matrix":
        above = np.triu(matrix[np.ix_(order, order)], 1)
        now[order] *= np.exp((above.max(0)[:, None] ** 2 - above**2) / sigma).min(0)
    else:
        left = np.sort(order)
        while len(left):
            best = left[now[left].argmax()]
            left = left[left != best]
            near = matrix[best, left]
            now[left] *= np.exp(-(near**2) / sigma) if method == "gaussian" else 1 - near * (near > threshold)
            left = left[now[left] >= floor]
    kept = ranking(now, floor)
    return kept, now[kept]
