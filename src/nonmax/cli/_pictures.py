"""Writing the picture that a subcommand has made."""

from pathlib import Path
from typing import TYPE_CHECKING

from nonmax._core.errors import InputError
from nonmax.cli._terminal import say
from nonmax.plot import Animation
from nonmax.tables._atomic import new_file

if TYPE_CHECKING:  # nonmax.plot says what to install if Pillow is missing
    from PIL.Image import Image

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".gif": "GIF", ".pdf": "PDF"}


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a name that is no picture's or that is an input's."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot write a picture to {path}: end its name in one of {', '.join(FORMATS)}")
    if path.exists() and any(
        other is not None and other.exists() and path.samefile(other) for other in inputs
    ):
        raise InputError(f"{path} is an input: write the picture elsewhere")


def write_picture(picture: "Image | Animation", path: Path) -> None:
    kind = FORMATS[path.suffix.lower()]
    with new_file(path) as stream:
        if kind == "JPEG" and not isinstance(picture, Animation):
            picture.save(stream, kind, quality=82, subsampling=0, optimize=True)  # keeps thin lines in colour
        else:
            picture.save(stream, kind)
    say(f"wrote {path}")
