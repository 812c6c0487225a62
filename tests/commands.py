"""Running the command inside the test's own process."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from nonmax.cli import main


class Printed(NamedTuple):
    out: str
    err: str


def call(arguments):
    """The exit status, or the message that took its place, and what was printed."""
    out, err = TextIOWrapper(BytesIO(), "utf-8", write_through=True), StringIO()
    with (
        patch.object(sys, "argv", ["nonmax", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return stop.value.code, Printed(out.buffer.getvalue().decode(), err.getvalue())


def succeeds(*arguments):
    """What the command printed."""
    status, printed = call(arguments)
    assert status == 0, status
    return printed


def fails(*arguments):
    """The command's one-line message."""
    status, printed = call(arguments)
    assert isinstance(status, str) and "\n" not in status and not printed.out, (status, printed)
    return status


def save(name, content):
    """Write text, or anything else as JSON."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path
