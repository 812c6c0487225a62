"""What the command says beside its result. It all goes to standard error, so results can be piped."""

import ast
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_KEYWORD = re.compile(
    r"(?<!\S)(\w+_columns?|(?:box_)?format|method|metric|sigma|weights|conf_type)="
    r"(\[(?:'[^']*'(?:, )?)*\]|'\w*'|(?![^\s,]))"
)
_RENAMED = {"iou_threshold": "--iou", "score_threshold": "--score", "max_detections": "--max-detections"}


def one_line(error: Exception) -> str:
    """An error's message, with Python's keyword arguments spelled as the command's options."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return printable(f"{error.filename}: {error.strerror}")
    message = _KEYWORD.sub(_as_option, str(error) or "out of memory")
    return printable(re.sub(rf"(?<!\S)({'|'.join(_RENAMED)})(?= )", lambda name: _RENAMED[name[1]], message))


def _as_option(keyword: re.Match[str]) -> str:
    option = "--" + keyword[1].replace("_", "-")
    if not keyword[2]:
        return option
    value = ast.literal_eval(keyword[2])
    if value == []:
        return "--one-image"
    return f"{option} {shlex.quote(value if isinstance(value, str) else ','.join(value))}"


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
