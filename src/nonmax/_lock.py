"""The lock that is held while code is imported or compiled.

A fork waits for it. The child would otherwise inherit locks of Python's and Numba's that no thread releases.
"""

import os
from threading import RLock
from typing import Any

from nonmax._build import IS_COMPILED

if not IS_COMPILED:
    # Numba logs, so a fork must take the lock of `logging` after ours. The hook registered last runs first.
    import logging  # noqa: F401

loading = RLock()
fork_waits_for: list[Any] = [loading]  # add to it only while holding `loading`


def _acquire() -> None:
    for lock in fork_waits_for:
        lock.acquire()


def _release() -> None:
    for lock in reversed(fork_waits_for):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)
