"""The types of kernels' parameters. A kernel's annotations are the one declaration of its signatures.

A parameter is an `int`, a `float`, a `bool`, an array as below, a tuple or NamedTuple of such, or a union.
A kernel that takes a `list` holds the GIL.
Each combination of the alternatives is a signature, and the wheel holds code for them all.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

# One alternative: a scalar's class, (np.ndarray, dtype, axes, strided), or a tuple's class and its items.
Type = Any
Signature = tuple[Type, ...]


class ArrayOf(NamedTuple):
    """An aligned NumPy array, C-contiguous unless `strided`."""

    axes: int
    dtypes: str  # the alternatives, with spaces between
    linked: bool = (
        False  # the linked arrays of a signature all take their first dtype, or all their second...
    )
    strided: bool = False


Bools = Annotated[np.ndarray, ArrayOf(1, "?")]
Rows = Annotated[np.ndarray, ArrayOf(1, "u4")]
Integers = Annotated[np.ndarray, ArrayOf(1, "i8")]
Doubles = Annotated[np.ndarray, ArrayOf(1, "f8")]
Reals = Annotated[np.ndarray, ArrayOf(1, "f4 f8")]
IntegerTable = Annotated[np.ndarray, ArrayOf(2, "i8")]
DoubleTable = Annotated[np.ndarray, ArrayOf(2, "f8")]
RealTable = Annotated[np.ndarray, ArrayOf(2, "f4 f8")]


@cache
def signatures(kernel: Callable[..., Any]) -> dict[Signature, Signature]:
    """Each signature of a kernel, under what `outline` makes of arguments that have it."""
    parameters = [kind for name, kind in kernel.__annotations__.items() if name != "return"]
    found: list[Signature] = []
    for link in range(max(map(_links, parameters))):
        found += product(*(_alternatives(kind, link) for kind in parameters))
    return {tuple(map(_outlined, signature)): signature for signature in found}


def outline(value: Any) -> Type:
    """The type of an argument. None for a list or a scalar: any number converts to the declared one."""
    if type(value) is np.ndarray:
        return np.ndarray, value.dtype, value.ndim
    return (type(value), *map(outline, value)) if isinstance(value, tuple) else None


def classes_in(kinds: Iterable[Type]) -> list[type]:
    """The classes of the tuples among these types, at any depth."""
    tuples = [kind for kind in kinds if isinstance(kind, tuple) and kind[0] is not np.ndarray]
    return [found for owner, *items in tuples for found in (owner, *classes_in(items))]


def _parts(annotation: Any) -> Iterable[Any]:
    return get_args(annotation) or getattr(annotation, "__annotations__", {}).values()


@cache
def _links(annotation: Any) -> int:
    if get_origin(annotation) is Annotated:
        array = annotation.__metadata__[0]
        return len(array.dtypes.split()) if array.linked else 1
    return max(map(_links, _parts(annotation)), default=1)


@cache
def _alternatives(annotation: Any, link: int) -> list[Type]:
    origin = get_origin(annotation) or annotation
    if origin in (int, float, bool, list):
        return [origin]
    if origin is Annotated:
        axes, dtypes, linked, strided = annotation.__metadata__[0]
        names = [dtypes.split()[link]] if linked else dtypes.split()
        return [(np.ndarray, np.dtype(name), axes, strided) for name in names]
    if origin in (Union, UnionType):
        return [kind for part in _parts(annotation) for kind in _alternatives(part, link)]
    if issubclass(origin, tuple):
        return list(product([origin], *(_alternatives(part, link) for part in _parts(annotation))))
    raise TypeError(f"a kernel cannot take {annotation}: see {__name__}")


def _outlined(kind: Type) -> Type:
    if not isinstance(kind, tuple):
        return None
    return kind[:3] if kind[0] is np.ndarray else (kind[0], *map(_outlined, kind[1:]))
