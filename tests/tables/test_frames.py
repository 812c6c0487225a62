"""`suppress` on pandas and Polars frames, and Arrow tables."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scenes import clusters, real_candidates

import nonmax
from nonmax.tables import _methods as methods
from nonmax.tables import suppress

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
KINDS = pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def cells(boxes, scores, **others):
    return {
        **dict(zip(CORNERS, boxes.T, strict=True)),
        "score": scores,
        "id": np.arange(len(scores)),
        **others,
    }


@pytest.fixture(scope="module")
def scene():
    rng = np.random.default_rng(0)
    return *clusters(rng, 600, np.float64), rng.integers(0, 2, 600), rng.integers(0, 3, 600)


@KINDS
@pytest.mark.parametrize("class_agnostic", [False, True])
def test_real_candidates_match_the_oracle(kind, class_agnostic):
    boxes, scores, classes, images = (
        real_candidates()[key][:4000] for key in ("boxes", "scores", "classes", "image_ids")
    )
    frame = kind(cells(boxes, scores, label=[f"é{label}" for label in classes], image=images))
    options = {"score_threshold": 0.01, "max_detections": 40}
    kept = suppress(frame, 0.6, class_agnostic=class_agnostic, **options)
    expected = oracle.nms(
        boxes, scores, 0.6, classes=None if class_agnostic else classes, groups=images, **options
    )
    assert type(kept) is kind
    assert kept.equals(frame.take(np.sort(expected)) if kind is pd.DataFrame else frame[np.sort(expected)])


@KINDS
@pytest.mark.parametrize(
    ("method", "decay"), [("soft", "gaussian"), ("soft-linear", "linear"), ("soft-matrix", "matrix")]
)
def test_soft_nms_replaces_the_scores(kind, scene, method, decay):
    boxes, scores, classes, images = scene
    kept = suppress(
        kind(cells(boxes, scores, label=classes, image=images)), method=method, score_threshold=0.2
    )
    rows, decayed = nonmax.soft_nms(
        boxes, scores, method=decay, classes=classes, groups=images, score_threshold=0.2
    )
    assert list(zip(kept["id"], kept["score"], strict=True)) == sorted(zip(rows, decayed, strict=True))


@KINDS
@pytest.mark.parametrize("method", ["merge", "merge-weighted", "fuse"])
def test_joining_methods_replace_the_boxes(kind, scene, method):
    boxes, scores, models, images = scene
    frame = kind(cells(boxes, scores, model=np.where(models, "10", "9"), image=images))
    if method == "fuse":
        kept = suppress(frame, method=method, weights=[3, 1])
        expected = nonmax.fuse(boxes, scores, models=models, weights=[3, 1], groups=images)
    else:
        kept = suppress(frame, method=method)
        expected = nonmax.merge(
            boxes, scores, method="union" if method == "merge" else "weighted", groups=images
        )
    order = expected.indices.argsort()
    np.testing.assert_array_equal(kept["id"], expected.indices[order])
    np.testing.assert_allclose(kept[CORNERS].to_numpy(), expected.boxes[order], rtol=1e-14)
    np.testing.assert_array_equal(kept["score"], expected.scores[order])


@KINDS
def test_stitch_prefers_the_whole_box(kind):
    tiles = {"tile_xmin": [0, 80], "tile_ymin": [0, 0], "tile_xmax": [100, 180], "tile_ymax": [100, 100]}
    frame = kind(cells(np.array([[90, 10, 100, 30], [90, 10, 115, 30]]), [0.9, 0.6], **tiles))
    assert list(suppress(frame, method="stitch")["id"]) == [1]
    sized = kind(
        {"left": [90, 90], "top": [10, 10], "w": [10, 25], "h": [20, 20], "score": [0.9, 0.6], **tiles}
    )
    assert list(suppress(sized, method="stitch")["w"]) == [25]


@KINDS
def test_integer_columns_stay_so_unless_they_cannot(kind):
    frame = kind(cells(np.array([[0, 0, 10, 10], [1, 0, 11, 10]]), [0.5, 0.5]))
    assert suppress(frame, method="merge")["xmax"].dtype == frame["xmax"].dtype
    assert list(suppress(frame, method="merge-weighted")["xmax"]) == [10.5]


@KINDS
def test_a_column_of_lists(kind):
    frame = kind({"bbox": [[0.0, 0, 10, 10], [1.0, 0, 10, 10], [50.0, 0, 1, 1]], "score": [0.9, 0.8, 0.7]})
    merged = suppress(frame, method="merge", box_format="xywh")
    assert [list(box) for box in merged["bbox"]] == [[0, 0, 11, 10], [50, 0, 1, 1]]


@pytest.mark.parametrize("method", ["nms", "soft", "merge"])
@pytest.mark.parametrize("period", [100, 7], ids=["images together", "images apart"])
def test_images_a_few_at_a_time(scene, monkeypatch, method, period):
    boxes, scores, classes, _ = scene
    frame = pl.DataFrame(cells(boxes, scores, label=classes, image=np.arange(600) // 40 % period))
    at_once = suppress(frame, 0.1, method=method)
    monkeypatch.setattr(methods, "BATCH", 100)
    assert suppress(frame, 0.1, method=method).equals(at_once)
    frame[555, "xmax"] = -1e9
    with pytest.raises(ValueError, match="row 555: "):
        suppress(frame, method=method)


def test_a_struct_of_corners():
    frame = pl.DataFrame(cells(np.array([[0, 0, 10, 10], [1, 0, 11, 10]]), [0.9, 0.8])).select(
        "score", bbox=pl.struct(CORNERS)
    )
    assert suppress(frame, method="merge")["bbox"].struct.unnest().rows() == [(0, 0, 11, 10)]
    assert suppress(frame.lazy()).collect().equals(frame[:1])


@KINDS
@pytest.mark.parametrize("method", ["nms", "soft", "merge"])
def test_no_rows(kind, method):
    frame = kind(cells(np.zeros((0, 4)), np.zeros(0), image=np.array([], str)))
    assert suppress(frame, method=method).equals(frame)


def test_several_image_columns_with_wide_values():
    videos, frames = [2**62, 2**62, -1, -1, 2**62], [0, 2**40, 0, 2**40, 0]
    frame = pl.DataFrame(cells(np.tile([0, 0, 9, 9], (5, 1)), [0.5] * 5, video=videos, frame=frames))
    assert suppress(frame)["id"].to_list() == [0, 1, 2, 3]


def test_the_pandas_index_is_kept_and_may_name_the_image():
    one = pd.DataFrame(cells(np.tile([0, 0, 9, 9], (2, 1)), [0.1, 0.9])).drop(columns="id")
    assert suppress(pd.concat({"a": one, "b": one}, names=["image", None])).index.tolist() == [
        ("a", 1),
        ("b", 1),
    ]
    with pytest.raises(ValueError, match="'level_0' tell images apart"):
        suppress(pd.concat({"a": one, "b": one}))


def test_pandas_extension_types_and_numbered_columns():
    frame = pd.DataFrame(
        [[0, 0, 9, 9, 0.5, "a"], [0, 0, 9, 8, 0.7, "a"], [0, 0, 9, 9, 0.1, "b"]]
    ).convert_dtypes()
    before = frame.copy()
    kept = suppress(
        frame, method="merge", box_columns=range(4), box_format="xyxy", score_column=4, class_column=5
    )
    assert kept.to_numpy().tolist() == [[0, 0, 9, 9, 0.7, "a"], [0, 0, 9, 9, 0.1, "b"]]
    assert kept.dtypes.equals(frame.dtypes) and frame.equals(before)


@KINDS
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"xmax": [9, -1]}, "row 1: .*x2 < x1"),
        ({"score": [0.5, float("nan")]}, "row 1: .*NaN"),
        ({"score": ["0.5", "high"]}, "row 1: score is 'high', not a number"),
        ({"image": ["a", None]}, "row 1: image is empty"),
    ],
)
def test_a_bad_row_is_named(kind, change, message):
    with pytest.raises(ValueError, match=message):
        suppress(kind(cells(np.tile([0, 0, 9, 9], (2, 1)), [0.5, 0.4]) | change))


def test_bad_arguments():
    frame = pl.DataFrame(cells(np.zeros((1, 4)), [1.0]))
    for options, message in [
        ({"method": "fast"}, "is none of nms"),
        ({"sigma": 0.3}, "goes with method='soft'"),
        ({"method": "stitch"}, "tile_columns="),
        ({"method": "fuse"}, "model_column="),
        ({"class_column": "kind"}, "no column 'kind'"),
    ]:
        with pytest.raises(ValueError, match=message):
            suppress(frame, **options)
    with pytest.raises(TypeError, match="not ndarray"):
        suppress(np.zeros((1, 5)))


@pytest.mark.parametrize("wrap", [lambda label: [label], np.atleast_1d, torch.tensor])
@pytest.mark.parametrize("name", ["image", "label"])
def test_pandas_labels_in_lists_arrays_or_tensors_are_compared_by_value(name, wrap):
    frame = pd.DataFrame(cells(np.tile([0, 0, 9, 9], (3, 1)), [0.9, 0.8, 0.7]))
    frame[name] = pd.Series([wrap(label) for label in (1, 1, 2)], dtype=object)
    assert suppress(frame)["id"].tolist() == [0, 2]


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", "float32[pyarrow]"])
def test_a_narrow_score_passes_its_own_threshold(dtype):
    frame = pd.DataFrame(cells(np.array([[0, 0, 9, 9]]), [0.9])).astype({"score": dtype})
    assert len(suppress(frame, score_threshold=0.9)) == 1


def test_one_numbered_image_column():
    frame = pd.DataFrame([[0, 0, 9, 9, 0.5, "a"], [0, 0, 9, 9, 0.7, "b"]])
    assert len(suppress(frame, box_columns=range(4), box_format="xyxy", score_column=4, group_columns=5)) == 2


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"rotation": [0, 30, 0]}, "row 1: rotation is 30"),
        ({"animal": [["cat"], ["dog"], ["cat"]]}, "'animal'"),
    ],
)
def test_an_angle_or_a_listed_class_is_never_ignored(kind, column, message):
    cells = {"image": ["a.jpg"] * 3, "x1": [0] * 3, "y1": [0] * 3, "x2": [9] * 3, "y2": [9] * 3}
    with pytest.raises(ValueError, match=message):
        suppress(kind(cells | {"score": [0.9, 0.8, 0.7]} | column))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("method", ["nms", "soft-linear", "merge"])
def test_an_image_without_detections_stays_without(kind, method):
    cells = {"x1": [0, 1], "y1": [0, 0], "x2": [9, 10], "y2": [9, 9], "score": [0.8, 0.9]}
    frame = kind({"image": list("aab")} | {name: [*values, None] for name, values in cells.items()})
    kept = pa.table(suppress(frame, method=method)).select(["image", *cells]).to_pylist()
    assert kept[-1] == {"image": "b"} | dict.fromkeys(cells) and kept[-2]["x1"] == (method != "merge")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16])
def test_a_type_too_narrow_for_the_new_values_is_widened(kind, dtype):
    box = dict(zip(["x1", "y1", "x2", "y2"], np.array([[0], [0], [9], [9]], dtype), strict=True))
    frame = kind({"image": ["P1__1__70001___0"], "score": [0.9], **box})
    assert pa.table(suppress(frame, shift=True))["x2"].to_pylist() == [70010]


def test_an_arrow_table_keeps_its_types_and_metadata():
    cells = {"x1": [0, 1], "y1": [0, 0], "x2": [9, 10], "y2": [9, 9], "score": pa.array([0.5, 1], "float32")}
    table = pa.table(cells | {"label": pa.array(["cat"] * 2).dictionary_encode()}, metadata={"by": "me"})
    assert suppress(table).equals(table[1:], check_metadata=True)
    assert suppress(table, method="merge")["x1"].to_pylist() == [0]


@KINDS
def test_a_box_without_the_outline_that_others_have_is_asked_about(kind):
    box = {"x1": [0, 0], "y1": [0, 0], "x2": [9, 9], "y2": [9, 9], "score": [0.9, 0.8]}
    with pytest.raises(ValueError, match="row 1: it has a box but no segmentation"):
        suppress(kind(box | {"segmentation": [[0, 0, 9, 0, 9, 9], None]}))


@KINDS
@pytest.mark.parametrize("name", ["angle", "Theta", "rotation_deg", "bbox_angle"])
def test_an_angle_beside_corners_is_refused_until_the_box_is_chosen(kind, name):
    box = cells(np.array([[0, 0, 9, 2]] * 2), [0.9, 0.8], image=["a"] * 2)
    with pytest.raises(ValueError, match=rf"row 1: {name} is 90.*box_columns=\['xmin'"):
        suppress(kind(box | {name: [0, 90]}))
    assert list(suppress(kind(box | {name: [0, 90]}), box_columns=CORNERS)["id"]) == [0]
    assert list(suppress(kind(box | {name: [0, 0]}))["id"]) == [0]


def test_a_heading_beside_corners_in_3d_is_refused():
    box = cells(np.array([[0, 0, 9, 2]] * 2), [0.9, 0.8], zmin=0, zmax=1, yaw=[0, 1.5])
    with pytest.raises(ValueError, match=r"yaw is 1\.5"):
        suppress(pd.DataFrame(box))


def below_blanks(kind, name, blank, filled):
    """Two equal boxes, below many images in which nothing was found."""
    found = {"x1": 0, "y1": 0, "x2": 9, "y2": 9, "score": 0.9}
    columns = {key: [None] * 250 + [value] * 2 for key, value in found.items()}
    return kind({"image": [*map(str, range(250)), "a", "a"], **columns, name: [blank] * 250 + filled})


@KINDS
@pytest.mark.parametrize(
    ("blank", "spell"),
    [([], list), ("[]", str), ("", str), (None, list)],
)
def test_outlines_are_found_below_many_blank_cells(kind, blank, spell):
    crossing = [spell([0, 0, 9, 9, 9, 8]), spell([0, 9, 9, 0, 8, 0])]
    assert len(suppress(below_blanks(kind, "segmentation", blank, crossing))) == 252


@KINDS
@pytest.mark.parametrize("blank", [None, []])
def test_listed_classes_are_found_below_many_blank_cells(kind, blank):
    with pytest.raises(ValueError, match="'animal' hold classes"):
        suppress(below_blanks(kind, "animal", blank, [["cat"], ["dog"]]))


def test_listed_classes_are_found_in_arrays():
    with pytest.raises(ValueError, match="'animal' hold classes"):
        suppress(below_blanks(pl.DataFrame, "animal", None, [["cat"], ["dog"]]).to_pandas())


@KINDS
def test_a_geometry_of_any_name_follows_its_box_below_many_blank_cells(kind):
    frame = below_blanks(kind, "footprint", None, ["POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0))"] * 2)
    frame = kind({name: list(frame[name]) for name in frame.columns} | {"x2": [None] * 250 + [9, 10]})
    assert "10 9" in list(suppress(frame, method="merge")["footprint"])[-1]
