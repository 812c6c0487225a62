"""What the interpreter cannot show: the machine code, and the way it is launched."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock, Mock

import pytest
import torch


def test_no_approximate_or_fused_arithmetic_on_sm_90():
    script = Path(__file__).with_name("compile_for_hopper.py")
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    kernels = json.loads(subprocess.check_output([sys.executable, script], env=environment))
    assert {"list_rows", "list_head", "report", "merge_runs", "compare_chunk", "resolve_chunk", "finish"} <= {
        name for name, _ in kernels
    }
    for name, ptx in kernels:
        assert ".target sm_90" in ptx
        arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|rcp|fma|mad)\.[\w.]*f(?:32|64)\b", ptx))
        # Without ".rn" the assembler is free to fuse a multiply and an add.
        assert all(re.fullmatch(r"(add|sub|mul|div)\.rn\.f\d\d", one) for one in arithmetic), arithmetic
        assert ("div.rn.f64" in arithmetic) == (name in ("compare_chunk", "finish"))


def test_a_direct_launch_passes_what_triton_would(monkeypatch):
    import triton
    from triton.compiler import CompiledKernel

    from nonmax._gpu.greedy import resolve_chunk
    from nonmax._gpu.launch import Queue

    for hook in "launch_enter_hook", "launch_exit_hook":
        monkeypatch.setattr(triton.knobs.runtime, hook, None)
    monkeypatch.setattr("nonmax._gpu.launch.DIRECT", True)
    compiled = Mock(launch_metadata=lambda *_: None)
    monkeypatch.setattr(resolve_chunk, "compiled", {(0, None, ()): compiled})
    resolve_chunk(Queue(images=3, device=0, stream=77), 5, "argument")
    CompiledKernel.__getitem__(compiled, (3, 5, 1))("argument", stream=77)
    ours, theirs = compiled.run.call_args_list
    assert ours == theirs


def test_an_untested_triton_is_launched_by_its_public_interface(monkeypatch):
    from nonmax._gpu.greedy import resolve_chunk
    from nonmax._gpu.launch import Queue

    compiled = MagicMock()
    monkeypatch.setattr("nonmax._gpu.launch.DIRECT", False)
    monkeypatch.setattr(resolve_chunk, "compiled", {(0, None, ()): compiled})
    resolve_chunk(Queue(images=3, device=0, stream=77), 5, "argument")
    assert compiled.mock_calls == [
        ("__getitem__", ((3, 5, 1),), {}),
        ("__getitem__()", ("argument",), {"stream": 77}),
    ]


@pytest.mark.parametrize(
    ("capability", "version", "cause"), [((7, 5), "3.8.0", "capability 8.0"), ((9, 0), "3.1.0", "not 3.1.0")]
)
def test_a_gpu_without_kernels_gets_a_warning_that_says_why(monkeypatch, capability, version, cause):
    from nonmax._torch.devices import kernels_for

    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda device: capability)
    monkeypatch.setattr("triton.__version__", version)
    with pytest.warns(UserWarning, match=cause):
        assert kernels_for.__wrapped__(torch.device("cuda")) is None
