"""Plain threads over kernels that release the GIL.

Numba's own thread pools are unsafe under fork. `ThreadPoolExecutor` takes its locks in Python, where Ctrl-C
can leave one held for good.
"""

import atexit
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import cache, partial
from threading import Lock, Thread
from typing import TypeVar

from nonmax._cpu.interrupts import stop_causes

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count() -> int:
    """NONMAX_THREADS, or else the number of cores that this process may use."""
    if setting := os.environ.get("NONMAX_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"NONMAX_THREADS must be a whole number from 1 up, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self) -> None:
        from queue import SimpleQueue  # not at the top, for a quick start

        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.size = 0

    def submit(self, jobs: list[Callable[[], None]]) -> None:
        with suppress(RuntimeError):  # no new threads while Python shuts down
            while self.size < len(jobs):
                thread = Thread(target=self.serve, name="nonmax", daemon=True)
                thread.start()
                self.size += 1
                atexit.register(self.stop, thread)
            for job in jobs:
                self.jobs.put(job)

    def serve(self) -> None:
        while job := self.jobs.get():
            job()
            del job  # with the arrays of its call
        self.jobs.put(None)  # for the next thread

    def stop(self, thread: Thread) -> None:
        self.jobs.put(None)
        thread.join()


_pool = cache(_Pool)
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
    errors: dict[int, BaseException] = {}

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

    def assist(turn: "Lock") -> None:
        if turn.acquire(blocking=False):  # else the caller has finished without it
            stop_causes.set(causes)
            try:
                drain()
            except BaseException as error:
                errors[-1] = error
            turn.release()

    turns, causes = [Lock() for _ in range(min(thread_count(), len(tasks)) - 1)], stop_causes.get([])
    try:
        _pool().submit([partial(Context().run, assist, turn) for turn in turns])
        drain()
        for turn in turns:
            turn.acquire()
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
