"""Time each shape beside its peer, after checking that the answers are the same.

    python benchmarks/shapes.py [peers] [million] [outlines]

The memory of `million` is read from /proc, so it needs Linux and glibc.
"""

import ctypes
import re
import sys
from pathlib import Path

import cv2
import numpy as np
import powerboxes
import shapely
from harness import duration, photos, print_head, print_row, print_versions, race, ratio, scenes, timed
from pycocotools import mask as coco_mask
from scipy.spatial import KDTree

import nonmax


def greedy(scores, removed_by):
    """The loop that a peer's user writes. `removed_by(row, left)` gives the rows that a kept one removes."""
    left, kept = np.ones(len(scores), bool), []
    for row in np.argsort(-scores, kind="stable").tolist():
        if left[row]:
            kept.append(row)
            left[row] = False
            left[removed_by(row, left)] = False
    return kept


def by_shapely(geometries, scores, threshold):
    tree, areas = shapely.STRtree(geometries), shapely.area(geometries)

    def removed_by(row, left):
        near = tree.query(geometries[row])
        near = near[left[near]]
        shared = shapely.area(shapely.intersection(geometries[row], geometries[near]))
        return near[shared / (areas[row] + areas[near] - shared) > threshold]

    return greedy(scores, removed_by)


def polygons(as_geometries):
    outlines, scores = scenes.outlines(np.random.default_rng(0), 4500, each=36)
    geometries = shapely.polygons(outlines)
    given = geometries if as_geometries else outlines
    return lambda: nonmax.nms(given, scores, 0.3, box_format="polygon"), lambda: by_shapely(
        geometries, scores, 0.3
    )


def run_lengths():
    """The best boxes of the most crowded photo, as ellipses at three times its size."""
    boxes, scores, _ = max(photos(0.01), key=lambda photo: len(photo[1]))
    best, masks = np.argsort(-scores, kind="stable")[:500], []
    for x1, y1, x2, y2 in boxes[best] * 3:
        canvas = np.zeros((1920, 1920), np.uint8)
        masks.append(
            coco_mask.encode(
                cv2.ellipse(canvas, (((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1), 0), 1, -1).T
            )
        )

    def removed_by(row, left):
        rest = np.flatnonzero(left)
        return rest[
            np.ravel(coco_mask.iou([masks[row]], [masks[other] for other in rest], [0] * len(rest))) > 0.5
        ]

    return lambda: nonmax.mask_nms(masks, scores[best]), lambda: greedy(scores[best], removed_by)


def lidar():
    boxes, scores = scenes.lidar(np.random.default_rng(0), 4096)
    flat = np.ascontiguousarray(boxes[:, [0, 1, 3, 4, 6]] * [1, 1, 1, 1, 180 / np.pi])
    return (
        lambda: nonmax.nms(boxes, scores, 0.1, box_format="cxcyczlwh_rad", metric="iou_bev"),
        lambda: powerboxes.rotated_nms(flat, scores, 0.1, 0.0),
    )


def points():
    pixels, scores = scenes.corner_response()

    def peer():
        tree = KDTree(pixels)
        return greedy(scores, lambda row, _: tree.query_ball_point(pixels[row], 4))

    return lambda: nonmax.point_nms(pixels, scores, 4), peer


def intervals():
    boxes, scores = scenes.clusters(np.random.default_rng(0), 20_000)
    boxes[:, 1::2] = 0, 1
    spans = boxes[:, ::2].copy()
    return lambda: nonmax.nms(spans, scores, box_format="interval"), lambda: nonmax.nms(boxes, scores)


def peers():
    print_head("Shapes", "nonmax", "Peer", "Its time", "Ratio", words=(0, 2))
    for name, peer, calls in (
        ("4,500 synthetic outlines of 32 vertices", "Shapely", polygons(False)),
        ("The same as Shapely geometries", "Shapely", polygons(True)),
        ("500 run-length masks of 1920 x 1920", "pycocotools", run_lengths()),
        ("4,096 synthetic lidar boxes, by footprint", "powerboxes", lidar()),
        ("20,972 pixels of a corner response", "SciPy", points()),
        ("20,000 synthetic intervals", "nonmax, on boxes", intervals()),
    ):
        np.testing.assert_array_equal(*(call() for call in calls))
        ours, theirs = race({call: (call, [()]) for call in calls}, 1.5).values()
        print_row(name, duration(ours), peer, duration(theirs), ratio(theirs / ours))


def million():
    def resident(key):
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    def measure(name, given):
        nonmax.nms(given[:50_000], scores[:50_000], 0.3, box_format="polygon")  # loads the kernels
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse, unseen, what has been freed
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = resident("VmRSS")
        seconds = min(timed(nonmax.nms, given, scores, 0.3, box_format="polygon")[1] for _ in range(2))
        print_row(name, duration(seconds), f"{(resident('VmHWM') - before) / 1e6:,.0f} MB")

    print_head("A million synthetic outlines of 32 vertices", "Time", "Peak memory beyond the input")
    patch, scores = (
        scenes.outlines(np.random.default_rng(0), 10_000)[0],
        np.random.default_rng(1).random(10**6),
    )
    outlines = (patch + 2000 * np.argwhere(np.ones((10, 10)))[:, None, None]).reshape(-1, 32, 2)
    measure("An array", outlines)
    measure("Shapely geometries", shapely.polygons(outlines))


def outlines():
    print_head("IoU of two outlines", "1,000 vertices", "10,000", "100,000")
    for name in "A circle", "A slanting comb":
        times = []
        for count in 1000, 10_000, 100_000:
            step = np.arange(count)
            comb = np.r_[np.where((step + 1) // 2 % 2, 1000, 10) + step // 2 * 2000j / count, 1000j, 0]
            ring = comb if "comb" in name else 1000 * np.exp(2j * np.pi * step / count)
            a, b = (((ring + shift) * np.exp(0.7j)).view(float).reshape(1, -1, 2) for shift in (0, 30))
            times += race({name: (lambda a, b: nonmax.iou(a, b, box_format="polygon"), [(a, b)])}).values()
        print_row(name, *map(duration, times))


if __name__ == "__main__":
    print_versions("shapely", "pycocotools", "powerboxes", "scipy")
    for section in sys.argv[1:] or ("peers", "million", "outlines"):
        {"peers": peers, "million": million, "outlines": outlines}[section]()
