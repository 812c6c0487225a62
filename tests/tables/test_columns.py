"""Finding the columns, and asking where that would be a guess."""

import pandas as pd
import polars as pl
import pytest

from nonmax.tables import suppress
from nonmax.tables._columns import Hints, find_columns


@pytest.mark.parametrize(
    ("header", "box", "box_format", "label", "groups"),
    [
        (
            "xmin ymin xmax ymax label score image_path geometry",
            "xmin ymin xmax ymax",
            "xyxy",
            "label",
            "image_path",
        ),
        (
            "x_min y_min x_max y_max class_id confidence tracker_id",
            "x_min y_min x_max y_max",
            "xyxy",
            "class_id",
            "",
        ),
        ("Conf Y2 X2 Y1 X1 Class Name", "X1 Y1 X2 Y2", "xyxy", "Class", ""),
        (
            "video frame bb_left bb_top bb_width bb_height conf",
            "bb_left bb_top bb_width bb_height",
            "xywh",
            None,
            "video frame",
        ),
        ("file x_center y_center w h prob cls", "x_center y_center w h", "cxcywh", "cls", "file"),
        ("filename width height xmin ymin xmax ymax score", "xmin ymin xmax ymax", "xyxy", None, "filename"),
        ("x1 y1 x2 y2 x3 y3 x4 y4 score", "x1 y1 x2 y2 x3 y3 x4 y4", "xyxyxyxy", None, ""),
        ("x1 y1 z1 x2 y2 z2 score", "x1 y1 z1 x2 y2 z2", "xyzxyz", None, ""),
        ("xyxy score", "xyxy", "xyxy", None, ""),
        ("width height cx cy box_w box_h score pred_class", "cx cy box_w box_h", "cxcywh", "pred_class", ""),
        ("x1 y1 x2 y2 score species", "x1 y1 x2 y2", "xyxy", "species", ""),
    ],
)
def test_usual_names(header, box, box_format, label, groups):
    columns = find_columns(header.split(), Hints())
    assert (columns.box, columns.box_format) == (tuple(box.split()), box_format)
    assert (columns.label, columns.groups) == (label, tuple(groups.split()))


@pytest.mark.parametrize(
    ("header", "asks_for"),
    [
        ("x y w h score", "box_format='xywh'"),
        ("bbox score", "box_format='xywh'"),
        ("cx cy w h angle score", "box_format='cxcywh_deg'"),
        ("x1 y1 x2 y2 xmin ymin xmax ymax score", "box_columns="),
        ("x1 y1 x2 y2 score confidence", "score_column="),
        ("x1 y1 x2 y2", "score_column="),
        ("a b c d score", "box_columns="),
        ("x1 X1 y1 x2 y2 score", "same name"),
    ],
)
def test_doubt_is_asked_about(header, asks_for):
    with pytest.raises(ValueError, match=asks_for):
        find_columns(header.split(), Hints())


def test_hints_override_names():
    hints = Hints("cxcywh", ["A", "b", "c", "d"], "p", "kind", ["shot"])
    columns = find_columns(
        ["a", "b", "c", "d", "x1", "y1", "x2", "y2", "score", "p", "class", "kind", "image", "shot"], hints
    )
    assert (columns.box, columns.score, columns.label, columns.groups) == (
        tuple("abcd"),
        "p",
        "kind",
        ("shot",),
    )


def test_angle_joins_the_box_once_its_unit_is_given():
    assert find_columns(["x", "y", "w", "h", "angle", "score"], Hints("cxcywh_rad")).box == (
        "x",
        "y",
        "w",
        "h",
        "angle",
    )


def pile(**columns):
    return pl.DataFrame({"x1": 0, "y1": 0, "x2": 9, "y2": 9, "score": [0.9, 0.8, 0.7, 0.6], **columns})


@pytest.mark.parametrize(
    "columns",
    [
        {"aufnahme": list("aabb")},
        {"aufnahme": [1, 1, 2, 2]},
        {"aufnahme": [0.04, 0.04, 0.08, 0.08]},
        {"aufnahme": list("aabb"), "frame": [1, 2, 1, 2]},
        {"name": list("aabb")},
        {"id": list("aabb")},
        {"name": list("aabb"), "label": list("cccc")},
        {"time": [0.04, 0.08, 0.12, 0.12]},
        {"timestamp": ["10:00", "10:01", "10:02", "10:02"], "camera": list("aaaa")},
        {"aufnahme": list("aabc"), "camera": list("aaaa")},
        {"frame_time": [1, 1, 2, 2], "file": ["v.mp4"] * 4},
        {"slice": [1, 1, 2, 2], "image_id": list("aaaa")},
    ],
)
def test_unrecognised_image_column_is_asked_about(columns):
    name = next(iter(columns))
    with pytest.raises(ValueError, match=f"{name!r} tell images apart"):
        suppress(pile(**columns), class_agnostic=True)
    assert len(suppress(pile(**columns), group_columns=name)) == len(set(columns[name]))
    assert len(suppress(pile(**columns), group_columns=[], class_agnostic=True)) == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"site": list("aaaa")},
        {"id": [1, 2, 3, 4]},
        {"aufnahme": list("abcd")},
        {"time": [0.04, 0.08, 0.12, 0.16]},
        {"depth": [0.5, 1.25, 3.1, 4.7]},
        {"track_id": [1, 1, 2, 2]},
        {"image": list("aaaa"), "note": list("xxyy")},
    ],
)
def test_other_columns_are_not_asked_about(columns):
    assert len(suppress(pile(**columns))) == 1


def test_a_column_that_follows_the_class_or_the_image_is_not_asked_about():
    assert len(suppress(pile(cls=[0, 0, 1, 1], name=["cat", "cat", "dog", "dog"]))) == 2
    assert len(suppress(pile(image=list("aabb"), timestamp=[1, 1, 2, 2]))) == 2


@pytest.mark.parametrize("kind", [pl.DataFrame, lambda frame: pd.DataFrame(frame.to_dict(as_series=False))])
@pytest.mark.parametrize("groups", [None, [], "image", "flight"])
@pytest.mark.parametrize(
    "column",
    [
        {"name": ["cat", "cat", "dog", "dog"]},
        {"vehicle_type": [1, 1, 2, 2]},
        {"found.art": list("aabb")},
        {"animal": [["cat"], ["cat"], ["dog"], ["dog"]]},
    ],
)
def test_what_may_be_classes_is_asked_about_however_the_images_are_known(kind, groups, column):
    (name,), frame = column, kind(pile(image=list("aaaa"), flight=[7] * 4, **column))
    with pytest.raises(ValueError, match=f"{name!r} hold classes"):
        suppress(frame, group_columns=groups)
    assert len(suppress(frame, group_columns=groups, class_column=name)) == 2
    assert len(suppress(frame, group_columns=groups, class_column="")) == 1
    assert len(suppress(frame, group_columns=groups, class_agnostic=True)) == 1


def test_what_cannot_be_classes_within_an_image_is_not_asked_about():
    assert len(suppress(pile(flight=list("aabb"), type=list("xxyy")), group_columns="flight")) == 2
    assert len(suppress(pile(**{"tile.id": [1, 1, 2, 2]}), group_columns=[])) == 1


@pytest.mark.parametrize("name", ["type", "name", "prediction", "found.name"])
def test_a_class_is_no_id_even_where_each_row_has_its_own(name):
    frame = pile(image=list("aaaa"), **{name: ["person", "dog", "cat", "cow"]})
    with pytest.raises(ValueError, match=f"{name!r} hold classes"):
        suppress(frame)
    assert len(suppress(frame, class_column=name)) == 4
    assert len(suppress(frame.with_columns(cls=pl.Series([0, 1, 2, 3])))) == 4
