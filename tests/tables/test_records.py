"""JSON records wherever they lie, several COCO files, and conversions that lose nothing."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import fails, save, succeeds
from pycocotools import mask as coco_masks

from nonmax.tables import _files as files

pytestmark = pytest.mark.usefixtures("here")


def box(x, score, **more):
    return {"x1": x, "y1": 0, "x2": x + 10, "y2": 10, "score": score, **more}


def run(content, *options):
    return json.loads(succeeds("run", save("in.json", content), *options).out)


@pytest.mark.parametrize(
    "nest",
    [
        lambda a, b: {"a.jpg": a, "none.jpg": [], "b.jpg": b},
        lambda a, b: [a, [], b],
        lambda a, b: {
            "images": [{"file": "a", "detections": a}, {"file": "c"}, {"file": "b", "detections": b}]
        },
        lambda a, b: {"file": "v.mp4", "frames": [{"t": 0, "boxes": a}, {"t": 1, "boxes": b}], "fps": [25]},
        lambda a, b: [
            {"image": {"name": "a"}, "out": {"found": a}},
            {"image": {"name": "b"}, "out": {"found": b}},
        ],
        lambda a, b: {"a.jpg": {"cat": a, "dog": b}},
        lambda a, b: [{"image": 1, "bbox": [0, 0, 99, 99], "objects": a}, {"image": 2, "objects": b}],
    ],
)
def test_each_list_is_an_image_and_all_around_it_stays(nest):
    given, kept = [box(0, 0.5), box(1, 0.9)], [box(1, 0.9)]
    assert run(nest(given, given)) == nest(kept, kept)


def test_records_that_name_their_image_meet_across_lists():
    assert run([[box(0, 0.5, image="a")], [box(1, 0.9, image="a")]]) == [[], [box(1, 0.9, image="a")]]


def test_labels_beside_the_predictions_stay():
    labels = [{"x1": 0, "y1": 0, "x2": 9, "y2": 9}] * 2
    assert run({"truth": labels, "found": [box(0, 0.5)] * 2}) == {"truth": labels, "found": [box(0, 0.5)]}


def megadetector(**images):
    entries = [
        {
            "file": name,
            "detections": [{"category": "1", "conf": conf, "bbox": [0, 0, 0.5, 0.5]} for conf in confs],
        }
        for name, confs in images.items()
    ]
    return {"images": entries, "detection_categories": {"1": "animal"}}


def test_nested_files_are_fused_by_the_images_names():
    first, second = (
        save("1.json", megadetector(a=[0.5], b=[])),
        save("2.json", megadetector(b=[0.5], a=[1.0])),
    )
    assert json.loads(succeeds("run", first, second, "--method", "fuse").out) == megadetector(
        a=[0.75], b=[0.25]
    )
    assert "no place for the image" in fails(
        "run", first, save("3.json", megadetector(c=[1])), "--method", "fuse"
    )
    succeeds("run", second, "-o", "out.csv")
    assert pl.read_csv("out.csv")["file", "conf", "bbox_width"].rows() == [("b", 0.5, 0.5), ("a", 1.0, 0.5)]


def test_json_lines():
    lines = [json.dumps(box(x, score)) + "\n" for x, score in [(0, 0.5), (1, 0.9), (50, 0.1)]]
    assert succeeds("run", save("a.jsonl", "".join(lines))).out == "".join(lines[1:])
    assert "cannot turn" in fails("run", "a.jsonl", "-o", "out.geojson")


def test_nuscenes_has_the_width_first_and_a_quaternion():
    def car(x, y, score):
        turned = [math.sqrt(0.5), 0, 0, math.sqrt(0.5)]  # along y
        shape = {"translation": [x, y, 1], "size": [2, 6, 2], "rotation": turned}
        return {"sample_token": "t", **shape, "detection_name": "car", "detection_score": score}

    first, ahead, beside = car(0, 0, 0.5), car(0, 1, 0.5), car(1, 0, 0.5)
    assert run({"results": {"t": [first, ahead, beside]}}) == {"results": {"t": [first, beside]}}
    (mean,) = run({"results": {"t": [first, ahead]}}, "--method", "merge-weighted")["results"]["t"]
    for key, value in car(0, 0.5, 0.5).items():
        assert mean[key] == pytest.approx(value)


def test_intervals_under_their_video():
    clips = [
        {"segment": [0, 10], "score": 0.9, "label": "a"},
        {"segment": [1, 10], "score": 0.8, "label": "a"},
    ]
    assert run({"results": {"v": clips, "w": clips[1:]}}) == {"results": {"v": clips[:1], "w": clips[1:]}}


def coco(images, categories, *annotations):
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(images, 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(categories, 1)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": [0, 0, 9, 9], "score": score}
            for number, image, category, score in annotations
        ],
    }


def test_coco_files_with_lists_of_their_own_meet_by_name():
    first = save("1.json", coco("ab", ["cat"], (1, 1, 1, 0.9), (2, 2, 1, 0.5)))
    second = save("2.json", coco("cb", ["dog", "cat"], (1, 1, 2, 0.8), (2, 2, 2, 0.4), (3, 2, 1, 0.3)))
    expected = coco("abc", ["cat"], (1, 1, 1, 0.9), (2, 2, 1, 0.5), (3, 3, 1, 0.8), (5, 2, 3, 0.3))
    expected["categories"].append({"id": 3, "name": "dog"})
    assert json.loads(succeeds("run", first, second).out) == expected


def masked(columns, score, **more):
    pixels = np.zeros((20, 20), np.uint8, order="F")
    pixels[2:12, columns] = 1
    runs = coco_masks.encode(pixels)
    shape = {"bbox": coco_masks.toBbox(runs).tolist(), "area": int(coco_masks.area(runs))}
    segmentation = runs | {"counts": runs["counts"].decode()}
    return {"image_id": 1, "category_id": 1, "score": score, "segmentation": segmentation, **shape, **more}


def test_merged_masks_get_their_box_and_area():
    given = [masked(slice(0, 10), 0.9), masked(slice(2, 12), 0.8)]
    assert run(given, "--method", "merge") == [masked(slice(0, 12), 0.9)]
    assert "contradict 'segmentation'" in fails(
        "run", "in.json", "--method", "merge", "--box-columns", "bbox"
    )


def test_a_box_among_masks_is_asked_about():
    given = [masked(slice(0, 10), 0.9), masked(slice(0, 10), 0.8, segmentation=[])]
    assert "(record 2): it has a box but no segmentation" in fails("run", save("in.json", given))
    assert run(given, "--box-columns", "bbox") == given[:1]
    assert run(given, "--box-columns", "segmentation") == given


OUTLINES = [[[0, 0, 9.5, 0, 9, 9]], [[20, 0, 29, 0, 29, 9], [40, 0, 49, 0, 49, 9, 40, 9]]]


@pytest.mark.parametrize("table", ["out.parquet", "out.csv"])
@pytest.mark.parametrize(
    "records",
    [
        [masked(slice(0, 5), 0.9), masked(slice(9, 12), 0.8)],
        [masked(slice(0, 5), 0.9, segmentation=outline) for outline in OUTLINES],
        [
            masked(slice(0, 5), 0.9),
            masked(slice(9, 12), 0.8, segmentation={"size": [20, 20], "counts": [399, 1]}),
        ],
        [
            masked(slice(0, 5), math.inf, **{"a.b": 1, "a": {"b": 2}}),
            masked(slice(9, 12), 0.8, note={"c": [None]}),
        ],
        [masked(slice(0, 5), 0.9, image_id=image) for image in (2**53, 2**53 + 1, 7.0)],
        [masked(slice(0, 5), 0.9, image_id=text) for text in ("=1+1", "'=1", "-a", "007")],
    ],
    ids=["run lengths", "outlines", "both kinds of counts", "odd keys", "large ids", "formulas"],
)
def test_coco_to_a_table_and_back_loses_nothing(records, table):
    succeeds("run", save("in.json", records), "-o", table)
    succeeds("run", table, "-o", "back.json")
    assert json.loads(Path("back.json").read_text()) == records


def test_parquet_gets_masks_as_structs():
    succeeds("run", save("in.json", [masked(slice(0, 5), 0.9)]), "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["segmentation"].struct.fields == ["size", "counts"]


@pytest.mark.parametrize("via", ["in.json", "in.parquet"])
def test_text_does_not_become_a_formula(via):
    notes = ["=1+1", "+a", "-a", "@a", "-5", "a=b"]
    frame = pl.DataFrame([box(-20 * row, 0.5, image="a", **{"=x": note}) for row, note in enumerate(notes)])
    frame.write_json(via) if via == "in.json" else frame.write_parquet(via)
    succeeds("run", via, "-o", "out.csv")
    written = pl.read_csv("out.csv")
    assert written["'=x"].to_list() == ["'=1+1", "'+a", "'-a", "'@a", "-5", "a=b"] and written["x1"][1] == -20


def test_a_different_key_in_each_record_makes_no_columns():
    records = [box(20 * row, 0.5, extra={f"k{row}": 1}, **{f"own{row}": 1}) for row in range(2000)]
    assert files.read(save("in.json", records)).frame.width == 5
    assert run(records) == records
    assert "2,006 different keys" in fails("run", "in.json", "-o", "out.csv")


def test_a_list_for_each_property():
    def image(rows):
        boxes, scores = [[0, 0, 9, 9], [1, 0, 9, 9]], [0.5, 0.9]
        lists = {"labels": [1, 1][rows], "boxes": boxes[rows], "depth": [3, 4][rows], "scores": scores[rows]}
        return {"image_size": [480, 640], **lists, "num_detections": len(scores[rows])}

    given = {"a.jpg": image(slice(2)), "b.jpg": image(slice(0)), "c.jpg": image(slice(2))}
    assert "--box-format" in fails("run", save("in.json", given))
    kept = succeeds("run", "in.json", "--box-format", "xyxy").out
    assert kept == json.dumps(given | {"a.jpg": image(slice(1, 2)), "c.jpg": image(slice(1, 2))})


@pytest.mark.parametrize("count", [2, 6])
def test_every_list_with_an_entry_a_box_loses_the_same_entries(count):
    def image(rows):
        lists = {"xywh": [[0, 0, 9, 9] for _ in rows], "scores": [row / 10 for row in rows]}
        lists |= {
            "dimensions": [[row, 1, 1] for row in rows],
            "data": {"track_id": list(rows)} if rows else {},
        }
        sizes = {"sizes": list(rows)} if count > 4 else {"meta": {"img_shape": [480, 640]}}
        return lists | sizes | {"depth": list(rows) or None}

    given = {"a.jpg": image(range(count)), "b.jpg": image([])}
    assert run(given) == given | {"a.jpg": image([count - 1])}


def piled(rows, **lists):
    return {"xyxy": [[0, 0, 9, 9] for _ in rows], "scores": [row / 10 for row in rows], **lists}


@pytest.mark.parametrize(("key", "counts"), [("keypoints", [2]), ("features", [3, 5]), ("sizes", [1, 2])])
def test_a_flat_list_loses_the_entries_of_its_boxes(key, counts):
    def image(rows):
        flat = {key: [10 * row + axis for row in rows for axis in range(2)]}
        return piled(rows, **flat, data={**flat, "by": "me"}, image_size=[480, 640], names=list("abcdef"))

    given = {f"{count}.jpg": image(range(count)) for count in counts}
    assert json.dumps(run(given)) == json.dumps({f"{count}.jpg": image([count - 1]) for count in counts})


def test_a_list_beside_other_things_in_an_object_loses_its_entries():
    given, kept = (piled(rows, data={"track": list(rows), "by": "me"}) for rows in (range(6), [5]))
    assert run(given) == kept


def test_a_list_whose_length_may_be_chance_is_neither_cut_nor_left_misaligned():
    given = piled(range(3), camera=list(range(9)))
    assert "'camera' is as long as" in fails("run", save("in.json", given))
    assert run(given, "--iou", "1") == given
    assert run(piled(range(2), camera=list(range(9)))) == piled([1], camera=list(range(9)))


def test_a_box_inside_any_object():
    corners = {"center_x": 0.5, "center_y": 0.5, "width": 0.1, "height": 0.1}
    found = [{"tagName": name, "relative_coordinates": corners, "confidence": 0.5} for name in "aab"]
    assert run([{"filename": "a.jpg", "objects": found}]) == [{"filename": "a.jpg", "objects": found[1:]}]


def test_files_whose_one_key_names_no_image_are_not_pooled_unasked():
    paths = [save(f"{name}.json", {"shapes": [box(0, 0.5)]}) for name in "ab"]
    assert "show the same image?" in fails("run", *paths)


@pytest.mark.parametrize("found", [[[0, 0, 9, 9, 0.5]], [{"where": [0, 0, 9, 9], "score": 0.5}]])
def test_another_layout_is_not_taken_for_an_empty_result(found):
    assert "expected a JSON list" in fails("run", save("in.json", {"a.jpg": found, "b.jpg": []}))
    assert run({"a.jpg": [], "b.jpg": []}) == {"a.jpg": [], "b.jpg": []}


def test_keypoints_other_than_cocos_take_sigmas():
    poses = [{"keypoints": [x, 1, 2, 50, 90, 2], "score": 0.5} for x in (1, 2, 40)]
    assert "sigmas is needed" in fails("run", save("in.json", poses))
    assert run(poses, "--sigmas", 0.05) == poses[::2]


@pytest.mark.parametrize("listed", [False, True])
def test_a_score_among_qupaths_measurements(listed):
    def feature(score):
        measured = {"Area": 81, "Detection probability": score}
        entries = [{"name": name, "value": value} for name, value in measured.items()]
        geometry = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
        return {
            "type": "Feature",
            "geometry": geometry,
            "properties": {"measurements": entries if listed else measured},
        }

    path = save("cells.geojson", [feature(0.5), feature(0.75)])
    assert json.loads(succeeds("run", path).out) == [feature(0.75)]
    softened = json.loads(succeeds("run", path, "--method", "soft-linear", "--score", 0).out)
    assert softened == [feature(0), feature(0.75)]


def test_json_lines_under_any_name():
    lines = [json.dumps({"image_id": 1, "bbox": [0, 0, 9, 9], "score": score}) + "\n" for score in (0.9, 0.8)]
    assert succeeds("run", save("a.json", "".join(lines))).out == lines[0]


def test_what_tells_the_format_of_a_bbox():
    found = [{"category": "1", "conf": 0.9, "bbox": [0.5, 0.5, 0.1, 0.1]}]
    images = [{"file": "a.jpg", "max_detection_conf": 0.9, "detections": found}]
    assert "(xywh)" in succeeds("run", save("a.json", images)).err
    records = [{"image_id": 1, "bbox": [5, 5, 9, 9], "bbox_mode": 0, "score": 0.9}]
    assert "--box-format" in fails("run", save("b.json", records))


@pytest.mark.parametrize(
    ("keys", "name", "group"),
    [(["a.mp4", "b.mp4"], "time", "image_key"), (["cat", "dog"], "shot", "key"), (None, "slice", "list")],
)
def test_what_tells_records_apart_inside_a_list_is_asked_about(keys, name, group):
    records = [{name: value, "x1": 0, "y1": 0, "x2": 9, "y2": 9, "score": 0.5} for value in "ppq"]
    path = save("a.json", dict.fromkeys(keys, records) if keys else [records, records])
    assert f"--group-columns {name},{group};" in fails("run", path)
    assert "kept 4 of 6" in succeeds("run", path, "--group-columns", f"{name},{group}").err
    assert "kept 2 of 6" in succeeds("run", path, "--group-columns", group).err


def label_studio(*found, rotation=0):
    shape = {"x": 10, "y": 10, "width": 20, "height": 20, "rotation": rotation}
    results = [
        {"type": "rectanglelabels", "score": score, "value": shape | {"rectanglelabels": [label]}}
        for label, score in found
    ]
    return [{"id": 1, "data": {"image": "a.jpg"}, "predictions": [{"result": results}]}]


def test_label_studios_classes_are_used_and_its_rotation_refused():
    found = [("cat", 0.9), ("dog", 0.8), ("cat", 0.7)]
    assert run(label_studio(*found), "--box-format", "xywh") == label_studio(*found[:2])
    turned = save("in.json", label_studio(*found, rotation=30))
    assert "(record 1): value.rotation is 30" in fails("run", turned, "--box-format", "xywh")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("meta.animal", [{"meta": {"animal": label}} for label in "aab"]),
        ("value.choices", [{"value": {"choices": [label]}} for label in "aab"]),
        ("value.labels", [{"value": {"labels": [label]}} for label in "ab"]),
        ("animal", [{"animal": [label]} for label in "aab"]),
        ("class_ids", [{"class_ids": [label]} for label in (1, 1, 2)]),
    ],
)
def test_a_class_in_a_list_or_an_inner_object_is_asked_about(name, cells):
    records = [box(0, 0.5, image="a", **cell) for cell in cells]
    assert f"--class-column {name}" in fails("run", save("in.json", records))
    assert run(records, "--class-column", name) == [records[0], records[-1]]


def labelme(*shapes):
    listed = [{"label": "a", "score": 0.5, "shape_type": kind, "points": points} for kind, points in shapes]
    return {"imagePath": "a.jpg", "shapes": listed}


def test_labelmes_rectangles_are_compared():
    first, second = ("rectangle", [[10, 10], [0, 0]]), ("rectangle", [[1, 0], [11, 10]])
    polygon = "polygon", [[0, 0], [10, 0], [10, 10], [5, 12], [0, 10]]
    assert run(labelme(polygon, first, second)) == labelme(polygon)
    assert run(labelme(first, second, polygon)) == labelme(first)
    assert run(labelme(first, second), "--method", "merge") == labelme(("rectangle", [[0, 0], [11, 10]]))
    (merged,) = run(labelme(first, polygon), "--method", "merge")["shapes"]
    assert merged["shape_type"] == "polygon" and [5, 12] in merged["points"]


@pytest.mark.parametrize(
    ("kind", "count", "cause"),
    [("circle", 2, "'circle'"), ("linestrip", 3, "'linestrip'"), ("polygon", 2, "fewer than three points")],
)
def test_a_shape_that_cannot_be_compared_is_refused(kind, count, cause):
    points = [[0, 0], [9, 0], [9, 9]]
    message = fails("run", save("in.json", labelme(("polygon", points), (kind, points[:count]))))
    assert "(record 2)" in message and cause in message


def test_keys_that_may_be_classes_are_asked_about_when_all_is_one_image():
    given = {"cat": [box(0, 0.5)], "dog": [box(0, 0.4)]}
    assert "--class-column key;" in fails("run", save("in.json", given), "--one-image")
    assert run(given, "--one-image", "--class-column", "key") == given
    assert run(given, "--one-image", "--class-agnostic") == given | {"dog": []}


@pytest.mark.parametrize("key", ["num_classes", "num_keypoints", "country"])
def test_a_number_that_equals_the_count_of_boxes_by_chance_stays(key):
    assert run(piled(range(2), **{key: 2}, num_dets=2)) == piled([1], **{key: 2}, num_dets=1)
