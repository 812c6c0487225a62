"""Declaring an option, and reading one that lists several values."""

from typing import Any

from typer import Option

from nonmax._core.errors import InputError


def valued(metavar: str, help: str, **limits: Any) -> Any:
    return Option(metavar=metavar, help=help, **limits)


def numbers(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers with commas between, not {text!r}") from None


def names(text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")
