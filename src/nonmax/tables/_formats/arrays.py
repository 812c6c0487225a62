"""JSON with a list a property, as from torchvision and MMDetection: {"boxes": [...], "scores": [...]}."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from nonmax._core.errors import InputError
from nonmax.tables import _names as usual
from nonmax.tables._columns import matching
from nonmax.tables._formats.coco import Coco
from nonmax.tables._formats.source import Parts
from nonmax.tables._inputs import text_of

RECORDS, ORDER = "detections", "\0order"
SHORT = 4  # a list of up to so many numbers, such as a size, may have as many as there are boxes by chance
MEASURES = re.compile(r"size|shape|scale|pad|dim|offset|origin|hw|wh", re.IGNORECASE)
OF_THE_IMAGE = re.compile(r"pad|(img|image|ori|input).*(size|shape)", re.IGNORECASE)
OF_EACH_BOX = re.compile(r"(pred)?(keypoints|keypointscores|landmarks|kpts|kps|maskcoef.*)")
BOX_COUNT = re.compile(r"(num|count)(of)?(valid)?(det|b?box|instance|obj|pred|result|face|person).*|count")

Keys = tuple[str, ...]  # from an object that holds boxes to one of its lists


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
            widths = _widths(holders)
            for holder, count in holders:
                _to_records(holder, count, widths)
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


def _lists(holder: dict[str, Any], keys: Keys = ()) -> Iterator[tuple[Keys, list[Any]]]:
    for key, value in holder.items():
        if type(value) is dict:
            yield from _lists(value, (*keys, key))
        elif type(value) is list:
            yield (*keys, key), value


def _widths(holders: list[tuple[dict[str, Any], int]]) -> dict[Keys, int | None]:
    """The lists that have the same number of entries a box in every image. None: that may be chance."""
    found = defaultdict(list)
    for holder, count in holders:
        for keys, value in _lists(holder):
            if value or not count:
                found[keys].append((value, count, holder))
    widths: dict[Keys, int | None] = {}
    for keys, images in found.items():
        longest, most, holder = max(images, key=lambda image: image[1])
        width, name = len(longest) // most if most else 1, ".".join(keys)
        if any(len(value) != width * count for value, count, _ in images):
            continue
        if (
            any(count != most for _, count, _ in images)
            or not most
            or OF_EACH_BOX.fullmatch(usual.plain(keys[-1]))
        ):
            widths[keys] = width
        elif len(longest) <= SHORT and (OF_THE_IMAGE if list in map(type, longest) else MEASURES).search(
            name
        ):
            continue
        elif width == 1 and (most > SHORT or _has(holder[keys[0]], most)):
            widths[keys] = width
        elif width == 1 or not isinstance(longest[0], str | dict):  # such as the names of all classes
            widths[keys] = None
    return widths


def _has(value: Any, count: int) -> bool:
    """Whether it is a list of so many, or an object of such lists."""
    if type(value) is dict:
        return bool(value) and all(_has(inner, count) for inner in value.values())
    return type(value) is list and len(value) == count


def _parent(node: dict[str, Any], keys: Keys) -> dict[str, Any]:
    return reduce(lambda outer, key: outer.setdefault(key, {}), keys[:-1], node)


def _to_records(holder: dict[str, Any], count: int, widths: dict[Keys, int | None]) -> None:
    lists = {keys: value for keys, value in _lists(holder) if keys in widths and (value or not count)}
    holder[ORDER] = json.dumps([list(holder), [(keys, widths[keys]) for keys in lists], count])
    holder[RECORDS] = [{} for _ in range(count)]
    for keys, value in lists.items():
        if width := widths[keys]:
            cells = value if width == 1 else [value[at : at + width] for at in range(0, len(value), width)]
            for record, cell in zip(holder[RECORDS], cells, strict=True):
                (_parent(record, keys) if keys[1:] else record)[keys[-1]] = cell
            if keys[1:]:
                _parent(holder, keys)[keys[-1]] = None  # which keeps its place
            else:
                del holder[keys[0]]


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
    for keys, width in lists:
        if width:
            cells = [_parent(record, keys).get(keys[-1]) for record in records]
            flat = (entry for cell in cells for entry in cell or [None] * width)
            _parent(holder, keys)[keys[-1]] = cells if width == 1 else list(flat)
        elif len(records) != count:
            raise InputError(
                f"{'.'.join(keys)!r} is as long as if it had entries for each box, perhaps by chance."
                " If it has, put it beside the boxes with a list a box; if not, remove it"
            )
    counts = (key for key in order if BOX_COUNT.fullmatch(usual.plain(key)) and holder[key] == count)
    holder |= dict.fromkeys(counts, len(records))
    return {key: holder[key] for key in order}
