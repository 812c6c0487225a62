"""Inputs for the tests: real candidates and seeded scenes."""

from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"


@cache
def real_candidates():
    """YOLOX-nano's candidates in 158 photos: boxes, scores, classes and image_ids."""
    return dict(np.load(DATA / "coco_yolox.npz"))


def real_images(step=1, floor=0.0):
    """(boxes, scores, classes) of every `step`-th photo."""
    data = real_candidates()
    for image in np.unique(data["image_ids"])[::step]:
        rows = (data["image_ids"] == image) & (data["scores"] >= floor)
        yield data["boxes"][rows], data["scores"][rows], data["classes"][rows]


def clusters(rng, count, dtype=np.float32):
    """Boxes of mixed sizes, about six around each object, and their scores."""
    objects = count // 6 + 1
    centres = rng.uniform(0, 30 * objects**0.5, (objects, 2))
    sizes = np.exp(rng.uniform(1.5, 4.5, (objects, 2)))
    owner = rng.integers(0, objects, count)
    size = sizes[owner] * rng.uniform(0.8, 1.2, (count, 2))
    centre = centres[owner] + size * rng.normal(0, 0.12, (count, 2))
    return np.hstack([centre - size / 2, centre + size / 2]).astype(dtype), rng.random(count).astype(dtype)


def grid(rng, count, dtype=np.float32):
    """Small integer boxes and few distinct scores: ties, empty boxes and overlaps equal to the threshold."""
    corner = rng.integers(-4, int(count**0.5) + 2, (count, 2))
    boxes = np.hstack([corner, corner + rng.integers(0, 6, (count, 2))])
    return boxes.astype(dtype), (rng.integers(-3, 5, count) / 4).astype(dtype)


def borderline(rng, count, threshold, dtype=np.float32):
    """Pairs whose IoU is within a rounding step or two of the threshold."""
    pairs = (count + 1) // 2
    corner = np.stack(np.divmod(np.arange(pairs), 40), 1) * 100 + rng.random((pairs, 2))
    first = np.hstack([corner, corner + rng.uniform(20, 90, (pairs, 2))]).astype(dtype)
    second = first.copy()
    edge = (first[:, 0] + (first[:, 2].astype(float) - first[:, 0]) * threshold).astype(dtype)
    second[:, 2] = np.maximum(edge + np.spacing(edge) * rng.integers(-1, 2, pairs), first[:, 0])
    return np.stack([first, second], 1).reshape(-1, 4)[:count], rng.random(count).astype(dtype)


HARD = (
    "identical",
    "apart",
    "chain",
    "giants",
    "thin",
    "outlier",
    "equal-scores",
    "own-classes",
    "points",
    "tiny",
)


def hard(name, count, seed=0):
    """(boxes, scores, classes) of a scene that drives a careless algorithm to quadratic time."""
    rng = np.random.default_rng(seed)
    (boxes, scores), classes, row = clusters(rng, count), None, np.arange(count)
    if name in ("identical", "points"):
        boxes[:] = boxes[0] if name == "identical" else 0
    elif name == "apart":
        boxes = np.tile(np.stack(np.divmod(rng.permutation(count), int(count**0.5)), 1) * 12, 2) + np.array(
            [0, 0, 10, 10]
        )
    elif name == "chain":
        boxes, scores = np.outer(row, [3, 0, 3, 0]) + np.array([0, 0, 10, 10]), 1 - row / count
    elif name == "giants":
        giants = rng.random(count) < 0.01
        boxes[giants] += boxes.max() * np.tile(rng.uniform(0.01, 0.5, (giants.sum(), 2)), 2) * [-1, -1, 1, 1]
    elif name == "thin":
        along, across = rng.uniform(0, count / 4, count), rng.uniform(0, count, count)
        boxes = np.stack([along, across, along + count, across + 1], 1)
        boxes[::2] = boxes[::2, [1, 0, 3, 2]]
    elif name == "outlier":
        boxes[scores.argmax()] += 1e30
    elif name == "tiny":
        boxes *= 1e-25
    elif name == "equal-scores":
        scores[:] = 0.5
    else:
        classes = rng.permutation(count)
    return boxes.astype(np.float32), scores.astype(np.float32), classes


def rotated(rng, count):
    """As `clusters`, but rows of cx, cy, w, h and degrees."""
    boxes, scores = clusters(rng, count, np.float64)
    low, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    return np.column_stack([low + size / 2, size, low[:, 0] * 2 + rng.normal(0, 5, count)]), scores


def cut_into_tiles(objects, size, tile, overlap, smallest=0.0):
    """What a perfect detector sees: each piece of an object, its tile, and the object that it is of."""
    xs, ys = (np.unique(np.minimum(np.arange(0, side, tile - overlap), max(side - tile, 0))) for side in size)
    tiles = np.array([[x, y, x + tile, y + tile] for y in ys for x in xs], float)
    low = np.maximum(tiles[:, None, :2], objects[:, :2])
    high = np.minimum(tiles[:, None, 2:], objects[:, 2:])
    seen = (high - low > smallest).all(-1)
    in_tile, owner = seen.nonzero()
    return np.hstack([low[seen], high[seen]]), tiles[in_tile], owner


def outlines(rng, count, vertices=32, each=6):
    """(count, vertices, 2) concave outlines, about `each` on an object, and their scores."""
    objects = count // each + 1
    angles, owner = np.linspace(0, 2 * np.pi, vertices, endpoint=False), rng.integers(0, objects, count)
    lobes = 1 + 0.3 * np.sin(rng.integers(2, 6, (objects, 1)) * angles + rng.uniform(0, 6, (objects, 1)))
    radii = (lobes * rng.uniform(8, 16, (objects, 1)))[owner] * rng.uniform(0.9, 1.1, (count, vertices))
    centres = rng.uniform(0, 40 * objects**0.5, (objects, 2))[owner] + rng.normal(0, 2, (count, 2))
    return centres[:, None] + radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], 1), rng.random(
        count
    )


def lidar(rng, count, objects=60):
    """(count, 7) boxes of cars, people and cyclists on a road, and their scores."""
    sizes = np.array([[3.9, 1.6, 1.56], [0.8, 0.6, 1.73], [1.76, 0.6, 1.73]])[rng.integers(0, 3, objects)]
    things = np.column_stack(
        [rng.uniform((0, -40, -1), (70, 40, 0), (objects, 3)), sizes, rng.uniform(-3, 3, objects)]
    )
    return things[rng.integers(0, objects, count)] + rng.normal(
        0, (0.2, 0.2, 0.3, 0.05, 0.05, 0.1, 0.1), (count, 7)
    ), rng.random(count)


def corner_response():
    """The 20,972 pixels of a photo's corner response, and their scores."""
    data = np.load(DATA / "corners.npz")
    return data["points"], data["scores"]
