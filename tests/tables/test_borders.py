"""Cells and their borders, without Dask: many small scenes, cut into many cells."""

import numpy as np
import oracle
import polars as pl
import pytest
from scenes import borderline, clusters, grid

import nonmax
from nonmax.tables._cluster import borders
from nonmax.tables._cluster.cells import IMAGE, X, Y, divide, extents_of
from nonmax.tables._methods import Settings
from nonmax.tables._predictions import Predictions


def in_cells(boxes, scores, leaves, settings):
    """The kept rows, and how many rows the outermost cell had to see."""
    scene = Predictions(pl.DataFrame(boxes), scores, "xyxy", None, [], None, None, str)
    extents = extents_of(np.zeros(len(boxes)), scene, slice(None))
    root = divide(extents, np.ones(len(boxes)), leaves, [IMAGE, X, Y])
    shares, kept, seen = root.share_out(extents, np.arange(len(boxes))), [], []

    def pending_from(cell):
        rows = np.unique(np.concatenate([pending_from(half) for half in cell.halves] or [next(shares)]))
        final, pending = borders.resolve(scene.take(rows), settings, cell.crossed_by(extents)[rows])
        kept.extend(rows[final])
        seen.append(len(rows))
        return rows[pending]

    assert len(pending_from(root)) == 0 and root.leaves() > 1
    return sorted(kept), seen[-1]


@pytest.mark.parametrize("seed", range(60))
def test_cells_give_the_oracles_rows(seed):
    rng = np.random.default_rng(seed)
    threshold, metric = float(rng.choice([0, 0.1, 0.25, 0.5])), str(rng.choice(["iou", "ios", "diou"]))
    scene = [clusters, grid, lambda rng, count, dtype: borderline(rng, count, threshold, dtype)][seed % 3]
    boxes, scores = scene(rng, 900, np.float64)
    kept, _ = in_cells(
        boxes, scores, int(rng.integers(2, 20)), Settings(iou_threshold=threshold, metric=metric)
    )
    assert kept == sorted(oracle.nms(boxes, scores, threshold, metric))


def test_cells_large_enough_for_the_tree_pass_few_rows_on():
    boxes, scores = clusters(np.random.default_rng(0), 200_000, np.float64)
    kept, seen = in_cells(boxes, scores, 8, Settings())
    assert kept == sorted(nonmax.nms(boxes, scores)) and seen < 0.03 * len(boxes)


def test_a_pile_on_the_border_is_passed_on_whole():
    scene = Predictions(
        pl.DataFrame(np.tile([0.0, 0, 9, 9], (300_000, 1))),
        np.ones(300_000),
        "xyxy",
        None,
        [],
        None,
        None,
        str,
    )
    final, pending = borders.resolve(scene, Settings(), np.ones(300_000, bool))
    assert pending.all() and not final.any()
