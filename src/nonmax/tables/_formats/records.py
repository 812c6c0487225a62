"""JSON records, which may lie in one list, inside their images, or under their images' keys."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables import _names as usual
from nonmax.tables._changes import changes
from nonmax.tables._columns import Hints, has_boxes, lacks_classes, matching, moments
from nonmax.tables._formats.json_columns import column
from nonmax.tables._formats.json_text import Document, Listing, Steps, with_values
from nonmax.tables._formats.source import Parts, Source, write_bytes
from nonmax.tables._inputs import OPENING, suffix_of, text_of
from nonmax.tables._methods import Survivors
from nonmax.tables._names import plain

LINES = (".jsonl", ".ndjson", ".geojsonl")
# Keys that say what lies under them, and not whose it is.
CONTAINERS = {"annotations", "predictions", "detections", "results", "result", "features", "images", "frames"}
CONTAINERS |= {"objects", "boxes", "instances", "data", "outputs", "output", "items"}
KEYS = "image_key", "key"  # the columns for the keys above a list, as they look like an image's name or not
INHERITED = {*usual.GROUPS, *usual.CLASSES, *usual.MODELS}
KNOWN = {*INHERITED, *usual.SCORES, *usual.PACKED_BOXES, *usual.OUTLINES, "shapetype"}


class Records(Source):
    """Everything around the records is kept, and a record that does not change goes out byte for byte."""

    unit = "record"
    document: Document
    paths: dict[str, Steps]  # to each column's value in a record

    def parse(self, is_record: Any) -> Document:
        lines = suffix_of(self.path) in LINES or self.format == "jsonl"
        text = text_of(self.data, self.path)
        lines |= bool(re.match(r"\s*{.*}[ \t\r]*\n\s*{", text[:OPENING]))
        return Document(self.path, text, is_record).read(lines)

    def is_known(self, name: str) -> bool:
        """Whether a column of this name matters, however few records have it."""
        hints = self.hints
        several = *(hints.box_columns or ()), *(hints.group_columns or ())
        given = hints.score_column, hints.class_column, *several
        return (
            plain(name.rpartition(".")[2]) in (*usual.SCORES, *usual.ANGLES)
            or plain(name) in KNOWN
            or any(plain(other or "-").startswith(plain(name) or "-") for other in given)
        )

    def place(self, row: int) -> str:
        return self.document.place(row)

    @cached_property
    def owners(self) -> np.ndarray:
        """The number of each record's list."""
        sizes = [len(listing.rows) for listing in self.document.lists]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def filled(self) -> list[int]:
        """The numbers of the lists that have records."""
        return [number for number, listing in enumerate(self.document.lists) if listing.rows]

    @cached_property
    def surroundings(self) -> list[dict[str, Any]]:
        """For each list, what the objects around it say of its image, class, model or tile, and its keys."""
        return [dict(self._around(listing)) for listing in self.document.lists]

    def _around(self, listing: Listing) -> Iterator[tuple[str, Any]]:
        for holder in listing.holders:
            if len(holder) > 200:  # it maps images to lists
                continue
            for name, value in _scalars(holder):
                if plain(name) in INHERITED or plain(name).startswith(tuple(usual.TILE_PREFIXES)):
                    yield name, value
        keys = [step for step in listing.steps if isinstance(step, str) and plain(step) not in CONTAINERS]
        if keys:
            key = "/".join(keys)
            yield "image_key" if re.search(r"\d|\.[A-Za-z]+$", key) else "key", key

    def inherited(self, own: list[str]) -> pl.DataFrame:
        """The columns that the records get from what lies around them."""
        names = dict.fromkeys(name for at in self.filled for name in self.surroundings[at] if name not in own)
        lists = pl.DataFrame(
            [column(name, [around.get(name) for around in self.surroundings]) for name in names]
        )
        columns = lists[self.owners].get_columns() if names else []
        if "list" in (self.hints.group_columns or ()) and "list" not in (*own, *names):
            columns.append(pl.Series("list", self.owners + 1))
        return pl.DataFrame(columns)

    def keep_lists_apart(self) -> None:
        """Unless the records say themselves which image they are of, each list is one."""
        columns, count = self.columns, len(self.filled)
        if columns.groups_chosen:
            if "key" in self.frame and "key" not in columns.groups and lacks_classes(columns, self.hints):
                self.columns = replace(columns, maybe_classes=(*columns.maybe_classes, "key"))
            return
        own = matching([name for name in columns.groups if name in self.paths], usual.IMAGES)
        keys = [name for name in KEYS if name in self.frame.columns and name not in self.paths]
        varying = [name for name in keys if self.frame[name].n_unique() > 1]
        self.frame = self.frame.with_columns(pl.col(keys).fill_null(""))
        # One key above all the records is no image, unless it looks like one and they name none.
        named = [name for name in columns.groups if name not in keys or not own]
        groups = tuple(dict.fromkeys([*named, *varying]))
        if count > 1 and not own:
            lists = self.frame.select(*groups, pl.Series("list", self.owners + 1))
            if not groups or lists.select(groups).n_unique() < lists.n_unique():
                self.frame, groups = self.frame.with_columns(lists["list"]), (*groups, "list")
        if (count > 1 or groups != columns.groups) and groups != ("key",):  # such a key may be a class
            columns = replace(columns, maybe_images=moments(columns.maybe_images))
        self.columns = replace(columns, groups=groups).not_asking([*groups, *keys])

    def new_values(self, survivors: Survivors) -> dict[int, dict[Steps, Any]]:
        """What changes in each surviving record, by its place among them."""
        values: dict[int, dict[Steps, Any]] = {}
        if survivors.are_unchanged:
            return values
        records = [self.document.values[row] for row in survivors.rows.tolist()]
        for name, (at, cells) in changes(self.frame[survivors.rows], self.columns, survivors).items():
            for row, cell in zip(at.tolist(), cells.tolist(), strict=True):
                values.setdefault(row, {}).update(self.placed(records[row], name, cell))
        return values

    def placed(self, record: dict[str, Any], name: str, cell: Any) -> dict[Steps, Any]:
        """What a column's new cell changes in a record."""
        if name not in self.paths:
            raise InputError(
                f"{self.path}: {name!r} would change, but lies outside the records: convert to CSV first"
            )
        return {self.paths[name]: cell}

    def texts(self, survivors: Survivors) -> list[str]:
        """The text of each surviving record."""
        texts = self.document.texts(survivors.rows.tolist())
        for row, values in self.new_values(survivors).items():
            texts[row] = with_values(texts[row], values)
        return texts

    def members(self, parts: Parts) -> dict[str, Any]:
        """New values for members of the outermost object."""
        return {}

    def write(self, parts: Parts, output: Path | None) -> None:
        write_bytes(output, self.text(parts).encode())

    def text(self, parts: Parts) -> str:
        """This file with the survivors of all the parts."""
        lists: list[list[str]] = [[] for _ in self.document.lists]
        for source, survivors in parts:
            texts, owners = source.texts(survivors), source.owners[survivors.rows]
            numbers, starts = np.unique(owners, return_index=True)
            for number, start, stop in zip(numbers.tolist(), starts, [*starts[1:], len(texts)], strict=False):
                lists[number if source is self else self._list_for(source, number)] += texts[start:stop]
        return self.document.holding(lists, self.members(parts))

    def _list_for(self, other: "Records", number: int) -> int:
        """Which of this file's lists is of the same image as the other's."""
        if len(self.filled) == len(other.filled) == 1 and not set(self.columns.groups) - set(self.paths):
            return self.filled[0]
        if (found := self._identities.get(other.identity(number))) is None:
            place = other.place(other.document.lists[number].rows[0])
            raise InputError(
                f"{self.path} has no place for the image of {place}:"
                " put first a file that lists every image, or write CSV or Parquet"
            )
        return found

    def identity(self, number: int) -> str:
        around = self.surroundings[number]
        position = self.document.lists[number].steps if "list" in self.columns.groups else ()
        return repr([position, *(around.get(name) for name in [*self.columns.groups, *KEYS])])

    @cached_property
    def _identities(self) -> dict[str, int]:
        lists = self.document.lists  # of an image's lists, one that has records is the surest
        order = sorted(
            range(len(lists)),
            key=lambda at: (bool(lists[at].rows), plain(str(lists[at].steps[-1:])) in CONTAINERS),
        )
        return {self.identity(number): number for number in order}


def _scalars(holder: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's numbers and texts, and those of an inner object such as "image" as "image.name"."""
    for key, value in holder.items():
        if isinstance(value, str | int | float):
            yield prefix + key, value
        elif type(value) is dict and not prefix and plain(key) in (*usual.GROUPS, *usual.TILE_PREFIXES):
            yield from _scalars(value, f"{key}.")


def _is_no_field(key: str, member: Any) -> bool:
    """Whether it holds the records, as in {"boxes": [{...}]}, or the names of a category's keypoints."""
    if type(member) is not list:
        return False
    first = set(map(type, member[:1]))
    return (plain(key) in CONTAINERS and first <= {dict}) or (key == "keypoints" and first == {str})


class RecordFinder:
    """Tells a detection from an object that only holds detections, by its keys."""

    def __init__(self, hints: Hints) -> None:
        self.hints, self.scores = hints, {*usual.SCORES, plain(hints.score_column or "score")}
        self.seen: dict[tuple[str, ...], tuple[bool, bool]] = {}

    def __call__(self, steps: Steps, value: dict[str, Any]) -> bool:
        has_shape, has_score = self.judge(value)
        if has_score or not has_shape:
            return has_shape
        inner = (member[0] for member in value.values() if type(member) is list and member)
        return not any(type(first) is dict and all(self.judge(first)) for first in inner)

    def judge(self, value: dict[str, Any]) -> tuple[bool, bool]:
        """Whether it has a shape, and whether a score."""
        names = [key for key, member in value.items() if not _is_no_field(key, member)]
        for key, member in value.items():
            if type(member) is dict:
                names += [f"{key}.{inner}" for inner in islice(member, 20)]
        if (fields := tuple(names)) not in self.seen:
            has_shape = has_boxes(fields, self.hints) or {"translation", "size", "rotation"} <= {*fields}
            self.seen[fields] = has_shape, not self.scores.isdisjoint(map(plain, fields))
        return self.seen[fields]
