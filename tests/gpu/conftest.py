"""These tests run the real kernels: on a GPU where there is one, else in Triton's interpreter."""

import os

import pytest
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture
def device(monkeypatch):
    """Where to put tensors so that they go to the kernels."""
    if DEVICE == "cpu":
        from nonmax import _gpu
        from nonmax._core.arrays import is_tensor
        from nonmax._gpu import greedy, heads, ranking, rows

        monkeypatch.setattr("nonmax._torch.devices.kernels_for", lambda device: _gpu)
        for module in "_api.nms", "_api.padded_nms", "heads._postprocess", "heads._padded_postprocess":
            monkeypatch.setattr(f"nonmax.{module}.stays_in_torch", is_tensor)
        # The interpreter is slow. With small chunks and runs, a few hundred boxes reach every path.
        monkeypatch.setattr(greedy, "LONE", greedy.Tiles(128, 32, 32, 64))
        monkeypatch.setattr(greedy, "WIDE", greedy.Tiles(64, 64, 32, 64))
        monkeypatch.setattr(greedy, "NARROW", greedy.Tiles(32, 32, 32, 32))
        monkeypatch.setattr(heads, "ROW_TILE", (128, 8))
        monkeypatch.setattr(rows, "BLOCK", 128)
        monkeypatch.setattr(rows, "FEW", 64)
        monkeypatch.setattr(rows, "FEW_BLOCK", 128)
        monkeypatch.setattr(rows, "FEW_PAIRS", 150**2)
        for name, size in {"FIRST_RUNS": 64, "FIRST_KEYS": 64, "RUNS": 4, "KEYS": 256, "PROGRAMS": 2}.items():
            monkeypatch.setattr(ranking, name, size)
    return DEVICE


@pytest.fixture
def only_kernels(device, monkeypatch):
    """Like `device`, but it is a failure if the CPU engine is asked instead."""
    monkeypatch.setattr("nonmax._api.nms.SHORT_PATH", {})
    for engine in "_core.hard_nms.suppress", "heads._pipeline.select":
        monkeypatch.setattr(f"nonmax.{engine}", lambda *_: pytest.fail("ran on the CPU"))
    return device


@pytest.fixture
def scale():
    """How many times larger the scenes must be to fill several chunks."""
    return 30 if DEVICE == "cuda" else 1
