"""The start of a process, for `scaling.py start`: time and memory up to a first NMS, and size on disk.

It measures the nonmax that is installed: run it from a source install, and from the compiled wheel.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution

from harness import duration, print_head, print_row, timed

from nonmax._build import IS_COMPILED

RUNS = 10
GIVEN = "import numpy as np; b, s = np.float32([[0, 0, 10, 10], [1, 0, 11, 10]]), np.float32([0.9, 0.8])"
PEAK = "print(next(line for line in open('/proc/self/status') if line.startswith('VmHWM')).split()[1])"
OURS = "import nonmax; nonmax.nms(b, s)"
FIRST_CALLS = {  # the code, and the packages that it needs besides NumPy
    "NumPy alone": ("", []),
    "nonmax": (OURS, ["nonmax"] if IS_COMPILED else ["nonmax", "numba", "llvmlite"]),
    "powerboxes": ("import powerboxes; powerboxes.nms(b, s.astype(float), 0.5, 0.0)", ["powerboxes"]),
    "OpenCV": ("import cv2; cv2.dnn.NMSBoxes(b, s, 0, 0.5)", ["opencv-python-headless"]),
    "torchvision": (
        "import torch, torchvision; torchvision.ops.nms(torch.tensor(b), torch.tensor(s), 0.5)",
        ["torch", "torchvision"],
    ),
}
OTHER_CALLS = [
    "nonmax.nms(b, s, classes=np.int32([0, 1]))",
    "nonmax.nms(b.astype(float), s, metric='diou')",
    "nonmax.nms(many, np.ones(len(many)))",
    "nonmax.nms(np.c_[b, s], s, box_format='cxcywh_deg')",
    "nonmax.nms(b[:, [[0, 1], [2, 1], [2, 3]]], s, box_format='polygon')",
    "nonmax.mask_nms(np.ones((2, 9, 9), bool), s)",
    "nonmax.point_nms(b[:, :2], s, 4)",
    "nonmax.soft_nms(b, s)",
    "nonmax.merge(b, s)",
    "nonmax.fuse(b, s, models=np.arange(2))",
    "nonmax.stitch(b, s, b)",
    "nonmax.explain(b, s)",
    "nonmax.iou(b, b)",
    "nonmax.postprocess(np.zeros((1, 84, 8400), np.float16), 'yolov8')",
]


def run(*statements, **settings):
    """What a new process prints, as a number, and the seconds that it lives."""
    command = [sys.executable, "-c", "\n".join([GIVEN, *statements])]
    output, seconds = timed(subprocess.check_output, command, env=os.environ | settings)
    return float(output), seconds


def megabytes(packages):
    files = [file.locate() for package in packages for file in distribution(package).files]
    return sum(file.stat().st_size for file in files if file.exists()) / 1e6


def first_call(code):
    """After a first `nms`, in a new process."""
    before = "import time; many = np.arange(40_000.0)[:, None] + [0, 0, 2, 2]; start = time.perf_counter()"
    return run(OURS, before, code, "print(time.perf_counter() - start)")[0]


def start():
    print_head("A new process, to its first NMS", "Time", "Over NumPy's", "Memory over NumPy's", "Installed")
    turns = [{name: run(code, PEAK) for name, (code, _) in FIRST_CALLS.items()} for _ in range(RUNS)]
    best = {name: [min(turn[name][at] for turn in turns) for at in (0, 1)] for name in FIRST_CALLS}
    least_memory, least_time = best["NumPy alone"]
    for name, (memory, seconds) in best.items():
        sizes = (memory - least_memory) * 1024 / 1e6, megabytes(FIRST_CALLS[name][1])
        print_row(
            name, duration(seconds), f"{seconds / least_time:.2f}x", *(f"{size:,.0f} MB" for size in sizes)
        )
    if IS_COMPILED:
        times = {code: min(first_call(code) for _ in range(3)) for code in OTHER_CALLS}
        slowest = max(times, key=times.get)
        print(f"\nOf {len(times)} other first calls, the slowest takes {duration(times[slowest])}: {slowest}")
    else:
        with tempfile.TemporaryDirectory() as cache:
            print(
                f"\nWith an empty cache, nonmax takes {duration(run(OURS, PEAK, NUMBA_CACHE_DIR=cache)[1])}"
            )
