"""What the command says beside its result. It all goes to standard error, so results can be piped."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nonmax._core.errors import Argument, InputError, Option, Part

FLAGS = {
    "iou_threshold": "--iou",
    "threshold": "--iou",
    "score_threshold": "--score",
    "sigmas": "--sigmas",
    "max_detections": "--max-detections",
}


def one_line(error: Exception) -> str:
    """An error's message, with Python's keyword arguments spelled as the command's options."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(
        error.message(as_flag) if isinstance(error, InputError) else str(error) or "out of memory"
    )


def as_flag(part: Part) -> str:
    if isinstance(part, Argument):
        return FLAGS.get(part.name, part.name)
    if not isinstance(part, Option):
        return str(part)
    flag = FLAGS.get(part.name, "--" + part.name.replace("_", "-"))
    if part.value is None or part.value is True:
        return flag
    if part == ("group_columns", []):
        return "--one-image"
    values = part.value if isinstance(part.value, list) else [part.value]
    return f"{flag} {shlex.quote(','.join(map(str, values)))}"


def printable(text: str) -> str:
    """`text` on one line, with the control characters that a file may have put in it spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that names the step now running, shown with a clock if there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("", total=None)
        yield lambda step: display.update(task, description=printable(step), refresh=True)
