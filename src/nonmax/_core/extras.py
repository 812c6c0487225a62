"""Optional dependencies: a missing one gives one line that says what to install."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that the extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'{error.name} is not installed: in a clone of nonmax, run pip install ".[{extra}]"'
        raise ModuleNotFoundError(message, name=error.name) from None
