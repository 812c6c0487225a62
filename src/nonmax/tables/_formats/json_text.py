"""JSON as text with positions, so that a record goes out byte for byte and an error has a line."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from nonmax._core.errors import InputError

Key = str | int
Steps = tuple[Key, ...]  # the way from the top of a file to a value
Span = tuple[int, int]
DEPTH = 8  # how far down records are looked for

_decode = json.JSONDecoder().raw_decode
_space: Any = re.compile(r"[ \t\r\n]*").match
_key = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"[ \t\r\n]*:[ \t\r\n]*').match
_next = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|([]}]))").match


def scan(text: str, start: int, read: Callable[[Key, int], int]) -> int:
    """Where the object or list at `start` ends. `read` takes a member's key and start to its end."""
    closing = "}" if text[start] == "{" else "]"
    position = _space(text, start + 1).end()
    if text.startswith(closing, position):
        return position + 1
    for key in count():
        if closing == "}":
            if (named := _key(text, position)) is None:
                break
            key, position = _decode(text, position)[0], named.end()
        if (after := _next(text, read(key, position))) is None or after[1] not in (None, closing):
            break
        if after[1]:
            return after.end()
        position = after.end()
    return _decode(text, start)[1]  # which raises the error that says what is wrong, and where


def with_values(text: str, values: dict[Steps, Any]) -> str:
    """An object with the value at the end of each way replaced, if it differs, and nothing else touched."""
    edits: list[tuple[Span, str]] = []
    inner = {steps[:depth] for steps in values for depth in range(1, len(steps))}

    def read(steps: Steps, start: int) -> int:
        if not steps or steps in inner:
            return scan(text, start, lambda key, start: read((*steps, key), start))
        old, end = _decode(text, start)
        if steps in values and old != values[steps]:
            edits.append(((start, end), json.dumps(values[steps])))
        return end

    read((), 0)
    return replaced(text, edits)


def replaced(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    pieces: list[str] = []
    position = 0
    for (start, end), new in sorted(edits):
        pieces += text[position:start], new
        position = end
    return "".join([*pieces, text[position:]])


class Listing(NamedTuple):
    """One list of records, perhaps empty."""

    steps: Steps
    holders: tuple[dict[Key, Any], ...]  # the members of each object around it, from the top, but for lists
    inside: int  # just after its opening bracket
    rows: range  # of the document's records


@dataclass
class Document:
    """A file's lists of records, wherever they lie in it."""

    path: Path
    text: str
    is_record: Callable[[Steps, dict[str, Any]], bool]  # asked of the first object in each list
    lists: list[Listing] = field(default_factory=list)
    values: list[dict[str, Any]] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    members: dict[Key, Span] = field(default_factory=dict)  # of the outermost object
    has_lines: bool = False

    def read(self, lines: bool = False) -> "Document":
        """Find the records. With `lines`, the text is JSON Lines: a list without brackets and commas."""
        if not self.text.strip():
            raise InputError(f"{self.path} is empty")
        try:
            start = _space(self.text).end()
            end = self._lines(start) if lines else self._visit((), (), start)[1]
            if (rest := _space(self.text, end).end()) < len(self.text):
                raise json.JSONDecodeError("Extra data", self.text, rest)
        except json.JSONDecodeError as error:
            early = not self.text[error.pos :].strip()
            cause = "the file ends early" if early else f"{error.msg} at column {error.colno}"
            raise InputError(f"{self.path}, line {error.lineno}: invalid JSON: {cause}") from None
        except RecursionError:
            raise InputError(f"{self.path}: the JSON is nested too deeply") from None
        if set(map(type, self.values)) - {dict}:
            row = next(row for row, value in enumerate(self.values) if type(value) is not dict)
            raise InputError(f"{self.place(row)}: expected an object with a box and a score")
        return self

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.text.count(chr(10), 0, self.starts[row]) + 1} (record {row + 1})"

    def texts(self, rows: Iterable[int]) -> list[str]:
        text, starts, ends = self.text, self.starts, self.ends
        return [text[starts[row] : ends[row]] for row in rows]

    def member(self, key: str) -> Any:
        """A member of the outermost object, or None."""
        return _decode(self.text, self.members[key][0])[0] if key in self.members else None

    def holding(self, lists: Sequence[list[str]], members: dict[str, Any]) -> str:
        """The file with other records in its lists, spaced as they were, and with new `members`."""
        edits = [(self.members[key], json.dumps(value)) for key, value in members.items()]
        for (_, _, inside, rows), records in zip(self.lists, lists, strict=True):
            span = (self.starts[rows[0]], self.ends[rows[-1]]) if rows else (inside, inside)
            between = self.text[self.ends[rows[0]] : self.starts[rows[1]]] if len(rows) > 1 else None
            edits.append((span, (between or ("\n" if self.has_lines and not inside else ", ")).join(records)))
        return replaced(self.text, edits)

    def keep_only(self, lists: list[Listing]) -> None:
        """Take the other lists for no records."""
        rows = [row for listing in lists for row in listing.rows]
        if len(rows) < len(self.values):
            self.values = [self.values[row] for row in rows]
            self.starts, self.ends = ([places[row] for row in rows] for places in (self.starts, self.ends))
        bounds = pairwise(accumulate((len(listing.rows) for listing in lists), initial=0))
        self.lists = [old._replace(rows=range(*new)) for old, new in zip(lists, bounds, strict=True)]

    def _visit(self, steps: Steps, holders: tuple[dict[Key, Any], ...], start: int) -> tuple[Any, int]:
        """The value at `start`, with None for a list, and its end."""
        text, opening = self.text, self.text[start : start + 1]
        if opening not in ("[", "{") or len(steps) > DEPTH:
            return _decode(text, start)
        if opening == "{":
            return self._object(steps, holders, start)
        position = _space(text, start + 1).end()
        if not text.startswith(("{", "[", "]", "null"), position):
            return _decode(text, start)
        if text[position] == "]" or (
            text[position] == "{" and self.is_record(steps, _decode(text, position)[0])
        ):
            first = len(self.values)
            end = scan(text, start, self._record)
            self.lists.append(Listing(steps, holders, start + 1, range(first, len(self.values))))
            return None, end
        return None, scan(text, start, lambda index, start: self._visit((*steps, index), holders, start)[1])

    def _object(self, steps: Steps, holders: tuple[dict[Key, Any], ...], start: int) -> tuple[Any, int]:
        members: dict[Key, Any] = {}

        def read(key: Key, start: int) -> int:
            members[key], end = self._visit((*steps, key), (*holders, members), start)
            if not steps:
                self.members[key] = start, end
            return end

        return members, scan(self.text, start, read)

    def _record(self, key: Key, start: int) -> int:
        value, end = _decode(self.text, start)
        self.values.append(value)
        self.starts.append(start)
        self.ends.append(end)
        return end

    def _lines(self, start: int) -> int:
        self.has_lines, first = True, _decode(self.text, start)[0]
        are_records, index = type(first) is dict and self.is_record((), first), 0
        while start < len(self.text):
            end = self._record(index, start) if are_records else self._visit((index,), (), start)[1]
            start, index = _space(self.text, end).end(), index + 1
        if are_records:
            self.lists.append(Listing((), (), 0, range(len(self.values))))
        return start
