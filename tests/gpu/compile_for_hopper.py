"""Compile the kernels that typical calls launch for sm_90, without a GPU, and print their PTX as JSON.

It is a script because a process that uses Triton's interpreter cannot also compile.
"""

import json
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from nonmax import _gpu
from nonmax._gpu.launch import Kernel

triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
)
compiled = {}


def compile_only(kernel, queue, programs, *arguments, dtypes=None):
    binary = kernel.jit.warmup(*arguments, grid=(1,), **kernel.options)
    compiled[binary.hash] = binary.name, binary.asm["ptx"]


Kernel.__call__ = compile_only
boxes, scores = torch.zeros(1, 9000, 4), torch.zeros(1, 9000)
_gpu.padded_nms(boxes, scores, None, _gpu.Request(0.5, 0.0, 10, "xyxy", "iou"))
_gpu.padded_nms(boxes[:, :9], scores[:, :9], scores[:, :9], _gpu.Request(0.5, 0.0, 10, "cxcywh", "diou"))
head, floors = torch.zeros(1, 200, 85), torch.zeros(80)
_gpu.padded_postprocess(head.mT, _gpu.Selection(False, 80, 0.0, None, 1.0, False, False), 0.5, 10)
selection = _gpu.Selection(True, 80, 0.0, floors, 1.0, True, True)
_gpu.postprocess(head.half(), selection, 0.5, 10, torch.zeros(1, 3, 4))
print(json.dumps(list(compiled.values())))
