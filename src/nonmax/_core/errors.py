"""The error for bad input. Its message has parts, which each interface can say in its own terms."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Argument(NamedTuple):
    """The argument at fault."""

    name: str

    def __str__(self) -> str:
        return self.name


class Row(NamedTuple):
    """The first row at fault. The message must read well without it."""

    number: int

    def __str__(self) -> str:
        return f"in row {self.number}"


class Option(NamedTuple):
    """An option that the message speaks of, with or without a value."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is None else repr(self.value)}"


Part = str | Argument | Row | Option


class InputError(ValueError):
    """An argument, a row or a file cannot be used as it is.

    Attributes:
        argument: The name of the argument at fault, or None.
        row: The first row at fault, counted from 0, or None.
        option: The name of the option that would settle the matter, or None.
    """

    __module__ = "nonmax"

    def __init__(self, *parts: Part) -> None:
        self.parts = parts
        super().__init__(self.message(str))
        self.argument = next((part.name for part in parts if isinstance(part, Argument)), None)
        self.row = next((int(part.number) for part in parts if isinstance(part, Row)), None)
        self.option = next((part.name for part in parts if isinstance(part, Option)), None)

    def message(self, spell: Callable[[Part], str]) -> str:
        """The parts as `spell` has them, with a space before each but for punctuation."""
        words = filter(None, map(spell, self.parts))
        spaced = (word if word[:2] in (": ", "; ", ", ") else f" {word}" for word in words)
        return "".join(spaced).removeprefix(" ")

    def at(self, place: object) -> "InputError":
        """The same error, said of a place such as a file's line instead of a row."""
        placed = InputError(f"{place}:", *(part for part in self.parts if not isinstance(part, Row)))
        placed.row = self.row
        return placed
