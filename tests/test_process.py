"""nonmax among threads, forks, other processes and other processors."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import pytest
import scenes
from processes import run

import nonmax
from nonmax._core.threads import parallel_map


def test_a_numpy_caller_imports_no_extra():
    code = """
import sys, nonmax, nonmax.compat.opencv
[getattr(nonmax, name) for name in nonmax.__all__]
nonmax.nms([[0, 0, 1, 1]], [1])
print([name for name in ("torch", "triton", "polars", "pandas", "PIL", "cv2") if name in sys.modules])
"""
    assert run(code) == "[]"


def test_the_gil_is_released_for_many_boxes_but_not_for_a_few():
    code = """
import nonmax, numpy as np, scenes, sys, threading, time
boxes, scores = scenes.clusters(np.random.default_rng(0), 20_000)
nonmax.nms(boxes, scores)
turns = []
def count():
    while True:
        turns.append(time.sleep(0.001))
sys.setswitchinterval(1000)
threading.Thread(target=count, daemon=True).start()
for size, calls in (100, 20_000), (20_000, 500):
    before = len(turns)
    [nonmax.nms(boxes[:size], scores[:size]) for _ in range(calls)]
    print(len(turns) > before)
"""
    assert run(code).split() == ["False", "True"]


def test_a_processor_without_wide_vectors():
    code = """
import nonmax, numpy as np, oracle, scenes
for count in (50, 700, 4000):
    boxes, scores = scenes.borderline(np.random.default_rng(0), count, 0.6)
    print(np.array_equal(nonmax.nms(boxes, scores, 0.6), oracle.nms(boxes, scores, 0.6)))
"""
    assert run(code, NUMBA_CPU_NAME="generic", NONMAX_CPU="baseline").split() == ["True"] * 3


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
    assert run(code, NONMAX_THREADS=3, PYTHONWARNINGS="ignore") == "True True"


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
    assert sorted(parallel_map(lambda _: meeting.wait(), range(2))) == [0, 1]
    monkeypatch.setenv("NONMAX_THREADS", "1")
    assert set(parallel_map(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
    monkeypatch.setenv("NONMAX_THREADS", "all")
    with pytest.raises(ValueError, match="NONMAX_THREADS"):
        parallel_map(str, range(2))


def test_of_several_errors_the_first_tasks_is_raised(monkeypatch):
    monkeypatch.setenv("NONMAX_THREADS", "4")
    later_failed = threading.Event()

    def work(task):
        if task == 1:
            later_failed.wait(30)
        elif task == 2:
            later_failed.set()
        return 1 / 0 if task == 1 else [][task] if task else None

    with pytest.raises(ZeroDivisionError):
        parallel_map(work, range(3))


def test_each_task_runs_once(monkeypatch):
    monkeypatch.setenv("NONMAX_THREADS", "8")
    done = []
    parallel_map(done.append, range(20_000))
    assert sorted(done) == list(range(20_000))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the system has no timer signal")
def test_ctrl_c_at_any_moment_leaves_the_threads_working():
    code = """
import signal, threading
from nonmax._core.threads import parallel_map
signal.signal(signal.SIGALRM, signal.default_int_handler)
both = threading.Barrier(2)
parallel_map(lambda _: both.wait(), range(2))
for attempt in range(3000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 1e-7)
        while True:
            parallel_map(abs, range(2))
    except KeyboardInterrupt:
        pass
print(sorted(parallel_map(lambda _: both.wait(), range(2))))
"""
    assert run(code, NONMAX_THREADS=2) == "[0, 1]"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the system has no timer signal")
def test_ctrl_c_is_always_a_keyboard_interrupt():
    code = """
import nonmax, numpy as np, scenes, signal
boxes, scores = scenes.clusters(np.random.default_rng(0), 40_000)
head = np.random.default_rng(0).random((1, 84, 8400), np.float32) * 0.252
signal.signal(signal.SIGALRM, signal.default_int_handler)
for call in (
    lambda: nonmax.postprocess(head, "yolov8"),
    lambda: nonmax.nms(boxes, scores),
    lambda: nonmax.nms(boxes[:9000], scores[:9000]),
    lambda: nonmax.soft_nms(boxes[:9000], scores[:9000]),
):
    call()
    for attempt in range(20):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt * 1e-4)
            while True:
                call()
        except KeyboardInterrupt:
            print(".", end="")
"""
    assert run(code) == "." * 80


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the system has no timer signal")
@pytest.mark.parametrize("cause", ["KeyboardInterrupt", "TimeoutError"])
def test_a_signal_stops_a_call_that_would_take_hours_and_its_threads(cause):
    code = """
import nonmax, numpy as np, signal
low = np.arange(2e6)
bars = np.c_[0 * low, low, 0 * low + 2e6, low + 0.5]
bars[::2] = bars[::2, [1, 0, 3, 2]]
scores, classes = np.random.default_rng(0).random(len(low)), low // 1e6
def stop(*_):
    raise CAUSE
signal.signal(signal.SIGALRM, stop)
for call in (
    lambda n: nonmax.nms(bars[:n], scores[:n], 0.0, metric="giou"),
    lambda n: nonmax.soft_nms(bars[:n], scores[:n], classes=classes[:n]),
    lambda n: nonmax.fuse(bars[:n], scores[:n], 0.0, models=classes[:n], metric="giou"),
):
    before = call(300)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1)
        call(None)
    except CAUSE:
        print(repr(call(300)) == repr(before), end=" ")
"""
    assert run(code.replace("CAUSE", cause), NONMAX_THREADS=2) == "True True True"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the system has no timer signal")
def test_a_signal_is_heard_while_a_tree_is_built_or_a_grid_is_swept():
    code = """
import nonmax, numpy as np, signal
points = np.random.default_rng(0).random((3_000_000, 2)) * 5000
boxes, scores = np.hstack([points, points + 2]), np.random.default_rng(1).random(len(points))
def stop(_, frame):
    if frame.f_code.co_name == "raise_if_stopped":  # which only a running kernel calls
        raise TimeoutError
signal.signal(signal.SIGALRM, stop)
for call in (
    lambda n: nonmax.soft_nms(boxes[:n], scores[:n], max_detections=1),
    lambda n: nonmax.point_nms(points[:n], scores[:n], 2),
):
    before = call(5000)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        [call(None) for _ in range(20)]
    except TimeoutError:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(repr(call(5000)) == repr(before), end=" ")
"""
    assert run(code) == "True True"


def test_scenes_that_would_take_hours_if_every_pair_were_tested():
    code = """
import nonmax, numpy as np
count = 4_200_000
corners = np.stack(np.divmod(np.random.default_rng(0).permutation(count), 2048), axis=1) * 2.0
apart, scores = np.hstack([corners, corners + 1]), np.full(count, 0.0015)
outlier, far, piled = apart.copy(), apart.copy(), apart.copy()
outlier[5, ::2] += 2.0**40
far[::2] += 1e12
print(*(len(nonmax.nms(boxes, scores)) for boxes in (outlier, far, apart * 1e-25)))
piled[::2], scores[::2] = [0, 0, 5000, 5000], 0.002
print(len(nonmax.soft_nms(piled, scores)[0]))
"""
    assert run(code).split() == ["4200000"] * 3 + ["2100001"]


def test_the_package_can_be_looked_at_without_its_extras():
    code = """
import sys, pydoc
sys.modules.update(dict.fromkeys(["matplotlib", "PIL", "polars", "hotcoco", "torch"]))
import nonmax
print(hasattr(nonmax, "plot"), "Keep one box" in pydoc.render_doc(nonmax), nonmax.__version__)
try:
    from nonmax import tables
except ModuleNotFoundError as error:
    print(error)
"""
    assert run(code).splitlines() == [
        f"False True {version('nonmax')}",
        'polars is not installed: in a clone of nonmax, run pip install ".[tables]"',
    ]
