"""Polygons and points: GeoJSON, WKT and WKB, GeoParquet, GeoPackage, shapefiles and GeoDataFrames."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from commands import fails, save, succeeds
from geopandas.testing import assert_geodataframe_equal

from nonmax.tables import suppress

pytestmark = pytest.mark.usefixtures("here")

SUFFIXES = [".geojson", ".parquet", ".gpkg", ".shp"]
X, Y = 500_000, 4_000_000


def write(frame, name, **options):
    frame.to_parquet(name, **options) if name.endswith(".parquet") else frame.to_file(name, **options)
    return name


def read(name):
    return gpd.read_parquet(name) if name.endswith(".parquet") else gpd.read_file(name)


def layer(shapes, crs=32633, **columns):
    scores = np.linspace(0.9, 0.5, len(shapes))
    return gpd.GeoDataFrame({"score": scores, **columns}, geometry=list(shapes), crs=crs)


def slivers(count=60):
    """Thin slanted shapes, whose bounds overlap more than they do; one has a hole, one parts, one none."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 12, (count, 2)) + np.array([X, Y])
    shapes = shapely.buffer(shapely.linestrings(np.stack([starts, starts + 20], 1)), 1.5, quad_segs=2)
    shapes[3] = shapes[3].difference(shapes[3].centroid.buffer(1))
    shapes[4] = shapes[4].union(shapely.box(X + 90, Y, X + 92, Y + 2))
    shapes[5] = None
    return layer(shapes)


def naive(shapes, threshold=0.5):
    kept = []
    for row, shape in enumerate(shapes):
        others = (shapes[other] for other in kept if shape is not None and shapes[other] is not None)
        if all((shape & other).area <= threshold * (shape | other).area for other in others):
            kept.append(row)
    return kept


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_are_compared_by_their_polygons(suffix):
    given = read(write(slivers(), "in" + suffix))
    summary = succeeds("run", "in" + suffix, "-o", "out" + suffix).err
    assert "(polygon)" in summary and "and 1 without a shape" in summary
    expected = given.take(naive(list(given.geometry))).reset_index(drop=True)
    assert_geodataframe_equal(read("out" + suffix), expected)


def test_a_geodataframe_comes_back_as_one():
    given = slivers().rename_geometry("outline_utm").set_axis(range(100, 160))
    assert_geodataframe_equal(suppress(given), given.take(naive(list(given.geometry))))
    merged = suppress(given, method="merge")
    assert (
        merged.crs == given.crs and merged.geometry.dropna().covers(merged.geometry.dropna().centroid).any()
    )
    assert merged.area.sum() > suppress(given).area.sum()


@pytest.mark.parametrize("form", ["wkt", "wkb", "hex"])
def test_a_column_of_wkt_or_wkb(form):
    given = slivers()
    cells = (
        given.geometry.to_wkt(rounding_precision=-1)
        if form == "wkt"
        else given.geometry.to_wkb(form == "hex")
    )
    frame = pd.DataFrame({"score": given["score"], "id": range(60), "footprint": cells})
    expected = naive(list(given.geometry))
    assert suppress(frame)["id"].tolist() == suppress(pl.from_pandas(frame))["id"].to_list() == expected


def test_box_columns_still_ask_for_boxes():
    given = slivers().dropna()
    given = pd.concat([given, given.bounds], axis=1)
    by_bounds = naive(list(given.envelope))
    assert suppress(given, box_columns=["minx", "miny", "maxx", "maxy"]).index.equals(given.index[by_bounds])
    assert len(suppress(given)) > len(by_bounds)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_points_take_a_radius(suffix):
    write(layer(shapely.points([[X, Y], [X + 3, Y + 4], [X + 6, Y + 8]])), "in" + suffix)
    assert "--radius" in fails("run", "in" + suffix, "-o", "out" + suffix)
    succeeds("run", "in" + suffix, "-o", "out" + suffix, "--radius", 5)
    assert read("out" + suffix).geometry.x.tolist() == [X, X + 6]


def test_x_and_y_columns_are_points():
    path = save("a.csv", "x,y,score\n0,0,0.9\n3,4,0.8\n6,8,0.7\n")
    assert succeeds("run", path, "--radius", 5).out == "x,y,score\n0,0,0.9\n6,8,0.7\n"
    assert "--iou 0.3 is not for" in fails("run", path, "--radius", 5, "--iou", 0.3)
    assert "no point columns" in fails("run", save("b.csv", "x1,y1,x2,y2,score\n0,0,1,1,1\n"), "--radius", 5)


def test_a_line_among_polygons_is_named():
    write(layer([shapely.box(0, 0, 1, 1), shapely.LineString([(0, 0), (1, 1)])]), "in.geojson")
    assert "(record 2): geometry is a LineString" in fails("run", "in.geojson")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_mixed_systems_are_refused(suffix):
    names = [write(layer([shapely.box(X, Y, X + 9, Y + 9)], crs), f"{crs}{suffix}") for crs in (32633, 32634)]
    assert "differ in their CRS" in fails("run", *names, "--one-image", "-o", "out" + suffix)


def test_mixed_systems_in_a_folder_are_refused():
    Path("in").mkdir()
    for crs in (32633, 32634):
        write(layer([shapely.box(X, Y, X + 9, Y + 9)], crs), f"in/{crs}.parquet")
    assert "differ in their CRS" in fails("run", "in", "-o", "out")


def test_the_extent_of_several_inputs_holds_them_all():
    for x in (0, 100):
        write(layer([shapely.box(x, 0, x + 9, 9)]), f"{x}.geojson", WRITE_BBOX="YES")
        write(layer([shapely.box(x, 0, x + 9, 9)]), f"{x}.parquet")
    assert json.loads(succeeds("run", "0.geojson", "100.geojson", "--one-image").out)["bbox"] == [
        0,
        0,
        109,
        9,
    ]
    succeeds("run", "0.parquet", "100.parquet", "--one-image", "-o", "out.parquet")
    assert "bbox" not in json.loads(pq.read_schema("out.parquet").metadata[b"geo"])["columns"]["geometry"]
    assert read("out.parquet").total_bounds.tolist() == [0, 0, 109, 9]


def test_parquet_keeps_what_arrow_and_pandas_know():
    frame = pd.DataFrame(
        {"x1": 0, "y1": 0, "x2": 9, "y2": 9, "score": [0.5, 0.9]}, pd.Index(list("ab"), name="uuid")
    )
    frame = frame.assign(month=pd.period_range("2024-01", periods=2, freq="M"))
    frame.to_parquet("in.parquet", compression="zstd")
    succeeds("run", "in.parquet", "-o", "out.parquet", "--method", "merge")
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.parquet"), check_metadata=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame[1:])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("method", ["merge", "merge-weighted"])
def test_all_that_describes_a_merged_shape_agrees_with_it(suffix, method):
    shapes = shapely.force_3d(shapely.box([0, 2], 0, [10, 14], 10), 7)
    given = layer(shapes, area=shapely.area(shapes) / 4, width=[10.0, 12], height=10.0).assign(score=0.5)
    options = {".parquet": {"write_covering_bbox": True}, ".geojson": {"WRITE_BBOX": "YES"}}.get(suffix, {})
    write(pd.concat([given, given.bounds], axis=1), "in" + suffix, **options)
    succeeds("run", "in" + suffix, "-o", "out" + suffix, "--method", method)
    (row,) = read("out" + suffix).to_dict("records")
    x1, x2 = (0, 14) if method == "merge" else (1, 12)
    assert row["geometry"].equals(shapely.box(x1, 0, x2, 10))
    assert {*shapely.get_coordinates(row["geometry"], include_z=True)[:, 2]} == {7}
    assert (row["minx"], row["maxx"], row["width"], row["area"]) == (x1, x2, x2 - x1, (x2 - x1) * 2.5)
    if suffix == ".parquet":
        assert pq.read_table("out.parquet")["bbox"][0].as_py() == {
            "xmin": x1,
            "ymin": 0,
            "xmax": x2,
            "ymax": 10,
        }
    if suffix == ".geojson":
        collection = json.loads(Path("out.geojson").read_text())
        assert collection["bbox"] == collection["features"][0]["bbox"] == [x1, 0, 7, x2, 10, 7]


def test_outlines_are_united_and_never_replaced_by_rectangles():
    first, second = (shapely.Point(x, 0).buffer(5, quad_segs=3) for x in (0, 1))
    write(layer([first, second]), "in.geojson")
    succeeds("run", "in.geojson", "-o", "out.geojson", "--method", "merge")
    assert read("out.geojson").geometry[0].symmetric_difference(first | second).area < 1e-9
    assert "--method merge-weighted" in fails("run", "in.geojson", "--method", "merge-weighted")


def test_a_geometry_follows_its_merged_box_or_stops_the_merge():
    def table(*geometries):
        rows = (f'{x},0,{x + 10},10,0.5,"{shape.wkt}"\n' for x, shape in enumerate(geometries))
        return save("a.csv", "xmin,ymin,xmax,ymax,score,geometry\n" + "".join(rows))

    options = "--method", "merge", "--box-columns", "xmin,ymin,xmax,ymax"
    merged = succeeds("run", table(shapely.box(0, 0, 10, 10), shapely.box(1, 0, 11, 10)), *options).out
    assert merged.splitlines()[1] == '0,0,11,10,0.5,"POLYGON ((0 0, 11 0, 11 10, 0 10, 0 0))"'
    elsewhere = table(shapely.box(X, Y, X + 1, Y + 1), shapely.box(X, Y, X + 1, Y + 1))
    assert "would contradict 'geometry'" in fails("run", elsewhere, *options)


def test_a_geopackage_keeps_its_other_layers_and_its_ids():
    boxes = shapely.box([0, 1, 50], 0, [10, 11, 60], 10)
    write(layer(boxes).drop(columns="score"), "a.gpkg", layer="plots")
    write(layer(boxes), "a.gpkg", layer="trees")
    succeeds("run", "a.gpkg", "-o", "a.gpkg")
    assert len(gpd.read_file("a.gpkg", layer="plots")) == 3
    assert pyogrio.read_dataframe("a.gpkg", layer="trees", fid_as_index=True).index.tolist() == [1, 3]
    write(layer(boxes), "a.gpkg", layer="shrubs")
    assert "choose one with --layer" in fails("run", "a.gpkg", "-o", "b.gpkg")
    assert "kept 2 of 3" in succeeds("run", "a.gpkg", "-o", "b.gpkg", "--layer", "shrubs").err
    assert "ending in .gpkg" in fails("run", "a.gpkg", "--layer", "shrubs")
    assert "bad.gpkg: " in fails("run", save("bad.gpkg", "no database"), "-o", "b.gpkg")


def test_qupath_regions_and_unclassified_cells():
    def feature(kind, **properties):
        geometry = shapely.geometry.mapping(shapely.box(0, 0, 9, 9))
        return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}

    tumour = feature("detection", score=0.9, classification={"name": "Tumor"})
    features = json.loads(
        json.dumps([feature("annotation"), tumour, feature("detection", score=0.5), tumour])
    )
    assert json.loads(succeeds("run", save("a.geojson", features)).out) == features[:3]


def test_an_extension_type_keeps_its_field():
    table = pa.table(
        {"xyxy": [[0.0, 0, 9, 9]] * 2, "score": [0.5, 0.9], "uuid": pa.array([b"0" * 16] * 2, pa.uuid())}
    )
    pq.write_table(table, "in.parquet")
    succeeds("run", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in.parquet")[1:])


def test_a_geopackage_keeps_its_raster():
    write(layer(shapely.box([0, 1], 0, [10, 11], 10)), "a.gpkg")
    with closing(sqlite3.connect("a.gpkg")) as package:
        package.executescript(
            "CREATE TABLE photo (id INTEGER PRIMARY KEY, zoom_level, tile_column, tile_row, tile_data BLOB);"
            "INSERT INTO photo VALUES (1, 0, 0, 0, CAST('pixels' AS BLOB));"
            "INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('photo', 'tiles', 32633);"
        )
    succeeds("run", "a.gpkg", "-o", "a.gpkg")
    assert len(read("a.gpkg")) == 1
    with closing(sqlite3.connect("a.gpkg")) as package:
        assert package.execute("SELECT tile_data FROM photo").fetchall() == [(b"pixels",)]
