"""Dask frames and Parquet folders, on two real worker processes, against one machine."""

import json
import os
import signal
from decimal import Decimal

import dask
import dask.dataframe as dd
import distributed
import geopandas as gpd
import numpy as np
import oracle
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from commands import fails, succeeds
from scenes import clusters, grid, real_candidates

from nonmax.tables import suppress
from nonmax.tables._cluster import folders

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
IN_THIS_PROCESS = {"scheduler": "sync", "dataframe.shuffle.method": "tasks"}


@pytest.fixture(scope="module")
def client():
    with folders.connected(None, 2, "2GB"):
        yield distributed.get_client()


def test_the_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [
        socket for process in processes for socket in process.net_connections() if socket.status == "LISTEN"
    ]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def table(boxes, scores, **others):
    return pd.DataFrame({**dict(zip(CORNERS, boxes.T, strict=True)), "score": scores, **others})


def split(frame, edges):
    """A Dask frame with partitions that start at `edges`."""
    parts = [frame[start:stop] for start, stop in zip(edges, [*edges[1:], len(frame)], strict=True)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda part: part, parts, meta=frame[:0])


def assert_as_on_one_machine(frame, edges, *arguments, **options):
    kept = suppress(split(frame, edges), *arguments, **options)
    assert isinstance(kept, dd.DataFrame) and kept.npartitions == len(edges)
    expected = suppress(frame, *arguments, **options)
    pd.testing.assert_frame_equal(kept.compute(), expected, check_exact=True, check_index_type=False)
    return expected


def chain(count, scores):
    """Each box overlaps only its two neighbours by more than 0.5."""
    left = np.arange(count) * 3.0
    return table(np.stack([left, left * 0, left + 10, left * 0 + 10], 1), scores)


@pytest.mark.parametrize(
    "options", [{}, {"max_detections": 7}, {"method": "soft"}, {"method": "merge-weighted"}], ids=str
)
def test_many_images_spread_over_the_partitions(client, options):
    data = real_candidates()
    rows = np.random.default_rng(0).permutation(20_000)
    images = [f"{image:03}.jpg" for image in data["image_ids"][rows]]
    frame = table(
        data["boxes"][rows], data["scores"][rows].round(2), label=data["classes"][rows], image=images
    )
    assert_as_on_one_machine(frame.set_axis(rows), [0, 3000, 3001, 12_000], **options)


@pytest.mark.parametrize("scores", [np.linspace(1, 0, 4001), np.linspace(0, 1, 4001), np.ones(4001)])
def test_a_chain_across_every_partition(client, scores):
    kept = assert_as_on_one_machine(chain(4001, scores), list(range(0, 4000, 500)))
    assert kept.index.tolist() == list(range(0, 4001, 2))


@pytest.mark.parametrize(("metric", "score"), [("iou", 2), ("ios", 2), ("ios", 0.5)])
def test_a_giant_box_and_empty_partitions(client, metric, score):
    boxes, scores = clusters(np.random.default_rng(1), 3000, np.float64)
    boxes[1500], scores[1500] = [-100, -100, 600, 1e4], score
    kept = assert_as_on_one_machine(table(boxes, scores), [0, 0, 700, 700, 700, 2000, 3000], metric=metric)
    assert kept.index.tolist() == sorted(oracle.nms(boxes, scores, metric=metric))


def test_no_rows(client):
    assert_as_on_one_machine(chain(0, np.zeros(0)), [0, 0, 0])


@pytest.mark.parametrize("seed", range(12))
def test_scenes_with_ties_however_they_are_partitioned(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = (grid if seed % 2 else clusters)(rng, 2500, np.float64 if seed % 3 else np.float32)
    frame = table(
        boxes, scores.round(1), label=rng.integers(0, 2, 2500), image=rng.random(2500) < 0.1 * (seed % 4)
    )
    options = {
        "metric": ["iou", "ios", "giou", "diou", "ciou"][seed % 5],
        "score_threshold": [None, 0.2, None][seed % 3],
        "max_detections": [None, None, None, 50][seed % 4],
    }
    with dask.config.set(IN_THIS_PROCESS):
        assert_as_on_one_machine(
            frame, [0, *np.sort(rng.integers(0, 2500, 8))], rng.choice([0, 0.25, 0.5]), **options
        )


@pytest.mark.parametrize("box_format", ["xywh", "cxcywh", "yxyx", "cxcywh_deg", "xyxyxyxy", "xyzxyz"])
def test_every_kind_of_box_across_borders(box_format):
    rng = np.random.default_rng(2)
    boxes, scores = clusters(rng, 2000, np.float64)
    x1, y1, x2, y2 = (boxes + 9e6).T
    coordinates = {
        "yxyx": [y1, x1, y2, x2],
        "cxcywh_deg": [x1, y1, x2 - x1, y2 - y1, rng.uniform(0, 90, 2000)],
        "xyxyxyxy": [x1, y1, x2, y1 + 1, x2 + 3, y2, x1, y2],
        "xyzxyz": [x1, y1, scores, x2, y2, scores + 1],
    }.get(box_format, [x1, y1, x2 - x1, y2 - y1])
    frame = pd.DataFrame(np.stack(coordinates, 1)).add_prefix("c").assign(score=scores)
    with dask.config.set(IN_THIS_PROCESS):
        assert_as_on_one_machine(
            frame, list(range(0, 2000, 250)), 0.3, box_format=box_format, box_columns=frame.columns[:-1]
        )


def test_categories_that_differ_between_partitions(client):
    frame = chain(2000, np.ones(2000)).assign(label=np.repeat(list("abcd"), 500))
    kept = suppress(split(frame, [0, 500, 999, 1500]).astype({"label": "category"})).compute()
    assert kept["label"].dtype == "category" and kept.astype({"label": frame["label"].dtype}).equals(
        suppress(frame)
    )


def test_images_named_by_the_index(client):
    frame = chain(40, np.ones(40)).assign(geometry=b"\xff").set_axis(pd.Index(list("ab") * 20, name="image"))
    assert len(assert_as_on_one_machine(frame, [0, 10, 25])) == 40


def test_mistakes_are_found_at_once_or_with_their_row(client):
    frame = chain(2000, np.ones(2000))
    with pytest.raises(ValueError, match="'shot' tell images apart"):
        suppress(split(frame.assign(shot=np.arange(2000) == 7).astype({"shot": int}), [0, 1000]))
    with pytest.raises(ValueError, match="iou_threshold"):
        suppress(split(frame, [0]), 50)
    frame.loc[1234, "xmin"] = np.nan
    with pytest.raises(ValueError, match="partition 1, row 234: "):
        suppress(split(frame, [0, 1000])).compute()


class DiesOnce(distributed.WorkerPlugin):
    """Kills the first worker to finish settling a cell, and with it that worker's part of the shuffle."""

    def __init__(self, mark):
        self.mark = mark

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **details):
        if finish == "memory" and str(key).startswith("resolve") and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def test_a_worker_killed_midway(client, tmp_path):
    client.register_plugin(DiesOnce(tmp_path / "died"), name="dies")
    before = set(client.run(os.getpid).values())
    boxes, scores = clusters(np.random.default_rng(3), 20_000)
    assert_as_on_one_machine(table(boxes, scores), list(range(0, 20_000, 2500)))
    client.unregister_worker_plugin("dies")
    client.wait_for_workers(2)
    assert (tmp_path / "died").exists() and set(client.run(os.getpid).values()) != before


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Twelve files of one chain with equal scores, so that their order decides."""
    monkeypatch.setattr(folders, "PARTITION_ROWS", 250)
    whole = pa.Table.from_pandas(chain(1200, np.ones(1200)), preserve_index=False)
    whole = whole.append_column("id", [[2**60 + 1001 * row if row % 3 else None for row in range(1200)]])
    whole = whole.append_column("area", [[Decimal("1.50")] * 1200]).append_column("mask", [[[1, 2]] * 1200])
    whole = whole.append_column("site", [["007"] * 1200]).replace_schema_metadata({"geo": "{}"})
    (tmp_path / "in").mkdir()
    for part in range(12):
        pq.write_table(
            whole[part * 100 : (part + 1) * 100], tmp_path / "in" / f"{part}.parquet", row_group_size=60
        )
    return tmp_path / "in", pq.read_table(tmp_path / "in" / "0.parquet").schema, whole


@pytest.mark.parametrize("own_cluster", [False, True])
def test_a_folder_of_parquet_files(client, folder, own_cluster):
    path, schema, whole = folder
    where = ["--workers", 1] if own_cluster else ["--scheduler", client.scheduler.address]
    assert "kept 600 of 1,200" in succeeds("run", path, "-o", path.parent / "out", *where).err
    written = pq.read_table(path.parent / "out")
    assert written.to_pylist() == whole.to_pylist()[::2] and written.schema.equals(
        schema, check_metadata=True
    )


def test_a_bad_row_in_a_folder(client, folder):
    path, _, whole = folder
    pq.write_table(
        whole[700:800].set_column(2, "xmax", [[1e9] * 70 + [-1.0] + [1e9] * 29]),
        path / "7.parquet",
        row_group_size=60,
    )
    message = fails("run", path, "-o", path.parent / "out", "--scheduler", client.scheduler.address)
    assert f"{path / '7.parquet'}, row 71: " in message
    assert [entry.name for entry in path.parent.iterdir()] == ["in"]


def test_mistakes_about_a_folder(folder):
    path = folder[0]
    assert "name it with -o" in fails("run", path)
    assert "lies inside" in fails("run", path, "-o", path / "kept")
    assert "at least 1GB" in fails("run", path, "-o", path.parent / "out", "--worker-memory", "200MB")
    (path / "12.parquet").write_text("not Parquet")
    assert "12.parquet" in fails("run", path, "-o", path.parent / "out")


def test_merging_a_folder_of_packed_boxes(client, tmp_path):
    (tmp_path / "in").mkdir()
    given = pa.table(
        {"xywh": [[0.0, 0, 10, 10], [1.0, 0, 10, 10]], "score": pa.array([0.25, 0.5], pa.float32())}
    )
    pq.write_table(given, tmp_path / "in" / "a.parquet")
    succeeds(
        "run",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--method",
        "merge",
        "--scheduler",
        client.scheduler.address,
    )
    written = pq.read_table(tmp_path / "out")
    assert written.to_pylist() == [{"xywh": [0, 0, 11, 10], "score": 0.5}] and written.schema == given.schema


def test_images_named_by_hive_folders(client, tmp_path):
    frame = chain(40, np.ones(40)).assign(image=list("ab") * 20)
    frame.to_parquet(tmp_path / "in", partition_cols=["image"])
    succeeds("run", tmp_path / "in", "-o", tmp_path / "out", "--scheduler", client.scheduler.address)
    assert pq.read_table(tmp_path / "out")["image"].to_pylist() == ["a"] * 20 + ["b"] * 20


def test_hive_folders_keep_their_spelling(client, tmp_path):
    for image in ("007", "7"):
        (tmp_path / "in" / f"image={image}" / "frame=3").mkdir(parents=True)
        chain(1, np.ones(1)).to_parquet(tmp_path / "in" / f"image={image}" / "frame=3" / "a.parquet")
    succeeds("run", tmp_path / "in", "-o", tmp_path / "out", "--scheduler", client.scheduler.address)
    written = pq.read_table(tmp_path / "out")
    assert (written["image"].to_pylist(), written["frame"].to_pylist()) == (["007", "7"], [3, 3])


def outlines(count):
    """A chain of slanted polygons, with some rows that have none."""
    starts = np.stack([np.arange(count) * 0.7, np.zeros(count)], 1)
    shapes = shapely.buffer(shapely.linestrings(np.stack([starts, starts + 20], 1)), 1.5, quad_segs=1)
    shapes[::50] = None
    return gpd.GeoDataFrame({"score": np.random.default_rng(0).random(count)}, geometry=shapes, crs=32633)


def test_polygons_across_borders(client):
    frame = pd.DataFrame(outlines(600).to_wkb())
    assert 12 < len(assert_as_on_one_machine(frame, [0, 0, 200, 400])) < 400


@pytest.mark.parametrize("method", ["nms", "merge"])
def test_a_folder_of_geoparquet(client, tmp_path, monkeypatch, method):
    monkeypatch.setattr(folders, "PARTITION_ROWS", 200)
    frame = outlines(600)
    (tmp_path / "in").mkdir()
    for start in (0, 200, 400):
        frame[start : start + 200].to_parquet(tmp_path / "in" / f"{start}.parquet", write_covering_bbox=True)
    where = "--scheduler", client.scheduler.address
    succeeds("run", tmp_path / "in", "-o", tmp_path / "out", "--method", method, *where)
    written, expected = gpd.read_parquet(tmp_path / "out"), suppress(frame, method=method)
    assert (
        written.crs == frame.crs and written.geometry.to_wkb().tolist() == expected.geometry.to_wkb().tolist()
    )
    stored = pq.read_table(tmp_path / "out")
    np.testing.assert_array_equal(stored["bbox"].combine_chunks().flatten()[0], expected.bounds["minx"])
    assert "bbox" not in json.loads(stored.schema.metadata[b"geo"])["columns"]["geometry"]


def test_a_column_that_seldom_repeats_is_asked_about_as_on_one_machine():
    frame = chain(20_000, np.ones(20_000)).assign(shot=np.minimum(np.arange(20_000), 19_998))
    with dask.config.set(IN_THIS_PROCESS), pytest.raises(ValueError, match="'shot' tell images apart"):
        suppress(split(frame, [0]))


@pytest.mark.parametrize("triangles", [0, 1])
def test_rectangles_merge_to_boxes_only_if_the_whole_table_has_nothing_else(client, triangles):
    starts = np.arange(1600) // 2 * 100 + np.arange(1600) % 2
    shapes = shapely.box(starts, starts, starts + 10, starts + 10)
    shapes[:triangles] = shapely.Polygon([(0, 0), (9, 0), (0, 9)])
    frame = pd.DataFrame({"image": np.arange(1600) // 400, "score": 0.5, "geometry": shapely.to_wkb(shapes)})
    kept = assert_as_on_one_machine(frame, [0, 1500, 1550], method="merge")
    assert shapely.from_wkb(kept["geometry"].iloc[-1]).area == (119 if triangles else 121)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"rotation": [0, 30, 0]}, "rotation is 30"),
        ({"box": [{"angle": 0}, {"angle": 30}, {"angle": 0}], "label": ["cat"] * 3}, "box.angle is 30"),
        ({"animal": [["cat"], ["dog"], ["cat"]]}, "'animal'"),
    ],
)
def test_a_folders_angle_or_listed_class_is_never_ignored(client, tmp_path, column, message):
    cells = {"image": ["a.jpg"] * 3, "x1": [0] * 3, "y1": [0] * 3, "x2": [9] * 3, "y2": [9] * 3}
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table(cells | {"score": [0.9, 0.8, 0.7]} | column), tmp_path / "in" / "0.parquet")
    assert message in fails(
        "run", tmp_path / "in", "-o", tmp_path / "out", "--scheduler", client.scheduler.address
    )


def in_tiles(named, polygons=False):
    """Two scenes in overlapping tiles, in each tile's own coordinates, with a tile that has nothing."""
    rng = np.random.default_rng(4)
    origins, corners = rng.integers(0, 4, (1500, 2)) * 50, rng.integers(0, 70, (1500, 2))
    boxes, scenes = np.hstack([corners, corners + 30.0]), rng.choice(["a", "b"], 1500)
    if named:
        tiles = {"image": [f"{scene}__100__{x}___{y}" for scene, (x, y) in zip(scenes, origins, strict=True)]}
    else:
        tiles = (
            table(np.hstack([origins, origins + 100]), 0)[CORNERS].add_prefix("tile_").assign(image=scenes)
        )
    frame = table(boxes, rng.random(1500).round(2), **tiles)
    frame.loc[700, [*CORNERS, "score"]] = np.nan
    return (
        frame.assign(geometry=shapely.to_wkb(shapely.box(*frame[CORNERS].to_numpy().T)))
        if polygons
        else frame
    )


@pytest.mark.parametrize("method", ["nms", "soft", "join"])
@pytest.mark.parametrize(("named", "polygons"), [(False, False), (True, False), (True, True)])
def test_tiles_are_shifted_into_their_scene(named, polygons, method):
    frame = in_tiles(named, polygons)
    with dask.config.set(IN_THIS_PROCESS):
        kept = assert_as_on_one_machine(frame, list(range(0, 1500, 250)), shift=True, method=method)
    assert set(kept["image"]) == {"a", "b"} and kept["xmax"].max() > 200 and np.isnan(kept["xmax"][700])


def test_named_tiles_meet_in_their_scene():
    frame = chain(40, np.ones(40)).assign(image=[f"P1__1__0___{y % 4}" for y in range(40)])
    with dask.config.set(IN_THIS_PROCESS):
        assert len(assert_as_on_one_machine(frame, [0, 10, 20, 30], tile_size=512)) == 20


def test_names_of_which_only_some_are_tiles_are_refused():
    frame = in_tiles(False).assign(image=["a__100__0___0"] * 1000 + ["b"] * 500)
    with dask.config.set(IN_THIS_PROCESS), pytest.raises(ValueError, match="only some of the images"):
        suppress(split(frame, [0, 1000]), shift=True).compute()


def test_shifting_a_folder(client, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "PARTITION_ROWS", 250)
    frame = in_tiles(True).astype({"image": "category"})
    (tmp_path / "in").mkdir()
    frame.to_parquet(tmp_path / "in" / "a.parquet", row_group_size=250)
    succeeds(
        "run", tmp_path / "in", "-o", tmp_path / "out", "--shift", "--scheduler", client.scheduler.address
    )
    succeeds("run", tmp_path / "in" / "a.parquet", "-o", tmp_path / "one.parquet", "--shift")
    assert pq.read_table(tmp_path / "out").to_pylist() == pq.read_table(tmp_path / "one.parquet").to_pylist()


@pytest.mark.parametrize(("name", "blank"), [("segmentation", None), ("wkt", None), ("wkt", "")])
def test_shapes_are_found_below_many_images_without_detections(client, tmp_path, name, blank):
    crossing = shapely.to_wkt(shapely.polygons([[(0, 0), (9, 9), (9, 8)], [(0, 9), (9, 0), (8, 0)]]))
    found = table(np.array([[0.0, 0, 9, 9]] * 2), [0.9, 0.8], image="b", **{name: crossing})
    frame = pd.concat(
        [pd.DataFrame({"image": list(map(str, range(300))), name: blank}), found], ignore_index=True
    )
    assert len(assert_as_on_one_machine(frame, [0, 200])) == 302
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert "kept 2 of 2" in succeeds("run", tmp_path / "a.csv").err
    (tmp_path / "in").mkdir()
    frame.to_parquet(tmp_path / "in" / "a.parquet")
    where = "--scheduler", client.scheduler.address
    assert "kept 302 of" in succeeds("run", tmp_path / "in", "-o", tmp_path / "out", *where).err


def test_a_partition_of_images_without_detections_and_with_a_column_of_lists():
    cells = {"image": list("aab"), "xyxy": [[0, 0, 9, 9], [1, 0, 9, 9], None], "score": [0.9, 0.8, None]}
    with dask.config.set(IN_THIS_PROCESS):
        assert assert_as_on_one_machine(pd.DataFrame(cells), [0, 2]).index.tolist() == [0, 2]
