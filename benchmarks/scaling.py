"""Measure how time grows with the number of boxes, the memory that `nms` takes, and the start of a process.

    python benchmarks/scaling.py [scenes] [crowds] [methods] [memory] [start]

The memory is read from /proc, so the last two sections need Linux.
"""

import multiprocessing
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import duration, print_head, print_row, print_versions, race, ratio, scenes
from start import start

import nonmax

SIZES, MEMORY_SIZE = (100_000, 1_000_000), 10_000_000


def growth(title, rows, sizes=SIZES):
    """Each row is a name, a function, and what makes its arguments for a number of boxes."""
    print_head(title, *(f"{count:,} boxes" for count in sizes), "Growth")
    for name, function, make in rows:
        small, large = race({count: (function, [make(count)]) for count in sizes}, 1.0).values()
        print_row(name, duration(small), duration(large), ratio(large / small))


def hard_scenes():
    def nms(boxes, scores, classes):
        return nonmax.nms(boxes, scores, classes=classes)

    growth("Scene", [(name, nms, partial(scenes.hard, name)) for name in scenes.HARD])


def upright(count):
    return scenes.clusters(np.random.default_rng(0), count)


def rotated(count):
    return scenes.rotated(np.random.default_rng(0), count)


def cuboids(count):
    boxes, scores = upright(count)
    return np.insert(boxes, [2, 4], boxes[:, 0::2] + boxes[:, 1::2], axis=1), scores


def poses(count):
    (boxes, scores), skeleton = upright(count), np.random.default_rng(0).random((17, 2), np.float32)
    return boxes[:, None, :2] + skeleton * (boxes[:, None, 2:] - boxes[:, None, :2]), scores


def tiled(count):
    """Each box is given to one of the tiles that hold its centre, tile by tile, and cut at its border."""
    boxes, scores = upright(count)
    shift = np.random.default_rng(0).uniform(0, 128, (count, 2))
    origin = ((boxes[:, :2] + boxes[:, 2:]) / 2 - shift) // 512 * 512
    tiles, order = np.hstack([origin, origin + 640]), np.lexsort(origin.T)
    boxes = boxes.clip(np.tile(origin, 2), np.tile(origin + 640, 2))
    return boxes[order], scores[order], tiles[order]


def pile(count):
    rng = np.random.default_rng(0)
    return rng.normal([0, 0, 100, 100], 1, (count, 4)), rng.random(count)


def far_apart(count):
    boxes, scores = upright(count)
    return boxes + 1e12 * (np.arange(count) % 2)[:, None], scores


def crop_rows(count):
    """Rotated boxes at 45 degrees, side by side and never touching."""
    rng = np.random.default_rng(0)
    across = rng.permutation(count) * 2.0
    return np.column_stack([across, -across, np.tile([10.0 * count, 1, 45], (count, 1))]), rng.random(count)


def fuse(boxes, scores):
    return nonmax.fuse(boxes, scores, models=np.arange(len(boxes)) % 3)


def crowds():
    def scene(name):
        return lambda count: scenes.hard(name, count)[:2]

    def by_class(boxes, scores):
        return nonmax.explain(boxes, scores, classes=np.arange(len(boxes)))

    rows = [
        ("`fuse`, one large cluster", fuse, pile),
        ("`explain`, a pile with a class each", by_class, pile),
        ("`nms`, two scenes 10¹² apart", nonmax.nms, far_apart),
        ("`nms`, thin diagonal rows", partial(nonmax.nms, box_format="cxcywh_deg"), crop_rows),
        ("`nms` by giou, crossing bars", partial(nonmax.nms, metric="giou"), scene("thin")),
        ("`explain`, crossing bars", nonmax.explain, scene("thin")),
        ("`soft_nms`, crossing bars", nonmax.soft_nms, scene("thin")),
        ("`soft_nms`, 1% giants", nonmax.soft_nms, scene("giants")),
    ]
    growth("Method and scene", rows, (5_000, 50_000))


def methods():
    rows = [
        ("`nms`", nonmax.nms, upright),
        ("`nms` by diou", partial(nonmax.nms, metric="diou"), upright),
        ("`nms`, rotated", partial(nonmax.nms, box_format="cxcywh_deg"), rotated),
        ("`nms`, 3-D", partial(nonmax.nms, box_format="xyzxyz"), cuboids),
        ("`keypoint_nms`", nonmax.keypoint_nms, poses),
        ("`soft_nms`, gaussian", nonmax.soft_nms, upright),
        ("`soft_nms`, matrix", partial(nonmax.soft_nms, method="matrix"), upright),
        ("`merge`", nonmax.merge, upright),
        ("`fuse`", fuse, upright),
        ("`stitch`", nonmax.stitch, tiled),
        ("`explain`", nonmax.explain, upright),
    ]
    growth("Method", rows)


def bytes_a_box(folder, dtype, labels):
    """The peak of resident memory during one call, over what it was before. The result counts too."""

    def resident(key):
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    data = np.load(Path(folder, "scene.npz"))
    arrays = {name: data[name].astype(dtype) for name in ("boxes", "scores")}
    arrays |= {name: data[name] for name in labels}
    nonmax.nms(**{name: array[: SIZES[0]] for name, array in arrays.items()})  # loads the kernels
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident("VmRSS")
    nonmax.nms(**arrays)
    return (resident("VmHWM") - before) / MEMORY_SIZE


def memory():
    print_head(f"Peak extra bytes a box, of {MEMORY_SIZE:,}", "float32", "float64")
    (boxes, scores), rng = upright(MEMORY_SIZE), np.random.default_rng(1)
    classes, groups = (rng.integers(0, kinds, MEMORY_SIZE) for kinds in (80, 1000))
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, processes:
        np.savez(Path(folder, "scene.npz"), boxes=boxes, scores=scores, classes=classes, groups=groups)
        for name, labels in (
            ("One class", []),
            ("80 classes", ["classes"]),
            ("80 classes in 1,000 groups", ["classes", "groups"]),
        ):
            peaks = (processes.apply(bytes_a_box, (folder, dtype, labels)) for dtype in ("f4", "f8"))
            print_row(name, *(f"{peak:.0f}" for peak in peaks))


if __name__ == "__main__":
    print_versions()
    sections = {"scenes": hard_scenes, "crowds": crowds, "methods": methods, "memory": memory, "start": start}
    for section in sys.argv[1:] or sections:
        sections[section]()
