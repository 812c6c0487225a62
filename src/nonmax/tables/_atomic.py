"""Output that appears whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nonmax._core.errors import InputError


@contextmanager
def new_file(path: Path | None) -> Iterator[Any]:
    """Yield a stream whose bytes replace `path` if the block succeeds. None is standard output."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.is_dir():
        raise InputError(f"{path} is a folder, and the output is one file")
    elif path.exists() and not path.is_file():  # a pipe or a device must stay what it is
        with path.open("wb") as stream:
            yield stream
    else:
        with _scratch_beside(path) as (scratch, target):
            with (scratch / "new").open("wb") as stream:
                yield stream
            if target.exists():
                shutil.copymode(target, scratch / "new")
            (scratch / "new").replace(target)


@contextmanager
def new_folder(path: Path | None, is_output: Callable[[str], bool]) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` if the block succeeds.

    An existing folder is replaced only if `is_output` accepts the name of everything in it.
    """
    if path is None:
        raise InputError("a folder in gives a folder out: name it with -o")
    if path.exists():
        foreign = next(
            (entry for entry in path.iterdir() if entry.is_dir() or not is_output(entry.name)), None
        )
        if foreign is not None:
            raise InputError(f"replacing {path} would delete {foreign.name}: name a new or empty folder")
    with _scratch_beside(path) as (scratch, target):
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        try:
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """A temporary folder on the same file system as `path`, and what `path` points to."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"cannot write {path}: permission denied")
    with tempfile.TemporaryDirectory(prefix=".nonmax-", dir=target.parent) as scratch:
        try:
            yield Path(scratch), target
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror or error}") from error
