"""Points, and overlaps in a sparse matrix."""

import numpy as np
import oracle
import pytest
import scenes
import torch
from scipy import sparse
from scipy.spatial import KDTree

import nonmax
from nonmax._api.point_nms import point_candidates
from nonmax._core.candidates import box_candidates

same = np.testing.assert_array_equal
ORDERS = {"euclidean": 2, "chebyshev": np.inf}


@pytest.mark.parametrize("distance", ORDERS)
@pytest.mark.parametrize(
    ("count", "axes", "side"), [(0, 2, 1), (1, 2, 1), (900, 2, 40), (900, 2, 3), (900, 3, 12)]
)
def test_against_all_distances(count, axes, side, distance):
    rng = np.random.default_rng(count)
    lattice, scores = rng.integers(0, side, (count, axes)), rng.integers(0, 50, count)
    outlier = np.where(np.arange(count)[:, None] == 5, 1e30, lattice)
    for points in lattice, lattice * 0.1 + 9e6, rng.uniform(0, side, (count, axes)), outlier:
        apart = np.linalg.norm(points[:, None] - points, ORDERS[distance], axis=2)
        for radius in 0, 0.3, 1, 13**0.5:
            for options in {}, {"max_detections": 9, "score_threshold": 20}, {"classes": scores % 2}:
                wanted = oracle.greedy((apart <= radius).__getitem__, scores, 0.5, **options)
                same(nonmax.point_nms(points, scores, radius, distance=distance, **options), wanted)


@pytest.mark.parametrize("distance", ORDERS)
def test_a_corner_response_against_scipy(distance):
    points, scores = scenes.corner_response()
    tree, rows = KDTree(points), np.arange(len(points))
    near = lambda row: np.isin(rows, tree.query_ball_point(points[row], 4, ORDERS[distance]))  # noqa: E731
    wanted = oracle.greedy(near, scores, 0.5)
    same(nonmax.point_nms(points, scores, 4, distance=distance), wanted)
    assert torch.equal(
        nonmax.point_nms(torch.tensor(points), scores, 4, distance=distance, groups=0 * rows),
        torch.tensor(wanted),
    )


@pytest.mark.parametrize(
    ("points", "radius", "message"),
    [
        ([[0, 0], [0, np.nan]], 1, "NaN or infinite number in row 1"),
        ([[0, 0, 0], [9, 9, np.inf]], 1, "NaN or infinite number in row 1"),
        (np.ones((2, 4)), 1, r"\(N, 2\) or \(N, 3\)"),
        (np.ones((2, 2)), -1, "radius must be from 0"),
    ],
)
def test_point_errors(points, radius, message):
    with pytest.raises(nonmax.InputError, match=message):
        nonmax.point_nms(points, [1, 2], radius)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_a_sparse_matrix_is_read_as_the_dense_one(layout):
    rng = np.random.default_rng(0)
    dense, scores = (
        np.float32(rng.integers(0, 11, (200, 200)) / 10 * (rng.random((200, 200)) < 0.05)),
        rng.random(200),
    )
    labelled = {"classes": rng.integers(0, 2, 200), "groups": rng.integers(0, 2, 200), "max_detections": 40}
    for threshold in 0, 0.3:
        for options in {}, labelled, {"score_threshold": 0.5}:
            wanted = oracle.greedy(dense.astype(float).__getitem__, scores, threshold, **options)
            same(nonmax.overlap_nms(layout(dense), scores, threshold, **options), wanted)


def test_a_sparse_matrix_stays_sparse_and_unchanged():
    chain = sparse.eye_array(300_000, k=1, format="csr")
    same(nonmax.overlap_nms(chain, np.ones(300_000)), np.arange(0, 300_000, 2))
    twice = sparse.csr_array(([0.3, 0.3], [1, 1], [0, 2, 2]), (2, 2))
    assert nonmax.overlap_nms(twice, [2, 1]).tolist() == [0] and twice.data.tolist() == [0.3, 0.3]
    with pytest.raises(nonmax.InputError, match="NaN in row 1, column 0"):
        nonmax.overlap_nms(sparse.csr_array([[0, 0], [np.nan, 1]]), [2, 1])
    with pytest.raises(nonmax.InputError, match="outside its 2 columns in row 1"):
        nonmax.overlap_nms(sparse.csr_array(([1.0], [-1], [0, 0, 1]), (2, 2)), [2, 1])
    with pytest.raises(nonmax.InputError, match="from 0 up with a sparse matrix"):
        nonmax.overlap_nms(twice, [2, 1], -1)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, ">f8"])
def test_points_as_argwhere_lays_them_out(dtype):
    rng = np.random.default_rng(0)
    points = np.argwhere(rng.random((80, 80)) < 0.5).astype(dtype, order="F")
    scores = rng.random(len(points))
    same(nonmax.point_nms(points, scores, 3), nonmax.point_nms(points.tolist(), scores, 3))


@pytest.mark.parametrize("flat", range(3))
def test_bounds_leave_out_the_axis_along_which_a_cloud_is_flat(flat):
    rng = np.random.default_rng(flat)
    points, scores = rng.uniform(0, np.where(np.arange(3) == flat, 2, 100), (300, 3)), rng.random(300)
    points[0, flat] = 1e30
    boxes = box_candidates(np.hstack([points, points + 1]), scores, box_format="xyzxyz")
    for found in boxes, point_candidates(points, scores, 1, "euclidean", None, None, None, None):
        np.testing.assert_allclose(found.shapes.bounds[:, :2], np.delete(points, flat, 1), atol=0.51)
