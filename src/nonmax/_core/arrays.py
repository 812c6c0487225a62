"""NumPy or torch in, the same kind out. Torch is never imported: a caller with a tensor already has it."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from nonmax._core.errors import Argument, InputError, Row

if TYPE_CHECKING:
    import typing_extensions
    from torch import Tensor

    # The kind of a result: a tensor if the first argument is one, and else NumPy.
    Array = typing_extensions.TypeVar("Array", np.ndarray, Tensor, default=np.ndarray)
else:
    Array, Tensor = TypeVar("Array"), np.ndarray


class Table(Protocol):
    """A column or a frame of pandas, Polars and the like."""

    def to_numpy(self) -> np.ndarray: ...


ArrayLike: TypeAlias = np.ndarray | Tensor | Table | Sequence[Any]
First: TypeAlias = Array | np.ndarray | Table | Sequence[Any]  # an `ArrayLike` that decides the result's kind
Function = TypeVar("Function", bound=Callable[..., Any])


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_traced() -> bool:
    """Whether torch, which must be imported, is recording the call to replay it on other values."""
    return _is_compiling() or sys.modules["torch"].jit.is_tracing()


def _is_compiling() -> bool:
    compiler: Any = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_compiling") and compiler.is_compiling()  # new in torch 2.3


def stays_in_torch(value: Any) -> bool:
    """Whether `value` is a tensor that is on a CUDA device, or is being traced and may have no values."""
    return is_tensor(value) and (value.is_cuda or is_traced())


def outside_graphs(function: Function) -> Function:
    """Have `torch.compile` run a function as it is. It would otherwise try to trace the kernels, and fail."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if _is_compiling():
            return sys.modules["torch.compiler"].disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(Function, call)


def to_numpy(value: Any, name: str) -> np.ndarray:
    """View `value` as a NumPy array, copying only what is on another device or in a dtype NumPy lacks."""
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        try:
            return value.numpy()
        except (TypeError, RuntimeError):  # on a GPU, requires grad, or bfloat16
            value = value.detach().cpu()
            foreign = (
                value.is_floating_point() and value.element_size() < 4 and str(value.dtype) != "torch.float16"
            )
            return (value.float() if foreign else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(Argument(name), "is not an array: its rows differ in length") from error
    if array.size and (ma := sys.modules.get("numpy.ma")):  # which is slow to import
        _refuse_masked(ma, value, name)
    return array


def _refuse_masked(ma: Any, value: Any, name: str) -> None:
    """What lies under a mask is no value, and `np.asarray` would lay it bare."""
    if isinstance(value[0] if isinstance(value, list | tuple) else value, ma.MaskedArray):
        mask = np.atleast_1d(ma.getmaskarray(ma.asarray(value)))
        if mask.any():
            row = Row(int(mask.reshape(len(mask), -1).any(axis=1).argmax()))
            raise InputError(Argument(name), "has a masked value", row, ": drop such rows, or use filled()")


def like(given: Any, result: np.ndarray) -> Any:
    """`result` as the kind of array that `given` is, on its device. Objects stay in NumPy."""
    if type(given) is np.ndarray or not is_tensor(given) or result.dtype == object:
        return result
    if given.is_cpu:
        return sys.modules["torch"].from_numpy(result)
    if given.is_mps and result.dtype == np.float64:  # MPS has no float64
        result = result.astype(np.float32)
    return sys.modules["torch"].from_numpy(result).to(given.device)
