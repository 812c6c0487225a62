"""Plain threads over kernels that release the GIL. Numba's own thread pools are unsafe under fork."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from nonmax._cpu.interrupts import stop_causes

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count() -> int:
    """NONMAX_THREADS, or else the number of cores that this process may use."""
    if setting := os.environ.get("NONMAX_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"NONMAX_THREADS must be a whole number from 1 up, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nonmax")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`work` on each task, shared among the cores. The caller works too, so calls may nest.

    If several tasks have bad input, the error is that of the first, as it would be on one core.
    """
    if len(tasks) < 2:
        return [work(task) for task in tasks]
    waiting = deque(enumerate(tasks))  # unlike an iterator, safe to share without the GIL
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def drain() -> None:
        with suppress(IndexError):
            while not errors:
                index, task = waiting.popleft()
                try:
                    results[index] = work(task)
                except Exception as error:
                    errors[index] = error
                    if not isinstance(error, ValueError):  # such as a signal handler's: no task is at fault
                        causes.append(error)

    def assist() -> None:
        stop_causes.set(causes)
        drain()

    helpers, causes = [], stop_causes.get([])
    try:
        with suppress(RuntimeError):  # no new threads while Python shuts down
            for _ in range(min(thread_count(), len(tasks)) - 1):
                helpers.append(_pool().submit(Context().run, assist))
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as cause:  # Ctrl-C: the helpers start nothing more, and their kernels stop
        waiting.clear()
        causes.append(cause)
        raise
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(tasks))]


def slices(count: int, size: int) -> list[slice]:
    """`count` items cut into tasks of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, max(size, 1))]
