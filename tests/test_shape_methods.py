"""Every cell of the table of shapes against methods in docs/shapes.md."""

from functools import cache
from pathlib import Path

import numpy as np
import oracle
import pytest
import scenes
import shapely
import torch
import true_shapes

import nonmax
from nonmax._core.box_formats import BOX_FORMATS

same, close = np.testing.assert_array_equal, np.testing.assert_allclose
COUNT, THRESHOLD = 120, 0.3
SCORES, CLASSES, GROUPS = np.random.default_rng(0).random(COUNT), np.arange(COUNT) % 2, np.arange(COUNT) // 80
LABELS = {"classes": CLASSES, "groups": GROUPS}
SHAPES = {name: kind.shape for name, kind in BOX_FORMATS.items()} | {"point": "point"}


def table():
    section = (Path(__file__).parents[1] / "docs/shapes.md").read_text().split("\n## ")[1]
    head, _, *rows = (
        line.replace("`", "").strip("| ").split(" | ") for line in section.splitlines() if line[:1] == "|"
    )
    return {
        (row[0].strip('"'), method): cell
        for row in rows
        for method, cell in zip(head[1:], row[1:], strict=True)
    }


@cache
def scene(box_format):
    """The ways to pass the shapes, the first of them an array, and their overlaps."""
    rng, shape = np.random.default_rng(1), SHAPES[box_format]
    if shape == "point":
        points = rng.uniform(0, 30, (COUNT, 2))
        return [points], np.linalg.norm(points[:, None] - points, axis=2)
    if shape == "mask":
        masks = true_shapes.blobs(rng, COUNT, 30, 40)
        return [masks, true_shapes.encoded(masks)], true_shapes.of_pixels(masks)
    if shape == "lidar":
        boxes, _ = scenes.lidar(rng, COUNT, 15)
        return [boxes], true_shapes.of_lidar(boxes)
    if shape == "rotated":
        boxes, _ = scenes.rotated(rng, COUNT)
        return [boxes], true_shapes.of_geometries(shapely.polygons(true_shapes.corners(boxes)))
    if shape in ("quad", "polygon"):
        outlines, _ = scenes.outlines(rng, COUNT, 4 if shape == "quad" else 14)
        geometries = shapely.polygons(outlines)
        ways = [outlines.reshape(COUNT, 8)] if shape == "quad" else [outlines, geometries]
        return ways, true_shapes.of_geometries(geometries)
    low = rng.uniform(0, 10, (COUNT, BOX_FORMATS[box_format].columns // 2))
    boxes = np.hstack([low, low + rng.uniform(3, 8, low.shape)])
    return [boxes], oracle.overlaps(boxes, boxes)


def kept(matrix, **labels):
    wanted = oracle.greedy(matrix.__getitem__, SCORES, THRESHOLD, **(labels or LABELS))
    assert 1 < len(wanted) < COUNT
    return wanted


def nms(given, matrix, **options):
    same(result := nonmax.nms(given, SCORES, THRESHOLD, **LABELS, **options), kept(matrix))
    return result


def iou(given, matrix, **options):
    close(result := nonmax.iou(given, given, **options), matrix, atol=1e-9)
    return result


def soft_nms(given, matrix, **options):
    for method in "gaussian", "linear", "matrix":
        indices, scores = nonmax.soft_nms(given, SCORES, method=method, **LABELS, **options)
        wanted = oracle.soft(matrix, SCORES, method, **LABELS)
        same(indices, wanted[0])
        close(scores, wanted[1])
    return indices


def explain(given, matrix, **options):
    result = nonmax.explain(given, SCORES, THRESHOLD, **LABELS, **options)
    same(result.indices, kept(matrix))
    other = np.asarray(result.other)
    close(result.overlap, np.where(other >= 0, matrix[other, np.arange(COUNT)], 0), atol=1e-9)
    return result.indices


def plot(given, matrix, **options):
    pictures = [
        nonmax.plot.before_after(given, SCORES, each, classes=CLASSES, size=240, **options)
        for each in (0.1, 0.9)
    ]
    assert pictures[0].tobytes() != pictures[1].tobytes()


def union(given, matrix, **options):
    merged = nonmax.merge(given, SCORES, THRESHOLD, **LABELS, **options)
    same(merged.indices, kept(matrix))
    covered = nonmax.iou(
        merged.boxes[np.asarray(merged.assignment)], given, paired=True, metric="ios", **options
    )
    close(covered, matrix.diagonal(), atol=1e-9)
    return merged.indices


def check_means(merged, given, options):
    """Each lies on its best member, and is that member only if it is alone."""
    overlaps = np.asarray(nonmax.iou(merged.boxes, given[merged.indices], paired=True, **options))
    same(overlaps == 1, [len(rows) == 1 for rows in merged.members])
    assert overlaps.min() > THRESHOLD and len(merged) < COUNT
    return merged.boxes


def weighted(given, matrix, **options):
    merged = nonmax.merge(given, SCORES, THRESHOLD, method="weighted", **LABELS, **options)
    same(merged.indices, kept(matrix))
    return check_means(merged, given, options)


def fuse(given, matrix, **options):
    return check_means(
        nonmax.fuse(given, SCORES, models=np.arange(COUNT) % 3, **LABELS, **options), given, options
    )


def padded_nms(given, matrix, **options):
    batch = given if isinstance(given, list) else given[None]
    indices, counts = nonmax.padded_nms(
        batch, SCORES[None], THRESHOLD, max_detections=COUNT, classes=CLASSES[None], **options
    )
    same(indices[0, : counts[0]], kept(matrix, classes=CLASSES))
    return indices


def explain_points(given, distances, **options):
    result = nonmax.explain(given, SCORES, radius=3, **LABELS, **options)
    same(result.indices, kept(distances <= 3))
    other = np.asarray(result.other)
    close(result.overlap, np.where(other >= 0, distances[other, np.arange(COUNT)], 0))
    return result.indices


def plot_points(given, distances, **options):
    pictures = [
        nonmax.plot.before_after(given, SCORES, radius=each, classes=CLASSES, size=240, **options)
        for each in (1, 5)
    ]
    assert pictures[0].tobytes() != pictures[1].tobytes()


WITH_RADIUS = {"explain": explain_points, "plot": plot_points}
CHECKS = {"merge, union": union, "merge, weighted": weighted} | {
    check.__name__: check for check in (nms, iou, soft_nms, explain, plot, fuse, padded_nms)
}


def test_the_table_has_every_kind_of_shape():
    assert {SHAPES[name] for name, _ in table()} == {*SHAPES.values()}


@pytest.mark.parametrize(("box_format", "method"), table())
def test_cell(box_format, method):
    (ways, matrix), cell = scene(box_format), table()[box_format, method]
    check = (WITH_RADIUS if cell == "with radius" else CHECKS)[method]
    for given in [*ways, torch.tensor(ways[0])]:
        if cell not in ("yes", "with radius"):
            with pytest.raises(nonmax.InputError, match=cell.removeprefix("use ").removesuffix(" first")):
                check(given, matrix, box_format=box_format)
        elif (result := check(given, matrix, box_format=box_format)) is not None:
            assert torch.is_tensor(result) == torch.is_tensor(given)
