"""COCO's compressed run lengths, from the patch of a mask that is not blank."""

from typing import Annotated

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop
from nonmax._cpu.compiler.intrinsics import LANES, bits, load, lowest_bit
from nonmax._cpu.compiler.types import ArrayOf

CHARACTERS = 13  # the most that one run takes


@kernel
def encode(
    patch: Annotated[np.ndarray, ArrayOf(2, "u1")], origin: tuple[int, int], size: tuple[int, int]
) -> np.ndarray:
    """The characters for a mask of this width and height, in which `patch` lies at this x and y.

    The patch has a blank row above and below, and its width is a multiple of sixteen.
    """
    (left, top), (width, height) = origin, size
    places = np.zeros(patch.shape[1] + 1, np.int64)
    _find_edges(patch, places[1:], places[:0], 0, 0)
    for column in range(1, len(places)):
        places[column] += places[column - 1]
    edges = np.empty(places[-1] + 1, np.int64)
    _find_edges(patch, places, edges, left * height + top, height)
    count = 0
    for edge in edges[:-1]:
        if count and edges[count - 1] == edge:  # a run goes on from the foot of a column into the next
            count -= 1
        else:
            edges[count], count = edge, count + 1
    if count == 0 or edges[count - 1] < width * height:
        edges[count], count = width * height, count + 1
    text, length = np.empty(count * CHARACTERS, np.uint8), 0
    for run in range(count):
        length = _write_count(_run(edges, run) - (_run(edges, run - 2) if run > 2 else 0), text, length)
    return text[:length]


@loop
def _find_edges(patch: np.ndarray, places: np.ndarray, edges: np.ndarray, start: int, height: int) -> None:
    """Advance a column's place at each pixel that differs from the one above. Note it in `edges`, if any."""
    width = patch.shape[1]
    for y in range(1, len(patch)):
        for first in range(0, width, LANES):
            changed = bits((load(patch, y * width + first) ^ load(patch, (y - 1) * width + first)) > 0)
            while changed:
                x = first + lowest_bit(changed)
                if len(edges):
                    edges[places[x]] = start + x * height + y
                places[x] += 1
                changed &= changed - 1


@inline
def _run(edges: np.ndarray, run: int) -> int:
    return edges[run] - (edges[run - 1] if run else 0)


@inline
def _write_count(number: int, text: np.ndarray, length: int) -> int:
    """Five bits a character, the lowest first, until only the sign is left. A sixth says that more follow."""
    more = True
    while more:
        digit, number = number & 31, number >> 5
        more = number != (-1 if digit & 16 else 0)
        text[length], length = 48 + digit + 32 * more, length + 1
    return length
