"""Lines of text cut into fields, and a preset's names for them."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nonmax.tables._cell_values import floats_in

# One field without a name; any number of them; any number of x, y pairs.
SKIPPED, MANY, OUTLINE = "_", "...", "polygon"


def separator_of(line: str) -> str:
    if ";" in line or "\t" in line:
        return ";" if ";" in line else "\t"
    return "," if "," in line and not re.search(r"\d +[-\d]", line) else " "  # "1 0,5" has a decimal comma


def split(lines: pl.Series, separator: str) -> pl.Series:
    """A list of fields a line."""
    text = lines.str.replace_all('"', "", literal=True).str.strip_chars()
    if separator.isspace():
        return text.str.replace_all(r"\s\s+|\t", " ").str.split(" ")
    return text.str.strip_chars_end(separator).str.split(separator)


class Preset(NamedTuple):
    """The names of a line's fields, and how to tell a file that has them."""

    format: str
    spelling: str  # as --columns takes them; those in brackets may be missing
    bears_out: Callable[["Fields"], Any] = lambda fields: True  # which lines could be of this preset
    proof: Callable[["Fields", list[str]], Any] = lambda fields, files: True  # needed to take it unasked
    unmistakable: bool = False  # what bears this out is no other format
    file: str = "image"  # what each file of a folder is

    @property
    def names(self) -> list[str]:
        return self.spelling.replace("[", "").replace("]", "").split(",")

    @property
    def needed(self) -> int:
        """How many names a line must have."""
        return len(self.names) - self.spelling.count("[")

    @property
    def variadic(self) -> int | None:
        """Which name stands for any number of fields."""
        return next((at for at, name in enumerate(self.names) if name in (MANY, OUTLINE)), None)

    @property
    def scored(self) -> bool:
        return not {"score", "confidence"}.isdisjoint(self.names)

    def __str__(self) -> str:
        return self.spelling


class Fields:
    """The fields of some lines under a preset's names: `fields["cx"]` is a number or NaN a line."""

    def __init__(self, lists: pl.Series, preset: Preset) -> None:
        self.lists, self.preset = lists, preset
        self._read: dict[str, np.ndarray] = {}
        self.sizes = lists.list.len().to_numpy().astype(np.int64)
        # How many fields the name that stands for any number has in each line.
        self.spanned = np.maximum(self.sizes - preset.needed + 1, 0)
        if OUTLINE in preset.names and len(preset.names) > preset.needed:  # an odd field is the optional one
            self.spanned -= self.spanned % 2

    @cached_property
    def have_the_size(self) -> np.ndarray:
        preset = self.preset
        if preset.variadic is None:
            return (self.sizes >= preset.needed) & (self.sizes <= len(preset.names))
        if OUTLINE in preset.names:
            return (self.spanned >= 6) & (self.spanned % 2 == 0)
        return self.sizes >= preset.needed - 1

    def text(self, at: int) -> pl.Series:
        """The field of the preset's name number `at`, or the list of them."""
        variadic = self.preset.variadic
        if at == variadic:
            return self.lists.list.slice(at, pl.lit(pl.Series(self.spanned)))
        index: Any = at if variadic is None or at < variadic else pl.Series(self.spanned + at - 1)
        texts = self.lists.list.get(index, null_on_oob=True).str.strip_chars()
        return texts.set(texts == "", None) if (texts == "").any() else texts

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            self._read[name] = floats_in(self.text(self.preset.names.index(name))).to_numpy()
        return self._read[name]

    def all_of(self, names: str) -> np.ndarray:
        """A row of numbers for each name."""
        return np.array([self[name] for name in names.split()])

    def has(self, name: str) -> np.ndarray:
        return self.text(self.preset.names.index(name)).is_not_null().to_numpy()

    @cached_property
    def many(self) -> list[np.ndarray]:
        """Each line's numbers under the name that stands for any number of them."""
        assert self.preset.variadic is not None
        lists = self.text(self.preset.variadic)
        sizes = lists.list.len().to_numpy()
        return np.split(floats_in(lists.filter(sizes > 0).explode()).to_numpy(), sizes.cumsum()[:-1])
