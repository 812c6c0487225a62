"""YOLO, MOT and DOTA: a box a line and no header, in one .txt file or a folder of them."""

import re
from abc import abstractmethod
from pathlib import Path

import numpy as np
import polars as pl

from nonmax.tables._atomic import new_file, new_folder
from nonmax.tables._columns import Hints
from nonmax.tables._editing import edited
from nonmax.tables._formats.source import Parts, Source, read_text
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import refuse

CORNERS = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
FILLED = r"^[ \t,;]*[^\s,;#]"  # neither blank nor a comment
CLASS_LISTS = ("classes.txt", "labels.txt")  # what labelling tools leave beside the boxes


def text_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() == ".txt" and file.name[0] != ".")


def first_line(text: str) -> str:
    found = re.search(f"(?m){FILLED}.*", text.replace("\r", "\n"))
    return found[0].strip() if found else ""


def separator_of(line: str) -> str:
    if ";" in line or "\t" in line:
        return ";" if ";" in line else "\t"
    return "," if "," in line and not re.search(r"\d +[-\d]", line) else " "  # "1 0,5" has a decimal comma


def _lines_of(texts: dict[str, str]) -> pl.DataFrame:
    """The file, number and text of each line that holds anything."""
    lines = pl.col("text").str.replace_all("\r\n?", "\n").str.split("\n")
    numbers = pl.int_ranges(1, pl.col("text").list.len() + 1)
    files = pl.DataFrame({"file": list(texts), "text": list(texts.values())}).cast(pl.String)
    numbered = files.with_columns(lines).with_columns(line=numbers).explode("text", "line")
    return numbered.filter(pl.col("text").str.contains(FILLED))


class PlainText(Source):
    @abstractmethod
    def layout(self, sizes: pl.Series) -> tuple[list[str], Hints]:
        """Name the leading fields and their roles, given how many fields each line has."""

    def load(self) -> None:
        self.texts = {file.name: read_text(file) for file in text_files(self.path)}
        lines = _lines_of({name: text for name, text in self.texts.items() if self._holds_boxes(name)})
        self.separator = separator_of(lines["text"][0] if len(lines) else "")
        text = pl.col("text").str.replace_all('"', "", literal=True).str.strip_chars()
        if self.separator.isspace():
            fields = text.str.replace_all(r"\s\s+|\t", " ").str.split(" ")
        else:
            fields = text.str.strip_chars_end(self.separator).str.split(self.separator)
        self.frame = lines.with_columns(fields=fields)
        self.names, defaults = self.layout(self.frame["fields"].list.len())
        cells = (pl.col("fields").list.get(at).alias(name) for at, name in enumerate(self.names))
        self.frame = self.frame.with_columns(cell.str.strip_chars().replace("", None) for cell in cells)
        self.columns = self.find_columns([*self.names, "file"], defaults)

    def positions(self) -> np.ndarray:
        return self.frame["line"].to_numpy()

    def place(self, row: int) -> str:
        file = self.path / self.frame["file"][row] if self.path.is_dir() else self.path
        return f"{file}, line {self.frame['line'][row]}"

    def write(self, parts: Parts, output: Path | None) -> None:
        lines = pl.concat([source.lines(kept) for source, kept in parts])
        newline = "\r\n" if "\r\n" in next(iter(self.texts.values()), "") else "\n"
        if not self.path.is_dir():
            with new_file(output) as stream:
                stream.write((lines["text"] + newline).str.join().item().encode())
            return
        texts = {name: text for source, _ in parts for name, text in source.texts.items()}
        files = {name: "" if self._holds_boxes(name) else text for name, text in texts.items()}
        files.update(lines.group_by("file").agg((pl.col("text") + newline).str.join()).iter_rows())
        with new_folder(output, files.__contains__) as folder:
            for name, text in files.items():
                (folder / name).write_bytes(text.encode())

    def lines(self, survivors: Survivors) -> pl.DataFrame:
        """The file and the text of each surviving line."""
        rows = edited(self.frame, survivors, self.columns)
        if survivors.changes(self.columns):
            fields = pl.concat_list(*self.names, pl.col("fields").list.slice(len(self.names)))
            rows = rows.with_columns(text=fields.list.join(self.separator))
        return rows.select("file", "text")

    def _holds_boxes(self, name: str) -> bool:
        return name not in CLASS_LISTS or name == self.path.name

    def images(self, *names: str) -> list[str]:
        return ["file", *names] if self.path.is_dir() else list(names)


class Yolo(PlainText):
    """`class cx cy w h confidence [track]`, or four corners in place of the box; a file an image."""

    def layout(self, sizes: pl.Series) -> tuple[list[str], Hints]:
        box = CORNERS if len(sizes) and sizes[0] in (9, 10, 11) else ["cx", "cy", "w", "h"]
        fields, width = self.frame["fields"], len(box) + 2
        refuse(sizes == width - 1, self.place, lambda row: "no confidence: predict with save_conf=True")
        track = fields.list.get(width, null_on_oob=True).str.contains(r"^\d+(\.0*)?$").fill_null(True)
        refuse(
            ~sizes.is_in([width, width + 1]) | ~track,
            self.place,
            lambda row: f"{sizes[row]} fields, not 'class {' '.join(box)} confidence' as for a box",
        )
        last = fields.list.get(width - 1).cast(pl.Float64, strict=False)
        refuse(
            (last > 1) | (last < 0),
            self.place,
            lambda row: f"{last[row]:g} is no confidence; if it is a track, use save_conf=True",
        )
        box_format = "cxcywh" if len(box) == 4 else "xyxyxyxy"
        return ["class", *box, "confidence"], Hints(box_format, box, group_columns=self.images())


class Mot(PlainText):
    """`frame, id, left, top, width, height, confidence, ...`; a file a video."""

    def layout(self, sizes: pl.Series) -> tuple[list[str], Hints]:
        names = ["frame", "id", "left", "top", "width", "height", "confidence"]
        refuse(
            ~sizes.is_between(7, 10),
            self.place,
            lambda row: f"{sizes[row]} fields, not '{','.join(names)},...'",
        )
        return names, Hints(group_columns=self.images("frame"))


class Dota(PlainText):
    """`image score x1 y1 x2 y2 x3 y3 x4 y4`; a file a class."""

    def layout(self, sizes: pl.Series) -> tuple[list[str], Hints]:
        names = ["image", "score", *CORNERS]
        refuse(sizes != len(names), self.place, lambda row: f"{sizes[row]} fields, not '{' '.join(names)}'")
        return names, Hints(class_column="file" if self.path.is_dir() else None, group_columns=["image"])
