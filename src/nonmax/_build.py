"""Which of the two builds this is."""

import os
from importlib.machinery import PathFinder

# Found without importing pathlib or the kernels' packages, which would slow the start.
_COMPILER = os.path.join(os.path.dirname(__file__), "_cpu", "compiler")  # noqa: PTH118, PTH120
IS_COMPILED = PathFinder.find_spec("_baseline", [_COMPILER]) is not None
