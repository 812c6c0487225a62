"""Redrawing rings to wind once around what the even-odd rule fills, in O((V + crossings) log V).

A line sweeps from left to right. The edges that it meets are, from below, floors and ceilings in turn. Each
place in that order is a *node*, which traces one floor or ceiling. Nodes begin and end in pairs, at a vertex.
Where two edges cross, their nodes exchange them. Whatever rounding does to the order, the nodes still
alternate, so the rings close and no more than a sliver is misjudged.

Rings come and go as x and y arrays, with each one's first vertex again after its last, and then a NaN. Edge k
runs from vertex k to k + 1.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, bit_length, lowest_bit, maximum, minimum, scratch, where

MOST_CROSSINGS = 1 << 20
HEAD = 1  # the node below and above all others. Even nodes are floors
NONE = -1


class Line(NamedTuple):
    """The edges that the line meets, in a skip list."""

    xs: np.ndarray
    ys: np.ndarray
    levels: int
    above: np.ndarray  # by node and level
    below: np.ndarray
    edges: np.ndarray  # of each node
    nodes: np.ndarray  # of each edge, or NONE
    events: np.ndarray  # a tournament of x: of each vertex, then of each node's crossing with the one above


class Trace(NamedTuple):
    """The new rings, as linked vertices."""

    xs: np.ndarray
    ys: np.ndarray
    after: np.ndarray
    tips: np.ndarray  # each node's latest vertex. The first entry, which is no node's, counts the vertices


@routine
def even_odd(xs: np.ndarray, ys: np.ndarray, most_crossings: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """The new rings, and whether the work was finished. It may not be if the rings cross more often."""
    count, room = len(xs), 2 * len(xs) + 64
    levels, nodes = bit_length(count) // 2, count + 2
    above, below = scratch(nodes * levels, np.int32), scratch(nodes * levels, np.int32)
    events = scratch(2 << bit_length(count + nodes), np.float64)
    line = Line(xs, ys, levels, above, below, scratch(nodes, np.int32), scratch(count, np.int32), events)
    incoming, tips = scratch(count, np.int32), scratch(nodes, np.int32)
    while True:
        trace = Trace(scratch(room, np.float64), scratch(room, np.float64), scratch(room, np.int32), tips)
        _prepare(line, incoming)
        finished = _sweep(line, incoming, trace)
        if finished or room > count + 4 * most_crossings:
            size = 2 * tips[0] if finished else 0
            new_xs, new_ys = allocate(size, np.float64), allocate(size, np.float64)
            size = _write_rings(trace, new_xs, new_ys) if finished else 0
            return new_xs[:size], new_ys[:size], finished
        room = minimum(4 * room, count + 4 * most_crossings + 64)


@loop
def _prepare(line: Line, incoming: np.ndarray) -> None:
    """Empty the line, schedule the vertices, and note the edge that leads to each."""
    xs, events, leaves, first = line.xs, line.events, len(line.events) // 2, 0
    for at in range(leaves, 2 * leaves):
        events[at] = np.inf
    for vertex in range(len(xs) - 1):
        line.nodes[vertex] = NONE
        if xs[vertex] != xs[vertex]:
            first = vertex + 1
        elif xs[vertex + 1] == xs[vertex + 1]:
            events[leaves + vertex], incoming[vertex], incoming[first] = xs[vertex], vertex - 1, vertex
    for at in range(leaves - 1, 0, -1):
        events[at] = minimum(events[2 * at], events[2 * at + 1])
    for level in range(line.levels):
        line.above[_link(line, HEAD, level)] = line.below[_link(line, HEAD, level)] = HEAD


@loop
def _sweep(line: Line, incoming: np.ndarray, trace: Trace) -> bool:
    """False if the trace has too little room. At one x, the vertices come before the crossings."""
    events, leaves, unused = line.events, len(line.events) // 2, HEAD + 1
    trace.tips[0] = 0
    while events[1] < np.inf:
        x, event = events[1], 1
        while event < leaves:
            event = 2 * event + signed(events[unsigned(2 * event)] > x)
        event -= leaves
        if not _has_room(trace):
            return False
        if event >= len(line.xs):
            _exchange(line, trace, event - len(line.xs), x)
            continue
        _schedule(events, event, np.inf)
        into, out = signed(line.nodes[incoming[event]]), signed(line.nodes[event])
        if into == NONE and out == NONE:
            _begin(line, trace, event, signed(incoming[event]), unused)
            unused += 2
        elif into == NONE or out == NONE:
            node = maximum(into, out)
            _extend(trace, node, x, line.ys[event])
            _set_edge(line, node, event if out == NONE else signed(incoming[event]))
            _schedule_crossing(line, signed(line.below[_link(line, node, 0)]), x)
            _schedule_crossing(line, node, x)
        elif not _end(line, trace, event, into, out):
            return False
    return True


@loop
def _begin(line: Line, trace: Trace, vertex: int, incoming: int, floor: int) -> None:
    """Both edges of the vertex lie ahead. They get the nodes `floor` and `floor + 1`."""
    xs, ys, under = line.xs, line.ys, HEAD
    x, y = xs[vertex], ys[vertex]
    for level in range(line.levels - 1, -1, -1):
        over = signed(line.above[_link(line, under, level)])
        while over != HEAD and _height(line, line.edges[over], x) < y:
            under, over = over, signed(line.above[_link(line, over, level)])
        if level < _levels_of(line, floor):
            lower = floor + 1 - (under & 1)
            _join(line, under, lower, level)
            _join(line, lower, lower ^ 1, level)
            _join(line, lower ^ 1, over, level)
    lower = signed(line.above[_link(line, under, 0)])
    turns_left = (xs[vertex + 1] - x) * (ys[incoming] - y) > (ys[vertex + 1] - y) * (xs[incoming] - x)
    _set_edge(line, lower, vertex if turns_left else incoming)
    _set_edge(line, lower ^ 1, incoming if turns_left else vertex)
    trace.tips[floor] = trace.tips[floor + 1] = _new_vertex(trace, x, y)
    _schedule_crossing(line, under, x)
    _schedule_crossing(line, lower, x)
    _schedule_crossing(line, lower ^ 1, x)


@loop
def _end(line: Line, trace: Trace, vertex: int, a: int, b: int) -> bool:
    """The edges of the nodes `a` and `b` meet, so one crosses any that are still between them."""
    x, y, over_a, over_b = line.xs[vertex], line.ys[vertex], a, b
    while over_a != b and over_b != a:
        over_a = HEAD if over_a == HEAD else signed(line.above[_link(line, over_a, 0)])
        over_b = HEAD if over_b == HEAD else signed(line.above[_link(line, over_b, 0)])
    lower, upper = (a, b) if over_a == b else (b, a)
    while line.above[_link(line, lower, 0)] != upper:
        _exchange(line, trace, lower, x)
        lower = signed(line.above[_link(line, lower, 0)])
        if not _has_room(trace):
            return False
    floor, ceiling = (upper, lower) if lower & 1 else (lower, upper)
    _extend(trace, floor, x, y)
    trace.after[trace.tips[floor]] = trace.tips[ceiling]
    under = signed(line.below[_link(line, lower, 0)])
    for node in (lower, upper):
        for level in range(_levels_of(line, node)):
            link = _link(line, node, level)
            _join(line, signed(line.below[link]), signed(line.above[link]), level)
        _schedule(line.events, len(line.xs) + node, np.inf)
    _schedule_crossing(line, under, x)
    return True


@loop
def _exchange(line: Line, trace: Trace, lower: int, x: float) -> None:
    """Swap the edges of a node and of the one above it."""
    upper = signed(line.above[_link(line, lower, 0)])
    rising, falling = signed(line.edges[lower]), signed(line.edges[upper])
    for node, old, new in ((lower, rising, falling), (upper, falling, rising)):
        _extend(trace, node, x, _height(line, old, x))
        _extend(trace, node, x, _height(line, new, x))
        _set_edge(line, node, new)
    _schedule_crossing(line, signed(line.below[_link(line, lower, 0)]), x)
    _schedule_crossing(line, lower, x)
    _schedule_crossing(line, upper, x)


@loop
def _schedule_crossing(line: Line, lower: int, x: float) -> None:
    """Of a node with the one above it."""
    upper = signed(line.above[_link(line, lower, 0)])
    if lower != HEAD:
        due = np.inf if upper == HEAD else _crossing(line, line.edges[lower], line.edges[upper], x)
        _schedule(line.events, len(line.xs) + lower, due)


@inline
def _crossing(line: Line, lower: int, upper: int, x: float) -> float:
    """Where, from `x` on, the lower edge is first the higher. Two edges never both are, so swapping ends."""
    a, b, c, d = line.xs[lower], line.xs[lower + 1], line.xs[upper], line.xs[upper + 1]
    left, right = maximum(minimum(a, b), minimum(c, d)), minimum(maximum(a, b), maximum(c, d))
    first = _height(line, upper, left) - _height(line, lower, left)
    last = _height(line, upper, right) - _height(line, lower, right)
    if not ((right > x) & ((first < 0) | (last < 0))):
        return np.inf
    if first <= 0 and last <= 0:
        return x
    meeting = left + (right - left) * (first / (first - last))
    return maximum(meeting, x) if first > 0 else x if x < meeting else np.inf


@inline
def _height(line: Line, edge: int, x: float) -> float:
    """Exact at the edge's ends."""
    start, end = unsigned(edge), unsigned(edge + 1)
    along = (x - line.xs[start]) / (line.xs[end] - line.xs[start])
    return where(x == line.xs[end], line.ys[end], line.ys[start] + along * (line.ys[end] - line.ys[start]))


@inline
def _schedule(events: np.ndarray, event: int, x: float) -> None:
    at = len(events) // 2 + event
    while at and events[unsigned(at)] != x:
        events[unsigned(at)] = x
        x, at = minimum(x, events[unsigned(at ^ 1)]), at >> 1


@inline
def _link(line: Line, node: int, level: int) -> int:
    return unsigned(node * line.levels + level)


@inline
def _levels_of(line: Line, node: int) -> int:
    """As if at random, a quarter of the pairs of nodes on one level reach the next."""
    return minimum(1 + lowest_bit((node >> 1) * 0x5851F42D4C957F2D >> 32) // 2, line.levels)


@inline
def _join(line: Line, lower: int, upper: int, level: int) -> None:
    line.above[_link(line, lower, level)], line.below[_link(line, upper, level)] = upper, lower


@inline
def _set_edge(line: Line, node: int, edge: int) -> None:
    line.edges[node], line.nodes[edge] = edge, node


@inline
def _has_room(trace: Trace) -> bool:
    return trace.tips[0] + 5 <= len(trace.after)


@inline
def _new_vertex(trace: Trace, x: float, y: float) -> int:
    vertex = signed(trace.tips[0])
    trace.xs[vertex], trace.ys[vertex], trace.tips[0] = x, y, vertex + 1
    return vertex


@inline
def _extend(trace: Trace, node: int, x: float, y: float) -> None:
    """Rings run along the floors, and back along the ceilings."""
    tip = signed(trace.tips[node])
    if x != trace.xs[tip] or y != trace.ys[tip]:
        vertex = trace.tips[node] = _new_vertex(trace, x, y)
        if node & 1:
            trace.after[vertex] = tip
        else:
            trace.after[tip] = vertex


@loop
def _write_rings(trace: Trace, xs: np.ndarray, ys: np.ndarray) -> int:
    """Returns how much of `xs` and `ys` they fill, without the last NaN."""
    size = 0
    for first in range(trace.tips[0]):
        start, vertex = size, first
        while trace.after[vertex] != NONE:
            xs[size], ys[size], following = trace.xs[vertex], trace.ys[vertex], signed(trace.after[vertex])
            trace.after[vertex], vertex, size = NONE, following, size + 1
        if size - start < 3:
            size = start
        else:
            xs[size], ys[size], xs[size + 1], ys[size + 1] = xs[start], ys[start], np.nan, np.nan
            size += 2
    return maximum(size - 1, 0)
