"""Launching kernels. A small call is nearly all launch overhead, so this is the hot path."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

# The launcher of a compiled kernel is private to Triton, so it is used only where it has been tested.
DIRECT = triton.__version__.split(".")[:2] in (["3", "6"], ["3", "8"])


class Queue(NamedTuple):
    """Where the launches of one call go, and for how many images."""

    images: int
    device: int
    stream: int | None

    @classmethod
    def of(cls, tensor: torch.Tensor, images: int) -> "Queue":
        device = tensor.get_device()  # -1 in Triton's interpreter
        stream = triton.runtime.driver.active.get_current_stream(device) if device >= 0 else None
        return cls(images, device, stream)


class Kernel:
    """A Triton kernel that is never specialised on a size, an offset or a stride, and fuses no arithmetic.

    One compilation then serves every call with the same dtypes and compile-time arguments. Finding it here
    and running it directly, as `torch.compile` does its own kernels, takes a third of Triton's usual time.
    """

    def __init__(self, function: Callable[..., None], warps: int) -> None:
        kinds = {name: given.annotation for name, given in inspect.signature(function).parameters.items()}
        run_time = [name for name, kind in kinds.items() if kind is not tl.constexpr]
        loose = [name for name in run_time if name != "scratch"]  # which is always aligned
        self.jit = triton.jit(function, do_not_specialize=loose, do_not_specialize_on_alignment=loose)
        self.options = {"num_warps": warps, "enable_fp_fusion": False}
        self.first_constant = len(run_time)
        self.compiled: dict[Hashable, Any] = {}

    def __call__(self, queue: Queue, programs: int, *arguments: Any, dtypes: Hashable = None) -> None:
        """Run `programs` programs on each image. `dtypes` are those of the tensors whose dtype varies."""
        key = queue.device, dtypes, arguments[self.first_constant :]
        if (compiled := self.compiled.get(key)) is None:
            self.compiled[key] = self.jit[queue.images, programs](*arguments, **self.options)
        elif DIRECT:
            handles = queue.stream, compiled.function, compiled.packed_metadata
            compiled.run(
                queue.images, programs, 1, *handles, None, None, None, *arguments
            )  # no profiler hooks
        else:
            compiled[queue.images, programs, 1](*arguments, stream=queue.stream)


def kernel(warps: int) -> Callable[[Callable[..., None]], Kernel]:
    return lambda function: Kernel(function, warps)
