"""Compiling on first use, and the disk cache."""

import os
import shutil
from pathlib import Path

import pytest
from processes import finish, run, start

import nonmax
from nonmax._build import IS_COMPILED

pytestmark = pytest.mark.skipif(IS_COMPILED, reason="a compiled wheel compiles nothing")
# The smallest kernel whose answer comes from a function in another file.
PROBE = """
import nonmax
from nonmax._cpu.compiler.backend.drafts import draft
overlap = nonmax.iou([[0, 0, 4, 1]], [[0, 0, 1, 1]]).item()
print(overlap, "compiled" if draft.cache_info().misses else "cached")
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with no kernels cached, and the settings that make a process use it."""
    package = tmp_path / "site" / "nonmax"
    shutil.copytree(Path(nonmax.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    home = tmp_path / "home"
    return package, {
        "PYTHONPATH": package.parent,
        "HOME": home,
        "XDG_CACHE_HOME": home,
        "NUMBA_CACHE_DIR": None,
    }


def test_an_upgrade_never_runs_a_stale_kernel(installed):
    package, settings = installed
    assert [run(PROBE, **settings) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]
    callee = package / "_cpu" / "shapes" / "upright.py"
    callee.write_text(callee.read_text().replace("shared / whole", "2 * shared / whole"))
    assert run(PROBE, **settings) == "0.5 compiled"


def test_a_damaged_cache_is_rebuilt(installed):
    package, settings = installed
    run(PROBE, **settings)
    for saved in package.rglob("*.kernel"):
        saved.write_bytes(saved.read_bytes()[:-100])
    assert [run(PROBE, **settings) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]


def test_a_read_only_install_and_an_unwritable_home(installed):
    package, settings = installed
    (package / "_cpu" / "__pycache__").touch()  # a file in a folder's place stops even root
    assert [run(PROBE, **settings) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]
    shutil.rmtree(settings["HOME"])
    settings["HOME"].touch()
    assert run(PROBE, **settings) == "0.25 compiled"


def test_eight_processes_start_cold_at_once(tmp_path):
    code = (
        "import nonmax, numpy as np; print(nonmax.nms(np.{0}([[0, 0, 9, 9], [1, 0, 9, 9]]), np.{0}([1, 2])))"
    )
    for _ in ("cold", "from what they saved"):
        crowd = [start(code.format(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ["float32", "float64"] * 4]
        assert [finish(process) for process in crowd] == ["[1]"] * 8


def test_a_cache_that_numba_cannot_load_is_a_miss(installed):
    _, settings = installed
    run(PROBE, **settings)
    renamed = "from numba.core.compiler import CompileResult as C; del C._rebuild, C._reduce"
    assert run(renamed + PROBE, **settings) == "0.25 compiled"


def test_a_warmed_install_may_be_moved_or_zipped(installed, tmp_path):
    package, settings = installed
    run(PROBE, **settings)
    moved = package.parent.rename(tmp_path / "moved")
    archive = shutil.make_archive(tmp_path / "zipped", "zip", moved)
    assert [run(PROBE, **settings | {"PYTHONPATH": path}) for path in (moved, archive)] == ["0.25 cached"] * 2


def test_an_upgrade_of_a_zip_never_runs_a_stale_kernel(installed, tmp_path):
    package, settings = installed
    settings["PYTHONPATH"] = shutil.make_archive(tmp_path / "zipped", "zip", package.parent)
    assert [run(PROBE, **settings) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]
    callee = package / "_cpu" / "shapes" / "upright.py"
    callee.write_text(callee.read_text().replace("shared / whole", "2 * shared / whole"))
    shutil.make_archive(tmp_path / "zipped", "zip", package.parent)
    assert run(PROBE, **settings) == "0.5 compiled"


def test_numba_disable_jit_is_for_the_users_own_functions(tmp_path):
    code = """
import nonmax, numba
print(nonmax.nms([[0, 0, 9, 9], [1, 0, 9, 9]], [1, 2]), type(numba.njit(lambda: 0)).__name__)
"""
    assert run(code, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path) == "[1] function"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
@pytest.mark.parametrize("delay", [0.02, 0.2, 0.8])
def test_a_fork_while_another_thread_compiles(tmp_path, delay):
    code = f"""
import nonmax, os, signal, threading, time
call = lambda: nonmax.iou([[0, 0, 4, 1, 0]], [[0, 0, 1, 1, 0]], box_format="cxcywh_deg").item()
threading.Thread(target=call).start()
time.sleep({delay})
if os.fork() == 0:
    signal.alarm(120)
    os._exit(call() != 0.25)
print(os.wait()[1])
"""
    assert run(code, NUMBA_CACHE_DIR=tmp_path, PYTHONWARNINGS="ignore") == "0"
