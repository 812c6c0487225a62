"""Making a function a torch operator. Exported programs hold the names and schemas, so these never change."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from nonmax._core.arrays import Function, is_traced

if not hasattr(torch.library, "custom_op"):
    raise ImportError(f"nonmax needs torch 2.4 or later for this, not {torch.__version__}")


def operator(name: str, fake: Callable[..., Any], waits: bool = False) -> Callable[[Function], Function]:
    """`fake` gives the shapes of the results. One that `waits` for the device cannot be in a CUDA graph."""

    def register(function: Function) -> Function:
        # Before torch 2.8 there is no such tag, and a result of unknown size keeps an operator out.
        tag = getattr(torch.Tag, "cudagraph_unsafe", None) if waits else None
        options: dict[str, Any] = {} if tag is None else {"tags": [tag]}
        traced = torch.library.custom_op(f"nonmax::{name}", function, mutates_args=(), **options)
        traced.register_fake(fake)

        def call(*arguments: Any) -> Any:
            # An eager call skips the operator, whose dispatch would add a quarter to a small call on a GPU.
            return (traced if is_traced() else function)(*arguments)

        return cast(Function, call)

    return register


def some_indices(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)
