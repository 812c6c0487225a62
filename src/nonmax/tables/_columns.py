"""Finding which columns hold the shapes, scores, classes and images, by their names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from nonmax._core.box_formats import BOX_FORMATS, UPRIGHT
from nonmax._core.errors import InputError, Option
from nonmax.tables import _names as usual
from nonmax.tables._names import plain
from nonmax.tables._shapes import WHOLE, named_as_shapes

# Points and poses have functions of their own, so the other functions know no such `box_format`.
FORMATS = [*dict.fromkeys([*BOX_FORMATS, *WHOLE, "point"])]
NO_BOXES = (*WHOLE, "point", "interval")
Kinds = Mapping[str, str]  # the format of each column whose cells, or whose file, tell it


@dataclass(frozen=True)
class Hints:
    """What the user has said about the columns. None: find it by its usual names."""

    box_format: str | None = None
    box_columns: Sequence[str] | None = None
    score_column: str | None = None
    class_column: str | None = None  # "": there is none
    group_columns: Sequence[str] | None = None  # empty: all rows are one image
    tile_columns: Sequence[str] | None = None
    model_column: str | None = None
    columns: Sequence[str] | None = None  # the fields of text without a header
    layer: str | None = None  # of a GeoPackage
    scored: bool = True  # False for labels
    class_agnostic: bool = False  # so that no column need be asked about as classes

    def over(self, defaults: "Hints") -> "Hints":
        """These hints, with `defaults` wherever they are silent."""
        return replace(defaults, **{key: value for key, value in vars(self).items() if value is not None})


class Description(NamedTuple):
    """Further columns that describe the shape, and must follow it when it changes."""

    kind: str | None  # a box format, "area", "size" or "centre"; None for a box of unknown format
    names: tuple[str, ...]


@dataclass(frozen=True)
class Columns:
    """The columns taken, under the table's own names."""

    box_format: str
    box: tuple[str, ...]  # or one column that holds whole shapes
    score: str | None  # None for labels
    label: str | None
    groups: tuple[str, ...]
    tile: tuple[str, ...]
    model: str | None
    maybe_images: tuple[str, ...] = ()  # unrecognised columns, which are asked about if their values vary
    maybe_classes: tuple[str, ...] = ()
    descriptions: tuple[Description, ...] = ()
    angles: tuple[str, ...] = ()  # which may turn upright boxes
    listed: tuple[str, ...] = ()  # the columns with cells such as ["cat"]
    spare_boxes: tuple[tuple[str, ...], ...] = ()  # by which a row without its outline could be compared
    groups_chosen: bool = False  # by the user

    @property
    def numeric(self) -> list[str]:
        return _once(*self.box, self.score, *self.tile)

    @property
    def labels(self) -> list[str]:
        return _once(self.label, *self.groups, self.model)

    @property
    def describing(self) -> list[str]:
        return _once(*(name for description in self.descriptions for name in description.names))

    @property
    def ambiguous(self) -> list[str]:
        return _once(*self.maybe_images, *self.maybe_classes)

    @property
    def name_files(self) -> bool:
        """Whether images go by their own names: a frame's number recurs in every video."""
        return bool(matching(self.groups, usual.IMAGES))

    def not_asking(self, names: Collection[str]) -> "Columns":
        """With these known to hold neither images nor classes."""
        images = tuple(name for name in self.maybe_images if name not in names)
        classes = tuple(name for name in self.maybe_classes if name not in names)
        return replace(self, maybe_images=images, maybe_classes=classes)

    def __str__(self) -> str:
        what = "shape" if self.box_format in NO_BOXES else "box"
        return (
            f"{what}: {', '.join(self.box)} ({self.box_format}); score: {self.score or 'none'}; "
            f"class: {self.label or 'none'}; image: {', '.join(self.groups) or 'none, all rows are one'}"
        )


def find_columns(
    names: Sequence[str], hints: Hints, kinds: Kinds | None = None, listed: Sequence[str] = ()
) -> Columns:
    """Choose among `names`, raising InputError where that would be a guess."""
    hashable: list[Any] = [tuple(hint) if type(hint) is list else hint for hint in vars(hints).values()]
    return _columns(tuple(names), Hints(*hashable), tuple((kinds or {}).items()), tuple(listed))


@lru_cache  # a video gives a small frame of the same columns many times a second
def _columns(
    names: tuple[str, ...], hints: Hints, told: tuple[tuple[str, str], ...], listed: tuple[str, ...]
) -> Columns:
    box, box_format = _box(names, hints, kinds := dict(told))
    score = _score(names, hints.score_column) if hints.scored else None
    if hints.group_columns is not None:
        groups = tuple(_named(names, name) for name in hints.group_columns)
    else:
        groups = tuple(matching(names, usual.GROUPS))
    if hints.tile_columns is not None:
        tile = tuple(_named(names, name) for name in hints.tile_columns)
    else:
        tile = next(iter(_complete(names, usual.BOXES["xyxy"], usual.TILE_PREFIXES)), ())
    label = _first(names, hints.class_column, usual.CLASSES)
    model = _first(names, hints.model_column, usual.MODELS)
    columns = Columns(box_format, box, score, label, groups, tile, model, listed=listed)
    columns = replace(columns, descriptions=_descriptions(names, columns, kinds))
    if hints.box_columns is None:  # else the user has said what to compare
        spare = tuple(box for kind, box in columns.descriptions if kind is None or kind in UPRIGHT)
        may_lack = len(box) == 1 and box != ("geometry",)
        columns = replace(columns, angles=_angles(names, columns), spare_boxes=spare if may_lack else ())

    described = (name for kind, box in columns.descriptions if kind != "centre" for name in box)
    taken = {*columns.numeric, *columns.labels, *described}
    others = tuple(name for name in names if name not in taken and plain(name) not in usual.DETAILS)
    if hints.group_columns is None:
        columns = replace(columns, maybe_images=moments(others) if columns.name_files else others)
    if lacks_classes(columns, hints):
        classes = (name for name in others if name in listed or _may_hold_classes(name))
        columns = replace(columns, maybe_classes=tuple(classes))
    return replace(columns, groups_chosen=hints.group_columns is not None)


def lacks_classes(columns: Columns, hints: Hints) -> bool:
    """Whether no column is known to hold classes, though one might and it would matter."""
    return columns.label is None and hints.class_column is None and not hints.class_agnostic


def has_boxes(names: Sequence[str], hints: Hints) -> bool:
    """Whether `names` could be the header of a table of shapes."""
    present = set(map(plain, names))
    if hints.box_columns is not None:
        return set(map(plain, hints.box_columns)) <= present
    scored = not present.isdisjoint([*usual.SCORES, plain(hints.score_column or "score")])
    if any(_spelled_out(names).values()):
        return True
    if (scored or hints.box_format == "point") and _complete(names, usual.POINTS + usual.INTERVALS, [""]):
        return True
    packed = not present.isdisjoint(usual.PACKED_BOXES)
    whole = "segment" in present or any(map(named_as_shapes, present))
    return len(names) > 1 and (packed or (whole and (scored or not hints.scored)))


def _angles(names: Sequence[str], columns: Columns) -> tuple[str, ...]:
    if columns.box_format not in (*UPRIGHT, "xyzxyz"):
        return ()
    prefixes = (plain(columns.box[0].rpartition(".")[0]), *usual.BOX_PREFIXES)
    angles = usual.ANGLES + usual.HEADINGS * (columns.box_format == "xyzxyz")
    return tuple(matching(names, [prefix + name for prefix in prefixes for name in angles if name != "r"]))


def _score(names: Sequence[str], given: str | None) -> str:
    """Failing a column of its own, one inside an object, as in QuPath's "measurements"."""
    inner = [name for name in names if plain(name.rpartition(".")[2]) in usual.SCORES]
    score = _single(names, given, usual.SCORES, "score_column")
    if score is None and len(inner) != 1:
        raise InputError(f"no score column among {_listed(names)}: name it with", Option("score_column"))
    return inner[0] if score is None else score


def moments(names: Sequence[str]) -> tuple[str, ...]:
    """Those of `names` that may tell images apart even where their file is known: it may be a video."""
    return tuple(name for name in names if usual.MOMENTS.fullmatch(plain(name)))


def _may_hold_classes(name: str) -> bool:
    if "." in name and not plain(name).startswith((*usual.TILE_PREFIXES, *usual.GROUPS)):
        return True  # in an inner object, a class may be under any key
    return bool(usual.MAYBE_CLASSES.fullmatch(plain(name)))


def _descriptions(names: Sequence[str], columns: Columns, kinds: Kinds) -> tuple[Description, ...]:
    found = [Description(kind, (name,)) for name, kind in kinds.items()]
    found += [Description(None, (name,)) for name in matching(names, usual.PACKED_BOXES) if name not in kinds]
    for kind, sets in usual.BOXES.items():
        boxes = _complete(names, sets, usual.BOX_PREFIXES, strict=False)
        found += [Description(kind, box) for box in boxes]
        if boxes and kind in ("xyxyxyxy", "xyzxyz"):  # whose columns include those of lesser boxes
            break
    for kind, sets in [("size", usual.SIZES), ("centre", usual.CENTRES)]:
        found += [Description(kind, pair) for pair in _complete(names, sets, [""], strict=False)]
    found += [Description("area", (name,)) for name in matching(names, usual.AREAS)]
    # Beside xmin and the like, a width and height are just a size, and perhaps the image's.
    taken = {*columns.box, *columns.labels}
    return tuple(description for description in found if taken.isdisjoint(description.names))


def _box(names: Sequence[str], hints: Hints, kinds: Kinds) -> tuple[tuple[str, ...], str]:
    asked = hints.box_format
    if asked is not None and asked not in FORMATS:
        raise InputError(Option("box_format", asked), f"is none of {', '.join(FORMATS)}")
    if hints.box_columns is not None:
        box = tuple(_named(names, name) for name in hints.box_columns)
        spellings = {**usual.BOXES, "interval": usual.INTERVALS, "point": usual.POINTS}
        implied = next(
            (f for f, sets in spellings.items() if box in _complete(box, sets, usual.BOX_PREFIXES)), None
        )
    else:
        box, implied = _usual_shape(names, asked, kinds)
    if len(box) == 1:
        implied = kinds.get(box[0]) or (plain(box[0]) if plain(box[0]) in FORMATS else implied)
    box_format = asked or implied
    if box_format is None:
        usual_format, others = _UNCLEAR.get(5 if plain(box[0]) == "rbox" else len(box), _UNCLEAR[4])
        unclear = f"the box format of {_listed(box)} is not clear from the names: pass"
        raise InputError(unclear, Option("box_format", usual_format), others)
    sizes = _SIZES.get(box_format) or (BOX_FORMATS[box_format].columns,)
    if len(box) not in (1, *sizes):
        raise InputError(Option("box_format", box_format), f"needs {sizes[0]} columns, not {_listed(box)}")
    return box, box_format


_SIZES = {**dict.fromkeys(WHOLE, (1,)), "point": (2, 3)}  # in columns
_UNCLEAR = {
    4: ("xywh", "(top-left corner and size), 'cxcywh' (centre and size) or 'xyxy'"),
    5: ("cxcywh_deg", "or 'cxcywh_rad' if the angle runs clockwise, else 'cxcywh_deg_ccw'"),
    7: ("cxcyczlwh_rad", "if they are the centre, the sizes, and the heading in radians from x towards y"),
}


def _usual_shape(names: Sequence[str], asked: str | None, kinds: Kinds) -> tuple[tuple[str, ...], str | None]:
    """An outline or mask before a box, and a box before keypoints, an interval or a point."""

    def told(*formats: str | None) -> list[str]:
        return [name for name, kind in kinds.items() if kind in formats and asked in (None, kind)]

    outlines = told("polygon", "mask")
    likely = list(filter(named_as_shapes, outlines))
    boxes = told(*(kind for kind in FORMATS if kind not in NO_BOXES))
    if likely or boxes:
        return _only(likely or boxes, kinds)
    if asked not in NO_BOXES and (box := _usual_box(names, asked)):
        return box
    if others := outlines or told("keypoints") or told("interval") or told("point"):
        return _only(others, kinds)
    for kind, sets in [("point", usual.POINTS), ("interval", usual.INTERVALS)]:
        if asked in (None, kind) and (found := _complete(names, sets, [""])):
            return found[0], kind
    for name in matching(names, ["predictionstring"]):
        raise InputError(f"{name!r} holds many boxes a cell, in an order of its own: give each box a row")
    wanted = asked if asked in NO_BOXES else "box"
    raise InputError(f"no {wanted} columns among {_listed(names)}: name them with", Option("box_columns"))


def _only(found: list[str], kinds: Kinds) -> tuple[tuple[str, ...], str]:
    found = ["geometry"] if "geometry" in found else found
    if len(found) > 1:
        raise InputError(
            f"both {found[0]!r} and {found[1]!r} are shapes: choose with", Option("box_columns", found[:1])
        )
    return (found[0],), kinds[found[0]]


def _usual_box(names: Sequence[str], asked: str | None) -> tuple[tuple[str, ...], str | None] | None:
    """The box columns, and the format that their names imply."""
    cuboids, headings = _complete(names, usual.CUBOIDS, [""]), matching(names, usual.HEADINGS + usual.ANGLES)
    if cuboids and headings and asked in (None, "cxcyczlwh_rad"):
        return (*cuboids[0], headings[0]), None
    found = _spelled_out(names)
    angles = matching(names, [prefix + angle for prefix in usual.BOX_PREFIXES for angle in usual.ANGLES])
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
    return None if packed is None else ((packed,), None)


def _spelled_out(names: Sequence[str]) -> dict[str | None, list[tuple[str, ...]]]:
    """The boxes of each format that have a column a coordinate; failing that, those inside any object."""
    outer = dict.fromkeys(plain(name.rpartition(".")[0]) for name in names if "." in name)
    others = [name for name in outer if not name.startswith((*usual.TILE_PREFIXES, "image", "crop"))]
    for prefixes in filter(None, [usual.BOX_PREFIXES, others]):
        found = {key: _complete(names, sets, prefixes) for key, sets in usual.BOXES.items()}
        if any(found.values()):
            break
    return found


def _complete(
    names: Sequence[str], sets: list[tuple[str, ...]], prefixes: list[str], strict: bool = True
) -> list[tuple[str, ...]]:
    """Those of `sets` whose every column is there, behind one of the prefixes."""
    present = {plain(name): name for name in names}
    starts = [(prefix, box) for box in sets for prefix in prefixes if prefix + box[0] in present]
    candidates = ([prefix + name for name in box] for prefix, box in starts)
    return [
        tuple(_alike(names, name) if strict else present[name] for name in box)
        for box in candidates
        if all(name in present for name in box)
    ]


def matching(names: Sequence[str], spellings: list[str]) -> list[str]:
    """The names that are among `spellings`, in the order of `spellings`."""
    return sorted(
        (name for name in names if plain(name) in spellings), key=lambda name: spellings.index(plain(name))
    )


def _first(names: Sequence[str], given: str | None, spellings: list[str]) -> str | None:
    if given is None:
        return next(iter(matching(names, spellings)), None)
    return _named(names, given) if given else None


def _single(names: Sequence[str], given: str | None, spellings: list[str], option: str) -> str | None:
    found = matching(names, spellings) if given is None else [_named(names, given)]
    if len(found) > 1:
        raise InputError(f"the columns {_listed(found)} mean the same: choose one with", Option(option))
    return found[0] if found else None


def _named(names: Sequence[str], name: str) -> str:
    return name if list(names).count(name) == 1 else _alike(names, name)


def _alike(names: Sequence[str], name: str) -> str:
    found = matching(names, [plain(name)])
    if not found:
        raise InputError(f"no column {name!r} among {_listed(names)}")
    if len(found) > 1:
        raise InputError(
            f"the columns {_listed(found)} have the same name: rename one, or see", Option("box_columns")
        )
    return found[0]


def _once(*names: str | None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:20])
    return shown + ", ..." * (len(names) > 20) or "no columns"
