"""JSON objects as columns, and columns as JSON objects."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._formats.delimited import json_of
from nonmax.tables._formats.json_text import Steps
from nonmax.tables._shapes import holds_shapes

RARE = 32  # a key that fewer than one record in so many has is no column, unless its name is known
EXACT = 2**53  # up to which a float holds every integer
NULL = type(None)


def frame_of(
    objects: list[dict[str, Any]], is_known: Callable[[str], bool]
) -> tuple[pl.DataFrame, dict[str, Steps]]:
    """A column for each key, "box.x1" for one in an inner object; and the keys that lead to each column."""
    found: dict[str, tuple[Steps, list[Any]]] = {}
    for steps, values in sorted(_leaves(objects, (), is_known), key=lambda leaf: len(leaf[0])):
        name = ".".join(map(str, steps))
        while name in found:  # both a key "a.b", and a key "b" inside "a"
            name += "_"
        found[name] = steps, values
    columns = [column(name, values, holds_shapes(name)) for name, (_, values) in found.items()]
    return pl.DataFrame(columns), {name: steps for name, (steps, _) in found.items()}


def _leaves(
    objects: list[Any], steps: Steps, is_known: Callable[[str], bool]
) -> Iterator[tuple[Steps, list[Any]]]:
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) > RARE or len(steps) > 1:  # else time would grow with the square of the number of records
        counts = Counter(chain.from_iterable(objects))
        keys = {
            k: None
            for k in keys
            if counts[k] * RARE > len(objects) or is_known(".".join([*map(str, steps), k]))
        }
    for key in keys:
        values = [record.get(key) for record in objects]
        nested = type(next((value for value in values if value is not None), None)) is dict
        if nested and not holds_shapes(key) and len(steps) < 3 and set(map(type, values)) <= {dict, NULL}:
            yield from _leaves([value or {} for value in values], (*steps, key), is_known)
        else:
            yield (*steps, key), values


def column(name: str, values: list[Any], whole: bool = False) -> pl.Series:
    """JSON values as a column: numbers or rows of them where that loses nothing, else text or objects."""
    kinds = set(map(type, values)) - {NULL}
    if kinds <= {int, float} and (numbers := _numbers(name, values, kinds)) is not None:
        return numbers
    if kinds in ({str}, {bool}):
        return pl.Series(name, values)
    if kinds == {list} and not whole and None not in values and len(set(map(len, values))) == 1:
        items = list(chain.from_iterable(values))
        inner = set(map(type, items))
        if items and inner <= {int, float} and (numbers := _numbers(name, items, inner)) is not None:
            return numbers.cast(pl.Float64).reshape((len(values), -1))
    if kinds & {list, dict}:
        return pl.Series(name, values, pl.Object)
    return pl.Series(name, [_text(value) for value in values], pl.String)


def _numbers(name: str, values: list[Any], kinds: set[type]) -> pl.Series | None:
    try:
        if float not in kinds:
            return pl.Series(name, values, pl.Int64 if kinds else pl.Null)
        numbers = pl.Series(name, values, pl.Float64)
        large = np.flatnonzero(np.abs(numbers.to_numpy()) >= EXACT).tolist() if int in kinds else []
        if not any(type(values[row]) is int for row in large):
            return numbers
        if all(value is None or value % 1 == 0 for value in values):
            return pl.Series(name, [value if value is None else int(value) for value in values], pl.Int64)
    except (OverflowError, TypeError):  # an integer too long for 64 bits
        pass
    return None


def _text(value: Any) -> str | None:
    if type(value) is float and value % 1 == 0 and abs(value) < EXACT:
        value = int(value)
    return value if value is None or type(value) is str else json.dumps(value)


def table_of(objects: list[dict[str, Any]], typed: bool) -> pl.DataFrame:
    """A column for each outer key. Lists and objects become JSON text, unless `typed` and all alike."""
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) * len(objects) > max(RARE * sum(map(len, objects)), 10**6):
        raise InputError(f"its records have {len(keys):,} different keys, and so make no table")
    columns = []
    for key in keys:
        values = [record.get(key) for record in objects]
        series = column(key, values, whole=key != "bbox")
        if series.dtype == pl.Object and typed and _are_alike(values):
            import pyarrow as pa

            series = pl.Series(key, pa.array(values))
        elif series.dtype == pl.Object:
            series = pl.Series(
                key, [None if v is None else json.dumps(v, ensure_ascii=False) for v in values], pl.String
            )
        columns.append(series)
    return pl.DataFrame(columns)


def _are_alike(values: list[Any]) -> bool:
    """Whether one Arrow type holds all the values, and gives them back."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {dict}:
        keys = values[0].keys()
        same_keys = bool(keys) and all(value.keys() == keys for value in values)
        return same_keys and all(_are_alike([value[key] for value in values]) for key in keys)
    if kinds == {list}:
        return _are_alike(list(chain.from_iterable(values)))
    return all(abs(value) < EXACT for value in values) if kinds <= {int, float} else len(kinds) == 1


def records_of(table: pl.DataFrame) -> str:
    """A JSON list with an object a row. An empty cell has no key; a column of JSON text goes in as JSON."""
    table = table.with_columns(pl.col(pl.Binary).bin.encode("hex"))
    members = pl.DataFrame(
        {str(at): f"{json.dumps(cells.name)}:" + _json(cells) for at, cells in enumerate(table)}
    )
    rows = members.select(pl.concat_str(pl.all(), separator=",", ignore_nulls=True)).to_series()
    return "[" + ("{" + rows + "}").str.join(",").item() + "]"


def _json(cells: pl.Series) -> pl.Series:
    if (
        cells.dtype == pl.String
        and cells.str.contains(r"^[\[{]").all()
        and all(map(_is_json, cells.drop_nulls()))
    ):
        return cells
    text = json_of(cells)
    if cells.dtype.is_float():  # JSON has no words for these, so they get Python's
        for word, number in [("Infinity", math.inf), ("-Infinity", -math.inf), ("NaN", math.nan)]:
            text = text.set((cells == number).fill_null(False), word)
    return text


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
