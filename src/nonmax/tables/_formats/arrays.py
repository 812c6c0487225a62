"""JSON with a list a property, as from torchvision and MMDetection: {"boxes": [...], "scores": [...]}."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nonmax.tables import _names as usual
from nonmax.tables._columns import matching
from nonmax.tables._formats.coco import Coco
from nonmax.tables._formats.source import Parts
from nonmax.tables._inputs import text_of

RECORDS, ORDER = "detections", "\0order"
SHORT = 4  # a list of up to so many numbers, such as a size, may have as many as there are boxes by chance
MEASURES = re.compile(r"size|shape|scale|pad|dim|offset|origin|hw|wh", re.IGNORECASE)
OF_THE_IMAGE = re.compile(r"pad|(img|image|ori|input).*(size|shape)", re.IGNORECASE)


class Arrays(Coco):
    """Read as if each such object held a list of records, and written back as lists."""

    def load(self) -> None:
        text = text_of(self.data, self.path)
        try:
            tree = json.loads(text)
            holders = list(_holders(tree))
        except (ValueError, RecursionError):  # reading it as records will say where
            holders = []
        if holders:
            # A list is a property if it has an entry a box in every image that has it.
            members = [(key, value, count) for holder, count in holders for key, value in holder.items()]
            others = {key for key, value, count in members if value and not _has(value, count)}
            if max(count for _, count in holders) <= SHORT:
                others |= {key for key, value, _ in members if value and _is_of_the_image(key, value)}
            for holder, count in holders:
                lists = {
                    key: value for key, value in holder.items() if key not in others and _has(value, count)
                }
                holder[ORDER] = json.dumps([list(holder), _as_columns([], lists), count])
                holder[RECORDS] = _as_records({key: holder.pop(key) for key in lists})
            self.data = json.dumps(tree).encode()
        indent = re.match(r"\s*[\[{]\r?\n([ \t]+)", text)
        self.indent, self.converted = indent[1] if indent else None, bool(holders)
        self.ascii = text.isascii()
        super().load()

    def place(self, row: int) -> str:
        return f"{self.path}, record {row + 1}" if self.converted else super().place(row)

    def text(self, parts: Parts) -> str:
        text = super().text(parts)
        if not self.converted:
            return text
        return json.dumps(
            json.loads(text, object_hook=_as_lists), indent=self.indent, ensure_ascii=self.ascii
        )


def _has(value: Any, count: int) -> bool:
    """Whether it is a list of so many, or an object of such lists."""
    if type(value) is dict:
        return bool(value) and all(_has(inner, count) for inner in value.values())
    return type(value) is list and len(value) == count


def _is_of_the_image(key: str, value: Any) -> bool:
    if type(value) is dict:
        return all(_is_of_the_image(*member) for member in value.items())
    is_flat = type(value) is list and list not in map(type, value)
    return bool((MEASURES if is_flat else OF_THE_IMAGE).search(key))


def _as_records(lists: Any) -> list[Any]:
    if type(lists) is list:
        return lists
    return [dict(zip(lists, row, strict=True)) for row in zip(*map(_as_records, lists.values()), strict=True)]


def _as_columns(records: list[Any], like: Any) -> Any:
    """The inverse of `_as_records(like)`."""
    if type(like) is list:
        return records
    return {key: _as_columns([(record or {}).get(key) for record in records], like[key]) for key in like}


def _holders(node: Any) -> Iterator[tuple[dict[str, Any], int]]:
    """Each object with a list of scores and as many boxes, and that number."""
    if type(node) is dict and RECORDS not in node:
        scores, boxes = (matching(list(node), names) for names in (usual.SCORES, usual.PACKED_BOXES))
        if scores and boxes and type(node[boxes[0]]) is list and _has(node[scores[0]], len(node[boxes[0]])):
            yield node, len(node[boxes[0]])
            return
    for inner in node.values() if type(node) is dict else node if type(node) is list else ():
        yield from _holders(inner)


def _as_lists(holder: dict[str, Any]) -> dict[str, Any]:
    if ORDER not in holder:
        return holder
    (order, lists, count), records = json.loads(holder[ORDER]), holder[RECORDS]
    holder |= _as_columns(records, lists)
    holder |= {key: len(records) for key in order if re.match("num_|count", key) and holder[key] == count}
    return {key: holder[key] for key in order}
