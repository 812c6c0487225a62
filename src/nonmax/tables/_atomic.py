"""Output that appears whole or not at all."""

import errno
import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nonmax._core.errors import InputError
from nonmax.tables._inputs import refuse_address


@contextmanager
def new_file(path: Path | None) -> Iterator[Any]:
    """Yield a stream whose bytes replace `path` if the block succeeds. None is standard output."""
    with _stream_to(path) as stream:
        if path is None or path.suffix.lower() != ".gz":
            yield stream
        else:
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                yield packed


@contextmanager
def _stream_to(path: Path | None) -> Iterator[Any]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.is_dir():
        raise InputError(f"{path} is a folder, and the output is one file")
    elif (descriptor := _descriptor(path)) is not None:  # opened anew, the file of `>> log` would start empty
        with os.fdopen(descriptor, "wb", closefd=False) as stream:
            yield stream
    elif path.exists() and not path.is_file():  # a pipe or a device must stay what it is
        with path.open("wb") as stream:
            yield stream
    else:
        with new_files(path) as new, new.open("wb") as stream:
            yield stream


def _descriptor(path: Path) -> int | None:
    """The open file that `path` names, as /dev/stdout and /dev/fd/3 do."""
    for _ in range(40):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


@contextmanager
def new_files(path: Path) -> Iterator[Path]:
    """Yield a path to write. If the block succeeds, that file and any beside it replace their namesakes."""
    with _scratch_beside(path) as (scratch, target):
        yield scratch / target.name
        for new in list(scratch.iterdir()):
            old = target.with_name(new.name)
            if old.exists() and (old.stat().st_nlink > 1 or not _take_on(old, new)):
                shutil.copyfile(new, old)  # the one way to keep its owner and its other names
            else:
                new.replace(old)


def _take_on(old: Path, new: Path) -> bool:
    """Give `new` the owner and the mode of `old`, and say whether that was allowed."""
    owner = old.stat().st_uid, old.stat().st_gid
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, *owner)
    shutil.copymode(old, new)
    return (new.stat().st_uid, new.stat().st_gid) == owner


@contextmanager
def new_folder(path: Path | None, is_output: Callable[[str], bool]) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` if the block succeeds.

    An existing folder is replaced only if `is_output` accepts the name of everything in it.
    """
    if path is None:
        raise InputError("a folder in gives a folder out: name it with -o")
    if path.exists() and not path.is_dir():
        raise InputError(f"a folder in gives a folder out, and {path} is none")
    for entry in path.iterdir() if path.exists() else ():
        if entry.is_dir() or not is_output(entry.name):
            raise InputError(f"replacing {path} would delete {entry.name}: name a new or empty folder")
    with _scratch_beside(path) as (scratch, target):
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        try:
            if target.exists():
                for file in new.iterdir():
                    if (target / file.name).exists():
                        _take_on(target / file.name, file)
                _take_on(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """A temporary folder on the same file system as `path`, and what `path` points to."""
    refuse_address(path)
    with suppress(FileNotFoundError):
        path.stat()  # raises for a loop of links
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
