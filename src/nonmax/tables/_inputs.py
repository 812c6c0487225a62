"""The bytes of an input: a file, a pipe or standard input, compressed or not."""

import gzip
import re
import sys
import zlib
from pathlib import Path

from nonmax._core.errors import InputError

STANDARD = Path("-")
OPENING = 1 << 16  # bytes, in which a format shows
GZIP = b"\x1f\x8b"
PARQUET_SUFFIXES = (".parquet", ".pq", ".geoparquet")


def name_of(path: Path) -> Path:
    """What messages call it."""
    return Path("standard input") if path == STANDARD else path


def suffix_of(path: Path) -> str:
    """The suffix that tells the format: ".csv" for "a.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refuse_address(path: Path) -> None:
    """Say what "s3://bucket/a.csv" is, since "No such file" would not be true."""
    scheme, *rest = path.parts or [""]
    if re.fullmatch(r"[A-Za-z][\w+.-]+:", scheme) and not Path(scheme).exists():
        raise InputError(
            f"{scheme}//{'/'.join(rest)} is an address, and nonmax takes only local files:"
            " copy it, or pipe it through -"
        )


def opening_of(path: Path) -> bytes | None:
    """The start of a plain file. None for what a library cannot open by its name, or read twice."""
    if path == STANDARD or not path.is_file() or not str(path.absolute()).isprintable():
        return None
    with path.open("rb") as file:
        opening = file.read(OPENING)
    return None if opening.startswith(GZIP) else opening


def read_bytes(path: Path) -> bytes:
    data = sys.stdin.buffer.read() if path == STANDARD else path.read_bytes()
    try:
        return gzip.decompress(data) if data.startswith(GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name_of(path)} is a damaged gzip file: {error}") from None


def text_of(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def utf8_name(path: Path) -> str:
    """The path for a library that takes only text."""
    try:
        return str(path.absolute()).encode().decode()
    except UnicodeEncodeError:
        raise InputError(
            f"{path}: the name is not UTF-8, which this format's reader needs: rename it"
        ) from None


def parquet_files(path: Path) -> list[Path]:
    """The files in and below a folder, part 2 before part 10. A name starting with . or _ is not data."""
    files = (file for file in path.rglob("*") if file.suffix.lower() in PARQUET_SUFFIXES and file.is_file())
    data = (file for file in files if not any(part[0] in "._" for part in file.relative_to(path).parts))
    return sorted(
        data, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)), file)
    )
