"""What the command says beside its result. It all goes to standard error, so results can be piped."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
