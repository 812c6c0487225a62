"""Kernels that were compiled on first use, kept on disk. Any failure here is a miss.

Numba's own cache watches only the file that defines a kernel, so it goes stale when a callee changes, and
processes that start together race for its index. This one is stamped with every kernel source, and keeps
one atomically written file for each signature.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

KERNELS = files("nonmax._cpu")  # which may lie in a zip file


def _sources(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


# Taken at import, so that an upgrade under a running process cannot stamp old code as new.
SOURCES = b""
with suppress(Exception):
    SOURCES = b"".join(sha256(source).digest() for source in _sources(KERNELS))


def _folders() -> Iterator[Any]:
    """Where kernels are looked for. They are saved to the first that can be written."""
    if not SOURCES:  # as in a frozen program: nothing would tell a stale kernel
        return
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "nonmax")
        return
    yield KERNELS / "__pycache__"
    with suppress(Exception):
        from platformdirs import user_cache_path

        yield user_cache_path("nonmax", appauthor=False)


def read(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(Exception):
            saved = (folder / name).read_bytes()
            if saved[:32] == sha256(SOURCES + saved[32:]).digest():
                return saved[32:]
    return None


def write(name: str, payload: bytes) -> None:
    for folder in _folders():
        with suppress(Exception):
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{name}.{os.urandom(8).hex()}"
            try:
                draft.write_bytes(sha256(SOURCES + payload).digest() + payload)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            return
