"""The `nonmax` command. A subcommand has its options in `_options.py`, and a file that is imported to run it.

It reports a user's mistake by raising `ValueError` or `OSError`.
"""

import atexit
import gc
import signal
import sys

from nonmax._core.extras import needs_extra
from nonmax.cli._terminal import one_line


def main() -> None:
    """Run the command, turning a failure into one line on standard error and exit status 1."""
    # Searching Numba's modules or a JSON file's records for cycles, now or at exit, only costs time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for name in ("SIGTERM", "SIGHUP"):  # as an exception, so that a half-written output is removed
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    try:
        with needs_extra("cli"):
            from nonmax.cli._app import app
        app(prog_name="nonmax")
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        sys.exit(f"nonmax: {one_line(error)}")
