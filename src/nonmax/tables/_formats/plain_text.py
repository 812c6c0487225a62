"""Text without a header: a shape a line, in a file or a folder. One reader, given the columns' names."""

import os
import re
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from nonmax._core.errors import InputError, Option, Part
from nonmax.tables import _names as usual
from nonmax.tables._atomic import new_folder
from nonmax.tables._cell_values import floats_in, refuse
from nonmax.tables._changes import changes
from nonmax.tables._columns import Hints, find_columns, has_boxes, matching
from nonmax.tables._editing import updated
from nonmax.tables._formats.fields import MANY, OUTLINE, SKIPPED, Fields, Preset, separator_of, split
from nonmax.tables._formats.presets import PRESETS
from nonmax.tables._formats.source import Parts, Source, write_bytes
from nonmax.tables._inputs import read_bytes, text_of
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import boxes_of

FILLED = r"^[ \t,;]*([^\s,;#]|#[A-Z/0]+[!?]|#N/A)"  # neither blank nor a comment, which #DIV/0! is not
DOTA_NOTES = ["imagesource:", "gsd:"]  # above its labels
CLASS_LISTS = ("classes.txt", "labels.txt")  # what labelling tools leave beside the boxes
SAMPLE = 1000  # lines, from all over the input, by which its format is told
CUBOID = "3-D box"


def text_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() == ".txt" and file.name[0] != ".")


class PlainText(Source):
    def __str__(self) -> str:
        named = f"{self.preset.format}; " if self.preset.format else ""
        return f"{self.path}: {named}{self.columns}"

    def load(self) -> None:
        self._read_lines()
        preset = self._given_preset()
        self.separator = statistics.mode(list(map(separator_of, self.lines["text"].head(9))) or [" "])
        rows = np.unique(np.linspace(0, len(self.lines) - 1, min(len(self.lines), SAMPLE)).astype(int))
        self.sample, self.sampled = split(self.lines["text"].gather(rows), self.separator), rows
        self._take(preset or self._named_preset())

    def _read_lines(self) -> None:
        """Set `contents`, the bytes of each file; and the file, number and text of `lines` and `comments`."""
        folder = self.path.is_dir()
        files = text_files(self.path)
        self.contents = {file.name: read_bytes(file) if folder else self.data for file in files}
        texts = [
            _unix(self.contents[file.name], file) if self._holds_boxes(file.name) else b"" for file in files
        ]
        self.joined = texts[0] if len(texts) == 1 else b"".join(texts)
        counts = np.array([text.count(b"\n") for text in texts], int)
        self.labels = list(map(_label, self.contents))
        owners = np.repeat(np.arange(len(files)), counts)
        text = pl.read_lines(self.joined).to_series() if self.joined else pl.Series(dtype=pl.String)
        numbers = np.arange(1, len(text) + 1) - (counts.cumsum() - counts)[owners]
        lines = pl.DataFrame({"file": owners, "line": numbers, "text": text})
        filled = text.str.contains(FILLED)
        if not self.hints.scored:
            filled &= ~text.str.contains_any(DOTA_NOTES)
        self.first = next((line for line in text.head(100) if line.strip()), "")
        self.lines, self.all_filled = lines if filled.all() else lines.filter(filled), filled.all()
        self.comments = lines.filter(~filled).filter(pl.col("text").str.contains(r"[^\s,;]"))

    def _given_preset(self) -> Preset | None:
        """The user's columns, or those of a header such as "# x1 y1 x2 y2 score"."""
        names, self.header = self.hints.columns, ""
        found = _names_in(self.first)
        below = split(self.lines["text"].slice(1, 1), separator_of(self.first)).list.len().to_list()
        are_words = below == [len(found)] and all(re.match(r"[^\W\d]", name) for name in found)
        if has_boxes(found, self.hints) or (are_words and len(found) > 2 and "#" not in self.first):
            names = found if names is None and self.format is None else names
            self.header, self.all_filled, others = self.first, False, pl.col("text") != self.first
            self.lines, self.comments = self.lines.filter(others), self.comments.filter(others)
            for file, _, text in self.comments.filter(line=1).unique("text", maintain_order=True).iter_rows():
                if _names_in(text) != found and has_boxes(_names_in(text), self.hints):
                    place = f"{self.path / list(self.contents)[file]}, line 1"
                    raise InputError(f"{place}: this header is not the first one, {self.first!r}")
        if names is None:
            return None
        names = [re.sub(r"[][,]", "", name).strip() or SKIPPED for name in names]
        named = [name for name in names if name != SKIPPED]
        if len(set(named)) < len(named) or {MANY, OUTLINE} <= set(named):
            raise InputError(
                Option("columns"), "may have each name once, and only one of '...' and 'polygon'"
            )
        return Preset("", ",".join(names))

    def _named_preset(self) -> Preset:
        """The one preset that the values bear out, or the likeliest of the format that the user named."""
        presets = [preset for preset in PRESETS if self.format in (None, preset.format)]
        if not self.hints.scored:
            presets.sort(key=lambda preset: preset.scored)
        if self.sample.is_empty():
            return next(preset for preset in presets if preset.scored == self.hints.scored)
        sizes = {preset: Fields(self.sample, preset).have_the_size for preset in presets}
        fits = {
            preset: self._bearing(preset) & sized if sized.mean() >= 0.5 else sized
            for preset, sized in sizes.items()
        }
        borne = [preset for preset in presets if fits[preset].all()]
        if self.format is not None:
            ranks = {preset: (sizes[preset].mean(), preset.scored == self.hints.scored) for preset in presets}
            return borne[0] if borne else max(presets, key=ranks.__getitem__)
        likely = self._likeliest(borne)
        if len(likely) == 1 and self._is_proven(likely[0]):
            return likely[0]
        most = [preset for preset, fit in fits.items() if 2 * fit.sum() + fit[0] > len(fit)]
        nearly = self._likeliest(most)
        if not borne and len(nearly) == 1:
            self._refuse_line(nearly[0], int(self.sampled[fits[nearly[0]].argmin()]))
        raise InputError(*self._question(likely))

    def _likeliest(self, presets: list[Preset]) -> list[Preset]:
        """Those with the strongest evidence, one of each format."""
        presets = [preset for preset in presets if preset.unmistakable] or presets
        presets = list(filter(self._is_proven, presets)) or presets
        presets = [preset for preset in presets if not (preset.scored or self.hints.scored)] or presets
        return list({preset.format: preset for preset in reversed(presets)}.values())[::-1]

    def _bearing(self, preset: Preset) -> np.ndarray:
        with np.errstate(all="ignore"):
            return preset.bears_out(Fields(self.sample, preset))

    def _is_proven(self, preset: Preset) -> bool:
        files = list(filter(self._holds_boxes, self.contents))
        return preset.proof(Fields(self.sample, preset), files)

    def _refuse_line(self, preset: Preset, row: int) -> NoReturn:
        """A line is unlike the others: say what is wrong with it, or else that it leaves the format open."""
        self._take(preset)
        self.predictions  # noqa: B018
        unlike = f"unlike other lines, it does not look like '{preset}'. If it is, pass"
        raise InputError(
            unlike, Option("format", preset.format), "; if not, name the fields with", Option("columns")
        ).at(self.place(row))

    def _question(self, candidates: list[Preset]) -> list[Part]:
        sizes = self.sample.list.len().to_numpy()
        usual_size = np.bincount(sizes).argmax()
        unclear = f"neither known column names nor the values tell what the {usual_size} fields are"
        if (sizes != usual_size).any():
            odd = int((sizes != usual_size).argmax())
            unclear += f" ({self.place(int(self.sampled[odd]))} has {sizes[odd]}; a # before a line skips it)"
        parts: list[Part] = [f"{unclear}. Pass"]
        for preset in candidates:
            parts += Option("format", preset.format), f"if they are '{preset}', or"
        parts += (
            Option("columns"),
            "with a name for each, such as class, score, image, xmin, cx or w (_ skips one)",
        )
        return parts if candidates else [*parts, ", or a known", Option("format")]

    def _take(self, preset: Preset) -> None:
        """Set `frame` and `columns`."""
        self.preset = preset
        if preset.format and self.hints.scored and not preset.scored:
            remedy = ": predict with save_conf=True" * preset.format.startswith("yolo")
            raise InputError(
                f"the lines look like {preset.format} labels, '{preset}', which have no scores{remedy}.",
                "If a field is a score, name them all with",
                Option("columns"),
            )
        frame = self._read_regular() if preset.variadic is None else None
        frame = self._read_fields() if frame is None else frame
        if preset.format.startswith("yolo") and preset.scored:
            last = frame["confidence"].cast(pl.Float64, strict=False)
            refuse(
                (last > 1) | (last < 0),
                self.place,
                lambda row: f"{last[row]:g} is no confidence; if it is a track, use save_conf=True",
            )
        self._find_columns(frame)

    def _find_columns(self, frame: pl.DataFrame) -> None:
        preset, kinds = self.preset, {OUTLINE: "polygon"} if OUTLINE in frame else {}
        if preset.format == "kitti" and (cuboids := _kitti_cuboids(frame, self)) is not None:
            frame, kinds = frame.with_columns(pl.Series(CUBOID, cuboids)), {CUBOID: "cxcyczlwh_rad"}
        if self.path.is_dir() and "file" not in frame:
            files = pl.Series("file", self.labels, pl.Categorical)
            frame = frame.with_columns(files.gather(self.lines["file"]))
        defaults = Hints()
        if preset.format:
            groups = matching(frame.columns, ["file"] * (preset.file == "image") + ["image", "frame"])
            defaults = Hints(
                class_column="file" if preset.file == "class" and "file" in frame else None,
                group_columns=groups,
            )
            frame = frame.drop("x", "y", "z", strict=False)
        columns = find_columns(frame.columns, self.hints.over(defaults), kinds)
        self.frame, self.columns = frame, replace(columns, groups_chosen=self.hints.group_columns is not None)

    def _read_regular(self) -> pl.DataFrame | None:
        """The quick way, for lines of one length with one separator between fields."""
        names, sizes = self.preset.names, self.sample.list.len()
        if not self.all_filled or sizes.n_unique() != 1 or not self.preset.needed <= sizes[0] <= len(names):
            return None
        has_spaces = self.separator != " " and b" " in self.joined
        if has_spaces or b'"' in self.joined or "track" in names[: sizes[0]]:
            return None
        labels = matching(names, usual.CLASSES + usual.IMAGES + usual.FRAMES + usual.SERIES + usual.MODELS)
        chosen = [self.hints.class_column or "", *(self.hints.group_columns or ())]
        labels += matching(names, list(map(usual.plain, chosen)))
        schema = {
            f"_{at}" if name == SKIPPED else name: pl.Categorical if name in labels else pl.Float64
            for at, name in enumerate(names[: sizes[0]])
        }
        try:
            style: dict[str, Any] = {"has_header": False, "separator": self.separator, "quote_char": None}
            frame = pl.scan_csv(self.joined, schema=schema, **style).collect(engine="streaming")
        except pl.exceptions.PolarsError:
            return None
        whole = len(frame) == len(self.lines) and not any(column.has_nulls() for column in frame)
        return frame.select(name for name in schema if name in names) if whole else None

    def _read_fields(self) -> pl.DataFrame:
        preset = self.preset
        fields = Fields(split(self.lines["text"], self.separator), preset)
        fits = fields.have_the_size
        if preset.format and "track" in preset.names:
            fits = fits & (~fields.has("track") | (fields["track"] % 1 == 0))

        def cause(row: int) -> str:
            if preset.format.startswith("yolo") and preset.scored and fields.sizes[row] == preset.needed - 1:
                return "no confidence: predict with save_conf=True"
            return f"{fields.sizes[row]} fields, not '{preset}'"

        refuse(~fits, self.place, cause)
        frame = pl.DataFrame(
            {name: fields.text(at) for at, name in enumerate(preset.names) if name not in (SKIPPED, MANY)}
        )
        if OUTLINE in frame:
            frame = frame.with_columns(pl.col(OUTLINE).list.eval(floats_in(pl.element())))
        return frame

    def positions(self) -> np.ndarray:
        return self.lines["line"].to_numpy()

    def place(self, row: int) -> str:
        file, line, _ = self.lines.row(row)
        return f"{self.path / list(self.contents)[file] if self.path.is_dir() else self.path}, line {line}"

    def write(self, parts: Parts, output: Path | None) -> None:
        for other, _ in parts:
            if (other.preset.names, other.separator.strip()) != (self.preset.names, self.separator.strip()):
                raise InputError(
                    f"the lines of {self.path} and {other.path} differ in their fields or separators,"
                    " and cannot share one file"
                )
        newline = "\r\n" if b"\r\n" in next(iter(self.contents.values()), b"")[: 1 << 16] else "\n"
        header = (self.header + newline if self.header else "").encode()
        lines = pl.concat([source.surviving_lines(kept) for source, kept in parts])
        if not self.path.is_dir():
            style: dict[str, Any] = {"quote_style": "never", "line_terminator": newline}
            write_bytes(
                output, header, partial(lines.select("text").write_csv, include_header=False, **style)
            )
            return
        contents = {name: data for source, _ in parts for name, data in source.contents.items()}
        names = {_label(name): name for name in contents}
        files = {name: header if self._holds_boxes(name) else data for name, data in contents.items()}
        for label, text in lines.group_by("name").agg((pl.col("text") + newline).str.join()).iter_rows():
            files[names.get(label, label)] = header + text.encode()
        with new_folder(output, files.__contains__) as folder:
            for name, data in files.items():
                (folder / name).write_bytes(data)

    def surviving_lines(self, survivors: Survivors) -> pl.DataFrame:
        """The file and the text of each, and of the comments among them."""
        name = pl.lit(pl.Series(self.labels, dtype=pl.String)).gather(pl.col("file")).alias("name")
        lines = self.lines[survivors.rows].with_columns(name)
        if not survivors.are_unchanged and len(lines):
            lines = self._edited(lines, survivors)
        if len(self.comments):
            lines = pl.concat([lines, self.comments.with_columns(name)]).sort("file", "line")
        return lines.select("name", "text")

    def _edited(self, lines: pl.DataFrame, survivors: Survivors) -> pl.DataFrame:
        changed = changes(self.frame[survivors.rows], self.columns, survivors)
        fields, cells = Fields(split(lines["text"], self.separator), self.preset), []
        has_commas = lines["text"].str.contains(",", literal=True).any()
        decimal = "," if has_commas and self.separator != "," else "."
        for at, name in enumerate(self.preset.names):
            texts = fields.text(at)
            if name == OUTLINE and name in changed:
                rings = [
                    [repr(number).replace(".", decimal) for number in ring] for ring in changed[name].values
                ]
                texts = updated(texts, changed[name]._replace(values=np.fromiter(rings, object)))
            elif name in changed:
                texts = updated(texts, changed[name], decimal)
            if texts.dtype == pl.List:
                texts = texts.list.join(self.separator).replace("", None)
            elif at < self.preset.needed:
                texts = texts.fill_null("")
            cells.append(texts)
        if "file" in changed and "file" not in self.preset.names:
            lines = lines.with_columns(updated(lines["name"], changed["file"]))
        return lines.with_columns(text=pl.concat_str(cells, separator=self.separator, ignore_nulls=True))

    def _holds_boxes(self, name: str) -> bool:
        return name not in CLASS_LISTS or name == self.path.name


def _label(name: str) -> str:
    """A file's name as Polars can hold it."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _names_in(header: str) -> list[str]:
    return split(pl.Series([header.lstrip("# ")]), separator_of(header))[0].to_list()


def _unix(data: bytes, path: Path) -> bytes:
    """UTF-8 text with a newline, and nothing else, at the end of each line."""
    if not data.isascii():
        data = text_of(data, path).encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") or not data else data + b"\n"


def _kitti_cuboids(frame: pl.DataFrame, source: Source) -> np.ndarray | None:
    """The 3-D boxes, seen from above, if the detector made any. KITTI's y points down, to a box's bottom."""
    names = ["at_x", "at_z", "at_y", "size_l", "size_w", "size_h", "rotation_y"]
    cuboids = boxes_of(frame, names, "cxcyczlwh_rad", source.place)
    # A 2-D detector fills these fields with constants, but may still estimate sizes and angles.
    places, boxes = cuboids[:, :3], boxes_of(frame, ["left", "top", "right", "bottom"], "xyxy", source.place)
    is_filler = (places == -1000).all() or ((places == places[:1]).all() and (boxes != boxes[:1]).any())
    if is_filler or not (cuboids[:, 3:6] > 0).any():
        return None
    cuboids[:, 2], cuboids[:, 6] = cuboids[:, 5] / 2 - cuboids[:, 2], -cuboids[:, 6]
    return cuboids
