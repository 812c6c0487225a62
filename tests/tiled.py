"""Tiled scenes for the tests and benchmarks: a real detector's, and seeded ones."""

from functools import cache

import cv2
import numpy as np
import scenes
import shapely

import nonmax

COLUMNS = ("boxes", "scores", "tiles", "classes", "image_ids")


@cache
def recorded():
    return dict(np.load(scenes.DATA / "tiled_yolox.npz"))


def real(side, whole_image, step=1):
    """The `COLUMNS` of what YOLOX-nano found in every `step`-th of 82 photos, in tiles of 192 or 320."""
    data = recorded()
    rows = np.isin(data["setting"], [side, 0] if whole_image else [side])
    rows &= np.isin(data["image_ids"], data["photo_ids"][::step])
    return tuple(data[name][rows] for name in COLUMNS)


def car_park(rng, rows, columns):
    """Boxes of about 10 x 22 pixels, side by side with gaps of 1 to 3; and the scene's (height, width)."""
    widths, gaps = rng.uniform(8, 12, (rows, columns)), rng.uniform(1, 3, (rows, columns))
    right, top = (widths + gaps).cumsum(1), np.arange(rows)[:, None] * 26 + rng.uniform(1, 2, widths.shape)
    boxes = np.stack([right - widths, top, right, top + rng.uniform(20, 24, widths.shape)], -1)
    return boxes.reshape(-1, 4), (rows * 26, int(right.max()) + 2)


def detect(rng, objects, size, tile, overlap, jitter=0.0, sliver=0.0):
    """A simulated detector's boxes, scores and tiles, and the object that each box is of.

    Each side is off by `jitter` of the piece's size (one standard deviation), and a piece that is under
    `sliver` of its object is missed.
    """
    grid = nonmax.tile_grid(size, tile, overlap).astype(float)
    in_tile, owner = (nonmax.iou(grid, objects) > 0).nonzero()
    tiles = grid[in_tile]
    low, high = np.tile(tiles[:, :2], 2), np.tile(tiles[:, 2:], 2)
    boxes = objects[owner].clip(low, high)
    seen = nonmax.iou(boxes, objects[owner], paired=True) >= sliver
    boxes += rng.normal(0, jitter, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return boxes.clip(low, high)[seen], rng.uniform(0.4, 1, seen.sum()), tiles[seen], owner[seen]


def slanted_car_park(rng, side, angle):
    """Shapely rectangles of about 20 x 9 pixels, in rows that are turned by `angle` degrees and 3 apart."""
    places = (np.indices((side // 12, side // 6)).reshape(2, -1).T - (side // 24, side // 12)) * (25, 12.3)
    centres = (places + rng.uniform(-0.3, 0.3, places.shape)) @ (1, 1j) * np.exp(1j * np.radians(angle))
    centres = centres[np.maximum(abs(centres.real), abs(centres.imag)) < side / 2 - 15] + side / 2 * (1 + 1j)
    rest = rng.uniform((19, 8.5, angle - 1), (22, 10, angle + 1), (len(centres), 3))
    corners = nonmax.convert(np.column_stack([centres.real, centres.imag, rest]), "cxcywh_deg", "xyxyxyxy")
    return shapely.polygons(corners.reshape(-1, 4, 2))


def fit_rotated(objects, grid, to_contours):
    """OpenCV's box around each piece, or around its pixels' centres; its tile; and its object."""
    in_tile, owner = shapely.STRtree(objects).query(shapely.box(*grid.T), "intersects")
    boxes, seen = [], []
    for piece in shapely.intersection(objects[owner], shapely.box(*grid[in_tile].T)):
        points = shapely.get_coordinates(piece)
        if to_contours:
            points = np.indices((26, 26)).reshape(2, -1).T + points.min(0).astype(int)
            points = points[shapely.contains_xy(piece, points + 0.5)]
        seen.append(piece.area > 4 and len(points) > 0)
        if seen[-1]:
            centre, size, angle = cv2.minAreaRect(points.astype(np.float32))
            boxes.append([*centre, *size, angle])
    return np.array(boxes), grid[in_tile[seen]], owner[seen]


def pile(rng, count, jitter=0.04):
    """One object, seen in `count` tiles that are each shifted a little."""
    boxes = np.array([200, 200, 300, 300]) + rng.normal(0, 100 * jitter, (count, 4))
    return (
        boxes,
        rng.uniform(0.4, 1, count),
        np.tile(rng.uniform(0, 150, (count, 2)), 2) + np.array([0, 0, 400, 400]),
    )
