"""What the benchmarks share: the tests' scenes, a clock and Markdown tables."""

import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from nonmax._build import IS_COMPILED
from nonmax._core.threads import thread_count

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
import scenes  # noqa: E402

TURNS = 5


def timed(function, *arguments, **options):
    """The result of one call, and the seconds that it took."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def race(entrants, seconds=0.5):
    """Seconds a call for each entrant, a function and a list of its arguments: the best pass over that list.

    Entrants take turns, so that a change in the machine's speed falls on all. A turn holds many passes, since
    torch's threads keep a core busy for a while after a call. An entrant whose pass outlasts the whole race
    runs just twice: the first time, it may compile.
    """

    def one_pass(function, inputs):
        start = time.perf_counter()
        for arguments in inputs:
            function(*arguments)
        return time.perf_counter() - start

    best = {name: min(one_pass(*entrant), one_pass(*entrant)) for name, entrant in entrants.items()}
    deadline = time.perf_counter() + seconds
    while (quick := [name for name in best if best[name] < seconds]) and time.perf_counter() < deadline:
        for name in quick:
            turn_ends = time.perf_counter() + seconds / TURNS / len(quick)
            while time.perf_counter() < turn_ends:
                best[name] = min(best[name], one_pass(*entrants[name]))
    return {name: best[name] / len(inputs) for name, (_, inputs) in entrants.items()}


def mosaic(count, floor=0.01):
    """(boxes, scores, classes) of `count` real candidates: the photos side by side, repeated as needed."""
    data = scenes.real_candidates()
    rows = np.flatnonzero(data["scores"] >= floor)
    images, photo = np.unique(data["image_ids"][rows], return_inverse=True)
    repeat, row = np.divmod(np.arange(count), len(rows))
    place = repeat * len(images) + photo[row]
    origin = np.stack(np.divmod(place, int(place.max() ** 0.5) + 1), 1) * 1024
    boxes, scores, classes = (data[key][rows[row]] for key in ("boxes", "scores", "classes"))
    return (boxes + np.tile(origin, 2)).astype(np.float32), scores, classes.astype(np.int64)


def photos(floor, step=1):
    """(boxes, scores, classes) of each photo that has candidates scoring `floor` or more."""
    found = scenes.real_images(step, floor)
    return [(boxes, scores, classes.astype(np.int64)) for boxes, scores, classes in found if len(scores)]


def print_versions(*packages):
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", *([] if IS_COMPILED else ["numba"]), *packages)
    )
    print(f"{platform.machine()}, {thread_count()} threads; Python {platform.python_version()}, {versions}")


def print_head(*titles, words=(0,)):
    """Start a table. The columns numbered in `words` are aligned left."""
    print()
    print_row(*titles)
    print("|" + "|".join("---" if column in words else "--:" for column in range(len(titles))) + "|")


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def figure(value):
    """About three digits."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def ratio(value):
    return f"{value:,.0f}x" if value >= 9.95 else f"{value:.1f}x"
