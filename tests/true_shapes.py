"""Overlaps of shapes that are not upright boxes, by Shapely and pycocotools."""

import numpy as np
import shapely
from pycocotools import mask as coco_mask


def ratios(shared, sizes, metric):
    whole = np.minimum.outer(sizes, sizes) if metric == "ios" else np.add.outer(sizes, sizes) - shared
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def shared_areas(geometries):
    geometries, shared = np.asarray(geometries), np.zeros((len(geometries),) * 2)
    i, j = shapely.STRtree(geometries).query(geometries)
    shared[i, j] = shapely.area(shapely.intersection(geometries[i], geometries[j]))
    return shared


def of_geometries(geometries, metric="iou"):
    return ratios(shared_areas(geometries), shapely.area(geometries), metric)


def corners(boxes):
    """(N, 4, 2) from rows of cx, cy, w, h and degrees."""
    square = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    cx, cy, width, height, degrees = np.asarray(boxes, float).T[..., None]
    return as_xy(
        cx + 1j * cy + (square.real * width + 1j * square.imag * height) * np.exp(1j * np.radians(degrees))
    )


def as_xy(points):
    return np.stack([points.real, points.imag], -1)


def footprints(boxes):
    return shapely.polygons(corners(boxes[:, [0, 1, 3, 4, 6]] * [1, 1, 1, 1, 180 / np.pi]))


def of_lidar(boxes, metric="iou"):
    if metric == "iou_bev":
        return of_geometries(footprints(boxes))
    low, high = boxes[:, 2] - boxes[:, 5] / 2, boxes[:, 2] + boxes[:, 5] / 2
    heights = np.maximum(np.minimum.outer(high, high) - np.maximum.outer(low, low), 0)
    return ratios(shared_areas(footprints(boxes)) * heights, boxes[:, 3:6].prod(1), metric)


def of_pixels(masks, metric="iou"):
    flat = np.reshape(masks, (len(masks), -1)).astype(float)
    return ratios(flat @ flat.T, flat.sum(1), metric)


def encoded(masks):
    return coco_mask.encode(np.asfortranarray(np.transpose(masks, (1, 2, 0)), np.uint8))


def blobs(rng, count, height, width, filled=0.9):
    (y, x), (cy, cx, radius) = np.ogrid[:height, :width], rng.random((3, count, 1, 1))
    return (np.hypot(y / height - cy, x / width - cx) < radius / 2) & (
        rng.random((count, height, width)) < filled
    )


def even_odd(ring):
    """The faces of a ring from which a ray crosses it an odd number of times."""
    start, end = np.asarray(ring, float), np.roll(ring, -1, 0)
    faces = shapely.get_parts(
        shapely.polygonize([shapely.union_all(shapely.linestrings(np.stack([start, end], 1)))])
    )
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T[..., None]
    with np.errstate(all="ignore"):
        at = start[:, 0] + (y - start[:, 1]) / (end[:, 1] - start[:, 1]) * (end[:, 0] - start[:, 0])
    return shapely.union_all(faces[(((start[:, 1] > y) != (end[:, 1] > y)) & (x < at)).sum(1) % 2 == 1])
