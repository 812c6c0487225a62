"""JSON as text with positions, so that a record goes out byte for byte and an error has a line."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._atomic import new_file
from nonmax.tables._formats.source import Parts, Source, read_text
from nonmax.tables._methods import Survivors

Key = str | int

_decode = json.JSONDecoder().raw_decode
_space = re.compile(r"\s*").match
_colon = re.compile(r"\s*:\s*").match
_next = re.compile(r"\s*(?:(,)\s*|[]}])").match


def members(text: str, start: int = 0, stop_at: Sequence[str] = ()) -> Iterator[tuple[Key, Any, int, int]]:
    """The key, value, start and end of each member of the object or list at `start`.

    A list under a key in `stop_at` is not read: it comes last, with its start alone.
    """
    is_object, index = text[start] == "{", 0
    position = _space(text, start + 1).end()  # type: ignore[union-attr]
    while index or not text.startswith(("]", "}"), position):
        key: Key = index
        if is_object:
            key, position = _decode(text, position)
            position = _expect(_colon(text, position), "':'", text, position).end()
            if key in stop_at and text.startswith("[", position):
                yield key, None, position, -1
                return
        value, end = _decode(text, position)
        yield key, value, position, end
        after = _expect(_next(text, end), "','", text, end)
        if after[1] is None:
            return
        position, index = after.end(), index + 1


def _expect(match: re.Match[str] | None, what: str, text: str, position: int) -> re.Match[str]:
    if match is None:
        raise json.JSONDecodeError(f"Expecting {what}", text, position)
    return match


def with_value(text: str, keys: Sequence[Key], value: Any) -> str:
    """`text` with the value at the end of `keys` replaced, if it differs, and nothing else touched."""
    old, start, end = None, 0, len(text)
    for key in keys:
        old, start, end = next(member[1:] for member in members(text, start) if member[0] == key)
    return text if old == value else text[:start] + json.dumps(value) + text[end:]


@dataclass(frozen=True)
class Records:
    """A file's list of objects: the whole file, or one member of it."""

    path: Path
    text: str
    opening: int  # where the list starts
    values: list[dict[str, Any]]
    starts: list[int]
    ends: list[int]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.text.count(chr(10), 0, self.starts[row]) + 1} (record {row + 1})"

    def own_text(self, row: int) -> str:
        return self.text[self.starts[row] : self.ends[row]]

    def holding(self, records: list[str]) -> str:
        """The file with `records` in place of its own, spaced as they were."""
        if not self.values:
            return self.text[: self.opening + 1] + ", ".join(records) + self.text[self.opening + 1 :]
        between = self.text[self.ends[0] : self.starts[1]] if len(self.values) > 1 else ", "
        return self.text[: self.starts[0]] + between.join(records) + self.text[self.ends[-1] :]


class JsonSource(Source):
    unit = "record"
    records: Records

    @abstractmethod
    def texts(self, survivors: Survivors) -> list[str]:
        """The text of each surviving record."""

    def place(self, row: int) -> str:
        return self.records.place(row)

    def write(self, parts: Parts, output: Path | None) -> None:
        records = [record for source, kept in parts for record in source.texts(kept)]
        with new_file(output) as stream:
            stream.write(self.records.holding(records).encode())


def read_records(path: Path, keys: Sequence[str]) -> Records:
    """Read a list of objects that is the whole file, or lies under one of `keys`."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty")
    try:
        opening = top = _space(text).end()  # type: ignore[union-attr]
        if text.startswith("{", top):
            opening = next((start for _, _, start, end in members(text, top, keys) if end < 0), top)
        if not text.startswith("[", opening):
            json.loads(text)
            raise InputError(
                f"{path}: expected a JSON list of records, or an object with one under {keys[0]!r}"
            )
        records = Records(path, text, opening, [], [], [])
        for _, value, start, end in members(text, opening):
            records.values.append(value)
            records.starts.append(start)
            records.ends.append(end)
        _check_the_rest(records)
    except json.JSONDecodeError as error:
        cause = (
            "the file ends early" if not text[error.pos :].strip() else f"{error.msg} at column {error.colno}"
        )
        raise InputError(f"{path}, line {error.lineno}: invalid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply") from None
    for row, value in enumerate(records.values):
        if type(value) is not dict:
            raise InputError(f"{records.place(row)}: expected an object with a box and a score")
    return records


def _check_the_rest(records: Records) -> None:
    try:
        json.loads(records.holding([]))
    except json.JSONDecodeError:
        json.loads(records.text)  # the same fault, at its true position


def column(name: str, values: list[Any]) -> pl.Series:
    """JSON values as a column: numbers or lists of them where they all are, else text."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {int} or kinds in ({str}, {bool}):
            return pl.Series(name, values, dtype=None if kinds != {int} else pl.Int64)
        if kinds <= {int, float}:
            return pl.Series(name, values, dtype=pl.Float64)
        if kinds == {list} and len(set(map(len, values))) == 1:
            items = list(chain.from_iterable(values))
            if items and set(map(type, items)) <= {int, float}:
                return pl.Series(name, items, dtype=pl.Float64).reshape((len(values), -1))
    except (OverflowError, TypeError):  # an integer too long for 64 bits, or a null among lists
        pass
    return pl.Series(
        name, [v if v is None or type(v) is str else json.dumps(v) for v in values], dtype=pl.String
    )


def frame_of(objects: list[dict[str, Any]]) -> tuple[pl.DataFrame, dict[str, tuple[str, ...]]]:
    """A column for each key, "box.x1" for one in an inner object; and the keys that lead to each column."""
    columns, paths = [], {}
    for key in dict.fromkeys(chain.from_iterable(objects)):
        values = [record.get(key) for record in objects]
        if any(values) and all(value is None or (type(value) is dict and value) for value in values):
            frame, inner_paths = frame_of([value or {} for value in values])
            columns += [series.alias(f"{key}.{series.name}") for series in frame]
            paths.update({f"{key}.{name}": (key, *path) for name, path in inner_paths.items()})
        else:
            columns.append(column(key, values))
            paths[key] = (key,)
    return pl.DataFrame({series.name: series for series in columns}), paths
