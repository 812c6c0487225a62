"""`nonmax run` on Parquet, JSON and the headerless text formats, and between formats."""

import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import fails, save, succeeds

RECORDS = [
    '{"image_id": "007", "category_id": 1, "bbox": [1, 0, 10.50, 10], "score": 0.8}',
    '{"image_id":"007","category_id":1,"bbox":[0.12345678901234567890, 0, 10, 10],"score":0.90,"é":{}}',
    '{"image_id": "007", "category_id": 2, "bbox": [0, 0, 10, 10], "score": 0.7, "segmentation": [[1, 2]]}',
    '{"image_id": "8", "category_id": 1, "bbox": [0, 0, 10, 10], "score": 0.6}',
]


pytestmark = pytest.mark.usefixtures("here")


def listed(records):
    return "[\n  " + ",\n  ".join(records) + "\n]\n"


def contents(folder):
    return {file.name: file.read_text() for file in Path(folder).iterdir()}


def test_coco_records_go_out_byte_for_byte():
    assert succeeds("run", save("in.json", listed(RECORDS))).out == listed(RECORDS[1:])
    assert succeeds("run", save("in.json", "[]")).out == "[]"
    assert json.loads(succeeds("run", save("in.json", listed(RECORDS)), "--score", 2).out) == []


def test_only_changed_json_values_are_rewritten():
    out = succeeds("run", save("in.json", listed(RECORDS)), "--method", "soft").out
    decayed = json.loads(out)[0]["score"]
    assert 0 < decayed < 0.4
    assert out == listed(RECORDS).replace('"score": 0.8}', f'"score": {decayed}}}')


def test_json_with_nested_boxes_inside_an_object():
    def file(*boxes):
        records = [
            {"class": 0, "confidence": 0.5, "box": {"x1": x1, "y1": 0, "x2": x2, "y2": 9}} for x1, x2 in boxes
        ]
        return {"before": 1, "predictions": records, "after": [2]}

    path = save("in.json", json.dumps(file((0, 10), (1, 11))))
    assert json.loads(succeeds("run", path, "--method", "merge").out) == file((0, 11))


def test_fusing_coco_files_counts_an_empty_one_as_a_model():
    inputs = save("a.json", "[]"), save("b.json", listed(RECORDS[3:]))
    assert [record["score"] for record in json.loads(succeeds("run", *inputs, "--method", "fuse").out)] == [
        0.3
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            listed([RECORDS[0], RECORDS[0].replace("10.50, ", "")]),
            "line 3 (record 2): bbox has 3 numbers, not 4",
        ),
        (listed([RECORDS[0], RECORDS[0].replace("score", "s")]), "line 3 (record 2): score is empty"),
        (listed([RECORDS[0], RECORDS[0].replace("10.50", "-1")]), "line 3 (record 2): "),
        (listed([RECORDS[0], "7"]), "line 3 (record 2): expected an object"),
        (listed([RECORDS[0], "{oops}"]), "line 3: invalid JSON"),
        (listed(RECORDS)[:-3], "the file ends early"),
        (listed(RECORDS) + "[]", "line 7: invalid JSON: Extra data"),
        ('{"images": []}', "expected a JSON list"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_bad_json(content, message):
    assert message in fails("run", save("in.json", content))


@pytest.mark.parametrize("table", ["out.csv", "out.tsv", "out.parquet"])
def test_coco_to_a_table_and_back(table):
    succeeds("run", save("in.json", listed(RECORDS)), "-o", table)
    assert (
        "bbox_left, bbox_top, bbox_width, bbox_height (xywh)" in succeeds("run", table, "-o", "back.json").err
    )
    for record, back in zip(RECORDS[1:], json.loads(Path("back.json").read_text()), strict=True):
        assert all(
            back[key] == json.loads(record)[key] for key in ("image_id", "category_id", "bbox", "score")
        )


def test_csv_to_coco_and_parquet():
    path = save("in.csv", "file;class;x1;y1;x2;y2;conf;plot;age\n12;3;1,5;2;11,5;22;0,90;007;4\n")
    succeeds("run", path, "-o", "out.json")
    succeeds("run", path, "-o", "out.parquet")
    expected = {
        "image_id": 12,
        "category_id": 3,
        "bbox": [1.5, 2, 10, 20],
        "score": 0.9,
        "plot": "007",
        "age": 4,
    }
    assert json.loads(Path("out.json").read_text()) == [expected]
    assert pl.read_parquet("out.parquet").rows() == [(12, 3, 1.5, 2, 11.5, 22, 0.9, "007", 4)]


def test_parquet_keeps_its_values_and_metadata():
    corners = [{"xmin": x, "ymin": 0.0, "xmax": x + 10, "ymax": 10.0} for x in (0.0, 1.0, 50.0)]
    columns = {
        "bbox": corners,
        "score": pa.array([0.5, 0.9, 0.1], pa.float32()),
        "geometry": [b"\x00", b"\x01", None],
        "image": [Decimal("1.50")] * 3,
        "big": [2**62 + 1, None, 3],
    }
    table = pa.table(columns, metadata={"geo": '{"crs": "EPSG:32633"}'})
    pq.write_table(table, "in.parquet")
    succeeds("run", "in.parquet", "-o", "out.parquet")
    written = pq.read_table("out.parquet")
    assert written.to_pylist() == table.to_pylist()[1:] and written["score"].type == pa.float32()
    assert pq.read_metadata("out.parquet").metadata[b"geo"] == b'{"crs": "EPSG:32633"}'
    assert "-o" in fails("run", "in.parquet")
    assert "bad.parquet: " in fails("run", save("bad.parquet", "PAR1 and no more"), "-o", "out.parquet")


def feature(ring, score, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "properties": {"score": score, **properties}, "geometry": geometry}


def square(x, y=9_000_000.01, size=0.2):
    return [[x, y + size], [x + size, y + size], [x + size, y], [x, y]]


def collection(*features):
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    return json.dumps({"type": "FeatureCollection", "features": features, "crs": crs}, indent=1)


@pytest.mark.parametrize("name", ["in.geojson", "in.json"])
def test_geojson_in_world_coordinates(name):
    features = [
        feature(square(500_000 + x), score, plot="007") for x, score in [(0, 0.8), (0.02, 0.9), (0.1, 0.7)]
    ]
    assert succeeds("run", save(name, collection(*features))).out == collection(*features[1:])
    assert succeeds("run", save(name, collection())).out == collection()


def test_geojson_quadrilaterals_are_not_their_bounds():
    rising, falling = [[0, 1], [1, 0], [10, 9], [9, 10]], [[0, 9], [9, 0], [10, 1], [1, 10]]
    crossing = collection(feature(rising, 0.9), feature(falling, 0.8))
    assert succeeds("run", save("in.geojson", crossing)).out == crossing


def test_geojson_classes_from_qupath():
    content = collection(
        *(feature(square(0), 0.5, classification={"name": name, "color": [1, 2, 3]}) for name in "ab")
    )
    assert succeeds("run", save("in.geojson", content)).out == content


def test_merging_geojson_rewrites_the_geometry():
    path = save(
        "in.geojson",
        collection(feature(square(0, 0, 10), 0.9) | {"bbox": [0, 0, 10, 10]}, feature(square(1, 0, 10), 0.8)),
    )
    (merged,) = json.loads(succeeds("run", path, "--method", "merge").out)["features"]
    assert merged == feature([[0, 0], [11, 0], [11, 10], [0, 10]], 0.9) | {"bbox": [0, 0, 11, 10]}


YOLO = ["0 0.5 0.5 0.2 0.2 0.80 4\n", "0 0.510 0.5 0.2 0.2 0.9\n", "1 0.5 0.5 0.2 0.2 0.7\n"]


def test_a_folder_of_yolo_files():
    given = {"a.txt": "\n".join(YOLO), "b.txt": YOLO[0], "empty.txt": "", "classes.txt": "cat\ndog\n"}
    for name, content in given.items():
        save(f"labels/{name}", content)
    for _ in range(2):  # the second run replaces the first one's output
        succeeds("run", "labels", "-o", "out")
        assert contents("out") == given | {"a.txt": "".join(YOLO[1:])}
    assert succeeds("run", "labels/a.txt").out == "".join(YOLO[1:])
    assert "name it with -o" in fails("run", "labels")
    assert "only CSV, TSV, Parquet and COCO JSON convert" in fails("run", "labels", "-o", "out.json")


def test_fusing_yolo_folders():
    save("one/a.txt", "0 0.5 0.5 0.25 0.25 0.75 4\n")
    save("two/a.txt", "0 0.5 0.5 0.25 0.25 0.25\n")
    save("two/b.txt", "0 0.5 0.5 0.25 0.25 0.5\n")
    succeeds("run", "one", "two", "--method", "fuse", "-o", "out")
    assert contents("out") == {"a.txt": "0 0.5 0.5 0.25 0.25 0.5 4\n", "b.txt": "0 0.5 0.5 0.25 0.25 0.25\n"}


def test_yolo_oriented_boxes():
    rising, falling = "0 0 0.1 0.1 0 1 0.9 0.9 1 0.9\n", "0 0 0.9 0.9 0 1 0.1 0.1 1 0.8\n"
    assert succeeds("run", save("a.txt", rising + falling + rising)).out == rising + falling


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2 0.2", "save_conf"),
        ("0 0.5 0.5 0.2 0.2 12", "12 is no confidence"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.4", "7 fields"),
        ("0 0.5 x 0.2 0.2 0.5", "cy is 'x'"),
    ],
)
def test_a_bad_yolo_line(line, cause):
    path = save("labels/b.txt", YOLO[1] + "\n" + line)
    message = fails("run", "labels", "-o", "out")
    assert f"{path}, line 3: " in message and cause in message


@pytest.mark.parametrize("rest", ["", ",-1,-1,-1"])
def test_mot(rest):
    lines = [
        f"{frame},-1,{x},0,10.00,10,{score}{rest}\r\n"
        for frame, x, score in [(1, 0, -0.5), (1, 1, -0.2), (2, 0, 31)]
    ]
    assert succeeds("run", save("det.txt", "".join(lines))).out == "".join(lines[1:])
    assert succeeds("run", save("det.csv", "".join(lines)), "--format", "mot").out == "".join(lines[1:])


@pytest.mark.parametrize(
    "save_as",
    [
        lambda line: line.replace(",", "\t"),
        lambda line: line.replace(",", " "),
        lambda line: line.replace(",", ", "),
        lambda line: line.replace(",", ";").replace(".", ","),
        lambda line: '"' + line.replace(",", '","') + '",',
    ],
)
def test_mot_as_people_save_it(save_as):
    lines = [
        save_as(f"1,-1,{x},0,10.5,10,{score},-1,-1,-1") + "\n" for x, score in [(0, 0.5), (1, 0.6), (50, 0.1)]
    ]
    assert succeeds("run", save("det.txt", "# note\n\n" + "".join(lines))).out == "# note\n" + "".join(
        lines[1:]
    )


def test_mot_without_a_frame_number():
    assert "line 2: frame is empty" in fails("run", save("det.txt", "1,-1,0,0,1,1,1\n,-1,0,0,1,1,1\n"))


def test_dota():
    lines = [
        f"{image} {score} 0 1 1 0 10 9 9 10.0\n" for image, score in [("P1", 0.8), ("P1", 0.9), ("P2", 0.7)]
    ]
    save("in/Task1_ship.txt", "".join(lines))
    save("in/Task1_plane.txt", lines[0])
    succeeds("run", "in", "-o", "out")
    assert contents("out") == {"Task1_ship.txt": "".join(lines[1:]), "Task1_plane.txt": lines[0]}
    assert succeeds("run", save("ships.txt", "".join(lines))).out == "".join(lines[1:])


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("0 .5 .5 .2 .2 .8\n", ["--one-image"]),
        ("1,-1,0,0,10,10,.8\n", ["--group-columns", "frame"]),
        ("x1,y1,x2,y2,score\n0,0,10,10,.8\n", ["--one-image"]),
    ],
)
def test_files_that_may_be_different_images_are_not_pooled_unasked(line, answer):
    for name in ("a.txt", "b.txt"):
        Path(name).write_text(line)
    assert f"If so pass {' '.join(answer)}" in fails("run", "a.txt", "b.txt")
    assert succeeds("run", "a.txt", "b.txt", *answer).out == line


def test_dota_files_of_different_classes_are_not_pooled():
    for name in ("Task1_ship.txt", "Task1_harbor.txt"):
        Path(name).write_text("P1 .8 0 0 1 0 1 1 0 1\n")
    assert "pass their folder" in fails("run", "Task1_ship.txt", "Task1_harbor.txt")


def test_one_model_may_write_its_classes_as_floats():
    Path("a.txt").write_text("3 .5 .5 .2 .2 .75\n")
    Path("b.txt").write_text("3.0 .5 .5 .2 .2 .25\n")
    assert succeeds("run", "a.txt", "b.txt", "--method", "fuse").out.split()[::5] == ["3", "0.5"]


def test_the_name_of_the_output_tells_the_truth():
    Path("a.csv").write_text(text := "x1,y1,x2,y2,score\n0,0,10,10,.8\n")
    assert "cannot write .xlsx" in fails("run", "a.csv", "-o", "kept.xlsx")
    assert succeeds("run", "a.csv", "-o", "-").out == text
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def write_polygons(name, rings, **members):
    features = [
        {"properties": {"score": 0.5}, "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}}
        for ring in rings
    ]
    Path(name).write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}))


def test_one_triangle_leaves_the_quadrilaterals_rotated():
    crossed = [[0, 0], [1, 0], [11, 10], [10, 10]], [[10, 0], [11, 0], [1, 10], [0, 10]]
    write_polygons("a.geojson", [*crossed, [[50, 0], [51, 0], [51, 1]]])
    assert "kept 3 of 3" in succeeds("run", "a.geojson").err


def test_files_in_different_coordinate_systems_are_not_joined():
    for zone in (32632, 32633):
        crs = {"type": "name", "properties": {"name": f"EPSG:{zone}"}}
        write_polygons(f"{zone}.geojson", [[[0, 0], [1, 0], [1, 1], [0, 1]]], crs=crs)
    assert "differ in their CRS" in fails("run", "32632.geojson", "32633.geojson", "--method", "fuse")


def test_converting_gives_no_box_to_an_image_without_detections():
    path = save("a.csv", "image,x1,y1,x2,y2,score\na,1,1,9,9,0.5\nb,,,,,\n")
    succeeds("run", path, "-o", "a.json")
    found = {"image_id": "a", "category_id": 1, "bbox": [1, 1, 8, 8], "score": 0.5}
    assert json.loads(Path("a.json").read_text()) == [found, {"image_id": "b", "category_id": 1}]
