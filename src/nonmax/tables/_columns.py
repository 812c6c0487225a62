"""Finding which columns hold the boxes, scores, classes and images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Option
from nonmax.tables import _names as usual
from nonmax.tables._names import plain


@dataclass(frozen=True)
class Hints:
    """What the user has said about the columns. None: find it by its usual names."""

    box_format: str | None = None
    box_columns: Sequence[str] | None = None
    score_column: str | None = None
    class_column: str | None = None
    group_columns: Sequence[str] | None = None  # empty: all rows are one image
    tile_columns: Sequence[str] | None = None
    model_column: str | None = None

    def over(self, defaults: "Hints") -> "Hints":
        """These hints, with `defaults` wherever they are silent."""
        return replace(defaults, **{key: value for key, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Columns:
    """The columns taken, under the table's own names."""

    box_format: str
    box: tuple[str, ...]  # or one column of lists
    score: str
    label: str | None
    groups: tuple[str, ...]
    tile: tuple[str, ...]
    model: str | None
    ambiguous: tuple[str, ...]  # unrecognised columns that might name the image

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys([*self.box, self.score, *self.tile]))

    @property
    def labels(self) -> list[str]:
        return list(
            dict.fromkeys(name for name in (self.label, *self.groups, self.model) if name is not None)
        )

    @property
    def name_files(self) -> bool:
        """Whether images go by their own names: a frame's number recurs in every video."""
        return bool(_matching(self.groups, usual.IMAGES))

    def renamed(self, names: dict[str, str]) -> "Columns":
        """With the labels under new names."""
        groups, ambiguous = (
            tuple(names.get(name, name) for name in part) for part in (self.groups, self.ambiguous)
        )
        return replace(
            self, label=self.label and names.get(self.label, self.label), groups=groups, ambiguous=ambiguous
        )

    def __str__(self) -> str:
        return (
            f"box: {', '.join(self.box)} ({self.box_format}); score: {self.score}; "
            f"class: {self.label or 'none'}; image: {', '.join(self.groups) or 'none, all rows are one'}"
        )


def find_columns(names: Sequence[str], hints: Hints) -> Columns:
    """Choose among `names`, raising InputError where that would be a guess."""
    box, box_format = _box(names, hints)
    score = _single(names, hints.score_column, usual.SCORES, "score_column")
    if score is None:
        raise InputError(f"no score column among {_listed(names)}: name it with", Option("score_column"))
    if hints.class_column is not None:
        label: str | None = _named(names, hints.class_column)
    else:
        label = next(iter(_matching(names, usual.CLASSES)), None)
    if hints.group_columns is not None:
        groups = tuple(_named(names, name) for name in hints.group_columns)
    else:
        groups = tuple(_matching(names, usual.SERIES + usual.IMAGES + usual.FRAMES))
    if hints.tile_columns is not None:
        tile = tuple(_named(names, name) for name in hints.tile_columns)
    else:
        tile = next(iter(_complete(names, usual.BOXES["xyxy"], usual.TILE_PREFIXES)), ())
    if hints.model_column is not None:
        model: str | None = _named(names, hints.model_column)
    else:
        model = next(iter(_matching(names, usual.MODELS)), None)
    columns = Columns(box_format, box, score, label, groups, tile, model, ())
    return (
        columns if hints.group_columns is not None else replace(columns, ambiguous=_ambiguous(names, columns))
    )


def has_boxes(names: Sequence[str], hints: Hints) -> bool:
    """Whether `names` could be the header of a table of boxes."""
    if hints.box_columns is not None:
        return set(map(plain, hints.box_columns)) <= set(map(plain, names))
    spelled_out = any(_complete(names, sets, usual.BOX_PREFIXES) for sets in usual.BOXES.values())
    return spelled_out or (len(names) > 1 and bool(_matching(names, usual.PACKED_BOXES)))


def refuse_unrecognised_images(columns: Columns, could_name_images: Callable[[str], bool]) -> None:
    """Ask, rather than let boxes of different images suppress each other."""
    for name in filter(could_name_images, columns.ambiguous):
        classes = ("; if it holds classes,", Option("class_column", name)) if columns.label is None else ()
        raise InputError(
            f"does the column {name!r} tell images apart? If so pass",
            Option("group_columns", [name, *columns.groups]),
            "; if not,",
            Option("group_columns", list(columns.groups)),
            *classes,
        )


def looks_like_images(column: pl.Series, frame: pl.DataFrame, columns: Columns) -> bool:
    """Whether the values of an ambiguous column could be those of an image column."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Boolean, pl.Null):
        return False
    column = column.fill_nan(None) if column.dtype.is_float() else column
    distinct, filled = column.drop_nulls().n_unique(), column.count()
    name = plain(column.name)
    # With few repeats it is an id or a measurement, unless images have one box each.
    if 2 * distinct > filled and not usual.MOMENTS.fullmatch(name):
        numbers = column.cast(pl.Float64, strict=False) if column.dtype == pl.String else column
        fractions = numbers.dtype.is_float() and (numbers % 1 != 0).any()
        if fractions or (distinct == filled and (columns.groups or name == "id")):
            return False
    known = {*columns.groups, columns.label} if name == "name" and columns.label else {*columns.groups}
    if not known:
        return distinct > 1
    groups = frame.select(other for other in frame if other.name in known)
    return groups.with_columns(column).n_unique() > groups.n_unique()


def _ambiguous(names: Sequence[str], columns: Columns) -> tuple[str, ...]:
    taken = {*columns.numeric, *columns.labels}
    for sets in usual.BOXES.values():
        taken.update(*_complete(names, sets, usual.BOX_PREFIXES))
    others = [name for name in names if name not in taken and plain(name) not in usual.DETAILS]
    if not columns.name_files:
        return tuple(others)
    # A file may be a video, and a bare "name" may be the class.
    unlabelled = "name" if columns.label is None else None
    return tuple(name for name in others if usual.MOMENTS.fullmatch(plain(name)) or plain(name) == unlabelled)


def _box(names: Sequence[str], hints: Hints) -> tuple[tuple[str, ...], str]:
    asked = hints.box_format
    if asked is not None and asked not in BOX_FORMATS:
        raise InputError(Option("box_format", asked), f"is none of {', '.join(BOX_FORMATS)}")
    if hints.box_columns is not None:
        box = tuple(_named(names, name) for name in hints.box_columns)
        implied = next(
            (f for f, sets in usual.BOXES.items() if box in _complete(box, sets, usual.BOX_PREFIXES)), None
        )
    else:
        box, implied = _usual_box(names, asked)
    if len(box) == 1 and plain(box[0]) in BOX_FORMATS:
        implied = plain(box[0])
    box_format = asked or implied
    if box_format is None:
        usual_format, others = (
            ("cxcywh_deg", "or 'cxcywh_rad' if the angle runs clockwise, else 'cxcywh_deg_ccw'")
            if len(box) == 5
            else ("xywh", "(top-left corner and size), 'cxcywh' (centre and size) or 'xyxy'")
        )
        unclear = f"the box format of {_listed(box)} is not clear from the names: pass"
        raise InputError(unclear, Option("box_format", usual_format), others)
    if len(box) not in (1, BOX_FORMATS[box_format].columns):
        raise InputError(
            Option("box_format", box_format),
            f"needs {BOX_FORMATS[box_format].columns} columns, not {_listed(box)}",
        )
    return box, box_format


def _usual_box(names: Sequence[str], asked: str | None) -> tuple[tuple[str, ...], str | None]:
    """The box columns, and the format that their names imply."""
    found = {key: _complete(names, sets, usual.BOX_PREFIXES) for key, sets in usual.BOXES.items()}
    angles = _matching(names, [prefix + angle for prefix in usual.BOX_PREFIXES for angle in usual.ANGLES])
    centred = found["cxcywh"] + found[None]
    if angles and centred and (BOX_FORMATS[asked].columns == 5 if asked else not found["xyxyxyxy"]):
        return (*centred[0], angles[0]), None
    preferred = [asked, None] if asked in ("xywh", "cxcywh") else [asked] if asked in found and asked else []
    for key in [*preferred, *found]:
        if len({box[:2] for box in found[key]}) > 1:
            first, second = found[key][0], found[key][-1]
            raise InputError(
                f"both {_listed(first)} and {_listed(second)} are boxes: choose with", Option("box_columns")
            )
        if found[key]:
            box = found[key][0]
            return ((box[1], box[0], box[3], box[2]) if (key, asked) == ("xyxy", "yxyx") else box), key
    packed = _single(names, None, usual.PACKED_BOXES, "box_columns")
    if packed is None:
        raise InputError(f"no box columns among {_listed(names)}: name them with", Option("box_columns"))
    return (packed,), None


def _complete(
    names: Sequence[str], sets: list[tuple[str, ...]], prefixes: list[str]
) -> list[tuple[str, ...]]:
    """Those of `sets` whose every column is there, behind one of the prefixes."""
    present = set(map(plain, names))
    candidates = ([prefix + name for name in spelling] for spelling in sets for prefix in prefixes)
    return [tuple(_alike(names, name) for name in box) for box in candidates if present.issuperset(box)]


def _matching(names: Sequence[str], spellings: list[str]) -> list[str]:
    """The names that are among `spellings`, in the order of `spellings`."""
    return sorted(
        (name for name in names if plain(name) in spellings), key=lambda name: spellings.index(plain(name))
    )


def _single(names: Sequence[str], given: str | None, spellings: list[str], option: str) -> str | None:
    found = _matching(names, spellings) if given is None else [_named(names, given)]
    if len(found) > 1:
        raise InputError(f"the columns {_listed(found)} mean the same: choose one with", Option(option))
    return found[0] if found else None


def _named(names: Sequence[str], name: str) -> str:
    return name if list(names).count(name) == 1 else _alike(names, name)


def _alike(names: Sequence[str], name: str) -> str:
    found = _matching(names, [plain(name)])
    if not found:
        raise InputError(f"no column {name!r} among {_listed(names)}")
    if len(found) > 1:
        raise InputError(
            f"the columns {_listed(found)} have the same name: rename one, or see", Option("box_columns")
        )
    return found[0]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:20])
    return shown + ", ..." * (len(names) > 20) or "no columns"
