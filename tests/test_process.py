"""nonmax among threads, forks, other processes and other processors."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scenes

import nonmax
from nonmax._cpu.threads import spread

TESTS = Path(__file__).parent
# The smallest kernel whose answer comes from a function in another file.
PROBE = """
import nonmax
from nonmax._cpu.pairwise import each_with_each
overlap = nonmax.iou([[0, 0, 4, 1]], [[0, 0, 1, 1]]).item()
print(overlap, "cached" if each_with_each.stats.cache_hits else "compiled")
"""


def start(code, **settings):
    environment = {name: str(value) for name, value in {**os.environ, **settings}.items() if value}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=environment, cwd=TESTS, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return output.strip()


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
    assert [finish(start(PROBE, **settings)) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]
    callee = package / "_cpu" / "overlap.py"
    callee.write_text(callee.read_text().replace("shared / whole", "2 * shared / whole"))
    assert finish(start(PROBE, **settings)) == "0.5 compiled"


def test_a_damaged_cache_is_rebuilt(installed):
    package, settings = installed
    finish(start(PROBE, **settings))
    for saved in package.rglob("*.kernel"):
        saved.write_bytes(saved.read_bytes()[:-100])
    assert [finish(start(PROBE, **settings)) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]


def test_a_read_only_install_and_an_unwritable_home(installed):
    package, settings = installed
    (package / "_cpu" / "__pycache__").touch()  # a file in a folder's place stops even root
    assert [finish(start(PROBE, **settings)) for _ in range(2)] == ["0.25 compiled", "0.25 cached"]
    shutil.rmtree(settings["HOME"])
    settings["HOME"].touch()
    assert finish(start(PROBE, **settings)) == "0.25 compiled"


def test_eight_processes_start_cold_at_once(tmp_path):
    code = (
        "import nonmax, numpy as np; print(nonmax.nms(np.{0}([[0, 0, 9, 9], [1, 0, 9, 9]]), np.{0}([1, 2])))"
    )
    for _ in ("cold", "from what they saved"):
        crowd = [start(code.format(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ["float32", "float64"] * 4]
        assert [finish(process) for process in crowd] == ["[1]"] * 8


def test_a_numpy_caller_imports_no_extra():
    code = """
import sys, nonmax, nonmax.compat.opencv
[getattr(nonmax, name) for name in nonmax.__all__]
nonmax.nms([[0, 0, 1, 1]], [1])
print([name for name in ("torch", "triton", "polars", "pandas", "PIL", "cv2") if name in sys.modules])
"""
    assert finish(start(code)) == "[]"


def test_a_processor_without_wide_vectors():
    code = """
import nonmax, numpy as np, oracle, scenes
for count in (50, 700, 4000):
    boxes, scores = scenes.borderline(np.random.default_rng(0), count, 0.6)
    print(np.array_equal(nonmax.nms(boxes, scores, 0.6), oracle.nms(boxes, scores, 0.6)))
"""
    assert finish(start(code, NUMBA_CPU_NAME="generic")).split() == ["True"] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_a_child_forked_after_threads_were_used():
    code = """
import multiprocessing, nonmax, numpy as np, scenes, threading
boxes, scores = scenes.clusters(np.random.default_rng(0), 100_000)
def work(_):
    return nonmax.nms(boxes, scores).sum(), threading.active_count() > 1
wanted = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(4)) == [wanted] * 4, wanted[1])
"""
    assert finish(start(code, NONMAX_THREADS=3, PYTHONWARNINGS="ignore")) == "True True"


def test_calls_from_many_threads(monkeypatch):
    monkeypatch.setenv("NONMAX_THREADS", "4")
    inputs = [scenes.clusters(np.random.default_rng(count), count) for count in [40, 900, 5000, 70_000] * 4]

    def work(scene):
        classes = np.arange(len(scene[1])) % 3
        results = nonmax.nms(*scene), *nonmax.soft_nms(*scene, classes=classes), nonmax.merge(*scene).boxes
        return [result.tobytes() for result in results]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, inputs)) == list(map(work, inputs))


def test_nonmax_threads_limits_the_cores(monkeypatch):
    meeting = threading.Barrier(2, timeout=30)
    monkeypatch.setenv("NONMAX_THREADS", "2")
    assert sorted(spread(lambda _: meeting.wait(), range(2))) == [0, 1]
    monkeypatch.setenv("NONMAX_THREADS", "1")
    assert set(spread(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
    monkeypatch.setenv("NONMAX_THREADS", "all")
    with pytest.raises(ValueError, match="NONMAX_THREADS"):
        spread(str, range(2))
